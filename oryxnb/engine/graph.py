"""From root tasks to a list of nodes, upstream first. No walk here recurses or visits a node twice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from oryxnb.errors import GraphError
from oryxnb.store import RunRecord
from oryxnb.tasks import Task, identity
from oryxnb.tasks.base import MOST_TASKS
from oryxnb.tasks.fanouts import Question, answered_by
from oryxnb.tasks.handles import id_of, renewed, requirements, spec_when_made
from oryxnb.tasks.loading import fill
from oryxnb.tasks.registry import newest
from oryxnb.tasks.spec import Spec, cycle_error, spec_of
from oryxnb.tasks.waiting import Each, common_inputs, stand_in_for
from oryxnb.tracking.wiring import heard

DEEPEST = 150_000
MOST_PARAMETER_BYTES = 100 << 20  # along one chain
MADE_UP = " with overrides"
_NO_INPUTS: list[Any] = []
_UNPLACED, _ON_PATH = -1, -2


class Fan:
    """A node's fan-outs over the outputs of `sources`. Those not open yet are `boxes` among its inputs."""

    def __init__(self, sources: list[Node], boxes: list[Node]) -> None:
        self.sources, self.boxes = sources, boxes
        self.seen: dict[Node, str | None] = {}  # the sources' digests, when it was last wired


class Node:
    """One task in one plan."""

    __slots__ = (
        "epoch", "fan", "groups", "id", "index", "inputs", "key", "last", "reason", "result",
        "shape", "spec", "status", "task", "yields",
    )  # fmt: skip

    def __init__(self, task: Task, spec: Spec, id: str) -> None:
        self.task, self.spec = task, spec
        self.id = self.key = id  # its name in the plan, and in the store
        self.index = _UNPLACED
        self.inputs: list[Node] = _NO_INPUTS
        # What requires() gave, with a position in `inputs` for each task. None until it is asked.
        self.shape: Any = None if spec.has_inputs else _NO_INPUTS
        self.groups: Any = None
        self.fan: Fan | None = None
        self.yields: list[list[Node]] = _NO_INPUTS  # its last inputs, by the `yield` that gave them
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


class Graph:
    """`override` sees each new node, and may give it a result that stands in for its own."""

    def __init__(self, roots: list[Task], override: Callable[[Node], None] | None = None) -> None:
        self.override, self.has_fans = override, False
        self.nodes: list[Node] = []
        self.families: dict[type, tuple[Spec, dict[str, Node]]] = {}
        self.owners: dict[Node, list[Node]] = {}  # by a box, the nodes whose fan-out it stands for
        self._boxes: dict[tuple[Any, ...], Node] = {}
        self._asked: list[tuple[Question, list[Node]]] = []
        self._outputs: dict[Node, Any] = {}
        self._namesakes: dict[str, dict[Node, None]] = {}
        self._count = 0
        self.roots = self.nodes_of(roots)
        self.place_from(0)

    @property
    def specs(self) -> list[Spec]:
        return list({spec: None for spec, _ in self.families.values()})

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
                if self.override:
                    self.override(node)
            nodes.append(node)
        if self._count > MOST_TASKS:
            raise _endless(tasks[-1], f"more than {MOST_TASKS:,} tasks")
        return nodes

    def _answer(self, question: Question) -> dict[str, Any] | None:
        sources = self.nodes_of(list(question.sources.values()))
        self._asked.append((question, sources))
        if not all(each in self._outputs for each in sources):
            return None
        return {name: self._outputs[each] for name, each in zip(question.sources, sources, strict=True)}

    def wire(self, node: Node, outputs: dict[Node, Any]) -> None:
        """Ask `requires()` again, now that these outputs are known. The inputs that it had stay in front."""
        assert node.fan
        kept = [each for each in node.inputs if each not in node.fan.boxes] if outputs else []
        with answered_by(self._answer):
            self._require(node, outputs, kept)

    def _require(self, node: Node, outputs: dict[Node, Any], kept: list[Node]) -> None:
        upstream: list[Task] = []
        self._outputs, self._asked = outputs, []
        node.shape, node.groups = heard(requirements, node.task, upstream)
        node.inputs, node.yields = self.nodes_of(upstream), _NO_INPUTS
        if not self._asked:
            return
        self.has_fans = True
        sources = list({each: None for _, nodes in self._asked for each in nodes})
        unknown = [question for question, nodes in self._asked if not outputs.keys() >= {*nodes}]
        boxes = [self._box(node, question, sources) for question in unknown]
        required, node.fan = node.inputs, Fan(sources, boxes)
        node.inputs = [
            *dict.fromkeys([*kept, *required, *sources, *(box for box in boxes if box is not node)])
        ]
        positions = {each: position for position, each in enumerate(node.inputs)}
        if node in required or node in sources:
            raise cycle_error([node.id, node.id])
        node.shape = fill(node.shape, required, positions.__getitem__, is_a_shape=True)

    def _box(self, owner: Node, question: Question, sources: list[Node]) -> Node:
        self._family(question.cls)  # its code is part of the plan, though it has no node yet
        if isinstance(owner.task, Each):
            return owner
        task = stand_in_for(question)
        if (box := self._boxes.get(key := (id_of(task), *sources))) is None:
            box = self._boxes[key] = Node(task, spec_of(type(task)), id_of(task))
            inputs = [*dict.fromkeys([*sources, *self.nodes_of(common_inputs(question))])]
            box.shape, box.inputs, box.fan = [], inputs, Fan(sources, [box])
        owners = self.owners.setdefault(box, [])
        owners += [owner] * (owner not in owners)
        return box

    def place_from(self, first: int) -> None:
        """Put the nodes in order, from a position on. It is the order that a walk from the start gives."""
        for node in self.nodes[first:]:
            node.index = _UNPLACED
        del self.nodes[first:]
        with answered_by(self._answer):
            for root in self.roots:
                if root.index < 0:
                    self._place(root)
        if self._boxes or len({spec.name for spec in self.specs}) < len(self.specs):
            for node in self.nodes[first:]:  # namesakes from a factory or a loop
                if node not in (same := self._namesakes.setdefault(id_of(node.task), {})):
                    same[node] = None
                    node.id += f" #{len(same)}" * (len(same) > 1)

    def mark_made_up(self, first: int) -> list[Node]:
        """What rests on an override is stored apart from the real results. Gives the nodes newly marked."""
        marked = []
        for node in self.nodes[first:] if self.override else ():
            is_made_up = node.spec.given or any(each.key.endswith(MADE_UP) for each in node.inputs)
            if is_made_up and not node.key.endswith(MADE_UP):
                node.key += MADE_UP
                marked.append(node)
        return marked

    def _enter(self, node: Node) -> Iterator[Node]:
        if node.shape is None:
            self._require(node, {}, _NO_INPUTS)
        node.index = _ON_PATH
        return iter(node.inputs)

    def _place(self, root: Node) -> None:
        path = [(root, self._enter(root), 0)]
        try:
            self._walk(path)
        finally:
            for node, _, _ in path:
                node.index = _UNPLACED

    def _walk(self, path: list[tuple[Node, Iterator[Node], int]]) -> None:
        nodes = self.nodes
        while path:
            node, upstream, weight = path[-1]
            for each in upstream:
                if each.index >= 0:
                    continue
                if each.shape is _NO_INPUTS and not each.yields:
                    each.index = len(nodes)
                    nodes.append(each)
                    continue
                if each.index == _ON_PATH:
                    chain = [entry[0] for entry in path]
                    raise cycle_error([member.id for member in [*chain[chain.index(each) :], each]])
                if "<" in each.id:  # a parameter too long to spell out
                    weight += _weight(each.task)
                if len(path) >= DEEPEST or weight > MOST_PARAMETER_BYTES:
                    raise _endless(each.task, f"a chain of more than {len(path):,} tasks")
                path.append((each, self._enter(each), weight))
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
    """All the nodes, the roots' own, and their classes' specs, with no fan-out over an output opened."""
    graph = Graph(roots)
    return graph.nodes, graph.roots, graph.specs


def reachable(start: Iterable[Node], step: Callable[[Node], list[Node]]) -> list[Node]:
    pending = list(dict.fromkeys(start))
    seen = set(pending)
    for node in pending:
        for each in step(node):
            if each not in seen:
                seen.add(each)
                pending.append(each)
    return sorted(pending, key=lambda node: node.index)
