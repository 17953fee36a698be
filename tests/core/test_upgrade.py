"""What 0.1.0 left behind still works: a store in format 1, and the examples in its manual."""

import io
import re
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from cells import script
from lab import Kernel, unavailable
from s3 import s3_bucket as s3_bucket

ROOT = Path(__file__).parents[2]
RELEASE = "bba7ec0"

NOTEBOOK = [
    """
%load_ext oryxnb
import datetime, json
from pathlib import Path
import numpy as np, pandas as pd
import oryxnb
from oryxnb import Workflow, task, tasks

RATE = 3
np.random.seed(0)
""",
    """
@task
def price():
    return 10 * RATE

@task
def raw(path="sales.csv"):
    return pd.read_csv(path)

@task
def big(raw, floor=100):
    return raw[raw.amount > floor]

@task
def lines(file):
    return len(file.read_text().splitlines())

@oryxnb.requires_each(lines, file=[Path("stock.csv"), Path("/dev/null")])
class Lines(tasks.TaskJson):
    def run(self):
        self.save(list(self.inputLoad().values()))

@task
def large():
    return pd.DataFrame({"x": np.sqrt(np.arange(50_000))})

@task
def report(big):
    Path("report.txt").write_text(str(big.amount.sum()))
    return "report.txt"

@task
def noise():
    return np.random.rand(3).tolist()

@task
def renewed():
    return "made again after a reset"

@task
def withdrawn():
    return "reset, and not made again"

@task
def broken(price):
    raise ValueError("no such shop")

@task
def scaled(table, factor=2):
    return table * factor

@task
def year(since):
    return since.year

@task
def login(db_pass):
    return len(db_pass)

class Split(tasks.TaskPickle):
    persists = ["train", "test"]

    def requires(self):
        return raw()

    def run(self):
        amounts = self.inputLoad().amount.tolist()
        self.save({"train": amounts[:2], "test": amounts[2:]})
        self.saveMeta({"cut": 2})

class Daily(tasks.TaskJson):
    day = oryxnb.DateParameter()
    shops = oryxnb.ListParameter()

    def run(self):
        self.save([self.day.isoformat(), *self.shops])

def last_modified():
    return Path("stamp.txt").read_text()

class Orders(tasks.TaskCSVPandas):
    def run(self):
        self.track(last_modified())
        self.save(pd.DataFrame({"id": [1, 2]}))

class LargeSales(oryxnb.FlowTask):
    source = "sales.csv"

    def flow(self):
        return oryxnb.FilterOperator(lambda sale: int(sale["amount"]) > 100) >> oryxnb.EndOperator()
""",
    # Not as %%oryx sql cells, which would run their inputs before those could be accepted.
    """
try:
    from oryxnb.datasets.sql.cells import sql_task
except ImportError:  # in 0.1.0
    from oryxnb.datasets.sql_cells import sql_task
sql_task("by_shop", "SELECT shop, sum(amount) AS amount FROM big GROUP BY shop ORDER BY shop", globals())
sql_task("stocked", "SELECT item FROM stock WHERE units > 0", globals());
""",
    """
flows = {
    "price": Workflow(price),
    "raw": Workflow(raw),
    "big": Workflow(big),
    "biggest": Workflow(big, {"floor": 500}),
    "lines": Workflow(lines, {"file": Path("sales.csv")}),
    "lines_here": Workflow(lines, {"file": Path.cwd() / "sales.csv"}),
    "Lines": Workflow(Lines),
    "large": Workflow(large),
    "report": Workflow(report),
    "noise": Workflow(noise),
    "renewed": Workflow(renewed),
    "scaled": Workflow(scaled, {"table": pd.DataFrame({"x": [1, 2]})}),
    "later": Workflow(year, {"since": pd.Timestamp("2024-05-01")}),
    "login": Workflow(login, {"db_pass": "hunter2"}),
    "Split": Workflow(Split),
    "Daily": Workflow(Daily, {"day": datetime.date(2024, 5, 1), "shops": ["Oslo", "Rome"]}),
    "Orders": Workflow(Orders),
    "LargeSales": Workflow(LargeSales),
    "by_shop": Workflow(by_shop),
    "stocked": Workflow(stocked),
}

def plain(value):
    if isinstance(value, pd.DataFrame):
        return [value.dtypes.astype(str).tolist(), len(value), value.iloc[:: len(value) // 9 + 1].to_csv()]
    return value

def outputs(**options):
    return {name: plain(flow.outputLoad(**options)) for name, flow in flows.items()}

def histories():
    every = flows | {"withdrawn": Workflow(withdrawn), "broken": Workflow(broken)}
    columns = ["version", "created", "rows"]
    return {name: flow.history()[columns].to_csv(index=False) for name, flow in every.items()}

def dataset():
    stock = oryxnb.get_dataset("stock")
    return [stock.id, stock.state, stock.schema, plain(stock.to_pandas()), stock.summary().to_dict()["rows"]]
""",
]
PAST = """
for RATE in (1, 2, 3):
    flows["price"].run()
for flow in flows.values():
    flow.run()
flows["renewed"].reset(renewed)
flows["renewed"].run()
Workflow(withdrawn).run()
Workflow(withdrawn).reset(withdrawn)
assert not Workflow(broken).run(abort=False).success
assert all(flow.complete() for flow in flows.values())
"""
RAN = "[str(each) for flow in flows.values() for each in flow.run().ran]"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with that release's package and manual."""
    command = ["git", "archive", RELEASE, "oryxnb", "README.md", "docs"]
    archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True)
    if not archive or archive.returncode:
        unavailable(f"This test needs commit {RELEASE}. To get it, run: git fetch --unshallow")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_all(kernel):
    for cell in NOTEBOOK:
        kernel.run(cell)


@pytest.fixture(scope="module")
def old_project(release, tmp_path_factory):
    """The folder in which that release ran the notebook, and what it found there at the end."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "sales.csv").write_text("shop,amount\nOslo,80\nOslo,700\nRome,300\n")
    (folder / "stock.csv").write_text("Item,Units\nnails,40\nscrews,0\n")
    (folder / "stamp.txt").write_text("Monday")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(release))
        kernel = Kernel(folder, tmp_path_factory.mktemp("jupyter"))
    with closing(kernel):
        kernel.run("import oryxnb\noryxnb.import_dataset('stock.csv', name='stock').wait();")
        assert Path(kernel.value("oryxnb.__file__")).is_relative_to(release)
        run_all(kernel)
        kernel.run(PAST)
        found = {name: kernel.value(f"{name}()") for name in ("outputs", "histories", "dataset")}
    with closing(sqlite3.connect(folder / "data/.oryx/records.sqlite")) as records:
        assert records.execute("PRAGMA user_version").fetchone() == (1,)
    return folder, found


@pytest.fixture
def before(old_project, kernel):
    """Opens a copy of that project with the present code, in `kernel`. Gives what the release found."""
    folder, found = old_project
    shutil.copytree(folder, kernel.folder, dirs_exist_ok=True)
    run_all(kernel)
    return found


def test_an_old_store_opens_whole(kernel, before):
    assert kernel.value("histories()") == before["histories"]
    assert kernel.value("dataset()") == before["dataset"]

    rows = "[row for flow in flows.values() for row in flow.status()[['task', 'status', 'reason']].values]"
    for name, status, reason in kernel.value(f"[list(map(str, row)) for row in {rows}]"):
        assert status in ("complete", "stale", "waiting"), (name, status, reason)
        assert status != "stale" or re.search(r"earlier (version of )?oryxnb", reason), (name, reason)

    assert kernel.value("[flows['price'].outputLoad(version=n) for n in (1, 2, 3)]") == [10, 20, 30]
    assert kernel.value("outputs(version=1)") == before["outputs"] | {"price": 10}
    assert kernel.value("Workflow(withdrawn).outputLoad(version=1)") == "reset, and not made again"
    assert re.search(r"-10\s+\+20", kernel.value("str(flows['price'].diff(price, 1, 2))"))


def test_accept_code_keeps_every_old_result(kernel, before):
    kernel.run("for flow in flows.values(): flow.accept_code()")
    assert kernel.value("[name for name, flow in flows.items() if not flow.complete()]") == []
    assert kernel.value(RAN) == []
    assert kernel.value("outputs()") == before["outputs"]
    assert kernel.value("flows['Split'].outputLoadMeta()") == {"cut": 2}

    kernel.restart()
    run_all(kernel)
    assert kernel.value(RAN) == []
    assert kernel.value("outputs()") == before["outputs"]
    assert kernel.value("histories()") == before["histories"]

    # Accepting brings back nothing that was reset or that failed.
    for name in ("withdrawn", "broken"):
        kernel.run(f"try: Workflow({name}).accept_code()\nexcept oryxnb.OryxError: pass")
        assert not kernel.value(f"Workflow({name}).complete()")

    # What was kept still follows its values, its files and what it tracks.
    kernel.run("RATE = 4")
    (kernel.folder / "stamp.txt").write_text("Tuesday")
    (kernel.folder / "sales.csv").write_text("shop,amount\nRome,900\n")
    kept = kernel.value("[name for name, flow in flows.items() if flow.complete()]")
    assert kept == ["Lines", "large", "noise", "renewed", "scaled", "later", "login", "Daily", "stocked"]


def test_an_old_store_can_be_run_again(kernel, before):
    kernel.value(RAN)
    # A task that draws now has a stream of its own, so its numbers may differ.
    assert kernel.value("outputs()") | {"noise": None} == before["outputs"] | {"noise": None}
    assert kernel.value(RAN) == []
    for name, history in kernel.value("histories()").items():
        assert history.startswith(before["histories"][name])


def test_an_old_bucket_store_opens_whole_and_can_be_shared(release, s3_bucket, project):
    cells = f"""
oryxnb.set_dir("s3://{s3_bucket}/team")
@task
def large(): return bytes([RATE]) * 100_000
@task
def small(large): return large[0]
@task
def withdrawn(): return 1
RATE, flow = 2, Workflow(small)
"""
    past = "for RATE in (1, 2): flow.run()\nWorkflow(withdrawn).run(); Workflow(withdrawn).reset(withdrawn)"
    assert str(release) in script(f"{cells}{past}\nprint(oryxnb.__file__)", PYTHONPATH=str(release))
    uploaded = s3_bucket.objects()
    assert len(uploaded) == 2

    now = """
print([(flow.outputLoad(version=n), flow.outputLoad(large, version=n)[0]) for n in (1, 2)])
flow.accept_code(); flow.gc()
print(flow.run().ran, Workflow(withdrawn).plan().roots[0].reason)
"""
    assert script(cells + now).splitlines() == ["[(1, 1), (2, 2)]", "[] it was reset"]
    assert s3_bucket.objects("team/oryxnb") == uploaded  # a colleague's 0.1.0 may use the same files
    (project / "colleague").mkdir()
    theirs = "print(flow.run().ran, flow.outputLoad(large)[0], list(Workflow(withdrawn).plan().resets))"
    assert script(cells + theirs, project / "colleague") == "[] 2 ['withdrawn()']"


def examples(page):
    text = page.read_text("utf-8") if page.exists() else ""
    return re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)


def test_the_old_manuals_examples_still_run(release, tmp_path_factory):
    pages = [release / "README.md", *sorted(release.glob("docs/*.md"))]
    assert any(map(examples, pages))
    for page in pages:
        old = examples(page)
        # test_docs.py runs the present pages, and with them any page that begins with the same examples.
        if old == examples(ROOT / page.relative_to(release))[: len(old)]:
            continue
        with closing(Kernel(*map(tmp_path_factory.mktemp, [page.stem, "jupyter"]))) as kernel:
            for example in old:
                kernel.run(example)
