"""Cells as boxes, in one graph with the tasks that read them. Trivial cells fold away."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from oryxnb.cells.cell import SLOW_SECONDS, Cell
from oryxnb.cells.reading import reading_of
from oryxnb.cells.standing import Standing
from oryxnb.cells.surroundings import FILE
from oryxnb.fingerprint import secrets
from oryxnb.tasks.base import is_task_class
from oryxnb.views import words
from oryxnb.views.graph import Box, Graph, State

_READABLE_BOXES = 30  # past this, a notebook is drawn as its slowest cells and the first that need attention
_SLOWEST, _FIRST_TROUBLED = 10, 5
_LONGEST_LINE = 44


class CellNode(NamedTuple):
    """As much of a node as a box needs."""

    index: int  # type: ignore[assignment]
    id: str
    name: str


def key_of(cell: Cell) -> str:
    return f"cell {cell.id}"


def variables_of(cell: Cell, namespace: dict[str, Any]) -> list[str]:
    """What it makes, other than imports and tasks."""
    imported = reading_of(cell.code).imported_names
    return sorted(
        name
        for name in cell.writes.keys() - cell.streams.keys()
        if name not in imported and name[0] != "_" and not is_task_class(namespace.get(name))
    )


def _label(name: str) -> str:
    """Of an edge: a variable, or a file that one cell wrote for another."""
    return os.path.basename(name.removeprefix(FILE))


def _telling_lines(cells: list[Cell]) -> dict[Cell, str]:
    """For cells that share a label, the first line that no other of them has, or else their order."""
    by_label: dict[str, list[Cell]] = {}
    for cell in cells:
        by_label.setdefault(cell.label, []).append(cell)
    found = {}
    for alike in (each for each in by_label.values() if each[1:]):
        sources = [secrets.scrub(secrets.source_to_show(cell.source)).splitlines() for cell in alike]
        lines = [[words.one_line(line.strip(), _LONGEST_LINE) for line in source] for source in sources]
        counts = Counter(line for own in lines for line in set(own))
        for number, (cell, own) in enumerate(zip(alike, lines, strict=True), 1):
            unique = (line for line in own if line and counts[line] == 1)
            found[cell] = next(unique, f"{number} of {len(alike)}")
    return found


def _worth_a_box(
    statuses: dict[Cell, tuple[str, str]], made: dict[Cell, set[str]], read: set[Cell]
) -> set[Cell]:
    own = [cell for cell in statuses if not cell.only_imports and not cell.ran_tasks]
    shown = read | {cell for cell in own if made[cell] or cell.seconds >= SLOW_SECONDS}
    if len(shown) > _READABLE_BOXES:
        shown = set(sorted(own, key=lambda cell: -cell.seconds)[:_SLOWEST])
    troubled = [cell for cell, (status, _) in statuses.items() if status != "complete"]
    if len(shown.union(troubled)) > _READABLE_BOXES:
        troubled = [cell for cell in troubled if statuses[cell][0] != "waiting"][:_FIRST_TROUBLED]
    return shown.union(troubled)


class CellGraph:
    """The cells' boxes come first. `states` has the tasks' states, and then the cells'."""

    def __init__(
        self,
        standing: Standing,
        statuses: dict[Cell, tuple[str, str]],
        revealed: Collection[Cell],
        tasks: Graph | None,
        states: list[State],
        task_reads: list[dict[str, Cell]],
    ) -> None:
        """`task_reads` has, for each of the tasks' boxes, the cell behind each name that it reads."""
        made = {cell: set(variables_of(cell, standing.notebook.namespace)) for cell in standing.order}
        given: list[Any] = [*(standing.providers[cell] for cell in standing.order), *task_reads]
        reads: list[dict[str, Cell]] = [
            {
                _label(name): each
                for name, each in found.items()
                if each and (name in made[each] or name.startswith(FILE))
            }
            for found in given
        ]
        inputs = dict(zip(standing.order, reads, strict=False))
        shown = _worth_a_box(statuses, made, {cell for found in reads for cell in found.values()})
        shown.update(revealed)
        self.cells = [cell for cell in standing.order if cell in shown]
        self.folded = [statuses[cell][0] for cell in standing.order if cell not in shown]  # their statuses
        self.places = {cell: at for at, cell in enumerate(self.cells)}
        self.states, boxes = list(states), []
        telling = _telling_lines(self.cells)
        for cell in self.cells:
            label = cell.label
            node: Any = CellNode(len(self.states), label, label)
            boxes.append(Box(key_of(cell), label, (telling[cell],) if cell in telling else (), [node]))
            note = "restored" * cell.was_restored
            self.states.append(State(statuses[cell][0], cell.seconds, note=note))
        labels: dict[tuple[int, int], list[str]] = {}
        readers = [*(inputs[cell] for cell in self.cells), *reads[len(standing.order) :]]
        above: list[set[int]] = [set() for _ in readers]  # the boxes that each comes after
        for at, found in enumerate(readers):
            pending, seen = list(found.items()), set(found.items())
            for name, source in pending:  # through the cells that are folded away
                if source in self.places:
                    labels.setdefault((self.places[source], at), []).append(name)
                else:
                    pending += [each for each in inputs[source].items() if each not in seen]
                    seen.update(inputs[source].items())
            sources = {self.places[source] for _, source in pending if source in self.places}
            further = set().union(*(above[each] for each in sources))
            above[at] = sources | further
            for each in (sources & further) - {self.places.get(source) for source in found.values()}:
                del labels[each, at]  # a path through other boxes says as much
        offset = len(boxes)
        edges = [*labels, *((a + offset, b + offset) for a, b in (tasks.edges if tasks else ()))]
        texts = {edge: ", ".join(sorted(set(names))) for edge, names in labels.items()}
        self.graph = Graph([*boxes, *(tasks.boxes if tasks else ())], sorted(edges), [], texts)
