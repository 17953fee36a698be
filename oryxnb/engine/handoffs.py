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


def lacking(plan: Plan) -> dict[Node, str]:
    """The complete tasks whose effect on a global is needed and missing, each with the reason."""
    known: dict[Node, Given] = {}
    readers: dict[str, list[Node]] = {}
    for node in plan.nodes:
        given = passed_down(node, [each.result for each in node.inputs], known)
        for slot in (
            received(given, plan.judge.keys.fingerprint(node.spec)) if given and not node.result else ()
        ):
            if given[slot.label] != slot.value.digest and slot.label not in _gave(node.last):
                readers.setdefault(slot.label, []).append(node)
    return {
        giver: f"{nodes[0].id} needs what it does to {label}"
        for label, nodes in readers.items()
        for giver in plan.upstream(nodes)
        if label in _gave(giver.result)
    }
