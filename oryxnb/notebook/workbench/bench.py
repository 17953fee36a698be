"""One live widget: it keeps its board fresh, and draws it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ipywidgets
from IPython.display import display

from oryxnb.basics import encodable
from oryxnb.cli.subject import NoTasksError, left_out_note
from oryxnb.engine import events
from oryxnb.engine.answers import reusing_answers
from oryxnb.errors import OryxError
from oryxnb.notebook.workbench import preload
from oryxnb.notebook.workbench.actions import Actions
from oryxnb.notebook.workbench.board import Board
from oryxnb.notebook.workbench.controls import Controls
from oryxnb.notebook.workbench.inspector import Inspector
from oryxnb.notebook.workbench.origin import Origin
from oryxnb.notebook.workbench.widget import Frame, GraphWidget
from oryxnb.tasks.waiting import Each
from oryxnb.views import words
from oryxnb.views.display import picture_bundle
from oryxnb.views.graph import set_aside_in
from oryxnb.views.pages import macros
from oryxnb.views.picture import draw
from oryxnb.workflow import waits

if TYPE_CHECKING:
    from oryxnb.cli.subject import Subject
    from oryxnb.engine.graph import Node
    from oryxnb.notebook.workbench.session import Session
    from oryxnb.workflow.runs import Run

_MOST_FOUND = 30


class Workbench:
    def __init__(self, session: Session, subject: Subject, workers: int = 1) -> None:
        self.session, self.cell_id = session, session.cell_id
        self.views: set[str] = set()
        self.asleep = False  # its outputs were all closed, but one may be shown again
        self.board, self._origin = Board(subject), Origin(session.shell, subject.flow)
        self.notice = self.problem = ""
        self._last_run: Run | None = None
        self._pictured: Any = None  # the drawing that the saved picture is of
        try:
            self.board.refresh(ask=True)  # any other error is the cell's
        except NoTasksError as error:
            self.problem = macros("inspector").notice(str(error))
        self.inspector = Inspector(self.board, session.shell)
        self.actions = Actions(self)
        self.controls = Controls(self._change_parameters)
        self.widget = GraphWidget(workers=workers)
        self.widget.on_msg(self._receive)
        self._rich = ipywidgets.Output().add_class("oryx-rich")
        self.frame = Frame([self.controls.box, self.widget, self._rich]).add_class("oryx-frame")

    def show(self) -> None:
        """Two outputs: a picture that is saved with the notebook, and the widget, which hides it."""
        with self.session.lock:
            self.session.benches.append(self)
            self.session.chores += preload.FOR_THE_INSPECTOR
            self._show_controls()
            self.draw()
            waits.end_sign()  # or it might come after the picture, and leave an empty output there
            self.widget.display_picture()
            display(self.frame)

    def close(self) -> None:
        if self in self.session.benches:
            self.session.benches.remove(self)
        self._sleep()
        self.controls.close_controls()
        for widget in (*self.frame.children, self.frame):
            widget.layout.close()
            widget.close()

    def _sleep(self) -> None:
        self.asleep = True
        self._last_run = None
        self.board.clear()
        self.inspector.forget()

    @contextmanager
    def _acting(self) -> Iterator[None]:
        """Nothing that a control does may raise: no cell would show the error."""
        with self.session.lock:
            try:
                yield
            except Exception as error:  # plans run the user's `requires()`
                self.session.catch_up()  # first, as a run's start clears the notice
                self.notice = _as_problem(error)
            self.session.catch_up()
            if self.board.expired and not self.asleep:
                self.refresh()
            elif not self.asleep:
                self.draw()

    def _receive(self, widget: Any, message: dict[str, Any], buffers: Any) -> None:
        action, view = message.pop("do"), message.pop("view")
        if action == "closed":
            with self.session.lock:
                self.views.discard(view)
                if not self.views:
                    self._sleep()
            return
        file = None
        with self._acting():
            self.views.discard("picture")  # which stands for a view only until there is one
            self.views.add(view)
            if self.asleep:
                self.asleep = False
                self.board.expire(thoroughly=True)
                self.refresh()
            if action != "opened":
                file = getattr(self.actions, action)(**message)
        self.widget.send({"view": view, "file": file})

    def _change_parameters(self, chosen: dict[str, Any]) -> None:
        with self._acting():
            self.actions.set_parameters(chosen)

    def hear(self, heard: Sequence[events.Event]) -> None:
        self.board.hear(heard)
        for event in heard:
            if isinstance(event, events.RunStarted) and self.actions.concerns(event.run):
                self.actions.dismiss()  # an earlier run's error, say
            if isinstance(event, events.RunFinished) and self.actions.concerns(event.run):
                self._last_run = event.run
                if event.run.error and event.run.background:
                    self.notice = _as_problem(event.run.error)

    def refresh(self, ask: bool = False) -> None:
        states = self.board.states
        self.board.subject = replace(
            self.board.subject, flow=self._origin.newest() or self.board.subject.flow
        )
        try:
            self.board.refresh(ask)
            self._show_controls()
            self.problem = ""
        except Exception as error:  # a task is half written: the last graph stays up, under the error
            self.board.doubt()
            self.problem = (
                macros("inspector").notice(str(error))
                if isinstance(error, NoTasksError)
                else _as_problem(error)
            )
        if self.board.states != states:
            self.actions.withdraw_question()
        self.draw()

    def _show_controls(self) -> None:
        if self.board.flow:
            self.controls.show(self.board.flow, self.board.subject.params)

    def draw(self) -> None:
        widget = self.widget
        with widget.hold_sync(), reusing_answers():
            self._draw_graph()
            if self._pictured != (drawing := widget.scene.get("svg", "")):
                self._pictured, widget.picture = drawing, self._picture()
            widget.activity = self._activity()
            widget.notice = encodable(self._notices())
            widget.panel = encodable(self._inspected())
        self._rich.outputs = tuple(
            {"output_type": "display_data", "data": each["data"], "metadata": each["metadata"]}
            for each in self.inspector.displays
        )
        if not self.actions.runs():
            widget.update_display()

    def _draw_graph(self) -> None:
        board, widget = self.board, self.widget
        if board.graph:
            counts = Counter([state.status for state in board.states])
            legend = str(macros("inspector").legend(counts, set_aside_in(board.states)))
            keys = [box.key for box in board.graph.boxes]
            widget.scene = {"svg": draw(board.graph, board.states), "keys": keys, "legend": legend}
            widget.highlight = {
                "selected": board.boxes_of(board.selected),
                "upstream": board.boxes_of(board.plan.upstream(board.selected)),
                "downstream": board.boxes_of(board.plan.downstream(board.selected)),
            }
            widget.found = self._found()

    def _notices(self) -> str:
        refusals = [_as_problem(OryxError(text)) for text in list(self.controls.refusals.values())]
        left_out = left_out_note(reasons := self.board.left_out)
        about_graph = self.problem or str(macros("inspector").notice(left_out, "ob-muted") if reasons else "")
        return about_graph + "".join(refusals) + self.notice

    def _inspected(self) -> str:
        return self.inspector.html()

    def _picture(self) -> dict[str, str]:
        if not self.board.graph:
            html = f'<p class="{self.widget.still}">No tasks yet.</p>'
            return {"text/html": html, "text/plain": "No tasks yet."}
        return picture_bundle(self.board.graph, self.board.states, self.widget.still, self.caption)

    @property
    def caption(self) -> str:
        """The controls are not saved, and may have chosen other values than the cell's own code gives."""
        chosen, nodes = self.board.changed_params, self.board.nodes.values()
        shown = {name: node.params[name] for name in chosen for node in nodes if name in node.params}
        return f"With {words.assignments(shown)}. " * bool(shown) + "Run this cell for the live graph."

    def _found(self) -> dict[str, Any]:
        if not self.actions.query.strip():
            return {}
        nodes = self.board.search(self.actions.query)
        listed = [(node, self.board.status(node)) for node in nodes[:_MOST_FOUND]]
        return {
            "html": str(macros("inspector").found(listed, len(nodes))),
            "boxes": self.board.boxes_of(nodes),
        }

    def _activity(self) -> dict[str, Any]:
        board = self.board
        for run in self.actions.runs():
            return self._progress(run)
        if not board.graph or self.problem or self.controls.refusals:
            return {}
        todo, own = self.actions.todo(), self.actions.todo(only=True)
        can = ["run", *["reset"] * bool(board.selected), *["undo"] * bool(board.plan.resets)]
        last = self._last_run if self._last_run and board.covers(self._last_run) else None
        if not todo:
            text = "This branch is up to date"
            if all(state.status == "complete" for state in board.states):
                text = (
                    last.result.summary().partition("\n")[0] if last and last.result.success else "Up to date"
                )
            return {"text": text, "can": can, "runs": "Checks for changes, and runs what they affect (R)"}
        count, seconds = words.counted(len(todo), "task"), [board.states[node.index].seconds for node in todo]
        if any(isinstance(node.task, Each) for node in todo):  # its tasks, and what they need, are not known
            count = f"{len(todo):,}+ tasks"
        text = f"{'Cancelled · ' * bool(last and last.result.cancelled)}{count} to run"
        if board.selected or len(todo) < sum(state.status != "complete" for state in board.states):
            text += " in this branch"
        if failed := sum(
            board.status(node) == "failed" for node in todo
        ):  # whose time is only up to the error
            text = f"{failed:,} failed · {text}"
        elif None not in seconds:
            text += f" · {words.duration(sum(filter(None, seconds)))} last time"
        only = f"Runs only {self._named(own)}" if board.selected and 0 < len(own) < len(todo) else ""
        return {
            "text": text,
            "can": can,
            "count": count,
            "runs": f"Runs {self._named(todo)} (R)",
            "only": only,
        }

    def _progress(self, run: Run) -> dict[str, Any]:
        progress = self.session.runs.get(run)
        text, share = (progress.text(), progress.share) if progress else ("Starting", 0)
        if run.cancelled:
            text = "Cancelling: nothing more will start. Waiting for the task's present call to return"
        elif self.actions.is_own(run) and not self.board.covers(run):
            text = f"With other parameters: {text}"
        can = ["cancel", *["control"] * self.session.hears_control]
        return {"text": text, "share": share, "can": can}

    def _named(self, nodes: list[Node]) -> str:
        return encodable(words.listing([self.board.plan.short_name(node) for node in nodes]))


def _as_problem(error: BaseException) -> str:
    text = str(error) if isinstance(error, OryxError) else f"{type(error).__name__}: {error}"
    return str(macros("inspector").notice(text, "ob-problem"))
