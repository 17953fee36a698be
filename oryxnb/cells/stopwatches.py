"""A cell that reads the clock can be restored only if it just times itself, as in `time.time() - start`.

The time that it measured comes back as it was. `start` is moved on, for a cell below may still use it.
"""

from __future__ import annotations

import ast
import time
from collections.abc import Iterable
from typing import Any

from oryxnb.cells.reading import Reading, reading_of
from oryxnb.cells.setup import chain_of

_CLOCKS = {
    name + unit: name + unit
    for name in ("time", "perf_counter", "monotonic", "process_time", "thread_time")
    for unit in ("", "_ns")
} | {"default_timer": "perf_counter"}
_TIMES_A_BLOCK = ("def __enter__", "def __exit__")

Starts = dict[str, str]  # each variable that holds a reading, and its clock


class Stopwatches:
    """Made before the cell runs, from its text and the sources of the functions that it reaches."""

    def __init__(self, cell: Reading, sources: Iterable[str], namespace: dict[str, Any]) -> None:
        by_id = {id(getattr(time, clock)): clock for clock in _CLOCKS.values()}
        self._names = _CLOCKS | {name: by_id[id(v)] for name, v in namespace.items() if id(v) in by_id}
        self._starts, self.only_time = self._study(cell)
        for source in sources:
            if not source.startswith(_TIMES_A_BLOCK) and any(f"{name}(" in source for name in self._names):
                function = reading_of(source)
                starts, is_timing = self._study(function)
                outer = {
                    name
                    for n in _all_of(function)
                    if isinstance(n, ast.Global | ast.Nonlocal)
                    for name in n.names
                }
                self.only_time &= is_timing and outer.isdisjoint(starts)
        self._began = {clock: _read(clock) for clock in self._starts.values()}

    def _clock_in(self, node: ast.AST) -> str | None:
        if not isinstance(node, ast.Call) or node.args or node.keywords:
            return None
        *owner, name = chain_of(node.func) or [""]
        return (_CLOCKS if owner else self._names).get(name)

    def _study(self, code: Reading) -> tuple[Starts, bool]:
        """Also gives whether readings are only ever subtracted from each other."""
        nodes, starts, durations, fine = _all_of(code), {}, set(), set[ast.AST]()
        for node in nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) if clock := self._clock_in(value):
                    starts[name] = clock
                    fine.add(value)

        def is_reading(node: ast.AST) -> bool:
            is_start = isinstance(node, ast.Name) and node.id in starts and isinstance(node.ctx, ast.Load)
            return is_start or bool(self._clock_in(node))

        for node in nodes:
            match node:
                case ast.BinOp(left, ast.Sub(), right) if is_reading(left) and is_reading(right):
                    fine |= {left, right}
                case ast.Assign([ast.Name(name)], ast.BinOp(_, ast.Sub(), ast.Name(other))) if name == other:
                    durations.add(name)  # as in `t = time() - t`
                case ast.Assign([ast.Name(name)], ast.Name(other) as value) if {name, other} <= starts.keys():
                    fine.add(value)  # a new lap
        rest = [node for node in nodes if is_reading(node) and node not in fine]
        return starts, all(getattr(node, "id", None) in durations for node in rest)

    def left_in(self, bound: dict[str, Any]) -> Starts:
        """A cell that uses the clock otherwise is stored only under `max_age`, and keeps what it read."""
        ended = {clock: _read(clock) for clock in self._began}
        return {
            name: clock
            for name, clock in self._starts.items()
            if self.only_time
            and type(bound.get(name)) in (int, float)
            and self._began[clock] <= bound[name] <= ended[clock]
        }


def move_on(starts: Starts, bound: dict[str, Any]) -> None:
    """The last reading of each clock becomes the present, and the others keep their distance."""
    for clock in set(starts.values()):
        readings = {name: bound[name] for name in starts if starts[name] == clock}
        now, last = _read(clock), max(readings.values())
        bound.update({name: now - (last - reading) for name, reading in readings.items()})


def _read(clock: str) -> Any:
    return getattr(time, clock)()


def _all_of(code: Reading) -> list[ast.AST]:
    return [node for statement in code.body for node in ast.walk(statement)]
