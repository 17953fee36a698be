"""The live view of an operator flow: `%oryx show flow`."""

from __future__ import annotations

import threading
import time
from typing import Any

import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import display

from oryxnb.notebook.saved import WidgetWithPicture, static
from oryxnb.operators import Flow, FlowError
from oryxnb.operators.flow import watchers
from oryxnb.operators.progress import TICK_SECONDS
from oryxnb.views.operators import flow_html
from oryxnb.views.pages import macros


class FlowWidget(WidgetWithPicture):
    _esm = static("shared.js", "flow.js")
    _css = static("flow.css")

    html = traitlets.Unicode().tag(sync=True)

    def __repr__(self) -> str:
        return "Run this cell for the live view."  # all that is left of it in a notebook that is not trusted


class LiveFlow:
    """Keeps a widget, and the picture that is saved with the notebook, up to date with a flow."""

    def __init__(self, flow: Flow, shell: Any) -> None:
        self.flow, self.shell = flow, shell
        self.name = next(
            (name for name, value in shell.user_ns.items() if value is flow and name[0] != "_"), ""
        )
        self.cell_id = _cell_id(shell)
        self.widget = FlowWidget()
        self._lock = threading.RLock()
        self._following = False
        self._draw()
        self.widget.display_picture()
        display(self.widget)
        watchers.append(self._follow)
        shell.events.register("post_run_cell", self._after_cell)
        self._follow()

    def close(self) -> None:
        self.shell.events.unregister("post_run_cell", self._after_cell)
        watchers.remove(self._follow)
        self.widget.close()

    def _after_cell(self, result: Any) -> None:
        self._take_newest()
        self._draw()

    def _take_newest(self) -> None:
        if isinstance(newest := self.shell.user_ns.get(self.name), Flow):
            self.flow = newest

    def _follow(self) -> None:
        self._take_newest()  # the cell that runs it may have built it again
        with self._lock:
            if (run := self.flow.last_run) and run.state == "running" and not self._following:
                self._following = True
                threading.Thread(target=self._keep_drawing, name="oryxnb-flow-view", daemon=True).start()

    def _keep_drawing(self) -> None:
        """In a thread, because the kernel's own is busy with the run."""
        while True:
            time.sleep(TICK_SECONDS)
            with self._lock:
                self._following = False  # also if drawing fails, so that the next run tries again
                if not self._draw():
                    return
                self._following = True

    def _draw(self) -> bool:
        """Bring both outputs up to date, and say whether a run is still going."""
        with self._lock:
            running = self.flow.last_run is not None and self.flow.last_run.state == "running"
            html = flow_html(self.flow, selectable=True)
            if html != self.widget.html:
                self.widget.html, self.widget.picture = html, self._picture()
            if not running:
                self.widget.update_display()
            return running

    def _picture(self) -> dict[str, str]:
        mark = self.widget.still
        html = f'<div class="{mark}">{macros("results").hide_dead_widget(mark)}{flow_html(self.flow)}</div>'
        return {"text/html": html, "text/plain": repr(self.flow)}


def _cell_id(shell: Any) -> str | None:
    cell_id: str | None = shell.kernel.get_parent().get("metadata", {}).get("cellId")
    return cell_id


_open: list[LiveFlow] = []


def show_flow(flow: Flow) -> None:
    if not isinstance(flow, Flow):
        raise FlowError(f"{flow!r} is not a flow. Link operators into one: flow = Step() >> EndOperator()")
    shell = get_ipython()
    if not hasattr(shell, "kernel"):
        display(flow)
        return
    view = LiveFlow(flow, shell)
    # Running a cell again has cleared the view that it showed before.
    for earlier in [
        old for old in _open if old.cell_id and (old.cell_id, old.name) == (view.cell_id, view.name)
    ]:
        earlier.close()
        _open.remove(earlier)
    _open.append(view)
