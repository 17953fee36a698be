"""The `oryxnb` program and `import_notebook`, on notebooks as Jupyter saves them."""

import json
import os
import pty
import signal
import subprocess
import sys
import sysconfig
import textwrap
import time
from pathlib import Path

import nbformat
import pytest

from oryxnb import OryxError

PREP = [
    "%load_ext oryxnb\n%matplotlib inline\nfrom pathlib import Path\nimport oryxnb",
    "Path('sales.txt').write_text('10 40 70')",
    "RATE = 2",
    "explored = print(RATE)",
    """
    @oryxnb.task
    def raw(path="sales.txt"):
        return [int(each) for each in Path(path).read_text().split()]
    """,
    """
    class Box:
        def __init__(self, value): self.value = value
    @oryxnb.task
    def total(raw, floor: int = 0):
        print("adding")
        return RATE * sum(each for each in raw if each > floor) // (floor != 13)
    flow = oryxnb.Workflow(total)
    flow.run()
    print(flow.outputLoad())
    """,
    "%%oryx task boxed\nBox(total)",
    "raw = %oryx load raw",
]


def write(path, cells, tags=(), tag="setup"):
    made = [nbformat.v4.new_code_cell(textwrap.dedent(each).strip()) for each in cells]
    for at in tags:
        made[at].metadata.tags = [tag]
    Path(path).parent.mkdir(exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("# Title"), *made]), path)


def edited(old, new):
    return [each.replace(old, new) for each in PREP]


def oryxnb(line, code=0):
    done = subprocess.run([sys.executable, "-m", "oryxnb", *line.split()], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done


def answer(line, code=0):
    return json.loads(oryxnb(f"{line} --json", code).stdout)


@pytest.mark.parametrize("head", ["", "from __future__ import annotations"])
def test_typed_values_get_the_type_of_the_annotation_or_of_the_default(project, head):
    (project / "job.py").write_text(f"""{head}
import datetime as dt, decimal, pathlib, oryxnb, pandas as pd

@oryxnb.task
def job(
    file: pathlib.Path, day: dt.date | None = None, strict: bool | None = None, folder=pathlib.Path("out"),
    since=pd.Timestamp("2020-01-01"), until: dt.datetime = None, window=dt.timedelta(1),
    fee=decimal.Decimal(1),
):
    print(folder / file.name, day.year, strict, since.quarter, until + window, repr(fee))
""")
    line = "run job.py job file=in/7 day=2024-03-31 strict=false folder=2024 since=2024-04-01 fee=1.10"
    done = oryxnb(f"{line} until=2024-01-01T08:00 window=36h")
    assert done.stdout.startswith("2024/7 2024 False 2 2024-01-02 20:00:00 Decimal('1.10')\n")
    assert "with its unit" in oryxnb("run job.py job window=7", 2).stderr
    assert "such as 2024-03-31" in oryxnb("run job.py job since=01/02/2024", 2).stderr


def test_it_runs_only_what_the_target_needs_in_the_notebooks_folder(project):
    write("work/prep.ipynb", PREP)
    assert [row["status"] for row in answer("status work/prep.ipynb total")] == ["pending", "pending"]
    done = oryxnb("run work/prep.ipynb total floor=30")
    assert done.stdout.startswith("adding\n2 ran, in")
    assert [line.split()[2:4] for line in done.stderr.splitlines()] == [
        ["ran", "raw"],
        ["ran", "total(path='sales.txt',"],
    ]
    assert sorted(os.listdir("work")) == ["data", "prep.ipynb", "sales.txt"]
    write("work/prep.ipynb", edited("RATE = 2", "RATE = 3"))
    assert "RATE changed from 2 to 3" in oryxnb("why work/prep.ipynb total floor=30").stdout
    assert answer("run work/prep.ipynb total floor=30")["complete"] == ["raw(path='sales.txt')"]
    assert [row["value"] for row in answer("experiments work/prep.ipynb total")] == [220, 330]
    assert oryxnb("reset work/prep.ipynb raw").stdout.endswith("back: oryxnb undo work/prep.ipynb\n")
    assert answer("gc work/prep.ipynb --dry-run")["dry_run"]
    oryxnb("dag work/prep.ipynb --save graph.dot")
    assert "boxed" in (project / "graph.dot").read_text()


def test_a_whole_notebook_shares_its_results_with_the_program_and_an_import(nb):
    slow = "import time\nsquares = [time.sleep(0.3) or n * n for n in range(4)]\nsquares"
    write("prep.ipynb", [*PREP, "%oryx run boxed", slow])
    assert {cell["status"] for cell in answer("run prep.ipynb")["cells"]} == {"ran"}
    assert "restored cell 11" in oryxnb("run prep.ipynb --output out/prep.ipynb").stderr
    saved = nbformat.read("out/prep.ipynb", 4)
    nbformat.validate(saved)
    assert [cell.execution_count for cell in saved.cells[1:]] == list(range(1, 11))
    assert (saved.cells[6].outputs[-1].text, "[0, 1, 4, 9]" in str(saved.cells[10].outputs)) == (
        "240\n",
        True,
    )
    assert answer("run prep.ipynb boxed")["ran"] == []
    nb("class Box: pass\nprep = oryxnb.import_notebook('prep.ipynb')")
    assert list(nb.statuses("prep.boxed").values()) == ["complete", "complete", "stale"]
    assert nb("type(oryxnb.runLoad(prep.boxed)) is prep.Box")
    assert answer("run prep.ipynb boxed")["ran"] == []


def test_a_notebooks_own_resets_and_runs_are_left_out():
    fiddling = "flow.reset(raw)\noryxnb.Workflow(total).reset()\ntotal().reset()\nflow.gc()\n%oryx reset raw"
    sweep = "@oryxnb.task\ndef each(n): return n\nfor n in (1, 2): oryxnb.runIt(each, {'n': n})"
    write("prep.ipynb", [*PREP, fiddling, sweep])
    assert [len(answer("run prep.ipynb flow")["ran"]) for _ in range(2)] == [2, 0]
    assert answer("status prep.ipynb each n=1")[0]["status"] == "pending"


def test_a_slow_cell_that_a_target_needs_shares_the_notebooks_cache():
    slow = "import time\nRATE = time.sleep(1.1) or open('n').read()"
    write(
        "prep.ipynb",
        ["%load_ext oryxnb\n%oryx on\nimport oryxnb", slow, "@oryxnb.task\ndef T(): return RATE"],
    )
    Path("n").write_text("1")
    oryxnb("run prep.ipynb T")
    assert [cell["status"] for cell in answer("run prep.ipynb")["cells"]] == ["ran", "restored", "ran"]


def test_a_whole_notebook_that_fails_is_saved_as_far_as_it_came():
    write("prep.ipynb", ["print(1)", "1 / 0", "print(3)"])
    assert "ZeroDivisionError" in oryxnb("run prep.ipynb --output out.ipynb", 1).stderr
    outputs = [
        [each.output_type for each in cell.outputs] for cell in nbformat.read("out.ipynb", 4).cells[1:]
    ]
    assert outputs == [["stream"], ["error"], []]


def test_failures_and_misuse_have_exit_codes_and_hints_for_a_shell():
    more = ["@oryxnb.task\ndef needy(size): return size", "@oryxnb.task\ndef bad(): return X", "X = 1 / 0"]
    write("prep.ipynb", [*PREP, *more])
    result = answer("run prep.ipynb boxed floor=13", 1)
    assert (result["success"], len(result["ran"]), len(result["not_run"])) == (False, 1, 1)
    assert "(floor != 13)" in result["failed"][0]["traceback"]
    assert oryxnb("run prep.ipynb needy", 2).stderr.endswith("Try: oryxnb run prep.ipynb needy size=...\n")
    assert "Did you mean 'total'?" in answer("run prep.ipynb totl", 2)["error"]
    assert "Cell 12 of prep.ipynb failed" in oryxnb("run prep.ipynb bad", 1).stderr
    assert "no notebook or .py file at gone.ipynb" in oryxnb("status gone.ipynb", 2).stderr
    assert "%oryx" not in oryxnb("run --help").stdout


SCRIPT = """
import os, time, oryxnb
@oryxnb.task
def part(n): return os.getpid()
@oryxnb.requires_each(part, n=[1, 2])
@oryxnb.task
def both(part, wait=0):
    os.system("echo from a child")
    open("begun", "w").close()
    time.sleep(wait)
if __name__ == "__main__":
    raise SystemExit("not this")
"""


def test_a_python_file_with_workers_and_a_terminal(project):
    (project / "steps.py").write_text(SCRIPT)
    assert answer("run steps.py --workers 2")["ran"][-1] == "both(wait=0)"
    assert oryxnb("history steps.py part").stdout.count("first run") == 2
    screen, program = pty.openpty()
    subprocess.run(
        [sys.executable, "-m", "oryxnb", "run", "steps.py", "wait=0.01"], stderr=program, stdout=program
    )
    shown = os.read(screen, 10_000).decode()
    assert ("[0/1] both(wait=0.01)" in shown, shown.count("1 ran")) == (True, 1)


def test_what_had_finished_survives_being_stopped(project):
    (project / "steps.py").write_text(SCRIPT)
    process = subprocess.Popen([sys.executable, "-m", "oryxnb", "run", "steps.py", "wait=60"])
    while not os.path.exists("begun") and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 130
    assert [row["status"] for row in answer("status steps.py")] == ["complete", "complete", "pending"]


class TestImport:
    def test_an_edit_there_makes_results_stale_here(self, nb, capsys):
        write("prep.ipynb", PREP)
        nb("prep = oryxnb.import_notebook('prep.ipynb')\ntotal = prep.total")
        nb("@task\ndef T(total): return total + 1")
        assert (nb("hasattr(prep, 'explored')"), os.path.exists("data"), capsys.readouterr().out) == (
            False,
            False,
            "",
        )
        assert nb.value() == 241
        write("prep.ipynb", edited("RATE = 2", "RATE = 10"))
        assert list(nb.statuses().values()) == ["complete", "stale", "waiting"]
        assert nb.value(options="workers=2") == 1201
        write("prep.ipynb", edited("RATE = 2", "RATE = = 2"))
        with pytest.raises(OryxError, match=r"Cell 4 of prep\.ipynb defines RATE, and has a syntax error"):
            nb.value()
        write("prep.ipynb", edited("RATE = 2", "pass"))
        with pytest.raises(OryxError, match="NameError"):
            nb.value()

    def test_it_follows_a_file_that_a_needed_cell_reads(self, nb, project):
        write(
            "prep.ipynb",
            ["import oryxnb\nTEXT = open('in.txt').read()", "@oryxnb.task\ndef T(): return TEXT"],
        )
        for text in ("a", "bb"):
            (project / "in.txt").write_text(text)
            nb("prep = oryxnb.import_notebook('prep.ipynb')" if text == "a" else "")
            assert nb.value("prep.T") == text

    def test_only_some_names_and_the_cells_tagged_setup(self, nb):
        write("prep.ipynb", PREP, tags=[3])
        nb("prep = oryxnb.import_notebook('prep.ipynb', 'raw')")
        assert nb("hasattr(prep, 'explored'), hasattr(prep, 'boxed')") == (True, False)
        assert nb("oryxnb.import_notebook('prep.ipynb', 'total').total.function([5], 0)") == 10
        with pytest.raises(OryxError, match="Did you mean 'total'"):
            nb("oryxnb.import_notebook('prep.ipynb', 'totl')")

    def test_a_value_loaded_from_a_workflow_gets_its_run(self, nb):
        write("prep.ipynb", [*PREP, "SUM = flow.outputLoad()", "@oryxnb.task\ndef T(): return SUM"])
        assert nb.value("oryxnb.import_notebook('prep.ipynb', 'T').T") == 240

    def test_datasets_and_queries_and_the_importers_own_store(self, nb, project):
        (project / "sales.csv").write_text("shop,amount\na,1\na,2\n")
        query = "%%oryx sql sums\nSELECT sum(amount) AS n FROM sales"
        write("prep.ipynb", ["%oryx import sales.csv", query])
        nb("prep = oryxnb.import_notebook('prep.ipynb')")
        assert nb.statuses("prep.sums")["sums()"] == "pending"
        assert nb.value("prep.sums").n.tolist() == [3]
        write("other.ipynb", ["import oryxnb\noryxnb.set_dir('theirs')"])
        nb("oryxnb.import_notebook('other.ipynb')")
        assert nb("Workflow(prep.sums).complete()")


@pytest.mark.parametrize("read", ["open('c.txt').read()", "next(Path().glob('*.txt')).read_text()"])
def test_a_cell_that_writes_the_targets_file_through_a_variable_is_run(read):
    cells = ["import oryxnb; from pathlib import Path", "P = Path('c.txt')", "P.write_text('new')"]
    write("p.ipynb", [*cells, f"@oryxnb.task\ndef T(): assert {read} == 'new'"])
    Path("c.txt").write_text("old")
    oryxnb("run p.ipynb T")
    assert Path("c.txt").read_text() == "new"


def test_a_cell_writes_its_file_only_if_the_command_could_read_it():
    write("p.ipynb", [PREP[0], "Path('explored').touch()", "Path('more.txt').write_text('1 2')", *PREP[1:]])
    oryxnb("status p.ipynb total")
    oryxnb("run p.ipynb total")
    assert (os.path.exists("explored"), os.path.exists("more.txt")) == (False, False)
    write("p.ipynb", [*PREP[:5], "Path('explored').touch()", "Path('more.txt').write_text('1 2')"])
    assert answer("run p.ipynb raw path=more.txt")["success"]
    assert not os.path.exists("explored")


def test_a_loop_that_makes_and_runs_the_workflow():
    loop = "for f in (1, 200):\n    flow = oryxnb.Workflow(T, {'floor': f})\n    flow.run()"
    write("p.ipynb", ["import oryxnb\n@oryxnb.task\ndef T(floor=100): return floor", loop])
    done = oryxnb("status p.ipynb flow", code=2)
    assert "Cell 3 of p.ipynb was left out" in done.stderr and "floor=1" not in done.stdout
    done = oryxnb("run p.ipynb flow --json")
    result = json.loads(done.stdout)
    assert (result["ran"], result["complete"]) == (["T(floor=1)", "T(floor=200)"], [])
    assert done.stderr.count("ran T") == 2
    assert answer("status p.ipynb flow")[0]["params"] == {"floor": "200"}


def test_status_runs_no_task_though_a_needed_cell_does():
    first = "import oryxnb, os\n@oryxnb.task\ndef A(): return os.mkdir('ran') or 5"
    main = "def main():\n    os.environ['N'] = '1'\n    return oryxnb.runLoad(A)\nN = main()"
    write("p.ipynb", [first, main, "M = N + 1", "@oryxnb.task\ndef T(): return M"])
    done = oryxnb("status p.ipynb T")
    assert ("pending" in done.stdout, os.path.exists("ran")) == (True, False)
    assert "Cell 3 of p.ipynb was left out: it needs tasks to be run first" in done.stderr
    oryxnb("run p.ipynb T")
    assert [row["value"] for row in answer("experiments p.ipynb T") if row["current"]] == [6]
    write("p.ipynb", [first, "oryxnb.Workflow(A).run(forced_all=True)", "open('p.ipynb').close()", first])
    assert answer("status p.ipynb A")[0]["status"] == "complete"


def test_a_cell_that_runs_the_program_on_its_own_notebook_is_tagged_explore():
    again = "import os, sys\nassert not os.system(f'{sys.executable} -m oryxnb run p.ipynb raw')"
    write("p.ipynb", [*PREP[:5], again])
    assert "in a circle. Give it the tag `explore`" in oryxnb("run p.ipynb raw", 1).stderr
    write("p.ipynb", [*PREP[:5], again], tags=[5], tag="explore")
    assert answer("run p.ipynb raw")["success"]


def test_the_installed_program(project):
    (project / "steps.py").write_text(SCRIPT)
    program = os.path.join(sysconfig.get_path("scripts"), "oryxnb")
    done = subprocess.run([program, "run", "steps.py", "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["ran"] == ["part(n=1)", "part(n=2)", "both(wait=0)"]
    assert subprocess.run([program, "run", "steps.py", "none"], capture_output=True).returncode == 2


def test_output_never_replaces_a_file_that_is_no_notebook():
    write("p.ipynb", ["1"])
    Path("s.csv").write_text("x")
    assert ".ipynb" in oryxnb("run p.ipynb --output s.csv", code=2).stderr
    assert Path("s.csv").read_text() == "x"


def test_a_typed_value_means_the_fan_outs_own_item():
    Path("days.py").write_text(
        textwrap.dedent("""
            import datetime, oryxnb
            @oryxnb.task
            def days(): return [datetime.date(2024, 1, 1)]
            @oryxnb.task
            def one(day): print("got", repr(day)); return 1
            @oryxnb.requires_each(one, day=days)
            @oryxnb.task
            def top(one): return len(one)
        """)
    )
    oryxnb("run days.py top")
    oryxnb("reset days.py one day=2024-01-01")
    assert "got datetime.date(2024, 1, 1)" in oryxnb("run days.py top").stdout


def test_experiments_tell_a_namesake_in_another_file_from_an_edit(project):
    source = "import oryxnb\n@oryxnb.task\ndef raw(): return {}"
    (project / "job.py").write_text(source.format(1))
    oryxnb("run job.py raw")
    for name, number in [("a.ipynb", 2), ("b.ipynb", 3), ("b.ipynb", 4)]:
        write(name, [source.format(number)])
        oryxnb(f"run {name} raw")
    assert [row["changed"] for row in answer("experiments b.ipynb raw")][1:] == [
        "raw() in a.ipynb differs from the one in job.py",
        "raw() in b.ipynb differs from the one in a.ipynb",
        "raw() was edited",
    ]
    write("c.ipynb", [source.format(5)])
    assert "raw() in c.ipynb differs from the one in b.ipynb" in oryxnb("why c.ipynb raw").stdout


def test_a_mistyped_value_is_told_what_to_type(project):
    (project / "job.py").write_text("import oryxnb\n@oryxnb.task\ndef slow(k=1, cols=['a']): return k")
    oryxnb("run job.py slow")
    assert oryxnb("reset job.py slow k=9").stdout == (
        "There is no result of slow(k=9, cols=['a']) to reset. "
        "To list those stored: oryxnb history job.py slow\n"
    )
    assert oryxnb("reset job.py slow k=1").stdout.startswith("Reset 1 task")
    assert "it takes a list, such as ['b']." in oryxnb("run job.py slow cols=b", 2).stderr


def test_exploring_below_the_run_never_changes_the_report(project):
    cells = [
        "import oryxnb\nfrom pathlib import Path\nsales = [80, 300]",
        "@oryxnb.task\ndef total(): Path('total.txt').write_text(str(sum(sales)))",
        "oryxnb.runIt(total)",
        "sales = sales[:1]",
    ]
    write("n.ipynb", cells)
    assert "It was left out" in oryxnb("run n.ipynb total").stderr
    Path("job.py").write_text("\n".join(cells))
    assert "Line 7 of job.py changes sales" in oryxnb("run job.py total", 1).stderr
    assert Path("total.txt").read_text() == "380"
    write("n.ipynb", cells, tags=[3])
    oryxnb("run n.ipynb total")
    assert Path("total.txt").read_text() == "80"


def test_times_are_printed_with_a_unit_and_stay_numbers_in_json():
    Path("pipe.py").write_text("import oryxnb\n@oryxnb.task\ndef one(): return 1")
    oryxnb("run pipe.py")
    head, row = oryxnb("history pipe.py one").stdout.splitlines()
    assert row[head.index("took") : head.index("rows")].split()[1] in ("ms", "s")
    assert isinstance(answer("status pipe.py")[0]["seconds"], float)


def test_words_and_numbers_that_are_no_python_literals_are_read_as_meant(project):
    (project / "job.py").write_text("""import oryxnb
@oryxnb.task
def job(drop=None, fill=0.0, n=5, code=None, word="a", either: int | str = 1, d=None, mode=None):
    print([drop, fill, n, code, word, either, d, mode])
""")
    given = "drop=false fill=nan n=007 code=007 word=false either=true d={'a':true,'b':[null]} mode=null"
    got = "[False, nan, 7, '007', 'false', 'true', {'a': True, 'b': [None]}, 'null']"
    assert got in oryxnb(f"run job.py job {given}").stdout
    assert "no comma" in oryxnb("run job.py job n=1,000", 2).stderr
    oryxnb("gc job.py --older-than soon", 2)


def test_a_closed_pipe_ends_the_program_quietly(project):
    (project / "job.py").write_text("import oryxnb\n@oryxnb.task\ndef job(): return 1")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        line = [sys.executable, "-m", "oryxnb", "status", "job.py"]
        done = subprocess.run(line, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (141, "")


def test_accept_says_when_the_task_still_waits(project):
    source = "import oryxnb\nN = {}\n@oryxnb.task\ndef a(): return N\n@oryxnb.task\ndef b(a): return a + N"
    (project / "job.py").write_text(source.format(1))
    oryxnb("run job.py b")
    (project / "job.py").write_text(source.format(2))
    assert "Still waiting on tasks upstream: b" in oryxnb("accept job.py b").stdout


def test_typed_items_go_in_the_parameters_own_kind_of_container(project):
    (project / "job.py").write_text("import oryxnb\n@oryxnb.task\ndef job(a=(1, 2), b=[3]): print(a, b)")
    assert oryxnb("run job.py job").stdout.startswith("(1, 2) [3]")
    assert oryxnb("run job.py job a=[1,2] b=(3,)").stdout.startswith("0 ran")


def test_a_log_line_has_only_the_parameters_that_tell_siblings_apart(project):
    (project / "job.py").write_text(
        "import oryxnb\n@oryxnb.task\ndef fit(year, k=5): return k\n"
        "@oryxnb.requires_each(fit, year=[1, 2])\n@oryxnb.task\ndef job(fit): return 0"
    )
    log = oryxnb("run job.py job").stderr
    assert "ran fit(year=2) in" in log and "ran job(k=5) in" in log


def test_dag_accept_reset_and_undo_tell_of_the_same_tasks():
    job = "import oryxnb\n@oryxnb.task\ndef big(floor=100{}): return floor\n"
    job += "@oryxnb.task\ndef report(big): return big\nflow = oryxnb.Workflow(report, {{'floor': 500}})"
    Path("job.py").write_text(job.format(""))
    oryxnb("run job.py flow")
    tree = oryxnb("dag job.py flow").stdout.splitlines()
    assert tree == ["+-- report(floor=500)  complete", "   +-- big(floor=500)  complete"]
    reset = oryxnb("reset job.py big").stdout.removeprefix("Reset ").partition(". To take")[0]
    oryxnb("run job.py flow")
    undone = oryxnb("undo job.py").stdout
    assert undone.startswith(f"Took back the reset of {reset}.\n")
    assert undone.rstrip().endswith("oryxnb history job.py")
    Path("job.py").write_text(job.format(", cap=9"))
    assert "never run since it gained the parameter cap" in oryxnb("accept job.py big").stdout
