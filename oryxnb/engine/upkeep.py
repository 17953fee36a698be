"""Changing what the store serves or holds: accepting edits, and freeing disk."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan, collector_paused
from oryxnb.engine.results import Drawn
from oryxnb.engine.scheduler import user_name
from oryxnb.errors import OryxError
from oryxnb.store import Record
from oryxnb.units import spell_bytes, to_bytes, to_seconds

_ABANDONED_AFTER = 3600  # a file with no record may belong to a run that has not committed yet


def accept(plan: Plan, nodes: list[Node]) -> list[Node]:
    """File each node's last result under its present code. Changed files and inputs still count."""
    judge, results = plan.judge, {node: node.result for node in plan.nodes}
    accepted: dict[Node, Record] = {}
    texts: dict[str, str] = {}
    chosen = set(nodes)
    for node in plan.nodes:
        inputs: list[Any] = [results[each] for each in node.inputs]
        if node.result is None and None not in inputs:
            results[node] = judge.find(node, inputs, node.last)
        if node not in chosen or results[node] or not node.spec.runs:
            continue
        fingerprint = judge.keys.fingerprint(node.spec)
        wiring = None if None in inputs else judge.keys.wiring(node, inputs)
        for record in judge.database.history(node.id):
            if record.digest and record.epoch == node.epoch and wiring in (None, record.wiring):
                if record.code != fingerprint.digest:
                    accepted[node] = record._replace(code=fingerprint.digest).noting(disturbed=None)
                    texts |= judge.keys.texts(fingerprint)
                    results[node] = (
                        accepted[node] if wiring and judge.stands(accepted[node], node, fingerprint) else None
                    )
                break
    if accepted:
        judge.database.add(list(accepted.values()), texts)
    return list(accepted)


class Cleanup(Drawn):
    """What `gc` removed, or with `dry_run` would remove: `removed` has a task, a time and a size for each."""

    def __init__(self, removed: list[tuple[str, float, int]], kept_bytes: int, dry_run: bool) -> None:
        self.removed, self.kept_bytes, self.dry_run = removed, kept_bytes, dry_run
        self.bytes = sum(size for _, _, size in removed)

    def __str__(self) -> str:
        if not self.removed:
            return f"Nothing to remove. The store holds {spell_bytes(self.kept_bytes)}."
        counts, sizes = Counter[str](), Counter[str]()
        for task, _, size in self.removed:
            counts[task.partition("(")[0]] += 1
            sizes[task.partition("(")[0]] += size
        verb = "Would remove" if self.dry_run else "Removed"
        what = f"{len(self.removed):,} old result{'s' * (len(self.removed) > 1)}"
        head = f"{verb} {what}, {spell_bytes(self.bytes)}, leaving {spell_bytes(self.kept_bytes)}."
        return "\n".join(
            [
                head,
                *(f"  {name}: {counts[name]:,}, {spell_bytes(size)}" for name, size in sizes.most_common(20)),
            ]
        )


def _protected(plan: Plan, rows: list[tuple[int, Record]]) -> set[int]:
    """The rows that are, or may be, someone's current result, or that Undo reset would bring back."""
    judge = plan.judge
    specs = {spec.cls.task_family: spec for spec in plan.specs if spec.runs}
    nodes = {node.id: node for node in plan.nodes}
    mine, theirs = set[int](), set[int]()
    for user, made in judge.database.uses():
        (mine if user == user_name() else theirs).update(made)
    theirs.update(node.result.created_ns for node in plan.nodes if node.result)
    newest = {record.task: row for row, record in rows if record.digest}
    kept = set()
    for row, record in rows:
        node, spec = nodes.get(record.task), specs.get(record.task.partition("(")[0])
        is_newest = newest.get(record.task) == row
        if node:
            keep = node.result is None and (is_newest or record.created_ns in mine or record == node.last)
        else:
            outdated = spec and judge.keys.differences(record.code, judge.keys.fingerprint(spec))
            keep = (is_newest or record.created_ns in mine) and not outdated
        if keep or record.created_ns in theirs:
            kept.add(row)
    return kept


@collector_paused()
def collect_garbage(plan: Plan, older_than: Any, max_size: Any, dry_run: bool) -> Cleanup:
    try:
        cutoff = None if older_than is None else time.time() - to_seconds(older_than)
        limit = None if max_size is None else to_bytes(max_size)
    except ValueError as error:
        raise OryxError(str(error)) from None
    database, shelf = plan.judge.database, plan.judge.shelf
    rows = database.everything()
    kept = _protected(plan, rows)
    users = Counter(output.file for _, record in rows for output in record.outputs if output.file)
    total = sum(
        {output.file: output.size for _, record in rows for output in record.outputs if output.file}.values()
    )
    total += sum(record.size for _, record in rows if record.blob is not None)
    doomed, files, removed = [], [], []
    for row, record in rows:
        too_old, too_much = (
            cutoff is not None and record.created < cutoff,
            limit is not None and total > limit,
        )
        if row not in kept and (too_old or too_much or (cutoff is None and limit is None)):
            users.subtract(output.file for output in record.outputs)
            freed = [output for output in record.outputs if output.file and not users[output.file]]
            size = record.size if record.blob is not None else sum(output.size for output in freed)
            total -= size
            doomed.append(row)
            files += [output.file for output in freed]
            removed.append((record.task, record.created, size))
    for file, size, written in shelf.stored_files():
        if file not in users and time.time() - written > _ABANDONED_AFTER and shelf.is_ours(file):
            files.append(file)
            removed.append((file.partition("/")[0], written, size))
    if not dry_run:
        if doomed:
            database.remove(doomed)  # records first: a file without a record harms nothing
        for file in files:
            shelf.remove(file)
        for path in Path(shelf.location.records).glob("tmp/oryx-*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > 24 * _ABANDONED_AFTER:
                    path.unlink()
        if doomed:
            database.compact()
    return Cleanup(removed, total, dry_run)
