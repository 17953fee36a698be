"""The changes that tasks have made to globals in this kernel, and putting them back.

Restart & Run All gives each task the globals as the cells left them, changed only by the tasks before it.
So a task is keyed by, and runs on, the globals less its own changes and those of the tasks after it.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from oryxnb.errors import OryxError
from oryxnb.fingerprint.slots import Key, Slot, Slots
from oryxnb.kernel import kernel
from oryxnb.tracking import cells
from oryxnb.tracking.snapshots import Step

_BEFORE_ALL, _AFTER_ALL = -1, 1 << 62


class Changed(NamedTuple):
    before: Slot
    after: Slot
    is_own: bool  # or else it is another name for something that the tasks changed


class Change:
    """What one task did, or a few quick ones in a row."""

    def __init__(
        self,
        tasks: dict[str, str],
        roots: set[str],
        places: dict[Key, Changed],
        steps: list[Step],
        is_narrow: bool,
    ) -> None:
        self.tasks, self.roots = (
            tasks,
            roots,
        )  # each task's family by its id; the families that the run was for
        self.places, self.steps, self.is_narrow = places, steps, is_narrow
        self.token = f"{kernel.id} {os.urandom(4).hex()}"
        self.position, self.cell = cells.position(), cells.cell_id()
        self.is_read = True  # by the tasks that made it, as against only stored into

    def is_from_elsewhere(self, read: Collection[Key]) -> bool:
        """Whether it belongs to another place on the page, as against an earlier form of the running cell."""
        now, cell = cells.position(), cells.cell_id()
        if now.cell == self.position.cell and now.line != cells.ENDED:
            return True
        # With no ids to tell, what only cells read is left to gather, as with results['a'] = ...
        return cell != self.cell if cell and self.cell else not any(key in read for key in self.places)


class Journal(list[Change]):
    """The oldest first."""


class CannotPutBackError(OryxError):
    """A task would run over its own earlier change to a global."""


class Standing:
    """How the journal stands to one plan. `order` has each task's position in that plan, by its id."""

    def __init__(
        self, slots: Slots, order: Mapping[str, int], families: Collection[str], read: Collection[Key]
    ) -> None:
        self._read = read  # the places that its tasks look into
        self._slots, self._order, self._families = slots, order, families
        self.changes = list(kernel[Journal])
        self._overwritten: dict[Change, set[Key]] = {}  # places that a cell has changed or bound since
        expected: dict[Key, str] = {}
        broken: set[Key] = set()
        for change in reversed(self.changes):
            for key, (before, after, _) in change.places.items():
                if expected.get(
                    key, self._now(before).value.digest
                ) != after.value.digest or self._is_rebound(change, before):
                    broken.add(key)
                expected[key] = before.value.digest
            self._overwritten[change] = broken & change.places.keys()
        self._ranks = {change: self._rank(change) for change in self.changes}
        self._sorted_ranks = sorted(self._ranks.values())
        self._views: dict[int, dict[Key, Slot]] = {}
        self.by_task = {task: change for change in self.changes for task in change.tasks}

    def _now(self, slot: Slot) -> Slot:
        return self._slots.get(slot.place, slot.label)

    @staticmethod
    def _is_rebound(change: Change, slot: Slot) -> bool:
        return (cells.last_binding(slot.key[1]) or change.position) > change.position

    def _rank(self, change: Change) -> int:
        """It is hidden from the tasks at this position and before."""
        if change.tasks.keys() <= self._order.keys():
            return max(self._order[task] for task in change.tasks)
        is_ours = change.roots <= {*self._families} or any(
            each in self._families for each in change.tasks.values()
        )
        if is_ours and not change.is_from_elsewhere(self._read):
            return (
                _AFTER_ALL  # its parameters or its wiring were edited, so Restart & Run All would not make it
            )
        return max(self._order.get(task, _BEFORE_ALL) for task in change.tasks)

    def is_intact(self, change: Change) -> bool:
        overwritten = self._overwritten[change]
        return self._ranks[change] != _AFTER_ALL and not any(change.places[key].is_own for key in overwritten)

    def _with_overlapping(self, chosen: Iterable[Change]) -> list[Change]:
        """These changes, and the later ones that were made on top of them."""
        wanted, found, keys = set(chosen), [], set[Key]()
        for change in self.changes if wanted else ():
            if change in wanted or not keys.isdisjoint(change.places):
                found.append(change)
                keys.update(change.places)
        return found

    def view(self, index: int) -> tuple[int, dict[Key, Slot]]:
        """The slots that the task at a position sees otherwise than they are, and a number for that view."""
        number = bisect_left(self._sorted_ranks, index)
        if number not in self._views:
            earlier = self._views[number] = {}
            for change in self._with_overlapping(each for each in self.changes if self._ranks[each] >= index):
                for key in change.places.keys() - self._overwritten[change]:
                    earlier.setdefault(key, change.places[key].before)
        return number, self._views[number]

    def in_the_way(self, task: str, keys: Collection[Key]) -> list[Change]:
        """What must be put back before a task that reaches these places can run."""
        index = self._order[task]
        return self._with_overlapping(
            change
            for change, rank in self._ranks.items()
            if task in change.tasks or (rank >= index and any(key in keys for key in change.places))
        )

    def outdated(self) -> list[Change]:
        return self._with_overlapping(change for change, rank in self._ranks.items() if rank == _AFTER_ALL)


def put_back(change: Change, slots: Slots) -> None:
    """Undo a change on which no later one stands, and check by digest that it is undone."""
    pairs = [(each, slots.get(each.before.place, each.before.label)) for each in change.places.values()]
    pairs = [(each, now) for each, now in pairs if _is_still_there(change, each, now)]
    mixed = [
        now
        for each, now in pairs
        if now.value.digest not in (each.after.value.digest, each.before.value.digest)
    ]
    if mixed and not change.is_narrow:
        if change.is_read:
            raise _refusal(change, mixed[0], ", and a cell has changed it since")
        pairs = []  # it only stores, so doing that again does no harm
    for step in (
        change.steps if any(now.value.digest != each.before.value.digest for each, now in pairs) else ()
    ):
        step.take()
    for each, now in pairs:
        if now.place.get() is not each.before.held:
            with suppress(AttributeError):
                now.place.put(each.before.held)
        now.refresh()
    for each, now in pairs:
        if now not in mixed and each.is_own and now.value.digest != each.before.value.digest:
            change.places[now.key] = each._replace(after=now.as_it_is())
            change.steps, change.is_narrow, change.token = [], False, ""
            raise _refusal(change, now, ", and that can't be put back")
    kernel[Journal].remove(change)


def _is_still_there(change: Change, place: Changed, now: Slot) -> bool:
    """A name that a cell has bound again no longer leads to what the task changed."""
    if (cells.last_binding(now.key[1]) or change.position) > change.position:
        return now.held is place.before.held and now.value.mutable
    return now.value.digest == place.after.value.digest or (
        now.held is place.after.held and now.value.mutable
    )


def _refusal(change: Change, slot: Slot, obstacle: str) -> CannotPutBackError:
    task, name = next(iter(change.tasks)), slot.key[1]
    return CannotPutBackError(
        f"{task} changed {slot.label} when it last ran{obstacle}. Run {cells.describe_binding(name)} again, "
        f"and then the task. To end this for good, make {slot.label} inside the task."
    )


class Logs(dict[Key, tuple[Any, int, int]]):
    """The stretch of each log list that tasks have added, in case some task comes to read that list."""

    def note(self, key: Key, log: Any, length_before: int) -> None:
        known, start, end = self.get(key, (None, 0, 0))
        self[key] = (log, start if known is log and end == length_before else length_before, len(log))

    def take_back(self, key: Key) -> bool:
        log, start, end = self.pop(key, ((), 0, 0))
        for _ in range(end - start if len(log) == end else 0):
            log.pop()
        return end > start
