"""The one registry of tasks: which task a name stands for, whatever the name holds at the moment.

Each notebook or module has its own, and the newest definition of a name wins.
"""

from __future__ import annotations

import inspect
import sys
import weakref
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from oryxnb.fingerprint.origins import find_named, is_user_class


class _Origin(NamedTuple):
    namespace: dict[str, Any]
    statement: tuple[Any, int]  # the code object and the instruction that made the class
    has_versions: bool  # namesakes in one module or one loop are siblings, and none replaces another


class _Registry(dict[str, Any]):
    """A namespace's tasks by name. It is kept there, so that it lives just as long."""

    def __oryx_fingerprint__(self) -> None:
        return None


NOTEBOOK_SUFFIX = "_ipynb"  # ends the name of a module that is an imported notebook
_REGISTRY = "__oryx_tasks__"
_origins: weakref.WeakKeyDictionary[type, _Origin] = weakref.WeakKeyDictionary()
_ours = __name__.partition(".")[0]


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in (_ours, "abc", "types"):
        frame = frame.f_back
    return frame


def is_task(item: Any) -> bool:
    """A task's class or instance, or something that stands for one, such as a dataset."""
    kind = item if issubclass(type(item), type) else type(item)
    return hasattr(kind, "__oryx_links__") or hasattr(type(item), "__oryx_task__")


def note_definition(cls: type, namespace: dict[str, Any] | None = None) -> None:
    statement: tuple[Any, int] = (object(), 0)
    if namespace is None:
        frame = user_frame()
        if frame.f_locals is not frame.f_globals or cls.__name__ not in frame.f_code.co_names:
            return  # made by a factory, or kept under another name
        namespace, statement = frame.f_globals, (frame.f_code, frame.f_lasti)
    registry = namespace.setdefault(_REGISTRY, _Registry())
    earlier = registry.get(cls.__name__)
    origin = _origins.get(earlier) if isinstance(earlier, type) else None
    is_sibling = bool(origin and origin.statement[0] is statement[0])  # a cell is compiled anew for each run
    made_in_a_loop = bool(origin and is_sibling and origin.statement[1] == statement[1])
    if origin and is_sibling:
        _origins[earlier] = origin._replace(has_versions=False)
    _origins[cls] = _Origin(namespace, statement, not made_in_a_loop)
    registry[cls.__name__] = cls


def has_sibling(cls: Any) -> bool:
    """Whether its name has gone to another task that does not replace it."""
    return isinstance(cls, type) and cls in _origins and not _origins[cls].has_versions


def task_named(name: str, namespace: dict[str, Any]) -> Any:
    """A task keeps its name after `raw = %oryx load raw`, and loses it to `del` or to a plain function."""
    held = namespace.get(name)
    if is_task(held):  # imported, or under a second name
        namespace.setdefault(_REGISTRY, _Registry())[name] = held
        return held
    is_gone = name not in namespace or inspect.isroutine(held) or isinstance(held, type)
    return None if is_gone else namespace.get(_REGISTRY, {}).get(name)


def tasks_in(namespace: dict[str, Any]) -> dict[str, Any]:
    found = {name: task_named(name, namespace) for name in list(namespace) if name[:1] != "_"}
    return {name: task for name, task in found.items() if task is not None}


def home_of(cls: type) -> dict[str, Any]:
    origin = _origins.get(cls)
    return origin.namespace if origin else getattr(sys.modules.get(cls.__module__), "__dict__", {})


def _successor(cls: type) -> type:
    origin = _origins.get(cls)
    if origin is None:  # a plain mixin or an enum, which is known only by its name
        found = find_named(cls.__module__, cls.__qualname__) if is_user_class(cls) else None
        is_namesake = isinstance(found, type) and (found.__module__, found.__qualname__) == (
            cls.__module__,
            cls.__qualname__,
        )
        return found if is_namesake and not is_task(cls) else cls  # type: ignore[return-value]
    newer = origin.namespace[_REGISTRY].get(cls.__name__) if origin.has_versions else None
    theirs = _origins.get(newer) if isinstance(newer, type) and newer.__name__ == cls.__name__ else None
    return newer if theirs and theirs.has_versions and theirs.namespace is origin.namespace else cls  # type: ignore[return-value]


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
