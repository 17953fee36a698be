"""A plan: a snapshot of the graph, with each node's status and reason. Every view draws one."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from oryxnb.attempts.failures import describe
from oryxnb.basics import collector_paused
from oryxnb.engine import events, growth, loads
from oryxnb.engine.cache import Cache
from oryxnb.engine.evidence import Purpose
from oryxnb.engine.graph import MADE_UP, Graph, Node, reachable
from oryxnb.engine.growth import ResultOf
from oryxnb.engine.keys import take_old_keys
from oryxnb.engine.named_code import refusals
from oryxnb.engine.reasons import diagnose, kernel_only
from oryxnb.errors import OryxError, StoreError
from oryxnb.fingerprint.distributions import installed
from oryxnb.fingerprint.values import digest_text
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord, Target
from oryxnb.store.location import Location, user_name
from oryxnb.store.pickling import Name
from oryxnb.store.records import Use
from oryxnb.tasks import Task
from oryxnb.tasks.handles import id_of
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.spec import forget_specs
from oryxnb.tracking.changes import Journal
from oryxnb.tracking.recorder import unseen

_asking = threading.local()
_MOST_PASSES = 10


class Move(NamedTuple):
    """The nodes from position `first` on were put in order again. They were `before`."""

    first: int
    before: list[Node]

    def added(self, nodes: list[Node]) -> list[Node]:
        known = set(self.before)
        return [node for node in nodes[self.first :] if node not in known]


class _Rewired(NamedTuple):
    """A node has changed its owners' inputs, so the order no longer holds from position `first` on."""

    node: Node
    first: int
    before: dict[Node, tuple[Any, ...]]

    def undo(self) -> None:
        for owner, wiring in self.before.items():
            owner.inputs, owner.shape, owner.groups, owner.fan, owner.yields = wiring


class Plan:
    """Making one changes nothing, and runs no task. Only its own run may add to it.

    Call `forget_specs` before making the roots, so that classes are read as they are now.
    """

    def __init__(
        self,
        roots: list[Task],
        location: Location,
        flows: Any = None,
        purpose: Purpose = Purpose.LOOK,
        reuse_large: bool = False,
        override: Callable[[Node], None] | None = None,
    ) -> None:
        self.made, self.location = time.perf_counter(), location
        with unseen(), collector_paused():
            installed().refresh()
            self._graph = graph = Graph(roots, override)
            graph.mark_made_up(0)
            self.nodes, self.roots, self.specs = graph.nodes, graph.roots, graph.specs
            self.cache = Cache(location, self.nodes, self.specs, flows, purpose, reuse_large, _state_of_load)
            self.resets: dict[str, int] = {}
            self.errors: dict[Node, Exception] = {}  # why a node's inputs could not be found
            self._reset_by: dict[Node, Node] = {}
            self._take_on(self.nodes)
            # What a task finds in globals and files depends on the tasks around it, so on those just added.
            keys, writers = self.cache.keys, self.cache.evidence.writers
            for _ in range(_MOST_PASSES):
                if not self._assess_all() or not (keys.standing.changes or writers):
                    break
            if any(isinstance(error, StoreError) for error in self.errors.values()):
                self._assess_all()  # loading a fan-out's items has shown that a bucket lost them

    def _take_on(self, nodes: list[Node]) -> None:
        cache = self.cache
        latest = cache.latest([node.key for node in nodes])
        if len(latest) < len(nodes):
            older = take_old_keys(cache.database, [node for node in nodes if node.key not in latest])
            latest = older | latest if older else latest
        for node in nodes:
            last = node.last = latest.get(node.key)
            if last and last.annotations:
                cache.evidence.writers.note(node, last)
        self.resets |= cache.database.resets(node.key for node in nodes)
        if self._graph.override:
            made_up = [node.key.removesuffix(MADE_UP) for node in nodes if node.key.endswith(MADE_UP)]
            for key, reset in cache.database.resets(made_up).items():  # the world has changed for these too
                self.resets[key + MADE_UP] = max(reset, self.resets.get(key + MADE_UP, 0))
        self._running = {task for run in events.runs_in(self.location) for task in list(run.running)}

    def _assess_all(self) -> bool:
        """Says whether the graph has changed on the way."""
        for node in self.nodes if self.resets else ():
            self._inherit_reset(node)
        if not (self._graph.has_fans or any(spec.yields for spec in self.specs)):
            self.assess(self.nodes)
            return False
        first, has_grown, is_one_by_one = 0, False, False
        while grown := self._assess_from(first, is_one_by_one):
            first = min(each.first for each in grown)
            if self._place(grown):
                has_grown = True
            elif len(grown) > 1:
                is_one_by_one = True  # to find whose inputs fail
            else:
                self.assess(self.nodes[first : (first := grown[0].node.index + 1)])
        return has_grown

    def _assess_from(self, first: int, is_one_by_one: bool) -> list[_Rewired]:
        """As far as the graph is known. Putting it in order is slow, so all that can grow does so first."""
        grown, unknown = list[_Rewired](), set[Node]()
        for node in self.nodes[first:]:
            if unknown and (node in unknown or not unknown.isdisjoint(node.inputs)):
                unknown.add(node)
            elif (node.fan or node.spec.yields) and (found := self._open(node, lambda each: each.result)):
                grown.append(found)
                unknown.update([node], found.before)
                if is_one_by_one:
                    break
            else:
                self.assess([node])
        return grown

    def assess(self, nodes: list[Node]) -> None:
        cache = self.cache
        for node in nodes:
            inputs: list[Any] = node.inputs and [each.result for each in node.inputs]
            is_known = all(inputs) and not (node.fan and node.fan.boxes)
            found = node.result = cache.lookup(node, inputs, node.last) if is_known else None
            if found:
                node.status, node.last = "complete", found
                node.reason = kernel_only(cache, node, found) if found.annotations else ""
            elif node in self.errors:
                node.status, node.reason = "failed", describe(self.errors[node])[1]
            elif node.id in self._running:
                node.status = "running"
            else:
                node.status, node.reason = diagnose(cache, node, self._reset_by.get(node))

    def _inherit_reset(self, node: Node) -> None:
        reset_by = self._reset_by
        node.epoch, reset_by[node] = self.resets.get(node.key, 0), node
        for each in node.inputs:
            if each.epoch > node.epoch:
                node.epoch, reset_by[node] = each.epoch, reset_by[each]

    def grow(self, node: Node, result_of: ResultOf) -> Move | None:
        """Add the inputs that results so far tell of: to this node, or to those whose box it is."""
        found = self._open(node, result_of)
        return found and self._place([found])

    def _open(self, node: Node, result_of: ResultOf) -> _Rewired | None:
        graph = self._graph
        owners = [each for each in graph.owners.get(node, [node]) if each.index >= 0]

        def load(source: Node, record: RunRecord) -> Any:
            return self.outputs(source, lambda each: record if each is source else result_of(each)).load()

        def change() -> None:
            for owner in owners:
                if owner.fan:
                    growth.open_fan_outs(graph, self.cache, owner, result_of, load)
            if node.spec.yields and not (node.fan and node.fan.boxes):
                growth.recall_yield(graph, self.cache, node, result_of)

        is_held_back = node.fan and any(box in self.errors for box in node.fan.boxes if box is not node)
        return None if is_held_back else self._rewire(node, owners, change)

    def take_yield(self, node: Node, number: int, tasks: list[Task] | None) -> Move | None:
        """What a running task has yielded takes the place of what it was expected to."""
        found = self._rewire(node, [node], lambda: growth.set_yield(self._graph, node, number, tasks))
        return found and self._place([found])

    def _rewire(self, node: Node, owners: list[Node], change: Callable[[], None]) -> _Rewired | None:
        """If this fails, or `_place` does, the graph is left as it was, and `errors` has the cause."""
        wired = {each: (each.inputs, each.shape, each.groups, each.fan, each.yields) for each in owners}
        self.errors.pop(node, None)
        try:
            change()
        except Exception as error:  # from the user's requires(), or from loading the items
            self.errors[node] = error
            _Rewired(node, node.index, wired).undo()
            return None
        if all(each.inputs == wired[each][0] and each.yields == wired[each][4] for each in owners):
            return None
        lost = {gone for each in owners for gone in {*wired[each][0]}.difference(each.inputs)}
        # A box that has only its sources for inputs takes nothing with it.
        bare = {
            each
            for each in lost
            if each in self._graph.owners and each.fan and each.inputs == each.fan.sources
        }
        places = [max(each.index, 0) if each in bare else 0 for each in lost]
        return _Rewired(node, min([node.index, *places]), wired)

    def _place(self, grown: list[_Rewired]) -> Move | None:
        graph, first = self._graph, min(each.first for each in grown)
        move = Move(first, self.nodes[first:])
        try:
            graph.place_from(first)
        except Exception as error:  # from the requires() of a new input
            self.errors |= {grown[0].node: error} if len(grown) == 1 else {}
            for each in reversed(grown):
                each.undo()
            graph.place_from(first)
            return None
        for name in ("by_id", "dependents", "named", "_telling"):
            vars(self).pop(name, None)
        self.cache.reorder()
        if len(graph.specs) > len(self.specs) or kernel[Journal]:
            self.specs = graph.specs
            self.cache.keys.take_on(self.specs)
        self._take_on([*dict.fromkeys(move.added(self.nodes) + graph.mark_made_up(first))])
        for each in self.nodes[first:] if self.resets else ():
            self._inherit_reset(each)
        return move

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

    @cached_property
    def _telling(self) -> dict[str, list[str]]:
        """By family, the parameters in which its tasks differ."""
        values: dict[str, dict[str, set[str]]] = {}
        for node in self.nodes:
            for name, text in node.params.items():
                values.setdefault(node.name, {}).setdefault(name, set()).add(text)
        return {family: [name for name in each if len(each[name]) > 1] for family, each in values.items()}

    def short_name(self, node: Node) -> str:
        """With only the parameters that tell it from its siblings. A lone root keeps them all."""
        if self.roots == [node]:
            return node.id
        params, telling = node.params, self._telling.get(node.name, ())
        told = ", ".join(f"{name}={params[name]}" for name in telling if name in params)
        return f"{node.name}({told})" if told else node.name

    def with_members(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes, and those that any aggregator among them stands for."""
        return reachable(nodes, _members)

    def upstream(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes and all that they need, in the plan's order."""
        return reachable(nodes, lambda node: node.inputs)

    def downstream(self, nodes: Iterable[Node]) -> list[Node]:
        """These nodes and all that need them, in the plan's order."""
        return reachable(nodes, lambda node: self.dependents[node.index])

    def outputs(self, node: Node, result_of: ResultOf = lambda node: node.result) -> Outputs:
        format = node.spec.format
        found = Outputs(
            self.cache.storage, node.id, node.values, node.spec.outputs, format or "", result_of(node)
        )
        found.on_spill = self.cache.database.move_out
        if found.record is None:
            found.why_not = f"it is {node.status} ({node.reason})" if node.reason else "it is running"
        if format is None:
            found.members = self.inputs(node, result_of)
        elif found.record and type(node.spec.external) is int:
            result = f"Version {node.spec.external} of {node.id}"
            found.refusals = refusals(
                self.changed_code(node, found.record), result, "Or choose another version."
            )
        return found

    def changed_code(self, node: Node, record: RunRecord) -> dict[str, dict[Name, str]]:
        """By output, what an earlier result holds by name that is no longer what it was."""
        if not record.annotations:
            return {}
        if node.spec.runs and node.result and node.result.created_ns == record.created_ns:
            return {}  # any edit was accepted, or `code_version` covers it
        keys = self.cache.keys
        return keys.named_code.changes(record, keys.manifest(record.code)["parts"], node.spec.ignore_globals)

    def inputs(self, node: Node, result_of: ResultOf = lambda node: node.result) -> Inputs:
        return Inputs(
            node.id, node.shape, [self.outputs(each, result_of) for each in node.inputs], node.groups
        )

    def use_of(self, records: Iterable[RunRecord | None]) -> Use:
        """A note that this notebook stands on these results, so that another's gc spares them."""
        made = [record.created_ns for record in records if record and record.code]
        roots = digest_text(repr([root.key for root in self.roots]))
        return Use(user_name(self.location), roots, json.dumps(made))

    def targets(self, node: Node, record: RunRecord | None = None) -> dict[str, Target]:
        """A node's outputs by name: the current ones, or those of an earlier record."""
        outputs = self.outputs(node, lambda each: record or each.result)
        if record:
            result = f"The last result of {node.id}"
            outputs.refusals = refusals(self.changed_code(node, record), result, "Or run the task again.")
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


def _members(node: Node) -> list[Node]:
    sources = node.fan.sources if node.fan else ()
    return [each for each in node.inputs if each not in sources] if node.spec.format is None else []
