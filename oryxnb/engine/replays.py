"""The states that globals would have passed through, had the complete tasks really run."""

from __future__ import annotations

from collections import defaultdict

from oryxnb.fingerprint.slots import Slot
from oryxnb.store import Record


class Replay:
    """One global. A step counts only if it starts from a state that the global has, or would have had."""

    def __init__(self) -> None:
        self.steps: list[list[str]] = []  # a state, and then those that a run took it through
        self._reached: set[str] = set()
        self._unreached: dict[str, list[str]] = {}

    def passes_through(self, state: str, slot: Slot) -> bool:
        found: list[str] = []
        while self.steps:
            start, *later = self.steps.pop()
            if start == slot.value.digest or start in slot.stands_for or start in self._reached:
                found += later
            else:
                self._unreached.setdefault(start, []).extend(later)
        for each in found:
            self._reached.add(each)
            found += self._unreached.pop(each, ())
        return state in self._reached


class Replays(defaultdict[str, Replay]):
    def __init__(self) -> None:
        super().__init__(Replay)

    def add(self, record: Record) -> None:
        for label, states in record.notes.get("left", {}).items():
            self[label].steps.append(states)

    def include(self, state: str, slot: Slot) -> bool:
        return slot.label in self and self[slot.label].passes_through(state, slot)
