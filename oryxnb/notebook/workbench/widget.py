"""The browser's half of the workbench. Each trait is one region, drawn by the kernel."""

from __future__ import annotations

from typing import Any

import ipywidgets
import traitlets

from oryxnb.notebook.saved import WidgetWithPicture, static
from oryxnb.views.pages import shared_style


class GraphWidget(WidgetWithPicture):
    _esm = static("shared.js", "viewport.js", "graph.js", "workbench.js")
    _css = shared_style() + static("workbench.css")

    scene: Any = traitlets.Dict().tag(sync=True)  # svg, keys, legend
    highlight: Any = traitlets.Dict().tag(sync=True)  # selected, upstream, downstream: positions of boxes
    found: Any = traitlets.Dict().tag(sync=True)  # html, boxes
    activity: Any = traitlets.Dict().tag(sync=True)  # text, share, can, and what Run would run
    notice = traitlets.Unicode().tag(sync=True)
    panel = traitlets.Unicode().tag(sync=True)
    sought = traitlets.Int().tag(sync=True)  # goes up when the selection should be brought into view
    workers = traitlets.Int(1).tag(sync=True)


class Frame(ipywidgets.VBox):  # type: ignore[misc]
    """The parameters, the graph and Jupyter's own display of a value, in one border."""

    def __repr__(self) -> str:
        return "Run this cell to use the graph."  # all that is left of it in a notebook that is not trusted
