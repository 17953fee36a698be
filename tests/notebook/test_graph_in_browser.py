"""Looking at the graph, in real JupyterLab."""

import re

from playwright.sync_api import expect
from workbench import EDITED_FEATURES, FEATURES, PROJECT, SETUP, Bench, fan_out


def view(bench):
    """The picture's offset and scale."""
    style = bench.root.locator(".ob-stage").get_attribute("style")
    return [float(number) for number in re.findall(r"-?[\d.]+", style)]


def test_pan_zoom_fit_highlight_search_and_keys(lab):
    notebook = lab.open([PROJECT, "%oryx show Total"])
    notebook.run_all()
    bench, page = Bench(notebook.output(1)), notebook.page
    bench.shows(pending=7)
    x, y, scale = fitted = view(bench)

    bench.canvas.hover(position={"x": 20, "y": 20})
    corner = bench.canvas.bounding_box()
    page.mouse.down()
    page.mouse.move(corner["x"] + 80, corner["y"] + 50, steps=3)
    page.mouse.up()
    assert [round(each) for each in view(bench)[:2]] == [round(x + 60), round(y + 30)]
    bench.button("Zoom in").click()
    assert view(bench)[2] == scale * 1.25
    bench.canvas.dispatch_event("wheel", {"deltaY": 100, "ctrlKey": True})
    assert view(bench)[2] < scale * 1.25
    bench.button("Fit").click()
    assert view(bench) == fitted

    bench.select("Features", "JFK")
    expect(bench.root.locator(".ob-upstream")).to_have_attribute("aria-label", "Load(origin='JFK'): pending")
    expect(bench.root.locator(".ob-downstream")).to_have_attribute("data-task", "Total")
    expect(bench.root.locator(".ob-box.ob-dim")).to_have_count(4)

    heading = bench.inspector.locator(".ob-heading")
    page.keyboard.press("ArrowLeft")
    expect(heading).to_contain_text(re.compile(r"Load\s+origin=JFK"))
    page.keyboard.press("ArrowDown")
    expect(heading).to_contain_text("origin=LGA")
    page.keyboard.press("r")
    bench.shows(complete=7)
    page.keyboard.press("Escape")
    expect(heading).to_have_count(0)

    page.keyboard.press("/")
    page.keyboard.type("feat origin=ewr")
    expect(bench.root.locator(".ob-found button")).to_have_count(1)
    expect(bench.root.locator(".ob-box.ob-dim")).to_have_count(6)
    page.keyboard.press("Enter")
    expect(heading).to_contain_text(re.compile(r"Features\s+origin=EWR"))
    expect(page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(2)  # the notebook took none of the keys


def test_a_fan_out_folds_and_opens_on_its_failures(lab):
    notebook = lab.open([SETUP + fan_out(500, fails=(7, 250, 499)), "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(complete=497, failed=3, pending=1)
    fold = bench.node("Part")
    expect(fold).to_have_attribute("aria-label", "Part × 500: 497 complete, 3 failed")
    expect(fold.locator(".ob-share")).to_have_count(2)

    fold.click()
    expect(bench.root.locator("[data-task=Part][data-status=failed]")).to_have_count(3)
    expect(bench.node("Part", "Part × 492")).to_have_attribute("data-status", "complete")
    bench.button("Next").click()
    expect(bench.inspector).to_contain_text("Tasks 9–16 of 500")
    bench.button("Fold").click()
    expect(fold).to_have_count(1)

    bench.button("3 failed").click()
    bench.root.locator(".ob-found button", has_text="number=250").click()
    expect(bench.node("Part", "number=250")).to_be_in_viewport()
    expect(bench.inspector).to_contain_text("AssertionError")


def test_widgets_follow_edits_and_agree_and_a_closed_one_rests(lab):
    counted = """
plans = []
class Watched(oryxnb.tasks.TaskJson):
    def requires(self):
        plans.append(1)
        return []
    def run(self): self.save(1)
"""
    multi = "oryxnb.WorkflowMulti(Total, {'floor': [0, 5]})"
    notebook = lab.open([PROJECT + counted, "flow", multi, "%oryx show Watched", FEATURES])
    notebook.run_all()
    single, both = Bench(notebook.output(1)), Bench(notebook.output(2))
    single.run(complete=7)
    both.shows(complete=7, pending=1)
    expect(both.node("Total", "floor=5")).to_have_attribute("data-status", "pending")

    notebook.run(4, EDITED_FEATURES)
    single.shows(complete=3, stale=3, waiting=1)
    both.shows(complete=3, stale=3, waiting=1, pending=1)
    notebook.run(4, FEATURES)
    single.shows(complete=7)

    notebook.run(4, "class Features(Load):\n    def requires(self): return Lod()")
    expect(single.notice).to_contain_text("NameError")
    notebook.run(4, FEATURES)
    expect(single.notice).to_be_empty()

    notebook.cell(3).locator(".jp-InputPrompt").click()
    notebook.command("notebook:clear-cell-output")
    single.select("Total")  # by now the kernel has heard
    notebook.add("plans.clear()")
    expect(notebook.add("print(len(plans))")).to_have_text("0")


def test_a_large_frame_changed_in_place_turns_its_task_stale(lab):
    task = """
big = pd.DataFrame({"x": range(3_000_000)})
@oryxnb.task
def total(): return int(big.x.sum())
"""
    notebook = lab.open([SETUP, "%oryx", task])
    notebook.run(0)
    bench = Bench(notebook.run(1))
    expect(bench.notice).to_contain_text("no tasks yet")
    notebook.run(2)
    bench.run(complete=1)
    notebook.add("big.iloc[1_234_567, 0] = -1")
    bench.shows(stale=1)


def test_the_tallest_unfolded_grid_is_in_view_whole(lab):
    notebook = lab.open([SETUP + fan_out(12), "%oryx show Whole"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.shows(pending=13)
    canvas = bench.canvas.bounding_box()
    for node in bench.node("Part").all():
        box = node.bounding_box()
        assert box["y"] + box["height"] <= canvas["y"] + canvas["height"]
