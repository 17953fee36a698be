"""Cells in real JupyterLab."""

import os

from playwright.sync_api import expect
from workbench import Bench

CELLS = [
    "%load_ext oryxnb\n%oryx on",
    "import time\nimport pandas as pd\nimport matplotlib.pyplot as plt\nimport oryxnb",
    "FLOOR = 1",
    "# Load the sales\ntime.sleep(0.5)\nsales = pd.DataFrame({'shop': list('abab'), 'amount': [1, 2, 3, 4]})",
    "big = sales[sales.amount > FLOOR]\nprint(len(big), 'rows')",
    "# Plot <b>them</b>\ntime.sleep(0.5)\nbig.amount.plot(figsize=(4, 1));",
    "@oryxnb.task\ndef total(): return int(big.amount.sum())",
    "%oryx",
]


def test_a_long_notebook_stays_folded_when_most_of_it_is_out_of_date(lab):
    steps = [f"v{n + 1} = v{n} + v0" + "\ntime.sleep(0.15)" * (n % 15 == 7) for n in range(148)]
    notebook = lab.open(
        ["%load_ext oryxnb\nimport time", "N = 1", "%oryx cells", "v0 = N", *steps], height=1700
    )
    notebook.run_all()
    notebook.run(1)
    bench = Bench(notebook.output(2))
    bench.shows(complete=10)
    expect(bench.canvas.locator(".ob-edge-label")).to_have_count(9)
    notebook.run(1, "N = 2")
    bench.shows(stale=1, waiting=148)
    expect(bench.canvas.locator(".ob-box")).to_have_count(11)
    expect(bench.root).to_contain_text("138 of these and 2 minor cells not shown")
    expect(bench.root).to_contain_text("149 cells to run")


def test_a_notebook_of_loops_opens_whole_and_keeps_its_boxes_after_run(lab):
    first = "train = pd.DataFrame({'a': [1, 2]}); test = train.copy(); combine = [train, test]"
    loops = [f"for d in combine:\n    d['c{n}'] = d.a * {n}" for n in range(12)]
    loops[-1] += " * N"
    leaves = [f"mean{n} = train.c{n}.mean()" for n in range(5)]
    cells = [
        "%load_ext oryxnb\nimport pandas as pd",
        "N = 1",
        first,
        *loops,
        *leaves,
        "print(N)",
        "%oryx cells",
    ]
    notebook = lab.open(cells, height=1700)
    notebook.run_all()
    bench = Bench(notebook.output(len(cells) - 1))
    bench.shows(complete=19)
    boxes = bench.canvas.locator(".ob-box")
    for n in range(12):
        expect(boxes.filter(has_text=f"d['c{n}']")).to_have_count(1)
    graph, canvas = bench.canvas.locator(".ob-boxes").bounding_box(), bench.canvas.bounding_box()
    for start, size in ("x", "width"), ("y", "height"):
        assert canvas[start] <= graph[start] <= canvas[start] + canvas[size] - graph[size]
    notebook.run(1, "N = 2")
    bench.shows(complete=13, stale=2, waiting=5)
    expect(bench.root).to_contain_text("19 cells to run, with 12 complete but needed again")
    for theme in ("Dark", "Light") if (folder := os.environ.get("ORYX_SCREENSHOTS")) else ():
        notebook.set_theme(theme)
        bench.root.screenshot(path=f"{folder}/loops-{theme}.png")
    bench.run(complete=20)
    expect(bench.node("print(N)")).to_be_visible()


def test_cancel_stops_the_cells_that_run_started(lab):
    held = "while N == 2: time.sleep(0.01)\nm = N"
    notebook = lab.open(["%load_ext oryxnb\nimport time", "N = 1", held, "k = m", "%oryx cells"])
    notebook.run_all()
    notebook.run(1, "N = 2")
    bench = Bench(notebook.output(4))
    bench.shows(complete=1, stale=1, waiting=1)
    bench.button("Run").click()
    bench.button("Cancel").click()
    expect(bench.button("Run")).to_be_enabled()
    expect(notebook.add("print(k)")).to_have_text("1")


def test_an_open_workflow_follows_the_cell_that_made_it(lab):
    task = "@oryxnb.task\ndef double(x=0): return 2 * x"
    made = "flow = oryxnb.Workflow(double, {'x': N})"
    notebook = lab.open(["%load_ext oryxnb\nimport oryxnb", "N = 1", task, made, "flow"], height=1700)
    notebook.run_all()
    bench = Bench(notebook.output(4))
    bench.run(complete=1)
    notebook.run(1, "N = 21")
    bench.shows(waiting=1)
    bench.button("Run").click()
    expect(bench.notice).to_contain_text("out-of-date flow")
    bench.shows(pending=1)
    bench.run(complete=1)
    expect(notebook.add("flow.outputLoad()")).to_contain_text("42")


def test_a_cell_that_fails_under_run_shows_its_error_in_its_own_place(lab):
    notebook = lab.open(["%load_ext oryxnb", "key = 'a'", "n = {'a': 1}[key]", "%oryx cells"], height=1700)
    notebook.run_all()
    bench = Bench(notebook.output(3))
    bench.shows(complete=2)
    notebook.run(1, "key = 'price'")
    bench.shows(complete=1, stale=1)
    bench.button("Run").click()
    expect(notebook.output(2)).to_contain_text("KeyError: 'price'")


def test_new_outputs_reach_their_cells_after_the_page_is_reloaded(lab):
    shows = (
        "print('n is', 60 // N)\nplt.plot([N])\nplt.show()\n"
        "display('soon', display_id=True).update(f'now {N}')\nm = N"
    )
    top = "%load_ext oryxnb\nimport oryxnb, matplotlib.pyplot as plt\nplt.close(plt.figure())"
    notebook = lab.open([top, "N = 1", shows, "@oryxnb.task\ndef t(): return m"], height=1700)
    notebook.run_all()
    notebook.save()
    notebook.reload()
    notebook.run(1, "N = 2")
    notebook.add("%oryx cells")
    bench = Bench(notebook.output(4))
    bench.run(complete=3)
    expect(notebook.output(2)).to_have_text("n is 30 'now 2'")
    expect(notebook.output(2).locator("img")).to_have_count(1)
    assert notebook.save().cells[2].outputs[0].text == "n is 30\n"

    notebook.run(1, "N = 0")
    bench.button("Run").click()
    expect(notebook.output(2)).to_contain_text("ZeroDivisionError")
    notebook.run(1, "N = 3")
    notebook.run(2)
    notebook.save()
    notebook.reload()
    notebook.run(1, "N = 4")
    expect(notebook.output(2)).to_contain_text("n is 20")
    expect(notebook.add("%oryx load t")).to_contain_text("4")
    expect(notebook.output(2)).to_contain_text("n is 15")
    assert notebook.errors() == []


def test_an_open_graph_notices_an_edit_to_a_file_that_a_cell_read(lab):
    (lab.folder / "n.txt").write_text("3")
    notebook = lab.open(["%load_ext oryxnb", "n = int(open('n.txt').read())", "%oryx cells"])
    notebook.run_all()
    bench = Bench(notebook.output(2))
    bench.shows(complete=1)
    (lab.folder / "n.txt").write_text("300")
    bench.shows(stale=1)


def test_restore_edit_run_and_reset(lab):
    notebook = lab.open(CELLS, height=1700)
    notebook.run_all()
    bench = Bench(notebook.output(7))
    bench.shows(complete=4, pending=1)
    expect(bench.canvas.locator(".ob-edge-label")).to_contain_text(["FLOOR", "sales", "big"])
    expect(notebook.run(3)).to_contain_text("Restored from the cache")
    expect(notebook.run(5).locator("img")).to_have_count(1)
    expect(bench.node("Plot <b>them</b>")).to_contain_text("restored")

    notebook.run(2, "FLOOR = 2")
    bench.shows(complete=2, stale=1, waiting=1, pending=1)
    bench.select("big = sales[sales.amount > FLOOR]")
    expect(bench.inspector).to_contain_text("3 rows × 2 columns")
    for theme in ("Dark", "Light") if (folder := os.environ.get("ORYX_SCREENSHOTS")) else ():
        notebook.set_theme(theme)
        notebook.page.screenshot(path=f"{folder}/cells-{theme}.png")
    expect(bench.tab("Why")).to_contain_text("FLOOR changed in the cell `FLOOR = 2`")
    bench.button("Close").click()
    bench.run(complete=5)
    expect(notebook.output(4)).to_have_text("2 rows")
    expect(notebook.output(5).locator("img")).to_have_count(1)

    bench.select("Load the sales")
    bench.button("Reset branch").click()
    bench.button("Reset 3 cells").click()
    bench.shows(complete=1, waiting=1, pending=3)
    bench.run(complete=5)
    expect(notebook.output(3)).to_have_text("")

    notebook.add("FLOOR = 3")
    notebook.run(4)
    expect(notebook.output(4)).to_have_text("1 rows")
    notebook.cell(8).locator(".jp-InputArea-prompt").click()
    notebook.command("notebook:delete-cell")
    expect(notebook.add("%oryx load total")).to_contain_text("Ran first")
    expect(notebook.output(4)).to_have_text("2 rows")
    assert notebook.errors() == []


def test_the_graph_tells_of_an_edit_that_has_not_run(lab):
    notebook = lab.open(["%load_ext oryxnb", "a = 1", "b = a", "%oryx cells"])
    notebook.run_all()
    bench = Bench(notebook.output(3))
    bench.shows(complete=2)
    expect(line := bench.root.get_by_text("has been edited and not run")).to_be_hidden()
    notebook.cell(1).locator(".cm-content").fill("a = 2")
    expect(line).to_be_visible()
    notebook.save()
    bench.shows(stale=1, waiting=1)
    notebook.run(1)
    expect(line).to_be_hidden()
    bench.run(complete=2)
    notebook.cell(1).locator(".jp-InputArea-prompt").click()
    notebook.command("notebook:insert-cell-below")
    notebook.cell(2).locator(".cm-content").fill("a += 1")
    notebook.save()
    expect(Bench(notebook.output(4)).root).to_contain_text("A new cell that sets a has not run")
