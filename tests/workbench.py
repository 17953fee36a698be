"""A small project, and the workbench as a user sees it in the browser."""

from playwright.sync_api import expect

SETUP = """%load_ext oryxnb
import threading, time
import pandas as pd
import oryxnb
ran = []
"""
LOAD = """class Load(oryxnb.tasks.TaskPqPandas):
    origin = oryxnb.ChoiceParameter(choices=["EWR", "JFK", "LGA"])
    def run(self):
        ran.append(str(self))
        self.save(pd.DataFrame({"n": range(25), "name": [f"row {n:02}" for n in range(25)]}))
"""
FEATURES = """@oryxnb.requires(Load)
class Features(oryxnb.tasks.TaskPqPandas):
    def run(self):
        ran.append(str(self))
        frame = self.inputLoad()
        self.save(frame.assign(double=frame.n * 2))
"""
EDITED_FEATURES = FEATURES.replace("double=frame.n * 2", "triple=frame.n * 3, n=frame.n + 1")
TOTAL = """@oryxnb.requires_each(Features, origin=["EWR", "JFK", "LGA"])
class Total(oryxnb.tasks.TaskPqPandas):
    floor = oryxnb.IntParameter(default=0)
    def run(self):
        ran.append(str(self))
        frame = self.inputLoadConcat()
        self.save(frame[frame.n >= self.floor])
"""
PROJECT = SETUP + LOAD + FEATURES + TOTAL + "flow = oryxnb.Workflow(Total)\n"


def fan_out(count, fails=()):
    return f"""
class Part(oryxnb.tasks.TaskJson):
    number = oryxnb.IntParameter()
    def run(self):
        assert self.number not in {fails}
        self.save(self.number)

@oryxnb.requires_each(Part, number=range({count}))
class Whole(oryxnb.tasks.TaskJson):
    def run(self):
        self.save(len(self.inputLoad()))
"""


class Bench:
    """The workbench in one cell's output."""

    def __init__(self, output):
        self.root, self.page = output, output.page
        self.canvas = output.locator(".ob-canvas")
        self.inspector = output.locator(".ob-inspector")
        self.notice = output.locator(".ob-notice")
        self.search = output.get_by_role("searchbox")

    def node(self, task, text=None):
        return self.root.locator(f"[data-task='{task}']", has_text=text)

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def tab(self, name):
        tab = self.root.get_by_role("tab", name=name)
        tab.click()
        expect(tab).to_have_attribute("aria-selected", "true")
        return self.root.get_by_role("tabpanel")

    def select(self, task, text=None):
        self.node(task, text).click()
        expect(self.inspector.locator(".ob-heading b")).to_have_text(task)
        if text:
            expect(self.inspector.locator(".ob-heading")).to_contain_text(text)

    def shows(self, **counts):
        """Wait until the legend has these counts, and no others."""
        legend = [f"{count:,} {status}" for status, count in counts.items()]
        expect(self.root.locator(".ob-legend button")).to_have_text(legend)

    def run(self, **counts):
        self.button("Run").click()
        self.shows(**counts)
        expect(self.button("Run")).to_be_enabled()

    def places(self):
        return self.root.locator("[data-task]").evaluate_all(
            "all => all.map(x => x.getAttribute('transform'))"
        )
