"""One bad record never costs the run."""

import datetime as dt
import gzip
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from flow_parts import counts, through
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oryxnb import (
    BaseOperator,
    EndOperator,
    FilterOperator,
    FlowError,
    NoOpOperator,
    OryxError,
    ValidatorOperator,
    operator,
)
from oryxnb.operators import (
    CsvWriter,
    FrameCollector,
    JsonLinesWriter,
    OperatorError,
    ParquetWriter,
    SqlWriter,
    ToFrames,
    ToRecords,
    WriteError,
)


def run(steps, source, **options):
    flow = steps >> EndOperator()
    flow.run(source, on_error="set_aside", **options)
    return flow


def read(path):
    return through(NoOpOperator(), path)


def lines(*texts):
    Path("in.jsonl").write_bytes(b"\n".join(texts))
    return "in.jsonl"


@operator
def add_total(order):
    order["total"] = order["price"] * order["count"]
    return order


@pytest.mark.parametrize("chunk_size", [None, 10])
@pytest.mark.parametrize("writer", [ParquetWriter("a.parquet"), JsonLinesWriter("a.jsonl")])
def test_a_price_given_as_text_is_a_number_after_the_validator(writer, chunk_size):
    orders = [{"price": 1.5, "count": 2}, {"price": "3.5", "count": 2}, {"price": "free", "count": 2}]
    check = ValidatorOperator([{"name": "price", "type": "numeric"}])
    flow = run(check >> add_total >> writer, orders, chunk_size=chunk_size)
    assert [order["total"] for order in read(writer.path)] == [3.0, 7.0]
    assert flow.failures.record.tolist() == orders[2:]


@pytest.mark.parametrize("chunk_size", [None, 1, 4])
@pytest.mark.parametrize("place", [0, 3, 9])
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (1.5, "66.77"),
        (1, 2**70),
        (0.5, True),
        ("a", "\ud83d"),
        (dt.date(2024, 1, 1), 5),
        ([1.5], ["a"]),
        ({"a": 1}, {"a": "b"}),
        (1, object),
        (Decimal(1), Decimal("Infinity")),
    ],
)
def test_parquet_sets_aside_only_what_it_cannot_hold(good, bad, place, chunk_size):
    records = [{"n": n, "x": bad if n == place else good} for n in range(10)]
    flow = run(ParquetWriter("a.parquet", batch_size=5), records, chunk_size=chunk_size)
    assert flow.failures.record.tolist() == [records.pop(place)]
    assert "'x" in flow.failures.reason[0]
    assert read("a.parquet") == records
    assert counts(flow, "ParquetWriter") == (10, 9, 0, 1)


@pytest.mark.parametrize(
    ("writer", "bad"),
    [
        (JsonLinesWriter("a.jsonl"), {"n": float("inf")}),
        (JsonLinesWriter("a.jsonl"), {"n": "\ud83d"}),
        (CsvWriter("a.csv"), {"n": 0, "late": "\ud83d"}),
        (CsvWriter("a.csv", columns=["n"]), {"n": 0, "late": 1}),
        (ParquetWriter("a.parquet", schema=pa.schema({"n": pa.int8()})), {"n": 300}),
        (ParquetWriter("a.parquet", batch_size=1), {"n": 0.5, "late": object}),
    ],
)
def test_a_refused_record_leaves_no_trace(writer, bad):
    assert run(writer, [{"n": 1}, bad, {"n": 2}]).failures.record.tolist() == [bad]
    assert repr(read(writer.path)) == repr([{"n": 1}, {"n": 2}])


def test_values_that_no_column_holds_do_not_decide_its_type():
    endless = {}
    endless["n"] = endless
    run(ParquetWriter("a.parquet"), [{"n": 1j}, {"n": 2j}, {"n": 1}])
    assert read("a.parquet") == [{"n": 1}]
    run(ParquetWriter("a.parquet"), [{"n": {"a": 1}}, endless])
    assert read("a.parquet") == [{"n": {"a": 1}}]


def test_a_schema_outvotes_the_records():
    run(ParquetWriter("a.parquet", schema=pa.schema({"n": pa.float64()})), [{"n": "a"}, {"n": "b"}, {"n": 1}])
    assert read("a.parquet") == [{"n": 1}]


def test_a_column_is_not_widened_past_what_its_earlier_values_allow():
    records = [{"a": 2**60 + 1, "b": 1}, {"a": 0.5}, {"a": 1.5}, {"a": 2, "b": 0.5}]
    records += [{"a": 2**60 + 2, "b": 1}] * 2
    assert len(run(ParquetWriter("a.parquet", batch_size=1), records).failures) == 2
    assert read("a.parquet") == [records[0], *records[3:]]


TYPED_WRITERS = {
    "parquet": lambda **options: ParquetWriter("a.parquet", **options),
    "sql": lambda **options: SqlWriter("sqlite:///a.db", "t", if_exists="replace", **options),
}


@pytest.mark.parametrize("chunk_size", [None, 1, 7])
@pytest.mark.parametrize("writer", TYPED_WRITERS)
@pytest.mark.parametrize(
    ("odd", "early", "late"),
    [("n/a", None, 5), (5, None, "a"), (Decimal(1), 1, 1.5), (2**60 + 1, 1, 1.5), (True, None, 1.5)],
)
def test_one_odd_value_before_all_others_does_not_decide_a_type(odd, early, late, writer, chunk_size):
    records = [{"n": n, "x": x} for n, x in enumerate([odd, *[early] * 10, *[late] * 10])]
    flow = run(TYPED_WRITERS[writer](batch_size=5), records, chunk_size=chunk_size)
    assert flow.failures.record.tolist() == records[:1]


@pytest.mark.parametrize("schema", [None, pa.schema({"x": pa.list_(pa.int64())})])
def test_nor_does_one_inside_a_list(schema):
    records = [{"x": ["a"]}, {"x": []}, {"x": [1]}, {"x": [2]}]
    run(ParquetWriter("a.parquet", schema=schema, batch_size=1), records)
    assert read("a.parquet") == records[1:]


def test_a_record_that_cannot_wait_on_disk_is_still_set_aside():
    class Refusal(Exception):
        def __init__(self, code, text):
            super().__init__(text)

    records = [{"x": 1}, {"x": Refusal(1, "no")}, {"x": 2}, {"x": (n for n in ())}, {"x": 3}]
    assert len(run(ParquetWriter("a.parquet", batch_size=1), records).failures) == 2
    assert read("a.parquet") == records[::2]


@operator
def add_share(chunk):
    return chunk.assign(share=chunk.n / chunk.n.sum(), twice=chunk.n * 2)


def shares_file(bad):
    records = [{"n": 1, "x": "a"}, bad, {"n": 3, "x": "b"}]
    return lines(*(json.dumps(record).encode() for record in records if record))


@pytest.mark.parametrize("writer", [*TYPED_WRITERS, "a.jsonl", "a.csv"])
def test_a_row_that_a_writer_sets_aside_leaves_no_mark_on_its_chunk(writer):
    def written(source):
        kind = JsonLinesWriter if writer == "a.jsonl" else CsvWriter
        flow = run(add_share >> TYPED_WRITERS.get(writer, lambda: kind(writer))(), source, chunk_size=10)
        assert not flow.last_run.notes
        if writer == "sql":
            return flow, repr(pd.read_sql_table("t", "sqlite:///a.db").to_dict())
        return flow, repr(read("a.parquet")) if writer == "parquet" else Path(writer).read_text()

    flow, found = written(shares_file({"n": 1.5, "x": 5 if writer in TYPED_WRITERS else "\ud83d"}))
    assert flow.failures.line.tolist() == [2]
    assert found == written(shares_file(None))[1]


def test_a_run_says_so_where_a_writers_bad_row_may_have_left_a_mark():
    with sa.create_engine("sqlite:///a.db").begin() as connection:
        connection.exec_driver_sql("CREATE TABLE t (n INT CHECK (n < 9), x TEXT, share REAL, twice INT)")
    writer = SqlWriter("sqlite:///a.db", "t", if_exists="append")
    flow = run(add_share >> writer, shares_file({"n": 96, "x": "c"}), chunk_size=10)
    assert "through add_share in one chunk" in flow.last_run.notes[0]


def test_a_chunk_is_not_computed_again_by_a_step_that_has_changed_since():
    class Scale(BaseOperator):
        factor = 2

        def execute(self, data, context):
            return data.assign(n=data.n * self.factor), context

        def finalize(self):
            self.factor = 0

    flow = run(Scale() >> ParquetWriter("a.parquet"), shares_file({"n": 2, "x": 5}), chunk_size=10)
    assert [record["n"] for record in read("a.parquet")] == [2, 6]
    assert "through Scale in one chunk" in flow.last_run.notes[0]


@pytest.mark.parametrize("on_error", ["raise", "set_aside"])
def test_a_cut_compressed_file_stops_the_run(on_error):
    whole = gzip.compress(b"".join(b'{"n": %d}\n' % n for n in range(5000)))
    Path("in.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(FlowError, match=r"Can't read in.jsonl.gz: Compressed file ended"):
        (JsonLinesWriter("a.jsonl") >> EndOperator()).run("in.jsonl.gz", on_error=on_error)
    assert not Path("a.jsonl").exists()


VALUES = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**65), 2**65), st.floats(0, 9), st.text(max_size=2), st.dates(),
    st.lists(st.one_of(st.integers(0, 2**62), st.floats(0, 9), st.just("a")), min_size=1, max_size=2),
)  # fmt: skip


@settings(
    derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.tuples(VALUES, VALUES), max_size=10), st.integers(1, 4))
def test_each_record_is_written_as_it_is_or_set_aside(values, batch_size):
    records = [{"n": n, "a": a, "b": b} for n, (a, b) in enumerate(values)]
    flow = run(ParquetWriter("a.parquet", batch_size=batch_size), records, allow_all_set_aside=True)
    assert sorted([*read("a.parquet"), *flow.failures.record], key=lambda record: record["n"]) == records


def test_a_writer_sets_aside_or_raises_as_it_is_told():
    records = [{"n": 1}, {"n": "a"}]
    (ParquetWriter("a.parquet", on_error="set_aside") >> EndOperator()).run(records)
    assert read("a.parquet") == records[:1]
    with pytest.raises(WriteError):
        run(ParquetWriter("a.parquet", on_error="raise"), records)
    with pytest.raises(FlowError, match="ParquetWriter set aside every record"):
        run(ParquetWriter("a.parquet"), [{"n": 2**70}])
    assert read("a.parquet") == records[:1]


def test_a_table_sets_aside_the_rows_that_it_refuses_or_would_change(database):
    with database.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n BIGINT CHECK (n > 0))")
    bad = [{"id": 1, "n": 1}, {"id": 20, "n": 1.5}, {"id": 21, "n": "a"}, {"id": 22, "n": -1}]
    bad += [{"id": 23, "n": 2**70}, {"id": 24, "n": 1, "late": 1}]
    good = [{"id": n, "n": n} for n in range(1, 8)]
    source = lines(*(json.dumps(record).encode() for record in [*good[:4], *bad, *good[4:]]))
    flow = run(SqlWriter(database, "t", if_exists="append", batch_size=3), source)
    assert flow.failures.sort_values("line")[["line", "record"]].values.tolist() == [
        [line, record] for line, record in enumerate(bad, 5)
    ]
    assert pd.read_sql("t", database).to_dict("records") == good


def test_a_store_that_fails_is_no_records_fault():
    engine = sa.create_engine("sqlite:///a.db", poolclass=sa.NullPool)
    sa.event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA max_page_count = 4"))
    with pytest.raises(WriteError, match="disk is full"):
        run(SqlWriter(engine, "t"), [{"text": "a" * 3000}] * 20)


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_line_that_cannot_be_read_is_set_aside_whole_with_its_number(chunk_size):
    cut = b'{"n": "' + b"a" * 300
    source = lines(b'{"n": 1}', b"", cut, b'{"n": 2}', b'{"n": "\xc3', b"null", b'{"n": 3}')
    flow = run(ParquetWriter("a.parquet"), source, chunk_size=chunk_size)
    assert read("a.parquet") == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert flow.failures[["line", "record"]].values.tolist() == [
        [3, cut.decode()],
        [5, '{"n": "\\xc3'],
        [6, None],
    ]
    assert "6 records" in repr(flow) and "3 set aside" in repr(flow)
    with pytest.raises(FlowError, match="The source set aside every record"):
        run(ParquetWriter("a.parquet"), lines(cut))


@pytest.mark.parametrize("after", [ParquetWriter("a.parquet"), FrameCollector(), ToFrames(), add_total])
def test_a_missing_return_is_set_aside_with_its_line(after):
    @operator
    def forgetful(order):
        if order["count"]:
            return order

    good, bad = b'{"price": 1, "count": 1}', b'{"price": 1, "count": 0}'
    flow = run(forgetful >> after, lines(good, b"", bad, good))
    assert flow.failures.line.tolist() == [3]
    assert flow.failures.reason[0].endswith("lack a return? Or is its line null? It came from line 3.")
    assert counts(flow, "EndOperator")[0] in (2, 3)
    flow.run(map(json.loads, [good, bad]), on_error="set_aside")
    assert flow.failures.reason[0].endswith("It came from record 2.")


def test_a_place_is_given_only_where_it_is_known():
    Path("a.csv").write_text("price,count\n1,1\n2,\n3,3\n")
    assert run(add_total, "a.csv").failures.row.tolist() == [3]
    assert run(ToFrames() >> ToRecords() >> add_total, "a.csv").failures.row.tolist() == [3]
    with pytest.raises(OperatorError, match="from row 3"):
        through(add_total, "a.csv")


def test_one_bad_row_does_not_take_its_chunk_along():
    @operator
    def logarithm(chunk):
        chunk["log"] = np.log(chunk.n)
        return chunk[chunk.n != 3]

    records, collector = (
        [{"n": "x" if n in (500, 501, 1700) else n} for n in range(1, 2001)],
        FrameCollector(),
    )
    flow = run(logarithm >> collector, records, chunk_size=1000)
    assert flow.failures.record.tolist() == [{"n": "x"}] * 3
    assert collector.frame.n.tolist() == [n for n in range(1, 2001) if n not in (3, 500, 501, 1700)]
    assert counts(flow, "logarithm") == (2000, 1996, 1, 3)


def test_a_failed_try_at_a_chunk_is_forgotten_by_the_operator():
    class Unseen(BaseOperator):
        def __init__(self):
            self.seen, self.rows = set(), 0

        def execute(self, data, context):
            data = data[~data.n.isin(self.seen)]
            self.seen.update(data.n)
            self.rows += len(data)
            assert 5 not in data.n.values
            yield data, context

    step, collector = Unseen(), FrameCollector()
    run(step >> collector, pd.DataFrame({"n": [*range(8), 1]}), chunk_size=100)
    assert (collector.frame.n.tolist(), step.rows) == ([0, 1, 2, 3, 4, 6, 7], 7)


def test_the_good_rows_of_a_chunk_give_what_they_would_without_the_bad_one():
    @operator
    def totals(chunk):
        return chunk.assign(n=chunk.n.astype(float)).groupby("shop", as_index=False).n.sum()

    collector = FrameCollector()
    run(totals >> collector, pd.DataFrame({"shop": [*"aaaabb"], "n": [*"12x456"]}), chunk_size=10)
    assert collector.frame.values.tolist() == [["a", 7], ["b", 11]]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_bad_date_does_not_change_how_its_neighbours_are_read():
    days = pd.DataFrame({"day": ["13/01/2024", "02/03/2024", "bad", "04/05/2024", "2024-06-07"]})
    collector = FrameCollector()
    flow = run(operator(lambda chunk: chunk.apply(pd.to_datetime)) >> collector, days, chunk_size=10)
    assert collector.frame.day.dt.month.tolist() == [1, 3, 5]
    assert flow.failed_records.day.tolist() == ["bad", "2024-06-07"]


def test_a_row_that_fails_only_beside_another_is_set_aside():
    class Unique(BaseOperator):
        def __init__(self):
            self.rows, self.total = 0, np.zeros(1)

        def execute(self, data, context):
            if not data.id.is_unique:
                raise ValueError("an id comes twice")
            self.rows += len(data)
            self.total += data.id.sum()
            return data, context

    step, collector = Unique(), FrameCollector()
    flow = run(step >> collector, pd.DataFrame({"id": [1, 2, 2, 3, 1], "n": range(5)}), chunk_size=10)
    assert (collector.frame.n.tolist(), flow.failed_records.n.tolist()) == ([0, 1, 3], [2, 4])
    assert (step.rows, step.total[0], counts(flow, "Unique")) == (3, 6, (5, 3, 0, 2))


@pytest.mark.parametrize(
    ("send", "sent"),
    [
        ("log.extend(chunk.n)", "log"),
        ("seen.update(dict.fromkeys(chunk.n + 10 * len(seen)))", "[n % 10 for n in seen]"),
        ("chunk.to_sql('t', db, if_exists='append')", "[n for n, in db.execute('SELECT n FROM t')]"),
        ("chunk.to_csv('a.csv', mode='a', header=False)", "list(pd.read_csv('a.csv', header=None)[1])"),
        ("print(*chunk.n, file=file, flush=True)", "list(map(int, Path('b').read_text().split()))"),
    ],
)
def test_good_rows_are_not_sent_out_twice(nb, send, sent):
    nb(f"""
        import sqlite3, pandas as pd
        from pathlib import Path
        log, seen, db, file = [], {{}}, sqlite3.connect(":memory:"), open("b", "w")
        @oryxnb.operator(on_error="set_aside")
        def export(chunk):
            chunk = chunk.astype(int)
            {send}
        (export >> oryxnb.EndOperator()).run(pd.DataFrame({{"n": [*"12x4"]}}), chunk_size=10)
    """)
    assert nb(sent) == [1, 2, 4]
    nb("db.close(); file.close()")


def test_a_missing_column_is_not_looked_for_in_every_row():
    calls = []
    flow = run(
        operator(lambda chunk: calls.append(1) or chunk.price), pd.DataFrame({"n": range(64)}), chunk_size=64
    )
    assert (len(flow.failures), len(calls)) == (64, 2)


def test_a_wrong_outcome_is_set_aside():
    class Careless(BaseOperator):
        def execute(self, data, context):
            return (data, context) if data else data

    assert run(Careless(), [{"n": 1}, {}]).failures.record.tolist() == [{}]


def test_failed_records_have_a_column_for_each_field():
    record = {"price": 2**60 + 1, "reason": "mine"}
    flow = run(add_total, [record, {"count": 1}])
    assert flow.failed_records.iloc[0].dropna().to_dict() == record
    assert flow.failed_records.index.tolist() == [("add_total", "'count'"), ("add_total", "'price'")]
    assert run(add_total, []).failed_records.empty


ORDERS = pd.DataFrame({"city": ["Lyon"], "price": [1.5], "count": [2]})
NOTHING = FilterOperator(lambda data: False)


@pytest.mark.parametrize("chunk_size", [None, 5])
@pytest.mark.parametrize(
    ("steps", "source", "more"),
    [
        (NOTHING, lambda: ORDERS, []),
        (add_total >> NOTHING >> NoOpOperator(), lambda: ORDERS.to_dict("records"), ["total"]),
        (NOTHING, lambda: ORDERS[:0], []),
        (NOTHING, lambda: pa.table(ORDERS[:0]), []),
        (NOTHING, lambda: ORDERS[:0].to_parquet("in.parquet") or "in.parquet", []),
    ],
)
def test_an_empty_result_keeps_its_columns(steps, source, more, chunk_size):
    collector, engine = FrameCollector(), sa.create_engine("sqlite:///a.db", poolclass=sa.NullPool)
    writers = collector >> ParquetWriter("a.parquet") >> CsvWriter("a.csv") >> SqlWriter(engine, "t")
    (steps >> writers >> EndOperator()).run(source(), chunk_size=chunk_size)
    for frame in (
        collector.frame,
        pd.read_parquet("a.parquet"),
        pd.read_csv("a.csv"),
        pd.read_sql("t", engine),
    ):
        assert (len(frame), list(frame)) == (0, [*ORDERS, *more])
    assert pq.read_schema("a.parquet").types[:3] == [pa.string(), pa.float64(), pa.int64()]


def test_columns_are_not_guessed_past_an_operator_that_may_change_them():
    run(NOTHING >> add_total >> ParquetWriter("a.parquet"), ORDERS)
    assert pq.read_schema("a.parquet").names == []


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_csv_row_that_is_too_long_is_set_aside(chunk_size):
    rows = ["1,ok,2", "2,Smith, John,3", "", "3,ok,4", "4,bad,5", "5,ok,6", "6,ok,1,200"]
    Path("in.csv").write_text("id,name,n\n" + "\n".join(rows))
    kept = FrameCollector()
    check = ValidatorOperator([{"name": "name", "type": "enum", "symbols": ["ok"]}])
    flow = run(check >> kept, "in.csv", chunk_size=chunk_size)
    assert kept.frame.n.tolist() == [2, 4, 6]
    assert flow.failures.record.tolist()[:2] == ["2,Smith, John,3", "6,ok,1,200"]
    assert flow.failures.row.tolist() == [3, 8, 6]
    assert "6 records" in repr(flow) and "Skipped 1 empty row." in flow.last_run.notes
    with pytest.raises(OryxError, match="Row 3 has more cells"):
        flow.run("in.csv")


def test_every_row_number_can_be_found_in_the_file():
    rows = ["name,n", "ok,1", "", '"two\nlines",2', "long,3,3", "ok,4", "bad,oops", *["ok,1"] * 40]
    Path("in.csv").write_text("\n".join(rows))
    flow = run(ValidatorOperator([{"name": "name", "type": "enum", "symbols": ["ok"]}]), "in.csv")
    assert flow.failures.row.tolist() == [5, 4, 7]
    assert "row 5 has more cells" in flow.failures.reason[0]
    assert "'oops' in row 7 " in flow.last_run.notes[-1]
    with pytest.raises(OryxError, match="Row 5 has more cells"):
        flow.run("in.csv")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_line_number_counts_blank_lines_and_no_break_inside_a_value(end):
    text = end.join(["", '{"n": "a\u2028b\\n"}', " ", '{"n": 1}', '{"n'])
    Path("in.jsonl").write_bytes(text.encode())
    flow = run(ValidatorOperator([{"name": "n", "type": "string"}]), "in.jsonl")
    assert sorted(flow.failures.line) == [4, 5]


def test_a_folders_rows_are_numbered_in_their_own_files():
    Path("in").mkdir()
    Path("in/a.csv").write_text("id,n\n1,1\n2,1\n3,1\n4,1\n")
    Path("in/b.csv").write_text("id,n\n5,1\n6,1,1\n7,1\n8,1\n")
    flow = run(operator(lambda row: None if row["id"] in (3, 5, 7) else row) >> add_total, "in")
    came = flow.failures.reason.str.extract(r"came from row (.*)\.")[0].dropna()
    assert came.tolist() == ["4 of in/a.csv", "2 of in/b.csv", "4 of in/b.csv"]


def test_long_rows_are_set_aside_in_a_folder_and_far_down_a_file():
    Path("in").mkdir()
    Path("in/a.csv").write_text("id,n\n1,2\n2,3,4\n3,4\n4,5\n")
    Path("in/a2.csv").write_text("id,n\n" + "1,2,\n" * 25 + "7,8,9\n")
    Path("in/b.csv").write_text("id,n\n" + "1234567890123,1234567890123\n" * 200_000 + "5,6,7\n8,9\n")
    kept = FrameCollector()
    flow = run(kept, "in", chunk_size=100_000)
    assert len(kept.frame) == 200_029 and kept.frame.id.iloc[-1] == 8
    assert flow.failures.record.tolist() == ["2,3,4", '"7","8","9"', "5,6,7"]
    assert "b.csv" in flow.failures.reason[2]


def test_a_long_row_does_not_make_a_footer_of_the_row_below_it():
    Path("in.csv").write_text("name,city\nAna,Oslo\nBo,Rome\nCy,Rome,Italy\nDi,\n")
    run(kept := FrameCollector(), "in.csv")
    assert kept.frame.name.tolist() == ["Ana", "Bo", "Di"]


def test_a_chunk_stores_no_column_that_only_records_set_aside_had():
    source = lines(b'{"p": 1, "none": null}', b"7", b'{"p": "x", "error": "down", "none": 1}', b'{"p": 2}')
    check = ValidatorOperator([{"name": "p", "type": "numeric"}])
    run(check >> ParquetWriter("out.parquet"), source, chunk_size=9)
    assert read("out.parquet") == [{"p": 1, "none": None}, {"p": 2, "none": None}]


def test_a_record_that_several_writers_refuse_is_not_counted_as_several():
    writers = JsonLinesWriter("out.jsonl") >> CsvWriter("out.csv")
    flow = run(writers, [{"name": "tea"}, {"name": b"caf\xc3\xa9"}])
    assert ", 1 set aside in the flow's .failures (1 by JsonLinesWriter, 1 by CsvWriter)" in repr(flow)
    assert read("out.csv") == [{"name": "tea"}]


def test_a_chunk_neither_rounds_long_ids_nor_takes_in_a_bare_value():
    flow = JsonLinesWriter("out.jsonl") >> EndOperator()
    flow.run([{"id": 2**60 + 1}, "restarted", {"id": 1.5}], chunk_size=10, on_error="set_aside")
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == [
        {"id": 2**60 + 1},
        {"id": 1.5},
    ]
    assert flow.failures.record.tolist() == ["restarted"]


def test_a_failure_in_a_folder_names_its_file_and_its_row_there():
    Path("in").mkdir()
    Path("in/a.csv").write_text("name,n\nok,1\nbad,2\n")
    Path("in/b.csv").write_text("Report\n\nname,n\nok,1\nok,2\nTotal,3\n\nbad,4\nok,5\nTotal,9\n")
    Path("in/c.csv").write_text("name,n\nok,1\nok,2,2\nok,3\n")
    check = ValidatorOperator([{"name": "name", "type": "enum", "symbols": ["ok"]}])
    failures = run(check, "in").failures
    assert failures[["file", "row"]].values.tolist() == [["in/c.csv", 3], ["in/a.csv", 3], ["in/b.csv", 8]]
    with pytest.raises(OperatorError, match=r"from row 3 of in/a\.csv"):
        (check >> EndOperator()).run("in")


@pytest.mark.parametrize("chunk_size", [None, 1, 5])
@pytest.mark.parametrize("batch_size", [1, 100])
def test_dates_among_datetimes_are_stored_at_midnight(chunk_size, batch_size):
    values = [dt.date(2024, 1, 2), dt.datetime(2024, 1, 3, 10, 30), dt.date(2024, 1, 4)]
    records, url = [{"at": value} for value in values], "sqlite:///a.db"
    writers = ParquetWriter("a.parquet", batch_size=batch_size) >> SqlWriter(url, "t", batch_size=batch_size)
    assert run(writers, records, chunk_size=chunk_size).failures.empty
    expected = list(map(pd.Timestamp, values))
    assert pd.read_parquet("a.parquet")["at"].tolist() == pd.read_sql("t", url)["at"].tolist() == expected

    days = ParquetWriter("days.parquet", schema=pa.schema({"at": pa.date32()}), batch_size=batch_size)
    assert run(days, records, chunk_size=chunk_size).failures.record.tolist() == [records[1]]


@pytest.mark.parametrize("bad", [{"n": "\ud83d"}, ["\ud83d"], {"\ud83d": 1}])
def test_half_a_character_within_a_value_costs_a_csv_file_one_record(bad):
    flow = CsvWriter("out.csv") >> EndOperator()
    flow.run([{"a": [1]}, {"a": bad}], on_error="set_aside")
    assert (Path("out.csv").read_text(), flow.failures.record.tolist()) == ("a\n[1]\n", [{"a": bad}])


@pytest.mark.parametrize("name", ["", "a\0", "\ud83d"])
def test_a_field_that_no_column_can_be_named_after_costs_one_record(name):
    flow = SqlWriter("sqlite:///out.db", "t") >> EndOperator()
    flow.run([{"a": "1"}, {name: "x"}, {"a": "2"}], on_error="set_aside")
    assert pd.read_sql("t", "sqlite:///out.db").to_dict("list") == {"a": ["1", "2"]}
    assert flow.failures.record.tolist() == [{name: "x"}]


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_typo_that_fails_every_record_is_shown_with_its_line(chunk_size):
    @operator
    def double(order):
        return order["prise"] * 2

    flow = double >> CsvWriter("out.csv") >> EndOperator()
    with pytest.raises(FlowError, match=r'line \d+, in double\n +return order\["prise"]'):
        flow.run([{"price": 1}, {"price": 2}], on_error="set_aside", chunk_size=chunk_size)


@pytest.mark.parametrize("bad", [b'{"p": 2', b"7", b'{"p": "\xff"}', rb'{"p": "\ud83d"}'])
def test_a_bad_line_of_json_in_a_folder_is_set_aside_and_later_lines_keep_their_numbers(bad):
    Path("in").mkdir()
    Path("in/a.jsonl").write_bytes(b'{"p": 1}\n' + bad + b'\n\n{"p": -3}\n{"p": 4}\n')
    out = FrameCollector()
    flow = ValidatorOperator([{"name": "p", "type": "numeric", "min": 0}]) >> out >> EndOperator()
    assert flow.run("in", on_error="set_aside").records == 4
    assert out.frame.p.tolist() == [1, 4]
    assert flow.failures[["file", "row"]].values.tolist() == [["in/a.jsonl", 2], ["in/a.jsonl", 4]]
    with pytest.raises(OryxError, match=r"in/a.jsonl: line 2 is not|from row 2 of in/a.jsonl"):
        flow.run("in")


@pytest.mark.parametrize(("header_end", "end"), [("", ""), ("", ","), (",", ",")])
def test_a_shifted_row_is_too_long_even_if_its_last_cell_is_empty(header_end, end):
    rows = ["1,10.50,ok", "2,20.50,", "3,1,250.00,", "4,40.50,,", "5,50.50,ok"]
    Path("in.csv").write_text(f"id,amount,note{header_end}\n" + "".join(f"{row}{end}\n" for row in rows))
    out = FrameCollector()
    flow = out >> EndOperator()
    flow.run("in.csv", on_error="set_aside")
    assert (out.frame.id.tolist(), flow.failures.record.tolist()) == ([1, 2, 4, 5], [rows[2] + end])
    with pytest.raises(OryxError, match=r"Row 4 has more cells .* an empty one"):
        flow.run("in.csv")


def test_a_run_shows_its_notes_as_text_that_wraps_between_words(tmp_path):
    (path := tmp_path / "in.csv").write_text("<b>,n\n007,1\n012,2\n")
    page = (FilterOperator(lambda record: True) >> EndOperator()).run(path)._repr_html_()
    assert "pre-wrap" in page and "&lt;b&gt;" in page and "<b>" not in page


@operator
def parse_day(row: pd.DataFrame):
    row["day"] = pd.to_datetime(row["text"])
    return row


@operator
def in_order(chunk):
    if not chunk.t.is_monotonic_increasing:
        raise ValueError("out of order")
    return chunk


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("place", [0, 1, 32, 63])
@pytest.mark.parametrize(
    ("spelling", "odd"),
    [("%Y-%m-%d", "13/01/2013"), ("%Y-%m-%d", "2013-01-01 10:00"), ("%m/%d/%Y", "13/01/2013")],
)
def test_only_the_odd_date_goes_whatever_its_place(spelling, odd, place):
    days = pd.date_range("2013-01-01", periods=63)
    texts = list(days.strftime(spelling))
    texts.insert(place, odd)
    flow = run(parse_day >> (kept := FrameCollector()), pd.DataFrame({"text": texts}), chunk_size=64)
    assert kept.frame.day.tolist() == list(days)
    assert flow.failures.record.tolist() == [{"text": odd}]
    assert flow.failures.reason[0].startswith("The chunk works without this row. With it, the chunk gives")


@pytest.mark.parametrize(
    "odd",
    [*({at: 999} for at in range(15)), *({at: -1} for at in range(1, 16)), {3: 999, 7: 999, 12: -1}],
    ids=str,
)
def test_only_the_rows_that_are_out_of_order_go(odd):
    times = [odd.get(at, at) for at in range(16)]
    flow = run(in_order >> (kept := FrameCollector()), pd.DataFrame({"t": times}), chunk_size=16)
    assert kept.frame.t.is_monotonic_increasing and len(flow.failures) == len(odd)
    if odd != {14: 999}:  # which is as much in order as the last row is
        assert flow.failed_records.t.tolist() == list(odd.values())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("texts", "why"),
    [
        (["2013-01-02"] * 20 + ["01/20/2013"] * 20, "more than 4 of them would have to go"),
        (["13/01/2013", "01/02/2013", "01/03/2013", "01/13/2013"], "depend on which of them goes"),
    ],
)
def test_the_run_stops_where_no_few_rows_can_be_blamed(texts, why):
    with pytest.raises(OperatorError, match=f"{why}. ValueError: time data"):
        run(parse_day, pd.DataFrame({"text": texts}), chunk_size=64)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_halves_with_effects_are_not_kept_if_no_row_explains_the_failure():
    step = operator(lambda chunk: Path("seen").write_text("") or chunk.apply(pd.to_datetime))
    days = pd.DataFrame({"text": ["13/01/2013", "01/02/2013", "01/13/2013", "01/14/2013"]})
    with pytest.raises(OperatorError, match=r"work apart failed together.*ValueError: time data"):
        run(step, days, chunk_size=4)


@pytest.mark.parametrize("odd", [True, 2**70, Decimal("7.5")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_row_is_not_blamed_for_another_rows_division(odd, order):
    rows = [{"d": 10, "t": 0}, {"d": 10, "t": 2}, {"d": odd, "t": 2}, {"d": 8, "t": 2}][::order]
    flow = run(operator(lambda chunk: chunk.assign(v=chunk.d / chunk.t)), rows, chunk_size=9)
    assert flow.failures[["error", "record"]].values.tolist() == [["ZeroDivisionError", {"d": 10, "t": 0}]]


def test_rows_are_not_blamed_for_the_type_that_an_odd_one_gives_their_column():
    rows = [{"n": Decimal(4)}, {"n": 1}, {"n": 9}, {"n": 16}]
    flow = run(operator(lambda chunk: chunk.assign(root=np.sqrt(chunk.n))), rows, chunk_size=9)
    assert flow.failures.record.tolist() == rows[:1]


def test_a_chunk_that_is_tried_many_times_warns_once():
    texts = pd.DataFrame({"text": ["13/01/2013"] * 30 + ["junk"]})
    with pytest.warns(UserWarning) as heard:
        run(parse_day, texts, chunk_size=64)
    assert sum("dayfirst" in str(each.message) for each in heard) == 1


def test_the_live_view_says_which_line_failed():
    from oryxnb.views.operators import flow_html

    assert "from line" in flow_html(run(add_total, lines(b"{}")), selectable=True)
