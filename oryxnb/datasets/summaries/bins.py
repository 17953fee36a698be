"""Where a chart's bars start: at each whole number, at round numbers, or at calendar boundaries."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

BAR_FOR_EACH = 60  # whole numbers in a range this small get a bar each
_MOST_BARS = 30

_CALENDAR_STEPS = [
    *(("s", step) for step in (1, 5, 15)),
    *(("m", step) for step in (1, 5, 15)),
    *(("h", step) for step in (1, 3, 6)),
    *(("D", step) for step in (1, 7)),
    *(("M", step) for step in (1, 3)),
]


@dataclass(frozen=True)
class Bins:
    cuts: list[Any]  # where each bar after the first starts, in the values' own units
    starts: list[Any]  # where each bar starts, as people read it
    each: bool = False  # does every bar stand for just one value?


def number_bins(low: Any, high: Any, whole: bool) -> Bins:
    if whole and (isinstance(low, int) or max(-low, high) < 2**53):
        low, high = int(low), int(high)
        width = 1 if high - low < BAR_FOR_EACH else int(_round_up((high - low) / _MOST_BARS))
        starts: list[Any] = list(range(low // width * width, high + 1, width))
        return Bins(starts[1:], starts, each=width == 1)
    rough = high / _MOST_BARS - low / _MOST_BARS  # the plain difference can overflow
    if rough <= max(-low, high, 1e-290) * 1e-14:
        return Bins([], [low], each=low == high)
    step = _round_up(rough)
    digits = 1 - math.floor(math.log10(step))
    multiples = range(math.floor(low / step), math.floor(high / step) + 1)
    starts = [round(multiple * float(step), digits) for multiple in multiples]
    return Bins(starts[1:], starts)


def calendar_bins(low: int, high: int, unit: str, zone: str | None) -> Bins:
    """Bars of an hour, a day, a month or so, by the clock of the column's own time zone."""
    first, last = (_wall_clock(ticks, unit, zone) for ticks in (low, high))
    steps = [step for step in _CALENDAR_STEPS if unit != "D" or step[0] in "DM"]
    for period, step in steps:
        start, stop = (int(moment.astype(f"M8[{period}]").astype(np.int64)) for moment in (first, last))
        if stop - start < 40 * step:
            break
    else:
        start, stop = (int(moment.astype("M8[Y]").astype(np.int64)) for moment in (first, last))
        period, step = "Y", max(1, int(_round_up((stop - start + 1) / 40)))
    offset = {"D": 3, "Y": 1970}.get(period, 0)  # weeks start on Monday, and decades on a round year
    starts = np.arange(start - (start + offset) % step, stop + 1, step).astype(f"M8[{period}]")
    cuts = starts[1:].astype(f"M8[{unit}]")
    if zone:
        import pandas as pd

        summer = np.ones(len(cuts), bool)
        local = pd.DatetimeIndex(cuts).tz_localize(_tzinfo(zone), summer, nonexistent="shift_forward")
        cuts = local.tz_convert(None).to_numpy()
    names = np.datetime_as_string(starts.astype("M8[m]") if period == "h" else starts).tolist()
    return Bins(cuts.astype(np.int64).tolist(), [name.replace("T", " ") for name in names])


def spell_time(ticks: int, unit: str, zone: str | None) -> str:
    """ISO 8601, with no more decimals than it needs."""
    if zone:
        return str(_in_zone(ticks, unit, zone).isoformat())
    text = str(np.datetime64(ticks, unit))  # type: ignore[call-overload]
    return text.rstrip("0").rstrip(".") if "." in text else text


def _wall_clock(ticks: int, unit: str, zone: str | None) -> Any:
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}.get(unit, 1)
    if unit == "D":
        return np.datetime64(ticks, "D")
    ahead = int(_in_zone(ticks, unit, zone).utcoffset().total_seconds()) if zone else 0
    return np.datetime64(ticks // per_second + ahead, "s")


def _in_zone(ticks: int, unit: str, zone: str) -> Any:
    import pandas as pd

    return pd.Timestamp(np.datetime64(ticks, unit), tz="UTC").tz_convert(_tzinfo(zone))  # type: ignore[call-overload]


def _tzinfo(zone: str) -> Any:
    import pyarrow as pa

    return pa.timestamp("s", zone).to_pandas_dtype().tz


def _round_up(width: float) -> float:
    """The next of 1, 2, 5, 10, 20 and so on."""
    power = 10 ** math.floor(math.log10(width))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= width)  # type: ignore[no-any-return]
