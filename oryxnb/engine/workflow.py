"""Workflows: the one set of methods behind Python calls, magics and buttons."""

from __future__ import annotations

from typing import Any

from oryxnb.engine import events, upkeep, versions, waits
from oryxnb.engine.explain import Explanation
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.reading import Reading
from oryxnb.engine.results import MultiRunResult, RunResult
from oryxnb.engine.saving import name_outputs, staged
from oryxnb.engine.scheduler import Run
from oryxnb.engine.selection import CHECKING
from oryxnb.engine.targets import family_of, listed, not_in_graph, only_one
from oryxnb.errors import GraphError
from oryxnb.store.location import PathLike
from oryxnb.tasks import Task


class Workflow(Reading):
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
        """Run what is not complete. A failure stops its own branch, and `abort` raises it at the end."""
        pool = _pool(workers, executor, threads)
        if forced_all_upstream:
            self.reset_upstream(tasks, flow=flow)
        elif forced_all:
            self._reset(*_with_roots(self.plan(tasks, flow=flow)))
        if forced is not None:
            self._reset(*self._named(forced, flow, root=tasks))
        plan, roots = self._settled(tasks, flow)
        run = Run(plan, pool)
        if run.todo and not run.nested and waits.terminal():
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

    @waits.showing(CHECKING)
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

    @waits.showing(CHECKING)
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

        _, roots = self._plan(self._roots(tasks, flow))
        texts = {name: tree(tops, show_params, clip_params, indent) for name, tops in roots.items()}
        return print(*texts.values(), sep="\n") if print_it else self._by_flow(texts, flow)

    @waits.showing(CHECKING)
    def why(self, task: Any = None, *, flow: Any = None) -> Explanation:
        """What has changed since a task, or each of a family, last ran."""
        return Explanation(*self._named(task, flow))

    @waits.showing("Reading the history")
    def history(self, task: Any = None, *, flow: Any = None) -> Any:
        """A frame with a row for each stored version of a task."""
        return versions.history(*self._named(task, flow))

    @waits.showing("Comparing the versions")
    def diff(
        self, task: Any = None, old: int | None = None, new: int | None = None, *, flow: Any = None
    ) -> versions.Diff:
        """How a task's output differs between two versions: by default the current one and the one before."""
        plan, nodes = self._named(task, flow)
        return versions.Diff(plan, only_one(nodes), old, new)

    def supply(self, task: Task, data: Any, from_list: bool, options: dict[str, Any]) -> None:
        """Put an external task's output in place."""
        plan = self.plan(task)
        places = plan.judge.external_files(plan.roots[0])
        for name, value in name_outputs(task, plan.roots[0].spec.outputs, data, from_list).items():
            format = "pickle" if task._format == "auto" else str(task._format)
            plan.judge.shelf.place(places[name], staged(task, value, format, options))
        events.emit(events.StoreChanged())

    @waits.showing(CHECKING)
    def reset(self, task: Any = None, confirm: bool = False, *, flow: Any = None) -> list[Task]:
        """Make a task, or a whole family, and all downstream of it run again. Gives the tasks affected."""
        return self._reset(*self._named(task, flow))

    @waits.showing(CHECKING)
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

    @waits.showing(CHECKING)
    def accept(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """Keep the last result of a task, or of every task, despite edits to its code or its globals."""
        plan, nodes = self._named(task, flow)
        return self._accept(plan, plan.nodes if task is None else nodes)

    @waits.showing(CHECKING)
    def accept_code(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """`accept`, for a task and all upstream of it."""
        plan, nodes = self._named(task, flow)
        return self._accept(plan, plan.upstream(nodes))

    def _accept(self, plan: Plan, nodes: list[Node]) -> list[Task]:
        accepted = upkeep.accept(plan, nodes)
        events.emit(events.StoreChanged())
        return Affected(node.task for node in accepted)

    @waits.showing(CHECKING)
    def gc(self, older_than: Any = None, max_size: Any = None, dry_run: bool = False) -> upkeep.Cleanup:
        """Delete results that are not current: all, those past an age, or down to a size."""
        cleanup = upkeep.collect_garbage(self._settled(None, None)[0], older_than, max_size, dry_run)
        events.emit(events.StoreChanged())
        return cleanup

    @waits.showing("Exporting")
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
