"""The workbench of a whole notebook: its ordinary cells, and the tasks that read them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.basics import encodable
from oryxnb.cells import cautions
from oryxnb.cells.cell import Cell
from oryxnb.cells.standing import Standing
from oryxnb.notebook.cell_runner import runner_of
from oryxnb.notebook.workbench import cell_inspector
from oryxnb.notebook.workbench.bench import Workbench
from oryxnb.notebook.workbench.cell_actions import CellActions
from oryxnb.views import words
from oryxnb.views.cell_graph import CellGraph, key_of
from oryxnb.views.display import picture_bundle
from oryxnb.views.pages import macros
from oryxnb.views.picture import draw
from oryxnb.workflow.followed import names_read

if TYPE_CHECKING:
    from oryxnb.cli.subject import Subject
    from oryxnb.engine.graph import Node
    from oryxnb.notebook.workbench.session import Session

_MOST_FOUND = 30


class _Work(NamedTuple):
    """What Run would do to the cells."""

    todo: list[Cell]
    forced: list[Cell]
    doubt: str  # given unless a cell is out of date


class CellBench(Workbench):
    actions: CellActions

    def __init__(self, session: Session, subject: Subject, workers: int = 1) -> None:
        super().__init__(session, subject, workers)
        self.runner = runner_of(session.shell)
        self.actions = CellActions(self)
        self.selected: Cell | None = None
        self.revealed: set[Cell] = set()
        self._boxed: list[Cell] = []
        self._kept: list[Cell] = []
        self._panel: tuple[Any, str] = (None, "")
        self._made_by: dict[str, Cell | None] = {}
        self._work = _Work([], [], "")
        self._assess()

    def _may_ask(self) -> bool:
        """A running cell changes the notebook under the drawing thread, which then keeps its last answers."""
        return not self.session.in_cell or threading.current_thread() is threading.main_thread()

    def _assess(self) -> None:
        with suppress(Exception):  # from a module's own code. Run shows it
            self.runner.reload_modules()
        self.standing = Standing(self.runner.notebook)
        self._statuses, self._made_by = self.standing.statuses(), {}
        self.selected = self.selected if self.selected in self._statuses else None

    def refresh(self, ask: bool = False) -> None:
        self._assess()
        super().refresh(ask)

    def _receive(self, widget: Any, message: dict[str, Any], buffers: Any) -> None:
        with self.session.lock:
            self._assess()  # a file may have changed, or the notebook been saved
        super()._receive(widget, message, buffers)

    def _makers(self, nodes: Iterable[Node]) -> dict[str, Cell]:
        by_class = names_read(self.board.plan, self.runner.notebook.namespace)
        names = {name for spec in {node.spec for node in nodes} for name in by_class.get(spec, ())}
        if self._may_ask():
            self._made_by |= {name: self.standing.maker(name) for name in names}
        return {name: cell for name in names if (cell := self._made_by.get(name))}

    def read_by(self, nodes: Iterable[Node]) -> list[Cell]:
        return list(self._makers(nodes).values())

    def search(self, text: str) -> list[Cell]:
        """The cells that have every word in their label or their variables. `is:stale` asks for a status."""
        found = self.standing.order
        for word in text.casefold().split():
            if word.startswith("is:"):
                found = [cell for cell in found if self._statuses[cell][0].startswith(word[3:])]
            else:
                found = [cell for cell in found if word in " ".join([cell.label, *cell.writes]).casefold()]
        return found

    def keep_boxes(self) -> None:
        """What Run was pressed for stays in view, though it may have had a box only for being stale."""
        self._kept = self._boxed

    def _draw_graph(self) -> None:
        board, widget = self.board, self.widget
        reads = [self._makers(box.members) for box in board.graph.boxes] if board.graph else []
        wanted = {*self.revealed, *self._kept, *filter(None, [self.selected])}
        self._drawn = drawn = CellGraph(
            self.standing, self._statuses, wanted, board.graph, board.states, reads
        )
        self._boxed = drawn.cells
        if not drawn.graph.boxes:
            widget.scene = {}
            return
        behind = [status for status in drawn.folded if status != "complete"]
        legend = str(macros("inspector").legend(Counter([state.status for state in drawn.states] + behind)))
        hidden = [f"{len(behind):,} of these"] * bool(behind)
        hidden += [words.counted(minor, "minor cell")] if (minor := len(drawn.folded) - len(behind)) else []
        if hidden:
            legend += f'<span class="ob-muted">{" and ".join(hidden)} not shown</span>'
        if not all(cell.has_id for cell in drawn.cells):
            legend += '<span class="ob-muted">Edits are not seen: this front end sends no cell ids</span>'
        keys = [box.key for box in drawn.graph.boxes]
        widget.scene = {"svg": draw(drawn.graph, drawn.states), "keys": keys, "legend": legend}
        chosen = (
            [drawn.places[self.selected]]
            if self.selected in drawn.places
            else self._task_boxes(board.selected)
        )
        widget.highlight = {
            "selected": chosen,
            "upstream": _reached(chosen, [(b, a) for a, b in drawn.graph.edges]),
            "downstream": _reached(chosen, drawn.graph.edges),
        }
        widget.found = self._found()

    def _task_boxes(self, nodes: Iterable[Node]) -> list[int]:
        return [at + len(self._drawn.cells) for at in self.board.boxes_of(nodes)]

    def _found(self) -> dict[str, Any]:
        query, tasks = self.actions.query, super()._found()
        if not tasks:
            return {}
        cells = self.search(query)
        listed = [(key_of(cell), cell.label, self._statuses[cell][0]) for cell in cells[:_MOST_FOUND]]
        html = str(macros("cells").found(listed)) + (tasks["html"] if tasks["boxes"] or not cells else "")
        places = [self._drawn.places[cell] for cell in cells if cell in self._drawn.places]
        return {"html": html, "boxes": places + self._task_boxes(self.board.search(query))}

    def _picture(self) -> dict[str, str]:
        if not self._drawn.graph.boxes:
            return super()._picture()
        return picture_bundle(self._drawn.graph, self._drawn.states, self.widget.still, self.caption)

    def _notices(self) -> str:
        has_only_no_tasks = self._drawn.graph.boxes and "ob-problem" not in self.problem
        return str(self.notice) if has_only_no_tasks else super()._notices()

    def _inspected(self) -> str:
        tasks = super()._inspected()
        if (cell := self.selected) is None:
            return tasks
        about = (cell, self._statuses[cell], self.inspector.tab, self.runner.notebook.changes)
        if about != self._panel[0] and self.runner.notebook.running is None:  # a summary is dear
            self._panel = about, cell_inspector.panel(self.standing, cell, *about[1:3])
        return self._panel[1]

    def _work_on_cells(self) -> _Work:
        if self._may_ask():
            standing, (goals, forced) = self.standing, self.actions.cells_to_run()
            waiting = [cell for cell in standing.upstream(goals) if self._statuses[cell][0] == "waiting"]
            rebuilt = standing.to_rebuild(goals)
            chosen = [
                *standing.behind(goals),
                *forced,
                *rebuilt,
                *set(waiting) & set(standing.downstream(rebuilt)),
            ]
            todo = standing.to_run(standing.to_put_back(goals), chosen)
            self._work = _Work(todo, forced, "" if chosen and todo else self._doubt())
        return self._work

    def _activity(self) -> dict[str, Any]:
        tasks = super()._activity()
        if self.actions.runs():
            return tasks
        todo, forced, doubt = self._work_on_cells()
        can = {"run", *tasks.get("can", ()), *["reset"] * bool(forced), *["undo"] * self.actions.can_undo()}
        if not todo:
            idle = {"text": doubt or "Up to date"}
            if tasks and self.actions.cells_ran and "count" not in tasks:  # its text is of the tasks alone
                tasks |= idle
            return (tasks if tasks and (not doubt or "count" in tasks) else idle) | {"can": sorted(can)}
        count = words.counted(len(todo), "cell")
        cost = f" · {words.duration(sum(cell.seconds for cell in todo))} last time"
        if "count" in tasks and not forced:
            count, cost = f"{count} and {tasks['count']}", ""
        # As when a stale cell changes a frame in place, and needs it afresh.
        again = sum(self._statuses[cell][0] == "complete" for cell in todo if cell not in forced)
        text = doubt or f"{count} to run{f', with {again:,} complete but needed again' * bool(again)}{cost}"
        runs = f"Runs {words.listing([cell.label for cell in todo])} (R)"
        return {"text": text, "can": sorted(can), "count": count, "runs": encodable(runs)}

    def _doubt(self) -> str:
        """What keeps the kernel from being as Restart & Run All would leave it, with no stale cell to run."""
        standing = self.standing
        for cell, (status, reason) in self._statuses.items():
            if status != "complete":
                return f"{cell.label}: {reason}"
        if name := cautions.unrun(standing, standing.order, ()):
            return f"A new cell that sets {name} has not run"
        names = sorted(standing.overwritten(standing.order) | standing.generators_moved(standing.order))
        if names:
            return f"Last set out of order: {words.listing(names)}"
        if doubt := cautions.about_order(standing, standing.order):
            return doubt
        unmade = sorted(standing.notebook.held.keys() - standing.last_writers().keys())
        names = [name for name in unmade if cautions.is_orphan(standing, name)]
        return f"Up to date, but no cell makes {words.listing(names)} any more" if names else ""


def _reached(start: list[int], edges: list[tuple[int, int]]) -> list[int]:
    found = list(start)
    for box in found:
        found += [far for near, far in edges if near == box and far not in found]
    return found
