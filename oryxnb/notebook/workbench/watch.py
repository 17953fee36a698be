"""Noticing, without making a plan, that a file behind one has changed."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from oryxnb.fingerprint import files
from oryxnb.kernel import kernel
from oryxnb.tracking.reloading import local_files
from oryxnb.workflow.followed import Followed

if TYPE_CHECKING:
    from oryxnb.engine.plan import Plan

_ON_DISK = {*files.STATES, *(f"original {kind}" for kind in files.BY_ABSOLUTE_PATH)} - {
    "global",
    "variable",
    "project",
}


class Watch:
    """Only this machine's disk is looked at, and an unchanged file costs one `stat`."""

    def __init__(self, plan: Plan | None, wiring: Iterable[tuple[str, str]] = ()) -> None:
        self._held = {read: _holds(*read) for cells in kernel[Followed] for read in cells.files_read()}
        self.add(wiring)
        paths = set(local_files())  # a module may give a task only values, and none of its code
        paths.update(cells.path for cells in kernel[Followed] if cells.path)  # a save shows edits and moves
        if plan is not None:
            # What the plan itself found, so that an edit made just after it is not missed.
            self._held |= {
                (read, state): held
                for (read, state), held in plan.cache.evidence.checked.items()
                if read.partition(":")[0] in _ON_DISK or _is_a_local_dataset(read)
            }
            paths.update(path for each in plan.cache.keys.of_classes.values() for path in each.filenames)
            external = [node for node in plan.nodes if node.spec.external]
            paths.update(path for node in external for path in plan.cache.external_files(node).values())
        self._signatures = {path: files.signature(path) for path in paths}

    def add(self, reads: Iterable[tuple[str, str]]) -> None:
        """Reads that have just been made, each with its state."""
        self._held = self._held | dict.fromkeys(reads, True)

    def has_changed(self) -> bool:
        """Since the plan, or since this was last asked: a plan that fails leaves the old watch in place."""
        before = self._signatures, self._held
        self._signatures = {path: files.signature(path) for path in self._signatures}
        with suppress(Exception):  # no cell would show it, and the next plan will meet it too
            self._held = {each: _holds(*each) for each in self._held}
        return before != (self._signatures, self._held)


def _holds(read: str, state: str) -> bool:
    if not read.startswith("dataset:"):
        return files.still_holds(read, state)
    from oryxnb.datasets.freshness import state_of_read

    return state_of_read(read.partition(":")[2]) == state


def _is_a_local_dataset(read: str) -> bool:
    if not read.startswith("dataset:"):
        return False
    from oryxnb.datasets.importing.sources import Source
    from oryxnb.datasets.storage.catalog import Catalog

    root, _, name = read.partition(":")[2].rpartition("/")
    records = Catalog(Path(root).absolute()).named(name)
    return bool(records) and all(Source.of_record(record).is_local for record in records)
