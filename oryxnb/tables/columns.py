"""Some whole columns of a table, in a form that is quick to add up."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.numbers import TOO_LARGE, loose_numbers
from oryxnb.tables.shape import Shape
from oryxnb.tables.spellings import Spellings

_NUMBERS, _CELLS = 100, 1 << 24  # columns of numbers, or fewer if they would have more cells
CODE_FOR_ALL = re.compile(r"\s*(9+|0+|-\d+)\s*")
_MOST_CODES = 150  # enough for ages
_SHORT = 50_000  # rows
_WORDS, _OTHER_KEYS = 6, 3  # columns of text, and of years, dates or codes


class Column:
    """Indexed by rows. It holds a value for each spelling, since most rows are never asked for."""

    def __init__(self, values: np.ndarray, pieces: list[Spellings]) -> None:
        """Without `pieces`, there is a value for each row."""
        self.values = values
        self._pieces: list[tuple[int, np.ndarray, np.ndarray | None]] = [] if pieces else [(0, values, None)]
        start = 0
        for piece in pieces:
            own, values = np.split(values, [len(piece.written)])
            self._pieces.append((start, own, None if piece.rows is None else np.asarray(piece.rows)))
            start += len(own if piece.rows is None else piece.rows)

    def __getitem__(self, rows: Any) -> Any:
        """`rows` are a row, some in ascending order, or `:` for all."""
        if isinstance(rows, slice):
            return np.concatenate([_at(values, places) for _, values, places in self._pieces])
        if np.ndim(rows) == 0:
            return self[[rows]][0]
        rows = np.asarray(rows, np.int64)
        parts = np.split(rows, np.searchsorted(rows, [start for start, *_ in self._pieces[1:]]))
        return np.concatenate(
            [
                values.take(part - start if places is None else places.take(part - start))
                for part, (start, values, places) in zip(parts, self._pieces, strict=True)
            ]
        )

    def first_rows(self) -> np.ndarray:
        _, values, places = self._pieces[0]
        return _at(values, places, _SHORT)


def _at(values: np.ndarray, places: np.ndarray | None, most: int | None = None) -> np.ndarray:
    return values[:most] if places is None else values.take(places[:most])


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
    coded: list[int]  # a few whole numbers, one of which may stand for all the others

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
        coded = [at for at in amounts if at not in mixed and _may_be_codes(parts[at], at in others)][
            :_OTHER_KEYS
        ]
        codes, texts = {}, {}
        for at in filter(parts.get, dict.fromkeys([*words, *others, *coded])):
            if at in words or size < _SHORT or _repeats(parts[at][0]):  # an id or a time makes no groups
                encoded = pa.chunked_array([part.written for part in parts[at]]).dictionary_encode().chunks
                codes[at] = Column(np.concatenate([chunk.indices for chunk in encoded]), parts[at])
                texts[at] = encoded[-1].dictionary
        return cls(
            size,
            numbers,
            codes,
            texts,
            *([at for at in some if at in codes] for some in (words, periods, mixed, coded)),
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


def _may_be_codes(pieces: list[Spellings], is_key: bool) -> bool:
    """Amounts are often 0 too, so that counts as a code only in the first columns."""
    if any(len(piece.written) > _MOST_CODES for piece in pieces if piece.rows is not None):
        return False
    first = pieces[0].written[: 50 * _MOST_CODES]
    if len(pc.unique(first[: 2 * _MOST_CODES])) > _MOST_CODES or len(first := pc.unique(first)) > _MOST_CODES:
        return False
    written = {*first.to_pylist(), *pieces[-1].written[-_MOST_CODES:].to_pylist()}
    if not all(cell.strip().removeprefix("-").isdecimal() and len(cell) < 10 for cell in written):
        return False
    low, high = min(map(int, written)), max(map(int, written))
    return bool(CODE_FOR_ALL.fullmatch(str(high)) or (is_key and low <= 0))


def _repeats(cells: Spellings) -> bool:
    return cells.rows is not None or len(pc.unique(cells.written[:_SHORT])) < 0.9 * len(
        cells.written[:_SHORT]
    )


def _numbers(cells: Spellings, mark: str) -> np.ndarray:
    known = cells.readings.values.get("point" if mark == "." else "comma")
    if known is None:
        return np.nan_to_num(loose_numbers(cells.written, mark))
    numbers = np.asarray(known if cells.places is None else known.take(cells.places), float)
    is_plain = numbers.min() > -TOO_LARGE and numbers.max() < TOO_LARGE  # not if one is missing
    return numbers if is_plain else np.where(abs(numbers) < TOO_LARGE, numbers, 0)
