"""A plan: a snapshot of the graph, with each node's status and reason. Every view draws one."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from oryxnb.engine import cells, graph, handoffs
from oryxnb.engine.graph import Node
from oryxnb.engine.judge import Judge
from oryxnb.engine.reasons import diagnose
from oryxnb.fingerprint.hooks import watch_reads
from oryxnb.fingerprint.modules import reload_edited
from oryxnb.fingerprint.recorder import recorders, unseen
from oryxnb.store import Record, Target
from oryxnb.store.location import Location
from oryxnb.tasks import Task
from oryxnb.tasks.definitions import home_of
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.spec import forget_specs

if TYPE_CHECKING:
    from oryxnb.engine.scheduler import Run

active_runs: list[Run] = []


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and little garbage, where collecting would be half of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Plan:
    """Call `forget_specs` before making the roots, so that classes are read as they are now."""

    def __init__(
        self, roots: list[Task], location: Location, flows: Any = None, reuse_large: bool = False
    ) -> None:
        watch_reads()
        self.made = time.perf_counter()
        with unseen(), collector_paused():
            self._build(roots, location, flows, reuse_large)
            if not active_runs and self._reload_modules():
                forget_specs()
                self._build(roots, location, flows, reuse_large)
            self._assess()
            while self.judge.keys.has_handoffs and (wanted := handoffs.lacking(self)):
                self.judge.wanted_again |= wanted
                self._assess()

    def _build(self, roots: list[Task], location: Location, flows: Any, reuse_large: bool) -> None:
        self.nodes, self.roots, self.specs = graph.build(roots)
        self.judge = Judge(location, flows, reuse_large)

    def _reload_modules(self) -> bool:
        found = [self.judge.keys.fingerprint(spec) for spec in self.specs if spec.runs]
        homes = [home_of(spec.cls) for spec in self.specs]
        homes += [home for each in found for home in each.namespaces.values()]
        return reload_edited(homes, {name for each in found for name in each.mentions | each.wiring_mentions})

    def _assess(self) -> None:
        judge = self.judge
        tasks = [node.id for node in self.nodes]
        latest, self.resets = judge.latest(tasks), judge.database.resets(tasks)
        running = {task for run in self.other_runs() for task in list(run.running)}
        reset_by: dict[Node, Node] = {}
        for node, last in zip(self.nodes, map(latest.get, tasks), strict=True):
            if self.resets:
                self._inherit_reset(node, reset_by)
            inputs: list[Any] = node.inputs and [each.result for each in node.inputs]
            found = node.result = judge.find(node, inputs, last) if all(inputs) else None
            node.last = found or last
            if found:
                node.status = "complete"
            elif node.id in running:
                node.status = "running"
            else:
                node.status, node.reason = diagnose(judge, node, last, reset_by.get(node))
        judge.database.touch(judge.reused)
        judge.reused = []

    def _inherit_reset(self, node: Node, reset_by: dict[Node, Node]) -> None:
        node.epoch, reset_by[node] = self.resets.get(node.id, 0), node
        for each in node.inputs:
            if each.epoch > node.epoch:
                node.epoch, reset_by[node] = each.epoch, reset_by[each]

    def other_runs(self) -> list[Run]:
        return [run for run in active_runs[:] if run.plan.judge.location == self.judge.location]

    def wait_for_runs(self) -> bool:
        """Wait until no run in another thread has work left here. Says whether there was any."""
        runs = [run for run in self.other_runs() if run.thread is not threading.current_thread()]
        wanted = {node.id for node in self.nodes if node.result is None} if runs and not recorders() else ()
        if not any(not run.unsettled.isdisjoint(wanted) for run in runs):
            return False
        with cells.waiting():
            while any(not run.done and not run.unsettled.isdisjoint(wanted) for run in runs):
                time.sleep(0.01)
        return True

    @cached_property
    def dependents(self) -> list[list[Node]]:
        """By a node's index, the nodes that read it."""
        readers: list[list[Node]] = [[] for _ in self.nodes]
        for node in self.nodes:
            for each in node.inputs:
                readers[each.index].append(node)
        return readers

    @cached_property
    def named(self) -> dict[str, list[Node]]:
        """The nodes under their family's name, and under their own id."""
        found: dict[str, list[Node]] = {}
        for node in self.nodes:
            found.setdefault(node.name, []).append(node)
            found.setdefault(node.id, []).append(node)
        return found

    def with_members(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes, and those that any aggregator among them stands for."""
        return _reachable(nodes, lambda node: node.inputs if node.task._format is None else [])

    def upstream(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes and all that they need, in the plan's order."""
        return _reachable(nodes, lambda node: node.inputs)

    def downstream(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes and all that need them, in the plan's order."""
        return _reachable(nodes, lambda node: self.dependents[node.index])

    def outputs(
        self, node: Node, result_of: Callable[[Node], Record | None] = lambda node: node.result
    ) -> Outputs:
        format = node.task._format
        found = Outputs(
            self.judge.shelf, node.id, node.values, node.spec.outputs, format or "", result_of(node)
        )
        found.on_spill = self.judge.database.move_out
        if found.record is None:
            found.why_not = f"it is {node.status} ({node.reason})" if node.reason else "it is running"
        if format is None:
            found.members = self.inputs(node, result_of)
        return found

    def inputs(
        self, node: Node, result_of: Callable[[Node], Record | None] = lambda node: node.result
    ) -> Inputs:
        return Inputs(
            node.id, node.shape, [self.outputs(each, result_of) for each in node.inputs], node.groups
        )

    def targets(self, node: Node, record: Record | None = None) -> dict[str, Target]:
        """A node's outputs by name: the current ones, or those of an earlier record."""
        outputs = self.outputs(node, lambda each: record or each.result)
        return {name: outputs.target(name) for name in outputs.names} if outputs.members is None else {}


def _reachable(start: Iterable[Node], step: Callable[[Node], list[Node]]) -> list[Node]:
    pending = list(dict.fromkeys(start))
    seen = set(pending)
    for node in pending:
        for each in step(node):
            if each not in seen:
                seen.add(each)
                pending.append(each)
    return sorted(pending, key=lambda node: node.index)
