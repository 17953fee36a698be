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

    def _expected(self, node: Node) -> float | None:
        """Its last duration, or else its family's so far. Another task's says nothing about it."""
        if node.fan and node.fan.boxes:  # nobody knows yet how many tasks it stands for
            return None
        if not node.spec.runs:
            return 0
        if node.last and node.last.digest:
            return node.last.seconds
        return self._seconds[node.name] / count if (count := self._counts[node.name]) else None

    def seconds_left(self) -> float | None:
        """None if a task has nothing to go by, or has long outlasted what it had."""
        now, work = time.monotonic(), 0.0
        ends: dict[Node, float] = {}  # with any number of workers
        for node in self.run.todo:
            if node.id in self.run.unsettled:
                expected, spent = self._expected(node), now - self._running.get(node, now)
                if expected is None or spent > 2 * expected + 1:
                    return None
                work += (left := max(0, expected - spent))
                ends[node] = left + max((ends.get(each, 0) for each in node.inputs), default=0)
        return max([work / self.run.workers, *ends.values()])

    def text(self) -> str:
        parts = [f"{self._ended:,} of {len(self.run.todo):,}"]
        parts += [f"{self._failed:,} failed"] * bool(self._failed)
        if (left := self.seconds_left()) and left >= 0.5:
            parts.append(f"about {words.duration(round(left)).replace('.0', '')} left")
        at_work = sorted(self._running, key=lambda node: bool(node.yields))  # one that has yielded waits
        parts += [words.one_line(self.run.plan.short_name(node), 48) for node in at_work[:1]]
        return " · ".join(parts)
