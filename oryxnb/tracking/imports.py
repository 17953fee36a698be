"""Seeing modules as they are imported: the source of local ones, and the files that they read."""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from types import FrameType, ModuleType
from typing import Any

from oryxnb.fingerprint.distributions import installed
from oryxnb.fingerprint.files import signature
from oryxnb.fingerprint.origins import is_in_python, is_installed
from oryxnb.fingerprint.syntax import LoadedSources, ReloadedCode
from oryxnb.kernel import kernel
from oryxnb.tracking import audit, variables

_after_import: dict[str, dict[str, Callable[[ModuleType], object]]] = {}


class ImportReads(dict[str, dict[str, str]]):
    """By a local module's path, the signature of each file that it read as it was imported."""


class LocalImports:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self.behind: set[str] = set()  # not run again since a module that they import was
        self.reloads = 0  # by oryxnb, by the user or by %autoreload
        self.rebound: dict[tuple[int, str], int] = {}  # by namespace and name, the id that a reload put there


def read_source(path: str) -> str:
    with open(path, "rb") as file:
        return decode_source(file.read())


def when_imported(name: str, action: Callable[[ModuleType], object], purpose: str = "") -> None:
    """An action takes the place of one that still waits with the same purpose."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _after_import.setdefault(name, {})[purpose] = action


class ImportWatcher:
    """A finder that leaves finding to Python, and notes what is being imported."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if path is None:
            installed().imported[name] = time.time()
        is_awaited = name in _after_import
        if not is_awaited and (name in sys.stdlib_module_names or (path and is_in_python(next(iter(path))))):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None or not spec.origin:
            return None
        if is_awaited:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                for action in _after_import.pop(name, {}).values():
                    action(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
            return spec
        if spec.origin.endswith(".py") and not is_installed(spec.origin):
            sources = kernel[LoadedSources]
            kernel[ImportReads].pop(spec.origin, None)
            kernel[ReloadedCode].pop(spec.origin, None)
            kernel[LocalImports].names.add(name)
            kernel[LocalImports].behind.discard(name)
            kernel[LocalImports].reloads += target is not None
            _watch_opens()
            with suppress(OSError, SyntaxError, ValueError):  # the import itself will report it
                text = read_source(spec.origin)
                earlier, sources[spec.origin] = sources.get(spec.origin, text), text
                if earlier != text and spec.cached:
                    os.remove(spec.cached)  # its one-second clock misses a quick edit of equal length
        return None


@functools.cache
def _watch_opens() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str) and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _note_read(arguments[0], _module_being_imported())
        elif event == "os.putenv" and (module := _module_being_imported()):
            variables.note_one(module, *map(os.fsdecode, arguments))

    audit.listen(["open", "os.putenv"], hear)


def _module_being_imported() -> str | None:
    """The path of the local module whose own lines are running, if one's are."""
    frame: FrameType | None = sys._getframe(3)  # past the hook
    while frame:
        code = frame.f_code
        if code.co_name == "<module>":
            return code.co_filename if code.co_filename in kernel[LoadedSources] else None
        if code.co_filename.startswith("<frozen importlib") or "oryxnb." in str(
            frame.f_globals.get("__name__")
        ):
            break
        frame = frame.f_back
    return None


def _note_read(path: str, module: str | None) -> None:
    if module and not (
        is_in_python(path) or path.startswith(("/proc", "/sys", "/dev")) or path.endswith(".py")
    ):
        path = os.path.abspath(path)
        kernel[ImportReads].setdefault(module, {})[path] = signature(path)


@contextmanager
def timing() -> Iterator[list[float]]:
    """Gives a list, which gets the seconds of each import that is not inside another."""
    machinery: Any = sys.modules["_frozen_importlib"]  # it has no public hook for an import's end
    find_and_load, seconds, is_idle = machinery._find_and_load, list[float](), threading.Lock()

    def timed(*arguments: Any, **options: Any) -> Any:
        if not is_idle.acquire(blocking=False):
            return find_and_load(*arguments, **options)
        started = time.perf_counter()
        try:
            return find_and_load(*arguments, **options)
        finally:
            seconds.append(time.perf_counter() - started)
            is_idle.release()

    machinery._find_and_load = timed
    try:
        yield seconds
    finally:
        machinery._find_and_load = find_and_load


def watch() -> None:
    sys.meta_path.insert(0, ImportWatcher)
