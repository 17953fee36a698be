"""The cache's own costs: tracking, digests, workers, and growth with size."""

import contextlib
import copy
import dataclasses
import io
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import BRIEF, best_of, note, report, spell

import oryxnb
from oryxnb.fingerprint.files import file_digest
from oryxnb.fingerprint.values import digest_value

RATE = 0
TABLE = pd.DataFrame(np.random.default_rng(0).random((1_000_000, 5)))


@oryxnb.task
def item(n):
    return n * RATE


@oryxnb.requires_each(item, n=lambda self: range(self.size))
class Total(oryxnb.tasks.TaskPickle):
    size = oryxnb.IntParameter()

    def run(self):
        self.save(sum(self.inputLoad(task="item").values()))


def digests():
    text = TABLE.assign(text=TABLE[0].astype(str))
    Path("large.bin").write_bytes(os.urandom(1 << 20) * 500)
    for name, size, call in [
        ("a frame of numbers", TABLE.memory_usage().sum(), lambda: digest_value(TABLE)),
        ("a frame with text", text.memory_usage().sum(), lambda: digest_value(text)),
        ("a file", 500 << 20, lambda: (Path("large.bin").touch(), file_digest("large.bin"))),
    ]:
        speed = size / best_of(call)[0] / 1e9
        note(f"Digesting {name}", f"{speed:.1f} GB/s", "1 GB/s", speed >= 1)
    objects = text.astype({"text": object})[["text"]]
    size, copies = objects.text.str.len().sum(), [objects.copy() for _ in range(3)]
    first = min(best_of(lambda each=each: digest_value(each), 1)[0] for each in copies)
    for name, seconds in [("the first time", first), ("again", best_of(lambda: digest_value(copies[0]))[0])]:
        speed = size / seconds / 1e9
        note(f"Digesting a column of Python strings, {name}", f"{speed:.2f} GB/s", "1 GB/s", speed >= 1)


@dataclasses.dataclass
class Order:
    number: int
    name: str
    price: float
    tags: list


ORDERS = []


@oryxnb.task
def order_count():
    return len(ORDERS)


@oryxnb.task
def root(n):
    return float(np.sqrt(n))


def read_small_files(turn=0):
    return sum(len(Path(f"small/{n}.txt").read_text()) for n in range(50_000))


def everyday_costs():
    """The first of these must be timed before any task has run."""
    nested = [{"a": [1, 2, {"b": n}]} for n in range(5000)]
    before = best_of(lambda: copy.deepcopy(nested), 9)[0]
    np.random.seed(0)
    seconds = best_of(oryxnb.Workflow([root(n) for n in range(3000)]).run, 1)[0]
    report("A tiny task that calls NumPy, under a cell's seed", seconds / 3000)
    ratio = best_of(lambda: copy.deepcopy(nested), 9)[0] / before
    note("`copy.deepcopy` outside any task, after a run", f"{ratio:.1f}x plain", "1.1x", ratio <= 1.1)

    ORDERS.extend(Order(n, f"order {n}", n / 3, ["new"]) for n in range(200_000))
    ratio = best_of(oryxnb.Workflow(order_count).status)[0] / best_of(lambda: pickle.dumps(ORDERS))[0]
    note("Status with a global of 200,000 dataclass objects", f"{ratio:.1f}x pickling it", "2x", ratio <= 2)
    ORDERS.clear()

    os.mkdir("small")
    for n in range(50_000):
        Path(f"small/{n}.txt").write_text(str(n))
    plain = best_of(read_small_files)[0]
    ratio = best_of(oryxnb.Workflow(oryxnb.task(read_small_files)).run, 1)[0] / plain
    note("Reading 50,000 small files in a task", f"{ratio:.1f}x plain", "1.5x", ratio <= 1.5)


def spin(turns):
    return sum(n * n % 7 for n in range(turns))


def second_of_work():
    return spin(20_000_000) + len(pd.read_csv("input.csv")) + int(TABLE[0].sum())


def tracking():
    TABLE[:100_000].to_csv("input.csv")

    @oryxnb.task
    def timed(turn):
        start = time.perf_counter()
        second_of_work()
        return time.perf_counter() - start

    shares = []
    for turn in range(5):
        whole, inside = best_of(lambda turn=turn: oryxnb.runLoad(timed, {"turn": turn}), 1)
        shares.append((whole - inside) / inside)
    share = sorted(shares)[2]
    note(
        f"Tracking a task of {spell(inside)} that reads a CSV file and a 40 MB global",
        f"{share:.1%}",
        "2%",
        share < 0.02,
    )


@oryxnb.task
def busy(n, turns):
    return spin(turns)


def workers():
    def timed(count, turns, workers):
        flow = oryxnb.Workflow([busy(n, turns) for n in range(count)], path=tempfile.mkdtemp(dir="."))
        return best_of(lambda: flow.run(workers=workers), 1)[0]

    report("Starting two workers", timed(2, 1, 2))
    serial, parallel = (min(timed(8, 8_000_000, count) for _ in range(2)) for count in (1, 2))
    report("Eight CPU-bound tasks on two workers", parallel, "serial", serial, times=1.8)
    report("A tiny task in a warm pool", timed(1000, 1, 2) / 1000, within=0.002)


@oryxnb.task
def first():
    return TABLE


class Link(oryxnb.tasks.TaskPqPandas):
    n = oryxnb.IntParameter()

    def requires(self):
        return Link(self.n - 1) if self.n else first()

    def run(self):
        self.save(self.inputLoad() + 1)


def peak_kb():
    # Not getrusage, whose peak a process inherits from its parent.
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def alone(work, size):
    """Seconds, and megabytes added to the peak, in a new process."""
    printed = subprocess.check_output([sys.executable, __file__, work, str(size)], text=True)
    return tuple(map(float, printed.split()))


def growth():
    for size in (10_000, 100_000):
        seconds, megabytes = alone("tasks", size)
        note(
            f"{size:,} tiny tasks, cold, for each",
            f"{spell(seconds / size)}, {megabytes * 1000 / size:.1f} kB",
        )
    for size in (5, 50):
        note(f"Peak memory over a chain of {size} frames of 40 MB", f"{alone('frames', size)[1]:.0f} MB")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        if sys.argv[1:]:
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak that making TABLE left
            before, size = peak_kb(), int(sys.argv[2])
            seconds, _ = best_of(
                lambda: oryxnb.run(Total(size=size) if sys.argv[1] == "tasks" else Link(size)), 1
            )
            print(seconds, (peak_kb() - before) / 1000)
        else:
            everyday_costs()
            digests()
            tracking()
            workers()
            if not BRIEF:
                growth()
