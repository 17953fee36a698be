"""The panel under the graph for an ordinary cell: Data, Why and Code."""

from __future__ import annotations

from typing import Any

from markupsafe import Markup

from oryxnb.basics import is_array, is_frame_or_series
from oryxnb.cells.cell import Cell
from oryxnb.cells.following import DELETED
from oryxnb.cells.standing import Standing
from oryxnb.fingerprint import secrets
from oryxnb.notebook.workbench.source import coloured
from oryxnb.views import words
from oryxnb.views.cell_graph import key_of, variables_of
from oryxnb.views.pages import macros

TABS = ("Data", "Why", "Code")
_MOST_VARIABLES = 20


def panel(standing: Standing, cell: Cell, state: tuple[str, str], tab: str) -> str:
    parts, tab = macros("cells"), tab if tab in TABS else TABS[0]
    if tab == "Data":
        names = variables_of(cell, standing.notebook.namespace)[:_MOST_VARIABLES]
        body = parts.variables([_variable(standing, cell, name) for name in names], state[0] == "complete")
    elif tab == "Why":
        cache = "It was restored from the cache." if cell.was_restored else ""
        cache = f"Not cached: {cell.not_cached}." if cell.not_cached else cache
        inputs = [
            (", ".join(names), each.label, key_of(each)) for each, names in standing.inputs(cell).items()
        ]
        body = parts.why(*state, cache, inputs)
    else:
        body = parts.code(coloured(cell.source))
    id, took = cell.id if cell.has_id else None, words.duration(cell.seconds)
    return str(parts.cell(cell.label, id, cell.number, state[0], took, TABS, tab, body))


def _variable(standing: Standing, cell: Cell, name: str) -> tuple[str, str, Markup | str]:
    held = standing.notebook.holding(name)
    if cell.writes[name] == DELETED:
        return name, "deleted here", ""
    if held is None or held.version != cell.writes[name]:
        later = f" by {held.writer.name}" if held and held.writer else ""
        return name, f"has been changed since{later}", ""
    value = standing.notebook.namespace[name]
    return name, _about(name, value), _summary(value)


def _about(name: str, value: Any) -> str:
    """No text is quoted, since any of it may be a secret."""
    kind = type(value).__name__
    if (shown := secrets.quotable(name, value)) is not None:
        return f"= {shown}"
    if is_array(value):
        return f"{' × '.join(f'{size:,}' for size in value.shape)} array of {value.dtype}"
    if type(value) in (list, tuple, dict, set, str):
        return f"{kind} of {words.counted(len(value), 'character' if kind == 'str' else 'item')}"
    return kind


def _summary(value: Any) -> Markup | str:
    from oryxnb.datasets import summarize

    if not is_frame_or_series(value):
        return ""
    try:
        return Markup(summarize(value.to_frame() if value.ndim == 1 else value)._repr_html_())
    except Exception as error:  # a frame may hold anything
        return f"It can't be summarised: {type(error).__name__}."
