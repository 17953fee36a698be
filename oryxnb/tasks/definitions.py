"""The newest definition wins: which class a task's name stands for now."""

from __future__ import annotations

import inspect
import sys
import weakref
from collections.abc import Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from oryxnb.fingerprint.places import find_named, is_user_class


class _Origin(NamedTuple):
    namespace: dict[str, Any]
    statement: tuple[Any, int]  # the code object and the instruction that made the class
    order: int


class _Defined(dict[str, type]):
    """A namespace's tasks by name. It is kept there, so that it lives just as long."""

    def __oryx_fingerprint__(self) -> None:
        return None


_DEFINED = "__oryx_tasks__"
_origins: weakref.WeakKeyDictionary[type, _Origin] = weakref.WeakKeyDictionary()
_count = 0
_ours = __name__.partition(".")[0]


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in (_ours, "abc", "types"):
        frame = frame.f_back
    return frame


def note_definition(cls: type, namespace: dict[str, Any] | None = None) -> bool:
    """Remember where a top-level task was defined, and say whether it replaces another."""
    global _count
    _count += 1
    statement: tuple[Any, int] = (object(), 0)
    if namespace is None:
        frame = user_frame()
        if frame.f_locals is not frame.f_globals:
            return False  # made in a function: tasks from one factory are siblings, not versions
        namespace, statement = frame.f_globals, (frame.f_code, frame.f_lasti)
    earlier: Any = namespace.get(cls.__name__)
    origin = _origins.get(earlier) if isinstance(earlier, type) else None
    made_in_a_loop = origin and origin.statement[0] is statement[0] and origin.statement[1] == statement[1]
    if origin and made_in_a_loop:
        _origins[earlier] = origin._replace(order=0)
    _origins[cls] = _Origin(namespace, statement, 0 if made_in_a_loop else _count)
    namespace.setdefault(_DEFINED, _Defined())[cls.__name__] = cls
    return earlier is not None


def displaced(name: str, namespace: Mapping[str, Any]) -> type | None:
    """The task whose name now holds a value, as after `raw = flow.outputLoad(raw)`."""
    holds_a_value = name in namespace and not inspect.isroutine(namespace[name])
    return namespace.get(_DEFINED, {}).get(name) if holds_a_value else None


def home_of(cls: type) -> dict[str, Any]:
    origin = _origins.get(cls)
    return origin.namespace if origin else getattr(sys.modules.get(cls.__module__), "__dict__", {})


def _successor(cls: type) -> type:
    origin = _origins.get(cls)
    if origin is None:
        # A plain mixin, which is known only by its name.
        found = find_named(cls.__module__, cls.__qualname__) if is_user_class(cls) else None
        same_name = isinstance(found, type) and (found.__module__, found.__qualname__) == (
            cls.__module__,
            cls.__qualname__,
        )
        return found if same_name and not hasattr(cls, "task_family") else cls  # type: ignore[return-value]
    found = origin.namespace.get(cls.__name__)
    if not origin.order:
        return cls
    if not isinstance(found, type):  # the name now holds something else, such as the task's output
        found = _last_seen.get(cls, cls)
    newer = _origins.get(found)
    if (
        newer
        and newer.namespace is origin.namespace
        and newer.order > origin.order
        and found.__name__ == cls.__name__
    ):
        _last_seen[cls] = found
        return found
    return cls


_last_seen: weakref.WeakKeyDictionary[type, type] = weakref.WeakKeyDictionary()


def newest(cls: type) -> Any:
    """The class that has replaced this one, if any, standing on the newest of its own bases."""
    cls = _successor(cls)
    pending = [cls]
    for each in pending:
        if is_user_class(each) and any(map(is_user_class, each.__bases__)):
            bases = tuple(
                base if issubclass(newer := _successor(base), each) else newer for base in each.__bases__
            )
            if bases != each.__bases__:
                with suppress(TypeError):  # bases that no longer fit together: its own cell would fail too
                    each.__bases__ = bases
            pending += each.__bases__
    return cls
