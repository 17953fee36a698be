"""A run in chunks gives what a run by records gives."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest
from flow_parts import Keep, through

from oryxnb import BaseOperator, EndOperator, FilterOperator, NoOpOperator, ValidatorOperator, operator
from oryxnb.operators import FrameCollector, JsonLinesWriter, ParquetWriter, ToFrames, ToRecords, read_csv

VALUES = {
    "code": [9, 9, 2, 2**60 + 1, None],
    "other": [9, 2, None],
    "note": ["a", "b", None],
    "price": [1.5, 0.25, None],
    "flag": [True, False, None],
    "sizes": [[1, None], [2**60 + 1], None],
}


class Order(pydantic.BaseModel):
    other: int = 0
    note: str | None


SCHEMAS = [
    Order,
    {"properties": {"note": {"type": "string"}, "code": {"type": "integer"}}},
    {"required": ["price"], "properties": {"sizes": {"type": ["array", "null"]}}},
    {"properties": {name: {} for name in ["id", *VALUES]}, "additionalProperties": False},
    [{"name": "other", "type": "numeric"}, {"name": "note", "type": ["string", "nullable"]}],
]
# Each as it is written for a record, and for a chunk.
CONDITIONS = [
    (lambda r: r.get("code") != 9, lambda c: c.code != 9),
    (lambda r: r.get("code") != 9, lambda c: ~(c.code == 9)),
    (lambda r: r.get("code") != 2**60, lambda c: c.code.ne(2**60)),
    (lambda r: not (r.get("code") or 0) > 5, lambda c: ~(c.code > 5)),
    (lambda r: r.get("other") not in (2, 3), lambda c: ~c.other.isin([2, 3])),
    (lambda r: r.get("note") != "a", lambda c: c.note != "a"),
    (lambda r: r.get("other") != 2, lambda c: c.other % 2 != 0),
    (lambda r: r.get("other") != 9, lambda c: ~(abs(1 - c.other) / 2 > 3)),
    (lambda r: r["id"] % 3, lambda c: c.id % 3 > 0),
]


def random_source(chance):
    records = [
        {"id": at} | {name: chance.choice(values) for name, values in VALUES.items() if chance.random() < 0.8}
        for at in range(chance.randint(1, 25))
    ]
    form = chance.choice(["list", "jsonl", "parquet", "csv", "frame"])
    if form in ("list", "jsonl"):
        chance.choice(records)["stray"] = 1
        Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return records if form == "list" else "in.jsonl"
    table = pa.table({name: [record.get(name) for record in records] for name in ["id", *VALUES]})
    pq.write_table(table, "in.parquet")
    frame = table.drop_columns("sizes").to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    frame.to_csv("in.csv", index=False)
    return {"frame": frame, "parquet": "in.parquet", "csv": read_csv("in.csv", totals=False)}[form]


def random_step(chance):
    """For records, and for chunks."""
    if chance.random() < 0.4:
        schema = chance.choice(SCHEMAS)
        return ValidatorOperator(schema), ValidatorOperator(schema)
    by_record, by_chunk = chance.choice(CONDITIONS)

    def mask(chunk):
        return by_chunk(chunk.assign(**{name: np.nan for name in VALUES if name not in chunk}))

    own_mask = operator(lambda chunk: chunk[mask(chunk)])
    return FilterOperator(by_record), chance.choice([FilterOperator(mask), own_mask])


def outcome(steps, source, **options):
    flow, keep, collector = NoOpOperator(), Keep(), FrameCollector()
    for step in steps:
        flow = flow >> step
    ends = [JsonLinesWriter("out.jsonl"), ParquetWriter("out.parquet"), collector, ToRecords() >> keep]
    run = (flow >> ends >> EndOperator()).run(
        source, on_error="set_aside", allow_all_set_aside=True, **options
    )
    return {
        "records": keep.seen,
        "lines": [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()],
        "table": pq.read_table("out.parquet").to_pylist(),
        "frame": through(NoOpOperator(), collector.frame),
        "failed": sorted(run.failures.record, key=lambda record: record["id"]),
    }


@pytest.mark.parametrize("seed", range(60))
def test_chunks_change_no_result(seed):
    chance = random.Random(seed)
    source = random_source(chance)
    by_record, by_chunk = zip(*(random_step(chance) for _ in range(chance.randint(1, 3))), strict=True)
    expected, size = outcome(by_record, source), chance.choice([1, 2, 7, 100])
    assert outcome(by_chunk, source, chunk_size=size) == expected
    assert outcome([ToFrames(size), *by_chunk], source) == expected


@operator
def split_names(chunk):
    chunk["key"] = "K" + chunk.customer.astype(str)
    chunk[["first", "last"]] = chunk.name.str.split(" ", expand=True)
    if not chunk.customer.dropna().map(lambda value: not isinstance(value, str) and value % 1 == 0).all():
        raise ValueError("no customer's number")
    return chunk


@pytest.mark.parametrize("seed", range(40))
def test_good_records_come_out_as_if_the_bad_ones_were_never_there(seed):
    chance = random.Random(seed)
    customers = [{"customer": 17}, {"customer": 18}, {"customer": None}, {}]
    good = [{"name": chance.choice(["Al Wu", "Cher"])} | chance.choice(customers) for _ in range(seed % 9)]
    good.append({"name": "Ann Lee", "customer": 3})
    faults = [{"customer": "n/a"}, {"customer": 1.5}, {"name": "Jo van Dam"}]
    bad = [{"name": "Bo Ek", "customer": 4} | chance.choice(faults) for _ in range(chance.randint(1, 3))]
    records = [{"id": at} | each for at, each in enumerate(chance.sample(good + bad, len(good + bad)))]
    is_bad = [any(fault.items() <= each.items() for fault in faults) for each in records]
    check = ValidatorOperator([{"name": "customer", "type": ["numeric", "nullable"], "min": 2}])
    steps = [check, split_names][chance.randint(0, 1) :]
    expected = outcome(steps, [r for r, b in zip(records, is_bad, strict=True) if not b], chunk_size=100)
    expected["failed"] = [r for r, b in zip(records, is_bad, strict=True) if b]
    assert repr(outcome(steps, records, chunk_size=100)["lines"]) == repr(expected["lines"])
    assert outcome(steps, records, chunk_size=100) == expected


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_failed_try_leaves_nothing_in_an_array_or_a_series(size):
    class Count(BaseOperator):
        def execute(self, chunk, context):
            self.array[0] += len(chunk)
            self.series["rows"] += len(chunk)
            return chunk.astype(int), context

    count = Count()
    array, series = count.array, count.series = np.zeros(size), pd.Series({"rows": 0})
    records = [{"v": "x" if at in (5, 25) else "1"} for at in range(30)]
    (count >> EndOperator()).run(records, chunk_size=10, on_error="set_aside")
    assert [array[0], series["rows"], count.array[0], count.series["rows"]] == [28] * 4


@pytest.mark.parametrize("size", [1, 2, 10])
def test_a_filter_drops_the_gaps_among_true_and_false(size):
    records = [{"ok": True}, {"ok": None}, {"ok": False}, {"ok": np.nan}]
    assert through(FilterOperator(lambda c: c.ok) >> ToRecords(), records, chunk_size=size) == records[:1]


@pytest.mark.parametrize("size", [None, 1, 10])
def test_an_empty_dict_is_stored_alike_wherever_the_batches_fall(size):
    records = [{"x": {"in": {}}, "never": [{}]}, {"x": {"in": {"a": 1}}}, {"x": {"in": {}}}, {"x": None}]
    run = (ParquetWriter("out.parquet", batch_size=1) >> EndOperator()).run(records, chunk_size=size)
    stored = pq.read_table("out.parquet").to_pydict()
    assert stored["x"] == [{"in": {"a": None}}, {"in": {"a": 1}}, {"in": {"a": None}}, None]
    assert stored["never"][0] == [None]
    assert "'never[]'" in run.notes[0]


def test_an_optional_field_may_be_left_out_after_an_operator_has_renumbered_the_rows():
    renumber = operator(lambda chunk: chunk.iloc[1:].reset_index(drop=True))
    records = [{"id": 0, "note": "a"}, {"id": 1}, {"id": 2, "note": "b"}]
    steps = renumber >> ValidatorOperator(SCHEMAS[1]) >> ToRecords()
    assert through(steps, records, chunk_size=5) == records[1:]


def test_whole_numbers_with_gaps_stay_exact_and_leave_the_flow_as_pandas_own():
    keep, collector = Keep(), FrameCollector()
    records = [{"a": 2**60 + 1, "b": 1}, {"a": None, "b": None}]
    (keep >> collector >> EndOperator()).run(records, chunk_size=5)
    (chunk,) = keep.seen
    assert (chunk.a.astype(str)[0], (chunk.a + 1)[0]) == (str(2**60 + 1), 2**60 + 2)
    assert (chunk.a == chunk.b).tolist() == [False, True]
    assert chunk.query("b != 1").index.tolist() == [1]
    assert chunk.b.replace(1, 5).fillna(0).tolist() == [5, 0]
    assert b"oryxnb" not in pickle.dumps(chunk)
    assert collector.frame.equals(pd.DataFrame(records, dtype=object).astype("Int64"))
