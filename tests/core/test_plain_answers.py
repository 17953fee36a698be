"""Reasons, warnings and tables that say what is so."""

import warnings

import pytest

import oryxnb
from oryxnb.cli.printing import as_text

SEEDS = """
    @task
    def split(seed=0): return seed
    @task
    def model(split, seed={default}): return split
    @oryxnb.requires_each(model, **{{{name!r}: [1, 2]}})
    @task
    def T(model): return model.value.tolist()
"""


def test_after_gc_a_task_says_that_its_result_was_removed(nb):
    fit = "@task\ndef fit(depth=1): return depth"
    nb(f"{fit}\n@task\ndef T(fit): return fit")
    nb.ran("[T(depth=1), T(depth=2)]")
    nb(fit + " + 1")
    nb("Workflow(T).gc()")
    nb(fit)
    assert nb.reason("fit(depth=2)") == "gc removed its result"
    assert nb.reason("fit(depth=3)") == "never run"
    assert nb.ran("T(depth=2)") == ["fit(depth=2)"]


def test_gc_says_when_the_store_is_still_too_large(nb):
    nb("@task\ndef T(): return list(range(5000))")
    nb.ran()
    report = nb("Workflow(T).gc(max_size='1kB')")
    assert report.excess_bytes > 0
    assert "over max_size" in str(report)
    assert "over max_size" not in str(nb("Workflow(T).gc(max_size='1GB')"))


@pytest.mark.parametrize("call", ["Workflow(T).run()", "oryxnb.WorkflowMulti(model, {'seed': [1, 2]}).run()"])
def test_differing_defaults_warn_at_the_users_line(nb, call):
    nb(SEEDS.format(default=42, name="seed"))
    with pytest.warns(UserWarning, match="does not go past model to split") as said:
        nb(call)
    assert [each.filename[:5] for each in said] == ["<cell"]


@pytest.mark.parametrize(("default", "name", "seeds"), [(0, "seed", [1, 2]), (42, "model.seed", [0, 0])])
def test_the_grid_warnings_advice_works(nb, default, name, seeds):
    nb(SEEDS.format(default=default, name=name))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert nb.value() == seeds


def test_experiments_shows_objects_and_none(nb):
    nb("""
        from fractions import Fraction
        @task
        def T(rate=Fraction(1, 2), depth=None): return 1
    """)
    nb.ran("[T(), T(rate=Fraction(1, 3), depth=3)]")
    table = nb("Workflow(T).experiments()")
    assert (table.rate.tolist(), table.depth.tolist()) == (["1/2", "1/3"], [None, 3])
    assert "rate changed from 1/2 to 1/3" in table.changed[1]
    assert [{"None", "3"} & {*line.split()[:2]} for line in as_text(table).splitlines()[1:]] == [
        {"None"},
        {"3"},
    ]


def test_a_position_in_several_outputs_is_explained(nb):
    nb("@task(persists=['a', 'b'])\ndef sp(): return 1, 2\n@task\ndef T(sp): return sp[0]")
    with pytest.raises(oryxnb.TaskFailedError, match=r"write sp\['a'\]"):
        nb.ran()
