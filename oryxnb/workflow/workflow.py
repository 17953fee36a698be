"""Workflows: the one set of methods behind Python calls, magics and buttons."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any, Never, Self

from oryxnb.engine import events
from oryxnb.engine.evidence import Purpose
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.errors import GraphError, OryxError, ParameterError, suggest
from oryxnb.store.location import Location, PathLike
from oryxnb.store.target import META, META_JSON
from oryxnb.tasks import Task, handles
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.spec import forget_specs
from oryxnb.tasks.stacking import stack_outputs
from oryxnb.workflow import accepting, cleanup, delivery, nesting, reading, resets, versions, waits
from oryxnb.workflow.experiments import experiments
from oryxnb.workflow.explain import Explanation
from oryxnb.workflow.naming import (
    check_names,
    family_of,
    listed,
    matching,
    of_families,
    only_one,
    refuse_keywords,
    shared_parameters,
    stored_names,
)
from oryxnb.workflow.overrides import put_in_place
from oryxnb.workflow.planner import CHECKING, Planner, store_for
from oryxnb.workflow.results import Affected, MultiRunResult, RunResult
from oryxnb.workflow.runs import Run, pool_for


class Workflow:
    """A task, the parameters to run it with, and the store that keeps its results.

    `confirm`, `cached` and `execution_summary` are taken for oryxflow's sake, and change nothing.
    """

    __oryx_runs_tasks__ = True
    _is_multi = False
    _checks_overrides = True

    def __init__(
        self,
        task: Any = None,
        params: Any = None,
        path: PathLike | None = None,
        env: str | None = None,
        *,
        overrides: dict[Any, Any] | None = None,
        **unknown: Never,
    ) -> None:
        if unknown:
            refuse_keywords(Workflow.__init__, unknown, 'Workflow(task, {{"{}": ...}})')
        if params is not None and not self._is_multi and not isinstance(params, dict):
            raise ParameterError(
                f"params must be a dict of names and values, not {type(params).__name__}. "
                "For a list, use WorkflowMulti."
            )
        self.params: dict[Any, Any] = {} if params is None else params
        self.path, self.env, self.overrides = path, env, dict(overrides or {})
        self.attached: dict[str, Any] | None = None
        self._location: Location | None = None
        self._made_in = nesting.running_task()
        self.set_default(task)

    def __oryx_fingerprint__(self) -> Any:
        return self.default_task, self.params, self.path, self.env, *self.overrides.items()

    def set_default(self, task: Any) -> None:
        """Choose the task, or the list of tasks, that methods act on when they are given none."""
        forget_specs()
        check_names(
            listed(task), dict.fromkeys(name for params in self.params_by_flow().values() for name in params)
        )
        self.default_task = task

    def attach_flow(self, flow: Any = None, flow_name: str = "flow") -> None:
        """Let tasks reach another workflow as `self.flows[flow_name]`."""
        self.attached = {**(self.attached or {}), flow_name: flow}

    def params_by_flow(self, flow: Any = None) -> dict[Any, dict[str, Any]]:
        """The parameters of each flow meant."""
        if not self._is_multi:
            return {None: self.params}
        if flow is not None and flow not in self.params:
            raise OryxError(f"There is no flow {flow!r}.{suggest(str(flow), map(str, self.params))}")
        return self.params if flow is None else {flow: self.params[flow]}

    def _by_flow(self, values: dict[Any, Any], flow: Any) -> Any:
        return values if self._is_multi and flow is None else next(iter(values.values()))

    def with_params(self, **values: Any) -> Self:
        """The same workflow with some parameters changed."""
        other = copy.copy(self)
        changed = {name: {**params, **values} for name, params in self.params_by_flow().items()}
        other.params = self._by_flow(changed, None)
        other.set_default(self.default_task)
        return other

    def parameters(self) -> dict[str, tuple[Parameter, Any]]:
        """The default tasks' parameters that all flows agree on, each with its value or None."""
        return shared_parameters(listed(self.default_task), list(self.params_by_flow().values()))

    @property
    def location(self) -> Location:
        return self._location or store_for(listed(self.default_task), self.path, self.env)

    @property
    def _planner(self) -> Planner:
        return Planner(self, self._made_in, self._checks_overrides)

    def plan(self, task: Any = None, reuse_large: bool = False, *, flow: Any = None) -> Plan:
        """A snapshot of the graph and its statuses."""
        return self._planner.plan(task, flow, reuse_large=reuse_large)[0]

    @waits.showing("Loading")
    def _each(self, task: Any, flow: Any, answer: Callable[[Plan, Node], Any]) -> Any:
        """An answer about one task of each flow."""
        plan, nodes = self._planner.loadable(task, flow)
        several = isinstance(self.default_task if task is None else task, list | tuple)
        answers = {}
        for name, roots in nodes.items():
            for root in roots:
                plan.note_load(root)
            answers[name] = (
                [answer(plan, root) for root in roots] if several else answer(plan, only_one(roots))
            )
        return self._by_flow(answers, flow)

    def _handed_out(self, task: Task, location: Location | None = None) -> Task:
        return handles.at_home(task, (location or self.location, self.attached, self.overrides))

    def get_task(self, task: Any = None, *, flow: Any = None) -> Any:
        """The instance of a task that this workflow's parameters give."""
        found = {}
        for name, tasks in self._planner.roots(task, flow).items():
            if len(tasks) > 1 and not isinstance(self.default_task if task is None else task, list | tuple):
                only_one(self.plan(tasks).roots)
            found[name] = (
                self._handed_out(tasks[0]) if len(tasks) == 1 else list(map(self._handed_out, tasks))
            )
        return self._by_flow(found, flow)

    def one_task(self, task: Any = None) -> Task:
        return self._handed_out(only_one(self._planner.named(task, None)[1]).task)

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
        **unknown: Never,
    ) -> RunResult:
        """Run what is not complete. A failure stops its own branch, and `abort` raises it at the end."""
        if unknown:
            refuse_keywords(Workflow.run, unknown, "flow.with_params({}=...).run()")
        pool = pool_for(workers, executor, threads)
        if forced is True:
            raise OryxError(
                "forced= takes the tasks to run again. To run this one again, write forced_all=True, "
                "or forced_all_upstream=True for all that it needs too."
            )
        if forced_all_upstream:
            self.reset_upstream(tasks, flow=flow)
        elif forced_all:
            plan = self.plan(tasks, flow=flow)
            resets.reset(plan, plan.roots)
        if forced not in (None, False):
            resets.reset(*self._planner.named(forced, flow, root=tasks))
        plan, roots = self._planner.settled(tasks, flow, Purpose.RUN)
        flows, said = self.params_by_flow(flow).values(), set[str]()
        delivery.warn_of_defaults(plan, flows, said)
        run = Run(plan, pool)
        if run.todo and not run.nested and (line := waits.terminal()):
            from oryxnb.views.terminal import show_progress

            show_progress(run, line)
        result = run.execute()
        delivery.warn_of_defaults(plan, flows, said)  # the graph may have grown
        if abort:
            result.raise_failures()
        if self._is_multi and flow is None:
            return MultiRunResult(result, run.ledger, roots)
        return result

    def start(
        self,
        tasks: Any = None,
        workers: int | None = None,
        *,
        executor: Any = None,
        threads: bool = False,
        flow: Any = None,
        **unknown: Never,
    ) -> Run:
        """Run in the background. What comes back has `wait()`, `cancel()` and `done`."""
        if unknown:
            refuse_keywords(Workflow.start, unknown, "flow.with_params({}=...).start()")
        pool = pool_for(workers, executor, threads)
        plan = self._planner.plan(tasks, flow, Purpose.RUN)[0]
        delivery.warn_of_defaults(plan, self.params_by_flow(flow).values(), set())
        return Run(plan, pool, background=True).start()

    def complete(self, task: Any = None, cascade: bool = True, *, flow: Any = None) -> bool:
        return all(node.result for node in self.plan(task, flow=flow).roots)

    @waits.showing(CHECKING)
    def status(self, task: Any = None, *, flow: Any = None) -> Any:
        """A frame with a row for each task."""
        return reading.status_table(self.plan(task, flow=flow))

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

        _, roots = self._planner.plan(tasks, flow)
        texts = {name: tree(tops, show_params, clip_params, indent) for name, tops in roots.items()}
        return print(*texts.values(), sep="\n") if print_it else self._by_flow(texts, flow)

    @waits.showing(CHECKING)
    def why(self, task: Any = None, *, flow: Any = None) -> Explanation:
        """What has changed since a task, or each of a family, last ran."""
        return Explanation(*self._planner.named(task, flow))

    @waits.showing("Reading the history")
    def history(self, task: Any = None, *, flow: Any = None, all_params: bool = False) -> Any:
        """A frame with a row for each stored version of a task. `all_params` goes beyond this graph's."""
        if not all_params:
            return versions.history(*self._planner.named(task, flow))
        plan = self.plan(flow=flow)
        families = list(
            dict.fromkeys(map(family_of, self._planner.defaults() if task is None else listed(task)))
        )
        return versions.history(plan, [node for name in families for node in matching(plan, name)], families)

    @waits.showing("Reading the history")
    def experiments(self, task: Any = None, *, flow: Any = None) -> Any:
        """A frame of a task's results under all parameters: what changed, and the output's numbers."""
        return experiments(*self._planner.named(task, flow))

    @waits.showing("Comparing the versions")
    def diff(
        self, task: Any = None, old: int | None = None, new: int | None = None, *, flow: Any = None
    ) -> Any:
        """How a task's output differs between two versions: by default the current one and the one before."""
        diffs = versions.Diffs()
        for name in self.params_by_flow(flow):
            plan, nodes = self._planner.named(task, name)
            diffs[name] = versions.Diff(plan, only_one(nodes), old, new)
        return self._by_flow(diffs, flow)

    @waits.showing(CHECKING)
    def dependents(self, task: Any, root: Any = None, paths: bool = False, *, flow: Any = None) -> Any:
        """A task and all that need it; with `paths`, each route to it from the root."""
        plan, roots = self._planner.plan(root, flow)
        goals = {node for each in self._planner.exactly(task, flow, root) for node in matching(plan, each)}
        band = set(plan.downstream(goals))
        if paths:
            return self._by_flow(
                {name: reading.routes(tops, band, goals) for name, tops in roots.items()}, flow
            )
        return self._by_flow(self._tasks_under(plan, roots, band), flow)

    @waits.showing(CHECKING)
    def dependencies(
        self, task: Any = None, target: Any = None, paths: bool = False, *, flow: Any = None
    ) -> Any:
        """A task and all that it needs; with `target`, only those on the way to that."""
        if target is not None:
            return Workflow.dependents(self, target, task, paths, flow=flow)
        plan, roots = self._planner.plan(task, flow)
        return self._by_flow(self._tasks_under(plan, roots, plan.nodes), flow)

    def _tasks_under(self, plan: Plan, roots: dict[Any, list[Node]], nodes: Iterable[Node]) -> dict[Any, Any]:
        """For each flow, the tasks of those nodes that are in its graph."""
        tasks = {node: self._handed_out(node.task, plan.location) for node in nodes}
        return {
            name: {tasks[node] for node in plan.upstream(tops) if node in tasks}
            for name, tops in roots.items()
        }

    def output(self, task: Any = None, *, flow: Any = None) -> Any:
        return self._each(task, flow, lambda plan, node: plan.outputs(node).targets())

    def outputPath(self, task: Any = None, *, flow: Any = None) -> Any:
        return self._each(task, flow, lambda plan, node: reading.paths_of(plan.outputs(node).targets()))

    def outputLoad(
        self,
        task: Any = None,
        keys: Any = None,
        as_dict: bool = False,
        cached: bool = False,
        *,
        flow: Any = None,
        version: int | None = None,
        new_code: bool = False,
    ) -> Any:
        """A task's current output, or a `version` from its history. One that is not current is an error.

        So is a version that holds a class or a function which has changed since, unless `new_code`.
        """
        if version is not None:
            return self._each(
                task,
                flow,
                lambda plan, node: versions.outputs_of(plan, node, version, new_code).load(keys, as_dict),
            )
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
            task,
            flow,
            lambda plan, node: reading.all_upstream(plan, node, lambda outputs: outputs.load(keys, as_dict)),
        )

    def outputLoadAllMeta(self, task: Any = None, *, flow: Any = None) -> Any:
        def meta(outputs: Outputs) -> Any:
            return outputs.meta(META) if outputs.record is None or outputs.target(META).exists() else None

        return self._each(task, flow, lambda plan, node: reading.all_upstream(plan, node, meta))

    @waits.showing("Loading")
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
        plan, roots = self._planner.loadable(task, None)
        items = reading.tagged(
            plan, roots, self.params_by_flow(), lambda each: each.load_to_stack(keys, as_dict, not concat_fn)
        )
        return stack_outputs(items, concat_fn, tagkeys)

    def outputs_of(self, task: Task) -> Outputs:
        return self._each(task, None, Plan.outputs)  # type: ignore[no-any-return]

    def inputs_of(self, task: Task) -> Inputs:
        return self._each(task, None, Plan.inputs)  # type: ignore[no-any-return]

    def supply(self, task: Task, data: Any, from_list: bool, options: dict[str, Any]) -> None:
        """Put an external task's output in place."""
        put_in_place(self.plan(task), task, data, from_list, options)

    @waits.showing(CHECKING)
    def reset(
        self, task: Any = None, confirm: bool = False, *, flow: Any = None, stored: Iterable[str] = ()
    ) -> Affected:
        """Make a task, or a whole family, and all downstream of it run again. Gives the tasks affected.

        `stored` names tasks outside the graph to reset with them, as `history` spells them.
        """
        return resets.reset(*self._planner.named(task, flow), stored)

    @waits.showing(CHECKING)
    def reset_upstream(
        self, task: Any = None, confirm: bool = False, only: Any = None, *, flow: Any = None
    ) -> Affected:
        """Reset a task and all that it needs, or of those `only` some families."""
        plan, nodes = self._planner.named(task, flow)
        return resets.reset(plan, of_families(plan, plan.upstream(nodes), only))

    def reset_downstream(
        self, task: Any = None, task_downstream: Any = None, confirm: bool = False, *, flow: Any = None
    ) -> list[Task]:
        """Reset a task wherever the graph of `task_downstream` has it."""
        return resets.reset(*self._planner.named(task, flow, root=task_downstream))

    def undo_reset(self, task: Any = None, *, flow: Any = None) -> Affected:
        """Take back the last reset that touches this graph. Gives the tasks affected."""
        return resets.undo(self._planner.as_last_seen(task, flow))

    @waits.showing(CHECKING)
    def accept(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """Keep the last result of a task, or of every task, despite edits and upgrades."""
        plan, nodes = self._planner.named(task, flow)
        return accepting.accept(plan, plan.nodes if task is None else nodes, task is None)

    @waits.showing(CHECKING)
    def accept_code(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """`accept`, for a task and all upstream of it."""
        plan, nodes = self._planner.named(task, flow)
        return accepting.accept(plan, plan.upstream(nodes), task is None)

    @waits.showing(CHECKING)
    def gc(
        self, older_than: Any = None, max_size: Any = None, dry_run: bool = False, *, task: Any = None
    ) -> cleanup.Cleanup:
        """Delete results that are not current: all, one task's, those past an age, or down to a size."""
        plan = self._planner.settled(None, None, Purpose.UPKEEP)[0]
        meant = self._planner.exactly(task, None)
        only = None if task is None else {name for each in meant for name in stored_names(plan, each)}
        removed = cleanup.collect_garbage(plan, older_than, max_size, dry_run, only)
        events.emit(events.StoreChanged())
        return removed

    @waits.showing("Exporting")
    def export(self, path: PathLike) -> Any:
        """Write the graph as .svg, .dot or .mmd, or as an .html report with summaries."""
        from oryxnb.views.export import export

        return export(self, path)

    def get_flow(self, flow: Any = None) -> Workflow:
        params = self.params_by_flow(flow)
        if len(params) > 1:
            raise GraphError(f"Name one of the flows: {', '.join(map(repr, params))}.")
        single = Workflow(self.default_task, next(iter(params.values())), self.path, self.env)
        single.attached, single.overrides = self.attached, self.overrides
        return single

    def __repr__(self) -> str:
        names = ", ".join(map(family_of, listed(self.default_task)))
        return f"{type(self).__name__}({names}{f', {len(self.params)} flows' * self._is_multi})"

    def _repr_mimebundle_(self, **_: Any) -> Any:
        from oryxnb.views.display import workflow_bundle

        return workflow_bundle(self)


def workflow_of(tasks: Any) -> Workflow:
    """A workflow for bare tasks, in the store of the workflow that handed them out, if one did."""
    nesting.note_use_of_tasks()
    flow = Workflow(tasks)
    for task in listed(tasks)[:1]:
        home: Any = handles.home(task) or (None, getattr(task, "flows", None), {})
        flow._location, flow.attached, flow.overrides = home
        flow._checks_overrides = False  # they are for the whole graph, of which this is a part
    return flow
