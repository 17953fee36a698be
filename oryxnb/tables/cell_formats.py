"""What calamine does not tell of a sheet: which cells show a percentage, and which formulas have no value."""

from __future__ import annotations

import datetime as dt
import io
import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from oryxnb.errors import import_extra
from oryxnb.tables import xlsb
from oryxnb.tables.dates import EPOCH
from oryxnb.tables.xlsb import Place

_EPOCHS = EPOCH, "1904-01-01"
_BUILT_IN_PERCENTS = {"9", "10"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format, a % among these scales nothing
_LONG_DURATION = re.compile(r"(?!PT(?:[01]?\d|2[0-3])H)(-?)PT(\d+)H(\d+)M([\d.]+)S")  # no time of day
_ODS_SIGNS = b'type="percentage"', b":formula=", b":time-value=", b"-rows-spanned="
_CELL = rb"<(?:\w+:)?c "
_ADDRESS = rb'[^>]*?\br="([A-Z]+)(\d+)"'
_NEGATIVE = re.compile(
    _CELL
    + _ADDRESS
    + rb"[^>]*(?<!/)>\s*(?:<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[^>]*>)\s*)?<(?:\w+:)?v>(-\d[\d.eE+-]*)<"
)
_FORMULA = re.compile(
    _CELL + _ADDRESS + rb"([^>]*)(?<!/)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[^>]*>)\s*(?:<(?:\w+:)?v>([^<]*))?"
)


@dataclass
class Formats:
    percents: set[Place] = field(default_factory=set)
    uncalculated: list[Place] = field(default_factory=list)
    zeros_only: bool = False  # is every formula's value 0, as programs that can't calculate write them?
    epoch: str = EPOCH
    # Calamine gives these for every format but OpenDocument and .xlsb.
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    values: dict[Place, str | dt.timedelta | dt.datetime] = field(default_factory=dict)  # that it misreads


def formats_of(path: Path, sheet: str, times: set[Place]) -> Formats:
    """`times` are the cells that calamine takes for times of day, as it does dates before 1900."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return _of_xls(path, sheet, times)
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return _of_ods(archive, sheet)
        if "xl/workbook.bin" in archive.namelist():
            return _of_xlsb(archive, sheet, times)
        return _of_xlsx(archive, sheet, times)


def _add_old_dates(formats: Formats, days: dict[Place, float]) -> Formats:
    start = dt.datetime.fromisoformat(formats.epoch)
    for place, count in days.items():
        if (dt.datetime.min - start).days <= count <= -1:
            formats.values[place] = start + dt.timedelta(milliseconds=round(count * 86_400_000))
    return formats


def _is_percent(code: str) -> bool:
    return "%" in _LITERAL.sub("", code)


def _percent_ids(codes: dict[str, str]) -> set[str]:
    """`codes` are the workbook's own number formats, by their ids."""
    return _BUILT_IN_PERCENTS - codes.keys() | {id for id, code in codes.items() if _is_percent(code)}


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Empty if there is none."""
    return next((archive.read(each) for each in archive.namelist() if each.lower() == name.lower()), b"")


def _find(archive: zipfile.ZipFile, member: str, path: str) -> list[dict[str, str]]:
    return list(map(_attributes, ElementTree.fromstring(_member(archive, member) or b"<a/>").findall(path)))


def _linked(archive: zipfile.ZipFile, book: str, id: str) -> bytes:
    links = {link["Id"]: link["Target"] for link in _find(archive, f"xl/_rels/{book}.rels", "*")}
    return _member(archive, posixpath.normpath(posixpath.join("/xl", links[id]))[1:])


def _of_xlsb(archive: zipfile.ZipFile, sheet: str, times: set[Place]) -> Formats:
    links, counts_from_1904 = xlsb.workbook(_member(archive, "xl/workbook.bin"))
    codes, styles = xlsb.styles(_member(archive, "xl/styles.bin"))
    percent = _percent_ids(codes)
    wanted = {at for at, id in enumerate(styles) if id in percent}
    percents, merged, days = xlsb.sheet(_linked(archive, "workbook.bin", links[sheet]), wanted, times)
    return _add_old_dates(Formats(percents, epoch=_EPOCHS[counts_from_1904], merged=merged), days)


def _of_xlsx(archive: zipfile.ZipFile, sheet: str, times: set[Place]) -> Formats:
    find = partial(_find, archive)
    links = {each["name"]: each["id"] for each in find("xl/workbook.xml", "{*}sheets/*")}
    cells = _linked(archive, "workbook.xml", links[sheet])
    percent = _percent_ids(
        {each["numFmtId"]: each["formatCode"] for each in find("xl/styles.xml", "{*}numFmts/*")}
    )
    styles = [
        b"%d" % at
        for at, style in enumerate(find("xl/styles.xml", "{*}cellXfs/*"))
        if style.get("numFmtId") in percent
    ]
    settings = find("xl/workbook.xml", "{*}workbookPr")
    formats = Formats(epoch=_EPOCHS[any(each.get("date1904") in ("1", "true") for each in settings)])
    if styles:
        styled = re.findall(_CELL + rb'(?=[^>]*\bs="(?:%s)")' % b"|".join(styles) + _ADDRESS, cells)
        formats.percents = {_place(column, row) for column, row in styled}
    if b"f>" in cells:
        formulas = _FORMULA.findall(cells)
        formats.uncalculated = [
            _place(column, row) for column, row, rest, value in formulas if not value and b'"str"' not in rest
        ]
        formats.zeros_only = len(formulas) > 1 and all(value == b"0" for *_, value in formulas)
    days = {
        _place(column, row): float(value) for column, row, value in _NEGATIVE.findall(cells if times else b"")
    }
    return _add_old_dates(formats, {place: days[place] for place in times & days.keys()})


def _of_xls(path: Path, sheet: str, times: set[Place]) -> Formats:
    xlrd = import_extra("xlrd", "excel", "Reading an .xls workbook")
    try:
        with xlrd.open_workbook(path, io.StringIO(), formatting_info=True, on_demand=True) as book:
            codes = {key for key, format in book.format_map.items() if _is_percent(format.format_str or "")}
            styles = {at for at, style in enumerate(book.xf_list) if style.format_key in codes}
            cells = book.sheet_by_name(sheet)
            places = ((row, column) for row in range(cells.nrows) for column in range(cells.ncols))
            percents = (
                {place for place in places if cells.cell_xf_index(*place) in styles} if styles else set()
            )
            days = {place: value for place in times if type(value := cells.cell_value(*place)) is float}
            return _add_old_dates(Formats(percents, epoch=_EPOCHS[book.datemode]), days)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, AssertionError) as error:
        raise ValueError(error) from error


def _of_ods(archive: zipfile.ZipFile, sheet: str) -> Formats:
    formats, row, current = Formats(), 0, None
    text = archive.read("content.xml")
    if not any(sign in text for sign in _ODS_SIGNS):  # the walk takes ten times as long as calamine does
        return formats
    with io.BytesIO(text) as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag.endswith("}table"):
                current = _attributes(element).get("name")
            elif event == "end" and element.tag.endswith("}table-row"):
                if current == sheet:
                    rows = range(row, row := row + int(_attributes(element).get("number-rows-repeated", 1)))
                    _add_ods_row(element, rows, formats)
                element.clear()
    return formats


def _add_ods_row(element: ElementTree.Element, rows: range, formats: Formats) -> None:
    stop = 0
    for cell in element:
        about = _attributes(cell)
        start, stop = stop, stop + int(about.get("number-columns-repeated", 1))
        places = ((row, column) for row in rows for column in range(start, stop))
        if (kind := about.get("value-type")) == "percentage":
            formats.percents.update(places)
        elif kind == "error":
            formats.values.update(dict.fromkeys(places, "".join(cell.itertext())))
        elif length := _LONG_DURATION.fullmatch(about.get("time-value", "")):
            seconds = 3600 * int(length[2]) + 60 * int(length[3]) + float(length[4])
            formats.values.update(
                dict.fromkeys(places, dt.timedelta(seconds=-seconds if length[1] else seconds))
            )
        elif kind is None and "formula" in about and not len(cell):
            formats.uncalculated += places
        down, across = (int(about.get(f"number-{way}-spanned", 1)) - 1 for way in ("rows", "columns"))
        if down or across:
            formats.merged.append(((rows.start, start), (rows.start + down, start + across)))


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}


def _place(letters: bytes, row: bytes) -> Place:
    column = 0
    for letter in letters:
        column = 26 * column + letter - ord("A") + 1
    return int(row) - 1, column - 1
