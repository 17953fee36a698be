"""The recorder of an ordinary cell. It hears what no task is running to hear."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from oryxnb.fingerprint.files import is_noise, state_of
from oryxnb.fingerprint.origins import is_in_python
from oryxnb.tracking import hooks
from oryxnb.tracking.native import NativeFiles
from oryxnb.tracking.recorder import Recorder, following, is_a_librarys, unseen
from oryxnb.tracking.streams import Draws

_TESTS = {"exists", "isfile", "isdir", "is_file", "is_dir", "listdir", "glob", "iterdir", "scandir", "rglob"}


def _log_files() -> dict[str, int]:
    """How far each of `logging`'s files has been written. They are open already, so no hook hears of it."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        handler.baseFilename: handler.stream.tell()
        for logger in loggers
        for handler in getattr(logger, "handlers", ())
        if isinstance(handler, logging.FileHandler) and handler.stream and handler.stream.seekable()
    }


class CellRecorder(Recorder):
    draws: Draws

    def __init__(self, goes_round_python: bool) -> None:
        super().__init__()
        self._goes_round_python = goes_round_python
        self.names: set[str] = set()  # the notebook's, that its queries and formulas have looked up
        self.operators: set[int] = set()  # the ids of those in the flows that it ran
        self.queries: list[str] = []

    def asked_duckdb(self, queries: list[str]) -> None:
        self.queries += queries

    def ran_flow(self, operators: Iterable[object]) -> None:
        self.operators.update(map(id, operators))

    def looked_up(self, module: str, name: str) -> None:
        self.names.add(name) if module == "__main__" else super().looked_up(module, name)

    @contextmanager
    def recording(self, texts: list[str]) -> Iterator[None]:
        outer = following[:]
        with unseen():
            self.draws, self._logs = Draws(), _log_files()
            if self._goes_round_python:
                self.native = NativeFiles("a cell", None)
        self.note_texts(texts)
        try:
            with hooks.watching():
                following[:] = [self]
                yield
        finally:
            following[:] = outer
            if self.native:
                self.native.stop()
                if self.ran_tasks:  # the system does not say which of the files were theirs
                    self.native = None

    def finish(self, project: str, output_texts: list[str]) -> None:
        """A cell does what plain Python would, so one that finds a store's files is only warned."""
        with unseen():
            swept = self.swept_up(output_texts)
        if swept:
            self.unchecked.add("it reads the store's own files")
            print(f"This cell {swept}", file=sys.stderr)
        super().finish(project, output_texts)

    @property
    def databases(self) -> set[str]:
        return {path for kind, path in self._looks if kind == "database"}

    @property
    def set_variables(self) -> bool:
        return any(path[0] == "$" for path in self._own)

    def note_seeding(self, module: str) -> None:
        self.draws.note_seeding(module)

    def lasting_change(self, mentions: set[str]) -> str:
        """After `finish`: in words, what it did to files that skipping the cell would leave undone."""
        project = os.getcwd()
        if self.operators:
            return "it runs a flow"
        if grown := [path for path, end in _log_files().items() if end != self._logs.get(path, 0)]:
            return f"it logs to {os.path.basename(grown[0])}"
        for path, is_whole in self._own.items():
            if path[0] == "$":
                continue
            if (
                is_noise(path)
                or is_in_python(path)
                or is_a_librarys(path, project)
                or path.startswith("/dev/")
            ):
                continue
            name = os.path.basename(path)
            if not is_whole or ("file", path) in self._looks:
                return f"it changes {name}"
            if not _TESTS.isdisjoint(mentions) and not os.path.isdir(path):
                return f"it looks for files, and writes {name}"
            if not os.path.isfile(path):
                if path not in self._made and not os.path.isdir(path):
                    return f"it removes or moves {name}"
                self.reads[f"exists:{path}"] = state_of(f"exists:{path}")
        return ""
