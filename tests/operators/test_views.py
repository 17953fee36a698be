import re
import time

import pytest
from bs4 import BeautifulSoup
from flow_parts import double
from playwright.sync_api import expect

from oryxnb import EndOperator, FilterOperator, NoOpOperator, operator
from oryxnb.views import operators as views
from oryxnb.views.operators import flow_html

FLOW = """
import pathlib, time
from oryxnb import EndOperator, FilterOperator, FlowTask, operator

@operator(on_error="set_aside")
def invert(record):
    return {**record, "inverse": 1 / record["n"]}

@operator
def wait(record):
    while record["n"] == 4 and not pathlib.Path("go").exists():
        time.sleep(0.01)
    return record

flow = invert >> FilterOperator(lambda record: record["n"] != 2) >> wait >> EndOperator()
"""
RUN = "flow.run([{'n': n} for n in range(6)])"


def test_a_flow_draws_itself_before_and_after_a_run():
    slow = operator(lambda n: time.sleep(0.05) or n, name="slow")
    flow = double >> [FilterOperator(bool), slow] >> EndOperator()
    page = BeautifulSoup(flow._repr_html_(), "html.parser")
    assert [box["data-operator"] for box in page.select("svg g")] == list(flow.nodes)
    assert len(page.select(".of-link")) == 4
    assert "double >> FilterOperator, slow" in repr(flow)
    flow.run([0, 1])
    page = BeautifulSoup(flow._repr_html_(), "html.parser")
    assert [cell.text for cell in page.select("[data-operator=FilterOperator] td")][:4] == [
        "2",
        "1",
        "1",
        "0",
    ]
    assert page.select_one("tr[data-slowest]")["data-operator"] == "slow"


@pytest.mark.parametrize("draw", [repr, lambda flow: flow._repr_html_()])
def test_the_headline_and_the_table_agree_while_records_arrive(draw, monkeypatch):
    flow, detail_of = double >> NoOpOperator() >> EndOperator(), views.detail_of
    with flow as runner:
        runner(1)
        runner(2)
        monkeypatch.setattr(views, "detail_of", lambda step: runner(3) or detail_of(step))
        drawn = draw(flow)
    assert re.findall(r"Unfinished: (\d+) records", drawn) == ["2"]
    assert set(re.findall(r"(\d+) in\b", drawn) + re.findall(r'"records_in">(\d+)', drawn)) == {"2"}


def test_names_and_records_stay_text():
    text = '"><script>x</script>\udc80'
    flow = NoOpOperator(name=text) >> EndOperator()
    flow.run([{text: text}])
    page = BeautifulSoup(flow_html(flow, selectable=True).encode(), "html.parser")
    assert not page.select("script")
    assert page.select_one(".of-samples td").text.startswith('"><script>')


def test_the_widget_follows_a_run_and_shows_samples_while_the_cell_is_busy(lab):
    notebook = lab.open(["%load_ext oryxnb", FLOW, "%oryx show flow"])
    notebook.run_all()
    view = notebook.output(2).locator(".oryx-flow-widget")
    expect(view).to_contain_text("not run yet")
    expect(notebook.output(2).locator(".oryx-flow:visible")).to_have_count(1)

    def sensor(step, name):
        return view.locator(f"tr[data-operator={step}] [data-sensor={name}]")

    notebook.add(RUN, wait=False)
    expect(view).to_contain_text("Running: 5 of 6 records")
    expect(sensor("invert", "error_count")).to_have_text("1")
    expect(sensor("FilterOperator", "dropped")).to_have_text("1")
    view.locator("g[data-operator=invert]").click()
    expect(view.locator(".of-samples:visible")).to_contain_text("division by zero")
    view.get_by_role("button", name="wait").click()
    expect(view.locator(".of-samples:visible")).to_contain_text("0.333")

    (notebook.folder / "go").touch()
    expect(view).to_contain_text("Complete: 6 records")
    expect(view.locator("tr[data-slowest]")).to_contain_text("wait")
    expect(sensor("EndOperator", "records_in")).to_have_text("4")
    notebook.wait_until_idle()
    assert "Complete: 6 records" in notebook.save().cells[2].outputs[0].data["text/html"]

    notebook.add("flow = wait >> EndOperator()")
    expect(view).to_contain_text("2 steps, not run yet")

    hold = "operator(lambda n: [time.sleep(0.05) for _ in iter(pathlib.Path('end').exists, True)])"
    notebook.add(f"flow = {hold} >> EndOperator()\nflow.run([1, 2, 3])", wait=False)
    expect(view).to_contain_text("Running: 1 of 3 records")
    (notebook.folder / "end").touch()
    expect(view).to_contain_text("Complete: 3 records")
    assert not notebook.errors() and not lab.outside_requests


def test_lines_that_could_not_be_read_are_in_the_view(project):
    (project / "in.jsonl").write_text('1\n{"cut\n3\n')
    flow = double >> EndOperator()
    flow.run("in.jsonl", on_error="set_aside")
    page = BeautifulSoup(flow_html(flow, selectable=True), "html.parser")
    assert [cell.text for cell in page.select("[data-operator='The source'] td")][:4] == ["3", "2", "0", "1"]
    assert "line 2 is not JSON" in page.select_one("[data-samples='The source']").text


def test_a_run_with_no_records_has_no_slowest_step(project):
    flow = double >> double(name="again") >> EndOperator()
    flow.run([])
    assert "slowest" not in repr(flow)


def test_a_picture_of_a_flow_does_not_claim_that_it_is_running():
    with (flow := double >> EndOperator()):
        assert "Unfinished: 0 records" in flow_html(flow) and "Running" not in repr(flow)
        assert "Running: 0 records" in flow_html(flow, selectable=True)
