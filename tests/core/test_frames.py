"""A frame comes back from Parquet exactly as it was saved."""

import datetime
import decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cells import script

import oryxnb
from oryxnb.fingerprint.values import digest_value

TIMES = pd.date_range("2024-03-30", periods=3, freq="D")
COLUMNS = {
    "numbers": [np.array([1, 0, 3], kind) for kind in ["?", "i1", "u8", "f2", "f4", "c16", ">i4"]],
    "nullable": [pd.array([1, None, 0], kind) for kind in ("Int8", "UInt64", "Float64", "boolean")],
    "text": [pd.array(["a", None, ""], kind) for kind in ("str", "string[pyarrow]", "string[python]")],
    "objects": [
        pd.Series(values, dtype=object)
        for values in (
            ["a", None, "b"], ["a", np.nan, "b"], ["a", np.nan, None], ["a", pd.NA, "b"], [1, "a", 2.5],
            [1, 2, 3],
            [None] * 3, [[1], [], (2,)], [{"a": 1}, {}, {"b": "x"}], [b"a", None, b""], [2**70, 1, None],
            [decimal.Decimal("1.10"), decimal.Decimal(2), None], [datetime.date(2024, 1, 1)] * 3,
            ["\ud800", "a", ""],
            [True, None, False], [{}, {}, {}],
        )
    ],
    "times": [
        *(TIMES.as_unit(unit) for unit in ("s", "ms", "us", "ns")),
        *(TIMES.tz_localize(zone) for zone in ("UTC", "Europe/Oslo", "dateutil/Asia/Tokyo", "+05:30")),
        TIMES.as_unit("s").tz_localize("UTC"), pd.to_datetime([None, "2024-01-01", None]),
        TIMES.to_period("M"),
        (TIMES - TIMES[0]).as_unit("s"), pd.to_timedelta([1, None, 2]),
    ],
    "categories": [
        pd.Categorical(["b", None, "b"], ["z", "b", "a"], ordered=True), pd.Categorical([3, 1, 1], [3, 2, 1]),
        pd.cut([1, 2, 3], 2), pd.Categorical([None] * 3, ["a"]), pd.Categorical([1, "a", 1]),
        pd.Categorical(TIMES),
    ],
    "others": [
        pd.arrays.SparseArray([0, 1, 0]), pd.interval_range(0, 3),
        pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
        pd.array([1, None, 2], "int64[pyarrow]"), [-0.0, np.inf, np.nan],
    ],
}  # fmt: skip
PLAIN = pd.DataFrame({"a": [1, 2, 3], "b": ["x", "y", "z"]})
FRAMES = {name: pd.DataFrame(dict(enumerate(columns))) for name, columns in COLUMNS.items()} | {
    "no rows": PLAIN[:0],
    "no columns": PLAIN[[]],
    "nothing": pd.DataFrame(),
    "stepped": PLAIN[::2],
    "duplicate labels": PLAIN.set_axis(["a", "a"], axis=1).set_axis([0, 0, 1]),
    "odd labels": PLAIN.set_axis([("a", 1), None], axis=1),
    "dotted labels": PLAIN.set_axis(["a", "a.b"], axis=1),
    "nested and dotted": pd.DataFrame({"a": [{"b": 1}], "a.b": [2]}),
    "filtered": PLAIN.iloc[[2, 0, 1]].rename_axis("row"),
    "levels": PLAIN.set_index(["b", "a"], drop=False).set_axis(
        pd.MultiIndex.from_product([["p"], [1, 2]]), axis=1
    ),
    "frequency": PLAIN.set_axis(TIMES.tz_localize("Europe/Oslo")).rename_axis(index="day", columns="what"),
    "wide": pd.DataFrame(np.arange(600).reshape(2, 300)),
}
FRAMES |= {f"no rows of {name}": FRAMES[name][:0] for name in COLUMNS}


@pytest.mark.parametrize("name", FRAMES)
def test_round_trip(name):
    frame = FRAMES[name].copy()
    frame.attrs["unit"] = {"a": "kg"}

    class Keep(oryxnb.tasks.TaskPqPandas):
        def run(self):
            self.save(frame)

    loaded = oryxnb.runLoad(Keep)
    pd.testing.assert_frame_equal(
        loaded, frame, check_exact=True, check_index_type=True, check_column_type=True
    )
    assert [list(map(repr, column)) for _, column in loaded.items()] == [
        list(map(repr, c)) for _, c in frame.items()
    ]
    assert loaded.attrs == frame.attrs
    assert digest_value(loaded) == digest_value(frame)
    if frame.size:
        for position in range(name == "others", loaded.shape[1]):  # writable, but for the sparse one
            loaded.iloc[:1, position] = loaded.iloc[-1:, position].array
        assert duckdb.read_parquet(str(Keep().output().path)).shape[0] == len(frame)


def test_different_columns_have_different_digests():
    columns = [column for group in COLUMNS.values() for column in group]
    kinds = {(repr(pd.Series(each).dtype), repr(list(each))) for each in columns}
    assert len({digest_value(pd.DataFrame({"a": each})) for each in columns}) >= len(kinds)


@pytest.mark.parametrize("name", ["numbers", "nullable", "text", "times", "categories"])
def test_a_long_frame_comes_back_the_same(name):
    frame = FRAMES[name].iloc[:, :6].iloc[np.random.default_rng(0).integers(3, size=40_000)]

    class Keep(oryxnb.tasks.TaskPqPandas):
        def run(self):
            self.save(frame)

    pd.testing.assert_frame_equal(oryxnb.runLoad(Keep), frame, check_exact=True, check_index_type=True)
    assert duckdb.read_parquet(str(Keep().output().path)).shape[0] == len(frame)


def test_outputs_with_and_without_gaps_stack_in_arrow():
    @oryxnb.task
    def part(gap):
        return pd.DataFrame({"n": [1, 2], "x": [1.0, np.nan if gap else 2.0]})

    flow = oryxnb.WorkflowMulti(part, {"gap": [False, True]})
    flow.run()
    table = pa.concat_tables(map(pq.read_table, flow.outputPath().values()))
    assert table["x"].to_pylist() == [1.0, 2.0, 1.0, None]


def test_a_long_frame_is_saved_by_a_thread_that_outlives_its_script():
    source = """
        import threading, pandas as pd, pyarrow.parquet
        import concurrent.futures.thread  # pyarrow 17 would import it too late
        @task
        def long():
            threading.main_thread().join()
            return pd.DataFrame({"a": range(100_000)})
        threading.Thread(target=lambda: print(oryxnb.run(long()).ran)).start()
    """
    assert script(source) == "[long()]"
