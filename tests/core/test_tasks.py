"""The class API that oryxflow projects use."""

import datetime
import enum

import numpy as np
import pandas as pd
import pytest

import oryxnb
from oryxnb import GraphError, NotCompleteError, ParameterError, TaskFailedError, Workflow, tasks

FRAME = pd.DataFrame({"n": [1, 2], "x": [0.1 + 0.2, np.nan], "s": ["=1+1", "é"]})


class One(tasks.TaskJson):
    x = oryxnb.IntParameter(default=1)
    note = oryxnb.Parameter(default="", significant=False)

    def run(self):
        self.save({"x": self.x})
        self.saveMeta({self.x})
        self.saveMetaJson([self.x])


class Two(tasks.TaskPickle):
    persists = ["u", "v"]

    def run(self):
        self.save([1, 2], from_list=True)
        self.saveMeta("two")


class Rows(tasks.TaskPqPandas):
    year = oryxnb.IntParameter()
    city = oryxnb.Parameter(default="Oslo")

    def run(self):
        self.save(pd.DataFrame({"v": [self.year]}))


def saving(kind, value, **members):
    return type("Saver", (kind,), {"run": lambda self: self.save(value), **members})


@pytest.mark.parametrize(
    ("kind", "reader"),
    [
        (tasks.TaskPqPandas, pd.read_parquet),
        (tasks.TaskCSVPandas, pd.read_csv),
        (tasks.TaskCSVGZPandas, pd.read_csv),
        (tasks.TaskExcelPandas, lambda path: pd.read_excel(path, engine="openpyxl")),
        (tasks.TaskExcelPandasSingle, lambda path: pd.read_excel(path, engine="openpyxl")),
        (tasks.TaskPickle, pd.read_pickle),
    ],
)
def test_frames_load_and_other_tools_open_their_files(kind, reader):
    flow = Workflow(saving(kind, FRAME))
    flow.run()
    pd.testing.assert_frame_equal(flow.outputLoad(), FRAME)
    pd.testing.assert_frame_equal(reader(flow.outputPath()), FRAME)
    assert flow.complete()


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (tasks.TaskJson, {"a": [1, None]}),
        (tasks.TaskMarkdown, "# é"),
        (tasks.TaskCache, {1}),
        (tasks.TaskPickle, None),
    ],
)
def test_other_values_load(kind, value):
    assert oryxnb.runLoad(saving(kind, value)) == value


def test_sheets_share_one_file():
    flow = Workflow(saving(tasks.TaskExcelPandas, {"a": FRAME, "b": FRAME[:1]}, persist=["a", "b"]))
    flow.run()
    assert [len(each) for each in flow.outputLoad()] == [2, 1]
    assert list(pd.read_excel(flow.outputPath(), sheet_name=None, engine="openpyxl")) == ["a", "b"]


def test_csv_keeps_every_digit():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=1000)})
    assert oryxnb.runLoad(saving(tasks.TaskCSVPandas, frame)).equals(frame)


def test_text_formats_keep_a_named_index():
    loaded = oryxnb.runLoad(saving(tasks.TaskCSVPandas, FRAME.groupby("s").sum()))
    assert list(loaded.s) == ["=1+1", "é"]


def test_a_memory_task_takes_what_cannot_be_pickled_and_writes_nothing(project):
    import threading

    lock = threading.Lock()
    assert oryxnb.runLoad(saving(tasks.TaskCache, lock)) is lock
    oryxnb.runLoad(saving(tasks.TaskCachePandas, pd.DataFrame({"s": ["confidential"]})))
    assert not any(b"confidential" in file.read_bytes() for file in project.rglob("*") if file.is_file())


@pytest.mark.parametrize("kind", [tasks.TaskCachePandas, tasks.TaskPqPandas, tasks.TaskPickle])
def test_changing_a_value_in_place_changes_nothing_stored(kind):
    class Source(kind):
        def run(self):
            frame = FRAME.copy()
            self.save(frame)
            frame.loc[0, "n"] = -1

    @oryxnb.requires(Source)
    class Spoiler(tasks.TaskPickle):
        side = oryxnb.Parameter()

        def run(self):
            frame = self.inputLoad()
            frame.loc[0, "n"] += 10
            self.save(int(frame.n[0]))

    flow = Workflow([Spoiler(side=1), Spoiler(side=2)])
    flow.run()
    loaded = flow.outputLoad(Source)
    loaded.loc[0, "n"] = 99
    assert flow.outputLoad() == [11, 11]
    assert flow.outputLoad(Source).n[0] == 1


@pytest.mark.parametrize(
    ("wiring", "call", "expected"),
    [
        (One, lambda t: t.inputLoad(), {"x": 1}),
        (One, lambda t: t.input().load(), {"x": 1}),
        (One, lambda t: (t.metaLoad(), t.inputLoadMetaJson()), ({1}, [1])),
        (Two, lambda t: t.inputLoad(), [1, 2]),
        (Two, lambda t: t.inputLoad(as_dict=True), {"u": 1, "v": 2}),
        (Two, lambda t: (t.inputLoad(keys="v"), t.inputLoad(keys=["v"]), t.input()["v"].load()), (2, [2], 2)),
        ([One, Two], lambda t: t.inputLoad(), [{"x": 1}, [1, 2]]),
        ([One, Two], lambda t: (t.inputLoad(task=1), t.metaLoad(key=1)), ([1, 2], "two")),
        ({"a": One, "b": Two}, lambda t: t.inputLoad(as_dict=True), {"a": {"x": 1}, "b": {"u": 1, "v": 2}}),
        (
            {"a": One, "b": Two},
            lambda t: (t.inputLoad(task="b", keys="u"), t.inputLoad(keys="a")),
            (1, {"x": 1}),
        ),
        ({"a": One, "b": Two}, lambda t: t.metaLoad(), {"a": {1}, "b": "two"}),
        (One, lambda t: t.requires().outputLoad(), {"x": 1}),
        (One, lambda t: t.input().path.read_text(), '{"x": 1}'),
    ],
)
def test_inputs_come_in_the_shape_of_the_wiring(wiring, call, expected):
    @oryxnb.requires(wiring)
    class Reader(tasks.TaskPickle):
        def run(self):
            self.save(call(self))

    flow = Workflow(Reader, path="elsewhere")
    flow.run()
    assert flow.outputLoad() == expected
    assert call(flow.get_task()) == expected  # and outside run(), as when debugging


def test_metadata_and_the_run_result():
    @oryxnb.requires(One, Two)
    class Both(tasks.TaskPickle):
        def run(self):
            self.save(1 / (self.x - 2))

    flow = oryxnb.WorkflowMulti(Both, {"good": {"x": 1}, "bad": {"x": 2}})
    result = flow.run(abort=False)
    assert (result["good"].success, result.did_run(Two), result.failure_of(Both).task) == (
        True,
        True,
        Both(x=2),
    )
    assert result.reasons[Two().task_id] == "never run"
    assert flow.outputLoadMeta(One) == {"good": {1}, "bad": {2}}
    assert flow.outputLoadMetaJson(One, "bad") == One(2).outputLoadMetaJson() == [2]
    assert Both().outputLoadAllMeta() == {"Both": None, "Two": "two", "One": {1}}
    assert oryxnb.taskflow_downstream(One, Both()) == {One(), Both()}
    with pytest.raises(NotCompleteError, match="did not call saveMeta"):
        Both().outputLoadMeta()


def test_fan_outs_stack_with_other_inputs():
    @oryxnb.requires({"base": One})
    @oryxnb.requires_each(Rows, year=lambda self: [2020, 2020 + self.x])
    class Report(tasks.TaskPickle):
        def run(self):
            grouped = self.inputLoad(flatten=False)
            self.save((list(self.inputLoad()), list(grouped["Rows"]), self.inputLoadConcat(task="Rows")))

    labels, years, frame = oryxnb.runLoad(Report, {"x": 2, "city": "Rome"})
    assert (labels, years) == (["base", 2020, 2022], [2020, 2022])
    assert frame.to_dict("list") == {"v": [2020, 2022], "year": [2020, 2022], "city": ["Rome", "Rome"]}
    assert list(Report().requires_grid(Rows, year=[1], city=["a", "b"])) == ["year_1_city_a", "year_1_city_b"]


def test_stacking_keeps_a_column_that_shares_a_parameters_name():
    frame = pd.DataFrame({"year": [1999]})
    with pytest.warns(UserWarning, match="year_param"):
        stacked = oryxnb.utils.concat_iter([("a", {"year": 2020, "tags": [1, 2]}, frame)])
    assert stacked.to_dict("records") == [{"year": 1999, "year_param": 2020, "tags": [1, 2]}]


def test_inherits_takes_parameters_and_no_inputs():
    @oryxnb.inherits(One, Rows)
    class Child(tasks.TaskPickle):
        pass

    child = Child(x=3, year=1)
    assert child.param_kwargs == {"x": 3, "note": "", "year": 1, "city": "Oslo"}
    assert (child.requires(), child.clone_parent(), child.clone(Rows, year=2)) == ([], One(3), Rows(2))


def test_parameters_are_normalised():
    Colour = enum.Enum("Colour", "RED BLUE")

    class Typed(tasks.TaskPickle):
        n = oryxnb.IntParameter()
        f = oryxnb.FloatParameter()
        b = oryxnb.BoolParameter()
        d = oryxnb.DateParameter()
        m = oryxnb.DictParameter()
        items = oryxnb.ListParameter()
        c = oryxnb.ChoiceParameter(choices=[1, 2])
        e = oryxnb.EnumParameter(enum=Colour)

    plain = Typed(3, 1.0, True, datetime.date(2024, 1, 2), {"a": 1}, [1], 2, Colour.RED)
    assert Typed(np.int64(3), 1, "true", "2024-01-02", '{"a": 1}', (1,), "2", "RED") == plain
    assert One(note="a") == One(note="b")
    assert len({Rows(1, city) for city in (1, "1", 1.0, True, None, [1], (1,))}) == 7
    for name, value in {
        "n": 1.5,
        "f": "x",
        "b": "maybe",
        "d": "2/1/24",
        "m": [],
        "items": "ab",
        "c": 3,
        "e": "RAD",
    }.items():
        with pytest.raises(ParameterError, match=f"Typed can't take {name}="):
            plain.clone(**{name: value})


def test_a_task_may_change_its_own_parameters_in_place():
    @oryxnb.task
    def grow(items):
        items.append(1)
        return items

    mine = []
    flow = Workflow(grow, {"items": mine})
    flow.run()
    assert (flow.outputLoad(), mine) == ([1], [])


def test_aggregators_group_by_requires_or_by_yield():
    @oryxnb.requires(One, Two)
    class Declared(tasks.TaskAggregator):
        pass

    class Yielded(tasks.TaskAggregator):
        def run(self):
            yield One()
            yield Two()

    assert oryxnb.runLoad(Declared) == [{"x": 1}, [1, 2]]
    assert Yielded().complete()
    Yielded().reset()
    assert oryxnb.run(Declared()).ran == [One(), Two()]


def test_an_external_task_reads_a_file_or_a_namesakes_result():
    class Given(tasks.TaskCSVPandas):
        external = True

    @oryxnb.task
    def total(Given):
        return int(Given.n.sum())

    with pytest.raises(TaskFailedError, match="external, and has no file at"):
        oryxnb.runLoad(total)
    Given().save(FRAME)
    assert oryxnb.runLoad(total) == 3
    Given().output().path.write_text("n\n7\n")
    assert oryxnb.runLoad(total) == 7

    Workflow(One, path="theirs").run()
    stub = type("One", (tasks.TaskJson,), {"external": True, "path": "theirs", "x": oryxnb.IntParameter(1)})
    assert Workflow(stub, path="mine").outputLoad() == {"x": 1}


def test_run_can_be_called_by_hand_or_can_yield_tasks():
    class Dynamic(tasks.TaskPickle):
        def run(self):
            found = yield [One(4), One(5)]
            self.output().save([each.load()["x"] for each in found])

    Dynamic().run()
    assert Dynamic().outputLoad() == [4, 5]


def test_a_task_can_write_its_own_file():
    class Streamed(tasks.TaskPqPandas):
        def run(self):
            with self.save_file() as path:
                FRAME.to_parquet(path)

    pd.testing.assert_frame_equal(oryxnb.runLoad(Streamed), FRAME)
    assert list(Workflow(Streamed).status().rows) == [2]


class TestFunctions:
    def test_arguments_are_inputs_or_parameters(self, nb):
        nb("""
            @task
            def big(raw, floor=100): return [n for n in raw if n > floor]
            @task
            def raw(path="sales.csv", output=1): return [len(path), 600 * output]
        """)
        assert nb.value("big, {'floor': 5, 'output': 2}") == [9, 1200]
        nb("raw = Workflow(raw, {'output': 2}).outputLoad()")
        assert nb.ran("big, {'floor': 500, 'output': 2}") == ["big(path='sales.csv', output=2, floor=500)"]

    def test_each_function_keeps_its_own_default(self, nb):
        nb("""
            @task
            def train(path="train.csv"): return path
            @task
            def test(path="test.csv"): return path
            @task
            def T(train, test): return train, test
            @task
            def export(train, path="out.csv"): return train, path
        """)
        assert nb.value() == ("train.csv", "test.csv")
        assert nb.value("T, {'path': 'both.csv'}") == ("both.csv", "both.csv")
        assert nb.value("export") == ("train.csv", "out.csv")

    def test_a_task_made_by_exec_with_no_module(self, nb):
        nb("names = {'task': task}; exec('@task\\ndef T(): return 2', names)")
        assert nb.value("names['T']") == 2

    def test_coroutines_and_generators(self, nb):
        nb("@task\nasync def A(): return 2\n@task\ndef T(A): yield from range(A)")
        assert nb.value() == [0, 1]

    def test_a_new_default_finds_the_result_for_that_value(self, nb):
        nb("@task\ndef T(n=1): return n")
        nb.ran("T, {'n': 2}")
        nb("@task\ndef T(n=2): return n")
        assert nb.ran() == []

    def test_a_cell_is_a_task(self, nb):
        nb("sales, RATE = [1, 2], 2\n@task\ndef extra(): return 10")
        nb("tasks.cell_task('T', 'sales = sales + [extra]\\n[n * RATE for n in sales]', globals())")
        assert nb.value() == [2, 4, 20]
        assert nb("sales") == [1, 2]
        nb("sales.append(3)")
        assert nb.reason() == "sales changed"


class TestBadInput:
    def test_parameters(self):
        with pytest.raises(
            ParameterError, match=r"Rows needs the parameter 'year'\. Try: %oryx run Rows year="
        ):
            Workflow(Rows).run()
        for misspelt in (lambda: Rows(yaer=1), lambda: Workflow(Rows, {"yaer": 1})):
            with pytest.raises(ParameterError, match="Did you mean 'year'"):
                misspelt()

    def test_a_cycle_is_named(self):
        class Loop(tasks.TaskPickle):
            n = oryxnb.IntParameter()

            def requires(self):
                return Loop((self.n + 1) % 2)

        with pytest.raises(GraphError, match=r"Loop\(n=0\) -> Loop\(n=1\) -> Loop\(n=0\)"):
            oryxnb.run(Loop(0))

    def test_a_cycle_of_functions_is_named(self, nb):
        nb("@task\ndef A(T): pass\n@task\ndef T(A): pass")
        with pytest.raises(GraphError, match="T -> A -> T"):
            nb.ran()

    def test_a_class_in_place_of_a_task(self):
        with pytest.raises(GraphError, match=r"Call it: One\(\)"):
            oryxnb.run(type("T", (tasks.TaskPickle,), {"requires": lambda self: One})())

    @pytest.mark.parametrize(
        ("cls", "message"),
        [
            (type("T", (tasks.TaskPickle,), {"run": lambda self: 1}), "instead of returning it"),
            (saving(tasks.TaskPqPandas, [1]), "it is of type list, not a DataFrame.*TaskPickle"),
            (saving(tasks.TaskJson, {1}), "JSON has no form for a set"),
            (saving(tasks.TaskPickle, (n for n in "a")), "TaskCache"),
            (saving(tasks.TaskPickle, {"a": 1}, persists=["a", "b"]), r"persists \['a', 'b'\]"),
        ],
    )
    def test_what_cannot_be_saved(self, cls, message):
        with pytest.raises(TaskFailedError, match=message):
            oryxnb.run(cls())
        with pytest.raises(NotCompleteError):
            cls().outputLoad()

    def test_a_missing_column_is_told_from_the_users_line(self):
        @oryxnb.task
        def broken():
            return pd.DataFrame({"x": [1]})["y"]

        assert '["y"]' in Workflow(broken).run(abort=False).failed[0].traceback.splitlines()[2]

    def test_a_failure_shows_the_users_line_and_stops_only_its_branch(self):
        @oryxnb.task
        def broken(One):
            print("got this far")
            return One["y"]

        @oryxnb.task
        def after(broken):
            return 1

        flow = Workflow([after, Two])
        result = flow.run(abort=False)
        assert (result.success, result.ran, result.not_run) == (False, [One(), Two()], [after()])
        assert 'return One["y"]' in result.failed[0].traceback.splitlines()[2]
        assert list(flow.status().status) == ["complete", "failed", "pending", "complete"]
        assert flow.plan().nodes[1].last.log == "got this far\n"
        with pytest.raises(TaskFailedError, match=r"broken\(x=1\) failed: KeyError: 'y'") as raised:
            flow.run()
        assert isinstance(raised.value.__cause__, KeyError)


def test_an_external_output_is_refused_by_a_store_at_a_url(nb):
    nb("class Given(tasks.TaskJson): external = True\noryxnb.set_dir('memory://team/project')")
    with pytest.raises(oryxnb.OryxError, match="Set `path` on it"):
        nb("Given().save(1)")
    assert not list(nb.folder.glob("memory*"))


@pytest.mark.parametrize("argument", ["at: dt.date", "at=dt.date(2020, 1, 1)"])
def test_a_functions_date_refuses_a_time_of_day(nb, argument):
    nb(f"import datetime as dt, pandas as pd\n@task\ndef T({argument}): return at")
    with pytest.raises(ParameterError, match=r"T can't take at=.*no time of day"):
        nb("T(dt.datetime(2021, 2, 3, 10))")
    assert nb("T(pd.Timestamp('2021-02-03')) == T(dt.date(2021, 2, 3))")
    nb("@task\ndef T(at: dt.datetime = dt.date(2020, 1, 1)): return at")
    assert (
        nb("Workflow(T(dt.datetime(2021, 2, 3, 10))).run(); T(dt.datetime(2021, 2, 3, 10)).outputLoad().hour")
        == 10
    )


def test_a_classes_date_warns_that_it_drops_the_time():
    class Day(tasks.TaskPickle):
        at = oryxnb.DateParameter()

    with pytest.warns(UserWarning, match="drops the time of day") as caught:
        assert Day(datetime.datetime(2021, 2, 3, 10)).at == datetime.date(2021, 2, 3)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("annotation", ["int | None", "Optional[int]", "'int'", "int | str"])
def test_a_fraction_is_no_int_in_a_union_either(nb, annotation):
    nb(f"from typing import Optional\nimport numpy as np\n@task\ndef T(cap: {annotation} = None): return cap")
    for value in ("3.5", "np.float64(-0.5)"):
        with pytest.raises(ParameterError, match=r"T can't take cap=.*whole number"):
            nb(f"T(cap={value})")
    assert nb("[T(cap).cap for cap in (3, 3.0, None, np.inf)]") == [3, 3, None, np.inf]
    nb("@task\ndef T(cap: int | float | None = None): return cap")
    assert nb("T(3.5).cap") == 3.5
