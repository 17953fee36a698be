"""How the cells stand at one moment: who reads from whom, which are stale, and what must run to mend that."""

from __future__ import annotations

import heapq
import math
import os
from collections.abc import Collection, Iterable
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from oryxnb.cells import aliases, modules
from oryxnb.cells.cell import Cell
from oryxnb.cells.following import DELETED, Held, Notebook
from oryxnb.cells.journal import DUCKDB, Change
from oryxnb.cells.looks import Look
from oryxnb.cells.reading import reading_of
from oryxnb.cells.surroundings import (
    FILE,
    MODULE,
    VARIABLE,
    can_put,
    is_kept_in,
    is_setting,
    shapes_output,
    state_in,
)
from oryxnb.fingerprint.files import MISSING, state_of, still_holds
from oryxnb.fingerprint.values import digest_text
from oryxnb.tasks.base import is_task_class
from oryxnb.workflow import Workflow

Aside = dict[str, tuple[Held, Any]]


class Cause(NamedTuple):
    name: str  # the variable behind it, or nothing for a file or a reset
    text: str


class Standing:
    def __init__(self, notebook: Notebook, ran: Collection[Cell] = (), aside: Aside | None = None) -> None:
        """In the middle of mending, `ran` has the cells that have, and `aside` the values from before."""
        self._ran, self._aside = ran, aside or {}
        self.notebook, self._page = notebook, notebook.page
        self._page.refresh(notebook.cells)
        live = [cell for cell in notebook.cells.values() if not self.is_gone(cell)]
        self._on_page = sorted(filter(self._page.knows, live), key=lambda cell: self._page.places[cell.id])
        self.writers: dict[str, list[Cell]] = {}
        for cell in self._on_page:
            for name in cell.writes:
                self.writers.setdefault(name, []).append(cell)
        self._gainers = [cell for cell in live if cell.gained and not self._page.knows(cell)]
        self._setters = [cell for cell in live if cell.has_id and any(map(is_setting, cell.streams))]
        self.providers = {cell: {name: self._provider(cell, name) for name in cell.reads} for cell in live}
        self.order = self._in_order(live)
        self.position = {cell: at for at, cell in enumerate(self.order)}
        self._causes: dict[Cell, list[Cause]] = {}

    def is_gone(self, cell: Cell) -> bool:
        is_back = self._page.knows(cell) and self._page.saved_at > cell.deleted_at  # as after Undo
        is_back |= cell.id in self._page.lodgers
        return (bool(cell.deleted_at) and not is_back) or self._page.has_lost(cell)

    def _surviving(self, cell: Cell | None, name: str) -> Cell | None:
        """This cell, or if it no longer makes the name, the one that made it before."""
        while cell and (name not in cell.writes or self.is_gone(cell)):
            cell = cell.under.get(name)
        return cell

    def _provider(self, cell: Cell, name: str) -> Cell | None:
        """The cell that would give this one the name, in Restart & Run All."""
        source, page = self._surviving(cell.reads[name].source, name), self._page
        is_placed = page.knows(cell) and (source is None or page.knows(source))
        if is_placed:
            above = [
                each for each in self.writers.get(name, ()) if page.places[each.id] < page.places[cell.id]
            ]
            source = above[-1] if above else None
        if gainers := [each for each in self._gainers if name in each.gained and name in each.writes]:
            source = self._after_edits(cell, source, gainers)
        elif is_placed:
            return source
        if source is None and is_setting(name):  # a cell above may have begun to set it
            above = [each for each in self._setters if name in each.writes and each.rank < cell.rank]
            return above[-1] if above else None
        return source if source is not cell else None

    def _after_edits(self, cell: Cell, source: Cell | None, gainers: list[Cell]) -> Cell | None:
        """Edits have made cells write a name. No save has placed them, so they are where they first ran."""
        between = [each for each in gainers if source and source.rank < each.rank < cell.rank]
        below = self.notebook.made_from(cell) if between else set()
        return next((each for each in reversed(between) if each not in below), source)

    def _in_order(self, cells: list[Cell]) -> list[Cell]:
        """As on the page where that is known, else as they first ran, and each after those that it reads."""
        saved = iter(self._on_page)
        guessed = [next(saved) if self._page.knows(cell) else cell for cell in cells]
        places = {cell: at for at, cell in enumerate(guessed)}
        waiting = {cell: set(self.inputs(cell)) for cell in cells}
        readers: dict[Cell, list[Cell]] = {}
        for cell in cells:
            for each in waiting[cell]:
                readers.setdefault(each, []).append(cell)
        ready, order = [at for at, cell in enumerate(guessed) if not waiting[cell]], []
        while ready:
            order.append(cell := guessed[heapq.heappop(ready)])
            for reader in readers.get(cell, ()):
                waiting[reader].discard(cell)
                if not waiting[reader]:
                    heapq.heappush(ready, places[reader])
        return list(dict.fromkeys([*order, *guessed]))

    def inputs(self, cell: Cell) -> dict[Cell, list[str]]:
        """The cells that it reads from, each with the names."""
        found: dict[Cell, list[str]] = {}
        for name, provider in sorted(self.providers[cell].items()):
            if provider:
                found.setdefault(provider, []).append(name)
        return found

    def upstream(self, cells: Iterable[Cell]) -> list[Cell]:
        found = set(cells)
        for cell in reversed(self.order):
            found.update(self.inputs(cell) if cell in found else ())
        return [cell for cell in self.order if cell in found]

    def downstream(self, cells: Iterable[Cell]) -> list[Cell]:
        found = set(cells)
        for cell in self.order:
            found.update([cell] * (not found.isdisjoint(self.providers[cell].values())))
        return [cell for cell in self.order if cell in found]

    def causes(self, cell: Cell) -> list[Cause]:
        """Why it is stale, if it is."""
        if cell not in self._causes:
            found = self._causes[cell] = [Cause("", "it was reset")] * cell.is_reset
            for name, provider in sorted(self.providers[cell].items()):
                source, version = cell.reads[name]
                if name.startswith(FILE):  # for one that it read, the disk says whether it has changed
                    if name in cell.adds_to and provider and provider.finished > cell.finished:
                        found.append(Cause("", f"{_shown(name)} was made again by {provider.name}"))
                elif provider and provider is not self.notebook.running and provider.writes[name] != version:
                    found.append(Cause(name, _change(name, provider, source)))
                elif provider and name in provider.left_over and provider is not self.notebook.running:
                    found.append(Cause(name, _left_over(name, provider)))
            found += [
                Cause(name, f"{name} now shares its objects with other names than before")
                for name in sorted(cell.mutates if self._is_retied(cell) else ())
            ]
            found += [Cause("", f"{_shown(name)} is left from an earlier run") for name in self._litter(cell)]
            found += [Cause(name, f"{name} was wound back") for name in sorted(cell.undone)]
            found += [Cause(name, f"{what} was edited") for name, what in cell.borrowed.changed()]
            files = {} if cell in self._ran else cell.files  # one that never stops changing is read once
            found += [
                Cause("", _file_change(read, state))
                for read, state in files.items()
                if not still_holds(read, state) and not self._is_overwritten_below(cell, read, state)
            ]
        return [] if cell is self.notebook.running else self._causes[cell]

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
        holders = filter(None, (self.holder(name) for _, name in missed if not cell.ran_in_turn))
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
        if kind != "file":
            return False
        if not above or not last or self.position.get(last, -1) <= self.position[cell]:
            return False
        return [above.writes[name], last.writes.get(name)] == [*map(digest_text, (state, state_of(read)))]

    def mark(self, cell: Cell) -> str:
        """What is wrong with it that no run of other cells would mend."""
        lost = self._unmade(cell)
        unmade = f"it read {', '.join(lost)}, which no cell above it makes" if lost else ""
        advice = ". Only a restart takes that back" * any(map(is_setting, lost))
        return self._out_of_turn(cell) or unmade + advice

    def _unmade(self, cell: Cell) -> list[str]:
        return sorted(
            name
            for name, each in self.providers[cell].items()
            if each is None and cell.reads[name].source and not name.startswith(FILE)  # a file stays
        )

    def is_dropped(self, name: str, cell: Cell) -> bool:
        return name not in cell.writes or self.is_gone(cell)

    def _can_be_unset(self, name: str, setter: Cell) -> bool:
        """An environment variable may be a password that its cell no longer holds, so it is never removed."""
        if name.startswith(VARIABLE):
            return not self.is_dropped(name, setter)
        has_attributes = any(state_in(module) == name for module, _ in self.notebook.originals)
        return name in self.notebook.first_settings or has_attributes

    def dropped_settings(self) -> list[str]:
        """Those that are still as a deleted cell left them, or one that sets them no more."""
        writers = self.notebook.stream_writers.items()
        return [
            name for name, cell in writers if self.is_dropped(name, cell) and self._can_be_unset(name, cell)
        ]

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

    def _is_shown_otherwise(self, cell: Cell) -> bool:
        """Whether its output was shown with other display options or styles than the cells above it set."""
        for name, version in cell.shown_with.items():
            above = [
                each
                for each in self._setters
                if name in each.writes and self.position[each] < self.position[cell]
            ]
            if (
                version != (max(above, key=self.position.__getitem__).writes[name] if above else "")
                and cell.has_id
            ):
                return True
        return False

    def to_rebuild(self, goals: Iterable[Cell]) -> list[Cell]:
        """Those that ran out of turn, among these and all that they read from. Only the graph's Run does."""
        return [
            cell
            for cell in self.upstream(goals)
            if self._out_of_turn(cell)
            or self._is_shown_otherwise(cell)
            or (cell.error == "NameError" and not cell.ran_in_turn and self.lacks(cell))
        ]

    def last_writers(self, above: Cell | None = None) -> dict[str, Cell]:
        cells = self.order[: self.position[above] if above else None]
        return {name: cell for cell in cells for name in cell.writes}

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
        return self._page.has_edit(cell, self.notebook.cells)

    def _out_of_turn(self, cell: Cell) -> str:
        if cell.twice:
            return f"it ran again over its own result, in {', '.join(sorted(cell.twice))}"
        for name, other in cell.too_late.items():
            if self.position.get(other, -1) > self.position[cell]:
                return f"it used {name} as {other.name}, which is below it, had left it"
        for change in self._left_over_changes(cell):
            return f"{change.name} holds a change from an earlier run of {change.cell.name}"
        for name in self._unmade(cell):
            if (setter := cell.reads[name].source) and self._can_be_unset(name, setter):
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
            behind.update([cell] * bool(causes or blocker or is_edited))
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
            elif self._is_shown_otherwise(cell):
                found[cell] = (
                    "stale",
                    "a plot style or a display option has changed since it showed its output",
                )
            else:
                found[cell] = "complete", ""
        return found

    def holder(self, name: str) -> Cell | None:
        held = self.notebook.holding(name)
        return held.writer if held else self.notebook.stream_writers.get(name)

    def is_displaced(self, name: str, cell: Cell) -> bool:
        """Whether another cell has since set what this one had set outside its variables."""
        writer = self.notebook.stream_writers.get(name)
        if not writer or not is_setting(name) or writer.writes.get(name) == cell.writes[name]:
            return False
        if name.startswith(MODULE) and not can_put(name) and name not in cell.lasting:
            return any(modules.get(each) is not value for each, value in cell.assigned.items())
        return True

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

    def maker(self, name: str) -> Cell | None:
        """The cell whose value of a name the running cell would find, in Restart & Run All."""
        holder = self.holder(name)
        cell = self._surviving(holder, name) or (holder and next(iter(self.writers.get(name, ())), None))
        if cell is None or cell is self.notebook.running:
            return None
        cell = self._last_after(cell, name)
        return None if cell.writes[name] == DELETED else cell

    def _last_after(self, cell: Cell, name: str) -> Cell:
        running, page = self.notebook.running, self._page
        end = self.position.get(running, len(self.order)) if running else len(self.order)
        for later in self.order[self.position[cell] + 1 : end]:
            if name in later.writes and later.has_id:
                is_above = not running or page.places.get(later.id, 0) < page.places.get(running.id, math.inf)
                if self.providers[later].get(name) is cell or (
                    is_above and page.knows(later) and page.knows(cell)
                ):
                    cell = later
        return cell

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
