"""Parameters: what tells one instance of a task from another."""

from __future__ import annotations

import ast
import copy
import datetime
import decimal
import enum
import json
import math
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from oryxnb.basics import is_of, warn_user
from oryxnb.errors import suggest

NO_DEFAULT: Any = object()


class Parameter:
    """Any value. One that is not `significant` reaches `run()` but is no part of the result's key."""

    declared: frozenset[str] = frozenset()  # the names of the types in a function's annotation
    item_type: type | None = None  # the `int` of an annotation such as `list[int]`

    def __init__(
        self,
        default: Any = NO_DEFAULT,
        significant: bool = True,
        description: str | None = None,
        positional: bool = True,
    ) -> None:
        self.default, self.significant = default, significant
        self.description, self.positional = description, positional

    def has_task_value(self) -> bool:
        return self.default is not NO_DEFAULT

    def task_value(self) -> Any:
        return self.default if self.default is None else self.normalize(self.default)

    def normalize(self, value: Any) -> Any:
        """The value as the task sees it. Raises ValueError or TypeError if it does not fit."""
        # A value from a frame or np.arange is the same parameter as the plain number.
        is_numpys = type(value).__module__ == "numpy" and is_of(type(value), "numpy", "generic", "ndarray")
        if is_numpys and value.shape == () and value.dtype.kind in "biufU":
            value = value.item()
        if type(value) is float and value % 1 > 0 and value is not self.default and self._refuses_fractions():
            raise ValueError("it takes a whole number. To allow this one, add float to its annotation.")
        return value

    def _refuses_fractions(self) -> bool:
        return "int" in self.declared and self.declared - {"none"} <= _TAKES.keys() - {"float", "decimal"}

    def kinds_kept(self) -> frozenset[type]:
        """The types of value that need no `normalize`."""
        kept = frozenset([type(None), *_KINDS_KEPT.get(type(self), ())])
        return kept - {float} if self._refuses_fractions() else kept

    def parse(self, text: str) -> Any:
        """The value that a user means by typing `text`."""
        if self.may_be_none and text.strip() in ("", "None"):
            return None
        if type(self) is not Parameter:
            return self.normalize(text)
        if isinstance(self.default, str) or self.declared - {"none"} == {"str"}:
            return text
        kinds = self.declared - {"none"} or {type(self.default).__name__.lower()}
        if len(kinds) == 1 and kinds <= _READERS.keys():
            return _READERS[min(kinds)](text)
        value = self._read(text, kinds)
        return _of_declared_type(value, text, kinds) if self.declared and kinds <= _TAKES.keys() else value

    def _read(self, text: str, kinds: Set[str]) -> Any:
        if kinds & {"int", "float"} and "str" not in kinds:
            for number in (int, float):  # these read 007, nan and inf, which are no literals
                with suppress(ValueError):
                    return number(text)
            if kinds <= {"int", "float"} and re.fullmatch(r"[-+]?[\d.]+(,[\d.]+)+", text.strip()):
                several = ", or several in brackets" * (not self.declared)
                raise ValueError(f"write a number with no comma{several}.")
        may_be_bool = kinds & {"bool", "any"} or not (
            self.declared or kinds <= {"list", "tuple", "dict", "set"}
        )
        if may_be_bool and text.strip().lower() in ("true", "false"):
            return BoolParameter().normalize(text.strip())
        try:
            tree = ast.parse(text.strip(), mode="eval")
            value = ast.literal_eval(tree if isinstance(tree.body, ast.Name) else _JsonWords().visit(tree))
        except (ValueError, SyntaxError):
            if text.lstrip().startswith(("[", "{", "(")):
                raise ValueError("its brackets don't hold Python values. Put any text in quotes.") from None
            value = text
        if kinds <= {"list", "tuple", "dict", "set"} and isinstance(value, str | int | float):
            example = _example(min(kinds - {"dict"}, default="dict"), text, self.item_type)
            raise ValueError(f"it takes a {' or a '.join(sorted(kinds))}, such as {example}.")
        if self.item_type and isinstance(value, list | tuple | set):
            for item in value:
                if not _is_item(item, self.item_type):
                    raise ValueError(f"each item must be {_ITEMS[self.item_type]}, and {item!r} is not.")
        if isinstance(value, list | tuple | set) and type(value).__name__ not in kinds:
            return _as_one_of(kinds, value)
        return value

    @property
    def may_be_none(self) -> bool:
        return self.default is None or "none" in self.declared

    def serialize(self, value: Any) -> str:
        return value.name if isinstance(value, enum.Enum) else str(value)


def _example(kind: str, text: str, item_type: type | None) -> str:
    """What to type in place of text with no brackets. It has the items that were meant, if they fit."""
    whole = _literal(text.strip())
    if kind == "dict":
        return repr({"name": whole} if text.strip() else {})
    is_quoted = isinstance(whole, str) and whole != text.strip()
    words = [text.strip()] if is_quoted else [word.strip() for word in text.split(",") if word.strip()]
    items = [_item(word, item_type) for word in words]
    if item_type and not all(_is_item(item, item_type) for item in items):
        items = [item_type(1), item_type(2)]
    # A set may be typed as a list. In a magic, its own braces would be taken for an expression.
    return repr(tuple(items) if kind == "tuple" else items)


def _item(word: str, item_type: type | None) -> Any:
    """Text, unless it is a number that is spelled as Python would, or only a number will do."""
    value = _literal(word)
    is_a_number = type(value) in (int, float) and math.isfinite(value) and item_type is not str
    return value if isinstance(value, str) or (is_a_number and (item_type or repr(value) == word)) else word


def _is_item(item: Any, item_type: type) -> bool:
    return type(item) is item_type or (type(item), item_type) == (int, float)


def _of_declared_type(value: Any, text: str, kinds: Set[str]) -> Any:
    """The value if a type of the union allows it, or else the text as one of them reads it."""
    kind = type(value).__name__
    if kind in kinds or (kind == "int" and "float" in kinds and "decimal" not in kinds):
        return value
    if kind == "float" and "int" in kinds and value.is_integer():
        return int(value)
    for name, read in _READERS.items():
        if name in kinds:
            with suppress(ValueError):
                return read(text)
    if "str" in kinds:
        return text
    takes = dict.fromkeys(words for name, words in _TAKES.items() if name in kinds)
    raise ValueError(f"it takes {' or '.join(takes)}.")


def _as_one_of(kinds: Set[str], items: Collection[Any]) -> Any:
    """`["a"]` typed for a tuple means the tuple, and so the same task. A set has no order to give."""
    wanted = [kind for kind in (list, tuple, set, frozenset) if kind.__name__ in kinds]
    if not wanted or kinds & {"any", "object"}:
        return items
    if isinstance(items, set) and wanted[0] in (list, tuple):
        raise ValueError(f"it takes a {wanted[0].__name__}. Write its items in order, in square brackets.")
    try:
        return wanted[0](items)
    except TypeError:
        raise ValueError("it takes a set, which can't hold lists or dicts.") from None


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        words = {"true": True, "false": False, "null": None}
        return ast.Constant(words[node.id]) if node.id in words else node


class IntParameter(Parameter):
    def normalize(self, value: Any) -> int:
        try:
            is_whole = isinstance(value, str) or (isinstance(value, float) and value.is_integer())
            return int(value if is_whole else operator.index(value))
        except (TypeError, ValueError):
            raise ValueError("it takes a whole number.") from None


class FloatParameter(Parameter):
    def normalize(self, value: Any) -> float:
        try:
            return float(value)
        except (TypeError, ValueError):
            raise ValueError("it takes a number.") from None


class BoolParameter(Parameter):
    def __init__(self, default: Any = False, *args: Any, **kwargs: Any) -> None:
        super().__init__(default, *args, **kwargs)

    def normalize(self, value: Any) -> bool:
        word = str(value).lower()
        if word not in ("true", "false", "1", "0"):
            raise ValueError("it takes True or False.")
        return word in ("true", "1")


class DateParameter(Parameter):
    def normalize(self, value: Any) -> datetime.date:
        if isinstance(value, datetime.datetime):
            if value.time() != datetime.time():
                self._lose_time()
            return value.date()
        if isinstance(value, datetime.date):
            return value
        try:
            return datetime.date.fromisoformat(value)
        except (TypeError, ValueError):
            raise ValueError("it takes a date, or text such as 2024-03-31.") from None

    def _lose_time(self) -> None:
        """oryxflow's programs count on this, as in `DateParameter(default=datetime.now())`."""
        advice = "Give value.date(), or use oryxnb.Parameter to keep the time."
        warn_user(f"A DateParameter drops the time of day. {advice}")


class DateArgument(DateParameter):
    """A function's. Called plainly, the function would see the time, and compute something else."""

    def _lose_time(self) -> None:
        raise ValueError(
            "it takes a date with no time of day. Give value.date(), or annotate it as a datetime."
        )


def _literal(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    for read in (json.loads, ast.literal_eval):
        try:
            return read(value)
        except (ValueError, SyntaxError):
            continue
    return value


class DictParameter(Parameter):
    def normalize(self, value: Any) -> dict[Any, Any]:
        if not isinstance(value := _literal(value), Mapping):
            raise ValueError("it takes a dict.")
        return copy.deepcopy(dict(value))


class ListParameter(Parameter):
    def normalize(self, value: Any) -> list[Any]:
        value = _literal(value)
        if isinstance(value, str | bytes | Mapping | set | frozenset) or not isinstance(value, Iterable):
            raise ValueError("it takes a list.")
        return [copy.deepcopy(Parameter.normalize(self, item)) for item in value]


class ChoiceParameter(Parameter):
    def __init__(self, *args: Any, choices: Iterable[Any], var_type: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.choices = list(choices)

    def normalize(self, value: Any) -> Any:
        for choice in self.choices:
            if choice == value or (isinstance(value, str) and str(choice) == value):
                return choice
        raise ValueError(f"that is not one of its choices.{suggest(str(value), map(str, self.choices))}")


class EnumParameter(Parameter):
    def __init__(self, *args: Any, enum: type[enum.Enum], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.enum = enum

    def normalize(self, value: Any) -> Any:
        # By name, so that a member of the enum as an earlier run of its cell defined it still fits.
        name = value.name if type(value).__name__ == self.enum.__name__ else value
        if not isinstance(name, str) or name not in self.enum.__members__:
            raise ValueError(f"it takes a {self.enum.__name__}.{suggest(str(name), self.enum.__members__)}")
        return self.enum[name]


def _time(text: str) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("it takes a time, such as 2024-03-31 or 2024-03-31T08:00.") from None


def _timestamp(text: str) -> Any:
    import pandas as pd

    _time(text)  # pandas would guess at 01/02/2024
    return pd.Timestamp(text)


def _duration(text: str) -> Any:
    import pandas as pd

    if not any(map(str.isalpha, text)):  # pandas would take 7 for nanoseconds
        raise ValueError("it takes a length of time with its unit, such as 7D or 90min.")
    return pd.Timedelta(text)


def _decimal(text: str) -> decimal.Decimal:
    FloatParameter().normalize(text)  # refuses what is no number
    return decimal.Decimal(text)


# How typed text is read, by the name of the annotation's type, or else of the default's.
_READERS: dict[str, Callable[[str], Any]] = {
    "bool": BoolParameter().normalize,
    "date": DateParameter().normalize,
    "datetime": _time,
    "decimal": _decimal,
    "timedelta": lambda text: _duration(text).to_pytimedelta(),
    "timestamp": _timestamp,
    **dict.fromkeys(["path", "posixpath", "windowspath"], Path),
}
_TAKES = {
    "int": "a whole number",
    "float": "a number",
    "decimal": "a number",
    "bool": "True or False",
    "date": "a date",
    "datetime": "a time",
    "timestamp": "a time",
    "timedelta": "a length of time",
    "str": "text",
    "path": "a path",
    **{name: f"a {name}" for name in ("list", "tuple", "set", "dict")},
}
_ITEMS: dict[type, str] = {int: "a whole number", float: "a number", str: "text in quotes"}
_KINDS_KEPT: dict[type, tuple[type, ...]] = {
    Parameter: (bool, int, float, str),
    BoolParameter: (bool,),
    IntParameter: (int,),
    FloatParameter: (float,),
}
