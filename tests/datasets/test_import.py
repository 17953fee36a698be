"""The life of a dataset: imported, kept, replaced, moved and deleted."""

import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import traceback
import warnings
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xxhash
from s3 import s3_bucket  # noqa: F401

import oryxnb
from oryxnb.datasets import DatasetError, StaleDatasetWarning, UnknownDatasetError
from oryxnb.datasets.storage import stored, table_writer
from oryxnb.datasets.summaries import parquet_rows
from oryxnb.errors import OryxError
from oryxnb.tables import delimited

SALES = "Region,Net Amount,Day\nnorth,1.5,2024-01-05\nsouth,2,2024-02-06\nnorth,,2024-03-07\n"


@pytest.fixture
def sales():
    Path("sales.csv").write_text(SALES)
    return oryxnb.import_dataset("sales.csv").wait()


@pytest.fixture
def slow_url():
    """The URL of a table whose server holds its answer back until the event is set."""
    release = threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            release.wait(60)
            super().do_GET()

    Path("served").mkdir()
    Path("served/new.csv").write_text("a\n1\n")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=os.path.abspath("served"))
    ) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield f"http://127.0.0.1:{server.server_port}/new.csv", release
        release.set()
        server.shutdown()


def stored_files():
    return sorted(path.name for path in Path("data").rglob("[!.]*") if path.is_file())


ONE_DATASET = ["about.json", "catalog.sqlite", "rows.parquet", "summary-2.json"]


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True, **options)


def test_schema_rows_and_summary(sales):
    assert (sales.name, sales.state, sales.rows, sales.notes) == ("sales", "ready", 3, [])
    assert sales.schema == {
        "region": {"label": "Region", "olap_type": "dimension", "simpletype": "string", "cardinality": 2},
        "net_amount": {
            "label": "Net Amount",
            "olap_type": "measure",
            "simpletype": "float",
            "cardinality": 2,
        },
        "day": {"label": "Day", "olap_type": "dimension", "simpletype": "datetime", "cardinality": 3},
    }
    expected = pd.read_csv("sales.csv", parse_dates=["Day"])
    pd.testing.assert_frame_equal(sales.to_pandas(), expected, check_dtype=False)
    assert list(sales.to_pandas(slugs=True)) == sales.to_arrow(slugs=True).column_names == list(sales.schema)
    assert sales.head(2).Region.tolist() == ["north", "south"]
    assert sales.summary().to_dict()["columns"]["net_amount"]["summary"]["mean"] == 1.75
    assert sales.summary(by="region").to_dict()["groups"]["north"]["rows"] == 2
    assert repr(oryxnb.summarize("sales.csv")) == repr(oryxnb.summarize(sales))


def test_it_returns_at_once_and_turns_ready(slow_url):
    url, release = slow_url
    dataset = oryxnb.import_dataset(url)
    assert (dataset.state, oryxnb.get_dataset(dataset.id).state) == ("pending", "pending")
    with pytest.raises(DatasetError, match="still being imported"):
        dataset.wait(timeout=0)
    release.set()
    assert dataset.to_pandas().a.tolist() == [1]
    assert dataset.state == "ready"


def test_odd_labels_get_slugs_that_sql_takes_unquoted():
    words = duckdb.sql(
        "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category = 'reserved'"
    ).fetchall()
    labels = [
        "Total",
        "total",
        "Total",
        "",
        "Цена",
        "2024 sales",
        *(word for (word,) in words if word not in ("true", "false")),
    ]
    dataset = oryxnb.import_dataset(io.StringIO(f"{','.join(labels)}\n{','.join('7' * len(labels))}\n"))
    assert [entry["label"] for entry in dataset.schema.values()] == [each or "column_4" for each in labels]
    assert list(dataset.to_pandas())[:4] == ["Total", "total", "total_3", "column_4"]
    table = duckdb.from_arrow(dataset.to_arrow(slugs=True))
    assert table.select(", ".join(dataset.schema)).fetchall() == [(7,) * len(labels)]


def test_long_integers_with_gaps_reach_pandas_exactly():
    frame = oryxnb.import_dataset(io.BytesIO(b"id,k\n9007199254740993,a\n,b\n")).to_pandas()
    assert frame.id[0] == 9007199254740993


def test_an_open_file_may_be_closed_at_once():
    Path("x.csv").write_text(SALES)
    for mode in "r", "rb":
        with open("x.csv", mode) as file:
            dataset = oryxnb.import_dataset(file)
        assert (dataset.name, dataset.rows) == ("x", 3)


def test_a_frame_comes_back_as_it_was_when_it_was_imported():
    frame = pd.DataFrame(
        {
            "n": [1, 2],
            "maybe": pd.array([1, None]),
            "kind": pd.Categorical(["a", "b"]),
            "at": pd.to_datetime(["2024-01-01", None]).tz_localize("Europe/Paris").as_unit("us"),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "took": pd.to_timedelta([1, 2], "s").as_unit("us"),
        }
    )
    before = frame.copy()
    dataset = oryxnb.import_dataset(frame, name="f")
    frame.loc[0, "n"] = 99
    pd.testing.assert_frame_equal(dataset.to_pandas(), before)
    assert len(dataset.summary(by="kind").groups) == 2


def test_other_tables_and_parquet():
    columns = {"a": [1, 2], "b": [["x"], []], "c": [{"k": 1, "m": 2}, {"k": 3, "m": None}], "d": ["p", "q"]}
    pl.DataFrame(columns).write_parquet("t.parquet")
    for source in pl.DataFrame(columns), pa.table(columns), "t.parquet":
        dataset = oryxnb.import_dataset(source)
        assert dataset.to_arrow().to_pydict() == columns
        assert list(dataset.summary(by="d").to_dict()["groups"]) == ["p", "q"]


def test_a_frames_index_and_mixed_columns_are_not_lost():
    frame = pd.DataFrame([[1, 2], ["x", 3]], index=pd.Index(["p", "q"], name="key"), columns=[0, 0])
    dataset = oryxnb.import_dataset(frame)
    assert dataset.to_pandas().to_numpy().tolist() == [["p", "1", 2], ["q", "x", 3]]
    assert "as text" in dataset.notes[0]


def test_list_get_and_delete(sales):
    other = oryxnb.import_dataset("sales.csv", name="copy").wait()
    assert [dataset.name for dataset in oryxnb.list_datasets()] == ["copy", "sales"]
    assert oryxnb.get_dataset("sales").id == oryxnb.get_dataset(sales.id).id == sales.id
    oryxnb.delete_dataset("sales")
    assert (sales.state, other.rows) == ("deleted", 3)
    with pytest.raises(UnknownDatasetError, match="deleted"):
        sales.to_pandas()
    with pytest.raises(UnknownDatasetError, match="Did you mean 'copy'"):
        oryxnb.get_dataset("cpy")
    oryxnb.delete_dataset(other)
    assert stored_files() == ["catalog.sqlite"]
    assert Path("sales.csv").read_text() == SALES


def test_a_script_that_ends_at_once_still_imports_and_the_project_can_move(monkeypatch):
    Path("project").mkdir()
    Path("project/sales.csv").write_text(SALES)
    python("import oryxnb, os; oryxnb.import_dataset(os.path.abspath('sales.csv'))", cwd="project")
    shutil.move("project", "moved [1]")
    monkeypatch.chdir("moved [1]")
    assert oryxnb.get_dataset("sales").rows == 3
    Path("sales.csv").write_text(SALES + "east,1,2024-01-01\n")
    assert oryxnb.get_dataset("sales").rows == 4


def test_a_changed_source_is_imported_again_even_with_its_size_and_time_kept(sales):
    before = os.stat("sales.csv")
    Path("sales.csv").write_text(SALES.replace("1.5", "2.5"))
    os.utime("sales.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sales.info()["source_changed"]
    assert sales.to_pandas()["Net Amount"][0] == 2.5
    assert stored_files() == ONE_DATASET


def test_a_dataset_outlives_its_source(sales):
    os.remove("sales.csv")
    assert sales.rows == 3


def test_the_same_bytes_are_not_stored_again(sales):
    written = sales.path.stat().st_mtime_ns
    Path("sales.csv").write_text(SALES)
    assert oryxnb.import_dataset("sales.csv").path.stat().st_mtime_ns == written
    assert oryxnb.import_dataset("sales.csv", text=True).schema["day"]["simpletype"] == "string"


def test_removed_rows_are_imported_again(sales):
    sales.path.unlink()
    assert len(sales.to_pandas()) == 3


def test_a_failed_import_leaves_the_earlier_dataset_whole(sales):
    Path("sales.csv").write_text("when\n03/04/2024\n")
    failed = oryxnb.import_dataset("sales.csv")
    with pytest.raises(DatasetError, match=r"'when'.*dayfirst="):
        failed.wait()
    assert failed.state == "failed"
    assert [dataset.state for dataset in oryxnb.list_datasets()] == ["ready", "failed"]
    with pytest.warns(StaleDatasetWarning, match="has changed"):
        assert oryxnb.get_dataset("sales").rows == 3
    assert stored_files() == ONE_DATASET


def test_a_killed_import_ends_as_failed(sales, slow_url):
    code = (
        f"import oryxnb; print(oryxnb.import_dataset({slow_url[0]!r}, name='sales').id, flush=True)\ninput()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:
        killed = oryxnb.get_dataset(child.stdout.readline().strip())
        assert killed.state == "pending"
        child.kill()
    assert (killed.state, sales.rows) == ("failed", 3)
    assert "cut short" in killed.error
    assert stored_files() == ONE_DATASET


@pytest.mark.parametrize("through", ["the new handle", "the old one"])
def test_cancel(sales, slow_url, through):
    dataset = oryxnb.import_dataset(slow_url[0], name="sales", replace=True)
    (dataset if through == "the new handle" else sales).cancel()
    slow_url[1].set()
    with pytest.raises(DatasetError, match="cancelled"):
        dataset.wait()
    assert sales.rows == 3
    assert stored_files() == ONE_DATASET


def test_deleting_a_pending_import_twice_leaves_the_ready_one(sales, slow_url):
    dataset = oryxnb.import_dataset(slow_url[0], name="sales")
    dataset.delete()
    dataset.delete()
    assert (dataset.state, sales.rows) == ("deleted", 3)


NOT_DATA = ["Internal Server Error", "502 Bad Gateway\nTry again later\n", "Region,Net Amount,Day\n"]


@pytest.mark.parametrize("text", NOT_DATA)
def test_an_error_page_replaces_a_dataset_only_when_asked(sales, text):
    oryxnb.import_dataset(io.StringIO(text), name="stored already").wait()
    Path("sales.csv").write_text(text)
    with pytest.warns(StaleDatasetWarning, match="replace=True"):
        assert sales.rows == 3
    for source in "sales.csv", io.StringIO(text + "\n"):
        with pytest.raises(DatasetError, match="was not replaced"):
            oryxnb.import_dataset(source, name="sales").wait()
    os.rename("sales.csv", "other.csv")
    assert sales.to_pandas().Region.tolist() == ["north", "south", "north"]
    oryxnb.import_dataset("other.csv", name="sales", replace=True)
    assert sales.rows == len(text.splitlines()) - 1


def test_other_columns_are_no_objection_where_the_user_chose_them(sales):
    assert "column_1" in oryxnb.import_dataset("sales.csv", header_row=False).schema
    assert oryxnb.import_dataset(pd.DataFrame({"a": [1]}), name="sales").rows == 1
    with pytest.raises(DatasetError, match="no rows"):
        oryxnb.import_dataset(pd.DataFrame({"a": []}), name="sales").wait()


def is_locked(path):
    code = f"import fcntl; fcntl.lockf(open({path!r}, 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return b"BlockingIOError" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


def test_the_users_locks_outlast_our_reading(sales, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no other program is needed
    fcntl = pytest.importorskip("fcntl")
    with duckdb.connect("shop.duckdb"), open("sales.csv", "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        print("east,1,2024-01-01", file=file, flush=True)
        assert sales.info()["source_changed"]
        assert sales.rows == oryxnb.summarize("sales.csv").rows == 4
        for read in oryxnb.summarize, lambda path: oryxnb.import_dataset(path).wait():
            with pytest.raises(OryxError):
                read("shop.duckdb")
        assert is_locked("sales.csv") and is_locked("shop.duckdb")


def test_the_import_that_started_last_wins(slow_url):
    first = oryxnb.import_dataset(slow_url[0], name="t")
    second = oryxnb.import_dataset(io.StringIO(SALES), name="t").wait()
    slow_url[1].set()
    assert first.rows == second.rows == 3


def test_files_of_one_name_in_two_folders_are_two_datasets(sales):
    Path("old").mkdir()
    Path("old/sales.csv").write_text("a\n1\n")
    with pytest.warns(UserWarning, match="'sales_2'"):
        old = oryxnb.import_dataset("old/sales.csv")
    assert (old.rows, sales.rows) == (1, 3)


@pytest.mark.parametrize(
    "form", ["http://{}?token=hunter2|", "http://me:hunter2@{}", "http://me:hunter2%2F@{}"]
)
def test_a_urls_secrets_are_neither_stored_nor_shown(slow_url, form):
    url, release = slow_url
    release.set()
    url = form.format(url.removeprefix("http://"))
    assert oryxnb.import_dataset(url).rows == 1
    changed = oryxnb.import_dataset(url.replace("hunter2", "hunter3")).wait()
    assert changed.name == "new"  # another password is not another source
    for wrong in url.replace("new.csv", "gone.csv"), "memory://me:hunter2/x@in/gone.csv":
        for read in oryxnb.summarize, lambda url: oryxnb.import_dataset(url).wait():
            with pytest.raises(OryxError) as failure:
                read(wrong)
            assert "hunter" not in "".join(traceback.format_exception(failure.type, failure.value, None))
    assert "hunter" not in oryxnb.list_datasets()._repr_html_()
    assert not any(b"hunter" in path.read_bytes() for path in Path("data").rglob("*") if path.is_file())


def test_a_failed_import_leaves_the_earlier_ones_credentials(s3_bucket):  # noqa: F811
    import boto3

    boto3.Session().client("s3").put_object(Bucket=s3_bucket, Key="sales.csv", Body=SALES)
    good = oryxnb.import_dataset(f"s3://{s3_bucket}/sales.csv", storage_options={"anon": False}).wait()
    with pytest.raises(DatasetError):
        oryxnb.import_dataset(f"s3://{s3_bucket}/sales.csv", storage_options={"amon": False}).wait()
    with warnings.catch_warnings(action="error", category=StaleDatasetWarning):
        assert good.rows == 3


def test_s3(s3_bucket):  # noqa: F811
    import boto3

    put = partial(boto3.Session().client("s3").put_object, Bucket=s3_bucket, Key="in/sales.csv")
    put(Body=SALES)
    dataset = oryxnb.import_dataset(f"s3://{s3_bucket}/in/sales.csv")
    assert (dataset.name, dataset.rows) == ("sales", 3)
    put(Body=SALES + "east,1,2024-01-01\n")
    assert dataset.rows == 4


def test_mistakes_are_refused_at_once(sales):
    for arguments, message in [
        (["sale.csv"], "Did you mean 'sales.csv'"),
        (["*.tsv"], "no table files in \\*.tsv"),
        ([42], "int can't be imported"),
        (["sales.csv", "../up"], "can't be a dataset's name"),
    ]:
        with pytest.raises(OryxError, match=message):
            oryxnb.import_dataset(*arguments)
    assert stored_files() == ONE_DATASET


def store_in_format_1(name, source, digest, key):
    """As oryxnb 0.1 left it."""
    folder = Path("data/.oryx/datasets/tables", key)
    folder.mkdir(parents=True)
    pd.DataFrame({"n": [1, 2]}).to_parquet(folder / "rows.parquet")
    schema = {"n": {"label": "n", "olap_type": "measure", "simpletype": "integer", "cardinality": 2}}
    (folder / "about.json").write_text(json.dumps({"rows": 2, "schema": schema, "notes": [], "content": key}))
    record = {"id": key, "name": name, "state": "ready", "key": key, "number": 0, "source": source}
    record |= {"started": "2026-01-02T03:04:05+00:00", "options": {}, "digest": digest}
    record |= {"stamp": None, "error": None, "choices": {}}
    with closing(sqlite3.connect("data/.oryx/datasets/catalog.sqlite")) as database, database:
        database.executescript(
            "CREATE TABLE IF NOT EXISTS imports (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, "
            "name TEXT, state TEXT, key TEXT, details TEXT); PRAGMA user_version = 1"
        )
        database.execute(
            "INSERT INTO imports VALUES (NULL, ?, ?, 'ready', ?, ?)", (key, name, key, json.dumps(record))
        )


def test_datasets_in_format_1_still_open():
    store_in_format_1("uploaded", {"kind": "upload", "location": "u.csv", "private": False}, "d", "k1")
    for name, text in ("plain", "n\n1\n2\n"), ("doubted", "n\n03/04/2024\n"):
        Path(f"{name}.csv").write_text(text)
        source = {"kind": "file", "location": f"../{name}.csv", "private": False}
        store_in_format_1(name, source, xxhash.xxh3_128_hexdigest(text.encode()), f"k{name}")
    assert not any("warning" in dataset.info() for dataset in oryxnb.list_datasets())
    for name in "uploaded", "plain":
        dataset = oryxnb.get_dataset(name)
        assert (dataset.to_pandas().n.tolist(), dataset.summary().rows) == ([1, 2], 2)
    with pytest.warns(StaleDatasetWarning, match="earlier oryxnb.*dayfirst="):
        assert oryxnb.get_dataset("doubted").to_pandas().n.tolist() == [1, 2]


def test_a_newer_format_is_refused(sales):
    with closing(sqlite3.connect("data/.oryx/datasets/catalog.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(DatasetError, match=r"format 99.*Upgrade"):
        oryxnb.list_datasets()


@pytest.mark.parametrize("held", [0, 1 << 30], ids=["read back", "held"])
@pytest.mark.parametrize(("last", "kind"), [("7", int), ("0.5", float), ("007", str), ("oops", str)])
def test_a_late_row_can_overturn_what_has_been_written(monkeypatch, held, last, kind):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 4096)
    monkeypatch.setattr(delimited, "_PIECE_ROWS", 500)
    monkeypatch.setattr(table_writer, "ROW_GROUP_ROWS", 1000)
    monkeypatch.setattr(stored, "SUMMARISED_IN_MEMORY", held)
    counts = range(5000)
    cells = pd.DataFrame(
        {
            "late": [*(str(n % 5) for n in counts[1:]), last],
            "repeats_first": [f"w{n if n > 2000 else n % 3}" for n in counts],
            "repeats_last": [f"w{n if n < 2000 else n % 3}" for n in counts],
            "number": [str(n if 1000 < n < 3000 else n % 3) if n % 7 else "NA" for n in counts],
            "padded": [[" a", "a", "", "b "][n % 4] for n in counts],
        }
    )
    cells.to_csv("t.csv", index=False)
    expected = cells.assign(
        late=cells.late.astype(kind),
        number=pd.to_numeric(cells.number, errors="coerce"),
        padded=[cell.strip() or None for cell in cells.padded],
    )
    dataset = oryxnb.import_dataset("t.csv")
    pd.testing.assert_frame_equal(dataset.to_pandas(), expected)
    for by in None, "padded":
        found, wanted = dataset.summary(by), oryxnb.summarize(expected, by)
        for got, want in zip([found, *found.groups], [wanted, *wanted.groups], strict=True):
            assert [column.figures for column in got.columns] == [column.figures for column in want.columns]


def test_the_same_bytes_under_a_new_name_share_their_rows(sales):
    assert oryxnb.import_dataset("sales.csv", name="again").path == sales.path


def test_looking_datasets_up_loads_neither_arrow_nor_pandas(sales):
    code = (
        "import oryxnb, sys; repr(oryxnb.list_datasets()); oryxnb.get_dataset('sales').summary().to_dict(); "
        "assert not {'numpy', 'pyarrow', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_summary_is_computed_once_and_kept(sales):
    first = repr(sales.summary(by="Region"))
    sales.path.write_bytes(b"no longer readable")
    assert repr(sales.summary(by="region")) == first


def test_a_table_too_large_for_memory_gets_the_same_figures(monkeypatch):
    random = np.random.default_rng(0)
    rows = 3000
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 10**7, rows), "s")
    frame = pd.DataFrame(
        {
            "g": random.choice(["a", None], rows),
            "n": random.integers(2**60, 2**60 + 40, rows),
            "x": random.choice([np.nan, np.inf, *random.normal(size=900)], rows),
            "y": random.normal(size=rows),
            "word": random.integers(0, 2000, rows).astype(str),
            "flag": random.random(rows) < 0.3,
            "day": moments.date,
            "at": moments.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "took": moments - moments[0],
            "none": np.nan,
        }
    )
    expected = oryxnb.summarize(frame, by="g")
    monkeypatch.setattr(stored, "SUMMARISED_IN_MEMORY", 0)
    monkeypatch.setattr(parquet_rows, "LOADED_WHOLE", 10_000)
    monkeypatch.setattr(parquet_rows, "_BATCH_ROWS", 500)
    found = oryxnb.import_dataset(frame).summary(by="g")
    for whole, part in [(expected, found), *zip(expected.groups, found.groups, strict=True)]:
        for want, got in zip(whole.columns, part.columns, strict=True):
            assert got.figures.statistics == pytest.approx(want.figures.statistics, nan_ok=True)
            assert (got.missing, got.schema_entry()) == (want.missing, want.schema_entry())
            assert (got.figures.labels, got.figures.counts) == (want.figures.labels, want.figures.counts)


@pytest.mark.parametrize(("category", "is_shown"), [(Warning, True), (StaleDatasetWarning, False)])
def test_only_a_filter_that_names_it_hides_that_rows_are_out_of_date(sales, capsys, category, is_shown):
    Path("sales.csv").write_text("<html><body>404</body></html>\n")
    with warnings.catch_warnings(action="ignore", category=category):
        assert len(sales.to_pandas()) == 3
    assert ("has changed" in capsys.readouterr().err) == is_shown
