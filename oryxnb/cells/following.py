"""The cells that have run, and whose values the kernel holds."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any

from oryxnb.cells import surroundings
from oryxnb.cells.cell import Cell
from oryxnb.cells.journal import Journal
from oryxnb.cells.looks import Look
from oryxnb.cells.memos import Memory
from oryxnb.cells.modules import Attribute
from oryxnb.cells.page import Page
from oryxnb.cells.reading import reading_of
from oryxnb.fingerprint.files import still_holds
from oryxnb.kernel import kernel
from oryxnb.tracking.imports import LocalImports

DELETED = "deleted"
_OF_IPYTHON = {"In", "Out", "exit", "quit", "get_ipython", "open"}


class Held:
    """What a name holds now, and the cell that made it so."""

    __slots__ = ("identity", "look", "version", "writer")

    def __init__(self, identity: int, look: Look, version: str, writer: Cell | None) -> None:
        # An id, as holding the value itself would keep a cell from freeing it.
        self.identity, self.look, self.version, self.writer = identity, look, version, writer


class Notebook:
    def __init__(self, namespace: dict[str, Any], hidden: dict[str, Any], path: str | None) -> None:
        """`hidden` has the values that the shell itself has put in the namespace."""
        self.namespace, self._hidden, self.page = namespace, hidden, Page(path)
        self.cells: dict[str, Cell] = {}
        self.held: dict[str, Held] = {}
        self.stream_writers: dict[str, Cell] = {}
        self.drifted: set[str] = set()  # the shared generators that a cell has moved on by running again
        self.originals: dict[Attribute, tuple[str, Any]] = {}  # before any cell set it, with the edition
        self.assigners: dict[Attribute, Cell] = {}  # the cell that last set each of those
        self.first_settings = surroundings.at_the_start()  # as they were before any cell set them
        self.journal = Journal()
        self.last_result: Cell | None = None  # the one whose value IPython has in `_`
        self.follows_results = False  # only once a cell has used `_`
        self.memories: list[Memory] = []
        self.running: Cell | None = None
        self.places: list[Cell] = []  # the order of the cells, while stale ones run again
        self.ran_tasks = False  # the running cell has
        self.reached: dict[str, Held] = {}  # by the cell that began last
        self.changes = 0  # goes up whenever a view of the cells may be out of date

    def cell(self, id: str | None, source: str, code: str, number: int | None) -> Cell:
        """The cell that the user is about to run."""
        self.page.refresh(self.cells)
        key = id or self._out_of_date(source) or f"run {len(self.cells)}"
        cell = self.cells.get(key) or self.cells.setdefault(key, Cell(key, len(self.cells), id is not None))
        cell.source, cell.code, cell.number = source, code, number
        cell.reading = reading_of(code) if cell.has_id else None
        cell.asked_at, cell.deleted_at = time.time(), 0.0
        return cell

    def _out_of_date(self, source: str) -> str | None:
        """With no ids, running a stale cell's very text is the only way to run that cell again."""
        for cell in reversed(self.cells.values()):
            if cell.source == source and not cell.has_id:
                reads = cell.reads.items()
                has_files = all(still_holds(*each) for each in cell.files.items())
                if (
                    not has_files
                    or cell.borrowed.changed()
                    or any(
                        maker and maker.writes.get(name, version) != version
                        for name, (maker, version) in reads
                    )
                ):
                    return cell.id
        return None

    def follow_results(self) -> None:
        """From here on, `_` is followed as if each cell that gives a result set it."""
        self.follows_results = True
        for cell in self.cells.values():
            if cell.result:
                cell.writes[surroundings.RESULT] = cell.result[0]
                cell.streams[surroundings.RESULT] = (surroundings.RESULT, None)

    def delete(self, ids: Iterable[str]) -> None:
        for id in self.cells.keys() & ids:
            self.cells[id].deleted_at = time.time()
            self.cells[id].finished = self.changes = self.changes + 1

    def holding(self, name: str) -> Held | None:
        """None unless the name still holds what a cell was seen to leave there."""
        held, identity = self.held.get(name), id(self.namespace.get(name, self))
        if held and held.identity == identity:
            return held
        if kernel[LocalImports].rebound.pop((id(self.namespace), name), None) != identity:
            return None
        if not held:  # it was imported before cells were followed
            return self.hold(name, None, "")
        # A reload has renewed it. It is still the importing cell's, and its readers go by the module.
        self.held[name] = Held(
            identity, Look(self.namespace[name], self.namespace), held.version, held.writer
        )
        return self.held[name]

    def is_the_shells(self, name: str) -> bool:
        if name[:1] == "_" or name in _OF_IPYTHON:
            return (
                name[:2] == "__"
                or name == "_exit_code"
                or self._hidden.get(name, self) is self.namespace.get(name)
            )
        return False

    def identities(self) -> dict[str, int]:
        return dict(zip(self.namespace, map(id, self.namespace.values()), strict=False))

    def rebound_since(self, identities: dict[str, int]) -> set[str]:
        names = {name for name, _ in self.identities().items() ^ identities.items()}
        return {name for name in names if type(name) is str and not self.is_the_shells(name)}

    def hold(self, name: str, writer: Cell | None, lineage: str, look: Look | None = None) -> Held:
        value = self.namespace[name]
        look = look or Look(value, self.namespace)
        version = look.digest if look.is_whole else f"{look.digest} {lineage}"
        self.held[name] = Held(id(value), look, version, writer)
        return self.held[name]

    def is_later(self, other: Cell, cell: Cell) -> bool:
        if self.page.knows(other) and self.page.knows(cell):
            return self.page.places[other.id] > self.page.places[cell.id]
        return other.rank > cell.rank

    def made_from(self, cell: Cell) -> set[Cell]:
        """The cell, and all that have read from it."""
        readers: dict[Cell | None, list[Cell]] = {}
        for each in self.cells.values():
            for source, _ in each.reads.values():
                is_placed = source and self.page.knows(source) and self.page.knows(each)
                if not (source and is_placed and self.is_later(source, each)):  # as when it ran out of turn
                    readers.setdefault(source, []).append(each)
        found = [cell]
        for each in found:
            found += dict.fromkeys(readers.pop(each, ()))
        return set(found)
