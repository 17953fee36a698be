"""A task's identity as text, such as `Load(origin='JFK')`: readable, and different for different values."""

from __future__ import annotations

import datetime
import enum
import os
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from oryxnb.fingerprint.secrets import holds_secret, is_secret, parameter_text
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.values import digest_text, digest_value

_LONGEST = 120
_TIMES = frozenset(["datetime", "timedelta", "Timestamp", "Timedelta", "Period", "datetime64"])
_TIME_LIBRARIES = frozenset(["datetime", "zoneinfo", "pytz", "pandas", "numpy"])


def _is_literal(value: Any) -> bool:
    pending = [value]
    for item in pending:
        if type(item) in (list, tuple):
            pending += item
        elif type(item) is dict:
            pending += [*item, *item.values()]
        elif type(item) not in ATOMS or len(pending) > _LONGEST:
            return False
        if len(pending) > _LONGEST:
            return False
    return True


def is_time(value: Any) -> bool:
    """Whether this is a time, a period or a duration that its text and its unit spell in full."""
    if type(value).__name__ not in _TIMES or getattr(value, "fold", False):
        return False
    kinds = type(value), type(getattr(value, "tzinfo", None) or datetime.UTC)
    return all(kind.__module__.partition(".")[0] in _TIME_LIBRARIES for kind in kinds)


def spell(value: Any, deep_digest: Callable[[Any], str]) -> str:
    kind = type(value)
    if kind is datetime.date:
        return str(value)
    if isinstance(value, enum.Enum):
        return f"{kind.__name__}.{value.name}"
    if isinstance(value, PurePath) and kind.__module__.startswith("pathlib"):
        return f"Path({spell(_from_the_project(value), deep_digest)})"
    if is_time(value):
        details = [getattr(value, name, None) for name in ("tzinfo", "unit", "freqstr", "dtype")]
        return (
            f"{kind.__name__}({', '.join(repr(str(each)) for each in [value, *details] if each is not None)})"
        )
    if _is_literal(value) and not (kind is int and value.bit_length() > 256):
        text = repr(value)
        if holds_secret(text):
            return _spell_secret(value)
        return text if len(text) <= _LONGEST else f"{text[:40]}...<{digest_text(text)}>"
    return spell_by_digest(value, deep_digest)


def spell_by_digest(value: Any, deep_digest: Callable[[Any], str]) -> str:
    return f"<{getattr(value, '__name__', type(value).__name__)} {deep_digest(value)}>"


def _from_the_project(path: PurePath) -> str:
    """An absolute path inside the project starts with "./", so that the folder can move."""
    project = PurePath(os.getcwd())
    is_inside = project != project.parent and path.is_relative_to(project)
    return f"./{path.relative_to(project).as_posix()}" if is_inside else path.as_posix()


def spell_named(name: str, value: Any, deep_digest: Callable[[Any], str]) -> str:
    return _spell_secret(value) if is_secret(name, value) else spell(value, deep_digest)


def _spell_secret(value: Any) -> str:
    return f"<hidden {digest_value(value)}>"


def display(name: str, value: Any) -> str:
    if type(value) is int and not is_secret(name, value):
        return str(value)
    if type(value) not in ATOMS:
        if isinstance(value, enum.Enum):
            return value.name
        if hasattr(value, "shape") and not isinstance(value, type):
            return f"{type(value).__name__} {value.shape}"
        value = getattr(value, "__name__", value)
    text = " ".join(parameter_text(name, value, str(value)[:10_000]).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"
