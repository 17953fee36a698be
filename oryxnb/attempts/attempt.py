"""Running one task's body, here or in a worker."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from types import CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from oryxnb.attempts import interrupts
from oryxnb.attempts.failures import TaskTimeoutError, describe
from oryxnb.attempts.instructions import Instructions
from oryxnb.attempts.notes import notes_of
from oryxnb.attempts.saving import Saver
from oryxnb.attempts.threads import awaited, ends_within
from oryxnb.errors import OryxError
from oryxnb.fingerprint.distributions import third_party
from oryxnb.fingerprint.files import state_of
from oryxnb.fingerprint.origins import is_user_class
from oryxnb.fingerprint.probes import answer_digest
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.values import digest_text
from oryxnb.store.storage import folder_of
from oryxnb.tasks import Task, handles, mistaken
from oryxnb.tasks.base import gather
from oryxnb.tasks.loading import Inputs, Outputs, fill
from oryxnb.tracking import caches, duck, figures, opaque, servers
from oryxnb.tracking.recorder import STARTS_A_PROGRAM, Recorder, active, unseen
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
    """One run of one task: what `self.input` and `self.track` work on."""

    needed_a_stream = False
    # A `run()` that yields tasks is paused while the scheduler runs them, if `may_pause` agrees.
    may_pause: Callable[[], bool] = bool
    wanted: list[Task] | None = None  # what it is paused for
    pauses = 0
    used_tasks = False  # it asked another for its output or its status
    not_counted: Sequence[float] = ()  # the seconds that a worker has spent on imports meanwhile
    _steps: Any = None
    _earlier: Any = None  # the seconds so far, and the caches' counts at the start

    def __init__(self, task: Task, assignment: Assignment, instructions: Instructions) -> None:
        super().__init__()
        self.key, self.inputs, self._stream = assignment
        self.instructions = instructions
        self.echo, self.ignored = instructions.echo, instructions.ignored
        self.task = handles.running_copy(task, self, instructions.flows)
        self.saver = Saver(self.task, self.key, instructions, self)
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
        stop = interrupts.raised.last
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
            if (
                last := interrupts.raised.last
            ) and last is not stop:  # the task caught it, and may have cut its work short
                self.wanted = None
                raise type(last)
            seconds = time.perf_counter() - started - sum(self.not_counted)
            if self.wanted is not None:
                self._earlier = (seconds, misses)
                return Outcome(seconds, None, None, "", None, {})
            if swept := self._stored_file_read():
                raise OryxError(swept)
            digest, rows, listing, blob = self.saver.store(self._returned)
            notes = notes_of(self, self.saver, self._modules, misses, blob)
            return Outcome(
                seconds, digest, rows, listing, blob, notes, None, self.surely_wrote() if notes else ()
            )
        except (Exception, SystemExit) as error:
            self.wanted = None
            if (swept := self._stored_file_read()) and swept != str(error):
                error.add_note(swept)
            if hint := mistaken.hint_for(error, self.task):
                error.add_note(hint)
            seconds = time.perf_counter() - started - sum(self.not_counted)
            return failure(error, seconds, notes_of(self, self.saver, self._modules, misses, None))
        finally:
            if self.wanted is None:
                handles.stop_running(self.task)  # frees inputs and outputs now, not at the next collection
                self.saver.clean_up()
                del self.saver  # which leads back here

    def _stored_file_read(self) -> str:
        if not self.has_files:
            return ""
        with unseen():
            own = os.path.join(self.instructions.storage.location.outputs, folder_of(self.key), "")
            # An earlier output that it was given as a parameter is meant, as for a warm start.
            is_given = any(folder_of(self.key) in text for text in texts_in(self.task.param_kwargs))
            swept = self.swept_up(self.saver.texts, "" if is_given else own)
        return swept and f"It {swept}"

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
            self.native.given = [*given.texts, *texts_in(own)]
            self.note_texts(self.native.given)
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
            figures.close_loaded(self._figures)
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
                returned = awaited(returned, self)
            self._returned = returned is not None
        finally:
            if outer is self:
                del active[thread]
            else:
                active[thread] = outer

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
        if not ends_within(timeout - (self._earlier[0] if self._earlier else 0), self._call, self._go_quiet):
            raise timeout_error(timeout)

    def _go_quiet(self) -> None:
        self.echo = False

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
