"""Reading what is left of a damaged SQLite file."""

from __future__ import annotations

import sqlite3
from contextlib import closing, suppress
from typing import Any

Rows = list[tuple[Any, ...]]
_MAGIC = b"SQLite format 3\0"


def readable_rows(path: str, tables: list[str]) -> tuple[dict[str, Rows], set[str]]:
    """The rows that can still be read, by table, and the tables that have lost some."""
    rows: dict[str, Rows] = {table: [] for table in tables}
    lost = set()
    with closing(_connect(path)) as connection:
        for table in tables:
            try:
                rows[table].extend(connection.execute(f"SELECT * FROM {table} NOT INDEXED"))
            except sqlite3.Error:
                lost.add(table)
                rows[table] += _one_by_one(connection, table)
    return rows, lost


def _connect(path: str) -> sqlite3.Connection:
    """SQLite reads nothing of a file whose first bytes are wrong, so it gets a copy with the right ones."""
    with open(path, "rb") as file:
        if file.read(len(_MAGIC)) == _MAGIC:
            return sqlite3.connect(path)
        connection = sqlite3.connect(":memory:")
        connection.deserialize(_MAGIC + file.read())
        return connection


def _one_by_one(connection: sqlite3.Connection, table: str) -> Rows:
    """A scan stops at the first bad page. Asking for each row by its number gets past it."""
    rows: Rows = []
    with suppress(sqlite3.Error):
        (last,) = connection.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()
        for number in range(1, min(last, 10**7) + 1):
            with suppress(sqlite3.Error):
                rows += connection.execute(f"SELECT * FROM {table} WHERE rowid = ?", [number])
    return rows
