"""Cells as boxes, in one graph with the tasks that read them. Trivial cells fold away."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from oryxnb.cells.cell import SLOW_SECONDS, Cell
from oryxnb.cells.looks import is_task
from oryxnb.cells.reading import reading_of
from oryxnb.cells.standing import Standing
from oryxnb.views.graph import Box, Graph, State

_READABLE_BOXES = 30  # past this, quick cells fold away though others read them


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
        if name not in imported and name[0] != "_" and not is_task(namespace.get(name))
    )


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
            {name: each for name, each in found.items() if each and name in made[each]} for found in given
        ]
        inputs = dict(zip(standing.order, reads, strict=False))
        kept = {
            cell
            for cell in standing.order
            if cell in revealed
            or statuses[cell][0] != "complete"
            or (cell.seconds >= SLOW_SECONDS and not cell.only_imports and not cell.ran_tasks)
        }
        wider = kept | {cell for found in reads for cell in found.values()}
        wider |= {cell for cell in standing.order if made[cell] and not cell.ran_tasks}
        shown = wider if len(wider) <= _READABLE_BOXES else kept
        self.cells = [cell for cell in standing.order if cell in shown]
        self.folded = len(standing.order) - len(self.cells)
        self.places = {cell: at for at, cell in enumerate(self.cells)}
        self.states, boxes = list(states), []
        for cell in self.cells:
            label = cell.label
            node: Any = CellNode(len(self.states), label, label)
            boxes.append(Box(key_of(cell), label, (), [node]))
            note = "restored" * cell.was_restored
            self.states.append(State(statuses[cell][0], cell.seconds, note=note))
        labels: dict[tuple[int, int], list[str]] = {}
        readers = [*(inputs[cell] for cell in self.cells), *reads[len(standing.order) :]]
        for at, found in enumerate(readers):
            pending = list(found.items())
            for name, source in pending:  # through the cells that are folded away
                if source in self.places:
                    labels.setdefault((self.places[source], at), []).append(name)
                else:
                    pending += [each for each in inputs[source].items() if each not in pending]
        offset = len(boxes)
        edges = [*labels, *((a + offset, b + offset) for a, b in (tasks.edges if tasks else ()))]
        texts = {edge: ", ".join(sorted(set(names))) for edge, names in labels.items()}
        self.graph = Graph([*boxes, *(tasks.boxes if tasks else ())], sorted(edges), [], texts)
