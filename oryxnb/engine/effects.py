"""Finding out whether tasks have changed the globals that they reach.

Digesting a large global can cost far more than a quick task does, so a few tasks in a row may be checked
together, and then they all count as having made the change. Their records wait for the check.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from types import FunctionType, ModuleType

from oryxnb.engine.graph import Node
from oryxnb.engine.jobs import Job
from oryxnb.engine.keys import Keys
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.slots import Key, Slot
from oryxnb.fingerprint.values import Uses, is_changed_by_use
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.tasks.spec import Spec
from oryxnb.tracking import cells, changes
from oryxnb.tracking.changes import Change, Changed, Journal
from oryxnb.tracking.recorder import CHANGED_MEANWHILE
from oryxnb.tracking.snapshots import Snapshot, stand_in_for

_STARTING_AFRESH = {"seek", "cla", "clf", "clear"}
_CHECKING_SHARE = 0.1
_ALWAYS_CHECKED = 0.25  # seconds of a task's work
_CHEAP_CHECK = 0.0005  # seconds: a background run makes such a check after every task


class Effects:
    """`file` takes each record once it is checked. `on_change` hears of the tasks that changed something."""

    def __init__(
        self,
        keys: Keys,
        roots: set[str],
        file: Callable[[Job, RunRecord], None],
        on_change: Callable[[list[Node]], None],
        cells_go_on: bool,
    ) -> None:
        self._keys, self._roots, self._file, self._on_change = keys, roots, file, on_change
        self._cells_go_on = cells_go_on  # the run is in the background
        self._running: dict[Node, Job] = {}
        self._unchecked: list[tuple[Job, RunRecord]] = []
        self._exposed: dict[Key, Slot] = {}  # what those may have changed
        self._known: set[Spec] = set()  # classes that have been checked on their own
        self._next_check, self._changes = 0.0, kernel[Journal]
        self._since = self._looked = cells.position() if cells_go_on else None
        self._forget_values()

    def _forget_values(self) -> None:
        self._snapshot, self._before, self._copied = Snapshot(), dict[Key, Slot](), set[Fingerprint]()

    def catch_up(self, node: Node) -> bool:
        """Before a look-up. Says whether globals were found changed, so that the order may have too."""
        if not (self._unchecked or self._cells_go_on or self._changes or self._keys.standing.changes):
            return False
        is_new = node.spec not in self._known and self._keys.fingerprint(node).may_change
        has_changed = is_new and self.check()
        cells_ran = self._cells_go_on and cells.position() != self._looked
        if cells_ran or (self._keys.standing.changes != self._changes and not self._running):
            has_changed |= self.check()
            self._looked = cells.position()
            if [slot for slot in list(self._keys.slots.by_key.values()) if slot.refresh()] or not cells_ran:
                self._start_again()
        return has_changed

    def _start_again(self) -> None:
        self._keys.start_again()
        self._forget_values()

    def check_for(self, fingerprint: Fingerprint) -> bool:
        """Before a result is served, or globals are sent away: have the unchecked changed any that it
        reads?
        """
        is_exposed = self._unchecked and not self._exposed.keys().isdisjoint(fingerprint.watched)
        return bool(is_exposed) and self.check()

    def put_back(self, undone: list[Change]) -> None:
        try:
            for change in reversed(undone):
                changes.put_back(change, self._keys.slots)
        finally:
            for slot in list(self._keys.slots.by_key.values()):
                slot.refresh()
            self._start_again()

    def begin(self, job: Job) -> None:
        """Before a task runs in this process."""
        fingerprint = job.fingerprint
        if not fingerprint.may_change and not self._cells_go_on:
            return
        if self._cells_go_on and not self._running and not self._unchecked:
            self._since = cells.position()
        self._running[job.node] = job
        self._exposed.update(fingerprint.watched)
        if fingerprint not in self._copied:
            self._copied.add(fingerprint)
            for key in fingerprint.watched.keys() - self._before.keys():
                slot = fingerprint.watched[key]
                before = self._before[key] = slot.as_it_is()
                if slot.value.mutable:
                    before.held = stand_in_for(slot.held)
                    self._snapshot.add(
                        slot.held, slot.value.opaque, whatever_it_costs=key in fingerprint.changes
                    )
        if fingerprint.opaque and fingerprint.mentions.isdisjoint(_STARTING_AFRESH):
            for label in fingerprint.opaque.keys() - fingerprint.optional:
                for item in filter(is_changed_by_use, fingerprint.opaque[label].value.opaque):
                    kernel[Uses].note(item)

    def drop(self, job: Job) -> None:
        """For one that went to a worker after all."""
        self._running.pop(job.node, None)

    def end(self, job: Job, record: RunRecord) -> None:
        if not self._running or self._running.pop(job.node, None) is None:
            self._file(job, record)
            return
        self._unchecked.append((job, record))
        is_first = job.node.spec not in self._known
        self._known.add(job.node.spec)
        if is_first or record.seconds > _ALWAYS_CHECKED or time.perf_counter() >= self._next_check:
            self.check()

    def check(self, even_if_none_ended: bool = False) -> bool:
        """File the records that wait. Says whether their tasks changed anything."""
        if not self._unchecked and not (even_if_none_ended and self._running):
            return False
        began, ended, self._unchecked = time.perf_counter(), self._unchecked, []
        worked = time.thread_time()
        changed = [slot for slot in self._exposed.values() if slot.refresh()]
        makers: list[Node] = []
        if changed or self._cells_go_on:
            ended, makers = self._account_for(changed, ended)
        self._exposed = {
            key: slot for job in self._running.values() for key, slot in job.fingerprint.watched.items()
        }
        now = time.perf_counter()
        # Until a record is checked, a cell's plan finds its task pending, however long the next task takes.
        is_cheap = self._cells_go_on and time.thread_time() - worked < _CHEAP_CHECK
        self._next_check = now if is_cheap else now + (now - began) / _CHECKING_SHARE
        for job, record in ended:
            self._file(job, record)
        if makers:
            self._on_change(makers)
        return bool(changed)

    def _account_for(
        self, changed: list[Slot], ended: list[tuple[Job, RunRecord]]
    ) -> tuple[list[tuple[Job, RunRecord]], list[Node]]:
        jobs = [*(job for job, _ in ended), *self._running.values()]
        by_cells, back_and_forth = (
            self._changed_by_cells(changed, jobs) if self._cells_go_on else (set(), set())
        )
        own = {slot.key: slot for slot in changed if slot.key not in by_cells and slot.key in self._before}
        makers = [job for job in jobs if not own.keys().isdisjoint(job.fingerprint.watched)]
        token = self._journal(own, makers).token if makers else ""
        if changed:
            self._start_again()
        noted = []
        for job, record in ended:
            slots = job.fingerprint.slots.items()
            reads = {f"changed:{own[key].label}": token for key in own if key in job.fingerprint.watched}
            labels = [label for label, slot in slots if slot.key in back_and_forth]
            if by_cells:
                labels += self._differences(job.fingerprint, self._keys.fingerprint(job.node))
            reads |= {f"disturbed:{label}": CHANGED_MEANWHILE for label in labels}
            noted.append((job, record.noting(reads=record.reads | reads) if reads else record))
        return noted, [job.node for job in makers]

    @staticmethod
    def _differences(then: Fingerprint, now: Fingerprint) -> list[str]:
        return [label for label, digest in then.parts.items() if now.parts.get(label, digest) != digest]

    def _changed_by_cells(self, changed: list[Slot], jobs: list[Job]) -> tuple[set[Key], set[Key]]:
        """What cells that ran meanwhile have changed, and what they may have changed and changed back."""
        statements = [statement for _, statement in cells.begun(self._since)]
        named = {name for each in statements for name in (*each.binds, *cells.names_reached(each))}
        plainly_ours = {key for job in jobs for key in job.fingerprint.changes}
        by_cells = {
            slot.key
            for slot in changed
            if slot.key[1] in named
            or (
                statements
                and slot.key not in plainly_ours
                and slot.held is not self._before.get(slot.key, slot).held
            )
        }
        bindings = Counter(name for each in statements for name in each.binds)
        touched = {name for each in statements for name in each.changes} | {
            n for n in bindings if bindings[n] > 1
        }
        values = [
            slot
            for slot in self._exposed.values()
            if not isinstance(slot.held, ModuleType | FunctionType | type)
        ]
        return by_cells, {slot.key for slot in values if slot.key[1] in touched}

    def _journal(self, own: dict[Key, Slot], makers: list[Job]) -> Change:
        places = {key: Changed(self._before[key], slot.as_it_is(), True) for key, slot in own.items()}
        for key, slot in list(self._keys.slots.by_key.items()):  # other names may lead to the same objects
            if (
                key not in self._exposed
                and slot.value.mutable
                and (before := slot.as_it_is())
                and slot.refresh()
            ):
                places[key] = Changed(before, slot.as_it_is(), False)
        steps = self._snapshot.steps_back()
        is_narrow = self._snapshot.is_whole and bool(steps) and all(step.is_narrow for step in steps)
        change = Change({job.node.id: job.node.name for job in makers}, self._roots, places, steps, is_narrow)
        change.is_read = any(not job.fingerprint.looks_into.isdisjoint(own) for job in makers)
        self._changes.append(change)
        return change
