"""The `%oryx` commands about tasks. Each is a workflow's own method."""

from __future__ import annotations

import warnings
from typing import Any

from oryxnb.cli.commands import TARGET, Call, UsageError, argument, command
from oryxnb.cli.flow_commands import operator_flow, run_flow
from oryxnb.cli.subject import Subject, aimed, refuse_slips, resolve
from oryxnb.errors import ParameterError, Reader, typed
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.tasks import Task
from oryxnb.tasks.base import is_task_class
from oryxnb.tasks.handles import exact
from oryxnb.views import words
from oryxnb.views.tree import tree
from oryxnb.workflow import Workflow, debug_values
from oryxnb.workflow.explain import has_own_reason
from oryxnb.workflow.resets import counted
from oryxnb.workflow.versions import rerun_since_reset, stored_alike

WORKERS = argument("--workers", type=int, metavar="N", help="run up to N tasks at once, in processes")
_reset_by_magic: list[Workflow] = []  # `undo` must find these, though no name in the notebook holds them


def subject_of(call: Call) -> Subject:
    return resolve(call.args.target, call.namespace)


def _one_target(call: Call, verb: str) -> Workflow:
    refuse_slips(call.args.target)
    if not any("=" not in word for word in call.args.target):
        raise UsageError(f"Say which task to {verb}, as in: {typed(verb, 'MyTask')}")
    return call.workflow()  # type: ignore[no-any-return]


def _to_debug(call: Call) -> Workflow:
    """Where the words fit several tasks, the first of them that failed."""
    try:
        return _one_target(call, "debug")
    except ParameterError:
        flow = subject_of(call).workflow(several=True)
        if not (failed := [exact(node.task) for node in flow.plan().roots if node.status == "failed"]):
            raise
        print(f"Debugging {failed[0]}, which failed.")
        return aimed(flow, failed[0])


def workers_of(call: Call) -> int:
    if call.args.workers is not None and call.args.workers < 1 and call.args.workers != -1:
        raise UsageError("--workers must be 1 or more, or -1 for every core.")
    return call.args.workers or 1


def draw(flow: Any) -> None:
    """A workflow or an operator flow. A terminal gets text."""
    if kernel[Reader].file:
        print(tree(flow.plan().roots, as_calls=True) if isinstance(flow, Workflow) else flow)
        return
    from IPython.display import display

    from oryxnb.views.display import workflow_bundle

    display(workflow_bundle(flow), raw=True) if isinstance(flow, Workflow) else display(flow)


@command(
    "dag",
    TARGET,
    argument("--save", metavar="FILE", help="write it to a .svg, .dot or .mmd file, or an .html report"),
    examples=["%oryx dag Delays", "%oryx dag --save report.html"],
)
def dag(call: Call) -> None:
    """Draw the graph, with no widget. A terminal gets a text tree, and --save writes a picture."""
    if (named := operator_flow(call)) is not None:
        from oryxnb.views.export import export_flow

        print(f"Wrote {export_flow(named, call.args.save)}") if call.args.save else draw(named)
    elif call.args.save:
        print(f"Wrote {subject_of(call).to_show().export(call.args.save)}")
    else:
        draw(subject_of(call).to_show())


@command("status", TARGET, examples=["%oryx status", "table = %oryx status Delays"])
def status(call: Call) -> Any:
    """A table of the tasks, with each one's status and the reason for it."""
    from oryxnb.cli.status_frame import StatusFrame

    if (named := operator_flow(call)) is not None:
        run, rows = named.last_run, named.read_sensors()
        if run and run.reading.failed:
            rows.insert(0, {"operator": run.reading.name, **run.source_sensors()})
        return StatusFrame(rows)
    return StatusFrame(subject_of(call).to_show().status())


@command(
    "run",
    TARGET,
    WORKERS,
    argument("--force", action="store_true", help="run the target itself even if it is complete"),
    argument("--background", action="store_true", help="go on to other cells while it runs"),
    examples=[
        "%oryx run",
        "%oryx run Load origin=JFK",
        "%oryx run Delays --workers 4",
        "%oryx run tidy sales.csv on_error=set_aside",
    ],
)
def run(call: Call) -> Any:
    """Run what is not complete, with live progress.

    After an operator flow, name the variable, task or file to send through it.
    """
    if (named := operator_flow(call, takes_more=True)) is not None:
        return run_flow(call, named)
    subject = subject_of(call)
    flow, workers = subject.workflow(), workers_of(call)
    if not call.args.background:
        result = flow.run(workers=workers, forced_all=call.args.force)
        subject.warn_of_left_out(flow, "Not run")
        return result
    if call.args.force:
        flow.reset()
    started = flow.start(workers=workers)
    return print(f"Running {words.counted(len(started.todo), 'task')} in the background. To watch: %oryx")


@command(
    "load",
    TARGET,
    WORKERS,
    argument("--version", type=int, metavar="N", help="a version from `history`; nothing is run"),
    examples=["delays = %oryx load Delays", "%oryx load Load origin=JFK", "%oryx load score --version 3"],
)
def load(call: Call) -> Any:
    """A task's current output, after running what it needs."""
    from oryxnb.views.outputs import closing_figures

    flow = _one_target(call, "load")
    if call.args.version is not None:
        with closing_figures():
            return flow.outputLoad(version=call.args.version)
    result = flow.run(workers=workers_of(call))
    if hasattr(flow.default_task, "__oryx_is_a_cell__") and not kernel[Reader].file:
        for node in flow.plan().roots:
            if node.result and node.task not in result.ran:
                _show_again(node.result)
    with closing_figures():
        return flow.outputLoad()


def _show_again(record: RunRecord) -> None:
    """What a cell task printed and plotted when it ran."""
    from IPython.display import display

    print(record.log, end="")
    for png in record.notes.get("pictures", ()):
        display({"image/png": png, "text/plain": "<Figure>"}, raw=True)


@command(
    "reset",
    TARGET,
    argument("--upstream", action="store_true", help="also reset everything that the target needs"),
    argument("--only", action="append", metavar="FAMILY", help="of the target and its upstream, only these"),
    examples=["%oryx reset Load origin=JFK", "%oryx reset Load", "%oryx reset Delays --only Features"],
)
def reset(call: Call) -> None:
    """Make a task, and all that depends on it, run again. Nothing is deleted.

    A task's name alone means every parameter that it has run with.
    """
    subject = subject_of(call)
    flow, tasks = subject.family()
    stored: list[str] = []
    if call.args.upstream or call.args.only or (subject.flow is None and tasks is None):
        only = call.args.only and [name for names in call.args.only for name in names.split(",")]
        affected = flow.reset_upstream(tasks, only=only)
    else:
        if tasks and subject.flow is None and is_task_class(subject.task):
            stored = stored_alike(aimed(flow, tasks).plan(), subject.params)
        affected = flow.reset(tasks, stored=stored)
    _reset_by_magic[:] = [*_reset_by_magic[-20:], flow]
    if subject.params and is_task_class(subject.task) and not stored and flow.history(list(affected)).empty:
        hint = typed("history", subject.task.task_family)
        return print(
            f"There is no result of {words.listing(tasks or [])} to reset. To list those stored: {hint}"
        )
    print(f"Reset {affected.summary}. To take it back: {typed('undo')}")


@command("undo", TARGET, examples=["%oryx undo"])
def undo(call: Call) -> None:
    """Take back the last reset."""
    flow = _reset_by_magic[-1] if _reset_by_magic else None
    flows = [*([flow] if flow and not call.args.target else []), subject_of(call).family()[0]]
    latest = max(flows, key=lambda each: max(each.plan().resets.values(), default=0))
    rerun = [node.task for node in rerun_since_reset(latest.plan())]
    if restored := latest.undo_reset():
        del _reset_by_magic[len(_reset_by_magic) - (latest is flow) :]
    print(f"Took back the reset of {restored.summary}." if restored else "There is no reset to take back.")
    if rerun:
        print(
            f"Older results are back in use for {counted(rerun)}. The newer ones are in: {typed('history')}"
        )


@command("why", TARGET, examples=["%oryx why", "%oryx why Features origin=JFK"])
def why(call: Call) -> Any:
    """What has changed since a task last ran."""
    flow, tasks = subject_of(call).family()
    if not call.args.target:
        tasks = [exact(node.task) for node in flow.plan().nodes if has_own_reason(node)] or None
    return flow.why(tasks)


def _stored(subject: Subject) -> tuple[Workflow, Any]:
    """As `family`, but a name alone is the class, which may have run with parameters outside the graph."""
    if subject.params or not is_task_class(subject.task):
        return subject.family()
    try:
        return subject.family()[0], subject.task
    except ParameterError:
        return subject.store(), subject.task


@command("history", TARGET, examples=["%oryx history Delays"])
def history(call: Call) -> Any:
    """A table of a task's stored versions. A task's name alone means every parameter that it has run with."""
    from oryxnb.cli.status_frame import UncutFrame

    flow, tasks = _stored(subject := subject_of(call))
    if tasks is None and not call.args.target:
        tasks = [exact(node.task) for node in flow.plan().nodes]
    return UncutFrame(flow.history(tasks, all_params=not (subject.params or isinstance(subject.task, Task))))


@command("experiments", TARGET, examples=["%oryx experiments score"])
def experiments(call: Call) -> Any:
    """A table of a task's results under all parameters, with what changed and the output's numbers."""
    if not call.args.target:
        raise UsageError(f"Say which task's results to compare, as in: {typed('experiments', 'score')}")
    flow, tasks = _stored(subject_of(call))
    return flow.experiments(tasks)


@command(
    "diff",
    TARGET,
    argument("--old", type=int, metavar="N", help="a version from `history`; by default the one before"),
    argument("--new", type=int, metavar="N", help="by default the current version"),
    examples=["%oryx diff Delays", "%oryx diff Delays --old 1 --new 3"],
)
def diff(call: Call) -> Any:
    """What changed in a task's output between two versions."""
    return _one_target(call, "diff").diff(old=call.args.old, new=call.args.new)


@command("accept", TARGET, examples=["%oryx accept Train"])
def accept(call: Call) -> None:
    """Keep a task's last result in spite of an edit."""
    flow, tasks = subject_of(call).family()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has no result to keep")  # which is said below
        kept = flow.accept(tasks)
    plan = flow.plan()
    meant = plan.nodes if tasks is None else [node for node in plan.nodes if node.task in tasks]
    left = [node for node in meant if node.result is None and not (kept and node.status == "waiting")]
    if kept:
        print(f"Kept the results of {counted(kept)}.")
    elif not left:
        print("No edit has made a result stale here.")
    if left:
        print("Not kept, since accept covers only edits to code, and upgrades:")
        print(*(f"  {node.id} is {node.status}: {node.reason}" for node in left[:3]), sep="\n")
    if waiting := [node.task for node in plan.nodes if node.task in kept and node.status == "waiting"]:
        print(f"Still waiting on tasks upstream: {words.listing(waiting)}. Run or accept those too.")


@command(
    "gc",
    TARGET,
    argument("--older-than", metavar="AGE", help="only results older than this, such as 30d"),
    argument("--max-size", metavar="SIZE", help="only until the store is this small, such as 5GB"),
    argument("--dry-run", action="store_true", help="say what would go, and delete nothing"),
    examples=["%oryx gc --dry-run", "%oryx gc --older-than 30d"],
)
def gc(call: Call) -> Any:
    """Free disk by deleting results that are not current: a task's, or else the whole store's."""
    flow, tasks = _stored(subject_of(call))
    return flow.gc(call.args.older_than, call.args.max_size, call.args.dry_run, task=tasks)


@command("debug", TARGET, examples=["%oryx debug Features origin=JFK"])
def debug(call: Call) -> None:
    """Put a task's inputs and parameters into the notebook, to run its body line by line."""
    values = debug_values(_to_debug(call))
    replaced = [name for name in values if name in call.namespace]
    call.namespace.update(values)
    print(f"Defined {', '.join(values) or 'nothing: it has no inputs or parameters'}.")
    if replaced:
        cells = "the cell that defined it" if len(replaced) == 1 else "the cells that defined them"
        print(f"This replaced what the notebook had as {words.listing(replaced)}. To undo that, run {cells}.")


@command(
    "task",
    argument("name", metavar="NAME", help="the task's name"),
    argument("--max-age", metavar="AGE", help="run it again once its result is this old, such as 1d"),
    argument("--retries", type=int, metavar="N", help="try again this many times if it fails"),
    argument("--timeout", type=float, metavar="SECONDS", help="stop it after this long"),
    argument("--track", action="append", metavar="PATH", help="also run it again when this file changes"),
    examples=["%%oryx task late\nflights[flights.dep_delay > 15]"],
    cell=True,
)
def task(call: Call) -> None:
    """Make this cell a task: tasks that it names are its inputs, and its last expression is its output."""
    from oryxnb.cli.task_magics import as_a_tasks_code
    from oryxnb.tasks import cell_task

    # IPython drops blank lines at the top, and a traceback must count them.
    blank = "\n" * call.cell[: len(call.cell) - len(call.cell.lstrip())].count("\n")
    given = {name: getattr(call.args, name) for name in ("max_age", "retries", "timeout", "track")}
    options = {name: value for name, value in given.items() if value is not None}
    made = cell_task(call.args.name, blank + as_a_tasks_code(call.cell, call.shell), call.namespace, options)
    print(f"{made.task_family} is a task. For its output: %oryx load {made.task_family}")
