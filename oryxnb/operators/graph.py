"""A flow's steps and links, and how the parts that `>>` joins become them."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from oryxnb.operators.base import BaseOperator, EndOperator

Edge = tuple[str, str]


class FlowGraph:
    def __init__(self) -> None:
        self.nodes: dict[str, BaseOperator] = {}
        self._edges: list[Edge] = []
        self._may_repeat = False
        self._name_counts: dict[str, int] = {}
        self._names: dict[int, list[str]] = {}  # by operator, for the first `_indexed` nodes
        self._indexed = 0

    @property
    def edges(self) -> list[Edge]:
        if self._may_repeat:
            self._edges[:], self._may_repeat = dict.fromkeys(self._edges), False
        return self._edges

    def link(self, source: str, target: str) -> None:
        self._edges.append((source, target))
        self._may_repeat = True

    def add(self, name: str, operator: BaseOperator) -> str:
        """Add a step, with a number if its name is taken, and give the name that it has."""
        stem = operator.name if name.startswith(f"{operator.name}_") else name
        while name in self.nodes:
            self._name_counts[stem] = count = self._name_counts.get(stem, 1) + 1
            name = f"{stem}_{count}"
        self.nodes[name] = operator
        return name

    def names_of(self, operator: BaseOperator) -> list[str]:
        newest = list(islice(reversed(self.nodes), max(len(self.nodes) - self._indexed, 0)))
        for name in reversed(newest):
            self._names.setdefault(id(self.nodes[name]), []).append(name)
        self._indexed = len(self.nodes)
        return self._names.get(id(operator), [])

    def entries(self) -> list[str]:
        targets = {target for _, target in self._edges}
        return [name for name in self.nodes if name not in targets]

    def exits(self) -> list[str]:
        sources = {source for source, _ in self._edges}
        return [name for name in self.nodes if name not in sources]


class Piece(NamedTuple):
    """An operator, or a graph as it was when it was linked."""

    nodes: tuple[tuple[str, BaseOperator], ...]
    edges: tuple[Edge, ...]
    entries: tuple[str, ...]
    open_ends: tuple[str, ...]

    @classmethod
    def of_operator(cls, operator: BaseOperator) -> Piece:
        names = (operator.name,)
        return cls(
            ((operator.name, operator),), (), names, () if isinstance(operator, EndOperator) else names
        )

    @classmethod
    def of_graph(cls, graph: FlowGraph) -> Piece:
        open_ends = (name for name in graph.exits() if not isinstance(graph.nodes[name], EndOperator))
        return cls(tuple(graph.nodes.items()), tuple(graph.edges), tuple(graph.entries()), tuple(open_ends))

    @property
    def is_open(self) -> bool:
        return bool(self.open_ends)


class Branches(NamedTuple):
    parts: tuple[Part, ...]
    is_open: bool


class Joined(NamedTuple):
    """`before >> after`. Parts never change, so it need copy neither."""

    before: Part
    after: Part
    is_open: bool


Part = Piece | Branches | Joined


def build(whole: Part) -> FlowGraph:
    """The graph that a part stands for. It does not recurse, since a chain is as deep as it is long."""
    graph = FlowGraph()
    # A part that has been placed leaves its starts and its open ends on top of these.
    entries: list[str] = []
    ends: list[str] = []
    marks: list[tuple[int, int]] = []
    to_do: list[Part | str] = [whole]
    while to_do:
        match to_do.pop():
            case Piece() as piece:
                names = {name: graph.add(name, operator) for name, operator in piece.nodes}
                for source, target in piece.edges:
                    graph.link(names.get(source, source), names.get(target, target))
                entries += map(names.__getitem__, piece.entries)
                ends += map(names.__getitem__, piece.open_ends)
            case Branches(parts):
                to_do += reversed(parts)
            case Joined(before, after):
                to_do += "join", after, "mark", before, "mark"
            case "mark":
                marks.append((len(entries), len(ends)))
            case "join":
                (first_target, past_sources), (_, first_source) = marks.pop(), marks.pop()
                for source in ends[first_source:past_sources]:
                    for target in entries[first_target:]:
                        graph.link(source, target)
                del entries[first_target:], ends[first_source:past_sources]
    return graph
