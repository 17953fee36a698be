"""Whether a stored result still stands. Plans and runs both ask here."""

from __future__ import annotations

import os
import time
from typing import Any

from oryxnb.engine import nested
from oryxnb.engine.graph import Node
from oryxnb.engine.keys import Keys
from oryxnb.fingerprint import files
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import Record
from oryxnb.store.claims import commits_so_far
from oryxnb.store.database import Database
from oryxnb.store.location import Location, locate
from oryxnb.store.records import Output, write_listing
from oryxnb.store.shelf import Shelf
from oryxnb.store.target import WORKBOOK, expected_file
from oryxnb.store.writer import uncommitted
from oryxnb.tasks import TaskData


class Judge:
    def __init__(self, location: Location, flows: Any, reuse_large: bool) -> None:
        self.location = location
        self.commits = commits_so_far(location.records)
        self.database, self.shelf = Database(location.records), Shelf(location)
        self.keys = Keys(self.database, flows, reuse_large)
        self.wanted_again: dict[Node, str] = {}  # for what they do to a global, and why
        self.reused: list[Record] = []
        self.edits: dict[Any, list[str]] = {}  # in words, which a whole family shares
        self.checked: dict[tuple[str, str], bool] = {}

    def latest(self, tasks: list[str]) -> dict[str, Record]:
        recent = uncommitted(self.location.records)
        found = self.database.latest(tasks)
        found.update(recent)
        return found

    def find(self, node: Node, inputs: list[Record], latest: Record | None) -> Record | None:
        """The result for a node whose inputs are settled, if there is one."""
        spec, keys = node.spec, self.keys
        if not spec.runs:
            return (
                self._external(node) if spec.external else _bare_record(node, keys.wiring(node, inputs), ())
            )
        if latest is None or node in self.wanted_again:
            return None
        fingerprint, wiring = keys.fingerprint(spec), keys.wiring(node, inputs)
        found = latest if self._serves(latest, node, wiring, fingerprint) else None
        found = found or self._revived(node, wiring, fingerprint)
        if found and found.annotations:
            keys.replay(found)
        return found

    def _revived(self, node: Node, wiring: str, fingerprint: Fingerprint) -> Record | None:
        for record in self.earlier(node, fingerprint, wiring):
            if self._serves(record, node, wiring, fingerprint) and _files_stand(record):
                self.reused.append(record)
                return record
        return None

    def earlier(self, node: Node, fingerprint: Fingerprint, wiring: str | None = None) -> list[Record]:
        """The node's records that may have been made by the present code."""
        code = fingerprint.digest if self.keys.is_exact(fingerprint) else None
        if code and not self.keys.manifest(code)["parts"]:  # no task has ever run with it
            return []
        return self.database.history(node.id, code, wiring)

    def _serves(self, record: Record, node: Node, wiring: str, fingerprint: Fingerprint) -> bool:
        return (
            record.wiring == wiring and record.digest is not None and self.stands(record, node, fingerprint)
        )

    def stands(self, record: Record, node: Node, fingerprint: Fingerprint) -> bool:
        """Whether nothing about the task itself has changed since this record, whatever its inputs did."""
        if record.code != fingerprint.digest and self.keys.differences(record.code, fingerprint):
            return False
        if record.annotations:
            for read, state in record.reads.items():
                if not self.holds(node, read, state):
                    return False
        if node.spec.max_age is not None and self.is_expired(record, node):
            return False
        return record.blob is not None or not self.shelf.lost(record)

    @staticmethod
    def is_expired(record: Record, node: Node) -> bool:
        return node.spec.max_age is not None and time.time() - record.created > node.spec.max_age

    def holds(self, node: Node, read: str, state: str) -> bool:
        kind, _, subject = read.partition(":")
        if kind == "wrote":  # `find` checks these
            return True
        if kind == "tracked":
            probe = self.keys.fingerprint(node.spec).probes.get(subject)
            try:
                return probe is not None and probe[0].ask(probe[1], node.task) == state
            except Exception:  # the user's expression: the task will run, and report the error itself
                return False
        if (read, state) not in self.checked:
            holds = nested.state_of(subject) == state if kind == "task" else files.still_holds(read, state)
            self.checked[read, state] = holds
        return self.checked[read, state]

    def external_files(self, node: Node) -> dict[str, str]:
        """Where each output of an external task is looked for."""
        task, format = node.task, node.task._format or ""
        if getattr(type(task), "output", TaskData.output) is not TaskData.output:
            given = task.output()  # type: ignore[attr-defined]
            places = given if isinstance(given, dict) else {"data": given}
            return {name: os.path.abspath(getattr(place, "path", place)) for name, place in places.items()}
        shelf = Shelf(self._home_of(node))
        names = [WORKBOOK] if format == "sheets" else node.spec.outputs
        return {name: str(shelf.path(expected_file(node.id, name, format))) for name in names}

    def _home_of(self, node: Node) -> Location:
        path = node.task._store_path()
        return locate(path) if path else self.location

    def _external(self, node: Node) -> Record | None:
        """Files that someone put in place, or else a namesake's last result, whatever its code."""
        places = self.external_files(node)
        if all(map(os.path.isfile, places.values())):
            format = node.task._format or ""
            outputs = tuple(
                Output(name, format, os.path.getsize(path), path, files.file_digest(path))
                for name, path in places.items()
            )
            return _bare_record(node, digest_text(repr([output.digest for output in outputs])), outputs)
        home = self._home_of(node)
        for record in Database(home.records).history(node.id):
            outputs = tuple(
                out._replace(file=out.file and str(Shelf(home).path(out.file))) for out in record.outputs
            )
            record = record._replace(listing=write_listing(outputs)) if home != self.location else record
            if record.digest and not self.shelf.lost(record):
                return record
        return None


def _files_stand(record: Record) -> bool:
    """An earlier version can't come back if a later one has written over the files that it left."""
    return all(
        files.still_holds(read, state) for read, state in record.reads.items() if read.startswith("wrote:")
    )


def _bare_record(node: Node, digest: str, outputs: tuple[Output, ...]) -> Record:
    return Record(
        node.id, "", "", node.epoch, "", time.time_ns(), 0.0, digest, None, write_listing(outputs), None, None
    )
