"""With the extension alone, a task's answer is Restart & Run All's."""

import decimal
import json
import os
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oryxnb.errors import NotCompleteError, OryxError

TASK = "import oryxnb\n@oryxnb.task\ndef T(): return {}"


@pytest.fixture
def nb(shell, monkeypatch, project):
    monkeypatch.setenv("JPY_SESSION_NAME", str(project / "nb.ipynb"))
    shell.first = "%load_ext oryxnb"
    return shell


def answer(nb):
    nb("got = %oryx load T", "last")
    return nb.names["got"]


def save(*ids, **sources):
    cells = [{"cell_type": "code", "id": str(id), "source": sources.get(id, "")} for id in ids]
    Path("nb.ipynb").write_text(json.dumps({"cells": cells}))
    os.utime("nb.ipynb", (time.time(), time.time()))


def test_an_edit_reaches_a_task_through_the_cells_between(nb):
    nb.run_all(["RATE = 2", "FACTOR = RATE * 10", TASK.format("FACTOR")])
    assert answer(nb) == 20
    nb("RATE = 3", "0")
    row = nb.value("oryxnb.Workflow(T).status()").iloc[0]
    assert (row.status, row.reason) == ("waiting", "the cell `FACTOR = RATE * 10` (In[3]) must run first")
    with pytest.raises(NotCompleteError):
        nb("oryxnb.Workflow(T).outputLoad()")
    assert "FACTOR = RATE * 10" in nb("got = %oryx load T", "last").notes[0]
    assert nb.names["got"] == 30


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_that_a_cell_read(nb, kind):
    write = lambda n: getattr(pd.DataFrame({"x": [n, None]}), f"to_{kind}")(f"a.{kind}")  # noqa: E731
    write(1)
    cells = [
        f"import pandas as pd\ndf = pd.read_{kind}('a.{kind}')",
        "df = df.dropna()",
        "df['y'] = df.x * 2",
    ]
    nb.run_all([*cells, TASK.format("df.y.tolist()")])
    assert answer(nb) == [2]
    write(5)
    assert answer(nb) == [10]
    nb(cells[0], "0")  # which leaves df without what the next two cells did to it
    assert answer(nb) == [10]


@pytest.mark.parametrize(
    "cell",
    [
        "def f(floor=FLOOR): return floor\n" + TASK.format("f()"),
        "import oryxnb\n@oryxnb.task\ndef T(floor=FLOOR): return floor",
    ],
)
def test_a_default(nb, cell):
    nb.run_all(["FLOOR = 1", cell])
    assert answer(nb) == 1
    nb("FLOOR = 2", "0")
    assert answer(nb) == 2


def test_a_cell_that_defines_a_task_and_runs_it_holds_nothing_up(nb):
    nb.run_all(["RATE = 1", TASK.format("RATE") + "\nprint(RATE)\noryxnb.Workflow(T).run()"])
    nb("RATE = 2", "0")
    assert answer(nb) == 2


def test_a_new_cell_that_binds_the_name_is_no_edit(nb):
    nb.run_all(["x = 1", "y = x + 1", "x = 10", TASK.format("x, y")])
    assert answer(nb) == (10, 2)
    nb("x = 2", "0")
    nb("x = 10", "2")
    assert answer(nb) == (10, 3)


@pytest.mark.parametrize(
    ("effect", "reason"), [("work()", "takes 2"), ("open('out.txt', 'w').close()", "writes out.txt")]
)
def test_a_slow_cell_or_one_with_an_effect_is_not_run_unasked(nb, effect, reason):
    nb.run_all(["x = 1", f"y = [x]; {effect}", TASK.format("y")])
    kept = nb.names["y"]
    nb("x = 2", "0")
    with pytest.raises(OryxError, match=rf"`y = \[x\].*x changed in the cell `x = 2`.*{reason}"):
        answer(nb)
    assert nb.names["y"] is kept
    nb(f"y = [x]; {effect}", "1")
    assert answer(nb) == [2]


def test_a_slow_cell_whose_result_is_stored_is_restored(shell):
    shell.run_all(["x = 1", "work(); y = [x]", TASK.format("y")])
    shell("x = 2", "0")
    shell("work(); y = [x]", "1")
    shell("x = 1", "0")
    assert not shell("got = %oryx load T").worked
    assert shell.names["got"] == [1]


def test_a_slow_value_outlives_the_rerun_of_a_cell_that_had_its_name(nb):
    nb.run_all(["a = 1", "m = None; b = a + 1", "work(); m = [7]", TASK.format("b, m")])
    nb("a = 2", "0")
    assert answer(nb) == (3, [7])


def test_a_change_through_a_second_name(nb):
    nb.run_all(["n = 1", "a = []", "b = a", "a.append(n)", TASK.format("b")])
    nb("n = 2", "0")
    assert answer(nb) == [2]


def test_a_rerun_cell_draws_the_numbers_that_it_would(nb):
    cells = [
        "import random; random.seed(0); n = 1",
        "skip = random.random()",
        "k = 1",
        "y = k + random.random()",
    ]
    nb.run_all([*cells, "later = random.random()", TASK.format("y")])
    first, state = answer(nb), nb.value("random.getstate()")
    nb("k = 2", "2")
    assert answer(nb) == pytest.approx(first + 1)
    assert nb.value("random.getstate()") == state


def test_a_cell_run_over_its_own_result_is_marked_and_left(nb):
    nb.run_all(["x = 1", "x = x * 2", TASK.format("x")])
    nb("x = x * 2", "1")
    for _ in range(2):
        with pytest.warns(UserWarning, match="ran again over its own result, in x"):
            assert answer(nb) == 4


def test_moved_and_deleted_cells(nb):
    nb.run_all(["x = 1", "y = x", "x = 5", TASK.format("y")])
    assert answer(nb) == 1
    save(0, 2, 1, 3, "last")
    assert answer(nb) == 5
    save(0, 1, 3, "last")
    assert answer(nb) == 1


@pytest.mark.parametrize(
    ("cells", "edits", "result"),
    [
        (["k = 1", "sub = [k, 5]", "n = sum(sub)", "sub = [99]"], [(0, "k = 2"), (2, "n = min(sub)")], 2),
        (["n = 1000; rate = 2", "n = 10"], [(0, "n = 1000; rate = 3")], 10),
        (["k = 1000", "k = 5", "n = k * 2"], [(1, "# k = 5"), (1, "k = 5")], 10),
    ],
)
def test_a_cell_that_runs_again_stays_where_it_was_saved(nb, cells, edits, result):
    nb.run_all([*cells, TASK.format("n")])
    save(*range(len(cells) + 1))
    for at, source in edits:
        answer(nb)
        nb(source, str(at))
    assert answer(nb) == result


@pytest.mark.parametrize("edit", [lambda nb: save(1, "last"), lambda nb: nb("y = 1", "0")])
def test_a_name_that_no_cell_makes_any_more_is_pointed_out(nb, edit):
    nb.run_all(["x = 1", TASK.format("x")])
    save(0, 1, "last")
    answer(nb)
    edit(nb)
    with pytest.warns(UserWarning, match="A task reads x, which no cell makes any more"):
        answer(nb)


BOX = "class Box:\n    def __init__(self, held): self.held = held\na = [1]; b = Box([]); c = Box(a)"


@pytest.mark.parametrize(
    ("cells", "edit", "value"),
    [
        (["a = [1]", "b = a[:]", "b.append(2)"], "b = a", "a"),
        (["a = [1]", "b = a", "b.append(2)"], "b = a[:]", "a"),
        (["a = [1]; b = a", "pass", "b.append(2); n = sum(a)"], "a = [1]", "n"),
        ([BOX, "pass", "c.held.append(2)"], "b = Box(a)", "b.held"),
        (["a = []; d = {'a': a}", "k = 0", "for i in range(k): a.append(i)"], "k = 2", "d"),
        (["import numpy as np; a = np.ones(3); b = a[::-1]", "k = 1", "b[0] = k"], "k = 2", "list(a)"),
        (["a = [1]; k = 0", "a.append(2)"], "if k: a = [3]", "a"),
        (["a = [1]; k = 1", "a.append(2)", "if k: a = [3]"], "k = 0", "a"),
        (["a = [1]; d = [a]", "k = 1", "a[0] = k; a = None"], "k = 2", "d"),
    ],
)
def test_a_change_in_place_reaches_the_names_that_now_share_the_object(nb, cells, edit, value):
    nb.run_all([*cells, TASK.format(value)])
    save(*range(len(cells) + 1), "last")
    answer(nb)
    nb(edit, "1")
    with warnings.catch_warnings(record=True, action="always") as said:
        got = answer(nb)
    plain = {}
    exec("\n".join([cells[0], edit, *cells[2:]]), plain)
    assert got == eval(value, plain)
    assert not said


def test_a_change_in_place_reaches_a_name_that_holds_an_equal_object_of_an_earlier_run(nb):
    nb.run_all(["a = [1]", "d = {'a': a}", "pass", TASK.format("d")])
    save(0, 1, 2, 3, "last")
    nb("a = [1]", "0")
    nb("a.append(2)", "2")
    assert answer(nb) == {"a": [1, 2]}


def test_a_function_reads_the_name_that_its_result_is_then_bound_to(nb):
    nb.run_all(["rows = [1, 0]", "def cleaned(): return list(filter(None, rows))", "rows = cleaned()"])
    nb("n = sum(rows)", "3")
    nb(TASK.format("n"), "4")
    nb("rows = [5, 0]", "0")
    assert answer(nb) == 5


def test_a_cell_whose_place_is_in_doubt_is_named_until_the_next_save(nb):
    nb.run_all(["rows = [1, None]", "n = len(rows)", TASK.format("n")])
    save(0, 1, 2)
    nb("rows.remove(None)", "new")
    assert "depend on where the cell `rows.remove(None)`" in nb("got = %oryx load T", "last").notes[0]
    save(0, "new", 1, 2, "last")
    assert "depend on where" not in str(nb("got = %oryx load T", "last").notes)
    assert nb.names["got"] == 1


def test_an_edited_cell_that_failed_does_not_pass_on_its_old_value(nb):
    nb.run_all(["big = [1, 2]", "n = len(big)\ndel big", TASK.format("n")])
    assert answer(nb) == 2
    assert nb.run("n = sum(big)\ndel big", "1").error
    assert answer(nb) == 3
    for _ in range(2):
        assert nb.run("n = 1 / 0", "1").error
        with pytest.raises(OryxError, match="raised ZeroDivisionError"):
            answer(nb)


def test_a_setter_that_changes_its_argument_leaves_its_library_alone(nb):
    cells = ["import operator\nd = {0: 0, 1: 1}", "operator.setitem(d, 2, 2)", "k = 0", "del d[k]"]
    nb.run_all([*cells, TASK.format("sorted(d)")])
    assert answer(nb) == [1, 2]
    nb("k = 1", "2")
    assert answer(nb) == [0, 2]


def test_without_ids_only_files_make_a_cell_stale(nb):
    Path("a.txt").write_text("1")
    nb.restart()
    for cell in ["x = 1", "y = x + int(open('a.txt').read())", "y += 1", "y += 1", TASK.format("y")]:
        nb(cell)
    assert answer(nb) == 4
    Path("a.txt").write_text("11")
    assert answer(nb) == 14


def test_a_cell_task_takes_options_and_may_end_in_a_statement(nb):
    nb.restart()
    nb("%%oryx task T --max-age 1d --retries 2\nx = 1\ny = x + 1")
    assert (answer(nb), nb.value("T.retries, T.max_age")) == (2, (2, "1d"))
    nb("%%oryx task T\nfor i in range(2):\n    print(i)")
    assert answer(nb) is None


def test_a_cell_tasks_prints_and_plots_come_back(kernel):
    kernel.run("%load_ext oryxnb\nimport matplotlib.pyplot as plt")
    kernel.run("%%oryx task T\nprint('fitted')\nplt.plot([1])\nplt.show()\nplt.plot([2])\nx = 1")
    for _ in range(2):
        reply = kernel.run("x = %oryx load T")
        assert (reply.text, sum("image/png" in each for each in reply.displays)) == ("fitted\n", 2)
    assert kernel.value("len(__import__('oryxnb').Workflow(T).history(T))") == 1


BIG = "import numpy as np, pandas as pd\n"


@pytest.mark.parametrize(
    ("make", "change", "read"),
    [
        ("v = np.zeros(1_000_000)", "def put(a): a[7] = k\ndone = put(v)", "int(v[7])"),
        ("v = np.zeros(1_000_000)", "v[7] = k", "int(v[7])"),
        ("v = np.zeros(1_000_000); w = v[1:]", "w[6] = k", "int(v[7])"),
        (
            "v = pd.DataFrame(np.zeros((9, 99)))",
            "def put(a): a.iloc[7, 7] = k\ndone = put(v)",
            "int(v[7][7])",
        ),
        ("w = pd.Series(np.zeros(400_000)); v = w.to_numpy()", "w[7] = k", "int(v[7])"),
        ("v = [0] * 10_000", "done = v.__setitem__(7, k)", "v[7]"),
        ("v = [{'n': [0]} for _ in range(10_000)]; w = v[7]['n']", "w[0] = k", "v[7]['n'][0]"),
        (
            "from sklearn.tree import DecisionTreeRegressor\nv = DecisionTreeRegressor().fit([[0]], [0])",
            "depth = v.fit([[0]], [k]).get_depth()",
            "int(v.predict([[0]])[0])",
        ),
    ],
)
def test_a_small_change_to_a_large_value(nb, make, change, read):
    nb.run_all([BIG + make, "k = 1", change, f"y = {read}", TASK.format("y")])
    nb("k = 2", "1")
    assert answer(nb) == 2
    nb("k = 3", "1")
    nb(change, "2")
    with warnings.catch_warnings(action="ignore"):  # that it ran over its own result
        assert answer(nb) == 3


def test_a_large_value_made_again_from_what_no_cell_shows(nb, monkeypatch):
    cell = BIG + "import os\nv = np.zeros(1_000_000); v[7] = int(os.environ['N'])"
    monkeypatch.setenv("N", "1")
    nb.run_all([cell, "y = int(v[7])", TASK.format("y")])
    monkeypatch.setenv("N", "2")
    nb(cell, "0")
    assert answer(nb) == 2


def test_only_reading_a_large_value_makes_nothing_stale(nb):
    cells = [BIG + "v = np.zeros(1_000_000)", "a = v.sum()", "work(); y = int(v[7])", TASK.format("y")]
    nb.run_all(cells)
    nb("a = v.max()", "1")
    nb(cells[0], "0")
    assert answer(nb) == 0


@pytest.mark.parametrize("cell", ["y = fit('y ~ f(x)')", "y = fit(formula)", "y = fit_it()"])
def test_a_helper_that_a_formula_names(nb, cell):
    start = "formula = 'y ~ f(x)'\ndef fit(text): return eval(text[4:], globals(), {'x': 1})"
    nb.run_all([start + "\ndef fit_it(): return fit('y ~ f(x)')", "f = lambda x: x", cell, TASK.format("y")])
    nb("f = lambda x: x + 1", "1")
    assert answer(nb) == 2


TAKES_X = "import oryxnb\n@oryxnb.task\ndef T(x=0): return x"


@pytest.mark.parametrize(
    ("made", "run"),
    [
        ("flow = oryxnb.Workflow(T, {'x': FACTOR})", "flow.run(); got = flow.outputLoad()"),
        ("flow = oryxnb.Workflow(T, {'x': FACTOR})", "got = %oryx load flow"),
        ("t = T(x=FACTOR)", "got = %oryx load t"),
        ("flows = [oryxnb.Workflow(T, {'x': FACTOR})]", "flows[0].run(); got = flows[0].outputLoad()"),
        ("flow = oryxnb.Workflow(T, {'x': FACTOR})", "got = (\n  flow\n  .run()\n) and flow.outputLoad()"),
        (
            "flows = [oryxnb.Workflow(T, {'x': FACTOR})]",
            "[got] = [f.run() and f.outputLoad() for f in flows]",
        ),
        ("flows = [oryxnb.Workflow(T, {'x': FACTOR})]", "for f in flows: f.run(); got = f.outputLoad()"),
        ("def go(): return oryxnb.runLoad(T, {'x': FACTOR})", "got = go()"),
        ("pass", "p = {'x': FACTOR}\nflow = oryxnb.Workflow(T, p)\nflow.run()\ngot = flow.outputLoad()"),
    ],
)
def test_a_workflow_made_from_a_stale_value(nb, made, run):
    nb.run_all(["RATE = 2", "FACTOR = RATE * 10", TAKES_X, made, run])
    nb("RATE = 3", "0")
    with pytest.raises(OryxError, match=r"out-of-date \w+\. The cell `.*` \(In\[\d\]\) has now made it"):
        nb(run, "4")
    nb(run, "4")
    assert nb.names["got"] == 30


def test_a_stale_workflow_loads_nothing_and_holds_up_no_other(nb):
    flows = ["a = oryxnb.Workflow(T, {'x': N}); a.run()", "b = oryxnb.Workflow(T, {'x': 7})"]
    nb.run_all(["N = 1", TAKES_X, *flows])
    nb("N = 2", "0")
    with pytest.raises(NotCompleteError):
        nb("a.outputLoad()", "4")
    with pytest.raises(OryxError, match=r"`a = oryxnb.*N changed.*it runs or shows tasks"):
        nb("a.run()", "4")
    nb("print(a)\nb.run()\ngot = %oryx load b", "4")
    assert nb.names["got"] == 7


@pytest.mark.parametrize("use", ["max(flow.outputLoad(), other)", "flow.outputLoad() + other * 0"])
def test_a_stale_value_beside_a_call_does_not_hold_it_up(nb, use):
    nb.run_all(["N = 1", "other = N * 2", TAKES_X, "flow = oryxnb.Workflow(T, {'x': 7}); flow.run()"])
    nb("N = 2", "0")
    nb(f"got = {use}", "4")
    assert nb.names["got"] == 7


def test_a_workflow_made_beside_its_task_follows_a_default(nb):
    nb.run_all(["N = 1", TAKES_X.replace("x=0", "x=N") + "\nflow = oryxnb.Workflow(T)"])
    nb("N = 2", "0")
    nb("flow.run(); got = flow.outputLoad()", "2")
    assert nb.names["got"] == 2


def test_without_ids_running_the_cell_that_an_error_names_is_enough(nb):
    Path("a.txt").write_text("1")
    nb.restart()
    cells = ["work(); x = int(open('a.txt').read())", "work(); y = x + 1", "z = y * 2", TASK.format("z")]
    for cell in cells:
        nb(cell)
    Path("a.txt").write_text("11")
    for cell in cells[:2]:
        with pytest.raises(OryxError, match=re.escape(f"The cell `{cell[:20]}")):
            nb("%oryx load T")
        nb(cell)
    assert answer(nb) == 24


EDITS = {
    "a branch is now taken": (["on = 0", "d = [1, 2]", "if on: d = d[:1]"], "on = 1", "d"),
    "a branch is now skipped": (["on = 1", "n = 1000", "if on: n = 10"], "on = 0", "n"),
    "and a cell read its value": (["on = 1", "m = 1000", "if on: m = 10", "n = m * 2"], "on = 0", "n"),
    "and a later cell took its name": (
        ["on = 1", "m = 9", "if on: m = 10", "n = m * 2", "m = 0"],
        "on = 0",
        "n, m",
    ),
    "a value passes a skipped branch": (["k = 1", "n = k", "if 0: n = 10"], "k = 2", "n"),
    "a loop finds nothing": (["k = 1", "n = None", "for c in [1, 2]:\n    if c > k: n = c"], "k = 9", "n"),
    "a try fails": (["t = '1'", "n = 0", "try: n = int(t)\nexcept ValueError: pass"], "t = 'x'", "n"),
    "a variable": (["os.environ['STAGE'] = 'a'", "n = os.getenv('STAGE')"], "os.environ['STAGE'] = 'b'", "n"),
    "a variable by magic": (["%env STAGE=a", "n = os.environ['STAGE']"], "%env STAGE=b", "n"),
    "a variable that was not set": (["pass", "n = os.getenv('STAGE')"], "os.environ['STAGE'] = 'b'", "n"),
    "a default for a variable": (
        ["k = 'a'", "os.environ.setdefault('STAGE', k)", "n = os.getenv('STAGE')"],
        "k = 'b'",
        "n",
    ),
    "a variable that is set twice": (
        ["k = 1", "%env STAGE=a", "n = os.getenv('STAGE') * k", "%env STAGE=b"],
        "k = 2",
        "n, os.getenv('STAGE')",
    ),
    "the folder": (["k = 'a'", "os.chdir(k)", "n = open('n').read()", "os.chdir('..')"], "k = 'b'", "n"),
    "a later folder": (["k = 1", "n = open('a/n').read() * k", "os.chdir('b')"], "k = 2", "n, os.getcwd()"),
    "a variable chooses a branch": (
        ["%env STAGE=a", "n = 1", "if os.getenv('STAGE') == 'a': n = 2"],
        "%env STAGE=b",
        "n",
    ),
    "a later setting": (
        ["k = 1", "n = decimal.Decimal(k) / 3", "decimal.getcontext().prec = 2"],
        "k = 2",
        "n, decimal.Decimal(1) / 7",
    ),
    "a local module": (["conf.N = 2", "n = conf.N * 2"], "conf.N = 3", "n"),
    "a module that is set twice": (
        ["k = 1", "conf.N = 2", "n = conf.N * k", "conf.N = 5"],
        "k = 2",
        "n, conf.N",
    ),
    "a module that is set below": (["k = 1", "n = conf.get() * k", "conf.N = 5"], "k = 2", "n, conf.N"),
    "a module that is added to": (["k = 1", "conf.N += k", "n = conf.N"], "k = 2", "n"),
    "a module's own setter": (["conf.choose(2)", "n = conf.get()"], "conf.choose(3)", "n"),
    "a setter beside its import": (
        ["import uses\nuses.conf.choose(2)", "n = uses.get()"],
        "import uses\nuses.conf.choose(3)",
        "n",
    ),
    "a module's dict": (["conf.put(2)", "n = conf.D['a']"], "conf.put(3)", "n"),
    "a module through another": (["conf.N = 2", "import uses", "n = uses.get()"], "conf.N = 3", "n"),
    "a task reads a module": (["k = 2", "conf.N = k"], "k = 3", "conf.N"),
    "a task calls a module": (["k = 2", "conf.choose(k)"], "k = 3", "conf.get()"),
    "a task reads a variable": (["k = 'a'", "os.environ['STAGE'] = k"], "k = 'b'", "os.getenv('STAGE')"),
    "a task reads what is set twice": (["k = 2", "conf.N = k", "conf.N *= 5"], "k = 3", "conf.N"),
    "a task reads a setting": (["k = 2", "decimal.getcontext().prec = k"], "k = 3", "decimal.Decimal(1) / 3"),
    "a display option": (
        ["pd.set_option('display.precision', 2)", "n = pd.Series([1 / 3]).to_string()"],
        "pd.set_option('display.precision', 4)",
        "n",
    ),
    "a print option": (
        ["k = 2", "np.set_printoptions(precision=k)", "n = str(np.ones(1) / 3)"],
        "k = 4",
        "n",
    ),
    "an equal value that shares nothing": (
        ["k = 0", "n = [2]; o = [n]", "if k: n = [2]", "o[0].append(1)"],
        "k = 1",
        "n",
    ),
    "a copy in place of a second name": (
        ["k = 0", "n = [2]", "o = list(n) if k else n", "o.append(1)"],
        "k = 1",
        "n, o",
    ),
    "a library": (
        ["decimal.getcontext().prec = 3", "n = decimal.Decimal(1) / 3"],
        "decimal.getcontext().prec = 5",
        "n",
    ),
}


@pytest.fixture
def surroundings(nb, project, monkeypatch):
    """Gives a function that puts back what a restart would."""
    for name in "ab":
        Path(name).mkdir()
        Path(name, "n").write_text(name)
    Path("conf.py").write_text(
        "N, L, D = 1, [0], {}\ndef get(): return N\ndef put(v): D['a'] = v\n"
        "def choose(v):\n    global N\n    N = v"
    )
    Path("uses.py").write_text("import conf\ndef get(): return conf.N")

    def clear():
        os.chdir(project)
        os.environ.pop("STAGE", None)
        decimal.getcontext().prec = 28
        pd.reset_option("display.precision")
        np.set_printoptions(precision=8)
        for name in ("conf", "uses"):
            sys.modules.pop(name, None)

    with decimal.localcontext():
        yield clear
    clear()


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "case, by_hand",
    [
        *((case, [1]) for case in EDITS),
        ("a branch is now skipped", [1, 3]),
        ("and a cell read its value", [1, 3, 4]),
    ],
)
def test_an_edit_and_its_undoing(nb, surroundings, case, is_saved, by_hand):
    cells, edit, result = EDITS[case]
    versions = [
        ["import os, conf, decimal, numpy as np, pandas as pd", first, *cells[1:], TASK.format(result)]
        for first in (cells[0], edit)
    ]
    if is_saved:
        save(*range(len(versions[0])), "last")
    nb.run_all(versions[0])
    turns = [1] if cells[0] == "pass" else [1, 0, 1]
    got = [answer(nb)]
    for turn in turns:
        for at in by_hand:
            nb(versions[turn][at], str(at))
        with warnings.catch_warnings(action="error", category=UserWarning):
            got.append(answer(nb))
    nb.first, plain = "", []
    for version in versions:
        surroundings()
        nb.run_all(version)
        plain.append(nb.value("T.function()"))
    assert plain[0] != plain[1]
    assert got == [plain[turn] for turn in [0, *turns]]


def test_a_task_that_draws_follows_the_cell_that_set_the_style(nb, project):
    import matplotlib

    style = project / "own.mplstyle"
    style.write_text("lines.linewidth: 3")
    with matplotlib.rc_context():
        nb.run_all(
            [
                "import matplotlib.style, oryxnb\nfrom matplotlib.lines import Line2D",
                "matplotlib.style.use('own.mplstyle')",
                "@oryxnb.task\ndef T(): return Line2D([], []).get_linewidth()",
            ]
        )
        assert answer(nb) == 3
        style.write_text("lines.linewidth: 12")
        assert answer(nb) == 12
        style.write_text("font.size: 12")
        assert answer(nb) == matplotlib.rcParamsDefault["lines.linewidth"]


def test_a_cell_that_is_commented_out_gives_its_name_back(nb):
    nb.run_all(["d = [1, 2]", "d = d[:1]", TASK.format("d")])
    nb("# d = d[:1]", "1")
    nb("flow = oryxnb.Workflow(T); flow.run(); got = flow.outputLoad()", "last")
    assert nb.names["got"] == [1, 2]


def test_running_slow_cells_again_as_they_are_holds_nothing_up(nb, surroundings):
    cells = [
        "import os, conf; k = 0",
        "os.environ.setdefault('STAGE', 'a'); conf.N = 2\nif os.path.isdir('a'): os.chdir('a')",
        "work()\nfor i in range(2): k = 5\nn = os.getenv('STAGE') * conf.N + open('n').read()",
        TASK.format("k, n"),
    ]
    nb.run_all(cells)
    for at in (2, 1, 1):
        nb(cells[at], str(at))
        with warnings.catch_warnings(action="error", category=UserWarning):
            assert answer(nb) == (5, "aaa")


def test_a_table_in_duckdbs_own_connection(nb):
    pytest.importorskip("duckdb")
    make, read = (
        "duckdb.sql('create or replace table t as select {} a')",
        "n = duckdb.sql('from t').fetchall()",
    )
    nb.run_all(["import duckdb", make.format(1), "duckdb.sql('select 1')", read, TASK.format("n")])
    try:
        nb("duckdb.sql('select 2')", "2")
        assert answer(nb) == [(1,)]
        nb(make.format(2), "1")
        with pytest.raises(OryxError, match="the state of duckdb changed"):
            answer(nb)
        nb("duckdb.sql('select 2')", "2")
        nb(read, "3")
        assert answer(nb) == [(2,)]
    finally:
        nb("duckdb.sql('drop table t')")


@pytest.mark.parametrize(
    "cells",
    [
        ["import m", "X = m.f()", TASK.format("X")],
        ["import m\nX = m.f()", TASK.format("X")],
        ["from m import f as g", "X = [g]", TASK.format("X[0]()")],
        ["from m import RATE", "X = RATE + 0", TASK.format("X")],
        ["from m import RATE\nX = RATE + 0", TASK.format("X")],
        ["from m import Model", "X = Model()", TASK.format("X.n")],
        ["from m import Model", "class Own(Model): pass", TASK.format("Own().n")],
        ["from m import f", "import oryxnb\n@oryxnb.task\ndef T(g=f): return g()"],
    ],
)
def test_an_edit_to_a_module_reaches_a_task_through_the_cells_that_used_it(nb, project, monkeypatch, cells):
    monkeypatch.syspath_prepend(project)
    monkeypatch.setitem(sys.modules, "m", None)  # so that it is forgotten afterwards
    del sys.modules["m"]
    module = "RATE = {0}\ndef f(): return {0}\nclass Model:\n    def __init__(self): self.n = {0}\n"
    Path("m.py").write_text(module.format(1))
    nb.run_all(cells)
    assert answer(nb) == 1
    Path("m.py").write_text(module.format(1) + "def other(): pass")
    assert nb.value("oryxnb.Workflow(T).complete()")
    Path("m.py").write_text(module.format(22))
    assert answer(nb) == 22


WRITE = "open('o/f.txt', 'w').write(str(k))"


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    "write, read, result",
    [
        (WRITE, "n = open('o/f.txt').read()", "n"),
        (WRITE, "pass", "open('o/f.txt').read()"),
        (WRITE, "name = 'f'", "open(f'o/{name}.txt').read()"),
        ("open(f'o/{k}', 'w').close()", "n = max(os.listdir('o'))", "n"),
        ("open(f'o/{k}.txt', 'w').close()", "n = max(glob.glob('o/*.txt'))[2]", "n"),
        ("pd.DataFrame({'a': [str(k)]}).to_parquet('o/p')", "n = pd.read_parquet('o/p').a[0]", "n"),
        (
            "pd.DataFrame({'a': [str(k)]}).to_sql('t', c := sqlite3.connect('o/d.db'), if_exists='replace')\n"
            "c.close()",
            "n = (d := sqlite3.connect('o/d.db')).execute('select a from t').fetchone()[0]; d.close()",
            "n",
        ),
    ],
)
def test_a_file_that_a_stale_cell_wrote_holds_up_its_readers(nb, write, read, result, has_run):
    os.mkdir("o")
    nb.run_all(["import os, glob, sqlite3, pandas as pd", "k = 1", write, read, TASK.format(result)])
    assert not has_run or answer(nb) == "1"
    nb("k = 2", "1")
    with pytest.raises(OryxError, match=r"In\[4\]\) is out of date: k changed"):
        answer(nb)
    nb(write, "2")
    if "sqlite3" in read:
        nb(read, "3")
    assert answer(nb) == "2"


def test_a_stale_cell_that_writes_another_file_holds_nothing_up(nb):
    Path("in.txt").write_text("a")
    nb.run_all(["k = 1", "open('out.txt', 'w').write(str(k))", TASK.format("open('in.txt').read()")])
    nb("k = 2", "0")
    assert answer(nb) == "a"


def test_a_file_that_two_cells_write(nb):
    write, read = "open('f', 'w').write('{}')", "n = open('f').read() * k"
    nb.run_all(["k = 1", write.format("a"), read, write.format("b"), TASK.format("n")])
    assert answer(nb) == "a"
    nb("k = 2", "0")
    with pytest.raises(OryxError, match=r"write\('a'\).* must run before it"):
        answer(nb)
    nb(write.format("a"), "1")
    assert answer(nb) == "aa"


def test_a_cell_is_not_run_over_a_change_to_a_module_that_cant_be_undone(nb, surroundings):
    Path("conf.py").write_text("class C: v = 1")
    cells = ["import conf", "k = 1", "n = conf.C.v * k", "conf.C.v += 1", TASK.format("n")]
    nb.run_all(cells)
    nb("k = 2", "1")
    with pytest.raises(OryxError, match=r"conf.C.v \+= 1.*below it, has changed the state of conf"):
        answer(nb)
    nb(cells[2], "2")
    with pytest.warns(UserWarning, match="it used the state of conf as"):
        answer(nb)


@pytest.mark.parametrize("setter", ["conf.N += k", "if k: conf.N = 5"])
def test_a_cell_that_runs_over_what_it_left_in_a_module_is_marked(nb, surroundings, setter):
    nb.run_all(["import conf", "k = 1", setter, TASK.format("conf.N")])
    nb("k = 0", "1")
    nb(setter, "2")
    with pytest.warns(UserWarning, match="over its own result, in conf.N"):
        answer(nb)


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("edit", ["xs = xs[1:]", "xs.pop()"])
def test_an_edit_that_makes_a_cell_change_a_name_reaches_the_cells_below(nb, edit, is_saved):
    if is_saved:
        save(*range(5))
    nb.run_all(["xs = [1, 2]", f"# {edit}", "n = len(xs)", TASK.format("n"), "pass"])
    assert answer(nb) == 2
    nb(edit, "1")
    assert answer(nb) == 1
    nb("pass", "4")
    nb("xs = [7]", "4")  # and none above it
    assert answer(nb) == 1


def test_such_an_edit_above_a_cell_that_changes_the_name_too(nb):
    save(*range(4))
    nb.run_all(["xs = [1, 2]", "pass", "xs.append(sum(xs))", TASK.format("xs")])
    nb("xs = xs[1:]", "1")
    assert answer(nb) == [2, 2]


@pytest.mark.parametrize(
    "cells",
    [
        ["pass", "n = eval('k_a * 1')"],
        ["pass", "n = int('{k_a}'.format(**locals()))"],
        ["def get(end): return globals()[f'k_{end}']", "n = get('a')"],
        ["@functools.cache\ndef f(): return k_a", "n = f()"],
        ["def g(): return k_a\n@functools.cache\ndef f(): return g()", "n = f()"],
    ],
)
def test_a_value_reached_by_its_spelling_or_through_a_memo(nb, cells):
    nb.run_all(["import functools", "k_a = 1", *cells, TASK.format("n")])
    assert answer(nb) == 1
    nb("k_a = 2", "1")
    assert answer(nb) == 2


@pytest.mark.parametrize(
    "above, query",
    [
        ("rule = 'a > @low'", "n = len(df.query(rule))"),
        ("rules = {'k': 'a > @low'}", "n = sum([len(df.query(each)) for each in rules.values()])"),
        ("rule = 'a > @low'\ndef count(): return len(df.query(rule))", "n = count()"),
        ("def count(rule): return len(df.query(rule))", "rule = 'a > @low'\nn = count(rule)"),
        ("pass", "n = low = len(df.query('a > @low'))"),
    ],
)
def test_a_value_that_only_a_query_names(nb, above, query):
    frame = "import pandas as pd\ndf = pd.DataFrame({'a': [1, 2, 3, 4]})"
    nb.run_all([frame, "low = 1", above, query, TASK.format("n")])
    assert answer(nb) == 3
    nb("low = 2", "1")
    assert answer(nb) == 2


def test_a_query_does_not_read_from_above_what_its_own_cell_made(nb):
    query = "low = 0\nn = len(pd.DataFrame({'a': [1, 2]}).query(rule))"
    nb.run_all(["import pandas as pd\nrule = 'a > @low'", "low = 1", query, TASK.format("n")])
    assert answer(nb) == 2
    nb("low = 2", "1")
    nb(query, "2")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert answer(nb) == 2


def test_a_memo_is_emptied_for_its_file_and_kept_otherwise(nb):
    Path("f").write_text("a")
    memo = "import functools\n@functools.cache\ndef f(): return open('f').read()"
    nb.run_all(["k = 1", memo, "n = f() * k", TASK.format("n")])
    Path("f").write_text("bb")
    assert answer(nb) == "bb"
    nb("k = 2", "0")
    assert (answer(nb), nb.value("f.cache_info().hits")) == ("bbbb", 1)


@pytest.mark.filterwarnings("ignore:registration of accessor", "ignore:Restart & Run All may")
@pytest.mark.parametrize(
    "define, use",
    [
        ("@f.register\ndef _(x: int): return {}", "n = f(0)"),
        (
            "@pd.api.extensions.register_series_accessor('mine')\n"
            "class Mine:\n    def __init__(self, series): self.n = {}",
            "n = pd.Series([0]).mine.n",
        ),
    ],
)
def test_a_definition_that_a_decorator_registers(nb, monkeypatch, define, use):
    monkeypatch.setattr(pd.Series, "mine", None, raising=False)
    monkeypatch.setattr(pd.Series, "_accessors", set(pd.Series._accessors))
    first = "import functools, pandas as pd\n@functools.singledispatch\ndef f(x): return 0"
    nb.run_all([first, define.format(1), use, TASK.format("n")])
    assert answer(nb) == 1
    nb(define.format(2), "1")
    assert answer(nb) == 2


@pytest.mark.filterwarnings("ignore:Restart & Run All may")
@pytest.mark.parametrize(
    "connect, write",
    [
        ("import duckdb; c = duckdb.connect()", "c.execute(f'create or replace table t as select {k} a')"),
        (
            "import sqlite3; c = sqlite3.connect(':memory:'); cur = c.cursor()",
            "cur.executescript(f'drop table if exists t; create table t as select {k} a')",
        ),
        (
            "import sqlalchemy; c = sqlalchemy.create_engine('sqlite:///d.db')",
            "pd.DataFrame({'a': [k]}).to_sql('t', c, if_exists='replace')",
        ),
    ],
)
def test_a_table_written_through_a_connection_holds_up_its_readers(nb, connect, write):
    query = "c.sql('select a from t').df()" if "duck" in connect else "pd.read_sql('select a from t', c)"
    read = f"n = int({query}.a[0])"
    nb.run_all([f"import pandas as pd\n{connect}", "k = 1", write, read, TASK.format("n")])
    assert answer(nb) == 1
    for id, cell in [("1", "k = 2"), ("2", write)]:
        nb(cell, id)
        with pytest.raises(OryxError, match="out of date"):
            answer(nb)
    nb(read, "3")
    assert answer(nb) == 2


@pytest.mark.parametrize("source", ["K", "Path('k.txt').read_text()"])
@pytest.mark.parametrize(
    "base, member, use",
    [
        ("", "@property\n    def v", "n = o.v"),
        ("", "@cached_property\n    def v", "n = o.v"),
        ("ABC", "@cached_property\n    def v", "n = o.v"),
        ("ABC", "@cached_property\n    def v", "n = o.v.strip()"),
        ("", "def __str__", "n = f'{o}'"),
        ("", "def head", "n = o.head()"),
    ],
)
def test_a_cell_that_only_names_an_object_may_run_its_code(nb, source, base, member, use):
    Path("k.txt").write_text("a")
    first = "from abc import ABC\nfrom functools import cached_property\nfrom pathlib import Path"
    define = f"def get(): return {source}\nclass Data({base}):\n    {member}(self): return get()"
    nb.run_all([first, define, "o = Data()", "K = 'a'", use, TASK.format("n")])
    assert answer(nb) == "a"
    Path("k.txt").write_text("bb")
    nb("K = 'bb'", "3")
    assert answer(nb) == "bb"


FILTERED = ["xs = [1, 2, 50]", "xs = [x for x in xs if x < 10]", "n = sum(xs)", TASK.format("n")]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("ids", "sources"),
    [
        ((0, "new", 3), {"new": f"{FILTERED[1]}\n\n{FILTERED[2]}"}),
        ((0, "2", 3), {"2": f"{FILTERED[1]}\n\n{FILTERED[2]}"}),
        ((0, "1", 3), {"1": f"{FILTERED[1]}\n\n{FILTERED[2]}"}),
        ((0, "new", 2, 3), {"new": FILTERED[1]}),
    ],
)
def test_a_merged_or_pasted_cell_still_counts(nb, ids, sources):
    nb.run_all(FILTERED)
    save(0, 1, 2, 3, "last")
    answer(nb)
    save(*ids, "last", **sources)
    assert answer(nb) == 3
    nb("xs = [4, 50]", "0")
    assert answer(nb) == 4
    nb(*reversed(*sources.items()))
    with warnings.catch_warnings(action="ignore"):  # it may have run over its own result
        assert answer(nb) == 4


@pytest.mark.parametrize(("ids", "id"), [((0, 1, "new", 2, 3), "new"), ((0, "1", 2, 3), "1")])
def test_a_saved_cell_that_has_not_run_is_pointed_out(nb, ids, id):
    nb.run_all(FILTERED)
    save(*ids, "last", **{id: "xs = xs[:1]"})
    with pytest.warns(UserWarning, match="a saved cell that sets xs is new or edited"):
        answer(nb)


@pytest.mark.filterwarnings("error::UserWarning")
def test_but_not_one_that_comes_too_late_to_matter(nb):
    nb.run_all(FILTERED)
    save(0, 1, 2, "xs", 3, "last", "n", xs="xs = []", n="n = 0")
    assert answer(nb) == 3


def test_a_file_that_a_shell_command_reads_is_followed(nb):
    Path("raw.csv").write_text("1,2\n")
    nb.run_all(["lines = !cut -d, -f1 raw.csv", "n = int(lines[0])", TASK.format("n")])
    Path("raw.csv").write_text("100,2\n")
    with pytest.raises(OryxError, match=r"raw\.csv changed"):
        answer(nb)


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_that_a_reload_renews_stay_with_the_cell_that_imported_them(nb):
    text = "def load(): return [{}]\ndef add(d): return [x * {} for x in d]\n"
    Path("starred.py").write_text(text.format(1, 2))
    try:
        nb.run_all(["from starred import *", "d = load()", "n = sum(add(d))", TASK.format("n")])
        save(0, 1, 2, 3, "last")
        for first, factor in (1, 30), (700, 30), (700, 4):
            Path("starred.py").write_text(text.format(first, factor))
            assert answer(nb) == first * factor
    finally:
        del sys.modules["starred"]


def test_an_import_that_hides_a_builtin_reaches_the_cells_below(nb):
    nb.run_all(["import math", "n = repr(pow(2, 3))", TASK.format("n")])
    save(0, 1, 2, "last")
    nb("from math import pow", "0")
    assert answer(nb) == "8.0"


def test_a_reload_does_not_make_the_running_cell_the_maker_of_an_early_import(nb):
    Path("early.py").write_text("def late(): return int(open('late.txt').read())")
    Path("late.txt").write_text("15")
    nb.first = "%load_ext oryxnb\nfrom pathlib import Path\nfrom early import late"
    nb.run_all([TASK.format("Path('out.txt').write_text(str(late()))"), "flow = oryxnb.Workflow(T)"])
    look = "flow.run()\nflow.outputLoad()\nseen = open('out.txt').read()"
    nb(look, "first")
    Path("early.py").write_text("def late(): return int(open('late.txt').read()) * 10")
    nb(look, "second")
    Path("late.txt").write_text("300")
    nb(look, "third")
    assert nb.value("seen") == "3000"


@pytest.mark.parametrize(
    "check", ["def check(): return open('n').read()", "check = lambda: open('n').read()"]
)
def test_a_function_beside_a_load_does_not_hold_it_up_for_its_cells_file(nb, check):
    Path("n").write_text("1")
    nb.run_all(
        [TASK.format("open('n').read()") + f"\nflow = oryxnb.Workflow(T); flow.run()\n{check}\nn = check()"]
    )
    Path("n").write_text("22")
    nb("flow.run()\ngot = flow.outputLoad(), check()", "new")
    assert nb.value("got") == ("22", "22")


def test_why_names_the_stale_cell_at_the_root(nb):
    below = "@oryxnb.task\ndef U(T): return T\n@oryxnb.task\ndef V(U): return U"
    nb.run_all(["RATE = 2", "FACTOR = RATE * 10", TASK.format("FACTOR"), below, "oryxnb.runLoad(V)"])
    nb("RATE = 3", "0")
    assert "T() is waiting: the cell `FACTOR = RATE * 10`" in nb.value("str(oryxnb.Workflow(V).why())")
