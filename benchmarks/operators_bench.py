"""Records through operator flows, beside mabel. Needs: mabel==0.4.85 urllib3 orjson pydantic psutil."""

import logging
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import harness
import mabel
import mabel.operators
import pandas as pd
import psutil
import pyarrow.parquet as pq
from mabel.operators.disk import DiskBatchWriterOperator

import oryxnb.operators

logging.disable(100)  # mabel logs its audit trail above CRITICAL, and need not be slowed by printing it

RECORDS = 50_000
CITIES = ["Leeds", "Lyon", "Graz", "Turin"]
SCHEMA = [
    {"name": "id", "type": "numeric"},
    {"name": "city", "type": "enum", "symbols": CITIES},
    {"name": "item", "type": "string"},
    {"name": "price", "type": "numeric", "min": 1, "max": 1000},
    {"name": "count", "type": ["numeric", "nullable"]},
]


def orders(count):
    for n in range(count):
        yield {
            "id": n,
            "city": CITIES[n % 4],
            "item": f"item {n % 997}",
            "price": 1.5 + n % 90,
            "count": n % 7,
        }


def operators_of(library, base):
    """The same user code, on either library's base class."""

    class Total(base):
        def execute(self, data, context):
            data["total"] = data["price"] * data["count"]
            return data, context

    class Flag(base):
        def execute(self, data, context):
            data["large"] = data["total"] > 200
            return data, context

    class Sum(base):
        total = 0

        def execute(self, data, context):
            self.total += data["total"]
            return data, context

    def keep():
        return library.FilterOperator(condition=lambda record: record["id"] % 50)

    return SimpleNamespace(
        Total=Total, Flag=Flag, Sum=Sum, Keep=keep, End=library.EndOperator, Check=library.ValidatorOperator
    )


def chain(*steps):
    """From the right, which is the only way that mabel links a flow to a list."""
    flow = steps[-1]
    for step in reversed(steps[:-1]):
        flow = step >> flow
    return flow


def five(ops, folder):
    total = ops.Sum()
    return chain(ops.Total(), ops.Keep(), ops.Flag(), total, ops.End()), lambda: total.total


def branches(ops, folder):
    left, right = ops.Sum(), ops.Sum()
    ends = [chain(ops.Flag(), left, ops.End()), chain(ops.Keep(), right, ops.End())]
    return chain(ops.Total(), ends), lambda: (left.total, right.total)


def validation(ops, folder):
    total = ops.Sum()
    return chain(ops.Check(SCHEMA), ops.Total(), ops.Keep(), total, ops.End()), lambda: total.total


def parquet(ops, folder):
    def written():
        return [row for path in sorted(folder.rglob("*.parquet")) for row in pq.read_table(path).to_pylist()]

    return chain(ops.Total(), ops.Keep(), ops.Flag(), ops.Parquet(folder), ops.End()), written


def one_by_one(flow, records):
    with flow as runner:
        for record in records:
            runner(record, {})


def whole(flow, source):
    flow.run(source)


def row_by_row(flow, frame):
    one_by_one(flow, frame.to_dict("records"))


FLOWS = {
    "five operators": five,
    "two branches": branches,
    "five operators, one a validator": validation,
    "five operators, into Parquet": parquet,
}
# What holds the records, how oryxnb is given them, and how mabel is. mabel takes one record at a time
# and changes it, where `flow.run` also leaves its source as it was.
FEEDS = {
    "{:,} records": (list, one_by_one, one_by_one),
    "`flow.run` on a list of {:,}": (list, whole, one_by_one),
    "`flow.run` on a frame of {:,}": (pd.DataFrame, whole, row_by_row),
}


def timed(build, ops, holder, feed):
    """Seconds for one run, from the runner's start to its end, and the answer."""
    source = holder(orders(RECORDS))
    with tempfile.TemporaryDirectory() as folder:
        flow, answer = build(ops, Path(folder))
        start = time.perf_counter()
        feed(flow, source)
        return time.perf_counter() - start, answer()


def against_mabel(ours, given, flows=FLOWS):
    theirs = operators_of(mabel.operators, mabel.BaseOperator)
    theirs.Parquet = lambda folder: DiskBatchWriterOperator(
        dataset=str(folder), format="parquet", raw_path=True
    )
    holder, our_feed, their_feed = FEEDS[given]
    for work, build in flows.items():
        # In turns, so that a busy moment slows both.
        rounds = [
            (timed(build, ours, holder, our_feed), timed(build, theirs, holder, their_feed)) for _ in range(5)
        ]
        assert all(mine[1] == peer[1] and mine[1] for mine, peer in rounds), f"{work}: the answers differ"
        seconds, peer_seconds = (min(pair[side][0] for pair in rounds) for side in (0, 1))
        harness.report(f"{given.format(RECORDS)}, {work}", seconds, "mabel", peer_seconds, times=10)


def flat_memory(ours):
    process, peaks = psutil.Process(), {}
    for count in (1_000_000, 10_000_000):
        readings = []
        with tempfile.TemporaryDirectory() as folder:
            flow, _ = parquet(ours, Path(folder))
            run = flow.run(
                orders(count), progress=lambda _, to=readings: to.append(process.memory_info().rss)
            )
            assert pq.read_metadata(Path(folder, "orders.parquet")).num_rows == count * 49 // 50
        peaks[count] = max(readings) / 1e6
        harness.report(f"{count:,} records made, and through five operators into Parquet", run.seconds)
    growth = peaks[10_000_000] - peaks[1_000_000]
    harness.note("Peak memory, 10 million records over 1 million", f"{growth:+.0f} MB", "flat", growth < 30)


def long_chain(ours, length):
    def work():
        total = ours.Sum()
        flow = ours.Total()
        for _ in range(length - 3):
            flow = flow >> ours.Flag()
        (flow >> total >> ours.End()).run(orders(100))
        return total.total

    seconds, total = harness.best_of(work)
    assert total == sum(order["price"] * order["count"] for order in orders(100))
    harness.report(f"A chain of {length:,} operators: built, and 100 records through it", seconds)


if __name__ == "__main__":
    ours = operators_of(oryxnb.operators, oryxnb.operators.BaseOperator)
    ours.Parquet = lambda folder: oryxnb.operators.ParquetWriter(folder / "orders.parquet")
    if harness.BRIEF:
        against_mabel(ours, "{:,} records")
        against_mabel(ours, "`flow.run` on a list of {:,}", {"five operators": five})
        sys.exit()
    for given in FEEDS:
        against_mabel(ours, given)
    long_chain(ours, 2_000)
    long_chain(ours, 20_000)
    flat_memory(ours)
