"""Restart & Run All in a real kernel: plain, with `%oryx on`, and with cash."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from harness import report
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

OPENINGS = {"plain": "pass", "oryxnb": "%load_ext oryxnb\n%oryx on", "cash": "import cash\n%cash_on"}
ANALYSIS = [
    """import numpy as np, pandas as pd, matplotlib.pyplot as plt
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split""",
    """rng = np.random.default_rng(0)
df = pd.DataFrame(rng.normal(size=(20_000, 10)), columns=list("abcdefghij"))
df["y"] = df.a * df.b + df.c + rng.normal(size=len(df)) > 0
df.head()""",
    "df['ab'] = df.a * df.b\ndf = df[df.j > -2]\ndf.describe()",
    "X, X_test, y, y_test = train_test_split(df.drop(columns='y'), df.y, random_state=0)",
    "forest = RandomForestClassifier(100, random_state=0)",
    "forest.fit(X, y)\nprint(forest.score(X_test, y_test))",
    """scores = {}
for depth in (2, 3):
    model = GradientBoostingClassifier(n_estimators=50, max_depth=depth, random_state=0)
    scores[depth] = cross_val_score(model, X, y, cv=3).mean()
scores""",
    """grid = {"max_depth": [4, 8], "min_samples_leaf": [1, 20]}
search = GridSearchCV(RandomForestClassifier(30, random_state=0), grid, cv=3).fit(X, y)
search.best_params_""",
    "fig, ax = plt.subplots()\nax.barh(X.columns, forest.feature_importances_)\nplt.show()",
]
FRAME = """time.sleep(1.5)
frame = pd.DataFrame(np.random.default_rng(0).random((1_250_000, 10)))"""

LARGE = {
    "a 2 GB array": "np.ones(250_000_000)",
    "a frame of a million numbers and texts": "pd.DataFrame({'n': np.arange(10**6), 'text': texts.array})",
    "the same as Python objects": "pd.DataFrame({'n': np.arange(10**6), 'text': texts.astype(object)})",
    "a frame of 5,000 columns": "pd.DataFrame(np.ones((1000, 5000)))",
    "a list of a million dicts": "[{'n': n, 'text': str(n)} for n in range(10**6)]",
}


@contextmanager
def kernel(folder):
    """Gives a function that runs a cell, and says how long that took."""
    manager = KernelManager()
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=command, language="python")
    manager.start_kernel(cwd=folder, stderr=subprocess.DEVNULL)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def run(code):
        began = time.perf_counter()
        reply = client.execute_interactive(code, output_hook=lambda _: None, timeout=600)
        assert reply["content"]["status"] == "ok", reply["content"]
        return time.perf_counter() - began

    try:
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


def run_all(tool, cells, times):
    """Each cell's seconds, in each of several kernels, one after another in one folder."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(times):
            with kernel(folder) as run:
                found.append([run(cell) for cell in [OPENINGS[tool], *cells]])
    return found


def trivial_cell(tool, before):
    """By the kernel's own processor time, as a round trip varies by more than what is measured."""
    with tempfile.TemporaryDirectory() as folder, kernel(folder) as run:
        run(OPENINGS[tool])
        run(f"import time\n{before}\ntimes = []")
        for batch in range(5):
            run("began = time.thread_time()")
            for number in range(40):
                run(f"x = len(big) + {batch * 40 + number}")
            run("times.append(time.thread_time() - began)")
        run("print(min(times) / 40, file=open('seconds', 'w'), flush=True)")
        return float(Path(folder, "seconds").read_text())


def first_cell(opening, source):
    """Processor time."""
    with tempfile.TemporaryDirectory() as folder, kernel(folder) as run:
        run(opening)
        run("import time, numpy as np, pandas as pd\ntexts = pd.Series([f'item {n}' for n in range(10**6)])")
        run("began = time.process_time()")
        run(f"value = {source}")
        run("print(time.process_time() - began, file=open('seconds', 'w'), flush=True)")
        return float(Path(folder, "seconds").read_text())


def large_values():
    for name, source in LARGE.items():
        ours, bare = (first_cell(opening, source) for opening in ("%load_ext oryxnb", "pass"))
        report(f"Cells: added to one that makes {name}", max(ours - bare, 1e-6))


def main():
    plain = sum(run_all("plain", ANALYSIS, 1)[0])
    first, second = map(sum, run_all("oryxnb", ANALYSIS, 2))
    cash = sum(run_all("cash", ANALYSIS, 2)[1])
    report("Cells: a first Restart & Run All", first, "plain Jupyter", plain, times=0.91)
    report("Cells: a second Restart & Run All", second, "plain Jupyter", plain, times=4)
    report("Cells: a second Restart & Run All", second, "cash", cash, times=2)
    cells = ["import time, numpy as np, pandas as pd\ntime.sleep(2)", FRAME]
    ours, theirs = (min(each[-1] for each in run_all(tool, cells, 4)[1:]) for tool in ("oryxnb", "cash"))
    report("Cells: restoring a 100 MB frame", ours, "cash", theirs, times=2)
    for name, size in (("", 1), (" with 2 GB of globals", 250_000_000)):
        ours, bare = (
            trivial_cell(tool, f"import numpy\nbig = numpy.ones({size})") for tool in ("oryxnb", "plain")
        )
        report(f"Cells: added to a trivial cell{name}", max(ours - bare, 1e-6), within=0.002)
    large_values()


if __name__ == "__main__":
    main()
