"""The last check for totals: in some column, do the rows that are kept add up to its largest number?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oryxnb.tables.body import Body
from oryxnb.tables.errors import column_name, quote
from oryxnb.tables.evidence import Evidence
from oryxnb.tables.grid import rows_of
from oryxnb.tables.numbers import loose_numbers
from oryxnb.tables.report import Report
from oryxnb.tables.sums import FAINT, WEAK, Numbers, digits_in, doubles, steps_of

_LEVELS = 3  # such as states, counties and towns, each of which adds up to the country
_CROSSED = 32  # five columns with an `All` each count every row so many times
_ROUNDED, _ROUNDED_IF_SKIPPED = 1e-4, 1e-3
_COLUMNS = 100  # that are looked at


@dataclass(frozen=True)
class Whole:
    row: int
    column: int
    times: int  # that the other rows add up to it


class Wholes:
    """After a pass over `body`. `marks` has the decimal mark of each column of numbers."""

    def __init__(self, body: Body, size: int, marks: dict[int, str], evidence: list[Evidence]) -> None:
        self.body, self.size = body, size
        marks = dict(list(marks.items())[:_COLUMNS])
        self._tried = len(marks)
        if size > len(body.first):  # read again only if some number may be a large share of its column
            marks = {
                at: mark for at, mark in marks.items() if _may_hold_one(evidence[at], body.first[at], mark)
            }
        parts = (
            [[_numbers(piece[at], marks[at]) for at in marks] for piece in self._pieces()] if marks else []
        )
        self._columns = dict(zip(marks, map(np.concatenate, zip(*parts, strict=True)), strict=True))

    def _pieces(self) -> Iterable[pa.Table]:
        is_long = self.size > len(self.body.first)
        return (piece for piece, _ in self.body.pieces()) if is_long else [self.body.first]

    def _text_of(self, row: int) -> str:
        cells: list[str] = []
        for piece in self._pieces():  # to the end, since the body knows its rows only after a whole pass
            if 0 <= row < len(piece):
                cells = rows_of(piece.slice(row, 1))[0]
            row -= len(piece)
        return " ".join(" ".join(cells).split())

    def find(self, skipped: list[int]) -> Whole | None:
        """Among the rows that are kept. Or else a skipped total, if they add up to it several times."""
        digits: dict[tuple[int, int], dict[float, tuple[float, int]]] = defaultdict(dict)
        for at, numbers in self._columns.items():
            kept = numbers.copy()
            kept[skipped] = 0
            for row in {int(abs(kept).argmax()), int(abs(numbers).argmax())}:
                times, evidence = _fit(numbers[row], np.delete(kept, row), row in skipped)
                if row in skipped and (numbers[skipped] == numbers[row]).sum() >= times > _LEVELS:
                    continue  # so many groups have the same total
                if evidence and (times > 1 or row not in skipped):
                    digits[row, times].setdefault(numbers[row], (evidence, at))  # a copy adds nothing
        # Each column is one more chance. The last row is where a total is expected, so it needs less.
        # So does a row that is known to be one.
        enough, last = WEAK + np.log10(max(1, self._tried)), self.size - 1
        found = [
            Whole(row, max(columns.values())[1], times)
            for (row, times), columns in digits.items()
            if sum(evidence for evidence, _ in columns.values())
            >= (FAINT + 0.5 if row in skipped else WEAK if (row, times) == (last, 1) else enough)
        ]
        return min(found, key=lambda whole: whole.row in skipped, default=None)

    def note(self, skipped: list[int], report: Report) -> None:
        if not (whole := self.find(skipped)):
            return
        label = quote(self._text_of(whole.row), 40)
        row = f"{label} in row {self.body.numbers([whole.row])[0]}"
        column = column_name(self.body.grid.labels, whole.column)
        if whole.row in skipped:
            report.note(
                f"In {column}, the rows that are left add up to {whole.times} times the total {row}. "
                "If some are sums of others, filter them out before you add up."
            )
        elif whole.times > 1:
            report.note(
                f"Kept {row}, though in {column} the other rows add up to {whole.times} times as much. "
                "If it is a total and some of them are subtotals, filter those out before you add up."
            )
        else:
            report.note(
                f"Kept {row}, though in {column} it is the sum of the other rows. "
                "To skip it, pass totals=True.",
                choices={"Skip totals": {"totals": True}},
            )


def _fit(claimed: float, others: Numbers, is_skipped: bool) -> tuple[int, float]:
    """How many times the others add up to the claim, and in how many digits."""
    terms = others[others != 0]
    times = round(terms.sum() / claimed) if claimed else 0
    most, rounded = (_CROSSED, _ROUNDED_IF_SKIPPED) if is_skipped else (_LEVELS, _ROUNDED)
    if not 1 <= times <= most or len(terms) <= 2 * times:
        return 0, 0
    largest = np.sort(abs(terms))[-2:, None]
    if largest[-1, 0] >= abs(claimed) or doubles(largest, np.array([abs(claimed)])):
        return 0, 0
    step, miss = steps_of(terms[:, None])[0], abs(terms.sum() - times * claimed)
    if miss > max(step * np.sqrt(1 + len(terms)), rounded * abs(claimed)):
        return 0, 0
    digits = max(0, np.log10(abs(claimed) / (2 * miss + step)))
    # Shares add up to 1 or 100 in each group, and a group of one row holds just that.
    return times, digits if times == 1 else min(digits, 1 + digits_in(np.array([claimed])))


def _may_hold_one(column: Evidence, first: pa.ChunkedArray, mark: str) -> bool:
    most = 2 * (_LEVELS + 1) * max(column.high, -column.low)  # each level may have rows of totals too
    is_number = bool(column.types) and column.family == "number"
    return (
        is_number and most > 10**WEAK and column.least_sum < most and abs(_numbers(first, mark)).sum() < most
    )


def _numbers(cells: pa.ChunkedArray, mark: str) -> Numbers:
    return np.nan_to_num(loose_numbers(cells.combine_chunks(), mark), posinf=0, neginf=0).clip(-1e18, 1e18)
