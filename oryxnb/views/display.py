"""A plan as a cell's output that needs no widget, no kernel and no script."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from oryxnb.views import words
from oryxnb.views.graph import Graph, State, fold, for_saving, set_aside_in, states_of
from oryxnb.views.pages import macros
from oryxnb.views.picture import draw, least_width
from oryxnb.workflow import waits

if TYPE_CHECKING:
    from oryxnb.workflow import Workflow

_MOST_LINES = 60


@waits.showing("Drawing the graph")
def workflow_bundle(flow: Workflow) -> dict[str, str]:
    if flow.default_task is None:
        return {"text/plain": repr(flow)}
    plan = flow.plan()
    return picture_bundle(fold(plan), states_of(plan))


def picture_bundle(
    graph: Graph, states: Sequence[State], mark: str = "", caption: str = ""
) -> dict[str, str]:
    """`mark` is a CSS class, by which a live widget hides the picture that stands in for it."""
    states = for_saving(states)
    counts = Counter([state.status for state in states])
    lines, limits = [], []
    for box in graph.boxes[:_MOST_LINES]:
        status, figures = box.caption(states)
        name = " ".join([box.title, *box.params])
        lines.append(f"{words.MARKS[status]} {name}: {figures if box.folded else status}")
        if limit := box.kernel_only(states):
            lines[-1] += " (kernel-only)"
            limits.append(f"{name}: {limit}")
    if set_aside := set_aside_in(states):
        lines.append(set_aside)
        caption = f"{set_aside}. {caption}"
    # An <img>, since a notebook that is not trusted drops an inline <svg>.
    source = words.data_url(draw(graph, states).encode(), "image/svg+xml")
    html = macros("results").still(
        source, least_width(graph), f"Task graph. {'; '.join(lines)}", counts, limits, mark, caption
    )
    return {"text/html": str(html), "text/plain": "\n".join([*lines, words.tally(counts)])}


def status_table(rows: Sequence[Any], most: int = _MOST_LINES) -> Markup:
    """`rows` are those of `Workflow.status`. If they are too many, those that need attention are kept."""
    kept = sorted(sorted(range(len(rows)), key=lambda at: words.URGENCY[rows[at][2]])[:most])
    counts = Counter([row[2] for row in rows])
    values = Counter(key[:2] for key in {(row[0], *pair) for row in rows for pair in row[1].items()})
    # A long list is cut short, so what tells a task from its siblings comes first.
    shown = [
        (task, dict(sorted(params.items(), key=lambda pair: values[task, pair[0]] < 2)), *rest)
        for task, params, *rest in (rows[at] for at in kept)
    ]
    return Markup(macros("results").status(shown, counts, len(rows) - len(kept)))
