"""What a newcomer writes first, and what they are told."""

from pathlib import Path

import pandas as pd
import pytest

import oryxnb
from oryxnb import ParameterError, TaskFailedError

SPLIT = "@task(persists=['train', 'test'])\ndef split(): return [1, 2], [3]"
BIG = """
import pandas as pd
@task
def raw(): return pd.DataFrame({"amount": [80, 700]})
@task
def big(raw, floor=100): return raw[raw.amount > floor]
"""


@pytest.mark.parametrize(
    "body",
    ["a, b = split; return a", "a, *b = split; return a", "n = 1; a, b = split; return (lambda: split)()"],
)
def test_unpacking_several_outputs_is_refused(nb, body):
    nb(f"{SPLIT}\n@task\ndef fit(split): {body}")
    with pytest.raises(TaskFailedError, match=r"train, test = split\.values\(\)"):
        nb("oryxnb.runLoad(fit)")


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("a, b = split.values(); return b", [3]),
        ("split = split.values(); a, b = split; return b", [3]),
        ("a, b = split['train']; return b", 2),
        ("return [name for name in split]", ["train", "test"]),
        ("return type(split) is dict", True),
    ],
)
def test_several_outputs_are_a_plain_dict(nb, body, result):
    assert nb(f"{SPLIT}\n@task\ndef fit(split): {body}\noryxnb.runLoad(fit)") == result


def test_a_task_called_like_its_function_says_what_to_write(nb):
    nb(BIG)
    for call in ("big(pd.DataFrame())", "big(pd.DataFrame(), 5)"):
        with pytest.raises(ParameterError, match=r"big\.function"):
            nb(call)
    assert nb("big(500).floor") == 500
    nb("@task\ndef total(): return big(floor=500).amount.sum()")
    with pytest.raises(TaskFailedError, match=r"no attribute 'amount'.*oryxnb\.runLoad\(big"):
        nb("oryxnb.runLoad(total)")


def test_a_list_of_dicts_is_told_to_become_a_frame(nb):
    nb("@task\ndef rows(n): return [{'a': n}]")
    with pytest.raises(Exception, match=r"Return pd\.DataFrame\("):
        nb("oryxnb.runIterConcat(rows, {'n': [1, 2]})")


def test_a_diff_names_the_written_files_that_differ(nb):
    nb("""
    from pathlib import Path
    TEXT, EXTRA = "a", "old.txt"
    @task
    def report():
        Path("same.txt").write_text("x")
        Path("report.txt").write_text(TEXT)
        Path(EXTRA).write_text("x")
    flow = Workflow(report)
    flow.run()
    """)
    nb("TEXT, EXTRA = 'b', 'new.txt'; flow.run()")
    assert sorted(nb("str(flow.diff())").splitlines()[1:]) == [
        "it no longer writes old.txt",
        "it now writes new.txt",
        "the file report.txt, which it writes, differs",
    ]


@pytest.mark.parametrize("folder", ["in/", ""])
def test_a_new_file_is_one_reason(nb, folder):
    Path(folder).mkdir(exist_ok=True)
    pd.DataFrame({"n": [1]}).to_csv(f"{folder}a.csv")
    nb(f"import glob\n@task\ndef names(): return sorted(glob.glob('{folder}*.csv'))\nflow = Workflow(names)")
    nb("flow.run()")
    Path(f"{folder}b.csv").write_text("n\n2\n")
    assert nb("flow.why().reasons") == [f"the files matching {folder}*.csv changed"]
    assert nb("flow.run(); flow.history().changed.tolist()") == ["first run", f"{folder}*.csv"]


@pytest.mark.parametrize("use", ["len(firm)", "firm['x']", "firm.shape", "[x for x in firm]", "len(firm())"])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_task_that_is_used_as_its_output_is_pointed_out(nb, use, workers):
    nb("@task\ndef firm(): return [1]")
    nb(f"@task\ndef size():\n    return {use}")
    with pytest.raises(oryxnb.OryxError, match=r"make it an argument: def size\(firm\)"):
        nb(f"Workflow(size).run(workers={workers})")


def test_another_error_beside_a_tasks_name_gets_no_such_hint(nb):
    nb("@task\ndef firm(): return 1")
    nb("@task\ndef size(): return len(firm.function())")
    with pytest.raises(oryxnb.OryxError, match=r"has no len\(\)$"):
        nb("Workflow(size).run()")


def test_a_class_is_told_to_require_the_task_that_it_used(nb):
    nb("@task\ndef firm(): return [1]")
    nb("class Size(oryxnb.tasks.TaskPickle):\n    def run(self): self.save(len(firm))")
    with pytest.raises(oryxnb.OryxError, match=r"requires\(firm\) on Size"):
        nb("Workflow(Size).run()")
