"""Which names would share objects in Restart & Run All, at each cell that changes something in place.

A cell's own record says which names it changed when it last ran. After an edit above it, such as taking
`.copy()` off `train = df.copy()`, that is out of date although every value that it reads is equal.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from oryxnb.cells.cell import Cell


class Value(NamedTuple):
    """What a name holds at some point in the notebook."""

    maker: Cell
    origins: frozenset[tuple[Cell, str]]  # where the objects in it were first bound
    sources: dict[str, Value]  # the values that it took objects from


def groups(order: list[Cell]) -> dict[Cell, dict[tuple[str, str], Value]]:
    """For each cell, each name that it changes in place, with each value that shares its objects."""
    values: dict[str, Value] = {}
    found = {}
    for cell in order:
        found[cell] = {
            (name, other): value
            for name in cell.mutates & values.keys()
            for other, value in values.items()
            if not values[name].origins.isdisjoint(value.origins)
        }
        made = {}
        for name, (taken, mates) in cell.ties.items():
            sources = {each: values[each] for each in taken & values.keys()}
            own = frozenset((cell, each) for each in mates)
            made[name] = Value(cell, own.union(*(each.origins for each in sources.values())), sources)
        for name in cell.bound:
            values.pop(name, None)
        values |= made
    return found


def apart(group: Iterable[Value], about_to_run: Container[Cell] = ()) -> Iterator[Cell]:
    """The cells behind these values that took objects from one that has since been made again."""
    pending, seen = list(group), set[int]()
    for value in pending:
        if id(value) not in seen:
            seen.add(id(value))
            pending += value.sources.values()
            makers = [each.maker for each in value.sources.values()]
            if any(each in about_to_run or each.finished > value.maker.finished for each in makers):
                yield value.maker
