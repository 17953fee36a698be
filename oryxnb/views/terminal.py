"""Progress as one line of a terminal."""

from __future__ import annotations

import shutil
import sys
import time

from oryxnb.engine import events
from oryxnb.workflow.runs import Run

_CLEAR = "\r\x1b[K"


class Line:
    _drawn = False

    def draw(self, text: str, share: float | None = None) -> None:
        self._drawn = True
        # The cursor goes back to the margin, so that what a task prints replaces the line.
        line = text[: shutil.get_terminal_size().columns - 1]
        print(f"{_CLEAR}{line}\r", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            print(_CLEAR, end="", file=sys.stderr, flush=True)


def show_progress(run: Run) -> None:
    settled, drawn = 0, 0.0

    def hear(event: events.Event) -> None:
        nonlocal settled, drawn
        if isinstance(event, events.RunFinished) and event.run is run:
            unsubscribe()
            print(f"{_CLEAR}{run.result}", file=sys.stderr)
        elif isinstance(event, events.TaskChanged) and event.run is run:
            settled += event.status != "running"
            if event.record and event.record.seconds > 0.05:
                drawn = 0.0  # after a slow task, the next is worth naming at once
            if event.status == "running" and time.monotonic() - drawn > 0.05:
                drawn = time.monotonic()
                Line().draw(f"[{settled:,}/{len(run.todo):,}] {event.node.id}")

    unsubscribe = events.subscribe(hear)
