"""One run's work for a SqlWriter: finding or making its table, and the transaction that fills it."""

from __future__ import annotations

import math
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import compress, groupby
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from oryxnb.operators import sql_dialects as dialects
from oryxnb.operators.columns import Column, ColumnKinds, kind_of_arrow, split_columns
from oryxnb.operators.errors import Misfit
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import IMMUTABLE, Record, json_value
from oryxnb.operators.sink import ColumnSink, Spool
from oryxnb.operators.sorter import in_halves
from oryxnb.operators.sql_rows import Inserter, is_of_another_kind, misfit
from oryxnb.operators.votes import Votes

if TYPE_CHECKING:
    import pandas as pd

    from oryxnb.operators.sql_writer import SqlWriter

Lacking = dict[str, list[bool]]  # by field, a flag for each row
Fields = dict[str, list[Any]]


class TableSink(ColumnSink):
    has_types = refuses_late = True

    def __init__(self, writer: SqlWriter, outputs: Outputs) -> None:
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
        self.kinds, self.votes = ColumnKinds(self._suits), Votes()
        self.uses: Counter[str] = Counter()  # of each field's name
        self.refused: dict[int, Exception] = {}
        self.spellings: dict[str, str] = {}
        self.spool = Spool(outputs)
        with self.engine.connect() as connection:  # a wrong address shows now, and not after the run
            driver: Any = connection.connection.dbapi_connection
            if in_memory and getattr(driver, "in_transaction", False):
                driver.commit()  # the user shares this one connection, and leaving it would undo their rows
            if dialects.stored_name(connection, writer.table) != writer.table:
                raise ValueError("the database would cut this name short. Give the table a shorter one")
            self.found = self._existing(connection)
        if self.found is not None and writer.if_exists == "append":
            for column in self.found.columns:
                self._usual_spelling(column.name)

    def _suits(self, name: str, kind: str) -> bool:
        if self.found is None or name not in self.found.columns:
            return dialects.column_type(kind) is not None
        return not is_of_another_kind(self.engine, kind, self.found.columns[name].type)

    def see(self, coming: list[Record] | pd.DataFrame) -> None:
        if isinstance(coming, list):
            self.uses.update(str(name) for record in coming for name in record)
        else:
            self.uses.update({str(name): int(count) for name, count in coming.count().items()})
        self.votes.count(coming)

    def settle_types(self) -> None:
        self.kinds.verdicts = self.votes.verdicts(self._suits)
        for name, _ in self.uses.most_common():
            with suppress(UnicodeError):  # its record is refused later
                self._usual_spelling(name)

    def try_columns(self, rows: int, columns: list[Column]) -> None:
        with self.kinds.all_or_nothing(is_trial=True):
            for column in columns:
                self._values(column)

    def _usual_spelling(self, name: str) -> str:
        return self.spellings.setdefault(dialects.column_key(self.engine, name), name)

    def write(self, records: list[Record]) -> None:
        columns = split_columns(records)
        lacking = {
            str(name): [name not in record for record in records]
            for name, _, types in columns
            if self.found is not None and type(None) in types
        }
        self.write_columns(len(records), columns, lacking)

    def write_columns(self, rows: int, columns: list[Column], lacking: Lacking | None = None) -> None:
        with self.kinds.all_or_nothing():
            fields = {str(column.name): self._values(column) for column in columns}
            self.spool.add((rows, fields, lacking or {}))

    def write_no_rows(self, types: dict[Any, Any]) -> None:
        """A table that is there is kept. A new one is not made with guessed types, which would last."""
        kinds = {str(name): kind_of_arrow(kind) for name, kind in types.items()}
        if self.found is None and all(kinds.values()):
            self.kinds.examples = {name: {str(kind): None} for name, kind in kinds.items()}

    def _values(self, column: Column) -> list[Any]:
        name = str(column.name)
        if not name or b"\0" in name.encode():  # half of a character fails here too
            raise Misfit(f"no column can be named {name!r}. Rename the field in an earlier operator")
        if (usual := self._usual_spelling(name)) != name:
            raise Misfit(
                f"the field {name!r} differs from the column {usual!r} only in case. "
                "Rename it in an earlier operator"
            )
        values = self.kinds.check(name, column)
        kind = self.kinds.kind(name)
        if dialects.column_type(kind) is None:
            raise Misfit(f"the field {name!r} holds {kind} values. Convert it in an earlier operator")
        if kind in ("list", "dict"):
            try:
                return list(json_value(values))
            except TypeError as error:
                raise Misfit(f"the field {name!r} can't be stored: {error}") from error
        is_number = kind in ("float", "decimal")
        if is_number and dialects.is_mysql(self.engine) and (math.inf in values or -math.inf in values):
            raise Misfit(f"the field {name!r} holds an infinite number, which this database can't store")
        if kind == "float":
            return [value if value == value else None for value in values]
        return values if column.types <= IMMUTABLE else [_for_a_driver(name, value) for value in values]

    def _reflect(self, connection: Any, name: str) -> Any:
        schema = self.writer.schema
        return sa.Table(name, sa.MetaData(), schema=schema, autoload_with=connection, resolve_fks=False)

    def _existing(self, connection: Any) -> Any:
        writer = self.writer
        if not sa.inspect(connection).has_table(writer.table, schema=writer.schema):
            return None
        table = self._reflect(connection, writer.table)
        if writer.if_exists == "fail" and writer._oryx_made_table != self._mark(connection, table):
            raise ValueError("the table exists. Give if_exists='replace' or if_exists='append'")
        dialects.refuse_unless_transactional(connection, table)
        if writer.if_exists != "append":
            views = sa.inspect(connection).get_view_names(schema=writer.schema)
            if dialects.column_key(connection, table.name) in (
                dialects.column_key(connection, v) for v in views
            ):
                raise ValueError(
                    "it is a view, so replacing its rows would delete a table's. Write to a table"
                )
            dialects.refuse_to_cascade(connection, table)
            dialects.refuse_delete_triggers(connection, table)
        return table

    def _mark(self, connection: Any, table: Any) -> tuple[Any, ...]:
        """What tells the table that a writer made from one that was made or filled since."""
        rows = connection.execute(
            sa.select(sa.literal_column("*")).select_from(table).execution_options(yield_per=2000)
        )
        return self.identity, table.columns.keys(), sum(hash(repr(row)) for row in rows)

    def _transaction(self) -> Any:
        """Writers to one database share a transaction. In SQLite a second one would wait for the first."""
        if self.database not in self.outputs.connections:
            connection = self.outputs.cleanup.enter_context(self.engine.connect())
            dialects.begin(connection)
            self.outputs.connections[self.database] = connection
            # First, because a commit is likelier to be refused than a rename.
            self.outputs.commits.insert(0, (self.writer._describe(), connection.commit))
        return self.outputs.connections[self.database]

    def prepare(self) -> None:
        connection = self._transaction()
        self.names = self._stored_names(connection)
        table = self._existing(connection)
        if not self.names and self.spool.batches:
            raise ValueError("the records have no fields")
        if table is not None and self.writer.if_exists != "append":
            if dialects.has_rows(connection, table.name, table.schema):
                self.outputs.at_stake.add(self.writer.replaces())
            if not self._fits(connection, table) and dialects.can_make_anew(connection, table):
                table.drop(connection)
                table = None
            else:  # it keeps its indexes and grants
                connection.execute(table.delete())
        if table is not None:
            self._fill(connection, table)
        elif self.names and dialects.can_roll_back_ddl(connection):
            self._fill(connection, self._create(connection, self.writer.table))
        elif self.names:
            self._fill_out_of_sight()
        if self.writer.if_exists == "fail" and (table is not None or self.names):
            self.outputs.commits.append((self.writer.table, self._note_made))

    def _note_made(self) -> None:
        with self.engine.connect() as connection:
            self.writer._oryx_made_table = self._mark(
                connection, self._reflect(connection, self.writer.table)
            )

    def _stored_names(self, connection: Any) -> dict[str, str]:
        fields: dict[str, str] = {}
        for name in self.kinds.examples:
            stored = dialects.stored_name(connection, name)
            if fields.setdefault(stored, name) != name:
                raise ValueError(
                    f"the database cuts both {fields[stored]!r} and {name!r} to {stored!r}. "
                    "Rename one in an earlier operator"
                )
            if stored != name:
                self.outputs.notes.append(f"The database cuts the column name {name!r} to {stored!r}.")
        return {name: stored for stored, name in fields.items()}

    def _fits(self, connection: Any, table: Any) -> bool:
        return not any(
            misfit(connection, name, self.kinds.kind(name), table.columns.get(stored))
            for name, stored in self.names.items()
        )

    def _create(self, connection: Any, name: str) -> Any:
        columns = [
            sa.Column(stored, dialects.column_type(self.kinds.kind(field)))
            for field, stored in self.names.items()
        ]
        table = sa.Table(name, sa.MetaData(), *columns, schema=self.writer.schema, mysql_engine="InnoDB")
        table.create(connection)
        return self._reflect(connection, name)

    def _fill_out_of_sight(self) -> None:
        """Where CREATE TABLE can't be undone, the new table has another name until it is published."""
        hidden = sa.Table(f"oryx_new_{uuid.uuid4().hex}", sa.MetaData(), schema=self.writer.schema)
        target = sa.Table(self.writer.table, sa.MetaData(), schema=self.writer.schema)

        def drop() -> None:
            with self.engine.begin() as connection:
                hidden.drop(connection, checkfirst=True)

        def rename() -> None:
            with self.engine.begin() as connection:
                old, new = map(connection.dialect.identifier_preparer.format_table, (hidden, target))
                connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}", ())

        self.outputs.cleanup.callback(drop)
        with self.engine.connect() as connection:
            dialects.begin(connection)
            self._fill(connection, self._create(connection, hidden.name))
            connection.commit()
        self.outputs.commits.append((self.writer._describe(), rename))

    def _fill(self, connection: Any, table: Any) -> None:
        columns = {name: table.columns.get(stored) for name, stored in self.names.items()}
        if not self.spool.batches:
            return
        if all(column is None for column in columns.values()):
            raise ValueError(f"{misfit(connection, next(iter(columns)), None, None)}, or for any other")
        inserter = Inserter(connection, table, columns, {name: self.kinds.kind(name) for name in columns})
        first = 0
        for rows, fields in (run for batch in self.spool for run in _runs(inserter.with_defaults, *batch)):
            if self.sets_aside:
                insert = partial(_insert_or_undo, connection, inserter, fields, first)
                in_halves(range(first, first + rows), insert, self.refused.__setitem__)
            else:
                inserter.insert(rows, fields)
            first += rows


def _runs(
    with_defaults: set[str], rows: int, fields: Fields, lacking: Lacking
) -> Iterator[tuple[int, Fields]]:
    """One statement has one list of columns. So a batch is cut wherever the defaults that it needs change."""
    names = [name for name in lacking if name in with_defaults]
    if not names:
        yield rows, fields
    start = 0
    for flags, run in groupby(zip(*(lacking[name] for name in names), strict=True)):
        size, left_out = len(list(run)), set(compress(names, flags))
        yield (
            size,
            {name: values[start : start + size] for name, values in fields.items() if name not in left_out},
        )
        start += size


def _insert_or_undo(
    connection: Any, inserter: Inserter, fields: dict[str, list[Any]], first: int, rows: range
) -> None:
    part = slice(rows.start - first, rows.stop - first)
    savepoint = connection.begin_nested()
    try:
        inserter.insert(len(rows), {name: values[part] for name, values in fields.items()})
    except Misfit:  # any other error ends the run, and may have ended the transaction already
        savepoint.rollback()
        raise
    savepoint.commit()


def _for_a_driver(name: str, value: Any) -> Any:
    """pandas' times as Python's own, which are all that some drivers know."""
    convert = getattr(value, "to_pydatetime", None) or getattr(value, "to_pytimedelta", None)
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise Misfit(
            f"the field {name!r} holds {value}, and SQL keeps no nanoseconds. "
            "Round it in an earlier operator, with .round('us')"
        )
    return convert() if convert else value
