"""A hint for code that used a task where it meant that task's output."""

from __future__ import annotations

import dis
import traceback

from oryxnb.fingerprint.origins import is_installed
from oryxnb.tasks.base import Task, is_task_class
from oryxnb.tasks.functions import TaskFunction


def hint_for(error: BaseException, task: Task) -> str:
    """If Python complains of a class, and the failing lines name a task, as `len(firm)` does."""
    if not isinstance(error, TypeError | AttributeError) or ".function(" in (text := str(error)):
        return ""
    for frame, line in reversed([*traceback.walk_tb(error.__traceback__)]):
        if is_installed(frame.f_code.co_filename):
            continue
        steps = [(each, each.positions) for each in dis.get_instructions(frame.f_code)]
        ends = [at.end_lineno or line for each, at in steps if at and at.lineno == line]
        for step, at in steps:
            if step.opname not in ("LOAD_GLOBAL", "LOAD_DEREF") or not at:
                continue
            name = step.argval
            held = (frame.f_globals if step.opname == "LOAD_GLOBAL" else frame.f_locals).get(name)
            if (
                line <= (at.lineno or 0) <= max(ends, default=line)
                and is_task_class(held)
                and (family := held.task_family) != task.task_family  # type: ignore[union-attr]
                and ("'type'" in text or f"'{family}'" in text)
            ):
                return f"{name} is a task here, and not its output. {_remedy(name, task)}"
    return ""


def _remedy(name: str, task: Task) -> str:
    if isinstance(task, TaskFunction):
        more = ", ..." * bool(task._argument_names)
        return f"To get that, make it an argument: def {task.task_family}({name}{more})"
    return f"To get that, put @oryxnb.requires({name}) on {task.task_family}, and call self.inputLoad()."
