"""Every public call, on four kinds of project, each at a usual size and at ten times that.

A call meets its target if it answers in 100 ms, or has put up a sign of progress soon after.
"""

import contextlib
import datetime
import linecache
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_of, note, spell

import oryxnb
from oryxnb.workflow import waits

RATE = 0
LOOKUP = {n: str(n) for n in range(500)}
SIGN_BY = 0.15


@oryxnb.task
def item(n):
    return n * RATE


@oryxnb.task
def day(date):
    return pd.DataFrame({"value": np.arange(5000.0) * RATE + int(Path(f"days/{date}.txt").read_text())})


@oryxnb.task
def base():
    return pd.DataFrame({"a": np.arange(100)})


@oryxnb.task
def fit(base, alpha):
    return base.assign(score=base.a * alpha * RATE)


def gathering(task, **grid):
    @oryxnb.requires_each(task, **grid)
    class Total(oryxnb.tasks.TaskPickle):
        def run(self):
            self.save(RATE)

    return oryxnb.Workflow(Total)


def tiny_tasks(size):
    return gathering(item, n=range(size)), item(3)


def files(size):
    dates = [datetime.date(2000, 1, 1) + datetime.timedelta(n) for n in range(size)]
    Path("days").mkdir()
    for n, date in enumerate(dates):
        Path(f"days/{date}.txt").write_text(str(n))
    return gathering(day, date=dates), day(dates[3])


def refine(frame):
    return frame.assign(b=frame.a * RATE + len(LOOKUP))


def functions(size):
    lines = ["@oryxnb.task\ndef t0(base): return refine(base)"]
    for n in range(1, size):
        inputs = ", ".join(sorted({f"t{n - 1}", f"t{n // 2}"}))
        lines.append(f"@oryxnb.task\ndef t{n}({inputs}): return refine(t{n - 1}).assign(n={n})")
    for n, cell in enumerate(lines):
        name = f"<cell {size} {n}>"
        linecache.cache[name] = (len(cell), None, cell.splitlines(True), name)
        exec(compile(cell, name, "exec"), globals())
    return oryxnb.Workflow(globals()[f"t{size - 1}"]), globals()["t3"]()


def grid(size):
    return oryxnb.WorkflowMulti(fit, {"alpha": [n / 7 for n in range(size)]}), fit(alpha=1.0)


class Stopwatch:
    """Stands where a cell's progress bar would."""

    def __init__(self):
        self.began, self.first_sign = time.perf_counter(), None

    def draw(self, text, share):
        self.first_sign = self.first_sign or time.perf_counter() - self.began

    def clear(self):
        pass


def timed(name, call, repeat=3):
    def once():
        watch = Stopwatch()
        waits.screens.append(lambda: watch)
        seconds = best_of(call, 1)[0]
        waits.screens.pop()
        return seconds, watch.first_sign

    seconds, sign = min((once() for _ in range(repeat)), key=lambda run: run[0])
    met = seconds <= 0.1 or (sign is not None and sign <= SIGN_BY)
    note(name, spell(seconds) + (f", a sign at {spell(sign)}" if sign else ""), "100 ms or a sign", met)


def calls(project, size, versions):
    global RATE
    flow, one = project(size)
    for RATE in range(versions):  # noqa: B007
        flow.run()
    title = f"{size:,} {project.__name__.replace('_', ' ')}, {versions} versions"
    for name, call in {
        "status": flow.status,
        "run": flow.run,
        "outputLoad": flow.outputLoad,
        "outputLoadConcat": lambda: flow.outputLoadConcat(one.task_family),
        "preview": lambda: flow.preview(print_it=False),
        "dependents": lambda: flow.dependents(one),
        "why": lambda: flow.why(one),
        "history": lambda: flow.history(one),
        "diff": lambda: flow.diff(one),
        "reset": lambda: flow.reset(one),
        "undo_reset": flow.undo_reset,
        "gc(dry_run=True)": lambda: flow.gc(dry_run=True),
    }.items():
        timed(f"`{name}`: {title}", call)
    RATE = -1
    timed(f"`status`, all stale: {title}", flow.status)
    timed(f"`accept`: {title}", flow.accept, 1)
    timed(f"`gc`: {title}", flow.gc, 1)


if __name__ == "__main__":
    for project, size, versions in [
        (tiny_tasks, 1000, 3), (tiny_tasks, 10_000, 30), (files, 100, 3), (files, 1000, 10),
        (functions, 50, 3), (functions, 500, 10), (grid, 100, 3), (grid, 1000, 10),
    ]:  # fmt: skip
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            calls(project, size, versions)
