"""A task's history, and what changed in its output between two versions."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import Any

from oryxnb.engine.graph import MADE_UP, Node
from oryxnb.engine.plan import Plan
from oryxnb.errors import OryxError
from oryxnb.fingerprint.values import digest_value
from oryxnb.store import RunRecord
from oryxnb.store.formats import is_frame
from oryxnb.tasks.loading import Outputs
from oryxnb.workflow.origins import Origins
from oryxnb.workflow.results import Drawn


def _numbered(records: dict[int, RunRecord], node: Node, number: int) -> RunRecord:
    if number not in records:
        has = f"the versions {', '.join(map(str, list(records)[-12:]))}" if records else "no version yet"
        lack = (
            f"gc has removed version {number}"
            if 1 <= number < max(records, default=0)
            else f"no version {number}"
        )
        raise OryxError(f"{node.id} has {has}, and {lack}. See flow.history().")
    return records[number]


def outputs_of(plan: Plan, node: Node, version: int) -> Outputs:
    record = _numbered(plan.cache.database.versions(node.key), node, version)
    return plan.outputs(node, lambda _: record)


def _is_current(record: RunRecord, node: Node) -> bool:
    return node.result is not None and node.result.created_ns == record.created_ns


def history(plan: Plan, nodes: list[Node], families: Iterable[str] = ()) -> Any:
    """Of these nodes, and then of the other stored tasks of these families."""
    import pandas as pd

    rows, origins = [], Origins(plan, nodes)
    stored = [
        key
        for family in families
        for key in plan.cache.database.tasks_of(family)
        if not key.endswith(MADE_UP)
    ]
    by_key = {node.key: node for node in nodes}
    for key in dict.fromkeys([*by_key, *stored]):
        node, records = by_key.get(key), plan.cache.database.versions(key)
        for before, (number, record) in zip([None, *records.values()], records.items(), strict=False):
            made = datetime.datetime.fromtimestamp(int(record.created))
            change = origins.name(before, record)
            rows.append(
                (
                    node.id if node else key,
                    number,
                    made,
                    record.by,
                    record.seconds,
                    record.rows,
                    record.size,
                    change,
                    bool(node and _is_current(record, node)),
                )
            )
    columns = ["task", "version", "created", "by", "seconds", "rows", "bytes", "changed", "current"]
    return pd.DataFrame(rows, columns=columns).astype({"rows": "Int64"})


class Change:
    """How one output differs between two versions."""

    def __init__(self, name: str, old: Any, new: Any) -> None:
        self.name, self.same = name, digest_value(old) == digest_value(new)
        self.rows: tuple[int, int] | None = None
        self.added: list[str] = []
        self.removed: list[str] = []
        self.statistics: list[tuple[str, str, Any, Any]] = []  # column, statistic, before, after
        self.text = ""
        if is_frame(old) and is_frame(new):
            self._compare_frames(old, new)
        elif not self.same:
            import difflib
            import pprint

            lines = [
                (v if isinstance(v, str) else pprint.pformat(v, sort_dicts=False)).splitlines()[:2000]
                for v in (old, new)
            ]
            self.text = "\n".join(list(difflib.unified_diff(lines[0], lines[1], lineterm=""))[2:200])

    def _compare_frames(self, old: Any, new: Any) -> None:
        self.rows = (len(old), len(new))
        before, after = ({str(label): column for label, column in frame.items()} for frame in (old, new))
        self.added = [label for label in after if label not in before]
        self.removed = [label for label in before if label not in after]
        for label in after:
            if label in before and not before[label].equals(after[label]):
                then, now = _statistics(before[label]), _statistics(after[label])
                changed = [
                    (label, name, then.get(name), value)
                    for name, value in now.items()
                    if repr(then.get(name)) != repr(value)
                ]
                self.statistics += changed or [(label, "values", "", "changed")]

    def __str__(self) -> str:
        if self.same:
            return "the same output"
        lines = (
            [f"rows: {self.rows[0]:,} -> {self.rows[1]:,}"]
            if self.rows
            else [self.text or "the value changed"]
        )
        lines += [
            f"columns {word}: {', '.join(names)}"
            for word, names in (("added", self.added), ("removed", self.removed))
            if names
        ]
        return "\n".join(
            lines
            + [
                f"{column} {name}: {_brief(old)} -> {_brief(new)}"
                for column, name, old, new in self.statistics
            ]
        )


def _brief(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _statistics(column: Any) -> dict[str, Any]:
    import numpy as np

    found: dict[str, Any] = {"type": str(column.dtype), "missing": int(column.isna().sum())}
    if column.dtype.kind in "iuf" and found["missing"] < len(column):
        values = (column.dropna() if found["missing"] else column).to_numpy(float)
        with np.errstate(all="ignore"):  # infinities
            spread = values.std(ddof=1) if len(values) > 1 else np.nan
            figures = {"mean": values.mean(), "std": spread, "min": values.min(), "max": values.max()}
        return found | {name: float(figure) for name, figure in figures.items()}
    return found | {"distinct": (column.astype(str) if column.dtype == object else column).nunique()}


class Diff(Drawn):
    """`changes` has a `Change` for each output, from version `old` to version `new`."""

    def __init__(self, plan: Plan, node: Node, old: int | None, new: int | None) -> None:
        records = plan.cache.database.versions(node.key)
        if len(records) < 2:
            raise OryxError(
                f"{node.id} has {'one version' if records else 'no version'}, so there is nothing to "
                "compare yet."
            )
        current = next((number for number, each in records.items() if _is_current(each, node)), max(records))
        self.task, self.new = node.id, current if new is None else new
        earlier = max((number for number in records if number < self.new), default=max(records))
        self.old = earlier if old is None else old
        before, after = (
            plan.targets(node, _numbered(records, node, number)) for number in (self.old, self.new)
        )
        self.changes = [
            Change(name, *(side[name].load() if side[name].exists() else None for side in (before, after)))
            for name in after
        ]

    def __str__(self) -> str:
        parts = [f"{each.name}: {each}" if len(self.changes) > 1 else str(each) for each in self.changes]
        return "\n".join([f"{self.task}, from version {self.old} to {self.new}", *parts])
