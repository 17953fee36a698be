"""One column of one piece of a file: its distinct spellings, and what they can mean."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.dates import DATE_PATTERN, read_dates
from oryxnb.tables.numbers import NUMBER_PATTERN, read_numbers
from oryxnb.tables.readings import Readings, try_cast

# Among numbers, dates or booleans these can only mean "no value". Among text they may be real: NA is Namibia.
MISSING_MARKS = frozenset(
    [
        r"NA",
        r"N/A",
        r"n/a",
        r"na",
        r"N.A.",
        r"n.a.",
        r"NaN",
        r"nan",
        r"NAN",
        r"-nan",
        r"NaT",
        r"<NA>",
        r"NULL",
        r"null",
        r"Null",
        r"\N",
        r"None",
        r"none",
        r"-",
        r"--",
        r"–",
        r"—",
        r"?",
        r".",
        r"..",
        r"#N/A",
        r"#DIV/0!",
        r"#VALUE!",
        r"#REF!",
        r"#NUM!",
        r"#NAME?",
        r"#NULL!",
    ]
)
_MARKS = pa.array(sorted(MISSING_MARKS))
_SUBTOTALS = pa.array(["Subtotal", "subtotal", "SUBTOTAL", "Sub-total", "Sub Total"])
_PATTERNS = {"date": DATE_PATTERN, "number": NUMBER_PATTERN, "boolean": "(?i)^(true|false)$"}
_COMPILED = {family: re.compile(pattern, re.ASCII) for family, pattern in _PATTERNS.items()}
_SAMPLE = 2_000
_VOTERS = 7


def family_of(cell: str) -> str:
    """What a cell looks like: a date, a number, a boolean or text."""
    if len(cell) < 400:
        cell = unicodedata.normalize("NFKC", cell)
        for family, pattern in _COMPILED.items():
            if pattern.match(cell):
                return family
    return "text"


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

    def column(self, convention: str, arrow_type: pa.DataType) -> pa.Array:
        """Every row's value. The convention may also be "text", or "exact" for text with its padding."""
        if convention == "exact":
            values = pc.if_else(pc.equal(self.written, ""), None, self.written)
        elif convention == "text":
            values = _composed(self.text)
        elif len(self.present):
            values = self.readings.values[convention].cast(arrow_type)
            values = values if self.places is None else values.take(self.places)
        else:
            values = pa.nulls(len(self.written), arrow_type)
        return values if self.rows is None else pc.take(values, self.rows, boundscheck=False)

    def remarks_on_text(self) -> set[str]:
        beyond_ascii = self.present.filter(pc.invert(pc.string_is_ascii(self.present)))
        found = {
            "padding": pc.not_equal(self.text, self.written),
            "no-break spaces": pc.match_substring(beyond_ascii, "\u00a0"),
            "subtotals": pc.is_in(self.present, _SUBTOTALS),
        }
        return {remark for remark, where in found.items() if where.true_count}

    def stray(self, family: str) -> tuple[str, int] | None:
        """The first value that is not of this family, and its row in the piece."""
        fits = pc.match_substring_regex(pc.utf8_normalize(self.present, "NFKC"), _PATTERNS[family])
        if (at := pc.index(fits, False).as_py()) < 0:
            return None
        value = self.present[at].as_py()
        return value, pc.index(self.text if self.rows is None else self.text.take(self.rows), value).as_py()


def spellings_of(cells: pa.ChunkedArray, missing: Sequence[str], as_text: bool) -> Spellings:
    """Most columns repeat themselves, so each distinct spelling is read once."""
    if len(cells) > _SAMPLE and len(pc.unique(cells[:_SAMPLE])) > 0.9 * _SAMPLE:
        written, rows = cells.combine_chunks(), None
    else:
        encoded = cells.dictionary_encode()
        written = encoded.chunks[-1].dictionary if len(cells) else cells.combine_chunks()
        rows = pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32()).combine_chunks()
    text = pc.utf8_trim(written, " \t\r\n\0\u00a0\u3000\ufeff")
    is_blank = pc.is_in(text, pa.array(["", *missing])) if missing else pc.equal(pc.binary_length(text), 0)
    if is_blank.true_count:
        text = pc.if_else(is_blank, None, text)
    is_mark = pc.is_in(text, _MARKS)
    spellings = Spellings(written, rows, text, text, None)
    if is_blank.true_count or is_mark.true_count:
        absent = pc.or_(is_blank, is_mark).to_numpy(zero_copy_only=False)
        spellings.present = text.filter(~absent)
        spellings.places = pa.array(np.cumsum(~absent) - 1, mask=absent)
        spellings.marks = pc.unique(text.filter(is_mark)).to_pylist()
    if len(spellings.present) and not as_text:
        votes = Counter(map(family_of, spellings.present[:_VOTERS].to_pylist()))
        spellings.family = max(votes, key=lambda family: (votes[family], family != "text"))
        if "text" not in votes:
            spellings.readings = _READERS[spellings.family](spellings.present)
    return spellings


def _read_booleans(values: pa.Array) -> Readings:
    booleans = try_cast(values, pa.bool_())
    is_spelled_out = (
        booleans is not None and pc.min(pc.binary_length(values)).as_py() > 1
    )  # Arrow takes 0 and 1
    return Readings({"boolean": booleans} if is_spelled_out else {})


_READERS = {"number": read_numbers, "date": read_dates, "boolean": _read_booleans}


def _composed(text: pa.Array) -> pa.Array:
    """macOS writes é as e and an accent, which would not equal the é that people type."""
    if not pc.string_is_ascii(text).false_count:
        return text
    loose = pc.match_substring_regex(text, r"[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}]").fill_null(
        False
    )
    if not loose.true_count:
        return text
    composed = [unicodedata.normalize("NFC", value) for value in text.filter(loose).to_pylist()]
    return pc.replace_with_mask(text, loose, pa.array(composed, text.type))
