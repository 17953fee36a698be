"""A result outlives its kernel only if all that it read can be checked again."""

import datetime
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cells import PRELUDE, script

import oryxnb


def lasts(nb, cells, target="T"):
    """Whether a result that is complete in its kernel is still complete after a restart."""
    nb(cells)
    nb.ran(target)
    assert nb.ran(target) == []
    is_kernel_only = nb(f"Workflow({target}).plan()").roots[0].is_kernel_only
    nb.restart()
    nb(cells)
    assert bool(nb.ran(target)) is is_kernel_only
    return not is_kernel_only


@pytest.fixture
def server():
    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(str(self.server.value).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as serving:
        threading.Thread(target=serving.serve_forever, args=[0.02], daemon=True).start()
        serving.value = 1
        serving.cell = f"""
import http.client
def ask():
    connection = http.client.HTTPConnection("127.0.0.1", {serving.server_port})
    connection.request("GET", "/")
    return int(connection.getresponse().read())
"""
        yield serving
        serving.shutdown()


class TestServers:
    def test_an_answer_is_kernel_only_and_the_same_answer_spares_what_is_below(self, nb, server):
        cells = f"{server.cell}@task\ndef A(): return ask()\n@task\ndef T(A): return A * 10"
        nb(cells)
        assert nb.value() == 10
        assert "it talks to a server. To keep it after a restart, give the task max_age" in nb.reason("A")
        for server.value, ran in [(1, ["A()"]), (2, ["A()", "T()"])]:
            nb.restart()
            nb(cells)
            assert nb.statuses() == {"A()": "stale", "T()": "waiting"}
            assert nb.ran() == ran
        assert nb.value() == 20

    @pytest.mark.parametrize("option", ["max_age='forever'", "max_age='1d'", "track=ask"])
    def test_an_age_or_a_track_makes_it_last(self, nb, server, option):
        assert lasts(nb, f"{server.cell}@task({option})\ndef T(): return ask()")

    def test_an_age_that_is_added_keeps_the_result_and_one_that_is_taken_away_does_not(self, nb, server):
        for option, ran in [("", ["T()"]), ("max_age='forever'", []), ("", ["T()"])]:
            nb.restart()
            nb(f"{server.cell}@task({option})\ndef T(): return ask()")
            assert nb.ran() == ran

    @pytest.mark.parametrize(
        "body",
        [
            "import psycopg; return 1",
            "import polars as pl; return pl.__name__ or pl.scan_parquet('s3://bucket/key')",
            "import subprocess, sys; return subprocess.call([sys.executable, '-c', ''])",
        ],
    )
    def test_what_may_reach_a_server_unheard_is_kernel_only(self, nb, body):
        assert not lasts(nb, f"@task\ndef T(): {body}")


class TestTrack:
    CELLS = """
        import sys
        def modified(table): return sys.oryx_test_tables[table]
        @task(track=modified)
        def F(table="sales", other=0): return modified(table)
        class C(tasks.TaskPickle):
            table = oryxnb.Parameter("sales")
            track = modified
            def run(self): self.save(modified(self.table))
        class M(C):
            def track(self): return modified(self.table)
    """

    @pytest.mark.parametrize("name", "FCM")
    def test_it_is_asked_with_the_parameters_that_it_names(self, nb, name, monkeypatch):
        monkeypatch.setattr(sys, "oryx_test_tables", {"sales": 1}, raising=False)
        assert lasts(nb, self.CELLS, name)
        sys.oryx_test_tables["sales"] = 2
        assert nb.reason(name) in ("modified() changed", "track() changed")
        assert nb.value(name, "workers=2" if name == "F" else "") == 2

    def test_one_that_raises_says_so_and_the_last_result_loads(self, nb, monkeypatch):
        monkeypatch.setattr(sys, "oryx_test_tables", {"sales": 1}, raising=False)
        nb(self.CELLS)
        nb.ran("F")
        sys.oryx_test_tables.clear()
        assert nb.reason("F") == "asking modified() raised KeyError: 'sales'"
        with pytest.raises(oryxnb.TaskFailedError, match="KeyError"):
            nb.ran("F")
        with pytest.warns(UserWarning, match="may be out of date"):
            assert nb("Workflow(F).outputLoad()") == 1

    def test_a_path(self, nb, project):
        (project / "model.bin").write_text("1")
        nb("@task(track='model.bin')\ndef T(): return 1")
        nb.ran()
        (project / "model.bin").write_text("2")
        assert nb.reason() == "model.bin changed"

    @pytest.mark.parametrize(
        ("given", "message"), [("lambda tabel: 1", "Did you mean 'table'"), ("5", "with no brackets")]
    )
    def test_a_mistake_is_named(self, nb, given, message):
        with pytest.raises(oryxnb.GraphError, match=message):
            nb(f"@task(track={given})\ndef T(table=1): return 1\nWorkflow(T).run()")


class TestValuesThatCannotBeDigested:
    CELLS = "import duckdb\ncon = duckdb.connect(); con.sql('create table t as select 1 a')\n"
    CELLS += "@task\ndef T(): return con.sql('select sum(a) from t').fetchall()[0][0]"

    def test_the_result_is_kernel_only(self, nb):
        assert not lasts(nb, self.CELLS)

    @pytest.mark.parametrize(
        "cell",
        [
            "con.sql('insert into t values (1)')",
            "def add(): con.sql('insert into t values (1)')\nadd()",
            "con = duckdb.connect(); con.sql('create table t as select 2 a')",
            "for n in range(2):\n    Workflow(T).run()\n    n or con.sql('insert into t values (1)')",
        ],
    )
    def test_it_is_stale_once_a_cell_may_have_changed_the_value(self, nb, cell):
        nb(self.CELLS)
        assert nb.value() == 1
        nb("unrelated = 1\ndef later(): return con")
        assert nb.ran() == []
        nb(cell)
        assert nb.value() == 2

    def test_duckdbs_default_connection(self):
        source = """
            import duckdb, sys
            duckdb.sql(f"create table t as select {sys.argv[1]} a")
            @task
            def T(): return duckdb.sql("from t").fetchall()[0][0]
            print(oryxnb.runLoad(T))
            duckdb.sql("update t set a = 7")
            print(oryxnb.runLoad(T))
        """
        assert [script(source, arguments=[n]).split() for n in "12"] == [["1", "7"], ["2", "7"]]

    @pytest.mark.parametrize(
        "patch",
        [
            "mock.patch('pandas.read_csv', return_value=pd.DataFrame({'a': [9]}))",
            "mock.patch.object(pd.Series, 'sum', return_value=9)",
            "mock.patch('pandas.io.parsers.readers._read', lambda *_: pd.DataFrame({'a': [9]}))",
            "replaced(lambda *_: pd.DataFrame({'a': [9]}))",
        ],
    )
    def test_a_mock_never_stands_for_the_real_thing(self, nb, project, patch):
        (project / "x.csv").write_text("a\n1\n")
        nb("""
            import contextlib, pandas as pd
            from unittest import mock
            @contextlib.contextmanager
            def replaced(function):
                real, pd.read_csv = pd.read_csv, function
                yield
                pd.read_csv = real
            @task
            def T(): return int(pd.read_csv("x.csv").a.sum())
        """)
        for _ in range(2):
            nb(f"with {patch}: mocked = oryxnb.runLoad(T)")
            assert (nb("mocked"), nb.value()) == (9, 1)


class TestLibraries:
    SOURCE = """
        import sys
        @task
        def A(n=0):
            import units
            return units.scale()
        flow = Workflow(A)
        print(eval(sys.argv[1]))
    """

    def install(self, folder, version):
        for old in folder.glob("units-*"):
            subprocess.run([sys.executable, "-c", f"import shutil; shutil.rmtree({str(old)!r})"], check=True)
        (folder / f"units-{version}.dist-info").mkdir(parents=True)
        (folder / f"units-{version}.dist-info/RECORD").write_text("units.py,,\n")
        (folder / "units.py").write_text(
            f"import time\nLOADED = time.time()\ndef scale(): return {version}, LOADED > 0"
        )

    def ask(self, folder, question):
        path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
        return script(self.SOURCE, arguments=[question], PYTHONPATH=path, PYTHONDONTWRITEBYTECODE="1")

    def test_one_on_pythonpath_is_a_library_and_one_accept_covers_its_upgrade(self, project):
        self.install(folder := project / "vendor", "1.0")
        assert self.ask(folder, "len(Workflow([A(0), A(1)]).run().ran)") == "2"
        assert self.ask(folder, "flow.run().ran") == "[]"
        self.install(folder, "2.0")
        assert self.ask(folder, "flow.why().reasons") == "['units 1.0 → 2.0']"
        assert self.ask(folder, "flow.accept(), Workflow([A(0), A(1)]).run().ran") == "([A(n=0)], [])"
        self.install(folder, "3.0")
        assert (
            self.ask(folder, "oryxnb.runLoad(A), flow.history().changed[1]") == "((3.0, True), 'units 3.0')"
        )

    def test_the_library_of_an_input_counts(self, nb):
        nb("import pandas as pd\n@task\ndef A(): return pd.Series([1])\n@task\ndef T(A): return int(A.sum())")
        nb.ran()
        assert (
            f"pandas {nb('pd.__version__')}" in nb("Workflow(T).plan()").roots[0].result.reads["libraries:"]
        )

    def test_a_worker_with_another_version_is_noticed(self, project):
        self.install(project / "ours", "1.0")
        self.install(project / "theirs", "2.0")
        source = """
            import sys, concurrent.futures, multiprocessing
            def use_theirs(): sys.path.insert(0, "theirs")
            @task
            def T():
                import units
                return units.scale()[0]
            if __name__ == "__main__":
                sys.path.insert(0, __import__("os").path.abspath("ours"))
                spawn = multiprocessing.get_context("spawn")
                pool = concurrent.futures.ProcessPoolExecutor(1, spawn, use_theirs)
                print(*Workflow(T).run(executor=pool).warnings, oryxnb.runLoad(T))
        """
        assert script(source).endswith("a worker has units 2.0, and the notebook has 1.0. 1.0")


class TestSettings:
    @pytest.mark.parametrize("how", ["run()", "run(workers=2)", "start().wait()"])
    @pytest.mark.parametrize(
        ("imports", "setting", "value"),
        [
            ("import matplotlib as mpl", "mpl.rc_context({'figure.dpi': 7})", "mpl.rcParams['figure.dpi']"),
            (
                "import sklearn; from sklearn.preprocessing import StandardScaler",
                "sklearn.config_context(transform_output='pandas')",
                "type(StandardScaler().fit_transform([[1]])).__name__",
            ),
            ("import pandas as pd", "pd.option_context('display.precision', 2)", "str(pd.Series([1 / 3]))"),
            ("import numpy as np", "np.printoptions(precision=2)", "str(np.ones(1) / 3)"),
            ("import decimal", "decimal.localcontext(prec=2)", "decimal.Decimal(1) / 3"),
        ],
    )
    def test_one_that_shapes_a_result_counts(self, nb, imports, setting, value, how):
        nb(f"{imports}\n@task\ndef T(): return {value}\nflow = Workflow(T)")
        usual = nb.value()
        nb(f"with {setting}:\n    flow.{how}; got, plain = flow.outputLoad(), {value}")
        assert usual != nb("got") == nb("plain")
        assert (nb.ran(), nb.value()) == ([], usual)

    def test_how_frames_print_is_nothing_to_a_task_that_makes_no_text(self, nb):
        nb("import pandas as pd\n@task\ndef T(): print(f'{pd.Series([1])}'); return 1")
        nb.ran()
        assert nb("with pd.option_context('display.max_rows', 3): ran = Workflow(T).run().ran\nran") == []

    def test_a_task_that_changes_one_is_kernel_only(self):
        source = """
            import matplotlib as mpl, sys
            @task
            def style(): mpl.rcParams["figure.dpi"] *= 2
            @task
            def T(style, plus=int(sys.argv[1])): return mpl.rcParams["figure.dpi"] + plus
            print(oryxnb.runLoad(T), oryxnb.runLoad(T, reset=True))
        """
        assert [script(source, arguments=[n]) for n in "01"] == ["200.0 200.0", "201.0 201.0"]


def test_every_usual_spelling_of_today():
    spellings = [
        "date.today()", "datetime.now().date()", "pd.Timestamp.now().date()", "pd.Timestamp('today').date()",
        "pd.to_datetime('now').date()", "np.datetime64('today')", "time.strftime('%F')",
        "time.localtime()[2]",
        "date.fromtimestamp(time.time())", "pd.Timestamp(day).date()", "pd.Timestamp(WHEN).date()",
    ]  # fmt: skip
    source = "import time, numpy as np, pandas as pd\nfrom datetime import *\nimport time\nWHEN = 'today'\n"
    for number, spelling in enumerate(spellings):
        argument = "day='today'" * ("(day)" in spelling)
        source += (
            f"@task\ndef T{number}({argument}): return str({spelling})\nprint(oryxnb.runLoad(T{number}))\n"
        )
    source += "@task\ndef quiet(): now = 1; print(datetime.now(), end=''); return now\n"
    source += "print('', len(oryxnb.run(quiet()).ran))"
    west, east = (script(source, TZ=zone).splitlines() for zone in ("AAA+12", "BBB-12"))
    assert all(one != other for one, other in zip(west, east, strict=True))
    assert east[-1].strip() == "0"
    assert datetime.date.fromisoformat(east[0]) > datetime.date.fromisoformat(west[0])


class TestRandomStreams:
    @pytest.mark.parametrize(
        ("cell", "draw"),
        [
            ("import numpy as np; np.random.seed(0)", "np.random.rand()"),
            ("import random; random.seed(0)", "random.random()"),
            ("import numpy as np; rng = np.random.default_rng(0)", "rng.random()"),
            ("import numpy as np; rng = np.random.default_rng(0)", "rng.spawn(1)[0].random()"),
            ("import numpy as np; rng = np.random.RandomState(0)", "rng.rand()"),
            ("import random; state = {'rng': random.Random(0)}", "state['rng'].random()"),
        ],
    )
    def test_numbers_depend_on_the_seed_and_the_task_alone(self, nb, cell, draw):
        cells = f"{cell}\n@task\ndef T(n): return {draw}"
        assert lasts(nb, cells, "[T(0), T(1)]")
        numbers = nb.value("[T(0), T(1)]")
        assert numbers[0] != numbers[1]
        for place, options in enumerate(["", "workers=2", "workers=2, threads=True"]):
            assert nb.value(f"[T(1), T(0)], path='store{place}'", options) == numbers[::-1]
        assert nb(draw) == nb(f"{cell}; {draw}")  # the cells' own numbers are as they were
        nb(cell.replace("(0)", "(1)"))
        assert nb.value("T(0)") != numbers[0]

    def test_a_seed_within_a_task_gives_the_usual_numbers_and_stays_there(self, nb):
        nb(
            "import numpy as np\nnp.random.seed(1)\n@task\ndef T(): np.random.seed(0); return "
            "np.random.rand()"
        )
        assert nb.value() == nb("np.random.RandomState(0).rand()")
        assert nb("np.random.rand() == np.random.RandomState(1).rand()")
        nb("np.random.seed(2)")
        assert nb.ran() == []

    def test_a_seed_from_before_the_import_counts(self, project):
        source = "import random, sys\nrandom.seed(int(sys.argv[1]))\n" + PRELUDE
        (project / "s.py").write_text(
            source + "@task\ndef T(): return random.random()\nprint(oryxnb.runLoad(T))"
        )
        one, two, again = (subprocess.check_output([sys.executable, "s.py", seed]) for seed in "121")
        assert one == again != two


class TestGlobals:
    def test_the_status_of_a_global_does_not_depend_on_its_name(self, nb):
        for name in ("memory_gb", "other_gb"):
            nb(f"{name} = 1\n@task\ndef T(): return bytes(99_999), {name}")
            nb.ran()
            nb(f"{name} = 2")
            assert nb.statuses() == {"T()": "stale"}

    def test_a_task_before_the_change_sees_the_global_as_the_cell_left_it(self, nb):
        cell = "@task\ndef A(): return len(D) + {}"
        nb(
            f"D = [1]\nalias = D\n{cell.format(0)}\n@task\ndef T(A): alias.insert(0, 0); return A\nflow = "
            "Workflow(T)"
        )
        assert nb("flow.run(); flow.outputLoad(A), len(D)") == (1, 2)
        nb(cell.format(10))
        assert nb("flow.run(); flow.outputLoad(), len(D)") == (11, 2)

    @pytest.mark.parametrize("options", ["", "workers=2", "workers=2, threads=True"])
    def test_a_task_that_no_edge_connects_sees_the_change(self, nb, options):
        nb("class Box: pass\nS = Box(); S.k = 0\ndef put(box): vars(box).update(k=K)")
        nb("@task\ndef A(): put(S)\n@task\ndef T(): return S.k")
        for number in (1, 2):
            nb(f"K = {number}")
            assert nb.value("[A, T]", options) == [None, number]

    def test_a_change_that_cannot_be_put_back_stops_the_run_and_names_the_cell(self, nb):
        start = "ids = (n for n in range(9))"
        nb(start)
        nb("@task\ndef T(): return next(ids)")
        assert nb.value() == 0
        nb("@task\ndef T(): return next(ids) + 10")
        for _ in range(2):
            with pytest.raises(oryxnb.OryxError, match=r"Run the cell that makes ids \(In\[2\]\) again"):
                nb.ran()
        nb(start)
        assert nb.value() == 10

    @pytest.mark.parametrize(("slots", "name"), [("'count'", "count"), ("['__count']", "__count")])
    def test_a_change_to_a_slot_is_put_back(self, nb, slots, name):
        nb(f"""
        class Counter:
            __slots__ = {slots}
            def __init__(self): self.{name} = 0
            def add(self, n): self.{name} += n; return self.{name}
        counter = Counter()
        """)
        for step in (1, 10):
            nb(f"@task\ndef T(): return counter.add({step})")
            assert nb.value() == step

    def test_what_a_cell_has_added_since_is_kept(self, nb):
        nb("S = {'k': 1}\n@task\ndef T(): S['best'] = S.get('best', 0) + S['k']; return S['best']")
        assert nb.value() == 1
        nb("S['k'] = 5")
        assert (nb.value(), nb("S")) == (5, {"k": 5, "best": 5})

    def test_a_loop_over_parameters_gathers_as_plain_python_does(self, nb):
        nb("scores = {}\n@task\ndef T(k): scores[k] = len(scores)")
        nb("for k in 'ab': Workflow(T(k)).run()")
        assert nb("scores") == {"a": 0, "b": 1}

    def test_a_cell_that_binds_the_value_that_the_task_left(self, nb):
        nb("n = 0\n@task\ndef T(): global n; n += 1; return n")
        assert nb.value() == 1
        nb("n = 1")
        assert nb.value() == 2

    def test_a_log_that_comes_to_be_read_holds_each_entry_once(self, nb):
        nb("log = []\n@task\ndef A(): log.append(1)")
        nb.ran("A")
        nb("@task\ndef T(A): return list(log)")
        assert nb.value() == [1]

    def test_a_change_and_back_during_a_background_run(self, nb):
        nb("""
            import threading
            rows, read, go = [1], threading.Event(), threading.Event()
            @task(ignore_globals=["read", "go"])
            def T(): read.wait(); total = sum(rows); go.set(); read.clear(); read.wait(); return total
            run = Workflow(T).start()
            while not run.running: pass
        """)
        nb("rows.append(100); read.set(); go.wait(); rows.pop()")
        nb("while not run.done: read.set()")
        assert nb.reason() == "rows changed while the task ran"


def test_making_a_plan_changes_nothing(nb, project):
    nb(
        "import random\nS = {'k': 1}\nrandom.seed(0)\n@task\ndef T(): S['k'] *= K; return "
        "random.random()\nK = 2"
    )
    nb("Workflow(T).run(); K = 3; Workflow(T).run(); K = 2")

    def everything():
        files = {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}
        return files, nb("dict(S), random.getstate()")

    before = everything()
    nb("flow = Workflow(T); flow.status(); flow.why(); flow.history()")
    assert everything() == before
