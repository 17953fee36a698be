"""The part of a workflow that answers questions: its outputs, and what needs what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from oryxnb.engine import nested, waits
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.selection import CHECKING, Selection
from oryxnb.engine.targets import matching
from oryxnb.errors import GraphError
from oryxnb.store.target import META, META_JSON
from oryxnb.tasks import Task
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.stacking import concat_iter

_MOST_PATHS = 10_000


class Reading(Selection):
    @waits.showing(CHECKING)
    def dependents(self, task: Any, root: Any = None, paths: bool = False, *, flow: Any = None) -> Any:
        """A task and all that need it; with `paths`, each route to it from the root."""
        plan, roots = self._plan(self._roots(root, flow))
        goals = set(matching(plan, task))
        band = set(plan.downstream(goals))
        if paths:
            return self._by_flow({name: _paths(tops, band, goals) for name, tops in roots.items()}, flow)
        return self._by_flow(self._tasks_under(plan, roots, band), flow)

    @waits.showing(CHECKING)
    def dependencies(
        self, task: Any = None, target: Any = None, paths: bool = False, *, flow: Any = None
    ) -> Any:
        """A task and all that it needs; with `target`, only those on the way to that."""
        if target is not None:
            return Reading.dependents(self, target, task, paths, flow=flow)
        plan, roots = self._plan(self._roots(task, flow))
        return self._by_flow(self._tasks_under(plan, roots, plan.nodes), flow)

    def _tasks_under(self, plan: Plan, roots: dict[Any, list[Node]], nodes: Iterable[Node]) -> dict[Any, Any]:
        """For each flow, the tasks of those nodes that are in its graph."""
        tasks = {node: self._handed_out(node.task, plan.judge.location) for node in nodes}
        return {
            name: {tasks[node] for node in plan.upstream(tops) if node in tasks}
            for name, tops in roots.items()
        }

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
        plan, roots = self._settled(task, None)
        items = []
        wanted = [(name, node) for name, nodes in roots.items() for node in nodes]
        for name, node in waits.counted(wanted, "Loading"):
            nested.note_use(plan, node)
            tags = {key: value for key, value in self._flows(name)[name].items() if _is_tag(key, plan)}
            label, tags = (node.id, tags | node.values) if len(roots[name]) > 1 else (name, tags)
            items.append((label, tags, plan.outputs(node).load(keys, as_dict)))
        return concat_iter(items, concat_fn, tagkeys)

    def outputs_of(self, task: Task) -> Outputs:
        return self._each(task, None, Plan.outputs)  # type: ignore[no-any-return]

    def inputs_of(self, task: Task) -> Inputs:
        return self._each(task, None, Plan.inputs)  # type: ignore[no-any-return]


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
    return {
        node.name if counts[node.name] == 1 else node.id: load(plan.outputs(node))
        for node in waits.counted(nodes, "Loading")
    }


def _paths(roots: list[Node], band: set[Node], goals: set[Node]) -> list[list[Task]]:
    found: list[list[Task]] = []
    route: list[Node] = []
    pending = [(root, 0) for root in dict.fromkeys(roots) if root in band]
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
