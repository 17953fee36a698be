"""A run's progress as one line of a terminal."""

from __future__ import annotations

import shutil
import sys
import time

from oryxnb.engine import events
from oryxnb.engine.scheduler import Run

_CLEAR = "\r\x1b[K"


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
                line = f"[{settled:,}/{len(run.todo):,}] {event.node.id}"[
                    : shutil.get_terminal_size().columns - 1
                ]
                # The cursor goes back to the margin, so that what the task prints replaces the line.
                print(f"{_CLEAR}{line}\r", end="", file=sys.stderr, flush=True)

    unsubscribe = events.subscribe(hear)
