"""The few entries of an .xlsb workbook's binary parts that say how its cells are shown."""

from __future__ import annotations

import struct
from collections.abc import Iterator

Place = tuple[int, int]  # a row and a column, from 0

# The kinds of entry, as the format numbers them.
_ROW, _PACKED, _NUMBERS, _MERGED = 0, 2, (2, 5, 9), 176
_NUMBER_FORMAT, _STYLE, _CELL_STYLES_BEGIN = 44, 47, 617
_SETTINGS, _SHEET = 153, 156


def workbook(part: bytes) -> tuple[dict[str, str], bool]:
    """The id of the link to each sheet, by its name, and whether days count from 1904."""
    links, counts_from_1904 = {}, False
    for kind, data in _entries(part):
        if kind == _SETTINGS:
            counts_from_1904 = bool(data[0] & 1)
        elif kind == _SHEET:
            link = _text(data, 8)
            links[_text(data, 12 + 2 * len(link))] = link
    return links, counts_from_1904


def styles(part: bytes) -> tuple[dict[str, str], list[str]]:
    """Number formats by their ids, and the id that each cell style has."""
    codes, ids = {}, list[str]()
    for kind, data in _entries(part):
        if kind == _NUMBER_FORMAT:
            codes[str(*struct.unpack_from("<H", data))] = _text(data, 2)
        elif kind == _CELL_STYLES_BEGIN:  # those before it are named styles
            ids.clear()
        elif kind == _STYLE:
            ids.append(str(*struct.unpack_from("<2xH", data)))
    return codes, ids


def sheet(
    part: bytes, wanted: set[int], times: set[Place]
) -> tuple[set[Place], list[tuple[Place, Place]], dict[Place, float]]:
    """Where numbers have the wanted styles, the corners of merged cells, and the numbers at `times`."""
    places, merged, days, row = set(), [], {}, 0
    for kind, data in _entries(part):
        if kind == _ROW:
            (row,) = struct.unpack_from("<I", data)
        elif (wanted or times) and kind in _NUMBERS:
            column, style = struct.unpack_from("<II", data)
            if style & 0xFFFFFF in wanted:
                places.add((row, column))
            if (row, column) in times:
                days[row, column] = (
                    _unpacked(data[8:12]) if kind == _PACKED else struct.unpack_from("<d", data, 8)[0]
                )
        elif kind == _MERGED:
            top, bottom, left, right = struct.unpack_from("<4I", data)
            merged.append(((top, left), (bottom, right)))
    return places, merged, days


def _unpacked(data: bytes) -> float:
    """30 bits of an integer or of a float's top. Two more say which, and if it counts hundredths."""
    (bits,) = struct.unpack("<i", data)
    number = bits >> 2 if bits & 2 else struct.unpack("<d", struct.pack("<4xi", bits & ~3))[0]
    return float(number / 100 if bits & 1 else number)


def _entries(part: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(part):
        kind, at = _number(part, at)
        size, at = _number(part, at)
        yield kind, part[at : (at := at + size)]


def _number(part: bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, the lowest first. The eighth says that more follow."""
    number = shift = 0
    while (byte := part[at]) >= 128 and shift < 21:
        number, shift, at = number + (byte - 128 << shift), shift + 7, at + 1
    return number + (byte << shift), at + 1


def _text(data: bytes, at: int) -> str:
    (length,) = struct.unpack_from("<I", data, at)
    return data[at + 4 : at + 4 + 2 * length].decode("utf-16-le")
