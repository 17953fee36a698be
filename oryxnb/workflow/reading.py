"""Gathering a workflow's outputs and statuses, and the routes through its graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.errors import GraphError
from oryxnb.tasks import Task
from oryxnb.tasks.loading import Outputs
from oryxnb.workflow import waits

_MOST_PATHS = 10_000


def _is_tag(name: str, plan: Plan, flows: Collection[dict[str, Any]]) -> bool:
    """A name like a secret's gets a column only where the rows differ by it."""
    spec = plan.roots[0].spec
    if name in spec.secret and len({repr(each.get(name)) for each in flows}) < 2:
        return False
    return name not in spec.parameters or spec.parameters[name].significant


def paths_of(targets: Any) -> Any:
    if hasattr(type(targets), "path"):
        return targets.path
    return (
        {name: paths_of(each) for name, each in targets.items()}
        if isinstance(targets, dict)
        else list(map(paths_of, targets))
    )


def all_upstream(plan: Plan, root: Node, load: Callable[[Outputs], Any]) -> dict[str, Any]:
    """By family name, or by identity where a family has several instances."""
    nodes = plan.upstream([root])[::-1]
    counts = Counter(node.name for node in nodes)
    return {
        node.name if counts[node.name] == 1 else node.id: load(plan.outputs(node))
        for node in waits.counted(nodes, "Loading")
        if not (node.spec.runs and node.result and not node.result.outputs)  # it saves nothing
    }


def routes(roots: list[Node], band: set[Node], goals: set[Node]) -> list[list[Task]]:
    found: list[list[Task]] = []
    route: list[Node] = []
    pending = [(root, 0) for root in dict.fromkeys(roots) if root in band]
    while pending:
        node, depth = pending.pop()
        route[depth:] = [node]
        if node in goals:
            found.append([each.task for each in route])
        if len(found) > _MOST_PATHS:
            raise GraphError(
                f"There are more than {_MOST_PATHS:,} routes. Leave out paths=True to get the tasks on them."
            )
        pending += [(each, depth + 1) for each in reversed(dict.fromkeys(node.inputs)) if each in band]
    return found


def tagged(
    plan: Plan,
    roots: dict[Any, list[Node]],
    params: dict[Any, dict[str, Any]],
    load: Callable[[Outputs], Any],
) -> list[tuple[str, Any, dict[str, Any], Any]]:
    """Each root's name and label, the parameters that become its columns, and its output."""
    items = []
    wanted = [(name, node) for name, nodes in roots.items() for node in nodes]
    for name, node in waits.counted(wanted, "Loading"):
        plan.note_load(node)
        tags = {key: value for key, value in params[name].items() if _is_tag(key, plan, params.values())}
        label, tags = (node.id, tags | node.values) if len(roots[name]) > 1 else (name, tags)
        items.append((node.id, label, tags, load(plan.outputs(node))))
    return items


def status_table(plan: Plan) -> Any:
    import pandas as pd

    rows = [
        (node.name, node.params, node.status, node.reason, last and last.seconds, last and last.rows)
        for node in plan.nodes
        for last in [node.last]
    ]
    frame = pd.DataFrame(rows, columns=["task", "params", "status", "reason", "seconds", "rows"])
    return frame.astype({"seconds": float, "rows": "Int64"})
