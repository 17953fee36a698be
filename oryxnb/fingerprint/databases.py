"""The files behind DuckDB queries. DuckDB opens them natively, so its entry points are wrapped."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

from oryxnb.fingerprint.places import is_installed

_QUERIES = ("sql", "query", "execute", "executemany", "from_query", "table", "view", "table_function")
_READERS = ("read_csv", "read_json", "read_parquet", "from_csv_auto", "from_parquet")
_QUOTED = re.compile(r"""(\bto\s+)?(?:'((?:[^']|'')*)'|"([^"]*)")|\b(?:from|join)\s+([\w/]+\.\w+)""", re.I)
_FILE_LIKE = re.compile(r"\.(csv|tsv|txt|parquet|pq|json\w*|ndjson|xlsx|db|duckdb|sqlite3?|gz|zst)$", re.I)
_CATALOG = """
    SELECT 'view', view_name, sql FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT 'database', database_name, path FROM duckdb_databases() WHERE path NOTNULL
    UNION ALL SELECT 'table', table_name, '' FROM duckdb_tables()
    JOIN duckdb_databases() USING (database_name) WHERE path ISNULL
"""
_MOST_ARGUMENTS = 1000  # more are rows to insert, not paths


def _is_path_like(text: str, folders: bool) -> bool:
    pattern = "*" in text and "/" in text and not text.startswith(("/*", "*/"))
    is_folder = folders and text.strip("./") and os.path.isdir(text)
    return len(text) < 4096 and bool(_FILE_LIKE.search(text) or pattern or is_folder or os.path.isfile(text))


def _paths_in(text: str, folders: bool) -> Iterator[str]:
    """The text itself, or a query's quoted names that could be files, less the targets of COPY ... TO."""
    if not re.search(r"\b(select|from|copy|attach)\s", text, re.I):
        yield from [text] * _is_path_like(text, folders)
        return
    for target, *spellings in _QUOTED.findall(text):
        name = "".join(spellings).replace("''", "'")
        if not target and _is_path_like(name, folders):
            yield name


def duckdb_reads(connection: Any, arguments: list[Any], is_reader: bool = False) -> Iterator[tuple[str, str]]:
    """What a call would read: ("source", path), ("database", path) or ("table", a name in memory)."""
    texts = []
    for argument in arguments:
        if isinstance(argument, dict | list | tuple) and len(arguments) < _MOST_ARGUMENTS:
            arguments += list(argument.values() if isinstance(argument, dict) else argument)[:_MOST_ARGUMENTS]
        elif isinstance(argument, str | os.PathLike):
            texts.append(os.fspath(argument))
    with connection.cursor() as own:  # which leaves the user's pending result alone
        execute = getattr(type(own).execute, "__oryx_original__", type(own).execute)
        catalog = execute(own, _CATALOG).fetchall()
    yield from (("database", path) for kind, _, path in catalog if kind == "database")
    for text in texts:
        words = set(re.findall(r"\w+", text.lower()))
        for kind, name, definition in catalog:
            if kind == "table" and name.lower() in words:
                yield kind, name
            elif kind == "view" and name.lower() in words and definition and definition not in texts:
                texts.append(definition)
    folders = is_reader or any(re.search(r"(?i)read_\w+\s*\(|_scan\s*\(", text) for text in texts)
    yield from (("source", path) for text in texts for path in _paths_in(text, folders))


def watch_duckdb(duckdb: ModuleType, tell_recorders: Callable[..., None]) -> None:
    def report(
        recorder: Any, connection: Any, arguments: list[Any], is_reader: bool, caller: FrameType
    ) -> None:
        # The fingerprint has the names in a query that is written in the code.
        built = [each for each in arguments if isinstance(each, str) and each not in caller.f_code.co_consts]
        for name in (
            set(re.findall(r"\w+", " ".join(built))) & caller.f_globals.keys() - caller.f_locals.keys()
        ):
            if hasattr(type(caller.f_globals[name]), "shape") and not is_installed(caller.f_code.co_filename):
                recorder.table(caller.f_globals["__name__"], name)
        for kind, name in duckdb_reads(connection or duckdb.default_connection(), arguments, is_reader):
            if kind == "table":
                recorder.untracked.add(f"the table {name} in DuckDB's memory")
            else:
                recorder.source(name) if kind == "source" else recorder.database(name)

    def wrap(owner: Any, name: str) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            connection = kwargs.get("connection") if owner is duckdb else args[0]
            caller = sys._getframe(1)
            tell_recorders(report, connection, [*args, *kwargs.values()], name in _READERS, caller)
            # DuckDB finds frames by name in its caller's scope, so call it from a copy of that scope.
            scope = {**caller.f_locals, "__call": functools.partial(original, *args, **kwargs)}
            return eval(call, caller.f_globals, scope)

        watched.__oryx_original__ = original  # type: ignore[attr-defined]
        watched.__module__, watched.__name__, watched.__qualname__ = "duckdb", name, name
        setattr(owner, name, watched)

    call = compile("__call()", "<duckdb>", "eval")
    for name in _QUERIES + _READERS:
        wrap(duckdb, name)
        wrap(duckdb.DuckDBPyConnection, name)
