"""`%oryx run` takes no value from a stale cell."""

import pytest

from oryxnb.cells.mending import StaleCellError

TOP = "import oryxnb, pandas as pd\nfrom oryxnb.operators import *"
SCALE = "@operator\ndef scale(row):\n    return {'n': row['n'] * factor}"
FLOW = "out = FrameCollector()\ntidy = scale >> out >> EndOperator()"
ROWS = "rows = [{'n': 1}]"
BY_SETTING = """class Scale(BaseOperator):
    def __init__(self, by): self.by = by
    def execute(self, data, context): return {'n': data['n'] * self.by}, context
scale = Scale(base)"""


@pytest.mark.parametrize("first", ["%load_ext oryxnb", "%load_ext oryxnb\n%oryx on"])
@pytest.mark.parametrize(
    "cells, source",
    [
        (["factor = base", SCALE, FLOW, ROWS], "rows"),
        ([BY_SETTING, FLOW, ROWS], "rows"),
        (["factor = 1", SCALE, FLOW, "rows = [{'n': base}]"], "rows"),
        (["factor = 1", SCALE, FLOW, "path = f'{base}.jsonl'"], "$path"),
        (["factor = 1", SCALE, FLOW, "path = f'{base}.jsonl'"], "path"),
    ],
)
def test_a_flow_runs_stale_cells_first(shell, project, first, cells, source):
    for base in 2, 3, 4:
        (project / f"{base}.jsonl").write_text(f'{{"n": {base}}}')
    cells = [TOP, "base = 2", *cells, f"%oryx run tidy {source}"]
    shell.first = first
    shell.run_all(cells)
    for base in 3, 4:
        shell(f"base = {base}", "1")
        ran = shell(cells[-1], str(len(cells) - 1))
        assert shell.value("out.frame.n.tolist()") == [base]
        assert ran.notes[0].startswith("Ran first, being out of date")
        assert not shell(cells[-1], str(len(cells) - 1)).notes


def test_a_task_below_a_mended_run_still_follows_it(shell):
    total = "@oryxnb.task\ndef total(): return int(out.frame.n.sum())"
    shell.run_all([TOP, "base = 2", BY_SETTING, FLOW, "rows = [{'n': base}]", "%oryx run tidy rows", total])
    shell("base = 3", "1")
    shell("%oryx run tidy rows", "5")
    shell("%oryx run total", "7")
    shell("rows = [{'n': 5}]", "4")
    shell("table = %oryx status total", "7")
    assert shell.value("table.status.tolist()") == ["waiting"]
    shell("%oryx run tidy rows", "5")
    shell("answer = %oryx load total", "7")
    assert shell.value("answer") == 15


def test_a_flow_names_the_stale_cell_that_wrote_its_file(shell):
    write = "pd.DataFrame({'n': [base]}).to_csv('in.csv', index=False)"
    shell.run_all([TOP, "base = 2", "factor = 1", SCALE, FLOW, write])
    shell("base = 3", "1")
    assert isinstance(shell.run("%oryx run tidy in.csv", "6").error, StaleCellError)
    shell(write, "5")
    shell("%oryx run tidy in.csv", "6")
    assert shell.value("out.frame.n.tolist()") == [3]


@pytest.mark.parametrize("word", ["$size", "{size + 0}"])
def test_a_parameter_is_not_taken_from_a_stale_cell(shell, word):
    shell.run_all([TOP, "base = 2", "size = base * 10", "@oryxnb.task\ndef same(n=0): return n"])
    shell("base = 3", "1")
    shell(f"answer = %oryx load same n={word}", "4")
    assert shell.value("answer") == 30


def test_a_collector_stays_with_its_flow_when_a_run_stops_halfway(shell):
    total = "@oryxnb.task\ndef total(): return int(out.frame.n.sum())"
    shell.run_all([TOP, "base = 2", BY_SETTING, FLOW, ROWS, "tidy.run(rows)", total])
    shell("rows = [{'n': 5}]", "4")
    shell.run("%oryx run total", "7")
    shell("tidy.run(rows)", "5")
    assert shell.value("out.frame.n.tolist()") == [10]


@pytest.mark.parametrize("read", ["tally.n", "tally.told()", "len(tidy.failures)"])
def test_a_task_follows_what_a_run_left_in_an_operator(shell, read):
    tally = """class Tally(BaseOperator):
    n = 0
    def told(self): return self.n
    def execute(self, data, context):
        self.n += 1
        return data, context
tally = Tally()
tidy = tally >> FilterOperator(lambda row: row['absent'], on_error='set_aside') >> EndOperator()"""
    for count in 2, 3:
        run = f"tidy.run([{{}}] * {count} + [{{'absent': 1}}] * {'len' in read})"
        shell.run_all([TOP, tally, run, f"@oryxnb.task\ndef seen(): return {read}", "got = %oryx load seen"])
        assert shell.value("got") == count


def test_a_task_may_run_a_flow_and_read_what_that_left(shell):
    task = "@oryxnb.task\ndef seen():\n    tidy.run(rows)\n    return tidy.read_sensors()[0]['records_in']"
    shell.run_all([TOP, "base = 2", BY_SETTING, FLOW.replace(">> out ", ""), ROWS, "tidy.run(rows)", task])
    shell("got = %oryx load seen", "7")
    assert shell.value("got") == 1
