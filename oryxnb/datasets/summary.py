"""A summary as plain data: what is kept, sent over HTTP and drawn."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from oryxnb.datasets.errors import SummaryError
from oryxnb.datasets.labels import label_of
from oryxnb.errors import suggest

SUMMARY_VERSION = 2  # in the names of kept summaries: raise it when their form or their figures change
MEASURES = frozenset({"integer", "float", "duration"})  # of the simple types

_ID_NAME = re.compile(r"(^|_)(id|key|uuid|no|number|index)$")
_ENOUGH_TO_TELL = 20  # in fewer rows, values are all different by chance


@dataclass(frozen=True)
class Figures:
    count: int
    cardinality: int
    statistics: dict[str, Any] = field(default_factory=dict)  # of measures and dates
    labels: list[Any] = field(default_factory=list)  # the commonest values, or where each bar starts
    counts: list[int] = field(default_factory=list)  # how many rows each label stands for
    each: bool = True  # is each label one value, and not the start of a range?
    whole: bool = False


@dataclass(frozen=True)
class ColumnSummary:
    slug: str
    label: str
    dtype: str
    simpletype: str
    missing: int
    figures: Figures

    @property
    def olap_type(self) -> str:
        return "measure" if self.simpletype in MEASURES else "dimension"

    @property
    def remark(self) -> str | None:
        """`empty`, `constant` or `id-like`, where the column is."""
        count, cardinality = self.figures.count, self.figures.cardinality
        if not count:
            return "empty" if self.missing else None
        if count == 1:
            return None
        if cardinality == 1:
            return "constant"
        if cardinality < count or self.missing or self.simpletype not in ("string", "integer"):
            return None
        span = self.figures.statistics.get("max", 0) - self.figures.statistics.get("min", 0)
        return "id-like" if _ID_NAME.search(self.slug) or max(_ENOUGH_TO_TELL, span / 2) <= count else None

    def schema_entry(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "olap_type": self.olap_type,
            "simpletype": self.simpletype,
            "cardinality": self.figures.cardinality,
        }

    def to_dict(self) -> dict[str, Any]:
        figures = self.figures
        counts = dict(zip(figures.labels, figures.counts, strict=True))
        entry = {**self.schema_entry(), "missing": self.missing, "remark": self.remark}
        if not figures.statistics:
            return {**entry, "summary": counts}
        chart = "timeline" if self.simpletype == "datetime" else "histogram"
        return {**entry, "summary": dict(figures.statistics), chart: counts}


@dataclass(frozen=True)
class Group:
    key: list[Any]  # one value for each `by` column; None where it is missing
    rows: int
    columns: list[ColumnSummary]


@dataclass(frozen=True, repr=False)
class Summary:
    """What is in a table. It draws itself in a notebook, and prints as text."""

    rows: int
    memory: int
    columns: list[ColumnSummary]
    by: list[str] = field(default_factory=list)  # slugs
    groups: list[Group] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # of the reading of a file
    warning: str = ""  # why these figures are out of date

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        return {column.slug: column.schema_entry() for column in self.columns}

    def to_dict(self) -> dict[str, Any]:
        """`rows`, `memory`, `columns` by slug, and after `by=`, `groups` by their value."""
        result = {"rows": self.rows, "memory": self.memory, "columns": _by_slug(self.columns)}
        if self.warning:
            result["warning"] = self.warning
        if self.by:
            result["by"] = list(self.by)
            result["groups"] = {
                (group.key[0] if len(group.key) == 1 else tuple(group.key)): {
                    "rows": group.rows,
                    "columns": _by_slug(group.columns),
                }
                for group in self.groups
            }
        return result

    def __getitem__(self, names: Any) -> Summary:
        """The summary of some columns: `summary["price"]`, `summary[["a", "b"]]` or `summary[100:200]`."""
        if isinstance(names, slice):
            chosen = list(range(len(self.columns))[names])
        else:
            labels, slugs = [c.label for c in self.columns], [c.slug for c in self.columns]
            chosen = positions_of(names if isinstance(names, list) else [names], labels, slugs)
        groups = [replace(group, columns=[group.columns[at] for at in chosen]) for group in self.groups]
        return replace(self, columns=[self.columns[at] for at in chosen], groups=groups)

    def to_json(self) -> str:
        """The form in which a summary is kept."""
        return json.dumps(self, default=vars)

    @classmethod
    def from_json(cls, text: str) -> Summary:
        def columns(entries: list[dict[str, Any]]) -> list[ColumnSummary]:
            return [ColumnSummary(**{**entry, "figures": Figures(**entry["figures"])}) for entry in entries]

        kept = json.loads(text)
        groups = [Group(group["key"], group["rows"], columns(group["columns"])) for group in kept["groups"]]
        return cls(kept["rows"], kept["memory"], columns(kept["columns"]), kept["by"], groups)

    def _repr_html_(self) -> str:
        from oryxnb.views.summary import summary_html

        return summary_html(self)

    def __repr__(self) -> str:
        from oryxnb.views.summary_text import summary_text

        return summary_text(self)


def by_names(by: Any) -> list[Any]:
    return [] if by is None else by if isinstance(by, list) else [by]


def positions_of(names: list[Any], labels: list[str], slugs: list[str]) -> list[int]:
    """Find columns by label or by slug."""
    positions = {slug: at for at, slug in enumerate(slugs)}
    positions.update((label, at) for at, label in reversed(list(enumerate(labels))))
    for name in map(label_of, names):
        if name not in positions:
            raise SummaryError(f"There is no column {name!r}.{suggest(name, labels)}")
    return [positions[label_of(name)] for name in names]


def _by_slug(columns: list[ColumnSummary]) -> dict[str, dict[str, Any]]:
    return {column.slug: column.to_dict() for column in columns}
