"""`oryxnb status` on a long notebook from a cold start, and planning many fan-outs. Both in CPU time."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BRIEF, report

import oryxnb

IMPORTS = "import numpy as np, pandas as pd, matplotlib.pyplot as plt"
SECTION = [
    "RATE_# = # + 1\ndef clean_#(frame):\n    return frame[frame.x > RATE_#].assign(z=np.log(frame.x))",
    "@oryxnb.task\ndef step_#(BEFORE, floor=1):\n    return clean_#(BEFORE).query('y > @floor')",
    "flow_# = oryxnb.Workflow(step_#)\nflow_#.run()\nout = flow_#.outputLoad()\nout.head()",
    "print(out.groupby('g').y.mean().round(2), len(sample))",
    "fig, ax = plt.subplots()\nax.plot(out.x, out.y)\nax.set_title('step #')\nplt.show()",
]
FIRST = [
    f"%load_ext oryxnb\n%matplotlib inline\nimport oryxnb\n{IMPORTS}",
    "pd.set_option('display.width', 120)",
    "pd.DataFrame({'g': 1, 'x': range(1000), 'y': 2.0}).to_csv('rows.csv')",
    "sample = pd.read_csv('rows.csv')\nsample.describe()",
    "@oryxnb.task\ndef step_0():\n    return pd.read_csv('rows.csv')",
]


def cpu_seconds(*arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return used() - before


def status():
    cells = FIRST + [
        cell.replace("#", str(n)).replace("BEFORE", f"step_{n - 1}") for n in range(1, 20) for cell in SECTION
    ]
    Path("long.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": c} for c in cells]}))
    cpu_seconds("-m", "oryxnb", "run", "long.ipynb", "step_19")
    own = min(cpu_seconds("-c", IMPORTS) for _ in range(3))
    whole = min(cpu_seconds("-m", "oryxnb", "status", "long.ipynb") for _ in range(3))
    report("`oryxnb status` on 100 cells, beyond the notebook's imports", whole - own, within=1)


@oryxnb.task
def items(group):
    return [1, 2, 3]


@oryxnb.task
def leaf(group, item):
    return group * item


@oryxnb.requires_each(leaf, item=items)
class Group(oryxnb.tasks.TaskJson):
    def run(self):
        self.save(sum(self.inputLoad().values()))


def fan_outs():
    for count in (250, 1000):
        flow = oryxnb.Workflow([Group(group=n) for n in range(count)])
        flow.run()
        began = time.process_time()
        flow.plan()
        report(f"Planning {count:,} separate fan-outs", time.process_time() - began)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        status()
        if not BRIEF:
            fan_outs()
