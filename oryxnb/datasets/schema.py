"""Simple types: how a dataset classes its columns."""

from __future__ import annotations

import pyarrow as pa


def simpletype_of(arrow_type: pa.DataType) -> str:
    types = pa.types
    if types.is_integer(arrow_type):
        return "integer"
    if types.is_floating(arrow_type) or types.is_decimal(arrow_type):
        return "float"
    if types.is_timestamp(arrow_type) or types.is_date(arrow_type):
        return "datetime"
    if types.is_duration(arrow_type):
        return "duration"
    if types.is_boolean(arrow_type):
        return "boolean"
    if types.is_dictionary(arrow_type) or types.is_null(arrow_type) or is_text(arrow_type):
        return "string"
    return "object"


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())
