"""What the workbench's controls do to ordinary cells. What concerns tasks is passed on."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oryxnb.attempts.interrupts import Holdup
from oryxnb.cells.caching import reset_name
from oryxnb.cells.cell import Cell
from oryxnb.notebook.workbench.actions import Actions
from oryxnb.views.cell_graph import key_of
from oryxnb.views.pages import macros

if TYPE_CHECKING:
    from oryxnb.notebook.workbench.cell_bench import CellBench


class CellActions(Actions):
    def __init__(self, bench: CellBench) -> None:
        super().__init__(bench)
        self._cells, self._runner = bench, bench.runner
        self.resets: list[tuple[int, list[Cell]]] = []  # each with its number in the store
        self.cells_ran = False  # at the last press of Run
        self._mending, self._is_cancelled = Holdup(), False

    def _cell(self, key: str | None) -> Cell | None:
        return next((cell for cell in self._cells.standing.order if key_of(cell) == key), None)

    def select(self, key: str | None, open: bool = False) -> None:
        self._cells.selected = self._cell(key)
        super().select(None if self._cells.selected else key, open)

    def pick(self, task: str) -> None:
        if cell := self._cell(task):
            self._cells.revealed.add(cell)
            self.select(task)
            self._cells.widget.sought += 1
        else:
            self._cells.selected = None
            super().pick(task)

    def pick_found(self) -> None:
        cells = self._cells.search(self.query) if self.query else []
        self.pick(key_of(cells[0])) if cells else super().pick_found()

    def cells_to_run(self, only: bool = False) -> tuple[list[Cell], list[Cell]]:
        """Those to bring up to date, and the selected one, which runs whatever its status."""
        standing, selected = self._cells.standing, self._cells.selected
        if selected:
            return [selected] if only else standing.downstream([selected]), [selected]
        return self._cells.read_by(
            self._board.plan.upstream(self._goals(only))
        ) if self._board.selected else standing.order, []

    def run(self, workers: int, only: bool = False) -> None:
        self.dismiss()
        self._runner.reload_modules()
        goals, forced = self.cells_to_run(only)
        self._cells.keep_boxes()
        self._is_cancelled, can = False, ["cancel", *["control"] * self._cells.session.hears_control]
        try:
            with self._mending:
                self._cells.widget.activity = {"text": "Running cells", "can": can}
                self.cells_ran = bool(self._runner.mender.run(goals, forced))
        except KeyboardInterrupt:
            return
        finally:
            self._board.expire(thoroughly=True)
        if not forced and self._board.graph and not self._is_cancelled:
            super().run(workers, only)

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._mending.interrupt():
            for run in self.runs():
                run.cancel()
        else:
            super().cancel()

    def preview_reset(self, whole_family: bool = False) -> None:
        if self._cells.selected is None:
            return super().preview_reset(whole_family)
        cells = self._cells.standing.downstream([self._cells.selected])
        self._cells.notice = macros("cells").reset_question(len(cells), sum(cell.seconds for cell in cells))

    def reset(self) -> None:
        if self._cells.selected is None:
            return super().reset()
        self.dismiss()
        cells, store = self._cells.standing.downstream([self._cells.selected]), self._runner.cache.store
        if names := [reset_name(cell.stored_as) for cell in cells if cell.stored_as]:
            store.reset(names)
        self.resets.append((max(store.resets(names).values(), default=0), cells))
        for cell in cells:
            cell.is_reset = True
        self._board.expire(thoroughly=False)

    def export(self, suffix: str) -> dict[str, str] | None:
        if suffix == ".svg":
            return {"name": "notebook.svg", "text": self._cells.widget.scene.get("svg", "")}
        self._cells.notice = macros("inspector").notice(
            "Only the SVG has the cells. The other formats hold tasks."
        )
        return super().export(suffix)

    def can_undo(self) -> bool:
        """Only until one of the cells has run again."""
        return bool(self.resets) and all(cell.is_reset for cell in self.resets[-1][1])

    def preview_undo(self) -> None:
        if not self.can_undo():
            return super().preview_undo()
        number, cells = self.resets.pop()
        if number:
            self._runner.cache.store.undo_reset(number)
        for cell in cells:
            cell.is_reset = any(cell in earlier for _, earlier in self.resets if earlier[0].is_reset)
        self._board.expire(thoroughly=False)
