"""The stored results of ordinary cells: a table beside the run records, and files named by their bytes."""

from __future__ import annotations

import json
import os
import re
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from oryxnb.errors import StoreError
from oryxnb.fingerprint import files
from oryxnb.store import sqlite
from oryxnb.store.database import Database
from oryxnb.store.location import make_folder, write_whole

_SCHEMA = """
CREATE TABLE IF NOT EXISTS cells (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, created REAL NOT NULL, used REAL NOT NULL,
    seconds REAL NOT NULL, conditions TEXT NOT NULL, pieces TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS cells_by_key ON cells (key);
CREATE TABLE IF NOT EXISTS quick_cells (code TEXT PRIMARY KEY) WITHOUT ROWID
"""
_ABANDONED_AFTER = 3600  # seconds. Until then, a file with no record may be one that a kernel is storing


class CellRecord(NamedTuple):
    id: int
    created: float
    seconds: float
    conditions: dict[str, Any]  # what must still hold, besides the key
    pieces: list[tuple[str, int]]  # each file's digest and size


class CellResults(Database):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self._folder = os.path.join(folder, "cells")

    def _open(self) -> sqlite3.Connection:
        connection = super()._open()
        sqlite.create(connection, _SCHEMA)
        return connection

    def find(self, key: str) -> list[CellRecord]:
        """The newest first."""
        query = "SELECT id, created, seconds, conditions, pieces FROM cells WHERE key = ? ORDER BY id DESC"
        return [CellRecord(*row[:3], *map(json.loads, row[3:])) for row in self._read(query, key)]

    def is_quick(self, code: str) -> bool:
        return bool(self._read("SELECT 1 FROM quick_cells WHERE code = ?", code))

    def note_quick(self, code: str, is_quick: bool) -> None:
        add, remove = "INSERT OR IGNORE INTO quick_cells VALUES (?)", "DELETE FROM quick_cells WHERE code = ?"
        self._write((add if is_quick else remove, [(code,)]))

    def put(
        self, key: str, seconds: float, conditions: dict[str, Any], data: Sequence[Any], cap: float
    ) -> None:
        """The files are whole before the record is committed."""
        make_folder(self._folder)
        pieces, now = [self._write_piece(memoryview(each)) for each in data], time.time()
        row = (key, now, now, seconds, json.dumps(conditions), json.dumps(pieces))
        self._write(("INSERT INTO cells VALUES (NULL, ?, ?, ?, ?, ?, ?)", [row]), self._stamps())
        self.trim(cap)

    def _write_piece(self, data: memoryview) -> tuple[str, int]:
        digest = xxh3_128_hexdigest(data)
        path = os.path.join(self._folder, digest)
        if files.file_digest(path, is_ours=True) != digest:
            write_whole(path, data)
            files.stamp(path, digest)
        return digest, data.nbytes

    def read_into(self, digest: str, memory: Any) -> None:
        path, view = os.path.join(self._folder, digest), memoryview(memory)
        if files.file_digest(path, is_ours=True) == digest:
            with open(path, "rb") as file:
                if file.readinto(view) == view.nbytes:
                    return
        raise StoreError("a stored file was deleted or changed")

    def note_used(self, record: CellRecord) -> None:
        with suppress(StoreError):  # a read-only store still serves
            self._write(("UPDATE cells SET used = ? WHERE id = ?", [(time.time(), record.id)]))

    def forget(self, record: CellRecord) -> None:
        self._write(("DELETE FROM cells WHERE id = ?", [(record.id,)]))

    def trim(self, cap: float) -> int:
        """Drop the least recently used until the rest fit. Gives the bytes that are left."""
        kept, dropped, loose = dict[str, int](), list[tuple[int]](), set[str]()
        total = 0
        for id, listing in self._read("SELECT id, pieces FROM cells ORDER BY used DESC"):
            pieces = {digest: size for digest, size in json.loads(listing) if digest not in kept}
            if dropped or total + sum(pieces.values()) > cap:
                dropped.append((id,))
                loose.update(pieces)
            else:
                kept |= pieces
                total += sum(pieces.values())
        if dropped:
            self._write(("DELETE FROM cells WHERE id = ?", dropped))
        for name in set(os.listdir(self._folder)) - kept.keys() if os.path.isdir(self._folder) else ():
            path = os.path.join(self._folder, name)
            with suppress(OSError):
                is_ours = re.fullmatch(r"[0-9a-f]{32}(\.[0-9a-f]{8}(\.tmp)?)?", name)
                if is_ours and (name in loose or time.time() - os.stat(path).st_mtime > _ABANDONED_AFTER):
                    os.remove(path)
        return total
