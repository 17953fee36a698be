"""A dataset in a cell's output: progress, then the summary, in one place and with no widget.

An import that is in doubt gets a second output, the panel, which hides the first for as long as it is alive.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle

from oryxnb.datasets import Dataset
from oryxnb.datasets.loading import load, load_libraries
from oryxnb.notebook.datasets.preview import open_doubts
from oryxnb.views.pages import macros

if TYPE_CHECKING:
    from oryxnb.notebook.datasets.panel import ImportPanel

_GRACE_SECONDS = 0.25  # a quick import goes straight to its summary
_REFRESH_SECONDS = 0.15
_NOTHING = {"text/html": "", "text/plain": ""}

_panels: dict[str, tuple[str, list[ImportPanel]]] = {}  # by cell: its last request, and what that made


def show_dataset(dataset: Dataset, preview: bool = False) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    while dataset.state == "pending" and time.monotonic() < deadline:
        time.sleep(0.01)
    is_pending, origin = dataset.state == "pending", dataset.origin()
    may_open = hasattr(get_ipython(), "kernel") and origin and origin.can_be_read
    outputs = _Outputs(with_panel=bool(may_open and (preview or is_pending or is_in_doubt(dataset))))
    outputs.show(bundle_of(dataset))

    def finish() -> None:
        for bundle in bundles_of(dataset) if is_pending else ():
            outputs.show(bundle)
        if origin and outputs.with_panel and (preview or is_in_doubt(dataset)) and dataset.state != "deleted":
            outputs.panel(keeps_in_step=True).look_at(dataset, origin)

    if is_pending:  # the kernel goes on to other cells meanwhile
        threading.Thread(target=finish, name=f"oryxnb view of {dataset.name}", daemon=True).start()
    else:
        finish()


def show_upload_button(name: str | None, options: dict[str, Any], forced: bool) -> None:
    # It tells of no upload, since an output can't be updated once its page has been reloaded.
    words = "Run this cell in a notebook for an upload button."
    outputs = _Outputs(with_panel=True)
    outputs.show({"text/html": f"<p>{words}</p>", "text/plain": words})
    outputs.panel(keeps_in_step=False).offer_upload(name, options, forced)


def is_in_doubt(dataset: Dataset) -> bool:
    """Did it fail in a way that an option may mend, or decide something that one would overrule?"""
    info, table, origin = dataset.info(), dataset.stored(), dataset.origin()
    if table and origin and table.is_whole():
        return bool(open_doubts(table.about.get("reading", {}), origin.options))
    return bool(info.get("choices") or info.get("options"))


def bundles_of(dataset: Dataset) -> Iterator[dict[str, Any]]:
    """Each different look that it has, until its import ends."""
    shown, is_pending = None, True
    while is_pending:
        is_pending = dataset.state == "pending"
        if (bundle := bundle_of(dataset)) != shown:
            yield (shown := bundle)
        time.sleep(_REFRESH_SECONDS * is_pending)


def bundle_of(dataset: Dataset) -> dict[str, Any]:
    return {"text/html": dataset._repr_html_(), "text/plain": repr(dataset)}


class _Outputs:
    def __init__(self, with_panel: bool) -> None:
        self.with_panel = with_panel
        self.shell: Any = get_ipython()
        self._mark = f"oryx-{uuid.uuid4().hex[:12]}"
        self._plain, self._live, self._is_shown = DisplayHandle(), DisplayHandle(), False
        self._made = _panels_of_this_run(self.shell)
        if with_panel:  # here, where no cell can be importing the same libraries
            load_libraries()
            load("oryxnb.notebook.datasets.panel")

    def show(self, bundle: dict[str, Any]) -> None:
        if self.with_panel:  # once its kernel has gone, a widget is only an error message
            style = macros("results").hide_dead_widget(self._mark)
            html = f'<div class="{self._mark}">{style}{bundle["text/html"]}</div>'
            bundle = {**bundle, "text/html": html}
        if self._is_shown:
            self._plain.update(bundle, raw=True)
            return
        self._plain.display(bundle, raw=True)
        self._is_shown = True
        if self.with_panel:
            self._live.display(_NOTHING, raw=True)

    def panel(self, keeps_in_step: bool) -> ImportPanel:
        from oryxnb.notebook.datasets.panel import ImportPanel

        def on_result(dataset: Dataset) -> None:
            if keeps_in_step:
                self.show(bundle_of(dataset))

        self._made.append(panel := ImportPanel(self.shell.user_ns, self._mark, on_result))
        self._live.update(panel)
        return panel


def _panels_of_this_run(shell: Any) -> list[ImportPanel]:
    """Those of the cell's earlier run are ended, so that they let go of their files."""
    request = getattr(shell, "parent_header", None) or {}
    if not (cell := request.get("metadata", {}).get("cellId")):
        return []
    run, panels = _panels.get(cell, ("", []))
    if run != request["header"]["msg_id"]:
        for panel in panels:
            panel.end()
        _panels[cell] = request["header"]["msg_id"], []
    return _panels[cell][1]
