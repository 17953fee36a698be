"""Trying tasks out: the plain function, overrides, one task's parameter, and the frame of experiments."""

import pytest
from cells import script

from oryxnb import GraphError, NotCompleteError, OryxError, ParameterError, TaskFailedError


def test_a_task_that_calls_anothers_function_follows_its_code_and_defaults(nb):
    nb("@task\ndef T(): return A.function(2)")
    for body, default, expected in [("n * k", 3, 6), ("n + k", 3, 5), ("n + k", 4, 6)]:
        nb(f"@task\ndef A(n, k={default}): return {body}")
        assert nb.value() == expected


class TestOverrides:
    @pytest.fixture(autouse=True)
    def defined(self, nb):
        nb("""
            @task
            def source(): return [1, 2, 3]
            @task
            def raw(source, n=1): return source * n
            @task
            def rate(): return 10
            @task
            def T(raw, rate): return sum(raw) * rate
        """)

    def test_only_what_is_below_runs(self, nb):
        assert nb.ran("T, overrides={raw: [5]}") == ["rate()", "T(n=1)"]
        assert nb.value("T, overrides={raw: [5]}") == 50
        assert nb.value("T, overrides={'raw': [6], rate: 2}", "workers=2") == 12
        assert nb("Workflow(T, overrides={raw: [5]}).get_task().outputLoad()") == 50
        assert nb("Workflow(T, overrides={raw: [5]}).get_task(rate).outputLoad()") == 10

    def test_no_made_up_result_takes_a_real_ones_place(self, nb):
        nb.ran("T, overrides={raw: [5]}")
        assert list(nb.statuses().values()) == ["pending", "pending", "complete", "pending"]
        nb.ran()
        nb.ran("T, overrides={raw: [6]}")
        nb("trial = Workflow(T, overrides={raw: [6]}); trial.gc(); trial.reset(T)")
        assert (nb.ran(), nb.value()) == ([], 60)
        assert nb("len(Workflow(T).history(all_params=True)), len(Workflow(T).experiments())") == (1, 1)
        nb("@task(external=True)\ndef T(n=1): pass")
        assert nb.value() == 60

    def test_a_real_reset_counts(self, nb):
        nb.ran("T, overrides={raw: [5]}")
        nb("Workflow(T).reset()")
        assert nb.ran("T, overrides={raw: [5]}") == ["T(n=1)"]

    def test_one_child_of_a_fan_out(self, nb):
        nb("@task\ndef raw(n): return n")
        nb("@oryxnb.requires_each(raw, n=source)\n@task\ndef T(raw): return raw.value.tolist()")
        assert nb.value("T, overrides={raw(2): 20}") == [1, 20, 3]
        assert nb.value("T, overrides={source: [7]}") == [7]
        assert nb("len(Workflow(T).history())") == 0

    def test_one_that_is_not_in_the_graph_is_refused(self, nb):
        with pytest.raises(GraphError, match=r"has raw\(n=2\), which is no input"):
            nb.ran("T, overrides={raw(n=2): []}")


class TestOneTasksParameter:
    @pytest.fixture(autouse=True)
    def defined(self, nb):
        nb("""
            @task
            def sales(path="s", year: int = 1, password=""): return f"{path}{year}"
            @task
            def costs(path="c", year: int = 1, password=""): return f"{path}{year}"
            @task
            def clean(sales): return sales
            @task
            def T(clean, costs, year: int = 1): return f"{clean} {costs} {year}"
        """)

    @pytest.mark.parametrize(
        ("params", "value"),
        [
            ({"sales.path": "x"}, "x1 c1 1"),
            ({"path": "x", "costs.path": "y"}, "x1 y1 1"),
            ({"sales.year": "2"}, "s2 c1 1"),
            ({"T.year": 2}, "s1 c1 2"),
            ({"T.year": 2, "year": 3, "costs.year": 4}, "s3 c4 2"),
        ],
    )
    def test_only_that_task_gets_it(self, nb, params, value):
        assert nb.value(f"T, {params}") == value
        assert nb.value() == "s1 c1 1"
        assert nb.ran(f"T, {params}") == []

    def test_it_is_the_plain_name_where_no_other_task_has_that(self, nb):
        nb.ran("T, {'sales.path': 'x'}")
        assert nb.ran("clean, {'path': 'x'}") == nb.ran("clean, {'sales.path': 'x'}") == []
        assert nb("Workflow(T, {'sales.path': 'x'}).outputLoad(sales)") == "x1"

    def test_flows_and_experiments_tell_its_values_apart(self, nb):
        nb("flows = oryxnb.WorkflowMulti(T, {'sales.path': ['x', 'y']}); flows.run()")
        assert nb("flows.outputLoad()") == {0: "x1 c1 1", 1: "y1 c1 1"}
        assert nb("flows.experiments()['sales.path'].tolist()") == ["x", "y"]

    def test_each_of_two_without_a_default(self, nb):
        nb("@task\ndef A(n): return n\n@task\ndef B(n): return n\n@task\ndef T(A, B): return A, B")
        assert nb.value("T, {'A.n': 1, 'B.n': 2}") == (1, 2)

    def test_a_secret_stays_hidden(self, nb):
        assert "hunter22" not in str(nb.ran("T, {'sales.password': 'hunter22'}"))
        assert "hunter22" not in str(
            nb("Workflow(T, {'sales.password': 'hunter22'}).status().params.tolist()")
        )

    def test_a_near_miss(self, nb):
        with pytest.raises(ParameterError, match=r"Did you mean 'sales\.path'"):
            nb.ran("T, {'sale.path': 'x'}")


class TestExternalTasks:
    def use(self, nb, choice):
        nb(f"@task(external={choice!r})\ndef A(): pass\n@task\ndef T(A): return A")
        return nb.value()

    def test_it_asks_where_several_results_fit(self, nb):
        for body in ("1", "0 + 1"):
            script(f"@task\ndef A(): return {body}\nWorkflow(A).run()")
        assert self.use(nb, True) == 1
        script("@task\ndef A(): return 2\nWorkflow(A).run()")
        with pytest.raises(TaskFailedError, match=r"2 stored results fit: version 3 of .*, version 2 of"):
            self.use(nb, True)
        assert (self.use(nb, 1), self.use(nb, "newest")) == (1, 2)
        with pytest.raises(TaskFailedError, match="has no version 9"):
            self.use(nb, 9)

    def test_a_result_from_before_a_reset_does_not_fit(self, nb):
        script("@task\ndef A(): return 1\nWorkflow(A).run()\nWorkflow(A).reset()")
        with pytest.raises(TaskFailedError, match="has no file at"):
            self.use(nb, True)


class TestOryxflowProjects:
    def test_a_class_that_saves_nothing(self, nb):
        cells = """
            @task
            def A(): return {}
            @oryxnb.requires(A)
            class Check(tasks.TaskPqPandas):
                def run(self): assert self.inputLoad() > 0
            @oryxnb.requires(Check)
            class T(oryxnb.Task):
                def run(self): print("uploaded")
        """
        for number in (1, 2):
            nb(cells.format(number))
            assert (nb.ran(), nb.ran()) == (["A()", "Check()", "T()"], [])
        with pytest.raises(NotCompleteError, match=r"Check\(\) did not call self.save"):
            nb("Workflow(Check).outputLoad()")
        assert nb("Workflow(T).outputLoadAll()") == {"A": 2}

    def test_preview_shows_inherited_parameters(self, nb):
        nb("@task\ndef A(n=1): return n\n@task\ndef T(A): return A")
        assert "--[A-{'n': '2'} (PENDING)]" in nb("Workflow(T, {'n': 2}).preview(print_it=False)")

    def test_returning_in_place_of_saving_is_still_refused(self, nb):
        nb("class T(tasks.TaskJson):\n    def run(self): return 1")
        with pytest.raises(TaskFailedError, match="instead of returning it"):
            nb.ran()

    def test_a_later_namesake_in_a_module_does_not_rewire(self, nb, project):
        part = """
class Load(tasks.TaskJson):
    def run(self): self.save({0})
@oryxnb.requires(Load)
class Class{0}(tasks.TaskJson):
    def run(self): self.save(self.inputLoad() + EXTRA)
@task
def function{0}(Load): return Load + EXTRA
"""
        head = "import oryxnb\nfrom oryxnb import task, tasks\nEXTRA = {}\n"
        for extra in (0, 100):
            (project / "steps.py").write_text(head.format(extra) + part.format(1) + part.format(2))
            nb("import steps")
            nb("Workflow(steps.Class2).status()")
            found = [nb.value(f"steps.{name}") for name in ("Class1", "function1", "Class2", "function2")]
            assert found == [extra + each for each in (1, 1, 2, 2)]


class TestExperiments:
    CELLS = """
        from pathlib import Path
        @task
        def raw(): return int(Path("n.txt").read_text())
        @task
        def features(raw): return raw * {}
        @task
        def model(features, depth=1): return features * depth * RATE
        @task
        def T(model): return {{"auc": model / 100, "name": "x", "test": {{"loss": model}}}}
    """

    @pytest.fixture(autouse=True)
    def tried(self, nb, project, monkeypatch):
        monkeypatch.setenv("ORYXNB_USER", "ada")
        (project / "n.txt").write_text("1")
        nb("RATE = 1")
        nb(self.CELLS.format(1))
        nb.ran()
        nb.ran("T, {'depth': 2}")
        nb(self.CELLS.format(3))
        nb.ran()
        (project / "n.txt").write_text("2")
        nb("RATE = 5")
        nb.ran()

    def test_one_frame_with_root_causes_and_numbers(self, nb):
        frame = nb("Workflow(T).experiments()")
        assert frame[
            ["depth", "version", "by", "changed", "current", "auc", "test.loss"]
        ].values.tolist() == [
            [1, 1, "ada", "first run", False, 0.01, 1],
            [2, 1, "ada", "depth changed from 1 to 2", False, 0.02, 2],
            [1, 2, "ada", "features() was edited", False, 0.03, 3],
            [1, 3, "ada", "RATE changed from 1 to 5; n.txt changed", True, 0.3, 30],
        ]
        assert frame.attrs == {"parameters": ["depth"], "metrics": ["auc", "test.loss"]}
        assert nb("Workflow(T).history().changed.tolist()") == ["first run", "features()", "RATE, n.txt"]

    def test_version_numbers_survive_gc(self, nb):
        nb("flow = Workflow(T)")
        assert nb("flow.outputLoad(version=2)['auc']") == 0.03
        nb("flow.gc(); RATE = 6; flow.run()")
        assert nb("flow.history().version.tolist()") == [3, 4]
        assert nb("flow.history().changed.tolist()") == ["RATE, n.txt", "RATE"]
        assert nb("flow.outputLoad(version=3)['auc'], flow.diff().old") == (0.3, 3)
        with pytest.raises(OryxError, match="versions 3, 4, and gc has removed version 2"):
            nb("flow.outputLoad(version=2)")


@pytest.mark.parametrize(
    ("output", "numbers"),
    [
        ("0.5", {"value": 0.5}),
        ("pd.Series({'r2': 0.5})", {"r2": 0.5}),
        ("pd.DataFrame({'r2': [0.5], 'n': [3], 'kind': ['a']})", {"r2": 0.5, "n_value": 3}),
        ("pd.DataFrame({'metric': ['r2', 'mae'], 'score': [0.5, 2]})", {"r2": 0.5, "mae": 2}),
        ("pd.DataFrame({'x': range(99)})", {"rows": 99}),
        ("'text'", {}),
    ],
)
def test_an_outputs_numbers(nb, output, numbers):
    nb(f"import pandas as pd\n@task\ndef T(n=1): return {output}")
    assert nb("Workflow(T).experiments()").empty
    nb.ran()
    frame = nb("Workflow(T).experiments()")
    assert frame[frame.attrs["metrics"]].iloc[0].to_dict() == numbers
