"""A plan: a snapshot of the graph, with each node's status and reason. Every view draws one."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from oryxnb.engine import events, graph, loads
from oryxnb.engine.cache import Cache
from oryxnb.engine.evidence import Purpose
from oryxnb.engine.graph import Node
from oryxnb.engine.keys import take_old_keys
from oryxnb.engine.reasons import diagnose, kernel_only
from oryxnb.errors import OryxError
from oryxnb.fingerprint.distributions import installed
from oryxnb.store import RunRecord, Target
from oryxnb.store.location import Location
from oryxnb.tasks import Task
from oryxnb.tasks.handles import id_of
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.spec import forget_specs
from oryxnb.tracking.recorder import unseen

_asking = threading.local()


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
    """Making one changes nothing.

    Call `forget_specs` before making the roots, so that classes are read as they are now.
    """

    def __init__(
        self,
        roots: list[Task],
        location: Location,
        flows: Any = None,
        purpose: Purpose = Purpose.LOOK,
        reuse_large: bool = False,
    ) -> None:
        self.made, self.location = time.perf_counter(), location
        with unseen(), collector_paused():
            installed().refresh()
            self.nodes, self.roots, self.specs = graph.build(roots)
            self.cache = Cache(location, self.nodes, self.specs, flows, purpose, reuse_large, _state_of_load)
            self._find_latest()
            self._assess()

    def _find_latest(self) -> None:
        cache = self.cache
        latest = cache.latest([node.key for node in self.nodes])
        if len(latest) < len(self.nodes):
            older = take_old_keys(cache.database, [node for node in self.nodes if node.key not in latest])
            latest, cache.keys.has_old_keys = older | latest if older else latest, bool(older)
        for node in self.nodes:
            last = node.last = latest.get(node.key)
            if last and last.annotations:
                cache.evidence.writers.note(node, last)

    def _assess(self) -> None:
        cache = self.cache
        self.resets = cache.database.resets(node.key for node in self.nodes)
        running = {task for run in events.runs_in(self.location) for task in list(run.running)}
        reset_by: dict[Node, Node] = {}
        for node in self.nodes:
            if self.resets:
                self._inherit_reset(node, reset_by)
            inputs: list[Any] = node.inputs and [each.result for each in node.inputs]
            found = node.result = cache.lookup(node, inputs, node.last) if all(inputs) else None
            if found:
                node.status, node.last = "complete", found
                if found.annotations:
                    node.reason = kernel_only(cache, node, found)
            elif node.id in running:
                node.status = "running"
            else:
                node.status, node.reason = diagnose(cache, node, reset_by.get(node))

    def _inherit_reset(self, node: Node, reset_by: dict[Node, Node]) -> None:
        node.epoch, reset_by[node] = self.resets.get(node.key, 0), node
        for each in node.inputs:
            if each.epoch > node.epoch:
                node.epoch, reset_by[node] = each.epoch, reset_by[each]

    def note_load(self, node: Node, made: RunRecord | None = None) -> None:
        """If a task is running, this node's output is one more thing that it read."""
        loads.note_load(node, made or node.result, self.location, self.cache.keys.flows)

    @cached_property
    def by_id(self) -> dict[str, Node]:
        return {node.id: node for node in self.nodes}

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
            found.setdefault(id_of(node.task), []).append(node)
        return found

    def with_members(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes, and those that any aggregator among them stands for."""
        return _reachable(nodes, lambda node: node.inputs if node.spec.format is None else [])

    def upstream(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes and all that they need, in the plan's order."""
        return _reachable(nodes, lambda node: node.inputs)

    def downstream(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes and all that need them, in the plan's order."""
        return _reachable(nodes, lambda node: self.dependents[node.index])

    def outputs(
        self, node: Node, result_of: Callable[[Node], RunRecord | None] = lambda node: node.result
    ) -> Outputs:
        format = node.spec.format
        found = Outputs(
            self.cache.storage, node.id, node.values, node.spec.outputs, format or "", result_of(node)
        )
        found.on_spill = self.cache.database.move_out
        if found.record is None:
            found.why_not = f"it is {node.status} ({node.reason})" if node.reason else "it is running"
        if format is None:
            found.members = self.inputs(node, result_of)
        return found

    def inputs(
        self, node: Node, result_of: Callable[[Node], RunRecord | None] = lambda node: node.result
    ) -> Inputs:
        return Inputs(
            node.id, node.shape, [self.outputs(each, result_of) for each in node.inputs], node.groups
        )

    def targets(self, node: Node, record: RunRecord | None = None) -> dict[str, Target]:
        """A node's outputs by name: the current ones, or those of an earlier record."""
        outputs = self.outputs(node, lambda each: record or each.result)
        return {name: outputs.target(name) for name in outputs.names} if outputs.members is None else {}


def _state_of_load(subject: str) -> str | None:
    """Of an output that a task loaded for itself, which is planned again to find out."""
    forget_specs()
    task, location, flows = loads.task_of(subject)
    asking = vars(_asking).setdefault("subjects", set())
    if task is None or subject in asking:
        return None
    asking.add(subject)
    try:
        root = Plan([task], location, flows).roots[0]
        return loads.state(root, root.result)
    except OryxError:
        return None
    finally:
        asking.discard(subject)


def _reachable(start: Iterable[Node], step: Callable[[Node], list[Node]]) -> list[Node]:
    pending = list(dict.fromkeys(start))
    seen = set(pending)
    for node in pending:
        for each in step(node):
            if each not in seen:
                seen.add(each)
                pending.append(each)
    return sorted(pending, key=lambda node: node.index)
