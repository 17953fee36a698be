"""Which node comes next. Nodes may be added, or added again, at any time."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from typing import Generic, Protocol, TypeVar


class Schedulable(Protocol):
    """All that the order of a run depends on. Of the nodes that are ready, the lowest `index` goes first."""

    @property
    def id(self) -> str: ...
    @property
    def index(self) -> int: ...
    @property
    def inputs(self) -> Sequence[Schedulable]: ...


N = TypeVar("N", bound=Schedulable)


class Queue(Generic[N]):
    """A node is open from when it is added until it is settled, and ready when none of its inputs is open."""

    def __init__(self) -> None:
        self.open: dict[str, N] = {}
        self._next: list[tuple[int, str]] = []
        self._blocked: dict[str, list[N]] = {}  # by the input that each waits for

    def add(self, nodes: Iterable[N]) -> None:
        for node in nodes:
            if node.id not in self.open:
                self.open[node.id] = node
                self.again(node)

    def again(self, node: N) -> None:
        """For one that was taken, and can't be settled yet."""
        heapq.heappush(self._next, (node.index, node.id))

    def take(self) -> N | None:
        while self._next:
            node = self.open[heapq.heappop(self._next)[1]]
            for each in reversed(node.inputs):  # the last is likely to be settled last
                if each.id in self.open:
                    self._blocked.setdefault(each.id, []).append(node)
                    break
            else:
                return node
        return None

    def reorder(self, dropped: Iterable[N]) -> None:
        """The nodes' positions have changed, and these are no longer wanted."""
        gone = {node.id for node in dropped if self.open.pop(node.id, None)}
        waiting = [self.open[task] for _, task in self._next if task not in gone]
        for task in gone:
            waiting += [node for node in self._blocked.pop(task, ()) if node.id not in gone]
        for nodes in self._blocked.values() if gone else ():
            nodes[:] = [node for node in nodes if node.id not in gone]
        self._next = sorted((node.index, node.id) for node in waiting)

    def settle(self, node: N) -> None:
        del self.open[node.id]
        for each in self._blocked.pop(node.id, ()):
            self.again(each)
