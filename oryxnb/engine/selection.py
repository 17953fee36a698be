"""The part of a workflow that says which tasks are meant: its default task, parameters and store."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any, Self

from oryxnb.engine import nested, waits
from oryxnb.engine.attempt import Attempt
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.targets import (
    check_names,
    family_of,
    instantiate,
    is_task_class,
    listed,
    matching,
    not_in_graph,
    only_one,
)
from oryxnb.errors import GraphError, OryxError, ParameterError, suggest
from oryxnb.fingerprint.recorder import recorders
from oryxnb.store.location import Location, PathLike, locate
from oryxnb.tasks import Task
from oryxnb.tasks.definitions import newest
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.spec import forget_specs, spec_of

CHECKING = "Checking what has changed"


class Selection:
    __oryx_runs_tasks__ = True
    _is_multi = False

    def __init__(
        self, task: Any = None, params: Any = None, path: PathLike | None = None, env: str | None = None
    ) -> None:
        if params is not None and not self._is_multi and not isinstance(params, dict):
            raise ParameterError(
                f"params must be a dict of names and values, not a {type(params).__name__}. "
                "For a list, use WorkflowMulti."
            )
        self.params: dict[Any, Any] = {} if params is None else params
        self.path, self.env = path, env
        self.attached: dict[str, Any] | None = None
        self._location: Location | None = None
        self.set_default(task)

    def __oryx_fingerprint__(self) -> Any:
        return self.default_task, self.params, self.path, self.env

    def set_default(self, task: Any) -> None:
        """Choose the task, or the list of tasks, that methods act on when they are given none."""
        forget_specs()
        check_names(listed(task), dict.fromkeys(name for params in self._flows().values() for name in params))
        self.default_task = task

    def attach_flow(self, flow: Any = None, flow_name: str = "flow") -> None:
        """Let tasks reach another workflow as `self.flows[flow_name]`."""
        self.attached = {**(self.attached or {}), flow_name: flow}

    def _flows(self, flow: Any = None) -> dict[Any, dict[str, Any]]:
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
        changed = {name: {**params, **values} for name, params in self._flows().items()}
        other.params = self._by_flow(changed, None)
        other.set_default(self.default_task)
        return other

    def parameters(self) -> dict[str, tuple[Parameter, Any]]:
        """The default tasks' parameters that all flows agree on, each with its value or None."""
        found = {}
        for target in filter(is_task_class, listed(self.default_task)):
            for name, parameter in spec_of(newest(target)).parameters.items():
                default = parameter.task_value() if parameter.has_task_value() else None
                values = [params.get(name, default) for params in self._flows().values()]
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
                else instantiate(target, {})._store_path()
            )
        running = [each for each in recorders() if isinstance(each, Attempt)]
        if path is None and self.env is None and running:
            return running[0].recipe.shelf.location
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

        for name, params in self._flows(flow).items():
            found[name] = []
            for target in self._defaults() if tasks is None else listed(tasks):
                try:
                    if not isinstance(target, str):
                        found[name].append(instantiate(target, params))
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
        return self._plan(self._roots(task, flow), reuse_large)[0]

    @waits.showing(CHECKING)
    def _plan(
        self, roots: dict[Any, list[Task]], reuse_large: bool = False
    ) -> tuple[Plan, dict[Any, list[Node]]]:
        plan = Plan(
            [task for tasks in roots.values() for task in tasks], self.location, self.attached, reuse_large
        )
        nodes = iter(plan.roots)
        return plan, {name: [next(nodes) for _ in tasks] for name, tasks in roots.items()}

    @waits.showing(CHECKING)
    def _settled(self, tasks: Any, flow: Any) -> tuple[Plan, dict[Any, list[Node]]]:
        """A plan made once any background run has finished with these tasks."""
        while True:
            plan, nodes = self._plan(self._roots(tasks, flow))
            if not plan.wait_for_runs():
                return plan, nodes

    @waits.showing("Loading")
    def _each(self, task: Any, flow: Any, answer: Callable[[Plan, Node], Any]) -> Any:
        """An answer about one task of each flow."""
        plan, nodes = self._settled(task, flow)
        several = isinstance(self.default_task if task is None else task, list | tuple)
        answers = {}
        for name, roots in nodes.items():
            for root in roots:
                nested.note_use(plan, root)
            answers[name] = (
                [answer(plan, root) for root in roots] if several else answer(plan, only_one(roots))
            )
        return self._by_flow(answers, flow)

    def _named(self, task: Any, flow: Any, root: Any = None) -> tuple[Plan, list[Node]]:
        """The whole graph, and in it an instance, or every instance of a family. With no task, the roots."""
        has_graph = root is not None or self.default_task is not None or task is None
        try:
            plan = self.plan(root, flow=flow) if has_graph else self.plan(task, flow=flow)
        except ParameterError:
            if task is None:
                raise
            plan = self.plan(task, flow=flow)  # the default task lacks a parameter that this one may not need
        if task is None:
            return plan, list(dict.fromkeys(plan.roots))
        if outside := [target for target in listed(task) if not matching(plan, target)]:
            plan = self.plan([*(node.task for node in plan.roots), *outside], flow=flow)
        return plan, list(dict.fromkeys(node for target in listed(task) for node in matching(plan, target)))

    def _handed_out(self, task: Task, location: Location | None = None) -> Task:
        task = copy.copy(task)
        task._home = (location or self.location, self.attached)
        return task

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
