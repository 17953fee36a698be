"""The fields that a writer's records would have had, when none came."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oryxnb.basics import is_frame
from oryxnb.operators.builtin import FilterOperator, NoOpOperator, ToFrames, ToRecords
from oryxnb.operators.columns import split_columns
from oryxnb.operators.readers import Reader
from oryxnb.operators.records import as_record, flat_frame
from oryxnb.operators.step import Step
from oryxnb.operators.validator import ValidatorOperator
from oryxnb.operators.writer import Writer

if TYPE_CHECKING:
    from oryxnb.operators.sources import Source

_KEEPING_FIELDS = (FilterOperator, NoOpOperator, ToFrames, ToRecords, ValidatorOperator, Writer)


def known_fields(places: list[Step], upstream_first: list[Step], source: Source | None) -> dict[Any, Any]:
    """Each field's Arrow type. They are known back to the first step that may change a record's fields."""
    import pyarrow as pa

    before: dict[Step, list[Step]] = {step: [] for step in upstream_first}
    for step in upstream_first:
        for after in step.following:
            before[after].append(step)
    keeping = {kind.execute for kind in _KEEPING_FIELDS}
    way = dict.fromkeys(places, False)  # is there a validator, which may convert text, from here on?
    found: list[tuple[dict[Any, Any], bool]] = []
    for step in reversed(upstream_first):
        if step in way:
            validated = way[step] or isinstance(step.operator, ValidatorOperator)
            found.append((_types_in(step.first_rows, step.samples_in), validated))
            if source and not before[step]:
                found.append((_source_types(source.given), validated))
            way |= {each: validated for each in before[step] if type(each.operator).execute in keeping}
    fields: dict[Any, Any] = {}
    for types, validated in reversed(found):
        for name, kind in types.items():
            is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
            if fields.get(name, pa.null()) == pa.null():
                fields[name] = pa.null() if validated and is_text else kind
    return fields


def _source_types(given: Any) -> dict[Any, Any]:
    if isinstance(given, Reader):
        return {field.name: field.type for field in given.schema or ()}
    return _types_in(given, []) if is_frame(given) else {}


def _types_in(frame: Any, records: list[Any]) -> dict[Any, Any]:
    if frame is not None:
        return {name: _arrow_type(cells) for name, cells in flat_frame(frame.head(100)).items()}
    columns = split_columns(list(map(as_record, records))) if records else []
    return {column.name: _arrow_type(column.values) for column in columns}


def _arrow_type(values: Any) -> Any:
    import pyarrow as pa

    try:
        kind = pa.array(values, from_pandas=True).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.null()
    return pa.null() if "struct<>" in str(kind) else kind  # which Parquet can't hold
