"""Nothing of the user's is corrupted, deleted or leaked."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from cells import PRELUDE, script
from s3 import s3_bucket as s3_bucket

import oryxnb

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX locks, modes and limits")


def elsewhere(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@posix_only
class TestLocks:
    LOOKS = "flow = Workflow(T); flow.run(); flow.status(); flow.why(); flow.gc()"

    def test_commits_to_a_wal_database_are_not_lost(self, nb):
        nb("import sqlite3\ncon = sqlite3.connect('shop.db'); con.execute('PRAGMA journal_mode=WAL')")
        nb("con.execute('create table t(n)'); con.commit()")
        nb(f"@task\ndef T(): return con.execute('select count(*) from t').fetchone()\n{self.LOOKS}")
        count = "import sqlite3; c = sqlite3.connect('shop.db')\n"
        count += "print(*c.execute('select count(*) from t')); c.close()"
        elsewhere(count)
        nb("con.execute('insert into t values (1)'); con.commit()")
        assert elsewhere(count).stdout == "(1,)\n"
        nb("con.close()")

    def test_duckdb_still_keeps_a_second_writer_out(self, nb):
        nb("import duckdb\ncon = duckdb.connect('shop.duckdb'); con.sql('create table t as select 1')")
        nb(f"@task\ndef T(): return con.sql('from t').fetchall()\n{self.LOOKS}")
        assert "lock" in elsewhere("import duckdb; duckdb.connect('shop.duckdb')").stderr
        nb("con.close()")

    def test_a_lock_on_any_file_stands(self, nb, project):
        (project / "x.txt").write_text("1")
        nb("import fcntl\n@task\ndef T(): return open('x.txt').read()\nWorkflow(T).run()")
        nb("held = open('x.txt', 'a'); fcntl.lockf(held, fcntl.LOCK_EX); held.write('2'); held.flush()")
        assert nb.reason() == "x.txt changed"
        take = "import fcntl; fcntl.lockf(open('x.txt', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert "BlockingIOError" in elsewhere(take).stderr
        nb("held.close()")


def test_a_file_that_cannot_be_digested_is_not_taken_as_unchanged(nb, project, monkeypatch):
    monkeypatch.setattr("oryxnb.fingerprint.apart.digests", lambda paths: [""] * len(paths))
    cell = "@task\ndef T(): return open('x').read()"
    nb(cell)
    for text in ("1", "22"):
        (project / "x").write_text(text)
        assert nb.value() == text
    nb.restart()
    nb(cell)
    assert nb.ran() == ["T()"]


LARGE = "@task\ndef T(n=0): return bytes([n + K]) * 100_000\nK = 0\nflow = Workflow(T)"


class TestBuckets:
    def test_a_mistyped_bucket_is_refused_before_any_work(self, nb, s3_bucket):
        nb(f"oryxnb.set_dir('s3://{s3_bucket}x/project')\n{LARGE}")
        with pytest.raises(oryxnb.StoreError, match=f"no bucket '{s3_bucket}x'"):
            nb.ran()
        assert f"{s3_bucket}x" not in str(nb("import s3fs; s3fs.S3FileSystem().ls('')"))

    def test_an_outage_is_a_store_error(self, nb, s3_bucket, monkeypatch):
        nb(f"oryxnb.set_dir('s3://{s3_bucket}/project')\n{LARGE}\nflow.run()")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr("aiobotocore.httpsession.AIOHTTPSession.send", lambda *_: 1 / 0)
        with pytest.raises(oryxnb.StoreError, match="credentials and the connection"):
            nb("flow.complete()")


def test_gc_tells_namesakes_in_two_folders_apart(project):
    source = "oryxnb.set_dir('../data')\n@task\ndef T(): return {!r}\n"
    source += "flow = Workflow(T)\nprint(flow.run().ran)\nflow.gc()"
    for place in ("north", "south"):
        (project / place).mkdir()
        script(source.format(place), project / place)
    assert script(source.format("north"), project / "north") == "[]"


def test_gc_keeps_outputs_whose_records_are_gone(nb, project):
    nb(f"{LARGE}\nflow.run()")
    path = nb("flow.outputPath()")
    os.utime(path, (time.time() - 86400 * 90,) * 2)
    shutil.rmtree(project / "data/.oryx")
    nb("K = 1; flow.run(); flow.gc()")
    assert path.exists()


class TestDamagedRecords:
    def damage(self, nb, table, page=0):
        with closing(sqlite3.connect("data/.oryx/records.sqlite")) as connection:
            (root,) = connection.execute(
                "select rootpage from sqlite_master where name = ?", [table]
            ).fetchone()
        with open("data/.oryx/records.sqlite", "r+b") as file:
            file.seek(4096 * ((page or root) - 1))
            file.write(b"\xff" * 16)
        nb.restart()

    @pytest.mark.parametrize("table", ["stamps", "records_by_task", "uses"])
    def test_results_survive_damage_to_the_rest(self, nb, table):
        nb(f"{LARGE}\nflow.run()")
        self.damage(nb, table)
        nb(LARGE)
        with pytest.warns(UserWarning, match="Every result was saved"):
            assert nb.ran() == []

    @pytest.mark.parametrize("length", [1, 16])
    def test_results_survive_damage_to_the_files_first_bytes(self, nb, project, length):
        nb(f"{LARGE}\nflow.run()")
        nb.restart()
        path = project / "data/.oryx/records.sqlite"
        path.write_bytes(damaged := bytes(length) + path.read_bytes()[length:])
        nb(LARGE)
        with pytest.warns(UserWarning, match="Every result was saved"):
            assert nb.ran() == []
        assert [each.read_bytes() for each in path.parent.glob("*damaged*")] == [damaged]

    def test_one_bad_page_costs_only_its_own_records(self, nb):
        cells = "@task\ndef T(n): return bytes([n]) * 1000"
        nb(cells)
        nb.ran("[T(n) for n in range(60)]")
        with open("data/.oryx/records.sqlite", "rb") as file:
            self.damage(nb, "records", file.read().index(bytes([30]) * 1000) // 4096 + 1)
        nb(cells)
        with pytest.warns(UserWarning, match="Some tasks will run again"):
            assert 1 <= len(nb.ran("[T(n) for n in range(60)]")) <= 4

    @pytest.mark.filterwarnings("ignore:The run records were damaged")
    @pytest.mark.parametrize("bytes_", [b"\xff\xff", b"\0\0"])
    def test_a_garbled_record_is_computed_again(self, nb, project, bytes_):
        nb(f"{LARGE}\nflow.run()")
        path = project / "data/.oryx/records.sqlite"
        path.write_bytes(path.read_bytes().replace(b'[["data"', b'[["da' + bytes_ + b'"'))
        nb.restart()
        nb(LARGE)
        assert (nb.ran(), nb.ran()) == (["T(n=0)"], [])

    def test_a_lost_reset_brings_no_old_result_back(self, nb):
        nb(f"{LARGE}\nflow.run(); flow.reset()")
        self.damage(nb, "reset_tasks")
        nb(LARGE)
        with pytest.warns(UserWarning, match="damaged"):
            assert nb.ran() == ["T(n=0)"]


@posix_only
@pytest.mark.parametrize("value", ["bytes(10**6)", "np.zeros(10**6)", "pd.DataFrame({'a': np.ones(10**6)})"])
def test_a_full_disk_keeps_the_value_within_reach(value):
    source = f"""
        import resource, signal, numpy as np, pandas as pd
        @task
        def T(): print("computing"); return {value}
        flow = Workflow(T)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, -1))
        try: flow.run()
        except oryxnb.StoreError as error: print("flow.outputLoad(T())" in str(error), len(flow.outputLoad()))
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        print(flow.run().ran, flow.outputPath().exists())
    """
    assert script(source).splitlines() == ["computing", "True 1000000", "[] True"]
    assert script(source) == "[] True"


@posix_only
def test_what_a_full_disk_refused_holds_back_no_other_work():
    source = """
        import resource, signal
        @task
        def T(n): return bytes(n)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, -1))
        large = Workflow([T(10**6), T(10**6 + 1)])
        try: large.run(workers=2)
        except oryxnb.StoreError: print(list(map(len, large.outputLoad())))
        print(oryxnb.run(T(5)).ran)
    """
    assert script(source).splitlines() == ["[1000000, 1000001]", "[T(n=5)]"]


@pytest.mark.parametrize("work", ["oryxnb.runLoad(T)", "oryxnb.import_dataset('data/mine.csv').wait()"])
def test_git_takes_only_the_users_own_files(nb, project, work):
    (project / "data").mkdir()
    (project / "data/mine.csv").write_text("a,b\n1,2\n")
    nb(f"{LARGE}\n{work}")
    subprocess.run("git init -q && git add -A", shell=True, check=True)
    assert subprocess.check_output(["git", "ls-files"], text=True).split() == ["data/mine.csv"]


class TestSecrets:
    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("url", "'postgresql://me:hunter2@db/x'"),
            ("url", "'mysql://me:hun@ter2/hunter2@db/x'"),
            ("url", "'https://host/file?token=hunter2&page=1'"),
            ("conn", "'DRIVER={SQL Server};UID=me;PWD=hunter2'"),
            ("dsn", "'host=db password=hunter2 user=me'"),
            ("db_pass", "'hunter2'"),
            ("command", "'curl --user me:hunter2 host'"),
            ("options", "{'account_key': 'hunter2'}"),
            ("sql", "\"CREATE USER me WITH PASSWORD 'hunter2'\""),
            ("words", "['--user', 'me', '--password', 'hunter2']"),
            ("login", "('me', 'hunter2')"),
            ("creds", "['me', 'hunter2']"),
            ("login", "{'user': 'me', 'password': 'hunter2'}"),
        ],
    )
    def test_a_parameter_reaches_neither_disk_nor_screen(self, kernel, project, name, value):
        kernel.run(f"%load_ext oryxnb\n{PRELUDE}import pandas as pd\nGIVEN = {value}")
        kernel.run(f"""
@task
def rows(n, {name}=GIVEN): return pd.DataFrame({{"a": range(20_000)}})
@oryxnb.requires_each(rows, n=[1, 2])
@task
def stacked(rows): return rows
@task
def broken({name}=GIVEN): raise ValueError(f"no way in with {{{name}}}")
flow = Workflow([stacked, broken])""")
        shown = """
from ipywidgets import Widget
result = flow.run(abort=False); flow.export("report.html"); flow.export("graph.svg")
things = [result, flow.parameters(), flow.status(), flow.why(), flow.history(rows)]
things.append(flow.preview(print_it=False))
texts = str([get_ipython().display_formatter.format(each) for each in things])
display(flow)
texts += str(Widget.get_manager_state())"""
        kernel.run(shown)
        assert kernel.value("['hunter2' in texts, 'no way in' in texts]") == [False, True]
        self.assert_not_stored(project, "hunter2")

    def assert_not_stored(self, project, text):
        files = [path for path in project.rglob("*") if path.is_file()]
        assert files
        assert [path for path in files if text.encode() in path.read_bytes() or text in path.name] == []

    @pytest.mark.parametrize(
        "quoted", ["repr(password)", "json.dumps(password)", "repr([shlex.quote(password)])"]
    )
    def test_a_password_is_known_however_an_error_quotes_it(self, nb, project, quoted):
        nb(f"import json, shlex\n@task\ndef T(password): raise OSError({quoted})")
        nb.names["given"] = "hunter2\\é x"
        assert nb("Workflow(T(given)).run(abort=False).failed")
        self.assert_not_stored(project, "hunter2")

    def test_a_key_in_a_url_or_in_a_login_header_is_hidden(self, nb, project):
        nb("import base64\nOWM, PASSWORD = 'hunter2Tree', 'a long password'")
        nb("""
            @task
            def T():
                print("Basic", base64.b64encode(f"ann:{PASSWORD}".encode()).decode())
                raise OSError(f"401 for url: /day?on=2024-01-02&appid={OWM}")
        """)
        assert "?on=2024-01-02&appid=•••" in nb("Workflow(T).run(abort=False).failed[0].reason")
        self.assert_not_stored(project, "hunter2")
        self.assert_not_stored(project, "bmcgcGFzc3dv")

    @pytest.mark.parametrize(
        ("name", "text"),
        [
            ("config.toml", '[db]\npassword = "hunter2x"'),
            ("kaggle.json", '{"key": "hunter2x0123456789abcdef"}'),
            ("my.cnf", "[client]\npassword=hunter2x"),
            ("netrc", "machine db login me password hunter2x"),
            ("site.xml", "<db><password>hunter2x</password></db>"),
            ("site.yaml", "db:\n  password: >-\n    hunter2x"),
        ],
    )
    def test_a_password_from_a_file_of_settings_is_not_logged(self, nb, project, name, text):
        (project / name).write_text(text)
        nb("import re")
        nb(f"@task\ndef T(): print('got', re.search('h.{{6}}x', open({name!r}).read())[0]); return 1")
        assert nb.ran() == ["T()"]
        (project / name).unlink()
        self.assert_not_stored(project, "hunter2")

    def test_a_diff_does_not_bring_back_a_password_that_was_taken_out(self, nb):
        nb("@task\ndef T(): return max('bob', 'Tr0ub4dorX')[:0]")
        nb.ran()
        nb("@task\ndef T(): return ''")
        assert "max('bob', '•••')" in nb("Workflow(T).why().diff")

    def test_no_string_of_the_code_is_stored(self, nb, project):
        nb('''
            def connect(*words, key="hunter2-default"): raise OSError("refused")
            @task
            def T():
                # it was hunter2-comment
                password = 48151623
                note = """one
                hunter2-long"""
                return connect("me", 'hunter2-plain', f"{note}hunter2-formatted")
            failure = Workflow(T).run(abort=False).failed[0]
        ''')
        assert """connect("me", 'hunter2-plain'""" in nb("failure.traceback")
        self.assert_not_stored(project, "48151623")
        self.assert_not_stored(project, "hunter2")

    def test_a_diff_shows_the_strings_that_are_known_and_harmless(self, nb):
        cell = "@task\ndef T(): return dict(user='me', city='{}', password='hunter2-{}')"
        nb(cell.format("Oslo", 1))
        nb.ran()
        nb(cell.format("Rome", 2))
        assert "-def T(): return dict(user='me', city='Oslo', password='•••')" in nb("Workflow(T).why().diff")
        nb.restart()
        nb(cell.format("Rome", 2))
        assert "-def T(): return dict(user='me', city='•••', password='•••')" in nb("Workflow(T).why().diff")

    def test_harmless_parameters_stay_readable(self, nb):
        nb("@task\ndef A(token, high_pass=0.5, url='http://host:80/a?b=c'): return 1")
        nb("@oryxnb.requires_each(A, token=['the', 'a'])\n@task\ndef T(A): return A")
        assert nb.ran()[-1] == "T(high_pass=0.5, url='http://host:80/a?b=c')"
        assert nb.value().token.tolist() == ["the", "a"]
