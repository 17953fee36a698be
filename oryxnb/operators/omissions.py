"""The fields that a chunk's records lacked. In a frame, those look just like fields that were None."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oryxnb.operators.records import Record, frame_records, to_frame

if TYPE_CHECKING:
    import pandas as pd


class Omissions:
    """One run's. It knows the latest chunk, which is the one on its way through the flow."""

    def __init__(self) -> None:
        self._fields: dict[Any, tuple[Any, Any]] = {}  # which rows lacked each, and which have a gap in it

    def gather(self, records: list[Record]) -> pd.DataFrame:
        import numpy as np

        frame, self._fields = to_frame(records), {}
        for name, cells in frame.items() if min(map(len, records)) < len(frame.columns) else ():
            if (gaps := cells.isna().to_numpy()).any():
                lacking = np.array([name not in record for record in records])
                self._fields |= {name: (lacking, gaps)} if lacking.any() else {}
        return frame

    def among(self, frame: pd.DataFrame) -> dict[Any, Any]:
        """By field, a mask of the rows that lack it. `frame` is what operators have made of the chunk."""
        found, labels = {}, frame.index.to_numpy()
        for name, (lacking, had_gaps) in self._fields.items():
            if name in frame.columns and (gaps := frame[name].isna().to_numpy()).any():
                are_places = labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < len(lacking)
                # Once an operator has renumbered the rows or changed the gaps, every gap counts as lacking.
                found[name] = lacking[labels] if are_places and (had_gaps[labels] == gaps).all() else gaps
        return found

    def records(self, frame: pd.DataFrame) -> Iterator[Record]:
        """The frame's rows, each without the fields that it lacked."""
        lacking = [(name, mask.tolist()) for name, mask in self.among(frame).items()]
        return _without(frame_records(frame), lacking) if lacking else frame_records(frame)


def _without(records: Iterator[Record], lacking: list[tuple[Any, list[bool]]]) -> Iterator[Record]:
    for row, record in enumerate(records):
        for name, mask in lacking:
            if mask[row]:
                del record[name]
        yield record
