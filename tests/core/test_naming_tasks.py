"""Which task an instance means to a workflow, and what is said when a name or a call is wrong."""

import pytest

import oryxnb

FAN_OUT = """
@task
def shops(): return ["Oslo", "Rome"]
@task
def fit(shop, alpha=1): return f"{shop} {alpha}"
@oryxnb.requires_each(fit, shop=shops)
@task
def report(fit): return fit.value.tolist()
"""


@pytest.mark.parametrize("given", ["report, {'alpha': 50}", "report, {'fit.alpha': 50}", "report(alpha=50)"])
def test_a_child_has_the_workflows_parameters(nb, given):
    nb(f"{FAN_OUT}\noryxnb.runIt(report); flow = Workflow({given}); flow.run(); oslo = fit(shop='Oslo')")
    affected = "[fit(shop='Oslo', alpha=50), report(alpha=50)]"
    assert nb("flow.outputLoad(oslo), flow.get_task(oslo).alpha") == ("Oslo 50", 50)
    assert nb("flow.outputLoad(fit(shop='Oslo', alpha=1))") == "Oslo 1"
    assert nb("flow.dependents(oslo) == {fit('Oslo', 50), report(alpha=50)}")
    assert repr(nb("flow.reset(oslo)")) == repr(nb("flow.run().ran")) == affected
    assert repr(nb("flow.run(forced=oslo).ran")) == affected
    assert nb("Workflow(report).complete()")


def test_an_instance_outside_the_graph_has_them_too(nb):
    nb(FAN_OUT)
    assert nb("Workflow(report, {'alpha': 50}).run(fit(shop='Bern')).load()") == "Bern 50"
    assert nb("oryxnb.runLoad(fit(shop='Bern'), {'alpha': 7, 'shop': 'Oslo'})") == "Bern 7"


def test_each_flow_gives_its_own(nb):
    nb(f"{FAN_OUT}\nflow = oryxnb.WorkflowMulti(report, [{{'alpha': 50}}, {{}}]); flow.run()")
    assert nb("flow.outputLoad(fit(shop='Oslo'))") == {0: "Oslo 50", 1: "Oslo 1"}
    assert nb("flow.outputLoad(flow.get_task(flow=1), flow=0)") == ["Oslo 1", "Rome 1"]
    assert len(nb("flow.reset(fit(shop='Oslo'))")) == 4


def test_an_instance_that_the_graph_has_as_written_stays(nb):
    nb(f"{FAN_OUT}\n@task\ndef T(report, base=fit(shop='Bern')): return base")
    nb("flow = Workflow(T, {'alpha': 50}); flow.run()")
    assert nb("flow.outputLoad(fit(shop='Bern'))") == "Bern 1"


def test_a_class_has_the_values_of_the_workflows_instance(nb):
    nb("@task\ndef raw(n=1): return n\n@task\ndef T(raw): return raw")
    nb("oryxnb.runIt(T); flow = Workflow(T(n=2)); flow.run()")
    assert nb("flow.outputLoad(raw)") == 2


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("Workflow(report).run(forced=True)", "write forced_all=True"),
        ("@task\n@oryxnb.requires_each(fit, shop=[1])\ndef T(fit): pass", "swap the two lines"),
        (
            "@task\ndef T(shopps): pass\n@task\ndef U(T): pass\noryxnb.runIt(U)",
            "T should read the task 'shops'",
        ),
        (
            "@task\ndef A(n): return [n]\n@oryxnb.requires_each(A, n=[1])\n@task\ndef T(A): pass\n"
            "oryxnb.runIt(T)",
            r"A\(n=1\) gave a value of type int",
        ),
        ("@task\ndef A(n): return [n]\noryxnb.runIterConcat(A, {'n': [1]})", r"A\(n=1\) gave a value"),
    ],
)
def test_an_error_names_the_next_step(nb, cell, said):
    nb(FAN_OUT)
    with pytest.raises(oryxnb.OryxError, match=said):
        nb(cell)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("Workflow(T, origin='EWR')", 'Workflow(task, {"origin": ...})'),
        ("oryxnb.WorkflowMulti(T, origin=['EWR'])", 'WorkflowMulti(task, {"origin": [...]})'),
        ("Workflow(T).run(origin='EWR')", "flow.with_params(origin=...).run()"),
        ("Workflow(T).start(origin='EWR')", "flow.with_params(origin=...).start()"),
        ("oryxnb.runLoad(T, origin='EWR')", 'runLoad(task, {"origin": ...})'),
        ("oryxnb.runIt(T, origin='EWR')", 'runIt(task, {"origin": ...})'),
        ("Workflow(T).run(worker=2)", "Did you mean 'workers'?"),
    ],
)
def test_a_parameter_given_as_an_option(nb, call, said):
    nb("@task\ndef T(origin='JFK'): return origin")
    with pytest.raises(oryxnb.ParameterError) as caught:
        nb(call)
    assert str(caught.value).endswith(said) and isinstance(caught.value, TypeError)


def test_an_object_that_follows_its_class_is_not_a_second_change(nb):
    config = "import dataclasses\n@dataclasses.dataclass\nclass Cfg:\n"
    config += "    trees: int = 1\n    depth: int = {}\nCFG = Cfg({})"
    nb(config.format(4, 2) + "\n@task\ndef T(): return CFG.depth * CFG.trees")
    for depth, trees, said in [
        (6, 2, "Cfg.depth changed from 4 to 6"),
        (8, 3, "CFG changed; Cfg.depth changed from 6 to 8"),
    ]:
        nb.ran()
        nb(config.format(depth, trees))
        assert nb.reason() == said
        nb.ran()
        assert nb("Workflow(T).experiments().changed.iloc[-1]") == said


def test_a_dataclass_is_explained_without_its_insides(nb):
    spec = "import dataclasses\n@dataclasses.dataclass\nclass Spec:\n    cols: {}"
    nb(spec.format("tuple = ('a',)") + "\n@task\ndef T(): return Spec().cols")
    nb.ran()
    nb(spec.format("tuple = ('b',)"))
    assert nb.reason() == "Spec.cols changed"
    nb.ran()
    assert "__" not in nb(
        "Workflow(T).history().changed.iloc[-1] + Workflow(T).experiments().changed.iloc[-1]"
    )
    nb(spec.format("list = ('b',)"))
    assert nb.reason() == "the fields of Spec changed"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("len(pd.DataFrame({'x': [2]}).query('x > @LOW'))", "it finds LOW by name"),
        ("len(Base.__subclasses__())", "it uses __subclasses__()"),
    ],
)
def test_a_task_that_stays_outside_the_workers_has_one_cause(nb, body, cause):
    nb(f"import pandas as pd\nLOW = 1\nclass Base: pass\n@task\ndef T(): return {body}")
    (warning,) = nb("Workflow(T).run(workers=2).warnings")
    assert warning.startswith(f"T ran outside the workers: {cause}")
