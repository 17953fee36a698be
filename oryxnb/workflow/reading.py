"""Gathering a workflow's outputs, and the routes through its graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.errors import GraphError
from oryxnb.tasks import Task
from oryxnb.tasks.loading import Outputs
from oryxnb.workflow import waits

_MOST_PATHS = 10_000


def is_tag(name: str, plan: Plan) -> bool:
    spec = plan.roots[0].spec
    return name not in spec.secret and (name not in spec.parameters or spec.parameters[name].significant)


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
