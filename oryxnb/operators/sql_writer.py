"""Writing records to a SQL table.

Batches wait on disk while the flow runs. At the end, when every field and its type is known, they
go into the table in one transaction, so the table is locked for no longer than that takes.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from oryxnb.errors import import_extra
from oryxnb.fingerprint.secrets import hide_secrets
from oryxnb.operators.errors import FlowError
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.sink import Sink
from oryxnb.operators.writer import Writer


class SqlWriter(Writer):
    """Writes records as the rows of `table`, through SQLAlchemy. A value that would be changed is refused.

    database: a SQLAlchemy URL or Engine.
    if_exists: "replace" the rows of a table that is there, or "append" to them. By default such a table is
        refused, unless an earlier run of this writer made it.
    """

    _oryx_made_table: Any = None
    _oryx_has_columns = False  # a field that a record lacks gets its column's default

    def __init__(
        self, database: Any, table: str, *, if_exists: str = "fail", schema: str | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        if if_exists not in ("fail", "replace", "append"):
            raise FlowError(f"if_exists must be 'fail', 'replace' or 'append', not {if_exists!r}.")
        self.database = database
        self.table = table
        self.if_exists = if_exists
        self.schema = schema

    def _open_sink(self, outputs: Outputs) -> Sink:
        import_extra("sqlalchemy", "sql", "Writing to a SQL table")
        from oryxnb.operators.sql_sink import TableSink

        return TableSink(self, outputs)

    def _url(self) -> str:
        """SQLAlchemy masks the password of a URL object, but not one in its query."""
        return str(getattr(self.database, "url", self.database))

    def replaces(self) -> Hashable | None:
        return None if self.if_exists == "append" else (self._url(), self.schema, self.table)

    def _describe(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table

    def _without_secrets(self, text: str) -> str:
        # What is not a URL may be a driver's own connection string, with PWD= in it.
        whole = {} if "://" in self._url() else {"password": self._url()}
        return hide_secrets(text, self._url(), whole)

    def __oryx_fingerprint__(self) -> Any:
        kind, settings, *outdated = super().__oryx_fingerprint__()
        return kind, {**settings, "database": self._url()}, *outdated
