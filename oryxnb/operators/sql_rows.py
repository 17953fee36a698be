"""Inserting rows, and checking that the database holds what it was given.

Databases round, cut and convert without a word, each in its own way. So every row is read back.
"""

from __future__ import annotations

import datetime
import decimal
import uuid
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from oryxnb.operators.columns import kinds_in
from oryxnb.operators.errors import Misfit, brief
from oryxnb.operators.records import column_records
from oryxnb.operators.sql_dialects import is_mysql, moves_with_the_zone

_NO_NUMBERS: set[str | None] = {"text", "bytes", "list", "dict", "UUID"}
_NO_NUMBERS |= {"date", "time", "datetime", "zoned datetime", "duration"}


def is_of_another_kind(connection: Any, kind: str | None, held: Any) -> bool:
    unfit: dict[Any, set[str | None]] = {
        (sa.Integer, sa.Boolean): {"float", "decimal", *_NO_NUMBERS},
        (sa.Float, sa.Numeric): _NO_NUMBERS,
        (sa.Date, sa.DateTime, sa.Time, sa.Interval, sa.LargeBinary, sa.Uuid): {"list", "dict"},
        sa.Date: {"datetime", "zoned datetime"},
        sa.DateTime: {"duration", "datetime"} if getattr(held, "timezone", False) else {"duration"},
        # MariaDB's JSON is another name for text.
        sa.String: {kind} - {"text", "UUID", *(("list", "dict") if is_mysql(connection) else ())},
    }
    return any(isinstance(held, types) and kind in kinds for types, kinds in unfit.items())


def misfit(connection: Any, name: str, kind: str | None, column: Any) -> str:
    """Why values of this kind don't belong in the column, or ""."""
    if column is None:
        return f"the table has no column for the field {name!r}"
    held = column.type
    if kind and is_of_another_kind(connection, kind, held):
        return f"the field {name!r} holds {kind} values, and its column is {_spelled(connection, held)}"
    if kind == "zoned datetime" and moves_with_the_zone(connection, held):
        return f"the TIMESTAMP column {name!r} would shift times, as the connection's time_zone is not +00:00"
    return ""


def _spelled(connection: Any, held: Any) -> str:
    return "of another type" if isinstance(held, sa.types.NullType) else str(held.compile(connection.dialect))


class Inserter:
    """Puts the fields that `kinds` names into `table`, where `columns` has each one's column, or None."""

    def __init__(
        self, connection: Any, table: Any, columns: dict[str, Any], kinds: dict[str, str | None]
    ) -> None:
        self._connection = connection
        self._columns = columns
        self._names = [name for name, column in columns.items() if column is not None]
        self.with_defaults = {name for name in self._names if columns[name].server_default is not None}
        types = {name: _bound_type(connection, columns[name].type, kinds[name]) for name in self._names}
        # Keys of our own, since SQLAlchemy 2.0 gives `user.id` and `user_id` one parameter.
        self._table = sa.Table(
            table.name,
            sa.MetaData(),
            *(
                sa.Column(columns[name].name, types[name], key=f"c{at}")
                for at, name in enumerate(self._names)
            ),
            schema=table.schema,
        )
        self._twin = None if connection.dialect.insert_executemany_returning else self._make_twin()

    def _make_twin(self) -> Any:
        """For a database with no RETURNING: a temporary table with the same types, to try the rows in."""
        name, table = f"oryx_{uuid.uuid4().hex}", self._table
        # The outer join lets each column be NULL, as one that the database fills in is.
        nothing = sa.select(sa.literal_column("1").label("one")).subquery().outerjoin(table, sa.false())
        shape = sa.select(*table.columns).select_from(nothing).where(sa.false())
        self._connection.execute(_CreateTemporary(name, shape))
        return sa.Table(name, sa.MetaData(), *(sa.Column(c.name, c.type, key=c.key) for c in table.columns))

    def insert(self, rows: int, fields: dict[str, list[Any]]) -> None:
        """Raises Misfit for rows that the table can't hold as they are. Some may be in it by then."""
        for name, values in fields.items():
            for kind in kinds_in(values):
                if cause := misfit(self._connection, name, kind, self._columns[name]):
                    raise Misfit(f"{cause}. Alter the table, or change the field in an earlier operator")
        left_out = self.with_defaults - fields.keys()
        given = [
            _bound_values(fields.get(name) or [None] * rows, column.type)
            for name, column in zip(self._names, self._table.columns, strict=True)
        ]
        for name, values in zip(self._names, given, strict=True) if is_mysql(self._connection) else ():
            column = self._columns[name]  # outside strict mode, it would get 0 or ''
            if (
                not column.nullable
                and column.autoincrement is not True
                and name not in left_out
                and None in values
            ):
                raise Misfit(f"the field {name!r} is missing, and its column is NOT NULL")
        named = zip(self._names, self._table.columns.keys(), given, strict=True)
        parameters = column_records(
            rows, {key: values for name, key, values in named if name not in left_out}
        )
        try:
            stored = self._insert(parameters)
        except (sa.exc.StatementError, OverflowError, UnicodeError) as error:
            if not _is_about_a_value(error):
                raise
            raise Misfit(str(getattr(error, "orig", None) or error).strip()) from error
        self._compare(list(zip(*given, strict=True)), stored, left_out)

    def _insert(self, parameters: list[dict[str, Any]]) -> list[Any]:
        execute, table, twin = self._connection.execute, self._table, self._twin
        if not parameters[0] and parameters[1:]:  # for several empty rows, SQLAlchemy gives SQLite NULLs
            return [row for _ in parameters for row in self._insert([{}])]
        if twin is None:
            return list(execute(table.insert().returning(*map(_as_stored, table.columns)), parameters))
        execute(table.insert(), parameters)
        execute(twin.delete())
        execute(twin.insert(), parameters)
        return list(execute(sa.select(*map(_as_stored, twin.columns))))

    def _compare(self, given: list[tuple[Any, ...]], stored: list[Any], left_out: set[str]) -> None:
        # Rows nearly always come back in order, but nothing promises it.
        left = [tuple(row) for row in reversed(stored)]
        filled_in = [self._columns[name].primary_key or name in left_out for name in self._names]

        def is_same(at: int, given: Any, stored: Any) -> bool:
            # SQLite 3.40 returns an integer column as floats, if the table's first column is of those.
            is_whole = type(given) is int and isinstance(self._columns[self._names[at]].type, sa.Integer)
            return _same(given, stored) or (is_whole and type(stored) is float and float(given) == stored)

        def differences(row: tuple[Any, ...], other: tuple[Any, ...]) -> list[int]:
            cells = enumerate(zip(row, other, filled_in, strict=True))
            return [
                at for at, (a, b, is_filled) in cells if not (is_same(at, a, b) or (a is None and is_filled))
            ]

        for row in given:
            if not left:
                raise Misfit("the table did not keep a row. Look at its triggers and ON CONFLICT clauses")
            for place in reversed(range(len(left))):
                if row == left[place] or not differences(row, left[place]):
                    del left[place]
                    break
            else:
                at = differences(row, left[-1])[0]
                name = self._names[at]
                column = _spelled(self._connection, self._columns[name].type)
                raise Misfit(
                    f"the field {name!r} holds {brief(row[at])}, which its column, {column}, stores as "
                    f"{brief(left[-1][at])}. Alter the table, or change the field in an earlier operator"
                )


class _CreateTemporary(sa.schema.ExecutableDDLElement):
    def __init__(self, name: str, shape: Any) -> None:
        self.name, self.shape = name, shape


@compiles(_CreateTemporary)
def _create_temporary(statement: _CreateTemporary, compiler: Any, **_: Any) -> str:
    return f"CREATE TEMPORARY TABLE {statement.name} AS {compiler.sql_compiler.process(statement.shape)}"


def _bound_type(connection: Any, held: Any, kind: str | None) -> Any:
    """The type that SQLAlchemy should take a column for. Reflection does not say what text stands for."""
    if isinstance(held, sa.Uuid) and is_mysql(connection):  # mysql-connector takes one only as text
        return sa.String()
    if isinstance(held, sa.String) and kind in ("list", "dict"):
        return sa.JSON(none_as_null=True)
    if isinstance(held, sa.JSON):
        return held.adapt(type(held), none_as_null=True)
    if isinstance(held, sa.String) and kind == "UUID" and held.length == 32:
        return sa.Uuid(native_uuid=False)
    return held


def _bound_values(values: list[Any], bound: Any) -> list[Any]:
    """A column with no zone gets a zoned time as UTC. The database would use the connection's zone."""
    if isinstance(bound, sa.DateTime):
        zone = datetime.UTC if bound.timezone else None
        return [
            value.astimezone(datetime.UTC).replace(tzinfo=zone) if getattr(value, "tzinfo", None) else value
            for value in values
        ]
    if isinstance(bound, sa.String):
        return [str(value) if isinstance(value, uuid.UUID) else value for value in values]
    return values


def _as_stored(column: Any) -> Any:
    if isinstance(column.type, (sa.Numeric, sa.Float)):  # SQLAlchemy would round what it reads
        return sa.type_coerce(column, sa.types.NullType()).label(column.key)
    return (sa.func.rtrim(column) if isinstance(column.type, sa.CHAR) else column).label(column.key)


def _same(given: Any, stored: Any) -> bool:
    if given == stored:
        return True
    if {type(given), type(stored)} == {float, decimal.Decimal}:  # 19.99 and Decimal("19.99")
        return decimal.Decimal(str(given)) == decimal.Decimal(str(stored))
    if isinstance(given, str) and isinstance(stored, (datetime.date, datetime.time)):
        return bool(_parsed(type(stored), given) == stored)
    if type(given) is datetime.date:
        return bool(datetime.datetime.combine(given, datetime.time()) == stored)
    return isinstance(given, str) and stored is not None and given == str(stored)


def _parsed(kind: Any, text: str) -> Any:
    try:
        return kind.fromisoformat(text)
    except ValueError:
        return None


def _is_about_a_value(error: Exception) -> bool:
    """Whether the row is at fault, and not the connection, the disk or a permission."""
    if not isinstance(error, sa.exc.DBAPIError) or isinstance(
        error, (sa.exc.DataError, sa.exc.IntegrityError)
    ):
        return True
    # MySQL's drivers file a wrong value and a failed CHECK under other classes.
    code = next(iter(getattr(error.orig, "args", ())), None)
    if str(code).startswith("Error binding parameter"):  # SQLite's, for a column with no type
        return True
    return code in (1265, 1292, 1364, 1366, 3819, 4025)
