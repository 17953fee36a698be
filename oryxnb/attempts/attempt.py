"""Running one task's body, here or in a worker, and storing what it saves."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from oryxnb.attempts.failures import TaskTimeoutError, describe
from oryxnb.attempts.instructions import Instructions
from oryxnb.attempts.interrupts import interrupt
from oryxnb.attempts.saving import OwnOutputs, digest_of, name_outputs, staged
from oryxnb.errors import OryxError
from oryxnb.fingerprint import settings
from oryxnb.fingerprint.distributions import installed, third_party
from oryxnb.fingerprint.files import state_of
from oryxnb.fingerprint.origins import is_user_class
from oryxnb.fingerprint.probes import answer_digest
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import formats
from oryxnb.store.formats import FORMATS, Staged
from oryxnb.store.storage import INLINE_BYTES
from oryxnb.store.target import WORKBOOK
from oryxnb.tasks import Task, handles
from oryxnb.tasks.base import gather
from oryxnb.tasks.loading import Inputs, Outputs, fill
from oryxnb.tracking import caches, duck, figures, opaque, printing, servers, variables
from oryxnb.tracking.recorder import STARTS_A_PROGRAM, Recorder, active, unseen
from oryxnb.tracking.reloading import local_files
from oryxnb.tracking.streams import Streams
from oryxnb.tracking.texts import texts_in


class Assignment(NamedTuple):
    """What differs from one task of a class to the next."""

    key: str
    inputs: Inputs
    stream: str


class Outcome(NamedTuple):
    seconds: float
    digest: str | None
    rows: int | None
    listing: str
    blob: bytes | None
    notes: dict[str, Any]
    error: BaseException | None = None
    wrote: Sequence[str] = ()


class Attempt(Recorder):
    """One run of one task: what `self.save`, `self.input` and `self.track` work on."""

    needed_a_stream = False
    # A `run()` that yields tasks is paused while the scheduler runs them, if `may_pause` agrees.
    may_pause: Callable[[], bool] = bool
    wanted: list[Task] | None = None  # what it is paused for
    pauses = 0
    _steps: Any = None
    _earlier: Any = None  # the seconds so far, and the caches' counts at the start

    def __init__(self, task: Task, assignment: Assignment, instructions: Instructions) -> None:
        super().__init__()
        self.key, self.inputs, self._stream = assignment
        self.instructions = instructions
        self.echo, self.ignored = instructions.echo, instructions.ignored
        self.staged: dict[str, Staged] = {}
        self.written: dict[str, str] = {}  # the outputs that the task writes itself
        self._temporaries: list[str] = []
        self._saved_texts: list[str] = []
        self.task = handles.running_copy(task, self, instructions.flows)
        self._modules = instructions.modules
        if self.inputs.sources or handles.may_hold_objects(task):
            self._modules = self._modules.union(self._modules_given())

    def _modules_given(self) -> Iterator[str]:
        """The libraries of its inputs and parameters, whose methods it may call without naming them."""
        sources = list(self.inputs.sources)
        for source in sources:
            sources += source.members.sources if source.members else ()
            if source.record and source.record.annotations:
                yield from source.record.notes.get("modules", ())
            elif source.record and not source.record.code:  # external
                yield from ["pandas"] * (source.format not in ("json", "markdown", ""))
        for kind in set(map(type, self.task.param_kwargs.values())) - ATOMS:
            yield from () if is_user_class(kind) else third_party([kind.__module__.partition(".")[0]])

    def run(self) -> Outcome:
        given, started = self.instructions, time.perf_counter()
        misses = given.caches and [(cache, caches.misses(cache)) for cache in given.caches]
        if self._earlier:
            started, misses = started - self._earlier[0], self._earlier[1]
        try:
            try:
                if self._modules or given.goes_round_python or given.may_draw or given.generators:
                    self._watch_libraries()
                self._call() if given.timeout is None else self._call_within(given.timeout)
            finally:
                if self.streams:
                    self._stop_watching()
            seconds = time.perf_counter() - started
            if self.wanted is not None:
                self._earlier = (seconds, misses)
                return Outcome(seconds, None, None, "", None, {})
            digest, rows, listing, blob = self._store()
            notes = self._notes(misses, blob)
            return Outcome(
                seconds, digest, rows, listing, blob, notes, None, self.surely_wrote() if notes else ()
            )
        except (Exception, SystemExit) as error:
            self.wanted = None
            return failure(error, time.perf_counter() - started, self._notes(misses, None))
        finally:
            if self.wanted is None:
                handles.stop_running(self.task)  # frees inputs and outputs now, not at the next collection
                for path in self._temporaries:
                    Path(path).unlink(missing_ok=True)

    def answer(self, given: list[Outputs] | Exception) -> None:
        """For a paused task: the outputs that it goes on with at the next `run`, or why it can't go on."""
        self._given, self.wanted = given, None
        if isinstance(given, list):
            self.inputs.sources += given
            self._modules = self._modules.union(self._modules_given())

    def _watch_libraries(self) -> None:
        from oryxnb.tracking.native import NativeFiles

        given = self.instructions
        self._figures = figures.open_now()
        self.may_fetch = given.goes_round_python or not self._modules <= servers.HEARD
        if self.pictures is None and hasattr(self.task, "__oryx_is_a_cell__"):
            self.pictures = []
        self.streams = Streams(given.seeds, given.generators, lambda: self._stream, given.is_alone)
        if (self._modules or given.goes_round_python) and not self.native:
            with unseen():
                self.native = NativeFiles(self.task.task_family, given.shared_file)
            # A parameter that a function only passes upstream may name a server that it never meets.
            own = {k: v for k, v in self.task.param_kwargs.items() if k not in given.unseen_parameters}
            self.note_texts([*given.texts, *texts_in(own)])
        with unseen():
            for name in given.variables:
                self.variable(name)
        if given.client:
            self.unchecked.add("it talks to a server")
        if given.uses_the_shell:
            self.has_children = True
            self.unchecked.add(STARTS_A_PROGRAM)

    def _stop_watching(self) -> None:
        assert self.streams
        with unseen():
            if self.native and self.wanted is None:
                self.native.stop()
            figures.note_opened(self._figures)
            if self.pictures is not None and self.instructions.is_alone:
                with suppress(Exception):  # a figure that can't be drawn is no fault of the result's
                    self.pictures += figures.pictures_since(self._figures)
            drawn = self.streams.finish()
            self.reads |= drawn
            self.needed_a_stream = self.streams.needed_a_stream(drawn)
            if "duckdb" in self._modules and "duckdb" in sys.modules and duck.default_connection_has_state():
                self.reads["value:duckdb"] = opaque.state_of("duckdb", None)

    def _call(self) -> None:
        thread = threading.get_ident()
        outer = active.get(thread, self)
        active[thread] = self
        try:
            for path in self.instructions.files:
                self.source(path)
            for path in self.instructions.databases:
                self.database(path)
            returned = self._steps or type(self.task).run(self.task)
            if type(returned) is GeneratorType:
                self._serve(returned)
                returned = None
            elif type(returned) is CoroutineType:
                returned = self._await(returned)
            self._returned = returned is not None
        finally:
            if outer is self:
                del active[thread]
            else:
                active[thread] = outer

    def _await(self, coroutine: Any) -> Any:
        """On a thread of its own, since a kernel's thread already has an event loop."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        notebooks = settings.read_for_this_thread()

        def wait() -> Any:
            settings.write_for_this_thread(notebooks)
            active[threading.get_ident()] = self
            try:
                return asyncio.run(coroutine)
            finally:
                del active[threading.get_ident()]

        pool = ThreadPoolExecutor(1, "oryx-async")
        try:
            return pool.submit(contextvars.copy_context().run, wait).result()
        finally:
            pool.shutdown(wait=False)

    def _serve(self, steps: GeneratorType[Any, Any, Any]) -> None:
        """A `run()` may yield tasks that it finds it needs, and gets their outputs back."""

        def finished(task: Any) -> Any:
            handles.run_by_itself(task)
            return task.output()

        reply = None
        if self._steps and isinstance(self._given, Exception):
            steps.close()
            raise self._given
        if self._steps:
            reply = fill(self._shape, self._given, Outputs.targets)  # type: ignore[arg-type]
        with suppress(StopIteration):
            while True:
                tasks: list[Task] = []
                self._shape: Any = gather(steps.send(reply), tasks, self.task)
                with unseen():
                    # What it has done to globals or generators can't be set aside, so then they run here.
                    if (not self.streams or self.streams.is_unused()) and self.may_pause():
                        self._steps, self.wanted, self.pauses = steps, tasks, self.pauses + 1
                        return
                reply = fill(self._shape, tasks, finished)

    def _call_within(self, timeout: float) -> None:
        raised: list[BaseException] = []

        notebooks = settings.read_for_this_thread()

        def call() -> None:
            try:
                settings.write_for_this_thread(notebooks)
                self._call()
            except BaseException as error:
                raised.append(error)

        thread = threading.Thread(
            target=contextvars.copy_context().run, args=[call], name="oryx-timed", daemon=True
        )
        thread.start()
        try:
            deadline = time.monotonic() + timeout - (self._earlier[0] if self._earlier else 0)
            while thread.is_alive() and time.monotonic() < deadline:
                thread.join(min(timeout, 0.05))  # in short waits, so that Cancel gets through
        finally:
            if overdue := thread.is_alive():
                self.echo = False
                interrupt(thread.ident)
        if overdue:
            raise timeout_error(timeout)
        if raised:
            raise raised[0]

    def save(self, data: Any, from_list: bool, options: dict[str, Any]) -> None:
        names, format = self.instructions.outputs, self.instructions.format
        if names == ("data",) and format != "sheets":
            self.stage("data", data, format, options)
            return
        for name, value in name_outputs(self.task, names, format, data, from_list).items():
            self.stage(name, value, format, options)

    def stage(self, name: str, value: Any, format: str, options: dict[str, Any]) -> None:
        in_memory = self.instructions.in_memory
        with unseen():
            self.staged[name] = staged(
                self.task, value, format, options, in_memory, None if in_memory else self._scratch
            )
            if self.has_files or self.instructions.names_project:
                self._saved_texts += texts_in(value)

    def file_for(self, name: str | None) -> Path:
        name = WORKBOOK if self.instructions.format == "sheets" else name or self.instructions.outputs[0]
        if name not in self.written:
            with unseen():
                self.written[name] = self._scratch(f".{FORMATS[self._file_format].extension}")
            self.wrote(self.written[name])
        return Path(self.written[name])

    def _scratch(self, suffix: str = "") -> str:
        self._temporaries.append(self.instructions.storage.temporary(suffix))
        return self._temporaries[-1]

    @property
    def _file_format(self) -> str:
        return "parquet" if self.instructions.format == "auto" else self.instructions.format

    def outputs(self) -> Outputs:
        return OwnOutputs(self)

    def track(self, things: tuple[Any, ...], caller: FrameType) -> None:
        paths = [
            each
            for each in things
            if isinstance(each, os.PathLike) or (isinstance(each, str) and _is_path(each))
        ]
        for path in paths:
            self.source(os.fspath(path))
        if len(paths) < len(things):
            key, obstacle = self.instructions.probes.get(
                (caller.f_code.co_filename, caller.f_lineno), ("", "its source")
            )
            if obstacle:
                raise OryxError(
                    "self.track(...) is asked again before each run, without running the task, so it "
                    f"can't depend on {obstacle}. Give it a path, or an expression of parameters, globals "
                    "and helpers."
                )
            with unseen():
                self.reads[f"tracked:{key}"] = answer_digest(things)

    def _store(self) -> tuple[str, int | None, str, bytes | None]:
        staged, task = self.staged, self.task
        for name, path in self.written.items():
            if os.path.isfile(path):
                staged[name] = formats.stage_file(path, self._file_format)
        for name in (WORKBOOK,) if self.instructions.format == "sheets" else self.instructions.outputs:
            if name not in staged and (self._returned or self.written or name not in ("data", WORKBOOK)):
                what = "its output" if name in ("data", WORKBOOK) else repr(name)
                hint = (
                    "Pass the value to self.save(...) instead of returning it"
                    if self._returned
                    else "End it with self.save(...)"
                )
                raise OryxError(f"{task.task_family}.run() finished without saving {what}. {hint}.")
        first = staged.get(self.instructions.outputs[0]) or staged.get(WORKBOOK)
        return (
            # With no output, what it did is unknown, so it never counts as having come out the same.
            digest_of(staged) if first else os.urandom(16).hex(),
            first.rows if first else None,
            *self.instructions.storage.put_or_hold(
                self.key, staged, float("inf") if self.instructions.in_memory else INLINE_BYTES
            ),
        )

    def _notes(self, misses: list[tuple[Any, int]], blob: bytes | None) -> dict[str, Any]:
        notes: dict[str, Any] = {"log": printing.joined(self.printed)} if self.printed else {}
        if self.pictures:
            notes["pictures"] = self.pictures
        for each in self.staged.values():
            if each.holds_code:
                notes["holds code"] = True
            if each.names or each.modules:
                notes["names"] = sorted({*notes.get("names", ()), *each.names})
                notes["modules"] = sorted({*notes.get("modules", ()), *each.modules})
        given, reads = self.instructions, self.reads
        for path in local_files() if given.imports_by_name else ():
            self.source(path)
        if self.variables_before:
            with unseen():
                for name in self.variables_before:
                    reads.pop(f"variable:{name}", None)
                reads |= variables.note(self.key, self.variables_before)
        if self.has_files or reads or self.unchecked or misses or given.names_project or "modules" in notes:
            with unseen():
                project = os.getcwd()
                self.reads_times, self.writes_files = given.reads_times, given.writes_files
                self.takes_absence = given.takes_absence
                self.finish(project, self._saved_texts)
                if (
                    any(read.startswith("remote:") for read in reads)
                    and self._modules <= {"pandas"}
                    and not given.may_connect
                ):
                    self.unchecked = set()  # all that it fetched is a file whose version can be asked for
                reads |= {f"unchecked:{what}": "" for what in sorted(self.unchecked)}
                inside = project + os.sep
                if os.fsencode(inside) in (blob or b"") or inside in "\n".join(self._saved_texts):
                    reads["project:"] = state_of("project:")
                caches.share_reads(misses, reads)
                if versions := installed().versions_behind(self._modules.union(notes.get("modules", ()))):
                    reads["libraries:"] = versions
            notes["reads"] = reads
        return notes


def failure(error: BaseException, seconds: float, notes: dict[str, Any]) -> Outcome:
    text, summary = describe(error)
    return Outcome(seconds, None, None, "[]", b"", {**notes, "error": text, "summary": summary}, error)


def timeout_error(timeout: float) -> TaskTimeoutError:
    return TaskTimeoutError(
        f"it ran past its timeout of {timeout:g} s. Raise `timeout` on the task, or make it quicker."
    )


def _is_path(text: str) -> bool:
    with unseen():
        return os.path.exists(text) or (
            "*" in text and bool(state_of(f"pattern:{text}") != digest_text("[]"))
        )
