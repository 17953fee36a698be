"""From root tasks to a list of nodes, upstream first. No walk here recurses or visits a node twice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from oryxnb.errors import GraphError
from oryxnb.store import Record
from oryxnb.tasks import Task, TaskAggregator, identity
from oryxnb.tasks.base import MOST_TASKS, gather
from oryxnb.tasks.definitions import newest
from oryxnb.tasks.spec import Spec, cycle_error, spec_of

DEEPEST = 150_000
MOST_PARAMETER_BYTES = 100 << 20  # along one chain
_NO_INPUTS: list[Node] = []


class Node:
    """One task in one plan."""

    __slots__ = (
        "epoch", "groups", "id", "index", "inputs", "last", "reason", "result", "shape", "spec", "status",
        "task",
    )  # fmt: skip

    def __init__(self, task: Task, spec: Spec) -> None:
        self.task, self.spec, self.id = task, spec, task._id
        self.index = -1
        self.inputs = _NO_INPUTS
        # What requires() gave, with a position in `inputs` for each task. None until it is asked.
        self.shape: Any = None if spec.has_inputs else _NO_INPUTS
        self.groups: Any = None
        self.epoch = 0
        self.status, self.reason = "pending", ""
        self.result: Record | None = None
        self.last: Record | None = None

    def __repr__(self) -> str:
        return f"<{self.id}: {self.status}>"

    @property
    def name(self) -> str:
        return self.task.task_family

    @property
    def values(self) -> dict[str, Any]:
        """The significant parameters."""
        values = self.task.param_kwargs.copy()
        for name in self.spec.insignificant:
            del values[name]
        return values

    @property
    def params(self) -> dict[str, str]:
        """The significant parameters, as text to show."""
        shown = self.values
        for name, value in shown.items():
            shown[name] = identity.display(name, value)
        return shown


def renewed(task: Task, cls: type[Task]) -> Task:
    """The same call, made of the newest class and of its parameters' present values."""
    known = {*spec_of(cls).parameters, "path", "flows"}
    return cls(**{name: value for name, value in task._given.items() if name in known})


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.families: dict[type, tuple[Spec, dict[str, Node]]] = {}
        self._count = 0

    def _family(self, cls: type) -> tuple[Spec, dict[str, Node]]:
        """The spec that a class stands for now, and the nodes that have it, by id."""
        spec = spec_of(newest(cls))
        self.families[cls] = self.families.setdefault(spec.cls, (spec, {}))
        return self.families[cls]

    def nodes_of(self, tasks: list[Task]) -> list[Node]:
        nodes = []
        for task in tasks:
            spec, known = self.families.get(type(task)) or self._family(type(task))
            if task._spec is not spec:  # made before this plan, when its class or values may have differed
                task = _keeping_attributes(renewed(task, spec.cls), task)
            if (node := known.get(task._id)) is None:
                node = known[task._id] = Node(task, spec)
                self._count += 1
            nodes.append(node)
        if self._count > MOST_TASKS:
            raise _endless(tasks[-1], f"more than {MOST_TASKS:,} tasks")
        return nodes

    def expand(self, node: Node) -> Iterator[Node]:
        if node.spec.has_inputs:
            task, upstream = node.task, list[Task]()
            wiring = task._members() if isinstance(task, TaskAggregator) else type(task).requires(task)
            node.shape, node.groups = gather(wiring, upstream, task), getattr(wiring, "groups", None)
            node.inputs = self.nodes_of(upstream)
        return iter(node.inputs)

    def add(self, root: Node) -> None:
        if root.index >= 0:
            return
        nodes, path = self.nodes, [(root, self.expand(root), 0)]
        while path:
            node, upstream, weight = path[-1]
            for each in upstream:
                if each.index >= 0:
                    continue
                if each.shape is _NO_INPUTS:
                    each.index = len(nodes)
                    nodes.append(each)
                    continue
                if each.shape is not None:
                    chain = [entry[0] for entry in path]
                    raise cycle_error([member.id for member in [*chain[chain.index(each) :], each]])
                if "<" in each.id:  # a parameter too long to spell out
                    weight += _weight(each.task)
                if len(path) >= DEEPEST or weight > MOST_PARAMETER_BYTES:
                    raise _endless(each.task, f"a chain of more than {len(path):,} tasks")
                path.append((each, self.expand(each), weight))
                break
            else:
                node.index = len(nodes)
                nodes.append(node)
                path.pop()


def _weight(task: Task) -> int:
    return sum(
        value.__sizeof__()
        for value in task.param_kwargs.values()
        if isinstance(value, str | list | tuple | dict | int)
    )


def _keeping_attributes(task: Task, earlier: Task) -> Task:
    if type(task) is type(earlier):
        vars(task).update({name: value for name, value in vars(earlier).items() if name not in vars(task)})
    return task


def _endless(task: Task, size: str) -> GraphError:
    return GraphError(
        f"The graph has {size}, and was still growing at {task._id[:200]}. "
        f"Check that {task.task_family}.requires() comes to an end."
    )


def build(roots: list[Task]) -> tuple[list[Node], list[Node], list[Spec]]:
    """All the nodes, the roots' own, and their classes' specs."""
    builder = _Builder()
    tops = builder.nodes_of(roots)
    for top in tops:
        builder.add(top)
    return builder.nodes, tops, list({spec: None for spec, _ in builder.families.values()})
