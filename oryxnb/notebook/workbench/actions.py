"""What the workbench's controls do. A message's `do` names a method here."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oryxnb.engine import events
from oryxnb.tasks.handles import exact
from oryxnb.tasks.waiting import Each
from oryxnb.views import words
from oryxnb.views.graph import families
from oryxnb.views.pages import macros
from oryxnb.workflow.versions import rerun_since_reset

if TYPE_CHECKING:
    from oryxnb.engine.graph import Node
    from oryxnb.notebook.workbench.bench import Workbench
    from oryxnb.workflow.runs import Run

_MOST_LISTED = 8


class Actions:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._board, self._inspector = bench, bench.board, bench.inspector
        self.query = ""
        self._started: Run | None = None
        self._is_asking = False
        self._to_reset: list[Node] = []  # while the question is up
        self._was_reset: set[str] = set()  # since the selection was made

    def runs(self) -> list[Run]:
        return [run for run in events.runs()[:] if self.concerns(run)]

    def concerns(self, run: Run) -> bool:
        """A run that was started here stays in view, whatever the parameters are changed to."""
        return self.is_own(run) or (not run.nested and self._board.shares_tasks_with(run))

    def is_own(self, run: Run) -> bool:
        return run is self._started

    def _goals(self, only: bool) -> list[Node]:
        """The selection, or what has just been reset, and unless `only`, all that depends on it."""
        board = self._board
        was_reset = [board.nodes[task] for task in self._was_reset if task in board.nodes]
        return board.selected if only else board.plan.downstream([*board.selected, *was_reset])

    def todo(self, only: bool = False) -> list[Node]:
        """The tasks that Run would bring up to date."""
        goals = self._goals(only)
        nodes = self._board.plan.upstream(goals) if goals else self._board.plan.nodes
        return [node for node in nodes if self._board.status(node) != "complete"]

    def _is_gathered(self, node: Node) -> bool:
        return isinstance(node.task, Each) and bool(self._board.plan.dependents[node.index])

    def _flow_for(self, nodes: list[Node]) -> Any:
        flow = self._board.flow
        return flow.get_flow(next(iter(flow.params), None)) if nodes else flow

    def run(self, workers: int, only: bool = False) -> None:
        self.dismiss()
        self._bench.widget.workers = workers
        if self._board.flow and not self.runs() and not self._bench.controls.refusals:
            # A fan-out comes with the task that gathers it. Named too, it would count as one more task.
            goals = [node for node in self._goals(only) if only or not self._is_gathered(node)]
            self._started = self._flow_for(goals).start(
                [exact(node.task) for node in goals] or None, workers=workers
            )

    def cancel(self) -> None:
        runs = self.runs()
        # First, or a run might end in time for its cell to carry on without the result.
        any(run.holdup.interrupt() for run in runs)
        for run in runs:
            run.cancel()

    def preview_reset(self, whole_family: bool = False) -> None:
        board = self._board
        if not board.selected:
            return
        family = board.family(board.selected[0]) if len(board.selected) == 1 else []
        self._to_reset = family if whole_family else board.selected
        affected = board.plan.downstream(board.plan.with_members(self._to_reset))

        def seconds(nodes: list[Node]) -> float:
            return sum(board.states[node.index].seconds or 0 for node in nodes)

        def cost(nodes: list[Node]) -> str:
            if total := seconds(nodes):
                return words.duration(total)
            return "one for each item" if isinstance(nodes[0].task, Each) else "never run"

        groups = (
            [[node] for node in affected] if len(affected) <= _MOST_LISTED else families(affected).values()
        )
        rows = [
            (
                f"{nodes[0].name} × {len(nodes):,}" if nodes[1:] else board.plan.short_name(nodes[0]),
                cost(nodes),
            )
            for nodes in groups
        ]
        self._is_asking = True
        self._bench.notice = macros("inspector").reset_question(
            board.selected[0].name, len(family), whole_family, len(affected), seconds(affected),
            any(isinstance(node.task, Each) for node in affected),
            rows[:_MOST_LISTED], len(rows[_MOST_LISTED:]),
        )  # fmt: skip

    def reset(self) -> None:
        nodes = self._to_reset
        self.dismiss()
        if nodes:
            self._flow_for(nodes).reset([exact(node.task) for node in nodes])
            self._was_reset = {node.id for node in nodes}

    def preview_undo(self) -> None:
        self.dismiss()
        if rerun := rerun_since_reset(self._board.plan):
            self._is_asking = True
            self._bench.notice = macros("inspector").undo_question(
                list(map(self._board.plan.short_name, rerun))
            )
        else:
            self.undo()

    def undo(self) -> None:
        self._leave_selection()
        self._board.flow.undo_reset()

    def dismiss(self) -> None:
        self._to_reset, self._is_asking, self._bench.notice = [], False, ""

    def withdraw_question(self) -> None:
        """What it said would be affected may no longer be so."""
        if self._is_asking:
            self.dismiss()

    def set_parameters(self, chosen: dict[str, Any]) -> None:
        self.dismiss()
        self._board.choose(chosen)

    def select(self, key: str | None, open: bool = False) -> None:
        self._leave_selection()
        graph = self._board.graph
        self._board.select_box(key, open)
        self._bench.widget.sought += self._board.graph is not graph
        self._check_for_why()

    def pick(self, task: str) -> None:
        self._leave_selection()
        self._board.select_task(task)
        self._bench.widget.sought += 1
        self._check_for_why()

    def _check_for_why(self) -> None:
        if self._inspector.tab == "Why" and len(self._board.selected) == 1:
            self._bench.refresh(ask=True)

    def _leave_selection(self) -> None:
        self.dismiss()
        self._was_reset = set()

    def fold(self) -> None:
        self._leave_selection()
        self._board.fold_again()
        self._bench.widget.sought += 1

    def search(self, text: str) -> None:
        self.query = text

    def pick_found(self) -> None:
        for node in self._board.search(self.query)[:1] if self.query else ():
            self.pick(node.id)

    def tab(self, tab: str) -> None:
        self._inspector.tab = tab
        self._check_for_why()

    def output(self, name: str) -> None:
        self._inspector.output_name = name

    def sort(self, column: int) -> None:
        self._inspector.pager().sort(column)

    def page_rows(self, step: int) -> None:
        self._inspector.pager().turn(rows=step)

    def page_columns(self, step: int) -> None:
        self._inspector.pager().turn(columns=step)

    def page_members(self, step: int) -> None:
        self._inspector.turn_members(step)

    def sort_experiments(self, column: str) -> None:
        self._inspector.experiments().sort(column)

    def compare(self, old: int, new: int) -> None:
        self._inspector.compared = old, new

    def export(self, suffix: str) -> dict[str, str] | None:
        from oryxnb.views.export import exported

        self._bench.refresh(ask=True)
        plan, graph = self._board.plan, None if self._bench.problem else self._board.graph
        return {"name": plan.roots[0].name + suffix, "text": exported(plan, graph, suffix)} if graph else None
