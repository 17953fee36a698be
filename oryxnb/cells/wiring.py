"""The order of the cells at one moment, and which would give each its values in Restart & Run All."""

from __future__ import annotations

import builtins
import heapq
import math
from collections.abc import Iterable

from oryxnb.cells.cell import Cell
from oryxnb.cells.following import DELETED, Notebook
from oryxnb.cells.surroundings import (
    FILE,
    is_setting,
)


class Wiring:
    def __init__(self, notebook: Notebook) -> None:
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

    def is_gone(self, cell: Cell) -> bool:
        is_back = self._page.knows(cell) and self._page.saved_at > cell.deleted_at  # as after Undo
        is_back |= cell.id in self._page.lodgers
        return (bool(cell.deleted_at) and not is_back) or self._page.has_lost(cell)

    def is_dropped(self, name: str, cell: Cell) -> bool:
        return name not in cell.writes or self.is_gone(cell)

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

    def last_writers(self, above: Cell | None = None) -> dict[str, Cell]:
        cells = self.order[: self.position[above] if above else None]
        return {name: cell for cell in cells for name in cell.writes}

    def holder(self, name: str) -> Cell | None:
        held = self.notebook.holding(name)
        return held.writer if held else self.notebook.stream_writers.get(name)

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

    def builtins_for(self, cell: Cell) -> set[str]:
        """Those that it reads, and that no cell above it hides. One below may, with `max = 7`."""
        return {
            name
            for name, (source, version) in cell.reads.items()
            if hasattr(builtins, name) and (source or not version) and self.providers[cell][name] is None
        }

    def _unmade(self, cell: Cell) -> list[str]:
        unmade = {
            name
            for name, each in self.providers[cell].items()
            if each is None and cell.reads[name].source and not name.startswith(FILE)  # a file stays
        }
        if unmade and (reading := cell.reading):
            unmade -= reading.binds - reading.reads  # which only passed through a branch that it skipped
        return sorted(unmade)
