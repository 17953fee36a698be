"""Which results, however far upstream, a result was made from.

A record names each input by its output, and several versions of a task may have given the same one. The
version meant is the newest that there was by then, unless the record notes another.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.store import RunRecord

# In a record's notes:
OLDER = "older upstream"  # when those were made that were not the newest, as after an undone edit
UNSTORED = "unstored inputs"  # by position, the names of those that have no record
MADE_WITH = "made with"  # the code and the libraries that an accepted result really had


class Provenance:
    """The notes for the records of one run."""

    def __init__(self, plan: Plan, result_of: Callable[[Node], RunRecord | None]) -> None:
        self._plan, self._result_of = plan, result_of
        self._older: dict[Node, frozenset[int]] = {}

    @cached_property
    def _newest(self) -> dict[tuple[str, str | None], int]:
        return self._plan.cache.database.repeated([node.key for node in self._plan.nodes if node.last])

    def notes_for(self, node: Node) -> dict[str, Any]:
        notes: dict[str, Any] = {}
        if unstored := {str(at): each.name for at, each in enumerate(node.inputs) if not each.spec.runs}:
            notes[UNSTORED] = unstored
        if self._newest and (older := self._older_above(node)):
            notes[OLDER] = sorted(older)
        return notes

    def _older_above(self, node: Node) -> frozenset[int]:
        known, path = self._older, [node]
        while path:  # a chain may be too long for recursion
            if unknown := [each for each in path[-1].inputs if each not in known]:
                path += unknown
                continue
            top = path.pop()
            parts = {known[each] for each in top.inputs} - {frozenset()}
            if own := frozenset(filter(None, map(self._made_if_older, top.inputs))):
                parts.add(own)
            known[top] = parts.pop() if len(parts) == 1 else frozenset().union(*parts)
        return known[node]

    def _made_if_older(self, node: Node) -> int | None:
        record = self._result_of(node)
        is_older = record and record.created_ns < self._newest.get((record.task, record.digest), 0)
        return record.created_ns if record and is_older else None


def as_made(record: RunRecord) -> RunRecord:
    """The record as it was before any `accept`."""
    if not (made := record.notes.get(MADE_WITH)):
        return record
    return record._replace(code=made[0]).noting(reads=record.reads | {"libraries:": made[1]})


def in_force(alike: list[RunRecord], result: RunRecord, removed: set[int]) -> RunRecord | None:
    """Of a task's versions that have one output, oldest first, the one that `result` rests on.

    None if it may be one that gc has `removed`, since what those gave is no longer known.
    """
    earlier = [each for each in alike if each.created_ns < result.created_ns]
    older = result.notes.get(OLDER, ())
    if noted := [each for each in earlier if each.created_ns in older]:
        return noted[0]
    if not earlier or not removed.isdisjoint(older):
        return None
    return None if any(earlier[-1].created_ns < made < result.created_ns for made in removed) else earlier[-1]
