"""How reads and writes reach the recorder.

Python's audit events name what `open`, `glob`, `listdir` and `sqlite3` touch. Nothing names a file that
is only tested for, or a path that is built for a compiled library, so during a run the functions that do
those are wrapped. Outside a task each hook does nothing.
"""

from __future__ import annotations

import functools
import os
import pathlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from oryxnb.fingerprint import apart
from oryxnb.tracking import audit, children, duck, handlers, wiring
from oryxnb.tracking.handlers import EVENTS, report
from oryxnb.tracking.imports import when_imported
from oryxnb.tracking.others import listening, tell_all
from oryxnb.tracking.recorder import (
    active,
    following,
    unseen,
)
from oryxnb.tracking.replacing import BuiltinWrapper


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if active or following:
        if listening and event in ("open", "os.listdir", "os.scandir"):
            with unseen():
                tell_all([os.path.abspath(handlers.path_text(arguments[0]) or ".")])
        report(EVENTS[event], *arguments)


def _after_test(original: Any) -> Any:
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (
            (active or following)
            and args
            and kwargs.get("dir_fd") is None
            and kwargs.get("follow_symlinks", True)
        ):
            report(handlers.tested, args[0])
        return original(*args, **kwargs)

    return wrapper


def _after_following(original: Any) -> Any:
    @functools.wraps(original)
    def wrapper(path: Any, **kwargs: Any) -> Any:
        if (active or following) and not kwargs:
            report(handlers.followed, path)
        return original(path, **kwargs)

    return wrapper


def _after_building(original: Any) -> Any:
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        path = original(*args, **kwargs)
        if listening or wiring.hearing:
            report(handlers.built, path)
        return path

    return wrapper


@functools.cache
def _wrappers() -> list[tuple[Any, str, Any]]:
    # These are compiled on Windows, and go round os.stat.
    tests = [
        (os.path, name)
        for name in ("exists", "isfile", "isdir")
        if not hasattr(getattr(os.path, name), "__code__")
    ]
    found: list[tuple[Any, str, Any]] = [
        (owner, name, _after_test(getattr(owner, name)))
        for owner, name in [(os, "stat"), (os, "access"), *tests]
    ]
    found.append((os, "readlink", _after_following(os.readlink)))
    builders = [(os, "fspath"), (os.path, "join"), (os.path, "expanduser"), (pathlib.PurePath, "__str__")]
    found += [(owner, name, _after_building(getattr(owner, name))) for owner, name in builders]
    found += children.wrappers()
    for owner, name, wrapper in found:
        if isinstance(owner, ModuleType):  # so that it pickles by name
            wrapper.__module__, wrapper.__qualname__ = owner.__name__, name
    return [_of_the_same_kind(*each) for each in found]


def _of_the_same_kind(owner: Any, name: str, wrapper: Any) -> tuple[Any, str, Any]:
    wrapper.__oryx_original__ = wrapper.__wrapped__
    is_builtin = isinstance(owner, ModuleType) and not hasattr(type(wrapper.__wrapped__), "__get__")
    return owner, name, BuiltinWrapper(wrapper) if is_builtin else wrapper


_Environ: Any = type(os.environ)


class _WatchedEnviron(_Environ):  # type: ignore[misc]
    """Not `super()`: a run may end, and put the class back, while another thread is in here."""

    def __getitem__(self, name: str) -> Any:
        if active or following:
            report(handlers.variable_read, name)
        return _Environ.__getitem__(self, name)

    def __iter__(self) -> Any:
        if active or following:
            report(handlers.variable_read, "")
        return _Environ.__iter__(self)


class _Patches:
    """In place while any run is."""

    def __init__(self) -> None:
        self._lock, self._runs = threading.RLock(), 0
        self._replaced: list[tuple[Any, str, Any, Any]] = []
        self._environ = type(os.environ)

    def begin(self) -> None:
        with self._lock:
            self._runs += 1
            if self._runs == 1:
                _listen()
                self._apply(_wrappers())
                os.environ.__class__ = _WatchedEnviron
                when_imported("duckdb", self._watch_duckdb)

    def _watch_duckdb(self, duckdb: ModuleType) -> None:
        if self._runs:
            self._apply([_of_the_same_kind(*each) for each in duck.wrappers(duckdb, report)])

    def _apply(self, wrappers: list[tuple[Any, str, Any]]) -> None:
        for owner, name, wrapper in wrappers:
            if (
                getattr(owner, name) is wrapper.__oryx_original__ or owner is not os
            ):  # a test may have its own there
                self._replaced.append((owner, name, vars(owner)[name], wrapper))
                setattr(owner, name, wrapper)

    def end(self) -> None:
        with self._lock:
            self._runs -= 1
            if not self._runs:
                os.environ.__class__ = self._environ
                while self._replaced:
                    owner, name, original, wrapper = self._replaced.pop()
                    if vars(owner)[name] is wrapper:
                        setattr(owner, name, original)


_patches = _Patches()


@functools.cache
def _listen() -> None:
    audit.listen(EVENTS, _audit)
    apart.listeners.append(tell_all)


@contextmanager
def watching() -> Iterator[None]:
    _patches.begin()
    try:
        yield
    finally:
        _patches.end()


@contextmanager
def hearing_wiring(reads: wiring.WiringReads) -> Iterator[None]:
    """Tell `reads` of each `requires()` that this thread's plans call."""
    wiring.waiting[thread := threading.get_ident()] = reads
    try:
        with watching():
            yield
    finally:
        del wiring.waiting[thread]
