"""Where a graph's boxes and edges go. Graphviz sees only sizes, so a shape is laid out once."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from unicodedata import east_asian_width

from oryxnb.views.graph import Box, Graph
from oryxnb.views.layout import POINTS, Point, positions

TITLE_SIZE, TEXT_SIZE, LINE_HEIGHT = 13, 11, 15
TEXT_LEFT, TEXT_RIGHT = 36, 10
_MARGIN, _ARROW = 14, 8
_MANY_EDGES = 200
_WIDEST = 1400  # that can still be read when it is shrunk to a notebook's width


class Rectangle(NamedTuple):
    x: float
    y: float
    width: int
    height: int


@dataclass(frozen=True)
class Geometry:
    width: int
    height: int
    boxes: list[Rectangle]
    edges: dict[tuple[int, int], list[Point]]  # the control points of a cubic spline


def text_width(text: str, size: int) -> float:
    """A little more than Helvetica needs."""

    def ems(letter: str) -> float:
        if letter in "iljtfr.,:;'!| ":
            return 0.32
        if letter in "mwMW@%…" or east_asian_width(letter) in "WF":
            return 1.0
        return 0.72 if letter.isupper() else 0.58

    return size * sum(map(ems, text))


def place(graph: Graph) -> Geometry:
    sizes, edges, down = tuple(map(_size, graph.boxes)), tuple(graph.edges), runs_down(graph)
    usual = _lay_out(sizes, edges, down, bool(graph.labels))
    if graph.labels and not down and usual.width > _WIDEST:  # a page has more room down than across
        return min(usual, _lay_out(sizes, edges, True, True), key=lambda each: each.width)
    return usual


def runs_down(graph: Graph) -> bool:
    """Whether top to bottom suits a notebook better than left to right. Opening a fold does not turn it."""
    depths = [0] * len(graph.boxes)
    for source, reader in graph.edges:
        if source < reader:
            depths[reader] = max(depths[reader], depths[source] + 1)
    names = [box.members[0].name if box.revealed or box.folded else box.key for box in graph.boxes]
    ranks = Counter(depth for depth, _ in set(zip(depths, names, strict=True)))
    return len(ranks) > (2 if graph.labels else 5) and max(ranks.values()) <= 4


def _size(box: Box) -> tuple[int, int]:
    bold_title = text_width(box.title, TITLE_SIZE) * 1.08
    least = 156 if box.folded else 128  # room for whatever the last line comes to say
    text = max(least, bold_title, *(text_width(line, TEXT_SIZE) for line in box.params))
    return round(TEXT_LEFT + text + TEXT_RIGHT), 46 + LINE_HEIGHT * len(box.params) + 12 * box.folded


@lru_cache(maxsize=64)
def _lay_out(
    sizes: tuple[tuple[int, int], ...], edges: tuple[tuple[int, int], ...], down: bool, roomy: bool
) -> Geometry:
    width, height, centres, found = positions(_source(sizes, edges, down, roomy), _MARGIN)
    boxes = [
        Rectangle(round(centres[at][0] - wide / 2), round(centres[at][1] - high / 2), wide, high)
        for at, (wide, high) in enumerate(sizes)
    ]
    splines = {(source, reader): points for source, reader, points in found}
    splines |= _neighbourly_curves(boxes, edges, down)
    return Geometry(width, height, boxes, splines)


def _neighbourly_curves(
    boxes: list[Rectangle], edges: tuple[tuple[int, int], ...], down: bool
) -> dict[tuple[int, int], list[Point]]:
    """Plain curves for edges from one rank to the next, which Graphviz tangles where many meet."""
    if down:
        boxes = [Rectangle(box.y, box.x, box.height, box.width) for box in boxes]
    ranks: list[list[float]] = []  # where each begins and ends
    rank_of = {}
    for at in sorted(range(len(boxes)), key=lambda at: boxes[at].x):
        if not ranks or boxes[at].x > ranks[-1][1]:
            ranks.append([boxes[at].x, boxes[at].x])
        ranks[-1][1], rank_of[at] = max(ranks[-1][1], boxes[at].x + boxes[at].width), len(ranks) - 1
    curves = {}
    for source, reader in edges:
        if rank_of[reader] == rank_of[source] + 1:
            tail, head = boxes[source], boxes[reader]
            high, low = tail.y + tail.height / 2, head.y + head.height / 2
            leave, arrive = ranks[rank_of[source]][1], ranks[rank_of[reader]][0] - _ARROW - 1
            start, middle, end = (tail.x + tail.width, high), (leave + arrive) / 2, (head.x - _ARROW, low)
            bend = [(leave, high), (middle, high), (middle, low), (arrive, low)]
            points = [start, start, bend[0], *bend, bend[-1], bend[-1], end]
            curves[source, reader] = [(y, x) if down else (x, y) for x, y in points]
    return curves


def _source(
    sizes: tuple[tuple[int, int], ...], edges: tuple[tuple[int, int], ...], down: bool, roomy: bool
) -> str:
    lines = [
        "rankdir=TB nodesep=0.25 ranksep=0.42" if down else "rankdir=LR nodesep=0.2 ranksep=0.7",
        'node [shape=box fixedsize=true label=""]',
        f"edge [arrowsize=0.6 {'tailport=s headport=n' if down else 'tailport=e headport=w'}]",
    ]
    if roomy:  # for the edges' labels
        lines.append(f"ranksep={0.5 if down else 1.2}")
    if len(edges) > _MANY_EDGES:  # the search for fewer crossings would take seconds
        lines.append("mclimit=0.1 nslimit=0.5 nslimit1=2 remincross=false")
    for at, (wide, high) in enumerate(sizes):
        lines.append(f"{at} [width={wide / POINTS:.3f} height={high / POINTS:.3f}]")
    lines += [f"{source} -> {reader}" for source, reader in edges]
    return "digraph {\n" + "\n".join(lines) + "\n}"
