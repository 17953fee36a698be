"""Stands between IPython and the cells that the user runs."""

from __future__ import annotations

import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionResult

from oryxnb.cells.ambient import Setups, open_figures
from oryxnb.cells.cache import CellCache
from oryxnb.cells.cell import Cell
from oryxnb.cells.following import Notebook
from oryxnb.cells.mending import Mender, StaleCellError
from oryxnb.cells.reach import reached_by
from oryxnb.cells.reading import reading_of
from oryxnb.cells.surroundings import RESULT
from oryxnb.cells.wiring import Wiring
from oryxnb.engine import events
from oryxnb.kernel import kernel
from oryxnb.notebook.cell_runs import CellRun, NotStored, say
from oryxnb.notebook.workbench.session import session_of
from oryxnb.tasks.spec import forget_specs
from oryxnb.tracking.recorder import heard, unseen
from oryxnb.tracking.reloading import reload_edited
from oryxnb.tracking.shell import Output, Tape, intercept, play
from oryxnb.workflow.followed import Followed

if TYPE_CHECKING:
    from oryxnb.notebook.late_outputs import LateOutputs

_runners: dict[Any, Runner] = {}
_EARLIER_OUTPUT = re.compile(r"_{1,3}|_\d+|Out")


def runner_of(shell: Any) -> Runner:
    if shell not in _runners:
        _runners[shell] = Runner(shell)
    return _runners[shell]


def end_runner(shell: Any) -> None:
    if runner := _runners.pop(shell, None):
        runner.end()


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


class Runner:
    def __init__(self, shell: Any) -> None:
        self.shell, namespace = shell, shell.user_ns
        path = namespace.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        path = path and (path if os.path.isabs(path) else os.path.abspath(os.path.basename(path)))
        self.notebook = Notebook(namespace, shell.user_ns_hidden, path)
        self.cache, self.setups = CellCache(), Setups()
        self.parents: dict[str, Any] = {}  # by a cell's id, the request that its output belongs to
        self._late: dict[str, LateOutputs] = {}
        self._coming: Any = None
        self._run: CellRun | None = None
        self._nested = 0  # `%run` and `%%capture` run cells inside cells
        self._unfollowed = len(namespace.get("_ih", ()))  # the cells so far, and the one that is loading us
        self.run_nodes = shell.run_ast_nodes
        self._undo = intercept(shell, self._run_nodes)
        self.mender = Mender(self.notebook, self)
        kernel[Followed].append(self.mender)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def end(self) -> None:
        if self._run:
            self._finish(None)
        self._undo()
        kernel[Followed][:] = [each for each in kernel[Followed] if each is not self.mender]
        self.shell.events.unregister("pre_run_cell", self._before_cell)
        self.shell.events.unregister("post_run_cell", self._after_cell)

    def _before_cell(self, info: Any) -> None:
        self._nested += bool(self.notebook.running)
        self._coming = None if self.notebook.running else info

    def _run_nodes(self, original: Any, nodes: Any, filename: str, **options: Any) -> Any:
        info, self._coming = self._coming, None
        if info is None:
            return original(nodes, filename, **options)
        try:
            self._run = self._begin(info, options.get("result"))
        except Exception:  # from the user's objects, as they are looked at
            logging.getLogger("oryxnb").debug("A cell could not be followed.", exc_info=True)
            return original(nodes, filename, **options)
        return self._run.run(original, nodes, filename, **options)

    def _begin(self, info: Any, result: Any) -> CellRun:
        shell, notebook = self.shell, self.notebook
        for code in notebook.namespace.get("_ih", [])[: self._unfollowed]:
            reading = reading_of(code)
            self.setups.note(reading, notebook.namespace, [look for _, look in reached_by(notebook, reading)])
        self._unfollowed = 0
        code = getattr(info, "transformed_cell", None) or shell.transform_cell(info.raw_cell)
        number = result.execution_count if result and info.store_history else None
        cell = notebook.cell(getattr(info, "cell_id", None), info.raw_cell, code, number)
        if hasattr(shell, "kernel"):
            parent = shell.kernel.get_parent()
            notebook.delete({*(parent.get("metadata") or {}).get("deletedCells", ())} - {cell.id})
            if cell.has_id:
                self.parents[cell.id] = parent
        return self._start(cell)

    def _start(self, cell: Cell) -> CellRun:
        outer, self.notebook.running = self.notebook.running, cell  # what it reaches depends on its place
        try:
            return CellRun(self.shell, self.notebook, self.cache, self.setups, cell)
        except BaseException:
            self.notebook.running = outer
            raise

    def _after_cell(self, result: Any) -> None:
        self._coming = None
        if result and not (result.info.raw_cell or "").strip():
            return  # no event came before it
        if self._nested:
            self._nested -= 1
        elif self._run:
            self._finish(
                (result.error_in_exec or result.error_before_exec) if result else KeyboardInterrupt(),
                result.result if result else None,
            )

    def say(self, text: str) -> None:
        if self.notebook.running:
            say(self.shell, text)

    def reload_modules(self) -> None:
        """Restart & Run All would import the edited files. Code that is running keeps the old ones."""
        is_main = threading.current_thread() is threading.main_thread()
        if not events.runs() and (is_main or not self.notebook.running):
            with unseen():
                names = {name for cell in self.notebook.cells.values() for name in cell.reads}
                if reload_edited([self.notebook.namespace], names):
                    forget_specs()

    def rerun(self, cell: Cell, may_run: bool, may_restore: bool) -> bool:
        """Run a cell that the user did not just send, and show its output in its own place."""
        with self._with_the_result_above(cell):
            return self._rerun(cell, may_run, may_restore)

    @contextmanager
    def _with_the_result_above(self, cell: Cell) -> Iterator[None]:
        notebook = self.notebook
        source = Wiring(notebook).providers[cell][RESULT] if RESULT in cell.reads else None
        if not (source and source.result and notebook.is_the_shells("_")):
            if RESULT in cell.reads:
                raise StaleCellError(f"Run {cell.name} yourself: it is out of date, and uses `_`.")
            yield
            return
        last, held = notebook.last_result, notebook.namespace["_"]
        notebook.last_result = source
        self.shell.push({"_": source.result[1]}, interactive=False)
        try:
            yield
        finally:
            notebook.last_result = last
            self.shell.push({"_": held}, interactive=False)

    def _rerun(self, cell: Cell, may_run: bool, may_restore: bool) -> bool:
        shell, notebook = self.shell, self.notebook
        reading = reading_of(cell.code)
        followed = {"_"} if RESULT in cell.reads else set()
        history = filter(
            notebook.is_the_shells, filter(_EARLIER_OUTPUT.fullmatch, sorted(reading.reads - followed))
        )
        if used := "await" if reading.awaits else next(history, ""):
            raise StaleCellError(f"Run {cell.name} yourself: it is out of date, and uses `{used}`.")
        outer, had_figures = (notebook.running, notebook.ran_tasks), open_figures()
        run = self._start(cell)
        run.may_run, run.may_restore = may_run, may_restore
        filename = shell.compile.cache(cell.code, cell.number or 0, raw_code=cell.source)
        nodes = shell.transform_ast(shell.compile.ast_parse(cell.code, filename)).body
        is_quiet = shell.displayhook.semicolon_at_end_of_expression(cell.code)
        result, tape = ExecutionResult(None), Tape(shell, mute=True)
        options = {"interactivity": "none" if is_quiet else "last_expr", "compiler": shell.compile}
        try:
            with heard(), shell.builtin_trap, shell.display_trap:
                with suppress(StopIteration):  # with no `await`, it ends in one step
                    run.run(self.run_nodes, nodes, filename, result=result, **options).send(None)
                if not had_figures and (inline := sys.modules.get("matplotlib_inline.backend_inline")):
                    inline.flush_figures()
                run.finish(result.error_in_exec or result.error_before_exec, tape.value)
        except NotStored:
            return False
        except BaseException as error:
            run.finish(error)
            raise
        finally:
            tape.stop()
            notebook.running, notebook.ran_tasks = outer
        self._show_in_place(cell, tape.outputs)
        for bench in session_of(shell).benches:
            bench.board.expire(thoroughly=True)
        if isinstance(result.error_in_exec, KeyboardInterrupt):
            raise KeyboardInterrupt
        return True

    def _show_in_place(self, cell: Cell, outputs: list[Output]) -> None:
        if cell.id in self.parents:
            shell, outer = self.shell, self.shell.get_parent()
            _flush()
            shell.set_parent(self.parents[cell.id])
            try:
                play(shell, [("clear", False), *outputs])
                _flush()
            finally:
                shell.set_parent(outer)
            pages = {each.get("header", {}).get("session") for each in (outer, self.parents[cell.id])}
            if cell.id in self._late or len(pages) > 1:
                from oryxnb.notebook.late_outputs import LateOutputs

                self._late[cell.id] = self._late.get(cell.id) or LateOutputs()
                self._late[cell.id].write(cell.id, cell.number, outputs)

    def _finish(self, error: BaseException | None, result: object = None) -> None:
        run, self._run = self._run, None
        assert run
        try:
            run.finish(error, result)
        finally:
            self.notebook.running = None
