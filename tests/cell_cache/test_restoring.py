"""A restored cell leaves the kernel as running it would."""

# ruff: noqa: E501

import pytest

IMPORTS = "import numpy as np, pandas as pd, random, collections, dataclasses, functools"
FIT = "from sklearn.linear_model import LinearRegression\nmodel = LinearRegression(); same = model; X = np.eye(3)"
POINT = "class P:\n    def __init__(self, x): self.x = x\n    def __getstate__(self): return {}\n"

# What comes before, the slow cell, and what must then be true.
RESTORED = {
    "several variables": ("", "a, b = 1, [2]", "(a, b) == (1, [2])"),
    "an imported seed": ("from random import seed", "seed(3); a = 1", "random.getstate() == random.Random(3).getstate()"),
    "an imported built-in": ("from os import fspath", "a = fspath('x'); f = [fspath]", "f[0](a) == 'x'"),
    "a filter": ("df = pd.DataFrame({'x': [1, 2]})", "df = df[df.x > 1]", "df.x.tolist() == [2]"),
    "a new column": ("df = pd.DataFrame({'x': [1]}); d = [df]", "df['y'] = df.x + 1", "d[0] is df and d[0].y[0] == 2"),
    "an attribute of a new frame": ("", "n = [1]; df = pd.DataFrame(); df.name = 'a'; df.sub1 = None; df.sub1 = pd.Series(); df.sub1.n = n", "df.name == 'a' and df.sub1.n is n"),
    "an attribute of an input frame": ("df = pd.DataFrame(); df.old = 1", "df.name = 'a'; del df.old", "df.name == 'a' and not hasattr(df, 'old')"),
    "a frame's flag": ("df = pd.DataFrame()", "df.flags.allows_duplicate_labels = False", "not df.flags.allows_duplicate_labels"),
    "fit in place": (FIT, "model.fit(X, [1, 2, 3])", "same is model is _ and same.predict(X)[2].round() == 3"),
    "NaN": ("", "a = ['x', np.nan]; d = {np.nan: 1}", "np.nan in a and d[np.nan] == 1"),
    "two names": ("", "a = [1]; b = a", "a is b"),
    "a second name for an input": ("a = [1]", "b = a", "a is b"),
    "a result that holds its input": ("a = {'k': [1]}", "b = [a['k']]", "b[0] is a['k']"),
    "a change deep in an input": ("a = {'k': [1]}; inner = a['k']", "a['k'].append(2)", "inner == [1, 2]"),
    "a view of an input": ("a = np.arange(6.)", "b = a[::-2]", "np.shares_memory(a, b) and b[0] == 5"),
    "two views": ("", "a = np.zeros((300, 300)); b = a.T[1:]", "b.base is a and a.flags.owndata"),
    "a write through a view": ("a = np.zeros(4); b = a[2:]", "b += 1", "a.tolist() == [0, 0, 1, 1]"),
    "a view of a frame": ("df = pd.DataFrame({'x': [1., 2]})", "v = df.x.to_numpy()", "np.shares_memory(v, df.x.values)"),
    "a loop": ("total = 0", "for i in range(4):\n    total += i", "(i, total) == (3, 6)"),
    "del": ("a = 1", "del a", "'a' not in globals()"),
    "an import on the way": ("", "x = 1 + 1\nimport colorsys as c", "c.__name__ == 'colorsys'"),
    "a function": ("k = 1", "y = k + 1\ndef f(x=y): return x + k", "f() == 3 and f.__globals__ is globals()"),
    "a closure": ("def make(n):\n    return lambda: n", "f = make([1])", "f() == [1]"),
    "an object that pickles badly": (POINT, "p = P([1])", "type(p) is P and p.x == [1]"),
    "a global that a function binds": ("def f():\n    global g\n    g = 5", "f()", "g == 5"),
    "a generator's position": ("r = np.random.default_rng(1)", "a = r.random()", "r.random() == np.random.default_rng(1).random(2)[1]"),
    "the shared generator": ("np.random.seed(1)", "a = np.random.rand()", "np.random.rand() == np.random.RandomState(1).rand(2)[1]"),
    "its own seed": ("", "random.seed(2); a = random.random()", "(r := random.Random(2)).random() == a and r.random() == random.random()"),
    "a library's own object": ("import sys", "p = sys.path", "p is sys.path"),
    "a closed file": ("open('a.txt', 'w').close()", "with open('a.txt') as f:\n    t = f.read()", "f.closed and f.name == 'a.txt'"),
    "a half-used iterator": ("a = [1, 2]", "it = iter(a); next(it)", "list(it) == [2]"),
    "counts": ("c = collections.Counter('ab')", "c.update('a')", "c == {'a': 2, 'b': 1}"),
    "a polars frame": ("import polars as pl; a = pl.DataFrame({'x': [1, 2]})", "b = a; c = a.tail(1)", "b is a and c['x'][0] == 2"),
    "await": ("import asyncio", "a = await asyncio.sleep(0, 7)", "a == 7"),
    "a time that it measured": ("import time", "t = time.time(); a = 1; t = time.time() - t", "0 <= t < 1"),
    "a helper that times itself": ("import time\ndef f():\n    t = time.time()\n    return time.time() - t", "a = f()", "0 <= a < 1"),
    "%time": ("", "%time a = sum([1, 2])", "a == 3"),
}  # fmt: skip


@pytest.mark.parametrize("name", RESTORED)
def test_a_restored_cell_leaves_what_it_would(shell, name):
    before, cell, check = RESTORED[name]
    cells = [f"{IMPORTS}\n{before}", f"work()\n{cell}"]
    first = shell.run_all(cells)[1]
    assert not first.notes
    assert shell.value(check)
    second = shell.run_all(cells)[1]
    assert second.restored and not second.worked
    assert second.outputs == first.outputs
    assert shell.value(check)


# The same, with a piece of the reason that it gives.
JUST_RUN = {
    "a method that was replaced": ("class A:\n    def m(self): pass", "b = A(); a = b.m; b.m = print", "another m"),
    "a library's wrapper": ("def f(): pass", "a = np.errstate(all='ignore')(f)", "a library has wrapped f"),
    "a wrapper under the same name": ("def f(): pass", "a = f = np.errstate(all='ignore')(f)", "a library has wrapped f"),
    "a cache under the same name": ("def f(): pass", "a = f = functools.lru_cache(f)", "a library has wrapped f"),
    "a caught error": ("", "try: 1 / 0\nexcept Exception as e: a = e", "a can't be stored: a ZeroDivisionError would lose"),
    "a Counter's attribute": ("", "a = collections.Counter(); a.k = 1", "may not come back"),
    "an array's attribute": ("class A(np.ndarray): pass", "a = np.zeros(1).view(A); a.k = 1", "may not come back"),
    "a Counter that is made anew": ("class C(collections.Counter):\n    def __init__(self, d): super().__init__(d); self['n'] += 1", "a = C('x')", "may not come back"),
    "a polars frame changed in place": ("import polars as pl; a = pl.DataFrame({'x': [1]})", "a[0, 'x'] = 2", "changes a"),
    "a used-up iterator": ("it = iter([1, 2])", "a = list(it)", "uses up it"),
    "a counter's method": ("import itertools; take = itertools.count().__next__", "a = take()", "take"),
    "a dict's counter": ("import collections as c, itertools as i; ids = c.defaultdict(i.count().__next__)", "a = ids[1]", "changes ids"),
    "a generator": ("", "a = [1]; g = (i for i in range(3)); z = 2", "g can't be stored"),
    "a generator put into an input": ("d = {}", "a = 1; d['g'] = (i for i in range(3))", "d can't be stored"),
    "a generator shown": ("", "a = 1; (i for i in range(3))", "its output can't be stored"),
    "shared memory": ("", "a = np.array([[], 1], object); b = a[1:]", "a can't be stored: it shares memory with b"),
    "no seed": ("", "a = np.random.rand()", "numpy.random.seed(0)"),
    "fresh entropy": ("", "a = np.random.default_rng().random()", "no seed"),
    "a setting": ("", "pd.set_option('display.width', np.int64(70).item())", "display option of pandas"),
    "a warning filter": ("import warnings", "warnings.simplefilter('default', BytesWarning)", "library's state"),
    "a shell": ("", "!true", "a shell command"),
    "a database": ("import sqlite3", "n = sqlite3.connect('a.db').execute('select 1').fetchall()", "database"),
    "the clock": ("import datetime", "t = datetime.datetime.now()", "clock"),
    "two time stamps": ("import time", "a = [time.time(), time.time()]", "clock"),
    "a start that is also a stamp": ("import time", "t = time.time(); a = {'at': t, 'took': time.time() - t}", "clock"),
    "a clock by another name": ("from time import time as now_s", "a = [now_s()]", "clock"),
    "a stamp from a helper": ("import time\ndef stamp(): return time.time()", "a = stamp()", "clock"),
    "a stamp from a method": ("import time\nclass Watch:\n    def __init__(self):\n        self.start = time.time()", "a = Watch()", "clock"),
    "a start that a helper keeps": ("import time\ndef tic():\n    global t\n    t = time.time()", "tic()", "clock"),
    "a log": ("", "print(1, file=open('log.txt', 'a'))", "changes log.txt"),
    "a set's order": ("", "s = set(range(1000)); s -= set(range(990)); s |= {5, 64}", "another order"),
    "a logger's file": ("import logging; log = logging.getLogger('run'); log.handlers = [logging.FileHandler('run.log')]", "log.error('x')", "logs to run.log"),
    "a password in a file": ("import json; open('c.json', 'w').write(json.dumps({'password': 'ses' + 'ame-99'}))", "c = json.load(open('c.json'))", "c holds a secret"),
    "an encoded token": ("import os, base64; os.environ['A_TOKEN'] = 'ses' + 'ame-99-sesame'", "h = {'a': base64.b64encode(os.environ['A_TOKEN'].encode()).decode()}", "secret"),
    "a login": ("import types", "s = types.SimpleNamespace(); s.auth = ('bob', 'sesame-77')", "secret"),
    "a class on the way": ("", "class A: pass", "top of the cell"),
    "a class's counter": ("class A: n = 0", "A.n += 1", "changes A"),
    "a remembered answer": ("f = functools.cache(lambda: 1)", "a = f()", "remembers"),
    "a view of a changed frame": ("df = pd.DataFrame({'x': [1.]}); v = df.to_numpy()", "df.iloc[0, 0] = 2", "changes df, whose memory v shares"),
    "exec": ("", "exec('z = 1')", "computed names"),
    "a typo": ("", "a = 1  # oryx: alwys", "means nothing"),
}  # fmt: skip


@pytest.mark.parametrize("name", JUST_RUN)
def test_in_doubt_a_cell_runs_and_says_why(shell, name):
    import pandas as pd

    before, cell, reason = JUST_RUN[name]
    for _ in range(2):
        ran = shell.run_all([f"{IMPORTS}\n{before}", f"work()\n{cell}"])[1]
        pd.reset_option("display.width")
        assert ran.worked
        assert reason in ran.notes[0]


def test_a_result_that_does_not_load_says_so(shell):
    before = "import copyreg, string\ncopyreg.pickle(string.Formatter, lambda _: (int, ('x',)))"
    cells = [before, "work(); a = string.Formatter()"]
    try:
        assert "raised ValueError" in [shell.run_all(cells)[1] for _ in range(2)][1].notes[0]
    finally:
        shell("del copyreg.dispatch_table[string.Formatter]")


def test_a_formula_keeps_the_notebooks_helper(shell):
    pytest.importorskip("statsmodels")
    cells = [
        f"{IMPORTS}\nimport statsmodels.formula.api as smf\ndf = pd.DataFrame({{'x': [1., 2, 3], 'y': [1., 4, 9]}})",
        "def scale(v): return v ** 2",  # which is also the name of one of patsy's
        "work(); fit = smf.ols('y ~ scale(x)', df).fit()",
    ]
    assert [shell.run_all(cells)[2].restored for _ in range(2)] == [False, True]
    assert shell.value("fit.predict(df + 4)[0]") == pytest.approx(25)


@pytest.mark.parametrize(
    ("cell", "is_an_input"),
    [
        ("a = [k := k + x for x in (1, 2)]", True),
        ("a = [k := x for x in (1, 9) if x > k]", True),
        ("a = {x: (k := x) if x > 5 else k for x in (1, 9)}", True),
        ("a = [[k := k + x for x in (1, 2)] for _ in 'a']", True),
        ("a = [k for x in (1, 2) if (k := x * 2)]", False),
    ],
)
def test_a_name_that_a_comprehension_carries_along(shell, cell, is_an_input):
    shell.run_all(["k = 0", f"work(); {cell}"])
    assert shell.run_all(["k = 3", f"work(); {cell}"])[1].restored != is_an_input
    exec(f"k = 3; {cell}", plain := {})
    assert (shell.names["a"], shell.names["k"]) == (plain["a"], plain["k"])


def test_a_design_matrix_keeps_its_design(shell):
    pytest.importorskip("patsy")
    cells = [
        f"{IMPORTS}\nimport patsy\ndf = pd.DataFrame({{'x': [1., 2, 3]}})",
        "work(); X = patsy.dmatrix('center(x)', df, return_type='dataframe')",
        "work(); new = patsy.build_design_matrices([X.design_info], {'x': [7]})[0].tolist()",
    ]
    assert [[each.restored for each in shell.run_all(cells)[1:]] for _ in range(2)] == [
        [False] * 2,
        [True] * 2,
    ]
    cells[0] = cells[0].replace("[1., 2, 3]", "[2., 3, 4]")  # which gives the same matrix
    shell.run_all(cells)
    assert shell.names["new"] == [[1, 4]]


def test_a_cell_that_reaches_many_objects_is_checked_only_once_it_has_proved_slow(shell):
    cells = ["rows = [{'n': n} for n in range(20_000)]", "work(100)\nfirst = rows[0]['n']"]
    assert [shell.run_all(cells)[1].worked for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize(
    ("make", "check"),
    [
        ("import plotly.express as px\nwork(); it = px.scatter(y=[2., 4, 5])", "len(it.data[0].y) == 3"),
        (
            "import openpyxl\nwork(); it = openpyxl.Workbook().active",
            "it.column_dimensions['C'].index == 'C'",
        ),
        (
            "import bs4\nwork(); it = bs4.BeautifulSoup('<p>a</p>', 'html.parser'); tag = it.p",
            "tag is it.p",
        ),
        ("import numpy as np\nwork(); it = np.ma.array([1], mask=[1], hard_mask=True)", "it.hardmask"),
    ],
)
def test_an_object_whose_pickle_leaves_things_out_is_made_again(shell, make, check):
    for _ in range(2):
        (ran,) = shell.run_all([make])
        assert shell.value(check)
    assert "Not cached: it can't be stored" in ran.notes[0]


@pytest.mark.parametrize("clock", ["time.time", "time.monotonic_ns", "timer"])
def test_a_restored_stopwatch_does_not_count_the_time_between_kernels(shell, clock):
    cells = [
        "import time\nfrom time import monotonic as timer",
        f"work()\nstart = {clock}()\ntime.sleep(0.05)\nend = {clock}()",
    ]
    shell.run_all(cells)
    took = shell.value("end - start")
    shell.restart()
    shell(cells[0], "0")
    before = shell.value(f"{clock}()")
    assert shell(cells[1], "1").restored
    assert before <= shell.value("end") <= shell.value(f"{clock}()")
    assert shell.value("end - start") == pytest.approx(took, rel=1e-4)
