"""A task never gets another task's version of a file that its own upstream task wrote."""

import pytest

import oryxnb

GRIDS = """
    from pathlib import Path
    from oryxnb import requires_each
    @task
    def train(k=1):
        path = Path(NAME.format(k)); path.write_text(str(k)); return str(path)
    @task
    def acc(train): return int(Path(train).read_text())
    @task
    def loss(train): return -int(Path(train).read_text())
    @requires_each(acc, k=[1, 2, 3])
    @task
    def accs(acc): return acc.value.tolist()
    @requires_each(loss, k=[1, 2, 3])
    @task
    def losses(loss): return loss.value.tolist()
    @task
    def T(accs, losses): return accs, losses
    NAME = "model.json"
"""
RIGHT = ([1, 2, 3], [-1, -2, -3])
CLASH = r"model.json, which train\(k=1\) wrote and train\(k=3\) overwrote. Give each"


def test_a_second_grid_stops_and_stores_nothing_wrong(nb):
    nb(GRIDS)
    for _ in range(2):
        with pytest.raises(oryxnb.TaskFailedError, match=CLASH):
            nb.ran()
    assert nb.value("losses") == RIGHT[1]
    assert (nb.value(), nb.ran()) == (RIGHT, [])


def test_the_advice_works(nb):
    nb(GRIDS)
    with pytest.raises(oryxnb.TaskFailedError, match=CLASH):
        nb.ran()
    nb("NAME = 'model-{}.json'")
    assert (nb.value(), nb.ran()) == (RIGHT, [])


def test_workers_give_the_right_values_or_that_error(nb):
    nb(GRIDS)
    nb("result = Workflow(T).run(workers=2, abort=False)")
    nb("reasons = [each.reason for each in result.failed]; value = None if reasons else result.load()")
    assert all("model.json, which train" in reason for reason in nb("reasons"))
    assert nb("reasons") or nb("value") == RIGHT
    assert (nb.value("accs"), nb.value("losses")) == RIGHT


@pytest.mark.parametrize(
    "cell",
    [
        "def T(a=train(k=1), b=train(k=3)): return Path(a).read_text(), Path(b).read_text()",
        "def T(accs, a=train(k=1)): return Path(a).read_text()",
        "def loss(train): Path(train).write_text(Path(train).read_text() + '0'); return 0",
    ],
)
def test_two_writers_upstream_or_a_change_in_place(nb, cell):
    nb(GRIDS)
    nb(f"@task\n{cell}")
    with pytest.raises(oryxnb.TaskFailedError, match=CLASH):
        nb.ran()


def test_a_task_may_replace_or_remove_the_files_of_those_upstream(nb):
    nb(GRIDS)
    nb("""
        @task
        def refit(accs): Path(NAME).write_text("9"); return NAME
        @task
        def T(refit): return Path(refit).read_text()
        @task
        def tidy(accs): Path(NAME).unlink()
    """)
    assert (nb.value(), nb.ran()) == ("9", [])
    assert nb.value("tidy") is None


def test_another_workflow_overwrites_a_file_that_its_writer_reads_back(nb):
    nb(GRIDS)
    nb("@task\ndef train(k=1): Path(NAME).write_text(str(k)); Path(NAME).read_text(); return NAME")
    for _ in range(2):
        nb.ran("train(k=1)")
        nb.ran("train(k=2)")
        assert nb.value("loss(k=1)") == -1
        nb.ran("train(k=2)")
        nb("Workflow(train(k=2)).reset()")
