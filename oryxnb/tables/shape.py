"""What a table's rows of data look like. Headers, footers and other tables are the rows that don't fit."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from oryxnb.tables.spellings import MISSING_MARKS, family_of

Row = list[str]

_ROWS, _COLUMNS = 12, 30  # enough to tell
_TITLES = 2  # rows after a gap; more are data
REMARK = re.compile(r"#(\s|#|$)|```|sep=.?$")
YEAR = re.compile(r"(1[89]|2[01])\d\d")
_MARKED_YEAR = re.compile(rf"{YEAR.pattern}(\d?[^\d.,].*)?")  # such as `1939 2)`


@dataclass(frozen=True)
class Shape:
    used: list[int]  # the columns that have anything in them
    typed: dict[int, str]  # those of numbers, dates or booleans, with the family of each
    years: frozenset[int]  # those of years
    cells: int  # how many cells most rows fill, at least
    width: int  # how many they have

    @classmethod
    def of(cls, rows: list[Row]) -> Shape:
        """From the later of the fuller rows, since headings come first."""
        most = max(map(count, rows), default=0)
        rows = [row for row in rows if count(row) > 1 or most == 1]
        later = rows[len(rows) // 2 :]
        half = max(map(count, later), default=0) / 2
        later = [row for row in later if count(row) > half]
        sample = later[:: len(later) // _ROWS + 1]
        used = sorted({at for row in later for at, cell in enumerate(row) if cell})
        typed, years = {}, set()
        for at in used if len(used) <= _COLUMNS else used[: _COLUMNS // 2] + used[-_COLUMNS // 2 :]:
            cells = [cell for row in sample if (cell := cell_at(row, at)) and cell not in MISSING_MARKS]
            for family, votes in Counter(map(family_of, cells)).items():
                if family != "text" and votes * 2 > len(cells):
                    typed[at] = family
            if sum(bool(YEAR.fullmatch(cell)) for cell in cells) * 2 > len(cells):
                years.add(at)
        counts = sorted(map(count, later)) or [0]
        width = Counter(map(len, later)).most_common(1)[0][0] if later else 0
        return cls(used, typed, frozenset(years), counts[len(counts) // 4], width)

    def values(self, row: Row) -> list[str]:
        """The row's cells that are what their typed columns hold."""
        return [cell for at, family in self.typed.items() if family_of(cell := cell_at(row, at)) == family]

    def words(self, row: Row) -> list[str]:
        """Its cells that are something else."""
        cells = ((cell_at(row, at), family) for at, family in self.typed.items())
        return [
            cell for cell, family in cells if cell and cell not in MISSING_MARKS and family_of(cell) != family
        ]

    def is_series(self, row: Row) -> bool:
        """Are its values labels all the same, such as 2022, 2023 over amounts, or 0, 1, 2?"""
        values = self.values(row)
        if are_years(values):
            return not any(YEAR.fullmatch(cell_at(row, at)) for at in self.years)
        if not values or not all(each.isascii() and each.isdecimal() and len(each) < 19 for each in values):
            return False
        steps = Counter(int(after) - int(before) for before, after in pairwise(values))
        step, times = max(steps.items(), key=lambda pair: pair[1], default=(0, 0))
        return min(steps, default=0) > 0 and times > 0.8 * steps.total() and (step == 1 or times > 2)

    def is_data(self, row: Row) -> bool:
        return len(self.values(row)) > len(self.words(row)) and not self.is_series(row)

    def captions(self, rows: list[Row]) -> int:
        """How many of the last rows above another table are gaps, footnotes or its titles."""
        rows, end = [list(map(str.strip, row)) for row in rows], len(rows)
        is_caption = True  # are all the rows from here on?
        for at in reversed(range(len(rows))):
            row, words = rows[at], len(self.words(rows[at]))
            if count(row) >= max(2, self.cells) and not words:
                break
            is_unnamed = not cell_at(row, min(self.used, default=0)) and count(row) * 2 < self.cells
            is_caption &= count(row) < 2 or is_unnamed or words > len(self.values(row))
            if is_caption or (not any(row) and sum(map(any, rows[at:end])) <= _TITLES):
                end, is_caption = at, True
        return len(rows) - end

    def turns_to_text(self, at: int) -> bool:
        """Is this a column of text, after one of values?"""
        return at - 1 in self.typed and at not in self.typed and len(self.used) <= _COLUMNS

    def covered(self, row: Row) -> int:
        return sum(bool(cell_at(row, at)) for at in self.used)


def are_years(values: list[str]) -> bool:
    """Some of them may have the mark of a footnote."""
    bare = list(filter(YEAR.fullmatch, values))
    return len(bare) * 2 > len(values) and all(map(_MARKED_YEAR.fullmatch, values))


def count(row: Row) -> int:
    return len(row) - row.count("")


def cell_at(row: Row, at: int) -> str:
    return row[at] if at < len(row) else ""
