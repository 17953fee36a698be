"""Turning finished tasks into records, under the code and values that each really saw.

Records are committed in batches, because a commit costs as much as twenty small tasks. Checking that
a task's globals are as it found them can cost far more than the task, so checks are batched too.
"""

from __future__ import annotations

import copy
import os
import time
from typing import Any, NamedTuple

from oryxnb.engine import cells, handoffs
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.slots import Key, Slot
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import Record
from oryxnb.store.claims import Claims
from oryxnb.store.records import Use
from oryxnb.store.writer import RecordWriter

_CHECKING_SHARE = 0.1


class _Entry(NamedTuple):
    node: Node
    record: Record
    fingerprint: Fingerprint
    started: float


class Filing:
    def __init__(self, plan: Plan, results: list[Record | None], claims: Claims, background: bool) -> None:
        judge = self._judge = plan.judge
        self._results, self._claims, self._background = results, claims, background
        self._writer = RecordWriter(judge.database, judge.shelf, claims, judge.commits)
        self._unchecked: list[_Entry] = []
        self._exposed: set[Slot] = set()  # what the unchecked may have changed
        self._settled: list[Node] = []  # those with inputs, since the first of the unchecked ran
        self._described: set[str] = set()
        self._watched: dict[Fingerprint, list[Slot]] = {}
        self._disturbed: dict[Key, float] = {}  # when a cell last changed each value
        self._cell_names: set[str] = set()
        self._looked: dict[Key, float] = {}  # when each value was last digested, if since the plan
        self._planned = plan.made
        self._next_check = 0.0

    def is_shared(self) -> bool:
        """Whether anyone else has committed to the store since the plan was made."""
        return self._writer.others_have_committed()

    def before_task(self, fingerprint: Fingerprint) -> bool:
        """Catch up with what earlier classes, and cells, have changed. Says whether anything may have."""
        drifted = fingerprint not in self._watched and bool(self._check())
        if not self._background:
            return drifted
        slots = [
            s
            for s in fingerprint.slots.values()
            if cells.active_since(self._looked.get(s.key, self._planned))
        ]
        if not slots:
            return drifted
        self._check()
        self._looked.update(dict.fromkeys((slot.key for slot in slots), time.perf_counter()))
        changed = [slot for slot in slots if slot.refresh()]
        self._disturbed.update(dict.fromkeys((slot.key for slot in changed), time.perf_counter()))
        self._judge.keys.forget()
        return True

    def before_serving(self, fingerprint: Fingerprint) -> bool:
        """Whether a task that has just run changed something that a stored result may have read."""
        return not self._exposed.isdisjoint(fingerprint.slots.values()) and bool(self._check())

    def settled(self, node: Node) -> None:
        if self._unchecked and node.inputs:
            self._settled.append(node)

    def cell_finished(self, names: set[str], assigned_twice: set[str]) -> None:
        """On the notebook's thread. A value may be changed and changed back before the task ends."""
        self._cell_names |= names
        for slot in list(self._judge.keys.slots.by_key.values()):
            name = slot.key[1]
            if name in assigned_twice or (name in names and not self._runs_change(slot) and slot.differs()):
                self._disturbed[slot.key] = time.perf_counter()

    def _runs_change(self, slot: Slot) -> bool:
        fingerprints = list(self._watched)
        return slot.value.stateful or any(
            slot.key in each.writes or slot.key in each.memos for each in fingerprints
        )

    def watch(self, fingerprint: Fingerprint) -> None:
        if fingerprint not in self._watched:
            known = self._judge.keys.slots.by_key
            written = [known[key] for key in fingerprint.writes if key in known]
            self._watched[fingerprint] = list(dict.fromkeys([*fingerprint.slots.values(), *written]))
            self._next_check = 0.0  # the first task of a class shows whether the class changes things

    def add(
        self, node: Node, record: Record, fingerprint: Fingerprint, started: float, isolated: bool
    ) -> None:
        """File a task, and put its result in `results`. An `isolated` one ran in a worker, on copies."""
        now = time.perf_counter()
        if isolated:
            self._file(record, fingerprint)
        else:
            if fingerprint.rewrites or (node.last and node.last.annotations):
                record = handoffs.giving_unseen(record, node.last, fingerprint, self._watched[fingerprint])
            self._unchecked.append(_Entry(node, record, fingerprint, started))
            self._exposed.update(self._watched[fingerprint])
        if record.digest:
            self._results[node.index] = record
        self.settled(node)
        if now >= self._next_check or record.seconds > 0.25:
            self._check()

    def flush(self, use: Use | None = None) -> None:
        self._check()
        self._writer.commit(use)

    def _check(self) -> dict[Slot, str]:
        """File what is unchecked. Gives each slot that those tasks changed, with its digest from before."""
        if not self._unchecked:
            return {}
        entries, exposed, settled = self._unchecked, self._exposed, self._settled
        self._unchecked, self._exposed, self._settled = [], set(), []
        began = time.perf_counter()
        drift: dict[Slot, str] = {}
        for slot in exposed:
            before, rebound = slot.value.digest, slot.is_rebound()
            if (rebound or slot.value.mutable) and slot.refresh():
                self._judge.keys.forget()
                if self._is_own_doing(slot, rebound, entries):
                    drift[slot] = before
                else:
                    self._disturbed[slot.key] = began
        if drift:
            entries = self._handing_down(entries, drift, settled)
        if drift or self._disturbed:
            entries = self._refiled(entries, drift)
        ended = time.perf_counter()
        for _, record, fingerprint, _ in entries:
            self._file(record, fingerprint)
        # Once runs are seen to change a value, each task's view of it is worth a millisecond to know.
        spare = 0.001 if drift else 0.0
        self._next_check = ended + max(0.0, ended - began - spare) / _CHECKING_SHARE
        return drift

    def _is_own_doing(self, slot: Slot, rebound: bool, entries: list[_Entry]) -> bool:
        written = any(
            slot.key in e.fingerprint.writes or "setattr" in e.fingerprint.mentions for e in entries
        )
        if rebound and not written:
            return False
        if self._background and cells.active_since(entries[0].started):
            named = self._cell_names | cells.names()
            return (written or self._runs_change(slot)) and slot.key[1] not in named
        return True

    def _handing_down(
        self, entries: list[_Entry], drift: dict[Slot, str], settled: list[Node]
    ) -> list[_Entry]:
        """Note what a batch gave, and key the tasks below the givers as if that had been known."""
        records = {}
        for node, record, fingerprint, _ in entries:
            changed = [slot for slot in self._watched[fingerprint] if slot in drift]
            records[node] = handoffs.giving(record, changed, is_sure=len(entries) == 1)
            if record.digest:
                self._results[node.index] = records[node]
        for node in settled:
            if node is not entries[0].node:
                inputs: list[Any] = [self._results[each.index] for each in node.inputs]
                wiring = self._judge.keys.wiring(node, inputs)  # which passes the values on, too
                if node in records:
                    records[node] = records[node]._replace(wiring=wiring)
        return [entry._replace(record=records[entry.node]) for entry in entries]

    def _refiled(self, entries: list[_Entry], drift: dict[Slot, str]) -> list[_Entry]:
        """The first task to touch a value saw it as it was. The rest saw something in between."""
        between = {slot: digest_text(before + slot.value.digest) for slot, before in drift.items()}
        for slot, before in drift.items():
            slot.changed_by_run(before, between[slot])
        refiled: list[_Entry] = []
        untouched = set(drift)
        for node, record, fingerprint, started in entries:
            slots = fingerprint.slots if "code_version" not in fingerprint.parts else {}
            first = untouched.intersection(self._watched[fingerprint])
            untouched -= first
            later = between.keys() - first
            parts = {label: between[slot] for label, slot in slots.items() if slot in later}
            disturbed = [
                label for label, slot in slots.items() if self._disturbed.get(slot.key, 0) >= started
            ]
            if disturbed:
                parts |= dict.fromkeys(disturbed, os.urandom(16).hex())  # a key that nothing will match
                record = record.noting(disturbed=disturbed)
            if first:
                record = record.noting(
                    left={slot.label: [drift[slot], between[slot], slot.value.digest] for slot in first}
                )
            if parts:
                fingerprint = copy.copy(fingerprint)
                fingerprint.parts = {**fingerprint.parts, **parts}
                record = record._replace(code=fingerprint.seal().digest)
            refiled.append(_Entry(node, record, fingerprint, started))
        return refiled

    def _file(self, record: Record, fingerprint: Fingerprint) -> None:
        if fingerprint.digest not in self._described:
            self._described.add(fingerprint.digest)
            self._writer.texts |= self._judge.keys.texts(fingerprint)
        self._writer.add(record)
