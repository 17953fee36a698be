"""The magics, in a real kernel."""

import pytest
from workbench import EDITED_FEATURES, PROJECT, SETUP, fan_out

WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def project_kernel(kernel):
    kernel.run(PROJECT)
    return kernel


def ran_by(kernel, code):
    kernel.run("ran.clear()")
    kernel.run(code)
    return kernel.value("ran")


def test_loading_the_extension_loads_nothing_heavy(kernel):
    kernel.run("%load_ext oryxnb\n%reload_ext oryxnb\n%oryx help\nimport sys; loaded = set(sys.modules)")
    assert kernel.value("list(loaded & {'pandas', 'jinja2', 'anywidget', 'pyarrow'})") == []


def test_every_command_has_help_with_examples(kernel):
    kernel.run("%load_ext oryxnb")
    names = [line.split()[1] for line in kernel.run("%oryx help").text.splitlines() if line.startswith("%")]
    assert {"show", "dag", "status", "run", "reset", "undo", "load", "why", "debug", "task"} < set(names)
    for name in names:
        text = kernel.run(f"%oryx {name} --help").text
        assert f"oryx {name}" in text.partition("examples:")[2]


def test_run_load_reset_and_undo(project_kernel):
    kernel = project_kernel
    assert ran_by(kernel, "origin = 'JFK'\n%oryx run Load origin=$origin  # one") == ["Load(origin='JFK')"]
    kernel.run("table = %oryx load Total floor=20")
    assert kernel.value("len(table)") == 15
    assert ran_by(kernel, "%oryx run") == ["Total(floor=0)"]

    assert "Reset 3 tasks" in kernel.run("%oryx reset Load origin=JFK").text
    assert ran_by(kernel, "%oryx run flow") == [
        "Load(origin='JFK')",
        "Features(origin='JFK')",
        "Total(floor=0)",
    ]
    for words, count in (
        ("Features", 4),
        ("Total --only Features", 4),
        ("flow Total --upstream", 7),
        ("", 7),
    ):
        assert f"Reset {count} tasks" in kernel.run(f"%oryx reset {words}").text
        assert f"of {count} tasks" in kernel.run("%oryx undo").text
    assert ran_by(kernel, "%oryx run") == []
    assert ran_by(kernel, "%oryx run Total --force") == ["Total(floor=0)"]

    kernel.run("%oryx reset Total floor=20")  # an instance that no workflow in the notebook holds
    assert "Total(floor=20)" in kernel.run("%oryx undo").text


def test_a_task_name_means_the_notebooks_own_store_and_parameters(kernel):
    kernel.run(PROJECT + "flow = oryxnb.Workflow(Features, {'origin': 'LGA'}, path='elsewhere')\ndel Total")
    assert ran_by(kernel, "%oryx run Features") == ["Load(origin='LGA')", "Features(origin='LGA')"]
    assert kernel.value("flow.complete()")
    kernel.run("%oryx reset Load")
    assert not kernel.value("flow.complete()")

    kernel.run("plain = oryxnb.Workflow(Load, {'origin': 'LGA'})")
    kernel.run("prod = oryxnb.Workflow(Load, {'origin': 'LGA'}, env='prod')\nplain.run(); prod.run()")
    kernel.run("%oryx reset Load")  # with several stores, another than the default must be named
    assert kernel.value("[plain.complete(), prod.complete()]") == [False, True]


def test_why_accept_history_diff_and_gc(project_kernel):
    kernel = project_kernel
    kernel.run("%oryx run\n" + EDITED_FEATURES)
    assert "Features.run() was edited" in kernel.run("%oryx why").shown("text/html")
    status = kernel.run("table = %oryx status\ntable").shown("text/html")
    assert "3 complete, 3 stale, 1 waiting" in status
    assert kernel.value("table.status.tolist().count('stale')") == 3

    assert "Kept the results of 1 task" in kernel.run("%oryx accept Features origin=EWR").text
    assert len(ran_by(kernel, "%oryx run")) == 3
    kernel.run("versions = %oryx history Features")
    assert kernel.value("versions.version.tolist()") == [1, 1, 2, 1, 2]
    assert "triple" in kernel.run("%oryx diff Features origin=JFK").shown("text/html")
    assert "Would remove" in kernel.run("%oryx gc --dry-run").shown("text/html")
    assert "Removed" in kernel.run("%oryx gc").shown("text/html")
    assert ran_by(kernel, "%oryx run") == []


def test_cell_tasks_function_tasks_and_debug(project_kernel):
    kernel = project_kernel
    kernel.run("%%oryx task largest\ntop = Total.n.max()\nint(top)")
    kernel.run("@oryxnb.task\ndef scaled(largest, by=[2]): return largest * by[-1]")
    kernel.run("value = %oryx load scaled by=[1, 3]")
    assert kernel.value("value") == 72

    kernel.run("%oryx debug Features origin=LGA")
    assert kernel.value("[origin, len(self.inputLoad()), len(inputs)]") == ["LGA", 25, 25]
    kernel.run("%oryx debug scaled")
    assert kernel.value("largest * by[-1]") == 48


def test_a_function_mended_after_debug_keeps_its_inputs(kernel):
    kernel.run(SETUP + "@oryxnb.task\ndef raw(size=2): return [1] * size")
    kernel.run("@oryxnb.task\ndef total(raw): return raw.sum()")
    kernel.run("%oryx debug total")
    assert kernel.value("raw") == [1, 1]
    kernel.run("@oryxnb.task\ndef total(raw): return sum(raw)")
    kernel.run("answer = %oryx load total size=3")
    assert kernel.value("answer") == 3


def test_a_task_keeps_its_name_when_its_output_takes_it(kernel):
    kernel.run(SETUP + "@oryxnb.task\ndef raw(size): return [0] * size")
    assert "1 ran" in kernel.run("%oryx run size=2").shown()
    kernel.run("raw = %oryx load raw size=2")
    assert "Reset 1 task" in kernel.run("%oryx reset raw size=2").text
    assert "not a task" in kernel.run("def raw(): pass\n%oryx run raw", fails=True).error


def test_workers_and_background(kernel):
    kernel.run(SETUP + "import os\n@oryxnb.task\ndef process(n=0): return os.getpid()")
    kernel.run("%oryx run process --workers 2\npid = %oryx load process")
    assert kernel.value("pid != os.getpid()")
    assert "1 task in the background" in kernel.run("%oryx run process n=1 --background").text
    kernel.run("pid = %oryx load process n=1")
    assert kernel.value("pid == os.getpid()")


def test_the_picture_stays_current_with_no_browser(project_kernel):
    shown = project_kernel.run("%oryx")
    assert [WIDGET in bundle for bundle in shown.displays] == [False, True]
    assert "7 pending" in shown.displays[0]["text/html"].replace("&nbsp;", " ")
    assert project_kernel.run("flow.run();").updates[-1]["text/plain"].endswith("7 complete")
    assert project_kernel.run("1 + 1").updates == []
    assert "3 stale" in project_kernel.run(EDITED_FEATURES).updates[-1]["text/plain"]


def test_dag_folds_and_saves(kernel):
    kernel.run(SETUP + fan_out(10_000))
    assert "Part × 10,000: 10,000 pending" in kernel.run("%oryx dag Whole").shown()
    kernel.run('%oryx dag --save "my graph.svg"')
    assert "Part × 10,000" in (kernel.folder / "my graph.svg").read_text(encoding="utf-8")


def test_mistakes_get_a_short_answer(project_kernel):
    answers = {
        "%oryx rnu": "Did you mean 'run'?",
        "%oryx run Totl": "Did you mean 'Total'?",
        "%oryx run ran": "ran is of type list, not a task",
        "%oryx run Load": "To choose one, add origin=...",
        "%oryx run Load orign=JFK": "Did you mean 'origin'?",
        "%oryx reset Load origin=JKF": "Did you mean 'JFK'?",
        "%oryx run Total floor=high": "it takes a whole number",
        "%oryx run Total Load": "Name one task",
        "%oryx run Total --fast": "has no option --fast",
        "%oryx run Total --floor 10": "write floor=...",
        "%oryx run Total floor = 10": "with no spaces or brackets",
        "%oryx load Total(floor=10)": "with no spaces or brackets",
        "%oryx run Load origin=New York": 'write: origin="New York"',
        "%oryx run Load origin=$ran[0]": "write {ran[0]} in place of $ran[0]",
        "%oryx run Load origin=${ran}": "write {ran} in place of ${ran}",
        "%oryx run Total --wokers 2": "Did you mean '--workers'?",
        "%oryx run Load origin=$rann": "no variable 'rann'. Did you mean 'ran'?",
        "%oryx run Load origin={ran[0]}": "IndexError",
        "%oryx run Load origin={rann:02d}": "no variable 'rann'",
        "%oryx run Load origin=a{ran:02d}": "TypeError",
        "%oryx run Load origin=EWR origin=JFK": "origin is given twice",
        "%oryx run Total --workers 0": "must be 1 or more",
        "%oryx reset Total --only Lode": "Did you mean 'Load'?",
        "%oryx load": "Say which task",
        "%oryx diff Total": "nothing to compare",
        "%oryx dag --save graph.png": "End the name in .svg",
        "%oryx task x": "as the first line of a cell",
        "%%oryx task x\n# nothing": "The cell is empty",
    }
    for line, answer in answers.items():
        error = project_kernel.run(line, fails=True).error
        assert answer in error
        assert "Traceback" not in error
    assert project_kernel.value("ran") == []


def test_tab_completes_commands_targets_and_parameters(project_kernel):
    def completed(code):
        reply = project_kernel.client.complete(code, reply=True, timeout=60)["content"]
        return sorted(code[: reply["cursor_start"]] + match for match in reply["matches"])

    assert completed("%oryx r") == ["%oryx reset", "%oryx run"]
    assert completed("%%oryx t") == ["%%oryx task"]
    assert completed("x = %oryx load Fe") == ["x = %oryx load Features"]
    assert completed("%oryx run Load ") == ["%oryx run Load origin="]
    assert completed("%oryx run Load origin=J") == ["%oryx run Load origin=JFK"]
    assert completed("%oryx gc --dry-") == ["%oryx gc --dry-run"]
    assert completed("%oryx run Total --w") == ["%oryx run Total --workers"]
    assert "threading" in completed("threadi")


def test_cancel_lets_an_import_finish(kernel):
    (kernel.folder / "heavy.py").write_text(
        "import __main__, time\n__main__.inside.set()\nfor _ in range(30): time.sleep(0.01)\nWHOLE = True"
    )
    kernel.run(SETUP + "import importlib, sys\ninside = threading.Event()")
    kernel.run(
        "@oryxnb.task\ndef slow():\n    importlib.import_module('heavy')\n    while True: time.sleep(0.01)"
    )
    kernel.run("run = oryxnb.Workflow(slow).start()\ninside.wait()\nrun.cancel()")
    assert kernel.value("[run.wait().cancelled, sys.modules['heavy'].WHOLE]") == [True, True]


SHOPS = """
from typing import Literal, Optional
@oryxnb.task
def given(shop: Literal["New York", "Nice"] = "Nice", code: str | None = None, old: Optional[str] = "x",
          sizes=[1], extra=None):
    return [shop, code, old, sizes, extra]
"""
TIDY = """
tidy = oryxnb.FilterOperator(condition=lambda row: 6 / row["n"] > 2) >> oryxnb.EndOperator()
rows = [{"n": n} for n in range(4)]
"""


def test_values_are_put_in_and_read_by_their_declared_type(kernel):
    kernel.run(SETUP + SHOPS + "city, words = 'New York', 'given code=None'")
    lines = {
        "given shop=$city code=1.10 old=2.50": ["New York", "1.10", "2.50", [1], None],
        '$words old= sizes=[{1 + 1}, 3] extra={"a": 1}': ["Nice", None, None, [2, 3], {"a": 1}],
        "given code=$$city extra=word": ["Nice", "$city", "x", [1], "word"],
    }
    for line, expected in lines.items():
        kernel.run(f"value = %oryx load {line}")
        assert kernel.value("value") == expected
    kernel.run("def inside(code):\n    value = %oryx load given code=$code\n    return value[1]")
    assert kernel.value("inside('local')") == "local"
    for word in ("sizes=[1,,2]", "sizes=1", "extra=[a, b]"):
        assert f"can't take {word}" in kernel.run(f"%oryx run given {word}", fails=True).error


def test_tab_quotes_choices_and_offers_flows_but_no_bases(kernel):
    kernel.run(SETUP + SHOPS + TIDY + "from oryxnb.tasks import TaskJson\nclass Base(TaskJson): pass")
    assert sorted(kernel.complete("%oryx run ")) == ["given", "tidy"]
    assert kernel.complete("%oryx run given shop=Ne") == ['"New York"']
    assert kernel.complete('%oryx run given shop="New Y') == ['York"']


def test_an_operator_flow_is_run_drawn_and_saved(kernel):
    kernel.run(SETUP + TIDY + "pd.DataFrame(rows[1:]).to_csv('rows.csv', index=False)")
    kernel.run("@oryxnb.task\ndef two(top=2): return pd.DataFrame({'n': range(1, top + 1)})")
    assert "1 set aside" in kernel.run("%oryx run tidy rows on_error=set_aside").shown()
    assert "Complete: 2 records" in kernel.run("%oryx run tidy two").shown()
    assert "Complete: 5 records" in kernel.run("%oryx run tidy two top=5 on_error=set_aside").shown()
    assert "Complete: 3 records" in kernel.run("%oryx run tidy rows.csv").shown()
    assert "data-operator" in kernel.run("%oryx dag tidy").shown("text/html")
    assert "records_in" in kernel.run("%oryx status tidy").shown()
    for name in ("flow.svg", "flow.mmd", "flow.html"):
        kernel.run(f"%oryx dag tidy --save {name}")
        assert "FilterOperator" in (kernel.folder / name).read_text(encoding="utf-8")
    answers = {
        "run tidy": "what to send",
        "run tdy": "'tidy'?",
        "run tidy rws": "'rows'?",
        "gc tidy": "FlowTask",
    }
    for line, answer in answers.items():
        assert answer in kernel.run(f"%oryx {line}", fails=True).error


def test_a_traceback_has_the_users_own_lines(kernel):
    kernel.run(SETUP + "@oryxnb.task\ndef stopped(): raise KeyboardInterrupt")
    for line in ("%oryx run stopped", "oryxnb.Workflow(stopped).run()"):
        error = kernel.run(line, fails=True).error
        assert "line 7, in stopped" in error
        assert error.count(", line ") == 2
    for first in ("size = 1", "ran = ran + [1]"):  # the second takes a name from the notebook
        kernel.run(f"%%oryx task cell\n\n{first}\n# note\ntext = '''a\nb'''\n\n[text,\n 1 / len(ran[1:])]")
        assert "task cell, line 9" in kernel.run("%oryx run cell", fails=True).error
    kernel.run("ran += [1]\nvalue = %oryx load cell")
    assert kernel.value("value") == ["a\nb", 1]


def test_history_and_gc_keep_to_the_task_whatever_its_parameters(kernel):
    tasks = "@oryxnb.task\ndef one(n): return n + 1\n@oryxnb.task\ndef two(n=0): return n + 1\n"
    for source in (tasks, tasks.replace("+ 1", "+ 2")):
        kernel.run(SETUP + source + "%oryx run one n=5\n%oryx run two n=5")
    for name in ("one", "two"):
        kernel.run(f"versions = %oryx history {name}")
        assert kernel.value("versions.task.tolist()") == [f"{name}(n=5)"] * 2
    kernel.run("removed = %oryx gc two\nversions = %oryx history one")
    assert kernel.value("[each[0] for each in removed.removed]") == ["two(n=5)"]
    assert kernel.value("len(versions)") == 2


def test_partials_are_tasks_named_after_their_variables(nb):
    source = """
    from functools import partial
    def scale(base, by=1): return base * by
    small = task(partial(scale, 1))
    large = task(partial(scale, 10, by=2))
    @task
    def T(small, large): return [small, large]
    """
    nb(source)
    assert nb.value() == [1, 20]
    nb(source.replace("scale, 10", "scale, 30"))
    assert nb.ran() == ["large(by=2)", "T(by=None)"]
    nb("def scale(base, by=1): return -base\nsmall = task(partial(scale, 1))")
    assert nb.value() == [-1, 60]
    assert nb("Workflow([task(partial(scale, n)) for n in (3, 4)]).run().load()") == [-3, -4]


def test_a_notebooks_tasks_run_inside_joblib(kernel):
    kernel.run(SETUP + "import joblib\nrate = 1\n@oryxnb.task\ndef base(n=0): return n")
    kernel.run("%%oryx task scaled\nrate = rate * 10\nbase * rate")
    kernel.run("def one(n): return oryxnb.Workflow(scaled, {'n': n}).run().load()")
    both = "joblib.Parallel(2)(joblib.delayed(one)(n) for n in (1, 2))"
    assert kernel.value(both) == [10, 20]
    kernel.run("rate = 2")
    assert kernel.value(both) == [20, 40]
    kernel.run("@oryxnb.task\ndef base(n=0): return -n")
    assert kernel.value(both) == [-20, -40]


def test_a_run_inside_joblib_is_not_called_an_edit(kernel):
    kernel.run(SETUP + "import joblib\n@oryxnb.task\ndef double(n=0): return 2 * n")
    kernel.run("joblib.Parallel(2)(joblib.delayed(oryxnb.runLoad)(double, {'n': n}) for n in (1, 2))")
    why = "str(oryxnb.Workflow(double, {'n': 2}).why())"
    said = kernel.value(why)
    assert "double() can't be compared" in said
    assert "edited" not in said and "+++" not in said
    kernel.run("oryxnb.runLoad(double, {'n': 2})")
    kernel.run("@oryxnb.task\ndef double(n=0): return n + n")
    said = kernel.value(why)
    assert "double() was edited" in said and "+++" in said


def test_every_core_means_those_that_this_process_may_use(monkeypatch):
    from oryxnb.workers.pools import make_pool

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    pool = make_pool(-1, None, threads=True)
    assert pool.size == 1


def test_experiments_old_versions_and_one_tasks_parameter(kernel):
    cells = """%load_ext oryxnb
import oryxnb
@oryxnb.task
def names(): return ["a", "bb"]
@oryxnb.task
def size(name, times=1): return len(name) * times + {}
@oryxnb.requires_each(size, name=names)
@oryxnb.task
def score(size, times=1): return int(size.value.sum()) * times
"""
    for extra in (0, 10):
        kernel.run(cells.format(extra))
        kernel.run("%oryx run score")
    checks = """old = %oryx load score --version 1
aimed = %oryx load score size.times=2
%oryx reset size name=a
table = %oryx experiments score
assert (old, aimed, table.value.tolist()) == (3, 26, [3, 23, 26])
assert table.changed[1] == "size() was edited"
assert [each.task_family for each in oryxnb.run(score()).ran] == ["size", "score"]
"""
    assert not kernel.run(checks).error


SHOP_FITS = """
@oryxnb.task
def shops(): return ["a", "b", "c"]
@oryxnb.task
def years(): return [2020]
@oryxnb.task
def fit(shop): return shop
@oryxnb.task
def trend(year): return year
class Both(oryxnb.tasks.TaskJson):
    def requires(self):
        return [self.requires_grid(fit, shop=shops), self.requires_grid(trend, year=years), fit(shop="z")]
    def run(self): self.save(1)
flow = oryxnb.Workflow(Both)
flow.run()
flow.reset(shops)
"""


def test_why_agrees_with_the_graph_while_a_fan_out_waits(kernel):
    kernel.run(SETUP + SHOP_FITS)
    expected = {f"fit(shop='{shop}')": "waiting" for shop in "abc"} | {"fit(shop='z')": "complete"}
    for asking in ("flow.why(fit)", "%oryx why fit"):
        kernel.run(f"said = {asking}")
        assert kernel.value("{each.task: each.status for each in said.tasks}") == expected
        assert "shops() is pending: it was reset" in kernel.value("str(said)")
    assert kernel.value("str(flow.why(trend))") == "trend(year=2020) is complete."
    kernel.run("flow.run()")
    assert "waiting" not in kernel.value("str(flow.why(fit))")


def test_a_reset_and_its_undoing_count_the_same_tasks(kernel):
    kernel.run(SETUP + SHOP_FITS)
    assert kernel.run("%oryx reset fit").text.startswith("Reset 5 tasks")
    assert kernel.run("%oryx undo").text.startswith("Took back the reset of 5 tasks")


def test_commas_between_parameters_part_them(kernel):
    kernel.run(
        SETUP + "@oryxnb.task\ndef pick(shop='', sizes=(), floor=0): return [shop, list(sizes), floor]"
    )
    for line, wanted in {
        'shop="Oslo", floor=10': ["Oslo", [], 10],
        "floor=3,shop=Oslo": ["Oslo", [], 3],
        "sizes=[1, 2], floor=1": ["", [1, 2], 1],
        "shop=, floor=1": [",", [], 1],
        'shop="a,b=c," floor=1': ["a,b=c,", [], 1],
    }.items():
        kernel.run(f"got = %oryx load pick {line}")
        assert kernel.value("got") == wanted


def test_a_value_from_the_notebook_keeps_its_type(kernel):
    kernel.run(SETUP + "@oryxnb.task\ndef echo(x, year: str = '', n: int = 0): return [x, year, n]")
    for value in ("'1234'", "'None'", "1.5", "None", "pd.Timestamp('2024-01-01')", "['1', (2,)]"):
        for word in ("$v", "{v}"):
            kernel.run(f"v = {value}\ngot = %oryx load echo x={word}\nassert got[0] == v, got")
    kernel.run('got = %oryx load echo x="1234" year={2024} n={"5"}')
    assert kernel.value("got") == ["1234", "2024", 5]


def test_reset_takes_every_stored_instance_that_has_the_parameters_given(kernel):
    kernel.run(SETUP + "@oryxnb.task\ndef T(shop='a', n=1): ran.append([shop, n])")
    runs = "%oryx run T\n%oryx run T n=2\n%oryx run T shop=b\n%oryx run T shop=b n=2"
    kernel.run(runs)
    assert "also 1 that ran" in kernel.run("%oryx reset T shop=b").text
    assert ran_by(kernel, runs) == [["b", 1], ["b", 2]]
    assert ran_by(kernel, "%oryx reset T\n%oryx undo\n" + runs) == []
    assert len(ran_by(kernel, "%oryx reset T\n" + runs)) == 4


def test_an_optional_number_takes_no_text(kernel):
    kernel.run(SETUP + "@oryxnb.task\ndef T(cap: float | None = None, depth=3): return [cap, depth]")
    for text, said in {"ten": "takes a number", "1,5": "with no comma"}.items():
        assert said in kernel.run(f"%oryx run T cap={text}", fails=True).error
    assert kernel.run("%oryx load T cap=inf depth=auto").shown() == "[inf, 'auto']"


def test_a_typed_value_must_fit_one_type_of_a_union(kernel):
    kernel.run(
        SETUP + "import datetime\nfrom typing import Literal, Optional, Union\n@oryxnb.task\n"
        "def T(a: int | None = None, b: Optional[int] = 1, c: Union[int, str] = 1, d: list[int] | int = 1,\n"
        "      e: Literal['x'] | None = None, f: 'int' = 1, g: datetime.date | int = 1):\n"
        "    return repr([a, c, d, e, g])"
    )
    for word in ("a=3.5", "a=True", "a={3.5}", "b=3.5", "d=3.5", "d=abc", "e=y", "f=3.5", "g=3.5"):
        assert "can't take" in kernel.run(f"%oryx run T {word}", fails=True).error
    assert "brackets" not in kernel.run("%oryx run T a=4,000", fails=True).error
    kernel.run("got = %oryx load T a=3.0 c=3.5 d=[1] e=None g=2024-03-31")
    assert kernel.value("got") == "[3, '3.5', [1], None, datetime.date(2024, 3, 31)]"


def test_a_failed_cell_task_shows_what_was_typed_and_leaves_no_result(kernel):
    kernel.run(SETUP)
    kernel.run("%%oryx task T\nn = 0\nabs(1 / n)")
    assert "\n    abs(1 / n)\n        ~~^~~\n" in kernel.run("%oryx run T", fails=True).error
    kernel.run("%%oryx task T\n1")
    assert "Removed 1 old traceback," in kernel.run("%oryx run T\n%oryx gc").shown()


def test_slips_in_typed_values_are_named(kernel):
    kernel.run("%load_ext oryxnb\nimport oryxnb\ncity = tidy = 1")
    kernel.run("@oryxnb.task\ndef span(years: list[int] = [1], at: list[float] | None = None): return years")
    assert "Did you mean 'city'?" in kernel.run("%oryx run span years=$ctiy", fails=True).error
    assert "a whole number, and 'x' is not" in kernel.run("%oryx run span years=[1,'x']", fails=True).error
    assert "a number, and 'x' is not" in kernel.run("%oryx run span at=['x']", fails=True).error
    kernel.run("%oryx run span years=[1,2] at=[1,2.5]")


def test_formats_work_as_in_an_f_string(kernel):
    kernel.run(SETUP + "@oryxnb.task\ndef echo(x='', d={}): return [x, d]")
    kernel.run("y, m, width, day = 2013, 3, 4, pd.Timestamp('2013-03-01')")
    for text in (
        "{y}-{m:02d}",
        "{m:02d}",
        "{day:%Y-%m %H:%M}",
        "a{m:0{width}d}",
        "{str(y)[1:3]}x",
        "a{m!r:0>3}",
    ):
        kernel.run(f"got = %oryx load echo x={text}\nassert got[0] == f'{text}', got")
    kernel.run("""got = %oryx load echo d={"a:b": {"c": true}}""")
    assert kernel.value("got")[1] == {"a:b": {"c": True}}


def test_a_flow_takes_the_options_that_its_files_errors_name(kernel):
    kernel.run(SETUP + "tidy = oryxnb.NoOpOperator() >> oryxnb.EndOperator()")
    kernel.run("open('t.csv', 'w').write('a,b\\n1,2\\n3,4,5\\n6,7\\n8,9\\n')")
    assert "pass last_column=2" in kernel.run("%oryx run tidy t.csv", fails=True).error
    kernel.run("run = %oryx run tidy t.csv last_column=2 sep=,\nassert (run.records, run.failed) == (4, 0)")
    assert kernel.value("tidy.run('t.csv', last_row=2).records") == 1
    assert "Did you mean 'on_error'" in kernel.run("tidy.run('t.csv', on_eror='raise')", fails=True).error
    kernel.run("%oryx run tidy t.csv on_error=set_aside\ntable = %oryx status tidy")
    assert kernel.value("table.iloc[0, :5].to_csv(header=False, index=False).splitlines()") == [
        *("The source", "4", "3", "0", "1")
    ]


@pytest.mark.parametrize(
    "body",
    [
        "%time x = base * rate\nx",
        "x = %time base * rate",
        "%%time\n\nx = base * rate\nx",
        "if base:\n    %time x = base * rate\nx",
        "said = !echo 1\n%time x = base * rate * int(said[0])",
    ],
)
def test_a_timed_line_in_a_cell_task_is_the_tasks_own(kernel, body):
    kernel.run("%load_ext oryxnb\nimport oryxnb\nx, rate = -1, 2\n@oryxnb.task\ndef base(n=3): return n")
    kernel.run(f"%%oryx task T\n{body}")
    for rate in (2, 10):
        kernel.run(f"rate = {rate}\nanswer = %oryx load T n=4")
        assert kernel.value("[answer, x]") == [4 * rate, -1]


def test_a_cell_task_refuses_magics_that_would_use_the_notebooks_names(kernel):
    kernel.run("%load_ext oryxnb")
    for body, said in {
        "%timeit base * 2": "%timeit can't be used in a task's cell",
        "%%capture\nx = 1": "%%capture can't be used",
        "%%time\n%prun f()": "%prun can't be used",
        "x = !echo $base": "would take base from the notebook",
        "!echo {base.n}": "would take base.n from the notebook",
    }.items():
        reply = kernel.run(f"%%oryx task T\n{body}", fails=True)
        assert said in reply.text + reply.error


def test_a_figure_is_not_drawn_again_for_being_loaded(kernel):
    def pictures(code):
        return sum("image/png" in each for each in kernel.run(code).displays)

    kernel.run("%load_ext oryxnb\nimport oryxnb, matplotlib.pyplot as plt")
    kernel.run("@oryxnb.task\ndef chart(): return plt.plot([1, 2])[0].figure\n%oryx run chart")
    assert pictures("@oryxnb.task\ndef size(chart): return chart.dpi\n%oryx run size") == 0
    kernel.run("%%oryx task titled\nchart.suptitle('a')\nchart")
    assert [pictures(f"%oryx load {name}") for name in ("titled", "titled", "chart")] == [1, 1, 1]


def test_a_flows_progress_leaves_nothing_to_save(kernel):
    kernel.run("import time, oryxnb\nflow = oryxnb.operator(lambda n: time.sleep(n)) >> oryxnb.EndOperator()")
    reply = kernel.run("run = flow.run([0.5, 0.5])")
    assert reply.text == ""
    assert reply.signs[-1:] in ([], [""])


def test_the_footer_tells_of_a_failure_and_not_of_its_time(kernel):
    kernel.run("%load_ext oryxnb\nimport oryxnb\n@oryxnb.task\ndef T(): return 1 / 0")
    kernel.run("from oryxnb.notebook.workbench.session import session_of\n%oryx show T")
    kernel.run("%oryx run T", fails=True)
    assert (
        kernel.value("session_of(get_ipython()).benches[0].widget.activity['text']")
        == "1 failed · 1 task to run"
    )


def test_a_flows_progress_is_not_printed_into_the_notebook(kernel):
    kernel.run("import oryxnb, time\n@oryxnb.operator\ndef slow(record): time.sleep(0.2); return record")
    reply = kernel.run("(slow >> oryxnb.EndOperator()).run([{'n': n} for n in range(5)], progress=True);")
    assert reply.text.startswith("Complete: 5 records") and "Running" not in reply.text
    assert any(sign.startswith("Running") for sign in reply.signs)


def test_history_tells_a_variable_of_the_environment_from_a_global(kernel):
    kernel.run(SETUP + "import os\n@oryxnb.task\ndef mode(): return os.environ['MODE'] + MODE")
    for outer, own in ("aa", "ab", "bb"):
        kernel.run(f"os.environ['MODE'], MODE = {outer!r}, {own!r}\n%oryx run mode")
    kernel.run("table = %oryx history mode")
    assert kernel.value("table.changed.tolist()")[1:] == ["MODE", "the environment variable MODE changed"]


def test_every_command_for_the_whole_notebook_names_the_tasks_that_it_leaves_out(kernel):
    kernel.run("%load_ext oryxnb\nimport oryxnb\n@oryxnb.task\ndef strikes(): return 1")
    kernel.run("@oryxnb.task\ndef states(strike): return 3")
    for name, how in {"status": "shown", "dag": "shown", "run": "run"}.items():
        assert f"Not {how}: states needs the parameter 'strike'" in kernel.run(f"%oryx {name}").text
        assert "Not " not in kernel.run(f"%oryx {name} strikes").text


def test_history_shows_the_parameter_that_tells_rows_apart(kernel):
    kernel.run(
        "%load_ext oryxnb\nimport oryxnb\n"
        "@oryxnb.task\ndef fit(label='a rather long label, which comes first of all', seed=1): return seed"
    )
    kernel.run("%oryx run fit seed=71\n%oryx run fit seed=72\ntable = %oryx history fit")
    for shown in (kernel.value("repr(table)"), kernel.value("table._repr_html_()")):
        assert "seed=71" in shown and "seed=72" in shown


def test_a_value_does_not_replace_the_one_that_tells_flows_apart(kernel):
    kernel.run("%load_ext oryxnb\nimport oryxnb")
    kernel.run("@oryxnb.task\ndef fit(depth=1, seed=0): return depth + seed")
    kernel.run("multi = oryxnb.WorkflowMulti(fit, {'depth': [1, 2]})")
    for line in ("load multi depth=3", "load multi fit depth=3", "run multi depth=3"):
        assert "flows differ in depth" in kernel.run(f"%oryx {line}", fails=True).error
    kernel.run("both = %oryx load multi seed=10\none = %oryx load fit depth=3")
    assert kernel.value("[*both.values(), one]") == [11, 12, 3]
