"""An earlier result is never mixed with later code, and its recorded cause stays as it was."""

import pytest

from oryxnb import OryxError, StoreError, TaskFailedError

HELPER = "def squash(x): return x * {}\n"


@pytest.mark.parametrize("options", ["", "workers=2"])
@pytest.mark.parametrize("held", ["squash", "lambda x: squash(x)", "functools.partial(outer)", "Model()"])
def test_a_version_loads_only_with_the_code_that_it_had(nb, held, options):
    nb(f"""
        import functools
        {HELPER.format(2)}
        def outer(x): return squash(x)
        class Model:
            def __call__(self, x): return squash(x)
        @task
        def T(): return {held}
        flow = Workflow(T)
    """)
    nb.ran(options=options)
    nb(HELPER.format(3))
    assert nb.value()(1) == 3
    with pytest.raises(StoreError, match=r"Version 1 of T.*squash\(\).*has changed.*earlier code back"):
        nb("flow.outputLoad(version=1)")
    assert nb("flow.outputLoad(version=2)(1), flow.outputLoad(version=1, new_code=True)(1)") == (3, 3)
    nb(HELPER.format(2) + "@task\ndef T(): return None")
    assert nb("flow.outputLoad(version=1)(1)") == 2


@pytest.mark.parametrize("held", ["lambda: mine.RATE", "lambda: mine.rate()", "mine.rate"])
def test_a_value_in_a_module_counts(nb, project, held):
    (project / "mine.py").write_text("RATE = 1\ndef rate(): return RATE")
    nb(f"import mine\n@task\ndef T(): return {held}")
    nb.ran()
    (project / "mine.py").write_text("RATE = 22\ndef rate(): return RATE")
    with pytest.raises(StoreError, match=r"RATE.* has changed"):
        nb("Workflow(T).outputLoad(version=1)")


def test_a_helper_in_a_formula_counts(nb):
    pytest.importorskip("statsmodels")
    nb(f"""
        import pandas as pd, statsmodels.formula.api as smf
        {HELPER.format(2)}
        @task
        def T(): return smf.ols("y ~ squash(x)", pd.DataFrame({{"x": [1, 2, 4], "y": [1, 2, 4]}})).fit()
    """)
    nb.ran()
    nb("x, new = 5, pd.DataFrame({'x': [8]})\n@task\ndef T(): return None")
    assert nb("round(Workflow(T).outputLoad(version=1).predict(new)[0])") == 8
    nb(HELPER.format(3))
    with pytest.raises(StoreError, match=r"squash\(\) has changed"):
        nb("Workflow(T).outputLoad(version=1)")


def test_code_that_only_passes_through_a_task_counts_after_a_restart(nb):
    cell = HELPER + "@task\ndef A(): return squash\n@task\ndef T(A): return [A]"
    for factor in (2, 3):
        nb.restart()
        nb(cell.format(factor))
        nb.ran()
    with pytest.raises(StoreError, match=r"squash\(\) has changed"):
        nb("Workflow(T).outputLoad(version=1)")
    nb.restart()
    nb("@task\ndef T(): return None")
    with pytest.raises(StoreError, match="squash is not defined now"):
        nb("Workflow(T).outputLoad(version=1)")


class TestAfterAnEdit:
    CELL = """
        import dataclasses
        @dataclasses.dataclass
        class Model:
            weight: int
            def predict(self): return self.weight * {0}
        @task(persists=["model", "score"])
        def T(): return {{"fitted": Model({0}), "auc": {0}}}, {0}
        flow = Workflow(T)
    """

    @pytest.fixture(autouse=True)
    def edited(self, nb):
        nb(self.CELL.format(2))
        nb("first = flow.run()")
        nb(self.CELL.format(3))

    def test_what_needs_no_such_code_is_still_there(self, nb):
        nb.ran()
        assert nb("flow.outputLoad(keys='score', version=1)") == 2
        assert nb("flow.experiments()[['model.auc', 'score']].values.tolist()") == [[2, 2], [3, 3]]
        diff = str(nb("flow.diff()"))
        assert "Model.predict() has changed, so only the stored values are compared" in diff
        assert "Model(weight=2)" in diff and "Model(weight=3)" in diff

    def test_an_earlier_runs_result_is_refused(self, nb):
        with pytest.raises(StoreError, match=r"Model.predict\(\) has changed"):
            nb("first.load()")

    def test_an_external_task_that_names_the_version_is_refused(self, nb):
        nb("""
            class T(tasks.TaskPickle):
                external, persists = 1, ["model", "score"]
            @task
            def U(T): return T["model"]["fitted"].predict()
        """)
        with pytest.raises(TaskFailedError, match=r"Model.predict\(\) has changed"):
            nb.ran("U")

    def test_an_accepted_edit_goes_with_the_version(self, nb):
        nb("flow.accept()\n@task(persists=['model', 'score'])\ndef T(): return 0, 0")
        assert nb("flow.outputLoad(keys='model', version=1)['fitted'].predict()") == 6


def test_numbers_are_not_read_under_a_later_tuples_names(nb):
    for fields in ("auc loss", "loss auc"):
        nb(f"import collections\nScore = collections.namedtuple('Score', '{fields}')")
        nb("@task\ndef T(): return Score(auc=1, loss=2)")
        nb.ran()
    assert nb("Workflow(T).experiments().auc.dropna().tolist()") == [1]


def test_past_causes_do_not_depend_on_the_present_code(nb):
    team = "import dataclasses\n@dataclasses.dataclass\nclass Team:\n    rating: int = {}"
    nb(
        team.format(1500)
        + "\n@task\ndef A(): return Team(Team().rating * RATE)\n@task\ndef T(A): return A.rating"
    )
    for rate in (1, 2):
        nb(f"RATE = {rate}")
        nb.ran()
    causes = ["first run", "RATE changed from 1 to 2", "Team.rating changed from 1500 to 10"]
    nb(team.format(10))
    nb.ran()
    assert nb("Workflow(T).experiments().changed.tolist()") == causes
    nb("del A, Team\n@task\ndef T(): return 0")
    assert nb("Workflow(T).experiments().changed.tolist()") == causes


def test_history_has_a_cause_that_the_records_do_not_show(nb):
    nb("import pathlib\n@task\ndef T(k): pathlib.Path('r.txt').write_text(str(k))")
    for k in (1, 2, 1):
        nb.ran(f"T(k={k})")
    assert nb("Workflow(T(k=1)).history().changed.tolist()")[1] == "r.txt, which it wrote, has changed"


def changed(nb):
    return nb("Workflow(T).experiments().changed.tolist()")[1:]


@pytest.mark.parametrize("options", ["", "workers=2"])
def test_a_change_that_had_no_effect_is_not_blamed_later(nb, options):
    nb("""
        @task
        def fit(kind): return (DEPTH if kind == "rf" else 0) + CLIP
        @task
        def score(fit): return fit
        @oryxnb.requires_each(score, kind=["lr", "rf"])
        @task
        def T(score): return score.value.sum() * SCALE
    """)
    for values in [
        "4, 1, 1",
        "6, 1, 1",
        "6, 2, 1",
        "4, 1, 2",
        "4, 3, 2",
    ]:  # the fourth takes up old fits again
        nb(f"DEPTH, CLIP, SCALE = {values}; Workflow(T).run({options})")
    assert [set(each.split(", ")) for each in nb("Workflow(T).history().changed")[1:]] == [
        {"DEPTH"},
        {"CLIP"},
        {"DEPTH", "CLIP", "SCALE"},
        {"CLIP"},
    ]
    assert changed(nb)[-1] == "CLIP changed from 1 to 3"


def test_accepting_an_edit_does_not_rewrite_the_past(nb):
    nb("@task\ndef A(n=1): return n * 2\n@task\ndef T(A): return A")
    nb.ran("T(n=2)")
    nb.ran()
    for body in ("n + n", "2 * n"):
        nb(f"@task\ndef A(n=1): return {body}")
        nb("Workflow(T).accept(A)")
        assert nb.ran() == []
        assert changed(nb) == ["n changed from 2 to 1"]


def test_a_removed_item_is_told_by_its_cause(nb):
    nb("@task\ndef items(): return ITEMS\n@task\ndef A(n): return n")
    nb("@oryxnb.requires_each(A, n=items)\n@task\ndef T(A): return len(A)")
    for items in ([1, 2], [1]):
        nb(f"ITEMS = {items}")
        nb.ran()
    assert nb("Workflow(T).history().changed[1]") == "ITEMS"


def test_an_external_input_keeps_its_name_when_the_graph_changes(nb):
    nb("class Rates(oryxnb.tasks.TaskJson): external = True\n@task\ndef T(Rates): return Rates")
    for rate in (1, 20):
        nb(f"Rates().save({rate})")
        nb.ran()
    nb("@task\ndef A(): return 1\n@task\ndef T(A): return A")
    assert changed(nb) == ["Rates changed"]


def test_a_parameter_is_quoted_as_in_the_tasks_name(nb):
    nb("import pandas as pd\n@task\ndef T(month=None): return 1")
    for month in (1, 2):
        nb.ran(f"T(pd.Period('2024-0{month}'))")
    assert changed(nb) == ["month changed from Period('2024-01', 'M') to Period('2024-02', 'M')"]


def test_diff_says_that_gc_removed_the_other_versions(nb):
    nb("@task\ndef T(): return RATE\nfor RATE in range(4): Workflow(T).run()\nWorkflow(T).gc()")
    with pytest.raises(OryxError, match=r"only version 4 left.*gc has removed"):
        nb("Workflow(T).diff()")


def test_a_row_is_not_compared_with_other_parameters_after_gc(nb):
    nb("@task\ndef T(n): return n * RATE\nRATE = 1")
    nb("Workflow(T(1)).run(); Workflow(T(2)).run(); RATE = 2; Workflow(T(2)).run(); Workflow(T(2)).gc()")
    assert nb("Workflow(T(2)).experiments().changed.tolist()") == [
        "first run",
        "RATE changed from 1 to 2",
    ]


def test_the_cause_of_a_result_outlasts_each_gc(nb):
    nb("@task\ndef U(): return A\n@task\ndef T(U): return U + B\nflow = Workflow(T)")
    nb("for A, B in [(1, 1), (1, 2), (2, 2)]: flow.run()\nflow.gc(); flow.gc()")
    assert nb("flow.history().changed.tolist()") == ["A"]
    with pytest.raises(OryxError, match=r"T\(\) has only version 3, and gc"):
        nb("flow.outputLoad(version=1)")


def test_a_diff_spells_out_a_large_whole_number(nb):
    nb("@task\ndef T(): return {'ms': 1517539602860.0 + A}\nfor A in (0, 1000): Workflow(T).run()")
    assert "1517539602860 -> 1517539603860" in nb("str(Workflow(T).diff())")
    assert ">1517539603860<" in nb("Workflow(T).diff()._repr_html_()")


def test_a_gap_that_gc_left_is_named(nb):
    nb("@task\ndef T(): return A + B\nflow = Workflow(T)")
    nb("for A, B in [(1, 1), (2, 1), (1, 1)]: flow.run()\nflow.gc(); A, B = 2, 5; flow.run()")
    assert nb("flow.history().changed.tolist()") == ["first run", "since version 1: A, B"]


def test_a_removed_input_is_not_mistaken_for_an_older_one_with_its_output(nb):
    nb("""
        @task
        def U(): return SIZE + 0 * IDLE
        @task
        def T(U): return U + OWN
        flow, OWN = Workflow(T), 0
        SIZE, IDLE = 1, 0; Workflow(U).run()
        SIZE, IDLE = 1, 1; flow.run()
        SIZE, IDLE = 2, 1; flow.run()
    """)
    assert nb("flow.history().changed.tolist()") == ["first run", "SIZE"]
    nb("""
        database = flow.plan().cache.database  # as gc does where other notebooks stand on the rest
        second = database.versions("U()")[2].created_ns
        database.remove([each.row for each in database.inventory() if each.created_ns == second])
    """)
    assert nb("flow.history().changed.tolist()") == ["first run", "its input U() changed"]


def test_an_edited_default_is_named(nb):
    code = """
        @task
        def U(kind, lo={}): return dict(value=lo)
        @oryxnb.requires_each(U, kind={})
        @task
        def T(U): return 1
    """
    nb(code.format(1, ["a"]))
    nb.ran()
    nb(code.format(2, ["a", "b"]))
    edited = "never run with lo=2 (it last ran with lo=1)"
    assert list(nb("Workflow(T).run().reasons").values()) == [edited, "never run", edited]
