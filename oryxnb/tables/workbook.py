"""One sheet of a workbook, as a grid of text."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from oryxnb.errors import import_extra, suggest
from oryxnb.tables.errors import TableError
from oryxnb.tables.grid import Grid, piece_of
from oryxnb.tables.header import HEAD_ROWS, find_header
from oryxnb.tables.report import Report

_PIECE_ROWS = 50_000


def read_workbook(path: Path, report: Report) -> Grid:
    options = report.used
    calamine = import_extra("python_calamine", "excel", "Reading a workbook")
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        names = [
            sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        report.sheets = names
        name, rows = _choose_sheet(book, names, options.sheet)
    except calamine.CalamineError as error:
        raise TableError(
            f"It is not a workbook that can be read ({error}). Save it again as .xlsx or CSV."
        ) from error
    report.use(sheet=name)
    if options.sheet is None and (others := [other for other in names if other != name]):
        report.note(f"Read the sheet {name!r}. For {', '.join(map(repr, others))}, pass sheet=.", "sheet")
    header = find_header(
        [list(map(_spell, row)) for row in rows[: HEAD_ROWS + (options.header_row or 0)]], report
    )
    body = rows[header.skip :]

    def pieces() -> Iterator[tuple[pa.Table, float]]:
        for start in range(0, len(body), _PIECE_ROWS):
            part = [list(map(_spell, row)) for row in body[start : start + _PIECE_ROWS]]
            yield piece_of(part, len(header.labels)), (start + len(part)) / len(body)

    # A cell that holds the number 1.234 can't mean 1234, whatever the text around it looks like.
    fractions = {at for row in body for at, cell in enumerate(row) if type(cell) is float and cell % 1}
    return Grid(header.labels, pieces, ruled_out={at: {"comma"} for at in fractions})


def _choose_sheet(book: Any, visible: list[str], sheet: str | int | None) -> tuple[str, list[list[Any]]]:
    def read(name: str) -> list[list[Any]]:
        return list(book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False))

    if sheet is not None:
        names = book.sheet_names
        name = names[sheet] if isinstance(sheet, int) and 0 <= sheet < len(names) else str(sheet)
        if name not in names:
            raise TableError(f"There is no sheet {sheet!r}.{suggest(name, names)}", "sheet")
        return name, read(name)
    best: tuple[str, list[list[Any]]] = "", []
    for name in visible:  # pass over a cover sheet
        rows = read(name)
        if sum(len(row) - row.count("") > 1 for row in rows[:HEAD_ROWS]) > 1:
            return name, rows
        best = max(best, (name, rows), key=lambda found: len(found[1]))
    return best


def _spell(cell: Any) -> str:
    if type(cell) is float:
        if abs(cell) >= 2**53:
            return f"{cell:.16e}"  # it was never an exact integer
        return repr(cell) if cell % 1 else str(int(cell))
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    return str(cell)
