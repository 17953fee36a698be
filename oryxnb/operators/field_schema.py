"""mabel's schemas: a list of fields, each with a name and one or more types."""

from __future__ import annotations

import datetime
import decimal
import math
import numbers
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from oryxnb.errors import suggest
from oryxnb.operators.errors import FlowError, InvalidRecordError, brief
from oryxnb.operators.records import Record, python_value

_TRUTHS = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)
_DATE_START = re.compile(r"(\d{4})[-/\\:](\d\d)[-/\\:](\d\d)")
_UNFIT: Any = object()


class _Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], Any]  # as it is
    always: tuple[type, ...] = ()  # types whose every value it accepts
    convert: Callable[[Any], Any] = lambda value: _UNFIT  # the value of this type that another one spells


def _string(field: Mapping[str, Any]) -> _Rule:
    if pattern := field.get("format"):
        match = re.compile(pattern).match
        return _Rule(f"text matching {pattern}", lambda value: isinstance(value, str) and match(value))
    return _Rule("text", lambda value: isinstance(value, str), (str,))


def _numeric(field: Mapping[str, Any]) -> _Rule:
    limits = {key: field[key] for key in ("min", "max") if field.get(key) is not None}
    low, high = limits.get("min", -math.inf), limits.get("max", math.inf)

    def accepts(value: Any) -> Any:
        if type(value) is not float and type(value) is not int:
            if isinstance(value, bool) or not isinstance(value, (numbers.Real, decimal.Decimal)):
                return False
            value = float(value)
        return low <= value <= high

    wanted = "a number" + "".join(f", {key} {limit}" for key, limit in limits.items())
    return _Rule(wanted, accepts, () if limits else (int,), _number_from)


def _number_from(text: Any) -> Any:
    for kind in (int, float) if isinstance(text, str) and "_" not in text else ():
        with suppress(ValueError):
            number = kind(text)
            return number if abs(number) < math.inf else _UNFIT
    return _UNFIT


def _is_date(value: Any) -> bool:
    return isinstance(python_value(value), (datetime.date, datetime.time))


def _date_from(text: Any) -> Any:
    if isinstance(text, str) and (start := _DATE_START.match(text)):
        kind = datetime.datetime if text[10:] else datetime.date
        with suppress(ValueError):
            return kind.fromisoformat("-".join(start.groups()) + text[10:])
    return _UNFIT


def _truth_from(value: Any) -> Any:
    return _TRUTHS.get(str(value).lower(), _UNFIT)


def _none_from(value: Any) -> Any:
    value = python_value(value)
    return None if value is None or (isinstance(value, (str, list)) and not value) else _UNFIT


def _enum(field: Mapping[str, Any]) -> _Rule:
    symbols = tuple(field.get("symbols") or ())
    if not symbols:
        raise FlowError(f"The enum field {field['name']!r} needs its values: add 'symbols': [...].")
    spelled = {str(symbol): symbol for symbol in symbols}  # a file does not tell 1 from "1"
    wanted = f"one of {brief(list(symbols))}"

    def convert(value: Any) -> Any:
        is_spelled = isinstance(value, (str, numbers.Real)) and value == value  # NaN means missing
        return spelled.get(str(value), _UNFIT) if is_spelled else _UNFIT

    return _Rule(wanted, symbols.__contains__, (), convert)


_LIST = _Rule("a list", lambda value: isinstance(python_value(value), (list, set, tuple)), (list,))
_RULES: dict[str, _Rule | Callable[[Mapping[str, Any]], _Rule]] = {
    "string": _string,
    "numeric": _numeric,
    "enum": _enum,
    "boolean": _Rule("true or false", lambda value: type(value) is bool, (bool,), _truth_from),
    "date": _Rule("a date such as 2024-12-31", _is_date, (datetime.date, datetime.datetime), _date_from),
    "list": _LIST,
    "array": _LIST,
    "nullable": _Rule("empty", lambda value: value is None, (type(None),), _none_from),
    "cve": _Rule("a CVE id", lambda value: re.match(r"(?i)cve-\d{4}-\d{4,}", str(value))),
    "other": _Rule("anything", lambda value: True),
}


def _rule_for(field: Any) -> _Rule:
    if not isinstance(field, Mapping) or "name" not in field or not field.get("type"):
        raise FlowError(f"A schema's field needs a 'name' and a 'type', and this is {brief(field)}.")
    rules = []
    for kind in [field["type"]] if isinstance(field["type"], str) else field["type"]:
        if kind not in _RULES:
            hint = suggest(str(kind), _RULES)
            raise FlowError(f"The field {field['name']!r} has the unknown type {kind!r}.{hint}")
        rule = _RULES[kind]
        rules.append(rule if isinstance(rule, _Rule) else rule(field))
    accepts = rules[0].accepts
    for rule in rules[1:]:
        accepts = _either(accepts, rule.accepts)
    always = tuple(kind for rule in rules for kind in rule.always)

    def convert(value: Any) -> Any:
        spelled = ((rule, rule.convert(value)) for rule in rules)
        return next((new for rule, new in spelled if new is not _UNFIT and rule.accepts(new)), _UNFIT)

    return _Rule(" or ".join(rule.wanted for rule in rules), accepts, always, convert)


def _either(first: Callable[[Any], Any], second: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: first(value) or second(value)


def compile_fields(fields: Any) -> Callable[[Record], Record]:
    """A function that gives the fields of a record that it had to convert, or raises InvalidRecordError."""
    if not isinstance(fields, (list, tuple)) or not fields:
        raise FlowError("A field schema is a list such as [{'name': 'id', 'type': 'numeric'}], not empty.")
    rules = [(_rule_for(field), field["name"]) for field in fields]
    checks = [(name, frozenset(rule.always), rule.accepts) for rule, name in rules]

    def check(record: Record) -> Record:
        for name, always, accepts in checks:
            value = record.get(name)
            if type(value) not in always and not accepts(value):
                return convert(record)
        return {}

    def convert(record: Record) -> Record:
        converted, faults = {}, []
        for rule, name in rules:
            if not rule.accepts(value := record.get(name)):
                converted[name] = rule.convert(value)
                if converted[name] is _UNFIT:
                    shown = brief(value, str(name)) if name in record else "missing"
                    faults.append(f"{name!r} is {shown}, but must be {rule.wanted}.")
        if faults:
            raise InvalidRecordError(" ".join(faults), list(converted))
        return converted

    return check
