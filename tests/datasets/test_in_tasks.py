"""Datasets in the task graph, and the magics, in a real IPython shell."""

import atexit
import builtins
import datetime as dt
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import oryxnb
from oryxnb.datasets import DatasetNotesWarning, StaleDatasetWarning, summarize_output
from oryxnb.errors import OryxError

SALES = "Region,Net Amount,Day,Ref\nnorth,1,2024-01-05,9007199254740993\nsouth,2,2024-02-06,\n"
MORE = SALES + "north,10,2024-03-07,1\n"


@pytest.fixture
def cell(monkeypatch, tmp_path_factory):
    """Runs a cell and returns its value. The notebook starts with `sales` imported."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def run(code):
        result = shell.run_cell(code)
        result.raise_error()
        return result.result

    Path("sales.csv").write_text(SALES)
    run("%load_ext oryxnb\nimport oryxnb, pandas as pd\nsales = oryxnb.import_dataset('sales.csv')")
    yield run
    InteractiveShell.clear_instance()
    vars(builtins).pop("display", None)  # or later flows draw their progress for a shell that is gone
    atexit.unregister(shell.atexit_operations)


READERS = {
    "an argument": "@oryxnb.task\ndef total(sales): return sales['Net Amount'].sum()",
    "requires": """
@oryxnb.requires(sales)
class total(oryxnb.tasks.TaskPickle):
    def run(self): self.save(self.inputLoad()['Net Amount'].sum())
""",
    "a global": "@oryxnb.task\ndef total(): return sales.to_pandas()['Net Amount'].sum()",
    "get_dataset": """
@oryxnb.task
def total(): return oryxnb.get_dataset('sales').to_pandas()['Net Amount'].sum()
""",
    "its path": """
@oryxnb.task
def total(): return pd.read_parquet(oryxnb.get_dataset('sales').path)['Net Amount'].sum()
""",
    "the list": """
@oryxnb.task
def total(): return sum(each.to_pandas()['Net Amount'].sum() for each in oryxnb.list_datasets())
""",
}


@pytest.mark.parametrize("reader", READERS)
def test_a_task_follows_its_dataset_and_reruns_only_for_other_bytes(cell, reader):
    cell(READERS[reader])
    flow = cell("oryxnb.Workflow(total)")

    def rerun():
        assert not flow.complete()
        flow.run()
        return flow.outputLoad()

    assert rerun() == 3
    Path("sales.csv").write_text(SALES)
    cell("sales = oryxnb.import_dataset('sales.csv')")
    assert flow.complete()

    Path("sales.csv").write_text(MORE)
    assert rerun() == 13
    Path("sales.csv").write_text(SALES)
    assert not flow.run().ran  # the earlier result is found
    assert flow.outputLoad() == 3

    again = "oryxnb.import_dataset(pd.DataFrame({'Net Amount': [7]}), name='sales');"
    cell(again)
    assert rerun() == 7
    cell(again)
    assert flow.complete()

    oryxnb.delete_dataset("sales")
    assert not flow.complete()


@pytest.mark.parametrize("reader", READERS)
def test_a_task_never_gets_old_rows_when_the_source_is_broken(cell, reader):
    cell(READERS[reader])
    flow = cell("oryxnb.Workflow(total)")
    flow.run()
    Path("sales.csv").write_text("when\n03/04/2024\n")
    with pytest.raises(OryxError, match="dayfirst"):
        flow.run()


def test_a_failed_import_is_no_input(cell):
    cell(READERS["an argument"])
    flow = cell("oryxnb.Workflow(total)")
    flow.run()
    cell("import io; sales = oryxnb.import_dataset(io.BytesIO(b''), name='sales')")
    with pytest.raises(OryxError, match="empty"):
        flow.run()


def test_the_node_turns_stale_and_gives_what_to_pandas_gives(cell):
    cell("ds = sales\n@oryxnb.task\ndef sales(ds): return ds")
    cell("oryxnb.Workflow(sales).run()\n@oryxnb.task\ndef sales(ds): return ds")
    flow = cell("oryxnb.Workflow(sales)")
    pd.testing.assert_frame_equal(flow.outputLoad(), cell("ds.to_pandas()"))
    assert flow.outputLoad().Ref[0] == 9007199254740993
    Path("sales.csv").write_text(MORE)
    status = flow.status()
    assert status.status.tolist() == ["stale", "waiting"]
    assert status.reason[0] == "the dataset sales changed"


def test_the_same_table_in_other_bytes_stops_at_the_node(cell):
    cell(READERS["an argument"])
    flow = cell("oryxnb.Workflow(total)")
    flow.run()
    Path("sales.csv").write_text(SALES.replace(",", ";"))
    assert [task.task_family for task in flow.run().ran] == ["sales"]


def test_a_new_process_in_a_moved_project_reruns_only_what_changed(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "sales.csv").write_text(SALES)
    (project / "main.py").write_text(
        f"import oryxnb, sys\nif sys.argv[1:]: oryxnb.import_dataset('sales.csv')\n{READERS['get_dataset']}\n"
        "flow = oryxnb.Workflow(total); print(len(flow.run().ran), flow.outputLoad())"
    )

    def run(*arguments):
        return subprocess.check_output(
            [sys.executable, "main.py", *arguments], cwd=project, text=True
        ).split()

    assert run("import") == ["1", "3"]
    project = project.rename(tmp_path / "moved")
    assert run() == run("import") == ["0", "3"]
    (project / "sales.csv").write_text(MORE)
    assert run() == ["1", "13"]


def test_an_outputs_summary_is_computed_once_and_kept(cell):
    cell("@oryxnb.task\ndef numbers(): return pd.DataFrame({'n': [hash(str(n)) for n in range(20_000)]})")
    flow = cell("oryxnb.Workflow(numbers)")
    flow.run()
    target = flow.output()
    first = summarize_output(target)
    assert first.to_dict() == oryxnb.summarize(target.load()).to_dict()
    target.path.unlink()
    assert summarize_output(target) == first
    flow.run()
    assert oryxnb.summarize(flow) == first


def test_the_summary_magic_takes_every_kind_of_table(cell):
    cell("frame = sales.to_pandas()\n@oryxnb.task\ndef first(sales, n=2): return sales.head(n)")
    cell("oryxnb.import_dataset('sales.csv', name='stored');")
    for target in "sales", "stored", "frame", "sales.csv", "first":
        assert len(cell(f"%oryx summary {target} --by region").groups) == 2
    assert cell("%oryx summary first n=1").rows == 1
    cell("@oryxnb.task(persists=['a', 'b'])\ndef both(sales): return sales, sales.head(1)")
    assert cell("%oryx summary both --output b").rows == 1
    for target, message in ("both", "--output: a, b"), ("sale.csv", "sales.csv"), ("frist", "first"):
        with pytest.raises(OryxError, match=message):
            cell(f"%oryx summary {target}")


def test_the_import_magic(cell):
    Path("My days.csv").write_text("day\n03/04/2024\n")
    cell('%oryx import "My days.csv" --dayfirst true')
    assert cell("my_days.to_arrow()")["day"].to_pylist() == [dt.date(2024, 4, 3)]
    cell("frame = pd.DataFrame({'a': [1]})\n%oryx import frame")
    assert isinstance(cell("frame"), pd.DataFrame)
    assert [dataset.name for dataset in cell("%oryx datasets")] == ["frame", "my_days", "sales"]


def test_the_import_magic_can_be_run_again_on_a_folder(cell):
    Path("orders").mkdir()
    for count in 1, 2:
        Path(f"orders/{count}.csv").write_text(f"n\n{count}\n")
        assert cell("%oryx import orders").rows == count


def test_a_summary_tells_of_a_replacement_that_failed(cell):
    cell("import io; sales.wait(); bad = oryxnb.import_dataset(io.StringIO('Bad Gateway'), name='sales')")
    assert "A later import failed" in cell("%oryx summary sales").warning
    cell("bad.delete()")
    assert not cell("%oryx summary sales").warning


@pytest.mark.parametrize("source", ["in/a.csv", "in/a.dat", "in"])
def test_a_task_that_summarises_files_follows_them(cell, source):
    Path("in").mkdir()
    for name in "in/a.csv", "in/a.dat":
        Path(name).write_text(SALES)
    flow = cell(f"@oryxnb.task\ndef rows(): return oryxnb.summarize({source!r}).rows\noryxnb.Workflow(rows)")
    flow.run()
    with open("sales.csv"):  # which files are open is no input
        assert flow.complete()
    Path(source if source != "in" else "in/b.csv").write_text(MORE)
    assert not flow.complete()


def test_every_summary_of_a_broken_source_is_marked_until_it_is_mended(cell):
    cell("sales.wait();")
    Path("sales.csv").write_text("Internal Server Error")
    with pytest.warns(StaleDatasetWarning):
        for _ in range(2):
            summary = cell("%oryx summary sales")
            assert "out of date" in summary._repr_html_() and "not replaced" in repr(summary)
    assert "out of date" in cell("sales._repr_html_()")
    Path("sales.csv").write_text(SALES)
    assert "out of date" not in cell("%oryx summary sales")._repr_html_() + cell("sales._repr_html_()")


def sql(cell, query, name=""):
    return cell(f"%%oryx sql {name}\n{query}").to_dict("list")


@pytest.mark.parametrize("name", ["", "result"])
def test_sql_joins_datasets_tasks_and_frames(cell, name):
    cell("floor = 0\nbosses = pd.DataFrame({'Region': ['north'], 'boss': ['Ann']}).set_index('Region')")
    cell("@oryxnb.task\ndef Rates(rate=3): return pd.DataFrame({'region': 'north', 'rate': rate}, [7])")
    cell("oryxnb.import_dataset(pd.DataFrame({'k': [5]}), name='Stored table');")
    query = """
        WITH sales AS (SELECT * FROM main.sales WHERE net_amount > $floor)  -- not from nowhere
        SELECT boss, sum(net_amount * rate * k) AS n, max(ref) AS ref, max(day)::TEXT AS day
        FROM sales JOIN bosses USING (region) JOIN rates USING (region), stored_table GROUP BY ALL
    """
    assert sql(cell, query, name) == {
        "boss": ["Ann"],
        "n": [15],
        "ref": [9007199254740993],
        "day": ["2024-01-05"],
    }


def test_sql_columns_go_by_label_or_slug(cell):
    assert list(sql(cell, "FROM sales")) == ["Region", "Net Amount", "Day", "Ref"]
    assert sql(cell, 'SELECT "Net Amount" + net_amount AS n FROM sales') == {"n": [2, 4]}
    assert list(sql(cell, "SELECT region, Day, net_amount FROM sales")) == ["region", "Day", "net_amount"]
    pivot = "PIVOT (SELECT region, net_amount FROM sales) ON region USING sum(net_amount)"
    assert sql(cell, pivot) == {"north": [1], "south": [2]}


LABELS = ["Region", "Net Amount", "Day", "Ref"]


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("SELECT * FROM sales WHERE net_amount > 0 AND region <> '' ORDER BY day", LABELS),
        ('FROM sales WHERE net_amount > 0 ORDER BY "Net Amount"', LABELS),
        ('SELECT *, 2 * "Net Amount" AS net_amount FROM sales', [*LABELS, "net_amount"]),
        ("SELECT net_amount, * EXCLUDE (ref) FROM sales", ["net_amount", *LABELS[:3]]),
        ("FROM sales WHERE net_amount > (SELECT net_amount FROM sales LIMIT 1)", LABELS),
        ("FROM sales WHERE net_amount > 1 UNION ALL FROM sales", LABELS),
        ("WITH s AS (FROM sales) FROM s WHERE net_amount > 1", LABELS),
        ("WITH s AS (SELECT region, net_amount FROM sales) FROM s", ["region", "net_amount"]),
        ("FROM twins", ["Total", "total"]),
    ],
)
def test_a_star_gives_each_column_once_under_its_label(cell, query, columns):
    cell("twins = pd.DataFrame({'Total': [1], 'total': [2]})")
    assert list(cell(f"%%oryx sql\n{query}")) == columns


TIMES = """
frame = pd.DataFrame({
    'month': pd.period_range('2024-01', periods=3, freq='M'),
    'span': pd.IntervalIndex.from_breaks([0, 20, 100, 200]),
    'bin': pd.cut([1, 50, 150], [0, 20, 100, 200]),
    'took': pd.to_timedelta([1, 2, 30], 'h'),
    'n': range(3),
})
dataset = oryxnb.import_dataset(frame)
@oryxnb.task
def output(): return pd.concat([frame.drop(columns='bin').assign(bin=frame.span)] * 3000, ignore_index=True)
"""


@pytest.mark.parametrize("table", ["frame", "dataset", "output"])
def test_sql_shows_periods_intervals_and_durations_as_pandas_does(cell, table):
    cell(TIMES)
    query = f"SELECT DISTINCT month, span, bin, took, n FROM {table} WHERE month >= '2024-02' ORDER BY bin"
    assert sql(cell, query, "named" * (table == "dataset")) == {
        "month": ["2024-02", "2024-03"],
        "span": ["(20, 100]", "(100, 200]"],
        "bin": ["(20, 100]", "(100, 200]"],
        "took": [dt.timedelta(hours=2), dt.timedelta(hours=30)],
        "n": [1, 2],
    }
    assert "2024-01" in cell(f"%oryx summary {table}").to_dict()["columns"]["month"]["summary"]


def test_an_interval_of_months_is_not_turned_into_days(cell):
    assert sql(cell, "SELECT INTERVAL 14 MONTH + INTERVAL 2 DAY AS i") == {"i": ["14 months 2 days, 0:00:00"]}


def test_show_tables(cell):
    cell("frame = sales.head()\n@oryxnb.task\ndef unrun(): raise SystemError")
    cell("oryxnb.import_dataset(frame, name='stored');")
    assert sql(cell, "SHOW TABLES;") == {
        "name": ["frame", "sales", "stored", "unrun"],
        "kind": ["frame", "dataset", "dataset", "task"],
    }
    assert sql(cell, "DESCRIBE sales")["column_name"] == LABELS
    assert sql(cell, "SHOW sales")["column_name"] == LABELS


def test_a_name_means_the_same_in_a_named_query_and_an_unnamed_one(cell):
    query = "SELECT count(*) AS n FROM sales"
    sql(cell, query, "counted")
    for change, rows in ("whole, sales = sales, sales.head(1)", 1), ("sales = whole", 2):
        cell(change)
        assert cell("%oryx load counted").n[0] == sql(cell, query)["n"][0] == rows


def test_naming_a_query_says_which_variable_it_replaces(cell, capsys):
    cell("large = sales.head()")
    for said in True, False:
        sql(cell, "FROM sales", "large")
        assert ("no longer the DataFrame" in capsys.readouterr().out) == said


def test_a_named_query_is_stale_when_anything_it_reads_changes(cell):
    Path("extra.csv").write_text("e\n0\n")
    cell("floor = 0\nbonus = pd.DataFrame({'b': [0]})")
    cell("@oryxnb.task\ndef rates(rate=1): return pd.DataFrame({'r': [rate]})")
    query = "SELECT sum(net_amount * r + b + e) AS n FROM sales, rates, bonus, 'extra.csv'"
    query += " WHERE net_amount > $floor"
    assert sql(cell, query, "total") == {"n": [3]}
    flow = cell("oryxnb.Workflow(total)")
    sql(cell, query, "total")
    assert len(flow.history()) == 1
    for change, expected in [
        ("floor = 1", 2),
        ("bonus.loc[0, 'b'] = 100", 102),
        (f"open('sales.csv', 'w').write({MORE!r})", 212),
        ("open('extra.csv', 'w').write('e\\n1000\\n')", 2212),
        ("@oryxnb.task\ndef rates(rate=1): return pd.DataFrame({'r': [-rate]})", 2188),
    ]:
        cell(change)
        assert not flow.complete(), change
        flow.run()
        assert flow.outputLoad().n[0] == expected
    elsewhere = cell("oryxnb.Workflow(total, {'rate': 0})")
    elsewhere.reset_upstream()
    elsewhere.run(workers=2)
    assert elsewhere.outputLoad().n[0] == 2200


def test_a_named_query_takes_on_its_inputs_parameters(cell):
    cell("@oryxnb.task\ndef first(sales, n: int): return sales.head(n)")
    assert cell("%%oryx sql counted\nSELECT count(*) AS n FROM first") is None
    assert cell("%oryx load counted n=1").n[0] == 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("\nFROM sale", "no dataset, task or frame 'sale'. Did you mean 'sales'"),
        ("\nSELECT regoin FROM sales", "Region"),
        ("\nSELEC 1", "syntax error"),
        ("\nSELECT $nothing", "no variable 'nothing'"),
        ("\nSELECT 1; SELECT 2", "one query"),
        ("\nDROP TABLE sales", "one query"),
        ("sales\nFROM sales", "Choose another name"),
        ("named\nFROM sale", "sale"),
    ],
)
def test_sql_mistakes(cell, code, message):
    with pytest.raises(OryxError, match=message):
        cell(f"%%oryx sql {code}")


@pytest.mark.parametrize("name", ["", "result"])
def test_sql_never_shows_the_rows_of_a_source_that_broke(cell, name):
    cell("sales.wait();")
    Path("sales.csv").write_text("<html><body>404</body></html>\n")
    with pytest.raises(OryxError, match="has changed"):
        sql(cell, "SELECT count(*) AS n FROM sales", name)


@pytest.mark.parametrize(
    "use",
    [
        "sales.to_pandas()",
        "%oryx load sales",
        "%oryx run total",
        "%%oryx sql\nSELECT * FROM sales",
        "%%oryx sql every\nSELECT * FROM sales",
    ],
)
def test_the_notes_of_an_import_that_nobody_asked_for_are_shown_once(cell, use):
    cell("sales.wait()\n@oryxnb.task\ndef total(sales): return len(sales)")
    Path("sales.csv").write_text(SALES + "west,<5,2024-03-07,1\n")
    with pytest.warns(DatasetNotesWarning, match="'<5' in row 4 is no number") as given:
        cell(use)
        cell("sales.to_pandas()")
    assert [each.category for each in given].count(DatasetNotesWarning) == 1
    listing = cell("%oryx datasets")
    assert "1 note" in repr(listing) and "is no number" in listing._repr_html_()
