"""An edit leaves nothing of what a cell did to a module, a setting or DuckDB's tables."""

import json
import os
import re
import sys
import time
from pathlib import Path

import duckdb
import matplotlib
import mpmath
import numpy as np
import pandas as pd
import pytest
import sklearn

from oryxnb.errors import OryxError

TOP = "import os, conf, duckdb, sklearn, pandas as pd, matplotlib.pyplot as plt"
TOP += "\ndf = pd.DataFrame({'x': [1, 2, 5]})"
CONF = "N = 1\nL = ['a']\nD = {}\ndef state(): return N, list(L), dict(D)"
TABLE, ROWS = "duckdb.sql('create or replace table t as from df')", "got = duckdb.sql('from t').fetchall()"
DIVIDES = "try: got = str(np.float64(1e-300) * 1e-300)\nexcept FloatingPointError: got = 'raised'"
SQLITE = "import sqlite3\ncon = sqlite3.connect(':memory:')"
CALLS_F = "got = con.execute('select f()').fetchall()"
XARRAY = "import xarray as xr\nds = xr.Dataset({'t': ('x', [1.0, 2, 3])})"
TASK = "import oryxnb\n@oryxnb.task\ndef T(): return got"


@pytest.fixture
def restart(shell, project, monkeypatch):
    """Restart & Run All, with what lives outside the shell as a new process has it."""
    Path("conf.py").write_text(CONF)
    Path("sub").mkdir()
    Path("f").write_text("top")
    Path("sub/f").write_text("sub")
    monkeypatch.setenv("JPY_SESSION_NAME", str(project / "nb.ipynb"))
    monkeypatch.setenv("TZ", "UTC0")  # so that it is put back

    def clear():
        os.chdir(project)
        sys.modules.pop("conf", None)
        duckdb.set_default_connection(duckdb.connect())
        sklearn.set_config(transform_output="default")
        pd.reset_option("display.precision")
        pd.reset_option("display.max_rows")
        matplotlib.rcdefaults()
        mpmath.mp.dps = 15
        os.environ.pop("TZ", None)
        time.tzset()
        np.seterr(all="warn", under="ignore")

    def run_all(cells):
        clear()
        save(project, cells)
        shell.run_all([cell for cell in cells if cell != "DELETED"])

    yield run_all
    clear()
    matplotlib.pyplot.close("all")


def save(project, cells):
    page = [{"cell_type": "code", "id": str(at), "source": cell} for at, cell in enumerate(cells)]
    path = project / "nb.ipynb"
    path.write_text(json.dumps({"cells": [each for each in page if each["source"] != "DELETED"]}))
    os.utime(path, (time.time(), time.time()))


@pytest.mark.parametrize("runs_the_rest", [False, True])
@pytest.mark.parametrize(
    "cells",  # each edit is written as <old|new>
    [
        [TABLE, "duckdb.sql('delete from t where x < <4|2>')", ROWS],
        [TABLE, "<duckdb.sql('delete from t where x < 3')|pass>", ROWS],
        [TABLE, "<duckdb.sql('update t set x = 0')|DELETED>", ROWS],
        [TABLE, "n = duckdb.execute('delete from t where x = <1|2>').fetchall()", ROWS],
        [TABLE, "def cut(n): duckdb.sql(f'delete from t where x = {n}')", "cut(<1|2>)", ROWS],
        [TABLE, "duckdb.sql('create or replace table t as from t limit <1|2>')", ROWS],
        ["k = <1|2>", TABLE, "duckdb.sql(f'insert into t values ({k})')", ROWS],
        ["k = <1|2>", "duckdb.sql(f'create table t as select {k}')", ROWS],
        ["k = <1|2>", TABLE, "n = len(duckdb.sql('from t')) * k", "duckdb.sql('delete from t')", "got = n"],
        ["<conf.N = 5|pass>", "got = conf.state()"],
        ["<conf.N = 5|DELETED>", "got = conf.state()"],
        ["conf.<N|M> = 5", "got = conf.state()"],
        ["conf.L.append(<1|2>)", "got = conf.state()"],
        ["conf.D[<1|2>] = 0", "got = conf.state()"],
        ["<conf.L.clear()|DELETED>", "got = conf.state()"],
        ["from conf import L", "L.append(<1|2>)", "got = conf.state()"],
        ["k = <1|2>", "conf.L.append(0)", "n = conf.state(), k", "conf.L.append(3)", "got = n, conf.state()"],
        ["on = <True|False>", "if on: os.chdir('sub')", "got = open('f').read()"],
        ["on = <True|False>", "if on: pd.set_option('display.precision', 1)", "got = (df / 3).to_string()"],
        ["on = <True|False>", "if on: df['z'] = 1", "got = list(df)"],
        ["def prep(d):\n <d['z'] = 1|pass>\n return d.copy()", "t = prep(df)", "got = list(df)"],
        [
            "import numpy as np\nnp.random.seed(0)",
            "s = df.sample(<1|2>)",
            "got = (np.random.rand(), len(s))",
        ],
        ["<pass|from numpy import sum>", "def f(): return sum([1.5, 2])", "got = repr(f())"],
        ["k = <1|2>", "n = max([k, 0])", "max = 7", "got = n, max"],
        ["k = <1|2>", "def f(): return list(range(k))", "n = f()", "list = [7]", "got = n, list"],
        ["df.name = '<a|b>'", "got = df.name"],
        ["rows = []", "add = rows.append", "add(<1|2>)", "got = list(rows)"],
        ["k = <1|2>", "if k > 5: x = 1", "x = 5", "got = k, x"],
        ["k = <1|2>", "try: n = 1 / k\nexcept Exception as e: pass", "e = 5", "got = n, e"],
        ["d = {}", "keys = d.keys()", "d[<1|2>] = 0", "got = list(keys)"],
        ["a = df.x.to_numpy(copy=True)", "fill = a.fill", "fill(<1|2>)", "got = a.tolist()"],
        ["import collections\nq = collections.deque([], <1|2>)", "got = q.maxlen"],
        ["def f(): '<a|b>'", "got = f.__doc__"],
        ["k = 0", "g = (k for _ in 'a')", "k = <1|2>", "got = list(g)"],
        ["k = 0\ndef each(): yield k", "g = each()", "k = <1|2>", "got = list(g)"],
        [SQLITE, "con.create_function('f', 0, lambda: k)", "k = <1|2>", CALLS_F],
        [SQLITE, "def f(): return k", "con.create_function('f', 0, f)", "k = <1|2>", CALLS_F],
        ["import pickle\nclass P: k = <1|2>", "b = pickle.dumps(P())", "got = pickle.loads(b).k"],
        [
            "import polars as pl\nk = 0",
            "q = pl.LazyFrame({'a': [1]}).select(pl.col.a.map_elements(lambda _: k, pl.Int64))",
            "k = <1|2>",
            "got = q.collect().item()",
        ],
        ["import time", "os.environ['TZ'] = '<UTC0|JST-9>'; time.tzset()", "got = time.localtime(0).tm_hour"],
        [XARRAY, "t = ds.t", "ds['t'] += <1|2>", "got = float(t.sum())"],
        [XARRAY, "t = ds.t[:2]", "t -= <1|2>", "got = float(ds.t.sum())"],
        [XARRAY, "t = ds.t.values", "ds['t'] += <1|2>", "got = t.tolist()"],
        [
            "import numpy as np, sklearn.neighbors as n\nX = np.arange(20.0)[:, None]",
            "m = n.KNeighborsRegressor(1, algorithm='brute').fit(X, range(20))",
            "X *= <2|3>",
            "got = m.predict([[12]]).tolist()",
        ],
        [
            "import numpy as np\nr = np.random.default_rng(1)",
            "a = r.spawn(<1|2>)",
            "got = r.spawn(1)[0].random()",
        ],
        [XARRAY, "d = ds.attrs", "ds.attrs['k'] = <1|2>", "got = dict(d)"],
        [
            "import numpy as np, pyarrow as pa\nX = np.ones(2)",
            "a = pa.array(X)",
            "X *= <2|3>",
            "got = a.tolist()",
        ],
        ["v = [0, <5|8>]", "norm = plt.Normalize()", "shades = norm(v)", "got = shades.tolist(), norm.vmax"],
        ["k = <1|2>", "got = [k := k + x for x in (1, 2)]"],
        [
            "import csv, io",
            "csv.register_dialect('m', delimiter='<;|,>')",
            "got = pd.read_csv(io.StringIO('a;b'), dialect='m').shape",
        ],
        ["import sys", "def f(): return <1|2>", "got = getattr(sys.modules[__name__], 'f')()"],
        ["import __main__", "k = <1|2>", "got = __main__.k"],
        ["<os.chdir('sub'); |>got = open('f').read()"],
        ["<conf.N = 5; |>got = conf.state()"],
        ["<pass|pd.set_option('display.precision', 2)>", "got = [(df / 3).to_string()]"],
        ["d2 = df.copy()", "<d2 = df|d2['x'] += 3>", "got = list(df.x), list(d2.x)"],
        ["from mpmath import mp, mpf", "mp.dps = <20|40>", "got = str(mpf(1) / 3)"],
        ["from mpmath import mp, mpf", "<mp.dps = 20|pass>", "got = str(mpf(1) / 3)"],
        ["import numpy as np", "<np.seterr(all='raise')|pass>", DIVIDES],
        ["import numpy as np", "<pass|np.seterr(all='raise')>", DIVIDES],
        ["<os.chdir('sub')|pass>", "got = open('f').read()"],
        ["<%cd -q sub|DELETED>", "got = open('f').read()"],
        ["<sklearn.set_config(transform_output='pandas')|pass>", "got = sklearn.get_config()"],
        ["<pd.set_option('display.precision', 2)|pass>", "got = (df / 3).to_string()"],
        [
            "pd.set_option('display.precision', 2)<; pd.set_option('display.max_rows', 2)|>",
            "got = repr(df / 3)",
        ],
        ["plt.rcParams['figure.figsize'] = (<1|2>, 3)", "got = list(plt.figure().get_size_inches())"],
        ["<plt.style.use('ggplot')|pass>", "got = plt.subplots()[1].get_facecolor()"],
        ["plt.style.use('<ggplot|bmh>')", "got = plt.rcParams['xtick.color']"],
    ],
    ids=" / ".join,
)
def test_run_leaves_nothing_of_a_cells_earlier_text(shell, restart, project, cells, runs_the_rest):
    old, new = (
        [TOP, *(re.sub(r"<(?! )(.*?)\|(.*?)>", side, each) for each in cells)] for side in (r"\1", r"\2")
    )
    restart(old)
    before = shell.names["got"]
    save(project, new)
    edited = next(at for at in range(len(old)) if old[at] != new[at])
    for at in range(edited, len(new) if runs_the_rest else edited + 1):
        if new[at] != "DELETED":
            shell.run(new[at], str(at))
    assert shell.press_run().widget.activity["text"] == "Up to date"
    got, shell.first = shell.names["got"], ""
    restart(new)
    assert before != got == shell.names["got"]


def test_a_cell_is_not_restored_in_another_time_zone(shell, restart):
    for zone, hour in [("UTC0", 0), ("JST-9", 9)]:
        restart(
            [
                f"import os, time\nos.environ['TZ'] = {zone!r}; time.tzset()",
                "work(); got = time.localtime(0).tm_hour",
            ]
        )
        assert shell.names["got"] == hour


def test_the_defining_cell_takes_back_what_debug_replaced(shell, restart):
    cells = ["import oryxnb\n@oryxnb.task\ndef raw(): return 3", "@oryxnb.task\ndef T(raw): return raw + 1"]
    restart([*cells, "%oryx run T", "%oryx debug T", "got = %oryx load T"])
    shell(cells[0], "0")
    shell("got = %oryx load T", "4")
    assert (shell.names["got"], shell.value("raw.function()")) == (4, 3)


@pytest.mark.parametrize("edit", ["pass", "DELETED"])
@pytest.mark.parametrize("use", ["sum([1.5, 2])", "f()"])
def test_run_gives_back_a_builtin_that_no_cell_hides_any_more(shell, restart, project, edit, use):
    below = ["def f(): return sum([1.5, 2])", f"got = repr({use})"]
    restart([TOP, "from numpy import sum", *below])
    save(project, [TOP, edit, *below])
    shell("pass", "1" if edit == "pass" else "new")
    assert shell.press_run().widget.activity["text"] == "Up to date, but no cell makes sum any more"
    assert shell.names["got"] == "3.5"


@pytest.mark.parametrize(("at", "code"), [(1, "k = 2"), (2, "conf.L.append(2)")])
def test_a_task_finds_a_module_changed_once(shell, restart, at, code):
    restart([TOP, "k = 1", "conf.L.append(k)", "got = list(conf.L)", TASK])
    shell(code, str(at))
    shell("answer = %oryx load T", "last")
    assert shell.names["answer"] == ["a", 2]


@pytest.mark.parametrize("line", ["conf.N = 5", "conf.L.append(5)", "pd.set_option('display.precision', 1)"])
def test_a_task_does_not_find_what_a_cell_has_stopped_doing(shell, restart, line):
    task = TASK.replace("got", "conf.state(), (df / 3).to_string()")
    restart([TOP, "pass", "conf.D[0] = 0", task, "right = T.function()"])
    right = shell.names["right"]
    restart([TOP, line, "conf.D[0] = 0", task, "answer = %oryx load T"])
    assert shell.names["answer"] != right
    shell("pass", "1")
    shell("answer = %oryx load T", "4")
    assert shell.names["answer"] == right


def test_a_slow_change_to_a_module_is_not_undone_unasked(shell, restart):
    restart(
        [TOP, "k = 1", "got = len(conf.L) * k", "work()\nconf.L.append(open('out', 'a').write('x'))", TASK]
    )
    shell("k = 2", "1")
    with pytest.raises(OryxError, match=r"has changed the state of conf\. To rebuild that, press Run"):
        shell("%oryx load T", "last")
    assert shell.value("conf.L") == ["a", 1]


def test_a_cell_that_drew_after_another_had_run_twice_is_stale(shell, restart):
    cells = [TOP, "import random\nrandom.seed(0)", "print(random.random())", "got = random.random()"]
    restart(cells)
    right = shell.names["got"]
    shell(cells[2], "2")
    shell(cells[3], "3")
    assert shell.names["got"] != right
    shell.press_run()
    assert shell.names["got"] == right


def test_a_variable_that_is_no_longer_deleted_comes_back(shell, restart, project):
    restart([TOP, "del df"])
    shell("pass", "1")
    shell.press_run()
    assert len(shell.names["df"]) == 3


def test_replacing_one_table_does_not_make_the_others_again(shell, restart):
    make = "duckdb.sql('create or replace table u as from t limit {}')"
    restart(
        [TOP, f"{TABLE}\nloads = [0]", "loads.append(1)", make.format(1), "got = len(duckdb.sql('from u'))"]
    )
    loads = shell.names["loads"]
    shell(make.format(2), "3")
    shell.press_run()
    assert shell.names["got"] == 2 and shell.names["loads"] is loads


def test_an_environment_variable_outlives_its_line_and_its_reader_is_marked(shell, restart, monkeypatch):
    monkeypatch.setenv("KEY", "")
    restart([TOP, "os.environ['KEY'] = 'abc'", "got = os.environ['KEY']"])
    shell("pass", "1")
    *_, (status, reason) = shell.press_run().standing.statuses().values()
    assert status == "stale" and reason.endswith("Only a restart takes that back")
    assert os.environ["KEY"] == "abc"
