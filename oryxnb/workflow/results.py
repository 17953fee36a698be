"""What a run gives back."""

from __future__ import annotations

import copy
from typing import Any

from oryxnb.attempts.failures import TaskFailedError, TaskFailure
from oryxnb.engine import loads
from oryxnb.engine.graph import Node
from oryxnb.engine.ledger import Ledger
from oryxnb.engine.named_code import NamedCode, refusals
from oryxnb.fingerprint.slots import Slots
from oryxnb.store import RunRecord
from oryxnb.tasks import Task
from oryxnb.tasks.loading import Outputs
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
    """It keeps no plan. IPython keeps all that a cell has shown, and a plan holds every global that its
    tasks read, and an open database.
    """

    def __init__(self) -> None:
        self.ran: list[Task] = []
        self.complete: list[Task] = []  # the tasks whose stored results were used
        self.not_run: list[Task] = []  # the tasks that a failure or Cancel held back
        self.failed: list[TaskFailure] = []
        self.warnings: list[str] = []
        self.success = self.cancelled = False
        self.seconds = 0.0
        self._reasons: list[str] = []
        self._roots: list[tuple[Node, Outputs]] = []
        self._with_code: list[tuple[Outputs, RunRecord]] = []  # each record under the code of this run

    def finish(self, ledger: Ledger, cancelled: bool, seconds: float) -> None:
        plan, records = ledger.plan, ledger.results
        self._sort(ledger, plan.nodes, list(ledger.ran))
        self.warnings, self.cancelled, self.seconds = ledger.warnings, cancelled, seconds
        self._home = plan.location, plan.cache.keys.flows
        for root in plan.roots:
            alone = Node(root.task, root.spec, root.id)
            alone.epoch = root.epoch
            self._roots.append((alone, plan.outputs(root, lambda node: records[node.index])))
        pending = [outputs for _, outputs in self._roots]
        for outputs in pending:
            outputs.on_spill = None  # it holds the database, and only paths need it
            pending += outputs.members.sources if outputs.members else ()
            if outputs.record and outputs.record.annotations and not outputs.refusals:
                self._with_code.append((outputs, plan.cache.keys.named_code.noted(outputs.record)))
        self._ignored = {name for spec in plan.specs for name in spec.ignore_globals}

    def _sort(self, ledger: Ledger, nodes: list[Node], ran: list[Node]) -> None:
        records, failures = ledger.results, ledger.failures
        lacking = dict.fromkeys(node for node in nodes if not records[node.index])
        self.success = not lacking
        self.ran = [node.task for node in ran]
        self._reasons = [_BECAUSE_OF_OTHERS.get(node.status, node.reason) for node in ran]
        self.complete = [node.task for node in nodes if records[node.index] and node not in ledger.ran]
        self.not_run = [node.task for node in lacking if node not in failures]
        self.failed = list(failures.values())

    def take_in(self, earlier: RunResult) -> None:
        """Count what a run before this one computed, as for a cell that had to run first."""
        self.ran[:0], self._reasons[:0] = earlier.ran, earlier._reasons
        ran = {task.task_id for task in earlier.ran}
        self.complete = [task for task in self.complete if task.task_id not in ran]
        self.seconds += earlier.seconds

    @property
    def reasons(self) -> dict[str, str]:
        """Why each task ran, by its `task_id`."""
        return {task.task_id: reason for task, reason in zip(self.ran, self._reasons, strict=True)}

    @property
    def scheduling_succeeded(self) -> bool:
        return self.success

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
        for root, outputs in self._roots:
            loads.note_load(root, outputs.record, *self._home)
        now = NamedCode(Slots())
        for outputs, record in self._with_code:
            result, changes = f"What this run gave for {outputs.task}", now.changes(record, {}, self._ignored)
            outputs.refusals = refusals(changes, result, "Or run the workflow again.")
        values = [outputs.load() for _, outputs in self._roots]
        return values[0] if len(values) == 1 else values

    def raise_failures(self) -> None:
        if self.failed:
            raise TaskFailedError(self.failed) from self.first_exception

    def summary(self) -> str:
        counts: dict[str, list[Any]] = {
            "ran": self.ran,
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

    def __init__(self, whole: RunResult, ledger: Ledger, flows: dict[Any, list[Node]]) -> None:
        vars(self).update(vars(whole))
        order = {node: position for position, node in enumerate(ledger.ran)}
        for name, roots in flows.items():
            nodes = ledger.plan.upstream(roots)
            part = self[name] = copy.copy(whole)
            part._sort(ledger, nodes, sorted(order.keys() & nodes, key=order.__getitem__))
            tasks = {node.task for node in nodes} if self.failed else ()
            part.failed, part.warnings = [each for each in self.failed if each.task in tasks], []


class Affected(list[Task]):
    """Tasks, shown as a line rather than as a list of thousands."""

    summary = ""  # of a reset, in the words that its undoing repeats

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        shown = ", ".join(map(repr, self[:6])) + ", ..." * (len(self) > 6)
        printer.text(f"{len(self):,} task{'s' * (len(self) != 1)}{': ' * bool(self)}{shown}")
