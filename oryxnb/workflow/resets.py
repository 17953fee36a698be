"""Resetting tasks, and taking that back."""

from __future__ import annotations

from collections.abc import Iterable

from oryxnb.engine import events
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.workflow.results import Affected


def reset(plan: Plan, nodes: list[Node], stored: Iterable[str] = ()) -> Affected:
    nodes = plan.with_members(nodes)
    if nodes:
        plan.cache.database.reset([*(node.key for node in nodes), *stored])
        events.emit(events.StoreChanged())
    return Affected(node.task for node in plan.downstream(nodes))


def undo(plan: Plan) -> Affected:
    if not plan.resets:
        return Affected()
    last = max(plan.resets.values())
    plan.cache.database.undo_reset(last)
    events.emit(events.StoreChanged())
    return Affected(node.task for node in plan.nodes if node.epoch == last)
