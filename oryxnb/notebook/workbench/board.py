"""What one widget knows of its graph: the last plan, brought up to date by events, and what is selected."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from oryxnb.engine import events
from oryxnb.engine.answers import reusing_answers
from oryxnb.notebook.workbench.watch import Watch
from oryxnb.tasks.waiting import Each
from oryxnb.tracking import cells, hooks
from oryxnb.tracking.wiring import WiringReads
from oryxnb.views.graph import State, fold, state_of, states_of
from oryxnb.views.words import URGENCY

if TYPE_CHECKING:
    from oryxnb.cli.subject import Subject
    from oryxnb.engine.graph import Node
    from oryxnb.store import RunRecord
    from oryxnb.views.graph import Box, Graph
    from oryxnb.workflow.runs import Run

_OPENS_WHOLE = 24  # a larger fold opens a part at a time
_OPENS_AT_A_TIME = 8


class Board:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._chosen: dict[str, Any] = {}  # a slip in an edit can take a parameter away until it is mended
        self.expired = self._thoroughly = True
        self._costs = {False: 0.0, True: 0.0}
        self._revealed: set[str] = set()
        self.clear()

    def clear(self) -> None:
        self.flow: Any = None
        self.plan: Any = None
        self.graph: Graph | None = None
        self.left_out: list[str] = []  # why some of the notebook's tasks are not in it
        self.changed_params: list[str] = []
        self._earlier: list[Box] = []  # from before a parameter was chosen: a click on one may be on its way
        self.watch: Watch | None = None
        self.nodes: dict[str, Node] = {}
        self._fan_outs: list[Node] = []  # whose items are not known yet
        self.states: list[State] = []
        self.selected: list[Node] = []
        self._records: dict[Node, RunRecord | None] = {}  # newer than the plan's
        self._made: dict[Run, dict[str, RunRecord]] = {}  # by task, in runs that are under way

    def expire(self, thoroughly: bool) -> None:
        """`thoroughly` if a large value may have changed in place."""
        self.expired, self._thoroughly = True, thoroughly or (self.expired and self._thoroughly)

    def choose(self, params: dict[str, Any]) -> None:
        self.subject = replace(self.subject, params={**self.subject.params, **params})
        self._earlier = self.graph.boxes if self.graph else []
        self.expire(thoroughly=False)

    def seconds_to_refresh(self) -> float:
        return self._costs[self._thoroughly]

    def refresh(self, ask: bool = False) -> None:
        """Only with `ask` are servers asked again: the functions given to `track`, and remote files."""
        began, self.expired = time.perf_counter(), False
        self._thoroughly |= ask
        if self.plan is None:  # a notebook may have only cells
            self.watch = Watch(None)
        self._chosen |= self.subject.params
        wiring = WiringReads()
        try:
            with hooks.hearing_wiring(wiring):
                self.subject = replace(self.subject, params=self._chosen).without_lost_params()
                flow = self.subject.workflow(several=True)
                with reusing_answers(not ask):
                    self.flow, self.plan = flow, flow.plan(reuse_large=not self._thoroughly)
        except Exception:  # if `requires()` failed for want of a file, that file may come
            if self.watch:
                self.watch.add(wiring.on_disk())
            raise
        self.watch = Watch(self.plan, wiring.on_disk())
        self.left_out = self.subject.left_out(flow, self.plan.named)
        self.changed_params = self.subject.changed_params(flow)
        self.nodes = {node.id: node for node in self.plan.nodes}
        self._fan_outs = [node for node in self.plan.nodes if node.fan and isinstance(node.task, Each)]
        self.states, self._records = states_of(self.plan), {}
        with reusing_answers():
            self._recall_made()
        self.graph = fold(self.plan, self._revealed)
        self.selected = self._successors(self.selected)
        self._costs[self._thoroughly] = time.perf_counter() - began
        self._costs[False] = self._costs[False] or self._costs[True]

    def doubt(self) -> None:
        """No new plan can be made, so nothing in the last one is known to be complete."""
        for node in self.nodes.values():
            if self.status(node) == "complete":
                node.status, node.reason = "waiting", "it can't be checked until the error is mended"
                self.states[node.index] = self.states[node.index]._replace(status="waiting")

    def _recall_made(self) -> None:
        """A run stores quick tasks' results some time after it tells of them, so a new plan may lack some."""
        for made in self._made.values():
            for task, record in made.items():
                node = self.nodes.get(task)
                if not node or not node.spec.runs or self.status(node) in ("complete", "running"):
                    continue
                if all(self.status(each) == "complete" for each in node.inputs):
                    inputs = [self.record(each) for each in node.inputs]
                    if self.plan.cache.lookup(node, inputs, record) is record:
                        self._note(node, "complete", record)

    def _successors(self, nodes: list[Node]) -> list[Node]:
        """The same tasks in the new plan.

        Else a fan-out's children, an only task of that name, or one that differs only in chosen parameters.
        """
        same = [self.nodes[node.id] for node in nodes if node.id in self.nodes]
        if same or len(nodes) != 1:
            return same
        namesakes = self.family(nodes[0])
        if len(namesakes) == 1 or isinstance(nodes[0].task, Each):
            return namesakes
        twins = [node for node in namesakes if self._unchosen(node) == self._unchosen(nodes[0])]
        return twins if len(twins) == 1 else []

    def _unchosen(self, node: Node) -> dict[str, str]:
        return {name: value for name, value in node.params.items() if name not in self._chosen}

    def family(self, node: Node) -> list[Node]:
        return self.plan.named.get(node.name, [])  # type: ignore[no-any-return]

    def shares_tasks_with(self, run: Run) -> bool:
        in_one_store = self.plan is not None and run.plan.location == self.plan.location
        return in_one_store and any(node.id in self.nodes for node in run.todo)

    def covers(self, run: Run) -> bool:
        """Whether all that a run is for is in this graph, with these parameters."""
        return all(root.id in self.nodes or self._has_children_of(root) for root in run.plan.roots)

    def _has_children_of(self, node: Node) -> bool:
        """A fan-out's box leaves the graph when they come."""
        is_open = isinstance(node.task, Each) and node.fan is not None and not node.fan.boxes
        return is_open and all(each.id in self.nodes for each in node.inputs)

    def hear(self, heard: Sequence[events.Event]) -> None:
        runs = {event.run for event in heard if not isinstance(event, events.StoreChanged)}
        ours = set(filter(self.shares_tasks_with, runs))
        for event in heard:
            if isinstance(event, events.RunFinished):
                self._made.pop(event.run, None)
            if isinstance(event, events.StoreChanged):
                self.expire(thoroughly=False)
            elif event.run not in ours:
                continue
            elif isinstance(event, events.TaskChanged):
                self._note(event.node, event.status, event.record)
                if event.status == "complete" and event.record and event.run.background:
                    self._made.setdefault(event.run, {})[event.node.id] = event.record
            elif isinstance(event, events.RunStarted):
                for node in event.run.todo:
                    self._note(node, node.status, node.last)
            else:
                self.expire(thoroughly=True)
        for run in ours:
            self._note_fan_outs(run)
        # A cell may have edited a task since the run began, and then only a plan can say what is complete.
        if any(run.background and cells.position() != run.began_at for run in ours):
            self.expire(thoroughly=False)

    def _note(self, theirs: Node, status: str, record: RunRecord | None) -> None:
        if node := self.nodes.get(theirs.id):
            self._records[node] = record = record or self.record(node)
            self.states[node.index] = state_of(status, record) if record else State(status)

    def _note_fan_outs(self, run: Run) -> None:
        """No plan is made while a cell runs, so until it ends a fan-out's box speaks for its children."""
        theirs = {node.id: node for node in run.todo[:]} if self._fan_outs else {}
        for box in self._fan_outs:
            for reader in [box, *self.plan.dependents[box.index]]:
                owner = theirs.get(reader.id)
                if owner and owner.fan and not owner.fan.boxes:
                    children = [each for each in owner.inputs if each.name == box.name]
                    self.states[box.index] = State(_status_of_all(children, run) or box.status)

    def status(self, node: Node) -> str:
        return self.states[node.index].status

    def record(self, node: Node) -> RunRecord | None:
        """The run that the inspector tells of. A failure counts only while the task is failed."""
        record = self._records.get(node, node.last)
        is_mended = record and not record.digest and self.status(node) != "failed"
        return self.plan.cache.last_success(node) if is_mended else record

    def select_box(self, key: str | None, open_fold: bool) -> None:
        boxes = self.graph.boxes if self.graph else []
        box = next((box for box in boxes if box.key == key), None)
        earlier = [node for each in self._earlier if each.key == key for node in each.members]
        self.selected = list(box.members) if box else self._successors(earlier)
        if box and box.folded:
            if box.members[0].name == box.members[-1].name:
                self.selected = self.family(box.members[0])
            if open_fold:
                members = self.by_urgency(box.members)
                self._reveal(members if len(members) <= _OPENS_WHOLE else members[:_OPENS_AT_A_TIME])

    def select_task(self, task_id: str) -> None:
        if self.graph and (node := self.nodes.get(task_id)):
            self.selected = [node]
            if self.graph.boxes[self.graph.box_of[node.index]].folded:
                self._reveal([node])

    def _reveal(self, nodes: Iterable[Node]) -> None:
        self._revealed.update(node.id for node in nodes)
        self.graph = fold(self.plan, self._revealed)

    def can_fold(self) -> bool:
        return any(node.id in self._revealed for node in self.selected)

    def fold_again(self) -> None:
        names = {node.name for node in self.selected}
        self.selected = [node for node in self.plan.nodes if node.name in names]
        self._revealed.difference_update(node.id for node in self.selected)
        self._reveal([])

    def by_urgency(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=lambda node: URGENCY[self.status(node)])

    def boxes_of(self, nodes: Iterable[Node]) -> list[int]:
        return list(dict.fromkeys([self.graph.box_of[node.index] for node in nodes])) if self.graph else []

    def search(self, text: str) -> list[Node]:
        """The tasks that have every word in their name or parameters. `is:failed` asks for a status."""
        found = list(self.nodes.values())
        for word in text.casefold().replace("'", "").split():
            if word.startswith("is:"):
                found = [node for node in found if self.status(node).startswith(word[3:])]
            else:
                found = [node for node in found if word in node.id.replace("'", "").casefold()]
        return found


def _status_of_all(nodes: list[Node], run: Run) -> str | None:
    """None if some have yet to start."""
    if any(node.id in run.running for node in nodes):
        return "running"
    if any(node in run.ledger.failures for node in nodes):
        return "failed"
    return None if any(node.id in run.unsettled for node in nodes) else "complete"
