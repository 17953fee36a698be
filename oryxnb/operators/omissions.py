"""What a frame can't say about its records: which fields they lacked, and which floats were whole numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oryxnb.operators.records import Record, frame_records, to_frame, with_inferred_types

if TYPE_CHECKING:
    import pandas as pd


class Omissions:
    """One run's. It knows the latest chunk, which is the one on its way through the flow."""

    def __init__(self) -> None:
        self._lacking: dict[Any, tuple[Any, Any]] = {}  # which rows lacked each, and which have a gap in it
        self._widened: dict[Any, tuple[Any, Any]] = {}  # each one's floats, and the numbers that they were

    def gather(self, records: list[Record]) -> pd.DataFrame:
        import numpy as np

        frame, self._lacking, self._widened = to_frame(records), {}, {}
        self.note_numbers(frame, records)
        for name, cells in frame.items() if min(map(len, records)) < len(frame.columns) else ():
            if (gaps := cells.isna().to_numpy()).any():
                lacking = np.array([name not in record for record in records])
                self._lacking |= {name: (lacking, gaps)} if lacking.any() else {}
        return frame

    def note_numbers(self, frame: pd.DataFrame, records: list[Record]) -> None:
        """One 1.5 makes floats of a column's whole numbers. `records` are the rows of `frame`."""
        import pandas as pd

        for name, cells in frame.select_dtypes("float").items() if frame.index.is_unique else ():
            if int in map(type, given := [record.get(name) for record in records]):
                self._widened[name] = cells.copy(), pd.Series(given, frame.index, object)

    def with_own_numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With each number as its record had it, in the columns that no operator has changed."""
        for name, (floats, given) in self._widened.items() if frame.columns.is_unique else ():
            if name in frame.columns and frame[name].dtype == floats.dtype and frame.index.nlevels == 1:
                places = floats.index.get_indexer(frame.index)
                if (places >= 0).all() and frame[name].array.equals(floats.array[places]):
                    frame = frame.copy(deep=False)
                    frame[name] = given.iloc[places].set_axis(frame.index)
        return frame

    def rows_of(self, frame: pd.DataFrame, rows: slice | list[int]) -> pd.DataFrame:
        """These rows, with the types that they would have had without the others."""
        part = frame.iloc[rows]
        if len(part) == len(frame):
            return with_inferred_types(part)
        return with_inferred_types(self.with_own_numbers(part))

    def among(self, frame: pd.DataFrame) -> dict[Any, Any]:
        """By field, a mask of the rows that lack it. `frame` is what operators have made of the chunk."""
        found, labels = {}, frame.index.to_numpy()
        for name, (lacking, had_gaps) in self._lacking.items():
            if name in frame.columns and (gaps := frame[name].isna().to_numpy()).any():
                are_places = labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < len(lacking)
                # Once an operator has renumbered the rows or changed the gaps, every gap counts as lacking.
                found[name] = lacking[labels] if are_places and (had_gaps[labels] == gaps).all() else gaps
        return found

    def records(self, frame: pd.DataFrame) -> Iterator[Record]:
        """The frame's rows, each without the fields that it lacked."""
        lacking = [(name, mask.tolist()) for name, mask in self.among(frame).items()]
        records = frame_records(self.with_own_numbers(frame))
        return _without(records, lacking) if lacking else records


def _without(records: Iterator[Record], lacking: list[tuple[Any, list[bool]]]) -> Iterator[Record]:
    for row, record in enumerate(records):
        for name, mask in lacking:
            if mask[row]:
                del record[name]
        yield record
