"""Tasks that are known only once others have run: a fan-out over an output, and those that are yielded."""

import os

import pytest
from cells import script

from oryxnb import NotCompleteError, ParameterError, TaskFailedError

PIPELINE = """
from pathlib import Path
ran = []

@task
def segments(source="segments.txt"):
    ran.append("segments")
    return Path(source).read_text().split()

@task
def rate(): return 10

@task
def fit(rate, segment, power=1):
    ran.append(segment)
    return (len(segment) * rate) ** power

@oryxnb.requires_each(fit, segment=segments)
@task
def T(fit): return dict(zip(fit.segment, fit.get("value", [])))
"""
BOX = "fit(power=1, segment=each of segments(source='segments.txt'))"


def fits(*names):
    return [f"fit(segment={name!r}, power=1)" for name in names]


def families(ids):
    return [each.partition("(")[0] for each in ids]


@pytest.fixture
def segments(nb, project):
    file = project / "segments.txt"
    file.write_text("a bb")
    nb(PIPELINE)
    return file


def test_until_the_items_are_known_it_is_one_waiting_box(nb, segments):
    assert list(nb.statuses().items())[1:3] == [("rate()", "pending"), (BOX, "waiting")]
    assert "its items come from segments(" in nb("Workflow(T).status()").reason[2]
    nb("Workflow(T).preview(); Workflow(T).why(); Workflow(T).export('graph.dot')")
    assert nb("ran") == []
    nb.ran("segments")
    assert list(nb.statuses())[1:-1] == ["rate()", *fits("a", "bb")]
    assert nb("ran") == ["segments"]


def test_a_new_item_runs_that_item_only(nb, segments):
    result = nb("Workflow(T).run()")
    assert (result.success, families(map(repr, result.ran))) == (
        True,
        ["segments", "rate", "fit", "fit", "T"],
    )
    assert list(map(repr, result.ran)) == list(nb.statuses())
    assert result.load() == {"a": 10, "bb": 20}
    segments.write_text("ccc a bb")
    assert nb.statuses()[BOX] == "waiting"
    assert nb.ran()[1:-1] == fits("ccc")
    segments.write_text("bb")
    assert families(nb.ran()) == ["segments", "T"]
    assert nb.value() == {"bb": 20}
    assert script(PIPELINE + "print(Workflow(T).run().ran)") == "[]"
    segments.write_text("")
    assert nb.value() == {}


def test_parameters_reach_the_source_and_the_children(nb, segments, project):
    (project / "other.txt").write_text("ccc")
    assert nb.value("T, {'source': 'other.txt', 'power': 2}") == {"ccc": 900}


def test_experiments_trace_a_change_through_the_children(nb, segments):
    nb.ran()
    nb.ran("T, {'power': 2}")
    segments.write_text("a bb ccc")
    nb.ran()
    assert nb("Workflow(T).experiments().changed.tolist()")[1:] == [
        "power changed from 1 to 2",
        "segments.txt changed",
    ]


def test_experiments_take_no_item_for_another(nb, segments):
    nb.ran()
    segments.write_text("a ccc")
    nb.ran()
    assert nb("Workflow(T).experiments().changed[1]") == ("segments.txt changed")


def test_experiments_name_an_output_that_changed_by_itself(nb, segments):
    nb("import time\n@task(max_age=1e-9)\ndef rate(): return time.time_ns()")
    nb.ran()
    nb.ran()
    assert nb("Workflow(T).experiments().changed[1]") == "the output of rate() changed"


def test_children_are_reset_one_by_one_even_while_the_box_waits(nb, segments):
    nb.ran()
    nb("Workflow(T).reset(fit(segment='a'))")
    assert nb.ran()[:-1] == fits("a")
    segments.write_text("a bb ccc")
    nb("Workflow(T).reset(fit); Workflow(T).gc()")
    assert nb.ran()[1:-1] == fits("a", "bb", "ccc")
    segments.write_text("ccc bb")
    nb("Workflow(T).gc()")
    assert families(nb.ran()) == ["segments", "T"]


def test_the_box_itself_can_be_run_and_reset(nb, segments):
    nb("box = Workflow(T).plan().nodes[2].task")
    assert families(nb.ran("box")) == ["segments", "rate", "fit", "fit"]
    nb("Workflow(T).reset(box)")
    assert families(nb.ran()) == ["fit", "fit", "T"]


def test_what_the_children_would_need_is_not_run_for_a_list_known_to_be_empty(nb, segments):
    segments.write_text("")
    nb.ran("segments")
    assert families(nb.ran()) == ["T"]


def test_what_the_children_need_is_shown_with_its_own_parameter(nb, segments):
    nb("@task\ndef rate(base=1): return base")
    assert [each for each in nb.statuses("T, {'rate.base': 5}") if each[:4] == "rate"] == ["rate(base=5)"]
    assert nb.value("T, {'rate.base': 5}") == {"a": 5, "bb": 10}


def test_two_readers_share_the_box_and_the_children(nb, segments):
    nb("@oryxnb.requires_each(fit, segment=segments)\n@task\ndef U(fit): return len(fit)")
    assert families(nb.statuses("[T, U]")) == ["segments", "rate", "fit", "T", "U"]
    assert families(nb.ran("[T, U]")) == ["segments", "rate", "fit", "fit", "T", "U"]


@pytest.mark.parametrize("options", ["", "workers=2, threads=True"])
def test_fan_outs_nest_and_mix_with_lists(nb, options):
    nb("""
        import numpy as np
        @task
        def countries(): return {"US", "UK"}
        @task
        def states(country): return np.arange(2 + (country == "US"))
        @task
        def leaf(country, state, year): return state + year
        class Country(tasks.TaskJson):
            country = oryxnb.Parameter()
            def requires(self): return self.requires_grid(leaf, state=states, year=[0, 10])
            def run(self): self.save(sum(self.inputLoad().values()))
        @oryxnb.requires_each(Country, country=countries)
        class T(tasks.TaskJson):
            def run(self): self.save(self.inputLoad())
    """)
    assert nb.value(options=options) == {"UK": 22, "US": 36}
    assert (nb.ran(), len(nb.statuses())) == ([], 16)
    assert list(nb("T().requires()")) == ["UK", "US"]
    nb("@task\ndef countries(): return ['US']")
    assert nb.ran(options=options) == ["countries()", "T()"]


@pytest.mark.parametrize("options", ["", "workers=2"])
@pytest.mark.parametrize("items", ["[]", "segments"])
def test_an_empty_fan_out_has_its_parameters_columns(nb, segments, items, options):
    segments.write_text("")
    nb(f"""
        @oryxnb.requires_each(fit, segment={items})
        class U(tasks.TaskJson):
            def run(self): self.save([list(self.inputLoadConcat(task=each)) for each in (None, "fit")])
        @oryxnb.requires_each(fit, segment={items})
        @task
        def T(fit): return list(fit)
    """)
    names = ["segment", "power"]
    assert nb.value("[T, U]", options) == [names, [names, names]]


@pytest.mark.parametrize(
    ("series", "rows"),
    [
        ("pd.Series([n])", {"value": [1, 2]}),
        ("pd.Series({'low': n})", {"index": ["low", "low"], "value": [1, 2]}),
        ("pd.DataFrame({'k': ['a'], 'x': n}).groupby('k').x.sum()", {"k": ["a", "a"], "x": [1, 2]}),
        ("pd.DataFrame({'k': [7]}).groupby('k').k.count()", {"k": [7, 7], "value": [1, 1]}),
    ],
)
def test_series_are_stacked_with_their_labels(nb, series, rows):
    nb(f"import pandas as pd\n@task\ndef part(n): return {series}")
    nb("@oryxnb.requires_each(part, n=[1, 2])\n@task\ndef T(part): return part.to_dict('list')")
    assert nb.value() == rows | {"n": [1, 2]}


@pytest.mark.parametrize(
    ("output", "rows"),
    [
        ("f'out/{n}.csv'", ["1 'out/1.csv'", "2 'out/2.csv'"]),
        ("None", ["1 None", "2 None"]),
        ("np.full((1, 2), n)", ["1 array([[1, 1]])", "2 array([[2, 2]])"]),
        ("(n, 'a')", ["1 (1, 'a')", "2 (2, 'a')"]),
        ("range(n)", ["1 range(0, 1)", "2 range(0, 2)"]),
    ],
)
def test_outputs_that_are_no_tables_are_gathered_as_values(nb, output, rows):
    nb(f"import numpy as np\n@task\ndef part(n): return {output}")
    nb("""
@oryxnb.requires_each(part, n=[1, 2])
@task
def T(part): return [f"{n} {value!r}" for n, value in zip(part.n, part.value)]
""")
    assert nb.value() == rows


def test_items_that_are_times_are_named_in_words_and_kept_apart(nb):
    nb("""
import datetime as dt, numpy as np, pandas as pd
day = pd.Timestamp("2024-03-31").as_unit("s")
times = [day, day.as_unit("ns"), day.tz_localize("UTC"), day.tz_localize("Africa/Accra"), day.to_pydatetime()]
times += [day.to_period("D"), day.to_datetime64(), dt.timedelta(0), dt.timedelta(1), pd.Timedelta(days=1)]
@task
def T(when): return repr(when) + getattr(when, "unit", "")
""")
    assert nb("all(oryxnb.runLoad(T, {'when': each}) == T.function(each) for each in times)")
    named = nb("oryxnb.Workflow(T, {'when': day}).experiments()").when.tolist()
    assert len(set(named)) == 10
    assert named[0] == "Timestamp('2024-03-31 00:00:00', 's')"
    assert not [each for each in named if "<" in each]


def test_a_new_argument_is_told_as_an_edit_of_the_function(nb):
    nb("@task\ndef T(): return 1\noryxnb.runIt(T)")
    nb("@task\ndef T(n=2): return n\noryxnb.runIt(T)")
    changed = nb("oryxnb.Workflow(T).experiments()").changed.tolist()
    assert changed == ["first run", "n was added; T() was edited"]


def test_a_value_repeated_in_a_list_counts_once(nb):
    nb("@task\ndef part(n): return n")
    nb("@oryxnb.requires_each(part, n=[1, 2, 1])\n@task\ndef T(part): return list(part.value)")
    assert nb.value() == [1, 2]
    assert nb("oryxnb.WorkflowMulti(part, {'n': [3, 3]}).run().success")


def test_a_path_is_shown_in_a_tasks_name(nb):
    nb("from pathlib import Path\n@task\ndef read(path): return str(path)")
    nb("T = [read(Path('a.csv')), read(Path.cwd() / 'a.csv'), read('a.csv')]")
    assert nb.ran() == ["read(path=Path('a.csv'))", "read(path=Path('./a.csv'))", "read(path='a.csv')"]


def test_many_fan_outs_are_put_in_order_together_and_one_can_fail_alone(nb):
    nb("""
        @task
        def items(group): return [1, 2]
        class Leaf(tasks.TaskJson):
            group, item = oryxnb.Parameter(), oryxnb.Parameter()
            def requires(self): return [] if self.group != BAD else 1 / 0
            def run(self): self.save(self.item)
        @oryxnb.requires_each(Leaf, item=items)
        class Group(tasks.TaskJson):
            def run(self): self.save(sum(self.inputLoad().values()))
        T, BAD = [Group(group=n) for n in range(3)], None
    """)
    ran = nb.ran()
    assert list(nb.statuses().items()) == [(each, "complete") for each in ran]
    nb("BAD = 1")
    assert [each for each in nb.statuses().values() if each != "complete"] == ["failed", "waiting"]


def test_in_the_background(nb, segments):
    assert nb("Workflow(T).start().wait().load()") == {"a": 10, "bb": 20}


def test_children_run_in_workers(nb, segments):
    nb("import os\n@task\ndef fit(segment): return os.getpid()")
    result = nb("Workflow(T).run(workers=2)")
    assert (len(result.ran), result.warnings) == (4, [])
    assert os.getpid() not in result.load().values()


def test_a_failed_child_holds_back_only_what_reads_it(nb, segments):
    nb("@task\ndef fit(segment): return 1 / (len(segment) - 1)")
    result = nb("Workflow(T).run(abort=False)")
    assert [families(map(repr, each)) for each in (result.ran, result.not_run)] == [
        ["segments", "fit"],
        ["T"],
    ]
    assert nb.statuses()["fit(segment='a')"] == "failed"


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (
            "@task\ndef segments(): return 'north'",
            "gave a value of type str, which has no items to use as segment=",
        ),
        ("@task\ndef segments(): return ['a', 'b', 'a']", "segment=a is given twice"),
        ("@task\ndef fit(segment: int): return 1", "can't take segment='a'"),
        (
            "class fit(tasks.TaskJson):\n segment = oryxnb.Parameter()\n def requires(self): return T()",
            "in a cycle",
        ),
    ],
)
def test_items_that_do_not_fit_fail_the_box(nb, segments, cell, message):
    nb(cell)
    with pytest.raises(TaskFailedError, match=message):
        nb.ran()
    assert list(nb.statuses().values())[-3:] == ["complete", "failed", "pending"]
    assert message in nb("Workflow(T).status()").reason.iloc[-2]


@pytest.mark.parametrize("options", ["", "workers=2, threads=True"])
def test_later_tasks_find_what_the_children_changed(nb, segments, options):
    cell = """
        models = {}
        @task
        def fit(segment):
            models[segment] = len(segment)
            Path("last.txt").write_text(segment)
            return 0
        @task
        def after(): return dict(models)
    """
    nb(cell)
    assert nb.value("[T, after]", options)[1] == {"a": 1, "bb": 2}
    assert nb.ran("[T, after]") == []
    segments.write_text("ccc a")
    assert list(nb.value("[T, after]", options)[1]) == ["ccc", "a"]
    assert segments.with_name("last.txt").read_text() == "a"


class TestYields:
    CELLS = """
        begun = []
        @task
        def count(): return {count}
        @task
        def part(n): return {part}
    """
    PARENT = """
        class T(tasks.TaskJson):
            def run(self):
                begun.append(1)
                size = (yield count()).load()
                parts = yield [part(n) for n in range(size)]
                self.save([each.load() for each in parts])
    """

    def define(self, nb, count=2, part="n * 2"):
        nb(self.CELLS.format(count=count, part=part))

    @pytest.fixture(autouse=True)
    def defined(self, nb):
        self.define(nb)
        nb(self.PARENT)

    def test_they_are_nodes_of_the_same_run(self, nb):
        assert list(nb.statuses()) == ["T()"]
        assert nb.ran() == list(nb.statuses()) == ["count()", "part(n=0)", "part(n=1)", "T()"]
        assert (nb("begun"), nb.value()) == ([1], [0, 2])
        nb("Workflow(T).reset(part(1))")
        assert nb.ran() == ["part(n=1)", "T()"]
        self.define(nb, part="n + n")
        assert nb.statuses()["T()"] == "waiting"
        assert nb.ran() == ["part(n=0)", "part(n=1)"]

    def test_what_is_no_longer_yielded_does_not_run(self, nb):
        nb.ran()
        self.define(nb, count=1, part="1 / (1 - n)")
        assert nb.ran() == ["count()", "part(n=0)", "T()"]
        self.define(nb, count="1 / 0")
        nb("class T(tasks.TaskJson):\n    def run(self): self.save((yield part(5)).load())")
        assert (nb.reason(), nb.ran()) == ("T.run() was edited", ["part(n=5)", "T()"])

    def test_they_run_in_workers(self, nb):
        self.define(nb, part="__import__('os').getpid()")
        assert os.getpid() not in nb.value(options="workers=2")

    def test_a_failure_stays_in_the_graph(self, nb):
        self.define(nb, part="1 / n")
        failed = nb("Workflow(T).run(abort=False)").failed
        assert [each.reason for each in failed][1:] == ["it yielded part(n=0), which did not finish."]
        assert list(nb.statuses().values()) == ["complete", "failed", "complete", "pending"]
        with pytest.raises(NotCompleteError):
            nb("Workflow(T).outputLoad()")
        self.define(nb)
        assert nb.value() == [0, 2]

    def test_they_see_what_was_written_and_set_before_the_yield(self, nb):
        cell = """
            from pathlib import Path
            options = {{}}
            @task
            def read(): return Path("chunk").read_text()
            @task
            def look(): return options["x"]
            class T(tasks.TaskJson):
                def run(self):
                    Path("chunk").write_text("{0}")
                    text = (yield read()).load()
                    options["x"] = {0}
                    self.save([text, (yield look()).load()])
        """
        for number in (1, 2):
            nb(cell.format(number))
            assert nb("Workflow(T).run().load()") == [str(number), number]

    def test_its_own_random_numbers_go_on(self, nb):
        nb("""
            import random
            class T(tasks.TaskJson):
                def run(self):
                    random.seed(1)
                    yield count()
                    self.save(random.random())
        """)
        assert nb.value() == nb("random.Random(1).random()")

    def test_yielding_itself_is_a_cycle(self, nb):
        nb("class T(tasks.TaskJson):\n    def run(self): yield T()")
        with pytest.raises(TaskFailedError, match=r"cycle: T\(\) -> T\(\)"):
            nb.ran()


def test_a_workflow_inside_a_task_does_not_ignore_the_parameters_around_it(nb):
    nb("@task\ndef A(floor=1): return floor\n@task\ndef T(): return oryxnb.runLoad(A)")
    assert nb.value() == 1
    with pytest.raises(ParameterError, match="floor would not reach A, which T uses"):
        nb.ran("T, {'floor': 5}")
    nb("@task\ndef T(floor=1): return oryxnb.runLoad(A)")
    assert nb.value() == 1
    with pytest.raises(TaskFailedError, match=r"T has floor=5, but .* would give A its default, 1"):
        nb.ran("T, {'floor': 5}")
    nb("@task\ndef T(floor=1): return oryxnb.runLoad(A, {'floor': floor})")
    assert nb.value("T, {'floor': 5}") == 5
