"""A graph as SVG: the widget, the saved picture and the export are all this one drawing.

Colours are attributes, so that any viewer shows them. The widget's style sheet overrides them by class.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

from oryxnb.views import words
from oryxnb.views.geometry import (
    LINE_HEIGHT,
    TEXT_LEFT,
    TEXT_RIGHT,
    TEXT_SIZE,
    TITLE_SIZE,
    Rectangle,
    place,
    text_width,
)
from oryxnb.views.graph import Box, Graph, State
from oryxnb.views.layout import Point

_DISC = '<circle r="8" fill="currentColor"/>'
_ON_DISC = 'fill="none" stroke="#fff" stroke-width="1.8" stroke-linecap="round" stroke-linejoin="round"'
_LINE = 'fill="none" stroke="currentColor" stroke-width="1.7" stroke-linecap="round"'
_MARKS = {
    "complete": f'{_DISC}<path d="M-3.6 .2l2.5 2.6 4.7-5.3" {_ON_DISC}/>',
    "failed": f'{_DISC}<path d="M-3-3l6 6M3-3l-6 6" {_ON_DISC}/>',
    "stale": f'{_DISC}<path d="M0-4v4.6M0 3.9v.1" {_ON_DISC}/>',
    "running": f'<circle r="7" {_LINE} opacity=".3"/><path class="ob-spin" d="M0-7a7 7 0 0 1 7 7" {_LINE}/>',
    "unfinished": f'<circle r="7" {_LINE}/><path d="M0 0V-7a7 7 0 0 1 7 7z" fill="currentColor"/>',
    "waiting": f'<circle r="7" {_LINE}/><path d="M0-3.6V0l2.6 1.7" {_LINE}/>',
    "pending": f'<circle r="7" {_LINE} stroke-dasharray="2.2 3.3"/>',
}
_HOURGLASS = (
    '<path d="M-3.5-5h7L-3.5 5h7z" fill="none" stroke="#8790a0" stroke-width="1.3" stroke-linejoin="round"/>'
)
_CARD = 'class="ob-card" rx="8" fill="#fff" stroke="currentColor"'


def icon(status: str) -> str:
    """A status's mark, to stand in a line of HTML."""
    size = 'viewBox="-9 -9 18 18" width="14" height="14"'
    return f'<svg class="ob-icon" {size} color="{words.COLOURS[status]}">{_MARKS[status]}</svg>'


def kernel_only_icon() -> str:
    return f'<svg class="ob-icon" viewBox="-7 -7 14 14" width="14" height="14">{_HOURGLASS}</svg>'


def draw(graph: Graph, states: Sequence[State]) -> str:
    geometry = place(graph)
    edges = "".join(
        _edge(ends, points, graph.labels.get(ends, "")) for ends, points in geometry.edges.items()
    )
    boxes = "".join(_box(box, at, states) for box, at in zip(graph.boxes, geometry.boxes, strict=True))
    width, height = geometry.width, geometry.height
    summary = words.tally(Counter([state.status for state in states]))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="group" aria-label="Tasks: {summary}" font-size="{TEXT_SIZE}" '
        'font-family="Helvetica, Arial, Liberation Sans, sans-serif">'
        f'<g class="ob-edges" color="#98a1b0">{edges}</g><g class="ob-boxes">{boxes}</g></svg>'
    )


def least_width(graph: Graph) -> int:
    """A page that is narrower than this scrolls the picture, whose labels could no longer be read."""
    return round(place(graph).width * 0.7)


def _edge(ends: tuple[int, int], points: list[Point], label: str) -> str:
    start, *rest = (f"{x:.1f} {y:.1f}" for x, y in points)
    (before_x, before_y), (x, y) = points[-2:]
    angle = math.degrees(math.atan2(y - before_y, x - before_x))
    return (
        f'<g data-from="{ends[0]}" data-to="{ends[1]}">'
        f'<path d="M{start}C{" ".join(rest)}" fill="none" stroke="currentColor" stroke-width="1.3"/>'
        f'<path d="M0-3.2L7 0 0 3.2z" fill="currentColor" '
        f'transform="translate({rest[-1]}) rotate({angle:.0f})"/>{_edge_label(label, points)}</g>'
    )


def _edge_label(label: str, points: list[Point]) -> str:
    if not label:
        return ""
    before, after = points[(len(points) - 1) // 2], points[len(points) // 2]
    if len(points) == 10:  # a plain curve, whose bend is its middle piece
        before, after = points[3], points[6]
    x, y = (before[0] + after[0]) / 2, (before[1] + after[1]) / 2 + 4
    return (
        f'<text class="ob-edge-label" x="{x:.1f}" y="{y:.1f}" '
        'text-anchor="middle" fill="#566072" stroke="#fff" stroke-width="4" paint-order="stroke">'
        f"<title>{escape(label)}</title>{escape(words.one_line(label, 18))}</text>"
    )


def _box(box: Box, at: Rectangle, states: Sequence[State]) -> str:
    status, caption = box.caption(states)
    first, room = box.members[0], at.width - TEXT_LEFT - TEXT_RIGHT
    label = f"{box.title}: {caption}" if box.folded else f"{words.one_line(first.id, 300)}: {status}"
    size = f'width="{at.width}" height="{at.height}"'
    stack = bar = mark = ""
    if limit := box.kernel_only(states):
        label += f"\n{words.one_line(limit)}"
        mark = f'<g class="ob-kernel-only" transform="translate({at.width - 10} 11)">{_HOURGLASS}</g>'
    if box.folded:
        stack = "".join(f'<rect {_CARD} x="{n}" y="{n}" {size} stroke-opacity=".45"/>' for n in (6, 3))
        bar = _bar(box.counts(states), at.height - 14, room)
    lines = [*box.params, caption]
    text = "".join(_line(line, 35 + LINE_HEIGHT * row, room) for row, line in enumerate(lines))
    return (
        f'<g class="ob-box" role="button" data-task="{escape(words.one_line(first.name))}" '
        f'data-status="{status}" data-count="{len(box.members)}" aria-label="{escape(label)}" '
        f'color="{words.COLOURS[status]}" transform="translate({at.x} {at.y})"><title>{escape(label)}</title>'
        f"{stack}<rect {_CARD} {size}/>"
        f'<rect class="ob-tint" rx="8" {size} fill="currentColor" opacity=".07"/>'
        f'<g transform="translate(19 {16 if box.params or box.folded else 23})">{_MARKS[status]}</g>'
        f'<text class="ob-title" x="{TEXT_LEFT}" y="20" font-size="{TITLE_SIZE}" font-weight="600" '
        f'fill="#1c2330">{escape(box.title)}</text>'
        f'<g class="ob-lines" fill="#566072">{text}</g>{bar}{mark}</g>'
    )


def _line(text: str, y: int, room: int) -> str:
    scale = room / text_width(text, TEXT_SIZE)
    smaller = f' font-size="{TEXT_SIZE * scale:.1f}"' if scale < 0.97 else ""
    return f'<text x="{TEXT_LEFT}" y="{y}"{smaller}> {escape(text)}</text>'


def _bar(counts: Mapping[str, int], y: int, width: int) -> str:
    # One failure in ten thousand must still show.
    least = sum(counts.values()) * 0.03
    shares = {status: max(counts[status], least) for status in words.COLOURS if counts[status]}
    x, parts = float(TEXT_LEFT), []
    for status, share in shares.items():
        length = width * share / sum(shares.values())
        parts.append(
            f'<rect class="ob-share" x="{x:.1f}" y="{y}" width="{length - 1:.1f}" height="5" rx="2" '
            f'fill="{words.COLOURS[status]}"/>'
        )
        x += length
    return "".join(parts)
