"""The changes that cells made in place outside their variables, in order, each with the way to undo it.

`config.NAMES.append("x")` and `duckdb.sql("delete ...")` build on what they find. So a cell that uses such
a state runs again only once the state is wound back to how the cells above it leave it.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from oryxnb.cells.cell import Cell
from oryxnb.tracking import duck

DUCKDB = "the state of duckdb"
_TARGET = re.compile(
    r"(?is)\b(?:table|view|macro|function|into|update|truncate|copy|delete\s+from)\s+"
    r"(?:if\s+(?:not\s+)?exists\s+)?\"?([\w.]+)"
)
_REPLACES = re.compile(r"(?i)\bcreate\s+or\s+replace\b")


@dataclass(eq=False)
class Change:
    name: str
    cell: Cell
    undo: list[Callable[[], object]]
    tables: set[str] = field(default_factory=set)
    only_replaces: bool = False  # those tables, whatever they held
    at: int = 0  # as in a cell's `finished`
    is_void: bool = False  # its cell has run again since


def change_of_tables(cell: Cell, statements: list[str]) -> Change:
    targets = [(found[1].lower() if (found := _TARGET.search(each)) else "", each) for each in statements]
    replaced = set[str]()
    for table, text in targets:
        if _REPLACES.search(text) and len(re.findall(rf"(?i)\b{re.escape(table)}\b", text)) == 1:
            replaced.add(table)
        elif table not in replaced:
            return Change(DUCKDB, cell, [duck.start_afresh], {table for table, _ in targets})
    return Change(DUCKDB, cell, [duck.start_afresh], replaced, only_replaces=True)


class Journal:
    def __init__(self) -> None:
        self._changes: list[Change] = []
        # No followed cell could make those again.
        self.found_tables = "duckdb" in sys.modules and duck.default_connection_has_state()

    def __bool__(self) -> bool:
        return bool(self._changes)

    def note(self, cell: Cell, changes: list[Change], is_repeat: bool) -> None:
        """A repeat that changed nothing has found its work done."""
        changes = [each for each in changes if not (each.name == DUCKDB and self.found_tables)]
        new = {each.name: each for each in changes}
        for old in [each for each in self._changes if each.cell is cell]:
            if old.name in new and new[old.name].only_replaces and self._stands_alone(old):
                self._changes.remove(old)
            old.is_void |= old.name in new or not is_repeat
        for each in changes:
            each.at = cell.finished
        self._changes += changes

    def _stands_alone(self, change: Change) -> bool:
        """Such a table is as harmless as a variable: no other cell changes it, and a rerun replaces it."""
        others = (each for each in self._changes if each.cell is not change.cell)
        return change.only_replaces and all(change.tables.isdisjoint(each.tables) for each in others)

    def among(self, names: Collection[str], is_wanted: Callable[[Change], bool]) -> list[Change]:
        return [
            each
            for each in self._changes
            if each.name in names and is_wanted(each) and not self._stands_alone(each)
        ]

    def since(self, first: Change) -> list[Change]:
        """All that is undone with this one. A database can only be emptied."""
        changes = [each for each in self._changes if each.name == first.name]
        return changes if first.name == DUCKDB else changes[changes.index(first) :]

    def undo(self, changes: list[Change], cells: Collection[Cell]) -> None:
        """Each cell that has used the state since the first of them must run again."""
        for step in dict.fromkeys(step for each in reversed(changes) for step in each.undo):
            step()
        self._changes = [each for each in self._changes if each not in changes]
        for cell in cells:
            if changes[0].name in cell.reads and cell.finished >= changes[0].at:
                cell.undone.add(changes[0].name)
