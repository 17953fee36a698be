"""The browser's half of the workbench. Each trait is one region, drawn by the kernel."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets

from oryxnb.views.pages import shared_style


def _static(*names: str) -> str:
    return "\n".join(files("oryxnb.notebook").joinpath("static", name).read_text("utf-8") for name in names)


class GraphWidget(anywidget.AnyWidget):
    _esm = _static("viewport.js", "graph.js", "workbench.js")
    _css = shared_style() + _static("workbench.css")

    scene: Any = traitlets.Dict().tag(sync=True)  # svg, keys, legend
    highlight: Any = traitlets.Dict().tag(sync=True)  # selected, upstream, downstream: positions of boxes
    found: Any = traitlets.Dict().tag(sync=True)  # html, boxes
    activity: Any = traitlets.Dict().tag(sync=True)  # text, share, can
    notice = traitlets.Unicode().tag(sync=True)
    panel = traitlets.Unicode().tag(sync=True)
    sought = traitlets.Int().tag(sync=True)  # goes up when the selection should be brought into view
    workers = traitlets.Int(1).tag(sync=True)
    still = traitlets.Unicode().tag(sync=True)  # the CSS class of the picture that stands in for the widget


class Frame(ipywidgets.VBox):  # type: ignore[misc]
    """The parameters, the graph and Jupyter's own display of a value, in one border."""

    def __repr__(self) -> str:
        return "Run this cell to use the graph."  # all that is left of it in a notebook that is not trusted
