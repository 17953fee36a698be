"""Random edits to random graphs, against a model that has no cache: the same values, and no needless run."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from cells import Notebook
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

SIZE = 5
# Few values, so that edits are often undone and outputs often come out the same.
small, positions = st.integers(0, 2), st.integers(0, SIZE - 1)
SOURCES = {
    "constant": "RATE",
    "helper": "helper()",
    "frame": "int(FRAME[1])",
    "file": "int(open('input.txt').read())",
    "listing": "len(glob.glob('extra*'))",
    "module": "local.SHIFT",
}
bodies = st.tuples(small, st.frozensets(st.sampled_from(sorted(SOURCES)), max_size=2), st.booleans())


class Promise(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.before = os.getcwd(), sys.modules["__main__"]
        self.folder = Path(tempfile.mkdtemp())
        os.chdir(self.folder)
        sys.path.insert(0, str(self.folder))
        self.world = dict.fromkeys(SOURCES, 0)
        self.made, self.resets, self.reset_count, self.current = set(), [], 0, set()
        self.nb = Notebook(self.folder)

    def teardown(self):
        self.nb.forget_modules()
        os.chdir(self.before[0])
        sys.modules["__main__"] = self.before[1]
        sys.path.remove(str(self.folder))
        shutil.rmtree(self.folder)

    @initialize(tasks=st.lists(st.tuples(bodies, st.frozensets(positions)), min_size=SIZE, max_size=SIZE))
    def begin(self, tasks):
        self.tasks = [(body, sorted(n for n in inputs if n < at)) for at, (body, inputs) in enumerate(tasks)]
        self.restart()

    @rule()
    def restart(self):
        self.nb.restart()
        # With no path, each kernel would count as another notebook, whose last results gc spares.
        self.nb.names["__vsc_ipynb_file__"] = str(self.folder / "promise.ipynb")
        (self.folder / "local.py").write_text(f"SHIFT = {self.world['module']}\n")
        self.nb("import glob, local, numpy as np\nFRAME = np.zeros(3)\nlog = []")
        for source, value in self.world.items():
            self.change(source, value)
        for at in range(SIZE):
            self.define(at, 0)
        self.nb(f"flow = Workflow([{', '.join(f'T{at}' for at in range(SIZE))}])")

    @rule(source=st.sampled_from(sorted(SOURCES)), value=small)
    def change(self, source, value):
        self.world[source] = value
        if source == "file":
            (self.folder / "input.txt").write_text(str(value))
        elif source == "module":
            (self.folder / "local.py").write_text(f"SHIFT = {value}\n")
        elif source == "listing":
            for number in range(2):
                path = self.folder / f"extra{number}"
                path.touch() if number < value else path.unlink(missing_ok=True)
        else:
            cells = {"constant": "RATE = {}", "helper": "def helper(): return {}", "frame": "FRAME[1] = {}"}
            self.nb(cells[source].format(value))

    @rule(at=positions, comments=small)
    def define(self, at, comments):
        (number, sources, is_function), inputs = self.tasks[at]
        names, remark = [f"T{n}" for n in inputs], "  # remark\n" * comments
        own = " + ".join([str(number), *(SOURCES[source] for source in sorted(sources))])
        if is_function:
            total = " + ".join([own, *names])
            self.nb(
                f"@task\ndef T{at}({', '.join(names)}):\n{remark}  log.append({at})\n  return ({total}) % 3"
            )
        else:
            wiring = f"  def requires(self): return [{', '.join(f'{name}()' for name in names)}]\n"
            body = (
                f"  def run(self):\n    log.append({at})\n    self.save(({own} + sum(self.inputLoad())) % 3)"
            )
            self.nb(f"class T{at}(tasks.TaskPickle):\n{remark}{wiring}{body}")

    @rule(at=positions, body=bodies)
    def edit(self, at, body):
        self.tasks[at] = (body, self.tasks[at][1])
        self.define(at, 0)

    @rule(at=positions, inputs=st.frozensets(positions))
    def rewire(self, at, inputs):
        self.tasks[at] = (self.tasks[at][0], sorted(n for n in inputs if n < at))
        self.define(at, 0)

    @rule(at=positions)
    def reset(self, at):
        self.nb(f"flow.reset(T{at})")
        self.reset_count += 1
        self.resets.append((at, self.reset_count))

    @precondition(lambda self: self.resets)
    @rule()
    def undo(self):
        self.nb("flow.undo_reset()")
        self.resets.pop()

    def model(self):
        """Each task's value with no cache, and everything that the value came from."""
        values, epochs, keys = [], [], []
        for at, (body, inputs) in enumerate(self.tasks):
            seen = tuple(self.world[source] for source in sorted(body[1]))
            values.append((body[0] + sum(seen) + sum(values[n] for n in inputs)) % 3)
            epochs.append(
                max([0, *(count for n, count in self.resets if n == at), *(epochs[n] for n in inputs)])
            )
            keys.append((at, body, seen, tuple((n, values[n]) for n in inputs), epochs[-1]))
        return values, keys

    @rule()
    def run(self):
        values, keys = self.model()
        self.nb("log.clear(); flow.run()")
        assert self.nb("flow.outputLoad()") == values
        assert sorted(self.nb("log")) == [key[0] for key in keys if key not in self.made]
        self.made.update(keys)

    @rule()
    def run_and_collect(self):
        self.run()
        self.nb("flow.gc()")
        self.made = set(self.model()[1])

    @invariant()
    def what_is_complete_is_right(self):
        values, keys = self.model()
        plan = self.nb("flow.plan()")
        for node, value, key in zip(plan.roots, values, keys, strict=True):
            assert bool(node.result) == (key in self.made and all(each.result for each in node.inputs))
            assert plan.targets(node)["data"].load() == value if node.result else node.reason


TestPromise = Promise.TestCase
TestPromise.settings = settings(
    max_examples=int(os.environ.get("ORYXNB_EXAMPLES", 25)),
    stateful_step_count=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
