import datetime as dt

import numpy as np
import pytest
import sqlalchemy as sa
from flow_parts import fragile

from oryxnb import EndOperator, NoOpOperator
from oryxnb.operators import OperatorError, ParquetWriter, SqlWriter, WriteError


def write(database, records, table="t", **options):
    (fragile >> SqlWriter(database, table, batch_size=2, **options) >> EndOperator()).run(records)


def rows(database, table="t"):
    with database.connect() as connection:
        found = connection.execute(sa.Table(table, sa.MetaData(), autoload_with=connection).select())
        return [dict(row) for row in found.mappings()]


def execute(database, statement):
    with database.begin() as connection:
        connection.exec_driver_sql(statement)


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
    with pytest.raises(WriteError, match=r"(?i)unique"):
        write(database, [{"a": 2}, {"a": 3}, {"a": 2}], if_exists=if_exists)
    assert rows(database) == [{"a": 1}]


@pytest.mark.parametrize("autocommit", [False, True])
def test_a_dropped_table_comes_back_if_a_later_writer_fails(database, autocommit):
    write(database, [{"a": 1}])
    engine = sa.create_engine(database.url, isolation_level="AUTOCOMMIT") if autocommit else database
    flow = SqlWriter(engine, "t", if_exists="replace") >> ParquetWriter("a.parquet") >> EndOperator()
    with pytest.raises(WriteError, match="ParquetWriter"):
        flow.run([{"other": [1]}, {"other": ["a"]}])
    engine.dispose()
    assert rows(database) == [{"a": 1}]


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
    name = 'x"; DROP TABLE t; --'
    record = {name: name, "50% (net)": 1, "a:b": 2, "select": 3}
    write(database, [record], table=name)
    assert rows(database, name) == [record]
