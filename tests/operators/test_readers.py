import gzip
import itertools
import json
from pathlib import Path

import fsspec
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from flow_parts import double, fragile, through

from oryxnb import EndOperator, FlowError, NoOpOperator
from oryxnb.errors import OryxError
from oryxnb.operators import FilterOperator, FrameCollector, OperatorError, read_csv, read_jsonl, read_parquet

RECORDS = [
    {"id": 2**60 + 1, "zip": "00501", "price": 1.5},
    {"id": None, "zip": 'a,\n"é"', "price": None},
    {"id": 3, "zip": None, "price": 2.0},
]
TABLE = pa.Table.from_pylist(RECORDS)
FRAME = TABLE.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def saved(name):
    if ".jsonl" in name:
        with fsspec.open(name, "wt", compression="infer") as file:
            file.writelines(f"{json.dumps(record)}\n" for record in RECORDS)
    else:
        (FRAME.to_csv if ".csv" in name else FRAME.to_parquet)(name, index=False)
    return name


@pytest.mark.parametrize(
    "source",
    [
        lambda: iter(RECORDS),
        lambda: FRAME,
        lambda: TABLE,
        lambda: pl.from_arrow(TABLE),
        lambda: saved("a.csv"),
        lambda: read_csv(saved("a.csv.gz")),
        lambda: Path(saved("a.jsonl")),
        lambda: read_jsonl(saved("a.jsonl.gz")),
        lambda: saved("a.parquet"),
    ],
)
def test_every_source_gives_the_same_records_and_chunks(source):
    assert through(NoOpOperator(), source()) == RECORDS
    chunks = through(NoOpOperator(), source(), chunk_size=2)
    assert [len(chunk) for chunk in chunks] == [2, 1]
    assert [record for chunk in chunks for record in through(NoOpOperator(), chunk)] == RECORDS


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_files_are_read_from_s3(s3_bucket, name):
    assert through(NoOpOperator(), saved(f"s3://{s3_bucket}/{name}")) == RECORDS
    with pytest.raises(OryxError, match=f"Can't read .*no-{name}"):
        through(double, f"s3://{s3_bucket}/no-{name}")


def test_a_source_is_streamed():
    endless = ({"bad": n == 100} for n in itertools.count())
    with pytest.raises(OperatorError):
        through(fragile, endless)
    assert next(endless) == {"bad": False}


def test_a_named_index_is_a_field():
    frame = pd.DataFrame({"city": ["a", "a"], "n": [1, 2]}).groupby("city").sum()
    assert through(NoOpOperator(), frame) == [{"city": "a", "n": 3}]


def test_rows_that_a_reader_skips_are_reported():
    Path("a.csv").write_text("Sales\n\ncity;amount\nLyon;1,5\nGraz;2,5\nTotal;4,0\n")
    assert list(read_csv("a.csv")) == [{"city": "Lyon", "amount": 1.5}, {"city": "Graz", "amount": 2.5}]
    assert "Skipped the totals row" in repr((NoOpOperator() >> EndOperator()).run("a.csv"))


def test_json_lines_take_a_mark_blank_lines_and_uneven_records():
    Path("a.jsonl").write_bytes('\ufeff{"a": "x\u2028y"}\r\n\r\n{"b": [1, "c"]}'.encode())
    assert list(read_jsonl("a.jsonl")) == [{"a": "x\u2028y"}, {"b": [1, "c"]}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"a": 1}\n{"a": \n', "line 2 is not JSON"),
        ("a.jsonl", b'{"a": "cu\n', "Unterminated string.: "),
        ("a.jsonl", b'{"a": "\xe9"}', "Give its encoding"),
        ("a.jsonl.gz", gzip.compress(b"1\n" * 99)[:-9], "Can't read a.jsonl.gz"),
        ("a.parquet", b"a,b", "Can't read a.parquet"),
        ("a.csv", b"a,a\n1,2\n", "Two columns are named 'a'"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(OryxError, match=message):
        through(NoOpOperator(), name)


def test_other_bad_sources():
    with pytest.raises(FlowError, match=r"There is no file 'absent.csv'"):
        through(double, "absent.csv")
    with pytest.raises(FlowError, match=r"For one record: flow.run\(\[record\]\)"):
        through(double, {"a": 1})
    with pytest.raises(FlowError, match=r"no column 'prize'. Did you mean 'price'"):
        list(read_parquet(saved("a.parquet"), columns=["prize"]))


def test_slugs_give_files_that_spell_their_headers_differently_the_same_fields():
    Path("a.csv").write_text("Shop,Net amount\nOslo,1\n")
    pd.DataFrame({"SHOP": ["Oslo"], "Net-Amount": [1]}).to_excel("b.xlsx", index=False)
    for name in "a.csv", "b.xlsx":
        assert list(read_csv(name, slugs=True)) == [{"shop": "Oslo", "net_amount": 1}]


@pytest.mark.parametrize("chunk_size", [None, 10])
def test_a_filter_keeps_a_gap_that_is_not_the_number_it_drops(chunk_size):
    Path("codes.csv").write_text("id,code\n1,9\n2,\n3,2\n")
    out = FrameCollector()
    flow = FilterOperator(lambda row: row["code"] != 9) >> out >> EndOperator()
    flow.run("codes.csv", chunk_size=chunk_size)
    assert out.frame.id.tolist() == [2, 3]
