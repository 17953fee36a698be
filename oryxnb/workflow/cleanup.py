"""Freeing disk."""

from __future__ import annotations

import numbers
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from oryxnb.basics import collector_paused
from oryxnb.engine.plan import Plan
from oryxnb.errors import ParameterError, StoreError
from oryxnb.store.bucket import at_once
from oryxnb.store.database import Database
from oryxnb.store.location import user_name
from oryxnb.store.records import Holding, Output, read_listing
from oryxnb.store.storage import Storage
from oryxnb.units import spell_bytes, to_bytes, to_seconds
from oryxnb.workflow import waits
from oryxnb.workflow.origins import Origins
from oryxnb.workflow.results import Drawn

_ABANDONED_AFTER = 86400  # seconds, for a half-written file


class Cleanup(Drawn):
    """What `gc` removed, or with `dry_run` would remove.

    `removed` has a task, a time and a size for each result. `failures` counts the records of failed runs.
    `excess_bytes` is how far the store is still over `max_size`.
    """

    def __init__(
        self,
        removed: list[tuple[str, float, int]],
        failures: int,
        kept_bytes: int,
        dry_run: bool,
        excess_bytes: int = 0,
    ) -> None:
        self.removed, self.failures, self.kept_bytes, self.dry_run = removed, failures, kept_bytes, dry_run
        self.bytes = sum(size for _, _, size in removed)
        self.excess_bytes = excess_bytes

    def __str__(self) -> str:
        if not self.excess_bytes:
            return self._summary()
        return (
            f"{self._summary()}\nThat is {spell_bytes(self.excess_bytes)} over max_size. "
            "gc keeps results that are in use, or that are the latest for their parameters."
        )

    def _summary(self) -> str:
        if not self.removed and not self.failures:
            return f"Nothing to remove. The store holds {spell_bytes(self.kept_bytes)}."
        counts, sizes = Counter[str](), Counter[str]()
        for task, _, size in self.removed:
            counts[task.partition("(")[0]] += 1
            sizes[task.partition("(")[0]] += size
        verb = "Would remove" if self.dry_run else "Removed"
        kinds = {"old result": len(self.removed), "old traceback": self.failures}
        what = " and ".join(f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in kinds.items() if count)
        head = f"{verb} {what}, {spell_bytes(self.bytes)}, leaving {spell_bytes(self.kept_bytes)}."
        return "\n".join(
            [
                head,
                *(f"  {name}: {counts[name]:,}, {spell_bytes(size)}" for name, size in sizes.most_common(20)),
            ]
        )


def _protected(plan: Plan, holdings: list[Holding]) -> set[int]:
    """The rows that are, or may be, someone's current result, or that Undo reset would bring back."""
    keys = plan.cache.keys
    specs = {spec.cls.task_family: spec for spec in plan.specs if spec.runs}
    nodes = {node.key: node for node in plan.nodes}
    mine, theirs = set[int](), set[int]()
    me = user_name(plan.location)
    for user, made in plan.cache.database.uses():
        (mine if user == me else theirs).update(made)
    theirs.update(node.result.created_ns for node in plan.nodes if node.result)
    newest = set({each.task: each.row for each in holdings if each.succeeded}.values())
    kept = set()
    for row, task, code, created, _, _, _ in holdings:
        is_recent = row in newest or created in mine
        if node := nodes.get(task):
            last = node.last and (node.last.created_ns, node.last.code)
            keep = node.result is None and (is_recent or (created, code) == last)
        else:
            spec = specs.get(task.partition("(")[0])
            now = spec and keys.of_classes[spec]
            # Only code has a source. Another value of a global is an experiment, which may be taken up again.
            keep = is_recent and not (now and now.sources.keys() & keys.differences(code, now))
        if keep or created in theirs:
            kept.add(row)
    return kept


def _refuse_bare_number(given: Any, *units: str) -> None:
    """Whoever types 7 seldom means seconds or bytes, and what gc deletes is gone."""
    try:
        is_bare = isinstance(given, str | numbers.Real) and 0 < float(given) < float("inf")
    except ValueError:
        return
    if is_bare:
        examples = " or ".join(f"{given}".strip() + unit for unit in units)
        raise ParameterError(f"{given!r} has no unit. Write one, as in {examples}.")


@collector_paused()
def collect_garbage(
    plan: Plan, older_than: Any, max_size: Any, dry_run: bool, only: set[str] | None = None
) -> Cleanup:
    _refuse_bare_number(older_than, "d", "h")
    if isinstance(max_size, str):  # in Python, a size is commonly a number of bytes
        _refuse_bare_number(max_size, "GB", "MB")
    try:
        cutoff = None if older_than is None else time.time() - to_seconds(older_than)
        limit = None if max_size is None else to_bytes(max_size)
    except ValueError as error:
        raise ParameterError(str(error)) from None
    waits.say("Looking for old results")
    database, storage = plan.cache.database, plan.cache.storage
    holdings = database.inventory()
    kept = _protected(plan, holdings)
    kept.update(each.row for each in holdings if only is not None and each.task not in only)
    listings = Counter([each.listing for each in holdings])
    files_in = {listing: [out for out in read_listing(listing) if out.file] for listing in listings}
    users = Counter(out.file for listing in listings for out in files_in[listing] * listings[listing])
    total = sum({out.file: out.size for outputs in files_in.values() for out in outputs}.values())
    total += sum([each.inline_bytes for each in holdings])
    doomed, files, removed = [], [], []
    for row, task, _, created_ns, succeeded, listing, size in holdings:
        too_old = limit is None if cutoff is None else created_ns / 1e9 < cutoff
        if row not in kept and (too_old or (limit is not None and total > limit)):
            for output in files_in[listing]:
                users[output.file] -= 1
                if not users[output.file]:
                    files.append(output)
                    size += output.size
            total -= size
            doomed.append(row)
            removed += [(task, created_ns / 1e9, size)] * succeeded
    if not dry_run:
        _keep_causes(plan, holdings, set(doomed))
        _remove(database, storage, doomed, files)
    excess = 0 if limit is None else max(0, int(total - limit))
    return Cleanup(removed, len(doomed) - len(removed), total, dry_run, excess)


def _keep_causes(plan: Plan, holdings: list[Holding], doomed: set[int]) -> None:
    """Why each task's oldest remaining result was made, which only the one before it can tell."""
    gone = {(each.task, each.created_ns) for each in holdings if each.row in doomed}
    pairs = []
    for task in {task for task, _ in gone}:
        records = list(plan.cache.database.versions(task).values())
        if first := next((at for at, each in enumerate(records) if (task, each.created_ns) not in gone), 0):
            pairs.append((records[first - 1], records[first]))
    if pairs:
        with suppress(StoreError):  # gc must work on a full disk
            Origins(plan, plan.nodes).keep(pairs)


def _remove(database: Database, storage: Storage, rows: list[int], files: list[Output]) -> None:
    if not storage.location.is_remote:  # files first, since removing records takes room on a full disk
        for file in waits.counted(files, "Removing files"):
            storage.remove(file)
    if rows:
        waits.say(f"Removing {len(rows):,} old records")
        database.remove(rows)
    if storage.location.is_remote:  # records first, since colleagues take their word
        waits.say(f"Removing {len(files):,} files")
        at_once(storage.remove, files)
    database.sweep()
    for path in Path(storage.location.records).glob("tmp/oryx-*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                path.unlink()
    if rows:
        waits.say("Compacting the records")
        database.compact()
