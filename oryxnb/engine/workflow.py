"""Workflows: the one set of methods behind Python calls, magics and buttons."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

from oryxnb.engine import events, nested, upkeep, versions
from oryxnb.engine.attempt import name_outputs, staged
from oryxnb.engine.explain import Explanation
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.results import MultiRunResult, RunResult
from oryxnb.engine.scheduler import Run
from oryxnb.engine.selection import Selection
from oryxnb.engine.targets import family_of, listed, matching, not_in_graph, only_one
from oryxnb.errors import GraphError, ParameterError
from oryxnb.store.location import PathLike
from oryxnb.store.target import META, META_JSON
from oryxnb.tasks import Task
from oryxnb.tasks.base import expand_grid
from oryxnb.tasks.loading import Inputs, Outputs, concat_iter

_MOST_PATHS = 10_000


class Workflow(Selection):
    """A task, the parameters to run it with, and the store that keeps its results.

    `confirm`, `cached` and `execution_summary` are taken for oryxflow's sake, and change nothing.
    """

    def run(
        self,
        tasks: Any = None,
        forced: Any = None,
        forced_all: bool = False,
        forced_all_upstream: bool = False,
        confirm: bool = False,
        workers: int | None = None,
        abort: bool = True,
        execution_summary: bool | None = None,
        *,
        executor: Any = None,
        threads: bool = False,
        flow: Any = None,
    ) -> RunResult:
        """Run what is not complete. A failure stops only its own branch, and with `abort` is raised at the end."""
        pool = _pool(workers, executor, threads)
        if forced_all_upstream:
            self.reset_upstream(tasks, flow=flow)
        elif forced_all:
            self._reset(*_with_roots(self.plan(tasks, flow=flow)))
        if forced is not None:
            self._reset(*self._named(forced, flow, root=tasks))
        plan, roots = self._settled(tasks, flow)
        run = Run(plan, pool)
        if run.todo and not run.nested and getattr(sys.stderr, "isatty", bool)():
            from oryxnb.views.terminal import show_progress

            show_progress(run)
        result = run.execute()
        if abort:
            result.raise_failures()
        if self._is_multi and flow is None:
            return MultiRunResult(result, {name: plan.upstream(nodes) for name, nodes in roots.items()})
        return result

    def start(
        self,
        tasks: Any = None,
        workers: int | None = None,
        *,
        executor: Any = None,
        threads: bool = False,
        flow: Any = None,
    ) -> Run:
        """Run in the background. What comes back has `wait()`, `cancel()` and `done`."""
        pool = _pool(workers, executor, threads)
        return Run(self.plan(tasks, flow=flow), pool, background=True).start()

    def complete(self, task: Any = None, cascade: bool = True, *, flow: Any = None) -> bool:
        return all(node.result for node in self.plan(task, flow=flow).roots)

    def status(self, task: Any = None, *, flow: Any = None) -> Any:
        """A frame with a row for each task."""
        import pandas as pd

        rows = [
            (node.name, node.params, node.status, node.reason, last and last.seconds, last and last.rows)
            for node in self.plan(task, flow=flow).nodes
            for last in [node.last]
        ]
        frame = pd.DataFrame(rows, columns=["task", "params", "status", "reason", "seconds", "rows"])
        return frame.astype({"seconds": float, "rows": "Int64"})

    def preview(
        self,
        tasks: Any = None,
        indent: str = "",
        last: bool = True,
        show_params: bool = True,
        clip_params: bool = False,
        print_it: bool = True,
        *,
        flow: Any = None,
    ) -> Any:
        """The graph as a text tree."""
        from oryxnb.views.tree import tree

        texts = {
            name: tree(self.plan(tasks, flow=name), show_params, clip_params, indent)
            for name in self._flows(flow)
        }
        return print(*texts.values(), sep="\n") if print_it else self._by_flow(texts, flow)

    def why(self, task: Any = None, *, flow: Any = None) -> Explanation:
        """What has changed since a task, or each of a family, last ran."""
        return Explanation(*self._named(task, flow))

    def history(self, task: Any = None, *, flow: Any = None) -> Any:
        """A frame with a row for each stored version of a task."""
        return versions.history(*self._named(task, flow))

    def diff(
        self, task: Any = None, old: int | None = None, new: int | None = None, *, flow: Any = None
    ) -> versions.Diff:
        """How a task's output differs between two versions: by default the current one and the one before."""
        plan, nodes = self._named(task, flow)
        return versions.Diff(plan, only_one(nodes), old, new)

    def dependents(self, task: Any, root: Any = None, paths: bool = False, *, flow: Any = None) -> Any:
        """A task and all that need it; with `paths`, each route to it from the root."""
        answers = {}
        for name in self._flows(flow):
            plan = self.plan(root, flow=name)
            goals = matching(plan, task)
            band = plan.downstream(goals)
            answers[name] = (
                _paths(plan, set(band), set(goals)) if paths else {self._handed_out(n.task) for n in band}
            )
        return self._by_flow(answers, flow)

    def dependencies(
        self, task: Any = None, target: Any = None, paths: bool = False, *, flow: Any = None
    ) -> Any:
        """A task and all that it needs; with `target`, only those on the way to that."""
        if target is not None:
            return Workflow.dependents(self, target, task, paths, flow=flow)
        found = {
            name: {self._handed_out(n.task) for n in self.plan(task, flow=name).nodes}
            for name in self._flows(flow)
        }
        return self._by_flow(found, flow)

    def output(self, task: Any = None, *, flow: Any = None) -> Any:
        return self._each(task, flow, lambda plan, node: plan.outputs(node).targets())

    def outputPath(self, task: Any = None, *, flow: Any = None) -> Any:
        return self._each(task, flow, lambda plan, node: _paths_of(plan.outputs(node).targets()))

    def outputLoad(
        self,
        task: Any = None,
        keys: Any = None,
        as_dict: bool = False,
        cached: bool = False,
        *,
        flow: Any = None,
    ) -> Any:
        """A task's current output. One that is not current is an error, never an old value."""
        return self._each(task, flow, lambda plan, node: plan.outputs(node).load(keys, as_dict))

    def outputLoadMeta(self, task: Any = None, *, flow: Any = None) -> Any:
        return self._each(task, flow, lambda plan, node: plan.outputs(node).meta(META))

    def outputLoadMetaJson(self, task: Any = None, *, flow: Any = None) -> Any:
        return self._each(task, flow, lambda plan, node: plan.outputs(node).meta(META_JSON))

    def outputLoadAll(
        self,
        task: Any = None,
        keys: Any = None,
        as_dict: bool = False,
        cached: bool = False,
        *,
        flow: Any = None,
    ) -> Any:
        """The outputs of a task and of all upstream of it, by name."""
        return self._each(
            task, flow, lambda plan, node: _all(plan, node, lambda outputs: outputs.load(keys, as_dict))
        )

    def outputLoadAllMeta(self, task: Any = None, *, flow: Any = None) -> Any:
        def meta(outputs: Outputs) -> Any:
            return outputs.meta(META) if outputs.record is None or outputs.target(META).exists() else None

        return self._each(task, flow, lambda plan, node: _all(plan, node, meta))

    def outputLoadConcat(
        self,
        task: Any = None,
        keys: Any = None,
        as_dict: bool = False,
        cached: bool = False,
        concat_fn: Any = None,
        tagkeys: Any = None,
    ) -> Any:
        """Every flow's output, or every instance's of a family, stacked with a column for each parameter."""
        plan, roots = self._settled(task, None)
        items = []
        for name, nodes in roots.items():
            given = {key: value for key, value in self._flows(name)[name].items() if _is_tag(key, plan)}
            for node in nodes:
                nested.note_use(plan, node)
                tags = {**given, **node.values} if len(nodes) > 1 else given
                items.append(
                    (name if len(nodes) == 1 else node.id, tags, plan.outputs(node).load(keys, as_dict))
                )
        return concat_iter(items, concat_fn, tagkeys)

    def outputs_of(self, task: Task) -> Outputs:
        return self._each(task, None, Plan.outputs)  # type: ignore[no-any-return]

    def inputs_of(self, task: Task) -> Inputs:
        return self._each(task, None, Plan.inputs)  # type: ignore[no-any-return]

    def supply(self, task: Task, data: Any, from_list: bool, options: dict[str, Any]) -> None:
        """Put an external task's output in place."""
        plan = self.plan(task)
        places = plan.judge.external_files(plan.roots[0])
        for name, value in name_outputs(task, plan.roots[0].spec.outputs, data, from_list).items():
            format = "pickle" if task._format == "auto" else str(task._format)
            plan.judge.shelf.place(places[name], staged(task, value, format, options))
        events.emit(events.StoreChanged())

    def reset(self, task: Any = None, confirm: bool = False, *, flow: Any = None) -> list[Task]:
        """Make a task, or a whole family, and all downstream of it run again. Gives the tasks affected."""
        return self._reset(*self._named(task, flow))

    def reset_upstream(
        self, task: Any = None, confirm: bool = False, only: Any = None, *, flow: Any = None
    ) -> list[Task]:
        """Reset a task and all that it needs, or of those `only` some families."""
        plan, nodes = self._named(task, flow)
        nodes = plan.upstream(nodes)
        if only is not None:
            families = set(map(family_of, listed(only)))
            for missing in families - {node.name for node in plan.nodes}:
                raise not_in_graph(plan, missing)
            nodes = [node for node in nodes if node.name in families]
        return self._reset(plan, nodes)

    def reset_downstream(
        self, task: Any = None, task_downstream: Any = None, confirm: bool = False, *, flow: Any = None
    ) -> list[Task]:
        """Reset a task wherever the graph of `task_downstream` has it."""
        return self._reset(*self._named(task, flow, root=task_downstream))

    def _reset(self, plan: Plan, nodes: list[Node]) -> list[Task]:
        nodes = plan.with_members(nodes)
        if nodes:
            plan.judge.database.reset(node.id for node in nodes)
            events.emit(events.StoreChanged())
        return Affected(node.task for node in plan.downstream(nodes))

    def undo_reset(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """Take back the last reset that touches this graph. Gives the tasks affected."""
        plan = self.plan(task, flow=flow)
        if not plan.resets:
            return Affected()
        last = max(plan.resets.values())
        plan.judge.database.undo_reset(last)
        events.emit(events.StoreChanged())
        return Affected(node.task for node in plan.nodes if node.epoch == last)

    def accept(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """Keep the last result of a task, or of every task, despite edits to its code or its globals."""
        plan, nodes = self._named(task, flow)
        return self._accept(plan, plan.nodes if task is None else nodes)

    def accept_code(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """`accept`, for a task and all upstream of it."""
        plan, nodes = self._named(task, flow)
        return self._accept(plan, plan.upstream(nodes))

    def _accept(self, plan: Plan, nodes: list[Node]) -> list[Task]:
        accepted = upkeep.accept(plan, nodes)
        events.emit(events.StoreChanged())
        return Affected(node.task for node in accepted)

    def gc(self, older_than: Any = None, max_size: Any = None, dry_run: bool = False) -> upkeep.Cleanup:
        """Delete results that are not current: all, or those past an age, or the least used down to a size."""
        cleanup = upkeep.collect_garbage(self._settled(None, None)[0], older_than, max_size, dry_run)
        events.emit(events.StoreChanged())
        return cleanup

    def export(self, path: PathLike) -> Any:
        """Write the graph as .svg, .dot or .mmd, or as an .html report with summaries."""
        from oryxnb.views.export import export

        return export(self, path)

    def get_flow(self, flow: Any = None) -> Workflow:
        params = self._flows(flow)
        if len(params) > 1:
            raise GraphError(f"Name one of the flows: {', '.join(map(repr, params))}.")
        single = Workflow(self.default_task, next(iter(params.values())), self.path, self.env)
        single.attached = self.attached
        return single

    def __repr__(self) -> str:
        names = ", ".join(map(family_of, listed(self.default_task)))
        return f"{type(self).__name__}({names}{f', {len(self.params)} flows' * self._is_multi})"

    def _repr_mimebundle_(self, **_: Any) -> Any:
        from oryxnb.views.display import workflow_bundle

        return workflow_bundle(self)


class Affected(list[Task]):
    """Tasks, shown as a line rather than as a list of thousands."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        shown = ", ".join(map(repr, self[:6])) + ", ..." * (len(self) > 6)
        printer.text(f"{len(self):,} task{'s' * (len(self) != 1)}{': ' * bool(self)}{shown}")


class WorkflowMulti(Workflow):
    """Several sets of parameters for one task, as one graph. Methods give a dict by flow, or take `flow=`."""

    _is_multi = True

    def __init__(
        self, task: Any = None, params: Any = None, path: PathLike | None = None, env: str | None = None
    ) -> None:
        if isinstance(params, list | tuple):
            params = dict(enumerate(params))
        if not isinstance(params, dict) or not params:
            raise ParameterError(
                "WorkflowMulti needs params: {'name': [values]}, or {'flow': {'name': value}}."
            )
        if not all(isinstance(each, dict) for each in params.values()):
            grid = expand_grid(
                {
                    name: v if hasattr(v, "__iter__") and not isinstance(v, str | dict) else [v]
                    for name, v in params.items()
                }
            )
            params = grid if len(params) > 1 else dict(enumerate(grid.values()))
        super().__init__(task, params, path, env)


def _flow_by_position(method: Callable[..., Any], position: int) -> Callable[..., Any]:
    @functools.wraps(method)
    def lifted(self: Workflow, *args: Any, **kwargs: Any) -> Any:
        if len(args) > position:
            return method(self, *args[:position], *args[position + 1 :], flow=args[position], **kwargs)
        return method(self, *args, **kwargs)

    return lifted


# oryxflow's WorkflowMulti takes `flow` straight after the tasks.
for _name in [
    "run",
    "preview",
    "get_task",
    "outputLoad",
    "outputLoadAll",
    "outputLoadMeta",
    "outputLoadMetaJson",
    "outputPath",
    "reset",
    "reset_upstream",
    "accept_code",
]:
    setattr(WorkflowMulti, _name, _flow_by_position(getattr(Workflow, _name), 1))
for _name in ("reset_downstream", "dependents", "dependencies"):
    setattr(WorkflowMulti, _name, _flow_by_position(getattr(Workflow, _name), 2))


def workflow_of(tasks: Any) -> Workflow:
    """A workflow for bare tasks, in the store of the workflow that handed them out, if one did."""
    flow = Workflow(tasks)
    for task in listed(tasks)[:1]:
        flow._location, flow.attached = getattr(task, "_home", None) or (None, getattr(task, "flows", None))
    return flow


Task._make_workflow = staticmethod(workflow_of)


def _pool(workers: int | None, executor: Any, threads: bool) -> Any:
    if workers in (None, 1) and executor is None:
        return None
    from oryxnb.engine.pools import make_pool

    return make_pool(workers, executor, threads)


def _with_roots(plan: Plan) -> tuple[Plan, list[Node]]:
    return plan, plan.roots


def _is_tag(name: str, plan: Plan) -> bool:
    spec = plan.roots[0].spec
    return name not in spec.secret and (name not in spec.parameters or spec.parameters[name].significant)


def _paths_of(targets: Any) -> Any:
    if hasattr(type(targets), "path"):
        return targets.path
    return (
        {name: _paths_of(each) for name, each in targets.items()}
        if isinstance(targets, dict)
        else list(map(_paths_of, targets))
    )


def _all(plan: Plan, root: Node, load: Callable[[Outputs], Any]) -> dict[str, Any]:
    """By family name, or by identity where a family has several instances."""
    nodes = plan.upstream([root])[::-1]
    counts = Counter(node.name for node in nodes)
    return {node.name if counts[node.name] == 1 else node.id: load(plan.outputs(node)) for node in nodes}


def _paths(plan: Plan, band: set[Node], goals: set[Node]) -> list[list[Task]]:
    found: list[list[Task]] = []
    route: list[Node] = []
    pending = [(root, 0) for root in dict.fromkeys(plan.roots) if root in band]
    while pending:
        node, depth = pending.pop()
        route[depth:] = [node]
        if node in goals:
            found.append([each.task for each in route])
        if len(found) > _MOST_PATHS:
            raise GraphError(
                f"There are more than {_MOST_PATHS:,} routes. Leave out paths=True to get the tasks on them."
            )
        pending += [(each, depth + 1) for each in reversed(dict.fromkeys(node.inputs)) if each in band]
    return found
