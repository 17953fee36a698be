"""What a day of edits adds to a real kernel's memory."""

import tempfile
from pathlib import Path

from cells_bench import OPENINGS, kernel
from harness import note

EDIT = [
    "table = pd.DataFrame({'a': np.arange(100_000) + #, 'b': np.arange(100_000) % 7})",
    "@oryxnb.task\ndef clean(): return table[table.a > #].assign(c=#)",
    "%oryx run total",
]


def main():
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


if __name__ == "__main__":
    main()
