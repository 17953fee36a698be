"""Resetting tasks, and taking that back."""

from __future__ import annotations

from collections.abc import Iterable

from oryxnb.engine import events
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.tasks import Task
from oryxnb.tasks.waiting import Each
from oryxnb.workflow.results import Affected

_SUMMARY = "reset {}"  # a key in the table of texts


def reset(plan: Plan, nodes: list[Node], stored: Iterable[str] = ()) -> Affected:
    nodes, stored, database = plan.with_members(nodes), list(stored), plan.cache.database
    affected = Affected(node.task for node in plan.downstream(nodes))
    also = f"; also {len(stored):,} that ran with other parameters, and all below those" * bool(stored)
    affected.summary = counted(affected) + also
    if nodes:
        database.reset([*(node.key for node in nodes), *stored])
        # Whoever takes it back may see another graph, and must be told of the same tasks.
        made = database.resets([nodes[0].key]).values()
        database.add([], {_SUMMARY.format(number): affected.summary for number in made})
        events.emit(events.StoreChanged())
    return affected


def undo(plan: Plan) -> Affected:
    if not plan.resets:
        return Affected()
    last = max(plan.resets.values())
    plan.cache.database.undo_reset(last)
    events.emit(events.StoreChanged())
    affected = Affected(node.task for node in plan.nodes if node.epoch == last)
    affected.summary = plan.cache.database.text(_SUMMARY.format(last)) or counted(affected)
    return affected


def counted(tasks: list[Task]) -> str:
    """Such as `2 tasks: raw(), big(floor=5)`."""
    from oryxnb.views import words

    tasks = [task for task in tasks if not isinstance(task, Each)]  # a fan-out's box is no task
    return f"{words.counted(len(tasks), 'task')}: {words.listing(tasks)}" if tasks else "no task"
