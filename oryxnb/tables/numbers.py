"""Numbers as people write them. Where reading one would lose a digit, it is not read."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.readings import Readings, all_match, any_match, try_cast

_CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł"
_AFTER = rf"{_CURRENCY}|%|°[CF]?|kg|mg|km|cm|mm|ml|ms|min|lbs?|oz|kWh|kW|[kKMGT]B|Hz"
_LETTER = "[gmshlLVW]"  # a unit only after a space: 5g and 10m are as often names
UNIT_PATTERN = f"{_AFTER}|{_LETTER}"

_DRESSED = (
    rf"^(?P<open>\(?)(?P<sign>[-+−–]?) ?(?P<before>{_CURRENCY}|) ?(?P<late_sign>[-−–(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*[\d.])?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    rf"(?P<end>[-)]?)(?P<after> ?(?:{_AFTER})| {_LETTER}|)(?P<close>\)?)$"
)
NUMBER_PATTERN = _DRESSED

# Text that starts with 00 to 09 sorts between these.
_DOUBLE_ZERO, _PAST_ZERO_NINE = pa.scalar("00"), pa.scalar("0:")
_IP_ADDRESS = r"^((25[0-5]|2[0-4]\d|1?\d?\d)(\.|$)){4}$"
_LARGE = pa.scalar(1e12)  # below this, a float keeps every digit that anyone would miss

_MARKS = {"point": (".", ",'’ "), "comma": (",", ".'’ ")}  # the decimal mark, and thousands marks


def read_numbers(values: pa.Array) -> Readings:
    readings = Readings()
    marks = _marks_in(values)
    if marks.translate(None, b"+-.eE") or (b"-" in marks and pc.any(pc.ends_with(values, "-")).as_py()):
        if (undressed := _undress(values, readings)) is None:
            return readings
        values, marks = undressed, _marks_in(undressed)
    if code := _kind_of_code(values, marks):
        return Readings(remarks={code})
    for convention, (point, thousands) in _MARKS.items():
        if convention == "comma" and not _has(marks, point + thousands):
            if "point" in readings.values:  # whole numbers, the same either way
                readings.values["comma"] = readings.values["point"]
        elif (plain := _to_plain(values, marks, point, thousands)) is not None:
            if _has(marks, thousands):
                readings.remarks.add(f"thousands {convention}")
            if (numbers := _to_numbers(plain, readings)) is not None:
                readings.values[convention] = numbers
    return readings


def _marks_in(values: pa.Array) -> bytes:
    """Every byte of the values that is no digit. One look at these saves many passes over the values."""
    data: bytes = values.buffers()[2].to_pybytes()
    return data.translate(None, b"0123456789")


def _has(marks: bytes, characters: str) -> bool:
    return any(character.encode() in marks for character in characters)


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


def _kind_of_code(values: pa.Array, marks: bytes) -> str | None:
    unsigned = pc.ascii_ltrim(values, "+-") if _has(marks, "+-") else values
    if pc.and_(pc.greater_equal(unsigned, _DOUBLE_ZERO), pc.less(unsigned, _PAST_ZERO_NINE)).true_count:
        return "leading zeros"
    if _has(marks, "+E") and any_match(values, r"^\+[\d ]{7,}$|^\d+E\d+$"):  # phone numbers, part numbers
        return "codes"
    return "codes" if marks.startswith(b"...") and all_match(values, _IP_ADDRESS) else None


def _to_plain(values: pa.Array, marks: bytes, point: str, thousands: str) -> pa.Array | None:
    if point == "." and not _has(marks, thousands):
        return values
    grouped = "|".join(rf"[1-9]\d{{0,2}}([{mark}]\d{{3}})+" for mark in thousands)
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" * (point == ".")
    whole = rf"(\d+|{grouped}{lakhs})"
    if not all_match(
        values, rf"^[-+]?(({whole}([{point}]\d+)?|[{point}]\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))$"
    ):
        return None
    for mark in thousands:
        values = pc.replace_substring(values, mark, "") if _has(marks, mark) else values
    return pc.replace_substring(values, point, ".")


def _to_numbers(plain: pa.Array, readings: Readings) -> pa.Array | None:
    marks = _marks_in(plain)
    if not marks.translate(None, b"+-"):
        numbers = try_cast(
            pc.replace_substring_regex(plain, r"^\+", "") if b"+" in marks else plain, pa.int64()
        )
        if numbers is None and all_match(plain, r"^[-+]?\d+$"):
            readings.remarks.add("long numbers")
        return numbers
    if (numbers := try_cast(plain, pa.float64())) is None:
        return None
    large = pc.greater_equal(pc.abs(numbers), _LARGE)
    if not large.true_count:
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
