"""Keeping tokens out of what is stored as text: reasons, logs and tracebacks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

_SECRET_NAME = re.compile(
    r"(?i)token(?!s|iz)|secret|passw|pwd$|credential|api_?key|(access|private)_?key|auth(?!or)|(^|_)pin$"
)
# A long run of mixed letters and digits, a bearer token, or the password in a URL.
_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{18,}|(?<=Bearer )\S{8,}|(?<=://)[^/\s:]*:[^/\s]+(?=@)"
)
_SHORTEST = 6
_MOST_ITEMS = 200


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def shown(label: str, value: Any) -> str | None:
    """A value that is safe to quote in a reason. Text never is: any of it may be a token."""
    is_number = (
        value is None or type(value) in (bool, int, float) or type(value).__name__ in ("date", "float64")
    )
    if is_number and not is_secret_name(label) and not (isinstance(value, int) and abs(value) > 10**12):
        return str(value)
    return None


def scrub(text: str, named: Iterable[tuple[str, Any]]) -> str:
    """Replace each secret among these values, and in the environment, by its name."""
    pending = [
        (name, value, 0) for name, value in [*named, *os.environ.items()] if name not in ("PWD", "OLDPWD")
    ]
    for name, value, depth in pending:
        if isinstance(value, str):
            if len(value) >= _SHORTEST and value in text and _looks_secret(name, value):
                text = text.replace(value, f"<{name}>")
        elif depth < 3:
            inner = value if type(value) is dict else getattr(value, "__dict__", None)
            if isinstance(value, list | tuple) and len(value) < _MOST_ITEMS:
                pending += [(name, item, depth + 1) for item in value]
            elif isinstance(inner, dict) and len(inner) < _MOST_ITEMS and not hasattr(value, "__spec__"):
                pending += [(f"{name}.{key}", item, depth + 1) for key, item in list(inner.items())]
    return text


def _looks_secret(name: str, value: str) -> bool:
    is_long_key = name.upper().endswith("KEY") and len(value) > 15
    return is_secret_name(name) or is_long_key or bool(_TOKEN.search(value) and not os.path.isabs(value))


def holds_secret(text: str) -> bool:
    """Whether a parameter's value, as Python spells it, has a token or a key named like one."""
    return bool(_TOKEN.search(text)) or any(map(is_secret_name, re.findall(r"'([\w-]+)': '", text)))


def without_tokens(source: str) -> str:
    return _TOKEN.sub("<hidden>", source)
