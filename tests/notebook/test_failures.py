"""What someone sees when a task fails, and how they get into it."""

from playwright.sync_api import expect
from workbench import SETUP, Bench

GRID = (
    SETUP
    + """
@oryxnb.task
def part(size):
    return pd.DataFrame({"a": ["x" if size > 1 else "1"]}).astype(int)

@oryxnb.requires_each(part, size=[1, 2, 3])
@oryxnb.task
def whole(part):
    return part

flow = oryxnb.Workflow(whole)
"""
)


def test_a_library_s_inner_calls_do_not_bury_the_error(kernel):
    error = kernel.run(GRID + "flow.run()", fails=True).error
    assert "in part" in error and "invalid literal" in error
    assert error.count("site-packages") == 1


def test_the_inspector_names_the_cell_and_shows_all_of_a_long_message(lab):
    notebook = lab.open([SETUP + "@oryxnb.task\ndef wordy(): raise ValueError('because ' * 60)", "%oryx"])
    notebook.run_all()
    bench = Bench(notebook.output(1))
    bench.run(failed=1)
    bench.select("wordy")
    error = bench.inspector.locator(".ob-error")
    expect(error).to_contain_text("Cell In[1]")
    assert error.evaluate("box => box.scrollWidth <= box.clientWidth")
    in_a_cell = notebook.add("oryxnb.Workflow(wordy).run(abort=False)").locator(".ob-error")
    expect(in_a_cell).to_have_css("word-break", "normal")


def test_tasks_that_fail_alike_share_one_traceback(kernel):
    shown = kernel.run(GRID + "flow.run(abort=False)").shown("text/html")
    assert "part(size=2)" in shown and "part(size=3)" in shown
    assert shown.count("Traceback") == 1


def test_a_name_that_debug_took_says_how_to_get_it_back(kernel):
    kernel.run(GRID.replace("[1, 2, 3]", "[1]") + "%oryx debug whole")
    assert "run the task's cell again" in kernel.run("flow.outputLoad(part)", fails=True).error


def test_debug_finds_the_one_that_failed(kernel):
    assert "fits 3 tasks: part(size=1)" in kernel.run(GRID + "%oryx debug part", fails=True).error
    kernel.run("flow.run(abort=False)")
    assert "part(size=2), which failed" in kernel.run("%oryx debug part").text
    assert kernel.value("size") == 2
