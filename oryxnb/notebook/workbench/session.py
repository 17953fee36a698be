"""Ties the open widgets to the notebook's cells and to the engine's events.

Events are only queued on a run's thread. One thread of ours draws them, a few times a second, and rests in
proportion to what that cost. It makes a new plan only between cells, when no value is changing under it.
"""

from __future__ import annotations

import atexit
import logging
import sys
import threading
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from oryxnb.engine import events
from oryxnb.engine.logs import unfinished_logs
from oryxnb.fingerprint import settings
from oryxnb.notebook.workbench import preload, strays
from oryxnb.notebook.workbench.progress import Progress
from oryxnb.tracking import cells
from oryxnb.workflow import waits

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

    from oryxnb.notebook.workbench.bench import Workbench
    from oryxnb.workflow.runs import Run

_FRAME_SECONDS = 0.1
_REST_FOR_EACH_SECOND = 40  # of drawing: a run keeps 97% of the interpreter
_LONGEST_REST = 4.0
_PAUSE_SECONDS = 0.3  # a shorter gap between cells is part of a Run All, which no chore should slow
_CELL_WAITS_SECONDS = 0.02  # a refresh that takes longer is made after the cell has ended
_WATCH_SECONDS = 0.5  # between looks at the files behind the open graphs
_CANCEL = "oryxnb_cancel"

_sessions: dict[InteractiveShell, Session] = {}


def session_of(shell: InteractiveShell) -> Session:
    if shell not in _sessions:
        _sessions[shell] = Session(shell)
    return _sessions[shell]


def end_session(shell: InteractiveShell) -> None:
    if session := _sessions.pop(shell, None):
        session.end()


class Session:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.has_browser = hasattr(shell, "kernel")
        self.cell_id: str | None = None
        self.benches: list[Workbench] = []
        self.runs: dict[Run, Progress] = {}
        self.lock = threading.RLock()  # held while widgets are changed
        self._bars: dict[Run, waits.CellBar] = {}
        self._cell_bar: waits.CellBar | None = None
        self._hooked: Any = None  # the kernel's publisher, once a bar has been made
        self._queue: deque[Any] = deque()
        self._wake, self._hurry = threading.Event(), threading.Event()
        self._touches_values = True  # the running cell may change one in place
        self._settings: Any = None  # the libraries', as the notebook's own thread has them
        self._depth = 0  # `%run` and `%%capture` run cells inside cells
        self._ended = False
        self.chores = list(preload.FOR_THE_GRAPH) if self.has_browser else []
        self._later_chores = preload.FOR_TABLES if self.has_browser else ()
        self.in_cell, self._idle_since = True, 0.0
        self._unsubscribe = events.subscribe(self._hear)
        if self.has_browser:
            waits.screens.append(self._bar)
        self._control = getattr(getattr(shell, "kernel", None), "control_handlers", {})
        self.hears_control = bool(self._control)
        self._control[_CANCEL] = self._cancel
        atexit.register(self._at_exit)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        threading.Thread(target=self._keep_drawing, name="oryxnb-views", daemon=True).start()

    def _at_exit(self) -> None:
        """IPython is about to empty the namespace. A running task then fails, through no fault of its own."""
        self._ended = True

    def end(self) -> None:
        atexit.unregister(self._at_exit)
        self._unsubscribe()
        del self._control[_CANCEL]
        if self.has_browser:
            waits.screens.remove(self._bar)
        if self._hooked:
            self._hooked.unregister_hook(self._note_clearing)
        self.shell.events.unregister("pre_run_cell", self._before_cell)
        self.shell.events.unregister("post_run_cell", self._after_cell)
        for bench in self.benches[:]:
            bench.close()
        self._ended = True
        self._wake.set()

    def _cancel(self, stream: Any, identity: Any, message: dict[str, Any]) -> None:
        """On the kernel's control thread, which is free while a cell runs."""
        for bench in self.benches[:]:
            if bench.widget.still == message["content"].get("bench"):
                bench.actions.cancel()
        self._hurry.set()
        threading.Timer(2 * _FRAME_SECONDS, self._say_still_busy).start()

    def _say_still_busy(self) -> None:
        """The kernel reports itself idle after any control message, even in the middle of a cell."""
        kernel: Any = self.shell.kernel  # type: ignore[attr-defined]
        with self.lock:
            if self.in_cell:
                kernel.session.send(kernel.iopub_socket, "status", {"execution_state": "busy"})

    def _before_cell(self, info: ExecutionInfo) -> None:
        with self.lock:
            self._depth += 1
            if self._depth > 1:
                return
            source, self.cell_id = info.raw_cell or "", getattr(info, "cell_id", None)
            for bench in [each for each in self.benches if self.cell_id and each.cell_id == self.cell_id]:
                bench.close()  # running a cell again clears its output
            self._touches_values = not self.benches or cells.may_change_in_place(
                self.shell.transform_cell(source)
            )
            self.in_cell = True

    def _after_cell(self, result: Any) -> None:
        with self.lock:
            self._depth = max(0, self._depth - 1)
            if self._depth:
                return
            self.in_cell, self._cell_bar, self._idle_since = False, None, time.monotonic()
            self._settings = settings.read_for_this_thread()
            self.catch_up()
            if "pandas" in sys.modules:
                self.chores, self._later_chores = [*self.chores, *self._later_chores], ()
            if self.chores:
                self._wake.set()
            for bench in self._awake():
                bench.board.expire(thoroughly=self._touches_values)
                if bench.views and bench.board.seconds_to_refresh() > _CELL_WAITS_SECONDS:
                    self._wake.set()
                else:
                    bench.refresh()
            if self.runs:
                self._hurry.set()

    def _bar(self) -> waits.CellBar | None:
        publisher = self.shell.display_pub
        if not self.in_cell or not hasattr(publisher, "register_hook"):  # it has none under %%capture
            return None
        if self._hooked is None:
            self._hooked = publisher
            publisher.register_hook(self._note_clearing)
        self._cell_bar = self._cell_bar or waits.CellBar()
        return self._cell_bar

    def _note_clearing(self, message: dict[str, Any]) -> dict[str, Any]:
        if message["msg_type"] == "clear_output":
            self._cell_bar = None
        return message

    def _awake(self) -> list[Workbench]:
        return [bench for bench in self.benches if not bench.asleep]

    def _hear(self, event: events.Event) -> None:
        if type(event) is events.TaskChanged:
            if event.run.background and event.status != "running":
                log = unfinished_logs(event.run.plan.location).get(event.node.id)
                made = event.record.created_ns if event.record else 0
                strays.file_under(event.node.id, log.cancelled_ns if log else made)
            self._queue.append(event)
            return
        if type(event) is events.RunStarted:
            run = event.run
            if run.background:
                strays.catch(self.shell)
            elif self.has_browser and not run.nested and run.thread is threading.main_thread():
                self._bars[run] = self._bar() or waits.CellBar()
            self.runs[run] = Progress(run)
        self._queue.append(event)
        self._wake.set()
        if type(event) is events.RunFinished:
            if (
                event.run.background or event.run.result.seconds > 1
            ):  # a loop of short runs is drawn at leisure
                self._hurry.set()
            if bar := self._bars.pop(event.run, None):
                bar.clear()

    def catch_up(self) -> None:
        """Pass on the events that have been queued."""
        heard = [self._queue.popleft() for _ in range(len(self._queue))]
        for event in heard:
            if type(event) is events.TaskChanged and (progress := self.runs.get(event.run)):
                progress.hear(event)
            elif type(event) is events.RunFinished:
                self.runs.pop(event.run, None)
        for bench in self._awake() if heard else ():
            bench.hear(heard)

    def _keep_drawing(self) -> None:
        rest = _FRAME_SECONDS
        while self._wait_for_news():
            self._hurry.wait(rest)
            self._hurry.clear()
            self._wake.clear()
            began = time.thread_time()
            try:
                with self.lock:
                    if not self._ended:
                        self._draw()
            except Exception:  # this thread must outlive a view that fails
                logging.getLogger("oryxnb").exception("A view could not be drawn.")
            rest = _FRAME_SECONDS
            if self.runs:
                rest = min(max(rest, (time.thread_time() - began) * _REST_FOR_EACH_SECOND), _LONGEST_REST)
                self._wake.set()

    def _wait_for_news(self) -> bool:
        """Until there is something to draw. False once the session has ended."""
        rest = _WATCH_SECONDS
        while not self._ended and not self._wake.wait(rest):  # `end`'s wake may have been cleared
            began = time.perf_counter()
            for bench in self._awake() if not self.in_cell else ():
                if bench.views and (watch := bench.board.watch) and watch.has_changed():
                    with self.lock:
                        bench.board.expire(thoroughly=False)
                    self._wake.set()
            rest = max(
                _WATCH_SECONDS, min((time.perf_counter() - began) * _REST_FOR_EACH_SECOND, _LONGEST_REST)
            )
        return not self._ended

    def _draw(self) -> None:
        if self._settings:
            settings.write_for_this_thread(self._settings)
        self.catch_up()
        for run, bar in list(self._bars.items()):
            with bar.lock:  # or it might be drawn again just after the run has cleared it
                progress = self.runs.get(run)
                if progress and run in self._bars and progress.elapsed > waits.QUIET_SECONDS:
                    bar.draw(progress.text(), progress.share)
        for bench in self._awake():
            if bench.board.expired and not self.in_cell:
                bench.refresh()
            else:
                bench.draw()
        if self.chores and not (self.in_cell or self.runs):
            self._wake.set()
            if time.monotonic() - self._idle_since > _PAUSE_SECONDS:
                self.chores.pop(0)()
