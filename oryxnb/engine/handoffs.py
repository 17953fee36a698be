"""Values that one task hands to another through a global, such as a scaler fitted in place.

A record notes the state in which its run left each global. For the tasks downstream that read the
global, that state is one more input. And if one of them must run when the global is not in that
state, as after a restart, the tasks that set it must run again first.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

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


def giving_again(record: Record, last: Record, slots: list[Slot]) -> Record:
    """A task that sets a global to what it holds already is not seen to change it."""
    same = [slot for slot in slots if _gave(last).get(slot.label) == slot.value.digest]
    return giving(record, same, is_sure=not last.notes.get("perhaps"))


def _surely_gave(record: Record | None) -> Given:
    return {} if record and record.notes.get("perhaps") else _gave(record)


def passed_down(node: Node, records: list[Record | None], known: dict[Node, Given]) -> Given:
    given: Given = {}
    for upstream, record in zip(node.inputs, records, strict=True):
        given |= known.get(upstream, {}) | _gave(record)
    if given:
        known[node] = given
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


def is_lacking(plan: Plan, giver: Node, record: Record) -> bool:
    """The same question about a result that is found in the middle of a run."""
    given = _gave(record)
    readers = plan.downstream([giver])[1:] if given else ()
    return any(label for reader in readers for label in _missing(plan, reader, given))
