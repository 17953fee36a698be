"""This machine's copy of a bucket's records, together with the records that it keeps to itself."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable

from oryxnb.store import sqlite
from oryxnb.store.batches import Batch, TeamUse, record_id
from oryxnb.store.database import INSERT, RENUMBER, SAME_RUN, Database
from oryxnb.store.location import Location
from oryxnb.store.portable import for_this_machine
from oryxnb.store.records import RunRecord

# `held` says which batch in the bucket holds what. Whatever no batch holds is yet to be shared.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS held (
    kind TEXT, name TEXT, batch TEXT, PRIMARY KEY (kind, name, batch)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS held_by_batch ON held (batch);
CREATE TABLE IF NOT EXISTS undone (task TEXT, reset INTEGER, PRIMARY KEY (task, reset)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS team_uses (
    user TEXT, roots TEXT, noted_ns INTEGER, records TEXT, batch TEXT, PRIMARY KEY (user, roots))
"""
_NOTE_USE = """
INSERT INTO team_uses VALUES (?, ?, ?, ?, ?) ON CONFLICT (user, roots) DO UPDATE
SET (noted_ns, records, batch) = (excluded.noted_ns, excluded.records, excluded.batch)
WHERE excluded.noted_ns >= noted_ns
"""


class Replica(Database):
    def __init__(self, location: Location) -> None:
        self.location = location
        super().__init__(location.records)

    def _open(self) -> sqlite3.Connection:
        connection = super()._open()
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'team_uses'").fetchone():
            with sqlite.transaction(connection):
                sqlite.create(connection, _SCHEMA)
        return connection

    def _assume_the_worst(self, connection: sqlite3.Connection, lost: set[str]) -> None:
        """The bucket has the resets and the uses, and will be read afresh."""

    def _held(self, kind: str) -> set[str]:
        return {name for (name,) in self._read("SELECT name FROM held WHERE kind = ?", kind)}

    def _not_held(self, kind: str, names: Iterable[str]) -> set[str]:
        query = "SELECT value FROM json_each(?) WHERE NOT EXISTS "
        query += "(SELECT 1 FROM held WHERE kind = ? AND name = value)"
        return {name for (name,) in self._read(query, json.dumps(list(names)), kind)}

    def _unshared_resets(self, table: str, kind: str) -> set[tuple[str, int]]:
        query = f"SELECT task, reset FROM {table} WHERE NOT EXISTS "
        query += "(SELECT 1 FROM held WHERE kind = ? AND name = reset || ' ' || task)"
        return set(self._read(query, kind))

    def _records_of(self, tasks: Iterable[str]) -> list[RunRecord]:
        clause = "records WHERE task IN (SELECT value FROM json_each(?)) ORDER BY id"
        return self._records(clause, json.dumps(list(tasks)))

    def _team_use(self, user: str, roots: str) -> tuple[int, str | None]:
        """When it was last noted, and its records if the bucket still has that note."""
        query = "SELECT noted_ns, (SELECT records FROM held WHERE kind = 'batch' AND name = uses.batch) "
        query += "FROM team_uses AS uses WHERE user = ? AND roots = ?"
        return next(iter(self._read(query, user, roots)), (0, None))

    def _team_uses(self) -> list[TeamUse]:
        return self._read("SELECT user, roots, noted_ns, records FROM team_uses", make=TeamUse._make)

    def _take_in(self, batches: dict[str, Batch], gone: Iterable[str] = ()) -> None:
        """Add the facts of these batches, and forget the batches that are gone, in one transaction."""

        def work(connection: sqlite3.Connection) -> None:
            with sqlite.transaction(connection):
                connection.executemany("DELETE FROM held WHERE batch = ?", [(name,) for name in gone])
                for name, batch in batches.items():
                    _add_facts(connection, name, batch)
                whole = Batch.union(batches.values())
                self._add_records(connection, whole.records)
                if whole.resets or whole.undone:
                    connection.execute("DELETE FROM reset_tasks WHERE (task, reset) IN undone")
                connection.executemany(f"DELETE FROM records WHERE {SAME_RUN}", whole.removed)

        self._use(work)

    def _add_records(self, connection: sqlite3.Connection, records: dict[str, RunRecord]) -> None:
        here = self._records_of({record.task for record in records.values()})
        is_removed = "SELECT 1 FROM removed WHERE task = ? AND made = ?"
        new = [
            for_this_machine(records[key], self.location)
            for key in records.keys() - set(map(record_id, here))
            if not connection.execute(is_removed, (records[key].task, records[key].created_ns)).fetchone()
        ]
        connection.executemany(INSERT, sorted(new, key=lambda record: record.created_ns))
        # Two machines may have computed one task at once, with different outputs. Each stays with the one
        # that it had, which is what its results downstream were made from.
        keys = {record[:3] for record in new}
        rivals = [record for record in here if record.digest and record[:3] in keys]
        connection.executemany(RENUMBER, [(each.task, each.created_ns, each.code) for each in rivals])


def _add_facts(connection: sqlite3.Connection, name: str, batch: Batch) -> None:
    held = {
        "batch": [name],
        "replaced": batch.replaces,
        "record": list(batch.records),
        "run": [f"{each.created_ns} {each.task}" for each in batch.records.values()],
        "text": list(batch.texts),
        "reset": [f"{reset} {task}" for task, reset in batch.resets],
        "undone": [f"{reset} {task}" for task, reset in batch.undone],
    }
    rows: dict[str, Iterable[tuple[object, ...]]] = {
        "held VALUES (?, ?, ?)": [(kind, each, name) for kind in held for each in held[kind]],
        "texts VALUES (?, ?)": [(key, json.dumps(text)) for key, text in batch.texts.items()],
        "reset_tasks VALUES (?, ?)": batch.resets,
        "undone VALUES (?, ?)": batch.undone,
        "removed VALUES (?, ?)": batch.removed,
    }
    for table, found in rows.items():
        connection.executemany(f"INSERT OR IGNORE INTO {table}", found)
    connection.executemany(_NOTE_USE, [(*use, name) for use in batch.uses.values()])
