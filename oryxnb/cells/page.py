"""The order of the cells, as the notebook's file has it. No front end tells the kernel of a move."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from oryxnb.cells.cell import Cell
from oryxnb.fingerprint.files import signature
from oryxnb.tracking.recorder import unseen


class Page:
    def __init__(self, path: str | None) -> None:
        self._path, self._signature = path, ""
        self.places: dict[str, int] = {}  # by a cell's id
        self.saved_at = 0.0
        self._ever: set[str] = set()

    def refresh(self) -> None:
        with unseen(), suppress(OSError, ValueError, KeyError, TypeError):  # it may be half written
            if self._path and (now := signature(self._path)) != self._signature:
                saved_at = os.stat(self._path).st_mtime
                with open(self._path, "rb") as file:
                    cells = json.load(file)["cells"]
                self.places = {cell["id"]: at for at, cell in enumerate(cells) if cell["cell_type"] == "code"}
                self._signature, self.saved_at = now, saved_at
                self._ever.update(self.places)

    def knows(self, cell: Cell) -> bool:
        """A cell stays where the last save had it, since a rerun is far more common than a move."""
        return cell.id in self.places

    def has_lost(self, cell: Cell) -> bool:
        return cell.id in self._ever and cell.id not in self.places and self.saved_at > cell.asked_at
