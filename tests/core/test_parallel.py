"""Worker processes, threads, executors and Dask give what a serial run gives."""

import os
import pkgutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import active_children, get_context

import psutil
import pytest
from cells import PRELUDE, script, start_script
from s3 import s3_bucket as s3_bucket

import oryxnb

PIPELINE = """
import functools, os, numpy as np, pandas as pd
import helpers
helpers.OFFSET = 100
TABLE = pd.DataFrame({"n": np.arange(100_000)})

class Model:
    def __init__(self, n): self.n = n
    def predict(self): return self.n * 2

@functools.cache
def shift(): return helpers.offset()

class Base(tasks.TaskPqPandas):
    def run(self): self.save(TABLE + self.n + shift())

class Part(Base):
    n = oryxnb.IntParameter()
    def run(self):
        print("part", self.n)
        super().run()

@task
def fit(Part): return Model(int(Part.n[0]))

class Kept(tasks.TaskCache):
    def run(self): self.save({"a", "b", "c"})

@oryxnb.requires({"kept": Kept})
@oryxnb.requires_each(fit, n=range(3))
class T(tasks.TaskJson):
    def run(self):
        inputs = self.inputLoad(flatten=False)
        self.save([model.predict() for model in inputs["fit"].values()] + [len(inputs["kept"])])
"""
ANSWER = [200, 202, 204, 3]


def records(nb, path):
    nodes = nb(f"Workflow(T, path={path!r}).plan()").nodes
    return [
        (n.id, n.result.code, n.result.wiring, n.result.digest, n.result.reads, n.result.log) for n in nodes
    ]


@pytest.fixture
def pipeline(nb, project):
    (project / "helpers.py").write_text("OFFSET = 0\ndef offset(): return OFFSET\n")
    nb(PIPELINE)
    return nb


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return answer


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    "options", ["workers=2", "workers=3, threads=True", "executor=spawned", "executor=threaded"]
)
def test_results_keys_and_logs_are_those_of_a_serial_run(pipeline, options, capsys):
    with ThreadPoolExecutor(2) as threaded, ProcessPoolExecutor(1, get_context("spawn")) as spawned:
        pipeline.names.update(spawned=spawned, threaded=threaded)
        result = pipeline(f"Workflow(T).run({options})")
    assert (len(result.ran), result.warnings) == (8, [])
    assert sorted(capsys.readouterr().out.splitlines()) == ["part 0", "part 1", "part 2"]
    assert (pipeline.ran(), pipeline.value()) == ([], ANSWER)
    pipeline("Workflow(T, path='serial').run()")
    assert records(pipeline, "data") == records(pipeline, "serial")


def test_tasks_run_at_the_same_time_and_their_files_are_tracked(kernel):
    kernel.run(PRELUDE + "import os, time\nopen('rate', 'w').write('1')")
    kernel.run("""
@task(ignore_files="here*")
def meet(n):
    open(f"here{n}", "w").close()
    while not os.path.exists(f"here{1 - n}"): time.sleep(0.01)
    return os.getpid(), open("rate").read()
flow = Workflow([meet(0), meet(1)])
flow.run(workers=2)""")
    assert kernel.value("len({os.getpid(), *(pid for pid, _ in flow.outputLoad())})") == 3
    kernel.run("open('rate', 'w').write('2')")
    assert kernel.value("list(flow.status().reason)") == ["rate changed"] * 2


@pytest.mark.parametrize(
    ("cell", "body", "why"),
    [
        ("import threading; lock = threading.Lock()", "lock.locked()", "lock"),
        ("import itertools; ids = itertools.count()", "next(ids)", "ids"),
        (
            "class Ids:\n    n = 0\n    def next(self): self.n += 1; return self.n\nids = Ids()",
            "ids.next()",
            "global",
        ),
        ("N = 4", "eval('N')", "by name"),
        (
            "import duckdb, pandas as pd; t0 = t1 = t2 = pd.DataFrame({'a': [1]})",
            "duckdb.sql(f'select a from t{n}').fetchall()",
            "a worker lacks",
        ),
    ],
)
def test_what_a_worker_would_get_wrong_runs_here(nb, cell, body, why):
    cells = f"{cell}\n@task\ndef T(n): return {body}\nflow = Workflow([T(0), T(1), T(2)], path=place)"
    nb(f"place = 'serial'\n{cells}\nflow.run()")
    expected = nb("flow.outputLoad()")
    nb(f"place = 'parallel'\n{cells}")
    assert why in nb("flow.run(workers=2)").warnings[0]
    assert nb("flow.outputLoad()") == expected


def test_workers_have_the_notebooks_library_options(nb):
    import pandas as pd

    nb("import pandas as pd\n@task\ndef T(): return str(pd.Series([1 / 3]))")
    with pd.option_context("display.precision", 2):
        assert nb.value(options="workers=2") == str(pd.Series([1 / 3]))


def test_workers_share_the_cores(nb, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    nb("@task\ndef T():\n    import numpy, threadpoolctl\n    return threadpoolctl.threadpool_info()")
    pools = nb.value(options="workers=2")
    assert all(pool["num_threads"] <= max(1, os.cpu_count() // 2) for pool in pools)


def test_a_dead_worker_fails_its_own_task_only(nb):
    nb(
        "import os, time\n@task\ndef T(n):\n    time.sleep(0.2)\n    if n == 1: os._exit(9)\n"
        "    return 1 / (n - 3)"
    )
    result = nb("Workflow([T(n) for n in range(5)]).run(workers=2, abort=False)")
    assert sorted(each.n for each in result.ran) == [0, 2, 4]
    died, raised = sorted(result.failed, key=lambda failure: failure.task.n)
    assert "worker was lost" in died.reason
    assert "return 1 / (n - 3)" in raised.traceback


@pytest.mark.parametrize("options", ["", "workers=2", "workers=2, threads=True"])
def test_retries_and_timeouts(nb, project, options):
    nb("""
        import os, time
        @task(retries=2)
        def T():
            with open("tries", "a") as file:
                file.write("x")
                if file.tell() < 3: raise ConnectionError
            return "done"
        @task(timeout=0.2)
        def slow(): time.sleep(20)
    """)
    assert (nb.value("T", options), (project / "tries").read_text()) == ("done", "xxx")
    with pytest.raises(oryxnb.TaskFailedError, match=r"timeout of 0\.2 s"):
        nb.ran("slow", options)


BLOCKED = """
import os, time
@task
def quick(): return 1
@task
def blocked(quick):
    with open("pid.tmp", "w") as file: file.write(str(os.getpid()))
    os.rename("pid.tmp", "pid")
    for _ in range(NAPS): time.sleep(600 / NAPS)
flow = Workflow(blocked)
"""


@pytest.mark.parametrize(
    ("options", "naps"), [("workers=2", 1), ("", 60_000), ("workers=2, threads=True", 60_000)]
)
def test_cancel_keeps_what_had_finished(nb, project, options, naps):
    run = nb(f"NAPS = {naps}{BLOCKED}flow.start({options})")
    wait_until((project / "pid").exists)
    assert nb.statuses("blocked") == {"quick()": "complete", "blocked()": "running"}
    run.cancel()
    assert run.wait(30).cancelled
    assert nb.statuses("blocked") == {"quick()": "complete", "blocked()": "pending"}
    assert naps > 1 or is_gone(int((project / "pid").read_text()))


@pytest.mark.parametrize(
    ("body", "options"), [("return 1", "workers=2, threads=True"), ("threading.Event().wait()", "")]
)
def test_a_debugger_works_after_a_thread_was_stopped_or_spared(body, options):
    printed = script(f"""
        import faulthandler, sys, threading
        faulthandler.dump_traceback_later(100, exit=True)
        @task(timeout={None if options else 0.1})
        def T(): {body}
        Workflow(T).run(abort=False, {options})
        def traced(): pass
        calls = []
        sys.settrace(lambda frame, *_: calls.append(frame.f_code.co_name))
        traced()
        sys.settrace(None)
        print(calls)
    """)
    assert printed == "['traced']"


def test_the_kernels_interrupt_stops_workers(kernel, project):
    kernel.run(f"{PRELUDE}NAPS = 1{BLOCKED}")
    kernel.client.execute("flow.run(workers=2)", stop_on_error=False)
    wait_until((project / "pid").exists)
    kernel.manager.interrupt_kernel()
    assert kernel.value("list(flow.status().status)") == ["complete", "pending"]
    assert is_gone(int((project / "pid").read_text()))


@pytest.mark.parametrize(
    "step", ["loky.ProcessPoolExecutor.submit", "loky.backend.process.LokyProcess.start"]
)
def test_stop_while_a_task_is_handed_over_leaves_no_worker(nb, monkeypatch, step):
    original = pkgutil.resolve_name(step)

    def then_stop(*arguments):
        outcome = original(*arguments)
        signal.raise_signal(signal.SIGINT)
        return outcome

    monkeypatch.setattr("oryxnb.workers.processes._idle", [])
    monkeypatch.setattr(step, then_stop)
    before = set(active_children())
    with pytest.raises(KeyboardInterrupt):
        nb("import time\n@task\ndef T(): time.sleep(20)\nWorkflow(T).run(workers=2)")
    assert set(active_children()) <= before


@pytest.mark.parametrize(
    "pool",
    [
        "get_context('spawn').Pool(1)",
        "ProcessPoolExecutor(1, get_context('spawn'))",
        "ProcessPoolExecutor(1)",
    ],
)
@pytest.mark.parametrize(("function", "kept_here"), [("abs", 0), ("size", 1)])
def test_a_task_may_start_a_pool_of_its_own(pool, function, kept_here):
    printed = script(f"""
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        def size(n): return abs(n)
        @task(timeout=60)
        def T():
            with {pool} as pool: return list(pool.map({function}, [-1, 2]))
        if __name__ == "__main__":
            result = Workflow(T).run(workers=2)
            print(result.load(), len(result.warnings))
    """)
    assert printed == f"[1, 2] {kept_here}"


def test_no_worker_outlives_its_kernel(project):
    with start_script(f"NAPS = 1{BLOCKED}flow.run(workers=2)") as process:
        wait_until((project / "pid").exists)
        children = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        process.kill()
    assert int((project / "pid").read_text()) in children
    wait_until(lambda: all(map(is_gone, children)))


class TestBackground:
    CELLS = """
        import threading
        RATE, CONFIG, ran = 2, {"n": 0}, []
        def helper(): return 0
        started, go = threading.Event(), threading.Event()
        @task(ignore_globals=["started", "go"])
        def A():
            started.set(); go.wait(); print("from A"); ran.append(1)
            return RATE + CONFIG["n"] + helper()
        @task
        def T(A): return A
        flow = Workflow(T)
        run = flow.start()
        started.wait()
    """

    @pytest.mark.parametrize("call", ["flow.outputLoad()", "oryxnb.runLoad(T)"])
    def test_a_cell_waits_and_nothing_is_computed_twice(self, nb, call, capsys):
        nb(self.CELLS)
        nb("unrelated = RATE")
        assert nb(f"threading.Timer(0.2, go.set).start(); {call}, ran") == (2, [1])
        nb("run.wait()")
        assert (capsys.readouterr().out, nb("flow.plan().nodes[0].result.log")) == ("", "from A\n")

    @pytest.mark.parametrize(
        ("edit", "undo"),
        [
            ("RATE = 5", "RATE = 2"),
            ("CONFIG['n'] = 3", "CONFIG['n'] = 0"),
            ("def helper(): return 3", "def helper(): return 0"),
        ],
    )
    def test_an_edit_during_a_run_files_nothing_under_the_old_values(self, nb, edit, undo):
        nb(self.CELLS)
        nb(edit)
        nb("go.set(); run.wait()")
        assert "changed while the task ran" in nb.reason("A")
        nb(undo)
        assert nb.value() == 2


@pytest.fixture
def cluster(tmp_path_factory, s3_bucket):
    """A Dask scheduler, and two workers that each have a folder of their own."""
    import dask
    from distributed import Client, LocalCluster

    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),  # its sampling can hang Python 3.11
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp://") as scheduler,
    ):
        options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, *options]
        workers = [subprocess.Popen(command, cwd=tmp_path_factory.mktemp("worker")) for _ in range(2)]
        try:
            with Client(scheduler) as client:
                client.wait_for_workers(2, timeout=120)
                yield client
        finally:
            for worker in workers:
                os.kill(worker.pid, signal.SIGTERM)
                worker.wait()


def test_a_fan_out_over_data_on_a_cluster(cluster, nb, s3_bucket):
    nb.names["client"] = cluster
    nb(f"import os\noryxnb.set_dir('s3://{s3_bucket}/runs')")
    nb("""
        @task
        def sizes(): return list(range(COUNT))
        @task
        def part(size): return {"process": os.getpid(), "data": bytes(size * 50_000)}
        @oryxnb.requires_each(part, size=sizes)
        @task
        def T(part): return list(part.data.map(len)), set(part.process)
        COUNT = 2
    """)
    result = nb("Workflow(T).run(executor=client)")
    assert (len(result.ran), result.warnings) == (4, [])
    nb("COUNT = 3")
    assert nb.ran(options="executor=client") == ["sizes()", "part(size=2)", "T()"]
    sizes, processes = nb.value()
    assert sizes == [0, 50_000, 100_000]
    assert processes <= set(cluster.run(os.getpid).values())


def test_a_cluster_with_no_shared_disk(cluster, pipeline, project, s3_bucket):
    pipeline.names["client"] = cluster
    pipeline(f"oryxnb.enable_cloud_storage('s3', {str(s3_bucket).removeprefix('s3://')!r}, 'runs')")
    result = pipeline("Workflow(T).run(executor=client)")
    assert (len(result.ran), result.warnings) == (8, [])
    assert (pipeline.ran(), pipeline.value()) == ([], ANSWER)
    path = pipeline("Workflow(Part(0)).outputPath()")
    assert path.startswith("s3://")
    assert not list(project.rglob("*.parquet"))
    pipeline(f"import fsspec\nwith fsspec.open({path!r}, 'wb') as file: file.write(b'damaged')")
    assert pipeline.ran(options="executor=client") == ["Part(n=0)"]

    (project / "only_here.txt").write_text("local")
    pipeline(
        "@task\ndef reader(): return open('only_here.txt').read()\n@task\ndef where(): return os.getpid()"
    )
    assert pipeline.value("reader", "executor=client") == "local"
    assert pipeline.value("where", "executor=client") != os.getpid()
    pipeline("TABLE += 1; Workflow(T).run()")
    assert len(pipeline("Workflow(T).gc()").removed) >= 6
    assert pipeline.ran() == []


def test_threads_know_the_files_behind_an_answer_that_another_remembered(nb, project):
    nb("import functools, time\n@functools.cache\ndef load(): return open('n.txt').read()")
    nb("@task\ndef first(): text = load(); time.sleep(0.3); return text")
    nb("@task\ndef second(): time.sleep(0.1); return load()\nflow = Workflow([first, second])")
    for text in "12":
        (project / "n.txt").write_text(text)
        assert not nb("flow.run(workers=2, threads=True)").warnings
        assert nb("flow.outputLoad()") == [text, text]


@pytest.mark.parametrize("workers", [1, 2])
def test_numba_compiles_again_after_a_global_changes(nb, workers):
    nb("import numba\n@numba.njit\ndef g(x): return x * K\n@numba.njit\ndef f(x): return g(x)")
    nb("@task\ndef T(): return f(3)")
    for factor in (2, 3):
        nb(f"K = {factor}")
        assert nb.value(options=f"workers={workers}") == 3 * factor


def test_numba_can_compile_a_call_of_seed(nb):
    nb("import numba, numpy as np\n@numba.njit\ndef draw(): np.random.seed(3); return np.random.rand()")
    assert nb("draw()") == nb("np.random.RandomState(3).rand()")


def test_joblibs_processes_see_an_edited_module_and_a_changed_variable(project):
    (project / "rates.py").write_text("def rate(): return 1")
    printed = script("""
        import joblib, os, pathlib, rates
        def mode(): return os.environ["MODE"]
        @task
        def T(): return joblib.Parallel(2)(joblib.delayed(each)() for each in [rates.rate, mode])
        for rate, os.environ["MODE"] in [(1, "dev"), (22, "dev"), (22, "prod")]:
            pathlib.Path("rates.py").write_text(f"def rate(): return {rate}")
            print(oryxnb.runLoad(T))
    """)
    assert printed.splitlines() == ["[1, 'dev']", "[22, 'dev']", "[22, 'prod']"]


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ("def times(*_): return @@\nyaml.SafeLoader.add_constructor('!n', times)", "yaml.safe_load('!n x')"),
        ("csv.register_dialect('own', delimiter='@@')", "int(csv.get_dialect('own').delimiter)"),
        ("N = @@\ncalendar.setfirstweekday(N)", "calendar.firstweekday()"),
        ("calendar.OWN = @@", "calendar.OWN"),
        (
            "import altair\n@altair.theme.register('own', enable=True)\ndef own(): return {'n': @@}",
            "altair.theme.get()()['n']",
        ),
        (
            "import altair\naltair.data_transformers.enable('default', max_rows=@@)",
            "altair.data_transformers.options['max_rows']",
        ),
        ("for N in [1, @@]:\n    calendar.setfirstweekday(N)", "calendar.firstweekday()"),
        ("N = @@\nif N == 3:\n    calendar.setfirstweekday(3)", "calendar.firstweekday() or 2"),
        ("def prepare(): calendar.setfirstweekday(@@)\nprepare()", "calendar.firstweekday()"),
        (
            "def start(n):\n    import calendar\n    calendar.OWN = n\ndef prepare(n): start(n)\nprepare(@@)",
            "calendar.OWN",
        ),
    ],
)
def test_what_a_cell_set_up_in_a_library_counts_and_is_not_lost_in_workers(setup, call):
    def run(number):
        cells = f"import calendar, csv, yaml\n{setup}\n@task\ndef T(): return {call}\n".replace("@@", number)
        return script(cells + "result = Workflow(T).run(workers=2); print(result.load(), len(result.ran))")

    assert list(map(run, "232")) == ["2 1", "3 1", "2 0"]


def test_switches_in_a_library_count_in_their_order():
    def run(themes):
        cells = "import altair\n" + "".join(f"altair.theme.enable({each!r})\n" for each in themes)
        return script(cells + "@task\ndef T(): return altair.theme.active\nprint(Workflow(T).run().load())")

    assert [run(["dark", "quartz"]), run(["quartz", "dark"])] == ["quartz", "dark"]


@pytest.mark.parametrize(
    ("module", "use"),
    [("calendar.OWN = @@", "import own"), ("def start(): calendar.OWN = @@", "import own\nown.start()")],
)
def test_what_a_local_module_set_up_in_a_library_counts(project, module, use):
    def run(number):
        (project / "own.py").write_text(f"import calendar\n{module}".replace("@@", number))
        cells = f"import calendar\n{use}\n@task\ndef T(): return calendar.OWN\n"
        cells += "result = Workflow(T).run(workers=2); print(result.load(), len(result.ran))"
        return script(cells, PYTHONDONTWRITEBYTECODE="1")

    assert list(map(run, "232")) == ["2 1", "3 1", "2 0"]


def test_of_two_calls_that_set_a_library_up_the_later_decides(nb, monkeypatch):
    monkeypatch.setattr("calendar.OWN", 0, raising=False)
    nb("import calendar\ndef choose(n): calendar.OWN = n\n@task\ndef T(): return calendar.OWN")
    for number in (2, 3, 2):
        nb(f"choose({number})")
        assert nb.value() == number


def test_a_scripts_main_function_may_set_a_library_up_and_then_run():
    source = """
        import calendar
        @task
        def T(): return calendar.firstweekday()
        def main():
            assert oryxnb.runLoad(T) == 0
            calendar.setfirstweekday(@@)
            result = Workflow(T).run()
            print(result.load(), len(result.ran))
        if __name__ == "__main__":
            main()
    """
    assert [script(source.replace("@@", each)) for each in "232"] == ["2 1", "3 1", "2 0"]


def test_threads_do_not_share_a_figure(nb):
    nb("import matplotlib.pyplot as plt, time")
    nb("@task\ndef T(n): plt.figure(); plt.title(str(n)); time.sleep(0.1); return plt.gca().get_title()")
    assert nb.value("[T(0), T(1)]", "workers=2, threads=True") == ["0", "1"]
    nb("plt.close('all')")


def test_a_warm_worker_follows_the_module_behind_a_pickle(project):
    (project / "mod.py").write_text("class M:\n    def f(self): return 1")
    printed = script("""
        import mod, pathlib, pickle
        pathlib.Path("m.pkl").write_bytes(pickle.dumps(mod.M()))
        @task
        def T(): return pickle.loads(pathlib.Path("m.pkl").read_bytes()).f()
        for n in (1, 22):
            pathlib.Path("mod.py").write_text(f"class M:\\n    def f(self): return {n}")
            print(Workflow(T).run(workers=2).load())
    """)
    assert printed.split() == ["1", "22"]


@pytest.mark.parametrize(
    ("source", "is_kept"),
    [
        ("@task\ndef T(): return clone(Ridge(2)).alpha", False),
        ("@task\ndef T(): return base.clone(Ridge(2)).alpha", False),
        ("class T(tasks.TaskJson):\n    def run(self): self.save(clone(Ridge(2)).alpha)", False),
        ("class T(tasks.TaskJson):\n    def run(self): self.save(str(self.clone()))", True),
        ("class T(tasks.TaskJson):\n    def run(self): self.save(base.clone(Ridge(2)).alpha)", False),
        ("class T(tasks.TaskJson):\n    def run(self): m = Model(); self.save(m.clone())", False),
        ("class T(tasks.TaskJson):\n    def run(me): me.save(str(me.clone()))", True),
        ("class T(tasks.TaskJson):\n    def run(self): self.save(twin(self))", True),
    ],
)
def test_only_a_tasks_own_clone_keeps_it_out_of_the_workers(nb, source, is_kept):
    nb("from sklearn import base\nfrom sklearn.base import clone\nfrom sklearn.linear_model import Ridge")
    nb("class Model:\n    def clone(self): return len(repr(self))\ndef twin(task): return str(task.clone())")
    nb(source)
    assert ("uses other tasks" in nb("str(Workflow(T).run(workers=2))")) == is_kept


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("self.other.outputLoad()", 22),
        ("self.other.clone(n=3).outputLoad()", 33),
        ("self.other.complete()", True),
        ("type(self)(other=None).outputLoad() + 1", 1),
    ],
)
def test_a_worker_hands_back_a_task_that_turns_out_to_use_another(nb, body, expected):
    nb(f"""
        @task
        def tens(n): return n * 10
        class A(tasks.TaskJson):
            n = oryxnb.IntParameter()
            def requires(self): return tens(self.n)
            def run(self): self.save(self.inputLoad() + self.n)
        class T(tasks.TaskJson):
            other = oryxnb.Parameter()
            def run(self): self.save({body} if self.other else 0)
        oryxnb.run([A(2), A(3), T(None)])
        result = Workflow(T(A(2))).run(workers=2)
    """)
    assert nb("result.load()") == expected
    assert "uses other tasks" in nb("str(result)")


def test_the_variable_that_cannot_be_sent_is_named(nb):
    nb("""
        import threading
        GUARD, RATE = threading.Lock(), 2
        def scaled():
            with GUARD: return RATE
        HELPERS = [scaled]
        @task
        def T(): return HELPERS[0]()
    """)
    (warning,) = nb("Workflow(T).run(workers=2).warnings")
    assert "GUARD can't be sent to a worker" in warning
