"""What a frame can't say about its records: their positions, their own fields, and their whole numbers."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

from oryxnb.operators.origin import Numbering, Origin
from oryxnb.operators.records import Record, flat_frame, frame_records, to_frame, with_inferred_types

if TYPE_CHECKING:
    import pandas as pd


class Omissions:
    """One run's. It knows the latest chunk, which is the one on its way through the flow."""

    def __init__(self) -> None:
        self._lacking: dict[Any, tuple[Any, Any]] = {}  # which rows lacked each, and which have a gap in it
        self._widened: dict[Any, tuple[Any, Any]] = {}  # each one's floats, and the numbers that they were

        self._orders: list[tuple[Any, ...]] = []  # each record's, in its own order, if they differ
        self.origin: Origin | None = None
        self.position: int | None = None  # of the record that is on its way from a chunk

    @contextmanager
    def put_by(self) -> Iterator[None]:
        """Another branch may still be waiting for the present chunk."""
        present = vars(self).copy()
        self.position = None
        try:
            yield
        finally:
            vars(self).update(present)

    def as_it_is_now(self) -> Omissions:
        twin = copy.copy(self)
        twin.origin = self.origin and self.origin.as_it_is_now()
        return twin

    @contextmanager
    def back_at(self, earlier: Omissions) -> Iterator[None]:
        with self.put_by():
            vars(self).update(vars(earlier))
            yield

    def forget(self) -> None:
        self._lacking, self._widened, self._orders, self.origin = {}, {}, [], None

    def begin(self, frame: pd.DataFrame, numbering: Numbering | None = None) -> pd.DataFrame:
        self.forget()
        self.origin = Origin(frame, numbering)
        self._note_mixed(frame)
        return frame

    def positions(self, frame: pd.DataFrame) -> list[int | None]:
        return self.origin.positions(frame) if self.origin else [None] * len(frame)

    def gather(self, records: list[Record], numbering: Numbering | None = None) -> pd.DataFrame:
        import numpy as np

        frame = self.begin(to_frame(records), numbering)
        if len(set(map(tuple, records))) > 1:
            self._orders = list(map(tuple, records))
        self.note_numbers(frame, records)
        for name, cells in frame.items() if self._orders else ():
            if (gaps := cells.isna().to_numpy()).any():
                lacking = np.array([name not in record for record in records])
                self._lacking |= {name: (lacking, gaps)} if lacking.any() else {}
        return frame

    def note_numbers(self, frame: pd.DataFrame, records: list[Record]) -> None:
        """One 1.5 makes floats of a column's whole numbers. `records` are the rows of `frame`."""
        import pandas as pd

        for name, cells in frame.select_dtypes("float").items() if frame.index.is_unique else ():
            if int in map(type, given := [record.get(name) for record in records]):
                self._widened = self._widened | {name: (cells.copy(), pd.Series(given, frame.index, object))}

    def _note_mixed(self, frame: pd.DataFrame) -> None:
        """Beside "n/a", 1.5 and 2 are as they came. They become floats once that row is set aside."""
        import pandas as pd

        for name, cells in frame.items() if frame.index.is_unique else ():
            if cells.dtype == "object" and {int, float} <= set(map(type, given := cells.tolist())):
                numbers = [
                    each if type(each) in (int, float) and abs(each) < 2**53 else None for each in given
                ]
                self._widened[name] = pd.Series(numbers, frame.index, float), cells.copy()

    def with_own_numbers(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With each number as its record had it, in the columns that no operator has changed."""
        if not (self._widened and frame.columns.is_unique and frame.index.nlevels == 1):
            return frame
        new = [name for name in frame.columns if self.origin and name not in self.origin.chunk.columns]
        for old, (floats, given) in self._widened.items():
            for name in [old] if old in frame.columns else new:  # it may have been renamed
                if frame[name].dtype == floats.dtype:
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

    def is_ragged(self) -> bool:
        """The chunk's records differed in their fields, or in the order of them."""
        return bool(self._orders)

    def _is_arranged(self, frame: pd.DataFrame) -> bool:
        """An operator has picked or moved the columns, and so given every record their order."""
        made = list(self.origin.chunk.columns) if self.origin else []
        return list(frame.columns[: len(made)]) != made

    def fields(self, frame: pd.DataFrame) -> list[tuple[Any, ...]]:
        """For each row of a ragged chunk, the columns that its record would have by now, in its order."""
        assert self.origin
        columns = list(frame.columns)
        places = None if self._is_arranged(frame) else self.origin.places(frame)
        lacking = self.among(frame)
        masks = zip(*(mask.tolist() for mask in lacking.values()), strict=True)
        known: dict[Any, tuple[Any, ...]] = {}
        found = []
        for row in range(len(frame)):
            own, lacks = key = self._orders[places[row]] if places else (), next(masks, ())
            if key not in known:
                has = set(columns).difference(compress(lacking, lacks))
                known[key] = tuple(name for name in dict.fromkeys([*own, *columns]) if name in has)
            found.append(known[key])
        return found

    def as_stored(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With the columns that its records would have made, in the order that they would have come."""
        frame = flat_frame(frame)
        if not self._orders:
            return frame
        held = dict.fromkeys(chain.from_iterable(dict.fromkeys(self.fields(frame))))
        return frame[
            [name for name in frame.columns if name in held] if self._is_arranged(frame) else list(held)
        ]

    def numbered(self, frame: pd.DataFrame) -> Iterator[tuple[Record, int | None]]:
        """The frame's records, each with its position."""
        return zip(self.records(frame), self.positions(frame), strict=True)

    def records(self, frame: pd.DataFrame) -> Iterator[Record]:
        """The frame's rows, each without the fields that it lacked."""
        records = frame_records(self.with_own_numbers(frame))
        if not self._orders:
            return records
        rows = zip(records, self.fields(flat_frame(frame)), strict=True)
        return ({name: record[name] for name in names} for record, names in rows)
