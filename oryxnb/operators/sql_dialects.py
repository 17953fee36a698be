"""What SqlWriter must know of each database that SQLAlchemy does not say."""

from __future__ import annotations

import re
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

_POSTGRESQL_NAME_BYTES = 63
_OID = "to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name)))"

_MYSQL_CASCADES = """
    SELECT constraint_schema, table_name FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = COALESCE(:schema, DATABASE()) AND referenced_table_name = :name
    AND NOT (constraint_schema = unique_constraint_schema AND table_name = :name)
    AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')"""
# The other tables that a DELETE would change. Reflection would have to read every table of every schema.
_CASCADES = {
    "mysql": _MYSQL_CASCADES,
    "mariadb": _MYSQL_CASCADES,
    "postgresql": f"""
        SELECT nspname, relname FROM pg_constraint
        JOIN pg_class ON pg_class.oid = conrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE confrelid = {_OID}
        AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
        UNION SELECT nspname, relname FROM pg_inherits
        JOIN pg_class ON pg_class.oid = inhrelid JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE inhparent = {_OID} AND NOT relispartition""",
    "sqlite": """
        SELECT :schema, child.name FROM {catalog} child,
        pragma_foreign_key_list(child.name, COALESCE(:schema, 'main')) link
        WHERE child.type = 'table'
        AND link."table" = :name COLLATE NOCASE AND child.name <> :name COLLATE NOCASE
        AND on_delete NOT IN ('RESTRICT', 'NO ACTION')""",
}
_MYSQL_TRIGGERS = """
    SELECT trigger_name, event_manipulation FROM information_schema.triggers
    WHERE event_object_schema = COALESCE(:schema, DATABASE()) AND event_object_table = :name"""
# Each one's name, and a text that names its events before the word ON.
_TRIGGERS = {
    "mysql": _MYSQL_TRIGGERS,
    "mariadb": _MYSQL_TRIGGERS,
    "postgresql": f"""
        SELECT tgname, pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
        AND tgrelid = {_OID}""",
    "sqlite": "SELECT name, sql FROM {catalog} WHERE type = 'trigger' AND tbl_name = :name COLLATE NOCASE",
}
# A row if the table has more to it than its columns: grants, policies, views, partitions, comments.
_POSTGRESQL_EXTRAS = f"""
    SELECT 1 FROM pg_class own WHERE own.oid = {_OID} AND (
        relkind <> 'r' OR relacl IS NOT NULL OR relrowsecurity OR pg_get_userbyid(relowner) <> current_user
        OR EXISTS (SELECT FROM pg_depend WHERE refobjid = own.oid AND deptype <> 'i')
        OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = own.oid)
        OR EXISTS (SELECT FROM pg_description WHERE objoid = own.oid)
        OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = own.oid AND attacl IS NOT NULL))"""
_SQLITE_USERS = "SELECT sql FROM {catalog} WHERE type IN ('view', 'trigger')"


def is_mysql(connection: Any) -> bool:
    return connection.dialect.name in ("mysql", "mariadb")


def can_roll_back_ddl(connection: Any) -> bool:
    """Elsewhere CREATE TABLE and DROP TABLE commit at once, and with them all that came before."""
    return connection.dialect.name in ("sqlite", "postgresql", "mssql", "duckdb")


def begin(connection: Any) -> None:
    connection.execution_options(isolation_level=connection.default_isolation_level)
    connection.begin()
    # Python's driver leaves CREATE and DROP outside the transaction unless one has been begun.
    driver = connection.connection.dbapi_connection
    if connection.dialect.name == "sqlite" and not getattr(driver, "in_transaction", True):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    elif is_mysql(connection):  # the driver itself may have been told to commit each statement
        connection.exec_driver_sql("START TRANSACTION")


def stored_name(connection: Any, name: str) -> str:
    """PostgreSQL cuts a long name without a word. The others refuse it."""
    if connection.dialect.name != "postgresql":
        return name
    return name.encode()[:_POSTGRESQL_NAME_BYTES].decode(errors="ignore")


def column_key(connection: Any, name: str) -> str:
    """Two names with one key can't both be columns of a table."""
    if connection.dialect.name == "sqlite":
        return name.encode().lower().decode()  # it folds only ASCII
    return name.lower() if is_mysql(connection) else name


def column_type(kind: str | None) -> Any:
    """The type of a new column, or None. MySQL's defaults drop fractions, of numbers and of seconds."""
    types: dict[str | None, tuple[Any, Any]] = {
        "boolean": (sa.Boolean(), None),
        "integer": (sa.BigInteger(), None),
        "float": (sa.Double(), None),
        "decimal": (sa.Numeric(), mysql.DECIMAL(65, 30)),
        "text": (sa.Text(), mysql.LONGTEXT(charset="utf8mb4")),
        "bytes": (sa.LargeBinary(), mysql.LONGBLOB()),
        "datetime": (sa.DateTime(), mysql.DATETIME(fsp=6)),
        "zoned datetime": (sa.DateTime(timezone=True), mysql.DATETIME(fsp=6)),
        "date": (sa.Date(), None),
        "time": (sa.Time(), mysql.TIME(fsp=6)),
        "duration": (sa.Interval(), None),
        "UUID": (sa.Uuid(), None),
        "list": (sa.JSON(), None),
        "dict": (sa.JSON(), None),
    }
    usual, in_mysql = types.get(kind or "text", (None, None))
    return usual if in_mysql is None else usual.with_variant(in_mysql, "mysql", "mariadb")


def moves_with_the_zone(connection: Any, held: Any) -> bool:
    """Whether a time for this column is taken to be in the connection's zone, and that is not UTC."""
    if not is_mysql(connection) or not isinstance(held, sa.TIMESTAMP):
        return False
    zone, system = connection.exec_driver_sql("SELECT @@session.time_zone, @@system_time_zone").one()
    return (system if zone == "SYSTEM" else zone) not in ("+00:00", "UTC")


def refuse_unless_transactional(connection: Any, table: Any) -> None:
    query = """
        SELECT t.engine FROM information_schema.tables t JOIN information_schema.engines e USING (engine)
        WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name AND transactions <> 'YES'"""
    names = {"schema": table.schema, "name": table.name}
    if is_mysql(connection) and (engine := connection.execute(sa.text(query), names).scalar()):
        raise ValueError(f"a {engine} table can't undo a failed write. Alter it to ENGINE=InnoDB")


def has_rows(connection: Any, name: str, schema: str | None) -> bool:
    any_row: Any = sa.select(sa.literal_column("1")).select_from(sa.table(name, schema=schema)).limit(1)
    return bool(connection.execute(any_row).first())


def _ask(connection: Any, query: str, table: Any) -> list[Any]:
    catalog = connection.dialect.identifier_preparer.quote_schema(table.schema or "main")
    query = query.format(catalog=catalog.replace(":", r"\:") + ".sqlite_master")
    return list(connection.execute(sa.text(query), {"schema": table.schema, "name": table.name}))


def _triggers(connection: Any, table: Any) -> list[Any]:
    query = _TRIGGERS.get(connection.dialect.name)
    return _ask(connection, query, table) if query else []


def refuse_delete_triggers(connection: Any, table: Any) -> None:
    for name, events in _triggers(connection, table):
        if re.match(r"(?is)((?!\son\s).)*\bdelete\b", events) and has_rows(
            connection, table.name, table.schema
        ):
            raise ValueError(
                f"replacing its rows would fire the trigger {name!r}, which may change other tables. "
                "If that is meant, delete the rows yourself, and give if_exists='append'"
            )


def can_make_anew(connection: Any, table: Any) -> bool:
    """Whether dropping a table can be undone, and loses nothing but its columns."""
    is_constrained = any(
        len(each.columns) or isinstance(each, sa.CheckConstraint) for each in table.constraints
    )
    has_rules = any(column.server_default or not column.nullable for column in table.columns)
    if not can_roll_back_ddl(connection) or is_constrained or has_rules or table.indexes:
        return False
    if connection.dialect.name == "postgresql":
        return not _ask(connection, _POSTGRESQL_EXTRAS, table)
    users = _ask(connection, _SQLITE_USERS, table) if connection.dialect.name == "sqlite" else []
    name = rf"(?i)(?<!\w){re.escape(table.name)}(?!\w)"
    return not _triggers(connection, table) and not any(re.search(name, text) for (text,) in users)


def refuse_to_cascade(connection: Any, table: Any) -> None:
    if query := _CASCADES.get(connection.dialect.name):
        children = _ask(connection, query, table)
    else:
        links = sa.inspect(connection).get_multi_foreign_keys(schema=table.schema)
        children = [
            child
            for child, keys in links.items()
            if child[1] != table.name and any(key["referred_table"] == table.name for key in keys)
        ]
    for schema, name in children:
        if has_rows(connection, name, schema):
            raise ValueError(
                f"replacing its rows would delete or orphan rows of the table {name!r}, which refers to it. "
                "Write to another table, and update this one from that"
            )
