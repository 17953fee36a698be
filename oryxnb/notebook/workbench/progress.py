"""How far a run has come, and how long it has left."""

from __future__ import annotations

import time
from collections import Counter
from typing import TYPE_CHECKING

from oryxnb.views import words

if TYPE_CHECKING:
    from oryxnb.engine.events import TaskChanged
    from oryxnb.engine.graph import Node
    from oryxnb.workflow.runs import Run


class Progress:
    def __init__(self, run: Run) -> None:
        self.run, self._began = run, time.monotonic()
        self._ended = self._failed = 0
        self._running: dict[Node, float] = {}
        self._seconds: Counter[str] = Counter()  # by family, in this run
        self._counts: Counter[str] = Counter()

    def hear(self, event: TaskChanged) -> None:
        if event.status == "running":
            self._running[event.node] = time.monotonic()
            return
        self._ended += event.status in ("complete", "failed")
        self._failed += event.status == "failed"
        if self._running.pop(event.node, None) and event.record:
            self._seconds[event.node.name] += event.record.seconds  # type: ignore[assignment]
            self._counts[event.node.name] += 1

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def share(self) -> float:
        return self._ended / max(1, len(self.run.todo))

    def seconds_left(self) -> float | None:
        """From each task's last duration, or else its family's so far. None if there is neither."""
        means = {name: self._seconds[name] / count for name, count in self._counts.items()}
        usual = self._seconds.total() / self._counts.total() if means else None
        now = time.monotonic()
        work_left, work_done = 0.0, float(self._seconds.total())
        for node in self.run.todo:
            if node.id in self.run.unsettled:
                expected = (
                    node.last.seconds if node.last and node.last.digest else means.get(node.name, usual)
                )
                if expected is None:
                    return None
                spent = now - self._running.get(node, now)
                work_left, work_done = work_left + max(0, expected - spent), work_done + spent
        # The pace so far takes in the number of workers, and the time between tasks.
        return work_left * (self.elapsed / work_done if means and work_done else 1)

    def text(self) -> str:
        parts = [f"{self._ended:,} of {len(self.run.todo):,}"]
        parts += [f"{self._failed:,} failed"] * bool(self._failed)
        if (left := self.seconds_left()) and left >= 0.5:
            parts.append(f"about {words.duration(round(left)).replace('.0', '')} left")
        at_work = sorted(self._running, key=lambda node: bool(node.yields))  # one that has yielded waits
        parts += [words.one_line(node.id, 48) for node in at_work[:1]]
        return " · ".join(parts)
