"""Tasks that hand their work on through a database, a file or a figure, and not through their outputs."""

import json
import os
import shutil
import sqlite3
import time
import zipfile
from pathlib import Path

import pytest

FILES = "import os, shutil, sqlite3\nfrom pathlib import Path\n"


def total(nb):
    return nb("oryxnb.runLoad(total)")


class TestOutside:
    CELLS = """
    import duckdb
    con = duckdb.connect()
    FLOOR = 1
    @task
    def load(step=1): con.execute(f"create or replace table t as from range({FLOOR}, 6, {step})")
    @task
    def between(load): return 0
    @task
    def total(between): return con.sql("select count(*) from t").fetchall()[0][0]
    """

    def test_a_write_with_the_same_output_is_not_cut_off(self, nb):
        nb(self.CELLS)
        for floor, rows in [(1, 5), (3, 3), (1, 5)]:
            nb(f"FLOOR = {floor}")
            assert total(nb) == rows
            assert nb.ran("total") == []

    def test_going_back_to_a_parameter_writes_again(self, nb):
        nb(self.CELLS)
        assert [nb(f"oryxnb.runLoad(total, {{'step': {step}}})") for step in (1, 2, 1)] == [5, 3, 5]

    def test_queries_with_other_parameters_leave_one_another_alone(self, nb):
        nb("""
        import duckdb
        con = duckdb.connect()
        @task
        def ask(n): return con.sql(f"select {n}").fetchall()
        """)
        assert [nb.ran(f"ask({n})") for n in (1, 2, 1)] == [["ask(n=1)"], ["ask(n=2)"], []]

    def test_another_program_may_read_any_variable(self, nb, monkeypatch):
        nb("import subprocess\n@task\ndef total(): return int(subprocess.getoutput('echo $SHOPS'))")
        for shops in (1, 2):
            monkeypatch.setenv("SHOPS", str(shops))
            assert total(nb) == shops


TEXT = "Path('w.txt').write_text(str(START))"
CHANGES_IN_PLACE = {
    "rewritten": (TEXT, "p = Path('w.txt'); p.write_text(str(int(p.read_text()) + MORE))", "w.txt"),
    "appended": (TEXT, "f = open('w.txt', 'a'); f.write(f' {MORE}'); f.close()", "w.txt"),
    "moved": (TEXT, "os.rename('w.txt', 'v.txt'); Path('m.txt').write_text(str(MORE))", "v.txt"),
    "database": (
        "query(f'drop table if exists t; create table t as select {START} x')",
        "query(f'update t set x = x + {MORE}')",
        "w.db",
    ),
}


@pytest.mark.parametrize("options", ["", "workers=2"])
@pytest.mark.parametrize("kind", CHANGES_IN_PLACE)
def test_a_task_never_meets_its_own_change_to_a_file(nb, kind, options):
    first, second, file = CHANGES_IN_PLACE[kind]
    cells = FILES + "\n".join(
        [
            "def query(sql):\n    con = sqlite3.connect('w.db'); con.executescript(sql); con.close()",
            f"@task\ndef first(): {first}",
            f"@task\ndef second(first): {second}",
            "@task\ndef total(second):",
            "    return sqlite3.connect('w.db').execute('select x from t').fetchone()[0]"
            if kind == "database"
            else f"    return sum(int(n) for f in {[file, *['m.txt'] * (kind == 'moved')]}"
            " for n in Path(f).read_text().split())",
        ]
    )
    nb(cells)
    for start, more in [(10, 1), (10, 2), (20, 2), (10, 2), (10, 1)]:
        nb(f"START, MORE = {start}, {more}")
        nb.ran("total", options)
        assert nb("Workflow(total).outputLoad()") == start + more
        assert nb.ran("total") == []
    nb.restart()
    nb(cells + "\nSTART, MORE = 10, 1")
    assert nb.ran("total") == []
    os.remove(file)
    assert total(nb) == 11
    assert os.path.exists(file)


def test_a_new_parameter_does_not_build_on_the_last_ones_change(nb):
    nb(FILES)
    nb("""
    def query(sql):
        con = sqlite3.connect("w.db"); con.executescript(sql)
        return con.execute("select x from t").fetchone()[0]
    @task
    def load(): query("drop table if exists t; create table t as select 10 x")
    @task
    def total(load, more=1): return query(f"update t set x = x + {more}")
    """)
    assert [nb(f"oryxnb.runLoad(total, {{'more': {more}}})") for more in (1, 2, 3)] == [11, 12, 13]


@pytest.mark.parametrize("clean_up", ["os.remove('work/a.txt')", "shutil.rmtree('work')"])
def test_a_file_that_its_reader_removes(nb, clean_up):
    nb(FILES)
    nb(f"""
    @task
    def write(): os.makedirs("work", exist_ok=True); Path("work/a.txt").write_text(str(START))
    @task
    def total(write): found = int(Path("work/a.txt").read_text()); {clean_up}; return found + MORE
    """)
    for start, more in [(10, 1), (20, 1), (20, 2)]:
        nb(f"START, MORE = {start}, {more}")
        assert total(nb) == start + more
        assert nb.ran("total") == []


def test_a_file_that_is_taken_from_an_inbox(nb):
    nb(FILES + "@task\ndef total(): n = int(Path('in.txt').read_text()); os.remove('in.txt'); return n")
    for number in (1, 2):
        Path("in.txt").write_text(str(number))
        assert total(nb) == number


def test_a_file_that_is_removed_and_filled_by_appending_is_an_output(nb):
    nb(FILES)
    nb("""
    @task
    def fill():
        Path("o.txt").unlink(missing_ok=True)
        with open("o.txt", "a") as file: file.write("7")
    """)
    nb.ran("fill")
    os.remove("o.txt")
    assert nb.ran("fill") == ["fill()"]


def test_a_folder_that_a_task_makes_for_others(nb):
    nb(FILES)
    nb("""
    @task
    def folders(): os.makedirs("figures", exist_ok=True)
    @task
    def total(folders): return Path("figures/a.txt").write_text("abc")
    """)
    assert total(nb) == 3
    shutil.rmtree("figures")
    assert total(nb) == 3
    assert Path("figures/a.txt").exists()


def test_code_that_comes_out_of_a_pickle_file(nb):
    nb("""
    import pickle
    def feature(x): return x * 2
    @task
    def fit(): pickle.dump(feature, open("model.pkl", "wb")); return "model.pkl"
    @task
    def total(fit): return pickle.load(open(fit, "rb"))(1)
    """)
    assert total(nb) == 2
    nb("def feature(x): return x * 3")
    assert total(nb) == 3


def test_an_output_that_looks_for_a_helper_in_the_scope_that_loads_it(nb):
    """As a statsmodels formula does."""
    Path("scoped.py").write_text(
        "import sys\nclass Model:\n    def __getstate__(self): return 1\n"
        "    def __setstate__(self, _): self.n = sys._getframe(1).f_globals['helper']()\n"
    )
    nb("import sys; sys.path.insert(0, '.'); import scoped; del sys.path[0]\ndef helper(): return 4")
    nb("@task\ndef total(): return scoped.Model()")
    assert total(nb).n == 4


def test_an_edited_task_does_not_draw_over_its_earlier_figure(nb):
    nb("""
    import matplotlib; matplotlib.use("Agg")
    import matplotlib.pyplot as plt
    @task
    def total(): plt.plot([TOP]); return len(plt.gca().lines)
    """)
    for top in (1, 2):
        nb(f"TOP = {top}")
        assert total(nb) == 1
    nb("plt.close('all')")


class TestNativeReads:
    def test_a_new_file_in_a_parquet_folder(self, nb):
        os.mkdir("lake")
        nb("import pandas as pd\n@task\ndef total(): return len(pd.read_parquet('lake'))")
        for count, name in enumerate("ab", 1):
            nb(f"pd.DataFrame({{'x': [1]}}).to_parquet('lake/{name}.parquet')")
            assert total(nb) == count

    @pytest.mark.parametrize("path", ["'t.csv'", "f'{\"t\"}.csv'"])
    def test_a_file_that_was_missing(self, nb, path):
        nb(f"""
        import pyarrow.csv
        @task
        def total():
            try: return len(pyarrow.csv.read_csv({path}))
            except FileNotFoundError: return 0
        """)
        assert total(nb) == 0
        Path("t.csv").write_text("x\n1\n")
        assert total(nb) == 1

    def test_files_outside_the_project_that_a_manifest_lists(self, nb, tmp_path_factory):
        paths = [tmp_path_factory.mktemp("far") / "0.csv"]
        paths += [paths[0].with_name(f"{number}.csv") for number in range(1, 300)]
        for path in paths:
            path.write_text("x\n1\n")
        Path("manifest.csv").write_text("\n".join(["path", *map(str, paths)]))
        nb("""
        import pandas as pd, pyarrow.csv
        @task
        def total(): return sum(len(pyarrow.csv.read_csv(p)) for p in pd.read_csv("manifest.csv").path)
        """)
        assert total(nb) == 300
        paths[-1].write_text("x\n1\n2\n")
        assert total(nb) == 301


def test_pythons_own_folders_are_not_among_a_tasks_files(nb):
    nb("""
    import oryxnb, subprocess, sys, sysconfig
    @task
    def total(): sysconfig.get_paths(); return subprocess.call([sys.executable, "-c", "import _json"])
    flow = oryxnb.Workflow(total); flow.run()
    """)
    assert not [path for why in nb("flow.why(total)").tasks for path in why.files]


class TestSettings:
    def test_the_time_zone(self, nb, monkeypatch):
        nb("import datetime\n@task\ndef total(): return datetime.datetime.fromtimestamp(0).hour")
        with monkeypatch.context() as patch:
            hours = []
            for zone in ("UTC0", "JST-9"):
                patch.setenv("TZ", zone)
                time.tzset()
                hours.append(total(nb))
        time.tzset()
        assert hours == [0, 9]

    @pytest.mark.parametrize("how", ["", "workers=2", "workers=2, threads=True"])
    def test_numpys_handling_of_errors(self, nb, how):
        nb("""
        import numpy as np, oryxnb
        @task
        def total():
            try: return float(np.float64(1e-300) * 1e-300)
            except FloatingPointError: return "raised"
        """)
        for action, answer in [("raise", "raised"), ("ignore", 0)]:
            nb(f"np.seterr(under={action!r}); oryxnb.Workflow(total).run({how})")
            assert total(nb) == answer

    def test_warnings_as_errors(self, nb):
        nb("""
        import warnings
        @task
        def total():
            try: return warnings.warn("x", RuntimeWarning)
            except RuntimeWarning: return "raised"
        """)
        for action, answer in [("error", "raised"), ("ignore", None)]:
            nb(f"warnings.simplefilter({action!r}, RuntimeWarning)")
            assert total(nb) == answer

    def test_polars(self, nb):
        nb("import polars as pl\n@task\ndef total(): return str(pl.Series([1 / 3]))")
        with nb("pl.Config()"):
            for digits in (1, 3):
                nb(f"pl.Config.set_float_precision({digits})")
                assert total(nb).count("3") == digits


def test_a_printed_configuration_leaves_no_password_on_disk(nb):
    Path("c.json").write_text(json.dumps({"host": "warehouse", "password": "sesame-99"}))
    nb("import json\n@task\ndef total(): print(json.load(open('c.json')))")
    nb.ran("total")
    stored = "\n".join(sqlite3.connect("data/.oryx/records.sqlite").iterdump())
    assert "warehouse" in stored
    assert "sesame-99" not in stored


@pytest.mark.parametrize(
    ("name", "text", "body"),
    [
        ("c.yml", "password: sesame-99", "print(open('c.yml').read())"),
        ("c.ini", "[db]\npassword = sesame-99", "print(parsed()['db']['password'])"),
        ("c.ini", "[db]\npassword = a%sesame-99", "parsed()['db']['password']"),
        (".pw", "sesame-99\n", "print('login me', open('.pw').read().strip())"),
        ("c.dsn", "scott/sesame-99@db:1521/x", "print(open('c.dsn').read())"),
        ("c.txt", "", "import subprocess; subprocess.run(['false', '-psesame-99'], check=True)"),
        ("c.txt", "sesame-99", "print('password:', open('c.txt').read())"),
    ],
)
def test_a_password_from_a_file_of_settings_is_not_stored(nb, name, text, body):
    Path(name).write_text(text)
    nb("import configparser\ndef parsed(): c = configparser.ConfigParser(); c.read('c.ini'); return c")
    nb(f"@task\ndef total(): {body}")
    nb.ran("total", "abort=False")
    stored = "\n".join(sqlite3.connect("data/.oryx/records.sqlite").iterdump())
    assert json.dumps("•••")[1:-1] in stored
    assert "sesame-99" not in stored


class TestOneDatabase:
    CELLS = """
    import sqlite3
    def fill(table, n):
        script = f"drop table if exists {table}; create table {table} as select {n} x"
        sqlite3.connect("w.db").executescript(script)
    A = B = 1
    @task
    def a(scale=1): fill("a", A * scale)
    @task
    def b(): fill("b", B)
    @task
    def total(a, b): return sqlite3.connect("w.db").execute("select a.x, b.x from a, b").fetchone()
    """

    def test_each_edit_and_undo_runs_its_own_writer(self, nb):
        nb(self.CELLS)
        nb.ran("total")
        for edit, writer, tables in [
            ("A = 2", "a(scale=1)", (2, 1)),
            ("A = 1", "a(scale=1)", (1, 1)),
            ("B = 3", "b()", (1, 3)),
        ]:
            nb(edit)
            assert nb.ran("total") == [writer, "total(scale=1)"]
            assert total(nb) == tables
            assert nb.ran("total") == []

    def test_going_back_to_a_parameter(self, nb):
        nb(self.CELLS)
        assert nb("oryxnb.runLoad(total, {'scale': 1})") == (1, 1)
        nb("B = 2")
        assert nb("oryxnb.runLoad(total, {'scale': 5})") == (5, 2)
        assert nb("oryxnb.runLoad(total, {'scale': 1})") == (1, 2)

    @pytest.mark.parametrize("first", ["a", "b", "total"])
    def test_all_writers_run_after_it_is_deleted(self, nb, first):
        nb(self.CELLS)
        nb.ran("total")
        os.remove("w.db")
        nb.ran(first)
        assert total(nb) == (1, 1)
        assert nb.ran("total") == []

    def test_a_table_that_is_dropped_by_hand(self, nb):
        nb(self.CELLS)
        nb.ran("total")
        sqlite3.connect("w.db").executescript("drop table b")
        assert total(nb) == (1, 1)


@pytest.mark.parametrize(
    "first", ["", "pyarrow.csv.write_csv(pyarrow.table({'x': [0]}), 'o.csv'); "], ids=["log", "footer"]
)
def test_an_appended_file_that_a_task_reads(nb, first):
    nb(f"""
    import pyarrow.csv
    @task
    def add(): {first}file = open("o.csv", "a"); file.write(f"{{N}}\\n"); file.close()
    @task
    def total(add): return int(open("o.csv").read().split()[-1])
    """)
    for number in (1, 2, 1):
        nb(f"N = {number}")
        assert total(nb) == number
        assert nb.ran("total") == []
    os.remove("o.csv")
    assert total(nb) == 1


class TestVariablesThatAreSet:
    SET = "os.environ.setdefault('ORYX_MODE', open('mode.txt').read())"

    @pytest.fixture(autouse=True)
    def unset(self):
        Path("mode.txt").write_text("fast")
        yield
        os.environ.pop("ORYX_MODE", None)

    @pytest.mark.parametrize("options", ["", "workers=2"])
    def test_by_a_task(self, nb, options):
        cells = f"import os\n@task\ndef setup(): {self.SET}\n"
        cells += "@task\ndef total(setup): return os.getenv('ORYX_MODE')"
        nb(cells)
        assert nb.value("total", options) == "fast"
        assert nb.ran("total") == []
        Path("mode.txt").write_text("careful")
        assert nb.value("total", options) == "careful"
        del os.environ["ORYX_MODE"]
        nb.restart()
        nb(cells)
        assert nb.ran("total", options) == ["setup()"]

    def test_by_a_module(self, nb, monkeypatch):
        Path("modes.py").write_text(f"import os\nMODE = {self.SET}")
        monkeypatch.syspath_prepend(os.getcwd())
        nb("import modes\n@task\ndef total(): return modes.MODE")
        assert total(nb) == "fast"
        Path("mode.txt").write_text("careful")
        assert total(nb) == "careful"


def test_a_daily_load_keeps_the_earlier_days(nb):
    nb("""
    import pandas as pd
    @task
    def load(): pd.read_csv("today.csv").to_parquet("lake", partition_cols=["shop"]); return "lake"
    @task
    def total(load): return sorted(pd.read_parquet(load).x)
    """)
    for day in (1, 2, 3):
        Path("today.csv").write_text(f"shop,x\nOslo,{day}\n")
        assert total(nb) == list(range(1, day + 1))


@pytest.mark.parametrize("options", ["", "workers=2"])
def test_a_global_that_a_query_from_a_file_names(nb, options):
    Path("query.txt").write_text("x > @FLOOR")
    nb("import pandas as pd")
    nb("@task\ndef total(): return len(pd.DataFrame({'x': range(5)}).query(open('query.txt').read()))")
    for floor in (0, 2, 0):
        nb(f"FLOOR = {floor}")
        assert nb.value("total", options) == 4 - floor
        assert nb.ran("total") == []


def test_an_archive_that_a_cell_opened_before_it_was_replaced(nb):
    def publish(text):
        with zipfile.ZipFile("new.zip", "w") as archive:
            archive.writestr("a", text)
        os.replace("new.zip", "a.zip")

    cells = "import zipfile\narchive = zipfile.ZipFile('a.zip')\n@task\ndef total(): return archive.read('a')"
    publish("old")
    nb(cells)
    total(nb)
    publish("new")
    total(nb)
    nb.restart()
    nb(cells)
    assert total(nb) == b"new"


def test_a_link_that_a_task_resolves(nb):
    nb(FILES + "@task\ndef total(): return (Path('latest').resolve() / 'n.txt').read_text()")
    for version in ("1", "2"):
        os.mkdir(version)
        Path(version, "n.txt").write_text(version)
    for version in ("1", "2", "1"):
        Path("latest").unlink(missing_ok=True)
        os.symlink(version, "latest")
        assert total(nb) == version


def test_a_local_module_that_only_a_pickle_imports(nb, monkeypatch):
    monkeypatch.syspath_prepend(os.getcwd())
    Path("model.pkl").write_bytes(b"cscorer\nscore\n.")
    nb("import pickle\n@task\ndef total(): return pickle.load(open('model.pkl', 'rb'))()")
    for score in (1, 20):
        Path("scorer.py").write_text(f"def score(): return {score}")
        assert total(nb) == score


def test_undoing_an_edit_when_the_file_that_it_keeps_has_changed(nb):
    nb(FILES + "kept = Path('kept.txt')")
    nb("@task\ndef total(): kept.exists() or kept.write_text(str(K)); return int(kept.read_text())")
    nb("K = 2")
    assert total(nb) == 2
    nb("K = 3; kept.unlink()")
    assert total(nb) == 3
    nb("K = 2")
    assert total(nb) == 3


@pytest.mark.parametrize(
    "value",
    [
        '{"user": "u", "password": "sesame-99"}',
        [("password", "sesame-99")],
        {"X-Api-Key": "sesame-99"},
        {"sftpPass": "sesame-99"},
        {"Cookie": "id=sesame-99"},
        "mssql:///?odbc_connect=UID%3Du%3BPWD%3Dsesame-99",
    ],
)
def test_a_password_within_a_parameter_is_not_stored(nb, value):
    nb("@task\ndef total(options): return len(options)")
    nb.ran(f"total({value!r})")
    stored = "\n".join(sqlite3.connect("data/.oryx/records.sqlite").iterdump())
    assert "total(options=" in stored
    assert "sesame-99" not in stored


def test_a_task_below_one_that_is_given_an_address_lasts(nb):
    cells = """
    import pandas as pd
    @task(max_age="1d")
    def raw(dsn="postgresql://db/shop"): return pd.DataFrame({"x": [1]})
    @task
    def total(raw): return int(raw.x.sum())
    """
    nb(cells)
    nb.ran("total")
    nb.restart()
    nb(cells)
    assert nb.ran("total") == []


def test_a_pattern_that_matched_nothing(nb):
    nb("""
    import duckdb
    @task
    def total():
        connection = duckdb.connect()
        try: return len(connection.sql("from 'in/*.csv'").fetchall())
        except duckdb.IOException: return 0
    """)
    assert total(nb) == 0
    os.mkdir("in")
    Path("in/a.csv").write_text("x\n1\n")
    assert total(nb) == 1


def test_a_helper_behind_a_lambda_that_a_task_returns(nb):
    nb("@task\ndef model(): return lambda x: clean(x)\n@task\ndef total(model): return model(50)")
    for cap in (10, 20):
        nb(f"def clean(x): return min(x, {cap})")
        assert total(nb) == cap
        assert nb.ran("total") == []


def test_a_global_scan_that_had_listed_its_files_already(nb):
    cells = "import polars as pl\nscan = pl.scan_csv('*.csv')\n@task\ndef total(): return len(scan.collect())"
    Path("a.csv").write_text("x\n1\n")
    nb(cells)
    total(nb)
    Path("b.csv").write_text("x\n1\n")
    total(nb)
    nb(cells)
    assert total(nb) == 2
