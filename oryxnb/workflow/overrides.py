"""Outputs that the user gives: `overrides=`, as in a test, and those of external tasks."""

from __future__ import annotations

import copy
import time
from typing import Any

from oryxnb.attempts.saving import digest_of, name_outputs, staged
from oryxnb.engine import events
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.errors import GraphError, OryxError
from oryxnb.store import RunRecord
from oryxnb.store.location import Location
from oryxnb.store.records import write_notes
from oryxnb.store.storage import Storage
from oryxnb.tasks import Task
from oryxnb.tasks.base import is_task_class
from oryxnb.tasks.handles import id_of
from oryxnb.tasks.spec import Spec
from oryxnb.workflow.naming import family_of, instantiate


def _name(target: Any) -> str:
    is_family = isinstance(target, str) or is_task_class(target)
    return family_of(target) if is_family else id_of(instantiate(target, {}))


class Overrides:
    """For one plan, which calls it with each new node. A class or a name stands for every instance."""

    def __init__(self, given: dict[Any, Any], location: Location) -> None:
        self._storage = Storage(location)
        self._values = {_name(target): value for target, value in given.items()}
        self._specs: dict[tuple[Spec, str], Spec] = {}

    def __call__(self, node: Node) -> None:
        name = node.id if node.id in self._values else node.name
        if name in self._values:
            if (node.spec, name) not in self._specs:
                self._specs[node.spec, name] = self._standing_in(node, self._values[name])
            node.spec, node.shape = self._specs[node.spec, name], []

    def _standing_in(self, node: Node, value: Any) -> Spec:
        spec = copy.copy(node.spec)
        if spec.format is None:
            raise GraphError(f"{spec.name} only groups other tasks. Override those.")
        is_listed = len(spec.outputs) > 1 and isinstance(value, tuple | list)
        parts = {
            name: staged(node.task, part, spec.format, {}, spec.in_memory)
            for name, part in name_outputs(node.task, spec.outputs, spec.format, value, is_listed).items()
        }
        listing, blob = self._storage.put(node.key, parts, float("inf"))  # into the record, not the store
        notes = {
            "names": sorted({name for part in parts.values() for name in part.names}),
            "modules": sorted({name for part in parts.values() for name in part.modules}),
        }
        first = next(iter(parts.values()))
        spec.runs = spec.has_inputs = spec.yields = False
        spec.external = True
        spec.given = RunRecord(
            "", "", "", 0, "", time.time_ns(), 0.0, digest_of(parts), first.rows, listing, blob,
            write_notes(notes),
        )  # fmt: skip
        return spec

    def check_used(self, plan: Plan) -> None:
        """A test that overrides nothing would pass on real data, unnoticed."""
        used = {name for _, name in self._specs}
        may_grow = any(node.result is None and (node.fan or node.spec.yields) for node in plan.nodes)
        for name in () if may_grow else self._values.keys() - used:
            raise GraphError(
                f"overrides= has {name}, which is no input in this workflow's graph. Remove it, or override "
                "a task that the others take as an argument or require."
            )


def put_in_place(plan: Plan, task: Task, data: Any, from_list: bool, options: dict[str, Any]) -> None:
    """Write an external task's output where it is looked for."""
    places = plan.cache.external_files(plan.roots[0])
    if any("://" in place for place in places.values()):
        raise OryxError(
            f"{task} is external, and its file can't be put in a store at a URL. Set `path` on it to a "
            "folder, or make it an ordinary task that returns the value."
        )
    spec = plan.roots[0].spec
    format = "pickle" if spec.format == "auto" else str(spec.format)
    for name, value in name_outputs(task, spec.outputs, format, data, from_list).items():
        plan.cache.storage.place(places[name], staged(task, value, format, options, spec.in_memory))
    events.emit(events.StoreChanged())
