"""The variables that the workflow being planned was made from, as in `Workflow(T, {"x": FACTOR})`.

A task reads its globals when it runs, so a stale one can be mended first. These have been read already.
"""

from __future__ import annotations

import dis
import re
import sys
import threading
from collections.abc import Collection
from types import CodeType, FrameType

from oryxnb.cells.following import Held, Notebook
from oryxnb.cells.reading import reading_of
from oryxnb.fingerprint.usage import mentions_of
from oryxnb.tasks.base import is_task_class
from oryxnb.workflow import Workflow
from oryxnb.workflow.followed import GIVEN
from oryxnb.workflow.naming import family_of, listed


def given(notebook: Notebook, names: Collection[str]) -> dict[str, Held]:
    """Each as it was read. `names` are those that the plan's tasks read."""
    families = {name.removeprefix(GIVEN) for name in names if name.startswith(GIVEN)}
    namespace, frame = notebook.namespace, _statement(notebook)
    if not families:
        return {}
    if frame and notebook.running and "oryx" not in frame.f_code.co_consts:
        reading = reading_of(notebook.running.code)
        used = list(
            reading.leading_to(_names_in_call(frame), lambda name: is_task_class(namespace.get(name)))
        )
        for name in used:
            used += notebook.reached[name].look.reads.difference(used) if name in notebook.reached else ()
        found = {name: notebook.reached[name] for name in used if name in notebook.reached}
    else:  # a magic or a widget, which finds the notebook's workflows for itself
        line = " ".join(map(str, frame.f_code.co_consts)) if frame else ""
        words = re.findall(r"(?<![\w=.-])\w+(?![\w=])", line)
        flows = [
            name
            for name, value in list(namespace.items())
            if isinstance(value, Workflow)
            and not families.isdisjoint(map(family_of, listed(value.default_task)))
        ]
        tasks = [name for name in words if is_task_class(type(namespace.get(name)))]
        meant = tasks or [name for name in flows if name in words] or flows
        found = {name: held for name in meant if (held := notebook.holding(name))}
    return {name: held for name, held in found.items() if not is_task_class(namespace.get(name))}


def _names_in_call(frame: FrameType) -> set[str]:
    """In `print(flow.outputLoad(), baseline)`, the workflow owes nothing to `baseline`."""
    steps = list(dis.get_instructions(frame.f_code))
    start, end = _span([step for step in steps if step.offset <= frame.f_lasti][-1])
    inside = [step for step in steps if start <= _span(step)[0] and _span(step)[1] <= end]
    # A method on a line of its own has a span without its object, and a comprehension's variable has no name.
    is_whole = any(step.opname == "LOAD_NAME" and _span(step)[0] == start for step in inside)
    if not is_whole or any("FAST" in step.opname or "DEREF" in step.opname for step in inside):
        return mentions_of(frame.f_code)
    inner = [mentions_of(step.argval) for step in inside if isinstance(step.argval, CodeType)]
    return {step.argval for step in inside if step.opcode in dis.hasname}.union(*inner)


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (each or 0 for each in step.positions or (0, 0, 0, 0))
    return (line, column), (end_line, end_column)


def _statement(notebook: Notebook) -> FrameType | None:
    """IPython compiles each statement of a cell by itself."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_name == "<module>" and frame.f_globals is notebook.namespace):
        frame = frame.f_back
    return frame if threading.current_thread() is threading.main_thread() else None
