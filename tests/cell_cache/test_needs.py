"""An imported notebook gives what all of its cells give, and leaves out those that only explore."""

import contextlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import oryxnb

TOP = "import os, sys, random, oryxnb\nimport numpy as np, pandas as pd\nfrom pathlib import Path"
FRAME = "df = pd.DataFrame({'x': [1, 2, 3], 'y': [2, 4, 7]})"
TEN_TIMES = "def prep(d):\n    d['x'] = d['x'] * 10\n    return d"


@pytest.fixture
def server():
    """Answers with the number of requests so far."""

    class Counting(BaseHTTPRequestHandler):
        def do_GET(self):
            made.asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"%d" % len(made.asked))

    with HTTPServer(("127.0.0.1", 0), Counting) as made:
        made.asked, made.url = [], f"http://127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=[0.01]).start()
        yield made
        made.shutdown()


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
        (["a = 1", "b = 5 if 'a' in dir() else 6"], "b"),
        (["a, _ = 1, 2", "b = _"], "b"),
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


@pytest.mark.parametrize("shown", ["_", "__", "_3", "Out[3]"])
def test_a_shown_output_is_never_taken_as_empty(nb, shown):
    write([FRAME, "df.dropna()", f"df = {shown}", "@oryxnb.task\ndef T(): return len(df)"])
    with pytest.raises(oryxnb.OryxError, match=r"Cell 4 .* Assign that value to a variable"):
        oryxnb.import_notebook("p.ipynb", "T")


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


READS = "@oryxnb.task\ndef T(path='in/sales.csv'): return pd.read_csv(path).x.sum() + len(df)"
LOG = "with open(LOG, 'a') as f:\n    f.write('ran')"


@pytest.mark.parametrize(
    "unrelated",
    [
        "Path('marker').touch()",
        "from pathlib import Path as P\nmarker = P('in') / 'marker.txt'\nmarker.write_text(str(len(df)))",
        LOG,
        "print(len(df), file=open('marker', mode='w'))",
        "def note(text): open('marker', 'a').write(text)\nnote('ran')",
        "os.makedirs('out', exist_ok=True)\ndf.to_csv('out/all.csv', index=False)",
        "import json\nwith Path('marker').open('w') as out: json.dump([1], out)",
        "import pickle\npickle.dump(rng, open('marker', 'wb'))",
        "import matplotlib.pyplot as plt\ndf.plot()\nplt.savefig('marker.png')",
        "import sqlite3\ncon = sqlite3.connect('marker')\ndf.to_sql('t', con)\ncon.close()",
        "import time\nfrom sklearn.linear_model import Ridge\ntime.sleep(0)\nm = Ridge().fit(df, df.y)\n"
        "import joblib\njoblib.dump(m, 'marker')",
        "from urllib.request import urlopen\nurlopen('URL').read()",
        "!touch marker\n!echo ran >> log.txt",
        "%pip --version\n!pip --version",
        "name = input('Who? ')",
        "raise RuntimeError('stop here')",
        "assert os.path.exists('nothing'), 'stop here'",
    ],
)
def test_outside_effects_that_the_target_cannot_read_are_left_out(nb, server, unrelated):
    Path("in").mkdir()
    Path("in/sales.csv").write_text("x\n5")
    setup = f"{FRAME}\nrng = np.random.default_rng(0)\nLOG = Path('log.txt')\n{LOG}"
    unrelated = f"seen = 1\n{unrelated}".replace("URL", server.url)
    write([setup, unrelated, READS, unrelated])
    module = oryxnb.import_notebook("p.ipynb", "T")
    assert (module.T.function(), hasattr(module, "seen"), server.asked) == (8, False, [])
    assert (Path("log.txt").read_text(), list(Path().rglob("marker*"))) == ("ran", [])


@pytest.mark.parametrize(
    "read",
    [
        "open('out/c_1.txt').read()",
        "open(f'out/c_{len(df) - 2}.txt').read()",
        "open('%s/c_%d.txt' % ('out', 1)).read()",
        "(Path.cwd() / 'out' / 'c_1').with_suffix('.txt').read_text()",
        "open(os.environ['ORYX_TEST']).read()",
        "load(os.environ['ORYX_TEST'])",
        "next(Path('out').iterdir()).read_text()",
        "os.listdir('out') and 'new'",
        "list(Path().glob('*/*')) and 'new'",
        "__import__('glob').glob('o*/*.txt') and 'new'",
        "__import__('duckdb').sql(\"from read_csv('out/*.txt', header=false)\").fetchall()[0][0]",
        "own()",
        "shell()",
    ],
)
def test_a_file_that_the_target_could_read_is_written(nb, monkeypatch, read):
    monkeypatch.setenv("ORYX_TEST", "out/c_1.txt")
    Path("own_reader.py").write_text("def read(): return open('out/c_1.txt').read()")
    cells = [
        "os.makedirs('out')",
        "Path('out/c_1.txt').write_text('new')",
        "def load(name='other.csv'): return open(name).read()",
        "def own():\n    import own_reader\n    return own_reader.read()",
        "def shell(): return os.popen('cat $ORYX_TEST').read()",
    ]
    write([FRAME, *cells, f"@oryxnb.task\ndef T(): return {read}"])
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == "new"


@pytest.mark.parametrize(
    ("cells", "expression"),
    [
        (
            ["df.to_sql('t', sqlite3.connect('a.db'))"],
            "len(pd.read_sql('select * from t', sqlite3.connect('a.db')))",
        ),
        (
            ["con = sqlite3.connect(':memory:')", "df.to_sql('t', con)"],
            "len(pd.read_sql('select * from t', con))",
        ),
        (["np.save('a', df.x)"], "len(np.load('a.npy'))"),
        (["Path('a').write_text('abc')", "p = Path('a')", "p.rename('b')"], "len(open('b').read())"),
        (["import shutil", "Path('a').write_text('abc')", "shutil.copy('a', 'b')"], "len(open('b').read())"),
        (["Path('out').mkdir()"], "Path('out/a').write_text('abc')"),
        (["urlopen('URL/add')", "urlopen('URL/add')"], "int(urlopen('URL/count').read())"),
    ],
)
def test_other_effects_that_the_target_could_read_are_kept(nb, server, cells, expression):
    top = f"import sqlite3\nfrom urllib.request import urlopen\n{FRAME}"
    write(
        [
            each.replace("URL", server.url)
            for each in [top, *cells, f"@oryxnb.task\ndef T(): return {expression}"]
        ]
    )
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == 3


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


def test_a_future_import_holds_for_later_cells(nb):
    write(
        [
            "from __future__ import annotations",
            "@oryxnb.task\ndef T():\n    def f(a: Later): pass\n    return 1",
        ]
    )
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == 1


TOTAL = "@oryxnb.task\ndef T(): return df.x.sum()"
NARROW = "df = df[df.x > 2]"


@pytest.mark.parametrize("later", [NARROW, "df['x'] = 0", "df.drop(0, inplace=True)"])
@pytest.mark.parametrize(
    "run",
    [
        "flow = oryxnb.Workflow(T)\nflow.run()",
        "%oryx run",
        "def go(): oryxnb.runIt(T)\ngo()",
        "@oryxnb.task\ndef U(T): pass\noryxnb.runIt(U)",
    ],
)
def test_a_cell_below_the_last_run_is_left_out_and_named(nb, capsys, run, later):
    write([FRAME, TOTAL, run, later])
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == 6
    assert "Cell 5 of p.ipynb changes df, which T reads, below the run in cell 4" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cells",
    [
        [FRAME, TOTAL, NARROW],
        [FRAME, TOTAL, "oryxnb.runIt(T)", NARROW, "oryxnb.runIt(T)"],
        [
            FRAME,
            TOTAL,
            "@oryxnb.task\ndef U(): pass",
            "f = oryxnb.Workflow(T)",
            "f = oryxnb.Workflow(U)\nf.run()",
            NARROW,
        ],
    ],
)
def test_a_cell_that_is_below_no_run_of_the_target_counts(nb, cells):
    write(cells)
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == 3


@pytest.mark.parametrize(
    "cells",
    [
        ["oryxnb.runIt(T)", NARROW, TOTAL],
        ["oryxnb.runIt(T)", NARROW, "@oryxnb.task\ndef U(): return len(df)"],
        [
            "@oryxnb.task\ndef U(): pass",
            "oryxnb.Workflow(T).reset(); f = oryxnb.Workflow(T); f.run(U)",
            NARROW,
        ],
    ],
)
def test_where_that_cell_may_be_meant_the_user_is_asked(nb, cells):
    write([FRAME, TOTAL, *cells])
    with pytest.raises(oryxnb.OryxError, match=r"changes df, which T reads.*`explore`.*`setup`"):
        oryxnb.import_notebook("p.ipynb")


@pytest.mark.parametrize(
    "check",
    [
        ["assert df.x.min() > 1"],
        ["if (df.x < 2).any():\n    raise ValueError('bad data')"],
        ["if len(df) < 5: sys.exit(1)"],
        ["small = df[df.x < 2]", "assert small.empty"],
        ["def check(d): assert d.x.min() > 1", "check(df)"],
        ["assert len(raw) > 5"],
        ["assert os.path.exists('rates.csv')"],
    ],
)
@pytest.mark.filterwarnings("ignore:To exit")
@pytest.mark.parametrize("is_below", [False, True])
def test_a_check_of_what_the_target_uses_runs(nb, check, is_below):
    top = [FRAME.replace("df", "raw"), "df = raw.dropna()"]
    task = ["@oryxnb.task\ndef T(): return df.x.sum() * len(pd.read_csv('rates.csv'))"]
    write(top + (task + check if is_below else check + task))
    with pytest.raises(oryxnb.OryxError, match=r"Cell \d of p.ipynb failed"):
        oryxnb.import_notebook("p.ipynb", "T")


def test_a_check_of_anything_else_is_left_out(nb):
    write(
        [
            FRAME,
            "other = 1",
            "assert other > 1",
            TOTAL,
            "out = oryxnb.runLoad(T)",
            "assert out < len(df)",
            "oryxnb.runIt(T)",
        ]
    )
    assert oryxnb.import_notebook("p.ipynb", "T").T.function() == 6
