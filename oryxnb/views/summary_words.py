"""How a summary's figures are spelled, in HTML and in text alike."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from typing import TYPE_CHECKING, Any

from oryxnb.units import spell_bytes as size
from oryxnb.views.words import counted, one_line

if TYPE_CHECKING:
    from oryxnb.datasets.summary import ColumnSummary, Group, Summary

__all__ = [
    "counted",
    "distinct",
    "group_names",
    "heading",
    "share",
    "short",
    "size",
    "speller",
    "statistics_of",
    "tooltip",
    "type_of",
]

_UNGROUPED_NAME = re.compile(r"(^|_)(years?|yr|id|zip|code)($|_)")
_WRITTEN_IN_FULL = 9  # characters
_LONGEST_TOOLTIP = 120
_YEARS = (1800, 2200)
_DURATION_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6))
_STATISTIC_NAMES = {"50%": "median"}


def heading(summary: Summary) -> str:
    return f"{counted(summary.rows, 'row')} × {counted(len(summary.columns), 'column')}"


def type_of(column: ColumnSummary) -> str:
    """As pandas and Polars spell them, categories are no plain text."""
    is_category = column.dtype.startswith(("category", "Categorical", "Enum"))
    return "category" if is_category else column.simpletype


def share(part: int, whole: int) -> str:
    """Only none is 0% and only all is 100%."""
    if part in (0, whole):
        return "100%" if part else "0%"
    percent = 100 * part / whole
    return "<0.1%" if percent < 0.1 else ">99.9%" if percent > 99.9 else f"{percent:.1f}%"


def short(value: Any, width: int = 40) -> str:
    """A cell or a label on one line, with control characters made visible."""
    text = one_line(str(value), width)
    return text if text.strip() else f"“{text}”"


def distinct(values: Sequence[Any], width: int = 40) -> list[str]:
    """Each as `short` has it, except that different values never look alike."""
    texts = list(map(str, values))
    shown = {text: short(text, width) for text in texts}
    for before, after in pairwise(sorted(shown)):
        if short(before, width) == short(after, width):  # show where they part
            start = next(at for at, pair in enumerate(zip_longest(before, after)) if len(set(pair)) > 1)
            start -= width // 4
            for text in before, after:
                tail = text[max(width // 3, min(start, len(text) - (width - width // 3 - 1))) :]
                head = text[: max(0, min(width // 3, width - 1 - len(tail)))]
                shown[text] = short(f"{head}…{tail}", width)
    uses = Counter[str]()
    for text, form in shown.items():
        uses[form] += 1
        shown[text] = form if uses[form] == 1 else f"{form} ({uses[form]})"
    return [shown[text] for text in texts]


def tooltip(value: Any) -> str:
    return one_line(str(value), _LONGEST_TOOLTIP)


def group_names(groups: Sequence[Group], width: int = 24) -> list[str]:
    keys = [["(missing)" if value is None else value for value in group.key] for group in groups]
    parts = [distinct(values, width) for values in zip(*keys, strict=True)]
    return [", ".join(names) for names in zip(*parts, strict=True)]


def speller(column: ColumnSummary) -> Callable[[Any], str]:
    """How to write the values of a measure or a date."""
    statistics = column.figures.statistics
    if column.simpletype == "datetime":
        return _moment
    if column.simpletype == "duration":
        return _duration
    low, high = statistics["min"], statistics["max"]
    is_name = _YEARS[0] <= low <= high <= _YEARS[1] or _UNGROUPED_NAME.search(column.slug)
    mark = "" if column.figures.whole and (is_name or column.remark == "id-like") else ","
    # Values that lie close together, such as latitudes, need more digits to be told apart.
    spread = max(-low, high) / (high - low) if math.isfinite(high - low) and high > low else 1
    digits = min(15, 4 + max(0, int(math.log10(spread))))
    return lambda value: _number(value, mark, digits)


def statistics_of(column: ColumnSummary, spell: Callable[[Any], str]) -> list[tuple[str, str]]:
    figures = column.figures.statistics
    return [(_STATISTIC_NAMES.get(name, name), spell(figures[name])) for name in figures if name != "count"]


def _number(value: float, mark: str, digits: int) -> str:
    if isinstance(value, int):
        return f"{value:{mark}}"
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if len(repr(value)) <= _WRITTEN_IN_FULL and value % 1:  # such as a price, which rounding would falsify
        return f"{value:{mark}}"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:{mark}.{int(value % 1 > 0 and abs(value) < 1e4)}f}"
    return f"{value + 0.0:{mark}.{digits}g}"


def _moment(iso: str) -> str:
    text = re.sub(r"(T\d\d:\d\d):00(?!\.)", r"\1", iso).removesuffix("T00:00")
    return text.replace("T", " ").replace("+00:00", " UTC")


def _duration(seconds: float) -> str:
    if math.isnan(seconds):
        return "–"
    unit, length = next((pair for pair in _DURATION_UNITS if abs(seconds) >= pair[1]), ("s", 1))
    return f"{_number(seconds / length, ',', 3)} {unit}"
