"""Giving each field of a batch one type, or refusing by name."""

from __future__ import annotations

import datetime
import decimal
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from oryxnb.operators.errors import brief
from oryxnb.operators.records import Record, python_value

_PLAIN = frozenset({str, int, float, bool, type(None)})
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


def split_columns(records: list[Record]) -> Iterator[tuple[Any, list[Any]]]:
    """Each field of any record, in order of first appearance, with its values."""
    names: Iterable[Any] = records[0]
    if len(set().union(*records)) > len(records[0]):
        names = dict.fromkeys(chain.from_iterable(records))
    for name in names:
        try:
            values = list(map(itemgetter(name), records))
        except KeyError:
            values = [record.get(name) for record in records]
        yield name, values


def _kind_of(value: Any) -> str:
    kind = next((kind for kind, types in _KINDS.items() if isinstance(value, types)), type(value).__name__)
    return "zoned datetime" if kind == "datetime" and value.tzinfo else kind


class ColumnKinds:
    """The kind of each field so far. Arrow and SQL drivers would turn True into 1.0, or 5 into a date."""

    def __init__(self) -> None:
        self.examples: dict[Any, dict[str, Any]] = {}

    def check(self, name: Any, values: list[Any]) -> list[Any]:
        """Refuse values that don't go with the field's earlier ones. Return them as Python's own types."""
        types = set(map(type, values))
        if not types <= _PLAIN or (float in types and len(types - {type(None), int}) > 1):
            values = list(map(python_value, values))
            types = set(map(type, values))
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
            raise ValueError(f"the field {name!r} holds both {mix}. Give it one type in an earlier operator")
        if float in types and "float" not in examples:  # NaN alone, which means missing
            values = list(map(python_value, values))
        return values

    def kind(self, name: Any) -> str | None:
        """None if the field has had no value."""
        examples = self.examples[name]
        return _WIDER.get(frozenset(examples)) or next(iter(examples), None)
