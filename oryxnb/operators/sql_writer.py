"""Writing records to a SQL table.

Batches wait on disk while the flow runs. At the end, when every field and its type is known, they
go into the table in one transaction, so the table is locked for no longer than that takes.
"""

from __future__ import annotations

from datetime import UTC
from typing import Any

from oryxnb.errors import import_extra
from oryxnb.operators.columns import Column, ColumnKinds
from oryxnb.operators.errors import FlowError
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import column_records, json_value
from oryxnb.operators.writer import ColumnSink, Sink, Spool, Writer

# Elsewhere DROP TABLE commits at once, and a later failure could not bring the table back.
_CAN_ROLL_BACK_DDL = {"sqlite", "postgresql", "mssql", "duckdb"}


class SqlWriter(Writer):
    """Writes records as the rows of `table`, through SQLAlchemy.

    database: a SQLAlchemy URL or Engine.
    if_exists: "replace" the rows of a table that is there, or "append" to them. By default such a table is
        refused, unless an earlier run of this writer made it.
    """

    _oryx_made_table: Any = None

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
        return _TableSink(self, outputs)

    def _describe(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table

    def __oryx_fingerprint__(self) -> Any:
        kind, settings = super().__oryx_fingerprint__()
        return kind, {**settings, "database": str(getattr(self.database, "url", self.database))}


class _TableSink(ColumnSink):
    def __init__(self, writer: SqlWriter, outputs: Outputs) -> None:
        self.sa = sa = import_extra("sqlalchemy", "sql", "Writing to a SQL table")
        self.writer = writer
        self.outputs = outputs
        self.engine = writer.database
        if not isinstance(self.engine, sa.Engine):
            self.engine = sa.create_engine(self.engine)
            outputs.cleanup.callback(self.engine.dispose)
        in_memory = self.engine.url.database in (None, "", ":memory:")
        self.database = self.engine if in_memory else self.engine.url
        self.identity = self.engine.url, writer.schema, writer.table
        if writer.if_exists != "append":
            outputs.claim((self.database, writer.schema, writer.table), writer.table)
        self.kinds = ColumnKinds()
        self.spool = Spool(outputs)
        with self.engine.connect() as connection:  # a wrong address shows now, and not after the run
            self._existing(connection)

    def write_columns(self, rows: int, columns: list[Column]) -> None:
        checked = {}
        for column in columns:
            name = str(column.name)
            values = self.kinds.check(name, column)
            kind = self.kinds.kind(name)
            if kind in ("list", "dict"):
                values = json_value(values)
            elif kind == "float":
                values = [value if value == value else None for value in values]
            elif kind == "zoned datetime":  # SQLite keeps the clock time and forgets the zone
                values = [value and value.astimezone(UTC) for value in values]
            checked[name] = values
        self.spool.add((rows, checked))

    def _existing(self, connection: Any) -> Any:
        sa, writer = self.sa, self.writer
        if not sa.inspect(connection).has_table(writer.table, schema=writer.schema):
            return None
        if writer.if_exists == "fail" and writer._oryx_made_table != self.identity:
            raise ValueError("the table exists. Give if_exists='replace' or if_exists='append'")
        return sa.Table(writer.table, sa.MetaData(), schema=writer.schema, autoload_with=connection)

    def _transaction(self) -> Any:
        """Writers to one database share a transaction. In SQLite a second one would wait for the first."""
        if self.database not in self.outputs.connections:
            connection = self.outputs.cleanup.enter_context(self.engine.connect())
            connection.execution_options(isolation_level=connection.default_isolation_level)
            connection.begin()
            # Python's driver leaves CREATE and DROP outside the transaction unless one has been begun.
            if not getattr(connection.connection.dbapi_connection, "in_transaction", True):
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            self.outputs.connections[self.database] = connection
            # First, because a commit is likelier to be refused than a rename.
            self.outputs.commits.insert(0, (self.writer._describe(), connection.commit))
        return self.outputs.connections[self.database]

    def prepare(self) -> None:
        connection = self._transaction()
        table = self._table(connection)
        names = list(self.kinds.examples)
        for rows, columns in self.spool:
            if not names:
                raise ValueError("the records have no fields")
            filled = {name: columns.get(name) or [None] * rows for name in names}
            connection.execute(table.insert(), list(column_records(rows, filled)))
        made = vars(self.writer)
        self.outputs.commits.append((self.writer.table, lambda: made.update(_oryx_made_table=self.identity)))

    def _table(self, connection: Any) -> Any:
        """The table, ready for its rows. One that fits them is kept, with its indexes and grants."""
        sa, writer = self.sa, self.writer
        table = self._existing(connection)
        if table is not None:
            misfit = next(filter(None, (self._misfit(name, table) for name in self.kinds.examples)), "")
            if not misfit:
                if writer.if_exists != "append":
                    connection.execute(table.delete())
                for column in table.columns:
                    if isinstance(column.type, sa.JSON):
                        column.type.none_as_null = True
                return table
            if writer.if_exists == "append" or connection.dialect.name not in _CAN_ROLL_BACK_DDL:
                raise ValueError(f"{misfit}. Alter the table, or change the field in an earlier operator")
            table.drop(connection)
        columns = [sa.Column(name, self._column_type(name)) for name in self.kinds.examples]
        table = sa.Table(writer.table, sa.MetaData(), *columns, schema=writer.schema)
        if columns:
            table.create(connection)
        return table

    def _misfit(self, name: str, table: Any) -> str:
        """Why a field can't go into the table as it is. Databases would round or cut it without a word."""
        if name not in table.columns:
            return f"the table has no column for the field {name!r}"
        sa, kind, held = self.sa, self.kinds.kind(name), table.columns[name].type
        unfit: dict[Any, set[str]] = {
            (sa.Integer, sa.Boolean): {"float", "decimal", "text"},
            (sa.Float, sa.Numeric): {"text"},
            sa.Date: {"datetime", "zoned datetime"},
            sa.String: {str(kind)} - {"text", "None", "UUID"},
        }
        if any(isinstance(held, types) and kind in kinds for types, kinds in unfit.items()):
            return f"the field {name!r} holds {kind} values, and its column is {held}"
        return ""

    def _column_type(self, name: str) -> Any:
        sa = self.sa
        types = {
            "boolean": sa.Boolean(),
            "integer": sa.BigInteger(),
            "float": sa.Double(),
            "decimal": sa.Numeric(),
            "text": sa.Text(),
            None: sa.Text(),
            "bytes": sa.LargeBinary(),
            "datetime": sa.DateTime(),
            "zoned datetime": sa.DateTime(timezone=True),
            "date": sa.Date(),
            "time": sa.Time(),
            "duration": sa.Interval(),
            "UUID": sa.Uuid(),
            "list": sa.JSON(none_as_null=True),
            "dict": sa.JSON(none_as_null=True),
        }
        if (kind := self.kinds.kind(name)) not in types:
            raise ValueError(f"the field {name!r} holds {kind} values. Convert it in an earlier operator")
        return types[kind]
