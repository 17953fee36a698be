"""Following a run from another thread, so that the records pay nothing for it."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from oryxnb.tracking.recorder import recorders
from oryxnb.workflow.waits import CellBar, Line, terminal, ticking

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
    # A notebook saves all that was printed, even if it was overwritten. A task's prints go to its log.
    has_a_cell = in_notebook and hasattr(builtins, "get_ipython") and not recorders()
    line = CellBar() if has_a_cell else Line(stream)

    def tick() -> None:
        if run.state == "running":
            rows = run.expected
            progress(run) if callable(progress) else line.draw(
                repr(run), min(run.records / rows, 1) if rows else None
            )

    try:
        with ticking(tick, TICK_SECONDS):
            yield
    finally:
        line.clear()
        if callable(progress):
            progress(run)
        elif progress:
            print(run, file=stream, flush=True)
