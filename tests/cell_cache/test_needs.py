"""An imported notebook gives what all of its cells give, and leaves out those that only explore."""

import contextlib
import io
import json
from pathlib import Path

import pytest

import oryxnb

TOP = "import os, sys, random, oryxnb\nimport numpy as np, pandas as pd\nfrom pathlib import Path"
FRAME = "df = pd.DataFrame({'x': [1, 2, 3], 'y': [2, 4, 7]})"
TEN_TIMES = "def prep(d):\n    d['x'] = d['x'] * 10\n    return d"


def write(cells):
    made = [{"cell_type": "code", "source": each} for each in [TOP, *cells]]
    Path("p.ipynb").write_text(json.dumps({"cells": made}))


@pytest.mark.parametrize(
    ("cells", "expression"),
    [
        (["a = 1", "a = 2", "b = a", "a = 3"], "b"),
        (["def f(): return rate", "rate = 1", "g = f", "rate = 2", "b = g()"], "b"),
        (["g = lambda: rate", "rate = 1", "rate = 2"], "g()"),
        (["def f(): return rate\nfs = [f]", "rate = 1"], "fs[0]()"),
        (["exec('def f(): return rate')", "rate = 1"], "f()"),
        (["a = []", "b = a", "a.append(1)"], "b"),
        (["a = []\nb = [a]", "a += [1]"], "b"),
        (["b = [[]]", "c = b.copy()", "c[0] += [1]"], "b"),
        (["b = {'m': {}}", "m = b['m']", "m['a'] = 5"], "b"),
        (["b = {'a': []}", "for n, m in b.items():\n    m.append(n)"], "b"),
        (["b = []", "add = b.append", "add(1)"], "b"),
        ([FRAME, "b = []", "df.x.apply(b.append)"], "b"),
        ([FRAME, "b = []", "df.x.apply(lambda x: b.append(x))"], "b"),
        ([FRAME, TEN_TIMES, "prep(df).head()"], "df.x.sum()"),
        ([FRAME, TEN_TIMES, "def show(d): print(prep(d))", "show(df)"], "df.x.sum()"),
        ([FRAME, TEN_TIMES, "df.pipe(prep)"], "df.x.sum()"),
        ([FRAME, "df.loc[0, 'x'] = None", "df.fillna(5, inplace=True)"], "df.x.sum()"),
        (["b = np.array([4.0])", "np.sqrt(b, b)"], "b[0]"),
        (
            ["b = {}", "def register(f): b[f.__name__] = f", "@register\ndef one(): return K", "K = 1"],
            "b['one']()",
        ),
        (["n = 0", "def bump():\n    global n\n    n += 1", "bump()"], "n"),
        (["class B:\n    n = 0\n    def head(self): self.n += 1", "b = B()", "b.head()"], "b.n"),
        (["class A: pass", "class B(A): pass"], "len(A.__subclasses__())"),
        (["from collections import defaultdict\nb = defaultdict(int)", "print(b['k'])"], "len(b)"),
        (["n = 1", "it = zip([1, 2], [3, 4])", "print(n, list(it))", "b = list(it)"], "b"),
        (["rng = random.Random(0)", "rng.sample([1, 2], 1)", "b = rng.random()"], "b"),
        ([FRAME, "np.random.seed(0)", "df.sample(2)", "b = np.random.rand()"], "b"),
        (["os.environ['ORYX_TEST'] = 'new'"], "os.environ['ORYX_TEST']"),
        (["os.environ.update(ORYX_TEST='new')"], "os.environ['ORYX_TEST']"),
        (["P = Path('c' + '.txt')", "P.write_text('new')"], "open('c.txt').read()"),
        ([FRAME, "def keep(d): d.to_csv('c.txt')", "keep(df)"], "open('c.txt').read()"),
        (["a = 1", "exec('b = a + 1')"], "b"),
        (["a = 1", "b = globals()['a']"], "b"),
        (["pi = 3", "from math import *"], "pi"),
        ([FRAME, "limit = 1", "b = len(df.query('x > @limit'))"], "b"),
    ],
)
def test_it_gives_what_every_cell_gives(nb, monkeypatch, cells, expression):
    def start():
        monkeypatch.setenv("ORYX_TEST", "old")
        Path("c.txt").write_text("old")

    start()
    exec("\n".join([TOP, *cells, f"answer = {expression}"]), plain := {})
    start()
    write([*cells, f"@oryxnb.task\ndef T(): return {expression}"])
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == plain["answer"]


@pytest.mark.parametrize(
    "exploring",
    [
        "df.head()",
        "print(f'{len(df)} rows', df.groupby('x').y.mean().round(2))",
        "copy = df.copy()\ncopy['z'] = np.log(copy.x)\ncopy.describe()",
        "def glance(d):\n    rows = []\n    for c in d: rows.append(d[c].max())\n    print(rows)\nglance(df)",
        "import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\ndf.plot(ax=ax)\nplt.show()",
        "from sklearn.linear_model import Ridge\nm = Ridge().fit(df[['x']], df.y)\nprint(m.coef_)",
        "flow = oryxnb.Workflow(T)\nflow.run()\nprint(flow.outputLoad())",
        "out = oryxnb.runLoad(T)\nPath('report.txt').write_text(str(out))",
        "%oryx run T\n!ls",
    ],
)
@pytest.mark.parametrize(
    "source", [FRAME, "import pickle\n" + FRAME + "\ndf = pickle.loads(pickle.dumps(df))"]
)
def test_exploring_is_left_out(nb, source, exploring):
    write([source, "@oryxnb.task\ndef T(): return len(df)", f"seen = 1\n{exploring}"])
    with contextlib.redirect_stdout(io.StringIO()):
        module = oryxnb.import_notebook("p.ipynb", "T")
    assert (module.T.function(), hasattr(module, "seen"), Path("data").exists()) == (3, False, False)


WRITES = "@oryxnb.task\ndef A(): return Path('c.txt').write_text('new')"
GIVES = "@oryxnb.task\ndef A(): return 'new'"


@pytest.mark.parametrize(
    "cells",
    [
        [WRITES, "flow = oryxnb.Workflow(A)", "flow.run()", "b = open('c.txt').read()", "def f(): return b"],
        [GIVES, "def f(): return b['a']", "b = {}", "TASK", "b['a'] = oryxnb.runLoad(A)"],
        [GIVES, "def f(): return b['a']", "b = {}", "m = b", "TASK", "m.update(a=oryxnb.runLoad(A))"],
        [
            GIVES,
            "def f(): return open('c.txt').read()",
            "TASK",
            "Path('c.txt').write_text(oryxnb.runLoad(A))",
        ],
        [GIVES, "def f(): return open('c' + '.txt').read()", "Path('c.txt').write_text(oryxnb.runLoad(A))"],
    ],
)
def test_a_run_whose_outcome_the_target_reads_is_kept(nb, cells):
    task = "@oryxnb.task\ndef T(): return f()"
    Path("c.txt").write_text("old")
    write([task if each == "TASK" else each for each in cells] + [task] * ("TASK" not in cells))
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == "new"
