"""Following a run from another thread, so that the records pay nothing for it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from oryxnb.workflow.waits import Line, terminal, ticking

if TYPE_CHECKING:
    from oryxnb.operators.runner import FlowRun

TICK_SECONDS = 0.2


@contextmanager
def showing_progress(run: FlowRun, progress: bool | Callable[[FlowRun], None] | None) -> Iterator[None]:
    in_notebook = "ipykernel" in sys.modules
    if progress is False or (progress is None and not (in_notebook or terminal())):
        yield
        return
    stream = sys.stdout if in_notebook else sys.stderr  # a notebook paints stderr red
    line = Line(stream)

    def tick() -> None:
        if run.state == "running":
            progress(run) if callable(progress) else line.draw(repr(run))

    try:
        with ticking(tick, TICK_SECONDS):
            yield
    finally:
        line.clear()
        if callable(progress):
            progress(run)
        elif progress:
            print(run, file=stream, flush=True)
