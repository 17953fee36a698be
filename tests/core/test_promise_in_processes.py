"""Seeded walks through a notebook whose tasks have side effects, with real restarts and workers.

After each step, the notebook must give what a fresh process with an empty store computes.
Each 10 of ORYXNB_EXAMPLES is one seed for each group of pipelines.
"""

import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection
from pathlib import Path
from string import Template
from textwrap import indent

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Forking with these libraries needs Linux.")

SEEDS = range(max(1, int(os.environ.get("ORYXNB_EXAMPLES", 25)) // 10))
PATIENCE = 60  # seconds

# oryxnb is imported after the fork, so that no two kernels share any of its state.
FORK_SERVER = """
import ast, gc, http.client, importlib.metadata, linecache, os, signal, socket, sqlite3, sys, traceback, types
from multiprocessing.connection import Connection
import cloudpickle, filelock, numpy.random, pandas, polars, pyarrow.dataset, pyarrow.parquet

def run_cell(source, names):
    name, value = f"<input {len(names['_ih'])}>", None
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    names["_ih"].append(source)
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Expr):
            value = eval(compile(ast.Expression(statement.value), name, "eval"), names)
        else:
            value = exec(compile(ast.Module([statement], []), name, "exec"), names)
    return value

def be_a_kernel(connection):
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    main._ih = [""]
    connection.send(os.getpid())
    while source := connection.recv():
        try:
            connection.send((run_cell(source, vars(main)), None))
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__]
            connection.send((None, (kinds, str(error), traceback.format_exc())))

gc.freeze()
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
requests, server = socket.socket(fileno=int(sys.argv[1])), sys.modules["__main__"]
while descriptors := socket.recv_fds(requests, 1, 1)[1]:
    if not os.fork():
        try:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.set_inheritable(descriptors[0], False)
            connection = Connection(descriptors[0])
            be_a_kernel(connection)
        finally:
            os._exit(0)
    os.close(descriptors[0])
"""

FIRST_CELL = """
import os, sys
os.chdir({folder!r})
sys.path.insert(0, {packages!r})
import oryxnb
from oryxnb import Workflow, task
import http.client, random
from pathlib import Path
import numpy as np, pandas as pd
"""


@dataclass(frozen=True)
class Pipeline:
    """Three cells. A walk varies `$start`, `$up` and `$down` in them, and the parameter `level`.

    Where `first` returns a constant, only its side effect can tell `last` that something has changed.
    """

    setup: str
    first: str  # the body of `first(level=0)`
    last: str  # the body of `last(first, second)`
    second: str = "return 0"  # the body of a task that no edge connects to `first`
    options: str = ""  # of `first`
    lasts: bool = True  # a restart reruns nothing
    parallel: bool = True


def drawing(setup, draw):
    body = f"return [{draw} for _ in range(1 + level + $up)]"
    return Pipeline(setup, body, f"return [first, second, [{draw}], $down]", f"return [{draw}]")


ASK = """
def ask(path):
    connection = http.client.HTTPConnection("127.0.0.1", $port)
    connection.request("GET", path)
    answer = int(connection.getresponse().read())
    connection.close()
    return answer
"""
GLOBALS = {
    "keys": Pipeline(
        "config = {'base': $start}",
        "config[f'key{level}'] = config['base'] + $up\nreturn 0",
        "return [sorted(config.items()), $down]",
        lasts=False,
    ),
    "array": Pipeline(
        "weights = np.full(3, 1.0 + $start)",
        "view = weights[1:]\nview *= 2 + level + $up\nreturn 0",
        "return [weights.tolist(), $down]",
        lasts=False,
    ),
    "frame": Pipeline(
        "table = pd.DataFrame({'x': [$start, 5]})",
        "table['x'] += 1 + $up\ntable[f'column{level}'] = 1\nreturn int(table.x.sum())",
        "return [first, table.to_dict('list'), $down]",
        lasts=False,
    ),
    "counter": Pipeline(
        "n = $start",
        "global n\nn += 1 + level + $up\nreturn 0",
        "global n\nn *= 2 + $down\nreturn n",
        lasts=False,
    ),
    "appended": Pipeline(
        "found = [9] * $start",
        "found.append(level + $up)\nreturn 0",
        "return [list(found), $down]",
        lasts=False,
    ),
}
DRAWS = {
    "numpy": drawing("np.random.seed($start)", "float(np.random.rand())"),
    "stdlib": drawing("random.seed($start)", "random.random()"),
    "generator": drawing("rng = np.random.default_rng($start)", "float(rng.random())"),
}
FILES = {
    "text": Pipeline(
        "TEXT = $start",
        "Path('out/text.txt').write_text(str([TEXT, level, $up]))\nreturn 0",
        "return [Path('out/text.txt').read_text(), $down]",
    ),
    "arrow": Pipeline(
        "import pyarrow as pa, pyarrow.parquet as pq\nARROW = $start",
        "rows = pa.table({'x': [ARROW, level, $up]})\n"
        "pq.write_table(rows, os.path.join('out', 'arrow' + '.parquet'))\nreturn 0",
        "return [pq.read_table('/'.join(['out', 'arrow.parquet']))['x'].to_pylist(), $down]",
    ),
    "polar": Pipeline(
        "import polars as pl\nPOLAR = $start\ndef place(folder): return f'{folder}/polar.' + 'csv'",
        "given = pl.read_csv(place('in'))['x'][0]\n"
        "pl.DataFrame({'x': [given, POLAR, level, $up]}).write_csv(place('out'))\nreturn 0",
        "return [pl.scan_csv(place('out')).collect()['x'].to_list(), $down]",
    ),
    "scratch": Pipeline(
        "def through_disk(value):\n"
        "    Path('out/scratch.txt').write_text(str([value, $start]))\n"
        "    return Path('out/scratch.txt').read_text()",
        "return through_disk([level, $up])",
        "return through_disk([first, second, $down])",
        "return through_disk('second')",
        lasts=False,
        parallel=False,  # the tasks would race for the file, with or without a cache
    ),
}
OUTSIDE = {
    "untracked": Pipeline(
        ASK + "UNTRACKED = $start",
        "return [ask('/value'), UNTRACKED, level, $up]",
        "return [first, $down]",
        lasts=False,
    ),
    "tracked": Pipeline(
        ASK + "def modified(level): return ask(f'/modified/{level}')\nTRACKED = $start",
        "return [ask('/value'), TRACKED, level, $up]",
        "return [first, $down]",
        options="(track=modified)",
    ),
    "library": Pipeline(
        "import fakeunits\nLIBRARY = $start",
        "return [fakeunits.scale(), LIBRARY, level, $up]",
        "return [first, $down]",
    ),
}
PIPELINES = GLOBALS | DRAWS | FILES | OUTSIDE
GROUPS = {"globals": GLOBALS, "draws": DRAWS, "files": FILES, "outside": OUTSIDE}
KNOBS = ("start", "up", "down", "level")


class CellError(Exception):
    def __init__(self, kinds, message, traceback):
        super().__init__(traceback)
        self.kinds, self.message = kinds, message


class Kernel:
    """A new process that runs cells."""

    def __init__(self, forks):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(forks, [b"!"], [theirs.fileno()])
        self.connection = Connection(ours.detach())
        assert self.connection.poll(PATIENCE), "The fork server did not answer."
        self.pid = self.connection.recv()

    def __call__(self, source):
        self.connection.send(source)
        if not self.connection.poll(PATIENCE):
            os.kill(self.pid, 9)
            pytest.fail(f"This cell never ended: {source}")
        value, error = self.connection.recv()
        if error:
            raise CellError(*error)
        return value

    def close(self):
        if not self.connection.closed:
            with self.connection, suppress(OSError):
                self.connection.send(None)
                self.connection.poll(PATIENCE)  # until the process has gone, and its locks with it


@pytest.fixture(scope="module")
def forks(tmp_path_factory):
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-c", FORK_SERVER, str(theirs.fileno())]
    # Without bytecode on disk, each kernel would compile oryxnb again.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with theirs:
        server = subprocess.Popen(
            command, pass_fds=[theirs.fileno()], cwd=tmp_path_factory.mktemp("forks"), env=environment
        )
    with ours:
        yield ours
    server.wait(PATIENCE)


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(self.server.value).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def source():
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def install(packages, name, version, code, requires=None):
    """Put a package in place as pip does, over any other version of it."""
    for old in packages.glob(f"{name}*"):
        shutil.rmtree(old)
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        f"{name}/__init__.py": code,
        f"{info}/METADATA": metadata + (f"Requires-Dist: {requires}\n" if requires else ""),
        f"{info}/INSTALLER": "pip\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    for path, text in files.items():
        (packages / path).parent.mkdir(parents=True, exist_ok=True)
        (packages / path).write_text(text)


class Walk:
    """The state machine: a notebook with some pipelines in it, and the world around it."""

    def __init__(self, names, seed, root, forks, source):
        self.names, self.random = list(names), random.Random(seed)
        self.root, self.forks, self.source = root, forks, source
        self.knobs = {name: dict.fromkeys(KNOBS, 0) for name in names}
        self.world = {"server": 0, "input": 0, "fakeunits": 0, "fakebase": 0}
        self.packages = root / "env" / "lib" / "site-packages"
        self.steps, self.expected = [], {}
        self.folder = self.new_folder()
        self.set_world(**self.world)
        self.kernel = self.run_all(self.folder)
        self.answers = set()  # what the server could have told this kernel

    # The notebook

    def cell(self, name, knob):
        pipeline = PIPELINES[name]

        def define(heading, body, options=""):
            return f"@task{options}\ndef {name}_{heading}:\n{indent(body, '    ')}\n"

        inputs = f"first, second = {name}_first, {name}_second\n"
        text = {
            "start": pipeline.setup,
            "up": define("first(level=0)", pipeline.first, pipeline.options),
            "second": define("second()", pipeline.second),
            "down": define(f"last({name}_first, {name}_second)", inputs + pipeline.last),
            "level": f"{name}_flow = Workflow({name}_last, {{'level': $level}})",
        }[knob]
        return Template(text).substitute(self.knobs[name], port=self.source.server_port)

    def new_folder(self):
        folder = Path(tempfile.mkdtemp(dir=self.root))
        (folder / "in").mkdir()
        (folder / "out").mkdir()
        (folder / "in" / "polar.csv").write_text(f"x\n{self.world['input']}\n")
        return folder

    def run_all(self, folder):
        kernel = Kernel(self.forks)
        kernel(FIRST_CELL.format(folder=str(folder), packages=str(self.packages)))
        for name in self.names:
            for knob in ("start", "up", "second", "down", "level"):
                kernel(self.cell(name, knob))
        return kernel

    def set_world(self, **values):
        self.world |= values
        self.source.value = self.world["server"]
        if "input" in values:
            (self.folder / "in" / "polar.csv").write_text(f"x\n{values['input']}\n")
        if (number := values.get("fakebase")) is not None:
            install(self.packages, "fakebase", f"1.{number}", f"UNIT = {number}\n")
        if (number := values.get("fakeunits")) is not None:
            code = f"import fakebase\ndef scale(): return [{number}, fakebase.UNIT]\n"
            install(self.packages, "fakeunits", f"2.{number}", code, requires="fakebase")

    # The checks

    def oracle(self, name, answer):
        """A pipeline's outputs in a fresh process with an empty store, when the server gives `answer`."""
        state = repr((self.knobs, self.world | {"server": answer}))
        if state not in self.expected:
            self.source.value = answer
            with closing(self.run_all(self.new_folder())) as fresh:
                for each in self.names:
                    assert fresh(f"{each}_flow.run().success")
                    for task in ("first", "last"):
                        outputs = self.expected.setdefault(state, {}).setdefault(each, {})
                        outputs[task] = fresh(f"{each}_flow.outputLoad({each}_{task})")
            self.source.value = self.world["server"]
        return self.expected[state][name]

    def check_outputs(self, name, has_run):
        # A kernel-only result may be served until its kernel ends, though the server has changed.
        earlier = sorted(self.answers) if name == "untracked" else []
        for task in ("first", "last"):
            try:
                got = self.kernel(f"{name}_flow.outputLoad({name}_{task})")
            except CellError as error:
                if has_run or "NotCompleteError" not in error.kinds:
                    raise
                continue
            right = self.oracle(name, self.world["server"])[task]
            assert got == right or any(got == self.oracle(name, old)[task] for old in earlier), (
                f"{name}_{task} gives {got} {'after' if has_run else 'before'} a run, and {right} afresh"
            )
            if name in DRAWS and task == "last":
                draws = [number for numbers in got[:3] for number in numbers]
                assert len(set(draws)) == len(draws), f"The {name} tasks share draws: {got}"

    def compute(self, name, workers=1):
        run = f"[str(each) for each in {name}_flow.run(workers={workers}).ran]"
        try:
            return self.kernel(run)
        except CellError as error:
            if not (name in GLOBALS and "OryxError" in error.kinds and "cell" in error.message):
                raise
        # A change that can't be put back stops the run. Running the cell again must be enough.
        self.steps.append(f"  {name} asked for its cell")
        self.kernel(self.cell(name, "start"))
        return self.kernel(run)

    def run(self, workers=1):
        self.steps.append(f"run(workers={workers})")
        self.answers.add(self.world["server"])
        ran = {}
        for name in self.names:
            self.check_outputs(name, has_run=False)
            ran[name] = self.compute(name, workers if PIPELINES[name].parallel else 1)
            self.check_outputs(name, has_run=True)
            assert not (again := self.compute(name)), f"{again} ran again at once"
        return ran

    # The moves

    def other(self, value):
        """One of few values, so that a walk often comes back to where it has been."""
        return self.random.choice([each for each in range(3) if each != value])

    def turn(self, knob, values=None):
        """Edit one cell of each pipeline and run it. Gives the values that undo this."""
        before = {name: self.knobs[name][knob] for name in self.names}
        values = values or {name: self.other(value) for name, value in before.items()}
        self.steps.append(f"{knob} = {values}")
        for name, value in values.items():
            self.knobs[name][knob] = value
            self.kernel(self.cell(name, knob))
        return before

    def change(self, thing):
        self.set_world(**{thing: self.other(self.world[thing])})
        self.steps.append(f"{thing} = {self.world[thing]}")

    def restart(self):
        self.steps.append("restart")
        self.kernel.close()
        self.kernel = self.run_all(self.folder)
        self.answers.clear()

    def there_and_back(self, knob):
        before = self.turn(knob)
        self.run()
        self.turn(knob, before)

    def edit_and_undo(self):
        self.there_and_back("up")

    def try_a_parameter(self):
        self.there_and_back("level")

    def edit_the_setup(self):
        self.turn("start")

    def rerun_the_setup_and_edit_the_reader(self):
        self.turn("start", {name: self.knobs[name]["start"] for name in self.names})
        self.turn("down")

    def restart_and_edit_the_reader(self):
        self.restart()
        self.turn("down")

    def restart_with_no_change(self):
        self.run()
        self.restart()
        for name, ran in self.run().items():
            assert not (ran and PIPELINES[name].lasts), f"{ran} ran again after a restart"

    def edit_and_use_workers(self):
        self.turn(self.random.choice(["up", "level"]))
        self.run(workers=2)

    def reset(self):
        task = self.random.choice(["first", "last"])
        self.steps.append(f"reset {task}")
        for name in self.names:
            self.kernel(f"{name}_flow.reset({name}_{task}); None")

    def delete_written_files(self):
        self.steps.append("delete out/*")
        for path in (self.folder / "out").iterdir():
            path.unlink()
        self.turn("down")

    def overwrite_written_files(self):
        self.steps.append("overwrite out/*")
        for path in (self.folder / "out").iterdir():
            path.write_text("x\n77\n")

    def change_the_input_file(self):
        self.change("input")

    def change_the_server(self):
        self.change("server")
        self.run()
        self.restart()

    def upgrade_a_requirement(self):
        self.kernel.close()
        self.change("fakebase")
        self.restart()

    def upgrade_under_the_kernel(self):
        """What the loaded, older library computes must not be kept as the newer one's."""
        self.change("fakeunits")
        self.turn("up")
        try:
            self.kernel("library_flow.run(); None")
        except CellError as error:
            if "OryxError" not in error.kinds:  # it may ask for a restart
                raise
        self.restart()

    def moves(self):
        moves = [
            self.edit_and_undo,
            self.try_a_parameter,
            self.edit_the_setup,
            self.restart_and_edit_the_reader,
            self.restart_with_no_change,
            self.edit_and_use_workers,
            self.reset,
        ]
        for names, more in [
            (GLOBALS | DRAWS, [self.rerun_the_setup_and_edit_the_reader]),
            (FILES, [self.delete_written_files, self.overwrite_written_files, self.change_the_input_file]),
            (["tracked", "untracked"], [self.change_the_server]),
            (["library"], [self.upgrade_a_requirement, self.upgrade_under_the_kernel]),
        ]:
            moves += more if set(names) & set(self.names) else []
        return moves

    def go(self, rounds=1, run_chance=1.0):
        """Make each move once a round, in the seed's order, so that even a short walk tries them all."""
        try:
            self.run()
            moves = self.moves() * rounds
            self.random.shuffle(moves)
            for move in moves:
                move()
                if self.random.random() < run_chance:
                    self.run()
            self.run()
        except Exception as error:
            error.add_note("\n  ".join(["The steps:", *self.steps]))
            raise
        finally:
            self.kernel.close()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("group", GROUPS)
def test_a_notebook_gives_what_a_fresh_process_would(group, seed, tmp_path, forks, source):
    if seed == 0:
        Walk(GROUPS[group], group, tmp_path, forks, source).go()
    else:
        # With two more pipelines of any kind in the notebook, and changes that pile up between runs.
        strangers = random.Random(f"{group} {seed}").sample(sorted(PIPELINES), 2)
        names = dict.fromkeys([*GROUPS[group], *strangers])
        Walk(names, f"{group} {seed}", tmp_path, forks, source).go(rounds=min(seed, 3), run_chance=0.6)
