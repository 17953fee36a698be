"""Where a flow's boxes and arrows go. Graphviz sees only numbers, never a user's text."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

from oryxnb.views.layout import render

_POINTS = 72  # to an inch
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
        f'node [shape=box fixedsize=true label="" height={BOX_HEIGHT / _POINTS}]',
    ]
    dot += [f"{at} [width={width / _POINTS}]" for at, width in enumerate(widths)]
    dot += [*(f"{source} -> {target} [arrowsize=.6]" for source, target in links), "}"]
    lines = [line.split() for line in render("\n".join(dot), "plain").replace("\\\n", "").splitlines()]
    width, height = (float(size) * _POINTS for size in lines[0][2:4])

    def point(x: str, y: str) -> tuple[float, float]:
        return float(x) * _POINTS + _MARGIN, height - float(y) * _POINTS + _MARGIN

    centres = {int(line[1]): point(*line[2:4]) for line in lines if line[0] == "node"}
    corners = [
        (round(centres[at][0] - w / 2), round(centres[at][1] - BOX_HEIGHT / 2)) for at, w in enumerate(widths)
    ]
    arrows = []
    for line in lines:
        if line[0] == "edge":
            numbers = line[4 : 4 + 2 * int(line[3])]
            first, *rest = (
                "{:.0f},{:.0f}".format(*point(x, y)) for x, y in zip(numbers[::2], numbers[1::2], strict=True)
            )
            arrows.append(f"M{first} C{' '.join(rest)}")
    return Layout(round(width) + 2 * _MARGIN, round(height) + 2 * _MARGIN, corners, arrows)
