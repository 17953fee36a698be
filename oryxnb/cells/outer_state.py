"""How each cell would find the settings, modules and tables, and how the kernel differs from that."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import PurePath
from typing import Any

from oryxnb.cells import modules
from oryxnb.cells.cell import Cell
from oryxnb.cells.journal import DUCKDB, Change
from oryxnb.cells.reading import reading_of
from oryxnb.cells.surroundings import (
    FILE,
    MODULE,
    VARIABLE,
    can_put,
    is_setting,
    shapes_output,
    state_in,
)
from oryxnb.cells.watching import NUMBERS
from oryxnb.cells.wiring import Wiring
from oryxnb.fingerprint.files import state_of
from oryxnb.fingerprint.values import digest_text


class OuterState(Wiring):
    def is_displaced(self, name: str, cell: Cell) -> bool:
        """Whether another cell has since set what this one had set outside its variables."""
        writer = self.notebook.stream_writers.get(name)
        if writer and name.startswith(FILE) and self._is_lost(name, cell):
            return True
        if not writer or not is_setting(name) or writer.writes.get(name) == cell.writes[name]:
            return False
        if name.startswith(MODULE) and not can_put(name) and name not in cell.lasting:
            return any(modules.get(each) is not value for each, value in cell.assigned.items())
        return True

    def generators_moved(self, goals: Collection[Cell]) -> dict[str, Cell]:
        """The seeded generators that these cells are the last to use, and that now stand somewhere else."""
        notebook = self.notebook
        return {
            name: cell
            for name, cell in self.last_writers().items()
            if name.startswith(NUMBERS) and cell in goals
            if notebook.stream_writers.get(name) is not cell or name in notebook.drifted
        }

    def _is_lost(self, name: str, cell: Cell) -> bool:
        return not os.path.exists(name.removeprefix(FILE)) and cell.writes[name] != _version(name)

    def is_changed_below(self, name: str, cell: Cell) -> bool:
        """Whether the file is as a cell below left it, by writing it or by removing it or its folder."""
        path = PurePath(name.removeprefix(FILE))
        for each in [name, *(FILE + str(folder) for folder in path.parents if not os.path.exists(path))]:
            last = self.notebook.stream_writers.get(each)
            is_below = last and self.position.get(last, -1) > self.position[cell]
            if last and is_below and last.writes.get(each) == _version(each):
                return True
        return False

    def attributes_for(self, cell: Cell | None) -> dict[modules.Attribute, Any]:
        """Those that cells set in the user's modules, as this cell would find them, or else the last."""
        originals = self.notebook.originals.items()
        found = {each: value for each, (edition, value) in originals if edition == modules.edition(each[0])}
        for each in self.order[: self.position[cell] if cell else None]:
            found |= each.assigned
        return found

    def display_for(self, cell: Cell) -> dict[str, Any]:
        """The display options and plot styles that cells set, as this one would find them."""
        first, writers = self.notebook.first_settings, self.notebook.stream_writers
        found = {name: first[name] for name in filter(shapes_output, writers)}
        for each in self.order[: self.position[cell]]:
            found |= {name: each.streams[name][1] for name in filter(shapes_output, each.writes)}
        return found

    def set_below(self, cell: Cell) -> tuple[str, Cell] | None:
        """A module's state that the cell uses, and a cell below that has changed it past putting back."""
        known = self.attributes_for(cell).keys() | cell.assigned.keys()
        for other in self.order[self.position[cell] + 1 :]:
            lost = [
                each
                for each, value in other.assigned.items()
                if each not in known and modules.get(each) is value
            ]
            names = (other.lasting - other.undone) | {state_in(module) for module, _ in lost}
            for name in sorted(names & cell.reads.keys()):
                only_sets = name in cell.lasting and all(map(is_setting, cell.writes))
                if not only_sets and self.notebook.stream_writers.get(name) is not self.providers[cell][name]:
                    return name, other
        return None

    def _can_be_unset(self, name: str, setter: Cell) -> bool:
        """An environment variable may be a password that its cell no longer holds, so it is never removed."""
        if name.startswith(VARIABLE):
            return not self.is_dropped(name, setter)
        has_attributes = any(state_in(module) == name for module, _ in self.notebook.originals)
        return name in self.notebook.first_settings or has_attributes or bool(self.void_changes(name))

    def dropped_settings(self) -> list[str]:
        """Those that are still as a deleted cell left them, or one that sets them no more."""
        writers = self.notebook.stream_writers.items()
        return [
            name for name, cell in writers if self.is_dropped(name, cell) and self._can_be_unset(name, cell)
        ]

    def dropped_attributes(self) -> list[modules.Attribute]:
        assigners = self.notebook.assigners.items()
        return [each for each, cell in assigners if each not in cell.assigned or self.is_gone(cell)]

    def void_changes(self, name: str) -> list[Change]:
        """All that must be undone to rid this state of the changes that no cell makes any more."""
        found = self.notebook.journal.among([name], self._is_void)
        return self.notebook.journal.since(found[0]) if found else []

    def _is_void(self, change: Change) -> bool:
        return change.is_void or self.is_gone(change.cell)

    def to_undo(self, cell: Cell) -> list[Change]:
        """Changes to a state that the cell uses, which it would not find in Restart & Run All."""
        if not (journal := self.notebook.journal):
            return []
        names = {*cell.reads, *(state_in(each) for each in reading_of(cell.code).imports)}
        names -= {DUCKDB} - cell.reads.keys()
        found = journal.among(
            names, lambda each: self._is_void(each) or self.position[each.cell] >= self.position[cell]
        )
        return journal.since(found[0]) if found else []

    def _left_over_changes(self, cell: Cell) -> list[Change]:
        return self.notebook.journal.among(
            cell.reads, lambda each: self._is_void(each) and each.at < cell.finished
        )

    def to_redo(self, goals: Iterable[Cell]) -> list[Cell]:
        """Those behind these that used a left-over change, if winding it back for them is harmless."""
        return [
            cell
            for cell in (self.upstream(goals) if self.notebook.journal else ())
            if self._left_over_changes(cell)
            and cell is not self.notebook.running
            and all(each.is_repeatable for each in (cell, *(change.cell for change in self.to_undo(cell))))
        ]

    def _tampered(self, cell: Cell) -> list[str]:
        """The paths of the files that it wrote for other cells, and that are no longer as it left them."""
        return [
            name.removeprefix(FILE)
            for name in cell.writes.keys() & self._files_passed_on - cell.left_open
            if self.notebook.stream_writers.get(name) is cell
            and not os.path.isdir(name.removeprefix(FILE))
            and cell.writes[name] != _version(name)
            and not self.is_changed_below(name, cell)
        ]

    @cached_property
    def _files_passed_on(self) -> set[str]:
        return {
            name
            for found in self.providers.values()
            for name in found
            if name.startswith(FILE) and found[name]
        }

    def _is_shown_otherwise(self, cell: Cell) -> bool:
        """Whether its output was shown with other display options or styles than the cells above it set."""
        above = sorted(self._setters, key=self.position.__getitem__) if cell.shown_with else []
        above = [each for each in above if self.position[each] < self.position[cell]]
        versions = {
            name: each.writes[name] for each in above for name in cell.shown_with.keys() & each.writes
        }
        return cell.has_id and versions != {name: each for name, each in cell.shown_with.items() if each}


def _version(file: str) -> str:
    return digest_text(state_of(f"edited:{file.removeprefix(FILE)}"))
