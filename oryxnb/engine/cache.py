"""Finding the stored result that still stands for a task. Plans and runs both ask here."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from oryxnb.engine import external, outside
from oryxnb.engine.evidence import Evidence, Purpose
from oryxnb.engine.graph import Node
from oryxnb.engine.keys import Keys
from oryxnb.engine.siblings import Siblings
from oryxnb.fingerprint import files
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.values import digest_text
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.claims import commits_so_far
from oryxnb.store.location import Location, locate
from oryxnb.store.opening import open_records
from oryxnb.store.records import UNCHECKED, Output, write_listing
from oryxnb.store.storage import Storage
from oryxnb.store.target import WORKBOOK, expected_file
from oryxnb.store.writer import uncommitted
from oryxnb.tasks import TaskData, handles
from oryxnb.tasks.registry import NOTEBOOK_SUFFIX
from oryxnb.tasks.spec import Spec

# For these, a result that this very run has made is as good as it will get.
_ALWAYS_IN_DOUBT = ("value:", "client:", "track:", "tracked:")


class FreshWhenRun(set[int]):
    """The results with a `max_age` that a run here made or used. They load until the next run."""


class Cache:
    def __init__(
        self,
        location: Location,
        nodes: list[Node],
        specs: list[Spec],
        flows: Any,
        purpose: Purpose,
        reuse_large: bool,
        state_of_load: Callable[[str], str | None],
    ) -> None:
        self.location = location
        self.commits = commits_so_far(location.records)
        self.database, self.storage = open_records(location), Storage(location)
        if purpose is Purpose.RUN:
            self.storage.check_files_of(spec.name for spec in specs)
        self.keys = Keys(self.database, nodes, specs, flows, reuse_large)
        self.evidence = Evidence(self.keys, self.database, purpose, state_of_load)
        self.siblings = Siblings(self.database, self.keys)
        self.revived: list[RunRecord] = []  # older results that are in use again
        self.made_now: set[int] = set()
        self._has_removed: dict[str, bool] = {}  # by family

    def reorder(self) -> None:
        """The plan has gained or lost nodes."""
        self.keys.planned.clear()
        self.evidence.writers.reorder()

    def latest(self, keys: list[str]) -> dict[str, RunRecord]:
        recent = uncommitted(self.location.records)
        return self.database.latest(keys) | recent if recent else self.database.latest(keys)

    def lookup(self, node: Node, inputs: list[RunRecord], latest: RunRecord | None) -> RunRecord | None:
        """The result for a node whose inputs are settled, if there is one."""
        spec, keys = node.spec, self.keys
        if not spec.runs:
            return (
                self._external(node) if spec.external else _bare_record(node, keys.wiring(node, inputs), ())
            )
        if latest is None:
            return None
        fingerprint, wiring = keys.fingerprint(node), keys.wiring(node, inputs)
        if latest.wiring == wiring and latest.digest and self.stands(latest, node, fingerprint):
            return latest
        for record in self.earlier(node, fingerprint, wiring):
            if record.digest and record != latest and self.stands(record, node, fingerprint):
                self.revived.append(record)
                if record.annotations or latest.annotations:
                    self.evidence.writers.note(node, record)
                return record
        return None

    def earlier(self, node: Node, fingerprint: Fingerprint, wiring: str | None = None) -> list[RunRecord]:
        """The node's records that may have been made by the present code."""
        code = None if fingerprint.optional else fingerprint.digest
        if code and not self.keys.manifest(code)["parts"]:  # no task has ever run with it
            return []
        return self.database.history(node.key, code, wiring)

    def last_success(self, node: Node) -> RunRecord | None:
        if node.last and node.last.digest:
            return node.last
        return next((record for record in self.database.history(node.key) if record.digest), None)

    def was_removed(self, node: Node) -> bool:
        """Whether gc has removed a result of this task."""
        if node.name not in self._has_removed:
            self._has_removed[node.name] = self.database.has_removed(node.name, time.time_ns())
        return self._has_removed[node.name] and bool(self.database.removed(node.key))

    def stands(self, record: RunRecord, node: Node, fingerprint: Fingerprint) -> bool:
        """Whether nothing about the task itself has changed since this record, whatever its inputs did."""
        if record.code != fingerprint.digest and self.keys.differences(record.code, fingerprint):
            return False
        if self.keys.standing.changes and self.left_another_change(record, node):
            return False
        if record.annotations:
            is_new = record.created_ns in self.made_now
            for read in record.reads:
                if not (is_new and read.startswith(_ALWAYS_IN_DOUBT)) and not self.evidence.holds(
                    node, read, record
                ):
                    return False
            if self.overtaken_by(node, record) or holds_classes_from_elsewhere(node, record):
                return False
        if node.spec.max_age is not None and self.is_expired(record, node):
            return False
        return record.blob is not None or not self.storage.lost(record)

    def overtaken_by(self, node: Node, record: RunRecord) -> str | None:
        unchecked = [read.partition(":")[0] for read in record.reads if read.startswith(UNCHECKED)]
        if all(self.evidence.is_vouched_for(node, kind) for kind in unchecked):
            return None
        return outside.overtaken_by(node, record, self.keys)

    def left_another_change(self, record: RunRecord, node: Node) -> bool:
        """Whether another version of the task has changed a global, which must be put back."""
        change = self.keys.standing.by_task.get(node.id)
        return change is not None and change.token not in record.reads.values()

    def is_expired(self, record: RunRecord, node: Node) -> bool:
        is_old = node.spec.max_age is not None and time.time() - record.created > node.spec.max_age
        if not is_old or record.created_ns in self.made_now:
            if self.evidence.purpose is Purpose.RUN:
                kernel[FreshWhenRun].add(record.created_ns)
            return False
        if self.evidence.purpose is Purpose.RUN:
            kernel[FreshWhenRun].discard(record.created_ns)
        return self.evidence.purpose is not Purpose.LOAD or record.created_ns not in kernel[FreshWhenRun]

    def external_files(self, node: Node) -> dict[str, str]:
        """Where each output of an external task is looked for."""
        task, format = node.task, node.spec.format or ""
        if getattr(type(task), "output", TaskData.output) is not TaskData.output:
            given = task.output()  # type: ignore[attr-defined]
            places = given if isinstance(given, dict) else {"data": given}
            return {name: os.path.abspath(getattr(place, "path", place)) for name, place in places.items()}
        storage = Storage(self._home_of(node))
        names = [WORKBOOK] if format == "sheets" else node.spec.outputs
        return {name: str(storage.path(expected_file(node.key, name, format))) for name in names}

    def _home_of(self, node: Node) -> Location:
        path = handles.store_path(node.task)
        return locate(path) if path else self.location

    def _external(self, node: Node) -> RunRecord | None:
        """Files that someone put in place, or else a namesake's one result, whatever its code."""
        if node.spec.given:
            return node.spec.given._replace(task=node.key)  # type: ignore[no-any-return]
        places = self.external_files(node)
        if all(map(os.path.isfile, places.values())):
            outputs = tuple(
                Output(name, node.spec.format or "", os.path.getsize(path), path, files.file_digest(path))
                for name, path in places.items()
            )
            return _bare_record(node, digest_text(repr([output.digest for output in outputs])), outputs)
        found = list(self.namesakes(node).values())
        return found[0] if len(found) == 1 else None

    def namesakes(self, node: Node) -> dict[int, RunRecord]:
        home = self._home_of(node)
        is_elsewhere = home != self.location
        database = open_records(home) if is_elsewhere else self.database
        return external.stored_results(node, database, Storage(home), is_elsewhere)


def holds_classes_from_elsewhere(node: Node, record: RunRecord) -> bool:
    """A pickle names a notebook's classes as `__main__`'s there, and as a module's where it is imported."""
    is_imported = node.spec.cls.__module__.endswith(NOTEBOOK_SUFFIX)
    return any(
        is_imported
        if module == "__main__"
        else module.endswith(NOTEBOOK_SUFFIX) and module not in sys.modules
        for module, _ in record.notes.get("names", ())
    )


def _bare_record(node: Node, digest: str, outputs: tuple[Output, ...]) -> RunRecord:
    return RunRecord(
        node.key,
        "",
        "",
        node.epoch,
        "",
        time.time_ns(),
        0.0,
        digest,
        None,
        write_listing(outputs),
        None,
        None,
    )
