"""Following a run from another thread, so that the records pay nothing for it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from oryxnb.workflow.waits import QUIET_SECONDS

if TYPE_CHECKING:
    from oryxnb.operators.runner import FlowRun

TICK_SECONDS = 0.2


class _Line:
    """One line of text, rewritten in place."""

    def __init__(self, always: bool) -> None:
        # A notebook paints stderr red.
        self.stream = sys.stdout if _in_notebook() else sys.stderr
        self.always = always
        self.width = 0

    def __call__(self, run: FlowRun) -> None:
        over = run.state != "running"
        if self.always or self.width or not over:
            # Left to itself the line goes at the end, where the run's own result says the same.
            text = "" if over and not self.always else repr(run)
            self.width = max(self.width, len(text))
            ending = ("\n" if self.always else "\r") if over else ""
            print("\r" + text.ljust(self.width), end=ending, file=self.stream, flush=True)


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules


@contextmanager
def showing_progress(run: FlowRun, progress: bool | Callable[[FlowRun], None] | None) -> Iterator[None]:
    if progress is False or (progress is None and not (_in_notebook() or sys.stderr.isatty())):
        yield
        return
    report = progress if callable(progress) else _Line(always=bool(progress))
    over = threading.Event()

    def tick() -> None:
        pause = QUIET_SECONDS
        while not over.wait(pause) and run.state == "running":
            report(run)
            pause = TICK_SECONDS

    ticker = threading.Thread(target=tick, name="oryxnb-flow-progress", daemon=True)
    ticker.start()
    try:
        yield
    finally:
        over.set()
        ticker.join()
        report(run)
