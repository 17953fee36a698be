"""The screen stays true through reloads, edits, saves and shutdowns, and controls do what they say."""

import re

import pandas as pd
from playwright.sync_api import expect
from workbench import FEATURES, PROJECT, SETUP, Bench

HELD = """
import os
def hold(name):
    while not os.path.exists(name): time.sleep(0.01)

@oryxnb.task(ignore_files=["*go*"])
def slow(n=1): hold(f"go{n}"); return n
@oryxnb.task
def last(slow): return slow
"""


def opened(lab, *cells, **options):
    notebook = lab.open(list(cells), **options)
    notebook.run_all()
    return notebook, Bench(notebook.output(1))


def saved_text(notebook, cell):
    return notebook.save().cells[cell].outputs[-2].data["text/plain"]


def test_the_saved_picture_follows_a_reloaded_page_and_one_run_mends_a_branch(lab):
    flow = "tidy = oryxnb.NoOpOperator() >> oryxnb.EndOperator()\n%oryx show tidy"
    notebook, bench = opened(lab, PROJECT, "flow", flow)
    bench.run(complete=7)
    notebook.save()
    notebook.reload()
    notebook.add(FEATURES.replace("frame.n * 2", "1 / (self.origin != 'JFK')"))
    bench.run(complete=5, failed=1, waiting=1)
    notebook.add("tidy.run([{'n': 1}] * 17);")
    expect(notebook.output(2).locator(".oryx-flow-widget")).to_contain_text("17 records")
    assert saved_text(notebook, 1).endswith("5 complete, 1 failed, 1 waiting")

    bench.select("Features", "JFK")
    notebook.add(FEATURES.replace("* 2", "* 5"))
    expect(bench.button("Run")).to_have_text("Run 4 tasks")
    expect(bench.button("Run")).to_have_attribute("title", re.compile(r"origin=JFK.*Total"))
    bench.run(complete=7)
    lab.close()

    notebook = lab.reopen()
    expect(notebook.output(1)).to_contain_text("1 failed")
    expect(notebook.output(2).get_by_text("17 records")).to_be_visible()
    for cell in (1, 2):
        expect(notebook.output(cell).get_by_text("model not found")).to_be_hidden()


def test_a_run_is_saved_as_it_stands_and_ends_with_its_kernel(lab):
    notebook, bench = opened(lab, SETUP + HELD, "%oryx show last")
    bench.button("Run").click()
    bench.shows(running=1, pending=1)
    assert saved_text(notebook, 1).endswith("1 unfinished, 1 pending")
    notebook.shut_down()
    expect(bench.root.get_by_text("The kernel has shut down")).to_be_visible()
    bench.shows(stopped=1, pending=1)
    assert "running" not in str(notebook.save().cells[1].outputs)
    expect(bench.button("Run")).to_be_disabled()
    expect(bench.button("Cancel")).to_be_hidden()


def test_files_are_watched_and_servers_are_asked_only_by_why_and_export(lab):
    (lab.folder / "helpers.py").write_text("def one(): return 1")
    for name in ("sales.csv", "imported.csv"):
        (lab.folder / name).write_text("n\n1\n")
    tasks = """
import helpers
asked, server = [], {"version": 1}
oryxnb.import_dataset("imported.csv", name="imported").wait()
@oryxnb.task
def sales(): return pd.read_csv("sales.csv")
@oryxnb.task
def helped(): return helpers.one()
@oryxnb.task
def counted(): return len(oryxnb.get_dataset("imported").to_pandas())
@oryxnb.task(track=lambda: asked.append(1) or server["version"])
def tracked(): return 1
"""
    notebook, bench = opened(lab, SETUP + tasks, "%oryx")
    bench.run(complete=4)
    edits = {"sales.csv": "n\n2\n", "imported.csv": "n\n2\n3\n", "helpers.py": "def one(): return 22"}
    for count, (name, text) in enumerate(edits.items(), 1):
        (lab.folder / name).write_text(text)
        bench.shows(complete=4 - count, stale=count)
    bench.run(complete=4)

    notebook.add("asked.clear(); server['version'] = 2")
    notebook.add("1 + 1")
    expect(notebook.add("print(asked)")).to_have_text("[]")
    bench.select("tracked")
    expect(bench.tab("Why")).to_contain_text("<lambda>() changed")
    bench.run(complete=4)
    notebook.add("server['version'] = 3")
    bench.root.get_by_text("Export", exact=True).click()
    with notebook.page.expect_download() as download:
        bench.button("HTML report").click()
    assert "3 complete, 1 stale" in download.value.path().read_text(encoding="utf-8")


def test_modules_that_give_only_values_are_watched_with_the_files_that_they_read(lab):
    edits = {"config.py": "VAT = 25", "limits.py": "CAP = 30", "rate.txt": "35"}
    for name, text in edits.items():
        (lab.folder / name).write_text(text[:-1])
    (lab.folder / "rates.py").write_text("RATE = int(open('rate.txt').read())")
    tasks = """
import config, rates
from limits import CAP
@oryxnb.task
def vat(): return config.VAT
@oryxnb.task
def cap(): return CAP
@oryxnb.task
def rate(): return rates.RATE
"""
    notebook, bench = opened(lab, SETUP + tasks, "%oryx")
    bench.run(complete=3)
    for name, text in edits.items():
        (lab.folder / name).write_text(text)
        bench.shows(complete=2, stale=1)
        bench.run(complete=3)
    expect(notebook.add("print([oryxnb.Workflow(t).outputLoad() for t in (vat, cap, rate)])")).to_have_text(
        "[25, 30, 35]"
    )


def test_the_footer_keeps_to_its_parameters_and_cancel_gets_past_a_cell(lab):
    (lab.folder / "go1").touch()
    notebook, bench = opened(lab, SETUP + HELD, "%oryx show last")
    footer, number = bench.root.get_by_role("status"), bench.root.locator(".oryx-params input")

    def choose(n):
        number.fill(str(n))
        number.press("Enter")

    bench.run(complete=2)
    expect(footer).to_contain_text("2 ran")
    choose(2)
    bench.shows(pending=2)
    bench.button("Run").click()
    bench.shows(running=1, pending=1)
    choose(1)
    bench.shows(complete=2)
    expect(footer).to_contain_text("With other parameters: 0 of 2")

    busy = notebook.add("print('busy', flush=True); hold('end'); print('ended')", wait=False)
    expect(busy).to_contain_text("busy")
    bench.button("Cancel").click()
    expect(footer).to_have_text("Up to date")
    expect(notebook.page.get_by_text("| Busy")).to_be_visible()
    (lab.folder / "end").touch()
    expect(busy).to_contain_text("ended")


FAN_OUT = """
@oryxnb.task
def numbers(): return [1, 2]
@oryxnb.requires_each(slow, n=numbers)
@oryxnb.task
def total(slow): return slow.value.sum()
flow = oryxnb.Workflow(total)
"""


def test_a_fan_out_says_what_it_stands_for_and_follows_its_children(lab):
    notebook, bench = opened(lab, SETUP + HELD + FAN_OUT, "flow")
    expect(bench.node("slow")).to_contain_text("for each of numbers")
    bench.select("slow")
    expect(bench.tab("Code")).to_contain_text("def slow(n=1)")
    expect(bench.tab("History")).to_contain_text("one slow for each item of numbers")
    bench.button("Reset branch").click()
    expect(bench.notice).to_contain_text("one for each item")
    bench.button("Keep").click()

    notebook.add("flow.run();", wait=False)
    bench.shows(complete=1, running=1, pending=1)
    for name in ("go1", "go2"):
        (lab.folder / name).touch()
    bench.shows(complete=4)
    expect(bench.inspector).to_contain_text("2 complete")  # the selection has passed to the children

    notebook.add("%oryx reset numbers")
    bench.shows(waiting=1, pending=2)
    bench.select("numbers")
    bench.button("Reset branch").click()
    expect(bench.notice).to_contain_text("which took at least")  # the box has no time of its own


def test_a_run_of_a_selected_fan_out_is_not_taken_for_one_with_other_parameters(kernel):
    kernel.run(SETUP + HELD + FAN_OUT + "for n in (1, 2): open(f'go{n}', 'w').close()")
    kernel.run("""
from oryxnb.notebook.workbench.session import session_of
%oryx show flow
bench = session_of(get_ipython()).benches[0]
flow.run([bench.board.plan.named["slow"][0].task]);
""")
    assert kernel.value("bench.widget.activity['text']") == "1 task to run"
    assert kernel.value("bench.board.covers(bench._last_run)")


def test_run_counts_a_selected_fan_out_once(kernel):
    kernel.run(SETUP + HELD + FAN_OUT + "%oryx show flow")
    kernel.run("""
from oryxnb.notebook.workbench.session import session_of
bench = session_of(get_ipython()).benches[0]
bench.actions.pick(bench.board.plan.named["slow"][0].id)
bench.actions.run(workers=1)
""")
    assert kernel.value("[root.id for root in bench.actions._started.plan.roots]") == ["total()"]


def test_why_names_a_waiting_fan_out_once(kernel):
    kernel.run(SETUP + HELD + FAN_OUT)
    said = kernel.run("%oryx why slow").shown()
    assert said.count("slow(n=each of numbers())") == 1 and "#2" not in said


def test_a_cells_box_leads_to_the_cell(lab):
    cells = ["%load_ext oryxnb", "import time; time.sleep(0.3); far = 1", *["\n" * 30] * 4, "%oryx cells"]
    notebook = lab.open(cells)
    notebook.run_all()
    bench = Bench(notebook.output(6))
    bench.root.locator("[data-task]").click()
    expect(notebook.cell(1)).not_to_be_in_viewport()
    bench.root.get_by_role("link", name="Go to cell").click()
    expect(notebook.cell(1)).to_be_in_viewport()
    expect(notebook.cell(1)).to_have_class(re.compile("jp-mod-active"))


def test_quick_tasks_stay_complete_when_a_cell_is_run_during_a_slow_one(lab):
    tasks = """
@oryxnb.task(ignore_files=["*go*"])
def part(n):
    if n == 8: hold("go")
    return n
@oryxnb.requires_each(part, n=range(9))
@oryxnb.task
def whole(part): return len(part)
"""
    notebook, bench = opened(lab, SETUP + HELD + tasks, "%oryx show whole")
    bench.button("Run").click()
    bench.shows(complete=8, running=1, pending=1)
    expect(notebook.add("table = %oryx status\nprint(sum(table.status == 'complete'))")).to_have_text("8")
    bench.select("part", "n=7")
    expect(bench.tab("Why")).to_contain_text("Nothing that it depends on has changed")  # which plans again
    bench.shows(complete=8, running=1, pending=1)
    notebook.add(tasks.replace("return n", "return -n"))
    expect(bench.root.locator("[data-task=part][data-status=complete]")).to_have_count(0)
    (lab.folder / "go").touch()


def test_the_footer_names_a_yielded_task_and_not_the_one_that_waits_for_it(lab):
    task = """
class Outer(oryxnb.tasks.TaskJson):
    def run(self): self.save((yield slow()).load())
"""
    notebook, bench = opened(lab, SETUP + HELD + task, "%oryx show Outer")
    notebook.add("%oryx run Outer", wait=False)
    expect(bench.root.get_by_role("status")).to_contain_text("0 of 2 · slow")
    (lab.folder / "go1").touch()
    bench.shows(complete=2)


def test_undo_asks_before_it_brings_older_results_back(lab):
    task = "@oryxnb.task\ndef now(): return time.time_ns()"
    notebook, bench = opened(lab, SETUP + task + "\nfirst = %oryx load now", "%oryx")
    bench.select("now")
    bench.button("Reset branch").click()
    bench.button("Reset 1 task").click()
    bench.shows(pending=1)
    bench.run(complete=1)
    for answer, is_first in (("Keep the newer", "False"), ("Use the older results", "True")):
        bench.button("Undo reset").click()
        expect(bench.notice).to_contain_text("1 task ran again after the reset")
        bench.button(answer).click()
        expect(bench.notice).to_be_empty()
        expect(notebook.add("value = %oryx load now\nprint(value == first)")).to_have_text(is_first)
    expect(notebook.add("%oryx run now --force\n%oryx undo")).to_contain_text("Older results are back in use")


def test_controls_keep_their_types_and_their_keys_in_a_narrow_window(lab):
    task = """
from typing import Literal
@oryxnb.task
def given(Total, code: str | None = None, size: Literal["small", "medium"] = "small", items=[1]):
    return [code, size, items]
"""
    notebook, bench = opened(lab, PROJECT + task, "%oryx show given", width=480)
    controls, box = bench.root.locator(".oryx-params"), bench.node("given")
    assert bench.node("Load").first.locator(".ob-lines text").first.bounding_box()["height"] >= 9
    for typed, passed in (("1.10", "code='1.10'"), ("", "code=None")):
        controls.get_by_label("code").fill(typed)
        controls.get_by_label("code").press("Enter")
        expect(box).to_have_attribute("aria-label", re.compile(passed))
    controls.get_by_label("items").fill("[1, 2")
    controls.get_by_label("items").press("Enter")
    expect(bench.notice).to_contain_text("items can't have that value")
    controls.get_by_label("size").press("m")
    expect(box).to_have_attribute("aria-label", re.compile("size='medium'"))
    assert [cell.cell_type for cell in notebook.save().cells] == ["code", "code"]


def test_the_log_has_what_threads_and_children_print(lab):
    task = """
import joblib, multiprocessing, os, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
@oryxnb.task(ignore_files=["*go"], max_age="forever")
def noisy():
    while not os.path.exists("go"): time.sleep(0.01)
    print("\\x1b[31mred\\x1b[0m", "10%\\r100%", sep="\\n")
    thread = threading.Thread(target=print, args=["thread"]); thread.start(); thread.join()
    with ThreadPoolExecutor() as pool: pool.submit(print, "pool").result()
    with multiprocessing.get_context("fork").Pool(2) as pool: pool.map(print, ["fork"])
    subprocess.run([sys.executable, "-c", "import sys; sys.exit('child')"])
    code = os.waitstatus_to_exitcode(os.system("echo shell && exit 3"))
    joblib.Parallel(2)([joblib.delayed(print)("joblib")])
    return code
"""
    notebook, bench = opened(lab, SETUP + task, "%oryx", "%oryx run --background\ntime.sleep(0.3)")
    bench.shows(running=1)
    other = notebook.add("open('go', 'w').close()\ncode = %oryx load noisy\nprint(code)")
    bench.shows(complete=1)
    bench.select("noisy")
    assert (
        bench.tab("Log").locator("pre").inner_text()
        == "red\n100%\nthread\npool\nfork\nchild\nshell\njoblib\n"
    )
    expect(other).to_have_text("3")


def test_a_report_draws_altair_and_plotly_offline(lab_browser, nb):
    nb("""
    import altair, pandas, plotly.graph_objects as go
    @task
    def bars(): return altair.Chart(pandas.DataFrame({"n": [1, 2]})).mark_bar().encode(x="n")
    @task
    def line(): return go.Figure(go.Scatter(y=[1, 3]), {"title": "</script><script>document.title = 1"})
    flow = Workflow([bars, line])
    flow.run()
    """)
    page = lab_browser.new_page(offline=True)
    page.goto(nb("flow.export('report.html')").absolute().as_uri())
    expect(page.locator(".scatterlayer .point")).to_have_count(2)
    assert page.get_by_alt_text("A figure").evaluate("image => image.naturalWidth") > 100
    assert page.title() == "bars, line"
    page.context.close()


def test_a_chosen_parameter_outlasts_a_slip_in_the_wiring(lab):
    first = "@oryxnb.task\ndef first(city='Oslo'): return city\n"
    last = "@oryxnb.task\ndef last(first): return 1 / 0\n"
    notebook, bench = opened(lab, SETUP + first + last, "%oryx show last")
    city = bench.root.get_by_label("city", exact=True)
    city.fill("Rome")
    city.press("Enter")
    bench.run(complete=1, failed=1)
    notebook.add(last.replace("(first)", "(frist)"))
    expect(bench.notice).to_contain_text("frist")
    notebook.add(last.replace("1 / 0", "first"))
    expect(bench.node("last")).not_to_have_attribute("data-status", "failed")
    expect(bench.node("last")).not_to_contain_text(" ms")
    expect(bench.node("first")).to_have_attribute("data-status", "complete")
    expect(city).to_have_value("Rome")


def test_a_task_gets_the_number_in_its_box_or_does_not_run(lab):
    task = """
@oryxnb.task
def given(seed: int = 1, rate=1.5, floor=100, strict: bool = None):
    ran.append((seed, rate, floor, strict))
    return 0
"""
    notebook, bench = opened(lab, SETUP + task, "%oryx show given")

    def type_in(name, text):
        box = bench.root.get_by_label(name, exact=True)
        box.clear()
        box.press_sequentially(text)
        expect(box).to_have_value(text)

    expect(bench.root.get_by_label("strict", exact=True)).to_have_value("None")
    type_in("seed", "3.5")
    bench.button("Run").click(force=True)  # with no Enter, the click is what sends the value
    for name, text in ("rate", "2"), ("floor", "99.5"):
        type_in(name, text)
    expect(bench.node("given")).to_have_attribute("aria-label", re.compile("rate=2.0"))
    expect(bench.notice).to_contain_text("seed can't have that value: it takes a whole number")
    expect(bench.button("Run")).to_be_disabled()
    type_in("seed", "9007199254740993")
    bench.page.keyboard.press("Enter")
    bench.run(complete=1)
    expect(notebook.add("print(ran)")).to_have_text("[(9007199254740993, 2.0, 99.5, None)]")


def test_a_mended_failure_does_not_come_back(lab):
    task = "@oryxnb.task\ndef share(): print('printed'); return 10 / {}\n"
    notebook, bench = opened(lab, SETUP + task.format(2), "%oryx")
    bench.run(complete=1)
    notebook.add(task.format(0))
    bench.run(failed=1)
    bench.select("share")
    expect(bench.tab("Log")).to_contain_text("ZeroDivisionError")
    for divisor, status in (2, "complete"), (5, "stale"):
        notebook.add(task.format(divisor))
        bench.shows(**{status: 1})
        expect(bench.tab("Data")).to_contain_text("5.0")
        expect(bench.tab("Log")).to_contain_text("printed")
        expect(bench.inspector).not_to_contain_text("ZeroDivisionError")


def test_a_plot_stays_with_the_run_that_made_it(lab):
    task = "from IPython.display import HTML\n@oryxnb.task\ndef draws(): display(HTML('<i>{}</i>')); return 1"
    notebook, bench = opened(lab, SETUP + task.format("older"), "%oryx")
    bench.run(complete=1)
    bench.select("draws")
    bench.tab("Log")
    expect(bench.root.locator(".oryx-rich")).to_have_text("older")
    notebook.add(task.format("newer") + "\n%oryx run draws")
    expect(bench.root.locator(".oryx-rich")).to_have_text("")


def test_a_click_counts_though_it_is_what_enters_a_typed_parameter(lab):
    tasks = """
@oryxnb.task
def part(city, n: int = 1): return n
@oryxnb.requires_each(part, city=["Oslo", "Rome"])
@oryxnb.task
def whole(part, n: int = 1): return n
"""
    _, bench = opened(lab, SETUP + tasks, "%oryx show whole")
    number, heading = bench.root.get_by_label("n", exact=True), bench.inspector.locator(".ob-heading")
    for n, city, held in [(2, "Rome", 0), (3, "Oslo", 400)]:
        number.fill(str(n))
        bench.node("part", city).click(delay=held)
        expect(heading).to_contain_text(re.compile(f"{city}.*n.*{n}", re.S))
    number.fill("4")
    (why := bench.root.get_by_role("tab", name="Why")).click(delay=400)
    expect(why).to_have_attribute("aria-selected", "true")
    assert not lab.script_errors


def test_nothing_is_complete_while_the_graph_cant_be_checked(lab):
    helper = lab.folder / "helper.py"
    helper.write_text("def f(): return 2")
    notebook, bench = opened(
        lab, SETUP + "\nimport helper\n@oryxnb.task\ndef two(): return helper.f()", "%oryx"
    )
    bench.run(complete=1)
    helper.write_text("def f(): return 2 *")
    bench.shows(waiting=1)
    bench.select("two")
    expect(bench.tab("Why")).to_contain_text("can't be checked until the error is mended")
    expect(bench.notice.locator(".ob-problem")).to_have_count(1)
    assert saved_text(notebook, 1).endswith("1 waiting")
    helper.write_text("def f(): return 2\n")
    bench.shows(complete=1)
    expect(bench.notice).to_have_text("")


def test_a_workbench_shows_the_newest_workflow_of_the_cell_that_made_it(lab):
    made = "@oryxnb.task\ndef same(k=0): return k\nflow = oryxnb.Workflow(same, {'k': 1})"
    notebook = lab.open([SETUP, made, "flow"])
    notebook.run_all()
    bench = Bench(notebook.output(2))
    bench.run(complete=1)
    notebook.run(1, made.replace("1})", "3})"))
    bench.shows(pending=1)
    bench.run(complete=1)
    expect(notebook.add("flow.outputLoad()")).to_contain_text("3")
    notebook.add("flow = oryxnb.Workflow(same, {'k': 7})")
    bench.select("same")
    expect(bench.inspector).to_contain_text("k=3")


def test_what_requires_read_is_watched(lab):
    (lab.folder / "inbox").mkdir()
    (lab.folder / "inbox/a.txt").write_text("1")
    (lab.folder / "more.txt").write_text("")
    source = """
import glob, os, pandas as pd, pyarrow.parquet as pq
from oryxnb.operators import list_files
pd.DataFrame({"file": ["inbox/a.txt"]}).to_parquet("listed.parquet")
def files(self):
    listed = pq.read_table("listed.parquet")["file"].to_pylist()
    return sorted({*list_files("inbox"), *glob.glob("*.num"), *open("more.txt").read().split(), *listed})
@oryxnb.task
def one(file): return file
@oryxnb.requires_each(one, file=files)
@oryxnb.task
def total(one): return len(one)
"""
    notebook, bench = opened(lab, SETUP + source, "oryxnb.Workflow(total)")
    bench.run(complete=2)
    changes = [
        lambda: (lab.folder / "inbox/b.txt").write_text("2"),
        lambda: (lab.folder / "c.num").write_text("3"),
        lambda: (lab.folder / "more.txt").write_text("d"),
        lambda: pd.DataFrame({"file": ["e"]}).to_parquet(lab.folder / "listed.parquet"),
    ]
    for complete, change in enumerate(changes, 1):
        change()
        bench.shows(complete=complete, waiting=1, pending=1)
        assert "1 pending" in saved_text(notebook, 1)
        bench.run(complete=complete + 2)

    (lab.folder / "more.txt").unlink()
    expect(bench.notice).to_contain_text("more.txt")
    (lab.folder / "more.txt").write_text("d")
    bench.shows(complete=6)


def test_the_footer_names_a_branch_and_a_log_shows_a_plot_without_its_repr(lab):
    plot = (
        "%%oryx task chart\nimport matplotlib.pyplot as plt\nprint('drawn')\nplt.plot([1, 2])\nplt.show()\n1"
    )
    notebook = lab.open([SETUP + HELD, plot, "%oryx show"])
    notebook.run_all()
    bench = Bench(notebook.output(2))
    bench.select("chart")
    expect(bench.root).to_contain_text("1 task to run in this branch")
    bench.run(complete=1, pending=2)
    expect(bench.tab("Log")).to_contain_text("drawn")
    expect(bench.root.locator(".oryx-rich img")).to_have_count(1)
    expect(bench.root).not_to_contain_text("<Figure")
    notebook.add("%oryx load chart")
    expect(notebook.output(3).locator("img")).to_have_count(1)
    expect(notebook.output(3)).not_to_contain_text("<Figure")
