"""Summaries of tables in memory: exact figures, any frame, and the drawn forms."""

import datetime as dt
import decimal
import json
import re
import uuid
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

import oryxnb
from oryxnb.datasets import Summary, SummaryError


@pytest.fixture
def orders():
    random = np.random.default_rng(0)
    rows = 70_000
    return pd.DataFrame(
        {
            "Order ID": np.arange(rows) + 10_000,
            "year": 2013,
            "month": random.integers(1, 13, rows),
            "price": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(3, 1, rows)),
            "region": random.choice(np.array(["north", "south", "east", None]), rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 366, rows), "D"),
            "blank": np.nan,
        }
    )


def columns_of(table, **options):
    return oryxnb.summarize(table, **options).to_dict()["columns"]


def page(summary):
    return BeautifulSoup(summary._repr_html_(), "html.parser")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_figures_equal_pandas(orders, convert):
    columns = columns_of(convert(orders))
    for slug, label in [("order_id", "Order ID"), ("month", "month"), ("price", "price")]:
        assert columns[slug]["summary"] == pytest.approx(orders[label].describe().to_dict(), rel=1e-12)
    assert list(columns["region"]["summary"].items()) == list(orders.region.value_counts().items())
    assert [column["cardinality"] for column in columns.values()] == orders.nunique().tolist()
    assert [column["missing"] for column in columns.values()] == orders.isna().sum().tolist()
    assert columns["day"]["summary"] == {
        "count": len(orders),
        "min": "2024-01-01T00:00:00",
        "max": "2024-12-31T00:00:00",
    }
    assert columns["day"]["timeline"] == orders.day.dt.strftime("%Y-%m").value_counts().to_dict()


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1e100, 1e100) | st.none()) | st.lists(st.integers(-(2**52), 2**52)))
def test_any_numbers_agree_with_pandas_and_all_are_in_the_chart(values):
    series = pd.Series(values, dtype=float)
    column = columns_of(series)["value"]
    noise = 1e-12 * max((abs(value) for value in values if value), default=0)
    assert column["summary"] == pytest.approx(series.describe().to_dict(), abs=noise, nan_ok=True)
    assert column["cardinality"] == series.nunique()
    assert sum(column["histogram"].values()) == series.count()


def test_constant_empty_and_id_like_columns_are_pointed_out(orders):
    remarks = {slug: column["remark"] for slug, column in columns_of(orders).items() if column["remark"]}
    assert remarks == {"order_id": "id-like", "year": "constant", "blank": "empty"}
    assert {mark.text for mark in page(oryxnb.summarize(orders)).select("mark")} == set(remarks.values())


def test_small_ranges_get_a_bar_each_and_years_no_thousands_mark(orders):
    drawn = page(oryxnb.summarize(orders))
    assert len(drawn.select("[data-column=month] path")) == 12
    assert columns_of(orders)["month"]["histogram"] == orders.month.value_counts().to_dict()
    assert "2013" in drawn.select_one("[data-column=year]").text
    assert "2,013" not in drawn.text + repr(oryxnb.summarize(orders))


def test_long_integers_stay_exact():
    column = columns_of(pd.DataFrame({"n": pd.array([2**62 + 1, 2**62 + 2, None])}))["n"]
    assert (column["summary"]["min"], column["summary"]["max"]) == (2**62 + 1, 2**62 + 2)
    assert column["cardinality"] == 2


def test_infinite_values_count_but_are_not_charted():
    column = columns_of(pd.Series([-np.inf, 1, 2, 3, np.inf, np.nan]))["value"]
    assert [column["summary"][name] for name in ("count", "min", "50%", "max")] == [5, -np.inf, 2, np.inf]
    assert column["histogram"] == {1: 1, 2: 1, 3: 1}


def test_a_timeline_follows_the_columns_own_clock():
    times = pd.Series(pd.date_range("2024-03-01", "2024-03-31 23:00", freq="h", tz="America/New_York"))
    assert columns_of(times)["value"]["timeline"] == times.dt.strftime("%Y-%m-%d").value_counts().to_dict()


def test_groups_equal_pandas_and_share_their_bars(orders):
    summary = oryxnb.summarize(orders, by="region")
    groups = summary.to_dict()["groups"]
    assert list(groups) == ["east", "north", "south", None]
    for region, part in orders.groupby("region", dropna=False):
        price = groups[None if pd.isna(region) else region]["columns"]["price"]
        assert price["summary"] == pytest.approx(part.price.describe().to_dict())
        assert list(price["histogram"]) == list(summary.to_dict()["columns"]["price"]["histogram"])
    assert [cell.text for cell in page(summary).select("thead bdi")] == [
        "east",
        "north",
        "south",
        "(missing)",
    ]


def test_groups_of_two_columns(orders):
    groups = oryxnb.summarize(orders.dropna(subset="region"), by=["region", "month"]).to_dict()["groups"]
    assert {key: g["rows"] for key, g in groups.items()} == orders.groupby(
        ["region", "month"]
    ).size().to_dict()


def test_unused_categories_make_no_groups():
    kinds = pd.Categorical(["k7", None, "k300", "k7"], [f"k{n}" for n in range(500)])
    groups = oryxnb.summarize(pd.DataFrame({"kind": kinds}), by="kind").to_dict()["groups"]
    assert {key: group["rows"] for key, group in groups.items()} == {"k300": 1, "k7": 2, None: 1}


def test_the_commonest_values_are_kept_and_among_equals_the_first():
    words = pd.Series(np.random.default_rng(0).integers(0, 5000, 9000)).map("w{}".format)
    assert list(columns_of(words)["value"]["summary"].items()) == Counter(words).most_common(1000)


def test_mistakes_name_their_cause(orders):
    with pytest.raises(SummaryError, match="Did you mean 'region'"):
        oryxnb.summarize(orders, by="regoin")
    with pytest.raises(SummaryError, match="more than 200 groups"):
        oryxnb.summarize(orders, by="Order ID")
    with pytest.raises(SummaryError, match="int can't be summarised"):
        oryxnb.summarize(3)


ODD_COLUMNS = {
    "bool": [True, False, True],
    "boolean": pd.array([True, None, False]),
    "int8": np.array([-128, 0, 127], "int8"),
    "uint64": np.array([0, 2**64 - 1, 2**63], "uint64"),
    "int64": [-(2**63), 0, 2**63 - 1],
    "float16": np.array([1, np.nan, 3], "float16"),
    "Float32": pd.array([1.5, None, 2], "Float32"),
    "huge": [-1.7e308, 0, 1.7e308],
    "tiny": [5e-324, 0, 1e-320],
    "close": [1, 1 + 2e-16, 1 + 5e-16],
    "infinite": [np.inf, -np.inf, np.inf],
    "complex": [1j, 2, 1j],
    "string": pd.array(["a", None, ""], "string"),
    "surrogate": pd.Series(["\ud800", "a", None], dtype=object),
    "bytes": [b"\xff", b"a", None],
    "category": pd.Categorical(["a", None, "a"], ["a", "unused"]),
    "number category": pd.Categorical([1, 2, 2]),
    "mixed category": pd.Categorical([1, "a", None]),
    "bands": pd.cut([1, 5, 9], 2),
    "interval": pd.interval_range(0, 3),
    "period": pd.PeriodIndex(["2024-01", None, "2024-03"], freq="M"),
    "time zone": pd.to_datetime(["2024-01-01", None, "2024-07-01"]).tz_localize("Asia/Kolkata"),
    "offset": pd.to_datetime(["2024-01-01T00:00+02:00"] * 3),
    "time limits": [pd.Timestamp.min, pd.NaT, pd.Timestamp.max],
    "no times": pd.to_datetime([None] * 3),
    "timedelta": pd.to_timedelta([1, None, 90], "min"),
    "date": [dt.date(1, 1, 1), None, dt.date(9999, 12, 31)],
    "dates and times": [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5), dt.datetime(2024, 1, 1, 6)],
    "time": [dt.time(1), dt.time(2), None],
    "decimal": [decimal.Decimal("1.10"), None, decimal.Decimal(2)],
    "big": [10**40, 1, None],
    "sparse": pd.arrays.SparseArray([0, 0, 1]),
    "mixed": [1, "1", 2.5],
    "uuid": [uuid.UUID(int=1), uuid.UUID(int=2), None],
    "none": [None] * 3,
    "arrow text": pd.array(["a", "b", None], pd.ArrowDtype(pa.string())),
    "arrow date": pd.array([dt.date(2024, 1, 1), None, None], pd.ArrowDtype(pa.date64())),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_every_dtype(name):
    frame = pd.DataFrame({"x": ODD_COLUMNS[name], "g": [1, 1, 2]})
    for part in frame, frame[:0], frame[:1]:
        for by in None, "g", "x":
            summary = oryxnb.summarize(part, by=by)
            column = summary.to_dict()["columns"]["x"]
            assert (column["missing"], column["cardinality"]) == (
                part.x.isna().sum(),
                len(set(part.x.dropna())),
            )
            assert Summary.from_json(summary.to_json())._repr_html_() == summary._repr_html_()
            assert f"{len(part)} row" in repr(summary)


def test_lists_and_dicts_in_cells():
    frame = pd.DataFrame({"a": [[1, 2], [1, 2], [], None], "b": [{"k": 1}, {2}, np.arange(3), "x"]})
    assert columns_of(frame)["a"]["summary"] == {"[1, 2]": 2, "[]": 1}
    assert columns_of(frame)["b"]["cardinality"] == 4
    assert columns_of(pl.DataFrame({"a": [[1, 2], [1, 2], None]}))["a"]["summary"] == {"[1, 2]": 2}


def test_polars_types():
    frame = pl.DataFrame(
        {
            "kind": pl.Series(["a", "a", None], dtype=pl.Categorical),
            "level": pl.Series(["lo", "hi", "hi"], dtype=pl.Enum(["lo", "hi"])),
            "ratio": [1.0, float("nan"), None],
            "thing": pl.Series([object(), None, 3], dtype=pl.Object),
            "nothing": [None] * 3,
        }
    )
    assert [column["missing"] for column in columns_of(frame).values()] == [1, 0, 2, 1, 3]


def test_any_column_names_get_usable_slugs():
    labels = [
        "a b",
        "a_b",
        "a_b",
        "",
        7,
        None,
        "select",
        "class",
        "Город",
        "名前",
        "50%",
        ("x", "y"),
        "a_b_2",
    ]
    frame = pd.DataFrame([range(len(labels))], columns=pd.Index(labels, dtype=object))
    slugs = list(columns_of(frame))
    assert len(slugs) == len(labels)
    assert all(re.fullmatch(r"[a-z_][a-z0-9_]*", slug) for slug in slugs)
    assert (slugs[1], slugs[3], slugs[6], slugs[8], slugs[-1]) == (
        "a_b",
        "column_4",
        "select_",
        "gorod",
        "a_b_2",
    )


def test_a_multiindex_is_summarised_with_the_columns(orders):
    table = orders.groupby(["region", "month"]).agg({"price": ["mean", "max"]})
    assert list(columns_of(table)) == ["region", "month", "price_mean", "price_max"]


def test_no_columns():
    assert "0 rows × 0 columns" in page(oryxnb.summarize(pd.DataFrame())).text


def test_5000_columns_are_all_computed_and_drawn_by_the_page():
    summary = oryxnb.summarize(pd.DataFrame(np.arange(15_000).reshape(3, 5000)))
    assert len(summary.to_dict()["columns"]) == 5000
    assert "4,900 more columns" in page(summary).text
    assert page(summary[4990:]).select("tbody bdi")[-1].text == "4999"


def test_cell_text_stays_text():
    text = '"><script>x</script></svg>\x1b[2J'
    for by in None, text:
        summary = oryxnb.summarize(pd.DataFrame({text: [text], "b": [text]}), by=by)
        assert not page(summary).select("script")
        assert "<script>" in page(summary).text
        assert "\x1b" not in repr(summary)


@pytest.mark.parametrize("grouped", [False, True])
def test_long_names_that_differ_look_different_and_have_tooltips(grouped):
    start = "Regional office for the northern district"
    names = [f"{start}, {unit}, second floor of the annex, {desk}" for unit in ("ab", "cd") for desk in "xy"]
    summary = oryxnb.summarize(pd.DataFrame(dict.fromkeys(["g", *names], names)), by="g" if grouped else None)
    html = page(summary)
    headings = (
        html.select("thead th[title]") if grouped else html.select("tbody tr:first-child .os-values bdi")
    )
    for cells in headings, html.select("tbody th")[-4:]:
        assert len({cell.text for cell in cells}) == 4
        assert [cell["title"].splitlines()[0] for cell in cells] == names
    printed = [line.split("string")[0] for line in repr(summary).splitlines() if "string" in line]
    assert len(set(printed)) == 5


def test_20_columns_take_under_100_kb():
    random = np.random.default_rng(0)
    widest_charts = pd.DataFrame(random.integers(10**9, 10**9 + 60, (20_000, 20)))
    long_text = pd.DataFrame(random.integers(0, 99, (500, 20))).map(lambda n: f"{n}{'漢' * 500}")
    for frame in widest_charts, long_text:
        assert len(oryxnb.summarize(frame)._repr_html_().encode()) < 100_000


def test_to_dict_is_plain_data(orders):
    assert json.loads(json.dumps(oryxnb.summarize(orders).to_dict()))["rows"] == len(orders)


def test_long_whole_numbers_keep_their_spread():
    ids = pd.DataFrame({"id": [2**60, 2**60 + 1, 2**60 + 2]})
    figures = oryxnb.summarize(ids).to_dict()["columns"]["id"]["summary"]
    assert (figures["mean"], figures["std"]) == (2.0**60, 1)


@pytest.mark.parametrize(("more", "said"), [([], "the first 12 of 21"), (["g3"], "the 12 largest of 21")])
def test_groups_of_one_size_are_not_called_the_largest(more, said):
    frame = pd.DataFrame({"g": [f"g{n}" for n in range(21)] + more, "n": 1})
    assert said in page(oryxnb.summarize(frame, by="g")).text


def test_file_names_are_cut_only_once():
    names = [f"cdc-state-case-counts-2016-{day}.csv" for day in ("02-03", "02-10", "02-17", "03-02")]
    html = page(oryxnb.summarize(pd.DataFrame({"g": "a", "file": names}), by="g"))
    assert sorted(cell.text[-9:] for cell in html.select(".os-values bdi")) == [name[-9:] for name in names]
