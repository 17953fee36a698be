"""What one running task reads from the outside world."""

from __future__ import annotations

import glob
import os
import re
import sys
import threading
from collections.abc import Iterator
from fnmatch import fnmatch
from types import FrameType
from typing import Any, NamedTuple

from oryxnb.fingerprint.files import MISSING, is_noise, read_of_source, signature, state_of
from oryxnb.fingerprint.places import within

CHANGED_MEANWHILE = "changed while the task ran"
_FOREIGN_THREADS = ("oryxnb", "ipykernel", "IPython", "distributed", "tornado")
_RANDOM = {"random", "sample", "shuffle", "rvs", "fit", "train_test_split"}
_QUERIES = ("fetch", "read_sql", "read_database", "select", "query")
_SQL = re.compile(r"(?i)\b(select|from)\b")
_NATIVE_WRITERS = ("write_", "sink_", "OSFile", "output_stream", "new_file")
_TIMES = {"st_mtime", "st_mtime_ns", "st_size", "st_ctime", "getmtime", "getsize", "getctime"}

# Thread -> the recorder of the task that it runs; None while oryxnb does its own work there.
active: dict[int, Recorder | None] = {}


class Habits(NamedTuple):
    """What a task's code says about how to take its reads."""

    ignored: tuple[str, ...]
    reads_times: bool
    queries: bool
    writes_natively: bool
    may_draw: bool  # from a shared random generator

    @classmethod
    def of(cls, mentions: set[str], strings: list[str], ignored: tuple[str, ...]) -> Habits:
        queries = any(name.startswith(_QUERIES) for name in mentions) or any(map(_SQL.search, strings))
        writes = any(name.startswith(_NATIVE_WRITERS) or name.endswith("Writer") for name in mentions)
        return cls(ignored, bool(mentions & _TIMES), queries, writes, bool(mentions & _RANDOM))


class Recorder:
    def __init__(self, habits: Habits) -> None:
        self.habits = habits
        self.reads: dict[str, str] = {}
        self.untracked: set[str] = set()
        self.seeded: set[str] = set()
        self.printed: list[str] = []
        self.echo = True
        self._looks: dict[tuple[str, str], tuple[str, bool]] = {}
        self._own: set[str] = set()
        self._made: set[str] = set()

    @property
    def has_looked(self) -> bool:
        return bool(self._looks or self._made)

    def look(self, kind: str, path: str) -> None:
        """Note a look at a path. Its state is taken at the end, if its signature still agrees."""
        absolute = os.path.abspath(path)
        if (kind, absolute) not in self._looks and absolute not in self._own:
            with unseen():
                self._looks[kind, absolute] = (signature(absolute), os.path.isabs(path))

    def source(self, path: str) -> None:
        """Note what a native reader was given: a file, a folder of files or a pattern."""
        if "://" in path and not path.startswith("file://"):
            self.untracked.add("the network")
            return
        with unseen():
            self.look(*read_of_source(path))

    def database(self, path: str) -> None:
        self.look("database", path)

    def variable(self, name: str) -> None:
        if f"${name}" not in self._own and name not in self.habits.ignored:
            with unseen():
                self.reads.setdefault(f"variable:{name}", state_of(f"variable:{name}"))

    def table(self, module: str, name: str) -> None:
        """Note a global frame that a query, built as the task ran, names."""
        self.reads[f"global:{module}:{name}"] = state_of(f"global:{module}:{name}")

    def wrote(self, path: str, replaces: bool = True) -> None:
        """What a task makes itself is no input; what it looked at first counts as it left it."""
        absolute = path if path[:1] == "$" else os.path.abspath(path)
        self._own.add(absolute if replaces else f"+{absolute}")

    def made(self, path: str) -> None:
        """Note a file that the task writes whole."""
        self.wrote(path)
        self._made.add(os.path.abspath(path))

    def finish(self, project: str, output: bytes) -> dict[str, str]:
        """Each read and its state, with paths inside the project made relative."""
        for path in self._made:
            if os.path.isfile(path) and not is_noise(path):
                # A file that the output names is part of the output.
                kind = "file" if os.fsencode(os.path.basename(path)) in output else "wrote"
                self._looks.setdefault((kind, path), (MISSING, not within(path, project)))
        for (kind, path), (first, was_absolute) in self._looks.items():
            inside = within(path, project)
            shown = path if was_absolute and not inside else os.path.relpath(path, project)
            spellings = (shown.replace(os.sep, "/"), path, os.path.basename(path))
            if any(fnmatch(name, pattern) for pattern in self.habits.ignored for name in spellings):
                continue
            now, own = signature(path), path in self._own or f"+{path}" in self._own
            if kind == "database" and now != first and not self.habits.queries:
                continue  # only written to
            if now == MISSING and any(within(path, folder) for folder in self._own):
                continue  # scratch
            if self.habits.reads_times and kind in ("exists", "pattern", "listing") and not own:
                if kind == "listing":
                    shown, path = (os.path.join(glob.escape(each), "*") for each in (shown, path))
                kind = "pattern times" if kind != "exists" else "exists" if os.path.isdir(path) else "times"
            raced = kind == "file" and now != first and not own and not self.habits.writes_natively
            state = CHANGED_MEANWHILE if raced else state_of(f"{kind}:{shown}")
            self.reads[f"{kind}:{shown}"] = state
            if was_absolute and inside and kind == "file":
                self.reads[f"original {kind}:{path}"] = state
        return self.reads


def recorders() -> list[Recorder]:
    """The recorders that this thread works for. A pool's thread may serve any running task."""
    thread = threading.get_ident()
    if thread in active:
        return [recorder] if (recorder := active[thread]) else []
    if not active or threading.current_thread() is threading.main_thread():
        return []
    if any(package_of(frame) in _FOREIGN_THREADS for frame in callers()):
        return []
    return list(filter(None, list(active.values())))


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not _is_hook(frame):
            yield frame
        frame = frame.f_back


def _is_hook(frame: FrameType) -> bool:
    ours = str(frame.f_globals.get("__name__")).startswith(("oryxnb.fingerprint", "oryxnb.engine.capture"))
    return ours or frame.f_code.co_name == "_modified_open"  # what `open` is in an IPython cell


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class unseen:
    """Keep oryxnb's own reads out of the running task's record."""

    __slots__ = ("_before", "_thread")

    def __enter__(self) -> None:
        self._thread = threading.get_ident()
        self._before: Any = active.get(self._thread, self)
        active[self._thread] = None

    def __exit__(self, *_: object) -> None:
        if self._before is self:
            del active[self._thread]
        else:
            active[self._thread] = self._before
