"""Telling that an operator holds code which its notebook has since defined differently.

The new code is not swapped in: a later cell may have used the name for something else, and the settings
that an old `__init__` made need not suit a new class.
"""

from __future__ import annotations

import inspect
import sys
from contextvars import ContextVar
from functools import partial
from types import FunctionType
from typing import Any

from oryxnb.fingerprint.origins import find_named, is_user_class
from oryxnb.tasks.base import deep_digest

_comparing = ContextVar("comparing", default=False)  # an operator's code may name its own flow


def outdated_names(kind: type, settings: dict[str, Any]) -> list[str]:
    """Among an operator's classes, and the functions and classes in its settings."""
    if _comparing.get():
        return []
    held = [*kind.__mro__, *(value.func if type(value) is partial else value for value in settings.values())]
    token = _comparing.set(True)
    try:
        return sorted({code.__qualname__ for code in held if _is_outdated(code)})
    finally:
        _comparing.reset(token)


def _is_outdated(held: Any) -> bool:
    if not (isinstance(held, FunctionType) or (isinstance(held, type) and is_user_class(held))):
        return False
    if hasattr(sys.modules.get(held.__module__), "__file__"):  # a file is not edited a cell at a time
        return False
    now: Any = find_named(held.__module__, held.__qualname__)
    if isinstance(held, FunctionType):
        # `@operator` leaves an operator under the function's name.
        now = now if isinstance(now, FunctionType) else getattr(now, "__dict__", {}).get("function")
        now, held = inspect.unwrap(now), inspect.unwrap(held)
        if not isinstance(now, FunctionType) or not isinstance(held, FunctionType):
            return False
        if now.__code__ is held.__code__:  # made in one loop
            return False
    elif not isinstance(now, type):
        return False
    return now is not held and now.__qualname__ == held.__qualname__ and deep_digest(now) != deep_digest(held)
