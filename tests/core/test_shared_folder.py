"""The store shares `data/` with the user's files, and its own never pass for theirs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oryxnb

TOP = "import glob, json, os, duckdb, pandas as pd\nfrom pathlib import Path\n"
STACK = "pd.concat(map(pd.read_parquet, {}))"
READERS = [
    "pd.read_parquet('FOLDER')",
    "duckdb.connect().sql(\"from 'FOLDER/**/*.parquet'\").df()",
    STACK.format("Path('FOLDER').rglob('*.parquet')"),
    STACK.format("glob.glob('FOLDER/**/*.parquet', recursive=True)"),
]
ROWS = 10_000  # too many to be kept in a record
REFUSAL = r"oryxnb's store .* data/raw.* oryxnb\.set_dir"


def add(name, folder="data"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"x": np.random.default_rng(name).random(ROWS)}).to_parquet(f"{folder}/{name}.parquet")


@pytest.mark.parametrize("reader", READERS)
def test_a_task_that_picks_up_an_output_fails_and_the_advice_works(nb, reader):
    add(1)
    nb(f"{TOP}@task\ndef T(): return {reader.replace('FOLDER', 'data')}")
    assert len(nb.value()) == ROWS
    add(2)
    with pytest.raises(oryxnb.OryxError, match=REFUSAL):
        nb.ran()
    nb(f"@task\ndef T(): return {reader.replace('FOLDER', 'data/raw')}")
    for count in (1, 2):
        add(count, "data/raw")
        assert len(nb.value()) == count * ROWS


@pytest.mark.parametrize("options", ["", "workers=2"])
def test_so_does_one_that_picks_up_its_own_input(nb, options):
    add(1)
    nb(f"{TOP}@task\ndef A(): return pd.read_parquet('data/1.parquet')")
    nb("@task\ndef T(A): return len(pd.read_parquet('data'))")
    with pytest.raises(oryxnb.OryxError, match="data/oryxnb/A/"):
        nb.ran("T", options)


@pytest.mark.parametrize(
    "source",
    [
        "@task\ndef T(): return len(list(Path('data').rglob('*.parquet')))",
        "@task\ndef T(): return sorted(map(str, Path('data').rglob('*.parquet')))",
        "@task\ndef T(): return [len(p.read_bytes()) for p in Path('data').rglob('*.parquet')]",
        f"FILES = list(Path('data').rglob('*.parquet'))\n@task\ndef T(): return {STACK.format('FILES')}",
    ],
)
def test_so_does_a_list_of_files(nb, source):
    add(1)
    nb(f"{TOP}@task\ndef T(): return pd.read_parquet('data/1.parquet')")
    nb.ran()
    nb(source)
    with pytest.raises(oryxnb.OryxError, match=REFUSAL):
        nb.ran()


def test_so_does_one_that_picks_up_a_dataset(nb):
    add(1)
    oryxnb.import_dataset("data/1.parquet", name="one").wait()
    nb(f"{TOP}@task\ndef T(): return {READERS[1].replace('FOLDER', 'data')}")
    with pytest.raises(oryxnb.OryxError, match=REFUSAL):
        nb.ran()


def test_a_task_may_search_data_and_read_what_it_asked_for(nb):
    add(1)
    sales = oryxnb.import_dataset("data/1.parquet", name="sales").wait()
    nb(f"""{TOP}
@task
def A(n=0): return pd.read_parquet('data/1.parquet') + n
@oryxnb.requires(A(1), A(2))
class T(tasks.TaskJson):
    def run(self):
        own = [pd.read_parquet(each) for each in Path('data').rglob('?.parquet')]
        own += [self.input()[0].load(), pd.read_parquet(self.input()[1].path), oryxnb.runLoad(A(3))]
        self.save(len(pd.concat([*own, oryxnb.get_dataset('sales').to_pandas()])))
@task
def given(path): return len(pd.read_parquet(path))
""")
    assert nb.value() == 4 * ROWS + len(sales.to_pandas())
    assert nb.value("given(Workflow(A(1)).outputPath())") == ROWS


def test_a_task_may_leave_the_outputs_out_by_itself(nb):
    add(1)
    nb(f"{TOP}@task\ndef A(): return pd.read_parquet('data/1.parquet')")
    own = "[each for each in Path('data').rglob('*.parquet') if 'oryxnb' not in each.parts]"
    nb(f"@task\ndef T(A): return {STACK.format(own)}")
    assert len(nb.value()) == ROWS


def test_an_import_leaves_out_every_stores_outputs(nb):
    add(1)
    nb(f"{TOP}@task\ndef T(): return pd.read_parquet('data/1.parquet')")
    nb("Workflow(T).run(); Workflow(T, env='prod').run()")
    for source in ("data", "data/**/*.parquet"):
        assert len(oryxnb.import_dataset(source, name="all", replace=True).wait().to_pandas()) == ROWS


@pytest.mark.parametrize("reader", [READERS[0], "list(Path('data').rglob('*.parquet'))"])
def test_a_cell_is_warned(kernel, reader):
    add(1)
    kernel.run(f"%load_ext oryxnb\nimport oryxnb\n{TOP}")
    kernel.run("@oryxnb.task\ndef T(): return pd.read_parquet('data/1.parquet')")
    kernel.run("oryxnb.runIt(T)")
    assert "picked up" in str(kernel.run(f"found = {reader.replace('FOLDER', 'data')}"))
    assert "picked up" not in str(kernel.run("found = list(Path('data').rglob('*.csv'))"))
