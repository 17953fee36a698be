import datetime as dt
import re
import signal
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from flow_parts import fragile

from oryxnb import BaseOperator, EndOperator, FlowError, NoOpOperator
from oryxnb.operators import CsvWriter, FrameCollector, OperatorError, SqlWriter, WriteError


def write(database, records, table="t", **options):
    (fragile >> SqlWriter(database, table, batch_size=2, **options) >> EndOperator()).run(records)


def rows(database, table="t"):
    with database.connect() as connection:
        found = connection.execute(sa.Table(table, sa.MetaData(), autoload_with=connection).select())
        return [dict(row) for row in found.mappings()]


def is_mysql(database):
    return database.name in ("mysql", "mariadb")


def execute(database, statement):
    with database.begin() as connection:
        connection.exec_driver_sql(statement)


@pytest.mark.parametrize("chunk_size", [None, 10])
def test_a_field_that_a_record_lacks_gets_its_columns_default(database, chunk_size):
    execute(database, "CREATE TABLE t (n INT DEFAULT 7, cur VARCHAR(3) NOT NULL DEFAULT 'EUR')")
    records = [{"n": 1}, {"n": 2, "cur": "USD"}, {}, {}, {"n": None}, {"cur": None}, {"n": 1.5}, {"n": 3}]
    flow = SqlWriter(database, "t", if_exists="append", batch_size=7) >> EndOperator()
    flow.run(records, on_error="set_aside", chunk_size=chunk_size)
    stored = [tuple(row.values()) for row in rows(database)]
    assert stored == [(1, "EUR"), (2, "USD"), (7, "EUR"), (7, "EUR"), (None, "EUR"), (3, "EUR")]
    assert flow.failures.record.tolist() == [{"cur": None}, {"n": 1.5}]


def test_values_keep_their_types_and_late_fields_are_kept(database):
    late = {
        "day": dt.date(2024, 1, 2),
        "at": dt.datetime(2024, 1, 2, 3),
        "ok": True,
        "doc": {"a": [1, "b"]},
        "text": "é",
    }
    early = [{"id": 2**60 + 1, "n": np.int64(1)}, {"id": 2, "n": float("nan")}]
    write(database.url.render_as_string(), [*early, {"id": 3, "n": 0.5, **late}])
    blank = dict.fromkeys(late)
    if is_mysql(database):  # MariaDB's JSON is text
        late["doc"] = '{"a": [1, "b"]}'
    assert rows(database) == [
        {"id": 2**60 + 1, "n": 1, **blank},
        {"id": 2, "n": None, **blank},
        {"id": 3, "n": 0.5, **late},
    ]


def test_a_table_that_is_there_is_not_touched_unless_asked(database):
    flow = SqlWriter(database, "t") >> EndOperator()
    flow.run([{"a": 0}])
    flow.run([{"a": 1}])
    with pytest.raises(WriteError, match=r"the table exists. Give if_exists="):
        write(database, [{"a": 2}])
    write(database, [{"a": 3}], if_exists="append")
    assert rows(database) == [{"a": 1}, {"a": 3}]
    if is_mysql(database):
        with pytest.raises(WriteError, match="'a' holds float"):
            write(database, [{"a": 0.5, "b": "new"}], if_exists="replace")
        assert rows(database) == [{"a": 1}, {"a": 3}]
    else:
        write(database, [{"a": 0.5, "b": "new"}], if_exists="replace")
        assert rows(database) == [{"a": 0.5, "b": "new"}]
    write(database, [], if_exists="replace")
    assert rows(database) == []


@pytest.mark.parametrize("if_exists", ["replace", "append"])
def test_a_failed_run_leaves_the_table_as_it_was(database, if_exists):
    execute(database, "CREATE TABLE t (a INTEGER PRIMARY KEY)")
    write(database, [{"a": 1}], if_exists=if_exists)
    with pytest.raises(OperatorError):
        write(database, [{"a": 2}, {"a": 3}, {"a": 4}, {"bad": 1}], if_exists=if_exists)
    with pytest.raises(WriteError, match=r"(?i)unique|duplicate"):
        write(database, [{"a": 2}, {"a": 3}, {"a": 2}], if_exists=if_exists)
    assert rows(database) == [{"a": 1}]


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_dropped_table_comes_back_if_a_later_writer_fails(database, autocommit):
    write(database, [{"a": 1}])
    options = (
        {"connect_args": {"autocommit": True}} if is_mysql(database) else {"isolation_level": "AUTOCOMMIT"}
    )
    engine = sa.create_engine(database.url, **options) if autocommit else database
    flow = SqlWriter(engine, "t", if_exists="replace") >> SqlWriter(engine, "new")
    flow = flow >> CsvWriter("a.csv", columns=["z"]) >> EndOperator()
    with pytest.raises(WriteError, match="CsvWriter"):
        flow.run([{"a" if is_mysql(database) else "other": 2}])
    engine.dispose()
    assert rows(database) == [{"a": 1}]
    assert sa.inspect(database).get_table_names() == ["t"]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"late": 1}, "no column for the field 'late'"),
        ({"a": 1.5}, "'a' holds float values"),
        ({"a": "x"}, "'a' holds text"),
    ],
)
def test_appending_refuses_by_name_what_does_not_fit(database, record, message):
    write(database, [{"a": 1}])
    with pytest.raises(WriteError, match=message):
        write(database, [record], if_exists="append")
    assert rows(database) == [{"a": 1}]


def test_two_tables_of_one_database(database):
    url = database.url.render_as_string()
    (NoOpOperator() >> [SqlWriter(url, "t"), SqlWriter(url, "u")] >> EndOperator()).run([{"a": 1}])
    assert rows(database, "t") == rows(database, "u") == [{"a": 1}]


def test_names_and_values_stay_text(database):
    name = 'x"; DROP TABLE t; -- 5%'
    record = {name: name, "50% (net)": 1, "a:b": 2, "select": 3}
    write(database, [record], table=name)
    assert rows(database, name) == [record]


def test_what_is_written_reads_back_equal_from_a_new_table_and_after_an_append(database):
    record = {
        "price": Decimal("19.99"),
        "ratio": 0.1 + 0.2,
        "at": pd.Timestamp("2024-01-02 03:04:05.678901"),
        "time": dt.time(1, 2, 3, 456789),
        "text": "\N{GRINNING FACE}" * 20_000,
        "bytes": b"\0\xff" * 40_000,
        "user.id": 1,
        "user_id": 2,
        "user id": 3,
    }
    for _ in range(2):
        write(database, [{**record, "id": uuid.UUID(int=7), "doc": [1]}], if_exists="append")
    table = sa.Table("t", sa.MetaData(), sa.Column("ratio", sa.Double), autoload_with=database)
    with database.connect() as connection:
        found = connection.execute(table.select()).mappings().all()
    assert [{name: row[name] for name in record} for row in found] == [record] * 2


@pytest.mark.parametrize(
    "database", ["postgresql", "pymysql", "mysqlconnector", "no returning"], indirect=True
)
@pytest.mark.parametrize(
    ("column", "fits", "changed"),
    [
        ("NUMERIC(10)", 2, 1.5),
        ("NUMERIC(10, 2)", 19.99, Decimal("0.005")),
        ("FLOAT(24)", 0.5, 0.123456789012),
        ("VARCHAR(3)", "abc", "abcd"),
        ("CHAR(3)", "a", "abcd"),
        ("SMALLINT", 7, 70_000),
        ("TIME(0)", dt.time(1, 2, 3), dt.time(1, 2, 3, 400_000)),
    ],
)
def test_a_value_that_its_column_would_change_is_refused(database, column, fits, changed):
    execute(database, f"CREATE TABLE t (v {column})")
    write(database, [{"v": fits}, {"v": None}], if_exists="append")
    before = rows(database)
    with pytest.raises(WriteError, match=r"'v'|too long|out of range"):
        write(database, [{"v": changed}], if_exists="replace")
    assert rows(database) == before


@pytest.mark.parametrize("values", [[2**60 + 1, 0.5], [2**70], [pd.Timestamp(1)], [object()]])
def test_a_value_that_a_new_table_would_change_is_refused_and_leaves_no_table(database, values):
    with pytest.raises(WriteError):
        write(database, [{"v": value} for value in values])
    assert sa.inspect(database).get_table_names() == []


def test_a_duration_is_refused_where_it_would_become_a_date(database):
    records = [{"v": dt.timedelta(days=40, microseconds=1)}]
    if database.name == "postgresql":
        write(database, records)
        assert rows(database) == records
    else:
        with pytest.raises(WriteError, match="'v' holds duration"):
            write(database, records)


def test_the_database_may_number_the_rows(database):
    key = {"sqlite": "INTEGER", "postgresql": "SERIAL"}.get(database.name, "INTEGER AUTO_INCREMENT")
    execute(database, f"CREATE TABLE t (id {key} PRIMARY KEY, a INTEGER)")
    blank = {} if database.name == "postgresql" else {"id": None}
    write(database, [{"a": 5, **blank}, {"a": 6, **blank}], if_exists="append")
    assert rows(database) == [{"id": 1, "a": 5}, {"id": 2, "a": 6}]


def test_zoned_times_are_not_shifted_by_the_connections_zone(database):
    noon = dt.datetime(2024, 1, 1, 12)
    zoned = [{"v": dt.datetime(2024, 1, 1, 7, tzinfo=dt.timezone(dt.timedelta(hours=-5)))}]
    execute(database, f"CREATE TABLE t (v {'DATETIME' if is_mysql(database) else 'TIMESTAMP'})")
    write(database, zoned, if_exists="append")
    assert rows(database) == [{"v": noon}]
    if database.name == "postgresql":
        write(database, zoned, table="u")
        with pytest.raises(WriteError, match="WITH TIME ZONE"):
            write(database, [{"v": noon}], table="u", if_exists="append")
        assert rows(database, "u") == zoned
    elif is_mysql(database):
        execute(database, "CREATE TABLE u (v TIMESTAMP)")
        with pytest.raises(WriteError, match="would shift times"):
            write(database, zoned, table="u", if_exists="append")


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_replacing_never_changes_another_table(database, action):
    execute(database, "CREATE TABLE t (a INTEGER PRIMARY KEY)")
    execute(database, f"CREATE TABLE kid (a INTEGER, FOREIGN KEY (a) REFERENCES t (a) ON DELETE {action})")
    write(database, [{"a": 1}], if_exists="replace")
    write(database, [{"a": 1}], table="kid", if_exists="append")
    with pytest.raises(WriteError, match="rows of the table 'kid'"):
        write(database, [{"a": 1}], if_exists="replace")
    assert rows(database) == rows(database, "kid") == [{"a": 1}]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_long_names_are_cut_alike_each_time_and_never_merged(database):
    name = "é" * 40
    flow = SqlWriter(database, "t", if_exists="append") >> EndOperator()
    flow.run([{name: 1}])
    assert "cuts the column name" in repr(flow.run([{name: 2}]))
    with pytest.raises(WriteError, match="cuts both"):
        flow.run([{name: 3, name + "x": 4}])
    assert rows(database) == [{"é" * 31: 1}, {"é" * 31: 2}]
    with pytest.raises(WriteError, match="cut this name short"):
        write(database, [{"a": 1}], table=name)


@pytest.mark.parametrize("database", ["pymysql"], indirect=True)
def test_a_table_that_cannot_roll_back_is_refused(database):
    execute(database, "CREATE TABLE t ENGINE=MyISAM SELECT 1 AS a")
    with pytest.raises(WriteError, match="ENGINE=InnoDB"):
        write(database, [{"a": 2}], if_exists="replace")
    assert rows(database) == [{"a": 1}]


@pytest.mark.parametrize("moment", ["inserting", "committing"])
def test_an_interrupt_publishes_all_or_nothing(database, moment):
    deleting = []

    def after_a_statement(connection, cursor, statement, *_):
        if statement == "DELETE FROM t":
            deleting.append(connection)
        if moment == "inserting" and re.match(r'INSERT INTO "?(oryx_)?new', statement):
            signal.raise_signal(signal.SIGINT)

    def at_a_commit(connection):
        if connection in deleting:
            signal.raise_signal(signal.SIGINT)

    write(database, [{"a": 1}])
    flow = SqlWriter(database, "t", if_exists="replace") >> SqlWriter(database, "new")
    flow = flow >> CsvWriter("a.csv") >> EndOperator()
    sa.event.listen(database, "after_cursor_execute", after_a_statement)
    sa.event.listen(database, "commit", at_a_commit)
    with pytest.raises(KeyboardInterrupt) as caught:
        flow.run([{"a": 2}])
    found = {name: rows(database, name) for name in sa.inspect(database).get_table_names()}
    if moment == "inserting":
        assert (found, Path("a.csv").exists(), flow.last_run.state) == ({"t": [{"a": 1}]}, False, "stopped")
    else:
        assert (found, Path("a.csv").exists()) == ({"t": [{"a": 2}], "new": [{"a": 2}]}, True)
        assert flow.last_run.state == "complete" and "is published" in caught.value.__notes__[0]


def test_a_field_in_another_case_or_an_infinity_costs_only_its_record(database):
    records = [{"Id": 0, "n": 0.5}, {"id": 1, "n": 1.5}, {"id": 2, "n": float("inf")}, {"id": 3, "n": 3.5}]
    flow = SqlWriter(database, "t") >> EndOperator()
    flow.run(records, on_error="set_aside")
    refused = {"postgresql": [], "sqlite": [0]}.get(database.name, [0, 2])
    assert list(flow.failures.get("record", [])) == [records[at] for at in refused]
    kept = [record["n"] for at, record in enumerate(records) if at not in refused]
    assert [row["n"] for row in rows(database)] == kept


def test_replace_keeps_a_table_that_has_a_key(database):
    execute(database, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
    execute(database, "INSERT INTO t VALUES (1)")
    with pytest.raises(WriteError, match="no column for the field 'extra'"):
        write(database, [{"id": 2, "extra": 3}], if_exists="replace")
    assert rows(database) == [{"id": 1}]


def test_rows_that_the_user_has_not_committed_to_a_database_in_memory_are_kept():
    engine = sa.create_engine("sqlite://")
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE TABLE own (a)")
        connection.exec_driver_sql("INSERT INTO own VALUES (1)")
        write(engine, [{"a": 2}])
        connection.commit()
    assert rows(engine, "own") == [{"a": 1}]


def test_an_error_page_does_not_empty_a_table(database):
    write(database, [{"a": 1}])
    Path("page.csv").write_text("Internal Server Error")
    with pytest.raises(FlowError, match="The source holds no records"):
        write(database, "page.csv", if_exists="replace")
    assert rows(database) == [{"a": 1}]


def test_replacing_fires_no_trigger(database):
    write(database, [{"a": 1}])
    write(database, [{"a": 1}], "child")
    body = "DELETE FROM child;"
    if database.name == "postgresql":
        function = f"CREATE OR REPLACE FUNCTION sweep() RETURNS trigger AS 'BEGIN {body} RETURN OLD; END'"
        execute(database, f"{function} LANGUAGE plpgsql")
    action = "EXECUTE FUNCTION sweep()" if database.name == "postgresql" else f"BEGIN {body} END"
    execute(database, f"CREATE TRIGGER sweep AFTER DELETE ON t FOR EACH ROW {action}")
    with pytest.raises(WriteError, match="fire the trigger 'sweep'"):
        write(database, [{"a": 2}], if_exists="replace")
    assert rows(database) == rows(database, "child") == [{"a": 1}]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    "extra",
    [
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "GRANT SELECT ON t TO PUBLIC",
        "COMMENT ON COLUMN t.a IS 'mine'",
        "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1)",
        "CREATE TABLE whole (a bigint) PARTITION BY LIST (a); ALTER TABLE whole ATTACH PARTITION t DEFAULT",
    ],
)
def test_a_table_with_more_than_columns_is_not_made_anew(database, extra):
    write(database, [{"a": 1}])
    execute(database, extra)
    before = rows(database)
    with pytest.raises(WriteError, match=r"no column for the field 'b'|'child'"):
        write(database, [{"a": 2, "b": 3}], if_exists="replace")
    assert rows(database) == before


@pytest.mark.parametrize("database", ["pymysql", "no returning"], indirect=True)
def test_a_missing_key_is_not_stored_as_zero(database):
    execute(database, "CREATE TABLE t (a INT PRIMARY KEY, b INT)")
    with pytest.raises(WriteError, match="'a' is missing"):
        write(database, [{"a": 1, "b": 1}, {"a": None, "b": 2}], if_exists="append")
    assert rows(database) == []


def test_a_long_id_after_a_float_is_kept(database):
    write(database, [{"score": 0.5, "id": 2**60 + 1}])
    assert rows(database) == [{"score": 0.5, "id": 2**60 + 1}]


def test_a_writer_keeps_off_rows_that_others_put_in_its_table(database):
    flow = SqlWriter(database, "t") >> EndOperator()
    flow.run([{"a": 1}])
    execute(database, "UPDATE t SET a = 2")
    with pytest.raises(WriteError, match="the table exists"):
        flow.run([{"a": 3}])
    assert rows(database) == [{"a": 2}]


def test_a_view_is_not_replaced(database):
    write(database, [{"a": 1, "b": 2}])
    execute(database, "CREATE VIEW v AS SELECT a FROM t")
    with pytest.raises(WriteError, match="it is a view"):
        write(database, [{"a": 1}], "v", if_exists="replace")
    assert rows(database) == [{"a": 1, "b": 2}]


def test_replacing_breaks_no_view(database):
    write(database, [{"a": 1, "b": 2}])
    execute(database, "CREATE VIEW v AS SELECT b FROM t")
    try:
        with pytest.raises(WriteError):
            write(database, [{"a": 1, "c": 3}], if_exists="replace")
        assert rows(database, "v") == [{"b": 2}]
    finally:
        execute(database, "DROP VIEW v")


def test_a_preview_does_not_use_up_the_records(database):
    class Unseen(BaseOperator):
        def __init__(self):
            super().__init__()
            self.seen = set()

        def execute(self, data, context):
            if data["a"] not in self.seen:
                self.seen.add(data["a"])
                return data, context

    unseen = Unseen()
    for writer in (FrameCollector(), SqlWriter(database, "t")):
        (unseen >> writer >> EndOperator()).run([{"a": 1}, {"a": 1}])
    assert rows(database) == [{"a": 1}]


def test_a_table_that_took_the_place_of_the_writers_own_is_refused(database):
    flow = SqlWriter(database, "t") >> EndOperator()
    flow.run([{"a": 1}])
    execute(database, "DROP TABLE t")
    execute(database, "CREATE TABLE t (a INTEGER, b INTEGER)")
    with pytest.raises(FlowError, match="the table exists"):
        flow.run([{"a": 1}])


def test_a_used_up_iterator_does_not_empty_a_table(database):
    records = map(dict, [{"a": 1}])
    write(database, records)
    with pytest.raises(FlowError, match="used up"):
        write(database, records, if_exists="replace")
    assert rows(database) == [{"a": 1}]


@pytest.mark.parametrize("old", [3, 1.5, True, dt.date(2024, 1, 1), b"x"])
@pytest.mark.parametrize("odd", [[1, 2], {"a": 1}])
def test_a_list_meets_a_column_of_another_type(database, old, odd):
    def run(felt, if_exists):
        flow = SqlWriter(database, "t", if_exists=if_exists) >> EndOperator()
        flow.run([{"id": 0, "felt": None}, {"id": 1, "felt": felt}], on_error="set_aside")
        return flow.failures.record.tolist()

    run(old, "replace")
    assert run(odd, "append") == [{"id": 1, "felt": odd}]
    # MySQL can't make a table anew within a transaction.
    assert run(odd, "replace") == [{"id": 1, "felt": odd}] * is_mysql(database)
    assert [row["felt"] for row in rows(database)] == [None] + [odd] * (not is_mysql(database))
