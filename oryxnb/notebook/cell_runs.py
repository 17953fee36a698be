"""One run of one cell in IPython: followed, and under `%oryx on` restored or stored.

Nothing that goes wrong in here may stop a cell. It then just runs.
"""

from __future__ import annotations

import ast
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from html import escape
from typing import Any

from oryxnb.attempts import interrupts
from oryxnb.cells import reach
from oryxnb.cells.ambient import Setups
from oryxnb.cells.arrays import is_table
from oryxnb.cells.boosters import note_further_training
from oryxnb.cells.cache import CellCache
from oryxnb.cells.caching import Attempt, Body
from oryxnb.cells.cell import QUICK_SECONDS, SLOW_SECONDS, Cell, Read
from oryxnb.cells.directives import directives_in
from oryxnb.cells.doubt import Doubt
from oryxnb.cells.finishing import Finish
from oryxnb.cells.following import Notebook
from oryxnb.cells.looks import Look
from oryxnb.cells.opening import split
from oryxnb.cells.reading import Reading, reading_of
from oryxnb.cells.watching import Watch, Watched
from oryxnb.errors import StoreError
from oryxnb.fingerprint.contents import is_library
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.tracking.recorder import unseen
from oryxnb.tracking.shell import Tape, play
from oryxnb.units import duration

_COSTLY_KEY_SECONDS = 0.02
_MANY_TABLES, _MANY_OBJECTS = 50, 10_000
_PROVED_SLOW = "slow "  # before a cell's code, among the marks that the store keeps
_SHOW_NOTHING = {"interactivity": "none"}
_NOTE = '<div style="font-size:11px;opacity:.6;font-family:var(--jp-ui-font-family,sans-serif)">{}</div>'


class NotStored(Exception):
    """A cell that was only to be restored has no stored result."""


class CellRun:
    """`run` takes the place of IPython's `run_ast_nodes`. `finish` comes once its figures are shown."""

    def __init__(self, shell: Any, notebook: Notebook, cache: CellCache, setups: Setups, cell: Cell) -> None:
        self._shell, self._notebook, self._cache, self._setups, self.cell = (
            shell,
            notebook,
            cache,
            setups,
            cell,
        )
        self.may_restore = self.may_run = True
        self._reading = reading_of(cell.code)
        self._opening, self._rest = split(self._reading)
        self._earlier, self._watched = Watched(), Watched()  # of the opening, and of the rest
        self._identities: dict[str, int] = {}
        self._watch: Watch | None = None
        self._tape: Tape | None = None
        self._attempt: Attempt | None = None
        self._code = self._doubt = ""
        self._began = self._key_seconds = self._opening_seconds = 0.0
        self._saved: float | None = None  # the seconds that the cell took, if it was restored
        self._was_quick = False
        notebook.ran_tasks = False
        self._start = reach.begin(notebook, self._reading)
        self._looks: list[Look] = []
        source = notebook.last_result if "_" in self._reading.reads and notebook.is_the_shells("_") else None
        self._quoted = Read(source, source.result[0]) if source and source.result else None

    async def run(self, run_nodes: Any, nodes: list[ast.stmt], filename: str, **options: Any) -> bool:
        """Gives whether the cell raised."""
        is_usual = len(nodes) == len(self._reading.written) and not self._shell.ast_transformers
        is_usual &= options["interactivity"] in ("last_expr", "none")
        count = len(self._opening.written) if is_usual else 0
        rest = self._rest if is_usual else self._reading
        if not self.may_run and not (self._cache.is_on and is_usual):
            raise NotStored
        if count:
            only_imports = all(isinstance(each, ast.Import | ast.ImportFrom) for each in nodes[:count])
            began = time.perf_counter()
            with self._guarded():
                self._start_watching(None if only_imports else self._opening)
            has_raised = False
            for node in nodes[:count]:  # a library looks at thousands of paths as it loads
                with unseen() if _imports_libraries(node) else nullcontext():
                    has_raised = has_raised or await run_nodes([node], filename, **options | _SHOW_NOTHING)
            with self._guarded():
                self._stop_watching(self._opening)
                self._cache.note_private(self._watched, [])
            self._opening_seconds = 0.0 if self._opening.imports else time.perf_counter() - began
            if has_raised:
                return True
        self._rest, self._began = rest, time.perf_counter()
        self._earlier, self._watched = self._watched, Watched()
        is_trivial = rest.is_trivial(self._notebook.namespace) and not reach.may_run_methods(
            self._notebook, rest
        )
        if self._cache.is_on and is_usual and not is_trivial:
            with self._guarded():
                if self._restore(filename):
                    return False
        if not self.may_run:
            raise NotStored
        with self._guarded():
            self._identities = self._notebook.identities() if self._attempt else {}
            self._start_watching(None if is_trivial else rest)
            self._tape = Tape(self._shell) if self._attempt else None
        self._began = time.perf_counter()
        stop = interrupts.raised.last
        with interrupts.noting_interrupts() if self._attempt else nullcontext():
            has_raised = bool(await run_nodes(nodes[count:], filename, **options))
        if interrupts.raised.last is not stop:  # which it may have caught, and cut its work short
            self._attempt, self._doubt = None, "it was interrupted"
        return has_raised

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with unseen():
                yield
        except (Doubt, StoreError, OSError) as doubt:
            self._attempt, self._doubt = None, str(doubt).rstrip(".")
        except Exception as error:  # from the user's objects, as they are digested, or from a fault of ours
            logging.getLogger("oryxnb").debug("A cell could not be followed or cached.", exc_info=True)
            self._attempt, self._doubt = None, f"checking it raised {type(error).__name__}"

    def _start_watching(self, reading: Reading | None) -> None:
        self._looks = []
        if reading:
            values = reach.reached_by(self._notebook, reading)
            self._looks = [look for _, look in values]
            self._watch = Watch(self._watched, reading, values)
            self._watch.start()

    def _stop_watching(self, reading: Reading) -> list[str]:
        """Gives the names of its statements that may have set up a library."""
        watch, self._watch = self._watch, None
        if watch:
            watch.stop(self._notebook.ran_tasks)
        return self._setups.note(reading, self._notebook.namespace, self._looks) if watch else []

    def _restore(self, filename: str) -> bool:
        options, store, shell = directives_in(self.cell.source), self._cache.store, self._shell
        flags = shell.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        body = Body(
            self._rest, shell.displayhook.semicolon_at_end_of_expression(self.cell.code), filename, flags
        )
        self._code = self.cell.stored_as = body.code
        is_untried = self._reaches_many_objects() and not store.is_quick(_PROVED_SLOW + body.code)
        self._was_quick = not options.always and (is_untried or store.is_quick(body.code))
        if options.always or self._was_quick:
            return False
        self._attempt = attempt = Attempt(body, self._notebook.namespace, store, options, self._setups)
        record = attempt.find() if self.may_restore else None
        self._key_seconds = time.perf_counter() - self._began
        if record is None:
            return False
        try:
            result, self._watched = attempt.restore(record, self._muted)
        except Exception as error:  # whatever is wrong with it, running the cell makes another
            logging.getLogger("oryxnb").debug("A cell could not be restored.", exc_info=True)
            store.forget(record)
            self._doubt = f"reading its stored result raised {type(error).__name__}"
            return False
        self._attempt, self._saved = None, record.seconds
        with self._guarded():  # the cell must not run now, whatever happens
            play(shell, result.outputs, result.value)
        return True

    def _reaches_many_objects(self) -> bool:
        """Checking those takes seconds, which a glance at one of them must not cost."""
        for value, _ in reach.reached_by(self._notebook, self._rest):
            if isinstance(value, dict | list | tuple) and value:
                first = next(iter(value.values() if isinstance(value, dict) else value))
                if (
                    len(value) > (_MANY_TABLES if is_table(first) else _MANY_OBJECTS)
                    and type(first) not in ATOMS
                ):
                    return True
        return False

    @contextmanager
    def _muted(self) -> Iterator[None]:
        tape = Tape(self._shell, mute=True)
        try:
            yield
        finally:
            tape.stop()

    def finish(self, error: BaseException | None, result: object = None) -> None:
        cell, notebook = self.cell, self._notebook
        seconds = time.perf_counter() - self._began if self._began else 0.0
        if self._tape:
            self._tape.stop()
        cell.error, cell.is_stored = type(error).__name__ if error else "", self._saved is not None
        with self._guarded():
            setups = self._stop_watching(self._rest)
            if self._watched.prompts or self._watched.reads:
                bound = notebook.rebound_since(self._start.identities)
                self._cache.note_private(self._watched, [notebook.namespace.get(name) for name in bound])
            if self._code and not error and self._saved is None:
                self._store(seconds, setups)
        is_slow = self._saved is None and not error and seconds >= SLOW_SECONDS
        cell.was_restored, cell.not_cached = self._saved is not None, self._doubt if is_slow else ""
        cell.seconds = self._opening_seconds + (self._saved or seconds)
        with self._guarded():
            Finish(notebook, cell, self._reading, self._start, self._watched.after(self._earlier)).note(
                result, self._quoted
            )
            if self._cache.is_on and "xgboost" in sys.modules:
                note_further_training(notebook, cell, self._start, self._cache.store)
        if self._saved is not None:
            saving = duration(max(self._saved - seconds, 0))
            say(self._shell, f"Restored from the cache, saving {saving}", is_restored=True)
        elif self._cache.is_on and cell.not_cached and seconds >= QUICK_SECONDS:
            say(self._shell, f"Not cached: {cell.not_cached}.")

    def _store(self, seconds: float, setups: list[str]) -> None:
        store = self._cache.store
        is_slow = seconds >= max(SLOW_SECONDS, 2 * self._key_seconds)
        if self._was_quick and seconds >= QUICK_SECONDS:
            store.note_quick(self._code, False)
            store.note_quick(_PROVED_SLOW + self._code, True)
            raise Doubt("it was not known to be slow. It will be stored the next time")
        if (
            self._attempt
            and not is_slow
            and self._key_seconds > _COSTLY_KEY_SECONDS
            and seconds < QUICK_SECONDS
        ):
            store.note_quick(self._code, True)  # so its large inputs need not be digested again
        elif self._attempt and self._tape and seconds >= SLOW_SECONDS:
            if setups:
                raise Doubt(f"{setups[0]} may change a library's state. Give it a cell of its own")
            namespace = self._notebook.namespace
            self._attempt.store(
                self._notebook.rebound_since(self._identities),
                self._watched,
                self._tape.outputs,
                self._tape.value,
                seconds,
                self._cache.secrets([self.cell.source, *namespace.get("_ih", ())], namespace),
                self._cache.cap,
            )
            self.cell.is_stored = True


def _imports_libraries(node: ast.stmt) -> bool:
    names = Reading([node]).imports
    return bool(names) and all(is_library(name.partition(".")[0]) for name in names)


def say(shell: Any, text: str, is_restored: bool = False) -> None:
    """One quiet line under the cell."""
    data = {"text/plain": text, "text/html": _NOTE.format(escape(text))}
    shell.display_pub.publish(data, {"oryxnb": "note", "oryxnb_restored": is_restored})
