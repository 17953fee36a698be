"""Bringing the records of format 1 to format 2. Outputs stay where they are."""

from __future__ import annotations

import ast
import json
import re
import sqlite3
from contextlib import suppress

from oryxnb.fingerprint import secrets
from oryxnb.fingerprint.values import digest_value

OLD_FORMAT = "format:"  # a read that never holds: format 1 did not note all that a task read
BY_COLUMN = "by TEXT NOT NULL DEFAULT ''"
_TEXT = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""


def from_format_1(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA secure_delete = ON")  # what is replaced may hold passwords
    for (task,) in connection.execute(
        "SELECT task FROM records UNION SELECT task FROM reset_tasks"
    ).fetchall():
        family, fields = fields_of(task)
        hidden = f"{family}({', '.join(f'{name}={_hidden(name, text)}' for name, text in fields)})"
        if "<hidden" in hidden and hidden.count("<hidden") > task.count("<hidden"):
            for table in ("records", "reset_tasks"):
                connection.execute(f"UPDATE {table} SET task = ? WHERE task = ?", [hidden, task])
    rows = connection.execute("SELECT annotations, id FROM records").fetchall()
    connection.executemany(
        "UPDATE records SET annotations = ? WHERE id = ?", [(_notes(a), row) for a, row in rows]
    )
    for digest, stored in connection.execute("SELECT digest, text FROM texts").fetchall():
        if not (text := json.loads(stored)).startswith('{"parts"'):
            source = json.dumps(secrets.source_to_store(text))
            connection.execute("UPDATE texts SET text = ? WHERE digest = ?", [source, digest])


def fields_of(task: str) -> tuple[str, list[tuple[str, str]]]:
    """The family in an id, and each parameter's name and text."""
    family, _, rest = task[:-1].partition("(")
    blanked = re.sub(_TEXT, lambda text: "_" * len(text[0]), rest)
    starts = [found.start(1) for found in re.finditer(r"(?:^|, )([\w.]+)=", blanked)]
    fields = [rest[start : end - 2] for start, end in zip(starts, [*starts[1:], len(rest) + 2], strict=False)]
    return family, [(name, text) for name, _, text in (field.partition("=") for field in fields)]


def _hidden(name: str, text: str) -> str:
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(text)
        if secrets.is_secret(name, value) or secrets.holds_secret(text):
            return f"<hidden {digest_value(value)}>"
    return text


def _notes(annotations: str | None) -> str:
    old = json.loads(annotations or "{}")
    notes = {name: old[name] for name in ("log", "error", "summary", "names") if name in old}
    if "error" in notes:
        notes["error"] = secrets.traceback_to_store(notes["error"])
    return json.dumps({**notes, "reads": {OLD_FORMAT: "1", **old.get("reads", {})}})
