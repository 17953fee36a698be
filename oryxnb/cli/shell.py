"""An IPython shell that runs a notebook's steps for what they define, and shows nothing."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from types import ModuleType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from oryxnb.attempts.failures import describe
from oryxnb.cells import reading_of
from oryxnb.cli import commands, task_commands  # noqa: F401 (which fills the table)
from oryxnb.cli.dataset_import import ARGUMENTS, start_import
from oryxnb.cli.line import split
from oryxnb.cli.steps import Step, Steps
from oryxnb.engine import events
from oryxnb.errors import NotCompleteError, OryxError
from oryxnb.workflow import Workflow


class CellError(OryxError):
    """A cell that the tasks need has raised."""


class QuietShell(InteractiveShell):
    is_main = False  # the process is the notebook's own, so the extension may follow and cache its cells
    may_run_tasks = True

    def showtraceback(self, *args: Any, **options: Any) -> None:
        """`run_steps` raises instead."""

    showsyntaxerror = showtraceback

    def init_virtualenv(self) -> None:
        """The program's packages are the ones to use."""

    def take_over_magics(self) -> None:
        def oryx(line: str, cell: str | None = None) -> Any:
            name, *words = (typed := split(line, self.user_ns)) or [""]
            if name == "sql" and words and cell:  # a notebook would also run it
                from oryxnb.datasets.sql.cells import sql_task

                return sql_task(words[0], cell, self.user_ns)
            if name == "import":
                args = commands.Command(name, print, ARGUMENTS, (), False).parse(words)
                return start_import(commands.Call(self, args), lambda *_: None)
            is_ours = name in ("task", "run", "load") or (name in ("on", "off") and self.is_main)
            return commands.dispatch(self, typed, cell) if is_ours or (cell and not name) else None

        def load_ext(line: str) -> None:
            if line.split()[:1] != ["autoreload"] and (self.is_main or line.split()[:1] != ["oryxnb"]):
                self.extension_manager.load_extension(line.split()[0])  # type: ignore[union-attr]
                self.take_over_magics()

        self.register_magic_function(oryx, "line_cell")
        for name in ("load_ext", "reload_ext"):
            self.register_magic_function(load_ext, "line", name)
        for name in ("matplotlib", "autoreload", "aimport"):
            self.register_magic_function(lambda line: None, "line", name)

    def run_steps(self, steps: Steps, names: Sequence[str]) -> None:
        """Run those that the names need."""
        ran, unready = list[bool](), list[int]()
        chosen, is_current = list[int](), False
        figures = _figures()
        for at, step in enumerate(steps.steps):
            if not is_current and not steps.needs.must_run(at):
                chosen, is_current = steps.needed_for(names, ran, self.user_ns), True
                for missed in [steps.steps[each] for each in chosen if each < at and not ran[each]]:
                    raise CellError(
                        f"Cell {missed.cell} of {steps.name} was left out, and turns out to be needed. "
                        "Give it the tag `setup`."
                    )
            ran.append(at in chosen or steps.needs.must_run(at))
            must_wait = steps.needs.reads_from(at, unready) or (
                steps.needs.forces_a_run(at) and not self.may_run_tasks
            )
            if ran[-1] and (must_wait or not self._run_step(step, steps.name)):
                unready.append(at)
                for name in reading_of(step.code).binds:  # a loop may have stopped at its first workflow
                    if isinstance(self.user_ns.get(name), Workflow):
                        del self.user_ns[name]
            is_current &= not ran[-1]
            if step.cell not in [each.cell for each in steps.steps[at + 1 : at + 2]]:
                for number in _figures() - figures:  # as Jupyter does after each cell
                    sys.modules["matplotlib.pyplot"].close(number)
        for cell in sorted({steps.steps[at].cell for at in unready}):
            print(
                f"Cell {cell} of {steps.name} was left out: it needs tasks to be run first.", file=sys.stderr
            )

    def _run_step(self, step: Step, notebook: str) -> bool:
        """False if it needs a result that it may not compute."""

        def refuse(event: events.Event) -> None:
            if isinstance(event, events.RunStarted) and event.run.todo and not self.may_run_tasks:
                raise NotCompleteError("Only `oryxnb run` runs tasks.")

        unsubscribe = events.subscribe(refuse)
        try:
            with redirect_stdout(io.StringIO()):
                result = self.run_cell(step.source, store_history=True)  # type: ignore[no-untyped-call]
        finally:
            unsubscribe()
        error = result.error_before_exec or result.error_in_exec
        if isinstance(error, KeyboardInterrupt):
            raise error
        if isinstance(error, NameError) and re.fullmatch(r"_{1,3}|_\d+|Out", error.name or ""):
            raise CellError(
                f"Cell {step.cell} of {notebook} uses `{error.name}`, but no cell shows an output here. "
                "Assign that value to a variable in the cell that computes it."
            )
        if error and (self.may_run_tasks or not isinstance(error, NotCompleteError)):
            trace = describe(error)[0].rstrip()
            raise CellError(
                f"Cell {step.cell} of {notebook} failed. Fix it there, or if no task needs it, "
                f"give it the tag `explore`.\n{trace}"
            )
        return not error


def _figures() -> set[int]:
    return set(pyplot.get_fignums()) if (pyplot := sys.modules.get("matplotlib.pyplot")) else set()


def shell_for(module: ModuleType | None) -> QuietShell:
    """With no module, it is the process's one shell, and its names are `__main__`'s."""
    config = Config(
        {"HistoryManager": {"enabled": False}, "InteractiveShell": {"ast_node_interactivity": "none"}}
    )
    make: Any = QuietShell if module else QuietShell.instance
    shell: QuietShell = make(config=config, user_module=module)
    shell.is_main = module is None
    for name in ("_", "__", "___", "Out"):  # IPython starts them empty, which would pass for a cell's output
        shell.user_ns.pop(name, None)
    shell.take_over_magics()
    return shell
