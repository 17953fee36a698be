"""What made one stored result differ from another: the edit, file or parameter at the root of it.

The two records are compared as they were made, and so are the inputs that differ, each in the version that
the result rested on. Today's graph has no say.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.provenance import UNSTORED, as_made, in_force
from oryxnb.engine.reasons import Cause, Kind, as_told, edit_of, said_once
from oryxnb.engine.siblings import readable, spelled_in
from oryxnb.fingerprint.distributions import read_versions
from oryxnb.store import RunRecord

_MOST_CAUSES = 3
_READS = {"file": Kind.CHANGED, "database": Kind.CHANGED, "remote": Kind.CHANGED, "listing": Kind.LISTING}
_READS |= {"pattern": Kind.PATTERN, "contents": Kind.PATTERN, "variable": Kind.VARIABLE}


def parameters_in(key: str, shown: dict[str, str] | None = None) -> dict[str, Any]:
    """As far as the text of a stored key gives them back."""
    found: dict[str, Any] = {}
    for name, text in spelled_in(key).items():
        found[name] = (shown or {}).get(text, text)
        with suppress(ValueError, SyntaxError):
            found[name] = ast.literal_eval(text)
    return found


def _changed_parameters(old: RunRecord, new: RunRecord) -> dict[str, tuple[str, str]]:
    then, now = (spelled_in(each.task) if old.task != new.task else {} for each in (old, new))
    return {name: (then[name], now[name]) for name in now if then.get(name, now[name]) != now[name]}


def _parameter_causes(old: RunRecord, new: RunRecord) -> list[Cause]:
    then, now = (spelled_in(each.task) if old.task != new.task else {} for each in (old, new))
    shown, changed = readable([old, new]), _changed_parameters(old, new)
    return [
        *(Cause(Kind.CHANGED_FROM, (name, *map(shown.get, texts, texts))) for name, texts in changed.items()),
        *(Cause(Kind.ADDED, (name,)) for name in now if name not in then),
        *(Cause(Kind.REMOVED, (name,)) for name in then if name not in now),
    ]


def _family(record: RunRecord) -> str:
    return record.task.partition("(")[0]


def _succeeds(new: RunRecord, old: RunRecord, handed_down: set[tuple[str, str]]) -> bool:
    """Whether its parameters changed only as its reader's did. If not, it is another item of a fan-out."""
    return _family(old) == _family(new) and handed_down.issuperset(_changed_parameters(old, new).values())


def _subject(cause: Cause) -> str:
    """A bare name is code, a value or a file. Any other cause would pass for one, so is said in full."""
    if cause.kind is Kind.UPGRADE:
        return f"{cause.details[0]} {cause.details[2]}"
    is_plain = cause.kind in (Kind.EDITED, Kind.CHANGED, Kind.CHANGED_FROM, Kind.PATTERN)
    return cause.details[0] if is_plain else str(cause)


def _marks(record: RunRecord) -> list[str]:
    return [record.inputs[start : start + 8] for start in range(0, len(record.inputs), 8)]


def _key_of_causes(record: RunRecord) -> str:
    return f"causes of {record.task} at {record.created_ns}"


class Origins:
    """For the results of these nodes' families. Inputs are traced through the records that gc has left."""

    def __init__(self, plan: Plan, nodes: list[Node]) -> None:
        self._cache, self._removed = plan.cache, cache(plan.cache.database.removed)
        above = plan.upstream(each for node in nodes for each in node.inputs)
        near = dict.fromkeys(node.name for node in above)
        # An earlier result may have read a task that the graph no longer has.
        self._unread = [*sorted(plan.cache.database.families() - near.keys()), *near]
        # Each gives all the versions of a task that have the same output.
        self._by_time: dict[Any, list[RunRecord]] = {}
        self._by_mark: dict[Any, list[RunRecord]] = {}

    def describe(self, before: RunRecord | None, after: RunRecord) -> str:
        """In sentences, such as `features() was edited`."""
        return self._kept(before, after).get("described") or self._tell(before, after, str, "; ")

    def name(self, before: RunRecord | None, after: RunRecord) -> str:
        """Only the things that changed, such as `features(), RATE`."""
        return self._kept(before, after).get("named") or self._tell(before, after, _subject, ", ")

    def keep(self, pairs: list[tuple[RunRecord, RunRecord]]) -> None:
        """Store the causes of each second result, as gc is about to remove the first."""
        texts = {
            _key_of_causes(pair[1]): json.dumps(
                {"described": self.describe(*pair), "named": self.name(*pair)}
            )
            for pair in pairs
        }
        self._cache.database.add([], texts)

    def _kept(self, before: RunRecord | None, after: RunRecord) -> dict[str, str]:
        return {} if before else json.loads(self._cache.database.text(_key_of_causes(after)) or "{}")

    def _tell(
        self, before: RunRecord | None, after: RunRecord, word: Callable[[Cause], str], comma: str
    ) -> str:
        if before is None:
            is_first = not any(made < after.created_ns for made in self._removed(after.task))
            return "first run" if is_first else "earlier versions were removed"
        # Upstream, parameters have only followed these.
        causes = dict.fromkeys(_parameter_causes(before, after))
        pairs, seen = [(before, after)], set()
        for old, new in pairs:
            if (old.created_ns, new.created_ns) not in seen:
                seen.add((old.created_ns, new.created_ns))
                found = [*self._own_causes(as_made(old), as_made(new)), *self._trace(old, new, pairs)]
                is_rerun = new is not after and (old.task, old.inputs) == (new.task, new.inputs)
                if not found and is_rerun and old.digest != new.digest:
                    found = [Cause(Kind.CHANGED, (f"the output of {new.task}",))]  # as a server's may
                causes |= dict.fromkeys(found)
        # New and removed items follow from these.
        roots = [each for each in said_once(causes) if each.kind not in (Kind.NEW_INPUT, Kind.REWIRED)]
        told = [*map(word, roots or causes), *["reset"] * (before.epoch < after.epoch)]
        told = told or [
            after.notes.get("because", "ran again") if before.task == after.task else "other parameters"
        ]
        more = [f"and {len(told) - _MOST_CAUSES:,} more"] * (len(told) > _MOST_CAUSES)
        return self._since(before, after) + comma.join(told[:_MOST_CAUSES] + more)

    def _since(self, before: RunRecord, after: RunRecord) -> str:
        """Where gc has removed versions between the two, the causes may be theirs."""
        if not any(before.created_ns < made < after.created_ns for made in self._removed(after.task)):
            return ""
        versions = self._cache.database.versions(after.task).items()
        return "".join(
            f"since version {at}: " for at, each in versions if each.created_ns == before.created_ns
        )

    def _own_causes(self, old: RunRecord, new: RunRecord) -> Iterator[Cause]:
        then, now = (self._cache.keys.manifest(each.code) for each in (old, new))
        labels = [
            each for each in now["parts"] | then["parts"] if then["parts"].get(each) != now["parts"].get(each)
        ]
        if "code_version" in labels:  # which stands in for all of the other parts
            labels = ["code_version"]
        # An edit that starts or stops using something is the cause; the thing itself is not.
        in_both = [each for each in labels if each in then["parts"] and each in now["parts"]]
        for label in as_told(in_both or labels, now["shown"], then["shown"]):
            if label in then["shown"] and label in now["shown"]:
                yield Cause(Kind.CHANGED_FROM, (label, then["shown"][label], now["shown"][label]))
            elif label.endswith("()"):
                parts = [each["parts"][label] for each in (then, now) if label in each["parts"]]
                sources = list(map(self._cache.database.text, parts))
                yield edit_of(label, _family(new), now["shown"], then["shown"], sources)
            else:
                yield Cause(Kind.CHANGED, (label,))
        for read, state in new.reads.items():
            kind, _, subject = read.partition(":")
            if old.reads.get(read, state) == state:
                continue
            if kind in _READS:
                yield Cause(_READS[kind], (subject,))
            elif kind == "dataset":
                yield Cause(Kind.DATASET, (subject.rpartition("/")[2],))
            elif kind in ("seed", "track", "tracked"):
                yield Cause(
                    Kind.CHANGED, ("the random seed" if kind == "seed" else f"what {_family(new)} tracks",)
                )
        then, now = (read_versions(each.reads.get("libraries:", "")) for each in (old, new))
        for name in [name for name in now if then.get(name, now[name]) != now[name]]:
            yield Cause(Kind.UPGRADE, (name, then[name], now[name]))

    def _trace(
        self, old: RunRecord, new: RunRecord, pairs: list[tuple[RunRecord, RunRecord]]
    ) -> Iterator[Cause]:
        """Add the inputs that differ to `pairs`. Gives a cause for each that can't be traced further.

        The first of `pairs` has the two results that are being compared.
        """
        if old.inputs == new.inputs:
            return
        then, now = _marks(old), _marks(new)
        same = set(then).intersection(now)
        gone = {
            at: record
            for at, mark in enumerate(then)
            if mark not in same and (record := self._input(mark, old, pairs[0][0]))
        }
        by_task = {each.task: each for each in gone.values()}
        handed_down = set(_changed_parameters(old, new).values())
        for position, mark in enumerate(now):
            record = None if mark in same else self._input(mark, new, pairs[0][1])
            before = record and (by_task.get(record.task) or (len(then) == len(now) and gone.get(position)))
            if record and before == record:  # only the code that it holds by name has changed
                yield Cause(Kind.INPUT, (record.task,))
            elif record and before and _succeeds(record, before, handed_down):
                pairs.append((before, record))
            elif record:
                is_same_task = len(then) == len(now) and not before and then[position] not in same
                yield Cause(Kind.INPUT if is_same_task else Kind.NEW_INPUT, (record.task,))
            elif mark not in same:
                yield Cause(Kind.CHANGED, (new.notes.get(UNSTORED, {}).get(str(position), "an input"),))
        if len(now) < len(then) or same.issuperset(now):
            yield Cause(Kind.REWIRED)

    def _input(self, mark: str, reader: RunRecord, result: RunRecord) -> RunRecord | None:
        """The version that a record had as an input when `result` was made. Near families are read first."""
        database, made = self._cache.database, reader.notes.get("made from", {}).get(mark)
        found, key = (self._by_time, made) if made else (self._by_mark, mark)
        while key not in found and self._unread:
            for task in database.tasks_of(self._unread.pop()):
                by_output: dict[str | None, list[RunRecord]] = {}
                for record in database.versions(task).values():
                    alike = by_output.setdefault(record.digest, [])
                    alike.append(record)
                    self._by_time[record.created_ns] = alike
                    self._by_mark[self._cache.keys.marks([record])] = alike
        return in_force(found[key], result, self._removed(found[key][0].task)) if key in found else None
