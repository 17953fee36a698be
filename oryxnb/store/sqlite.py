"""Opening and writing SQLite files: the run records, and the datasets' catalog."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from oryxnb.errors import OryxError
from oryxnb.store.location import PathLike


def connect(path: PathLike) -> sqlite3.Connection:
    """It waits for other kernels' writes, and begins no transaction by itself.

    No file is put in WAL mode, which is unsafe on the network drives that home folders are often on.
    """
    return sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)


def format_of(connection: sqlite3.Connection, path: PathLike, newest: int, error: type[OryxError]) -> int:
    """0 for an empty file. A newer format than this oryxnb knows is an `error`."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise error(
            f"{path} is in format {version}, and this oryxnb reads up to format {newest}. "
            "Upgrade oryxnb, or choose another folder with oryxnb.set_dir()."
        )
    return version


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """It takes the write lock first, so what it reads holds until it ends."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def create(connection: sqlite3.Connection, schema: str) -> None:
    """Unlike `executescript`, this stays inside a transaction."""
    for statement in schema.split(";"):
        connection.execute(statement)
