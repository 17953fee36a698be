"""Messy records give what plain Python gives, whatever the reader, the writer and the chunk size."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from oryxnb import BaseOperator, EndOperator, FilterOperator, ValidatorOperator, operator
from oryxnb.operators import CsvWriter, FrameCollector, JsonLinesWriter, ParquetWriter, ToFrames, ToRecords


@operator
def add_total(order):
    order["total"] = order["n"] * 2
    return order


@operator
def refuse_sevens(order):
    if np.any(order["n"] == 7):
        raise ValueError("seven")
    return order


def messy_file(chance):
    """Its path, and each line's number and record, which is None if it can't be read."""
    is_csv, lines, records = chance.random() < 0.4, [], []
    for at in range(chance.randint(5, 14)):
        fields = [("id", at), ("n", chance.choice([1, 2, 3, 7]) if at else 1), ("name", "Zoë")]
        if not is_csv:
            fields += [(name, "x") for name in ("late", "later") if chance.random() < 0.3]
            chance.shuffle(fields)
        text = ",".join(str(v) for _, v in fields) if is_csv else json.dumps(dict(fields), ensure_ascii=False)
        is_bad = at > 1 and chance.random() < 0.2
        lines.append(text.encode("latin-1" if is_bad else "utf-8"))
        records.append(None if is_bad else dict(fields))
    path = Path("in.csv" if is_csv else "in.jsonl")
    path.write_bytes(b"id,n,name\n" * is_csv + b"\n".join(lines) + b"\n")
    return path, list(enumerate(records, 1 + is_csv))


@pytest.mark.parametrize("seed", range(12))
def test_records_columns_and_positions_are_those_of_plain_python(seed):
    path, numbered = messy_file(random.Random(seed))
    good = [r | {"total": r["n"] * 2} for _, r in numbered if r and r["n"] not in (2, 7)]
    bad = [number for number, r in numbered if not r or r["n"] == 7]
    columns = list({name: None for record in good for name in record})
    check = ValidatorOperator([{"name": "n", "type": "numeric", "max": 6}])
    for size, step in [
        (None, refuse_sevens),
        (1, check),
        (4, refuse_sevens),
        (100, check),
        (3, ToRecords() >> refuse_sevens),
        (None, ToFrames(5) >> refuse_sevens),
    ]:
        kept = FrameCollector()
        writers = [JsonLinesWriter("o.jsonl"), CsvWriter("o.csv"), ParquetWriter("o.parquet"), kept]
        flow = FilterOperator(lambda r: r["n"] != 2) >> add_total >> step >> writers >> EndOperator()
        failures = flow.run(path, chunk_size=size, on_error="set_aside").failures
        assert sorted(failures.iloc[:, -1]) == bad
        lines = Path("o.jsonl").read_text("utf-8").splitlines()
        assert lines == [json.dumps(record, ensure_ascii=False) for record in good]
        assert list(csv.reader(Path("o.csv").read_text("utf-8").splitlines())) == [
            columns,
            *([str(record.get(name, "")) for name in columns] for record in good),
        ]
        table = pq.read_table("o.parquet")
        assert table.column_names == list(kept.frame) == columns
        assert table.to_pylist() == [dict.fromkeys(columns) | record for record in good]


def test_columns_that_an_operator_selects_keep_its_order():
    kept, select = FrameCollector(), operator(lambda chunk: chunk[["late", "n"]])
    (select >> kept >> EndOperator()).run([{"n": 1}, {"n": 2, "late": 3}], chunk_size=2)
    assert list(kept.frame) == ["late", "n"]


def test_a_bad_byte_in_a_spare_cell_is_shown_by_its_value():
    Path("in.csv").write_bytes(b"n,s\n1,x\n2,y,\xe9\n3,z\n")
    run = (add_total >> EndOperator()).run("in.csv", on_error="set_aside")
    assert run.failures.record.tolist() == ["2,y,\\xe9"]


@pytest.mark.parametrize("head", ["n,café", "Café report\n\nn,m"])
def test_a_header_or_title_in_another_encoding_stops_the_run(head):
    Path("in.csv").write_bytes(f"{head}\n1,2\n3,4\n".encode("latin-1"))
    with pytest.raises(Exception, match="cp1252"):
        (add_total >> EndOperator()).run("in.csv", on_error="set_aside")


def test_a_renumbered_row_gets_no_other_rows_number():
    Path("in.csv").write_text("id,n\n1,1\n2,7\n3,3\n4,2\n")
    shuffle = operator(lambda chunk: chunk.sort_values("n").reset_index(drop=True))
    run = (shuffle >> refuse_sevens >> EndOperator()).run("in.csv", chunk_size=9, on_error="set_aside")
    assert run.failures.row.isna().tolist() == [True]


def test_a_row_that_is_set_aside_later_leaves_no_mark_on_the_others():
    label = operator(lambda chunk: chunk.assign(key="K" + chunk.n.astype(str), top=chunk.n.max()))
    check, kept = ValidatorOperator([{"name": "n", "type": "numeric", "max": 20}]), FrameCollector()
    flow = label >> check >> kept >> EndOperator()
    run = flow.run([{"n": 17}, {"n": 99.5}, {"n": 18}], chunk_size=9, on_error="set_aside")
    assert kept.frame.values.tolist() == [[17, "K17", 18], [18, "K18", 18]]
    assert (run.failed, run.notes, flow.read_sensors()[1]["records_out"]) == (1, [], 2)


def test_large_state_that_changes_late_is_put_back():
    class Count(BaseOperator):
        def execute(self, chunk, context):
            if (chunk.n == 7).any() and len(chunk) > 2:
                raise ValueError("seven")
            self.counts[0] += (chunk.n > 4).sum()
            if (chunk.n == 7).any():
                raise ValueError("seven")
            return chunk, context

    count = Count()
    count.counts = np.zeros(200_000)
    (count >> EndOperator()).run([{"n": n} for n in range(8)], chunk_size=4, on_error="set_aside")
    assert count.counts[0] == 2
