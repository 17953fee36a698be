"""A flow leaves the user's databases, buckets and passwords alone."""

import os
import sqlite3
import subprocess
import sys
import traceback

import boto3
import duckdb
import pytest
from cells import start_script
from flow_parts import through

from oryxnb import BaseOperator, EndOperator, FlowError, NoOpOperator
from oryxnb.errors import OryxError
from oryxnb.operators import CsvWriter, ParquetWriter, SqlWriter, WriteError, read_jsonl, read_parquet


def another_process_can(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("library", [sqlite3, duckdb])
def test_a_database_that_is_open_keeps_its_lock(library):
    os.mkdir("data")
    connection = library.connect("data/shop.db")
    connection.execute("CREATE TABLE t (a INTEGER)")
    connection.execute("BEGIN")
    connection.execute("INSERT INTO t VALUES (1)")
    for source in ["data", "data/shop.db", read_jsonl("data/shop.db"), read_parquet("data/shop.db")]:
        with pytest.raises(FlowError, match="a database that is open here"):
            through(NoOpOperator(), source)
    with pytest.raises(FlowError, match="a database that is open here"):
        through(CsvWriter("data/shop.db"), [{"a": 1}])
    through(CsvWriter("data/beside.csv"), [{"a": 1}])
    wait = ", timeout=0" if library is sqlite3 else ""
    writing = f"import {library.__name__} as d; d.connect('data/shop.db'{wait}).execute('DELETE FROM t')"
    assert not another_process_can(writing)
    connection.close()
    assert another_process_can(writing)


@pytest.mark.parametrize("chain", ["", "filecache::"])
def test_a_mistyped_bucket_is_refused_before_any_record_moves_and_is_not_made(s3_bucket, chain):
    source = iter([{"a": 1}])
    with pytest.raises(WriteError, match=r"(?i)bucket"):
        through(ParquetWriter(f"{chain}s3://{s3_bucket}x/new/a.parquet"), source)
    assert list(source) == [{"a": 1}]
    assert f"{s3_bucket}x" not in str(boto3.client("s3").list_buckets()["Buckets"])


class Calls(BaseOperator):
    def __init__(self, url):
        self.url = url

    def execute(self, data, context):
        raise ConnectionError(f"no answer from {self.url}")


SECRET = "hunter" + "two"


@pytest.mark.parametrize(
    ("step", "source"),
    [
        (SqlWriter(f"postgresql+psycopg://me:{SECRET}@host:port/shop", "t"), [{}]),
        (SqlWriter(f"postgres ql://me:{SECRET}@host/shop", "t"), [{}]),
        (SqlWriter(f"Driver=x;UID=me;PWD={SECRET}", "t"), [{}]),
        (CsvWriter(f"nowhere://me:a/b@{SECRET}@host/a.csv"), [{}]),
        (CsvWriter(f"nowhere://host/a.csv?token={SECRET}"), [{}]),
        (NoOpOperator(), f"memory://me:{SECRET}@host/a.csv"),
        (NoOpOperator(), f"memory://me:{SECRET}@host/a.jsonl"),
        (Calls(f"https://me:{SECRET}@host/"), [{}]),
        (Calls(f"UID=me;PWD={SECRET}"), [{"password": SECRET, "dsn": f"UID=me;PWD={SECRET}"}]),
    ],
    ids=range(9),
)
def test_no_password_is_shown(step, source):
    flow = step >> EndOperator()
    with pytest.raises(OryxError) as caught:
        flow.run(source)
    shown = [repr(flow), flow._repr_html_(), repr(step), str(flow.failures.reason.tolist())]
    shown += caught.value._render_traceback_()
    if not isinstance(step, Calls):  # its cause is the user's own exception
        shown += traceback.format_exception(caught.value)
    assert SECRET not in "".join(shown)


def test_the_next_run_clears_what_a_killed_one_left_and_spares_a_live_one():
    os.mkdir("out")
    process = start_script("""
        import time, oryxnb.operators
        with oryxnb.operators.CsvWriter("out/slow.csv") >> oryxnb.EndOperator():
            print("running", flush=True)
            time.sleep(60)
    """)
    try:
        assert process.stdout.readline() == "running\n"
        through(CsvWriter("out/a.csv") >> CsvWriter("out/b.csv"), [{"a": 1}])
        assert len(os.listdir("out")) == 3
    finally:
        process.kill()
        process.communicate()
    through(CsvWriter("out/a.csv"), [{"a": 1}])
    assert sorted(os.listdir("out")) == ["a.csv", "b.csv"]
