"""What a command gives, as text or as JSON, and a line for each task in a log."""

from __future__ import annotations

import sys
import time
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.engine import events
from oryxnb.units import duration
from oryxnb.views import words
from oryxnb.workflow.cleanup import Cleanup
from oryxnb.workflow.explain import Explanation
from oryxnb.workflow.results import RunResult


def log(text: str) -> None:
    print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {words.one_line(text)}", file=sys.stderr, flush=True)


def log_tasks(event: events.Event) -> None:
    if isinstance(event, events.TaskChanged) and event.status in ("complete", "failed"):
        record, node = event.record, event.node
        name = event.run.plan.short_name(node)
        if event.status == "failed":
            log(f"failed {node.id}")
        elif record and node in event.run.ledger.ran:
            log(f"ran {name} in {words.figures(record.seconds, record.rows).replace(' · ', ', ')}")
        elif node.spec.runs:
            log(f"kept {name}")


def as_text(value: Any) -> str:
    if not is_frame(value):
        return str(value)
    if value.empty:
        return "There is nothing to list."
    for name in value.attrs.get("parameters", ()):  # here None is a value, and no gap
        if value[name].dtype == object:
            value = value.assign(**{name: value[name].map(lambda each: "None" if each is None else each)})
    if "seconds" in value:
        value = value.assign(seconds=value.seconds.map(duration, na_action="ignore"))
        value = value.rename(columns={"seconds": "took"})
    digits = [words.digits_for(column) for _, column in value.items()]
    rows = [
        list(map(str, value.columns)),
        *([*map(_cell, row, digits)] for row in value.itertuples(index=False)),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(value: Any, digits: int) -> str:
    import pandas as pd

    if isinstance(value, dict):
        return words.assignments(value)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return words.one_line(value) if isinstance(value, str) else words.cell(value, digits)


def as_data(value: Any) -> Any:
    if is_frame(value):
        import json

        return json.loads(value.to_json(orient="records", date_format="iso", default_handler=str))
    if isinstance(value, RunResult):
        lists = {name: list(map(repr, getattr(value, name))) for name in ("ran", "complete", "not_run")}
        failed = [
            {"task": repr(each.task), "reason": each.reason, "traceback": each.traceback}
            for each in value.failed
        ]
        return {
            "success": value.success,
            **lists,
            "failed": failed,
            "warnings": value.warnings,
            "seconds": value.seconds,
        }
    if isinstance(value, Explanation):
        fields = ("task", "status", "reasons", "diff", "error")
        return [{name: getattr(each, name) for name in fields} for each in value.tasks]
    if isinstance(value, Cleanup):
        removed = [{"task": task, "created": made, "bytes": size} for task, made, size in value.removed]
        sizes = {"kept_bytes": value.kept_bytes, "excess_bytes": value.excess_bytes}
        return {"removed": removed, **sizes, "dry_run": value.dry_run}
    return {"message": str(value)}
