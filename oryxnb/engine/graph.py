"""From root tasks to a list of nodes, upstream first. No walk here recurses or visits a node twice."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from oryxnb.errors import GraphError
from oryxnb.store import Record
from oryxnb.tasks import Task, TaskAggregator, identity
from oryxnb.tasks.base import MOST_TASKS, map_tasks
from oryxnb.tasks.definitions import newest
from oryxnb.tasks.spec import Spec, cycle_error, spec_of

DEEPEST = 150_000
MOST_PARAMETER_BYTES = 100 << 20  # along one chain


class Node:
    """One task in one plan."""

    __slots__ = (
        "epoch", "groups", "id", "index", "inputs", "last", "reason", "result", "shape", "spec", "status",
        "task",
    )  # fmt: skip

    def __init__(self, task: Task, spec: Spec) -> None:
        self.task, self.spec, self.id = task, spec, task._id
        self.index = -1
        self.inputs: list[Node] = []
        self.shape: Any = None  # what requires() gave, with a position in `inputs` for each task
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
        parameters = self.spec.parameters
        return {name: value for name, value in self.task.param_kwargs.items() if parameters[name].significant}

    @property
    def params(self) -> dict[str, str]:
        """The significant parameters, as text to show."""
        return {
            name: "•••" if name in self.spec.secret else identity.display(value)
            for name, value in self.values.items()
        }


def renewed(task: Task, cls: type[Task]) -> Task:
    """The same call, made of the newest class and of its parameters' present values."""
    known = {*spec_of(cls).parameters, "path", "flows"}
    return cls(**{name: value for name, value in task._given.items() if name in known})


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._found: dict[tuple[type, str], Node] = {}
        self._specs: dict[type, Spec] = {}

    def node(self, task: Task) -> Node:
        spec = self._specs.get(type(task))
        if spec is None:
            spec = self._specs[type(task)] = spec_of(newest(type(task)))
        if task._spec is not spec:  # made before this plan, when its class or its values may have differed
            task = _keeping_attributes(renewed(task, spec.cls), task)
        key = (spec.cls, task._id)
        node = self._found.get(key)
        if node is None:
            node = self._found[key] = Node(task, spec)
            if len(self._found) > MOST_TASKS:
                raise _endless(task, f"more than {MOST_TASKS:,} tasks")
        return node

    def expand(self, node: Node) -> Iterator[Node]:
        task, inputs = node.task, node.inputs

        def place(upstream: Task) -> int:
            inputs.append(self.node(upstream))
            return len(inputs) - 1

        if node.spec.external or (type(task).requires is Task.requires and task._format):
            node.shape = inputs  # empty
        else:
            wiring = task._members() if isinstance(task, TaskAggregator) else type(task).requires(task)
            node.shape, node.groups = map_tasks(wiring, place, task), getattr(wiring, "groups", None)
        return iter(inputs)

    def add(self, root: Node) -> None:
        if root.index >= 0:
            return
        path = [(root, self.expand(root), 0)]
        while path:
            node, upstream, weight = path[-1]
            for each in upstream:
                if each.index >= 0:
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
                node.index = len(self.nodes)
                self.nodes.append(node)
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


def build(roots: list[Task]) -> tuple[list[Node], list[Node]]:
    """All the nodes, and the roots' own."""
    builder = _Builder()
    tops = [builder.node(task) for task in roots]
    for top in tops:
        builder.add(top)
    return builder.nodes, tops
