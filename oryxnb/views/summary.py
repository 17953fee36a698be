"""A summary as HTML and SVG, with no script."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from html import escape
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from oryxnb.views import summary_words as words

if TYPE_CHECKING:
    from oryxnb.datasets.summary import ColumnSummary, Figures, Summary

COLUMNS_DRAWN = 100
GROUPS_DRAWN = 12
_VALUES_DRAWN = 4
_RANKS_DRAWN = 20
_FEWEST_SLOTS = 6  # fewer bars stand in the middle, and don't swell to fill the chart
_NAMES_LISTED = 8
_CHART_HEIGHT = 40
_MOST_TOOLTIPS = 41  # in one chart: they are most of the page's size


@dataclass(frozen=True)
class Value:
    text: str
    tooltip: str
    count: str
    share: str
    bar: int  # per cent


@dataclass(frozen=True)
class Cell:
    """What is drawn for one column of the table, or of one group."""

    count: str
    missing: str  # empty if nothing is
    distinct: str
    chart: Markup | None = None
    axis: list[str] = field(default_factory=list)
    statistics: list[tuple[str, str]] = field(default_factory=list)
    commonest: list[Value] = field(default_factory=list)
    others: str = ""


def summary_html(summary: Summary, code: str = "") -> str:
    """`code` gives this summary, where the line that drew it does not."""
    largest = sorted(range(len(summary.groups)), key=lambda at: -summary.groups[at].rows)[:GROUPS_DRAWN]
    groups = [summary.groups[at] for at in sorted(largest)]
    shown = [(at, column) for at, column in enumerate(summary.columns) if column.slug not in summary.by]
    labels = words.distinct([column.label for _, column in shown[:COLUMNS_DRAWN]])
    rows = []
    for label, (position, column) in zip(labels, shown, strict=False):
        parts = [group.columns[position] for group in groups] or [column]
        rows.append((label, column, [_cell(part, column, detailed=not groups) for part in parts]))
    return render(
        "summary.html",
        summary=summary,
        groups=groups,
        other_groups=[group for at, group in enumerate(summary.groups) if at not in largest],
        is_tied=len({group.rows for group in summary.groups}) == 1,
        code=code,
        rows=rows,
        remarks=_remarks(summary),
        columns_left=len(shown) - len(rows),
        next_column=shown[len(rows)][0] if len(shown) > len(rows) else 0,
        page=COLUMNS_DRAWN,
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    loader = PackageLoader("oryxnb.views", "summary_templates")
    environment = Environment(
        loader=loader,
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style = re.sub(r"/\*.*?\*/|\n\s*", "", loader.get_source(environment, "summary.css")[0], flags=re.S)
    style = re.sub(r"(?<=[;:,{]) | (?=[{}])", "", style)
    environment.globals.update(words=words, style=Markup(style))
    return environment


def _remarks(summary: Summary) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for column in summary.columns:
        if remark := column.remark:
            found.setdefault(remark, []).append(column.label)
    return {
        remark: ", ".join(words.distinct(labels[:_NAMES_LISTED], 24))
        + (f" and {len(labels) - _NAMES_LISTED:,} more" if len(labels) > _NAMES_LISTED else "")
        for remark, labels in found.items()
    }


def _cell(column: ColumnSummary, overall: ColumnSummary, detailed: bool) -> Cell:
    figures = column.figures
    missing = words.share(column.missing, column.missing + figures.count) if column.missing else ""
    counts = f"{figures.count:,}", missing, f"{figures.cardinality:,}"
    if not figures.count:
        return Cell(*counts)
    if figures.statistics:
        spell = words.speller(overall)
        statistics = words.statistics_of(column, spell)
        if not figures.counts:  # every value is infinite
            return Cell(*counts, statistics=statistics)
        span = overall.figures.statistics
        ends = [spell(span["min"]), spell(span["max"])]
        if column.simpletype == "datetime":
            ends = [figures.labels[0], figures.labels[-1]]
        if len(figures.counts) < _FEWEST_SLOTS:
            ends = [" to ".join(dict.fromkeys(ends))]
        return Cell(*counts, _chart(figures, spell if detailed else None), ends, statistics)
    drawn = _VALUES_DRAWN + (figures.cardinality == _VALUES_DRAWN + 1)
    texts = words.distinct(figures.labels[:drawn], 36 if detailed else 18)  # what fits, so CSS cuts no more
    commonest = [
        Value(
            text,
            words.tooltip(value),
            f"{count:,}",
            words.share(count, figures.count),
            100 * count // figures.count,
        )
        for text, value, count in zip(texts, figures.labels, figures.counts, strict=False)
    ]
    others = ""
    if figures.cardinality > drawn:
        rest = words.share(figures.count - sum(figures.counts[:drawn]), figures.count)
        others = f"{words.counted(figures.cardinality - drawn, 'other')}, {rest}"
    ranked = figures.labels[:_RANKS_DRAWN]
    tips = dict(zip(ranked, words.distinct(ranked, 16), strict=True))
    ranks = _chart(figures, tips.__getitem__, most=_RANKS_DRAWN) if detailed else None
    axis = [f"the {_RANKS_DRAWN} commonest" if figures.cardinality > _RANKS_DRAWN else "commonest first"]
    return Cell(*counts, ranks, axis, commonest=commonest, others=others)


def _chart(figures: Figures, spell: Callable[[Any], str] | None, most: int | None = None) -> Markup:
    """A bar for each count, with a tooltip if there is a way to `spell` its label."""
    counts = figures.counts[:most]
    scale = _CHART_HEIGHT / (max(counts) or 1)
    heights = {at: round(count * scale) or 1 for at, count in enumerate(counts) if count}  # rare is not none
    slots = max(len(counts), _FEWEST_SLOTS)
    left = (len(counts) - slots - 1) / 2  # each bar is a thick line, with its middle on a whole number
    if spell:
        lead = "" if figures.each else "from "
        tips = {at: escape(spell(figures.labels[at])) for at in heights if len(counts) <= _MOST_TOOLTIPS}
        bars = "".join(
            f'<path d="M{at} 0V-{height}"'
            + (f"><title>{lead}{tips[at]}: {counts[at]:,}</title></path>" if tips else "/>")
            for at, height in heights.items()
        )
    else:  # each bar starts from a step up and to the right of the foot of the one before
        steps = "".join(f"m{at - before}-{heights[at]}V0" for before, at in pairwise([0, *heights]))
        bars = f'<path d="M0 0{steps}"/>'
    box = f"{left:g} {-_CHART_HEIGHT} {slots} {_CHART_HEIGHT}"
    return Markup(f'<svg viewBox="{box}" preserveAspectRatio="none">{bars}</svg>')
