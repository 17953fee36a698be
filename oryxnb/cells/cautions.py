"""What a run can't settle by running cells, and so tells the user."""

from __future__ import annotations

import math
from collections.abc import Collection

from oryxnb.cells.cell import Cell
from oryxnb.cells.standing import Standing
from oryxnb.cells.surroundings import FILE, is_setting


def about_order(standing: Standing, cells: list[Cell]) -> str:
    """In words, what these cells' results assume of an order that the kernel can't be sure of."""
    if assumed := _assumed(standing, cells):
        return f"With no notebook file to check, results assume that {assumed}"
    cell = _unplaced(standing, cells)
    return f"Save the notebook to check: results depend on where {cell.name} is" if cell else ""


def _unplaced(standing: Standing, cells: list[Cell]) -> Cell | None:
    """A cell whose place decides what these get, and which has run since the notebook was saved."""
    page = standing.notebook.page
    new = [each for each in standing.order if each.has_id and not page.knows(each)] if page.places else []
    for cell in cells:
        for name, provider in sorted(standing.providers[cell].items()):
            rivals = [each for each in new if name in each.writes and each not in (cell, provider)]
            if cell in new:
                rivals = [cell] * any(each is not provider for each in standing.writers.get(name, ()))
            elif (source := cell.reads[name].source) and cell.asked_at > page.saved_at:
                rivals += [cell] * (page.places.get(source.id, -1) > page.places.get(cell.id, math.inf))
            if rivals and provider and not is_setting(name):
                return rivals[0]
    return None


def _assumed(standing: Standing, cells: list[Cell]) -> str:
    """With no file to give the order, a cell may have read from a newer one that is really below it."""
    for cell in () if standing.notebook.page.places else cells:
        for name, provider in sorted(standing.providers[cell].items()):
            is_newer = provider and cell.has_id and provider.rank > cell.rank and not is_setting(name)
            if provider and is_newer and any(name in c.writes and c.rank < cell.rank for c in standing.order):
                return f"{provider.name} is above {cell.name}"
    return ""


def unrun(standing: Standing, cells: list[Cell], names: Collection[str]) -> str | None:
    """A name that a saved cell which has not run would change, for these cells or the running one."""
    places, running = standing.notebook.page.places, standing.notebook.running
    end = places.get(running.id, math.inf) if running else math.inf
    reads = [(name, standing.maker(name), end) for name in names]
    reads += [
        (*read, places.get(cell.id, math.inf)) for cell in cells for read in standing.providers[cell].items()
    ]
    for place, changed in standing.notebook.page.not_run(standing.notebook.cells):
        for name, maker, reader in reads:
            if name in changed and maker and places.get(maker.id, math.inf) <= place < reader:
                return name
    return None


def just_deleted(standing: Standing, ran: list[Cell]) -> Cell | None:
    """One whose work these cells have undone, and which no save has shown to be gone for good."""
    names = {name for cell in ran for name in cell.writes}
    unsaved = (
        each for each in standing.notebook.cells.values() if each.deleted_at > standing.notebook.page.saved_at
    )
    return next(
        (
            each
            for each in unsaved
            if standing.notebook.page.knows(each) and standing.is_gone(each) and names & each.writes.keys()
        ),
        None,
    )


def is_orphan(standing: Standing, name: str) -> bool:
    """Whether the kernel has the name only from a cell that was deleted, or no longer binds it."""
    holder = None if name.startswith(FILE) else standing.holder(name)
    if not holder or holder is standing.notebook.running:
        return False
    return standing.maker(name) is None
