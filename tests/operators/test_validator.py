import collections
import dataclasses
import datetime
import json
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pydantic
import pytest
from flow_parts import counts, through

from oryxnb import EndOperator, FlowError, ValidatorOperator
from oryxnb.operators import FrameCollector, OperatorError, read_csv

FIELDS = [{"name": "age", "type": "numeric", "min": 0}, {"name": "day", "type": ["date", "nullable"]}]
JSON_SCHEMA = {
    "required": ["age"],
    "properties": {
        "age": {"type": "number", "minimum": 0},
        "day": {"type": ["string", "null"], "format": "date"},
    },
}


class Person(pydantic.BaseModel):
    age: float = pydantic.Field(ge=0)
    day: datetime.date | None = None


@pytest.fixture(params=["fields", "mabel", "text", "file", "json schema", "model"])
def schema(request):
    Path("schema.json").write_text(json.dumps(JSON_SCHEMA))
    forms = {"fields": FIELDS, "mabel": {"fields": FIELDS}, "text": json.dumps(FIELDS), "file": "schema.json"}
    return {**forms, "json schema": JSON_SCHEMA, "model": Person}[request.param]


def test_good_records_pass_unchanged(schema):
    records = [
        {"age": 0, "extra": 1},
        {"age": np.int64(3), "day": datetime.date(2024, 2, 29)},
        {"age": 1.5, "day": None},
    ]
    assert through(ValidatorOperator(schema), records) == records


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"age": -7}, "'age' is -7"),
        ({"age": "old"}, "'age' is 'old'"),
        ({"age": float("nan")}, "'age' is (nan|None)"),
        ({}, "'age' is missing|\"age\" is a required"),
        (
            {"age": -1, "day": "2023-02-29"},
            "'age' is -1.*'day' is '2023-02-29'|'day' is '2023-02-29'.*'age' is -1",
        ),
    ],
)
def test_errors_name_the_field_and_the_value(schema, record, message):
    with pytest.raises(OperatorError, match=rf"ValidatorOperator failed.*({message})"):
        through(ValidatorOperator(schema), [record])


def test_only_the_bad_rows_of_a_frame_are_set_aside(schema):
    frame, collector = pd.DataFrame({"age": [1, -1, 2, -2, -3, -4, 3]}), FrameCollector()
    flow = ValidatorOperator(schema) >> collector >> EndOperator()
    flow.run(frame, chunk_size=2, on_error="set_aside")
    assert collector.frame.age.tolist() == [1, 2, 3]
    assert flow.failures.record.tolist() == [{"age": -n} for n in (1, 2, 3, 4)]
    assert counts(flow, "ValidatorOperator") == (7, 3, 0, 4)
    with pytest.raises(OperatorError, match=r"Record: \{'age': -1}"):
        flow.run(frame, chunk_size=4)


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "string"}, ["", "a"], [1, None]),
        ({"type": "string", "format": r"\d+$"}, ["12"], ["1a"]),
        ({"type": "numeric", "max": 0}, [0, np.float32(-1)], [1, "1", True, "", None, [1], "-inf", "-1_0"]),
        ({"type": ["numeric", "string", "nullable"]}, ["12", "", 12], [[1]]),
        ({"type": "boolean"}, [True], ["maybe", None]),
        ({"type": "date"}, [pd.Timestamp(0)], ["31/01/2024", 5, None, pd.NaT]),
        ({"type": "enum", "symbols": ["a"]}, ["a"], ["b", ["a"]]),
        ({"type": "list"}, [[1], {1}], ["ab"]),
        ({"type": "nullable"}, [None], [0]),
        ({"type": "cve"}, ["CVE-2021-44228"], ["cve"]),
        ({"type": "other"}, [None, 1], []),
    ],
)
def test_field_types(field, good, bad):
    validator = ValidatorOperator([{"name": "x", **field}], on_error="set_aside")
    assert repr(through(validator, [{"x": value} for value in good + bad])) == repr(
        [{"x": value} for value in good]
    )


@pytest.mark.parametrize(
    ("kind", "given", "passed"),
    [
        ("numeric", ["66.77", str(2**60 + 1), " 1e3"], [66.77, 2**60 + 1, 1000.0]),
        ("boolean", ["Yes", 0, "off", np.True_], [True, False, False, True]),
        (
            "date",
            ["2024/01/31", "2024-01-31T10:00Z"],
            [datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 10, tzinfo=datetime.UTC)],
        ),
        (["numeric", "nullable"], ["", [], float("nan"), "5"], [None, None, None, 5]),
    ],
)
def test_what_passes_has_the_declared_type(kind, given, passed):
    found = through(ValidatorOperator([{"name": "x", "type": kind}]), [{"x": value} for value in given])
    assert repr(found) == repr([{"x": value} for value in passed])


@pytest.mark.parametrize("schema", ["fields", "model"], indirect=True)
def test_frames_and_objects_are_converted_too_and_the_callers_record_is_not(schema):
    (chunk,) = through(ValidatorOperator(schema), pd.DataFrame({"age": [1.5, "2.5"]}, [7, 9]), chunk_size=5)
    assert (chunk.age.dtype, chunk.age.to_dict()) == (float, {7: 1.5, 9: 2.5})
    kinds = collections.namedtuple("Row", "age"), dataclasses.make_dataclass("Row", ["age"], frozen=True)
    assert through(ValidatorOperator(schema), [kind("2.5") for kind in kinds]) == [
        kind(2.5) for kind in kinds
    ]
    record = {"age": "2.5"}
    with ValidatorOperator(schema) >> EndOperator() as runner:
        runner(record)
    assert record == {"age": "2.5"}


def test_a_model_converts_within_a_record_and_drops_no_field():
    class Team(pydantic.BaseModel):
        size: int = pydantic.Field(alias="Size")
        site: pydantic.HttpUrl
        people: list[Person]

    record = {"Size": "2", "site": "http://a.example", "people": [{"age": "3.5", "nick": "b"}], "more": "1"}
    expected = {**record, "Size": 2, "people": [{"age": 3.5, "nick": "b"}]}
    assert through(ValidatorOperator(Team), [record]) == [expected]


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        ([{"name": "a", "type": "strin"}], "unknown type 'strin'. Did you mean 'string'"),
        ([{"type": "string"}], "needs a 'name' and a 'type'"),
        ({"age": "numeric"}, "is not a schema"),
        ({"type": "nonsense"}, "JSON Schema is not valid"),
        ({"$ref": "urn:example:elsewhere"}, "JSON Schema is not valid"),
        ("absent.json", "Can't read the schema"),
    ],
)
def test_a_faulty_schema_is_refused_at_once(faulty, message):
    with pytest.raises(FlowError, match=message):
        ValidatorOperator(faulty)


class Payment(pydantic.BaseModel):
    amount: float
    day: datetime.date
    code: str


@pytest.mark.parametrize("chunk_size", [None, 2])
@pytest.mark.parametrize("source", ["in", "in/a.csv"])
@pytest.mark.parametrize(
    "schema",
    [
        Payment,
        [
            {"name": "amount", "type": "numeric"},
            {"name": "day", "type": "date"},
            {"name": "code", "type": "string"},
        ],
    ],
)
def test_a_stray_word_does_not_change_what_its_neighbours_mean(schema, source, chunk_size):
    Path("in").mkdir()
    rows = ["amount;day;code", "1.250;01/03/2024;10", "12,50;31/03/2024;11", "980;02/03/2024;B2"]
    Path("in/a.csv").write_text("\n".join([*rows, "offen;tbd;13", "1.100,75;04/03/2024;14", ""]))
    out = FrameCollector()
    flow = ValidatorOperator(schema) >> out >> EndOperator()
    assert flow.run(source, on_error="set_aside", chunk_size=chunk_size).failed == 1
    assert out.frame.amount.tolist() == [1250, 12.5, 980, 1100.75]
    assert [day.day for day in out.frame.day] == [1, 31, 2, 4]
    assert out.frame.code.tolist() == ["10", "11", "B2", "14"]


@pytest.mark.parametrize("chunk_size", [1, 2, 10])
def test_a_bad_record_does_not_round_its_neighbours_long_ids(chunk_size):
    out, long = FrameCollector(), 1234567890123456789
    flow = ValidatorOperator([{"name": "id", "type": ["numeric", "nullable"]}]) >> out >> EndOperator()
    records = [{"id": long}, {"id": None}, {"id": "bad"}, {"id": 1.5}]
    flow.run(records, on_error="set_aside", chunk_size=chunk_size)
    assert out.frame.id.dropna().tolist() == [long, 1.5]


DAYS = {f"{day:02}/01/2024": datetime.date(2024, 1, day) for day in range(1, 29)}
PRICES = {"1.250,50": 1250.5, "3,75": 3.75, "2.000": 2000, "15": 15, "0,5": 0.5}
WEIGHTS = {f"1.{grams:03}": float(f"1.{grams:03}") for grams in range(1, 20)}


def checked(cells, kind, sep, **options):
    Path("in.csv").write_text(f"id{sep}v\n" + "".join(f'{at}{sep}"{c}"\n' for at, c in enumerate(cells)))
    out = FrameCollector()
    flow = ValidatorOperator([{"name": "v", "type": kind}]) >> out >> EndOperator()
    flow.run(read_csv("in.csv", **options), on_error="set_aside")
    return out.frame.v.tolist(), [record["v"] for record in flow.failures.record]


@pytest.mark.parametrize("place", [0, 3, 99])
@pytest.mark.parametrize(
    ("good", "stray", "sep", "options"),
    [
        *((DAYS, stray, ",", {}) for stray in ("31/02/2024", "00/00/0000", "01/25/2024")),
        (DAYS, "01/25/2024", ",", {"dayfirst": True}),
        *((PRICES, stray, ";", {}) for stray in ("12.5", "1,250.50", "1.25,0")),
        (WEIGHTS, "1,5", ",", {"decimal": "."}),
        (WEIGHTS | {"0.5": 0.5, "2.25": 2.25, "3.5": 3.5}, "1,5", ",", {}),
    ],
)
def test_only_the_cell_that_is_written_another_way_is_set_aside(good, stray, sep, options, place):
    cells = list(good)
    cells.insert(place, stray)
    assert checked(cells, "date" if good is DAYS else "numeric", sep, **options) == (
        [*good.values()],
        [stray],
    )


def test_a_column_that_plainly_has_points_keeps_them_whatever_the_option_says():
    assert checked(["48.85", "2.35"], "numeric", ";", decimal=",") == ([48.85, 2.35], [])


def test_a_column_of_nothing_but_strays_needs_no_label():
    Path("in.csv").write_text("id;;v\n1;1,5;3\n2;2.5;4\n")
    assert [r["v"] for r in through(ValidatorOperator([{"name": "v", "type": "numeric"}]), "in.csv")] == [
        3,
        4,
    ]


def test_where_two_decimal_marks_are_about_as_common_neither_is_taken():
    assert checked(["1,5", "2.5", "2.000", "7"], "numeric", ";") == ([7], ["1,5", "2.5", "2.000"])


@pytest.mark.parametrize(("sep", "mark", "stray"), [(",", ".", "1,5"), (";", ",", "1.5")])
@pytest.mark.parametrize("word", [[], ["tbd"]])
def test_one_cell_does_not_decide_the_mark_against_the_separator(sep, mark, stray, word):
    with pytest.raises(Exception, match="only 1 must have a decimal"):
        checked([*(weight.replace(".", mark) for weight in WEIGHTS), stray, *word], "numeric", sep)


class Address(pydantic.BaseModel):
    zip: str


@pytest.mark.parametrize(
    "schema",
    [Address, [{"name": "zip", "type": ["string", "nullable"]}], {"properties": {"zip": {"type": "string"}}}],
)
def test_a_column_of_digits_is_text_where_the_schema_says_so(schema):
    Path("in").mkdir()
    Path("in/a.csv").write_text("Zip,n\n01234,1\n")
    Path("in/b.csv").write_text("Zip,n\n90210,2\n1.10,3\n")
    out = FrameCollector()
    (ValidatorOperator(schema) >> out >> EndOperator()).run("in")
    assert out.frame[["zip", "n"]].values.tolist() == [["01234", 1], ["90210", 2], ["1.10", 3]]


@pytest.mark.parametrize(
    ("kind", "good", "typo"),
    [("numeric", {"1": 1, "2.5": 2.5, "7": 7}, "4x"), ("date", DAYS, "3l/01/2024")],
)
def test_a_typo_does_not_cost_the_missing_marks_of_its_column(kind, good, typo):
    passed, failed = checked(["NA", "n.a.", *good, typo], [kind, "nullable"], ",")
    assert (pd.isna(passed[:2]).all(), passed[2:], failed) == (True, [*good.values()], [typo])
    assert checked(["NA", *good, typo], kind, ",")[1] == ["NA", typo]


class Bet(pydantic.BaseModel):
    result: Literal["1", "2.0", "X"] | None


@pytest.mark.parametrize(
    "schema",
    [
        Bet,
        [{"name": "result", "type": "enum", "symbols": ["1", "2.0", "X"]}],
        {"properties": {"result": {"enum": ["1", "2.0", "X"]}}},
    ],
)
def test_an_enum_of_text_takes_a_column_of_digits(schema):
    Path("in.csv").write_text("id,result\na,1\nb,2.0\n")
    assert [record["result"] for record in through(ValidatorOperator(schema), "in.csv")] == ["1", "2.0"]


def test_an_enum_gives_the_symbol_that_a_value_spells():
    validator = ValidatorOperator(
        [{"name": "x", "type": "enum", "symbols": ["1", 2, "None"]}], on_error="set_aside"
    )
    assert through(validator, [{"x": 1}, {"x": "2"}, {"x": None}, {"x": 3}]) == [{"x": "1"}, {"x": 2}]


@pytest.mark.parametrize("odd", ["12", "€12", "12.5"])
@pytest.mark.parametrize(("mark", "sep"), [(".", ","), (",", ";")])
def test_the_amount_without_the_usual_unit_is_the_one_set_aside(odd, mark, sep):
    cells = [f"${n}{mark}50" for n in range(1, 7)]
    assert checked([*cells[:2], odd, *cells[2:]], "numeric", sep) == ([n + 0.5 for n in range(1, 7)], [odd])


def test_where_no_unit_is_the_usual_one_only_bare_numbers_pass():
    assert checked(["$1", "€2", "3", "4"], "numeric", ",") == ([3, 4], ["$1", "€2"])


@pytest.mark.parametrize(
    ("texts", "decimal", "read", "failed"),
    [
        (["2,5", "4,5"], None, [2.5, 4.5], []),
        (["2,5", "1.250", "tbd"], ",", [2.5, 1250], ["tbd"]),
        (["1,250"], ",", [1.25], []),
        (["1.250"], ",", [1250], []),
        (["2,5", "4,5"], ".", [], ["2,5", "4,5"]),
        (["2,5", "4,5", "6,5", "8,5", "1,250", "0.5"], None, [0.5], ["2,5", "4,5", "6,5", "8,5", "1,250"]),
    ],
)
def test_a_workbooks_number_cells_pass_whatever_mark_the_text_has(texts, decimal, read, failed):
    numbers, out = [1.5, 1.234, 7], FrameCollector()
    pd.DataFrame({"id": "a", "v": [*numbers, *texts]}).to_excel("in.xlsx", index=False)
    flow = ValidatorOperator([{"name": "v", "type": "numeric"}]) >> out >> EndOperator()
    flow.run(read_csv("in.xlsx", decimal=decimal), on_error="set_aside")
    assert out.frame.v.tolist() == [*numbers, *read]
    assert [record["v"] for record in flow.failures.record] == failed


def test_the_notes_say_how_a_validated_column_was_read():
    Path("in.csv").write_text("Prices\n\nid,p,q\na,$1,1\nb,$2,2\nc,tbd,tbd\nd,$4,4\n")
    flow = ValidatorOperator([{"name": "p", "type": "numeric"}]) >> EndOperator()
    notes = " ".join(flow.run("in.csv", on_error="set_aside").notes)
    assert all(part in notes for part in ("Skipped 'Prices'", "$ off the numbers in 'p'", "Kept 'q' as text"))
    assert "Kept 'p'" not in notes


@pytest.mark.parametrize("gap", [float("nan"), np.float32("nan"), pd.NA, pd.NaT])
@pytest.mark.parametrize("coerces", [False, True])
def test_a_model_takes_nan_for_missing(gap, coerces):
    class Person(pydantic.BaseModel, coerce_numbers_to_str=coerces):
        name: str | None
        tags: list[str | None]

    check = ValidatorOperator(Person)
    assert through(check, [{"name": gap, "tags": ["a", gap]}]) == [{"name": None, "tags": ["a", None]}]


def test_nan_is_not_a_symbol():
    check = ValidatorOperator([{"name": "bread", "type": ["enum", "nullable"], "symbols": ["nan"]}])
    assert through(check, [{"bread": float("nan")}]) == [{"bread": None}]
