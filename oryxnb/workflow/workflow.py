"""Workflows: the one set of methods behind Python calls, magics and buttons."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

from oryxnb.attempts.attempt import Attempt
from oryxnb.attempts.saving import name_outputs, staged
from oryxnb.engine import events
from oryxnb.engine.evidence import Purpose
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.sharing import Sharing
from oryxnb.errors import GraphError, OryxError, ParameterError, suggest
from oryxnb.store.location import Location, PathLike, locate
from oryxnb.store.target import META, META_JSON
from oryxnb.tasks import Task, handles
from oryxnb.tasks.identity import display
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.registry import newest
from oryxnb.tasks.spec import forget_specs, spec_of
from oryxnb.tasks.stacking import concat_iter
from oryxnb.tracking.recorder import recorders
from oryxnb.workflow import accepting, cleanup, nesting, reading, versions, waits
from oryxnb.workflow.experiments import experiments
from oryxnb.workflow.explain import Explanation
from oryxnb.workflow.naming import (
    check_names,
    family_of,
    instantiate,
    is_task_class,
    listed,
    matching,
    not_in_graph,
    only_one,
    stored_names,
)
from oryxnb.workflow.overrides import Overrides
from oryxnb.workflow.planning import current_plan
from oryxnb.workflow.results import MultiRunResult, RunResult
from oryxnb.workflow.runs import Run, wait_for_others

CHECKING = "Checking what has changed"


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
    ) -> None:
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
        found = Parameters()
        for target in filter(is_task_class, listed(self.default_task)):
            for name, parameter in spec_of(newest(target)).parameters.items():
                default = parameter.task_value() if parameter.has_task_value() else None
                values = [params.get(name, default) for params in self.params_by_flow().values()]
                if len(set(map(repr, values))) == 1:
                    found[name] = (parameter, values[0])
        return found

    @property
    def location(self) -> Location:
        if self._location:
            return self._location
        path = self.path
        for target in listed(self.default_task)[:1] if path is None else ():
            path = (
                spec_of(newest(target)).path
                if is_task_class(target)
                else handles.store_path(instantiate(target, {}))
            )
        running = [each for each in recorders() if isinstance(each, Attempt)]
        if path is None and self.env is None and running:
            return running[0].instructions.storage.location
        return locate(path, self.env)

    def _defaults(self) -> list[Any]:
        if self.default_task is None:
            raise GraphError(
                "This workflow has no default task. Pass one, or call flow.set_default(SomeTask)."
            )
        return listed(self.default_task)

    def _roots(self, tasks: Any, flow: Any = None) -> dict[Any, list[Task]]:
        """Each flow's instances. A family that needs parameters means those in the graph."""
        forget_specs()
        found: dict[Any, list[Task]] = {}
        whole = functools.cache(lambda: self._plan(self._roots(None, flow)))

        def in_graph(target: Any, name: Any) -> list[Task]:
            plan, tops = whole()
            named = family_of(target)
            return [node.task for node in plan.upstream(tops[name]) if named in (node.name, node.id)]

        for name, params in self.params_by_flow(flow).items():
            found[name] = []
            for target in self._defaults() if tasks is None else listed(tasks):
                try:
                    if not isinstance(target, str):
                        found[name].append(instantiate(target, params))
                        if self._made_in and is_task_class(target):
                            nesting.check_passed_on(self._made_in, found[name][-1], params)
                        continue
                except ParameterError:
                    if tasks is None or self.default_task is None or target in self._defaults():
                        raise
                    if not in_graph(target, name):
                        raise
                if not (members := in_graph(target, name)):
                    raise not_in_graph(self.plan(flow=name), target)
                found[name] += members
        return found

    def plan(self, task: Any = None, reuse_large: bool = False, *, flow: Any = None) -> Plan:
        """A snapshot of the graph and its statuses."""
        return self._plan(self._roots(task, flow), reuse_large=reuse_large)[0]

    @waits.showing(CHECKING)
    def _plan(
        self, roots: dict[Any, list[Task]], purpose: Purpose = Purpose.LOOK, reuse_large: bool = False
    ) -> tuple[Plan, dict[Any, list[Node]]]:
        overrides = Overrides(self.overrides, self.location) if self.overrides else None
        plan = current_plan(
            [task for tasks in roots.values() for task in tasks],
            self.location,
            self.attached,
            purpose,
            reuse_large,
            overrides,
        )
        if (
            overrides
            and self._checks_overrides
            and {root.name for root in plan.roots} == set(map(family_of, listed(self.default_task)))
        ):
            overrides.check_used(plan)
        nesting.check_reached(plan, {name for params in self.params_by_flow().values() for name in params})
        nodes = iter(plan.roots)
        return plan, {name: [next(nodes) for _ in tasks] for name, tasks in roots.items()}

    @waits.showing(CHECKING)
    def _settled(self, tasks: Any, flow: Any, purpose: Purpose) -> tuple[Plan, dict[Any, list[Node]]]:
        """A plan made once any background run has finished with these tasks."""
        while True:
            plan, nodes = self._plan(self._roots(tasks, flow), purpose)
            if not wait_for_others(plan):
                return plan, nodes

    def _loadable(self, tasks: Any, flow: Any) -> tuple[Plan, dict[Any, list[Node]]]:
        plan, nodes = self._settled(tasks, flow, Purpose.LOAD)
        if plan.location.is_remote:
            Sharing(plan, [node.result for node in plan.nodes]).note_load()
        is_a_part = (tasks is not None or flow is not None) and self.default_task is not None
        if is_a_part and plan.cache.keys.standing.changes and not all(root.result for root in plan.roots):
            # Which changes to globals a task sees depends on its place in the whole graph.
            with suppress(ParameterError):
                whole = self._settled(None, None, Purpose.LOAD)[0]
                if all(root.id in whole.by_id for root in plan.roots):
                    return whole, {
                        name: [whole.by_id[each.id] for each in found] for name, found in nodes.items()
                    }
        return plan, nodes

    @waits.showing("Loading")
    def _each(self, task: Any, flow: Any, answer: Callable[[Plan, Node], Any]) -> Any:
        """An answer about one task of each flow."""
        plan, nodes = self._loadable(task, flow)
        several = isinstance(self.default_task if task is None else task, list | tuple)
        answers = {}
        for name, roots in nodes.items():
            for root in roots:
                plan.note_load(root)
            answers[name] = (
                [answer(plan, root) for root in roots] if several else answer(plan, only_one(roots))
            )
        return self._by_flow(answers, flow)

    def _named(self, task: Any, flow: Any, root: Any = None) -> tuple[Plan, list[Node]]:
        """The whole graph, and in it an instance, or every instance of a family. With no task, the roots."""
        has_graph = root is not None or self.default_task is not None or task is None
        try:
            plan = self._as_last_seen(root, flow) if has_graph else self._as_last_seen(task, flow)
        except ParameterError:
            if task is None:
                raise
            # The default task lacks a parameter that this one may not need.
            plan = self._as_last_seen(task, flow)
        if task is None:
            return plan, list(dict.fromkeys(plan.roots))
        if outside := [target for target in listed(task) if not matching(plan, target)]:
            plan = self._as_last_seen([*(node.task for node in plan.roots), *outside], flow)
        return plan, list(dict.fromkeys(node for target in listed(task) for node in matching(plan, target)))

    def _as_last_seen(self, task: Any, flow: Any) -> Plan:
        """A plan in which a fan-out whose items must be made again has those that it last had."""
        return self._plan(self._roots(task, flow), Purpose.UPKEEP)[0]

    def _handed_out(self, task: Task, location: Location | None = None) -> Task:
        return handles.at_home(task, (location or self.location, self.attached, self.overrides))

    def get_task(self, task: Any = None, *, flow: Any = None) -> Any:
        """The instance of a task that this workflow's parameters give."""
        found = {}
        for name, tasks in self._roots(task, flow).items():
            if len(tasks) > 1 and not isinstance(self.default_task if task is None else task, list | tuple):
                only_one(self.plan(tasks).roots)
            found[name] = (
                self._handed_out(tasks[0]) if len(tasks) == 1 else list(map(self._handed_out, tasks))
            )
        return self._by_flow(found, flow)

    def one_task(self, task: Any = None) -> Task:
        return self._handed_out(only_one(self._named(task, None)[1]).task)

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
        plan, roots = self._settled(tasks, flow, Purpose.RUN)
        run = Run(plan, pool)
        if run.todo and not run.nested and waits.terminal():
            from oryxnb.views.terminal import show_progress

            show_progress(run)
        result = run.execute()
        if abort:
            result.raise_failures()
        if self._is_multi and flow is None:
            return MultiRunResult(result, run.scheduler, roots)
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
        return Run(self._plan(self._roots(tasks, flow), Purpose.RUN)[0], pool, background=True).start()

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
    def history(self, task: Any = None, *, flow: Any = None, all_params: bool = False) -> Any:
        """A frame with a row for each stored version of a task. `all_params` goes beyond this graph's."""
        if not all_params:
            return versions.history(*self._named(task, flow))
        plan = self.plan(flow=flow)
        families = list(dict.fromkeys(map(family_of, self._defaults() if task is None else listed(task))))
        return versions.history(plan, [node for name in families for node in matching(plan, name)], families)

    @waits.showing("Reading the history")
    def experiments(self, task: Any = None, *, flow: Any = None) -> Any:
        """A frame of a task's results under all parameters: what changed, and the output's numbers."""
        return experiments(*self._named(task, flow))

    @waits.showing("Comparing the versions")
    def diff(
        self, task: Any = None, old: int | None = None, new: int | None = None, *, flow: Any = None
    ) -> versions.Diff:
        """How a task's output differs between two versions: by default the current one and the one before."""
        plan, nodes = self._named(task, flow)
        return versions.Diff(plan, only_one(nodes), old, new)

    @waits.showing(CHECKING)
    def dependents(self, task: Any, root: Any = None, paths: bool = False, *, flow: Any = None) -> Any:
        """A task and all that need it; with `paths`, each route to it from the root."""
        plan, roots = self._plan(self._roots(root, flow))
        goals = set(matching(plan, task))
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
        plan, roots = self._plan(self._roots(task, flow))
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
    ) -> Any:
        """A task's current output, or a `version` from its history. One that is not current is an error."""
        if version is not None:
            return self._each(
                task, flow, lambda plan, node: versions.outputs_of(plan, node, version).load(keys, as_dict)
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
        plan, roots = self._loadable(task, None)
        items = []
        wanted = [(name, node) for name, nodes in roots.items() for node in nodes]
        for name, node in waits.counted(wanted, "Loading"):
            plan.note_load(node)
            tags = {
                key: value
                for key, value in self.params_by_flow(name)[name].items()
                if reading.is_tag(key, plan)
            }
            label, tags = (node.id, tags | node.values) if len(roots[name]) > 1 else (name, tags)
            items.append((label, tags, plan.outputs(node).load(keys, as_dict)))
        return concat_iter(items, concat_fn, tagkeys)

    def outputs_of(self, task: Task) -> Outputs:
        return self._each(task, None, Plan.outputs)  # type: ignore[no-any-return]

    def inputs_of(self, task: Task) -> Inputs:
        return self._each(task, None, Plan.inputs)  # type: ignore[no-any-return]

    def supply(self, task: Task, data: Any, from_list: bool, options: dict[str, Any]) -> None:
        """Put an external task's output in place."""
        plan = self.plan(task)
        places = plan.cache.external_files(plan.roots[0])
        if any("://" in place for place in places.values()):
            raise OryxError(
                f"{task} is external, and its file can't be put in a store at a URL. Set `path` on it to a "
                "folder, or make it an ordinary task that returns the value."
            )
        spec = plan.roots[0].spec
        format = "pickle" if spec.format == "auto" else str(spec.format)
        for name, value in name_outputs(task, spec.outputs, format, data, from_list).items():
            plan.cache.storage.place(places[name], staged(task, value, format, options, spec.in_memory))
        events.emit(events.StoreChanged())

    @waits.showing(CHECKING)
    def reset(
        self, task: Any = None, confirm: bool = False, *, flow: Any = None, stored: Iterable[str] = ()
    ) -> list[Task]:
        """Make a task, or a whole family, and all downstream of it run again. Gives the tasks affected.

        `stored` names tasks outside the graph to reset with them, as `history` spells them.
        """
        return self._reset(*self._named(task, flow), stored)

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

    def _reset(self, plan: Plan, nodes: list[Node], stored: Iterable[str] = ()) -> list[Task]:
        nodes = plan.with_members(nodes)
        if nodes:
            plan.cache.database.reset([*(node.key for node in nodes), *stored])
            events.emit(events.StoreChanged())
        return Affected(node.task for node in plan.downstream(nodes))

    def undo_reset(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """Take back the last reset that touches this graph. Gives the tasks affected."""
        plan = self._as_last_seen(task, flow)
        if not plan.resets:
            return Affected()
        last = max(plan.resets.values())
        plan.cache.database.undo_reset(last)
        events.emit(events.StoreChanged())
        return Affected(node.task for node in plan.nodes if node.epoch == last)

    @waits.showing(CHECKING)
    def accept(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """Keep the last result of a task, or of every task, despite edits and upgrades."""
        plan, nodes = self._named(task, flow)
        return self._accept(plan, plan.nodes if task is None else nodes, task is None)

    @waits.showing(CHECKING)
    def accept_code(self, task: Any = None, *, flow: Any = None) -> list[Task]:
        """`accept`, for a task and all upstream of it."""
        plan, nodes = self._named(task, flow)
        return self._accept(plan, plan.upstream(nodes), task is None)

    def _accept(self, plan: Plan, nodes: list[Node], whole_upgrade: bool) -> list[Task]:
        accepted = accepting.accept(plan, nodes, whole_upgrade)
        events.emit(events.StoreChanged())
        return Affected(node.task for node in accepted)

    @waits.showing(CHECKING)
    def gc(
        self, older_than: Any = None, max_size: Any = None, dry_run: bool = False, *, task: Any = None
    ) -> cleanup.Cleanup:
        """Delete results that are not current: all, one task's, those past an age, or down to a size."""
        plan = self._settled(None, None, Purpose.UPKEEP)[0]
        only = None if task is None else {name for each in listed(task) for name in stored_names(plan, each)}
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


class Parameters(dict[str, tuple[Parameter, Any]]):
    def __repr__(self) -> str:  # which a saved notebook keeps
        return "{" + ", ".join(f"{name!r}: {display(name, value)}" for name, (_, value) in self.items()) + "}"


class Affected(list[Task]):
    """Tasks, shown as a line rather than as a list of thousands."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        shown = ", ".join(map(repr, self[:6])) + ", ..." * (len(self) > 6)
        printer.text(f"{len(self):,} task{'s' * (len(self) != 1)}{': ' * bool(self)}{shown}")


def workflow_of(tasks: Any) -> Workflow:
    """A workflow for bare tasks, in the store of the workflow that handed them out, if one did."""
    flow = Workflow(tasks)
    for task in listed(tasks)[:1]:
        home: Any = handles.home(task) or (None, getattr(task, "flows", None), {})
        flow._location, flow.attached, flow.overrides = home
        flow._checks_overrides = False  # they are for the whole graph, of which this is a part
    return flow


def _pool(workers: int | None, executor: Any, threads: bool) -> Any:
    if workers in (None, 1) and executor is None:
        return None
    from oryxnb.workers.pools import make_pool

    return make_pool(workers, executor, threads)


def _with_roots(plan: Plan) -> tuple[Plan, list[Node]]:
    return plan, plan.roots
