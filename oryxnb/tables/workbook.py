"""One sheet of a workbook, as the grid of text that its CSV file would be."""

from __future__ import annotations

import datetime as dt
import io
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.errors import import_extra
from oryxnb.tables import cells
from oryxnb.tables.cell_formats import Formats, formats_of
from oryxnb.tables.dates import DAY_COUNTS, SERIAL_DATES
from oryxnb.tables.decisions import DATE_NAME, is_exact
from oryxnb.tables.durations import spell_duration
from oryxnb.tables.errors import TableError, column_name, quote, some_of
from oryxnb.tables.grid import Grid, piece_of
from oryxnb.tables.header import Header, find_header, head_of
from oryxnb.tables.numbers import read_numbers
from oryxnb.tables.report import Report
from oryxnb.tables.sheets import choose_sheet
from oryxnb.tables.spellings import without_strays
from oryxnb.tables.xlsb import Place

_PIECE_ROWS = 50_000
_SIZE = re.compile(rb"<(\w+:)?dimension\b[^>]*(/>|>\s*</[^>]*>)")
# Calamine seldom says so. An .xlsx then has this stream, and an .xls a FilePass record after its first one.
_ENCRYPTED = re.compile(
    "EncryptedPackage".encode("utf-16-le") + rb"|\x09\x08\x10\0\0\x06\x05\0.{12}(\x86\0\0\0)?\x2f\0", re.S
)
_NO_YEAR = 2200  # among dates, a smaller number is more likely a year or a count
_AMOUNTS = (int, float, dt.timedelta)

Cells = list[list[Any]]


def read_workbook(path: Path, report: Report) -> Grid:
    rows, formats = _read_sheet(path, report)
    for (row, column), value in formats.values.items():
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = value
    _clear_covered(rows, formats.merged, report)
    head = head_of((list(map(_spell, row)) for row in rows), lambda row: row, report.used)
    header = find_header(head, report, formats.merged)
    if (end := report.used.last_row) and any(cell != "" for row in rows[end:] for cell in row):
        report.cut_off["rows"] = f"the rows below row {end}"
    rows = rows[:end]
    lower_parts = _fill_merged(rows, formats.merged, header, report)
    _show_percents(rows, formats.percents, header, report)
    _note_formulas(formats, report)
    body, width = rows[header.skip :], len(header.labels)
    kinds = [{type(row[at]) for row in body} for at in range(width)]
    if report.used.epoch is not False:
        _mend_dates(body, kinds, str(report.used.epoch or formats.epoch), header, report)
    for at, found in enumerate(kinds):
        if str in found and found & {float, _Percent} and not is_exact(header.labels, at, report.used):
            _follow_decimal_commas(body, at, found, report.used.decimal)
    spelled = [
        piece_of([list(map(_spell, row)) for row in body[start : start + _PIECE_ROWS]], width)
        for start in range(0, len(body), _PIECE_ROWS)
    ]

    def pieces() -> Iterator[tuple[pa.Table, float]]:
        return ((piece, number / len(spelled)) for number, piece in enumerate(spelled, 1))

    grid = Grid(header.labels, pieces, header, epoch=formats.epoch, lower_parts=lower_parts)
    for at, found in enumerate(kinds):
        # A cell that holds the number 1.234 can't mean 1234, whatever the text around it looks like.
        if _Percent in found or (
            float in found and any(type(row[at]) is float and row[at] % 1 for row in body)
        ):
            grid.ruled_out[at] = {"comma"}
        if dt.timedelta in found:
            grid.durations.add(at)
    return grid


def _read_sheet(path: Path, report: Report) -> tuple[Cells, Formats]:
    calamine = import_extra("python_calamine", "excel", "Reading a workbook")
    try:
        try:
            with path.open("rb") as file:
                name, sheet, merged = _load(calamine, file, report)
        except calamine.CalamineError:
            if not zipfile.is_zipfile(path):
                raise
            name, sheet, merged = _load(calamine, _repacked(path), report)
    except calamine.CalamineError as error:
        if isinstance(error, calamine.PasswordError) or _ENCRYPTED.search(path.read_bytes()):
            raise TableError(
                "It is encrypted. Open it in a spreadsheet program, and save a copy with no password "
                "or protection."
            ) from error
        raise TableError(
            f"It is not a workbook that can be read ({error}). Save it again as .xlsx or CSV."
        ) from error
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    timed = ((number, row) for number, row in enumerate(rows) if dt.time in map(type, row))
    times = {(number, at) for number, row in timed for at, cell in enumerate(row) if type(cell) is dt.time}
    try:
        formats = formats_of(path, name, times)
    except (LookupError, ValueError, ParseError, struct.error):
        formats = Formats()
        report.note("The cells' formats can't be read, so a percentage is a fraction: 12.5% is 0.125.")
    formats.merged += merged
    return rows, formats


def _load(calamine: Any, file: BinaryIO, report: Report) -> tuple[str, Any, list[tuple[Place, Place]]]:
    book = calamine.CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    hidden = [sheet.name for sheet in sheets if sheet.visible != calamine.SheetVisibleEnum.Visible]
    report.sheets = [sheet.name for sheet in sheets if sheet.name not in hidden]
    name = choose_sheet(book, hidden, report)
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    if not sheet.height and (others := [each.name for each in sheets if each.name != name]):
        raise TableError(
            f"The sheet {name!r} is empty. For {', '.join(map(repr, others))}, pass sheet=.",
            choices={f"Sheet {other}": {"sheet": other} for other in others},
        )
    return name, sheet, merged


def _repacked(path: Path) -> BinaryIO:
    """Calamine refuses a zip whose two lists of members differ, and a sheet's size in a form such as 1:44."""
    packed = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(packed, "w") as target:
        for name in dict.fromkeys(source.namelist()):
            content = source.read(name)
            target.writestr(name, _SIZE.sub(b"", content, 1) if name.endswith(".xml") else content)
    return io.BytesIO(packed.getbuffer())


def _clear_covered(rows: Cells, merged: list[tuple[Place, Place]], report: Report) -> None:
    """A merged cell shows its first value. The cells under it may still hold what they had before."""
    hidden = []
    for (top, left), (bottom, right) in merged:
        if top >= len(rows) or left >= len(rows[top]) or (shown := rows[top][left]) == "":
            continue
        for number, row in enumerate(rows[top : bottom + 1], top + 1):
            for at in range(left, min(right + 1, len(row))):
                if row[at] not in ("", shown):
                    hidden.append(f"{quote(_spell(row[at]))} in row {number}")
                    row[at] = ""
    if hidden:
        report.note(f"Left out what is hidden under merged cells: {some_of(list(dict.fromkeys(hidden)))}.")


def _fill_merged(rows: Cells, merged: list[tuple[Place, Place]], header: Header, report: Report) -> set[int]:
    """A cell that spans rows describes each of them. But a repeated amount would be summed twice.

    Returns the numbers of the rows that were only the lower part of another, and are now empty.
    """
    spans: dict[int, dict[int, int]] = defaultdict(dict)  # for a row and a column, the row with its value
    for (top, at), (bottom, _) in merged:
        if header.skip <= top < len(rows) and at < len(header.labels) and rows[top][at] != "":
            for row in range(top + 1, min(bottom + 1, len(rows))):
                spans[row][at], rows[row][at] = top, ""
    filled, left, emptied, joined = set[int](), set[int](), set[int](), []
    lead = min(header.shape.used, default=0)
    for row, tops in sorted(spans.items()):
        cells, upper = rows[row], rows[max(tops.values())]
        amounts = {at for at, cell in enumerate(upper) if type(cell) in _AMOUNTS and at > lead}
        own = [at for at, cell in enumerate(cells) if cell != ""]
        are_labels = all(type(cells[at]) is type(upper[at]) is str and upper[at] for at in own)
        if not own or (lead in own and are_labels and amounts and amounts <= tops.keys()):
            for at in own:  # nothing says which of the labels the numbers belong to
                upper[at], cells[at] = f"{upper[at].strip()} / {cells[at].strip()}", ""
                joined.append(f"{quote(upper[at])} in row {max(tops.values()) + 1}")
            emptied.add(row + 1)
            continue
        for at, top in tops.items():
            is_amount = type(rows[top][at]) in _AMOUNTS and at > lead
            (left if is_amount else filled).add(at)
            cells[at] = "" if is_amount else rows[top][at]
    if joined:
        report.note(f"Joined rows that share all their numbers in merged cells: {some_of(joined)}.")
    _note("Repeated the merged cells of {} in each of their rows.", filled, header, report)
    _note(
        "A number in merged cells of {} counts only for their first row, whatever their labels.",
        left,
        header,
        report,
    )
    return emptied


class _Percent(float):
    """A fraction that its cell shows as a percentage."""


def _show_percents(rows: Cells, percents: set[Place], header: Header, report: Report) -> None:
    columns, mixed = defaultdict(set), set()
    for row, at in percents:
        if header.skip <= row < len(rows) and at < len(header.labels) and type(rows[row][at]) in (int, float):
            columns[at].add(row)
    for at, shown in sorted(columns.items()):
        numbers = [row for row in range(header.skip, len(rows)) if type(rows[row][at]) in (int, float)]
        if any(row not in shown and rows[row][at] for row in numbers):
            mixed.add(at)
            continue
        for row in numbers:
            rows[row][at] = _Percent(rows[row][at])
    _note("Only some numbers in {} are percentages, so 12.5% is 0.125 there.", mixed, header, report)


def _mend_dates(body: Cells, kinds: list[set[type]], epoch: str, header: Header, report: Report) -> None:
    """Among dates, a day count is a date that has lost its format."""
    start, mended, kept = dt.datetime.fromisoformat(epoch), set(), set()
    low, high = DAY_COUNTS if report.used.epoch else SERIAL_DATES
    for at, found in enumerate(kinds):
        if found & {dt.date, dt.datetime} and found & {int, float}:
            counts = [row for row in body if type(row[at]) in (int, float)]
            counts = [row for row in counts if _spell(row[at]) not in report.used.missing]
            # One date says little about the numbers beside it, which may be amounts.
            dates = sum(isinstance(row[at], dt.date) for row in body)
            is_of_dates = dates > len(counts) or report.used.epoch or DATE_NAME.search(header.labels[at])
            if counts and is_of_dates and all(low < row[at] < high for row in counts):
                mended.add(at)
                for row in counts:
                    row[at] = start + dt.timedelta(milliseconds=round(row[at] * 86_400_000))
            elif counts and all(_NO_YEAR < row[at] < DAY_COUNTS[1] for row in counts):
                kept.add(at)
    said = f"There are numbers among the dates in {{}}. If they count days, pass epoch={epoch!r}."
    _note(said, kept, header, report, "epoch")
    _note(
        "Read the numbers among the dates in {} as dates. To keep them, pass epoch=False.",
        mended,
        header,
        report,
        "epoch",
    )


def _follow_decimal_commas(body: Cells, at: int, kinds: set[type], decimal: str | None) -> None:
    """A number cell has no mark of its own, so it is spelled with a comma where the text around it is."""
    texts = pa.chunked_array([[row[at] for row in body if type(row[at]) is str]])
    numbers = pc.utf8_trim_whitespace(without_strays(texts, "number")).combine_chunks()
    marked = numbers.filter(pc.match_substring_regex(numbers, "[.,]"))
    if decimal == "." or not len(marked):
        return
    fitting = read_numbers(cells.Cells(marked)).values
    if "comma" in fitting and (decimal or "point" not in fitting):
        for row in body:
            if isinstance(row[at], float):
                row[at] = _spell(row[at]).replace(".", ",")
        kinds -= {float, _Percent}


def _note_formulas(formats: Formats, report: Report) -> None:
    remedy = "Open the workbook in a spreadsheet program, recalculate it and save it."
    if places := formats.uncalculated:
        row, column = places[0]
        report.note(
            f"Formulas with no saved value are read as missing: {len(places):,}, the first in row {row + 1}, "
            f"column {column + 1}. {remedy}"
        )
    elif formats.zeros_only:
        report.note(f"Every formula has the saved value 0, so they may never have been calculated. {remedy}")


def _note(sentence: str, columns: set[int], header: Header, report: Report, *options: str) -> None:
    if columns := set(filter(report.used.has_column, columns)):
        report.note(
            sentence.format(some_of([column_name(header.labels, at) for at in sorted(columns)])), *options
        )


def _spell(cell: Any) -> str:
    kind = type(cell)
    if kind is str:
        return cell  # type: ignore[no-any-return]
    if kind is float:
        if abs(cell) >= 2**53:
            return f"{cell:.16e}"  # it was never an exact integer
        return repr(cell) if cell % 1 else str(int(cell))
    if kind is _Percent:
        return f"{Decimal(repr(cell)).scaleb(2).normalize():f}%"
    if kind is dt.timedelta:
        return spell_duration(cell)
    if kind is dt.datetime and cell.time() == dt.time():
        return str(cell.date())
    return str(getattr(cell, "value", cell))  # an error has one, such as #REF!
