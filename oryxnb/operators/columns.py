"""Giving each field of a batch one type, or refusing by name."""

from __future__ import annotations

import datetime
import decimal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from oryxnb.basics import is_frame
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
_WIDER = {
    frozenset({narrow, wide}): wide
    for narrow, wide in [("integer", "float"), ("integer", "decimal"), ("date", "datetime")]
}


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


def _kind_of(value: Any) -> str:
    kind = next((kind for kind, types in _KINDS.items() if isinstance(value, types)), type(value).__name__)
    return "zoned datetime" if kind == "datetime" and value.tzinfo else kind


def kinds_in(values: list[Any]) -> set[str]:
    """Of values that `ColumnKinds.check` has passed, where one of a type speaks for the rest."""
    examples = dict(zip(map(type, values), values, strict=True))
    return {_kind_of(value) for value in examples.values() if value is not None}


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
    return len(kinds := frozenset(kinds)) < 2 or kinds in _WIDER


class ColumnKinds:
    """The kind of each field so far. Arrow and SQL drivers would turn True into 1.0, or 5 into a date."""

    def __init__(self, suits: Callable[[str, str], bool] = lambda name, kind: True) -> None:
        self.examples: dict[Any, dict[str, Any]] = {}
        self._expected: dict[Any, dict[str, Any]] = {}
        self._suits = suits  # is this kind one that the target has in mind for this field?

    def expect(self, coming: list[Any]) -> None:
        """Give each new field of these records and frames the kind that most of its values have."""
        fields: dict[str, list[Any]] = defaultdict(list)
        for data in coming:
            whole = is_frame(data)
            for name, value in data.items():
                if not self._is_settled(name := str(name)):
                    fields[name] += value.tolist() if whole else [value]
        for name, values in fields.items():
            self._expect(name, values)

    def _is_settled(self, name: str) -> bool:
        known = self.examples.get(name) or self._expected.get(name)
        return bool(known and "list" not in known and "dict" not in known)

    def _expect(self, name: str, values: list[Any]) -> None:
        by_kind: dict[str, list[Any]] = defaultdict(list)
        for value in map(python_value, values):
            if value is not None:
                by_kind[_kind_of(value)].append(value)

        def support(kind: str) -> tuple[bool, bool, int]:
            fitting = (len(found) for other, found in by_kind.items() if _go_together([kind, other]))
            return self._suits(name, kind), kind in (*_KINDS, "zoned datetime", "UUID"), sum(fitting)

        if by_kind and not self.examples.get(name):
            kind = max(by_kind, key=support)
            self._expected.setdefault(name, {kind: by_kind[kind][0]})
        if "list" in self._expected.get(name, ()):
            self._expect(f"{name}[]", list(chain.from_iterable(by_kind["list"])))
        elif "dict" in self._expected.get(name, ()) and by_kind["dict"]:
            for inner in split_columns(by_kind["dict"]):
                self._expect(f"{name}.{inner.name}", inner.values)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Records that are refused within this block teach it nothing."""
        before = {name: dict(examples) for name, examples in self.examples.items()}
        try:
            yield
        except Exception:
            self.examples = before
            raise

    def check(self, name: Any, column: Column) -> list[Any]:
        """Refuse values that don't go with the field's earlier ones. Return them as Python's own types."""
        _, values, types = column
        if not types <= BUILT_IN or (float in types and len(types - {type(None), int}) > 1):
            _, values, types = Column.of(name, list(map(python_value, values)))
        examples = self.examples[name] = self.examples.get(name) or dict(self._expected.get(name, ()))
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
        would_cut_times = {"date", "datetime"} <= examples.keys() and not self._suits(name, "datetime")
        if would_cut_times or not _go_together(examples):
            mix = " and ".join(f"{brief(value)} ({kind})" for kind, value in examples.items())
            raise Misfit(f"the field {name!r} holds both {mix}. Give it one type in an earlier operator")
        if float in types and "float" not in examples:  # NaN alone, which means missing
            values = list(map(python_value, values))
        if datetime.date in types and "datetime" in examples:
            values = [_at_midnight(value) if type(value) is datetime.date else value for value in values]
        return values

    def kind(self, name: Any) -> str | None:
        """None if the field has had no value."""
        examples = self.examples[name]
        return _WIDER.get(frozenset(examples)) or next(iter(examples), None)
