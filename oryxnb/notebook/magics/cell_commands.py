"""The `%oryx` commands about ordinary cells."""

from __future__ import annotations

from oryxnb.cells.cache import DEFAULT_CAP
from oryxnb.cells.standing import Standing
from oryxnb.cli.commands import Call, UsageError, argument, command
from oryxnb.cli.subject import Subject
from oryxnb.notebook.cell_runner import runner_of
from oryxnb.notebook.workbench.session import session_of
from oryxnb.units import to_bytes


@command(
    "on",
    argument("--max-size", metavar="SIZE", help="the most disk that cells may use; 5GB by default"),
    examples=["%oryx on", "%oryx on --max-size 20GB"],
)
def on(call: Call) -> None:
    """Cache ordinary cells from here on: a slow cell whose inputs are as before is restored, not run."""
    cache = runner_of(call.shell).cache
    try:
        cache.cap = DEFAULT_CAP if call.args.max_size is None else to_bytes(call.args.max_size)
    except ValueError as error:
        raise UsageError(str(error)) from None
    cache.is_on = True
    if call.args.max_size is not None:
        cache.store.trim(cache.cap)


@command("off", examples=["%oryx off"])
def off(call: Call) -> None:
    """Stop caching ordinary cells. What is stored stays."""
    runner_of(call.shell).cache.is_on = False


@command("cells", examples=["%oryx cells"])
def cells(call: Call) -> None:
    """The live graph of the notebook's ordinary cells, with its tasks."""
    show_cells(call, 1)


def show_cells(call: Call, workers: int) -> None:
    session = session_of(call.shell)
    if session.has_browser:
        from oryxnb.notebook.workbench.cell_bench import CellBench

        CellBench(session, Subject(call.namespace), workers).show()
    else:
        for cell, (status, reason) in Standing(runner_of(call.shell).notebook).statuses().items():
            print(f"{status:<9}{cell.label}{f'  ({reason})' if reason else ''}")
