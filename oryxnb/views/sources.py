"""A graph as source text for other tools: DOT and Mermaid."""

from __future__ import annotations

import re
from collections.abc import Sequence

from oryxnb.views import words
from oryxnb.views.geometry import runs_down
from oryxnb.views.graph import Box, Graph, State

Labels = Sequence[tuple[str, list[str]]]  # each box's status, and its lines of text
Edges = Sequence[tuple[int, int]]


def dot(graph: Graph, states: Sequence[State]) -> str:
    return dot_of([_label(box, states) for box in graph.boxes], graph.edges, runs_down(graph))


def mermaid(graph: Graph, states: Sequence[State]) -> str:
    return mermaid_of([_label(box, states) for box in graph.boxes], graph.edges, runs_down(graph))


def dot_of(labels: Labels, edges: Edges, down: bool = False) -> str:
    from graphviz import Digraph, escape, nohtml

    source = Digraph(
        graph_attr={"rankdir": "TB" if down else "LR"},
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": "Helvetica", "margin": "0.25,0.1"},
        edge_attr={"color": "#98a1b0"},
    )
    for at, (status, lines) in enumerate(labels):
        # Graphviz reads entities in plain labels too.
        label = r"\n".join(escape(line.replace("&", "&amp;")) for line in lines)
        source.node(f"n{at}", nohtml(label), color=words.COLOURS[status], fillcolor=_tint(status))
    source.edges((f"n{start}", f"n{end}") for start, end in edges)
    return str(source.source)


def mermaid_of(labels: Labels, edges: Edges, down: bool = False) -> str:
    rows = []
    for at, (status, lines) in enumerate(labels):
        label = "<br>".join(re.sub(r"[^\w ,.=×·…✓▶✕○!-]|\b_|_\b", _entity, line) for line in lines)
        rows.append(f'n{at}("{label}"):::{status}')
    rows += [f"n{start} --> n{end}" for start, end in edges]
    for status, colour in words.COLOURS.items():
        rows.append(f"classDef {status} fill:{_tint(status)},stroke:{colour},color:#1c2330")
    return f"flowchart {'TB' if down else 'LR'}\n" + "".join(f"    {row}\n" for row in rows)


def _label(box: Box, states: Sequence[State]) -> tuple[str, list[str]]:
    status, caption = box.caption(states)
    return status, [f"{words.MARKS[status]} {box.title}", *box.params, caption]


def _entity(match: re.Match[str]) -> str:
    return f"#{ord(match[0])};"


def _tint(status: str) -> str:
    return "#" + bytes(255 - (255 - part) // 8 for part in bytes.fromhex(words.COLOURS[status][1:])).hex()
