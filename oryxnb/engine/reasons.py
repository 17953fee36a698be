"""The status of a node that has no current result, and the causes, in words."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from oryxnb.engine import nested
from oryxnb.engine.graph import Node
from oryxnb.engine.judge import Judge
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.files import MISSING, state_of
from oryxnb.fingerprint.recorder import CHANGED_MEANWHILE
from oryxnb.store import Record
from oryxnb.units import duration

_MOST_CAUSES = 3


def diagnose(judge: Judge, node: Node, latest: Record | None, reset_by: Node | None) -> tuple[str, str]:
    if node.spec.external:
        return (
            "pending",
            f"it is external, and has no file at {next(iter(judge.external_files(node).values()))}",
        )
    blocker = next((each for each in node.inputs if each.result is None), None) if node.inputs else None
    if node.task._format is None:
        assert blocker
        return "pending" if blocker.status == "pending" else "waiting", f"{blocker.id} must run first"
    if node in judge.wanted_again:
        return "pending", judge.wanted_again[node]
    if latest is None:
        return "pending", "never run"
    if latest.epoch < node.epoch and reset_by:
        return "pending", "it was reset" if reset_by is node else f"{reset_by.id} was reset"
    fingerprint = judge.keys.fingerprint(node.spec)
    if latest.digest is None:
        same_inputs = not blocker and latest.wiring == judge.keys.wiring(node, _results(node))
        if same_inputs and judge.stands(latest, node, fingerprint):
            return "failed", latest.notes.get("summary", "it failed")
        latest = last_success(judge, node)
        if latest is None or latest.epoch < node.epoch:
            return "pending", "it has changed since it failed" if not blocker else "never finished"
    if blocker and (judge.stands(latest, node, fingerprint) or _one_stands(judge, node, fingerprint)):
        return "waiting", f"{blocker.id} must run first"
    found = list(dict.fromkeys(causes(judge, node, latest)))
    more = f"; and {len(found) - _MOST_CAUSES} more" if len(found) > _MOST_CAUSES else ""
    in_memory_only = len(found) == 1 and "memory" in found[0] and latest.blob is None
    return "pending" if in_memory_only else "stale", "; ".join(found[:_MOST_CAUSES]) + more


def _one_stands(judge: Judge, node: Node, fingerprint: Fingerprint) -> bool:
    """Whether any earlier result would serve, if the inputs came out as they did then."""
    return any(
        each.digest and each.epoch == node.epoch and judge.stands(each, node, fingerprint)
        for each in judge.earlier(node, fingerprint)
    )


def last_success(judge: Judge, node: Node) -> Record | None:
    return next((record for record in judge.database.history(node.id) if record.digest), None)


def _results(node: Node) -> list[Record]:
    return [each.result for each in node.inputs if each.result]


def causes(judge: Judge, node: Node, record: Record) -> Iterator[str]:
    """Everything that has changed since a record was made."""
    fingerprint = judge.keys.fingerprint(node.spec)
    if disturbed := record.notes.get("disturbed"):
        yield f"{', '.join(disturbed)} {CHANGED_MEANWHILE}"
    else:
        labels = judge.keys.differences(record.code, fingerprint)
        if (edit := (record.code, fingerprint, labels)) not in judge.edits:
            judge.edits[edit] = list(_code_causes(judge.keys.manifest(record.code), fingerprint, labels))
        yield from judge.edits[edit]
    for read, state in record.reads.items():
        if not judge.holds(node, read, state) and not (
            read.startswith("original ") and _has_twin(judge, node, record, read)
        ):
            yield _read_cause(read, state, fingerprint)
    inputs = _results(node)
    if len(inputs) == len(node.inputs) and judge.keys.wiring(node, inputs) != record.wiring:
        yield from _input_causes(node, record, judge.keys.marks(inputs))
    if judge.is_expired(record, node):
        yield f"its result is {duration(time.time() - record.created)} old, which is past max_age"
    if lost := judge.shelf.lost(record):
        yield lost


def _has_twin(judge: Judge, node: Node, record: Record, original: str) -> bool:
    """Whether the same file is already named, by its path within the project."""
    return any(
        read.startswith("file:") and original.endswith(read[5:]) and not judge.holds(node, read, state)
        for read, state in record.reads.items()
    )


def _code_causes(stored: dict[str, Any], fingerprint: Fingerprint, labels: tuple[str, ...]) -> Iterator[str]:
    changed = [label for label in labels if label in stored["parts"] and label in fingerprint.parts]
    # An edit that starts or stops using something is the cause; the thing itself is not.
    for label in sorted(changed, key=lambda label: not label.endswith("()")) or labels:
        before, after = stored["shown"].get(label), fingerprint.shown.get(label)
        if label not in changed:
            yield f"{label} was {'added' if label in fingerprint.parts else 'removed'}"
        elif label.endswith("()"):
            yield f"{label} was edited"
        else:
            yield f"{label} changed from {before} to {after}" if before and after else f"{label} changed"


def _read_cause(read: str, state: str, fingerprint: Fingerprint) -> str:
    kind, _, subject = read.removeprefix("original ").partition(":")
    if state == CHANGED_MEANWHILE:
        return f"{subject} {state}"
    match kind:
        case "tracked":
            probe = fingerprint.probes.get(subject)
            return f"{probe[0].text if probe else 'a tracked value'} changed"
        case "task":
            return f"{nested.name_of(subject)}, which it loads, has changed or must run"
        case "variable":
            return f"the environment variable {subject} changed" if subject else "the environment changed"
        case "listing":
            return f"the files in {subject} changed"
        case "pattern" | "pattern times" | "contents":
            return f"the files matching {subject} changed"
        case "seed":
            return "the random seed changed"
        case "global":
            return f"{subject.rpartition(':')[2]} changed"
        case "remote":
            return f"{subject} changed"
        case "project":
            return "the project moved, and its output holds a path"
        case "dataset":
            return f"the dataset {subject.rpartition('/')[2]} changed"
    if state == MISSING:
        return f"{subject} now exists"
    return f"{subject} {'is gone' if state_of(f'exists:{subject}') == MISSING else 'changed'}"


def _input_causes(node: Node, record: Record, marks: str) -> Iterator[str]:
    before = {record.inputs[start : start + 8] for start in range(0, len(record.inputs), 8)}
    new = [
        each
        for position, each in enumerate(node.inputs)
        if marks[position * 8 : position * 8 + 8] not in before
    ]
    verb = "changed" if len(marks) == len(record.inputs) else "is new or changed"
    yield from (f"its input {each.id} {verb}" for each in new)
    if not new and record.epoch != node.epoch:
        yield "a reset was made or undone"
    elif not new:
        yield (
            "inputs were removed or reordered"
            if marks != record.inputs
            else "an input's label, or a value set upstream, changed"
        )
