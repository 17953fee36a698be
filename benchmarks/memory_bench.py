"""What a day of edits adds to a real kernel's memory, and what the demos take."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from cells_bench import OPENINGS, kernel
from harness import note

EDIT = [
    "table = pd.DataFrame({'a': np.arange(100_000) + #, 'b': np.arange(100_000) % 7})",
    "@oryxnb.task\ndef clean(): return table[table.a > #].assign(c=#)",
    "%oryx run total",
]


def edits():
    sizes = {}
    with tempfile.TemporaryDirectory() as folder, kernel(folder) as run:
        run(OPENINGS["oryxnb"])
        run("import oryxnb, psutil, numpy as np, pandas as pd")
        run("@oryxnb.task\ndef total(clean): return clean.groupby('b').a.sum()")
        for number in range(401):
            for cell in EDIT:
                run(cell.replace("#", str(number)))
            if number % 200 == 0:
                run("print(psutil.Process().memory_info().rss, file=open('size', 'w'), flush=True)")
                sizes[number] = int(Path(folder, "size").read_text()) / 1e6
    note("Memory added by the first 200 edits", f"{sizes[200] - sizes[0]:.0f} MB")
    note("Memory added by the next 200", f"{sizes[400] - sizes[200]:.0f} MB")


def peak_of(notebook):
    """The proportional set size of its kernel and workers together, in MB."""
    peak, command = 0, [sys.executable, "-m", "jupyter", "execute", notebook.name]
    with psutil.Popen(command, cwd=notebook.parent, stderr=subprocess.DEVNULL) as runner:
        while runner.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_full_info().pss for each in runner.children(recursive=True)))
            time.sleep(0.2)
    assert runner.returncode == 0, f"{notebook.name} failed"
    return peak / 1e6


def demos():
    with tempfile.TemporaryDirectory() as folder:
        for notebook in (Path(__file__).parents[1] / "notebooks").glob("*.ipynb"):
            shutil.copy(notebook, folder)
        peak, name = max((peak_of(each), each.name) for each in sorted(Path(folder).glob("*.ipynb")))
    note(f"Peak memory of the largest demo, {name}", f"{peak:.0f} MB", "2 GB", peak < 2000)


if __name__ == "__main__":
    edits()
    demos()
