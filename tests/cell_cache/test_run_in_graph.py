"""Run in the graph, and a restart, leave what plain Restart & Run All would."""

# ruff: noqa: E501

import builtins
import json
import signal
import sqlite3
import sys
import warnings
from contextlib import closing
from pathlib import Path

import pytest

from oryxnb.cli.subject import Subject
from oryxnb.errors import OryxError
from oryxnb.notebook.workbench.cell_bench import CellBench
from oryxnb.notebook.workbench.session import session_of

FRAME = "import duckdb, pandas as pd, statsmodels.formula.api as smf\ndf = pd.DataFrame({'x': [1., 2, 3, 5]})"
FRAME += "\ndf['y'] = df.x ** 2"


def plain(shell, cells):
    shell.first = ""
    shell.run_all(cells)
    return shell.names["got"]


@pytest.mark.parametrize(
    ("texts", "code", "is_stored"),
    [
        ("rules = {'big': 'x > @lo'}", "got = len(df.query(rules['big']))", True),
        ("rules = ['x > @lo', 'y > 0']", "got = len(df.query(' and '.join(rules)))", True),
        ("pass", "got = len(df.query(open('rule.txt').read()))", False),
        ("pass", "got = pd.eval('df.x * lo').sum()", True),
        ("specs = {'m': 'y ~ power(x)'}", "got = smf.ols(specs['m'], df).fit().rsquared", True),
        ("terms = ['power(x)']", "got = smf.ols('y ~ ' + ' + '.join(terms), df).fit().rsquared", True),
        ("big = df[df.x > lo]", "got = duckdb.sql(open('rule.sql').read()).fetchall()", False),
        ("big = df[df.x > lo]", "got = [len(duckdb.sql(f'from {t}')) for t in ['big']]", False),
        ("pass", "%run -i step.py", False),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_name_in_a_text_is_followed_however_the_text_is_made(shell, texts, code, is_stored, restarts):
    Path("rule.txt").write_text("x > @lo")
    Path("rule.sql").write_text("select count(*) from big")
    Path("step.py").write_text("got = lo * 4")
    cells = [FRAME, "lo = 1", "def power(v): return v ** lo", texts, f"work()\n{code}"]
    shell.run_all(cells)
    assert shell.run_all(cells)[-1].restored == is_stored
    before, cells[1] = shell.names["got"], "lo = 2"
    if restarts:
        shell.run_all(cells)
    else:
        shell(cells[1], "1")
        shell.press_run()
    assert before != shell.names["got"] == plain(shell, cells)


@pytest.mark.parametrize("edit", [(0, "k = 2"), (3, "tag = 'y'"), (1, "open('r', 'w').write(str(k));")])
def test_a_file_that_cells_append_to_has_each_part_once(shell, edit):
    cells = ["k = 1", "open('r', 'w').write(str(k));", "open('r', 'a').write('A');", "tag = 'x'"]
    cells += ["open('r', 'a').write(tag);"]
    shell.run_all(cells)
    at, cells[edit[0]] = edit
    shell(cells[at], str(at))
    shell.press_run()
    assert Path("r").read_text() == "{k}A{tag}".format(**shell.names)


def test_run_undoes_appending_twice_to_a_cells_file(shell):
    cells = ["open('r', 'w').write('0');", "open('r', 'a').write('A');"]
    shell.run_all(cells)
    shell(cells[1], "1")
    shell.press_run()
    assert Path("r").read_text() == "0A"


def test_a_folder_that_a_cell_clears_keeps_no_file_of_an_earlier_run(shell):
    clear = "import glob, os, shutil\nshutil.rmtree('parts', ignore_errors=True); os.makedirs('parts')"
    fill = "for name in names: open(f'parts/{name}', 'w').close()"
    shell.run_all([clear, "names = 'ab'", fill, "got = sorted(glob.glob('parts/*'))"])
    shell("names = 'xy'", "1")
    shell.press_run()
    assert shell.names["got"] == ["parts/x", "parts/y"]


def test_an_edited_module_is_reloaded_with_no_task_about(shell, monkeypatch):
    monkeypatch.delitem(sys.modules, "graph_helpers", raising=False)
    Path("graph_helpers.py").write_text("def f(x): return x * 2")
    shell.run_all(["import graph_helpers", "got = graph_helpers.f(10)"])
    Path("graph_helpers.py").write_text("def f(x): return x * 300")
    shell.press_run()
    del sys.modules["graph_helpers"]
    assert shell.names["got"] == 3000


def test_a_cell_is_shown_with_the_display_options_from_above_it(shell):
    options = "pd.options.display.precision = {}"
    show = "import sys; sys.last_shown = repr(pd.Series([k / 3]))"
    try:
        shell.run_all(["import pandas as pd", options.format(4), "k = 1", show, options.format(1)])
        shell("k = 2", "2")
        shell.press_run()
        assert "0.6667" in vars(sys).pop("last_shown")
        assert shell.value("pd.options.display.precision") == 1
    finally:
        shell("pd.reset_option('display.precision')")


def test_a_change_through_a_list_reaches_a_name_that_a_cell_below_has_taken(shell):
    cells = ["train = [1]; both = [train]", "pass", "train = train + [9]; got = sum(train)"]
    shell.run_all(cells)
    cells[1] = "for each in both: each.append(2)"
    shell(cells[1], "1")
    shell.press_run()
    assert shell.names["got"] == plain(shell, cells) == 12


@pytest.mark.parametrize("run", ["tidy.run(orders);", "%oryx run tidy orders"])
@pytest.mark.parametrize(
    ("step", "total"),
    [
        ("FrameCollector()", "out.frame.eur.sum()"),
        ("ParquetWriter('out.parquet')", "pd.read_parquet('out.parquet').eur.sum()"),
        ("Sum()", "out.total"),
    ],
)
@pytest.mark.parametrize(("at", "edit"), [(1, "RATE = 2"), (2, "orders = [{'p': 60}]")])
def test_a_cell_that_runs_a_flow_is_followed(shell, run, step, total, at, edit):
    start = "import pandas as pd\nfrom oryxnb.operators import *\nclass Sum(BaseOperator):\n    total = 0\n"
    start += "    def execute(self, data, context):\n        self.total += data['eur']"
    flow = f"@operator\ndef eur(r): return {{'eur': r['p'] * RATE}}\nout = {step}\ntidy = eur >> out >> EndOperator()"
    cells = [start, "RATE = 1", "orders = [{'p': 10}, {'p': 20}]", f"work()\n{flow}", run, f"got = {total}"]
    shell.run_all(cells)
    shell.run_all(cells)
    assert shell.names["got"] == 30
    shell(edit, str(at))
    standing = shell.press_run().standing
    assert shell.names["got"] == 60
    assert set(standing.statuses().values()) == {("complete", "")}


def test_a_slow_cell_that_builds_and_runs_a_flow_keeps_its_frame(shell):
    flow = "work()\nout = FrameCollector()\n(out >> EndOperator()).run([{'a': 1}]);"
    for _ in range(2):
        shell.run_all(["from oryxnb.operators import *", flow, "got = len(out.frame)"])
        assert shell.names["got"] == 1


LIBRARIES = "import sqlite3, pandas as pd, polars as pl, matplotlib; from matplotlib.figure import Figure"
READ_TABLE = "got = int(pd.read_sql('select * from t', db).a.sum())"


@pytest.mark.parametrize(
    "cells",
    [
        ["fig = Figure(); ax = fig.subplots()", "ax.axhline(k);", "got = [x.get_ydata()[0] for x in fig.axes[0].lines]"],
        ["fig = Figure(); axes = fig.subplots(2)", "pd.Series([k]).plot(ax=axes[0])", "got = fig.axes[0].get_ylim()"],
        ["w = pd.ExcelWriter('r.xlsx')", "pd.Series([k]).to_excel(w)", "w.close()", "got = pd.read_excel('r.xlsx').iloc[0, 1]"],
        ["pd.Series([k]).to_excel('a.xlsx')", "book = pd.ExcelFile('a.xlsx')", "got = book.parse().iloc[0, 1]"],
        ["pl.DataFrame({'a': range(k)}).write_parquet('a.parquet')", "scan = pl.scan_parquet('a.parquet')", "got = len(scan.collect())"],
        [
            "db = sqlite3.connect('a.db'); pd.DataFrame({'a': [k]}).to_sql('t', db, if_exists='replace'); db.close()",
            f"db = sqlite3.connect('a.db'); {READ_TABLE}; db.close()",
        ],
    ],
)  # fmt: skip
def test_figures_writers_and_handles_on_files_are_followed(shell, cells):
    cells = [LIBRARIES, "k = 2", *cells]
    shell.run_all(cells)
    before, cells[1] = shell.names["got"], "k = 900"
    shell(cells[1], "1")
    standing = shell.press_run().standing
    assert set(standing.statuses().values()) == {("complete", "")}
    assert before != shell.names["got"] == plain(shell, cells)


@pytest.mark.parametrize("joint", ["; ", "|"])
def test_a_query_follows_another_programs_write_but_not_a_cell_below(shell, joint):
    def execute(script):
        with closing(sqlite3.connect("a.db")) as other:
            other.executescript(script)

    execute("create table t as select 1 a")
    log = "db.execute('create table if not exists log (a)'); db.commit()"
    shell.run_all([LIBRARIES, *f"db = sqlite3.connect('a.db'){joint}{READ_TABLE}".split("|"), log])
    statuses = CellBench(session_of(shell.shell), Subject(shell.names)).standing.statuses()
    assert set(statuses.values()) == {("complete", "")}
    execute("insert into t values (100)")
    shell.press_run()
    assert shell.names["got"] == 101


@pytest.mark.parametrize(
    "cells",
    [
        ["folds = (n for n in [1, 2])", "got = [k * n for n in folds]"],
        ["file = open('a', 'w')", "print(k, file=file)", "file.close()", "got = open('a').read()"],
        ["from PIL import Image, ImageDraw\nmask = Image.new('L', (9, 9)); pen = ImageDraw.Draw(mask)", "pen.rectangle((0, 0, k, k), 1)", "got = sum(mask.tobytes())"],
        ["open('a', 'w').write(str(k));", "import functools\n@functools.cache\ndef load(): return open('a').read()", "load()[:1]", "got = load()"],
        ["import functools\n@functools.cache\ndef load(): return [k]", "load().append(0)", "got = list(load())"],
        ["k * 10", "n = 1", "_ + 1", "work()\n_ * 2", "got = _", "300"],
        ["import json\nopen('m', 'w').write('[]');", "m = json.load(open('m')) + [k]\nopen('m', 'w').write(str(m));", "got = open('m').read()"],
        ["open('t', 'w').write('a');", "!echo $k >> t", "got = open('t').read()"],
        ["import sqlite3\ndef sql(text):\n with sqlite3.connect('s.db') as c: return c.execute(text).fetchall()", "sql('drop table if exists t'); sql('create table t(a)')", "sql(f'insert into t values ({k})')", "got = sql('select * from t')"],
    ],
)  # fmt: skip
def test_what_is_used_up_drawn_on_or_remembered_is_made_again(shell, cells):
    cells = ["k = 2", *cells]
    shell.run_all(cells)
    before, cells[0] = shell.names["got"], "k = 5"
    shell(cells[0], "0")
    shell.press_run()
    assert before != shell.names["got"] == plain(shell, cells)


def test_an_edited_helper_reaches_a_cell_through_an_object(shell):
    text = "def scale(): return {}\nclass Model:\n    def predict(self): return scale()"
    Path("graph_models.py").write_text(text.format(6))
    shell.run_all(["from graph_models import Model", "models = [Model()]", "got = models[0].predict()"])
    Path("graph_models.py").write_text(text.format(300))
    shell.press_run()
    del sys.modules["graph_models"]
    assert shell.names["got"] == 300


READ = "open('s.txt').read()"


@pytest.mark.parametrize(
    "memo",
    [
        f"import functools\n@functools.cache\ndef load(): return {READ}",
        f"import functools\n@functools.cache\ndef _read(): return {READ}\ndef load(): return _read()",
        f"kept = {{}}\ndef load():\n    if not kept: kept['s'] = {READ}\n    return kept['s']",
        f"kept = None\ndef load():\n    global kept\n    kept = kept or {READ}\n    return kept",
        f"class S:\n    kept = None\n    def get(s):\n        s.kept = s.kept or {READ}\n        return s.kept\nload = S().get",
        f"import functools\nclass S:\n    @functools.cached_property\n    def text(s): return {READ}\nown = S()\ndef load(): return own.text",
    ],
)
@pytest.mark.parametrize(
    ("imports", "call"), [("import memo", "memo.load()"), ("from memo import load", "load()")]
)
def test_a_module_forgets_what_it_kept_from_a_file_that_has_changed(shell, monkeypatch, memo, imports, call):
    monkeypatch.delitem(sys.modules, "memo", raising=False)
    Path("memo.py").write_text(memo)
    Path("s.txt").write_text("a")
    shell.run_all([imports, f"one = {call}", f"work()\ntwo = {call} * 2"])
    for text in ("bb", "ccc"):
        Path("s.txt").write_text(text)
        assert shell.press_run().widget.activity["text"] == "Up to date"
        assert shell.value("one, two") == (text, text * 2)
    del sys.modules["memo"]


@pytest.mark.parametrize(
    "edit", ["df = df[df.x > 0]", "df = df.drop(columns='y')", "df.drop(0, inplace=True)"]
)
def test_run_rebuilds_a_cell_that_was_edited_and_ran_over_its_own_result(shell, edit):
    cells = [FRAME, "df = df[df.x > 2].drop(columns='y')", "got = df.to_dict()"]
    shell.run_all(cells)
    cells[1] = edit
    shell.run(edit, "1")
    assert shell.press_run().widget.activity["text"] == "Up to date"
    assert shell.names["got"] == plain(shell, cells)


def test_a_cell_that_is_saved_with_an_edit_is_stale_and_its_old_text_is_not_run(shell, monkeypatch, project):
    def save(*sources):
        page = [{"cell_type": "code", "id": str(at), "source": text} for at, text in enumerate(sources)]
        Path("nb.ipynb").write_text(json.dumps({"cells": page}))

    def statuses():
        return [status for status, _ in shell.press_run().standing.statuses().values()]

    monkeypatch.setenv("JPY_SESSION_NAME", str(project / "nb.ipynb"))
    shell.run_all(["a = 1", "b = a\nc = 2", "d = b"])
    save("a = 1  # a comment", "b = a", "d = b", "c = 2")  # a split
    assert statuses() == ["complete"] * 3
    save("a = 1", "b = -a\nc = 2", "d = b")
    assert statuses() == ["complete", "stale", "waiting"]
    shell("a = 5", "0")
    with pytest.raises(OryxError, match="was edited since it ran"):
        shell.press_run()
    assert shell.names["b"] == 1


@pytest.mark.parametrize("earlier", ["__", "Out[max(Out)]"])
def test_a_cell_that_reads_an_earlier_output_is_not_run_with_a_later_one(shell, earlier):
    shell.run_all(["k = 1", "20", "20", f"got = {earlier} + k", "300"])
    shell("k = 2", "0")
    with pytest.raises(OryxError, match="yourself: it is out of date, and uses"):
        shell.press_run()
    assert shell.names["got"] == 21


@pytest.mark.parametrize(
    ("below", "rows", "text"),
    [
        ("pass", [2], "Up to date"),
        ("work()", [2], "Up to date"),
        ("# oryx: always\nwork()", [1, 2], "Last set out of order: rows"),
        ("open('log', 'a').write('x')", [1, 2], "Last set out of order: rows"),
    ],
)
def test_run_puts_back_a_variable_that_a_cell_above_has_taken_if_that_is_harmless(shell, below, rows, text):
    shell.run_all(["rows = [1, 2]", f"{below}\nrows = rows[1:]"])
    shell("rows = [1, 2]", "0")
    assert shell.press_run().widget.activity["text"] == text
    assert shell.names["rows"] == rows


def test_the_graph_names_a_variable_that_no_cell_makes_any_more(shell):
    shell.run_all(["x = 1", "sample = x + 1"])
    shell("part = x + 1", "1")
    assert shell.press_run().widget.activity["text"] == "Up to date, but no cell makes sample any more"


ROWS = "open('s.csv', 'w').write('v\\n1\\n2\\n3\\n');"
COUNTER = "def made(n=0):\n def count():\n  nonlocal n\n  n += 1\n  return n\n return count\ncount = made()"
QUERY = "con.execute('select 1 union select 2 union select 3')"


@pytest.mark.parametrize(
    ("made", "used"),
    [
        ("import pandas as pd\nr = pd.read_csv('s.csv', chunksize=2)", "got = k * sum(map(len, r))"),
        ("import csv\nr = csv.reader(open('s.csv'))", "got = k * len(list(r))"),
        ("import pyarrow.csv\nr = pyarrow.csv.open_csv('s.csv')", "got = k * sum(map(len, r))"),
        (f"import sqlite3\ncon = sqlite3.connect(':memory:')\nr = {QUERY}", "got = k * len(r.fetchall())"),
        (f"import duckdb\ncon = duckdb.connect()\n{QUERY};", "got = k * len(con.fetchall())"),
        ("import os\n%env ORYX_LEVEL=$k", "got = os.environ['ORYX_LEVEL']"),
        ("out = %sx echo {1 + k}", "got = out[0]"),
        ("!echo {1 + k} > n.txt", "got = open('n.txt').read()"),
        ("%%capture\nx = k * 10", "got = x"),
        ("try:\n    data\nexcept NameError:\n    data = [k]", "got = sum(data)"),
        ("try:\n    data\nexcept:\n    data = []\ndata.append(k)", "got = sum(data)"),
        ("data = locals().get('data', [k])", "got = sum(data)"),
        ("import queue\nq = queue.Queue()\nq.put(1); q.put(5); q.put(7)", "got = k * q.get()"),
        ("import enum\nclass E(enum.Enum): A = k", "got = E.A.value"),
        ("def f(): pass\nf.n = k", "got = f.n"),
        ("import functools\n@functools.cache\ndef f(): return k", "got = f()"),
        ("import os\nos.environ['ORYX_LEVEL'] = str(k)", "got = os.popen('echo $ORYX_LEVEL').read()"),
        (COUNTER, "got = [count() for _ in range(k)]"),
        ("if 'data' not in globals():\n    data = [k]", "got = sum(data)"),
    ],
)
@pytest.mark.parametrize(("k", "by_hand"), [(2, ()), (2, (2,)), (2, (3,)), (1, (3,))])
def test_readers_magics_and_guards_start_as_in_a_new_kernel(shell, monkeypatch, made, used, k, by_hand):
    monkeypatch.setenv("ORYX_LEVEL", "")
    cells = [ROWS, "k = 1", made, used]
    shell.run_all(cells)
    cells[1] = f"k = {k}"
    for at in 1, *by_hand:
        shell.run(cells[at], str(at))
    bench = shell.press_run()
    assert bench.widget.activity["text"] == "Up to date"
    assert [cell.id for cell in bench.standing.order] == list("0123")
    assert shell.names["got"] == plain(shell, cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["cur = sqlite3.connect(':memory:').cursor()", "cur.execute(f'select {k}')", "got = cur.fetchall()"],
        ["open('a', 'w').write(str(k));", "os.rename('a', 'b')", "got = open('b').read()"],
    ],
)
def test_a_last_call_or_a_rename_passes_a_change_on(shell, cells):
    cells = ["import os, sqlite3", "k = 1", *cells]
    shell.run_all(cells)
    cells[1] = "k = 2"
    shell(cells[1], "1")
    shell.press_run()
    assert shell.names["got"] == plain(shell, cells)


def test_a_program_is_started_in_the_folder_from_above(shell, project):
    shell.run_all(["import os\nos.mkdir('inner')", "k = 1", "got = !echo $k; pwd", "os.chdir('inner')"])
    shell("k = 2", "1")
    shell.press_run()
    assert shell.names["got"] == ["2", str(project)]


def test_a_variable_that_is_made_again_for_one_cell_is_deleted_again(shell):
    shell.run_all(["big = [1, 2]", "got = sum(big)", "del big"])
    shell.run("got = max(big)", "1")
    assert shell.press_run().widget.activity["text"] == "Up to date"
    assert shell.names["got"] == 2 and "big" not in shell.names


@pytest.mark.parametrize(
    "cells",
    [
        ["for c in 'xy': globals()[f'm_{c}'] = k", "got = m_x + m_y"],
        [
            "import pandas as pd\ngot = pd.Series([k, k]).sum()",
            "@pd.api.extensions.register_series_accessor('oryx_test')\nclass Mine: pass",
        ],
    ],
)
def test_computed_names_and_accessors_do_not_hold_up_a_run(shell, cells):
    shell.run_all(["k = 1", *cells])
    for k in 2, 3, 4:
        shell(f"k = {k}", "0")
        assert shell.press_run().widget.activity["text"] == "Up to date"
        assert shell.names["got"] == 2 * k


@pytest.mark.parametrize("branch", ["if k: note = 'sample'", "for _each in range(k): note = 'sample'"])
@pytest.mark.parametrize("by_hand", [(), (1,)])
def test_a_cell_that_reads_a_name_from_a_skipped_branch_is_marked(shell, branch, by_hand):
    cells = ["k = 1", branch, "title = note + '!'"]
    shell.run_all(cells)
    shell("k = 0", "0")
    for at in by_hand:
        shell(cells[at], str(at))
    *_, (status, reason) = shell.press_run().standing.statuses().values()
    assert (status, reason) == ("stale", "it read note, which no cell above it makes")


def test_a_task_does_not_make_a_lower_cell_change_a_value_twice(shell):
    task = "import oryxnb\n@oryxnb.task\ndef cents(): return row['cents']"
    shell.run_all(["row = {'cents': 100}", "row['q'] = 2", "row['cents'] /= 100", task])
    shell("row['q'] = 3", "1")
    assert "a second time" in str(shell.run("%oryx run cents", "4").error)
    assert shell.names["row"] == {"cents": 1, "q": 3}


def test_a_cell_that_did_not_draw_last_time_gets_the_numbers_from_above(shell):
    cells = ["import random\nrandom.seed(0)", "turns = iter('ab')", "got = [random.random() for _ in turns]"]
    shell.run_all(cells)
    cells[2] = "got = [-random.random() for _ in turns]"
    shell(cells[2], "2")
    assert shell.press_run().widget.activity["text"] == "Up to date"
    assert shell.names["got"] == plain(shell, cells)


@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_file_is_made_again_when_a_lower_cell_stops_changing_it(shell, mode):
    shell.run_all(
        ["open('f', 'w').write('all');", f"open('f', '{mode}').write('few');", "got = open('f').read()"]
    )
    shell("open('other', 'w').write('few');", "1")
    assert shell.press_run().widget.activity["text"] == "Up to date"
    assert shell.names["got"] == "all"


def test_a_cell_whose_old_result_equals_the_value_from_above_is_rebuilt(shell):
    shell.run_all(["a = b = 0", "a = 1", "a, b = b, a + 2"])
    shell("z = 1", "1")
    shell("b = a * 1", "2")
    assert set(dict(shell.press_run().standing.statuses().values())) == {"complete"}
    assert (shell.names["a"], shell.names["b"]) == (0, 0)


def test_run_writes_a_lost_file_again_but_not_over_an_edit(shell):
    shell.run_all(["open('f', 'w').write('made');", "got = open('f').read()"])
    Path("f").write_text("edited")
    assert "f was changed after it wrote it" in shell.press_run().widget.activity["text"]
    assert Path("f").read_text() == "edited"
    Path("f").unlink()
    assert shell.press_run().widget.activity["text"] == "Up to date"
    assert shell.names["got"] == "made"


def test_a_model_that_is_trained_further_keeps_its_random_state(shell):
    fit = "xgb.XGBRegressor(n_estimators=3, subsample=.5, n_jobs=1, random_state=0).fit(X, X.sum(1){})"
    cells = ["import numpy as np, xgboost as xgb\nX = np.random.default_rng(0).random((200, 4))"]
    cells += ["work()\na = " + fit.format("")]
    further = f"got = list({fit.format(', xgb_model=a.get_booster()')}.predict(X))"
    shell.run_all(cells)
    assert shell.run_all(cells)[1].restored
    shell(further, "2")
    shell.press_run()
    mended = shell.names["got"]
    assert not shell.run_all([*cells, further])[1].restored
    assert mended == shell.names["got"] == plain(shell, [*cells, further])


def test_following_a_cell_does_not_show_a_warning_again(shell):
    Path("warns.py").write_text("import warnings\ndef f(): warnings.warn('once')")
    shell.run_all(["import warns", "def f(): return 1"])
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        shell("warns.f()")
        shell("def g(): return f()")
        shell("n = g() + 1; warns.f()")
    assert [str(each.message) for each in shown] == ["once"]


@pytest.mark.parametrize("tidy", ["os.remove('w/o.csv')", "!rm w/o.csv", "shutil.rmtree('w')"])
def test_a_file_that_a_cell_below_clears_away_is_made_again_only_when_needed(shell, tidy):
    write = "os.makedirs('w', exist_ok=True); pd.Series([1, 2]).to_csv('w/o.csv')"
    shell.run_all(
        ["import os, shutil, pandas as pd", "k = 1", write, "got = len(pd.read_csv('w/o.csv')) * k", tidy]
    )
    assert set(
        dict(CellBench(session_of(shell.shell), Subject(shell.names)).standing.statuses().values())
    ) == {"complete"}
    shell("k = 2", "1")
    assert shell.press_run().widget.activity["text"] == "Up to date"
    assert shell.names["got"] == 4


@pytest.mark.parametrize(
    "cells",
    [
        ["big = [k]", "n = sum(big)", "%xdel big", "got = n"],
        ["big = [k]", "n = sum(big)", "%reset_selective -f big", "got = n"],
        ["big = [1]", "del big", "try: del big\nexcept NameError: pass", "got = k"],
        ["big = [k]", "del big", "try: print(big)\nexcept NameError: pass", "got = k"],
        ["import numpy as np\nm = np.memmap('m', mode='w+', shape=2)", "m[0] = k; m.flush()", "got = open('m', 'rb').read()"],
        ["def f():\n global fs\n if first: fs = []\n fs.append(k)", "first = True\nf()", "got = list(fs)", "fs = [9]"],
    ],
)  # fmt: skip
def test_run_settles_on_names_that_come_and_go(shell, cells):
    cells = ["k = 1", *cells]
    shell.run_all(cells)
    cells[0] = "k = 2"
    shell(cells[0], "0")
    assert shell.press_run().widget.activity["text"] == "Up to date"
    assert "big" not in shell.names
    assert shell.names["got"] == plain(shell, cells)


def test_a_cell_that_catches_an_interrupt_is_not_stored(shell):
    def stop(*_):
        raise KeyboardInterrupt

    cells = ["work()\ntry: pause(); got = 'whole'\nexcept KeyboardInterrupt: got = 'part'"]
    handler = signal.signal(signal.SIGINT, stop)
    try:
        builtins.pause = lambda: signal.raise_signal(signal.SIGINT)
        assert shell.run_all(cells)[0].notes == ["Not cached: it was interrupted."]
        builtins.pause = lambda: None
        shell.run_all(cells)
    finally:
        del builtins.pause
        signal.signal(signal.SIGINT, handler)
    assert shell.names["got"] == "whole"


@pytest.mark.filterwarnings("ignore:(?i)overriding")
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("edit", [(1, "1", "5"), (2, "* 2", "* 3")])
@pytest.mark.parametrize(
    ("library", "register"),
    [("polars", "api.register_series_namespace"), ("pandas", "api.extensions.register_series_accessor")],
)
def test_an_accessors_code_and_globals_are_followed(shell, library, register, edit, restarts):
    added = f"@lib.{register}('mine')\nclass A:\n def __init__(s, x): s.x = x\n def up(s): return s.x.sum() * 2 * K"
    cells = [f"import {library} as lib", "K = 1", added, "work()\ngot = lib.Series([1, 2]).mine.up()"]
    try:
        shell.run_all(cells)
        at, before = edit[0], shell.names["got"]
        cells[at] = cells[at].replace(*edit[1:])
        if restarts:
            shell.run_all(cells)
        else:
            shell(cells[at], str(at))
            shell.press_run()
        assert before != shell.names["got"] == plain(shell, cells)
    finally:
        del sys.modules[library].Series.mine
        sys.modules[library].Series._accessors.discard("mine")


def test_the_graph_can_be_drawn_while_a_cell_runs_before_it_has_seen_the_last_one(shell):
    shell.run_all(["import oryxnb\na = 1", "@oryxnb.task\ndef T(): return a\noryxnb.run(T)"])
    bench = CellBench(session_of(shell.shell), Subject(shell.names))
    bench.refresh()
    shell("a = b = 2", "new")
    shell.names["draw"] = bench.draw
    shell("from concurrent.futures import ThreadPoolExecutor as Pool\nPool().submit(draw).result()", "slow")
    bench.refresh()
    assert bench.widget.activity["count"] == "1 task"


@pytest.mark.parametrize("look", ["shown.K", "print(shown.K)", "K", "print(f'{K}')", "shown.TABLE['k']"])
def test_a_cell_that_only_shows_a_modules_value_follows_its_edit(shell, look):
    text = "K = {0}\nTABLE = {{'k': K}}"
    Path("shown.py").write_text(text.format(1))
    sys.modules.pop("shown", None)
    shell.run_all(["import shown\nfrom shown import K", look])
    Path("shown.py").write_text(text.format(222))
    bench = CellBench(session_of(shell.shell), Subject(shell.names))
    assert [cell.source for cell in bench.search("is:stale")] == [look]
    assert not shell.press_run().search("is:stale")


@pytest.mark.parametrize("module", ["np.random", "random"])
@pytest.mark.parametrize(
    "edit", [(1, "{}.seed(1)"), (1, "{}.seed(0)"), (2, "a = {}.random()"), (3, "b = {}.random()")]
)
def test_run_leaves_a_seeded_generator_where_the_last_cell_would(shell, module, edit):
    cells = ["import random, numpy as np", "{}.seed(0)", "a = {}.random()", "b = {}.random()"]
    cells = [each.format(module) for each in cells]
    shell.run_all(cells)
    cells[edit[0]] = edit[1].format(module)
    shell(cells[edit[0]], str(edit[0]))
    assert shell.press_run().widget.activity["text"] == "Up to date"
    shell(last := f"got = a, b, {module}.random()", "4")
    assert shell.names["got"] == plain(shell, [*cells, last])


def looked_at(shell):
    bench = CellBench(session_of(shell.shell), Subject(shell.names))
    bench.refresh()
    return bench.widget.activity["text"]


@pytest.mark.parametrize("module", ["math", "statistics"])
@pytest.mark.parametrize("edit", ["", "\nimport os"])
def test_a_star_import_that_runs_again_still_makes_its_names(shell, module, edit):
    name = {"math": "fsum", "statistics": "mean"}[module]
    shell.run_all([f"from {module} import *", f"got = {name}([4])"])
    shell(f"from {module} import *{edit}", "0")
    assert looked_at(shell) == "Up to date"


def test_loops_over_a_list_of_two_frames_are_up_to_date_after_run_all(shell):
    pair = "train = pd.DataFrame({'a': [1, None]}); test = train.copy(); both = [train, test]"
    loops = ["for d in both: d['a'] = d.a.fillna(train.a.median())", "for d in both: d['b'] = 1"]
    shell.run_all(["import pandas as pd", pair, *loops, "train['n'] = 1"])
    assert looked_at(shell) == "Up to date"


def test_with_no_file_an_order_that_is_a_guess_is_named(shell):
    shell.run_all(["import oryxnb\nx = 1", "got = x + 1", "x = 100", "@oryxnb.task\ndef T(): return got"])
    shell("got = x + 2", "1")
    assert "assume that the cell `x = 100`" in " ".join(shell("oryxnb.run(T)", "4").notes)
    assert looked_at(shell).startswith("With no notebook file to check, results assume that the cell")


def test_the_readers_of_a_cell_that_must_be_rebuilt_wait_for_it(shell):
    frame = "import pandas as pd\ndf = pd.DataFrame({'x': [4, None]})"
    shell.run_all([frame, "df.dropna(inplace=True)", "got = df.x.sum()"])
    shell("df.fillna(100, inplace=True)", "1")
    assert looked_at(shell).startswith("3 cells to run")
    assert shell.press_run().widget.activity["text"] == "Up to date" and shell.names["got"] == 104


def test_a_new_cell_whose_place_matters_is_not_called_up_to_date(shell, monkeypatch, project):
    cells = {"0": "x = [10, 100]", "1": "got = sum(x)"}

    def save(ids):
        saved = [{"id": id, "cell_type": "code", "source": cells[id]} for id in ids]
        Path("nb.ipynb").write_text(json.dumps({"cells": saved}))

    monkeypatch.setenv("JPY_SESSION_NAME", str(project / "nb.ipynb"))
    save("01")
    shell.run_all(list(cells.values()))
    shell("other = 1", "3")
    assert looked_at(shell) == "Up to date"
    cells |= {"2": "x = x[:1]", "3": "other = 1"}
    shell(cells["2"], "2")
    assert looked_at(shell).startswith(
        "Save the notebook to check: results depend on where the cell `x = x[:1]`"
    )
    save("0213")
    assert shell.press_run().widget.activity["text"] == "Up to date" and shell.names["got"] == 10
