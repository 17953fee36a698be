"""From root tasks to a list of nodes, upstream first. No walk here recurses or visits a node twice."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from oryxnb.errors import GraphError
from oryxnb.store import RunRecord
from oryxnb.tasks import Task, identity
from oryxnb.tasks.base import MOST_TASKS
from oryxnb.tasks.handles import id_of, renewed, requirements, spec_when_made
from oryxnb.tasks.registry import newest
from oryxnb.tasks.spec import Spec, cycle_error, spec_of

DEEPEST = 150_000
MOST_PARAMETER_BYTES = 100 << 20  # along one chain
_NO_INPUTS: list[Node] = []


class Node:
    """One task in one plan."""

    __slots__ = (
        "epoch", "groups", "id", "index", "inputs", "key", "last", "left_out", "reason", "result", "shape",
        "spec", "status", "task",
    )  # fmt: skip

    def __init__(self, task: Task, spec: Spec, id: str) -> None:
        self.task, self.spec = task, spec
        self.id = self.key = id  # its name in the plan, and in the store
        self.left_out: Collection[str] = ()  # the parameters that it has gained since it got its key
        self.index = -1
        self.inputs = _NO_INPUTS
        # What requires() gave, with a position in `inputs` for each task. None until it is asked.
        self.shape: Any = None if spec.has_inputs else _NO_INPUTS
        self.groups: Any = None
        self.epoch = 0
        self.status, self.reason = "pending", ""
        self.result: RunRecord | None = None
        self.last: RunRecord | None = None

    def __repr__(self) -> str:
        return f"<{self.id}: {self.status}>"

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def is_kernel_only(self) -> bool:
        return self.status == "complete" and bool(self.reason)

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
            if (
                spec_when_made(task) is not spec
            ):  # made before this plan, when its class or values may have differed
                task = renewed(task, spec.cls)
            if (node := known.get(id := id_of(task))) is None:
                node = known[id] = Node(task, spec, id)
                self._count += 1
            nodes.append(node)
        if self._count > MOST_TASKS:
            raise _endless(tasks[-1], f"more than {MOST_TASKS:,} tasks")
        return nodes

    def expand(self, node: Node) -> Iterator[Node]:
        if node.spec.has_inputs:
            upstream: list[Task] = []
            node.shape, node.groups = requirements(node.task, upstream)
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


def _endless(task: Task, size: str) -> GraphError:
    return GraphError(
        f"The graph has {size}, and was still growing at {id_of(task)[:200]}. "
        f"Check that {task.task_family}.requires() comes to an end."
    )


def build(roots: list[Task]) -> tuple[list[Node], list[Node], list[Spec]]:
    """All the nodes, the roots' own, and their classes' specs."""
    builder = _Builder()
    tops = builder.nodes_of(roots)
    for top in tops:
        builder.add(top)
    specs = list({spec: None for spec, _ in builder.families.values()})
    if len({spec.name for spec in specs}) < len(specs):  # namesakes from a factory or a loop
        counts = Counter[str]()
        for node in builder.nodes:
            counts[node.key] += 1
            node.id += f" #{counts[node.key]}" * (counts[node.key] > 1)
    return builder.nodes, tops, specs


def ancestors(node: Node) -> list[Node]:
    found, seen = list(dict.fromkeys(node.inputs)), set(node.inputs)
    for each in found:
        found += (new := [above for above in dict.fromkeys(each.inputs) if above not in seen])
        seen.update(new)
    return found
