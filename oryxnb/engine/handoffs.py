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
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import Record

if TYPE_CHECKING:
    from oryxnb.engine.plan import Plan

Given = dict[str, str]  # a global's label -> its digest as the last task upstream left it
_REPLACED = "replaced"  # a state that no global is in
_last_givers: dict[str, int] = {}  # task -> when it last ran in this process, if it gave anything


def _gave(record: Record | None) -> Given:
    return record.notes.get("gave", {}) if record else {}


def giving(record: Record, slots: list[Slot], is_sure: bool) -> Record:
    """Of tasks that are checked together, it is not known which changed a value, so each is taken to have."""
    if not slots:
        return record
    given = _gave(record) | {slot.label: slot.value.digest for slot in slots}
    _last_givers[record.task] = record.created_ns
    return record.noting(gave=given, perhaps=not is_sure)


def giving_unseen(record: Record, last: Record | None, fingerprint: Fingerprint, slots: list[Slot]) -> Record:
    """Setting a global to what it holds already shows no change, so the code and the last run must tell."""
    before, written = _gave(last), fingerprint.rewrites - fingerprint.memos.keys()
    return giving(record, [slot for slot in slots if slot.label in before or slot.key in written], False)


def _surely_gave(record: Record | None) -> Given:
    return {} if record and record.notes.get("perhaps") else _gave(record)


def _in_place(record: Record | None) -> Given:
    """What a record gave, unless another version of its task has run here since and given its own."""
    given = _gave(record)
    is_replaced = record and _last_givers.get(record.task, record.created_ns) != record.created_ns
    return dict.fromkeys(given, _REPLACED) if is_replaced else given


def _followed_by(earlier: Given, later: Given) -> Given:
    return earlier | {label: state for label, state in later.items() if earlier.get(label) != _REPLACED}


def histories(node: Node, records: list[Record], known: dict[Node, Given]) -> Given:
    """For each global, a digest of every state that it was left in upstream: several tasks may add to it."""
    states: dict[str, list[str]] = {}
    for upstream, record in zip(node.inputs, records, strict=True):
        for label, state in (*known.get(upstream, {}).items(), *_gave(record).items()):
            states.setdefault(label, []).append(state)
    if not states:
        known.pop(node, None)
        return {}
    known[node] = {
        label: each[0] if len(set(each)) == 1 else digest_text("".join(each))
        for label, each in states.items()
    }
    return known[node]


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
        given: Given = {}
        for each in node.inputs:
            given = _followed_by(given, known[each])
        known[node] = _followed_by(given, _in_place(node.result))
        for label in _missing(plan, node, given) if given and not node.result else ():
            readers.setdefault(label, []).append(node)
    return {
        giver: f"{nodes[0].id} needs what it does to {label}"
        for label, nodes in readers.items()
        for giver in plan.upstream(nodes)
        if label in _gave(giver.result)
    }


class Needs:
    """The same question in the middle of a run, when any task downstream may yet have to run."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._read_below: dict[str, tuple[Slot | None, set[Node]]] = {}

    def is_lacking(self, giver: Node, record: Record) -> bool:
        for label, state in _in_place(record).items():
            slot, above = self._read_below.get(label) or self._read_below.setdefault(label, self._find(label))
            if slot and giver in above and state != slot.value.digest and state not in slot.stands_for:
                return True
        return False

    def _find(self, label: str) -> tuple[Slot | None, set[Node]]:
        """The global, and the tasks upstream of any that reads it."""
        plan = self._plan
        slots = {
            spec: slot
            for spec in plan.specs
            if spec.runs
            for slot in received({label: ""}, plan.judge.keys.fingerprint(spec))
        }
        inputs = [each for node in plan.nodes if node.spec in slots for each in node.inputs]
        return next(iter(slots.values()), None), set(plan.upstream(inputs))
