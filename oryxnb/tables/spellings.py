"""One column of one piece of a file: its distinct spellings, and what they can mean."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.cells import Cells, Words, is_repetitive
from oryxnb.tables.dates import DATE_PATTERN, LATEST_YEAR, days_after, read_dates
from oryxnb.tables.durations import read_durations
from oryxnb.tables.numbers import NUMBER_PATTERN, has_mixed_units, read_numbers
from oryxnb.tables.readings import Readings, try_cast

# Among numbers, dates or booleans these can only mean "no value". Among text they may be real: NA is Namibia.
_MISSING = r"""
NA N/A n/a na N.A. n.a. NaN nan NAN -nan NaT <NA> NULL null Null \N None none - -- – — ? : . ..
... … * ** *** #N/A #DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL! #SPILL! #CALC!"""
MISSING_MARKS = frozenset(_MISSING.split())
_MARKS = Words(MISSING_MARKS)
_PATTERNS = {"date": DATE_PATTERN, "number": NUMBER_PATTERN, "boolean": "(?i)^(true|false)$"}
_COMPILED = {family: re.compile(pattern, re.ASCII) for family, pattern in _PATTERNS.items()}
_SHORTENED = r"^[-+$€£]*\d[\d.,]* ?([kKMB]|bn)?$"
_VOTERS, _ASKED = 7, 200  # different spellings, from so many cells: a mark that repeats has one vote


def family_of(cell: str) -> str:
    """What a cell looks like: a date, a number, a boolean or text."""
    return _family_of(cell) if len(cell) < 400 else "text"


@lru_cache(1 << 12)  # each look at the first rows asks about the same cells
def _family_of(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell)
    return next((family for family, pattern in _COMPILED.items() if pattern.match(cell)), "text")


def without_strays(cells: pa.ChunkedArray, family: str) -> pa.ChunkedArray:
    """The cells of another family are left empty."""
    plain = pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC"))
    return pc.if_else(pc.match_substring_regex(plain, _PATTERNS[family]), cells, "")


def is_value(cell: str) -> bool:
    return family_of(cell) in ("number", "date")


@dataclass
class Spellings:
    written: pa.Array  # each distinct cell, as the file has it
    rows: pa.Array | None  # for each row, its place in `written`; None if `written` is simply every row
    text: pa.Array  # `written` without padding; null where there is no value
    present: pa.Array  # `text` without nulls and missing marks
    places: pa.Array | None  # for each of `written`, its place in `present`
    readings: Readings = field(default_factory=Readings)  # of `present`
    marks: list[str] = field(default_factory=list)
    family: str = "text"  # what most of `present` looks like

    is_ascii: bool = True
    remarks_on_text: set[str] = field(default_factory=set)

    def column(self, convention: str, arrow_type: pa.DataType, epoch: str | None = None) -> pa.Array:
        """Every row's value. The convention may also be "text", or "exact" for text with its padding.

        With an `epoch`, numbers count days from it. The column is compact if it repeats itself.
        """
        if convention == "exact":
            values = pc.if_else(pc.equal(self.written, ""), None, self.written)
        elif convention == "text":
            values = self.text if self.is_ascii else _composed(self.text)
        elif len(self.present):
            values = self.readings.values[convention]
            values = days_after(epoch, values) if epoch else values
            values = values if values.type == arrow_type else values.cast(arrow_type)
            values = values if self.places is None else values.take(self.places)
        else:
            values = pa.nulls(len(self.written), arrow_type)
        if self.rows is None:
            return values
        if arrow_type == pa.string() and values is not self.written:
            values = values.dictionary_encode()  # two spellings may have become one value, or none
        elif arrow_type != pa.bool_():
            return pa.DictionaryArray.from_arrays(self.rows, values, safe=False)
        return pc.take(values, self.rows, boundscheck=False)

    def strays(self, family: str) -> pa.Array:
        """The distinct values that are not of this family, in the order of their rows."""
        fits = pc.match_substring_regex(pc.utf8_normalize(self.present, "NFKC"), _PATTERNS[family])
        return pc.unique(self.present.filter(pc.invert(fits)))

    def misfit(self, family: str, conventions: Iterable[str] | None) -> str | None:
        """The first value that can't be read in any way that fits those before it. Found by halves."""
        read, values = _readers(LATEST_YEAR)[family], self.present

        def ways(some: pa.Array) -> set[str]:
            found = set(read(Cells(some)).values)
            return found if conventions is None else found.intersection(conventions)

        while len(values) > 1:
            half = len(values) // 2
            if left := ways(values[:half]):
                conventions, values = left, values[half:]
            else:
                values = values[:half]
        return None if ways(values) else str(values[0].as_py())

    def row_of(self, value: str) -> int:
        return int(pc.index(self.text if self.rows is None else self.text.take(self.rows), value).as_py())


def spellings_of(column: pa.ChunkedArray, missing: Words, kind: str | None, latest_year: int) -> Spellings:
    """Most columns repeat themselves, so each distinct spelling is read once.

    `kind` is "text" or "duration" where the column is known to be that.
    """
    if is_repetitive(column):
        encoded = column.dictionary_encode().chunks
        written, rows = encoded[-1].dictionary, pa.concat_arrays([chunk.indices for chunk in encoded])
    else:
        written, rows = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks(), None
    cells = Cells(written)
    size, is_ascii = cells.lengths.sum(), cells.is_ascii
    if cells.may_be_padded():
        trimmed = Cells(pc.utf8_trim(written, " \t\r\n\0\x1a\u00a0\u3000\ufeff"))
        cells = trimmed if trimmed.lengths.sum() < size else cells
    spellings = Spellings(written, rows, cells.values, cells.values, None, is_ascii=is_ascii)
    is_trimmed = cells.values is not written
    cells = _set_aside_absent(spellings, cells, missing)
    if len(cells.values) and kind == "duration":
        spellings.readings = read_durations(cells.values)
    elif len(cells.values) and kind is None:
        votes = list(map(family_of, pc.unique(cells.values[:_ASKED])[:_VOTERS].to_pylist()))
        spellings.family = max(votes, key=lambda family: (votes.count(family), family != "text"))
        if "text" not in votes:
            spellings.readings = _readers(latest_year)[spellings.family](cells)
        if not spellings.readings.values and has_mixed_units(cells.values):
            spellings.readings.remarks.add("mixed units")
        elif "text" in votes and _are_shortened(cells.values):
            spellings.readings.remarks.add("shortened")
    if not spellings.readings.values:
        found = {
            "padding": is_trimmed and pc.not_equal(spellings.text, written).true_count,
            "no-break spaces": not cells.is_ascii and "\u00a0".encode() in cells.data.tobytes(),
            "accents": not cells.is_ascii and _composed(cells.values) is not cells.values,
        }
        spellings.remarks_on_text = {remark for remark, applies in found.items() if applies}
    return spellings


def _readers(latest_year: int) -> dict[str, Callable[[Cells], Readings]]:
    dates = partial(read_dates, latest_year=latest_year)
    return {"number": read_numbers, "date": dates, "boolean": _read_booleans}


def _are_shortened(cells: pa.Array) -> bool:
    """As 290k and 1.2M are. One cell rules out most columns."""
    if not re.match(_SHORTENED, cells[0].as_py()):
        return False
    return not pc.match_substring_regex(cells, _SHORTENED).false_count


def _set_aside_absent(spellings: Spellings, cells: Cells, missing: Words) -> Cells:
    """Take blanks and missing marks out of `present`, and return what is left."""
    is_blank, is_mark = cells.among(missing), cells.among(_MARKS)
    if not cells.shortest:
        is_blank = cells.lengths == 0 if is_blank is None else is_blank | (cells.lengths == 0)
    absent = is_blank
    if is_blank is not None:
        spellings.text = pc.if_else(is_blank, None, cells.values)
    if is_mark is not None:
        spellings.marks = pc.unique(spellings.text.filter(is_mark)).drop_null().to_pylist()
        absent = is_mark if is_blank is None else is_mark | is_blank
    if absent is None:
        return cells
    spellings.present = cells.values.filter(~absent)
    spellings.places = pa.array(np.cumsum(~absent, dtype=np.int32) - 1, mask=absent)
    return Cells(spellings.present)


def _read_booleans(cells: Cells) -> Readings:
    booleans = try_cast(cells.values, pa.bool_())
    is_spelled_out = booleans is not None and cells.shortest > 1  # Arrow takes 0 and 1
    return Readings({"boolean": booleans} if is_spelled_out else {})


def _composed(text: pa.Array) -> pa.Array:
    """macOS writes é as e and an accent, which would not equal the é that people type."""
    loose = pc.match_substring_regex(text, r"[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}]").fill_null(
        False
    )
    if not loose.true_count:
        return text
    composed = [unicodedata.normalize("NFC", value) for value in text.filter(loose).to_pylist()]
    return pc.replace_with_mask(text, loose, pa.array(composed, text.type))
