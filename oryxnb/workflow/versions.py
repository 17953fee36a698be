"""A task's history, and what changed in its output between two versions."""

from __future__ import annotations

import datetime
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from oryxnb.engine.graph import MADE_UP, Node
from oryxnb.engine.named_code import refusals
from oryxnb.engine.plan import Plan
from oryxnb.errors import OryxError
from oryxnb.store import RunRecord, Target, stand_ins
from oryxnb.store.pickling import Name
from oryxnb.tasks.loading import Outputs
from oryxnb.workflow.changes import Change
from oryxnb.workflow.origins import Origins, parameters_in
from oryxnb.workflow.results import Drawn


def _numbered(records: dict[int, RunRecord], node: Node, number: int) -> RunRecord:
    if number not in records:
        numbers = ", ".join(map(str, list(records)[-12:]))
        has = {0: "no version yet", 1: f"only version {numbers}"}.get(len(records), f"versions {numbers}")
        lack = (
            f"gc has removed version {number}"
            if 1 <= number < max(records, default=0)
            else f"no version {number}"
        )
        raise OryxError(f"{node.id} has {has}, and {lack}. See its history.")
    return records[number]


def outputs_of(plan: Plan, node: Node, version: int, new_code: bool) -> Outputs:
    record = _numbered(plan.cache.database.versions(node.key), node, version)
    outputs = plan.outputs(node, lambda _: record)
    otherwise = f"To use today's code with it, write outputLoad(version={version}, new_code=True)."
    changes = {} if new_code else plan.changed_code(node, record)
    outputs.refusals = refusals(changes, f"Version {version} of {node.id}", otherwise)
    return outputs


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


def stored_alike(plan: Plan, names: Collection[str]) -> list[str]:
    """The keys of the other stored tasks of the roots' family that agree with them in these parameters."""
    node, in_graph = plan.roots[0], {each.key for each in plan.roots}
    own = parameters_in(node.key)
    return [
        key
        for key in plan.cache.database.tasks_of(node.name)
        if key not in in_graph and all(parameters_in(key).get(name) == own.get(name) for name in names)
    ]


def rerun_since_reset(plan: Plan) -> list[Node]:
    """The tasks whose newer results would go out of use if the last reset were undone."""
    last = max(plan.resets.values(), default=None)
    return [
        node
        for node in plan.nodes
        if node.epoch == last and (record := plan.cache.last_success(node)) and record.epoch == last
    ]


def _file_changes(old: RunRecord, new: RunRecord) -> Iterator[str]:
    """Only the digests of the files that a task writes are kept."""
    then, now = (
        {
            path: state
            for read, state in record.reads.items()
            for kind, _, path in [read.partition(":")]
            if kind in ("wrote", "output", "scratch", "edited")
        }
        for record in (old, new)
    )
    for path in then | now:
        if path not in now:
            yield f"it no longer writes {path}"
        elif path not in then:
            yield f"it now writes {path}"
        elif then[path] != now[path]:
            yield f"the file {path}, which it writes, differs"


def _change(name: str, targets: list[Target], same: bool, changed: dict[Name, str]) -> Change:
    """Neither version runs the code that has `changed`, so that like is compared with like."""
    try:
        with stand_ins.in_place_of(changed):
            old, new = (each.load() if each.exists() else None for each in targets)
        change, outcome = Change(name, old, new, same), "only the stored values are compared"
        if changed and change.same:
            outcome = "the output may behave differently, though its stored values are the same"
    except Exception as error:  # from a library that can't do without that code
        if not changed or isinstance(error, OryxError):
            raise
        change, outcome = Change(name, None, None, True), "the two can't be compared until you undo that"
    if changed:
        change.same = change.is_nothing = False
        change.notes.insert(0, f"{'; '.join(changed.values())}, so {outcome}")
    return change


class Diff(Drawn):
    """`changes` has a `Change` for each output, and one for the files that it wrote if those differ."""

    def __init__(self, plan: Plan, node: Node, old: int | None, new: int | None) -> None:
        records = plan.cache.database.versions(node.key)
        if len(records) == 1 and (only := max(records)) > 1:
            raise OryxError(
                f"{node.id} has only version {only} left, so there is nothing to compare it with: "
                "gc has removed the earlier ones."
            )
        if len(records) < 2:
            raise OryxError(
                f"{node.id} has {'one version' if records else 'no version'}, so there is nothing to compare."
            )
        current = next((number for number, each in records.items() if _is_current(each, node)), max(records))
        self.task, self.new = node.id, current if new is None else new
        earlier = max((number for number in records if number < self.new), default=max(records))
        self.old = earlier if old is None else old
        compared = [_numbered(records, node, number) for number in (self.old, self.new)]
        outputs = [plan.outputs(node, lambda _, record=record: record) for record in compared]  # type: ignore[misc]
        before, after = (plan.changed_code(node, record) for record in compared)
        then, now = ({output.name: output.digest for output in record.outputs} for record in compared)
        self.changes = [
            _change(
                name,
                [each.target(name) for each in outputs],
                changed=before.get(name, {}) | after.get(name, {}),
                same=compared[0].digest == compared[1].digest
                or bool(now.get(name) and then.get(name) == now[name]),
            )
            for name in outputs[1].names
        ]
        if notes := list(_file_changes(*compared)):
            files = Change("files", None, None, same=True)
            files.same, files.notes = False, notes
            self.changes = [*(each for each in self.changes if not each.is_nothing), files]

    def __str__(self) -> str:
        parts = [f"{each.name}: {each}" if len(self.changes) > 1 else str(each) for each in self.changes]
        return "\n".join([f"{self.task}, from version {self.old} to {self.new}", *parts])


class Diffs(dict[Any, Diff]):
    """By flow. Flows that share the task are told of once."""

    def __str__(self) -> str:
        return "\n\n".join(dict.fromkeys(map(str, self.values())))
