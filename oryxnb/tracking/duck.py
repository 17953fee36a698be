"""What a DuckDB query reads besides files: the notebook's frames, and databases that are open already."""

from __future__ import annotations

import functools
import re
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Any

from oryxnb.fingerprint.files import state_of
from oryxnb.fingerprint.origins import is_installed
from oryxnb.tracking.recorder import Recorder

_QUERIES = ("sql", "query", "execute", "executemany", "from_query", "table", "view")
_CHANGING = {"CREATE", "INSERT", "UPDATE", "DELETE", "DROP", "ALTER", "MERGE_INTO", "ATTACH", "DETACH"}
_OWN_OBJECTS = """
    SELECT table_name FROM duckdb_tables() UNION ALL SELECT view_name FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT name FROM duckdb_variables() UNION ALL SELECT function_name FROM duckdb_functions()
    WHERE NOT internal
"""
_CALL = compile("__call()", "<duckdb>", "eval")
_asked: weakref.WeakKeyDictionary[Recorder, weakref.WeakSet[Any]] = weakref.WeakKeyDictionary()


def _ask(connection: Any, query: str) -> list[Any]:
    execute = type(connection).execute
    return list(getattr(execute, "__oryx_original__", execute)(connection, query).fetchall())


def default_connection_has_state() -> bool:
    """Whether `duckdb.sql` can reach tables, views or macros that a cell or a task has put in memory."""
    duckdb = sys.modules["duckdb"]
    try:
        return bool(_ask(duckdb.default_connection(), _OWN_OBJECTS))
    except duckdb.Error:
        return True


def start_afresh() -> None:
    duckdb = sys.modules["duckdb"]
    duckdb.set_default_connection(duckdb.connect())


def changing_statements(queries: list[str]) -> list[str]:
    """Those in these queries that change what a database holds."""
    found = []
    for query in queries:
        with suppress(sys.modules["duckdb"].Error):  # it did not run either
            found += sys.modules["duckdb"].extract_statements(query)
    return [
        each.query
        for each in found
        if each.type.name in _CHANGING
        or (each.type.name == "COPY" and not re.search(r"(?i)\bto\s+'", each.query))
    ]


def _note_query(recorder: Recorder, connection: Any, arguments: list[Any], caller: FrameType) -> None:
    texts = [each for each in arguments if isinstance(each, str)]
    recorder.note_texts(texts)
    if connection is None:
        recorder.asked_duckdb(texts[:1])
    # The fingerprint has the names in a query that is written in the code.
    built = [each for each in texts if each not in caller.f_code.co_consts]
    for name in set(re.findall(r"\w+", " ".join(built))) & caller.f_globals.keys() - caller.f_locals.keys():
        if hasattr(type(caller.f_globals[name]), "shape") and not is_installed(caller.f_code.co_filename):
            read = f"global:{caller.f_globals['__name__']}:{name}"
            recorder.reads[read] = state_of(read)
    if connection and connection not in _asked.setdefault(recorder, weakref.WeakSet()):
        _asked[recorder].add(connection)
        with connection.cursor() as own:  # which leaves the user's pending result alone
            for (path,) in _ask(own, "SELECT path FROM duckdb_databases() WHERE path NOTNULL"):
                recorder.database(path)


def wrappers(duckdb: ModuleType, report: Callable[..., None]) -> list[tuple[Any, str, Any]]:
    def wrapped(owner: Any, name: str) -> Any:
        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            connection = kwargs.get("connection") if owner is duckdb else args[0]
            report(_note_query, connection, [*args, *kwargs.values()], caller)
            # DuckDB finds frames by name in its caller's scope, so call it from a copy of that scope.
            scope = {**caller.f_locals, "__call": functools.partial(original, *args, **kwargs)}
            return eval(_CALL, caller.f_globals, scope)

        watched.__module__, watched.__name__, watched.__qualname__ = "duckdb", name, name
        return watched

    return [
        (owner, name, wrapped(owner, name))
        for owner in (duckdb, duckdb.DuckDBPyConnection)
        for name in _QUERIES
    ]
