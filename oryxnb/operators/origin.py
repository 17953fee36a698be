"""Telling which of a chunk's rows an operator's rows came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Numbering = Callable[[int], int | None]  # from a place in a chunk to a position in the source


class Origin:
    """A chunk as it was made."""

    def __init__(self, chunk: pd.DataFrame, numbering: Numbering | None = None) -> None:
        self.chunk, self._numbering = chunk.copy(), numbering
        self.set_aside: set[int] = set()  # places in it

    def __getstate__(self) -> dict[str, Any]:
        """Its numbering may lead to the reader."""
        numbers = self._numbering and list(map(self._numbering, range(len(self.chunk))))
        return vars(self) | {"_numbering": numbers.__getitem__ if numbers else None}

    def as_it_is_now(self) -> Origin:
        twin = object.__new__(Origin)
        vars(twin).update(vars(self), set_aside=set(self.set_aside))
        return twin

    def places(self, frame: pd.DataFrame) -> list[int] | None:
        """Each row's place in the chunk. An operator may renumber rows, so their values must bear it out."""
        chunk = self.chunk
        if frame.index.is_(chunk.index):
            return list(range(len(chunk)))
        is_plain = chunk.index.is_unique and chunk.columns.is_unique and frame.columns.is_unique
        if not is_plain or frame.index.names != chunk.index.names:
            return None
        if ((places := chunk.index.get_indexer(frame.index)) < 0).any():
            return None
        shared = [name for name in chunk.columns if name in frame.columns]
        same = [name for name in shared if are_same(frame[name], chunk[name].iloc[places])]
        is_told_apart = same and (same == shared or _are_distinct(chunk[same], places))
        return places.tolist() if is_told_apart else None

    def positions(self, frame: pd.DataFrame) -> list[int | None]:
        """Each row's position in the source, or None if that is not known."""
        if self._numbering and (places := self.places(frame)):
            return list(map(self._numbering, places))
        return [None] * len(frame)


def are_same(one: pd.Series[Any], other: pd.Series[Any]) -> bool:
    """In their values, whatever types hold them."""
    if one.dtype == other.dtype and one.dtype != "object":
        return bool(one.array.equals(other.array))
    gaps = one.isna().to_numpy()
    try:
        return bool((gaps == other.isna().to_numpy()).all()) and one[~gaps].tolist() == other[~gaps].tolist()
    except (TypeError, ValueError):  # cells that are arrays
        return False


def _are_distinct(chunk: pd.DataFrame, places: Any) -> bool:
    """No other row has the values of a row at one of these places."""
    try:
        return not chunk.duplicated(keep=False).to_numpy()[places].any()
    except TypeError:  # cells that are lists
        return _are_distinct(chunk.map(repr), places)
