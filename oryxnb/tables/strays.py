"""The cells that keep a column from being numbers or dates: words, impossible dates, the other notation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.cells import Cells
from oryxnb.tables.dates import LATEST_YEAR, read_dates
from oryxnb.tables.minus import MINUS_LAST, Minuses
from oryxnb.tables.numbers import read_numbers
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.spellings import without_strays

_MAJORITY = 2  # a convention needs more than this many cells for each one against it
_MOST_IMPOSSIBLE = 500  # different dates in one piece. With more, the column holds something else.
_PAST_12 = r"(1[3-9]|2\d|3[01])"
_ONLY = {
    "dayfirst": rf"^\D*{_PAST_12}[-/.](0?[1-9]|1[0-2])[-/.]",
    "monthfirst": rf"^\D*(0?[1-9]|1[0-2])[-/.]{_PAST_12}[-/.]",
}


class Strays:
    """Of one column. Show it every piece with `count`, and then `remove` them from each."""

    def __init__(self, family: str, options: ReadOptions, has_number_cells: bool) -> None:
        self._family, self._options, self._has_number_cells = family, options, has_number_cells
        self._votes: Counter[str] = Counter()
        self._fitting: dict[str, set[str]] = {}  # the conventions for each shape of number
        self._units: dict[str, str] = {}  # by shape
        self._unit_votes: Counter[str] = Counter()
        self._minuses = Minuses()

    def count(self, cells: pa.ChunkedArray) -> None:
        cells = self._of_the_family(cells)
        if self._family == "date":
            for convention, pattern in _ONLY.items():
                self._votes[convention] += pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0
        elif self._family == "number":
            self._minuses.add(pc.unique(cells.filter(pc.not_equal(cells, ""))))
            for each in pc.value_counts(_shapes(cells)).to_pylist():
                if shape := each["values"]:
                    readings = read_numbers(Cells(pa.array([shape])))
                    self._fitting[shape] = set(readings.values)
                    self._units[shape] = readings.unit
                    self._unit_votes[readings.unit] += each["counts"]
                    if len(readings.values) == 1:
                        self._votes[min(readings.values)] += each["counts"]
                    elif readings.values and re.search("[.,]", shape):
                        self._votes["either"] += each["counts"]

    def remove(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Each stray is left empty."""
        cells = self._of_the_family(cells)
        if self._family == "date":
            given = {True: "dayfirst", False: "monthfirst", None: None}[self._options.dayfirst]
            if convention := given or self._usual("dayfirst", "monthfirst"):
                return _emptied(cells, cells, self._impossible(pc.unique(cells).drop_null(), convention))
        elif self._family == "number":
            if self._minuses.are_no_signs:
                cells = pc.if_else(pc.match_substring_regex(cells, MINUS_LAST), "", cells)
            return _emptied(cells, _shapes(cells), [*self._odd_shapes(), *self._in_other_units()])
        return cells

    def _of_the_family(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.utf8_trim_whitespace(without_strays(cells, self._family))

    def _usual(self, one: str, other: str) -> str | None:
        """The first if no cell tells, and None if the cells disagree."""
        if not self._votes[other] or self._votes[one] > _MAJORITY * self._votes[other]:
            return one
        return other if self._votes[other] > _MAJORITY * self._votes[one] else None

    def _in_other_units(self) -> list[str]:
        """Than that of most cells. If no unit has most of them, only bare numbers are left."""
        votes = self._unit_votes
        usual = next((unit for unit in votes if 2 * votes[unit] > votes.total()), "")
        return [shape for shape, unit in self._units.items() if unit != usual]

    def _odd_shapes(self) -> list[str]:
        if self._has_number_cells and (self._votes["comma"] or self._options.decimal == ","):
            return list(filter(_is_marked, self._fitting))  # only text can be in doubt
        given = {".": "point", ",": "comma"}.get(self._options.decimal or "")
        # The option does not speak for a column that is plainly written the other way.
        is_overruled = (
            given == "comma" and self._votes["point"] > self._votes["comma"] + self._votes["either"]
        )
        convention = given if given and not is_overruled else self._usual("point", "comma")
        if convention == "point":  # 01.5 is no stray, but a code
            return [shape for shape, fit in self._fitting.items() if "point" not in fit and _is_marked(shape)]
        if convention == "comma":
            return [shape for shape, fit in self._fitting.items() if "comma" not in fit]
        return [shape for shape in self._fitting if re.search("[.,]", shape)]

    def _impossible(self, dates: pa.Array, convention: str) -> list[str]:
        found: list[str] = []
        to_do = [dates.filter(pc.not_equal(dates, ""))]
        while to_do and len(found) <= _MOST_IMPOSSIBLE:
            part = to_do.pop()
            if (
                not len(part)
                or convention in read_dates(Cells(part), self._options.latest_year or LATEST_YEAR).values
            ):
                continue
            if len(part) == 1:
                found += part.to_pylist()
            else:
                to_do += part[: len(part) // 2], part[len(part) // 2 :]
        return [] if to_do else found


def _is_marked(shape: str) -> bool:
    return "," in shape or shape.count(".") > 1


def _shapes(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """Which conventions fit a number depends only on its marks and on its first digit being 0."""
    ones = pc.replace_substring_regex(numbers, r"\B\d", "1")
    return pc.replace_substring_regex(ones, "[2-9]", "1")


def _emptied(cells: pa.ChunkedArray, keys: pa.ChunkedArray, strays: Iterable[str]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(keys, pa.array(strays, keys.type)), "", cells)
