"""Wherever the notebook goes: other front ends, no kernel, exports."""

import re
from xml.etree import ElementTree

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect
from workbench import PROJECT, SETUP, Bench

MARKUP = "<img src=x onerror=window.ran=1>"
AWKWARD = f"""
MARKUP = {MARKUP!r}
class Echo(oryxnb.tasks.TaskPqPandas):
    text = oryxnb.Parameter()
    def run(self):
        print(MARKUP)
        self.save(pd.DataFrame({{MARKUP: [MARKUP]}}))
@oryxnb.requires_each(Echo, text=[MARKUP, "\\"'\\\\N&amp;\\x00]]>"])
class Notes(oryxnb.tasks.TaskMarkdown):
    def run(self): self.save(MARKUP)
def fall(self): raise ValueError(MARKUP)
Odd = type("<b>Odd</b>", (oryxnb.tasks.TaskJson,), {{"run": fall}})
"""


def picture_of(page):
    return page.get_by_role("img", name="Task graph")


def test_the_picture_that_is_saved_names_the_parameters_chosen_in_the_controls(lab):
    notebook = lab.open([PROJECT, "flow"])
    notebook.run_all()
    box = Bench(notebook.output(1)).root.get_by_label("floor", exact=True)
    own = box.input_value()
    box.fill("9")
    box.press("Enter")
    expect(notebook.page.locator(".oryx-still")).to_contain_text("With floor=9.")
    box.fill(own)
    box.press("Enter")
    expect(notebook.page.locator(".oryx-still")).not_to_contain_text("With floor")


def test_the_graph_says_which_tasks_it_lacks_and_names_the_rest_briefly(lab):
    tasks = (
        "@oryxnb.task\ndef strikes(path='birds.csv'): return 1\n"
        "@oryxnb.task\ndef pivot(strikes): return 2\n"
        "@oryxnb.task\ndef states(strike): return 3"
    )
    notebook = lab.open([f"%load_ext oryxnb\nimport oryxnb\n{tasks}", "%oryx"])
    notebook.run_all()
    root = Bench(notebook.output(1)).root
    expect(root).to_contain_text("Not shown: states needs the parameter 'strike'. If states should read")
    expect(root.locator('[title^="Runs strikes"]').first).not_to_have_attribute(
        "title", re.compile("strikes\\(")
    )


def test_a_saved_notebook_keeps_its_last_picture(lab):
    notebook = lab.open([PROJECT, "flow"])
    notebook.run_all()
    Bench(notebook.output(1)).run(complete=7)
    picture = notebook.page.locator(".oryx-still img")
    expect(picture).to_be_hidden()
    expect(notebook.page.locator(".oryx-still")).to_contain_text("7 complete")
    saved = notebook.save()

    notebook.page.reload()  # the kernel lives on, and so does the widget
    notebook.wait_until_idle()
    Bench(notebook.output(1)).select("Total")
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(notebook.output(1).get_by_text("The kernel has restarted")).to_be_visible()
    lab.close()

    saved.metadata.title = "a copy, which nobody has signed"
    nbformat.write(saved, lab.folder / "untrusted.ipynb")
    for name in ("test.ipynb", "untrusted.ipynb"):
        output = lab.reopen(name).output(1)
        expect(picture_of(output)).to_be_visible()
        assert picture_of(output).evaluate("image => image.naturalWidth") > 300
        expect(output).to_contain_text("7 complete")
        expect(output.get_by_text("model not found")).to_be_hidden()

    page = output.page
    page.set_content(HTMLExporter().from_notebook_node(saved)[0])
    expect(picture_of(page)).to_be_visible()


BETWEEN = """
import time
def slowly(message):
    if "oryx-still" in message["content"].get("data", {}).get("text/html", "") and not shown:
        shown.append(True)
        get_ipython().kernel.session.send(get_ipython().kernel.iopub_socket, message)
        time.sleep(0.3)  # long enough for a sign of waiting
        print("between", flush=True)
        return None
    return message
shown = []
get_ipython().display_pub.register_hook(slowly)
class Strict(oryxnb.FlowTask):
    source, on_error = [{"n": 1}, {"n": 0}], "set_aside"
    def flow(self): return oryxnb.operator(lambda r: {"n": 1 / r["n"]}) >> oryxnb.EndOperator()
"""


def test_a_reopened_picture_hides_its_dead_widget_whatever_lies_between_and_suits_a_dark_page(lab):
    notebook = lab.open([SETUP + BETWEEN, "oryxnb.Workflow(Strict)"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=1)
    expect(bench.node("Strict")).to_contain_text("1 row · 1 set aside")
    expect(bench.root.locator(".oryx-bench")).to_contain_text("1 record set aside")
    expect(notebook.page.locator(".oryx-still")).to_contain_text("1 record set aside")
    picture, between, widget = notebook.save().cells[1].outputs[-3:]
    assert "oryx-still" in picture.data["text/html"] and between.text == "between\n"
    assert "application/vnd.jupyter.widget-view+json" in widget.data
    lab.close()

    notebook = lab.reopen()
    output = notebook.output(1)
    expect(output.get_by_text("model not found")).to_be_attached()
    expect(output.get_by_text("model not found")).to_be_hidden()
    expect(output.get_by_text("between")).to_be_visible()
    expect(picture_of(output)).to_have_css("filter", "none")
    notebook.set_theme("Dark")
    expect(picture_of(output)).to_have_css("filter", re.compile("invert"))


def test_a_notebook_executed_by_nbconvert_shows_its_last_picture_offline(lab_browser):
    cells = [nbformat.v4.new_code_cell(source) for source in (PROJECT, "flow", "flow.run()")]
    executed = NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel_name="python3").execute()
    page = lab_browser.new_page(offline=True)
    page.set_content(HTMLExporter().from_notebook_node(executed)[0])
    expect(picture_of(page)).to_be_visible()
    expect(page.locator(".oryx-still")).to_contain_text("7 complete")
    page.context.close()


@pytest.mark.parametrize(("app", "theme", "width"), [("notebooks", "Light", 1100), ("lab", "Dark", 520)])
def test_notebook_7_and_a_dark_narrow_window(lab, app, theme, width):
    notebook = lab.open([PROJECT, "flow"], app=app, width=width)
    notebook.run_all()
    if theme == "Dark":
        notebook.set_theme(theme)
    bench = Bench(notebook.output(1))
    bench.run(complete=7)
    bench.select("Total")
    expect(bench.inspector).to_contain_text("75 rows")
    frame = bench.root.locator(".oryx-frame")
    assert frame.evaluate("frame => frame.scrollWidth <= frame.clientWidth")
    card, title = (
        sum(
            bench.node("Total")
            .locator(part)
            .evaluate("x => getComputedStyle(x).fill.match(/\\d+/g).slice(0, 3).map(Number)")
        )
        for part in (".ob-card", ".ob-title")
    )
    assert title - card > 500 if theme == "Dark" else card - title > 500
    assert lab.outside_requests == []


def test_text_stays_text_in_the_widget_and_its_exports(lab, tmp_path):
    notebook = lab.open([SETUP + AWKWARD, "%oryx"])
    notebook.run_all()
    bench, page = Bench(notebook.output(1)), notebook.page
    bench.run(complete=3, failed=1)
    for task, text, tabs in (
        ("Echo", "<img", ("Log", "Data")),
        ("Notes", None, ()),
        ("<b>Odd</b>", None, ()),
    ):
        bench.select(task, text)
        for panel in map(bench.tab, tabs or ["Data"]):
            expect(panel).to_contain_text(MARKUP)
    bench.button("Reset branch").click()
    expect(bench.notice).to_contain_text("<b>Odd</b>")
    bench.search.fill("echo")
    expect(bench.root.locator(".ob-found")).to_contain_text(MARKUP)
    notebook.add("%oryx status")
    notebook.add("%oryx why")
    assert page.locator("img[src=x]").count() == 0

    files = {}
    for kind in ("SVG", "DOT", "Mermaid", "HTML report"):
        bench.root.get_by_text("Export", exact=True).click()
        with page.expect_download() as download:
            bench.button(kind).click()
        files[kind] = download.value.path().read_text(encoding="utf-8")
    assert "<b>Odd</b>" in "".join(ElementTree.fromstring(files["SVG"]).itertext())
    assert files["DOT"].startswith("digraph")
    diagram = nbformat.v4.new_markdown_cell(f"```mermaid\n{files['Mermaid']}```")
    nbformat.write(nbformat.v4.new_notebook(cells=[diagram]), tmp_path / "mermaid.ipynb")
    drawn = (
        lab.open(tmp_path / "mermaid.ipynb", "mermaid.ipynb").page.locator(".jp-RenderedMermaid img").first
    )
    source = drawn.evaluate("async image => (await fetch(image.src)).text()")
    assert "<b>Odd</b>" in "".join(ElementTree.fromstring(source).itertext())

    assert page.evaluate("window.ran") is None
    page.goto("about:blank")
    page.set_content(files["HTML report"])
    expect(page.locator(".oryx-summary")).to_have_count(2)
    assert page.locator("img[src=x], script").count() == 0
    assert lab.outside_requests == []
