"""Where a flow's boxes and arrows go. Graphviz sees only numbers, never a user's text."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from oryxnb.views.layout import POINTS, positions

_MARGIN = 6
BOX_HEIGHT = 52


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: list[tuple[int, int]]  # of each box, top left
    arrows: list[str]  # SVG path data


@lru_cache(maxsize=64)
def lay_out(widths: tuple[int, ...], links: tuple[tuple[int, int], ...]) -> Layout:
    dot = [
        "digraph { rankdir=LR ranksep=.33 nodesep=.2 ordering=out",
        f'node [shape=box fixedsize=true label="" height={BOX_HEIGHT / POINTS}]',
    ]
    dot += [f"{at} [width={width / POINTS}]" for at, width in enumerate(widths)]
    dot += [*(f"{source} -> {target} [arrowsize=.6]" for source, target in links), "}"]
    width, height, centres, splines = positions("\n".join(dot), _MARGIN)
    corners = [
        (round(centres[at][0] - w / 2), round(centres[at][1] - BOX_HEIGHT / 2)) for at, w in enumerate(widths)
    ]
    arrows = []
    for _, _, points in splines:
        first, *rest = (f"{x:.0f},{y:.0f}" for x, y in points)
        arrows.append(f"M{first} C{' '.join(rest)}")
    return Layout(width, height, corners, arrows)
