"""Running, resetting and steering workflows."""

import time

import pandas as pd
import pytest
from cells import PRELUDE, script

import oryxnb
from oryxnb import NotCompleteError, Workflow, WorkflowMulti, tasks

SHOPS = """
import pandas as pd
REGIONS = {"north": {"no": ["Oslo", "Bodø"], "se": ["Umeå"]}, "south": {"it": ["Rome"]}}
ran = []

class City(tasks.TaskCachePandas):
    region, country, city = oryxnb.Parameter(), oryxnb.Parameter(), oryxnb.Parameter()
    def run(self):
        ran.append(self.city)
        self.save(pd.DataFrame({"sold": [1, 2]}))

class Country(tasks.TaskCachePandas):
    region, country = oryxnb.Parameter(), oryxnb.Parameter()
    def requires(self):
        return {c: self.clone(City, city=c) for c in REGIONS[self.region][self.country]}
    def run(self):
        ran.append(self.country)
        self.save(self.inputLoadConcat().assign(double=lambda rows: rows.sold * 2))

@oryxnb.requires_each(Country, country=lambda self: list(REGIONS[self.region]))
class Region(tasks.TaskCachePandas):
    def run(self):
        ran.append(self.region)
        self.save(self.inputLoadConcat())

def rerun(flow):
    ran.clear()
    flow.run()
    return sorted(ran)

flow = oryxnb.WorkflowMulti(Region, params={"region": list(REGIONS)})
"""
DEVELOPING = """
assert len(rerun(flow)) == 9
assert list(flow.outputLoadConcat(Region).columns) == ["sold", "region", "country", "city", "double"]
norway = Workflow(Country, {"region": "north", "country": "no"})
norway.reset()
assert rerun(norway) == ["no"]
assert rerun(flow) == ["north"]
flow.reset_upstream(Region, only=Country)
assert rerun(flow) == ["it", "no", "north", "se", "south"]
print(len(flow.outputLoadConcat(Region)))
"""


def test_a_hierarchy_in_a_script():
    assert script(SHOPS + DEVELOPING) == "8"


def test_a_hierarchy_in_cells(kernel):
    for cell in (PRELUDE + SHOPS).split("\n\n"):
        kernel.run(cell)
    assert kernel.run(DEVELOPING).text == "8\n"


@pytest.fixture
def shops(nb):
    nb(SHOPS + "flow.run()")
    return nb


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("flow.reset(City('north', 'se', 'Umeå'))", ["Umeå", "north", "se"]),
        ("flow.reset(Country, flow=1)", ["it", "south"]),
        ("flow.reset(Region, 0)", ["north"]),
        ("flow.reset_upstream(flow=1)", ["Rome", "it", "south"]),
        ("flow.reset_downstream(Country, flow=1)", ["it", "south"]),
        ("oryxnb.invalidate_upstream(Region(region='south'), only=Country)", ["it", "south"]),
        ("oryxnb.invalidate_downstream(City, Region(region='south'))", ["Rome", "it", "south"]),
    ],
)
def test_a_reset_reruns_its_branch_and_can_be_undone(shops, call, expected):
    assert len(shops(call)) == len(expected)
    assert shops("list(flow.status().status).count('pending')") == len(expected)
    shops("flow.undo_reset()")
    assert shops("rerun(flow)") == []
    shops(call)
    assert shops("rerun(flow)") == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [("forced_all=True", 1), ("forced_all_upstream=True", 3), ("forced=[Country]", 2)],
)
def test_forcing(shops, options, expected):
    assert len(shops(f"flow.run(flow=1, {options}).ran")) == expected


def test_asking_about_the_graph(shops):
    assert shops("len(flow.dependents(Country, flow=0)), len(flow.dependencies(flow=0))") == (3, 6)
    assert shops("[len(route) for route in flow.dependents('City', flow=0, paths=True)]") == [3, 3, 3]
    assert shops("flow.get_task()[1].region, flow.get_flow(1).params") == ("south", {"region": "south"})
    assert shops("list(flow.outputLoadAll(flow=1))") == ["Region", "Country", "City"]
    assert shops("len(flow.outputLoad(Country, flow=1))") == 2
    assert shops("{name: len(part.complete) for name, part in flow.run().items()}") == {0: 6, 1: 3}
    assert "(COMPLETE)" in shops("flow.preview(flow=0, print_it=False)")
    with pytest.raises(oryxnb.ParameterError, match="has 2 Country tasks"):
        shops("flow.outputLoad(Country, flow=0)")


def test_no_result_from_before_a_reset_comes_back(nb):
    cell = "import time\n@task\ndef T(): return time.time_ns() + {}"
    nb(cell.format(0))
    first = nb.value()
    nb(cell.format(1))
    nb("Workflow(T).reset()")
    nb(cell.format(0))
    assert nb.value() != first
    nb("Workflow(T).undo_reset()")
    assert nb.value() == first


@oryxnb.task
def square(a=1, b=0):
    return pd.DataFrame({"square": [a * a + b]})


def test_grids():
    utils = oryxnb.utils
    assert list(WorkflowMulti(square, {"a": [1, 2], "b": [3]}).params) == ["a_1_b_3", "a_2_b_3"]
    assert WorkflowMulti(square, [{"a": 1}]).params == utils.params_generator_df(pd.DataFrame({"a": [1]}))
    assert utils.params_generator_single({"a": [1]}, {"b": 2}) == {0: {"b": 2, "a": 1}}
    assert list(utils.params_generator_multiple({"a": [1], "b": [2]})) == ["a_1_b_2"]
    assert utils.params_generator_dictlist({"a": [1, 2], "b": [3, 4]})[1] == {"a": 2, "b": 3}
    assert oryxnb.runIterConcat(square, {"a": [2, 3]}).to_dict("list") == {"square": [4, 9], "a": [2, 3]}


def test_stores_are_chosen_by_path_env_and_set_dir(project):
    flow = Workflow(square, path="results", env="prod")
    assert not flow.complete()
    assert list(project.iterdir()) == []
    flow.run()
    assert flow.outputPath().is_relative_to(project / "results" / "env=prod")
    assert flow.get_task().complete()
    assert not square().complete()
    oryxnb.set_dir("results/env=prod")
    assert square().complete()


def test_an_attached_flow_is_an_input():
    class Reader(tasks.TaskPickle):
        def run(self):
            self.save(int(self.flows["other"].outputLoad().square[0]))

    for a in (2, 3):
        other, flow = Workflow(square, {"a": a}, path="other"), Workflow(Reader)
        other.run()
        flow.attach_flow(other, "other")
        flow.run()
        assert flow.outputLoad() == a * a


def test_two_notebooks_never_see_each_others_results():
    source = """
        @task
        def T(): return {}
        flow = Workflow(T)
        print(len(flow.run().ran), flow.outputLoad())
        flow.gc()
    """
    printed = [script(source.format(n), name=f"notebook_{n}.py") for n in (1, 2, 1, 2)]
    assert printed == ["1 1", "1 2", "0 1", "0 2"]


class Step(tasks.TaskPickle):
    depth = oryxnb.IntParameter()
    side = oryxnb.IntParameter(0)
    width = oryxnb.IntParameter(1)

    def requires(self):
        return [self.clone(depth=self.depth - 1, side=side) for side in range(self.width) if self.depth]

    def run(self):
        self.save(sum(self.inputLoad()) + 1)


def test_long_chains_and_stacked_diamonds():
    assert oryxnb.runLoad(Step, {"depth": 10_000}) == 10_001
    assert oryxnb.runLoad(Step, {"depth": 60, "width": 2}) == 2**61 - 1
    assert len(Workflow(Step(10_000)).reset(Step(0))) == 10_001


def test_a_long_chain_of_classes():
    cls = type("C0", (tasks.TaskPickle,), {"n": oryxnb.IntParameter(), "run": lambda self: self.save(self.n)})
    for number in range(1, 2000):
        cls = oryxnb.requires(cls)(
            type(f"C{number}", (tasks.TaskPickle,), {"run": lambda t: t.save(t.inputLoad() + 1)})
        )
    assert oryxnb.runLoad(cls, {"n": 1}) == 2000


class TestSteering:
    CELLS = """
        import pandas as pd
        RATE = 2
        def clean(n): return n
        @task
        def A(): return pd.DataFrame({"n": [clean(RATE)] * 20_000})
        @task
        def T(A): return int(A.n[0])
        flow = Workflow(T)
        flow.run()
    """

    def test_why_names_the_cause_and_shows_the_diff(self, nb):
        nb(self.CELLS)
        nb("RATE = 5\ndef clean(n): return -n")
        why = nb("flow.why(A)")
        assert why.reasons == ["clean() was edited", "RATE changed from 2 to 5"]
        assert "-def clean(n): return n\n+def clean(n): return -n" in why.diff
        assert "A() is stale" in str(nb("flow.why()"))
        with pytest.raises(NotCompleteError, match="RATE changed"):
            nb("flow.outputLoad(A)")
        nb("flow.run(A)")
        assert nb.reason() == "its input A() changed"

    def test_why_lists_what_is_not_tracked(self, nb):
        nb("import socket\nwire = socket.socket()\n@task\ndef T(): return wire.family")
        assert nb("Workflow(T).why()").untracked == ["wire (socket)"]
        nb("wire.close()")

    @pytest.mark.parametrize("call", ["flow.accept(A)", "flow.accept()", "oryxnb.accept_code(T())"])
    def test_accept_keeps_a_result_until_the_next_edit(self, nb, call):
        nb(self.CELLS)
        nb("RATE = 5")
        nb(call)
        assert (nb.ran(), nb.value()) == ([], 2)
        nb("RATE = 7")
        assert nb.value() == 7

    def test_accept_does_not_cover_a_changed_file(self, nb, project):
        (project / "x").write_text("1")
        nb("@task\ndef T(): return open('x').read()")
        nb.ran()
        (project / "x").write_text("2")
        nb("@task\ndef T(): return open('x').read() + ''\nWorkflow(T).accept()")
        assert nb.value() == "2"

    def test_pins_and_ignores(self, nb, project):
        nb("@task(code_version=1)\ndef T(): return 1")
        nb.ran()
        nb("@task(code_version=1)\ndef T(): return 2")
        assert nb.value() == 1
        nb("@task(code_version=2)\ndef T(): return 2")
        assert nb.reason() == "code_version changed from 1 to 2"
        (project / "a.log").write_text("1")
        nb(
            "LOUD = 1\n@task(ignore_globals=['LOUD'], ignore_files='*.log')\n"
            "def U(): return LOUD, open('a.log').read()"
        )
        nb.ran("U")
        nb("LOUD = 2")
        (project / "a.log").write_text("2")
        assert nb.ran("U") == []

    def test_max_age(self, nb, monkeypatch):
        nb("@task(max_age='1h')\ndef T(): return 1")
        nb.ran()
        assert nb.ran() == []
        later = time.time() + 3 * 3600
        monkeypatch.setattr(time, "time", lambda: later)
        assert nb.reason() == "its result is 3 h 0 min old, which is past max_age"

    def test_history_and_diff(self, nb):
        nb(self.CELLS)
        nb("RATE = 5; flow.run(); RATE = 2")
        history = nb("flow.history(A)")
        assert history[["version", "changed", "current"]].values.tolist() == [
            [1, "first run", True],
            [2, "RATE", False],
        ]
        nb("@task\ndef A(): return pd.DataFrame({'n': [3], 'm': [0]})\nflow.run()")
        (change,) = nb("flow.diff(A)").changes
        assert (change.rows, change.added) == ((20_000, 1), ["m"])
        assert ("n", "mean", 5, 3) in change.statistics

    def test_history_says_who_ran_each_version(self, nb, monkeypatch):
        monkeypatch.delenv("ORYXNB_USER", raising=False)
        monkeypatch.setenv("LOGNAME", "ana")
        nb(self.CELLS)
        monkeypatch.setenv("ORYXNB_USER", "nightly")
        assert nb("RATE = 5; flow.run(); flow.history(A).by.tolist()") == ["ana", "nightly"]

    def test_gc_removes_only_old_results_that_it_wrote(self, nb, project):
        nb(self.CELLS)
        paths = [nb(f"RATE = {rate}; flow.run(); flow.outputPath(A)") for rate in (2, 3, 4, 5)]
        mine = paths[0].with_name("mine.parquet")
        mine.write_bytes(paths[0].read_bytes())
        paths[1].write_text("overwritten by the user")
        nb("RATE = 4")
        assert nb("flow.gc(older_than='1d')").removed == nb("flow.gc(max_size='1GB')").removed == []
        assert "Would remove 6 old results" in str(nb("flow.gc(dry_run=True)"))
        assert all(path.exists() for path in paths)
        nb("flow.gc(max_size=0)")
        assert [path.exists() for path in [*paths, mine]] == [False, True, True, False, True]
        assert nb.ran() == []

    def test_gc_spares_other_parameters_and_what_undo_needs(self, nb):
        nb("@task\ndef T(n): return n")
        nb.ran("[T(1), T(2)]")
        nb("flow = Workflow(T(1)); flow.reset(); flow.gc(); flow.undo_reset()")
        assert nb.ran("[T(1), T(2)]") == []

    @pytest.mark.parametrize(
        ("edit", "left"),
        [("RATE = 2", [2, 1]), ("RATE = np.ones(1)", [2, 1]), ("def scaled(n): return n * RATE * 2", [1])],
    )
    def test_gc_spares_other_parameters_after_a_new_value_but_not_after_new_code(self, nb, edit, left):
        nb("import numpy as np\nRATE = 1\ndef scaled(n): return n * RATE\n@task\ndef T(n): return scaled(n)")
        nb.ran("[T(1), T(2)]")
        nb(edit)
        assert nb("flow = Workflow(T(1)); flow.run(); flow.gc(); flow.experiments()").n.tolist() == left

    def test_the_advice_for_a_task_outside_the_workflow_works(self, nb):
        nb("@task\ndef T(n): return n\nflow = Workflow(T(1))\nflow.run()")
        with pytest.raises(oryxnb.NotCompleteError, match=r"flow.run\(task\)"):
            nb("flow.outputLoad(T(6))")
        assert nb("flow.run(T(6)); flow.outputLoad(T(6))") == 6

    def test_secrets_are_never_stored_as_text(self, nb, project, monkeypatch):
        monkeypatch.setenv("SERVICE_TOKEN", "hunter2-env")
        nb(
            """
            import os
            DB = "postgresql://me:hunter2-url@db/x"
            KEY, CONFIG = "sk-4f9a8b7c6d5e4f3a2b1c", {"password": "hunter2-dict"}
            @task
            def T(api_key, held=KEY, db=DB):
                print(KEY, CONFIG, api_key)
                raise ValueError(os.environ["SERVICE_TOKEN"])
            flow = Workflow(T, {"api_key": "hunter2-given"})
            flow.run(abort=False)
        """
        )
        stored = b"".join(file.read_bytes() for file in project.rglob("*") if file.is_file())
        assert b"ValueError: <SERVICE_TOKEN>" in stored
        assert b"hunter2" not in stored
        assert b"sk-4f9a" not in stored


def test_what_a_run_gave_can_be_loaded_though_it_has_expired_since(nb, monkeypatch):
    source = "@task(max_age='1h')\ndef feed(): return 1\n@task\ndef T(feed): return feed\nflow = Workflow(T)"
    nb(f"{source}\nflow.run()")
    nb.restart()
    assert nb(f"{source}\nflow.run().ran") == []
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    assert (nb("flow.outputLoad()"), nb("flow.complete()")) == (1, False)
    nb.restart()
    with pytest.raises(oryxnb.NotCompleteError):
        nb(f"{source}\nflow.outputLoad()")
    assert nb.ran() == ["feed()"]
    assert nb("flow.outputLoad()") == 1


def test_why_counts_the_causes_that_it_leaves_out(nb):
    nb("C = 1\n@task\ndef A(n): return C\n@oryxnb.requires_each(A, n=range(5))\n@task\ndef T(A): return 0")
    nb.ran()
    nb("C = 2")
    assert nb("Workflow(T).why().reasons")[-2:] == ["A(n=2) is stale: C changed from 1 to 2", "and 2 more"]


def test_several_flows_give_a_diff_each(nb):
    for factor in (1, 10):
        nb(f"@task\ndef T(a=1): return a * {factor}\nm = oryxnb.WorkflowMulti(T, {{'a': [1, 2]}})\nm.run()")
    assert {name: each.task for name, each in nb("m.diff()").items()} == {0: "T(a=1)", 1: "T(a=2)"}
    assert str(nb("m.diff()")) == f"{nb('m.diff(flow=0)')}\n\n{nb('m.diff(flow=1)')}"


def test_a_first_code_version_is_the_only_change_that_history_names(nb):
    nb("@task\ndef T(): return 1")
    nb.ran()
    nb("@task(code_version=1)\ndef T(): return 1")
    assert nb("Workflow(T).status().reason[0]") == "code_version was added"
    nb.ran()
    assert nb("Workflow(T).history().changed.tolist()")[-1] == "code_version"


@pytest.mark.parametrize("option", ["older_than='1e-9'", "older_than=1e-9", "max_size=' 1'"])
def test_gc_refuses_a_limit_with_no_unit(nb, option):
    for value in (1, 2):
        nb(f"@task\ndef T(): return {value}")
        nb.ran()
    with pytest.raises(oryxnb.ParameterError, match="has no unit"):
        nb(f"Workflow(T).gc({option})")
    assert len(nb("Workflow(T).history()")) == 2


def test_why_names_an_edit_upstream_of_a_stale_task(nb, project):
    nb("@task\ndef raw(): return 1\n@task\ndef T(raw):\n    with open('out.txt', 'w') as f: f.write('a')")
    nb.ran()
    (project / "out.txt").write_text("other")
    nb("@task\ndef raw(): return 2")
    assert nb("Workflow(T).why().reasons") == [
        "out.txt, which it wrote, has changed",
        "raw() is stale: raw() was edited",
    ]


def test_experiments_name_no_parameter_of_a_fan_outs_children(nb):
    nb("""
        @task
        def day(d): return d
        @task
        def days(end=3): return [end, end - 1]
        @oryxnb.requires_each(day, d=days)
        @task
        def T(day): return int(day.value.sum())
        for end in (3, 5, 6): oryxnb.runIt(T, {"end": end})
    """)
    assert nb("Workflow(T).experiments().changed.tolist()")[1:] == [
        "end changed from 3 to 5",
        "end changed from 5 to 6",
    ]
