"""DuckDB, set up the same way wherever it is used."""

from __future__ import annotations

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def connect(scratch: Path | None = None, memory: str | None = None) -> Iterator[Any]:
    """A private database. What does not fit in `memory` goes to a temporary folder under `scratch`."""
    import duckdb

    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        config: dict[str, Any] = {"temp_directory": folder, "autoinstall_known_extensions": False}
        if memory:
            config.update(memory_limit=memory, threads=2)  # each thread needs its own share of the memory
        with duckdb.connect(config=config) as database:
            # Results must not depend on the machine's clock, nor on variables that the query was not given.
            database.execute(
                "SET TimeZone = 'UTC'; SET python_enable_replacements = false; "
                "SET enable_progress_bar = false"
            )
            yield database


def batches_of(relation: Any, rows: int) -> Any:
    # Its name changed in DuckDB 1.5. A relation takes any unknown attribute for a column, so ask its class.
    reader = (
        relation.to_arrow_reader
        if hasattr(type(relation), "to_arrow_reader")
        else relation.fetch_arrow_reader
    )
    return reader(rows)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literal_path(path: Path) -> str:
    """DuckDB takes every path for a pattern."""
    return literal(glob.escape(str(path)))
