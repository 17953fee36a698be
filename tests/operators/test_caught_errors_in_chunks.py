"""An `except` that is written for one record never speaks for a whole chunk."""

import logging
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from dateutil.parser import parse

from oryxnb import BaseOperator, EndOperator, FilterOperator, operator
from oryxnb.operators import FrameCollector, OperatorError

ROWS = [{"x": str(at), "day": "never" if at == 6 else f"2024-01-{at + 13}"} for at in range(8)]
log = logging.getLogger("etl")


@pytest.fixture(autouse=True)
def no_tracer():
    before = sys.gettrace()
    sys.settrace(None)
    yield
    assert sys.gettrace() is None
    sys.settrace(before)


def run(step, **options):
    out = FrameCollector()
    return (step >> out >> EndOperator()).run(ROWS, chunk_size=4, **options), out.frame


def guarded(compute):
    def fill(r):
        try:
            r["new"] = compute(r)
        except Exception:
            log.debug("no value")
            r["new"] = None
        return r

    return fill


def yielding(r):
    with suppress(TypeError):
        r["new"] = float(r["x"])
    yield r


class InAClass(BaseOperator):
    def execute(self, data, context):
        return guarded(lambda r: int(r["x"]))(data), context


@pytest.mark.parametrize("on_error", ["raise", "set_aside"])
@pytest.mark.parametrize(
    "step",
    [
        operator(guarded(lambda r: int(r["x"]))),
        operator(guarded(lambda r: parse(r["day"]))),
        operator(guarded(lambda r: r["x"].upper())),
        operator(guarded(lambda r: pd.to_datetime(r["day"]))),  # only the second chunk fails
        operator(yielding),
        InAClass(),
    ],
)
def test_a_caught_error_stops_the_run(step, on_error):
    with pytest.raises(OperatorError, match=r"(?s)caught an error from a whole column.*ToRecords"):
        run(step, on_error=on_error)


@pytest.mark.parametrize("kind", [operator, FilterOperator])
def test_no_row_is_searched_for_when_a_column_is_used_as_one_value(kind):
    sizes = []
    with pytest.raises(OperatorError, match="uses a column as one value"):
        run(kind(lambda r: sizes.append(len(r)) or {**r, "new": int(r["x"])}), on_error="set_aside")
    assert sizes == [4]


@pytest.mark.filterwarnings("ignore:Could not infer format")
def test_a_bad_row_is_still_set_aside():
    result, frame = run(operator(lambda r: {**r, "day": pd.to_datetime(r["day"])}), on_error="set_aside")
    assert (len(frame), result.failed, result.notes) == (7, 1, [])


def test_code_for_frames_may_catch_errors():
    def by_value(c):
        return {
            **c,
            "new": pd.Series(
                [guarded(lambda r: parse(r["day"]))({"day": d})["new"] for d in np.array(c["day"])],
                c["x"].index,
            ),
        }

    def annotated(c: pd.DataFrame):
        return guarded(lambda r: pd.to_datetime(r["day"]))(c)

    for function, filled, notes in (by_value, 7, 1), (annotated, 4, 0):
        result, frame = run(operator(function))
        assert (frame.new.count(), len(result.notes)) == (filled, notes)


def as_a_class(function):
    class Step(BaseOperator):
        def execute(self, data, context):
            return function(data), context

    return Step()


@pytest.mark.parametrize("on_error", ["raise", "set_aside"])
@pytest.mark.parametrize("kind", [operator, as_a_class])
@pytest.mark.parametrize(
    "compute",
    [
        lambda r: len(r["day"]),
        lambda r: r["day"][:4],
        lambda r: r["day"][0],
        lambda r: max(r["day"]),
        lambda r: "-" in r["day"],
        lambda r: r["day"].replace("-", "/"),
        lambda r: r.get("rare", 0),
        lambda r: "rare" in r,
    ],
)
def test_no_effect_sees_what_a_column_answers_in_place_of_a_value(compute, kind, on_error):
    sent = []
    flow = kind(guarded(lambda r: sent.append(compute(r)))) >> EndOperator()
    with pytest.raises(OperatorError, match=r"(?s)something else in a chunk.*ToRecords"):
        flow.run([{**ROWS[0], "rare": 1}, *ROWS], chunk_size=4, on_error=on_error)
    assert sent == []


def test_an_operator_with_effects_may_compute_with_columns():
    rates = pd.Series({"EUR": "!"})
    step = operator(guarded(lambda r: r.get("x")[r["x"] != ""] + rates["EUR"] * len(rates)))
    assert run(step)[1].new.tolist() == [f"{at}!" for at in range(8)]


def test_the_notes_say_what_was_not_checked():
    step = operator(guarded(lambda r: r["x"] * 2))
    (note,) = run(step)[0].notes
    assert "fill got chunks, and was not checked against single records" in note
    sys.settrace(tracer := lambda *_: None)
    notes, kept = run(step)[0].notes, sys.gettrace()
    sys.settrace(None)
    assert kept is tracer
    assert "a debugger or tracer is on" in notes[0]
