"""oryxflow's module-level calls. Each is a workflow's method on the tasks given."""

from __future__ import annotations

from typing import Any, Never

from oryxnb.tasks import Task
from oryxnb.tasks.registry import user_frame
from oryxnb.workflow.multi import WorkflowMulti
from oryxnb.workflow.naming import notebook_tasks, refuse_keywords
from oryxnb.workflow.results import RunResult
from oryxnb.workflow.workflow import Workflow, workflow_of


def run(tasks: Any, *args: Any, main_thread_only: bool = False, **options: Any) -> RunResult:
    """Run a task or a list of tasks. Takes the options of `Workflow.run`."""
    return workflow_of(tasks).run(None, *args, **options)


def preview(tasks: Any, *args: Any, **options: Any) -> Any:
    return workflow_of(tasks).preview(None, *args, **options)


def runLoad(
    task: Any,
    params: Any = None,
    load: bool = True,
    taskLoad: Any = None,
    reset: bool = False,
    **unknown: Never,
) -> Any:
    """Run a task, and give its output or that of `taskLoad`."""
    if unknown:
        refuse_keywords(runLoad, unknown, 'runLoad(task, {{"{}": ...}})')
    flow = Workflow(task, params)
    result = flow.run(forced_all=reset)
    return None if not load else result.load() if taskLoad is None else flow.outputLoad(taskLoad)


def runIt(task: Any, params: Any = None, reset: bool = False, **unknown: Never) -> None:
    if unknown:
        refuse_keywords(runIt, unknown, 'runIt(task, {{"{}": ...}})')
    runLoad(task, params, load=False, reset=reset)


def runIterConcat(
    task: Any,
    params: Any,
    load: bool = True,
    taskLoad: Any = None,
    reset: bool = False,
    concat_fn: Any = None,
    tagkeys: Any = None,
    keys: Any = None,
) -> Any:
    """Run a task over a grid of parameters, and give the outputs stacked."""
    flow = WorkflowMulti(task, params)
    flow.run(forced_all=reset)
    return flow.outputLoadConcat(taskLoad, keys, concat_fn=concat_fn, tagkeys=tagkeys) if load else None


def invalidate_upstream(task: Any, confirm: bool = False, only: Any = None) -> list[Task]:
    return workflow_of(task).reset_upstream(only=only)


def invalidate_downstream(task: Any, task_downstream: Any, confirm: bool = False) -> list[Task]:
    return workflow_of(task_downstream).reset_downstream(task)


def taskflow_upstream(task: Any, only_complete: bool = False) -> list[Task]:
    return [
        node.task for node in reversed(workflow_of(task).plan().nodes) if node.result or not only_complete
    ]


def taskflow_downstream(task: Any, task_downstream: Any, only_complete: bool = False) -> set[Task]:
    band: set[Task] = workflow_of(task_downstream).dependents(task.task_family)
    return band.intersection(taskflow_upstream(task_downstream, only_complete))


def accept_code(task: Any = None) -> list[Task]:
    """Keep results despite edits: those of a task and its upstream, or of all that need no parameters."""
    if task is None:
        classes = notebook_tasks(user_frame().f_globals)
        task = [cls for cls in classes if all(each.has_task_value() for _, each in cls.get_params())]
    return workflow_of(task).accept_code()
