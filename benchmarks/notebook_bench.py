"""The workbench and the magics, timed in real JupyterLab, from the user's action to the painted frame.

Needs the `test` extra and Chromium. Arguments choose among `cold`, `targets`, `small` and `large`.
"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import BRIEF, note, report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from lab import Lab, chromium, serve

SETUP = "import time, numpy as np, pandas as pd, oryxnb"
HIERARCHY = """
class Leaf(oryxnb.tasks.TaskJson):
    group, item = oryxnb.IntParameter(), oryxnb.IntParameter()
    def run(self): self.save(self.group * self.item)

@oryxnb.requires_each(Leaf, item=range({items}))
class Group(oryxnb.tasks.TaskJson):
    def run(self): self.save(sum(self.inputLoad().values()))

@oryxnb.requires_each(Group, group=range({groups}))
class Table(oryxnb.tasks.TaskPqPandas):
    scale = oryxnb.IntParameter(default=1)
    def run(self):
        centre = sum(self.inputLoad().values()) * self.scale + SHIFT
        values = np.random.default_rng(0).normal(centre, size=({rows}, 8))
        self.save(pd.DataFrame(values).add_prefix("c"))

SHIFT = 0
flow = oryxnb.Workflow(Table)
"""
FIFTY = "\n".join(
    f"@oryxnb.task\ndef t{n}({', '.join(f't{m}' for m in sorted({n // 2, n // 3}) if m < n)}): return {n}"
    for n in range(50)
)
LARGE_GLOBAL = """
big = pd.DataFrame(np.random.default_rng(0).random((4_000_000, 8)))
@oryxnb.task
def mean(): return big.mean()
"""

# Resolves, with the milliseconds taken, at the first frame in which the condition holds.
TIMED = """async ([action, condition]) => {
    const $ = (selector) => [...document.querySelectorAll(selector)].at(-1);
    const text = (selector) => $(selector)?.textContent ?? "";
    const press = (name) => [...document.querySelectorAll(".oryx-bench button")]
        .findLast((button) => button.textContent.trim().startsWith(name)).click();
    const click = (selector) => $(selector).dispatchEvent(new MouseEvent("click", {bubbles: true}));
    const type = (selector, value, event) => {
        $(selector).value = value;
        $(selector).dispatchEvent(new Event(event, {bubbles: true}));
    };
    const cell = () => jupyterapp.commands.execute("notebook:run-cell");
    const start = performance.now();
    await eval(action);
    do {
        await new Promise(requestAnimationFrame);
        if (performance.now() - start > 60000) throw new Error(`never: ${condition}`);
    } while (!eval(condition));
    return performance.now() - start;
}"""


def timed(notebook, action, condition="true"):
    time.sleep(0.3)  # as a person would: and what the last action left to do is not charged to this one
    return notebook.page.evaluate(TIMED, [action, condition]) / 1000


def timed_cell(notebook, source, condition="true"):
    notebook.add("")
    script = "source => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(source)"
    notebook.page.evaluate(script, source)
    seconds = timed(notebook, "cell()", condition)
    assert not notebook.errors(), notebook.errors()
    return seconds


def printed(notebook, source):
    return float(notebook.add(source).get_by_text(re.compile(r"^\s*\d[\d.e-]+\s*$")).inner_text())


def started(lab, *cells):
    lab.close()
    notebook = lab.open(["%load_ext oryxnb", SETUP, *cells], name=f"{time.time_ns()}.ipynb")
    notebook.run(0)
    notebook.add(f"import oryxnb; oryxnb.set_dir('store{time.time_ns()}');")
    notebook.run_all()
    time.sleep(2)  # the layout engine starts in the background while a person types
    return notebook


def first_paint(notebook, source):
    return timed_cell(notebook, source, "$('.ob-box')")


def cold_start(lab):
    """Run All in a new kernel and a new page, with no time for anything to load in the background."""
    times = []
    for turn in range(3):
        lab.close()
        notebook = lab.open(["%load_ext oryxnb\nimport oryxnb", FIFTY, "%oryx"], name=f"cold{turn}.ipynb")
        times.append(
            timed(notebook, "void jupyterapp.commands.execute('notebook:run-all-cells')", "$('.ob-box')")
        )
        assert not notebook.errors(), notebook.errors()
    report("`%load_ext oryxnb` to the first paint of 50 tasks, in a new kernel", min(times))


def targets(lab):
    notebook = lab.open([""], name="empty.ipynb")
    source = "import time; start = time.perf_counter()\n%load_ext oryxnb\nprint(time.perf_counter() - start)"
    report("`%load_ext oryxnb`, with the import", printed(notebook, source), within=0.1)

    report("First paint, 50 tasks", first_paint(started(lab, FIFTY), "%oryx"), within=0.3)

    notebook = started(lab, HIERARCHY.format(groups=100, items=100, rows=1000))
    report("First paint, 10,101 tasks folded", first_paint(notebook, "flow"), within=1)
    run_overhead(notebook)

    notebook = started(lab, LARGE_GLOBAL, "oryxnb.run(mean());")
    cells = ["x = 1 + 1", "print(len(big))", "y = np.arange(10).sum()"] * 4
    without = statistics.median(timed_cell(notebook, cell) for cell in cells)
    first_paint(notebook, "%oryx")
    beside = statistics.median(timed_cell(notebook, cell) for cell in cells)
    report("An unrelated cell, with no widget", without)
    report("An unrelated cell, with a widget whose task reads a 256 MB frame", beside, within=without + 0.02)
    refresh = """from oryxnb.notebook.workbench.session import session_of
bench, start = session_of(get_ipython()).benches[0], time.perf_counter()
bench.board.expire(thoroughly=False); bench.refresh()
print(time.perf_counter() - start)"""
    report("Of that, the refresh", printed(notebook, refresh), within=0.02)


def run_overhead(notebook):
    """10,101 tiny tasks are the worst case: there is nothing to the run but its events."""
    source = """oryxnb.set_dir(f"store{time.time_ns()}")"""
    run = "start = time.perf_counter(); flow.run(); print(time.perf_counter() - start)"

    def cold_run():
        notebook.add(source)
        time.sleep(1)
        return printed(notebook, run)

    times = {True: [], False: []}
    for is_open in (True, False) * 7:
        notebook.command("notebook:clear-all-cell-outputs")
        if is_open:
            first_paint(notebook, "flow")
        times[is_open].append(cold_run())
    slower = min(times[True]) / min(times[False]) - 1
    note("A run of 10,101 tiny tasks with the widget open", f"{slower:+.0%}", "under +10%", slower < 0.1)


def everything(lab, groups, rows):
    tasks = groups * 11 + 1
    size = f"{tasks:,} tasks, {rows:,} rows"
    notebook = started(lab, HIERARCHY.format(groups=groups, items=10, rows=rows))

    def magic(line, condition="true", within=0.1):
        report(f"`{line.splitlines()[0]}`: {size}", timed_cell(notebook, line, condition), within=within)

    def act(name, action, condition):
        report(f"{name}: {size}", timed(notebook, action, condition), within=0.1)

    def legend(words):
        return f"text('.ob-legend').includes('{words}')"

    def panel(words):
        return f"text('.ob-inspector').includes('{words}')"

    report(f"An empty cell, for scale: {size}", timed_cell(notebook, "pass"))
    magic("%oryx run Table", within=None)
    notebook.add("SHIFT = 1")
    magic("%oryx why Table")
    notebook.add("flow.run();")
    for words in (
        "help", "dag", "status", "run", "history Table", "diff Table", "summary Table", "reset Group group=1",
        "undo", "accept Table", "debug Group group=1", "gc --dry-run",
    ):  # fmt: skip
        magic(f"%oryx {words}")
    magic("x = %oryx load Table")
    magic("%%oryx task one\n1")
    notebook.command("notebook:clear-all-cell-outputs")
    magic("%oryx show flow", "$('.ob-box')", within=0.3)

    act("Click to inspector", "click('[data-task=Table]')", "$('.ob-rows')")
    act("Next page", "press('Next')", panel("Rows 11"))
    act("Sort", "press('c3')", "$('[aria-sort=ascending]')")
    for tab in ("Why", "Code", "Log", "History", "Data"):
        act(f"The {tab} tab", f"press('{tab}')", f"text('[role=tab][aria-selected=true]') === '{tab}'")
    act("Open a fold", "click('[data-task=Leaf]')", "$('[data-task=Leaf][data-count=\"1\"]')")
    act("Search", "type('.ob-search input', 'leaf group=3, item=7', 'input')", "$('.ob-found button')")
    act("Pick what was found", "$('.ob-found button').click()", panel("item=7") + " && $('[role=tab]')")
    act("Reset branch", "press('Reset branch')", "$('.ob-question')")
    act("Confirm the reset", "press('Reset 3')", legend("3 pending"))
    act("Undo reset", "press('Undo')", legend(f"{tasks:,} complete"))
    act("Change a parameter", "type('.oryx-params input', 2, 'change')", legend("1 pending"))
    timed(notebook, "$('.ob-close').click()", "!$('.ob-close')")
    act("Run, to the first sign", "press('Run')", f"!$('[data-do=cancel]').hidden || !{legend('pending')}")
    timed(notebook, "0", legend(f"{tasks:,} complete"))
    act("Zoom", "press('+')", "true")
    for kind in ("SVG", "HTML report"):
        start = time.perf_counter()
        with notebook.page.expect_download():
            notebook.page.evaluate(TIMED, [f"press('{kind}')", "true"])
        report(f"Export {kind}: {size}", time.perf_counter() - start)
    report(f"Edit to stale: {size}", timed_cell(notebook, "SHIFT = 2", legend("1 stale")))


def main(parts):
    with tempfile.TemporaryDirectory() as home, serve(Path(home)) as server, chromium() as browser:
        lab = Lab(server, browser)
        if "cold" in parts:
            cold_start(lab)
        if "targets" in parts:
            targets(lab)
        if "small" in parts:
            everything(lab, groups=9, rows=30_000)
        if "large" in parts:
            everything(lab, groups=90, rows=300_000)
        lab.close()


if __name__ == "__main__":
    main(sys.argv[1:] or (["cold"] if BRIEF else ["cold", "targets", "small", "large"]))
