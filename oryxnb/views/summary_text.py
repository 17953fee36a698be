"""A summary for terminals and logs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from oryxnb.views import summary_words as words

if TYPE_CHECKING:
    from oryxnb.datasets.summary import ColumnSummary, Summary

_COLUMNS_PRINTED = 60
_GROUPS_PRINTED = 12
_SPARK_WIDTH = 12
_BLOCKS = " ▁▂▃▄▅▆▇█"


def summary_text(summary: Summary) -> str:
    groups = summary.groups[:_GROUPS_PRINTED]
    rows = [["column", "type", "missing", "distinct", "", ""]]
    named = list(zip(words.group_names(groups), groups, strict=True))
    labels = words.distinct([column.label for column in summary.columns[:_COLUMNS_PRINTED]], 24)
    for position, column in enumerate(summary.columns[:_COLUMNS_PRINTED]):
        rows.append([labels[position], words.type_of(column), *_cells(column, column)])
        if column.slug not in summary.by:
            rows += [[f"  {name}", "", *_cells(g.columns[position], column)] for name, g in named]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [summary.warning] if summary.warning else []
    lines += [f"{words.heading(summary)}, {words.size(summary.memory)}"]
    if summary.by:
        sizes = "; ".join(f"{name}: {words.counted(g.rows, 'row')}" for name, g in named)
        lines.append(f"by {', '.join(summary.by)} ({sizes})")
    for row in rows if summary.columns else []:
        cells = (f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>><<", widths, strict=True))
        lines.append("  ".join(cells).rstrip())
    for left, noun in (
        (len(summary.columns) - _COLUMNS_PRINTED, "column"),
        (len(summary.groups[len(groups) :]), "group"),
    ):
        if left > 0:
            lines.append(f"... and {words.counted(left, 'more ' + noun)}")
    return "\n".join(lines + summary.notes)


def _cells(column: ColumnSummary, overall: ColumnSummary) -> list[str]:
    figures = column.figures
    if not figures.count:
        chart, detail = "", ""
    elif figures.statistics:
        chart = _spark(figures.counts)
        detail = ", ".join(" ".join(pair) for pair in words.statistics_of(column, words.speller(overall)))
    else:
        pairs = zip(words.distinct(figures.labels[:3], 20), figures.counts, strict=False)
        chart = _spark(figures.counts[:_SPARK_WIDTH])
        detail = ", ".join(f"{value} ({count:,})" for value, count in pairs)
    remark = f"[{column.remark}] " if column.remark else ""
    missing = words.share(column.missing, column.missing + figures.count)
    return [missing, f"{figures.cardinality:,}", chart, remark + detail]


def _spark(counts: list[int]) -> str:
    if not any(counts):
        return ""
    step = -(-len(counts) // _SPARK_WIDTH)
    bars = [sum(counts[at : at + step]) for at in range(0, len(counts), step)]
    return "".join(_BLOCKS[-(-8 * bar // max(bars))] for bar in bars)
