from pathlib import Path

import nbformat
from playwright.sync_api import expect
from workbench import Bench

TOUR = Path(__file__).parents[2] / "notebooks" / "01_tour.ipynb"


def test_see_run_reset_a_branch_run_again_and_read_its_summary(lab):
    cells = nbformat.read(TOUR, as_version=4).cells
    graph = next(at for at, cell in enumerate(cells) if cell.source.endswith("\nflow"))
    notebook = lab.open(TOUR)
    for index in range(graph + 1):
        notebook.run(index)
    bench = Bench(notebook.output(graph))
    bench.shows(pending=7)
    places = bench.places()
    bench.run(complete=7)

    bench.select("Load", "JFK")
    bench.button("Reset branch").click()
    bench.button("Reset 3 tasks").click()
    bench.shows(complete=4, pending=3)
    for node in (bench.node("Load", "JFK"), bench.node("Features", "JFK"), bench.node("Delays")):
        expect(node).to_have_attribute("data-status", "pending")
    bench.run(complete=7)
    assert bench.places() == places

    expect(bench.node("Load", "JFK")).to_contain_text("111,279 rows")
    expect(bench.inspector).to_contain_text("111,279 rows × 6 columns")
    delay = bench.inspector.locator("[data-column=dep_delay]")
    for figure in ("float", "1,863", "427", "12.11"):  # type, missing, cardinality, mean
        expect(delay).to_contain_text(figure)
    runs = notebook.add("print(*(len(flow.history(node.task)) for node in flow.plan().nodes))")
    expect(runs).to_have_text("1 1 2 2 1 1 2")

    notebook.run_all()
    bench.shows(complete=7)
    assert lab.outside_requests == []
