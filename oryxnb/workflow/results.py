"""What a run gives back."""

from __future__ import annotations

from typing import Any

from oryxnb.attempts.failures import TaskFailedError, TaskFailure
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.scheduler import Scheduler
from oryxnb.tasks import Task
from oryxnb.units import duration
from oryxnb.workflow import waits

_BECAUSE_OF_OTHERS = {
    "waiting": "an input changed",
    "complete": "it shares a file or a global with a task that ran",
}


class Drawn:
    """Plain data that shows itself as text, or as HTML in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from oryxnb.views.results import html

        return html(self)


class RunResult(Drawn):
    def __init__(self, plan: Plan, nodes: list[Node]) -> None:
        self._plan, self._nodes = plan, nodes
        self._ran: list[Node] = []
        self._records: list[Any] = []
        self.failed: list[TaskFailure] = []
        self.warnings: list[str] = []
        self.cancelled = False
        self.seconds = 0.0

    def finish(self, scheduler: Scheduler, seconds: float) -> None:
        self._records, self._ran, self.failed = (
            scheduler.results,
            [*scheduler.ran],
            [*scheduler.failures.values()],
        )
        self.warnings, self.cancelled, self.seconds = scheduler.warnings, scheduler.cancelled, seconds

    @property
    def ran(self) -> list[Task]:
        return [node.task for node in self._ran]

    @property
    def complete(self) -> list[Task]:
        """The tasks whose stored results were used."""
        ran = set(self._ran)
        return [node.task for node in self._nodes if self._records[node.index] and node not in ran]

    @property
    def not_run(self) -> list[Task]:
        """The tasks that a failure or Cancel held back."""
        failed = {failure.task for failure in self.failed}
        return [
            node.task for node in self._nodes if not self._records[node.index] and node.task not in failed
        ]

    @property
    def reasons(self) -> dict[str, str]:
        """Why each task ran, by its `task_id`."""
        return {node.task.task_id: _BECAUSE_OF_OTHERS.get(node.status, node.reason) for node in self._ran}

    @property
    def success(self) -> bool:
        return all(self._records[node.index] for node in self._nodes)

    scheduling_succeeded = success

    @property
    def first_exception(self) -> BaseException | None:
        return self.failed[0].exception if self.failed else None

    def ran_of(self, task: Any) -> list[Task]:
        return [each for each in self.ran if each.task_family == task.task_family]

    def did_run(self, task: Any) -> bool:
        return bool(self.ran_of(task))

    def failure_of(self, task: Any) -> TaskFailure | None:
        return next((each for each in self.failed if each.task.task_family == task.task_family), None)

    @waits.showing("Loading")
    def load(self) -> Any:
        """What this run's task came to, or a list for several."""
        for root in self._plan.roots:
            self._plan.note_load(root, self._records[root.index])
        values = [
            self._plan.outputs(root, lambda node: self._records[node.index]).load()
            for root in self._plan.roots
        ]
        return values[0] if len(values) == 1 else values

    def raise_failures(self) -> None:
        if self.failed:
            raise TaskFailedError(self.failed) from self.first_exception

    def summary(self) -> str:
        counts: dict[str, list[Any]] = {
            "ran": self._ran,
            "already complete": self.complete,
            "failed": self.failed,
            "not run": self.not_run,
        }
        line = ", ".join(f"{len(tasks):,} {word}" for word, tasks in counts.items() if tasks or word == "ran")
        failures = [f"{each.task} failed: {each.reason}" for each in self.failed[:10]]
        return "\n".join(
            [
                f"{'Cancelled: ' * self.cancelled}{line}, in {duration(self.seconds)}",
                *failures,
                *self.warnings,
            ]
        )

    __str__ = summary


class MultiRunResult(RunResult, dict[Any, RunResult]):
    """The whole run, and under each flow's name that flow's part of it."""

    def __init__(self, whole: RunResult, flows: dict[Any, list[Node]]) -> None:
        vars(self).update(vars(whole))
        self._order = {node: position for position, node in enumerate(whole._ran)}
        self.update({name: self._part(nodes) for name, nodes in flows.items()})

    def _part(self, nodes: list[Node]) -> RunResult:
        part = RunResult(self._plan, nodes)
        tasks = {node.task for node in nodes} if self.failed else ()
        part._ran = sorted((node for node in nodes if node in self._order), key=self._order.__getitem__)
        part.failed = [failure for failure in self.failed if failure.task in tasks]
        part._records, part.cancelled, part.seconds = self._records, self.cancelled, self.seconds
        return part
