"""What History and `diff` say of two versions, and what Cancel keeps."""

import os
import pickle
import time

import pytest
from matplotlib.figure import Figure

from oryxnb.engine import events
from oryxnb.notebook.workbench.paging import Pager
from oryxnb.notebook.workbench.progress import Progress
from oryxnb.tracking.stacks import stack_of
from oryxnb.views.experiments import Experiments
from oryxnb.views.outputs import Output
from oryxnb.workflow.pictures import picture_of

IMPORTS = (
    "import numpy as np, pandas as pd, polars as pl, pyarrow as pa\nfrom matplotlib.figure import Figure\n"
)


@pytest.fixture
def all_are_long(monkeypatch):
    """A table of a few rows stands for one that is compared by its statistics."""
    monkeypatch.setattr("oryxnb.workflow.table_changes._MOST_ROWS", 0)


def compared(nb, old, new):
    nb(IMPORTS + "def chart(*y): figure = Figure(); figure.subplots().plot(y); return figure")
    nb("class Model:\n    def __init__(self, learned): self.learned, self.itself = learned, self")
    for value in (old, new):
        nb(f"@task\ndef T(): return {value}")
        nb.ran()
    return nb("Workflow(T).diff()")


@pytest.mark.parametrize(
    ("old", "new", "said", "unsaid"),
    [
        ("pd.Series(range(999))", "pd.Series(range(999)).replace(500, 0)", "differing: 1 of 999", "index"),
        ("np.zeros((40, 50))", "np.eye(40, 50)", "max: 0 -> 1\nvalues differing: 40 of 2,000", "shape"),
        ("np.zeros(4)", "np.zeros((2, 2))", "shape changed from (4,) to (2, 2)", "differing"),
        ("pd.DataFrame({'n': [1, 2]})", "pd.DataFrame({'n': [1, 2]}, [7, 8])", "the index changed", "\nn "),
        ("pd.DataFrame({'n': [1, 2]})", "pd.DataFrame({'n': [1, 2]})[::-1]", "another order", "\nn "),
        (
            "pd.Series({'a': 1})",
            "pd.Series({'a': 1, 'b': 1})",
            "index changed: it gained the label 'b'",
            "lost",
        ),
        (
            "pd.Series(1, [*'abcdef'])",
            "pd.Series({'f': 1})",
            "lost the labels 'a', 'b', 'c' and 2 more",
            "gained",
        ),
        (
            "pd.Series({'a': 1})",
            "pd.Series({'b': 2})",
            "gained the label 'b', and lost the label 'a'",
            "order",
        ),
        ("pd.Series([1], [1])", "pd.Series([2], [1.0])", "type changed from 'int64' to 'float64'", "lost"),
        ("pd.Series(1, [*'aab'])", "pd.Series(1, [*'ab'])", "the index changed", "lost"),
        ("pd.Series([1, 2, 3], [*'abc'])", "pd.Series([2, 3, 1], [*'bcd'])", "label 'd'", "differing"),
        ("pd.Series([1, 2], [*'ab'])", "pd.Series([1, 2], [*'bc'])", "1 of 1 with a label in both", "mean"),
        ("pd.Series([1, 2], [*'ab'])", "pd.Series([0, 1, 5], [*'zab'])", "differing: 1 of 2 with", "order"),
        ("pd.Series([1, 2, 3], [*'aab'])", "pd.Series([2, 3, 1], [*'abb'])", "index changed", "differing"),
        (
            "pd.Series({('a', 1): 1, ('b', 1): 2})",
            "pd.Series({('b', 1): 2, ('c', 1): 1})",
            "gained",
            "differing",
        ),
        ("pd.Series([1])", "pd.Series([1, 2])", "rows: 1 -> 2", "index"),
        ("pd.Series(['a', None, 'b'])", "pd.Series(['b', None, 'a'])", "differing: 2 of 3", "distinct"),
        ("[chart(1, 2)]", "[chart(2, 1)]", "in [0], the picture changed", "same"),
        ("{'m': np.zeros(2000)}", "{'m': np.eye(1, 2000, 900)[0]}", "['m'] differing: 1 of 2,000", "stored"),
        ("Model(np.ones(3))", "Model(np.arange(3.0))", "learned max: 1 -> 2", "0x"),
        ("[np.array([1], '>i4')]", "[np.array([2], '>i4')]", "[0] max: 1 -> 2", "stored"),
        ("Model(0.5)", "Model(0.75)", "in learned, 0.5 became 0.75", "itself"),
        ("Model({'password': 'hunter2'})", "Model({'password': 'hunter3'})", "value changed", "hunter"),
        ("np.array([Model(1)])", "np.array([Model(2)])", "flat[0].learned, 1 became 2", "stored"),
        ("[pd.DataFrame({'n': range(99)})]", "[pd.DataFrame({'n': range(98)})]", "[0]['n'] max", "stored"),
        ("np.zeros(2000, 'i4,f8')", "np.ones(2000, 'i4,f8')", "['f1'] differing: 2,000", "stored"),
        ("pd.Series([2.0])", "pd.Series([2.000000001])", "mean: 2.0 -> 2.000000001", "2 -> 2"),
        ("pl.DataFrame({'n': range(99)})", "pl.DataFrame({'n': range(1, 100)})", "n max: 98 -> 99", "│"),
        ("pl.Series([2**60 + 1, None])", "pl.Series([2**60 + 2, None])", f"-> {2**60 + 2}", "stored"),
        (
            "[pa.table({'n': [2**60, None]})]",
            "[pa.table({'n': [2**60 + 1, None]})]",
            "differing: 1",
            "rows: 1",
        ),
        ("chart(1, 2)", "chart(1, 1 + 1)", "the same output", "picture"),
        ("pd.DataFrame({'n': [1]})", "pd.DataFrame({'n': [1]})[['n', 'n']]", "added: n (2)", "stored"),
        ("pd.DataFrame([[1, 5]], columns=['n', 'n'])", "pd.DataFrame({'n': [1]})", "removed: n (2)", "max"),
        ("pd.DataFrame({0: [1], '0': [5]})", "pd.DataFrame({0: [2], '0': [5]})", "0 max: 1 -> 2", "(2)"),
    ],
)
def test_a_comparison_says_what_differs(nb, all_are_long, old, new, said, unsaid):
    text = str(compared(nb, old, new))
    assert said in text
    assert unsaid not in text


SCORES = "pd.DataFrame({'kind': %s, 'auc': %s})"


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        (
            SCORES % (["lr", "rf", "gb"], [0.7, 0.8, 0.9]),
            SCORES % (["gb", "rf", "lr"], [0.9, 0.85, 0.7]),
            ["rows: 3 -> 3", "the rows are in another order", "auc in row 'rf': 0.8 -> 0.85"],
        ),
        (
            "pd.Series([1.0, None])",
            "pd.Series([1.0, None, 3])",
            ["rows: 2 -> 3", "values in row 2: (absent) -> 3"],
        ),
        (
            "pd.Series({'a': 2.0})",
            "pd.Series({'a': 2 + 1e-9})",
            ["rows: 1 -> 1", "values in row 'a': 2.0 -> 2.000000001"],
        ),
        ("pd.Series([1])", "pd.Series([1.0])", ["rows: 1 -> 1", "values type: int64 -> float64"]),
        (
            "pd.Series({'password': 'a'})",
            "pd.Series({'password': 'b'})",
            ["rows: 1 -> 1", "values in row 'password': ••• -> •••"],
        ),
        (
            "{'auc': np.float64(0.5), 'n': 3, 'test': {'f1': np.float32(0.1)}}",
            "{'auc': np.float64(0.75), 'n': 3, 'test': {'f1': np.float32(0.2)}}",
            ["auc: 0.5 -> 0.75", "test.f1: 0.1 -> 0.2"],
        ),
        ("['a', np.float64(0.5)]", "['a', np.int64(1)]", ["@@ -1 +1 @@", "-['a', 0.5]", "+['a', 1]"]),
    ],
)
def test_a_few_values_are_shown_themselves(nb, old, new, lines):
    assert str(compared(nb, old, new)).splitlines()[1:] == lines


def test_time_left_goes_only_by_a_task_or_its_family(nb):
    nb("@task\ndef quick(): return 1\n@task\ndef part(quick, n): return n")
    nb("@oryxnb.requires_each(part, n=[1, 2, 3])\n@task\ndef T(part): return RATE")

    def left_after_each(rate):
        views, left = [], {}

        def hear(event):
            if isinstance(event, events.RunStarted):
                views.append(Progress(event.run))
            elif isinstance(event, events.TaskChanged):
                views[0].hear(event)
                left[event.node.id] = views[0].seconds_left()

        stop = events.subscribe(hear)
        try:
            nb(f"RATE = {rate}; Workflow(T).run(forced_all_upstream=True)")
        finally:
            stop()
        return list(left.values())

    assert left_after_each(1) == [None, None, None, None, 0]
    seconds = nb("Workflow(T).status().seconds.tolist()")
    assert left_after_each(2)[0] == pytest.approx(sum(seconds[1:]))


def test_two_charts_are_shown_side_by_side(nb):
    diff = compared(nb, "chart(1, 2)", "chart(2, 1)")
    assert "the picture changed" in str(diff)
    assert diff._repr_html_().count("<img") == 2


@pytest.mark.parametrize(
    ("rest", "presses", "status"),
    [("return 1", 1, "complete"), ("while True: time.sleep(0.01)", 1, "pending"), ("return 1", 2, "pending")],
)
def test_cancel_keeps_a_task_that_ends_with_the_call_that_it_is_in(nb, monkeypatch, rest, presses, status):
    monkeypatch.setattr("oryxnb.attempts.interrupts._TO_FINISH_SECONDS", 1)
    ours, theirs = os.pipe()
    nb(f"import os, time\n@task\ndef slow():\n    os.read({ours}, 1)\n    {rest}")
    nb("@task\ndef T(slow): return 2")
    run = nb("Workflow(T).start()")
    while stack_of(run.thread.ident)[0].f_code.co_name != "slow":
        time.sleep(0.01)
    for _ in range(presses):
        run.cancel()
    time.sleep(0.1)
    os.write(theirs, b"x")
    assert run.wait().cancelled
    assert nb.statuses() == {"slow()": status, "T()": "pending"}
    os.close(ours)
    os.close(theirs)


def test_numbers_that_differ_never_look_alike(nb):
    assert "1.0000011" in compared(nb, "{'score': 1.0000011}", "{'score': 1.0}")._repr_html_()
    table = Experiments(nb("Workflow(T).experiments()"))
    assert sorted(cells[table.columns.index("score")] for _, cells in table.rows()) == ["1", "1.000001"]


def test_long_ids_keep_their_digits(nb, all_are_long):
    ids = "pd.DataFrame({'id': [2**60 + n * %d for n in range(3)]})"
    text = str(compared(nb, ids % 1, ids % 5))
    assert "std: 1 -> 5" in text and f"max: {2**60 + 2} -> {2**60 + 10}" in text


@pytest.mark.parametrize(
    ("library", "made", "said"),
    [
        ("xarray", "xarray.DataArray(%s)", "values differing: 1 of 5,000"),
        ("xarray", "xarray.Dataset({'t': ('x', %s)})", "['t'] differing: 1 of 5,000"),
        ("xarray", "xarray.DataArray(np.ones(5000), {'x': %s})", "coords['x'] differing: 1 of 5,000"),
        ("plotly.express", "plotly.express.line(y=%s)", "['data'][0]['y'] differing: 1 of 5,000"),
    ],
)
def test_the_numbers_in_a_labelled_array_or_a_chart_are_compared(nb, library, made, said):
    pytest.importorskip(library)
    nb(f"import {library}")
    text = str(compared(nb, made % "np.zeros(5000)", made % "np.eye(1, 5000, 2500)[0]"))
    assert said in text and "AAAA" not in text


@pytest.mark.parametrize("make", ["pl.DataFrame", "pa.table"])
@pytest.mark.parametrize("loaded_whole", [0, 1 << 20])
def test_a_page_shows_and_sorts_long_ids_beside_a_gap(nb, monkeypatch, make, loaded_whole):
    monkeypatch.setattr("oryxnb.notebook.workbench.paging._LOADED_WHOLE", loaded_whole)
    ids = [2**60 + 2, None, 2**60 + 1]
    nb(f"{IMPORTS}@task\ndef T(): return {make}({{'id': {ids}, 'all': [{ids}] * 3}})")
    nb.ran()
    pager = Pager(Output(nb("Workflow(T).get_task().output()")))
    pager.sort(0)
    assert [cells[0][0].replace(",", "") for _, cells in pager.page] == [str(ids[2]), str(ids[0]), "–"]
    assert str(ids[0]) in pager.page[0][1][1][0]


def test_a_loaded_figure_keeps_no_old_ids_that_would_spoil_its_picture():
    figure = Figure()
    figure.subplots().plot([1, 2])
    loaded = pickle.loads(pickle.dumps(figure))
    assert picture_of(loaded) == picture_of(figure)
    links = loaded.transFigure._parents
    assert links and all(key == id(link()) for key, link in links.items())
