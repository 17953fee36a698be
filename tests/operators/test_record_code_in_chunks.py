"""Code that is written for one record gives the same in chunks, or says why it can't."""

import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oryxnb import BaseOperator, EndOperator, FilterOperator, operator
from oryxnb.operators import CsvWriter, JsonLinesWriter, OperatorError, ToFrames, ToRecords

PEOPLE = [
    {"id": at, "name": "Ann Lee"[: at % 5 + 3], "tags": ["a", "b"], "year": 1990 + at}
    | ({"extra": 5} if at != 6 else {})
    for at in range(9)
]


def written(step, records=PEOPLE, **options):
    (step >> JsonLinesWriter("o.jsonl") >> EndOperator()).run(records, **options)
    return Path("o.jsonl").read_text().splitlines()


def setting(compute):
    @operator
    def assign(r):
        r["new"] = compute(r)
        return r

    return assign


class Age(BaseOperator):
    def execute(self, data, context):
        return {**data, "age": 2013 - data["year"]}, context


def even_ids(r):
    yield {"id": r["id"] * 2}


def each_tag(r):
    for tag in r["tags"]:
        yield {"id": r["id"], "tag": tag}


def marked(r):
    if "extra" in r:
        r["marked"] = True
    return r


SAME = {
    "a dict": operator(lambda r: {**r, "age": 2013 - r["year"]}),
    "constants": operator(lambda r: {"born": r["year"], "kind": "person", "none": None, "seen": []}),
    "a class": Age(),
    "a generator": operator(even_ids),
    "assigning": setting(lambda r: r["year"] + 1),
    "get": setting(lambda r: r.get("year", 0) + r.get("absent", 1)),
    "in": setting(lambda r: "year" in r),
    "a filter's one answer": FilterOperator(lambda r: r.get("extra") is not None),
    "a filter by length": FilterOperator(lambda r: len(r["name"]) > 4),
    "a mask": FilterOperator(lambda r: r["year"] > 1993),
}
REFUSED = {
    "a Series": operator(lambda r: r["year"]),
    "a list": operator(lambda r: [r["id"], r["year"]]),
    "a tuple": operator(lambda r: (r["id"], r["year"])),
    "a generator": operator(lambda r: (r[name] for name in r)),
    "a number": operator(lambda r: len(r)),
    "text": operator(lambda r: f"{r['id']}"),
    "no column": operator(lambda r: {"n": len(r)}),
    "nesting": operator(lambda r: {"id": r["id"], "born": {"year": r["year"]}}),
    "assigning a dict": setting(lambda r: {"year": r["year"]}),
    "yielding items": operator(each_tag),
    "len": setting(lambda r: len(r)),
    "len of text": setting(lambda r: len(r["name"])),
    "str": setting(lambda r: str(r["id"])),
    "str with an effect": setting(lambda r: print() or str(r["id"])),
    "an f-string": operator(lambda r: {**r, "key": f"K{r['id']}"}),
    "a slice": setting(lambda r: r["name"][:2]),
    "in text": setting(lambda r: "Ann" in r["name"]),
    "get of a lacking field": setting(lambda r: r.get("extra", 0)),
    "in, of a lacking field": operator(marked),
    "update": operator(lambda r: r.update({"new": r["id"]}) or r),
    "a filter of whole chunks": FilterOperator(lambda chunk: chunk.id.sum() > 9),
}
FAILING = {
    "a format": setting(lambda r: f"{r['id']:03}"),
    "a method": setting(lambda r: r["name"].upper()),
    "if": setting(lambda r: 1 if r["id"] > 2 else 0),
    "and": FilterOperator(lambda r: r["id"] > 2 and r["id"] < 5),
}


@pytest.mark.parametrize("on_error", ["raise", "set_aside"])
@pytest.mark.parametrize("case", SAME)
def test_it_gives_what_records_give(case, on_error):
    assert written(SAME[case], chunk_size=4, on_error=on_error) == written(SAME[case])


@pytest.mark.parametrize("on_error", ["raise", "set_aside"])
@pytest.mark.parametrize("step", [*REFUSED.values(), *FAILING.values()], ids=[*REFUSED, *FAILING])
def test_or_else_the_error_names_chunk_size(step, on_error):
    with pytest.raises(Exception, match=r"leave chunk_size out or put ToRecords\(\) before it"):
        written(step, chunk_size=4, on_error=on_error)
    assert not Path("o.jsonl").exists()


def test_the_ways_out_that_the_error_names():
    letters, total = REFUSED["len of text"], operator(lambda chunk: int(chunk.id.sum()))
    assert written(ToRecords() >> letters, chunk_size=4) == written(letters)
    with pytest.raises(OperatorError, match=r"gave 6 for a chunk(.|\n)*put ToFrames\(size\) before it"):
        written(total, chunk_size=4)
    assert written(ToFrames(4) >> total, chunk_size=4) == [json.dumps({"value": n}) for n in (6, 22, 8)]


def test_code_for_chunks_is_not_taken_for_code_for_records():
    centred = written(setting(lambda c: c["id"] - np.mean(c["id"])), chunk_size=9)
    assert [json.loads(line)["new"] for line in centred] == list(range(-4, 5))
    assert len(written(setting(lambda c: datetime.now().isoformat()), chunk_size=4)) == 9
    late = operator(lambda c: {"late": np.where(~(c["id"] < 8), 1, 0), "id": c["id"]})
    assert [json.loads(line)["late"] for line in written(late, chunk_size=4)] == [0] * 8 + [1]
    assert json.loads(written(setting(lambda c: ~(c["id"] < 8)), chunk_size=4)[0])["new"] is False
    quoted = [{"post": str(pd.Series([1], name="a"))}]
    assert written(setting(lambda c: c["post"]), quoted, chunk_size=4) == written(
        setting(lambda r: r["post"]), quoted
    )


def test_no_random_number_is_spent_on_a_trial():
    chance = np.random.default_rng(1)
    lines = written(setting(lambda c: chance.random(len(c))), chunk_size=4)
    assert [json.loads(line)["new"] for line in lines] == np.random.default_rng(1).random(9).tolist()


@pytest.mark.parametrize("gathers", [False, True])
def test_none_for_a_chunk_is_narrowed_to_its_row(gathers):
    check = operator(lambda chunk: chunk if (chunk.id != 5).all() else None)
    flow = check >> JsonLinesWriter("o.jsonl") >> EndOperator()
    flow, options = (ToFrames(4) >> flow, {}) if gathers else (flow, {"chunk_size": 4})
    run = flow.run(PEOPLE, on_error="set_aside", **options)
    assert list(map(json.loads, Path("o.jsonl").read_text().splitlines())) == PEOPLE[:5] + PEOPLE[6:]
    assert run.failures.record.tolist() == [PEOPLE[5]]
    counts = check.read_sensors()
    assert [counts[name] for name in ("records_in", "records_out", "dropped", "error_count")] == [9, 8, 0, 1]
    with pytest.raises(OperatorError, match="gave None"):
        flow.run(PEOPLE, **options)


def test_the_last_operator_need_return_nothing():
    sizes = []
    (operator(lambda chunk: sizes.append(len(chunk))) >> EndOperator()).run(PEOPLE, chunk_size=4)
    assert sizes == [4, 4, 1]


@pytest.mark.parametrize("neighbour", [3.5, "3.5"])
@pytest.mark.parametrize("writer", [JsonLinesWriter, CsvWriter])
@pytest.mark.parametrize(
    "step",
    [setting(lambda r: r["price"] / 2), operator(lambda r: {"cost": r["price"], "new": r["price"] / 2})],
)
def test_an_untouched_whole_number_stays_whole(neighbour, writer, step):
    texts = []
    for size in (None, 4):
        prices = [{"price": price} for price in (1.5, neighbour, 2)]
        (step >> writer("out") >> EndOperator()).run(prices, chunk_size=size, on_error="set_aside")
        texts.append(Path("out").read_text())
    assert texts[0] == texts[1]


def test_half_an_emoji_in_failed_records_can_be_shown():
    flow = operator(lambda r: float(r["text"])) >> EndOperator()
    flow.run([{"text": "cut \ud83d"}, {"text": "1"}], on_error="set_aside")
    assert b"cut \\ud83d" in flow.failed_records.to_html().encode()
    assert flow.failures.record[0] == {"text": "cut \ud83d"}


def by_alias(r):
    name = r["name"]
    return {**r, "new": "Lee" in name}


@pytest.mark.parametrize(
    "function",
    [
        by_alias,
        lambda r: {**r, "new": "Lee" in r["name"]},
        lambda r: {**r, "new": "lee" in str(r.get("name")).lower()},
        lambda r: {**r, "new": isinstance(r["name"], str) and r["name"] == "Ann Lee"},
        lambda r: {**r, "new": r["id"] is None},
    ],
)
def test_a_question_for_one_value_stops_the_run_though_the_first_rows_agree(function):
    with pytest.raises(OperatorError, match=r"(?s)something else for a column.*chunk_size"):
        written(operator(function), chunk_size=100, on_error="set_aside")


def test_a_column_may_be_printed_or_asked_for_its_values():
    @operator
    def flag(chunk):
        print(f"{chunk['id']}")
        return chunk.assign(new=isinstance(chunk["id"], pd.Series) and 4 in chunk["id"].values)

    assert all(json.loads(line)["new"] for line in written(flag, chunk_size=100))


VALUES = {"text": ("x", "y"), "date": (datetime(2024, 1, 1), datetime(2024, 1, 2)), "float": (1.5, 2.5)}
VALUES |= {"boolean": (True, False), "integer": (1, 2)}
ABOUT_GAPS = {
    "!= None": lambda r: r["a"] != None,  # noqa: E711
    "== None": lambda r: r["a"] == None,  # noqa: E711
    "!= x": lambda r: r["a"] != "x",
    "== other": lambda r: r["a"] == r["b"],
    "!= other": lambda r: r["a"] != r["b"],
    "and": lambda r: (r["a"] == None) & (r["id"] > 9),  # noqa: E711
    "is": lambda r: (r["a"] is not None) & (r["id"] > 1),
}


def with_late_gaps(kind):
    one, other = VALUES[kind]
    pairs = [(one, one), (one, other), (other, one)] * 3 + [(None, one), (one, None), (None, None)]
    return [{"id": at, "a": a, "b": b} for at, (a, b) in enumerate(pairs)]


@pytest.mark.parametrize("nullable", [False, True])
@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("case", ABOUT_GAPS)
def test_a_filter_treats_gaps_as_records_do(case, kind, nullable):
    rows, keep = with_late_gaps(kind), FilterOperator(ABOUT_GAPS[case])
    lines = written(keep, pd.DataFrame(rows).convert_dtypes() if nullable else rows, chunk_size=4)
    assert [json.loads(line)["id"] for line in lines] == [r["id"] for r in rows if ABOUT_GAPS[case](r)]


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("case", [case for case in ABOUT_GAPS if case != "is"])
@pytest.mark.parametrize(
    "make",
    [
        setting,
        lambda ask: setting(lambda r: print(end="") or ask(r)),
        lambda ask: FilterOperator(lambda r: print(end="") or ask(r)),
    ],
    ids=["tried", "with effects", "a filter with effects"],
)
def test_other_code_treats_gaps_as_records_do_or_stops(make, case, kind):
    rows, step = with_late_gaps(kind), make(ABOUT_GAPS[case])
    expected = written(step, rows)
    try:
        assert written(step, rows, chunk_size=4, on_error="set_aside") == expected
    except OperatorError as error:
        assert "put ToRecords() before it" in str(error)


def test_a_mask_that_depends_on_other_rows_must_say_that_it_is_for_frames():
    def above(chunk: pd.DataFrame):
        return chunk["id"] > np.median(chunk["id"])

    assert len(written(FilterOperator(above), chunk_size=9)) == 4
    with pytest.raises(OperatorError, match="depends on the other rows"):
        written(FilterOperator(lambda r: (len(r["name"]) > 4) & (r["id"] < 2)), chunk_size=9)


@pytest.mark.parametrize(
    "step",
    [
        setting(lambda r: "-".join([r["name"], r["name"]])),
        setting(lambda r: print(end="") or "-".join([r["name"], r["name"]])),
        setting(lambda r: len(r.values())),
        FilterOperator(lambda r: all(r.values())),
        FilterOperator(lambda r: r["name"]),
        FilterOperator(lambda r: r["name"] in (None, "")),
    ],
)
def test_no_row_is_set_aside_for_being_in_a_chunk(step):
    with pytest.raises(OperatorError, match=r"put ToRecords\(\) before it"):
        written(step, chunk_size=4, on_error="set_aside", allow_all_set_aside=True)
