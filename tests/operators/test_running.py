import copy
import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from flow_parts import Keep, counts, double, fragile, through
from hypothesis import given, settings
from hypothesis import strategies as st

from oryxnb import BaseOperator, EndOperator, FilterOperator, FlowError, NoOpOperator, operator
from oryxnb.operators import FrameCollector, OperatorError, ToFrames, ToRecords


class Gives(BaseOperator):
    def __init__(self, make):  # without calling the base's, as people often leave it
        self.make = make

    def execute(self, data, context):
        return self.make(data, context)


@pytest.mark.parametrize(
    ("make", "out", "dropped"),
    [
        (lambda data, context: (data, context), [1], 0),
        (lambda data, context: ((data, {}), context), [(1, {})], 0),
        (lambda data, context: [(data, context), (2, context)], [1, 2], 0),
        (lambda data, context: ((data, context), (2, context)), [1, 2], 0),
        (lambda data, context: ((n, context) for n in range(3)), [0, 1, 2], 0),
        (lambda data, context: None, [], 1),
        (lambda data, context: [], [], 1),
    ],
)
def test_what_execute_may_return(make, out, dropped):
    keep = Keep()
    flow = Gives(make) >> keep >> EndOperator()
    flow.run([1] * 8)
    assert keep.seen == out * 8
    assert counts(flow, "Gives") == (8, len(out) * 8, dropped * 8, 0)


@pytest.mark.parametrize("wrong", [{"a": 1, "b": 2}, {}, 0, "ab", [1, {}], (1, None), (1, {}, 3), False])
def test_anything_else_is_refused(wrong):
    with pytest.raises(OperatorError, match=r"(?s)Gives failed.*Return \(data, context\)"):
        through(Gives(lambda data, context: wrong), [1])


@dataclass
class Basket:
    items: list


def test_each_branch_gets_the_same_data_and_context():
    lock, seen = threading.Lock(), []

    def spoil(data, context):
        seen.append((repr(data), repr(context)))
        data["n"] += 1
        data["deep"]["tags"].append("x")
        data["array"] += 1
        data["basket"].items.clear()
        data["frame"].loc[0, "cells"].append(1)
        context["trail"].append("x")
        assert context["lock"] is lock
        return data, context

    record = {"n": 0, "deep": {"tags": []}, "array": np.zeros(1), "basket": Basket([1])}
    record["frame"] = pd.DataFrame({"cells": [[]]})
    through(NoOpOperator() >> [Gives(spoil)] * 3, [record], context={"trail": [], "lock": lock})
    assert seen == seen[:1] * 3


def test_a_record_that_contains_itself_is_copied_too():
    record = {}
    record["left"] = record["right"] = record
    first, second = through([NoOpOperator(), NoOpOperator()], [record])
    assert first["left"] is first and second["left"] is second and first is not second


def test_records_do_not_share_a_context():
    def count(data, context):
        context["n"] += 1
        return context["n"], context

    twice, context = Gives(lambda data, context: [(data, context)] * 2), {"n": 0}
    assert through(twice >> Gives(count), ["a", "b"], context=context) == [1] * 4
    assert context == {"n": 0}


def test_a_flow_runs_again_on_an_unchanged_source():
    @operator
    def tag(record):
        record["tags"].append("x")
        return record

    collector = FrameCollector()
    flow = tag >> collector >> EndOperator()
    for source in [[{"tags": []}]] * 2 + [pd.DataFrame({"tags": [[]]})] * 2:
        flow.run(source)
        assert collector.frame.to_dict("records") == [{"tags": ["x"]}]
        assert counts(flow, "tag") == (1, 1, 0, 0)


def test_a_runner_ends_with_its_block_and_a_flow_has_one_at_a_time():
    flow = double >> EndOperator()
    with flow as runner, pytest.raises(FlowError, match="running already"):
        flow.run([1])
    with pytest.raises(FlowError, match="block has ended"):
        runner(1)


class Logged(NoOpOperator):
    def __init__(self, name, log):
        super().__init__(name=name)
        self.log = log

    def finalize(self, context):
        self.log.append((self.name, context["errored"], sorted(context.keys() & set("abcd"))))
        return {**context, self.name: True}


def test_finalize_runs_once_each_upstream_first_also_after_a_join():
    log = []
    a, b, c, d = (Logged(name, log) for name in "abcd")
    for flow in (
        a >> [NoOpOperator(), b >> c] >> d >> EndOperator(),
        a >> [d >> EndOperator(), b >> c >> d >> EndOperator()],
    ):
        log.clear()
        flow.run([1, 2])
        assert log == [(name, False, list("abcd"[:at])) for at, name in enumerate("abcd")]


def test_finalize_learns_of_a_failure_and_its_own_does_not_hide_it():
    class Broken(NoOpOperator):
        def finalize(self):
            raise OSError("disk")

    log = []
    flow = fragile >> Broken() >> Logged("a", log) >> EndOperator()
    with pytest.raises(OperatorError, match="fragile failed"):
        flow.run([{"bad": 1}])
    with pytest.raises(OperatorError, match=r"Broken failed in finalize. OSError: disk"):
        flow.run([{}])
    assert log == [("a", True, [])] * 2


def test_finalize_can_send_records():
    class Total(BaseOperator):
        def on_start(self):
            self.total = 0

        def execute(self, data, context):
            self.total += data

        def finalize(self, context):
            yield self.total, context

    total = Total()
    assert through(total >> double, [1, 2, 3]) == [12]
    assert through(total, [4]) == [4]


def test_a_failure_names_the_operator_and_the_record_and_shows_the_users_line():
    flow = NoOpOperator() >> fragile >> EndOperator()
    with pytest.raises(
        OperatorError, match=r"fragile failed. KeyError: 'price'\nRecord: {'id': 2, 'bad': 1}"
    ) as caught:
        flow.run([{"id": 1}, {"id": 2, "bad": 1}, {"id": 3}])
    assert (caught.value.operator, caught.value.record) == ("fragile", {"id": 2, "bad": 1})
    assert isinstance(caught.value.__cause__, KeyError)
    shown = "\n".join(caught.value._render_traceback_())
    assert 'raise KeyError("price")' in shown and "runner.py" not in shown
    assert counts(flow, "fragile") == (2, 1, 0, 1)


def test_a_generators_failure_is_its_own_and_not_downstreams():
    @operator
    def halves(number):
        yield {"n": number}
        yield {"n": 1 / number, "bad": True}

    for number, culprit in [(0, "halves"), (1, "fragile")]:
        flow = halves >> fragile >> EndOperator()
        with pytest.raises(OperatorError, match=f"^{culprit} failed"):
            flow.run([number])
        assert counts(flow, "halves")[1] == counts(flow, "fragile")[0]


def test_each_retry_gets_the_record_as_it_came():
    attempts = []

    def flaky(record):
        record["n"] += 1
        attempts.append(record["n"])
        yield record
        if len(attempts) < 3:
            raise TimeoutError

    step = operator(flaky, retries=2)
    assert through(step, [{"n": 0}]) == [{"n": 1}]
    assert (attempts, step.read_sensors()["retry_count"]) == ([1, 1, 1], 2)
    attempts.clear()
    with pytest.raises(OperatorError, match="TimeoutError"):
        through(step(retry_count=2), [{"n": 0}])


def test_failures_are_set_aside_on_request():
    records = [{"id": 1}, {"id": 2, "bad": 1}, {"id": 3}]
    expected = [{"operator": "fragile", "error": "KeyError", "reason": "'price'", "record": records[1]}]
    for step, options in [(fragile(on_error="set_aside"), {}), (fragile, {"on_error": "set_aside"})]:
        flow = step >> EndOperator()
        assert "1 set aside" in repr(flow.run(records, **options))
        assert flow.failures.to_dict("records") == expected
        assert counts(flow, "fragile") == (3, 2, 0, 1)
    with pytest.raises(OperatorError):
        through(fragile(on_error="raise"), records, on_error="set_aside")


def test_an_interrupt_is_never_set_aside():
    def interrupted(data, context):
        raise KeyboardInterrupt

    flow = Gives(interrupted) >> EndOperator()
    with pytest.raises(KeyboardInterrupt):
        flow.run([1], on_error="set_aside")
    assert (flow.last_run.state, flow.last_run.error) == ("stopped", "")
    assert repr(flow.last_run).startswith("Stopped: 1 record")
    assert counts(flow, "Gives") == (1, 0, 0, 0)


# How to make each step, and what it makes of one number. None is a failure.
STEPS = {
    "pass": (NoOpOperator, lambda n: [n]),
    "double": (double, lambda n: [n * 2]),
    "filter": (lambda: FilterOperator(lambda n: n % 3), lambda n: [n] if n % 3 else []),
    "fail": (lambda: operator(lambda n: n + 0 // (n % 4)), lambda n: [n] if n % 4 else None),
    "fan": (
        lambda: Gives(lambda n, context: ((n + i, context) for i in range(n % 3))),
        lambda n: [n + i for i in range(n % 3)],
    ),
}
STAGES = st.lists(st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=2), max_size=6)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(STAGES, st.lists(st.integers(0, 30), max_size=20))
def test_no_record_disappears_uncounted(stages, numbers):
    flow, keep, arriving, expected = NoOpOperator(), Keep(), numbers, {}
    for depth, kinds in enumerate(stages):
        branches, leaving = [], []
        for place, kind in enumerate(kinds):
            make, model = STEPS[kind]
            name = f"{kind} {depth}.{place}"
            branches.append(make().configure(name=name))
            outcomes = list(map(model, arriving))
            sent = [n for outcome in outcomes for n in outcome or ()]
            expected[name] = len(arriving), len(sent), outcomes.count([]), outcomes.count(None)
            leaving += sent
        flow, arriving = flow >> branches >> NoOpOperator(), leaving
    flow = flow >> keep >> EndOperator()
    flow.run(numbers, on_error="set_aside")
    assert sorted(keep.seen) == sorted(arriving)
    assert {name: counts(flow, name) for name in expected} == expected
    for name, (*_, failed) in expected.items():
        assert (flow.failures.operator == name).sum() == failed


def test_an_operator_adds_sensors_of_its_own():
    class Counting(Keep):
        def read_sensors(self):
            return {**super().read_sensors(), "distinct": len(set(self.seen))}

    step = Counting()
    flow = step >> double >> step >> EndOperator()
    flow.run([1, 2])
    first = flow.read_sensors()[0]
    assert (first["records_in"], first["distinct"], step.read_sensors()["execution_count"]) == (2, 3, 4)
    assert first["execution_seconds"] > 0


def test_progress_is_reported_while_the_run_goes(capsys):
    reported, lines = threading.Event(), []

    def report(run):
        lines.append(repr(run))
        reported.set()

    flow = operator(lambda n: n < 2 or reported.wait(30)) >> EndOperator()
    flow.run([1, 2, 3], progress=report)
    assert lines[0].startswith("Running: 2 of 3 records") and lines[-1].startswith("Complete: 3 records")
    flow.run([1], progress=True)
    assert "Complete: 1 record" in "".join(capsys.readouterr())


def test_frames_pass_through_in_chunks_and_count_as_their_rows():
    @operator
    def squared(chunk):
        chunk["square"] = chunk.n**2
        return chunk

    frame, collector = pd.DataFrame({"n": range(25)}), FrameCollector()
    flow = squared >> FilterOperator(lambda chunk: chunk.n > 4) >> collector >> EndOperator()
    for source in (frame, frame.to_dict("records")):
        assert flow.run(source, chunk_size=2).records == 25
        assert collector.frame.square.tolist() == [n * n for n in range(5, 25)]
        assert counts(flow, "FilterOperator") == (25, 20, 5, 0)
        assert counts(flow, "EndOperator") == (20, 20, 0, 0)
    assert list(frame) == ["n"]


def test_records_become_frames_and_records_again():
    keep = Keep()
    flow = ToFrames(4) >> double >> ToRecords() >> keep >> EndOperator()
    flow.run({"n": n} for n in range(10))
    assert keep.seen == [{"n": 2 * n} for n in range(10)]
    assert {counts(flow, name) for name in flow.nodes} == {(10, 10, 0, 0)}


def test_a_copy_restores_objects_keeps_sharing_and_shares_what_cannot_be_copied():
    class Packs(BaseOperator):
        def __init__(self, basket):
            self.basket, self.lock = basket, threading.Lock()

        def execute(self, data, context):
            self.basket.items.append(data)
            return data, context

    basket = Basket([double])
    flow = Packs(basket) >> Packs(basket) >> EndOperator()
    flow.run([1])
    first, second, _ = copy.deepcopy(flow).nodes.values()
    assert first.basket is second.basket and len(first.basket.items) == 1
    assert first.lock is flow.nodes["Packs"].lock


def test_a_copy_holds_settings_and_not_what_a_run_left():
    class Unseen(BaseOperator):
        def __init__(self):
            self.seen, self.skip, self.calls = set(), [0], 0

        def execute(self, data, context):
            self.calls += 1
            self.last = data
            if data not in self.seen and data not in self.skip:
                self.seen.add(data)
                return data, context

    step = Unseen()
    assert (through(step, [0, 1, 1]), through(step, [1, 2])) == ([1], [2])
    assert vars(copy.deepcopy(step)) == {"seen": set(), "skip": [0], "calls": 0}
    step.skip.append(5)
    step.calls = 100
    through(step, [3])
    assert vars(copy.deepcopy(step)) == {"seen": set(), "skip": [0, 5], "calls": 100}


TREES = st.recursive(
    st.just(("end", [])),
    lambda below: st.tuples(
        st.sampled_from(["one", "odd", "list", "yield"]), st.lists(below, min_size=1, max_size=3)
    ),
    max_leaves=25,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(TREES, st.integers(1, 20))
def test_a_record_goes_depth_first_and_each_branch_has_its_own(tree, lead):
    for _ in range(lead):
        tree = "one", [tree]
    seen, expected = [], []

    def give(kind, path, trail):
        trail.append(path)
        copies = {"end": 0, "one": 1, "odd": trail[0] % 2}.get(kind, 2)
        return [trail] if copies == 1 else [[*trail, n] for n in range(copies)]

    def build(node, path):
        kind, below = node

        def execute(data, context):
            seen.append((path, list(data)))
            pairs = [(trail, context) for trail in give(kind, path, data)]
            return {"list": pairs, "yield": iter(pairs)}.get(kind, pairs[0] if pairs else None)

        return Gives(execute) >> ([build(b, f"{path}{n}") for n, b in enumerate(below)] or EndOperator())

    def walk(node, path, trail):
        expected.append((path, list(trail)))
        for given_on in give(node[0], path, trail):
            for n, branch in enumerate(node[1]):
                walk(branch, f"{path}{n}", list(given_on))

    flow = build(tree, "")
    flow.run([n] for n in range(7))
    for n in range(7):
        walk(tree, "", [n])
    assert seen == expected
    assert sum(counts(flow, name)[0] for name in flow.nodes if name.startswith("Gives")) == len(seen)


def test_each_call_is_timed_and_charged_to_its_own_step(monkeypatch):
    clock = [0.0]
    for module in ("routes", "runner"):
        monkeypatch.setattr(f"oryxnb.operators.{module}.perf_counter", lambda: clock[0])

    def taking(seconds, name):
        def work(n):
            clock[0] += seconds * (n == 777)
            return n

        return operator(work, name=name)

    @operator
    def twice(n):
        for _ in range(2):
            clock[0] += n == 777
            yield n
        clock[0] += n == 777

    flow = (
        taking(10, "a") >> [twice >> [taking(100, "b"), taking(1000, "c")], taking(5, "d")] >> EndOperator()
    )
    flow.run(range(2000))
    seconds = {row["operator"]: row["execution_seconds"] for row in flow.read_sensors()}
    assert seconds == {"a": 10, "twice": 3, "b": 200, "c": 2000, "d": 5, "EndOperator": 0}


def test_a_frames_cells_arrive_as_python_values():
    columns = {
        "whole": pd.array([2**60 + 1, None]),
        "class": pd.Categorical([2**60 + 1, None]),
        "arrow": pd.array([2**60 + 1, None], "int64[pyarrow]"),
        "when": pd.to_datetime(["2024-01-01", None]),
        "{odd} 'name'": [0.5, np.nan],
        7: ["a", None],
    }
    first, second = through(NoOpOperator(), pd.DataFrame(columns))
    assert list(first.values()) == [*[2**60 + 1] * 3, pd.Timestamp("2024-01-01"), 0.5, "a"]
    assert second == dict.fromkeys(columns)
