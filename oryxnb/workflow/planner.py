"""From what a workflow's method is given (tasks, names, a flow, or nothing) to the plan that it acts on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from oryxnb.attempts.attempt import Attempt
from oryxnb.engine.evidence import Purpose
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.sharing import Sharing
from oryxnb.errors import GraphError, ParameterError
from oryxnb.store.location import Location, PathLike, locate
from oryxnb.tasks import Task, handles
from oryxnb.tasks.base import is_task_class
from oryxnb.tasks.registry import newest
from oryxnb.tasks.spec import forget_specs, spec_of
from oryxnb.tracking.recorder import recorders
from oryxnb.workflow import delivery, nesting, waits
from oryxnb.workflow.naming import family_of, instantiate, listed, matching, not_in_graph
from oryxnb.workflow.overrides import Overrides
from oryxnb.workflow.planning import current_plan
from oryxnb.workflow.runs import wait_for_others

if TYPE_CHECKING:
    from oryxnb.workflow.workflow import Workflow

CHECKING = "Checking what has changed"
Graph = tuple[Plan, dict[Any, list[Node]]]  # a plan, and in it each flow's roots


def store_for(targets: list[Any], path: PathLike | None, env: str | None) -> Location:
    """The store that is named, or else the first task's own, the running task's, or the default one."""
    for target in targets[:1] if path is None else ():
        path = (
            spec_of(newest(target)).path
            if is_task_class(target)
            else handles.store_path(instantiate(target, {}))
        )
    running = [each for each in recorders() if isinstance(each, Attempt)]
    if path is None and env is None and running:
        return running[0].instructions.storage.location
    return locate(path, env)


class Planner:
    """`made_in` is the task that was running when the workflow was made."""

    def __init__(self, workflow: Workflow, made_in: Task | None, checks_overrides: bool) -> None:
        self._workflow, self._made_in, self._checks_overrides = workflow, made_in, checks_overrides

    @property
    def _default(self) -> Any:
        return self._workflow.default_task

    def defaults(self) -> list[Any]:
        if self._default is None:
            raise GraphError(
                "This workflow has no default task. Pass one, or call flow.set_default(SomeTask)."
            )
        return listed(self._default)

    def roots(self, tasks: Any, flow: Any = None) -> dict[Any, list[Task]]:
        """Each flow's instances. A family that needs parameters means those in the graph."""
        forget_specs()
        found: dict[Any, list[Task]] = {}
        whole = functools.cache(lambda: self.plan(None, flow))
        last_seen = functools.cache(lambda: self.plan(None, flow, Purpose.UPKEEP))

        def in_graph(target: Any, name: Any) -> list[Task]:
            plan, tops = whole()
            named = family_of(target)
            return [node.task for node in plan.upstream(tops[name]) if named in (node.name, node.id)]

        for name, params in self._workflow.params_by_flow(flow).items():
            found[name] = []
            for target in self.defaults() if tasks is None else listed(tasks):
                try:
                    if not isinstance(target, str):
                        found[name].append(self._meant(target, name, None if tasks is None else last_seen))
                        if self._made_in and is_task_class(target):
                            nesting.check_passed_on(self._made_in, found[name][-1], params)
                        continue
                except ParameterError:
                    if tasks is None or self._default is None or target in self.defaults():
                        raise
                    if not in_graph(target, name):
                        raise
                if not (members := in_graph(target, name)):
                    raise not_in_graph(self.plan(None, name)[0], target)
                found[name] += members
        return found

    def _meant(self, target: Any, flow: Any, graph: Callable[[], Graph] | None) -> Task:
        """An instance gets the flow's values for what it leaves out, unless the graph has it as written."""
        params = self._workflow.params_by_flow(flow)[flow]
        task = instantiate(target, params)
        if is_task_class(target):
            choices = [task := handles.exact(task)] * 2
        elif isinstance(target, Task) and handles.is_exact(target):
            return task
        else:
            choices = [instantiate(target, {}) if params else task, task]
        if graph and len(tops := listed(self._default)) == 1 and isinstance(tops[0], Task):
            with suppress(ParameterError):  # `Workflow(report(alpha=50))` sets alpha too, within its graph
                choices.append(handles.filled_in(choices[1], handles.given_values(tops[0])))
        if len(set(choices)) == 1:
            return choices[1]
        if graph:
            with suppress(ParameterError, GraphError):  # there is no default task, or it can't be planned
                plan, roots = graph()
                present = {node.id for node in plan.upstream(roots[flow])}
                for choice in choices:
                    if handles.id_of(choice) in present:
                        return handles.exact(choice)
        return handles.exact(choices[1])

    def exactly(self, tasks: Any, flow: Any, root: Any = None) -> list[Any]:
        """With each instance replaced by those that it means in the flows. Families stay as they are."""
        graph = functools.cache(lambda: self.plan(root, flow, Purpose.UPKEEP))
        found = []
        for target in listed(tasks):
            if isinstance(target, str) or is_task_class(target):
                found.append(target)
            else:
                found += [self._meant(target, name, graph) for name in self._workflow.params_by_flow(flow)]
        return found

    @waits.showing(CHECKING)
    def plan(
        self, tasks: Any, flow: Any, purpose: Purpose = Purpose.LOOK, reuse_large: bool = False
    ) -> Graph:
        roots, workflow = self.roots(tasks, flow), self._workflow
        overrides = Overrides(workflow.overrides, workflow.location) if workflow.overrides else None
        plan = current_plan(
            [task for tasks in roots.values() for task in tasks],
            workflow.location,
            workflow.attached,
            purpose,
            reuse_large,
            overrides,
        )
        is_whole = {root.name for root in plan.roots} == set(map(family_of, listed(self._default)))
        if overrides and self._checks_overrides and is_whole:
            overrides.check_used(plan)
        if any(flows := workflow.params_by_flow(flow).values()):
            tops = [] if purpose is Purpose.RUN else listed(self._default)  # a look at a part of their graph
            classes = [top if is_task_class(top) else type(instantiate(top, {})) for top in tops]
            delivery.check_inner_tasks(plan, flows, [spec_of(newest(cls)) for cls in classes])
            if is_whole and purpose is not Purpose.UPKEEP:
                delivery.check_inputs(plan, flows)
        nodes = iter(plan.roots)
        return plan, {name: [next(nodes) for _ in tasks] for name, tasks in roots.items()}

    @waits.showing(CHECKING)
    def settled(self, tasks: Any, flow: Any, purpose: Purpose) -> Graph:
        """A plan made once any background run has finished with these tasks."""
        while True:
            plan, nodes = self.plan(tasks, flow, purpose)
            if not wait_for_others(plan):
                return plan, nodes

    def loadable(self, tasks: Any, flow: Any) -> Graph:
        plan, nodes = self.settled(tasks, flow, Purpose.LOAD)
        if plan.location.is_remote:
            Sharing(plan, [node.result for node in plan.nodes]).note_load()
        is_a_part = (tasks is not None or flow is not None) and self._default is not None
        if is_a_part and plan.cache.keys.standing.changes and not all(root.result for root in plan.roots):
            # Which changes to globals a task sees depends on its place in the whole graph.
            with suppress(ParameterError):
                whole = self.settled(None, None, Purpose.LOAD)[0]
                if all(root.id in whole.by_id for root in plan.roots):
                    return whole, {
                        name: [whole.by_id[each.id] for each in found] for name, found in nodes.items()
                    }
        return plan, nodes

    def named(self, task: Any, flow: Any, root: Any = None) -> tuple[Plan, list[Node]]:
        """The whole graph, and in it an instance, or every instance of a family. With no task, the roots."""
        has_graph = root is not None or self._default is not None or task is None
        try:
            plan = self.as_last_seen(root, flow) if has_graph else self.as_last_seen(task, flow)
        except ParameterError:
            if task is None:
                raise
            # The default task lacks a parameter that this one may not need.
            plan = self.as_last_seen(task, flow)
        if task is None:
            return plan, list(dict.fromkeys(plan.roots))
        targets = self.exactly(task, flow, root)
        if outside := [target for target in targets if not matching(plan, target)]:
            plan = self.as_last_seen([*(node.task for node in plan.roots), *outside], flow)
        return plan, list(dict.fromkeys(node for target in targets for node in matching(plan, target)))

    def as_last_seen(self, task: Any, flow: Any) -> Plan:
        """A plan in which a fan-out whose items must be made again has those that it last had."""
        return self.plan(task, flow, Purpose.UPKEEP)[0]
