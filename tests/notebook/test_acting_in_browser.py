"""Running, resetting and changing parameters, in real JupyterLab."""

import re

import pytest
from playwright.sync_api import expect
from workbench import PROJECT, SETUP, Bench

GATED = """
gate, RATE = threading.Event(), 1

@oryxnb.task
def first(): time.sleep(0.6); return 1

@oryxnb.task(ignore_globals=["gate"])
def slow(first):
    import matplotlib.pyplot as plt
    ran.append("slow")
    print("words from slow")
    plt.plot([1, 2, 3])
    while not gate.wait(0.01): pass
    assert len(plt.gca().lines) == 1, "a cell has touched this figure"
    plt.show()
    display(pd.DataFrame({"shown_by_slow": [1]}))
    return RATE

@oryxnb.task
def last(slow): return slow * 10
"""


def test_reset_asks_first_and_can_be_undone(lab):
    notebook = lab.open([PROJECT + "flow.run();", "flow"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.shows(complete=7)
    expect(bench.button("Reset branch")).to_be_disabled()
    bench.select("Features", "LGA")
    bench.button("Reset branch").click()
    expect(bench.notice).to_contain_text(re.compile(r"2 tasks would run again, which took .* last time"))
    expect(bench.notice.locator("td:first-child")).to_have_text(["Features(origin=LGA)", "Total(floor=0)"])
    bench.button("Keep").click()
    expect(bench.notice).to_be_empty()
    bench.shows(complete=7)

    bench.button("Reset branch").click()
    bench.button("All 3 Features").click()
    bench.button("Reset 4 tasks").click()
    bench.shows(complete=3, pending=4)
    bench.button("Undo reset").click()
    bench.shows(complete=7)
    expect(bench.button("Undo reset")).to_be_disabled()


def test_a_run_leaves_the_notebook_usable_and_keeps_its_output_to_itself(lab):
    notebook = lab.open([SETUP + GATED, "%oryx show last"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.button("Run").click()
    bench.shows(complete=1, running=1, pending=1)
    expect(bench.root.get_by_role("status")).to_contain_text("1 of 3 · slow")  # a first run has no estimate
    expect(notebook.add("print(6 * 7)")).to_have_text("42")
    plotted = notebook.add("import matplotlib.pyplot as plt\nplt.plot([3, 1]);")
    expect(plotted.locator("img")).to_have_count(1)

    waiting = notebook.add("gate.set()\nvalue = %oryx load last\nprint(value, ran)")
    expect(waiting).to_have_text("10 ['slow']")
    bench.shows(complete=3)
    expect(notebook.add("print('quiet')")).to_have_text("quiet")
    expect(notebook.page.locator(".jp-OutputArea img:visible")).to_have_count(1)

    bench.select("slow")
    expect(bench.tab("Log")).to_contain_text("words from slow")
    expect(bench.root.locator(".oryx-rich img")).to_be_visible()
    expect(bench.root.locator(".oryx-rich")).to_contain_text("shown_by_slow")


def test_cancel_and_an_edit_during_a_run(lab):
    notebook = lab.open([SETUP + GATED, "%oryx show last"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.button("Run").click()
    bench.shows(complete=1, running=1, pending=1)
    bench.button("Cancel").click()
    bench.shows(complete=1, pending=2)
    expect(bench.root.get_by_role("status")).to_contain_text("Cancelled")

    bench.button("Run").click()
    bench.shows(complete=1, running=1, pending=1)
    notebook.add("RATE = 2")
    notebook.add("gate.set()")
    expect(bench.button("Cancel")).to_be_hidden()
    notebook.add("RATE = 1")  # the run saw 2, so its result must not be served for 1
    expect(bench.node("slow")).to_have_attribute("data-status", "stale")
    expect(notebook.add("value = %oryx load last\nprint('got', value)")).to_contain_text("got 10")


def test_a_cells_own_run_shows_progress_and_can_be_cancelled(lab):
    waits = """
import os
@oryxnb.task(ignore_files=["*go"])
def slow():
    while not os.path.exists("go"): time.sleep(0.01)
    return 1
"""
    notebook = lab.open([SETUP + waits, "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    interrupts = []  # one that goes by way of the server may land in any later cell
    notebook.page.on("request", lambda sent: "/interrupt" in sent.url and interrupts.append(sent.url))
    for source in ("oryxnb.Workflow(slow).run()", "oryxnb.Workflow(slow).start().wait()"):
        output = notebook.add(f"{source}\nran.append('the next line')", wait=False)
        bench.shows(running=1)
        bench.button("Cancel").click()
        expect(output).to_contain_text("KeyboardInterrupt: stopped.")
        bench.shows(pending=1)
        notebook.wait_until_idle()  # a cell that fails discards those sent meanwhile
    expect(notebook.add("print(ran)")).to_have_text("[]")
    assert interrupts == []

    output = notebook.add("oryxnb.Workflow(slow).run()", wait=False)
    expect(output.locator(".oryx-progress")).to_contain_text("0 of 1 · slow()")
    bench.shows(running=1)
    (notebook.folder / "go").touch()
    expect(output).to_contain_text("1 ran")
    expect(output.locator(".oryx-progress")).to_have_count(0)
    bench.shows(complete=1)


@pytest.mark.parametrize("workers", [1, 2])
def test_the_log_follows_a_running_task_and_outlasts_cancel(lab, workers):
    talks = """
import os
API_KEY = "k3y-0f-th3-h0us3"
@oryxnb.task(ignore_files=["*go?"])
def slow():
    for step in "12":
        print("\\n" * 60, "step", step, API_KEY)
        while not os.path.exists("go" + step): time.sleep(0.01)
    return 1
"""
    notebook = lab.open([SETUP + talks, f"%oryx show --workers {workers}"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.select("slow")
    log = bench.tab("Log")
    bench.button("Run").click()
    expect(log).to_have_text("It is running. step 1 <API_KEY>")
    (lab.folder / "go1").touch()
    expect(log).to_contain_text("step 2")
    assert log.locator("pre").evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 4
    bench.button("Cancel").click()
    expect(log).to_contain_text(re.compile("Cancelled at .*step 1 <API_KEY>.*step 2 <API_KEY>", re.S))
    (lab.folder / "go2").touch()
    bench.run(complete=1)
    expect(log).to_contain_text(re.compile("Ran at .*step 1.*step 2", re.S))
    expect(log).not_to_contain_text("Cancelled")


def test_a_failure_stops_only_its_branch_and_workers_are_processes(lab):
    tasks = """
import os
@oryxnb.task
def broken(): print("before the fall"); return 1 / 0
@oryxnb.task
def after(broken): return broken
@oryxnb.task
def process(): return os.getpid()
"""
    notebook = lab.open([SETUP + tasks, "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.root.get_by_label("Workers").fill("2")
    bench.run(complete=1, failed=1, pending=1)
    bench.select("broken")
    expect(bench.tab("Log")).to_contain_text(re.compile(r"before the fall.*1 / 0.*ZeroDivisionError", re.S))
    expect(notebook.add("pid = %oryx load process\nprint(pid != os.getpid())")).to_have_text("True")


def test_parameters_are_controls_that_show_what_is_cached(lab):
    task = """
import datetime
class Report(oryxnb.tasks.TaskJson):
    region = oryxnb.ChoiceParameter(default="north", choices=["north", "south"])
    day = oryxnb.DateParameter(default=datetime.date(2024, 3, 1))
    floor = oryxnb.IntParameter(default=1)
    strict = oryxnb.BoolParameter()
    sizes = oryxnb.ListParameter(default=[1])
    api_token = oryxnb.Parameter(default="hunter2-hunter2")
    def run(self): self.save([self.region, str(self.day), self.floor, self.strict, self.sizes])
"""
    notebook = lab.open([SETUP + task, "%oryx show Report"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    controls = bench.root.locator(".oryx-params")
    bench.run(complete=1)
    controls.get_by_label("region").select_option("south")
    bench.shows(pending=1)
    controls.get_by_label("region").select_option("north")
    bench.shows(complete=1)

    sizes = controls.get_by_label("sizes")
    sizes.fill("oops")
    sizes.press("Enter")
    expect(bench.notice).to_contain_text("it takes a list")
    sizes.fill("[2, 3]")
    sizes.press("Enter")
    controls.locator("[type=date]").fill("2024-04-02")
    controls.get_by_label("floor").fill("7")
    controls.get_by_role("checkbox").check()
    expect(bench.node("Report")).to_have_attribute("aria-label", re.compile("strict=True"))
    bench.run(complete=1)
    bench.select("Report")
    expect(bench.inspector).to_contain_text("['north', '2024-04-02', 7, True, [2, 3]]")
    expect(controls.get_by_label("api_token")).to_have_count(0)
    assert "hunter2" not in bench.root.inner_html()

    notebook.add(task.replace("strict", "lenient"))
    expect(controls.get_by_role("checkbox", name="lenient")).not_to_be_checked()
    expect(controls.get_by_label("floor")).to_have_value("7")


def test_a_control_changes_only_what_is_typed(lab):
    task = """
import datetime
@oryxnb.task
def echo(words="the\\nand", ending="\\r\\n", days=[datetime.date(2024, 1, 1)]): return words.split("\\n")
"""
    notebook = lab.open([SETUP + task, "%oryx show echo"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=1)
    controls = bench.root.locator(".oryx-params")
    expect(controls.locator("input, textarea")).to_have_count(1)
    words = controls.get_by_label("words")
    words.press("Control+End")
    words.press_sequentially("y\nof")
    words.blur()
    bench.shows(pending=1)
    bench.run(complete=1)
    bench.select("echo")
    expect(bench.inspector).to_contain_text("['the', 'andy', 'of']")


def test_an_earlier_result_is_not_shown_with_later_code(lab):
    label = "class Label:\n    def __repr__(self): return 'label {}'\n"
    cell = "@oryxnb.task\ndef T(): return Label()\nflow = oryxnb.Workflow(T)\nflow.run()\n%oryx show flow"
    notebook = lab.open([SETUP + label.format(1), cell])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.select("T")
    expect(bench.tab("Data")).to_contain_text("label 1")
    notebook.add(label.format(2))
    bench.shows(stale=1)
    expect(bench.tab("Data")).to_contain_text("Label.__repr__() has changed")
    bench.run(complete=1)
    expect(bench.tab("Data")).to_contain_text("label 2")
    expect(bench.tab("History")).to_contain_text("Label.__repr__() has changed")
    expect(bench.inspector.locator("tbody tr")).to_have_count(2)
