"""mabel's schemas: a list of fields, each with a name and one or more types."""

from __future__ import annotations

import datetime
import decimal
import math
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from oryxnb.errors import suggest
from oryxnb.operators.errors import FlowError, brief
from oryxnb.operators.records import Record, python_value
from oryxnb.operators.unrolled import make_function

_TRUTHS = frozenset({"true", "false", "on", "off", "yes", "no", "0", "1"})
_DATE_START = re.compile(r"(\d{4})[-/\\:](\d\d)[-/\\:](\d\d)")

_FAULTS = """
def faults(record):
    found = ""{checks}
    return found
"""
_CHECK_FIELD = """
    value = record.get(name_{at})
    if type(value) not in always_{at} and not accepts_{at}(value):
        found += fault({at}, record)"""


class _Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], Any]
    always: tuple[type, ...] = ()  # types whose every value it accepts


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
            if isinstance(value, bool) or not isinstance(value, (str, numbers.Real, decimal.Decimal)):
                return False
            try:
                value = float(value)
            except ValueError:
                return False
        return low <= value <= high

    wanted = "a number" + "".join(f", {key} {limit}" for key, limit in limits.items())
    return _Rule(wanted, accepts, () if limits else (int,))


def _is_date(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(python_value(value), (datetime.date, datetime.time))
    if not (start := _DATE_START.match(value)):
        return False
    try:
        datetime.datetime.fromisoformat("-".join(start.groups()) + value[10:])
    except ValueError:
        return False
    return True


def _is_empty(value: Any) -> bool:
    value = python_value(value)
    return value is None or (isinstance(value, (str, list)) and not value)


def _enum(field: Mapping[str, Any]) -> _Rule:
    symbols = tuple(field.get("symbols") or ())
    if not symbols:
        raise FlowError(f"The enum field {field['name']!r} needs its values: add 'symbols': [...].")
    return _Rule(f"one of {brief(list(symbols))}", symbols.__contains__)


_LIST = _Rule("a list", lambda value: isinstance(python_value(value), (list, set, tuple)), (list,))
_RULES: dict[str, _Rule | Callable[[Mapping[str, Any]], _Rule]] = {
    "string": _string,
    "numeric": _numeric,
    "enum": _enum,
    "boolean": _Rule("true or false", lambda value: str(value).lower() in _TRUTHS, (bool,)),
    "date": _Rule("a date such as 2024-12-31", _is_date, (datetime.date, datetime.datetime)),
    "list": _LIST,
    "array": _LIST,
    "nullable": _Rule("empty", _is_empty, (type(None),)),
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
    return _Rule(" or ".join(rule.wanted for rule in rules), accepts, always)


def _either(first: Callable[[Any], Any], second: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: first(value) or second(value)


def compile_fields(fields: Any) -> Callable[[Record], str]:
    """A function that says what is wrong with a record, or gives "" if nothing is."""
    if not isinstance(fields, (list, tuple)) or not fields:
        raise FlowError("A field schema is a list such as [{'name': 'id', 'type': 'numeric'}], not empty.")
    rules = [_rule_for(field) for field in fields]

    def fault(at: int, record: Record) -> str:
        name = fields[at]["name"]
        shown = brief(record[name]) if name in record else "missing"
        return f"{name!r} is {shown}, but must be {rules[at].wanted}. "

    names: dict[str, Any] = {"fault": fault}
    for at, (field, rule) in enumerate(zip(fields, rules, strict=True)):
        names |= {f"name_{at}": field["name"], f"always_{at}": {*rule.always}, f"accepts_{at}": rule.accepts}
    checks = "".join(_CHECK_FIELD.format(at=at) for at in range(len(fields)))
    return make_function(_FAULTS.format(checks=checks), names)
