"""The cells as the notebook's file has them. No front end tells the kernel of a move, a merge or a paste."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from oryxnb.cells.cell import Cell
from oryxnb.cells.reading import reading_of
from oryxnb.fingerprint.files import signature
from oryxnb.tracking.recorder import unseen

_MAGIC = r"(?m)^[%!].*"


class Page:
    def __init__(self, path: str | None) -> None:
        self.path, self._signature = path, ""
        self.places: dict[str, float] = {}  # by a cell's id
        self.lodgers: set[str] = set()  # the cells that are gone, though their text is now in another
        self.saved_at = 0.0
        self._sources: dict[str, str] = {}
        self._ever: set[str] = set()

    def refresh(self, cells: Mapping[str, Cell]) -> None:
        """`cells` are those that have run, by id."""
        with unseen(), suppress(OSError, ValueError, KeyError, TypeError):  # it may be half written
            if self.path and (now := signature(self.path)) != self._signature:
                saved_at = os.stat(self.path).st_mtime
                with open(self.path, "rb") as file:
                    saved = [each for each in json.load(file)["cells"] if each["cell_type"] == "code"]
                self._sources = {each["id"]: "".join(each.get("source", "")) for each in saved}
                self.places = {id: at for at, id in enumerate(self._sources)}
                self._signature, self.saved_at = now, saved_at
                self._ever.update(self.places)
                self.lodgers = set()
        self._lodge(cells)

    def _lodge(self, cells: Mapping[str, Cell]) -> None:
        """A merged or pasted cell stands for its own text in the new one, until that runs."""
        for id in self.lodgers:
            del self.places[id]
        self.lodgers = set()
        if not (gone := [each for each in cells.values() if each.has_id and each.id not in self._sources]):
            return
        for place, id, source in self._changed(cells):
            for cell in filter(lambda each: each.asked_at < self.saved_at, gone):
                at = f"\n{source}\n".find(f"\n{cell.source.strip()}\n")
                own = source.find(cells[id].source.strip()) if id in cells else 0
                if at >= 0 and (id not in cells or cell.source.strip() not in cells[id].source):
                    self.places[cell.id] = place + (at - own) / (2 * len(source) + 2)
                    self.lodgers.add(cell.id)

    def _changed(self, cells: Mapping[str, Cell]) -> Iterator[tuple[int, str, str]]:
        """The saved cells whose text is newer than what has run."""
        for place, (id, source) in enumerate(self._sources.items()):
            cell = cells.get(id)
            if source and (not cell or (cell.asked_at < self.saved_at and cell.source != source)):
                yield place, id, source

    def not_run(self, cells: Mapping[str, Cell]) -> Iterator[tuple[int, set[str]]]:
        """The place of each saved cell with statements that have not run, and the names that those set."""
        lodged = {text for id in self.lodgers for text in _statements(cells[id].source)}
        for place, id, source in self._changed(cells):
            known = lodged.union(_statements(cells[id].source) if id in cells else ())
            yield (
                place,
                {name for text, names in _statements(source).items() if text not in known for name in names},
            )

    def edited(self, cells: Mapping[str, Cell]) -> set[str]:
        """The cells that were saved with other statements than they ran, other than by a merge or a split."""
        changed = {id: _texts(source) for _, id, source in self._changed(cells)}
        lodged = {text for id in self.lodgers for text in _texts(cells[id].source)}
        moved = {text for id, texts in changed.items() if id not in cells for text in texts}
        found = set()
        for id in changed.keys() & cells.keys():
            saved, ran = changed[id], _texts(cells[id].source)
            own = [each for each in saved if each in ran or each not in lodged]
            found.update([id] * (own != [each for each in ran if each in saved or each not in moved]))
        return found

    def knows(self, cell: Cell) -> bool:
        """A cell stays where the last save had it, since a rerun is far more common than a move."""
        return cell.id in self.places

    def has_lost(self, cell: Cell) -> bool:
        return cell.id in self._ever and cell.id not in self.places and self.saved_at > cell.asked_at


def _texts(source: str) -> list[str]:
    """Its magics, and then its statements without comments."""
    parts = reading_of(re.sub(_MAGIC, "", source)).statements
    return [*re.findall(_MAGIC, source), *(part.text for part in parts)]


def _statements(source: str) -> dict[str, set[str]]:
    """Each with the names that it binds or plainly changes. Magics and imports are left out."""
    parts = reading_of(re.sub(_MAGIC, "", source)).statements
    return {part.text: (part.binds | part.changes) - part.imported_names for part in parts}
