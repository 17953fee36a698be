"""The SQLite file of run records. Every call is one short transaction, so no reader holds up a writer."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from oryxnb.basics import warn_user
from oryxnb.errors import StoreError
from oryxnb.fingerprint.files import Stamps
from oryxnb.fingerprint.secrets import scrub
from oryxnb.kernel import kernel
from oryxnb.store import sqlite
from oryxnb.store.location import make_folder
from oryxnb.store.migration import BY_COLUMN, from_format_1
from oryxnb.store.records import Holding, RunRecord, Use
from oryxnb.store.salvage import readable_rows

FORMAT = 2
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (
    id INTEGER PRIMARY KEY, task TEXT NOT NULL, code TEXT NOT NULL, wiring TEXT NOT NULL,
    epoch INTEGER NOT NULL, inputs TEXT NOT NULL, created_ns INTEGER NOT NULL, seconds REAL NOT NULL,
    digest TEXT, rows INTEGER, listing TEXT NOT NULL, blob BLOB, annotations TEXT, {BY_COLUMN});
CREATE INDEX IF NOT EXISTS records_by_task ON records (task);
CREATE TABLE IF NOT EXISTS texts (digest TEXT PRIMARY KEY, text TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS resets (id INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE IF NOT EXISTS reset_tasks (task TEXT, reset INTEGER, PRIMARY KEY (task, reset)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS stamps (path TEXT PRIMARY KEY, signature TEXT NOT NULL, digest TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS uses (user TEXT, roots TEXT, records TEXT NOT NULL, PRIMARY KEY (user, roots));
CREATE TABLE IF NOT EXISTS removed (task TEXT, made INTEGER, PRIMARY KEY (task, made)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT}
"""
_COLUMNS = ", ".join(RunRecord._fields)
INSERT = f"INSERT INTO records ({_COLUMNS}) VALUES ({', '.join('?' * len(RunRecord._fields))})"
_SOUND = "json_valid(listing) AND json_valid(coalesce(annotations, 0))"  # or else it counts as lost
SAME_RUN = "task = ? AND created_ns = ?"
RENUMBER = (
    f"UPDATE OR IGNORE records SET id = (SELECT max(id) + 1 FROM records) WHERE {SAME_RUN} AND code = ?"
)
_as_record = partial(tuple.__new__, RunRecord)  # RunRecord._make, without its checks
T = TypeVar("T")


class Database:
    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, "records.sqlite")
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._stamps_known = stamps = kernel[Stamps]
        if self.path not in stamps.loaded and os.path.exists(self.path):
            rows = self._read("SELECT * FROM stamps WHERE json_valid(path)")
            paths = json.loads(f"[{','.join([row[0] for row in rows])}]")
            for path, row in zip(paths, rows, strict=True):
                stamps.setdefault(path, row[1:])
            stamps.loaded.add(self.path)

    def _open(self) -> sqlite3.Connection:
        if not os.path.exists(self.path):
            make_folder(os.path.dirname(self.path))
        connection = sqlite.connect(self.path)
        self._close = weakref.finalize(self, connection.close)
        self._inode = os.stat(self.path).st_ino
        version = sqlite.format_of(connection, self.path, FORMAT, StoreError)
        connection.execute("PRAGMA journal_mode = TRUNCATE")
        # An empty file has nothing to lose, so it need not wait for the disk.
        connection.execute(f"PRAGMA synchronous = {'NORMAL' if version else 'OFF'}")
        if version < FORMAT:
            try:
                _bring_up_to_date(connection)
            except sqlite3.OperationalError:
                if not version:
                    raise
                # A read-only store is read through a copy, which refuses writes as it does.
                connection.backup(connection := sqlite.connect(":memory:"))
                _bring_up_to_date(connection)
                connection.execute("PRAGMA query_only = ON")
        connection.execute("PRAGMA synchronous = NORMAL")
        return connection

    def _use(self, work: Callable[[sqlite3.Connection], T], mend: bool = True) -> T:
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                return work(self._connection)
            except (sqlite3.Error, OSError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                is_garbled = str(error).startswith(("no such ", "Could not decode"))
                damaged = is_garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
                if not (damaged and mend):
                    raise store_error(os.path.dirname(self.path), error) from error
            self._set_aside()
            return self._use(work, mend=False)

    def _set_aside(self) -> None:
        self._close()
        self._connection = None
        aside = f"{self.path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        with suppress(FileNotFoundError):
            if os.stat(self.path).st_ino == self._inode:  # else another kernel has done it
                os.rename(self.path, aside)
                self._salvage(aside)

    def _salvage(self, damaged: str) -> None:
        rows, lost = readable_rows(damaged, ["records", "texts", "resets", "reset_tasks", "uses", "removed"])
        rows["records"] = [(*row, "")[:14] for row in rows["records"]]  # format 1 had no `by`
        with sqlite.transaction(self._use(lambda connection: connection, mend=False)) as connection:
            for table, found in rows.items():
                if found:
                    marks = ", ".join("?" * len(found[0]))
                    connection.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", found)
            if "removed" in lost and not any("libraries:" in (row[-2] or "") for row in rows["records"]):
                from_format_1(connection)  # which had no such table
            self._assume_the_worst(connection, lost)
        outcome = (
            "Some tasks will run again" if lost - {"texts", "uses", "removed"} else "Every result was saved"
        )
        warn_user(f"The run records were damaged, and are kept as {damaged}. {outcome}.")

    def _assume_the_worst(self, connection: sqlite3.Connection, lost: set[str]) -> None:
        if "uses" in lost:  # any result may be some other notebook's, which gc must spare
            connection.execute("INSERT INTO uses SELECT '', '', json_group_array(created_ns) FROM records")
        if lost & {"resets", "reset_tasks"}:  # any result may have been reset
            reset = [int(time.time())]
            connection.execute("INSERT INTO resets VALUES (?)", reset)
            connection.execute("INSERT OR IGNORE INTO reset_tasks SELECT task, ? FROM records", reset)

    def _read(self, query: str, *arguments: Any, make: Callable[[Any], Any] = tuple) -> list[Any]:
        if self._connection is None and not os.path.exists(self.path):
            return []  # looking at a graph leaves no trace on disk
        return self._use(lambda connection: list(map(make, connection.execute(query, arguments))))

    def _write(self, *batches: tuple[str, Sequence[Sequence[Any]]]) -> None:
        def work(connection: sqlite3.Connection) -> None:
            with sqlite.transaction(connection):
                for statement, rows in batches:
                    connection.executemany(statement, rows)

        self._use(work)

    def _records(self, clause: str, *arguments: Any) -> list[RunRecord]:
        return self._read(f"SELECT {_COLUMNS} FROM {clause}", *arguments, make=_as_record)

    def latest(self, tasks: list[str]) -> dict[str, RunRecord]:
        """Each task's most recently made or used record."""
        newest = "json_each(?) AS wanted CROSS JOIN records ON records.id = "
        newest += f"(SELECT max(id) FROM records WHERE task = wanted.value) WHERE {_SOUND}"
        return {record[0]: record for record in self._records(newest, json.dumps(tasks))}

    def history(self, task: str, code: str | None = None, wiring: str | None = None) -> list[RunRecord]:
        """A task's records, the most recently used first."""
        match = "task = ? AND code = coalesce(?, code) AND wiring = coalesce(?, wiring)"
        return self._records(f"records WHERE {match} AND {_SOUND} ORDER BY id DESC", task, code, wiring)

    def versions(self, task: str) -> dict[int, RunRecord]:
        """A task's results by number, oldest first. Those that gc has removed keep their numbers."""
        kept = {each.created_ns: each for each in reversed(self.history(task)) if each.digest}
        every = sorted({*kept, *self.removed(task)})
        return {number: kept[made] for number, made in enumerate(every, 1) if made in kept}

    def removed(self, task: str) -> set[int]:
        """When each of a task's results was made that gc has removed."""
        query = "SELECT made FROM removed WHERE task = ? EXCEPT SELECT created_ns FROM records WHERE task = ?"
        return {made for (made,) in self._read(query, task, task)}

    def repeated(self, tasks: list[str]) -> dict[tuple[str, str | None], int]:
        """For each task and output that several runs have given, when the last of them was made."""
        query = "SELECT task, digest, max(created_ns) FROM records WHERE digest NOTNULL AND task IN "
        # Most tasks have one record, which the index alone can tell.
        query += (
            "(SELECT value FROM json_each(?) WHERE (SELECT count(*) FROM records WHERE task = value) > 1) "
        )
        query += "GROUP BY task, digest HAVING count(*) > 1"
        rows = self._read(query, json.dumps(tasks)) if tasks else []
        return {(task, digest): made for task, digest, made in rows}

    def families(self) -> set[str]:
        """The names of the stored tasks. Each is one jump in the index, however many records it has."""
        past = "max(substr(first, 1, instr(first, '(') - 1) || ')', first)"
        query = "WITH RECURSIVE found(first) AS (SELECT min(task) FROM records UNION "
        query += f"SELECT (SELECT min(task) FROM records WHERE task > {past}) FROM found) "
        return {task.partition("(")[0] for (task,) in self._read(f"{query} SELECT * FROM found") if task}

    def has_removed(self, family: str, before: int) -> bool:
        """Whether gc has removed a result of a family that was made before this time."""
        query = "SELECT 1 FROM removed WHERE task >= ? AND task < ? AND made < ? LIMIT 1"
        return bool(self._read(query, f"{family}(", f"{family})", before))

    def tasks_of(self, family: str) -> list[str]:
        query = "SELECT DISTINCT task FROM records WHERE task >= ? AND task < ? ORDER BY task"
        return [task for (task,) in self._read(query, f"{family}(", f"{family})")]

    def last_used(self, family: str, most: int) -> list[str]:
        """A family's tasks, the most recently made or used first."""
        query = "SELECT task FROM records WHERE task >= ? AND task < ? "
        query += "GROUP BY task ORDER BY max(id) DESC LIMIT ?"
        return [task for (task,) in self._read(query, f"{family}(", f"{family})", most)]

    def inventory(self) -> list[Holding]:
        """What every record holds, the least recently used first."""
        columns = "id, task, code, created_ns, digest NOTNULL, listing, coalesce(length(blob), 0)"
        return self._read(
            f"SELECT {columns} FROM records WHERE {_SOUND} ORDER BY id", make=partial(tuple.__new__, Holding)
        )

    def text(self, digest: str) -> str:
        return "".join(
            json.loads(text)
            for (text,) in self._read("SELECT text FROM texts WHERE digest = ? AND json_valid(text)", digest)
        )

    def with_read_of(self, path: str) -> list[RunRecord]:
        """The records that have noted anything of a file."""
        return self._records(f"records WHERE instr(annotations, ?) AND {_SOUND}", json.dumps(f":{path}")[1:])

    def add(self, records: Sequence[RunRecord], texts: dict[str, str], use: Use | None = None) -> None:
        self._write(
            (INSERT, records),
            ("INSERT OR IGNORE INTO texts VALUES (?, ?)", [(key, json.dumps(texts[key])) for key in texts]),
            ("INSERT OR REPLACE INTO uses VALUES (?, ?, ?)", [use] if use else []),
            self._stamps(),
        )

    def _stamps(self) -> tuple[str, list[tuple[str, str, str]]]:
        paths = list(self._stamps_known.unsaved)
        self._stamps_known.unsaved.difference_update(paths)
        rows = [(json.dumps(path), *self._stamps_known[path]) for path in paths]
        return "INSERT OR REPLACE INTO stamps VALUES (?, ?, ?)", rows

    def touch(self, records: Iterable[RunRecord]) -> None:
        """Mark older records as used again, and keep what was learnt of files. A read-only store can't."""
        rows = [(record.task, record.created_ns, record.code) for record in records]
        if self._connection and (rows or self._stamps_known.unsaved):
            with suppress(StoreError):
                self._write((RENUMBER, rows), self._stamps())

    def move_out(self, record: RunRecord) -> None:
        self._relist([record])

    def _relist(self, records: list[RunRecord]) -> None:
        statement = f"UPDATE records SET listing = ?, blob = NULL WHERE {SAME_RUN}"
        if rows := [(record.listing, record.task, record.created_ns) for record in records]:
            self._write((statement, rows), self._stamps())

    def remove(self, ids: list[int]) -> None:
        stamps = self._read("SELECT path FROM stamps WHERE json_valid(path)")
        gone = [row for row in stamps if not os.path.exists(json.loads(row[0]))]
        chosen, rows = "FROM records WHERE id IN (SELECT value FROM json_each(?))", [(json.dumps(ids),)]
        self._write(
            (f"INSERT OR IGNORE INTO removed SELECT task, created_ns {chosen} AND digest NOTNULL", rows),
            (f"DELETE {chosen}", rows),
            ("DELETE FROM stamps WHERE path = ?", gone),
        )

    def sweep(self) -> None:
        """Free what removed results have left behind, which in a folder is nothing."""

    def retract(self, record: RunRecord) -> None:
        self._write((f"DELETE FROM records WHERE {SAME_RUN}", [(record.task, record.created_ns)]))

    def compact(self) -> None:
        with suppress(StoreError):  # it needs free space of its own
            self._use(lambda connection: connection.execute("VACUUM"))

    def resets(self, tasks: Iterable[str]) -> dict[str, int]:
        if not self._read("SELECT 1 FROM reset_tasks LIMIT 1"):
            return {}
        query = "SELECT value, (SELECT max(reset) FROM reset_tasks WHERE task = value) FROM json_each(?)"
        return {task: reset for task, reset in self._read(query, json.dumps(list(tasks))) if reset}

    def reset(self, tasks: Iterable[str]) -> None:
        statement = "INSERT OR IGNORE INTO reset_tasks SELECT ?, max(id) FROM resets"
        self._write(("INSERT INTO resets DEFAULT VALUES", [()]), (statement, [(task,) for task in tasks]))

    def undo_reset(self, reset: int) -> None:
        self._write(("DELETE FROM reset_tasks WHERE reset = ?", [(reset,)]))

    def uses(self) -> list[tuple[str, list[int]]]:
        """For each notebook or script, when the results were made that its workflows last used."""
        return [(user, json.loads(made)) for user, made in self._read("SELECT user, records FROM uses")]

    def note_use(self, use: Use) -> None:
        query = "SELECT 1 FROM uses WHERE user = ? AND roots = ? AND records = ?"
        if use.records != "[]" and not self._read(query, *use):
            with suppress(StoreError):
                self.add([], {}, use)


def _bring_up_to_date(connection: sqlite3.Connection) -> None:
    with sqlite.transaction(connection):
        (version,) = connection.execute("PRAGMA user_version").fetchone()  # another kernel may have done it
        sqlite.create(connection, _SCHEMA)
        if version == 1:
            connection.execute(f"ALTER TABLE records ADD {BY_COLUMN}")
            from_format_1(connection)


def store_error(place: str, error: BaseException) -> StoreError:
    cause = getattr(error, "strerror", None) or error
    advice = (
        "Check the bucket's name, your credentials and the connection."
        if "://" in place
        else "Free some space (flow.gc() helps), make the folder writable, or choose another with "
        "oryxnb.set_dir()."
    )
    return StoreError(scrub(f"Can't use the store at {place}: {cause}. Earlier results are whole. {advice}"))
