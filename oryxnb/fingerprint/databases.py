"""The files behind DuckDB queries. DuckDB opens them natively, so its entry points are wrapped."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

_QUERIES = ("sql", "query", "execute", "executemany", "from_query", "table", "view", "table_function")
_READERS = ("read_csv", "read_json", "read_parquet", "from_csv_auto", "from_parquet")
_QUOTED = re.compile(r"""(\bto\s+)?(?:'((?:[^']|'')*)'|"([^"]*)")|\b(?:from|join)\s+([\w/]+\.\w+)""", re.I)
_FILE_LIKE = re.compile(r"\.(csv|tsv|txt|parquet|pq|json\w*|ndjson|xlsx|db|duckdb|sqlite3?|gz|zst)$", re.I)


def paths_in_sql(query: str) -> Iterator[str]:
    """The quoted names in a query that could be files or patterns, less the targets of COPY ... TO."""
    for target, *spellings in _QUOTED.findall(query):
        name = "".join(spellings).replace("''", "'")
        if not target and is_path_like(name):
            yield name


def is_path_like(text: str) -> bool:
    pattern = "*" in text and "/" in text and not text.startswith(("/*", "*/"))
    return len(text) < 4096 and bool(_FILE_LIKE.search(text) or pattern or os.path.isfile(text))


def watch_duckdb(duckdb: ModuleType, tell_recorders: Callable[..., None]) -> None:
    connection_type = duckdb.DuckDBPyConnection
    cursor, execute = connection_type.cursor, connection_type.execute

    def report(recorder: Any, connection: Any, arguments: list[Any]) -> None:
        # A cursor of our own leaves the user's pending result alone.
        with cursor(connection or duckdb.default_connection()) as own:
            views = execute(own, "SELECT sql FROM duckdb_views() WHERE NOT internal").fetchall()
            databases = execute(own, "SELECT path FROM duckdb_databases() WHERE NOT internal").fetchall()
            tables = execute(own, "SELECT table_name FROM duckdb_tables()").fetchall()
        for (path,) in databases:
            if path:
                recorder.database(path)
        named = " ".join(argument for argument in arguments if isinstance(argument, str)).lower()
        if any(not path for (path,) in databases) and any(name.lower() in named for (name,) in tables):
            recorder.untracked.add("a table in DuckDB's memory")
        if any(re.search(r"VIEW\s+\"?(\w*)", view)[1].lower() in named for (view,) in views):  # type: ignore[index]
            arguments += [view for (view,) in views]
        for argument in arguments:
            if isinstance(argument, dict | list | tuple):
                arguments += argument.values() if isinstance(argument, dict) else argument[:1000]
            elif isinstance(argument, str) or hasattr(argument, "__fspath__"):
                text = str(argument)
                is_query = re.search(r"\b(select|from|copy|attach)\s", text, re.I)
                for path in paths_in_sql(text) if is_query else filter(is_path_like, [text]):
                    recorder.source(path)

    def wrap(owner: Any, name: str) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            connection = args[0] if owner is connection_type else kwargs.get("connection")
            tell_recorders(report, connection, [*args, *kwargs.values()])
            # DuckDB finds frames by name in its caller's scope, so call it from a copy of that scope.
            caller = sys._getframe(1)
            scope = {**caller.f_locals, "__call": functools.partial(original, *args, **kwargs)}
            return eval(call, caller.f_globals, scope)

        watched.__oryx_original__ = original  # type: ignore[attr-defined]
        setattr(owner, name, watched)

    call = compile("__call()", "<duckdb>", "eval")
    for name in _QUERIES + _READERS:
        wrap(duckdb, name)
        wrap(connection_type, name)
