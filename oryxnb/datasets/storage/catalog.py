"""The record of every import, and the folders that go with it. Kernels and the server share it.

    .oryx/datasets/
        catalog.sqlite     a row for each import; a name has at most one that is ready
        tables/<key>/      a stored table, named by the digest of its source and its options
        work/<id>/         all that a running import writes, and a lock that dies with its process

A table is moved out of `work` whole, and only then recorded. No path in here is absolute, except that of a
source outside the project.
"""

from __future__ import annotations

import json
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.storage.replacing import check_replacement
from oryxnb.datasets.storage.stored import StoredTable
from oryxnb.store import sqlite
from oryxnb.store.location import make_folder

FORMAT_VERSION = 2  # every record of format 1 is one of format 2

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS imports (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, name TEXT, state TEXT, key TEXT, details TEXT
);
CREATE INDEX IF NOT EXISTS by_name ON imports (name, state);
CREATE INDEX IF NOT EXISTS by_state ON imports (state);
PRAGMA user_version = {FORMAT_VERSION}
"""
_KILLED = "The import was cut short: its process ended first. Import it again."


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    state: str = "pending"  # then ready, failed or dropped; a ready one is replaced by the next of its name
    key: str = ""
    number: int = 0
    started: str = ""
    source: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    digest: str = ""  # of the source's bytes
    stamp: str | None = None  # while the source's stamp is this, so is its digest
    error: str | None = None
    choices: dict[str, dict[str, Any]] = field(default_factory=dict)  # options that would settle the error
    doubted: list[str] = field(default_factory=list)  # the names of options that may help with the error
    forced: bool = False  # by replace=True
    notes: list[str] = field(default_factory=list)  # about a folder, beyond the files that were read
    unasked: bool = False  # begun because the source had changed
    old_notes: list[str] = field(default_factory=list)  # that such a folder had before


@dataclass(frozen=True)
class Workspace:
    id: str
    folder: Path
    lock: Any

    def empty(self) -> None:
        """Remove all but the lock."""
        for path in self.folder.glob("*"):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != "lock":
                path.unlink(missing_ok=True)

    def remove(self) -> None:
        self.lock.release()
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True)
class Catalog:
    root: Path  # the store's folder

    @property
    def folder(self) -> Path:
        return self.root / ".oryx" / "datasets"

    def table(self, key: str) -> StoredTable:
        return StoredTable(self.folder / "tables" / key)

    def table_of(self, record: Entry, warning: str = "") -> StoredTable:
        return StoredTable(self.table(record.key).folder, tuple(record.notes), warning)

    def get(self, id: str) -> Entry | None:
        return next(iter(self._select("id = ?", id)), None)

    def named(self, name: str) -> list[Entry]:
        return self.current("name = ?", name)

    def current(self, condition: str = "true", *values: str) -> list[Entry]:
        """Oldest first: what is ready or pending, and a failure that is the last word on its name."""
        last = "number = (SELECT max(number) FROM imports AS other WHERE other.name = imports.name)"
        return self._select(
            f"{condition} AND state IN ('ready', 'pending', 'failed') AND (state != 'failed' OR {last})",
            *values,
        )

    def open_workspace(self) -> Workspace:
        with self._writing():  # so that nobody takes the folder for abandoned before it is locked
            workspace = self._workspace(uuid.uuid4().hex)
            make_folder(workspace.folder)
            workspace.lock.acquire()
        return workspace

    def close_workspace(self, workspace: Workspace) -> None:
        try:
            workspace.empty()
            with self._writing():  # so that the folder does not vanish under another's look at its lock
                workspace.remove()
        except (DatasetError, OSError):
            workspace.lock.release()  # the next `reap` clears it away

    def add(self, record: Entry) -> None:
        with self._writing() as database:
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("INSERT INTO imports (id, name) VALUES (?, ?)", (record.id, record.name))
            _update(database, record)

    def publish(self, record: Entry, written: StoredTable | None) -> bool:
        """Make an import ready, with a stored table or the one it wrote. True if that was done."""
        with self._writing() as database:
            if not (pending := _select(database, "id = ? AND state = 'pending'", record.id)):
                return False  # published, cancelled or deleted meanwhile
            table = self.table(record.key)
            if (new := table if table.is_whole() else written) is None:
                return False
            rivals = _select(database, "name = ? AND state = 'ready'", record.name)
            for rival in rivals:
                old = self.table(rival.key)
                if rival.number < pending[0].number and old.is_whole() and not record.forced:
                    may_differ = record.source["kind"] == "frame" or record.digest == rival.digest
                    check_replacement(record.name, old.about, new.about, may_differ)
            if new is not table:
                shutil.rmtree(table.folder, ignore_errors=True)
                table.folder.parent.mkdir(exist_ok=True)
                new.folder.rename(table.folder)
            *losers, winner = sorted(
                [*rivals, replace(record, number=pending[0].number)], key=lambda r: r.number
            )
            for loser in losers:  # the import that was started last wins, even if it finished first
                _update(database, Entry(loser.id, loser.name, "replaced"))
            _update(database, replace(winner, state="ready"))
        if losers:
            self._sweep()
        return True

    def amend(self, id: str, state: str, /, **changes: Any) -> None:
        """Change a record, if it is still in that state."""
        with self._writing() as database:
            for record in _select(database, "id = ? AND state = ?", id, state):
                _update(database, replace(record, **changes))

    def remove(self, name: str) -> None:
        with self._writing() as database:
            database.execute("DELETE FROM imports WHERE name = ?", (name,))
        self._sweep()

    def forget_unasked_failures(self, name: str) -> None:
        """They were about bytes that the source no longer has, or that are tried again now."""
        if failures := [each for each in self._select("name = ? AND state = 'failed'", name) if each.unasked]:
            with self._writing() as database:
                database.executemany("DELETE FROM imports WHERE id = ?", [(each.id,) for each in failures])

    def reap(self) -> None:
        """Fail the imports whose process has died, and clear away what they left."""
        work = self.folder / "work"
        ids = {record.id for record in self._select("state = 'pending'")} | {
            path.name for path in work.glob("*")
        }
        abandoned = False
        for workspace in map(self._workspace, ids):
            with self._writing() as database:
                try:
                    workspace.lock.acquire(timeout=0)
                except Timeout:
                    continue
                for record in _select(database, "id = ? AND state = 'pending'", workspace.id):
                    _update(database, replace(record, state="failed", error=_KILLED))
                workspace.remove()
                abandoned = True
        if abandoned:
            self._sweep()

    def _sweep(self) -> None:
        with self._writing() as database:
            used = {key for (key,) in database.execute("SELECT key FROM imports WHERE state = 'ready'")}
            for folder in (self.folder / "tables").glob("*"):
                if folder.name not in used:
                    shutil.rmtree(folder, ignore_errors=True)

    def _workspace(self, id: str) -> Workspace:
        folder = self.folder / "work" / id
        return Workspace(id, folder, FileLock(folder / "lock", thread_local=False))

    def _select(self, condition: str, *values: str) -> list[Entry]:
        if not (self.folder / "catalog.sqlite").exists():
            return []
        with self._connected() as database:
            return _select(database, condition, *values)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connected() as database, sqlite.transaction(database):
            yield database

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            make_folder(self.folder)
            with closing(sqlite.connect(path := self.folder / "catalog.sqlite")) as database:
                if not sqlite.format_of(database, path, FORMAT_VERSION, DatasetError):
                    with sqlite.transaction(database):
                        sqlite.create(database, _SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise DatasetError(
                f"Can't use the datasets in {self.folder}: {error}. Check the folder and the free space."
            ) from error


def _select(database: sqlite3.Connection, condition: str, *values: str) -> list[Entry]:
    rows = database.execute(f"SELECT number, details FROM imports WHERE {condition} ORDER BY number", values)
    return [Entry(**{**json.loads(details), "number": number}) for number, details in rows]


def _update(database: sqlite3.Connection, record: Entry) -> None:
    values = record.state, record.key, json.dumps(vars(record)), record.id
    database.execute("UPDATE imports SET state = ?, key = ?, details = ? WHERE id = ?", values)
