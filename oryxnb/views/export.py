"""A graph as a file: SVG, DOT, Mermaid, or one HTML report with the summaries."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from markupsafe import Markup

from oryxnb.basics import encodable
from oryxnb.errors import OryxError
from oryxnb.views import sources, words
from oryxnb.views.display import status_table
from oryxnb.views.graph import Graph, fold, for_saving, states_of
from oryxnb.views.outputs import Output
from oryxnb.views.pages import macros
from oryxnb.views.picture import draw, least_width

if TYPE_CHECKING:
    from oryxnb.engine.graph import Node
    from oryxnb.engine.plan import Plan
    from oryxnb.operators import Flow
    from oryxnb.workflow import Workflow

_DRAWINGS = {".svg": draw, ".dot": sources.dot, ".mmd": sources.mermaid}
_MOST_SECTIONS = 100
_MOST_ROWS = 500


def export(flow: Workflow, path: str | os.PathLike[str]) -> Path:
    return _write(path, lambda suffix: exported(plan := flow.plan(), fold(plan), suffix))


def export_flow(flow: Flow, path: str | os.PathLike[str]) -> Path:
    """The same for an operator flow."""
    from oryxnb.views.operators import flow_file

    return _write(path, lambda suffix: flow_file(flow, suffix))


def _write(path: str | os.PathLike[str], text_for: Callable[[str], str]) -> Path:
    file = Path(path).expanduser()
    if file.suffix.lower() not in (*_DRAWINGS, ".html"):
        raise OryxError(
            f"A graph can't be exported as {file.name!r}. End the name in .svg, .dot, .mmd or .html."
        )
    text = text_for(file.suffix.lower())
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.partial")  # a full disk must not cut the earlier file
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(file.resolve())
    finally:
        draft.unlink(missing_ok=True)
    return file


def exported(plan: Plan, graph: Graph, suffix: str) -> str:
    text = (
        _report(plan, graph) if suffix == ".html" else _DRAWINGS[suffix](graph, for_saving(states_of(plan)))
    )
    return encodable(text)


def _report(plan: Plan, graph: Graph) -> str:
    """Only current outputs are shown, and the final tasks come first."""
    ran = [
        node for node in reversed(plan.nodes) if node.status in ("complete", "failed") and node.spec.format
    ]
    sections = (
        (node, {name: Output(target) for name, target in plan.targets(node).items() if target.exists()})
        for node in sorted(ran, key=lambda node: node.status != "failed")[:_MOST_SECTIONS]
        if node.last
    )
    title = words.listing(list(dict.fromkeys(root.name for root in plan.roots)))
    states = for_saving(states_of(plan))
    rows = [
        (node.name, node.params, state.status, node.reason, *state[1:3])
        for node, state in zip(plan.nodes, states, strict=True)
    ]
    picture, table = Markup(draw(graph, states)), status_table(rows, _MOST_ROWS)
    left_out = max(0, len(ran) - _MOST_SECTIONS)
    script = _plotly_script(ran)
    return str(
        macros("report").report(
            title, time.time(), picture, least_width(graph), table, sections, left_out, script
        )
    )


def _plotly_script(nodes: list[Node]) -> Markup:
    """Plotly has no picture without a browser, so a report with one of its charts holds its script, once."""
    if not any("plotly" in node.last.notes.get("modules", ()) for node in nodes if node.last):
        return Markup()
    from plotly.offline import get_plotlyjs

    return Markup(get_plotlyjs())
