"""Keeping what each task prints with that task, whichever thread or forked process it prints from."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from oryxnb.tracking.recorder import Recorder, recorders, unseen

LONGEST_LOG = 200_000
_lock = threading.Lock()
_users: dict[int, int] = {}
_untap: dict[int, Callable[[], object]] = {}


class _Here(threading.local):
    is_writing = False


_here = _Here()


class _Spool(str):
    """Ends the `printed` of a task in a worker, or one that has forked. The rest is in a shared file."""

    def __new__(cls, path: str = "") -> Self:
        return super().__new__(cls)

    def __init__(self, path: str = "") -> None:
        with unseen(), open(path, "a+b") if path else tempfile.TemporaryFile("ab") as file:
            self.file = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.file)

    def read(self) -> str:
        """Its start and its end, if it is much longer than a log."""
        most, size = 4 * LONGEST_LOG, os.fstat(self.file).st_size
        data = os.pread(self.file, most, 0) + os.pread(self.file, most, max(most, size - most))
        return data.decode(errors="replace")


def from_worker(path: str) -> list[str]:
    """A `printed` that shows what a worker prints, which calls `to_notebook` with the same path."""
    spool = _Spool(path)
    weakref.finalize(spool, Path(path).unlink, missing_ok=True)  # if the worker never began
    return [spool]


def to_notebook(path: str) -> list[str]:
    spool = _Spool(path)
    Path(path).unlink(missing_ok=True)  # both have it open by now
    return [spool]


def _before_fork() -> None:
    for recorder in recorders()[:1]:
        if not _spool_of(recorder.printed):
            recorder.printed.append(_Spool())


def _spool_of(printed: list[str]) -> list[_Spool]:
    return [each for each in printed[-1:] if isinstance(each, _Spool)]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


def note(recorder: Recorder, text: str) -> None:
    printed = recorder.printed
    for spool in _spool_of(printed):
        os.write(spool.file, text.encode(errors="replace"))
        return
    printed.append(text)
    if len(printed) > LONGEST_LOG:
        del printed[LONGEST_LOG // 4 : -LONGEST_LOG // 4]


class _Tapped:
    """A stream's `write`. One tap may end up inside another, and only the outermost listens."""

    def __init__(self, write: Any) -> None:
        self.write: Any = write.write if isinstance(write, _Tapped) else write

    def __call__(self, text: str) -> Any:
        if _here.is_writing:
            return self.write(text)
        for recorder in recorders()[:1]:
            note(recorder, text)
            if not recorder.echo:
                return len(text)
        _here.is_writing = True
        try:
            return self.write(text)
        finally:
            _here.is_writing = False


@functools.cache
def _tapped_class(kind: Any) -> type:
    """IPython replaces a stream's `write` for the length of each cell, and a run can outlast its cell."""

    def get(stream: Any) -> _Tapped:
        return _Tapped(vars(stream).get("write") or kind.write.__get__(stream))

    def put(stream: Any, write: Any) -> None:
        vars(stream)["write"] = write

    return type(kind.__name__, (kind,), {"write": property(get, put), "__module__": kind.__module__})


def _tap(stream: Any) -> Callable[[], object]:
    """Gives the function that takes the tap off."""
    kind: Any = type(stream)
    if kind.__module__.startswith("ipykernel."):
        stream.__class__ = _tapped_class(kind)
        return lambda: setattr(stream, "__class__", kind)
    with suppress(AttributeError):
        stream.write = _Tapped(stream.write)
        return lambda: vars(stream).pop("write", None)
    return lambda: None


@contextmanager
def capturing() -> Iterator[None]:
    """Tap the streams themselves, not `sys.stdout`: log handlers hold on to the streams."""
    streams = list({id(stream): stream for stream in (sys.stdout, sys.stderr)}.values())
    with _lock:
        for stream in streams:
            _users[id(stream)] = _users.get(id(stream), 0) + 1
            if _users[id(stream)] == 1:
                _untap[id(stream)] = _tap(stream)
    try:
        yield
    finally:
        with _lock:
            for stream in streams:
                _users[id(stream)] -= 1
                if not _users[id(stream)]:
                    _untap.pop(id(stream))()


def joined(printed: list[str]) -> str:
    text = "".join(each.read() if isinstance(each, _Spool) else each for each in printed)
    half = LONGEST_LOG // 2
    return text if len(text) <= LONGEST_LOG else f"{text[:half]}\n[... cut ...]\n{text[-half:]}"
