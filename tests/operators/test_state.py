"""An operator's state goes with the output that it shaped."""

import itertools
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from flow_parts import fragile, through

from oryxnb import BaseOperator, EndOperator, FilterOperator, FlowError, NoOpOperator
from oryxnb.operators import FrameCollector, JsonLinesWriter, ParquetWriter, SqlWriter, WriteError


class Unseen(BaseOperator):
    floor = 0

    def __init__(self, seen=None):
        self.seen = set() if seen is None else seen

    def execute(self, data, context):
        if data["n"] >= self.floor and data["n"] not in self.seen:
            self.seen.add(data["n"])
            return data, context


class Memory:
    def __init__(self):
        self.lock, self.nested = threading.Lock(), {"counts": Counter(), "marks": np.zeros(9)}

    def is_new(self, record):
        self.nested["counts"][record["n"]] += 1
        self.nested["marks"][record["n"]] += 1
        return self.nested["counts"][record["n"]] == self.nested["marks"][record["n"]] == 1


def on_its_class():
    class Shared(Unseen):
        seen = set()

        def __init__(self):
            pass

    return Shared()


def made_when_first_needed():
    class Lazy(Unseen):
        def __init__(self):
            pass

        def on_start(self):
            self.seen = getattr(self, "seen", set())

    return Lazy()


def records(*numbers):
    return [{"n": n} for n in numbers]


def stopped(*numbers):
    yield from records(*numbers)
    raise KeyboardInterrupt


def into(step, path="a.parquet"):
    return step >> ParquetWriter(path) >> EndOperator()


def written(path="a.parquet"):
    return [record["n"] for record in through(NoOpOperator(), path)]


@pytest.mark.parametrize(
    "make", [Unseen, on_its_class, made_when_first_needed, lambda: FilterOperator(Memory().is_new)]
)
def test_no_record_is_lost_after_a_stop_or_by_running_again(make):
    step = make()
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            into(step).run(stopped(1, 2))
        for _ in range(2):
            into(step).run(records(1, 2, 2, 3))
            assert written() == [1, 2, 3]


def test_a_counter_starts_again_and_a_shared_set_stays_shared():
    class Numbered(BaseOperator):
        def __init__(self):
            self.numbers, self.total = itertools.count(), 0

        def execute(self, data, context):
            self.total += 10
            return {"n": next(self.numbers) + self.total}, context

    mine, collector = {1}, FrameCollector()
    flow = Unseen(mine) >> Numbered() >> collector >> EndOperator()
    for _ in range(3):
        flow.run(records(1, 2, 3))
        assert (collector.frame.n.tolist(), mine) == ([10, 21], {1, 2, 3})
    with pytest.raises(KeyboardInterrupt):
        flow.run(stopped(4))
    assert mine == {1, 2, 3}


def test_state_carries_over_to_another_file_and_each_file_has_its_own_start():
    step = Unseen()
    into(step, "jan.parquet").run(records(1, 2))
    for _ in range(2):
        into(step, "feb.parquet").run(records(2, 3))
        assert written("feb.parquet") == [3]
    through(step, records(4))
    into(step, "./jan.parquet").run(records(1, 2, 4))
    assert written("jan.parquet") == [1, 2, 4]


def test_state_carries_over_when_appending():
    url = "sqlite:///a.db"
    flow = NoOpOperator() >> [Unseen() >> SqlWriter(url, "t", if_exists="append"), JsonLinesWriter("a.jsonl")]
    flow = flow >> EndOperator()
    flow.run(records(1, 2))
    with pytest.raises(KeyboardInterrupt):
        flow.run(stopped(3))
    flow.run(records(2, 3))
    assert pd.read_sql("t", sa.create_engine(url, poolclass=sa.NullPool)).n.tolist() == [1, 2, 3]


def test_what_the_user_sets_between_runs_stands():
    step = Unseen()
    into(step).run(records(1, 2, 3))
    step.floor = 2
    into(step).run(records(1, 2, 3))
    assert written() == [2, 3]
    step.seen = {3}
    for _ in range(2):
        into(step).run(records(1, 2, 3))
        assert written() == [2]


def test_state_is_discarded_when_the_writer_fails_at_the_end():
    step = Unseen()
    with pytest.raises(WriteError):
        into(step).run([{"n": 1, "x": 1}, {"n": 2, "x": "a"}])
    assert step.seen == set()


@pytest.mark.parametrize(
    "writer", [lambda **o: ParquetWriter("a.parquet", **o), lambda **o: SqlWriter("sqlite:///a.db", "t", **o)]
)
def test_setting_every_record_aside_replaces_nothing(writer):
    flow = fragile(on_error="set_aside") >> writer() >> EndOperator()
    flow.run(records(1))
    (path,) = Path().glob("a.*")
    before = path.read_bytes()
    with pytest.raises(FlowError, match=r"fragile set aside every record that it got \(1\).*'price'"):
        flow.run([{"bad": 1}])
    with pytest.raises(FlowError, match="allow_all_set_aside"), flow as runner:
        runner({"bad": 1})
    assert (path.read_bytes(), flow.last_run.state, len(flow.failures)) == (before, "failed", 1)
    flow.run([{"bad": 1}], allow_all_set_aside=True)
    assert path.read_bytes() != before


def test_a_writer_may_accept_that_all_its_records_were_set_aside():
    rare = fragile >> ParquetWriter("rare.parquet", allow_all_set_aside=True)
    ([rare, ParquetWriter("a.parquet")] >> EndOperator()).run([{"n": 1, "bad": 1}], on_error="set_aside")
    assert (written(), written("rare.parquet")) == ([1], [])


@pytest.mark.parametrize("where", ["attribute", "closure"])
def test_what_a_trial_left_in_an_operator_empties_no_file(where):
    seen = set()
    first = (
        Unseen()
        if where == "attribute"
        else FilterOperator(lambda r: not (r["n"] in seen or seen.add(r["n"])))
    )
    (ParquetWriter("a.parquet") >> EndOperator()).run(records(1))
    (first >> EndOperator()).run(records(2))
    flow = first >> ParquetWriter("a.parquet") >> EndOperator()
    with pytest.raises(FlowError, match="seen holds what an earlier run left"):
        flow.run(records(2))
    assert written() == [1]
    flow.run(records(2), allow_all_set_aside=True)
    assert written() == []


def test_an_empty_source_file_empties_no_file_but_a_filter_may():
    Path("in.jsonl").touch()
    step = Unseen()
    flow = step >> ParquetWriter("a.parquet") >> EndOperator()
    flow.run("in.jsonl")
    flow.run("in.jsonl")
    flow.run(records(1))
    for source in ("in.jsonl", iter([])):
        with pytest.raises(FlowError, match="The source holds no records"):
            flow.run(source)
    assert written() == [1]
    step.floor = 5
    flow.run(records(1))
    assert written() == []


def test_no_row_is_appended_twice_or_lost_beside_another_writer():
    first, table = Unseen(), SqlWriter("sqlite:///a.db", "t", if_exists="append")
    (first >> FrameCollector() >> EndOperator()).run(records(1))
    flow = first >> [table, ParquetWriter("a.parquet")] >> EndOperator()
    flow.run(records(1, 2))
    flow.run(records(1, 2, 3))
    assert (pd.read_sql("SELECT n FROM t", "sqlite:///a.db").n.tolist(), written()) == ([1, 2, 3], [3])


def test_a_run_into_a_collector_is_a_trial_that_no_other_output_carries_on_from():
    step = Unseen()

    def collected(*numbers):
        (step >> (collector := FrameCollector()) >> EndOperator()).run(records(*numbers))
        return collector.frame.n.tolist()

    assert collected(1, 2) == collected(1, 2) == [1, 2]
    into(step, "jan.parquet").run(records(1))
    assert collected(1, 2, 3) == collected(1, 2, 3) == [2, 3]
    into(step, "feb.parquet").run(records(1, 2))
    assert (written("jan.parquet"), written("feb.parquet")) == ([1], [2])
