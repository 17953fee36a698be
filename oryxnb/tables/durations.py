"""A workbook's lengths of time, which reach the grid as hours, minutes and seconds."""

from __future__ import annotations

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oryxnb.tables.readings import Readings, all_match

DURATION_PATTERN = r"^(?P<sign>-?)(?P<hours>\d{1,9}):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?)$"


def spell_duration(length: dt.timedelta) -> str:
    hours, rest = divmod(abs(length), dt.timedelta(hours=1))
    return f"{'-' * (length.days < 0)}{hours}{str(rest)[1:]}"


def read_durations(values: pa.Array) -> Readings:
    if not all_match(values, DURATION_PATTERN):
        return Readings()
    return Readings({"duration": pa.array((seconds_of(values) * 1e6).round().astype("m8[us]"))})


def seconds_of(values: pa.Array) -> NDArray[np.float64]:
    sign, *parts = pc.extract_regex(values, DURATION_PATTERN).flatten()
    hours, minutes, seconds = (np.asarray(part.cast(pa.float64())) for part in parts)
    length = 3600 * hours + 60 * minutes + seconds
    return np.asarray(np.where(np.asarray(sign) == "-", -length, length))
