"""A team with one bucket: each person has a home, a project folder and a kernel of their own."""

import base64
import gzip
import json
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import s3fs
from cells import script, start_script
from s3 import READER
from s3 import s3_bucket as s3_bucket

import oryxnb
from oryxnb.kernel import kernel
from oryxnb.store import copies, shared

RECORDS, OUTPUTS = "team/.oryx/records/", "team/oryxnb/"
CHAIN = """
RATE = 2
@task
def large(): return bytes([RATE]) * 100_000
@task
def medium(large): return large[:5000]
@task
def T(medium): return sum(medium)
flow = Workflow(T)
"""
ALL = ["large()", "medium()", "T()"]


class Team:
    """`team("ana")` starts a new kernel on Ana's machine, and runs `team.cells` in it."""

    def __init__(self, nb, bucket, patch):
        self.nb, self.bucket, self.patch, self.cells = nb, bucket, patch, CHAIN
        self.url = f"s3://{bucket}/team"

    def folder(self, name):
        path = self.nb.folder / name / f"project of {name}"
        path.mkdir(parents=True, exist_ok=True)
        return path

    def __call__(self, name, more=""):
        self.patch.chdir(self.folder(name))
        self.patch.setenv("HOME", str(self.folder(name).parent))
        self.patch.setenv("ORYXNB_USER", name)
        key = READER if name == "reader" else "testing"
        if os.environ["AWS_ACCESS_KEY_ID"] != key:
            self.patch.setenv("AWS_ACCESS_KEY_ID", key)
            s3fs.S3FileSystem.clear_instance_cache()
        self.nb.restart()
        self.nb(f"__file__ = {str(self.folder(name) / 'work.py')!r}\noryxnb.set_dir({self.url!r})")
        self.nb(self.cells)
        self.nb(more)
        return self.nb

    def everything(self):
        """All that the bucket holds, names included, with the records' small outputs decoded."""
        found = b""
        for key in self.bucket.objects():
            data = self.bucket.read(key)
            if key.startswith(RECORDS):
                records = json.loads(data := gzip.decompress(data))["records"].values()
                data += b"".join(base64.b64decode(each["blob"] or "") for each in records)
            found += key.encode() + data
        return found

    def downloads(self):
        asked = [path for method, path in self.bucket.requests if method == "GET" and "?" not in path]
        return [path.split("/")[-2] for path in asked if OUTPUTS in path]

    def fail(self, method, place="", status=400):
        self.bucket.fault = lambda asked, path: status if asked == method and place in path else None


@pytest.fixture
def team(nb, s3_bucket, monkeypatch):
    monkeypatch.delenv("ORYXNB_MACHINE", raising=False)
    return Team(nb, s3_bucket, monkeypatch)


class TestResults:
    def test_a_colleague_computes_nothing_and_downloads_only_what_they_load(self, team):
        assert team("ana").ran() == ALL
        ben = team("ben")
        assert (ben.ran(), ben.value(), team.downloads()) == ([], 10_000, [])
        assert ben.value("medium") == team("ben").value("medium") == b"\2" * 5000
        assert team.downloads() == ["medium"]
        assert sum(len(team.bucket.read(key)) for key in team.bucket.objects(RECORDS)) < 5000

    def test_history_and_why_tell_of_a_colleagues_versions(self, team):
        team("ana").ran()
        ben = team("ben", "RATE = 3")
        assert ben.reason("large") == "RATE changed from 2 to 3"
        ben.ran()
        ana = team("ana")
        assert ana("flow.history()[['by', 'current']].values.tolist()") == [["ana", True], ["ben", False]]
        assert ana("flow.outputLoad(version=2)") == 15_000
        cy = team("cy", "@task\ndef T(medium): return max(medium)")
        assert "-def T(medium): return sum(medium)" in cy("flow.why().diff")

    def test_a_folder_by_url_is_shared_too(self, team, project):
        team.url = (project / "drive").as_uri()
        team("ana", "flow.run(); RATE = 3; flow.run(); flow.gc()")
        assert team("ben", "RATE = 3").ran() == []
        assert team("ben").ran() == ALL

    def test_a_path_that_was_asked_for_is_in_the_bucket(self, team):
        path = team("ana")("flow.run(); flow.outputPath()")
        assert team.bucket.objects(OUTPUTS + "T/") == [path.removeprefix(f"s3://{team.bucket}/")]
        team("ana", "RATE = 3; flow.run()")
        team("ben", "RATE = 3; flow.gc()")
        assert team.bucket.objects(OUTPUTS + "T/") == []

    def test_a_task_that_opens_its_input_by_path_is_shared(self, team):
        team("ana").ran()
        team.cells += """
@oryxnb.requires(medium)
class Size(tasks.TaskJson):
    def run(self): self.save(len(open(self.input().path, "rb").read()) // 1000)"""
        assert team("ben").value("Size") == 5
        assert team("cy").ran("Size") == []

    def test_a_fan_out_over_data_is_shared(self, team):
        team.cells = """
@task
def sizes(): return [2000, 3000]
@task
def part(size): return bytes(size)
@oryxnb.requires_each(part, size=sizes)
class T(tasks.TaskJson):
    def run(self): self.save(len(self.input()))"""
        assert len(team("ana").ran()) >= 4
        team.bucket.requests.clear()
        assert team("ben").ran() == []
        assert not [path for _, path in team.bucket.requests if path.endswith(".pkl")]

    def test_an_accepted_result_is_accepted_for_all(self, team):
        edit = "@task\ndef large(): return 100_000 * bytes([RATE])"
        team("ana", f"flow.run()\n{edit}\nflow.accept()")
        assert team("ben", edit).ran() == []

    @pytest.mark.parametrize("options", ["workers=2", "workers=2, threads=True"])
    def test_workers_results_are_shared(self, team, options):
        team("ana").ran(options=options)
        assert team("ben").ran() == []

    def test_the_stores_requests_are_not_taken_for_a_running_tasks(self, team):
        team("ana").ran()
        team.cells += """
import time
@task
def slow():
    time.sleep(0.5)
    return 1
@task
def size(large): return len(large)"""
        team("ben").ran("[slow, size]", "workers=2, threads=True")
        assert team("cy").ran("[slow, size]") == []

    def test_an_external_file_on_this_machine_can_be_read(self, team):
        (team.folder("ana") / "given.json").write_text("[1]")
        team.cells = """
class Given(tasks.TaskJson):
    external = True
    def output(self): return "given.json"
@task
def T(Given): return Given * 2"""
        assert team("ana").value() == [1, 1]

    def test_an_external_task_can_come_from_the_teams_bucket(self, team):
        team("ana").ran()
        team.cells = f"""
oryxnb.set_dir("own")
class large(tasks.TaskPickle):
    external, path = True, {team.url!r}
@task
def T(large): return len(large)"""
        assert team("ben").value() == 100_000

    def test_copies_of_outputs_take_bounded_space(self, team, monkeypatch):
        monkeypatch.setattr(copies, "MOST_BYTES", 250_000)
        ana = team("ana", "for RATE in range(5): flow.run()")
        assert 0 < sum(path.stat().st_size for path in Path().glob("data/.oryx/*/outputs/*")) <= 250_000
        assert ana("flow.outputLoad(large, version=1)") == bytes(100_000)


class TestPortability:
    READS = """
from pathlib import Path
import os, pandas as pd
ROOT = Path(__file__).parent
@task
def relative(): return pd.read_csv("sales.csv")
@task
def from_root(): return pd.read_csv(ROOT / "sales.csv")
@task
def resolved(): return open(os.path.abspath("sales.csv")).read()
@task
def given(path=ROOT / "sales.csv"): return path.read_text()
@task
def matched(): return [path.read_text() for path in ROOT.glob("*.csv")]
@task
def nested(): return len(oryxnb.runLoad(relative))
@task
def imported(): return oryxnb.get_dataset("sales").to_pandas()
oryxnb.import_dataset("sales.csv", name="sales").wait()
T = [relative, from_root, resolved, given, matched, nested, imported]
"""

    def test_another_folder_and_home_get_every_result(self, team):
        team.cells = self.READS
        for name in ("ana", "ben"):
            (team.folder(name) / "sales.csv").write_text("n\n1\n")
        team("ana").ran()
        assert team("ben").ran() == []
        shutil.rmtree(team.folder("ana"))  # as on another machine
        assert team("ben").ran() == []
        for particular in (str(team.bucket), "remote-"):
            assert particular.encode() not in team.everything()
        (team.folder("ben") / "sales.csv").write_text("n\n3\n4\n")
        assert len(team("ben").ran()) == 7

    def test_where_python_is_installed_does_not_matter(self, team):
        team.cells = """
import importlib.metadata, sys
@task
def T(): return len(importlib.metadata.entry_points()), len(open(sys.executable, "rb").read(4))"""
        team("ana").ran()
        assert b"T()" in team.everything()
        assert not [top for top in (sys.prefix, sys.base_prefix) if top.encode() in team.everything()]

    @pytest.mark.parametrize("look", ["os.listdir({!r})", "glob.glob({!r} + '/*')"])
    def test_a_folder_that_is_spelled_out_is_still_followed(self, team, look):
        for name in ("ana", "ben"):
            (team.folder(name) / "in").mkdir()
        anas = team.folder("ana") / "in"
        team.cells = f"import glob, os\n@task\ndef T(): return len({look.format(str(anas))})"
        team("ana").ran()
        (anas / "new").touch()
        assert team("ben").value() == 1

    @pytest.mark.parametrize(
        "path", ["{!r}", "open('where.txt').read()", "os.environ['WHERE']", "'/'.join({!r}.split(':'))"]
    )
    def test_a_path_that_is_spelled_out_is_still_followed(self, team, monkeypatch, path):
        anas = team.folder("ana") / "sales.csv"
        monkeypatch.setenv("WHERE", str(anas))
        for name in ("ana", "ben"):
            (team.folder(name) / "sales.csv").write_text("old")
            (team.folder(name) / "where.txt").write_text(str(anas))
        spelled = path.format(str(anas).replace("/", ":" if "join" in path else "/"))
        team.cells = f"import os\n@task\ndef T(): return open({spelled}).read()"
        team("ana").ran()
        anas.write_text("new")
        assert team("ben").value() == "new"

    @pytest.mark.parametrize("count", [1, 5000])
    def test_an_output_that_holds_the_projects_path_is_made_by_each(self, team, count):
        team.cells = f"import os\n@task\ndef T(): return [os.path.abspath(str(n)) for n in range({count})]"
        team("ana").ran()
        assert b"project of" not in team.everything()
        assert team("ben").value()[0] == str(team.folder("ben") / "0")


class TestWhatStaysHere:
    FETCH = """
import subprocess
@task({})
def fetched(): return subprocess.check_output(["echo", "private"]) * 10_000
@task
def T(fetched): return len(fetched)
"""

    @pytest.mark.parametrize("options", ["", "workers=2"])
    def test_a_kernel_only_result(self, team, options):
        team.cells = self.FETCH.format("")
        ana = team("ana")
        assert ana.value("fetched", options).startswith(b"private")
        ana.ran()
        assert ana("Workflow(fetched).outputPath()").is_file()
        team("ana", self.FETCH.format("").replace("10_000", "10 * 1000") + "Workflow(fetched).accept()")
        assert b"private" not in team.everything()
        assert team("ben")("len(Workflow(fetched).history())") == 0
        assert team("ben").ran() == ["fetched()"]

    def test_one_that_changes_a_global(self, team):
        team.cells = "SEEN = {}\n@task\ndef T():\n    SEEN['n'] = len(SEEN)\n    return b'private' * 10_000"
        team("ana").ran()
        assert b"private" not in team.everything()

    def test_what_rests_on_an_override(self, team):
        team("ana", "Workflow(medium, overrides={large: b'private' * 10_000}).run()")
        assert b"private" not in team.everything()

    def test_but_not_one_that_is_vouched_for(self, team):
        team.cells = self.FETCH.format("max_age='forever'")
        team("ana").ran()
        assert kernel.id.encode() not in team.everything()
        assert team("ben").ran() == []
        team.cells = self.FETCH.format("")
        assert team("ben").ran() == ["fetched()"]

    def test_secrets_task_cache_values_printed_text_and_failures(self, team, monkeypatch):
        monkeypatch.setenv("SHOP", "hunter2-variable")
        team.cells = """
import os
KEY = "hunter2-global"
class Login(tasks.TaskCache):
    def run(self): self.save("HUNTER2-cached".lower() * 5000)
@task
def T(Login, password="hunter2-parameter"):
    print(Login[:20])  # hunter2-comment
    return len(KEY + os.environ["SHOP"] + password + "hunter2-literal")
@task
def broken(Login): raise ValueError(Login[:20])
"""
        team("ana").ran("[T, broken]", "abort=False")
        assert b"hunter2" not in team.everything()
        ben = team("ben")
        assert ben.ran() == ["Login()"]
        assert ben.statuses("broken")["broken()"] == "pending"

    def test_on_a_cluster_inputs_that_stay_here_go_through_the_executor(self, team):
        from loky import ProcessPoolExecutor

        team.cells = """
class Login(tasks.TaskCache):
    def run(self): self.output().path.write_bytes(__import__("pickle").dumps(b"private" * 10_000))
@oryxnb.requires(Login, fetched)
class Size(tasks.TaskJson):
    def run(self): self.save([each.path.stat().st_size > 70_000 for each in self.input()])
"""
        team.cells = self.FETCH.format("") + team.cells
        ana = team("ana")
        ana.ran("fetched")
        with ProcessPoolExecutor(1) as ana.names["pool"]:
            assert ana("Workflow(Size).run(executor=pool)").warnings == []
        assert ana.value("Size") == [True, True]
        assert b"private" not in team.everything()


class TestResets:
    def test_all_see_a_reset_and_its_undoing(self, team):
        team("ana").ran()
        team("ben", "flow.reset(medium)")
        assert team("ana").statuses() == {"large()": "complete", "medium()": "pending", "T()": "pending"}
        team("cy", "flow.undo_reset()")
        assert team("ben").ran() == team("dee").ran() == []
        team("ben", "flow.reset(medium)")
        assert team("ana").ran() == ["medium()", "T()"]
        assert team("ben").ran() == []

    def test_a_machine_with_a_slow_clock_can_reset(self, team, monkeypatch):
        team("ana", "flow.reset(large); flow.run()")
        with monkeypatch.context() as patch:
            patch.setattr("time.time_ns", lambda: 10**9)
            team("ben", "flow.reset(large)")
        assert team("ana").ran() == ALL


class TestReadOnlyCredentials:
    def test_read_and_keep_their_own_work(self, team):
        team("ana").ran()
        before = team.bucket.objects()
        reader = team("reader")
        assert (reader("flow.run().warnings"), reader.value("large")) == ([], b"\2" * 100_000)
        assert reader("flow.outputPath()").is_file()
        assert "stay on this machine" in reader("RATE = 3; flow.run().warnings")[0]
        assert team("reader", "RATE = 3")("flow.outputLoad(large)") == b"\3" * 100_000
        assert team.bucket.objects() == before

    @pytest.mark.parametrize("change", ["reset", "gc"])
    def test_change_nothing(self, team, change):
        team("ana", "flow.run(); RATE = 3; flow.run()")
        with pytest.raises(oryxnb.StoreError, match="may write"):
            team("reader", f"RATE = 3; flow.{change}()")
        assert team("reader").ran() == []


class TestFaults:
    @pytest.mark.parametrize("place", [OUTPUTS, RECORDS])
    def test_a_failed_upload_loses_no_work(self, team, place):
        team.fail("PUT", place)
        with pytest.raises(oryxnb.StoreError, match=r"next flow.run\(\) shares it"):
            team("ana").ran()
        team.fail(None)
        assert set(team("ben").statuses().values()) == {"pending"}
        assert team("ana").ran() == team("ben").ran() == []
        assert len(team.bucket.objects(OUTPUTS)) == 2

    @pytest.mark.parametrize("place", [OUTPUTS, RECORDS])
    def test_a_kill_in_mid_upload(self, team, place):
        def kill(method, path):
            if method == "PUT" and place in path:
                process.kill()
                return 400

        team.bucket.fault = kill
        source = f"oryxnb.set_dir({team.url!r})\n{CHAIN}\nflow.run()"
        process = start_script(source, team.folder("ana"), "work.py")
        process.communicate(timeout=120)
        assert process.returncode != 0
        team.fail(None)
        assert set(team("ben").statuses().values()) == {"pending"}
        assert team("ana").ran() == []
        assert (team("ben").ran(), team("ben").value("medium")) == ([], b"\2" * 5000)

    @pytest.mark.parametrize("is_overwritten", [False, True])
    def test_a_lost_output_is_made_again(self, team, is_overwritten):
        team("ana").ran()
        (key,) = team.bucket.objects(OUTPUTS + "large/")
        size = len(team.bucket.read(key))
        team.bucket.write(key, bytes(size)) if is_overwritten else team.bucket.delete(key)
        ben = team("ben")
        with pytest.raises(oryxnb.StoreError, match="was deleted or changed"):
            ben("flow.outputLoad(large)")
        assert ben.statuses()["large()"] == "stale"
        assert team("ben").ran() == ["large()"]
        assert team("cy")("flow.outputLoad(large)") == b"\2" * 100_000

    @pytest.mark.parametrize("lost", ["sizes", "part"])
    @pytest.mark.parametrize("name", ["ana", "ben"])
    def test_a_deleted_input_is_made_again_for_the_task_that_loads_it(self, team, name, lost):
        team.cells = """
@task
def sizes(): return {2000: bytes(5000), 3000: None}
@task
def part(size): return {"data": bytes(size)}
@oryxnb.requires_each(part, size=sizes)
@task
def T(part): return len(part) * RATE"""
        team("ana", "RATE = 1").ran()
        for key in team.bucket.objects(f"{OUTPUTS}{lost}/"):
            team.bucket.delete(key)
        person = team(name, "RATE = 2")
        assert "failed" not in person.statuses().values()
        assert {each.partition("(")[0] for each in person.ran()} == {lost, "T"}
        assert team("cy", "RATE = 3").value() == 6

    def test_an_output_that_goes_during_a_run(self, team):
        team("ana").ran("large")
        (key,) = team.bucket.objects(OUTPUTS + "large/")

        def delete(method, path):
            if path.endswith(key):
                team.fail(None)
                team.bucket.delete(key)

        team.bucket.fault = delete
        with pytest.raises(oryxnb.OryxError, match="was deleted or changed"):
            team("ben").ran()
        assert team("ben").ran() == ALL

    def test_damaged_records_are_named_and_grow_back(self, team):
        team("ana", "flow.run(); flow.reset(T)")
        keys = team.bucket.objects(RECORDS)
        team.bucket.write(keys[-1], b"rubbish")
        with pytest.raises(oryxnb.StoreError, match=f"{keys[-1]} are damaged"):
            team("ben").ran()
        for key in keys:
            team.bucket.delete(key)
        team("ana").ran("medium")
        assert team("ben").statuses() == {"large()": "complete", "medium()": "complete", "T()": "pending"}
        assert list(team("ben")("flow.plan().resets")) == ["T()"]

    def test_a_newer_format_is_refused(self, team):
        team.bucket.write(f"{RECORDS}{0:020}-{0:016}.json.gz", gzip.compress(b'{"format": 3}'))
        with pytest.raises(oryxnb.StoreError, match="Upgrade oryxnb"):
            team("ana").ran()

    def test_a_damaged_local_copy_is_fetched_again_and_resets_nobody(self, team):
        team("ana").ran()
        next(Path().glob("data/.oryx/*/records.sqlite")).write_bytes(b"rubbish" * 1000)
        with pytest.warns(UserWarning, match="damaged"):
            assert team("ana").ran() == []
        assert team("ben").ran() == []


class TestAtOnce:
    def test_machines_that_differ_each_keep_a_whole_view(self, team):
        source = f"""
            import os
            oryxnb.set_dir({team.url!r})
            @task
            def noise(): return os.urandom(50_000)
            @task
            def T(noise): return noise[:8]
            flow = Workflow(T)
        """
        # Neither one's outputs arrive until both have computed them.
        both = threading.Barrier(2, timeout=100)
        team.bucket.fault = lambda method, path: method == "PUT" and OUTPUTS in path and both.wait() < 0
        work = source + "    flow.run(); print(flow.outputLoad().hex())"
        with ThreadPoolExecutor() as pool:
            seen = list(pool.map(lambda name: script(work, team.folder(name)), ["ana", "ben"]))
        team.cells = source
        views = [team(name)("flow.outputLoad().hex()") for name in ("ana", "ben", "cy")]
        assert views[:2] == seen
        assert seen[0] != seen[1]
        assert views[2] in seen

    def test_a_run_takes_up_what_a_colleague_finishes_meanwhile(self, team, monkeypatch):
        monkeypatch.setattr("oryxnb.engine.sharing.EXCHANGE_SECONDS", 0)
        team.cells = "import time" + CHAIN.replace("large(): return", "large(): return time.sleep(0.01) or")
        team("ana").ran()
        batches = {key: team.bucket.read(key) for key in team.bucket.objects(RECORDS)}
        for key in batches:
            team.bucket.delete(key)

        def arrive(method, path):
            if OUTPUTS in path and method == "PUT" and team.bucket.fault is arrive:
                team.fail(None)
                for batch in batches.items():
                    team.bucket.write(*batch)

        team.bucket.fault = arrive
        assert team("ben").ran() == ALL[:2]

    def test_a_batch_that_is_merged_while_it_is_read_is_not_missed(self, team):
        team("ana", "flow.run(); flow.reset(T)")
        last = team.bucket.objects(RECORDS)[-1]

        def merge(method, path):
            if path.endswith(last):
                team.fail(None)
                team.bucket.write(f"{RECORDS}{'9' * 20}-{0:016}.json.gz", team.bucket.read(last))
                team.bucket.delete(last)

        team.bucket.fault = merge
        assert team("ben").statuses()["T()"] == "pending"


class TestGrowth:
    COUNT = "@task\ndef T(n): return n"

    @pytest.mark.parametrize("may_delete", [True, False])
    def test_batches_are_merged(self, team, monkeypatch, may_delete):
        monkeypatch.setattr(shared, "MOST_BATCHES", 4)
        team.cells = self.COUNT
        team.fail(None if may_delete else "DELETE", status=403)
        team("ana", "for n in range(12): Workflow(T(n)).run()\nWorkflow(T(0)).reset()")
        assert len(team.bucket.objects(RECORDS)) <= (4 if may_delete else 18)
        assert team("ben").ran("[T(n) for n in range(12)]") == ["T(n=0)"]

    def test_a_new_machine_needs_few_requests_for_many_tasks(self, team):
        team.cells = f"{self.COUNT}\nflow = Workflow([T(n) for n in range(1100)])"
        team("ana", "flow.run()")
        for most in (shared.MOST_BATCHES + 1, 1):
            team.bucket.requests.clear()
            assert set(team("ben")("flow.status().status")) == {"complete"}
            assert len(team.bucket.requests) <= most

    def test_listings_of_more_than_a_page(self, team):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        for number in range(1010):  # all before the real ones
            for folder in (RECORDS, OUTPUTS + "large/"):
                s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object(team.bucket, f"{folder}!{number}", b"")
        team("ana").ran()
        team.bucket.requests.clear()
        assert team("ben").ran() == []
        assert not [path for _, path in team.bucket.requests if path.endswith(".pkl")]


class TestGc:
    def outputs(self, team):
        return sorted(team.bucket.read(key)[500] for key in team.bucket.objects(OUTPUTS + "large/"))

    @pytest.mark.parametrize("use", ["flow.run()", "flow.outputLoad()"])
    def test_spares_what_a_colleague_stands_on(self, team, use):
        team("ana", "for RATE in (1, 2): flow.run()")
        team("ben", use)
        assert len(team("ana", "RATE = 3; flow.run()")("flow.gc()").removed) == 3
        assert self.outputs(team) == [2, 3]
        assert team("ben").ran() == []
        assert [team(name)("list(flow.history().version)") for name in ("ben", "cy")] == [[2, 3]] * 2
        team("ben", "RATE = 3; flow.run()")
        team("cy", "RATE = 3; flow.gc()")
        assert self.outputs(team) == [3]

    def test_tells_a_copy_of_a_project_from_the_original(self, team):
        team("ana").ran()
        shutil.copytree(team.folder("ana"), team.folder("ben"), dirs_exist_ok=True)
        team("ben", "RATE = 3; flow.run()")
        team("cy", "RATE = 3; flow.gc()")
        assert self.outputs(team) == [2, 3]

    def test_spares_a_run_that_is_under_way(self, team, monkeypatch):
        monkeypatch.setattr("oryxnb.engine.sharing.EXCHANGE_SECONDS", 0)
        monkeypatch.setattr("oryxnb.store.writer._WORTH_A_COMMIT", 0)  # as if each task were slow
        with pytest.raises(KeyboardInterrupt):
            team("ana", "@task\ndef T(medium): raise KeyboardInterrupt").ran()
        team("ben", "RATE = 3; flow.run(); flow.gc()")
        assert self.outputs(team) == [2, 3]

    @pytest.mark.parametrize("file", ["", "del __file__; "], ids=["a script", "no file, as under pytest"])
    @pytest.mark.parametrize(("machine", "kept"), [("", [1, 2]), ("nightly", [2])])
    def test_throwaway_machines_count_as_one_only_if_they_say_so(
        self, team, monkeypatch, machine, kept, file
    ):
        monkeypatch.setenv("ORYXNB_MACHINE", machine)
        for rate in (1, 2):
            team("ci", f"{file}RATE = {rate}; flow.run()")
            shutil.rmtree("data")
        monkeypatch.delenv("ORYXNB_MACHINE")
        team("ana", "flow.gc()")
        assert self.outputs(team) == kept

    def test_leaves_what_it_did_not_write(self, team):
        team("ana", "flow.run()")
        (old,) = team.bucket.objects(OUTPUTS + "large/")
        stray = old.replace("~", "-copy~")
        team.bucket.write(stray, team.bucket.read(old))
        team.bucket.write(old, b"\7" * 1000)
        team("ana", "RATE = 3; flow.run(); flow.gc()")
        assert self.outputs(team) == [2, 3, 7]

    def test_one_that_was_cut_short_is_finished_by_the_next(self, team):
        team.fail("DELETE")
        with pytest.raises(oryxnb.StoreError):
            team("ana", "flow.run(); RATE = 3; flow.run(); flow.gc()")
        team.fail(None)
        assert set(team("ben").statuses().values()) == {"stale", "waiting"}
        team("ben", "RATE = 3; flow.gc()")
        assert self.outputs(team) == [3]
        assert (10_000).to_bytes(2, "little") + b"." not in team.everything()
