"""Numbers as people write them. Where reading one would lose a digit, it is not read."""

from __future__ import annotations

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oryxnb.tables.cells import Cells
from oryxnb.tables.readings import Readings, all_match, any_match, try_cast

_CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł"
_AFTER = rf"{_CURRENCY}|%|°[CF]?|kg|mg|km|cm|mm|ml|ms|min|lbs?|oz|kWh|kW|[kKMGT]B|Hz"
_LETTER = "[gmshlLVW]"  # a unit only after a space: 5g and 10m are as often names
UNIT_PATTERN = f"{_AFTER}|{_LETTER}"

_DRESSED = (
    rf"^(?P<open>\(?)(?P<sign>[-+−–]?) *(?P<before>{_CURRENCY}|) *(?P<late_sign>[-−–(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*[\d.])?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    rf"(?P<end>[-)]?)(?P<after> *(?:{_AFTER})| {_LETTER}|)(?P<close>\)?)$"
)
NUMBER_PATTERN = _DRESSED
_OR_WITH_A_LETTER = rf"{_DRESSED}|^-?\d[\d.,]*{_LETTER}$"

_IP_ADDRESS = r"^((25[0-5]|2[0-4]\d|1?\d?\d)(\.|$)){4}$"
_MONTH = r"^(1[89]|20)\d\d\.(0?[1-9]|1[0-2])$"
_WEEK = r"^(1[89]|20)\d\d\.(0?[1-9]|[1-4]\d|5[0-3])$"
TOO_LARGE = 1e30  # for an amount. The sums and squares of smaller numbers stay finite.
_LARGE = 1e12  # below this, a float keeps every digit that anyone would miss

_MARKS = {"point": (".", ",'’ "), "comma": (",", ".'’ ")}  # the decimal mark, and thousands marks


def read_numbers(cells: Cells) -> Readings:
    readings = Readings()
    marks = cells.non_digits()
    if marks.translate(None, b"+-.eE") or b"-" in cells.lasts.tobytes():
        if (undressed := _undress(cells.values, readings)) is None:
            return readings
        cells = Cells(undressed)
        marks = cells.non_digits()
    if code := _kind_of_code(cells, marks):
        return Readings(remarks={code})
    readings.remarks |= _signs_of_numbering(cells) if marks == b"." and not readings.unit else {"no months"}
    if b"," in marks:
        readings.remarks.add("commas")
    for convention, (point, thousands) in _MARKS.items():
        if convention == "comma" and not _has(marks, point + thousands):
            if "point" in readings.values:  # whole numbers, the same either way
                readings.values["comma"] = readings.values["point"]
        elif (plain := _to_plain(cells.values, marks, point, thousands)) is not None:
            if _has(marks, thousands):
                readings.remarks.add(f"thousands {convention}")
            left = marks.translate(None, thousands.encode())
            if (numbers := _to_numbers(plain, left, readings)) is not None:
                readings.values[convention] = numbers
    return readings


def has_mixed_units(values: pa.Array) -> bool:
    """Of values that are not all numbers. Beside 52, the g in 33g is a unit after all."""
    may_be = re.match(r"\D{0,5}\d", values[0].as_py())  # spares most text the slower match
    return (
        bool(may_be)
        and all_match(values, _OR_WITH_A_LETTER)
        and any_match(values, _DRESSED)
        and not all_match(values, _DRESSED)
    )


def one_for_each_unit(values: pa.Array) -> dict[str, str]:
    """The first value with each of the first two units. A bare number has the unit ""."""
    units = pc.replace_substring_regex(values, r"\d[eE][-+]?\d|[-+−–()\d.,'’\s]", "")
    return {unit.as_py(): values[pc.index(units, unit).as_py()].as_py() for unit in pc.unique(units)[:2]}


def loose_numbers(values: pa.Array, point: str) -> NDArray[np.float64]:
    """Each cell's number whatever its unit, and NaN where it has none. Good enough to check a sum."""
    if point != "." or (numbers := try_cast(_without_words(values), pa.float64())) is None:
        plain = rf"^-?(\d+[{point}]?\d*|[{point}]\d+)([eE][-+]?\d+)?$"
        is_plain = pc.match_substring_regex(values, plain)
        if len(others := values.filter(pc.invert(is_plain))):
            others = pc.utf8_trim_whitespace(pc.utf8_normalize(others, "NFKC"))
            signs = pc.if_else(pc.match_substring_regex(others, "[-−–(]"), "-", "")
            bare = pc.binary_join_element_wise(
                signs, pc.replace_substring_regex(others, rf"[^\d{point}]", ""), ""
            )
            fits = pc.and_(pc.match_substring_regex(others, _DRESSED), pc.match_substring_regex(bare, plain))
            values = pc.replace_with_mask(values, pc.invert(is_plain), pc.if_else(fits, bare, None))
        numbers = pc.replace_substring(values, point, ".").cast(pa.float64())
    return np.where(abs(found := np.asarray(numbers)) < TOO_LARGE, found, np.nan)


def _without_words(values: pa.Array) -> pa.Array:
    """Labels and marks such as NA become null, which spares most columns the slow expressions."""
    return pc.if_else(pc.match_substring_regex(values, r"[\d[:^ascii:]]"), values, None)


def _has(marks: bytes, characters: str) -> bool:
    """Only the curly apostrophe has several bytes, so any of its bytes will do."""
    return marks.translate(None, characters.encode()) != marks


def _undress(values: pa.Array, readings: Readings) -> pa.Array | None:
    """Take off a unit that all values share, and put the sign in front."""
    parts = pc.extract_regex(pc.utf8_normalize(values, "NFKC"), _DRESSED)
    if parts.null_count or any_match(values, "[²³¹⁰-₉①-⑳]"):  # NFKC would make 10² into 102
        return None

    def joined(*names: str) -> pa.Array:
        return pc.binary_join_element_wise(*map(parts.field, names), "")

    units = pc.unique(pc.utf8_trim_whitespace(joined("before", "after"))).to_pylist()
    signs = joined("open", "sign", "late_sign", "end", "close")
    spellings = set(pc.unique(signs).to_pylist())
    if len(units) > 1:
        readings.remarks.add("mixed units")
    if len(units) > 1 or spellings - {"", "+", "-", "−", "–", "()"}:
        return None
    readings.unit = units[0]
    if "()" in spellings:
        readings.remarks.add("brackets")
    sign = pc.if_else(pc.is_in(signs, pa.array(["", "+"])), signs, "-")
    return pc.binary_join_element_wise(sign, parts.field("digits"), "")


def _kind_of_code(cells: Cells, marks: bytes) -> str | None:
    if b" " in marks and any_match(cells.values, "  "):  # several numbers, lined up
        return None
    if _has_leading_zeros(cells, signed=_has(marks, "+-")):
        return "leading zeros"
    if _has(marks, "+E") and any_match(cells.values, r"^\+[\d ]{7,}$|^\d+E\d+$"):  # phone or part numbers
        return "codes"
    may_be_addresses = marks == b"." and cells.shortest >= len("0.0.0.0")
    return "codes" if may_be_addresses and all_match(cells.values, _IP_ADDRESS) else None


def _signs_of_numbering(cells: Cells) -> set[str]:
    """After its point, a code counts 9, 10, 11. Amounts all keep their last zeros, or all drop them."""
    values, ends = cells.values, cells.starts + cells.lengths
    has_one, has_two = ((cells.bytes_at(ends - back) == ord(".")) & (cells.lengths > back) for back in (2, 3))
    is_padded = has_two & (cells.bytes_at(ends - 2) == ord("0"))
    tens = has_two & ~is_padded & (cells.lasts == ord("0"))
    signs = {"months" if all_match(values, _MONTH) else "no months"}
    if len(values) < 3 or not has_two.any():  # too few to tell, or tenths
        signs.discard("months")
    if tens.any() and all_match(values, _WEEK):
        signs.add("last zeros")
    if tens.any() and has_one.any():
        shorts, stems = values.filter(has_one), pc.utf8_slice_codeunits(values.filter(tens), 0, -1)
        twins = stems.filter(pc.is_in(stems, shorts))
        if len(twins) or not is_padded.any():
            signs.add("last zeros")
        ninths = pc.replace_substring(twins.filter(pc.ends_with(twins, ".1")), ".1", ".9")
        if not is_padded.any() and pc.is_in(ninths, shorts).true_count:
            signs.add("numbering")
    return signs


def _has_leading_zeros(cells: Cells, signed: bool) -> bool:
    starts, lengths, firsts = cells.starts, cells.lengths, cells.firsts
    if signed:
        has_sign = (firsts == ord("-")) | (firsts == ord("+"))
        starts, lengths = starts + has_sign, lengths - has_sign
        firsts = cells.bytes_at(starts)
    seconds = cells.bytes_at(starts + 1)
    is_padded = (firsts == ord("0")) & (lengths > 1) & (seconds >= ord("0")) & (seconds <= ord("9"))
    if not is_padded.any():
        return False
    # 000 is just zero, unless all values are as long, as codes are.
    return bool(lengths.min() == lengths.max()) or any_match(cells.values.filter(is_padded), "[1-9]")


def _to_plain(values: pa.Array, marks: bytes, point: str, thousands: str) -> pa.Array | None:
    if point == "." and not _has(marks, thousands):
        return values
    if not all_match(values, _pattern(point, thousands)):
        return None
    for mark in thousands:
        values = pc.replace_substring(values, mark, "") if _has(marks, mark) else values
    return pc.replace_substring(values, point, ".")


@cache
def _pattern(point: str, thousands: str) -> str:
    grouped = "|".join(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+" for mark in thousands)
    lakhs = r"|[1-9](\d?(,\d\d)+|\d{2,4},\d\d),\d{3}" * (point == ".")
    whole = rf"(\d+|{grouped}{lakhs})"
    return rf"^[-+]?(({whole}([{point}]\d+)?|[{point}]\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))$"


def _to_numbers(plain: pa.Array, marks: bytes, readings: Readings) -> pa.Array | None:
    if not marks.translate(None, b"+-"):
        numbers = try_cast(
            pc.replace_substring_regex(plain, r"^\+", "") if b"+" in marks else plain, pa.int64()
        )
        if numbers is None and all_match(plain, r"^[-+]?\d+$"):
            readings.remarks.add("long numbers")
        return numbers
    if (numbers := try_cast(plain, pa.float64())) is None:
        return None
    large = np.abs(numbers.to_numpy()) >= _LARGE
    if not large.any():
        return numbers
    for text, number in zip(plain.filter(large).to_pylist(), numbers.filter(large).to_pylist(), strict=True):
        if _loses_digits(text.lower().lstrip("+-"), number):
            readings.remarks.add("long numbers")
            return None
    return numbers


def _loses_digits(text: str, number: float) -> bool:
    if "e" in text or "inf" in text:
        return abs(number) == float("inf") and "inf" not in text
    whole, _, fraction = text.partition(".")
    return f"{abs(number):.{len(fraction)}f}" != text.rstrip(".") and (
        int(whole) != int(abs(number)) or repr(abs(number)).rstrip("0") != f"{whole}.{fraction}".rstrip("0")
    )
