"""What the notebook is doing while a run goes on in the background.

A value that changes during a task was changed either by the task or by a cell. Only the notebook
knows whether a cell ran meanwhile, so it says so here.
"""

from __future__ import annotations

import ast
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

busy = False
last_active = 0.0  # on the perf_counter clock
source = ""
watchers: list[Callable[[set[str], set[str]], None]] = []


def started(cell: str) -> None:
    global busy, source, last_active
    busy, source, last_active = True, cell, time.perf_counter()


def finished() -> None:
    global busy, last_active
    for watcher in watchers[:]:
        watcher(names(), _assigned_twice())
    busy, last_active = False, time.perf_counter()


def active_since(moment: float) -> bool:
    return busy or last_active >= moment


def names() -> set[str]:
    return set(re.findall(r"\w+", source))


def _assigned_twice() -> set[str]:
    """Names that the cell may have changed and changed back."""
    counts: Counter[str] = Counter()
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(getattr(node, "ctx", None), ast.Store):
                while isinstance(node, ast.Attribute | ast.Subscript):
                    node = node.value
                counts[getattr(node, "id", "")] += 1
    return {name for name, count in counts.items() if count > 1}


@contextmanager
def waiting() -> Iterator[None]:
    """A cell that only waits for a run changes nothing."""
    was_busy = busy
    if was_busy:
        finished()
    try:
        yield
    finally:
        if was_busy:
            started(source)
