"""Some whole columns of a table, in a form that is quick to add up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.numbers import TOO_LARGE, loose_numbers
from oryxnb.tables.shape import Shape
from oryxnb.tables.spellings import Spellings

_NUMBERS, _CELLS = 100, 1 << 24  # columns of numbers, or fewer if they would have more cells
_SHORT = 50_000  # rows
_WORDS, _OTHER_KEYS = 6, 3  # columns of text, and of years, dates or codes


class Column:
    """Indexed by rows. It holds a value for each spelling, since most rows are never asked for."""

    def __init__(self, values: np.ndarray, pieces: list[Spellings]) -> None:
        """Without `pieces`, there is a value for each row."""
        self.values = values
        self._pieces = [(len(piece.written), piece.rows) for piece in pieces] or [(len(values), None)]

    @cached_property
    def _places(self) -> np.ndarray:
        parts, start = [], 0
        for size, rows in self._pieces:
            parts.append(start + (np.arange(size, dtype=np.int32) if rows is None else np.asarray(rows)))
            start += size
        return np.concatenate(parts)

    def __getitem__(self, rows: Any) -> Any:
        return self.values.take(self._places[rows])


@dataclass(frozen=True)
class Columns:
    """Each is under its position in the table."""

    size: int
    numbers: dict[int, Column]  # 0 where a cell holds none
    codes: dict[int, Column]  # each cell's place in `texts`
    texts: dict[int, pa.Array]
    words: list[int]
    periods: list[int]  # years and dates
    mixed: list[int]  # numbers and words, as ages with a code for all ages are

    @classmethod
    def of(
        cls,
        pieces: Iterable[list[Spellings]],
        shape: Shape,
        marks: dict[int, str],
        mixed: list[int],
        size: int,
    ) -> Columns:
        """`marks` has the decimal mark of each column of numbers."""
        words = [at for at in shape.used if at not in marks and at not in shape.typed][:_WORDS]
        periods = [at for at in shape.typed if at in shape.years or shape.typed[at] == "date"][:_OTHER_KEYS]
        others = [*dict.fromkeys([*periods, *(at for at in shape.used if at not in words)])][:_OTHER_KEYS]
        amounts = list(marks)[: min(_NUMBERS, _CELLS // size)]
        others = [*dict.fromkeys([*others, *mixed[:_OTHER_KEYS]])]
        wanted, parts = {*words, *others, *amounts}, defaultdict(list)
        for columns in pieces:
            for at in wanted.intersection(range(len(columns))):
                parts[at].append(columns[at])
        numbers = {
            at: Column(np.concatenate([_numbers(part, marks[at]) for part in parts[at]]), parts[at])
            for at in amounts
        }
        codes, texts = {}, {}
        for at in filter(parts.get, [*words, *others]):
            if at in words or size < _SHORT or _repeats(parts[at][0]):  # an id or a time makes no groups
                encoded = pa.chunked_array([part.written for part in parts[at]]).dictionary_encode().chunks
                codes[at] = Column(np.concatenate([chunk.indices for chunk in encoded]), parts[at])
                texts[at] = encoded[-1].dictionary
        return cls(
            size,
            numbers,
            codes,
            texts,
            *([at for at in some if at in codes] for some in (words, periods, mixed)),
        )

    def with_words(self, columns: dict[int, pa.Array]) -> Columns:
        encoded = {at: column.dictionary_encode() for at, column in columns.items()}
        return replace(
            self,
            codes=self.codes | {at: Column(np.asarray(each.indices), []) for at, each in encoded.items()},
            texts=self.texts | {at: each.dictionary for at, each in encoded.items()},
            words=sorted({*self.words, *columns}),
        )

    def text(self, at: int, row: int) -> str:
        return str(self.texts[at][self.codes[at][row]].as_py())

    def matching(self, at: int, pattern: str) -> np.ndarray:
        """A flag for each of a column's texts."""
        return np.asarray(pc.match_substring_regex(self.texts[at], pattern))


def _repeats(cells: Spellings) -> bool:
    return cells.rows is not None or len(pc.unique(cells.written[:_SHORT])) < 0.9 * len(
        cells.written[:_SHORT]
    )


def _numbers(cells: Spellings, mark: str) -> np.ndarray:
    known = cells.readings.values.get("point" if mark == "." else "comma")
    if known is None:
        return np.nan_to_num(loose_numbers(cells.written, mark))
    numbers = np.asarray(known if cells.places is None else known.take(cells.places), float)
    return np.where(abs(numbers) < TOO_LARGE, numbers, 0)
