"""Giving each field of a batch one type, or refusing by name."""

from __future__ import annotations

import datetime
import decimal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

from oryxnb.operators.errors import Misfit, brief
from oryxnb.operators.records import BUILT_IN, Record, python_value

# Subclasses come before their bases.
_KINDS: dict[str, Any] = {
    "boolean": bool,
    "integer": int,
    "float": float,
    "text": str,
    "decimal": decimal.Decimal,
    "bytes": (bytes, bytearray),
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
    "duration": datetime.timedelta,
    "list": (list, tuple, set, frozenset),
    "dict": dict,
}
_WIDER = {frozenset({"integer", "float"}): "float", frozenset({"integer", "decimal"}): "decimal"}


class Column(NamedTuple):
    name: Any
    values: list[Any]
    types: set[type]  # those of its values, and perhaps of the field's earlier values too

    @classmethod
    def of(cls, name: Any, values: list[Any]) -> Column:
        return cls(name, values, set(map(type, values)))


def split_columns(records: list[Record]) -> list[Column]:
    """Each field of any record, in order of first appearance, with None where a record lacks it."""
    if set(map(len, records)) == {len(records[0])}:
        with suppress(KeyError):
            return [Column.of(name, list(map(itemgetter(name), records))) for name in records[0]]
    columns: dict[Any, list[Any]] = defaultdict(lambda: [None] * len(records))
    for row, record in enumerate(records):
        for name, value in record.items():
            columns[name][row] = value
    return [Column.of(name, values) for name, values in columns.items()]


def _kind_of(value: Any) -> str:
    kind = next((kind for kind, types in _KINDS.items() if isinstance(value, types)), type(value).__name__)
    return "zoned datetime" if kind == "datetime" and value.tzinfo else kind


def kinds_in(values: list[Any]) -> set[str]:
    """Of values that `ColumnKinds.check` has passed, where one of a type speaks for the rest."""
    examples = dict(zip(map(type, values), values, strict=True))
    return {_kind_of(value) for value in examples.values() if value is not None}


class ColumnKinds:
    """The kind of each field so far. Arrow and SQL drivers would turn True into 1.0, or 5 into a date."""

    def __init__(self) -> None:
        self.examples: dict[Any, dict[str, Any]] = {}

    def check(self, name: Any, column: Column) -> list[Any]:
        """Refuse values that don't go with the field's earlier ones. Return them as Python's own types."""
        _, values, types = column
        if not types <= BUILT_IN or (float in types and len(types - {type(None), int}) > 1):
            _, values, types = Column.of(name, list(map(python_value, values)))
        examples = self.examples.setdefault(name, {})
        for kind in types - {type(None)}:
            found: Iterator[Any] = (
                value for value in values if type(value) is kind and (kind is not float or value == value)
            )
            if issubclass(kind, datetime.datetime):
                shown = list({value.tzinfo is None: value for value in found}.values())
            else:
                shown = [value for value in [next(found, None)] if value is not None]
            for value in shown:
                examples.setdefault(_kind_of(value), value)
        if len(examples) > 1 and frozenset(examples) not in _WIDER:
            mix = " and ".join(f"{brief(value)} ({kind})" for kind, value in examples.items())
            raise Misfit(f"the field {name!r} holds both {mix}. Give it one type in an earlier operator")
        if float in types and "float" not in examples:  # NaN alone, which means missing
            values = list(map(python_value, values))
        return values

    def kind(self, name: Any) -> str | None:
        """None if the field has had no value."""
        examples = self.examples[name]
        return _WIDER.get(frozenset(examples)) or next(iter(examples), None)
