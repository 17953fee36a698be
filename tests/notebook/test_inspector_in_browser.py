"""The panel under the graph, in real JupyterLab."""

import re

from playwright.sync_api import expect
from workbench import EDITED_FEATURES, PROJECT, SETUP, Bench


def test_why_code_and_history(lab):
    notebook = lab.open([PROJECT + "flow.run();", "flow", EDITED_FEATURES])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.select("Features", "EWR")
    expect(bench.inspector).to_contain_text("earlier output")
    why = bench.tab("Why")
    expect(why).to_contain_text("Features.run() was edited")
    expect(why.locator(".ob-added")).to_contain_text("triple")
    expect(bench.tab("Code")).to_contain_text(EDITED_FEATURES)

    bench.button("Only this").click()
    bench.shows(complete=4, stale=2, waiting=1)
    history = bench.tab("History")
    for text in ("from version 1 to 2", "Rows: 25 → 25", "Columns added: triple", "Columns removed: double"):
        expect(history).to_contain_text(text)
    expect(history.locator("tr", has_text="mean").locator(".ob-number")).to_have_text(["12", "13"])
    bench.button("from").first.click()
    expect(history).to_contain_text("from version 2 to 2")
    bench.button("to").last.click()
    expect(history).to_contain_text("Columns added: double")
    bench.run(complete=7)


def test_each_kind_of_output_is_shown_in_its_own_way(lab):
    tasks = """
import numpy as np, matplotlib.pyplot as plt
from IPython.display import HTML
@oryxnb.task
def large(): return pd.DataFrame({"n": np.arange(1_500_000), "noise": np.random.rand(1_500_000)})
@oryxnb.task(persists=["wide", "mixed"])
def several():
    return pd.DataFrame(np.eye(50)).add_prefix("c"), pd.DataFrame({"m": [2, "b", None, [1], "a"]})
@oryxnb.task
def chart():
    figure, axes = plt.subplots()
    axes.plot([1, 2])
    return figure
@oryxnb.task
def rich(): return HTML("<mark>own display</mark>")
class Notes(oryxnb.tasks.TaskMarkdown):
    def run(self): self.save("# Findings\\n\\nAll **good**.")
"""
    notebook = lab.open([SETUP + tasks, "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=5)
    first_cell = bench.inspector.locator(".ob-rows tbody td").first

    bench.select("large")
    expect(bench.inspector).to_contain_text("Rows 1–10 of 1,500,000")
    bench.button("Next").click()
    expect(first_cell).to_have_text("10")
    for order, first in (("ascending", "0"), ("descending", "1499999")):
        bench.inspector.locator(".ob-rows th button").first.click()
        expect(bench.inspector.locator(f"[aria-sort={order}]")).to_have_text("n")
        expect(first_cell).to_have_text(first)
    assert len(bench.inspector.inner_html()) < 50_000

    bench.select("several")
    bench.button("Next").last.click()
    expect(bench.inspector).to_contain_text("Columns 41–50 of 50")
    bench.button("mixed").click()
    bench.button("m").click()
    expect(bench.inspector.locator(".ob-rows tbody td")).to_have_text(["2", "[1]", "a", "b", "–"])

    bench.select("chart")
    expect(bench.inspector.locator("img")).to_have_attribute("src", re.compile("^data:image/png"))
    expect(notebook.add("print(plt.get_fignums())")).to_have_text("[]")
    bench.select("Notes")
    expect(bench.inspector.get_by_role("heading", name="Findings")).to_be_visible()
    bench.select("rich")
    expect(bench.root.locator("mark")).to_have_text("own display")


def test_a_gap_lines_up_with_its_numbers_and_an_empty_table_says_so(lab):
    tasks = """
@oryxnb.task
def gappy(): return pd.DataFrame({"n": [1.5, None]})
@oryxnb.task
def empty(gappy): return gappy[:0]
"""
    notebook = lab.open([SETUP + tasks, "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=2)
    bench.select("gappy")
    expect(bench.inspector.locator(".ob-rows tbody td").last).to_have_css("text-align", "right")
    bench.select("empty")
    expect(bench.inspector).to_contain_text("No rows")


def test_records_that_were_set_aside_are_shown_above_the_output(lab):
    task = """
BAD = {"n": "<b>two</b>", "login": {"password": "hunter" * 2}, "note": "word " * 100 + "the end"}
import json, pathlib
pathlib.Path("in.jsonl").write_text('{"n": 1}\\n' + json.dumps(BAD))
class Checked(oryxnb.FlowTask):
    source, on_error = "in.jsonl", "set_aside"
    flow = oryxnb.ValidatorOperator([{"name": "n", "type": "numeric"}]) >> oryxnb.EndOperator()
"""
    notebook = lab.open([SETUP + task + "flow = oryxnb.Workflow(Checked, env='prod')", "flow"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=1)
    bench.select("Checked")
    bench.inspector.get_by_text("1 record set aside").click()
    expect(bench.inspector.get_by_text("'n' is '<b>two</b>', but must be a number")).to_be_visible()
    expect(bench.inspector.locator(".ob-record")).to_contain_text("the end")
    expect(bench.inspector.locator(".ob-set-aside td").nth(1)).to_have_text("2")  # its line
    assert "hunterhunter" not in bench.root.inner_html()
    hint = bench.inspector.locator(".ob-set-aside code").inner_text()
    expect(notebook.add(f"print(len({hint}))")).to_have_text("1")


def test_a_kernel_only_result_says_so_everywhere(lab):
    tasks = """
seen = {}
@oryxnb.task
def fit(): seen["n"] = len(seen); return 1
@oryxnb.task
def plain(fit): return 2
"""
    notebook = lab.open([SETUP + tasks, "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=2)
    expect(bench.node("fit").locator(".ob-kernel-only")).to_be_visible()
    expect(bench.node("plain").locator(".ob-kernel-only")).to_have_count(0)
    sentence = re.compile(r"kernel-only since \d\d:\d\d: it changes the global seen.*return the value")
    expect(bench.node("fit").locator("title")).to_contain_text(sentence)
    bench.select("fit")
    bench.button("kernel-only").click()
    expect(bench.inspector.locator(".ob-limit")).to_contain_text(sentence)
    expect(notebook.add("%oryx why fit")).to_contain_text(sentence)
    expect(notebook.add("%oryx dag").get_by_text("kernel-only")).to_have_attribute("title", sentence)
    notebook.add("%oryx dag --save report.html")
    assert sentence.search((notebook.folder / "report.html").read_text(encoding="utf-8"))


def test_a_fan_out_over_data_and_its_experiments(lab):
    tasks = """
@oryxnb.task
def depths(): return [1, 4, 2]
@oryxnb.task
def score(depth): return {"auc": 0.5 + depth / 10, "loss": 1 / depth}
@oryxnb.requires_each(score, depth=depths)
@oryxnb.task
def best(score): return score.auc.max()
"""
    notebook = lab.open([SETUP + tasks, "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.shows(waiting=1, pending=2)
    expect(bench.node("score")).to_contain_text("for each of depths")
    bench.run(complete=5)
    bench.select("score", "depth=4")
    panel = bench.tab("Experiments")
    depths = panel.locator("tbody td:first-child")
    expect(depths).to_have_text(["2", "4", "1"])
    expect(panel.locator("circle")).to_have_count(3)
    panel.get_by_role("button", name="loss").click()
    expect(depths).to_have_text(["1", "2", "4"])
    expect(panel.locator("figcaption b")).to_have_text("loss")
    panel.get_by_role("button", name="loss").click()
    expect(depths).to_have_text(["4", "2", "1"])


def test_a_values_stray_spaces_are_shown(lab):
    task = "@oryxnb.task\ndef names(): return pd.DataFrame({'name': ['  New  York']})\n%oryx run names"
    notebook = lab.open([SETUP + task, "%oryx show names"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.select("names")
    assert bench.inspector.locator(".ob-rows td").inner_text() == "  New  York"


def test_a_value_that_displays_itself_is_drawn(lab):
    task = (
        "import plotly.graph_objects as go\n@oryxnb.task\ndef chart(): return go.Figure(go.Bar(y=[1, 2]))\n"
    )
    notebook = lab.open([SETUP + task + "flow = oryxnb.Workflow(chart); flow.run();", "flow"], height=1400)
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.select("chart")
    expect(bench.root.locator(".barlayer .point")).to_have_count(2)
    expect(bench.inspector).not_to_contain_text("Figure(")


def test_the_log_shows_a_display_once_and_a_bar_as_it_ended(lab):
    task = """import ipywidgets
@oryxnb.task
def shows():
    display(pd.DataFrame({"just_once": [1]}))
    display(bar := ipywidgets.Label("0/5"))
    bar.value = "5/5"
    return 1
"""
    notebook = lab.open([SETUP + task, "%oryx show shows"], height=1400)
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=1)
    bench.select("shows")
    bench.tab("Log")
    expect(bench.root.locator(".oryx-rich")).to_contain_text("5/5")
    text = bench.root.inner_text()
    assert text.count("just_once") == 1 and "0/5" not in text


def test_a_half_typed_date_is_not_lost(lab):
    task = (
        "import datetime as dt\n@oryxnb.task\ndef on(day: dt.date = dt.date(2024, 3, 15)): return str(day)\n"
    )
    notebook = lab.open([SETUP + task, "%oryx show on"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=1)
    day = bench.root.locator("[type=date]")
    day.press("Backspace")
    bench.select("on")
    expect(day).to_have_value("2024-03-15")
    expect(bench.button("Run")).to_be_enabled()
    day.press("Backspace")
    day.press_sequentially("04")
    expect(day).to_have_value("2024-04-15")
    bench.shows(pending=1)


def test_a_graph_that_is_too_wide_opens_with_every_row_in_view(lab):
    tasks = ["def t0(): return 0", *(f"def t{n + 1}(t{n}): return 0" for n in range(9))]
    tasks += [f"def a_wide_row_of_tasks_{n}(t9): return 0" for n in range(12)]
    code = "".join(f"@oryxnb.task\n{each}\n" for each in tasks)
    notebook = lab.open([SETUP + code + "%oryx on", "%oryx cells"], height=2000)
    notebook.run_all()
    bench = Bench(notebook.output(1))
    expect(bench.node("t9")).to_be_visible()
    view = bench.canvas.bounding_box()
    boxes = bench.root.locator(".ob-box").evaluate_all(
        "all => all.map(x => x.getBoundingClientRect().bottom)"
    )
    assert max(boxes) <= view["y"] + view["height"] <= bench.button("Fit").bounding_box()["y"]
