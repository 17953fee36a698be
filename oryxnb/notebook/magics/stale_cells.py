"""Mending the stale cells that a magic takes values from. A plan does this for what its tasks read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from oryxnb.cli.line import names_put_in, split
from oryxnb.cli.subject import is_operator_flow, value_named
from oryxnb.fingerprint.slots import Slots
from oryxnb.fingerprint.values import Digested
from oryxnb.notebook.cell_runner import Runner
from oryxnb.tasks.base import reach
from oryxnb.tracking.recorder import recorders, unseen
from oryxnb.workflow.followed import Reached


def mend_cells_for_line(runner: Runner, line: str) -> None:
    """Before the values of `$name` are put into a command that runs something."""
    if split(line)[:1] in (["run"], ["load"]):
        _catch_up(runner, lambda: names_put_in(line) & runner.notebook.namespace.keys())


def mend_cells_for_flow(runner: Runner, words: list[str]) -> None:
    notebook = runner.notebook
    flow: Any = value_named(words[1], notebook.namespace) if words[2:] and words[0] == "run" else None
    if is_operator_flow(flow):
        operators = set(map(id, flow.nodes.values()))
        filled = [name for name, held in notebook.held.items() if held.identity in operators]
        _catch_up(runner, lambda: _read_by_flow(runner, words[1:]), filled)


def _catch_up(runner: Runner, names_read: Callable[[], set[str]], also_read: Iterable[str] = ()) -> None:
    """Raises if a cell must run that oryxnb will not run."""
    if recorders():  # inside a task
        return
    notebook, mended = runner.notebook, set[str]()
    with unseen():
        while new := names_read() - mended:  # a cell that has run again may bring other code
            mended |= new
            runner.mender.note_use()
            if runner.mender.catch_up(new):  # so the running cell reads other values than it began with
                held = {name: notebook.holding(name) for name in (*mended, *also_read)}
                notebook.reached |= {
                    name: each for name, each in held.items() if each and each.writer is not notebook.running
                }


def _read_by_flow(runner: Runner, words: list[str]) -> set[str]:
    """The variables, files and settings that a run may read. `words` name the flow and its source."""
    namespace = runner.notebook.namespace
    flow = value_named(words[0], namespace)
    found = reach(Slots()).from_code(Digested(flow).code)
    reached = Reached(
        reads=set(),
        modules=found.modules | {str(each.get("__name__")) for each in found.namespaces.values()},
        settings={name for home, name in found.watched if home == 0},
        mentions=found.mentions,
        will_run=True,
        texts={*words, *found.strings},
    )
    return {
        *(name for home, name in found.watched if home == id(namespace)),
        *({word.partition(".")[0] for word in words} & namespace.keys()),
        *runner.mender.settings_read(lambda: reached),
    }
