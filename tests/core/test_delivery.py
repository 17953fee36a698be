"""A workflow's parameter reaches the tasks that have it, or the user is told."""

import warnings

import pytest

from oryxnb import ParameterError

pytestmark = pytest.mark.filterwarnings("error:The workflow's")

TASKS = """
@task
def raw(path="sales"): return path
@task
def big(raw, floor=100): return raw
"""
MARCH = "T, {'path': 'march'}"
CLASS = "class T(tasks.TaskJson):\n"
YIELDS = "    def run(self): self.save((yield raw()).load())"


@pytest.mark.parametrize(
    ("source", "given", "advice"),
    [
        ("@task\ndef T(a=big(floor=50)): return a", MARCH, "default big, with no call"),
        (f"{CLASS}    def requires(self): return raw()\n    def run(self): self.save(1)", MARCH, "inherits"),
        (CLASS + YIELDS, MARCH, "would not reach raw"),
        ("@oryxnb.requires_each(big, floor=[1, 2])\n@task\ndef T(big): pass", "T, {'floor': 1}", "T sets it"),
    ],
)
def test_one_that_reaches_no_task_is_refused_whatever_is_stored(nb, source, given, advice):
    nb(TASKS + source)
    for _ in range(2):
        for method in ("run", "outputLoad"):
            with pytest.raises(ParameterError, match=advice):
                nb(f"Workflow({given}).{method}()")
        nb.ran()


@pytest.mark.parametrize("given", [MARCH, "T, {'raw.path': 'march'}"])
def test_an_input_left_at_its_default_is_warned_of(nb, given):
    nb(f"{TASKS}@task\ndef T(raw, a=big(floor=50)): return raw, a")
    for _ in range(2):
        with pytest.warns(UserWarning, match="path does not reach big, which T reads with path="):
            assert nb.value(given) == ("march", "sales")
    assert nb.value("T, {'path': 'sales'}") == ("sales", "sales")
    nb("@task\ndef T(raw, a=big(floor=50, path='sales')): return raw, a")
    assert nb.value(given) == ("march", "sales")


def test_so_is_a_yielded_one(nb):
    nb(f"{TASKS}@oryxnb.inherits(raw)\n{CLASS}{YIELDS}")
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"yield self.clone\(raw"):
            nb.ran(MARCH)
    nb(f"@oryxnb.inherits(raw)\n{CLASS}{YIELDS.replace('raw()', 'self.clone(raw)')}")
    assert nb.value(MARCH) == "march"


def test_one_that_an_input_has_already_or_that_is_for_another_task_is_accepted(nb):
    nb(f"{TASKS}@task\ndef T(a=raw('march')): return a")
    assert nb.value("T, {'path': 'march', 'floor': 5}") == "march"


def test_a_value_for_an_input_and_a_misspelled_input_are_explained(nb):
    nb(f"{TASKS}@task\ndef T(rwa): pass")
    with pytest.raises(ParameterError, match=r"big\.function\(.*overrides="):
        nb("big(raw=[1])")
    with pytest.raises(ParameterError, match="rename that argument to raw"):
        nb.ran()


CHAIN = """
@task
def split(seed=0): return [seed]
@task
def model(split, seed=42): return [*split, seed]
@task
def report(model): return model
@task
def alike(model, seed=42): return model
@oryxnb.requires(model)
class Page(tasks.TaskJson):
    def run(self): self.save(self.inputLoad())
"""


@pytest.mark.parametrize("top", ["model", "report", "alike", "Page"])
def test_a_value_that_stops_at_a_function_with_a_default_of_its_own_is_told_of(nb, top):
    nb(CHAIN)
    with pytest.warns(UserWarning, match=r"does not go past model to split.* keeps seed=0"):
        assert nb.value(f"{top}, {{'seed': 7}}") == [0, 7]
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert nb.value(top) == [0, 42]
        assert nb.value(f"{top}, {{'seed': 7, 'split.seed': 7}}") == [7, 7]
        assert nb.value(f"{top}, {{'model.seed': 7}}") == [0, 7]


def test_a_numpy_function_is_a_parameter(nb):
    nb("import numpy as np\n@task\ndef T(fn=np.max): return float(fn([1, 2, 6]))")
    given = ["np.mean", "np.median", "np.add.reduce", "np.sum"]
    assert [nb.value(f"T, {{'fn': {fn}}}") for fn in given] == [3, 2, 9, 9]
    nb("@task\ndef T(fn=np.sqrt, kind=np.dtype('f4')): return fn(4), kind.itemsize")
    assert (nb.value(), nb.value("T(np.square, np.dtype('f8'))")) == ((2, 4), (16, 8))
