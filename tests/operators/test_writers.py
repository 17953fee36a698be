import csv
import datetime as dt
import os
import tracemalloc
from decimal import Decimal
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from flow_parts import fragile, through
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oryxnb import EndOperator, FlowError, NoOpOperator, operator
from oryxnb.operators import (
    CsvWriter,
    FrameCollector,
    JsonLinesWriter,
    OperatorError,
    ParquetWriter,
    WriteError,
)

WRITERS = {"a.csv": CsvWriter, "a.csv.gz": CsvWriter, "a.jsonl": JsonLinesWriter, "a.parquet": ParquetWriter}


def write(writer, records, **options):
    (fragile >> writer >> EndOperator()).run(records, **options)


def read(path):
    return [{k: v for k, v in record.items() if v is not None} for record in through(NoOpOperator(), path)]


@pytest.fixture(params=["local", "file", "s3"])
def folder(request, tmp_path):
    if request.param == "s3":
        return f"s3://{request.getfixturevalue('s3_bucket')}/new [1]"
    return f"{tmp_path.as_uri()}/new [1]" if request.param == "file" else "new [1]"


def listing(folder):
    filesystem, path = fsspec.core.url_to_fs(folder)
    return sorted(name.rpartition("/")[2] for name in filesystem.ls(path, detail=False, refresh=True))


def test_files_are_published_only_on_success_and_late_fields_are_kept(folder):
    flow = (
        fragile >> [kind(f"{folder}/{name}", batch_size=2) for name, kind in WRITERS.items()] >> EndOperator()
    )
    records = [{"id": n} for n in range(5)] + [{"id": 5.5, "late": "é"}]
    flow.run([{"old": 1}])
    flow.run(records)
    with pytest.raises(OperatorError):
        flow.run([{"id": 9}] * 5 + [{"bad": True}])
    assert listing(folder) == sorted(WRITERS)
    for name in WRITERS:
        assert read(f"{folder}/{name}") == records


def test_nothing_is_published_if_another_writer_fails_at_the_end():
    with pytest.raises(WriteError, match=r"ParquetWriter can't write to a.parquet: the field 'x'"):
        write(CsvWriter("a.csv") >> ParquetWriter("a.parquet"), [{"x": 1}, {"x": "a"}])
    assert os.listdir() == []


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_nothing_is_published_if_the_block_fails(error):
    with pytest.raises(error), CsvWriter("a.csv", batch_size=1) >> EndOperator() as runner:
        runner({"a": 1})
        raise error
    assert os.listdir() == []


def test_a_lost_batch_stops_publishing_even_if_its_error_is_caught():
    flow = ParquetWriter("a.parquet", batch_size=2) >> EndOperator()
    with pytest.raises(WriteError, match="lost a batch"), flow as runner:
        runner({"x": 1})
        with pytest.raises(WriteError):
            runner({"x": "a"})
    assert os.listdir() == []


@pytest.mark.parametrize("name", WRITERS)
def test_a_record_is_written_as_it_was_when_it_passed(name):
    @operator
    def spoil(record):
        record["tags"].append("later")
        record["n"] = 0

    write(WRITERS[name](name) >> spoil, [{"n": 1, "tags": ["a"]}])
    assert read(name) == [{"n": 1, "tags": '["a"]' if "csv" in name else ["a"]}]


@pytest.mark.parametrize("name", WRITERS)
def test_frames_are_written_whatever_each_chunk_holds(name):
    chunks = [pd.DataFrame({"n": [1], "s": [np.nan]}), pd.DataFrame({"n": [2.5], "s": pd.Categorical(["x"])})]
    write(WRITERS[name](name), [*chunks, chunks[0][:0], {"n": np.int8(3), "s": float("nan")}])
    assert read(name) == [{"n": 1}, {"n": 2.5, "s": "x"}, {"n": 3}]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_an_empty_run_replaces_the_earlier_file(name):
    write(WRITERS[name](name), [{"a": 1}])
    write(WRITERS[name](name), [])
    assert read(name) == []


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize(
    "values",
    [
        [1, "a"],
        [1.5, True],
        ["a", b"b"],
        [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5, tzinfo=dt.UTC)],
        [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.UTC)],
        [dt.date(2024, 1, 1), 5],
        [2**60 + 1, 0.5],
        [2**70],
        [[1.5], [True]],
        [{"a": 1.5}, {"a": True}],
        [object()],
    ],
)
def test_parquet_refuses_by_name_what_it_would_have_to_change(values, batch_size):
    with pytest.raises(WriteError, match="the field 'x"):
        write(ParquetWriter("a.parquet", batch_size=batch_size), [{"x": value} for value in values])


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize(
    "values",
    [
        [None, None, "a"],
        [Decimal("1.5"), Decimal("1000.125"), 2],
        [[], [1], [2.5], None],
        [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-01 00:00:00.000000001")],
        [pd.Timestamp("2024-01-01", tz="UTC"), pd.Timestamp("2024-01-01", tz="Asia/Tokyo")],
    ],
)
def test_parquet_widens_a_column(values, batch_size):
    write(ParquetWriter("a.parquet", batch_size=batch_size), [{"x": value} for value in values])
    assert pq.read_table("a.parquet")["x"].to_pylist() == values


def test_parquet_keeps_a_late_nested_field():
    write(ParquetWriter("a.parquet", batch_size=1), [{"x": {}}, {"x": {"a": 1}}, {"x": {"b": "late"}}])
    assert [row.get("x") for row in read("a.parquet")][1:] == [{"a": 1, "b": None}, {"a": None, "b": "late"}]


FIELDS = {
    "a": st.integers(-(2**63), 2**63 - 1),
    "b": st.text(),
    "c": st.booleans(),
    "d": st.floats(allow_nan=False, allow_infinity=False),
}


@settings(
    derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.fixed_dictionaries({}, optional=FIELDS), max_size=8), st.integers(1, 4))
def test_any_records_come_back_whatever_the_batch_size(records, batch_size):
    records.append({"a": 0})
    for name in ("a.jsonl", "a.parquet"):
        write(WRITERS[name](name, batch_size=batch_size), records)
        assert read(name) == records


@pytest.mark.parametrize(
    "writer",
    [
        CsvWriter("a.csv", columns=["a"]),
        ParquetWriter("a.parquet", schema=pa.schema({"a": pa.int8()})),
        ParquetWriter("a.parquet", schema=pa.schema({"a": pa.int8(), "s": pa.struct({"b": pa.int8()})})),
    ],
)
def test_fixed_columns_refuse_another_field_by_name(writer):
    late = (
        {"s": {"b": 1, "late": 2}}
        if "s" in getattr(getattr(writer, "schema", None), "names", "")
        else {"late": 2}
    )
    with pytest.raises(WriteError, match=r"the field '(s.)?late'"):
        write(writer, [{"a": 1}, {"a": 2, **late}])


def test_json_lines_spell_other_values_or_refuse_them_by_name():
    record = {"day": dt.date(2024, 1, 2), "n": np.int64(1), "gap": [float("nan")], "cost": Decimal("0.10")}
    write(JsonLinesWriter("a.jsonl"), [record])
    assert read("a.jsonl") == [{"day": "2024-01-02", "n": 1, "gap": [None], "cost": "0.10"}]
    with pytest.raises(WriteError, match="the field 'x' holds inf"):
        write(JsonLinesWriter("a.jsonl"), [{"x": float("inf")}])


def test_text_in_a_csv_file_does_not_become_a_formula():
    texts = ["=1+1", "@SUM(A1)", "-2+cmd|x", "+44 20 7946", "-1.5e-3", "-"]
    for escape, escaped in [(True, 3), (False, 0)]:
        write(CsvWriter("a.csv", escape_formulas=escape), [{"x": text} for text in texts])
        cells = [row["x"] for row in csv.DictReader(Path("a.csv").read_text().splitlines())]
        assert cells == ["'" + text for text in texts[:escaped]] + texts[escaped:]


def test_the_collector_keeps_its_frame_through_a_failed_run():
    collector = FrameCollector(batch_size=1)
    with pytest.raises(FlowError, match="no frame until"):
        _ = collector.frame
    write(collector, [{"a": 1}, {"a": 2, "id": 2**60 + 1}])
    with pytest.raises(OperatorError):
        write(collector, [{"a": 3}, {"bad": 1}])
    assert collector.frame.a.tolist() == [1, 2]
    assert collector.frame.id[1] == 2**60 + 1


def test_one_writer_takes_two_branches_but_two_do_not_share_a_file():
    writer = JsonLinesWriter("a.jsonl")
    write([writer, writer], [{"a": 1}])
    with pytest.raises(WriteError, match="Two writers would both replace"):
        write([writer, JsonLinesWriter("./a.jsonl")], [{"a": 2}])
    assert read("a.jsonl") == [{"a": 1}] * 2


def test_a_bad_target_is_refused_before_any_record_moves():
    Path("taken").mkdir()
    source = iter([{"a": 1}])
    with pytest.raises(WriteError, match="it is a folder"):
        write(CsvWriter("taken"), source)
    assert list(source) == [{"a": 1}]


def test_a_missing_return_is_named():
    with pytest.raises(OperatorError, match="lack a return"):
        write(operator(lambda record: None) >> FrameCollector(), [{}])


def test_parquet_holds_one_row_group_at_a_time():
    write(ParquetWriter("a.parquet"), ({"n": n} for n in range(150_000)))
    assert pq.read_metadata("a.parquet").num_row_groups == 3


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_memory_does_not_grow_with_the_records(name):
    def peak(count):
        tracemalloc.start()
        try:
            write(WRITERS[name](name, batch_size=200), ({"n": n, "text": str(n)} for n in range(count)))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # imports
    assert peak(20_000) < 2 * peak(2_000)


ALIKE = [{"n": n, "s": "a"} for n in range(13)]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "odd",
    [{"s": "b", "n": 1}, {"n": 1, "t": "b"}, {"n": 1}, {"n": 0.5, "s": None}, {"n": 1, "s": "b", "t": "c"}],
)
def test_a_record_unlike_those_before_it_keeps_its_place_and_its_fields(name, odd):
    records = [*ALIKE, odd, *ALIKE, odd, odd, *ALIKE]
    write(WRITERS[name](name, batch_size=5), records)
    assert read(name) == [{k: v for k, v in record.items() if v is not None} for record in records]


@pytest.mark.parametrize("odd", [True, 2**70, "1"])
def test_a_misfit_is_refused_after_many_that_were_alike(odd):
    with pytest.raises(WriteError, match="the field 'n'"):
        write(ParquetWriter("a.parquet", batch_size=5), [*ALIKE, {"n": odd, "s": "a"}])


@pytest.mark.parametrize("late", [[1], np.array([1])])
def test_one_record_sent_again_and_again_is_written_as_it_was_each_time(late):
    record = {"n": 0, "late": None}
    with ParquetWriter("a.parquet", batch_size=5) >> EndOperator() as runner:
        for record["n"] in range(18):
            runner(record)
        record["late"] = late
        runner(record)
        late[0] = 2
    assert read("a.parquet") == [*({"n": n} for n in range(18)), {"n": 17, "late": [1]}]


def test_nan_among_floats_is_missing():
    write(ParquetWriter("a.parquet", batch_size=2), [{"x": x} for x in [0.5, np.nan] * 6])
    assert pq.read_table("a.parquet")["x"].to_pylist() == [0.5, None] * 6


def test_a_subclass_of_a_writer_sees_every_record():
    class Numbered(CsvWriter):
        def execute(self, data, context):
            return super().execute({**data, "n": data["n"] + 1}, context)

    write(Numbered("a.csv", batch_size=2), ALIKE)
    assert [record["n"] for record in read("a.csv")] == list(range(1, 14))


def test_long_ids_that_begin_in_a_later_batch_come_back_whole():
    write(ParquetWriter("a.parquet", batch_size=5), [*ALIKE, {"id": 2**60 + 1}])
    assert int(pd.read_parquet("a.parquet").id.iloc[-1]) == 2**60 + 1


@pytest.mark.parametrize("value", [pd.Series(range(100)), object()])
def test_a_csv_cell_takes_no_objects_printed_form(value):
    with pytest.raises(WriteError, match="has no text form"):
        (CsvWriter("out.csv") >> EndOperator()).run([{"total": value}])
