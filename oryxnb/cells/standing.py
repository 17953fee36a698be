"""Which cells are stale at one moment and why, and what must run to mend that."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from oryxnb.cells import aliases
from oryxnb.cells.cell import Cell
from oryxnb.cells.following import DELETED, Held, Notebook
from oryxnb.cells.looks import Look
from oryxnb.cells.outer_state import OuterState
from oryxnb.cells.reading import reading_of
from oryxnb.cells.surroundings import (
    FILE,
    is_kept_in,
    is_setting,
)
from oryxnb.fingerprint.files import MISSING, state_of, still_holds
from oryxnb.fingerprint.values import digest_text
from oryxnb.tasks.base import is_task_class
from oryxnb.workflow import Workflow

Aside = dict[str, tuple[Held, Any]]


class Cause(NamedTuple):
    name: str  # the variable behind it, or nothing for a file or a reset
    text: str


class Standing(OuterState):
    def __init__(self, notebook: Notebook, ran: Collection[Cell] = (), aside: Aside | None = None) -> None:
        """In the middle of mending, `ran` has the cells that have, and `aside` the values from before."""
        self._ran, self._aside = ran, aside or {}
        super().__init__(notebook)
        self._causes: dict[Cell, list[Cause]] = {}

    def causes(self, cell: Cell) -> list[Cause]:
        """Why it is stale, if it is."""
        if cell not in self._causes:
            found = self._causes[cell] = [Cause("", "it was reset")] * cell.is_reset
            for name, provider in sorted(self.providers[cell].items()):
                source, version = cell.reads[name]
                if name.startswith(FILE):  # for one that it read, the disk says whether it has changed
                    if name in cell.adds_to and provider and provider.finished > cell.finished:
                        found.append(Cause("", f"{_shown(name)} was made again by {provider.name}"))
                elif provider and not version and provider.writes[name] == DELETED:
                    continue  # it found the name gone, as it should
                elif provider and provider is not self.notebook.running and provider.writes[name] != version:
                    found.append(Cause(name, _change(name, provider, source)))
                elif provider and name in provider.left_over and provider is not self.notebook.running:
                    found.append(Cause(name, _left_over(name, provider)))
                elif provider and cell.reads_code_as_text and self._is_defined_anew(name, provider, cell):
                    found.append(Cause(name, f"the text of {name} may have changed in {provider.name}"))
            found += [
                Cause(name, f"{name} now shares its objects with other names than before")
                for name in sorted(cell.mutates if self._is_retied(cell) else ())
            ]
            found += [Cause("", f"{_shown(name)} is left from an earlier run") for name in self._litter(cell)]
            found += [
                Cause(name, f"{name} is not as it should have found it") for name in sorted(cell.undone)
            ]
            found += [Cause(name, f"{what} was edited") for name, what in cell.borrowed.changed()]
            files = {} if cell in self._ran else cell.files  # one that never stops changing is read once
            found += [
                Cause("", _file_change(read, state))
                for read, state in files.items()
                if not still_holds(read, state) and not self._is_overwritten_below(cell, read, state)
            ]
        return [] if cell is self.notebook.running else self._causes[cell]

    def _is_defined_anew(self, name: str, provider: Cell, reader: Cell) -> bool:
        return provider.finished > reader.finished and name in reading_of(provider.code).later

    def _litter(self, cell: Cell) -> list[str]:
        """The files that this cell writes or clears away, which another once wrote and writes no more."""
        folders = tuple(name + os.sep for name in cell.writes if name.startswith(FILE))
        return [
            name
            for name, writer in (self.notebook.stream_writers.items() if folders else ())
            if (name + os.sep).startswith(folders)
            and self.is_dropped(name, writer)
            and writer.finished > cell.finished
            and os.path.exists(name.removeprefix(FILE))
        ]

    @cached_property
    def _groups(self) -> dict[Cell, dict[tuple[str, str], aliases.Value]]:
        return aliases.groups(self.order)

    def _is_retied(self, cell: Cell) -> bool:
        """Whether it would now change other names in place than it did."""
        if not cell.mutates or not (group := self._groups.get(cell)):
            return False
        if not (names := {name for pair in group.keys() ^ cell.aliases for name in pair}):
            return False
        missed = group.keys() - cell.aliases
        if set(aliases.apart(group[pair] for pair in missed)) - {self.notebook.running}:
            return True
        holders = filter(None, (cell.holders.get(name) for _, name in missed if not cell.ran_in_turn))
        if any(self.position.get(each, -1) > self.position[cell] for each in holders):
            return True  # a cell below had taken the name
        return any(
            cell.reads[name].source is not self.providers[cell][name]
            for name in cell.mutates & cell.reads.keys()
        ) or any(
            each.finished > cell.finished
            and self.position.get(each, -1) < self.position[cell]
            and each is not self.notebook.running
            and not names.isdisjoint(each.under)
            for each in self.notebook.cells.values()
        )

    def retied(self) -> list[Cell]:
        """The cells that may now change more names in place than they did."""
        return [
            cell for cell in self.order if self._is_retied(cell) and self._groups[cell].keys() - cell.aliases
        ]

    def _is_overwritten_below(self, cell: Cell, read: str, state: str) -> bool:
        """Whether it read the file as a cell above makes it, and only a cell below has changed it since."""
        kind, _, path = read.partition(":")
        name = FILE + path
        above, last = self.providers[cell].get(name), self.notebook.stream_writers.get(name)
        if kind == "database" and last and self.position.get(last, -1) >= self.position[cell]:
            # Cells share a database, and one below has most likely written another table.
            is_remade = above and above.finished > cell.finished
            return not is_remade and last.writes.get(name) == digest_text(state_of(read))
        if not above or kind not in ("file", "exists", "times"):
            return False
        found = digest_text(state) if kind == "file" else cell.reads[name].version
        return above.writes[name] == found and self.is_changed_below(name, cell)

    def mark(self, cell: Cell) -> str:
        """What is wrong with it that no run of other cells would mend."""
        lost = self._unmade(cell)
        unmade = f"it read {', '.join(lost)}, which no cell above it makes" if lost else ""
        advice = ". Only a restart takes that back" * any(map(is_setting, lost))
        return self._out_of_turn(cell) or unmade + advice

    def to_rebuild(self, goals: Iterable[Cell]) -> list[Cell]:
        """Those that ran out of turn, among these and all that they read from. Only the graph's Run does."""
        return [
            cell
            for cell in self.upstream(goals)
            if self._out_of_turn(cell)
            or self._is_shown_otherwise(cell)
            or not all(map(os.path.exists, self._tampered(cell)))
            or (cell.error == "NameError" and not cell.ran_in_turn and self.lacks(cell))
        ]

    def overwritten(self, goals: Collection[Cell]) -> dict[str, Cell]:
        """The variables that these cells are the last to set, and that another has set or deleted since."""
        return {
            name: cell
            for name, cell in self.last_writers().items()
            if cell in goals
            and (self.notebook.holding(name) or not (name in self.notebook.namespace or name in cell.streams))
            and cell.writes[name] != DELETED
            and not self._is_held(name, cell)
        }

    def to_put_back(self, goals: Collection[Cell]) -> dict[str, Cell]:
        """Those of them that are cheap to make again. It may be only a loop's variable."""
        return {
            name: cell
            for name, cell in self.overwritten(goals).items()
            if all(map(self._is_free_to_run, self.to_run({name: cell}, [])))
        }

    def _is_free_to_run(self, cell: Cell) -> bool:
        return cell.is_repeatable and not (self.is_edited(cell) or self.set_below(cell) or self.mark(cell))

    def is_edited(self, cell: Cell) -> bool:
        return cell.id in self._edited

    @cached_property
    def _edited(self) -> set[str]:
        return self._page.edited(self.notebook.cells)

    def _out_of_turn(self, cell: Cell) -> str:
        if cell.twice:
            return f"it ran again over its own result, in {', '.join(sorted(cell.twice))}"
        for name, other in cell.too_late.items():
            if self.position.get(other, -1) > self.position[cell]:
                return f"it used {name} as {other.name}, which is below it, had left it"
        for change in self._left_over_changes(cell):
            return f"{change.name} holds a change from an earlier run of {change.cell.name}"
        for name in self._unmade(cell):
            setter = cell.reads[name].source
            if name in self.builtins_for(cell) or (setter and self._can_be_unset(name, setter)):
                return f"it used {name} as no cell above it leaves it"
        return ""

    def statuses(self) -> dict[Cell, tuple[str, str]]:
        """Each cell's status, and the reason."""
        found: dict[Cell, tuple[str, str]] = {}
        behind: set[Cell] = set()
        for cell in self.order:
            causes = list(dict.fromkeys(cause.text for cause in self.causes(cell)))
            blocker = next((each for each in self.inputs(cell) if each in behind), None)
            is_edited = self.is_edited(cell)
            behind.update([cell] * bool(causes or blocker or is_edited or cell.twice))
            if is_edited:
                found[cell] = "stale", "it was edited, and has not run since. Run it in the notebook"
            elif causes:
                found[cell] = "pending" if cell.is_reset else "stale", "; ".join(causes[:3])
            elif cell.error:
                found[cell] = "failed", f"it raised {cell.error}"
            elif blocker:
                found[cell] = "waiting", f"{blocker.name} must run first"
            elif mark := self.mark(cell):
                found[cell] = "stale", mark
            elif paths := self._tampered(cell):
                found[cell] = "stale", _tampering(paths[0])
            elif self._is_shown_otherwise(cell):
                found[cell] = (
                    "stale",
                    "a plot style or a display option has changed since it showed its output",
                )
            else:
                found[cell] = "complete", ""
        return found

    def _is_held(self, name: str, cell: Cell) -> bool:
        """Whether the kernel has the name as this cell left it."""
        held = self.notebook.holding(name)
        if name in cell.streams or cell is self.notebook.running:
            return (
                cell is self.notebook.running
                or not name.startswith(FILE)
                or not self.is_displaced(name, cell)
            )
        if name in cell.left_over:
            return False
        if cell.writes[name] == DELETED:
            return name not in self.notebook.namespace
        # An equal list from another cell may be shared with other names than this one's was.
        is_there = held and held.version == cell.writes[name] and (held.writer is cell or not held.look.parts)
        return bool(is_there) or self.is_aside(name, cell)

    def is_aside(self, name: str, cell: Cell) -> bool:
        """Whether the value that this cell left is at hand, though a cell that ran again took its name."""
        held, value = self._aside.get(name, (None, None))
        if (
            held is None
            or held.writer is not cell
            or cell in self._ran
            or held is self.notebook.held.get(name)
        ):
            return False
        is_rebound = self.notebook.namespace.get(name, self) is not value or not held.look.parts
        return is_rebound and Look(value, self.notebook.namespace).digest == held.look.digest

    def _needs_for(self, name: str, cell: Cell) -> dict[str, Cell | None] | None:
        """For a definition or a constant, what it takes from other cells, whatever else its cell does."""
        names = reading_of(cell.code).behind(name, self.notebook.namespace)
        value = self.notebook.namespace.get(name)
        if names is not None and (is_task_class(value) or isinstance(value, Workflow)):
            # The newest class wins.
            names = {each for each in names if not isinstance(self.notebook.namespace.get(each), type)}
        if names is None or cell.is_reset or name in names:
            return None
        if cell.borrowed.changed() and not (callable(value) or isinstance(value, Workflow | ModuleType)):
            return None  # it may be made from a name that this very cell imports
        values = [self.notebook.namespace.get(each) for each in names]
        objects = [each for each in names if not isinstance(self.notebook.namespace.get(each), type)]
        if any(held.look.has_methods for held in map(self.notebook.held.get, objects) if held):
            return None  # `n = data.size` may be a call
        homes = {each.__name__.partition(".")[0] for each in values if isinstance(each, ModuleType)}
        return {
            each: provider
            for each, provider in self.providers[cell].items()
            if each in names or is_kept_in(each, homes)
        }

    def outdated(self, name: str, cell: Cell) -> list[Cell]:
        """The cells that are stale or waiting, among this one and those behind its value of the name."""
        narrow = self._needs_for(name, cell)
        if narrow is None:
            return self.behind([cell])
        found = self.behind(filter(None, narrow.values()))
        is_stale = any(cause.name in narrow for cause in self.causes(cell))
        return [*found, cell] if found or is_stale else []

    def behind(self, cells: Iterable[Cell]) -> list[Cell]:
        """Those that are stale or waiting, among these and all that they read from."""
        found: dict[Cell, None] = {}
        for cell in self.upstream(cells):
            if cell is not self.notebook.running:
                found.update({cell: None} if self.causes(cell) or found.keys() & self.inputs(cell) else {})
        return list(found)

    def to_run(self, wanted: dict[str, Cell], chosen: Iterable[Cell]) -> list[Cell]:
        """The chosen cells in order, with all that must run for those, and for the wanted values."""
        found = set(chosen)
        for name, maker in wanted.items():
            if cell := self._surviving(maker, name):
                cell = self._last_after(cell, name) if self._ran else cell  # they may write other names now
                found.update(self.outdated(name, cell), [cell] * (not self._is_held(name, cell)))
        while missing := self._missing(found) - found:
            found |= missing
        return [cell for cell in self.order if cell in found]

    def _missing(self, cells: set[Cell]) -> set[Cell]:
        """The cells whose values these would not find, as when one changes its input in place."""
        missing, written = set(), dict[str, Cell]()
        for cell in sorted(cells, key=self.position.__getitem__):
            for name, provider in self.providers[cell].items():
                if provider and (name not in provider.streams or name.startswith(FILE)):
                    is_there = written[name] is provider if name in written else self._is_held(name, provider)
                    missing.update([provider] * (not is_there and provider is not self.notebook.running))
            missing |= set(aliases.apart(self._groups[cell].values(), cells)) - {self.notebook.running}
            written |= dict.fromkeys(cell.writes, cell)
        return missing

    def lacks(self, cell: Cell) -> str | None:
        """A name that is not as the cell must find it."""
        return next(
            (k for k, each in self.providers[cell].items() if each and not self._is_held(k, each)), None
        )


def _change(name: str, provider: Cell, source: Cell | None) -> str:
    if provider is not source:
        return f"{name} now comes from {provider.name}"
    verb = "may have changed" if " " in provider.writes[name] else "changed"  # it could not be digested
    return f"{name} {verb} in {provider.name}"


def _tampering(path: str) -> str:
    """Run makes a lost file again, but does not write over what may be the user's edit."""
    if os.path.exists(path):
        return (
            f"{_shown(path)} was changed after it wrote it. To write it again, select the cell and press Run"
        )
    return f"{_shown(path)}, which it wrote, is gone"


def _left_over(name: str, cell: Cell) -> str:
    return f"{name} may be left from an earlier run of {cell.name}"


def _shown(name: str) -> str:
    return name.removeprefix(FILE).removeprefix(os.getcwd() + os.sep)


def _file_change(read: str, state: str) -> str:
    kind, _, path = read.removeprefix("original ").partition(":")
    shown = _shown(path)
    if kind in ("listing", "pattern", "pattern times", "contents"):
        return f"the files {'in' if kind == 'listing' else 'matching'} {shown} changed"
    is_gone = state_of(f"exists:{path}") == MISSING
    return f"{shown} {'now exists' if state == MISSING else 'is gone' if is_gone else 'changed'}"
