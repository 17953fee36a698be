"""Files, folders and other things outside the notebook."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from cells import PRELUDE, script

import oryxnb

IMPORTS = """
import glob, joblib, os, sqlite3, subprocess, sys, concurrent.futures
import duckdb, numpy as np, pandas as pd, polars as pl
import pyarrow as pa, pyarrow.csv, pyarrow.dataset, pyarrow.feather, pyarrow.parquet as pq
from pathlib import Path
from duckdb import sql
from polars import read_parquet
"""
READERS = [
    "int(open('in/' + 'x.csv').read()[2:])",
    "int(Path('in', 'x.csv').resolve().read_text()[2:])",
    "pd.read_csv('in/x.csv').a[0]",
    "pd.read_excel('in/x.xlsx').a[0]",
    "pd.read_parquet('in/x.parquet').a[0]",
    "pd.read_parquet('in/parts').a[0]",
    "pq.read_table(Path('in/x.parquet'))['a'][0].as_py()",
    "pq.ParquetFile('in/x.parquet').read()['a'][0].as_py()",
    "pa.csv.read_csv('in/x.csv')['a'][0].as_py()",
    "pa.feather.read_table('in/x.arrow')['a'][0].as_py()",
    "pa.ipc.open_file(pa.memory_map('in/x.arrow')).read_all()['a'][0].as_py()",
    "pa.dataset.dataset('in/parts').to_table()['a'][0].as_py()",
    "pl.read_csv('in/x.csv')['a'][0]",
    "read_parquet('in/x.parquet')['a'][0]",
    "pl.scan_parquet('in/parts/*.parquet').collect()['a'][0]",
    "duckdb.sql(\"select a from 'in/x.csv'\").fetchall()[0][0]",
    "sql(f\"select a from read_parquet('in/{'parts'}/*.parquet')\").fetchall()[0][0]",
    "sql(\"select a from read_parquet('in/parts')\").fetchall()[0][0]",
    "duckdb.connect().execute('select a from read_csv(?)', ['in/x.csv']).fetchall()[0][0]",
    "duckdb.read_parquet('in/x.parquet').fetchall()[0][0]",
    "duckdb.connect('in/x.duckdb', read_only=True).execute('select a from t').fetchall()[0][0]",
    "np.load('in/x.npy')[0]",
    "joblib.Parallel(2)([joblib.delayed(np.load)(os.path.abspath('in/x.npy'))])[0][0]",
    "np.loadtxt('in/x.csv', skiprows=1)",
    "sqlite3.connect('in/x.db').execute('select a from t').fetchone()[0]",
    "sqlite3.connect('file:in/x.db?mode=ro', uri=True).execute('select a from t').fetchone()[0]",
    "concurrent.futures.ThreadPoolExecutor().submit(pd.read_csv, 'in/x.csv').result().a[0]",
    "int(subprocess.check_output([sys.executable, '-c', 'import fileinput as f; "
    "print([*f.input()][1])', 'in/x.csv']))",
]
HELD = [
    ("con = sqlite3.connect('in/x.db')", "con.execute('select a from t').fetchone()[0]"),
    ("import sqlalchemy; con = sqlalchemy.create_engine('sqlite:///in/x.db')", "pd.read_sql('t', con).a[0]"),
    ("lazy = pl.scan_csv('in/x.csv')", "lazy.collect()['a'][0]"),
    ("rows = pa.dataset.dataset('in/parts')", "rows.to_table()['a'][0].as_py()"),
    ("rows = duckdb.sql(\"select a from 'in/x.csv'\")", "rows.fetchall()[0][0]"),
    (
        "con = duckdb.connect(); con.sql(\"create view v as select a from 'in/x.csv'\")",
        "con.sql('select a from v').fetchall()[0][0]",
    ),
    (
        "con = duckdb.connect(); con.sql(\"create view v as select a from 'in/x.csv'\"); "
        "rows = con.table('v')",
        "rows.fetchall()[0][0]",
    ),
]


def write_inputs(number):
    frame = pd.DataFrame({"a": [number]})
    os.makedirs("in/parts", exist_ok=True)
    frame.to_csv("in/x.csv", index=False)
    frame.to_excel("in/x.xlsx")
    frame.to_parquet("in/x.parquet")
    frame.to_parquet("in/parts/0.parquet")
    frame.to_feather("in/x.arrow")
    np.save("in/x.npy", frame.a)
    with closing(sqlite3.connect("in/x.db")) as connection:
        frame.to_sql("t", connection, if_exists="replace")
    with duckdb.connect("in/x.duckdb") as connection:
        connection.sql(f"create or replace table t as select {number} a")


@pytest.mark.parametrize(("cell", "read"), [*(("", read) for read in READERS), *HELD])
def test_any_reader_is_seen(nb, cell, read):
    if duckdb.__version__ < "2" and ("con.table" in cell or "read_parquet('in/parts')" in read):
        pytest.skip("DuckDB 1 reads no folder, and does not say what is behind a relation over a view")
    write_inputs(2)
    nb(f"{IMPORTS}{cell}\n@task\ndef T(): return {read}")
    assert nb.value() == 2
    assert nb.ran() == []
    write_inputs(5)
    assert "changed" in nb.reason()
    assert nb.value() == 5


@pytest.mark.parametrize("options", ["", "workers=2"])
def test_open_is_seen_in_a_real_kernel(kernel, project, options):
    kernel.run(f"""{PRELUDE}import concurrent.futures
def read(name): return open(name).read()
@task
def T(): return read("a") + concurrent.futures.ThreadPoolExecutor().submit(read, "b").result()
flow = Workflow(T)""")
    for a, b in ("11", "21", "22"):
        (project / "a").write_text(a)
        (project / "b").write_text(b)
        assert kernel.value(f"flow.run({options}).success and flow.outputLoad()") == a + b


def test_a_thread_that_ipykernel_6_wraps_still_works_for_the_task(nb, project, monkeypatch):
    names = {"__name__": "ipykernel.ipkernel", "run": threading.Thread.run}
    exec("def run_closure(self): run(self)", names)
    monkeypatch.setattr(threading.Thread, "run", names["run_closure"])
    nb("""
        from concurrent.futures import ThreadPoolExecutor
        def read(name): return open(name).read()
        @task
        def T(): return ThreadPoolExecutor().submit(read, "a").result()
    """)
    for text in "12":
        (project / "a").write_text(text)
        assert nb.value() == text


def test_a_library_first_imported_inside_run_is_seen():
    source = """
        @task
        def T():
            import duckdb
            return duckdb.sql("select a from 'in/x.csv'").fetchall()[0][0]
        print(oryxnb.runLoad(T))
    """
    for number in (2, 5):
        write_inputs(number)
        assert script(source) == str(number)


@pytest.mark.parametrize(
    "look",
    [
        "len(glob.glob('in/*.txt'))",
        "len(list(Path('in').glob('*.txt')))",
        "len(list(Path('.').rglob('*.txt')))",
        "int(os.path.exists('in/new.txt'))",
        "int(Path('in/new.txt').is_file())",
        "int(os.access('in/new.txt', os.R_OK))",
        "attempt()",
        "len(os.listdir('in'))",
        "len(list(Path('in').iterdir()))",
        "sum(len(files) for _, _, files in os.walk('in'))",
    ],
)
def test_listings_and_missing_files_are_seen(nb, project, look):
    (project / "in").mkdir()
    nb(
        IMPORTS
        + "def attempt():\n    try: return len(open('in/new.txt').read())\n    except OSError: return 0"
    )
    nb(f"@task\ndef T(): return {look}")
    assert nb.value() == 0
    (project / "notes.md").write_text("unrelated")
    (project / "in" / ".ipynb_checkpoints").mkdir()
    assert nb.ran() == []
    (project / "in" / ".ipynb_checkpoints").rmdir()
    (project / "in" / "new.txt").write_text("x")
    assert nb.value() == 1


def test_listing_the_store_folder_sees_only_the_users_files(nb, project):
    (project / "data").mkdir()
    (project / "data" / "mine.csv").write_text("a\n1\n")
    nb(
        IMPORTS + "@task\ndef T(): return [len(glob.glob('data/*.csv')), 'mine.csv' in os.listdir('data'), "
        "np.ones(10**5)]"
    )
    nb.ran()
    assert nb.ran() == []


def test_size_and_time_count_when_they_are_asked_for(nb, project):
    (project / "x").write_text("12")
    nb(IMPORTS + "@task\ndef T(): return os.path.getsize('x')")
    assert nb.value() == 2
    (project / "x").write_text("12345")
    assert nb.value() == 5


def test_bytes_decide_and_times_do_not(nb, project):
    file = project / "sales.csv"
    file.write_text("1")
    nb("@task\ndef T(): return open('sales.csv').read()")
    nb.ran()
    file.write_text("1")
    assert nb.ran() == []
    time.sleep(0.05)
    nb.ran()
    before = file.stat()
    file.write_text("2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert nb.reason() == "sales.csv changed"
    assert nb.value() == "2"
    file.write_text("1")
    assert nb.ran() == []
    file.unlink()
    assert nb.reason() == "sales.csv is gone"


def test_an_unchanged_file_is_not_read_again_by_a_new_process(project):
    (project / "big.bin").write_bytes(b"x" * 1000)
    time.sleep(0.05)
    source = """
        import sys
        opened = []
        sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
        @task
        def T(): return len(open("big.bin").read())
        Workflow(T).run()
        print(any("big.bin" in name for name in opened))
    """
    assert [script(source), script(source)] == ["True", "False"]


@pytest.mark.parametrize(
    "body",
    [
        "pd.DataFrame({'a': [n]}).to_csv('scratch.csv'); pd.read_csv('scratch.csv')",
        "pq.write_table(pa.table({'a': [n]}), 'scratch.parquet'); pq.read_table('scratch.parquet')",
        "pl.DataFrame({'a': [n]}).write_csv('export.csv')",
        "pa.csv.write_csv(pa.table({'a': [n]}), 'export.csv')",
        "os.makedirs('out', exist_ok=True); open('out/log', 'a').write('ran')",
        "import tempfile\n    with tempfile.TemporaryDirectory() as d: Path(d, 'x').write_text('x'); "
        "Path(d, 'x').read_text()",
        "if not os.path.exists('got'): Path('got').write_text('x')\n    Path('got').read_text()",
        "pd.DataFrame({'a': [n]}).to_sql('t', sqlite3.connect('sink.db'), if_exists='append')",
    ],
)
def test_what_tasks_write_themselves_does_not_make_them_stale(nb, body):
    nb(f"{IMPORTS}@task\ndef T(n):\n    {body}\n    return n")
    assert len(nb.ran("[T(1), T(2)]")) == 2
    assert nb.ran("[T(1), T(2)]") == []


def test_a_file_that_changes_while_it_is_used_is_not_taken_as_read(nb, project):
    (project / "x").write_text("old")
    nb("""
        from oryxnb.tracking.recorder import unseen
        @task
        def T():
            text = open("x").read()
            with unseen():  # as another program would
                if text == "old": open("x", "w").write("newer")
            return text
    """)
    nb.ran()
    assert nb.reason() == "x changed while the task ran"
    assert nb.value() == "newer"


@pytest.mark.parametrize(
    "cells",
    [
        "@task\ndef A(): Path('m').write_text(K); return 'm'\n@task\ndef T(A): return Path(A).read_text()",
        "@task\ndef A(): Path('m.txt').write_text(K)\n@task\ndef T(A): return Path('m.txt').read_text()",
        "@task\ndef A(): return pl.scan_csv('k.csv')\n@task\ndef T(A): return str(A.collect()['a'][0])",
    ],
)
def test_values_handed_on_through_files(nb, project, cells):
    nb(IMPORTS + cells)
    for text in "121":
        nb(f"K = '{text}'")
        (project / "k.csv").write_text(f"a\n{text}\n")
        assert nb.value() == text


def test_a_project_can_move(project):
    source = """
        import pandas as pd
        from pathlib import Path
        DATA = Path.cwd() / "in"
        @task
        def A(): return pd.DataFrame({"a": range(50_000)}) + int((DATA / "n").read_text())
        @task
        def where(): return str(DATA)
        @task
        def T(A): return int(A.a[0])
        flow = Workflow([T, where])
        print(flow.run().ran, flow.outputLoad(T))
    """
    (project / "old" / "in").mkdir(parents=True)
    (project / "old" / "in" / "n").write_text("3")
    script(source, project / "old")
    shutil.move(project / "old", project / "new")
    assert script(source, project / "new") == "[where()] 3"


class TestTrack:
    def test_an_expression_is_asked_again(self, nb):
        cells = """
            import sys
            def modified(table): return sys.oryx_test_tables[table]
            class T(tasks.TaskPickle):
                table = oryxnb.Parameter("sales")
                def run(self):
                    stamp = modified(self.table)
                    self.track(stamp, lambda: modified("other"))
                    self.save(stamp)
        """
        sys.oryx_test_tables = {"sales": 1, "other": 1}
        nb(cells)
        nb.ran()
        nb.restart()
        nb(cells)
        assert nb.ran() == []
        sys.oryx_test_tables["sales"] = 2
        assert nb.reason().startswith("stamp, ")
        assert nb.value() == 2
        sys.oryx_test_tables["other"] = 2
        assert len(nb.ran()) == 1

    def test_a_path(self, nb, project):
        (project / "a.bin").write_text("1")
        nb(
            "class T(tasks.TaskPickle):\n    def run(self):\n"
            "        for p in ['a.bin']: self.track(p)\n        self.save(1)"
        )
        nb.ran()
        (project / "a.bin").write_text("2")
        assert nb.reason() == "a.bin changed"

    def test_what_cannot_be_asked_again_is_refused(self, nb):
        nb(
            "class T(tasks.TaskPickle):\n    def run(self):\n        for n in [1]: self.track(n)\n"
            "        self.save(1)"
        )
        with pytest.raises(oryxnb.TaskFailedError, match="can't depend on n"):
            nb.ran()


def test_undoing_an_edit_fills_a_rebuilt_folder_again(nb):
    nb("""
        import os, shutil
        @task
        def parts():
            shutil.rmtree("x", ignore_errors=True); os.mkdir("x")
            for n in range(N): open(f"x/{n}.txt", "w").close()
            return "x"
        @task
        def T(parts): return len(os.listdir(parts))
    """)
    for count in (2, 3, 2):
        nb(f"N = {count}")
        assert (nb.value(), nb.ran()) == (count, [])


def test_resolving_a_path_is_no_read_of_the_folders_above_it(nb, tmp_path_factory):
    top = tmp_path_factory.mktemp("elsewhere")
    (top / "deep").mkdir()
    (top / "deep/a.txt").write_text("1")
    (top / "other.txt").write_text("1")
    other = subprocess.Popen(
        ["sh", "-c", "while :; do cat other.txt; ls; sleep 0.01; done"], cwd=top, stdout=subprocess.DEVNULL
    )
    try:
        nb(f"import numpy as np, pathlib, time\nP = pathlib.Path({str(top / 'deep/a.txt')!r})")
        nb("@task\ndef T(): path = P.resolve(); time.sleep(0.2); return int(np.loadtxt(path))")
        assert nb.value() == 1
    finally:
        other.kill()
        other.wait()
    (top / "other.txt").write_text("2")
    assert nb.ran() == []


def test_a_web_address_that_only_python_could_fetch_is_just_text(nb):
    cells = "import numpy as np\nC = ['https://example.org', 2]\n@task\ndef T(): return np.ones(C[1])"
    nb(cells)
    nb.ran()
    nb.restart()
    nb(cells)
    assert nb.ran() == []


@pytest.mark.parametrize("call", ["importlib.import_module", "__import__", "pydoc.locate"])
def test_a_module_that_is_imported_by_a_computed_name_is_followed(nb, project, monkeypatch, call):
    monkeypatch.syspath_prepend(project)
    cells = f"import importlib, pydoc\n@task\ndef T(n, name='a'): return {call}('model_' + name).score()"
    (project / "model_a.py").write_text("from rates import RATE\ndef score(): return RATE")
    for rate in (1, 20, 300):
        (project / "rates.py").write_text(f"RATE = {rate}")
        if rate == 300:
            nb.restart()
        nb(cells)
        assert (nb.value("[T(0), T(1)]"), nb.ran("[T(0), T(1)]")) == ([rate, rate], [])


@pytest.mark.parametrize(
    ("cell", "call"),
    [
        ("held = m.Model()", "held.f()"),
        ("held = {'a': m.g}", "held['a']()"),
        ("class Own(m.Model): pass", "Own().f()"),
    ],
)
def test_no_task_runs_on_code_that_its_module_no_longer_has(nb, project, monkeypatch, cell, call):
    monkeypatch.syspath_prepend(project)
    module = "class Model:\n    def f(self): return {0}\ndef g(): return {0}"
    (project / "m.py").write_text(module.format(1))
    nb(f"import m\n{cell}\n@task\ndef T(): return {call}")
    assert nb.value() == 1
    (project / "m.py").write_text("OTHER = 5\n" + module.format(1))
    assert nb.ran() == []
    (project / "m.py").write_text(module.format(22))
    with pytest.raises(oryxnb.OryxError, match="before its module was edited"):
        nb.value()
    nb(cell)
    assert nb.value() == 22


def test_a_link_to_a_folder_is_followed_each_time_that_it_moves(nb, project):
    for n in (1, 2, 3):
        (project / f"v{n}").mkdir()
        pd.DataFrame({"x": [n]}).to_parquet(project / f"v{n}/d.pq")
    nb("import polars as pl\n@task\ndef T(): return pl.read_parquet('latest/d.pq')['x'][0]")
    for n in (1, 2, 3, 1):
        (project / "latest").unlink(missing_ok=True)
        (project / "latest").symlink_to(f"v{n}")
        assert nb.value() == n


def test_a_name_that_a_package_passes_on_follows_an_edit(nb, project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    (project / "lib").mkdir()
    (project / "lib/__init__.py").write_text("from .core import score")
    (project / "lib/core.py").write_text("def score(): return 1")
    nb("from lib import score\n@task\ndef T(): return score()")
    assert nb.value() == 1
    (project / "lib/core.py").write_text("def score(): return 22")
    assert nb.value() == 22


@pytest.mark.parametrize(
    "call", ["runpy.run_path('etl.py')['answer']", "pickle.load(open('m.pkl', 'rb')).f()"]
)
def test_a_module_that_no_code_names_follows_each_edit(nb, project, monkeypatch, call):
    monkeypatch.syspath_prepend(project)
    (project / "etl.py").write_text("from lib import M\nanswer = M().f()")
    (project / "m.pkl").write_bytes(b"clib\nM\n)R.")
    for n in (1, 22, 22, 333):
        (project / "lib.py").write_text(f"class M:\n    def f(self): return {n}")
        if n < 100:
            nb.restart()
        nb(f"import pickle, runpy\n@task\ndef T(): return {call}")
        assert nb.value() == n


def test_a_reload_binds_only_the_names_that_the_import_was_last_to_bind(nb, project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    (project / "conf.py").write_text("N = 100")
    nb("RATE = 1\nfrom conf import *\nN = 100\n@task\ndef T(): return N, RATE")
    assert nb.value() == (100, 1)
    (project / "conf.py").write_text("N = 5000\nRATE = 9")
    assert nb.value() == (100, 9)
