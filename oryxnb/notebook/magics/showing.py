"""`%oryx show`, which needs a browser."""

from __future__ import annotations

from typing import Any

from oryxnb.cli.commands import TARGET, Call, command
from oryxnb.cli.flow_commands import operator_flow
from oryxnb.cli.subject import Subject
from oryxnb.cli.task_commands import WORKERS, draw, subject_of, workers_of
from oryxnb.notebook.cell_runner import runner_of
from oryxnb.notebook.magics.cell_commands import show_cells
from oryxnb.notebook.workbench.session import session_of
from oryxnb.workflow import waits


@waits.showing("Drawing the graph")
def show_workbench(shell: Any, subject: Subject, workers: int = 1) -> None:
    session = session_of(shell)
    if session.has_browser:
        from oryxnb.notebook.workbench.bench import Workbench

        Workbench(session, subject, workers).show()
    else:
        draw(subject.to_show())


@command("show", TARGET, WORKERS, examples=["%oryx", "%oryx show Delays", "%oryx show flow floor=30"])
def show(call: Call) -> None:
    """The live graph: click a task to look into it, run it or reset it."""
    if (named := operator_flow(call)) is not None:
        from oryxnb.notebook.workbench.flow_widget import show_flow

        show_flow(named)
    elif not call.args.target and runner_of(call.shell).cache.is_on:
        show_cells(call, workers_of(call))
    else:
        show_workbench(call.shell, subject_of(call), workers_of(call))
