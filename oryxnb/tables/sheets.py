"""Which sheet of a workbook to read."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from oryxnb.errors import suggest
from oryxnb.tables.errors import AmbiguityError, TableError
from oryxnb.tables.report import Choices, Report

_ROWS = 1_000  # that are looked at
_LEGEND = re.compile(r"\b(about|contents?|cover|index|info|legend|metadata|notes?|read ?me)(\b|_)", re.I)
_COVER = 20  # rows of a table at most, with so many times as much on another sheet
_WORD = 0.2  # what a cell of text weighs beside a number or a date: notes and legends are words


@dataclass(frozen=True)
class _Sheet:
    name: str
    table_rows: int  # those with several cells
    weight: float


def choose_sheet(book: Any, hidden: list[str], report: Report) -> str:
    names, sheet = book.sheet_names, report.used.sheet
    if not names:
        raise TableError("It has no sheets.")
    if sheet is not None:
        name = names[sheet] if isinstance(sheet, int) and 0 <= sheet < len(names) else str(sheet)
        if name not in names:
            raise TableError(f"There is no sheet {sheet!r}.{suggest(name, names)}", "sheet")
    elif len(report.sheets) < 2:
        name = [*report.sheets, *names][0]
    else:
        name = _first_table(book, report)
    hidden = [other for other in hidden if other != name]
    if sheet is None and hidden:
        report.note(
            f"Passed over the hidden sheet{'s' * (len(hidden) > 1)} {', '.join(map(repr, hidden))} "
            f"and read {name!r}. To read a hidden sheet, pass sheet=.",
            "sheet",
        )
    report.use(sheet=name)
    return str(name)


def _first_table(book: Any, report: Report) -> str:
    """The first sheet with a table, unless it is a cover and another holds far more."""
    sheets: list[_Sheet] = []
    for name in report.sheets:
        sheets.append(_measure(book, name))
        first = next((sheet for sheet in sheets if sheet.table_rows > 1), None)
        if first and first.table_rows > _ROWS // 2 and not _LEGEND.search(first.name):
            break  # no other would be read in its place, and each takes long to load
    largest = max(sheets, key=lambda sheet: sheet.weight)
    name, choices = (first or largest).name, Choices()
    empty = {sheet.name for sheet in sheets if not sheet.weight}
    rest = ", ".join(repr(other) for other in report.sheets if other != name and other not in empty)
    if not rest:
        return name
    note = f"Read the sheet {name!r}. For {rest}, pass sheet=."
    if first and largest.weight > 2 * first.weight:
        choices = {f"Sheet {sheet.name}": {"sheet": sheet.name} for sheet in (largest, first)}
        note += f" {largest.name!r} holds far more data."
        if _LEGEND.search(first.name) or first.table_rows <= _COVER < largest.weight / first.weight:
            raise AmbiguityError(
                f"The first sheet with a table is {first.name!r}, but {largest.name!r} holds far more data. "
                f"Pass sheet={largest.name!r} or sheet={first.name!r}.",
                choices=choices,
            )
    report.note(note, "sheet", choices=choices)
    return name


def _measure(book: Any, name: str) -> _Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = [[cell for cell in row if cell != ""] for row in sheet.to_python(nrows=_ROWS)]
    weight = sum(_WORD if isinstance(cell, str) else 1 for row in rows for cell in row)
    if len(rows) == _ROWS and rows[-1]:
        weight *= sheet.height / _ROWS
    return _Sheet(name, sum(len(row) > 1 for row in rows), weight)
