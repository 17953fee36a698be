"""Every stored result of a task in one frame, across parameters and versions of the code."""

from __future__ import annotations

import datetime
import numbers
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.engine.graph import MADE_UP, Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.siblings import readable
from oryxnb.errors import OryxError
from oryxnb.fingerprint.secrets import is_secret, scrub
from oryxnb.store import RunRecord, stand_ins
from oryxnb.store.pickling import Name
from oryxnb.store.target import META, META_JSON, load
from oryxnb.workflow import waits
from oryxnb.workflow.origins import Origins, parameters_in

_OWN_COLUMNS = ["version", "created", "by", "changed", "current", "seconds"]
_MOST_ROWS = 20  # a longer table is data, not a summary
_MOST_NUMBERS = 50
_MOST_BYTES = 50 << 20


def experiments(plan: Plan, nodes: list[Node]) -> Any:
    """`attrs` has the names of the `parameters` and the `metrics` among the columns."""
    import pandas as pd

    if len(families := sorted({node.name for node in nodes})) != 1:
        raise OryxError(f"Experiments are of one task. Name one of: {', '.join(families)}.")
    database, spec = plan.cache.database, nodes[0].spec
    tasks = [task for task in database.tasks_of(spec.name) if not task.endswith(MADE_UP)]
    results = [result for task in tasks for result in database.versions(task).items()]
    results.sort(key=lambda result: result[1].created_ns)
    current = {node.result.created_ns for node in nodes if node.result}
    by_key = {node.key: node for node in nodes}
    origins, last = Origins(plan, nodes), dict[str, RunRecord]()
    shown = readable(record for _, record in results)
    parameters, facts, metrics, previous = [], [], [], None
    for number, record in waits.counted(results, "Reading the results"):
        changed = origins.describe(last.get(record.task, previous if number == 1 else None), record)
        if previous is None and number == 1 and database.has_removed(spec.name, record.created_ns):
            changed = "earlier results were removed"
        made = datetime.datetime.fromtimestamp(int(record.created))
        parameters.append(parameters_in(record.task, shown))
        facts.append((number, made, record.by, changed, record.created_ns in current, record.seconds))
        metrics.append(_metrics(plan, record, plan.changed_code(by_key.get(record.task, nodes[0]), record)))
        previous = last[record.task] = record
    left = _parameter_columns(parameters).rename(columns={name: f"{name}_param" for name in _OWN_COLUMNS})
    right = pd.DataFrame(metrics).rename(columns={name: f"{name}_value" for name in [*_OWN_COLUMNS, *left]})
    frame = pd.concat([left, pd.DataFrame(facts, columns=_OWN_COLUMNS), right], axis=1)
    frame.attrs = {"parameters": list(left), "metrics": list(right)}
    return frame


def _parameter_columns(rows: list[dict[str, Any]]) -> Any:
    """Neither None nor the gap of a result from before a parameter existed may turn the rest to floats."""
    import pandas as pd

    frame = pd.DataFrame(rows)
    for name in frame:
        if any(row.get(name) is None for row in rows):
            frame[name] = pd.Series([row.get(name, float("nan")) for row in rows], dtype=object)
    return frame


def _metrics(plan: Plan, record: RunRecord, changed: dict[str, dict[Name, str]]) -> dict[str, Any]:
    found = {} if record.rows is None else {"rows": record.rows}
    for position, output in enumerate(record.outputs):
        if output.size <= _MOST_BYTES and (position or (record.rows or 0) <= _MOST_ROWS):
            # A result whose file is gone, or that can't be unpickled, has no numbers to show.
            with suppress(Exception), stand_ins.in_place_of(changed.get(output.name, ())):
                value = load(plan.cache.storage, record, output.name, {})
                name = "" if output.name in ("data", META, META_JSON) else output.name
                pairs = [pair for pair, _ in zip(_numbers(value, name), range(_MOST_NUMBERS), strict=False)]
                if pairs and not position:
                    found.pop("rows", None)
                found |= {scrub(name): number for name, number in pairs if not is_secret(name, number)}
    return found


def _numbers(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, numbers.Real):
        yield name or "value", value
        return
    if is_frame(value) and value.ndim > 1:
        value = _as_a_dict(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping) or type(value).__name__ == "Series":
        for key, item in value.items() if len(value) <= _MOST_NUMBERS else ():
            yield from _numbers(item, f"{name}.{key}" if name else str(key))


def _as_a_dict(frame: Any) -> dict[Any, Any]:
    """One row, or a few rows that each have a label."""
    numeric = frame.select_dtypes("number")
    labels = frame.columns.difference(numeric.columns)
    if len(frame) == 1:
        return dict(numeric.to_dict("records")[0]) if len(numeric.columns) else {}
    index = frame[labels[0]] if len(labels) == 1 else frame.index
    if index.dtype.kind in "iuf" or not index.is_unique or len(frame) > _MOST_ROWS:
        return {}
    table = numeric.set_axis(index)
    return dict(table.iloc[:, 0].to_dict() if len(table.columns) == 1 else table.to_dict("index"))
