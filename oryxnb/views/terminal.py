"""A run's progress as one line of a terminal."""

from __future__ import annotations

import sys
import time

from oryxnb.engine import events
from oryxnb.workflow.runs import Run
from oryxnb.workflow.waits import Line


def show_progress(run: Run, line: Line) -> None:
    settled, drawn = 0, 0.0

    def hear(event: events.Event) -> None:
        nonlocal settled, drawn
        if isinstance(event, events.RunFinished) and event.run is run:
            unsubscribe()
            line.clear()
            print(run.result, file=sys.stderr)
        elif isinstance(event, events.TaskChanged) and event.run is run:
            settled += event.status != "running"
            if event.record and event.record.seconds > 0.05:
                drawn = 0.0  # after a slow task, the next is worth naming at once
            if event.status == "running" and time.monotonic() - drawn > 0.05:
                drawn = time.monotonic()
                line.draw(f"[{settled:,}/{len(run.todo):,}] {run.plan.short_name(event.node)}")

    unsubscribe = events.subscribe(hear)
