"""Values that one task hands to another through a global, such as a scaler fitted in place.

A record notes the state in which its run left each global. For the tasks downstream that read the
global, that state is one more input. And if one of them must run when the global is not in that
state, as after a restart, the tasks that set it must run again first.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from oryxnb.engine.graph import Node
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.slots import Slot
from oryxnb.store import Record

if TYPE_CHECKING:
    from oryxnb.engine.plan import Plan

Given = dict[str, str]  # a global's label -> its digest as the last task upstream left it


def _gave(record: Record | None) -> Given:
    return record.notes.get("gave", {}) if record else {}


def giving(record: Record, slots: list[Slot], is_sure: bool) -> Record:
    """Of tasks that are checked together, it is not known which changed a value, so each is taken to have."""
    given = _gave(record) | {slot.label: slot.value.digest for slot in slots}
    return record.noting(gave=given, perhaps=not is_sure) if slots else record


def giving_unseen(record: Record, last: Record | None, fingerprint: Fingerprint, slots: list[Slot]) -> Record:
    """Setting a global to what it holds already shows no change, so the code and the last run must tell."""
    before, written = _gave(last), fingerprint.rewrites - fingerprint.memos.keys()
    return giving(record, [slot for slot in slots if slot.label in before or slot.key in written], False)


def _surely_gave(record: Record | None) -> Given:
    return {} if record and record.notes.get("perhaps") else _gave(record)


def passed_down(node: Node, records: list[Record | None], known: dict[Node, Given]) -> Given:
    given: Given = {}
    for upstream, record in zip(node.inputs, records, strict=True):
        given |= known.get(upstream, {}) | _gave(record)
    if given:
        known[node] = given
    else:
        known.pop(node, None)
    return given


def received(given: Given, fingerprint: Fingerprint) -> Iterator[Slot]:
    """Those that a task reads. Counters, memos and random generators are not handed to it."""
    memos = {id(memo.holder) for memo in fingerprint.memos.values()}
    for slot in fingerprint.slots.values():
        is_own = slot.value.stateful or slot.key in fingerprint.rewrites or id(slot.held) in memos
        if slot.label in given and not is_own and "code_version" not in fingerprint.parts:
            yield slot


def _missing(plan: Plan, reader: Node, given: Given) -> Iterator[str]:
    """Of the values given, those that a task reads and that are in some other state now."""
    for slot in received(given, plan.judge.keys.fingerprint(reader.spec)):
        if given[slot.label] != slot.value.digest and slot.label not in _surely_gave(reader.last):
            yield slot.label


def lacking(plan: Plan) -> dict[Node, str]:
    """The complete tasks whose effect on a global is needed and missing, each with the reason."""
    known: dict[Node, Given] = {}
    readers: dict[str, list[Node]] = {}
    for node in plan.nodes:
        given = passed_down(node, [each.result for each in node.inputs], known)
        for label in _missing(plan, node, given) if given and not node.result else ():
            readers.setdefault(label, []).append(node)
    return {
        giver: f"{nodes[0].id} needs what it does to {label}"
        for label, nodes in readers.items()
        for giver in plan.upstream(nodes)
        if label in _gave(giver.result)
    }


def is_lacking(plan: Plan, giver: Node, record: Record, results: list[Record | None]) -> bool:
    """The same question about a result that is found in the middle of a run."""
    labels = _gave(record).keys()
    foreseen: dict[Node, Record | None] = {giver: record}
    reaching: dict[Node, Given] = {giver: {}}
    for node in plan.downstream([giver]) if labels else ():
        if node is not giver:
            inputs = (foreseen.get(each) or results[each.index] for each in reversed(node.inputs))
            known: list[Any] = list(itertools.takewhile(bool, inputs))[::-1]
            foreseen[node] = (
                plan.judge.find(node, known, node.last) if len(known) == len(node.inputs) else None
            )
            if not foreseen[node] and not labels.isdisjoint(_missing(plan, node, reaching[node])):
                return True
        for reader in plan.dependents[node.index]:
            reaching[reader] = reaching.get(reader, {}) | reaching[node] | _gave(foreseen[node])
    return False
