"""A result belongs to the parameters that it really ran with."""

import pytest

TOTAL = (
    "@task\ndef total({}): return sum(x for x in [80, 300, 700] if x > {})\n@task\ndef T(total): return total"
)


@pytest.fixture
def edited(nb):
    for step in [("", 100), ("floor=500", "floor"), ("floor=50", "floor")]:
        nb(TOTAL.format(*step))
        nb.ran()
    return nb


@pytest.mark.parametrize("name", ["total", "T"])
def test_each_result_is_listed_under_its_own_value(edited, name):
    table = edited(f"Workflow({name}).experiments()")
    assert list(map(str, table.floor)) == ["nan", "500", "50"]
    assert table[["version", "value"]].values.tolist() == [[1, 1000], [1, 700], [1, 1080]]
    assert table.changed.tolist()[1:] == [
        "floor was added; total() was edited",
        "floor changed from 500 to 50",
    ]


def test_the_earlier_default_stays_complete_through_gc(edited):
    edited("Workflow(T).gc()")
    assert edited("Workflow(T, {'floor': 500}).outputLoad()") == 700
    assert edited("Workflow(total).experiments().changed[0]") == "earlier results were removed"


def test_an_external_task_gets_the_value_that_it_asks_for(edited):
    edited.restart()
    edited("class total(tasks.TaskPickle):\n    external = 'newest'\n    floor = oryxnb.IntParameter()")
    assert [edited.value(f"total, {{'floor': {floor}}}") for floor in (500, 50)] == [700, 1080]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("a=1, k=2", "never run since it gained the parameter k"),
        ("", "never run since it lost the parameter a"),
        ("b=1", "never run with the parameter b (it last ran with a)"),
    ],
)
def test_accept_says_why_it_keeps_nothing(nb, arguments, reason):
    nb("@task\ndef T(a=1): return 42")
    nb.ran()
    nb(f"@task\ndef T({arguments}): return 42")
    with pytest.warns(UserWarning, match="no result to keep") as caught:
        assert nb("Workflow(T).accept()") == []
    assert nb.reason() == reason
    assert reason in str(caught[0].message)
    nb("@task\ndef T(a=1): return 42")
    assert nb.ran() == []
