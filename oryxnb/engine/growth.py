"""Inputs that are known only once other tasks have results: a fan-out's children, and yielded tasks.

Both become ordinary inputs. A plan adds those that stored results tell of, and its run adds the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from oryxnb.engine import loads
from oryxnb.engine.cache import Cache
from oryxnb.engine.evidence import Purpose
from oryxnb.engine.graph import Graph, Node
from oryxnb.store import RunRecord
from oryxnb.tasks import Task

ResultOf = Callable[[Node], RunRecord | None]
YIELDS = "yields"  # a record's note: for each `yield`, the tasks that it gave


def open_fan_outs(
    graph: Graph, cache: Cache, node: Node, result_of: ResultOf, load: Callable[[Node, RunRecord], Any]
) -> None:
    """Give a node one input for each item that its sources now have."""
    assert node.fan

    def found() -> dict[Node, RunRecord]:
        assert node.fan
        is_upkeep = cache.evidence.purpose is Purpose.UPKEEP
        records = {each: result_of(each) if each.index >= 0 else None for each in node.fan.sources}
        for each in records if is_upkeep else ():
            last = records[each] or cache.last_success(each)
            records[each] = last if last and not cache.storage.lost(last) else None
        return {each: record for each, record in records.items() if record}

    def digests() -> dict[Node, str | None]:
        return {each: record.digest for each, record in found().items()}

    if digests() == node.fan.seen:
        return
    graph.wire(node, {})
    while node.fan.boxes and len(records := found()) == len(node.fan.sources):
        graph.wire(node, {each: load(each, record) for each, record in records.items()})
    node.fan.seen = digests()


def recall_yield(graph: Graph, cache: Cache, node: Node, result_of: ResultOf) -> None:
    """Add what the task yielded next, when it last had these inputs. One that has changed may not want it."""
    inputs: list[Any] = [result_of(each) for each in node.inputs]
    is_upkeep = cache.evidence.purpose is Purpose.UPKEEP
    if not node.last or not (is_upkeep or all(inputs)):
        return
    fingerprint, marks = cache.keys.fingerprint(node), "" if is_upkeep else cache.keys.marks(inputs)

    def records() -> Iterator[RunRecord]:
        yield from filter(None, [node.last])
        yield from cache.earlier(node, fingerprint)

    for record in records():
        fits = record.inputs.startswith(marks) and record.epoch >= node.epoch
        if is_upkeep or (fits and cache.stands(record, node, fingerprint)):
            for subjects in record.notes.get(YIELDS, [])[len(node.yields) :][:1]:
                tasks: list[Any] = [loads.task_of(subject)[0] for subject in subjects]
                if all(tasks):
                    set_yield(graph, node, len(node.yields), tasks)
            return


def set_yield(graph: Graph, node: Node, number: int, tasks: list[Task] | None) -> None:
    """Keep a node's first `number` yields, and follow them with these tasks, if any."""
    step = [] if tasks is None else [graph.nodes_of(tasks)]
    if step and node.yields[number : number + 1] == step:
        return
    kept = len(node.inputs) - sum(map(len, node.yields[number:]))
    node.inputs, node.yields = node.inputs[:kept] + (step[0] if step else []), node.yields[:number] + step
