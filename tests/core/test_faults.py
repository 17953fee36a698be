"""Kills, crowds, full disks and damage. Each ends with right results, and no clean-up by hand."""

import os
import pickle
import random
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from cells import script, start_script

import oryxnb
from oryxnb import GraphError, StoreError, Workflow, tasks

KILLS = int(os.environ.get("ORYXNB_KILLS", 8))
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits")

CHURN = """
import os, sys, time
from oryxnb.engine import events
def note(line):
    with open("log", "a") as file: file.write(line + "\\n")

@task
def slow(n, turn):
    note(f"start slow(n={n}, turn={turn})")
    time.sleep(0.01)
    return bytes([n]) * 100_000
@task
def tiny(slow): return slow[0]
@oryxnb.requires_each(tiny, n=range(4))
class T(tasks.TaskPickle):
    def run(self): self.save([sum(self.inputLoad().values())] * 50_000)

def hear(event):
    if isinstance(event, events.TaskChanged) and event.status == "complete" and event.node.name == "slow":
        note(f"done {event.node.id}")
events.subscribe(hear)
turn = int(sys.argv[1])
for earlier in range(max(turn - 1, 0), turn):
    assert oryxnb.runLoad(T, {"turn": earlier}) == [6] * 50_000
print("ready", flush=True)
flow = Workflow(T, {"turn": turn})
while len(sys.argv) < 3:
    flow.run()
    flow.reset(tiny)
    flow.run()
    flow.gc()
"""


def test_kill_9_at_any_moment(project):
    dice = random.Random(0)
    for turn in range(KILLS):
        with start_script(CHURN, arguments=[str(turn)]) as process:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            time.sleep(dice.uniform(0, 0.15))
            assert process.poll() is None, process.stderr.read()
            process.kill()
    script(CHURN, arguments=[str(KILLS), "stop"])
    done = set()
    for line in (project / "log").read_text().splitlines():
        verb, task = line.split(" ", 1)
        assert verb == "done" or task not in done
        done.update([task] * (verb == "done"))
    assert not list(project.rglob("*damaged*"))


def test_eight_kernels_compute_each_slow_task_once(project):
    source = """
        import os, time
        @task
        def slow(n):
            with open("log", "a") as file: file.write(f"{n}\\n")
            time.sleep(0.1)
            return bytes([n]) * 300_000
        @oryxnb.requires_each(slow, n=range(12))
        class T(tasks.TaskPickle):
            def run(self): self.save(sum(map(sum, self.inputLoad().values())))
        print("ready", flush=True)
        while not os.path.exists("go"): time.sleep(0.001)
        print(oryxnb.runLoad(T))
    """
    kernels = [start_script(source, name=f"kernel_{n}.py") for n in range(8)]
    assert [each.stdout.readline() for each in kernels] == ["ready\n"] * 8
    (project / "go").touch()
    assert [each.communicate(timeout=120) for each in kernels] == [(f"{66 * 300_000}\n", "")] * 8
    assert Counter((project / "log").read_text().split()) == dict.fromkeys(map(str, range(12)), 1)


def test_a_dead_process_frees_its_claim():
    source = """
        import sys, time
        @task
        def T(nap=oryxnb.IntParameter(significant=False)):
            print("running", flush=True)
            time.sleep(nap)
        Workflow(T, {"nap": sys.argv[1]}).run()
    """
    with start_script(source, arguments=["600"]) as holder:
        assert holder.stdout.readline() == "running\n"
        waiter = start_script(source, name="waiter.py", arguments=["0"])
        time.sleep(1)
        assert waiter.poll() is None
        holder.kill()
    assert waiter.communicate(timeout=60) == ("running\n", "")


SIZED = "@task\ndef T(size): return b'x' * size\n"


@posix_only
@pytest.mark.parametrize("sizes", [[10**6], range(20_000, 20_020)], ids=["a file", "the records"])
def test_a_full_disk(project, sizes):
    script(SIZED + "oryxnb.run([T(1), T(50_000)])")
    fill = f"""
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try: oryxnb.run([T(size) for size in {sizes}])
except oryxnb.OryxError as error: print(error)
"""
    assert "Earlier results are whole. Free some space" in script(SIZED + fill)
    assert not list(project.glob("data/.oryx/tmp/*"))
    after = f"print(oryxnb.run([T(1), T(50_000)]).ran, len(oryxnb.runLoad(T({sizes[-1]}))))"
    assert script(SIZED + after) == f"[] {sizes[-1]}"


@posix_only
def test_a_disk_that_fills_under_a_long_frame(project):
    source = """
import numpy as np, pandas as pd, resource, signal
@task
def T(): return pd.DataFrame(np.random.default_rng(0).random((400_000, 5)))
"""
    fill = """
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (LIMIT, LIMIT))
try: oryxnb.run(T())
except oryxnb.OryxError as error: print(error)
"""
    for limit in (100_000, 15_900_000):  # in its first piece, and in its last
        assert "Earlier results are whole. Free some space" in script(f"LIMIT = {limit}{source}{fill}")
        assert not list(project.glob("data/.oryx/tmp/*"))
    assert script(source + "print(oryxnb.runLoad(T).shape)") == "(400000, 5)"


@posix_only
def test_a_read_only_store_is_read_and_refuses_writes():
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        source = f"{SIZED}oryxnb.set_dir({folder!r})\noryxnb.run([T(1), T(50_000)])\n"
        script(source)
        for path in [Path(folder), *Path(folder).rglob("*")]:
            path.chmod(0o555)
        refused = """
import os, traceback, difflib
if os.geteuid() == 0: os.seteuid(65534)  # root ignores permissions
print(len(oryxnb.runLoad(T(50_000))))
try: oryxnb.run(T(2))
except oryxnb.StoreError as error: print(error)
"""
        loaded, error = script(source + refused).splitlines()
    assert loaded == "50000"
    assert "make the folder writable" in error


@oryxnb.task
def filled(size):
    return b"x" * size


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: os.truncate(path, 5),
        lambda path: path.write_bytes(path.read_bytes().replace(b"xx", b"yy")),
    ],
)
def test_a_damaged_output_is_recomputed(size, damage):
    flow = Workflow(filled(size))
    flow.run()
    path = flow.outputPath()
    time.sleep(0.02)
    damage(path)
    assert flow.why().reasons == ["its output file was deleted or changed"]
    assert len(flow.run().ran) == 1
    assert flow.outputLoad() == b"x" * size


def test_a_deleted_store_starts_again(project):
    import shutil

    oryxnb.run(filled(1))
    shutil.rmtree(project / "data")
    assert len(oryxnb.run(filled(1)).ran) == 1
    assert filled(1).complete()


@pytest.mark.parametrize("keep", [0, 4096])
def test_damaged_records_are_set_aside(project, keep):
    oryxnb.run(filled(1))
    database = project / "data/.oryx/records.sqlite"
    damaged = database.read_bytes()[:keep] + b"garbage!" * 5000
    database.write_bytes(damaged)
    with pytest.warns(UserWarning, match="records were damaged, and are kept as"):
        assert oryxnb.runLoad(filled(1)) == b"x"
    assert [path.read_bytes() for path in database.parent.glob("*damaged*")] == [damaged]


def test_a_newer_format_is_refused_untouched(project):
    oryxnb.run(filled(1))
    with closing(sqlite3.connect("data/.oryx/records.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}
    for call in (Workflow.run, Workflow.reset, Workflow.gc):
        with pytest.raises(StoreError, match="format 99"):
            call(Workflow(filled(2)))
    assert before == {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}


def test_parameter_values_never_escape_or_collide(project):
    @oryxnb.task
    def echo(text):
        return text

    texts = [
        "a/b",
        "a_b",
        "../../x",
        "..",
        "/etc/x",
        "C:\\x",
        "a\0b",
        "a\nb",
        "",
        "a",
        "A",
        "é",
        "e\u0301",
        "\ud800",
        "nul",
    ]
    texts += ["x" * 5000, "x" * 5000 + "y", "界" * 300, "a', other='b", '"%s{}?*']
    flow = Workflow([echo(text) for text in texts])
    flow.run()
    paths = flow.outputPath()
    assert {path.resolve().parent for path in paths} == {project / "data/oryxnb/echo"}
    assert len({path.name.casefold() for path in paths}) == len(texts)
    assert flow.outputLoad() == texts


@pytest.mark.parametrize("step", [lambda n: n + 1, lambda n: n * 2**50, lambda n: f"{n}{'x' * 50}"])
def test_a_graph_that_never_ends_is_refused(step):
    class Endless(tasks.TaskPickle):
        n = oryxnb.Parameter()

        def requires(self):
            return Endless(step(self.n))

    with pytest.raises(GraphError, match=r"Endless\.requires\(\) comes to an end"):
        oryxnb.run(Endless(1))


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_drawing_and_status_unpickle_nothing(project):
    @oryxnb.task
    def trapped():
        return Trap()

    flow = Workflow(trapped)
    flow.run()
    for look in (flow.status, flow.preview, flow.why, flow.history, flow._repr_mimebundle_, flow.gc):
        look()
    assert not (project / "unpickled").exists()
    pickle.loads(flow.outputPath().read_bytes())
    assert (project / "unpickled").exists()


@pytest.mark.parametrize("call", ["run()", "start().wait()"])
def test_a_garbage_collection_at_any_moment_does_not_hang_a_run(call):
    source = f"""
        import faulthandler, gc, threading
        faulthandler.dump_traceback_later(100, exit=True)
        class Client:  # freeing a thread-local takes the interpreter's lock on its list of threads
            def __init__(self): self.circle, self.per_thread = self, threading.local()
        @task
        def T(): return RATE
        RATE = 0
        Workflow(T).run()
        gc.callbacks.append(lambda phase, info: Client())
        for RATE in range(1, 8):
            gc.set_threshold(RATE, 10**6, 10**6)
            Workflow(T).{call}
        print(Workflow(T).outputLoad())
    """
    assert script(source) == "7"
