"""Where each node of a run stands: waiting, running, failed, or settled until it is looked at again."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oryxnb.attempts.failures import TaskFailure, describe
from oryxnb.engine import events
from oryxnb.engine.graph import Node
from oryxnb.engine.jobs import Pool
from oryxnb.engine.plan import Move, Plan
from oryxnb.engine.queue import Queue
from oryxnb.store import RunRecord


class Ledger:
    """`results` has each node's record by its index. `owner` is what events name as their run."""

    def __init__(self, plan: Plan, pool: Pool | None, owner: Any) -> None:
        self.plan, self._pool, self._owner = plan, pool, owner
        self.results = [node.result for node in plan.nodes]
        self.todo = [node for node in plan.nodes if node.result is None]
        self.unsettled = {node.id for node in self.todo}
        self.running: set[str] = set()
        self.ran: dict[Node, None] = {}
        self.failures: dict[Node, TaskFailure] = {}
        self.warnings: list[str] = []
        self.queue = Queue[Node]()
        self.queue.add(self.todo)
        self.latest: dict[Node, RunRecord] = {}  # where newer than the plan's
        self.overtaken: set[Node] = set()  # running, while a task before them had an effect
        self.forced: set[Node] = set()  # to run, whatever is stored
        self.one_at_a_time = False
        self._last_settled = len(plan.nodes) - 1 if len(self.todo) < len(plan.nodes) else -1

    def result_of(self, node: Node) -> RunRecord | None:
        return self.results[node.index]

    def begin(self, node: Node) -> None:
        self.running.add(node.id)
        if node.id not in self.unsettled:
            self.todo.append(node)
            self.unsettled.add(node.id)
        if events.listeners:
            events.emit(events.TaskChanged(self._owner, node, "running", None))

    def settle(self, node: Node, record: RunRecord) -> None:
        self.results[node.index] = record
        self.queue.settle(node)
        if node.index > self._last_settled:
            self._last_settled = node.index

    def fail(self, node: Node, error: Exception) -> None:
        """For a task that could not be started."""
        self.failures[node] = TaskFailure(node.task, error, *describe(error))
        self.tell(node, "failed", None)

    def tell(self, node: Node, status: str, record: RunRecord | None) -> None:
        self.unsettled.discard(node.id)
        if events.listeners:
            events.emit(events.TaskChanged(self._owner, node, status, record))

    def _add(self, nodes: Iterable[Node]) -> None:
        """Take on nodes, or look again at settled ones, at any time."""
        for node in nodes:
            if node.id in self.running:
                self.overtaken.add(node)
            elif node.id not in self.queue.open:
                if record := self.results[node.index]:
                    self.latest[node], self.results[node.index] = record, None
                self.queue.add([node])

    def force(self, nodes: list[Node]) -> None:
        self.forced.update(nodes)
        self.one_at_a_time = True
        self.look_again(min(node.index for node in nodes))

    def look_again(self, first: int) -> None:
        if first <= self._last_settled:
            self._add(self.plan.nodes[first : self._last_settled + 1])
            self._last_settled = first - 1
        if self._pool:
            self.overtaken.update(job.node for job in self._pool.jobs if job.node.index >= first)

    def follow(self, move: Move | None) -> None:
        """Take on what the plan has gained, and let go of what it has lost."""
        if move is None:
            return
        first, nodes = move.first, self.plan.nodes
        results = dict(zip(move.before, self.results[first:], strict=True))
        self.results[first:] = map(results.get, nodes[first:])
        dropped, added = [node for node in move.before if node.index < 0], move.added(nodes)
        self.queue.reorder(dropped)
        for node in dropped:
            if node.id in self.unsettled:
                self.unsettled.remove(node.id)
                self.todo.remove(node)
        self.plan.assess(added)
        for node in added:
            if node.result is None:
                self.todo.append(node)
                self.unsettled.add(node.id)
        self._add(added)
        if self._last_settled >= first:
            self._last_settled = len(nodes) - 1
        stayed = [node.index for node in move.before if node.index >= 0]
        if stayed != sorted(stayed):  # one that they need has moved up, past others
            self.look_again(first)
        events.emit(events.GraphGrew(self._owner))
