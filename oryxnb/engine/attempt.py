"""Running one task's body, here or in a worker, and storing what it saves."""

from __future__ import annotations

import contextvars
import copy
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from oryxnb.engine import capture
from oryxnb.engine.failures import TaskTimeoutError, describe
from oryxnb.engine.interrupts import interrupt
from oryxnb.engine.saving import OwnOutputs, name_outputs, staged
from oryxnb.errors import OryxError
from oryxnb.fingerprint import memos, seeds
from oryxnb.fingerprint.files import paths_among, state_of
from oryxnb.fingerprint.probes import answer_digest
from oryxnb.fingerprint.recorder import Habits, Recorder, active, unseen
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import formats
from oryxnb.store.formats import FORMATS, Staged
from oryxnb.store.shelf import INLINE_BYTES, Shelf
from oryxnb.store.target import WORKBOOK
from oryxnb.tasks import Task
from oryxnb.tasks.base import gather
from oryxnb.tasks.loading import Inputs, Outputs, fill


class Recipe(NamedTuple):
    """What is the same for every instance of a class in one run."""

    outputs: tuple[str, ...]
    habits: Habits
    probes: dict[tuple[str, int], tuple[str, str | None]]  # by place: a `track` call's key, and its obstacle
    files: tuple[tuple[str, ...], ...]  # behind connections and lazy frames that it reaches
    guesses: (
        tuple[str, ...] | None
    )  # if it reads in ways that can't be seen, the texts that may name its files
    memos: list[memos.Memo]
    names_project: bool
    timeout: float | None
    echo: bool
    flows: Any
    shelf: Shelf


class Outcome(NamedTuple):
    seconds: float
    digest: str | None
    rows: int | None
    listing: str
    blob: bytes | None
    notes: dict[str, Any]
    error: BaseException | None = None


class Attempt(Recorder):
    """One run of one task: what `self.save`, `self.input` and `self.track` work on."""

    def __init__(self, task: Task, inputs: Inputs, recipe: Recipe) -> None:
        super().__init__(recipe.habits)
        self.inputs, self.recipe, self.echo = inputs, recipe, recipe.echo
        self.staged: dict[str, Staged] = {}
        self.written: dict[str, str] = {}  # the outputs that the task writes itself
        self._temporaries: list[str] = []
        self.task = object.__new__(type(task))  # a copy, so that what run() sets stays out of the plan
        vars(self.task).update(vars(task), _attempt=self)
        if recipe.flows is not None:
            self.task.flows = recipe.flows
        if task._objects:
            self.task.param_kwargs = {name: _copied(value) for name, value in task.param_kwargs.items()}
            self.task._take(self.task.param_kwargs)

    def run(self) -> Outcome:
        recipe, started = self.recipe, time.perf_counter()
        counts = [(memo, memo.size(), memo.hits()) for memo in recipe.memos if memos.filling_of(memo)]
        try:
            self._call() if recipe.timeout is None else self._call_within(recipe.timeout)
            seconds = time.perf_counter() - started
            digest, rows, listing, blob = self._store()
            return Outcome(seconds, digest, rows, listing, blob, self._notes(counts, blob))
        except (Exception, SystemExit) as error:
            return failure(error, time.perf_counter() - started, self._notes(counts, None))
        finally:
            self.task._attempt = None  # frees inputs and outputs now, not at the next collection
            for path in self._temporaries:
                Path(path).unlink(missing_ok=True)

    def _call(self) -> None:
        thread = threading.get_ident()
        outer = active.get(thread, self)
        active[thread] = self
        try:
            for kind, path in self.recipe.files:
                self.source(path) if kind == "source" else self.database(path)
            if self.recipe.guesses is not None:
                self._guess_files(self.recipe.guesses)
            drawn = seeds.positions() if self.habits.may_draw or seeds.given else None
            returned = type(self.task).run(self.task)
            if type(returned) is GeneratorType:
                self._serve(returned)
                returned = None
            elif type(returned) is CoroutineType:
                returned = self._await(returned)
            self._returned = returned is not None
            for module, position in seeds.positions().items() if drawn else ():
                if position != drawn.get(module, position) and module not in self.seeded:  # type: ignore[union-attr]
                    self.reads[f"seed:{module}"] = state_of(f"seed:{module}")
        finally:
            if outer is self:
                del active[thread]
            else:
                active[thread] = outer

    def _guess_files(self, texts: tuple[str, ...]) -> None:
        for text in {*texts, *paths_among(self.task.param_kwargs.values())}:
            with unseen():
                is_file = os.path.isfile(text)
            if is_file:
                self.look("file", text)
                self.wrote(text, replaces=False)  # it may be writing it instead

    def _await(self, coroutine: Any) -> Any:
        """On a thread of its own, since a kernel's thread already has an event loop."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        def wait() -> Any:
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
            task._workflow().run()
            return task.output()

        with suppress(StopIteration):
            wanted = next(steps)
            while True:
                tasks: list[Task] = []
                wanted = steps.send(fill(gather(wanted, tasks, self.task), tasks, finished))

    def _call_within(self, timeout: float) -> None:
        raised: list[BaseException] = []

        def call() -> None:
            try:
                self._call()
            except BaseException as error:
                raised.append(error)

        thread = threading.Thread(
            target=contextvars.copy_context().run, args=[call], name="oryx-timed", daemon=True
        )
        thread.start()
        try:
            deadline = time.monotonic() + timeout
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
        names, format = self.recipe.outputs, self.task._format
        assert format
        if names == ("data",) and format != "sheets":
            self.stage("data", data, format, options)
            return
        for name, value in name_outputs(self.task, names, data, from_list).items():
            self.stage(name, value, format, options)

    def stage(self, name: str, value: Any, format: str, options: dict[str, Any]) -> None:
        with unseen():
            self.staged[name] = staged(
                self.task, value, format, options, None if self.task._in_memory else self._scratch
            )

    def file_for(self, name: str | None) -> Path:
        name = WORKBOOK if self.task._format == "sheets" else name or self.recipe.outputs[0]
        if name not in self.written:
            with unseen():
                self.written[name] = self._scratch(f".{FORMATS[self._file_format].extension}")
            self.wrote(self.written[name])
        return Path(self.written[name])

    def _scratch(self, suffix: str = "") -> str:
        self._temporaries.append(self.recipe.shelf.temporary(suffix))
        return self._temporaries[-1]

    @property
    def _file_format(self) -> str:
        return "parquet" if self.task._format == "auto" else str(self.task._format)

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
            key, obstacle = self.recipe.probes.get(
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
        for name in (WORKBOOK,) if task._format == "sheets" else self.recipe.outputs:
            if name not in staged:
                what = "its output" if name in ("data", WORKBOOK) else repr(name)
                hint = (
                    "Pass the value to self.save(...) instead of returning it"
                    if self._returned
                    else "End it with self.save(...)"
                )
                raise OryxError(f"{task.task_family}.run() finished without saving {what}. {hint}.")
        first = staged.get(self.recipe.outputs[0]) or staged[WORKBOOK]
        digest = first.digest + first.format
        if len(staged) > 1 or "data" not in staged:
            digest = digest_text(
                repr([(name, each.format, each.digest) for name, each in sorted(staged.items())])
            )
        return (
            digest,
            first.rows,
            *self.recipe.shelf.put_or_hold(
                task._id, staged, float("inf") if task._in_memory else INLINE_BYTES
            ),
        )

    def _notes(self, counts: list[tuple[memos.Memo, int, int | None]], blob: bytes | None) -> dict[str, Any]:
        notes: dict[str, Any] = {}
        if self.has_looked or self.reads or counts or self.recipe.names_project:
            with unseen():
                project = os.getcwd()
                notes["reads"] = reads = self.finish(project, blob or b"")
                if blob and os.fsencode(project) + os.sep.encode() in blob:
                    reads["project:"] = state_of("project:")
                for count in counts:
                    memos.share_reads(*count, reads)
        if self.printed:
            notes["log"] = capture.joined(self.printed)
        if self.untracked:
            notes["untracked"] = sorted(self.untracked)
        for each in self.staged.values():
            if each.names:
                notes["names"] = sorted({*notes.get("names", ()), *each.names})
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


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError):  # a connection, say
        return value
