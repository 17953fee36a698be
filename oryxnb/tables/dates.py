"""Dates and times as people write them. Each is rewritten as ISO 8601, which Arrow checks and reads."""

from __future__ import annotations

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.cells import Cells
from oryxnb.tables.readings import Readings, any_match, try_cast

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: f"{number:02}"
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], "sept" if number == 9 else name, str(number), f"{number:02}")
}
_NAME = "|".join(sorted((name for name in _MONTHS if name.isalpha()), key=len, reverse=True))
_ORDINAL = "(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"

# Each has three groups. The first three forms say themselves which is the day.
# A middle number has the same mark on both sides: 2017.1/4 is a quarter.
_YEAR_FIRST = r"(\d{4})(- ?\d\d?-|/ ?\d\d?/|\. ?\d\d?\.|年 ?\d\d?月) ?(\d\d?)日?"
_DAY_THEN_NAME = rf"(\d\d?){_ORDINAL}[-. ]*({_NAME})[-.,]? ?(\d{{4}}|\d\d)"
_NAME_THEN_DAY = rf"({_NAME})[-. ]+(\d\d?){_ORDINAL}[-, ]+(\d{{4}})"
_EITHER_WAY = r"(\d\d?)(-\d\d?-|/\d\d?/|\.\d\d?\.)(\d{4}|\d\d)"
_FORMS = {
    _YEAR_FIRST: r"\1|\2|\3|",
    _DAY_THEN_NAME: r"\3|\2|\1|",
    _NAME_THEN_DAY: r"\3|\1|\2|",
    _EITHER_WAY: r"\3|\2|\1|?",
}
_VERSION = r"^(\d\.\d\d?|\d\d\.\d)\.\d\d$|^\d\d?-\d\d?-\d\d$"  # 1.2.10 and 12-10-05 are seldom dates

SHORT_DATE = r"\d\d[-/.]\d\d[-/.]\d\d"  # any of its three parts may be the year

_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
DATE_PATTERN = rf"(?i)^{_WEEKDAY}(?:{'|'.join(_FORMS)}){_TIME}$"
_PARTS = rf"^(?P<year>\d+)\|[-/.年 ]*(?P<month>\w+)[-/.月]?\|(?P<day>\d+)\|(?P<either>\??){_TIME}$"

EPOCH = "1899-12-30"  # a spreadsheet's day 0
SERIAL_DATES = (20_000, 60_000)  # days from it: 1954 to 2064
DAY_COUNTS = (-100_000, 100_000)  # if the user says that numbers count days
LATEST_YEAR = 2068  # as in POSIX
_TYPES = [pa.date32(), *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC"))]


def read_dates(cells: Cells, latest_year: int) -> Readings:
    values, readings = cells.values, Readings()
    if (moments := try_cast(values, *_TYPES)) is not None:
        readings.values = {"dayfirst": moments, "monthfirst": moments}
    elif not any_match(values, _VERSION):
        _read_spelled(values, readings, latest_year)
    has_zones = any(getattr(found.type, "tz", None) for found in readings.values.values())
    if has_zones and any_match(values, r":\d\d(\.\d+)? ?[-+](0[1-9]|1\d|00:?[1-9])[\d:]*$"):
        readings.remarks.add("offsets")
    return readings


def days_after(epoch: str, days: pa.Array) -> pa.Array:
    """To the millisecond, which is as exact as a spreadsheet's times are."""
    moments = np.datetime64(epoch, "us") + (days.to_numpy() * 86_400_000.0).round().astype("m8[ms]")
    return pa.array(moments)


def _read_spelled(values: pa.Array, readings: Readings, latest_year: int) -> None:
    marked = pc.utf8_lower(pc.utf8_normalize(values, "NFKC"))
    for form, order in _FORMS.items():
        marked = pc.replace_substring_regex(marked, f"^{_WEEKDAY}{form}", order)
    parts = pc.extract_regex(marked, _PARTS)
    if parts.null_count:
        return
    year, month, day = map(parts.field, ("year", "month", "day"))
    is_short = pc.equal(pc.binary_length(year), 2)
    either = pc.equal(parts.field("either"), "?")
    if pc.all(pc.and_(is_short, either)).as_py():
        readings.remarks.add("year first" if _may_start_with_year(day, month, year) else "year last")
    if pc.any(is_short).as_py():
        full = latest_year - (latest_year - year.cast(pa.int32()).to_numpy()) % 100
        readings.latest = int(full[np.asarray(is_short)].max())
        year = pc.if_else(is_short, pa.array(full).cast(pa.string()), year)
    time = _time_of(parts)
    swapped = pc.if_else(either, day, month), pc.if_else(either, month, day)
    for convention, (its_month, its_day) in ("dayfirst", (month, day)), ("monthfirst", swapped):
        number = pa.array(_MONTHS.values()).take(pc.index_in(its_month, pa.array(_MONTHS)))
        iso = _join(year, "-", number, "-", pc.utf8_lpad(its_day, 2, "0"), time)
        if not iso.null_count and (moments := try_cast(iso, *_TYPES)) is not None:
            readings.values[convention] = moments


def _may_start_with_year(*parts: pa.Array) -> bool:
    """24/03/01 and 24/03/15 are two weeks apart, or 14 years. A 1 or a 31 is more likely a month's end."""
    if pc.min(pc.binary_length(parts[0])).as_py() < 2 or not pc.all(pc.ascii_is_decimal(parts[1])).as_py():
        return False
    first, month, last = (part.cast(pa.int32()).to_numpy() for part in parts)
    is_valid = month.max() <= 12 and last.min() >= 1 and last.max() <= 31
    is_year = 1 < first.max() <= dt.date.today().year % 100 + 1
    return bool(is_valid and is_year and np.ptp(first) < np.ptp(last))


def _time_of(parts: pa.StructArray) -> pa.Array | str:
    hour, minute, second, fraction, half, zone = map(
        parts.field, ("hour", "minute", "second", "fraction", "half", "zone")
    )
    if pc.all(pc.equal(hour, "")).as_py():
        return ""
    hours = pc.utf8_lpad(hour, 2, "0").cast(pa.int32()).to_numpy()
    is_am, is_pm = (pc.equal(half, name).to_numpy(zero_copy_only=False) for name in ("am", "pm"))
    hours = hours - 12 * (is_am & (hours == 12)) + 12 * (is_pm & (hours < 12))
    hour, minute, second = (
        pc.utf8_lpad(part, 2, "0") for part in (pa.array(hours).cast(pa.string()), minute, second)
    )
    zone = pc.replace_substring_regex(zone, "^[a-z]+$", "Z")
    return _join("T", hour, ":", minute, ":", second, ".", pc.utf8_rpad(fraction, 1, "0"), zone)


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
