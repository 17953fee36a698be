"""However run() reaches a piece of code or a value, changing it reruns the task, and nothing else does."""

import os
import textwrap
from pathlib import Path

import pytest
from cells import PRELUDE, script

import oryxnb
from oryxnb import OryxError

# Each case is a cell in which `@@` stands for a number, and an expression whose value depends on it.
REACHES = {
    "body": ("", "@@"),
    "constant": ("RATE = @@", "RATE"),
    "a subclass that is looked up": (
        "class Base: pass\nclass Kind(Base): rate = @@",
        "sum(kind.rate for kind in Base.__subclasses__())",
    ),
    "a model's description": (
        "from pydantic import BaseModel\nclass Model(BaseModel): '@@'",
        "int(Model.model_json_schema()['description'])",
    ),
    "helper": ("def f(): return @@", "f()"),
    "helper of a helper": ("def g(): return @@\ndef f(): return g()", "f()"),
    "recursion": ("def f(n): return g(n - 1) if n else @@\ndef g(n): return f(n)", "f(3)"),
    "closure": ("def make(n): return lambda: n\nf = make(@@)", "f()"),
    "two closures": ("def make(n): return lambda: n\nf, g = make(0), make(@@)", "f() + g()"),
    "two lambdas on a line": ("f, g = (lambda: 0), (lambda: @@)", "f() + g()"),
    "default": ("def f(n=@@): return n", "f()"),
    "keyword default": ("N = @@\ndef f(*, n=N): return n", "f()"),
    "decorator": ("def plus(g): return lambda: g() + @@\n@plus\ndef f(): return 0", "f()"),
    "wrapped": (
        "import functools\ndef d(g):\n  @functools.wraps(g)\n  def w(): return g()\n  return w\n"
        "@d\ndef f(): return @@",
        "f()",
    ),
    "lru_cache": ("import functools\n@functools.lru_cache\ndef f(): return @@", "f()"),
    "context manager": (
        "import contextlib\n@contextlib.contextmanager\ndef f(): yield @@",
        "f().__enter__()",
    ),
    "singledispatch": (
        "import functools\n@functools.singledispatch\ndef f(x): return 0\n"
        "@f.register\ndef _(x: int): return @@",
        "f(1)",
    ),
    "partial": ("import functools\nf = functools.partial(max, 0, @@)", "f()"),
    "vectorize": ("import numpy as np\nf = np.vectorize(lambda x: x * @@)", "int(f(1))"),
    "function in a dict": ("STEPS = {'a': [lambda: @@]}", "STEPS['a'][0]()"),
    "function attribute": ("def f(): return f.n\nf.n = @@", "f()"),
    "method": ("class C:\n  def m(self): return @@", "C().m()"),
    "inherited method": ("class B:\n  def m(self): return @@\nclass C(B): pass\nc = C()", "c.m()"),
    "property": ("class C:\n  @property\n  def p(self): return @@\nc = C()", "c.p"),
    "static method": ("class C:\n  @staticmethod\n  def m(): return @@", "C.m()"),
    "bound method": ("class C:\n  def m(self): return self.n\nc = C(); c.n = @@; f = c.m", "f()"),
    "class attribute": ("class C:\n  n = @@", "C.n"),
    "slots": ("class C:\n  __slots__ = ['n']\nc = C(); c.n = @@", "c.n"),
    "dataclass": ("from dataclasses import dataclass\n@dataclass\nclass C:\n  n: int = @@", "C().n"),
    "dataclass factory": (
        "from dataclasses import *\n@dataclass\nclass C:\n  n: list = field(default_factory=lambda: [@@])",
        "C().n[0]",
    ),
    "named tuple": ("from typing import NamedTuple\nclass C(NamedTuple):\n  n: int = @@", "C().n"),
    "enum": ("import enum\nclass C(enum.Enum):\n  A = @@", "C.A.value"),
    "pydantic": ("import pydantic\nclass C(pydantic.BaseModel):\n  n: int = @@\nc = C()", "c.n"),
    "namespace": ("import types\nc = types.SimpleNamespace(n=@@)", "c.n"),
    "beside a lock": ("import threading\nc = {'lock': threading.Lock(), 'n': @@}", "c['n']"),
    "set": ("S = {'a', 'b', 'c', 'd' * @@}", "max(map(len, S))"),
    "cycle": ("L = [@@]; L.append(L)", "L[1][0]"),
    "deep": (
        "L = @@\nfor _ in range(5000): L = [L]\ndef f(x):\n  while type(x) is list: x = x[0]\n  return x",
        "f(L)",
    ),
    "array": ("import numpy as np\nA = np.zeros(10**6); A[654321] = @@", "int(A.sum())"),
    "masked array": ("import numpy as np\nA = np.ma.array([2, 5], mask=[@@ != 2, @@ != 5])", "int(A.sum())"),
    "frame": (
        "import pandas as pd\nD = pd.DataFrame({'a': [0] * 10**6}); D.iloc[654321, 0] = @@",
        "int(D.a.sum())",
    ),
    "text frame": ("import pandas as pd\nD = pd.DataFrame({'a': ['x' * @@, None]})", "len(D.a[0])"),
    "index": ("import pandas as pd\nD = pd.Series([1], index=[@@])", "int(D.index[0])"),
    "arrow": ("import pyarrow as pa\nD = pa.table({'a': [@@]})", "D['a'][0].as_py()"),
    "polars": ("import polars as pl\nD = pl.DataFrame({'a': [@@]})", "D['a'][0]"),
    "estimator": ("from sklearn.linear_model import Ridge\nM = Ridge(alpha=@@)", "M.alpha"),
    "pattern": ("import re\nP = re.compile('x' * @@)", "len(P.pattern)"),
    "widget": ("import ipywidgets\nW = ipywidgets.IntSlider(@@)", "W.value"),
    "memory database": (
        "import sqlite3\nC = sqlite3.connect(':memory:'); C.execute('create table t as select @@')",
        "C.execute('select * from t').fetchone()[0]",
    ),
    "comprehension": ("N = @@", "[N for _ in 'a'][0]"),
    "shadowed builtin": ("def abs(x): return @@", "abs(0)"),
    "globals literal": ("N = @@", "globals()['N']"),
    "globals computed": ("N_1 = @@", "globals()[f'N_{1}']"),
    "eval": ("N = @@", "eval('N + 0')"),
    "query": ("import pandas as pd\nN = @@", "len(pd.DataFrame({'a': range(9)}).query('a < @N'))"),
    "sql over a frame": (
        "import duckdb, pandas as pd\nsales = pd.DataFrame({'a': [@@]})",
        "duckdb.sql('select a from sales').fetchall()[0][0]",
    ),
    "records": ("R = [{'n': [0]}] * 999 + [{'n': [@@]}]", "R[-1]['n'][0]"),
    "dates": ("import datetime\nR = [None] * 999 + [datetime.date(2024, 1, @@)]", "R[-1].day"),
    "chosen columns": (
        "import pandas as pd\nG = pd.DataFrame({0: [0], 2: [0], 5: [0]}).groupby(0)[[@@]]",
        "int(G.sum().columns[0])",
    ),
    "ufunc": ("import numpy as np\nf = np.frompyfunc(lambda x: x * @@, 1, 1)", "f(1)"),
    "patched pandas": (
        "import pandas as pd\npd.Series.oryx_test = lambda self: @@",
        "pd.Series([0]).oryx_test()",
    ),
    "built sql": (
        "import duckdb, pandas as pd\nsales = pd.DataFrame({'a': [@@]})",
        "duckdb.sql('select a from sa' + 'LES'.lower()).fetchall()[0][0]",
    ),
    "no source": ("exec('def f(): return @@')", "f()"),
    "environment": ("import os\nos.environ['ORYX_TEST_N'] = '@@'", "int(os.getenv('ORYX_TEST_N'))"),
}


def define(nb, case, number):
    cell, expression = (text.replace("@@", str(number)) for text in REACHES[case])
    nb(cell)
    nb(f"class T(tasks.TaskPickle):\n    def run(self): self.save({expression})")


@pytest.mark.parametrize("case", REACHES)
def test_a_change_reruns_and_a_repeat_or_an_undo_does_not(nb, case):
    define(nb, case, 2)
    assert nb.value() == 2
    assert nb.ran() == []
    define(nb, case, 5)
    assert nb.statuses() == {"T()": "stale"}
    assert nb.value() == 5
    nb.restart()
    define(nb, case, 2)
    assert nb.ran() == []
    assert nb.value() == 2


def test_fingerprints_agree_across_processes_and_hash_seeds():
    cells = [
        (cell.replace("@@", "2"), expression.replace("@@", "2")) for cell, expression in REACHES.values()
    ]
    source = "".join(
        f"{cell}\nclass T{n}(tasks.TaskPickle):\n    def run(self): self.save({expression})\n"
        f"print({n}, len(oryxnb.run(T{n}()).ran))\n"
        for n, (cell, expression) in enumerate(cells)
        if "globals()[f" not in expression
    )
    first = script(source, PYTHONHASHSEED="1").splitlines()
    assert all(line.endswith(" 1") for line in first)
    assert script("# moved down\n" + source, PYTHONHASHSEED="2").splitlines() == [
        f"{each[:-1]}0" for each in first
    ]


@pytest.mark.parametrize("wanted", ["flow.get_task()", "names.flow"])
def test_a_method_that_its_base_calls_counts_though_requires_has_its_name(nb, wanted):
    nb("import pandas as pd, types, oryxnb as ops\n@task\ndef raw(): return pd.DataFrame({'a': [1, 2, 3]})")
    nb("flow, names = Workflow(raw), types.SimpleNamespace(flow=raw())")
    for floor in (0, 2):
        nb(f"""
            class T(oryxnb.FlowTask):
                def requires(self): return {wanted}
                def flow(self): return ops.FilterOperator(lambda r: r["a"] > {floor}) >> ops.EndOperator()
        """)
        assert len(nb.value()) == 3 - floor


def test_comments_docstrings_and_layout_rerun_nothing(nb):
    nb("def f(x):\n    return {'a': x + 1}\n@task\ndef T():\n    return f(1)")
    nb.ran()
    nb('''
        # a comment
        def f(
            x,
        ):
            """Now documented."""
            return {"a": (x
                          + 1)}  # why not

        @oryxnb.task(retries=2)
        def T():
            "Doc."
            return f(1,)
    ''')
    assert nb.ran() == []


def test_a_docstring_counts_once_it_is_read(nb):
    for prompt in ("Be brief.", "Be thorough."):
        nb(f"def ask():\n    '{prompt}'\n@task\ndef T(): return ask.__doc__")
        assert nb.value() == prompt


def test_a_task_follows_its_members_and_its_newest_bases(nb):
    base = "class Base(tasks.TaskPickle):\n    n = {}\n    def run(self): self.save(self.n + self.extra())"
    nb(base.format(1))
    nb("class Mixin:\n    def extra(self): return 10")
    nb("class T(Mixin, Base):\n    def run(self): super().run()\nflow = Workflow(T)")
    assert nb.value() == 11
    nb(base.format(2))
    assert nb.reason() == "Base.n changed from 1 to 2"
    nb("class Mixin:\n    def extra(self): return 20")
    assert nb("flow.run(); flow.outputLoad()") == 22


@pytest.mark.parametrize("name", ["path", "max_age", "retries"])
def test_an_attribute_named_like_a_setting_counts_once_it_is_read(nb, name):
    for number in (65, 70):
        nb(f"class T(tasks.TaskPickle):\n    {name} = {number}\n    def run(self): self.save(self.{name})")
        assert nb.value() == number


def test_a_parameter_may_name_a_global_in_a_query(nb):
    nb(
        "import pandas as pd\n@task\ndef T(where='a < @N'): return len(pd.DataFrame({'a': "
        "range(9)}).query(where))"
    )
    for number in (2, 5):
        nb(f"N = {number}")
        assert nb.value(options="workers=2") == number


def test_a_timed_cell_is_the_same_code(kernel):
    cell = "@task\ndef T():\n    return 1\nran = Workflow(T).run().ran"
    kernel.run(PRELUDE + cell)
    kernel.run(f"%%time\n{cell}")
    assert kernel.value("len(ran)") == 0


def test_dependents_and_workflows_follow_a_redefinition(nb):
    nb("""
        class A(tasks.TaskPickle):
            def run(self): self.save(1)
        @oryxnb.requires(A)
        class T(tasks.TaskPickle):
            def run(self): self.save(self.inputLoad() * 10)
        flow, held = Workflow(T), T()
        flow.run()
    """)
    nb("class A(tasks.TaskPickle):\n    n = oryxnb.IntParameter(7)\n    def run(self): self.save(self.n)")
    assert nb("flow.run(); flow.outputLoad(), held.outputLoad(), T(n=2).n") == (70, 70, 2)


def test_classes_made_in_a_loop_or_a_factory_are_siblings(nb):
    nb("""
        def make(n):
            class Step(tasks.TaskPickle):
                def run(self): self.save(n)
            return Step
        made = [make(1), make(2)]
        for n in (3, 4):
            class Step(tasks.TaskPickle):
                value = n
                def run(self): self.save(self.value)
            made.append(Step)
        @oryxnb.requires(*made)
        class T(tasks.TaskPickle):
            def run(self): self.save(self.inputLoad())
    """)
    assert nb.value() == [1, 2, 3, 4]
    assert nb.ran() == []


@pytest.mark.parametrize(
    "wiring",
    [
        "def requires(self): return {n: A(n) for n in ITEMS}",
        "def items(self): return ITEMS\n    def requires(self): return [A(n) for n in self.items()]",
        "items = ITEMS\n    def requires(self): return self.requires_grid(A, n=self.items)",
    ],
)
def test_adding_to_a_fan_out_runs_one_path(nb, wiring):
    nb("@task\ndef A(n): return n")
    cell = f"class B(tasks.TaskPickle):\n    {wiring}\n    def run(self): self.save(1)"
    nb(f"ITEMS = [1, 2]\n{cell}\n@task\ndef T(B): return B")
    nb.ran()
    nb(f"ITEMS = [1, 2, 3]\n{cell}")
    assert nb.statuses()["B()"] == "waiting"
    assert nb.ran() == ["A(n=3)", "B()"]


def test_an_upstream_rerun_with_the_same_output_stops_there(nb):
    nb(
        "import pandas as pd\n@task\ndef A(): return pd.DataFrame({'s': ['a', 'b']})\n@task\n"
        "def T(A): return len(A)"
    )
    nb.ran()
    nb("@task\ndef A(): return pd.concat([pd.DataFrame({'s': [s]}) for s in 'ab'], ignore_index=True)")
    assert nb.statuses() == {"A()": "stale", "T()": "waiting"}
    assert nb.ran() == ["A()"]


def test_a_stored_object_brings_its_class_into_the_key(nb):
    cell = "class Model:\n    def predict(self): return {}"
    nb(
        cell.format(1)
        + "\n@task(code_version=1)\ndef A(): return Model()\n@task\ndef T(A): return A.predict()"
    )
    assert nb.value() == 1
    nb(cell.format(2))
    assert nb.ran() == ["T()"]
    assert nb.value() == 2
    assert nb("type(Workflow(A).outputLoad()) is Model")


def test_parameters_that_hold_code_count_by_that_code(nb):
    nb("@task\ndef T(f): return f()\ndef one(): return RATE\nRATE = 1")
    assert [nb.value(f"T, {{'f': {f}}}") for f in ("one", "lambda: 2", "lambda: 3")] == [1, 2, 3]
    nb("RATE = 4")
    assert nb.value("T, {'f': one}") == 4
    for number in (5, 6):
        nb(f"import enum\nclass E(enum.Enum):\n    A = {number}\n@task\ndef U(e): return e.value")
        assert nb.value("U, {'e': E.A}") == number


def test_an_output_loaded_inside_run_is_an_input(nb):
    cells = "@task\ndef A(n=0): return n + {}\n@task\ndef T(): return oryxnb.runLoad(A, {{'n': 10}})"
    nb(cells.format(1))
    assert nb.value() == 11
    assert nb.ran() == []
    nb(cells.format(2))
    assert "A(n=10), which it loads" in nb.reason()
    assert nb.value() == 12
    nb("Workflow(A, {'n': 10}).reset()")
    assert nb.ran() == ["T()"]
    assert script(cells.format(2) + "\nprint(Workflow(T).complete())") == "True"


class TestLocalModules:
    HELPERS = "RATE = {rate}\nOTHER = {other}\ndef scale(x):\n    return x * RATE + {plus}\n"

    def write(self, project, rate=2, other=0, plus=0):
        (project / "helpers.py").write_text(self.HELPERS.format(rate=rate, other=other, plus=plus))

    @pytest.mark.parametrize(
        ("cell", "body"),
        [
            ("import helpers", "return helpers.scale(1)"),
            ("import helpers", "return helpers.RATE"),
            ("import helpers as h", "return getattr(h, 'rate'.upper())"),
            ("from helpers import scale", "return scale(1)"),
            ("from helpers import RATE as R", "return R"),
            ("from helpers import *", "return RATE"),
            ("", "import helpers; return helpers.scale(1)"),
            ("", "from helpers import RATE; return RATE"),
            ("import derived", "return derived.SAME"),
        ],
    )
    def test_an_edit_on_disk_is_followed_without_a_reload(self, nb, project, cell, body):
        self.write(project)
        (project / "derived.py").write_text("import helpers\nSAME = helpers.RATE + 0\n")
        nb(f"{cell}\n@task\ndef T():\n    {body}")
        assert nb.value() == 2
        self.write(project, rate=5)
        assert nb.value() == 5
        nb.restart()
        nb(f"{cell}\n@task\ndef T():\n    {body}")
        assert nb.ran() == []

    def test_an_edit_to_what_is_not_reached_reruns_nothing(self, nb, project):
        self.write(project)
        nb("import helpers\n@task\ndef T(): return helpers.scale(1)")
        nb.ran()
        self.write(project, other=1)
        assert nb.ran() == []
        self.write(project, plus=1)
        assert nb.reason() == "scale() was edited"

    def test_a_reload_that_would_lose_a_setting_is_refused(self, nb, project):
        self.write(project)
        nb("import helpers, importlib\nhelpers.RATE = 7\n@task\ndef T(): return helpers.scale(1)")
        assert nb.value() == 7
        self.write(project, plus=1)
        with pytest.raises(nb("oryxnb.OryxError"), match=r'reload\(importlib.import_module\("helpers"\)\)'):
            nb.ran()
        nb("importlib.reload(helpers); helpers.RATE = 7")
        assert nb.value() == 8

    @pytest.mark.parametrize(
        ("package", "feat"),
        [
            ("from .feat import f", "from . import const\ndef f(k=const.A): return k"),
            ("from .feat import f", "from .const import A\ndef f(k=A): return k"),
            ("from .feat import *", "from lib import const\nB = const.A\ndef f(): return B"),
            ("from .const import A\nfrom .feat import f", "from . import A\ndef f(k=A): return k"),
            (
                "from .const import A\nfrom . import feat\nC = feat.B\ndef f(): return C",
                "import lib\nB = lib.A",
            ),
            (None, "import lib.const\ndef f(k=lib.const.A): return k"),
        ],
    )
    def test_an_edit_is_followed_round_a_package(self, nb, project, package, feat):
        (lib := project / "lib").mkdir()
        if package:
            (lib / "__init__.py").write_text(package)
        (lib / "feat.py").write_text(feat)
        (lib / "const.py").write_text("A = 2")
        nb(f"from {'lib' if package else 'lib.feat'} import f\n@task\ndef T(): return f()")
        for value in (2, 31, 400):
            (lib / "const.py").write_text(f"A = {value}")
            assert nb.value() == value
        (lib / "feat.py").write_text(f"{feat}\nB = 7\ndef f(): return B")
        assert nb.value() == 7

    def test_a_module_that_fails_on_anothers_edit_fails_until_it_is_mended(self, nb, project):
        self.write(project)
        (project / "derived.py").write_text("import helpers\nSHARE = 10 // helpers.RATE")
        nb("from derived import SHARE\n@task\ndef T(): return SHARE")
        assert nb.value() == 5
        self.write(project, rate=0)
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                nb.ran()
        self.write(project, rate=5)
        assert nb.value() == 2

    def test_a_broken_module_stops_only_the_tasks_that_use_it(self, nb, project):
        self.write(project)
        nb("import helpers\n@task\ndef T(): return helpers.RATE\n@task\ndef U(): return 1")
        (project / "helpers.py").write_text("RATE = (")
        assert nb.value("U") == 1
        with pytest.raises(SyntaxError):
            nb.ran()

    def test_tasks_in_a_module_follow_its_edits(self, nb, project):
        source = textwrap.dedent("""
            import oryxnb
            class T(oryxnb.tasks.TaskJson):
                def run(self): self.save({})
        """)
        (project / "steps.py").write_text(source.format(1))
        nb("import steps\nflow = Workflow(steps.T)\nflow.run()")
        (project / "steps.py").write_text(source.format(2))
        assert nb("flow.run(); flow.outputLoad()") == 2


class TestWhatARunDoesToGlobals:
    @pytest.mark.parametrize(
        ("cell", "line"),
        [
            ("log = []", "log.append(n)"),
            ("calls = {}", "calls[n] = calls.get(n, 0) + 1"),
            ("count = 0", "global count; count += 1"),
            ("count = 0", "global count; count += 1; n += count"),
            ("import numpy as np\nrng = np.random.default_rng(0)", "n += rng.random()"),
            ("import random\nrng = random.Random(0)", "n += rng.random()"),
            ("import itertools\nids = itertools.count()", "n += next(ids)"),
            ("memo = {}\ndef f(n):\n    if n not in memo: memo[n] = n\n    return memo[n]", "f(n)"),
            ("class Stats:\n    n = 0\n    def hit(self): self.n += 1\nstats = Stats()", "stats.hit()"),
            ("class Stats:\n    n = 0", "Stats.n += 1"),
            ("M = None\ndef m():\n    global M\n    if M is None: M = [1]\n    return M", "m()"),
            ("import numpy as np\nA = np.zeros(3 * 10**6)", "np.add(A, 1, out=A)"),
        ],
    )
    def test_finished_results_stay_complete_and_last_unless_they_changed_it(self, nb, cell, line):
        cells = f"""{cell}
@task
def Leaf(n):
    {line}
    return n
@oryxnb.requires_each(Leaf, n=range(6))
class T(tasks.TaskPickle):
    def run(self): self.save(self.inputLoad())
"""
        nb(cells)
        assert len(nb.ran()) == 7
        assert nb.ran() == []
        value = nb.value()
        nb.restart()
        nb(cells)
        ran = nb.ran()
        assert (ran == []) is ("log" in cell or "rng" in cell)
        assert "T()" not in ran
        assert nb.value() == value

    def test_the_user_may_clear_a_log(self, nb):
        nb("""
            log = []
            class T(tasks.TaskPickle):
                calls = []
                def run(self): log.append(1); self.calls.append(1); self.save(1)
        """)
        nb.ran()
        nb("log.append('mine'); T.calls.append('mine')")
        assert nb.ran() == []

    @pytest.mark.parametrize(
        ("cell", "line"),
        [
            ("import pandas as pd\nD = pd.read_csv('n.csv', chunksize=1)", "return len(list(D)) * @@"),
            ("import csv\nD = csv.DictReader(open('n.csv'))", "return len(list(D)) * @@"),
            ("D = open('n.csv'); next(D)", "return len(list(D)) * @@"),
            (
                "from matplotlib.figure import Figure\nD = Figure().gca()",
                "D.plot([1]); return len(D.lines) * @@",
            ),
        ],
    )
    def test_a_task_does_not_run_over_what_it_did_to_a_reader_or_a_picture(self, nb, cell, line):
        Path("n.csv").write_text("n\n1\n")
        nb(cell)
        nb("@task\ndef T(): " + line.replace("@@", "2"))
        assert (nb.value(), nb.ran()) == (2, [])
        nb("@task\ndef T(): " + line.replace("@@", "3"))
        with pytest.raises(OryxError, match="Run the cell that makes D"):
            nb.value()
        nb(cell)
        assert nb.value() == 3

    def test_a_generator_gives_a_task_the_same_numbers_each_time(self, nb):
        cells = "import random\nrng = random.Random(0)", "@task\ndef T(): return rng.random() + {}"
        nb(cells[0])
        nb(cells[1].format(0))
        first = nb.value()
        nb(cells[1].format(1))
        assert nb.value() == first + 1
        nb("Workflow(T).reset()")
        assert nb.value() == first + 1
        nb(cells[0])
        assert nb.value() == first + 1
        nb("rng = random.Random(1)")
        assert nb.reason() == "rng changed"

    @pytest.mark.parametrize(
        ("cell", "line"),
        [
            ("import pandas as pd\nD = pd.DataFrame({'a': [1]})", "D['a'] *= @@; return D.a[0]"),
            ("import numpy as np\nD = np.ones(1)", "D[0] *= @@; return D[0]"),
            ("D = {'a': 1}", "return D.pop('a') * @@"),
            ("D = [1]", "alias = D; alias *= @@; return len(D)"),
            (
                "import pandas as pd\nD = {'t': pd.DataFrame({'a': [1]})}",
                "D['t'].loc[0] *= @@; return D['t'].a[0]",
            ),
            ("import numpy as np\nD = {'t': np.ones(2_000_000)}", "x = D['t']; x *= @@; return x[0]"),
            ("import numpy as np\nD = np.ones(3)", "x = D; x *= @@; return x[0]"),
            ("import pandas as pd\nD = pd.Series([1])", "x = D; x *= @@; return x[0]"),
            ("D = iter([1])", "return sum(D) * @@"),
        ],
    )
    def test_an_edited_task_finds_what_its_earlier_version_changed_as_it_was(self, nb, cell, line):
        nb(cell)
        for number in (2, 3, 5, 2):
            nb(f"@task\ndef T(): {line.replace('@@', str(number))}")
            assert nb.value() == number

    @pytest.mark.parametrize(
        ("setup", "give", "take"),
        [
            (
                "from sklearn.preprocessing import StandardScaler\nS = StandardScaler()",
                "S.fit([[K]])",
                "S.mean_[0]",
            ),
            ("S = {}", "S['k'] = K", "S['k']"),
            ("S = None", "global S; S = K", "S"),
        ],
    )
    def test_a_value_handed_down_through_a_global(self, nb, setup, give, take):
        cells = (
            f"{setup}\n@task\ndef A(): {give}\n@task\ndef B(A): pass\n@task\ndef T(B): return {take} + PLUS"
        )
        nb(f"K, PLUS = 1, 0\n{cells}")
        assert nb.value() == 1
        nb("K = 2")
        assert nb.value() == 2
        nb("K = 1; PLUS = 10")
        assert nb.value() == 11
        nb.restart()
        nb(f"K, PLUS = 1, 20\n{cells}")
        assert nb.value() == 21
        assert nb.ran() == []

    @pytest.mark.parametrize("ballast", ["None", "[str(n) for n in range(200_000)]"], ids=["small", "costly"])
    @pytest.mark.parametrize("paired", [False, True], ids=["gathered", "paired"])
    def test_a_value_handed_down_by_a_later_task_of_a_fan_out(self, nb, ballast, paired):
        cells = f"""
class Box: pass
S = Box(); S.k, S.ballast = 0, {ballast}
def change(box): vars(box).update(k=K)
@task
def A(n):
    if n == 20: change(S)
@task
def between(A): pass
@task
def B(between, n): return {"S.k + PLUS if n == 20 else 0" if paired else 0}
@oryxnb.requires_each(B, n=range(30))
class T(tasks.TaskPickle):
    def run(self): self.save({"sum(self.inputLoad().values())" if paired else "S.k + PLUS"})
"""
        nb(f"K, PLUS = 1, 0\n{cells}")
        assert nb.value() == 1
        assert nb.ran() == []
        nb("K = 2")
        assert nb.value() == 2
        nb.restart()
        nb(f"K, PLUS = 2, 20\n{cells}")
        assert nb.value() == 22
        assert nb.ran() == []

    def test_a_value_handed_down_again_unchanged(self, nb):
        cells = "@task\ndef A(): global S; S = 1; return {}\n@task\ndef T(A): return S + {}"
        nb("S = 0")
        for returned in (0, 1):
            nb(cells.format(returned, 0))
            assert nb.value() == 1
        nb.restart()
        nb("S = 0\n" + cells.format(1, 10))
        assert nb.value() == 11

    def test_a_value_handed_down_by_a_task_whose_input_comes_out_the_same(self, nb):
        cells = "S = {{}}\n@task\ndef up(): return {}\n@task\ndef A(up): S['k'] = up\n"
        cells += "@task\ndef T(A): return S.get('k', 0) + {}"
        nb(cells.format(1, 0))
        assert nb.value() == 1
        nb.restart()
        nb(cells.format("2 - 1", 10))
        assert nb.value() == 11

    def test_an_edited_task_draws_what_a_restart_would(self, nb):
        nb("import numpy as np, random\nnp.random.seed(0); random.seed(0)")
        nb("@task\ndef T(): return np.random.rand() + random.random()")
        first = nb.value()
        nb("@task\ndef T(): return 0 + np.random.rand() + random.random()")
        assert nb.value() == first

    def test_the_classes_that_read_a_dict_of_arrays_share_one_copy(self, nb):
        nb("import numpy as np, tracemalloc\nD = {'array': np.ones(2_000_000)}")
        nb("".join(f"@task\ndef T{n}(): return len(D['array'])\n" for n in range(5)))
        nb("tracemalloc.start(); Workflow([T0, T1, T2, T3, T4]).run()")
        assert nb("peak = tracemalloc.get_traced_memory()[1]; tracemalloc.stop(); peak") < 2 * 16_000_000

    @pytest.mark.parametrize("edit", ["up", "first"])
    def test_two_tasks_that_fill_one_dict(self, nb, edit):
        cells = {
            "up": "@task\ndef up(): return 2",
            "first": "@task\ndef first(up): S['a'] = up; return 0",
            "second": "@task\ndef second(first): S['b'] = 1",
            "T": "@task\ndef T(second): return dict(S)",
        }
        nb("\n".join(["S = {'c': 0}", *cells.values()]))
        nb.ran()
        cells[edit] = cells[edit].replace("return", "return 0 +" if edit == "up" else "return 1 +")
        nb(cells[edit])
        assert (nb.ran() == ["up()"]) is (edit == "up")
        nb.restart()
        nb("\n".join(["S = {'c': 0}", *cells.values()]).replace("dict(S)", "sorted(S)"))
        assert nb.value() == ["a", "b", "c"]

    def test_an_earlier_of_two_writers_changes_what_it_writes(self, nb):
        nb("S = {}\n@task\ndef A(): S['a'] = K\n@task\ndef B(A): S['b'] = 0\n@task\ndef T(B): return dict(S)")
        for number in (1, 2, 1):
            nb(f"K = {number}")
            assert nb.value() == {"a": number, "b": 0}

    @pytest.mark.parametrize("restart", [False, True])
    def test_the_cell_that_starts_a_dict_counts_though_a_task_adds_to_it(self, nb, restart):
        for number in (1, 2):
            nb.restart() if restart else None
            nb(f"S = {{'cell': {number}}}\n@task\ndef A(): S['a'] = 0\n@task\ndef T(A): return dict(S)")
            assert nb.value() == {"cell": number, "a": 0}
            assert nb.ran() == []

    def test_tasks_that_add_to_a_list_do_not_add_again_after_an_early_cutoff(self, nb):
        nb("LOG = []\n@task\ndef up(): return K * 0\n@task\ndef A(up, n): LOG.append(n); return n")
        nb("@oryxnb.requires_each(A, n=range(5))\n@task\ndef T(A): return list(LOG)")
        for number in (1, 2):
            nb(f"K = {number}")
            assert nb.value() == [0, 1, 2, 3, 4]

    def test_drawing_on_a_global_figure(self, nb):
        nb("from matplotlib.figure import Figure\nax = Figure().subplots()\n@task\ndef T(): ax.plot([1])")
        assert (nb.ran(), nb.ran()) == (["T()"], [])

    @pytest.mark.parametrize("options", ["", "workers=2"])
    @pytest.mark.parametrize(
        "draw", ["np.random.rand()", "norm.rvs()", "next(KFold(shuffle=True).split(range(50)))[1].tolist()"]
    )
    def test_a_seed_given_in_a_cell_counts(self, nb, draw, options):
        nb("import numpy as np\nfrom scipy.stats import norm\nfrom sklearn.model_selection import KFold")
        nb(f"np.random.seed(1)\n@task\ndef T(): return {draw}")
        first = nb.value(options=options)
        assert nb(draw) == nb(f"np.random.seed(1); {draw}")  # the cells' own numbers are as they were
        assert first == nb.value("T, path='elsewhere'")
        nb("np.random.seed(2)")
        assert nb.value() != first
        nb("np.random.seed(1)")
        assert nb.ran() == []

    @pytest.mark.parametrize(
        "memo",
        [
            "import functools\n@functools.cache\ndef rate(): return read()",
            "memo = {}\ndef rate():\n    if 0 not in memo: memo[0] = read()\n    return memo[0]",
            "def rate(memo={}):\n    if 0 not in memo: memo[0] = read()\n    return memo[0]",
            "class C:\n    def __init__(self): self.r = None\n    def get(self):\n"
            "        if self.r is None: self.r = read()\n        return self.r\nc = C()\n"
            "def rate(): return c.get()",
            "class C:\n    seen = {}\ndef rate():\n    if 0 not in C.seen: C.seen[0] = read()\n"
            "    return C.seen[0]",
            "R = None\ndef rate():\n    global R\n    if R is None: R = read()\n    return R",
            "import functools\nclass C:\n    @functools.cached_property\n    def r(self): return read()\n"
            "c = C()\ndef rate(): return c.r",
        ],
    )
    def test_a_memo_hides_neither_a_file_nor_an_edit(self, nb, project, memo):
        nb(
            "from pathlib import Path\nPLUS = 0\n"
            f"def read(): return int(Path('rate').read_text()) + PLUS\n{memo}"
        )
        nb("@task\ndef A(): return rate()\n@task\ndef B(): return rate()\n@task\ndef T(A, B): return A, B")
        (project / "rate").write_text("1")
        assert nb.value() == (1, 1)
        assert nb.ran() == []
        (project / "rate").write_text("2")
        assert nb.value() == (2, 2)
        nb("PLUS = 10")
        assert nb.value() == (12, 12)
        assert nb.ran() == []


def test_looking_at_a_groupby_leaves_it_as_it_was(nb):
    nb("import pandas as pd\ndf = pd.DataFrame({'g': [1], 'y': [2]})\ngroups = df.groupby('g')")
    nb("@task\ndef T(): return list(groups.sum())\nWorkflow(T).status()\ndf['z'] = 3")
    assert nb("list(groups.sum())") == ["y", "z"]


def test_a_thread_may_be_reading_the_environment_as_a_run_ends(monkeypatch):
    monkeypatch.setenv("SHOP", "Oslo")
    begun = []

    @oryxnb.task
    def peek():
        begun.append(os.environ.__getitem__)

    oryxnb.run(peek())
    assert begun[0]("SHOP") == "Oslo"


def test_a_copy_of_the_environment_outlives_a_new_jupyter_server():
    source = "import os\n@task\ndef T(): return dict(os.environ)['RATE']\nprint(len(oryxnb.run(T()).ran))"
    launches = [("1", "10"), ("1", "11"), ("2", "11")]
    assert [script(source, RATE=rate, JPY_PARENT_PID=pid) for rate, pid in launches] == ["1", "0", "1"]


def test_an_added_parameter_is_not_blamed_on_an_input(nb):
    nb("@task\ndef raw(): return [1, 2]")
    nb("@task\ndef top(raw, lo=1): return raw[lo:]\noryxnb.runIt(top)")
    nb("@task\ndef top(raw, lo=1, hi=9): return raw[lo:hi]")
    assert nb("Workflow(top).why().reasons") == ["never run since it gained the parameter hi"]


@pytest.mark.parametrize("inputs", ["", "raw, "])
def test_an_edited_enum_is_named_as_the_reason(nb, inputs):
    nb("import enum\n@task\ndef raw(): return 1")
    cell = f"class How(enum.Enum):\n    BEST = 'max'\n@task\ndef pick({inputs}how=How.BEST): return how.value"
    nb(f"{cell}\noryxnb.runIt(pick)")
    nb(cell.replace("max", "min"))
    assert nb("Workflow(pick).why().reasons") == ["the value of How.BEST changed"]
