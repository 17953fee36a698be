"""Giving each field of a batch one type, or refusing by name."""

from __future__ import annotations

import datetime
import decimal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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
_ARROW_KINDS = {
    **{kind: kind for kind in ("boolean", "integer", "decimal", "date", "time", "duration", "list")},
    **dict.fromkeys(("string", "large_string", "string_view"), "text"),
    **dict.fromkeys(("binary", "large_binary"), "bytes"),
    **{"floating": "float", "large_list": "list", "struct": "dict"},
}
WIDER = {
    frozenset({narrow, wide}): wide
    for narrow, wide in [("integer", "float"), ("integer", "decimal"), ("date", "datetime")]
}
KNOWN_KINDS = {*_KINDS, "zoned datetime", "UUID"}
LONG = "long integer"  # in a vote, one that a float would round


def is_long(value: Any) -> bool:
    return type(value) is int and abs(value) > 2**53


class Verdict(NamedTuple):
    usual: Any  # a value of the kind that most of a field's values have
    losers: set[str]  # the kinds that don't go with it


class Column(NamedTuple):
    name: Any
    values: list[Any]
    types: set[type]  # those of its values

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


def kind_of(value: Any) -> str:
    kind = next((kind for kind, types in _KINDS.items() if isinstance(value, types)), type(value).__name__)
    return "zoned datetime" if kind == "datetime" and value.tzinfo else kind


def kinds_in(values: list[Any]) -> set[str]:
    """Of values that `ColumnKinds.check` has passed, where one of a type speaks for the rest."""
    examples = dict(zip(map(type, values), values, strict=True))
    return {kind_of(value) for value in examples.values() if value is not None}


def kind_of_arrow(kind: Any) -> str | None:
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return kind_of_arrow(kind.value_type)
    if pa.types.is_timestamp(kind):
        return "zoned datetime" if kind.tz else "datetime"
    return next((ours for test, ours in _ARROW_KINDS.items() if getattr(pa.types, f"is_{test}")(kind)), None)


def _at_midnight(day: datetime.date) -> datetime.datetime:
    return datetime.datetime(day.year, day.month, day.day)


def _go_together(kinds: Iterable[str]) -> bool:
    return len(kinds := frozenset(kinds)) < 2 or kinds in WIDER


def _mixed(name: Any, values: Iterable[Any]) -> Misfit:
    mix = " and ".join(f"{brief(value)} ({LONG if is_long(value) else kind_of(value)})" for value in values)
    return Misfit(f"the field {name!r} holds both {mix}. Give it one type in an earlier operator")


class ColumnKinds:
    """The kind of each field so far. Arrow and SQL drivers would turn True into 1.0, or 5 into a date."""

    def __init__(self, suits: Callable[[str, str], bool] = lambda name, kind: True) -> None:
        self.examples: dict[Any, dict[str, Any]] = {}
        self.verdicts: dict[str, Verdict] = {}
        self._suits = suits  # is this kind one that the target has in mind for this field?

    @contextmanager
    def all_or_nothing(self, is_trial: bool = False) -> Iterator[None]:
        """Records that are refused within this block, or only tried, teach it nothing."""
        before = {name: dict(examples) for name, examples in self.examples.items()}
        try:
            yield
        except Exception:
            self.examples = before
            raise
        if is_trial:
            self.examples = before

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
                examples.setdefault(kind_of(value), value)
        if verdict := self.verdicts.get(name):
            odd = [value for kind, value in examples.items() if kind in verdict.losers - {"integer"}]
            for value in values if verdict.losers & {"integer", LONG} else ():
                odd += [value] * (
                    type(value) is int and (LONG if is_long(value) else "integer") in verdict.losers
                )
            if odd:
                raise _mixed(name, [verdict.usual, odd[0]])
        would_cut_times = {"date", "datetime"} <= examples.keys() and not self._suits(name, "datetime")
        if would_cut_times or not _go_together(examples):
            raise _mixed(name, examples.values())
        if float in types and "float" not in examples:  # NaN alone, which means missing
            values = list(map(python_value, values))
        if datetime.date in types and "datetime" in examples:
            values = [_at_midnight(value) if type(value) is datetime.date else value for value in values]
        return values

    def kind(self, name: Any) -> str | None:
        """None if the field has had no value."""
        examples = self.examples[name]
        return WIDER.get(frozenset(examples)) or next(iter(examples), None)
