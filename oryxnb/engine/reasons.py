"""Why a task has no current result, or keeps it only until the kernel restarts."""

from __future__ import annotations

import enum
import glob
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from oryxnb.engine import loads
from oryxnb.engine.cache import Cache, holds_classes_from_elsewhere
from oryxnb.engine.graph import Node
from oryxnb.engine.keys import HOME, OWN
from oryxnb.fingerprint.files import MISSING, state_of
from oryxnb.fingerprint.secrets import scrub
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.migration import OLD_FORMAT
from oryxnb.tasks import handles
from oryxnb.tracking.recorder import CHANGED_MEANWHILE
from oryxnb.units import duration

_MOST_CAUSES = 3
_FIELD_TABLES = (".__dataclass_fields__", ".__pydantic_fields__", ".__annotations__", ".__slots__")


class Kind(enum.Enum):
    """Each has the sentence that says it."""

    EDITED = "{} was edited"
    NO_SOURCE = "{} can't be compared with its earlier run: one of the two processes couldn't read its source"
    NAMESAKE = "{} in {} differs from the one in {}"
    CHANGED = "{} changed"
    CHANGED_FROM = "{} changed from {} to {}"
    ADDED = "{} was added"
    REMOVED = "{} was removed"
    APPEARED = "{} now exists"
    GONE = "{} is gone"
    DISTURBED = f"{{}} {CHANGED_MEANWHILE}"
    EXPORT_GONE = "{}, which it wrote, is gone"
    EXPORT_CHANGED = "{}, which it wrote, has changed"
    VARIABLE = "the environment variable {} changed"
    LISTING = "the files in {} changed"
    PATTERN = "the files matching {} changed"
    DATASET = "the dataset {} changed"
    MOVED = "the project moved, and its output holds a path"
    UPGRADE = "{} {} → {}"
    LOADED = "{}, which it loads, has changed or must run"
    PROBE_FAILED = "asking {} raised {}"
    RESTARTED = "{}, so its result lasted only until the kernel restarted"
    TOUCHED = "a cell has bound {} again, or may have changed it"
    UNDONE = "what it did to {} is no longer in place"
    LEFT_A_CHANGE = "another version of it has changed a global since"
    OVERTAKEN = "{} has run since, and may have changed what it reads"
    REWRITTEN = "{}, which it changes, was written again"
    OLD_FORMAT = (
        "an earlier oryxnb made its result, and noted less of what it read. To keep it: accept_code()"
    )
    FOREIGN = "its output holds objects of its notebook's classes, which load only where they were made"
    INPUT = "its input {} changed"
    NEW_INPUT = "its input {} is new or changed"
    REWIRED = "inputs were removed or reordered"
    RESET = "a reset was made or undone"
    EXPIRED = "its result is {} old, which is past max_age"
    LOST = "its output file was deleted or changed"
    FORGOTTEN = "its output was kept in memory only"


class Cause(NamedTuple):
    kind: Kind
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.kind.value.format(*self.details)


def _cause(kind: Kind, *details: str) -> Cause:
    return Cause(kind, details)


def edit_of(
    label: str, family: str, now: dict[str, str], then: dict[str, str], sources: Collection[str]
) -> Cause:
    """Tasks of one name share a history, so the earlier code may be another file's.

    Of the two `sources`, one is empty if its process had only bytecode, as joblib's have of a cell.
    """
    if any(sources) and not all(sources):
        return _cause(Kind.NO_SOURCE, label)
    homes = (now.get(HOME, ""), then.get(HOME, ""))
    is_a_namesake = all(homes) and homes[0] != homes[1] and re.split(r"[.(]", label)[0] == family
    return _cause(Kind.NAMESAKE, label, *homes) if is_a_namesake else _cause(Kind.EDITED, label)


def as_told(labels: Sequence[str], now: dict[str, str], then: dict[str, str]) -> list[str]:
    """A class's tables of fields get one plain name, or none where an attribute has changed with them.

    An object that has only followed its class's defaults gets none either.
    """
    owners = {label.rpartition(".")[0] for label in labels if not label.endswith(("()", *_FIELD_TABLES))}
    told = {}
    for label in labels:
        own = now.get(OWN.format(label), "")
        if own and own == then.get(OWN.format(label)) and own.split()[0] in owners:
            continue
        if not label.endswith(_FIELD_TABLES):
            told[label] = True
        elif (owner := label.rpartition(".")[0]) not in owners:
            told[f"the fields of {owner}"] = True
    return list(told)


def diagnose(cache: Cache, node: Node, reset_by: Node | None) -> tuple[str, str]:
    """The status of a node that has no result, and the reason."""
    if node.spec.external:
        return "pending", _lacking(cache, node)
    blocker = next((each for each in node.inputs if each.result is None), None) if node.inputs else None
    if node.spec.format is None:
        if node.fan and node in node.fan.boxes:  # one that a run has just added may need no wait
            return "waiting", f"its items come from {(blocker or node.inputs[0]).id}, which must run first"
        assert blocker
        return "pending" if blocker.status == "pending" else "waiting", f"{blocker.id} must run first"
    if (latest := node.last) is None:
        if cache.was_removed(node):
            return "pending", "gc removed its result"
        return "pending", f"never run{cache.siblings.difference(node)}"
    if latest.epoch < node.epoch and reset_by:
        return "pending", "it was reset" if reset_by is node else f"{reset_by.id} was reset"
    fingerprint = cache.keys.fingerprint(node)
    if latest.digest is None:
        same_inputs = not blocker and latest.wiring == cache.keys.wiring(node, _results(node))
        if same_inputs and cache.stands(latest, node, fingerprint):
            return "failed", latest.notes.get("summary", "it failed")
        latest = cache.last_success(node)
        if latest is None or latest.epoch < node.epoch:
            return "pending", "it has changed since it failed" if not blocker else "never finished"
    if blocker and (cache.stands(latest, node, fingerprint) or _may_stand(cache, node, latest)):
        return "waiting", f"{blocker.id} must run first"
    found = causes(cache, node, latest)
    more = f"; and {len(found) - _MOST_CAUSES} more" if len(found) > _MOST_CAUSES else ""
    is_forgotten = found == [Cause(Kind.FORGOTTEN)]
    return "pending" if is_forgotten else "stale", "; ".join(map(str, found[:_MOST_CAUSES])) + more


def _lacking(cache: Cache, node: Node) -> str:
    """Why an external task has no output."""
    if found := cache.namesakes(node):
        listed = ", ".join(
            f"version {number} of {time.strftime('%d %b %H:%M', time.localtime(record.created))}"
            for number, record in list(found.items())[:5]
        )
        return (
            f"it is external, and {len(found):,} stored results fit: {listed}. Choose with "
            f'external = {max(found)} or external = "newest", or take the task from oryxnb.import_notebook()'
        )
    if type(node.spec.external) is int:
        return f"it is external, and the store has no version {node.spec.external} of it. Choose another"
    place = next(iter(cache.external_files(node).values()))
    return f"it is external, and has no file at {place}. Put its output there, or remove `external`"


def _may_stand(cache: Cache, node: Node, latest: RunRecord) -> bool:
    """Whether a result would serve if the tasks upstream came out, and changed globals, as they did then."""
    fingerprint = cache.keys.fingerprint(node)
    if given := latest.notes.get("given"):
        found = causes(cache, node, latest)
        if all(each.kind in (Kind.CHANGED, Kind.CHANGED_FROM) and each.details[0] in given for each in found):
            return True
    return any(
        each.digest and each.epoch == node.epoch and cache.stands(each, node, fingerprint)
        for each in cache.earlier(node, fingerprint)
    )


def _results(node: Node) -> list[RunRecord]:
    return [each.result for each in node.inputs if each.result]


def causes(cache: Cache, node: Node, record: RunRecord) -> list[Cause]:
    """Everything that has changed since a record was made."""
    if OLD_FORMAT in record.reads:
        return [Cause(Kind.OLD_FORMAT)]
    found = [
        cause
        for read, state in record.reads.items()
        if not cache.evidence.holds(node, read, record)
        for cause in _read_causes(cache, node, read, state)
    ]
    if not any(read.startswith("disturbed:") for read in record.reads):
        found[:0] = _code_causes(cache, node, record)
    if not found and (other := cache.overtaken_by(node, record)):
        found.append(_cause(Kind.OVERTAKEN, other))
    inputs = _results(node)
    if len(inputs) == len(node.inputs) and cache.keys.wiring(node, inputs) != record.wiring:
        marks = cache.keys.marks(inputs)
        # A task that has changed has none of the inputs that it yielded, until it yields them again.
        then = record._replace(inputs=record.inputs[: len(marks)]) if node.spec.yields else record
        if not (found and node.spec.yields and then.inputs == marks):
            # The rest of the wiring is one digest. An edit may explain it, and else there are only suspects.
            found += _input_causes(node, then, marks) or ([] if found else [_suspects(cache, node)])
    if holds_classes_from_elsewhere(node, record):
        found.append(Cause(Kind.FOREIGN))
    if cache.is_expired(record, node):
        found.append(_cause(Kind.EXPIRED, duration(time.time() - record.created)))
    if cache.storage.lost(record):
        found.append(Cause(Kind.LOST if any(output.file for output in record.outputs) else Kind.FORGOTTEN))
    exports = {each.details for each in found if each.kind is Kind.EXPORT_GONE}
    found = [each for each in found if not (each.kind is Kind.GONE and each.details in exports)]
    return said_once(found) or [Cause(Kind.LEFT_A_CHANGE)]


def said_once(found: Collection[Cause]) -> list[Cause]:
    """A file that is new to a pattern is new to its folder too."""
    folders = {os.path.dirname(each.details[0]) or "." for each in found if each.kind is Kind.PATTERN}
    return [
        each
        for each in dict.fromkeys(found)
        if not (each.kind is Kind.LISTING and glob.escape(each.details[0]) in folders)
    ]


def _code_causes(cache: Cache, node: Node, record: RunRecord) -> Iterator[Cause]:
    fingerprint, stored = cache.keys.fingerprint(node), cache.keys.manifest(record.code)
    labels = cache.keys.differences(record.code, fingerprint)
    changed = [label for label in labels if label in stored["parts"] and label in fingerprint.parts]
    # An edit that starts or stops using something is the cause; the thing itself is not.
    changed.sort(key=lambda label: label not in fingerprint.sources)
    for label in as_told(changed or labels, fingerprint.shown, stored["shown"]):
        before, after = stored["shown"].get(label), fingerprint.shown.get(label)
        if label in labels and label not in changed:
            yield _cause(Kind.ADDED if label in fingerprint.parts else Kind.REMOVED, label)
        elif label in fingerprint.sources:
            sources = fingerprint.sources[label], cache.database.text(stored["parts"][label])
            yield edit_of(label, node.name, fingerprint.shown, stored["shown"], sources)
        else:
            yield (
                _cause(Kind.CHANGED_FROM, label, before, after)
                if before and after
                else _cause(Kind.CHANGED, label)
            )


def _read_causes(cache: Cache, node: Node, read: str, state: str) -> list[Cause]:
    kind, _, subject = read.removeprefix("original ").partition(":")
    if read.startswith("original "):
        subject = subject.removeprefix(f"{cache.keys.slots.project}/")
    if state == CHANGED_MEANWHILE:
        return [_cause(Kind.DISTURBED, subject)]
    if kind in ("unchecked", "value", "client", "changed") and not state.startswith(kernel.id):
        return [_cause(Kind.RESTARTED, _limit(kind, subject))]
    match kind:
        case "libraries":
            return [_cause(Kind.UPGRADE, *each) for each in cache.evidence.upgrades(state)]
        case "track" | "tracked":
            probe = cache.keys.fingerprint(node).probes.get(subject)
            name = scrub(probe[0].text) if probe else "a tracked value"
            name = (
                f"{track.name}()"
                if kind == "track" and (track := next(iter(node.spec.tracks[int(subject) :]), None))
                else name
            )
            if error := cache.evidence.errors.get((node, read)):
                return [_cause(Kind.PROBE_FAILED, name, scrub(f"{type(error).__name__}: {error}")[:200])]
            return [_cause(Kind.CHANGED, name)]
        case "task":
            return [_cause(Kind.LOADED, loads.name_of(subject))]
        case "variable":
            return [_cause(Kind.VARIABLE, subject) if subject else _cause(Kind.CHANGED, "the environment")]
        case "seed":
            return [_cause(Kind.CHANGED, "the random seed")]
        case "set":
            return [_cause(Kind.UNDONE, f"the environment variable {subject}")]
        case "after":
            return [_cause(Kind.REWRITTEN, subject)]
        case "global" | "code":
            return [_cause(Kind.CHANGED, subject.rpartition(":")[2])]
        case "dataset":
            return [_cause(Kind.DATASET, subject.rpartition("/")[2])]
    if kind in _PLAIN:
        return [_cause(_PLAIN[kind], subject)]
    is_gone = state_of(f"exists:{subject}") == MISSING
    if kind in ("wrote", "output", "scratch", "edited", "logged"):
        return [_cause(Kind.EXPORT_GONE if is_gone else Kind.EXPORT_CHANGED, subject)]
    return [_cause(Kind.APPEARED if state == MISSING else Kind.GONE if is_gone else Kind.CHANGED, subject)]


_PLAIN = dict.fromkeys(["pattern", "pattern times", "contents"], Kind.PATTERN)
_PLAIN |= {"listing": Kind.LISTING, "remote": Kind.CHANGED, "project": Kind.MOVED, "changed": Kind.UNDONE}
_PLAIN |= {"value": Kind.TOUCHED, "client": Kind.TOUCHED}


def _input_causes(node: Node, record: RunRecord, marks: str) -> list[Cause]:
    before = {record.inputs[start : start + 8] for start in range(0, len(record.inputs), 8)}
    new = [each for at, each in enumerate(node.inputs) if marks[at * 8 : at * 8 + 8] not in before]
    if new:
        return [
            _cause(Kind.INPUT if len(marks) == len(record.inputs) else Kind.NEW_INPUT, each.id)
            for each in new
        ]
    if record.epoch != node.epoch:
        return [Cause(Kind.RESET)]
    return [Cause(Kind.REWIRED)] if marks != record.inputs else []


def _suspects(cache: Cache, node: Node) -> Cause:
    """What this task's wiring holds besides its inputs' contents, as in `Keys.wiring`."""
    found = [
        f"the value of {type(value).__name__}.{value.name}"
        for value in node.values.values()
        if isinstance(value, enum.Enum)
    ]
    found += [f"self.{name}" for name in handles.attributes(node.task)]
    if node.spec.parameters and cache.keys.fingerprint(node).has_generators:
        found.append("a default that its random numbers depend on")
    is_a_function = bool(node.spec.arguments)  # whose labels are in its code, unless it gathers a grid
    if node.inputs and (node.spec.stacks or not is_a_function) and not (found and type(node.shape) is int):
        found.append("the labels of its inputs")
    return _cause(Kind.CHANGED, " or ".join(dict.fromkeys(found)) or "a value that the task holds")


def _limit(kind: str, subject: str) -> str:
    if kind == "changed" and subject.isidentifier():
        subject = f"the global {subject}"
    return {"unchecked": subject, "changed": f"it changes {subject}"}.get(
        kind, f"it reads {subject}, which can't be checked"
    )


def kernel_only(cache: Cache, node: Node, record: RunRecord) -> str:
    """For a result that no other kernel will take: since when, why, and what would make it last."""
    if not record.annotations or kernel.id not in record.annotations or not node.spec.runs:
        return ""
    reads = [read.partition(":")[::2] for read, state in record.reads.items() if kernel.id in state]
    is_vouched = cache.evidence.is_vouched_for
    limits = {(kind, subject) for kind, subject in reads if kind == "changed" or not is_vouched(node, kind)}
    if not limits:
        return ""
    kinds = {kind for kind, _ in limits}
    if "changed" in kinds:
        remedy = "return the value, and leave the global as it is"
    elif kinds <= {"unchecked", "client"}:
        remedy = 'give the task max_age="1d" or "forever", or track=a_function'
    else:
        remedy = "make that value inside a task, or give the task track=a_function"
    why = ", and ".join(sorted(_limit(*each) for each in limits)[:_MOST_CAUSES])
    since = time.strftime(
        "%H:%M" if time.time() - record.created < 43200 else "%d %b %H:%M", time.localtime(record.created)
    )
    return f"kernel-only since {since}: {why}. To keep it after a restart, {remedy}"
