"""Finds the header among a file's first rows: below titles and remarks, and above a row of units."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

from oryxnb.tables.errors import TableError, quote
from oryxnb.tables.numbers import UNIT_PATTERN
from oryxnb.tables.report import Report
from oryxnb.tables.spellings import MISSING_MARKS, family_of

HEAD_ROWS = 100  # how many rows to look at
_DEEPEST = 40  # how far down a header is looked for
_ROWS_TO_TELL = 3  # what a column holds
_YEAR = re.compile(r"(1[89]|2[01])\d\d")
_UNIT = re.compile(rf"\[.{{1,15}}\]|\(\D{{1,15}}\)|({UNIT_PATTERN})(/\w{{1,3}})?|-")
REMARK = re.compile(r"#(\s|#|$)|```|sep=.?$")

Row = list[str]


@dataclass(frozen=True)
class Header:
    labels: list[str]
    skip: int  # rows before the first row of data


def find_header(head: list[Row], report: Report) -> Header:
    header_row = report.used.header_row
    rows = [list(map(str.strip, row)) for row in head]
    if not any(map(any, rows)):
        raise TableError("It is empty.")
    if header_row is False:
        return Header([""] * max(map(len, rows)), 0)
    if header_row and not any(map(any, rows[header_row - 1 : header_row])):
        raise TableError(
            f"Row {header_row} is empty, so it can't be the header. Check header_row=.", "header_row"
        )
    at = header_row - 1 if header_row else _first_row_of_table(rows)
    labels, below = rows[at], [row for row in rows[at + 1 :] if any(row)]
    report.use(header_row=at + 1)
    if above := [" ".join(filter(None, row)) for row in rows[:at] if any(row) and row[0][:4] != "sep="]:
        listed = ", ".join(map(quote, above[:3])) + ", ..." * (len(above) > 3)
        report.note(
            f"Skipped {listed} above the header in row {at + 1}. If that is wrong, pass header_row=.",
            "header_row",
        )
    if not header_row and _is_data(labels, below):
        report.note(
            f"Row {at + 1} looks like data, so the columns have no labels. "
            f"If it is the header, pass header_row={at + 1}.",
            choices={f"Row {at + 1} is the header": {"header_row": at + 1}},
        )
        report.use(header_row=None if at else False)
        return Header([""] * max(map(len, rows[at:])), at)
    if len(below) > 1 and below[0] is rows[at + 1] and _is_units(below[0], below[1:]):
        units = ", ".join(
            f"{label} in {unit}" for label, unit in zip(labels, below[0], strict=False) if unit.strip("-")
        )
        report.note(f"Skipped the units in row {at + 2}: {units}.")
        return Header(labels, at + 2)
    return Header(labels, at + 1)


def _first_row_of_table(rows: list[Row]) -> int:
    filled = [at for at, row in enumerate(rows) if any(row)]
    widest = max(len(rows[at]) for at in filled)
    candidates = [at for at in filled[:_DEEPEST] if not _is_remark(rows[at], widest)] or filled
    first = candidates[0]
    labelled = [at for at in candidates if _is_labels(rows[at])]
    # The first of the fullest rows of labels is the header, if all that is above it can be a heading.
    for at in sorted(labelled, key=lambda at: -_count(rows[at])):
        above = [rows[before] for before in candidates if before < at]
        set_apart = at > 0 and not any(rows[at - 1])
        over_values = any(not _is_labels(row) for row in rows[at + 1 : at + 6] if any(row))
        if all(_is_heading(row, rows[at], set_apart, over_values) for row in above):
            return at
    # No row is all labels, as in a table with a date at the top of each column. Titles are still lone cells.
    return (
        next((at for at in candidates if _count(rows[at]) > 1 or not rows[at][0]), first)
        if widest > 2
        else first
    )


def _is_heading(row: Row, header: Row, set_apart: bool, over_values: bool) -> bool:
    """Is it a title, a line of details or a row of group names?"""
    if _count(row) >= _count(header):
        return False
    if set_apart or row[0].endswith(":") or (over_values and not _is_labels(row)):
        return True
    is_as_wide = len(row) == len(header) < 4  # as in `name,` above two columns of text
    return _count(row) <= _count(header) / 2 and (over_values or (bool(row[0]) and not is_as_wide))


def _is_remark(row: Row, width: int) -> bool:
    """A header can start with # too, as in `#,name`, but then it is as wide as the table."""
    return bool(REMARK.match(row[0])) and (_count(row) < width or (width == 1 and row[0] != "#"))


def _is_labels(row: Row) -> bool:
    """Words, perhaps with years among them."""
    return not any(_is_value(cell) and not _YEAR.fullmatch(cell) for cell in row if cell)


def _is_data(row: Row, below: list[Row]) -> bool:
    """Has the row values wherever the rows below have, and no series of them such as 2021, 2022?"""
    if any(cell and _family_at(at, below) and not _is_value(cell) for at, cell in enumerate(row)):
        return False
    width = max(map(len, below[:_ROWS_TO_TELL]), default=0)
    if not (valued := {at: family for at in range(width) if (family := _family_at(at, below))}):
        return False
    values = [row[at] for at in valued if at < len(row) and row[at]]
    alike = all(family_of(row[at]) == family for at, family in valued.items() if at < len(row) and row[at])
    whole = [int(value) for value in values if value.isdecimal() and len(value) < 19]
    counts_up = len(whole) > 1 and all(after - before == 1 for before, after in pairwise(whole))
    is_series = len(whole) == len(values) and (counts_up or all(map(_YEAR.fullmatch, values)))
    return alike and not is_series


def _is_units(row: Row, below: list[Row]) -> bool:
    cells = {at: cell for at, cell in enumerate(row) if cell and cell != "-"}
    return bool(cells) and all(_UNIT.fullmatch(cell) and _family_at(at, below) for at, cell in cells.items())


def _family_at(at: int, rows: list[Row]) -> str | None:
    """Of a column whose first few cells are all numbers, or all dates."""
    cells = (row[at] for row in rows[:_ROWS_TO_TELL] if at < len(row))
    found = {family_of(cell) for cell in cells if cell and cell not in MISSING_MARKS}
    return found.pop() if found in ({"number"}, {"date"}) else None


def _is_value(cell: str) -> bool:
    return family_of(cell) in ("number", "date")


def _count(row: Row) -> int:
    return len(row) - row.count("")
