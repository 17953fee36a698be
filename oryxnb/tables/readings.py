"""What some spellings can mean."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

_PROBE = 16


@dataclass
class Readings:
    # The values under each convention that fits all of them: "boolean", a decimal "point" or "comma",
    # "dayfirst" or "monthfirst". With none, they are text.
    values: dict[str, pa.Array] = field(default_factory=dict)
    remarks: set[str] = field(default_factory=set)  # keys of the notes in decisions.py
    unit: str = ""
    latest: int = 0  # of the years written with two digits


def all_match(values: pa.Array, pattern: str) -> bool:
    """A miss nearly always shows in the first few, which saves matching the rest."""
    probe = all(re.match(pattern, value) for value in values[:_PROBE].to_pylist())
    return probe and not pc.match_substring_regex(values, pattern).false_count


def any_match(values: pa.Array, pattern: str) -> bool:
    return bool(len(values) and pc.match_substring_regex(values, pattern).true_count)


def try_cast(values: pa.Array, *types: pa.DataType) -> pa.Array | None:
    """The values as the first type that takes them all. Arrow is slow to fail, so try a few first."""
    for arrow_type in types:
        try:
            pc.call_function("cast", [values[:_PROBE]], options := pc.CastOptions.safe(arrow_type))
            return pc.call_function("cast", [values], options)
        except pa.ArrowInvalid:
            continue
    return None
