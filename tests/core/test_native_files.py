"""Files that compiled libraries and other processes read and write, and files as tasks' outputs."""

import shutil
import subprocess
import sys

import pytest

from oryxnb.tracking import inotify

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
# C's own fopen stands for any compiled library: Python hears nothing of it.
NATIVE = """
import ctypes, json, os, subprocess, sys
from pathlib import Path
def c_open(path, mode):
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    return libc, ctypes.c_void_p(libc.fopen(str(path).encode(), mode))
def c_read(path):
    libc, file = c_open(path, b"r")
    digit = libc.fgetc(file) - 48
    libc.fclose(file)
    return digit
def c_write(path, digit):
    libc, file = c_open(path, b"w")
    libc.fputc(48 + digit, file)
    libc.fclose(file)
"""


@pytest.fixture
def native(nb):
    nb(NATIVE)
    return nb


@linux_only
class TestReading:
    @pytest.mark.parametrize("options", ["", "workers=2"])
    @pytest.mark.parametrize(
        "read",
        [
            "c_read('ni'[::-1] + chr(47) + 'x' + '.b' + 'in')",
            "c_read(Path('in') / 'link.bin')",
            "c_read(f'{FAR}/deep/{chr(120)}.bin')",
            "c_read(json.load(open('settings.json'))['file'])",
            "c_read(where)",
            "int(subprocess.check_output('cat in/x*', shell=True))",
            "int(subprocess.check_output([sys.executable, 'child.py']))",
        ],
    )
    def test_however_the_path_was_built(self, native, project, tmp_path_factory, read, options):
        far = tmp_path_factory.mktemp("far")
        for folder in (project / "in", far / "deep"):
            folder.mkdir()
        (far / "deep/x.bin").touch()
        (project / "in/link.bin").symlink_to(far / "deep/x.bin")
        (project / "settings.json").write_text(f'{{"file": "{far}/deep/x.bin"}}')
        (project / "child.py").write_text("print(open('in/x.bin').read())")
        native(f"FAR = {str(far)!r}\n@task\ndef where(): return FAR + '/deep/x.bin'")
        native(f"@task\ndef T({'where' * ('where' in read)}): return {read}")
        for digit in (1, 2):
            for file in (project / "in/x.bin", far / "deep/x.bin"):
                file.write_text(str(digit))
            assert native.value(options=options) == digit
            assert native.ran() == []

    def test_a_file_that_a_pattern_comes_to_match(self, nb, project):
        nb(
            "import duckdb\n@task\ndef T(): return duckdb.sql(\"-- last year's\\nselect sum(a) from "
            "'*.csv'\").fetchall()[0]"
        )
        for count in (1, 2):
            (project / f"{count}.csv").write_text("a\n1\n")
            assert nb.value() == (count,)
        (project / "notes.txt").touch()
        assert nb.ran() == []

    def test_more_files_than_the_system_queues_events_for(self, native, project):
        (project / "many").mkdir()
        for number in range(9000):
            (project / f"many/{number}").write_text("1")
        native("@task\ndef T(): return sum(c_read(f'many/{n}') for n in range(9000))")
        assert native.value() == 9000
        (project / "many/8999").write_text("2")
        assert native.reason() == "many/8999 changed"

    def test_what_another_program_saves_meanwhile_is_not_the_tasks(self, native, project):
        native("""
            import time
            @task
            def T():
                print("waiting", end="")
                while not os.path.lexists("done"): time.sleep(0.01)
                return ctypes.sizeof(ctypes.c_char)
            run = Workflow(T).start()
            while not run.running: pass
        """)
        subprocess.run(
            "sleep .2; echo 1 > a.ipynb; cat a.ipynb; echo 1 > other.csv; touch done", shell=True, check=True
        )
        native("run.wait()")
        for name in ("a.ipynb", "other.csv"):
            (project / name).write_text("2")
        assert native.ran() == []

    def test_workers_side_by_side_each_have_their_own_files(self, native, project):
        native(
            "import time, numpy\n@task\ndef T(n): time.sleep(0.3); x = c_read(Path(f'{n}.bin')); "
            "time.sleep(0.3); return x"
        )
        for number in range(4):
            (project / f"{number}.bin").write_text("1")
        native.ran("[T(n) for n in range(4)]", "workers=2")
        (project / "3.bin").write_text("2")
        assert native.ran("[T(n) for n in range(4)]") == ["T(n=3)"]


class TestWhereNothingIsWatched:
    @pytest.fixture(autouse=True)
    def blind(self, monkeypatch):
        monkeypatch.setattr(inotify, "_watchers", {})
        monkeypatch.setattr(inotify.Watcher, "_open", lambda watcher: None)

    @pytest.mark.parametrize(
        ("read", "is_kernel_only"),
        [
            ("pd.read_csv('in/2024.csv').a[0]", False),
            ("pl.read_csv('in/2024.csv')['a'][0]", False),
            ("pl.scan_csv('in/*.csv').collect()['a'][0]", False),
            ("duckdb.read_csv('in/' + str(2024) + '.csv').fetchall()[0][0]", True),
        ],
    )
    def test_a_named_file_counts_and_any_other_makes_it_kernel_only(self, nb, project, read, is_kernel_only):
        (project / "in").mkdir()
        for number in (1, 2):
            (project / "in/2024.csv").write_text(f"a\n{number}\n")
            nb.restart()
            nb(f"import duckdb, pandas as pd, polars as pl\n@task\ndef T(): return {read}")
            assert nb.value() == number
        assert nb.reason().startswith("kernel-only") is is_kernel_only


WRITES = ["Path('m.txt').write_text(str({}))", pytest.param("c_write('m.txt', {})", marks=linux_only)]


class TestWriting:
    @pytest.mark.parametrize("write", WRITES)
    def test_a_parameter_that_comes_back(self, native, write):
        native(
            f"@task\ndef A(k): {write.format('k')}\n@task\ndef T(A): return int(Path('m.txt').read_text())"
        )
        assert [native.value(f"T({k})") for k in (0, 5, 0)] == [0, 5, 0]
        assert native("[Workflow(T(k)).outputLoad() for k in (0, 5)]") == [0, 5]

    @pytest.mark.parametrize("write", WRITES)
    def test_a_file_that_is_gone_or_changed_is_written_again(self, native, project, write):
        native(f"@task\ndef T(): {write.format(1)}")
        native.ran()
        (project / "m.txt").unlink()
        assert native.reason() == "m.txt, which it wrote, is gone"
        native.ran()
        (project / "m.txt").write_text("7")
        assert (native.ran(), (project / "m.txt").read_text()) == (["T()"], "1")

    @pytest.mark.parametrize("options", ["", "workers=2"])
    def test_flows_that_pass_their_values_through_one_file(self, native, options):
        native("import time\n@task\ndef A(k): Path('m.txt').write_text(str(k)); time.sleep(0.05)")
        for plus in (0, 10):
            native(f"@task\ndef T(A): return int(Path('m.txt').read_text()) + {plus}")
            assert native.value("[T(1), T(2)]", options) == [1 + plus, 2 + plus]
            assert native.ran("[T(1), T(2)]") == []

    def test_a_scratch_file_makes_no_workflow_rerun_another(self, native):
        native("@task\ndef T(k): Path('tmp').write_text(str(k)); return Path('tmp').read_text()")
        assert [native.ran(f"T({k})") for k in (1, 2, 1, 2)] == [["T(k=1)"], ["T(k=2)"], [], []]

    def test_tasks_that_write_other_tables_of_one_database(self, native):
        body = "con = sqlite3.connect('x.db'); con.execute('create table if not exists {} (a)'); con.close()"
        native(f"import sqlite3\n@task\ndef A(): {body.format('a')}\n@task\ndef B(): {body.format('b')}")
        assert [native.ran(name) for name in "ABAB"] == [["A()"], ["B()"], [], []]

    @linux_only
    def test_a_folder_of_parts(self, nb, project):
        nb("""
            import pandas as pd
            @task
            def A():
                pd.DataFrame({"year": [1, 2], "v": [3, 4]}).to_parquet("parts", partition_cols=["year"])
                return "parts"
            @task
            def T(A): return int(pd.read_parquet(A).v.sum())
        """)
        assert (nb.value(), nb.ran()) == (7, [])
        shutil.rmtree(project / "parts/year=2")
        assert (nb.value(), nb.ran()) == (7, [])
