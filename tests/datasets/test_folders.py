"""A folder or a pattern as one dataset."""

import datetime as dt
import decimal
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from s3 import s3_bucket  # noqa: F401

import oryxnb
from oryxnb.datasets import DatasetError, DatasetNotesWarning, StaleDatasetWarning
from oryxnb.datasets.importing import joining
from oryxnb.datasets.storage import table_writer


def write(**files):
    for name, text in files.items():
        path = Path("sales", name if "." in name else f"{name}.csv")
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(text)


def rows_of(dataset):
    return dataset.to_arrow().to_pydict()


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that have been parsed."""
    names, real = [], joining.open_table

    def open_table(*arguments, **options):
        names.append(options["name"])
        return real(*arguments, **options)

    monkeypatch.setattr(joining, "open_table", open_table)
    return names


def test_files_become_one_table_with_a_column_for_the_file():
    write(feb="n;shop\n2,5;b\n", jan="shop,n\na,1\n")
    pd.DataFrame({"shop": pd.Categorical(["c"]), "n": [3]}).to_parquet("sales/mar.parquet")
    sales = oryxnb.import_dataset("sales")
    assert (sales.name, sales.info()["source"]) == ("sales", "sales/")
    assert rows_of(sales) == {
        "n": [2.5, 1, 3],
        "shop": list("bac"),
        "file": ["feb.csv", "jan.csv", "mar.parquet"],
    }
    assert oryxnb.summarize("sales", by="file") == sales.summary(by="file")


def test_a_folder_takes_its_own_tables_and_a_pattern_what_it_matches():
    write(**dict.fromkeys(["a", "b.txt", "old/a", ".hidden", "~$a.xlsx", "q1_x.dat"], "n,file\n1,x\n"))
    os.rename("sales", "sales [1]")
    for source, name, files in [
        ("sales [1]", "sales_1", ["a.csv"]),
        ("sales [1]/**/*.csv", "every", ["a.csv", "old/a.csv"]),
        ("sales [1]/q1_*", "q1", ["q1_x.dat"]),
    ]:
        dataset = oryxnb.import_dataset(source, name="every" if "**" in source else None)
        assert (dataset.name, rows_of(dataset)["source_file"]) == (name, files)
    assert "Left out b.txt, old/ and q1_x.dat" in oryxnb.get_dataset("sales_1").notes[0]


def test_a_pattern_does_not_take_in_the_store():
    Path("data").mkdir()
    pd.DataFrame({"n": range(50_000)}).to_parquet("data/own.parquet")
    own = oryxnb.import_dataset("data/**/*.parquet")
    oryxnb.Workflow(own).run()
    assert list(Path("data/oryxnb").rglob("*.parquet"))
    assert own.rows == 50_000


def test_only_new_and_changed_files_are_read_again(parsed, monkeypatch):
    monkeypatch.setattr(table_writer, "ROW_GROUP_ROWS", 2)
    write(a="n,day\n1,2024-01-01\n2,2024-01-02\n3,\n", c="n,day\n4,\n", d="n,day\n5,\n")
    sales = oryxnb.import_dataset("sales").wait()
    for change, read, numbers in [
        (lambda: write(b="n,day\n0.5,2024-01-01 12:00\n"), ["b.csv"], [1, 2, 3, 0.5, 4, 5]),
        (lambda: write(c="n,day\n7,\n", d="n,day\n5,\n"), ["c.csv"], [1, 2, 3, 0.5, 7, 5]),
        (lambda: os.remove("sales/b.csv"), [], [1, 2, 3, 7, 5]),
    ]:
        parsed.clear()
        change()
        assert (rows_of(sales)["n"], parsed) == (numbers, read)
    assert (sales.schema["n"]["simpletype"], rows_of(sales)["day"][0]) == ("integer", dt.date(2024, 1, 1))
    assert "Dropped the rows of b.csv" in sales.notes[0]
    parsed.clear()
    oryxnb.import_dataset("sales", missing=["7"]).wait()
    assert len(parsed) == 3


def test_a_new_process_does_not_open_the_files_that_it_has():
    write(a="n\n1\n")
    time.sleep(0.06)  # until its times can be trusted
    oryxnb.import_dataset("sales").wait()
    write(b="n\n2\n")
    code = (
        "import sys, oryxnb; opened = set()\n"
        "sys.addaudithook(lambda event, about: event == 'open' and opened.add(str(about[0])[-5:]))\n"
        "assert oryxnb.get_dataset('sales').rows == 2 and opened & {'a.csv', 'b.csv'} == {'b.csv'}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_columns_that_differ_are_reported_and_keep_their_values():
    write(a="zip,price,tax\n75001,1.50,\n", b="zip,price,tax\n10115,2.25,7\n", none="zip,price,tax")
    sales = oryxnb.import_dataset("sales").wait()
    write(c="zip,price,Tax\n01067,ask,1\n")
    assert rows_of(sales) == {
        "zip": ["75001", "10115", "01067"],
        "price": ["1.50", "2.25", "ask"],
        "tax": [None, 7, None],
        "Tax": [None, None, 1],
        "file": ["a.csv", "b.csv", "c.csv"],
    }
    notes = "\n".join(sales.notes)
    for said in (
        "No values for 'tax' in 1 of 4 files: c.csv",
        "No values for 'Tax' in 3 of 4 files: all but c.csv",
        "Kept 'price' as text: it is float in a.csv and b.csv; string in c.csv",
        "no rows in none.csv",
    ):
        assert said in notes
    os.remove("sales/c.csv")
    assert rows_of(sales)["price"] == [1.5, 2.25]


def test_a_totals_row_stays_out_when_its_column_turns_to_text():
    write(a="Report\n\nk,n\nx,10.50\ny,2\nTotal,12.50\n\nSource: us\n", b="k,n\nz,ask\nw,1\n")
    assert rows_of(oryxnb.import_dataset("sales"))["n"] == ["10.50", "2", "ask", "1"]


def test_exact_decimals_are_not_rounded_to_fit_another_file():
    write(b="n\n0.5\n")
    pd.DataFrame({"n": [decimal.Decimal("1.00000000000000000001")]}).to_parquet("sales/a.parquet")
    assert rows_of(oryxnb.import_dataset("sales"))["n"] == ["1.00000000000000000001", "0.5"]


def test_copies_and_other_conventions_are_reported():
    write(a="day,n\n13/01/2024,1\n", b="day,n\n01/14/2024,1\n", copy="day,n\n13/01/2024,1\n")
    notes = "\n".join(oryxnb.import_dataset("sales").notes)
    assert "a.csv and copy.csv hold the same bytes" in notes
    assert "the day first in a.csv and copy.csv; the month first in b.csv" in notes


def test_text_may_name_a_column_that_only_some_files_have():
    write(a="n,code\n1,1.10\n", b="n\n2\n")
    assert rows_of(oryxnb.import_dataset("sales", text=["code"]))["code"] == ["1.10", None]
    with pytest.raises(DatasetError, match="none of the files"):
        oryxnb.import_dataset("sales", text=["cod"]).wait()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n,day\n1,03/04/2024\n", "z.csv.*dayfirst="),
        ("Internal Server Error", "z.csv and a.csv have no column in common"),
        ("", "z.csv.*empty"),
        ("n\n0.5\n", r"'n' in a.csv does not fit.*text=\['n'\]"),
    ],
)
def test_one_bad_file_fails_the_import_and_leaves_the_dataset(text, cause):
    write(a="n\n9007199254740993\n")
    sales = oryxnb.import_dataset("sales").wait()
    write(z=text)
    with pytest.warns(StaleDatasetWarning, match=cause):
        assert sales.rows == 1


def test_a_file_loses_its_rows_only_when_asked():
    write(a="n\n1\n", b="n\n2\n")
    sales = oryxnb.import_dataset("sales").wait()
    write(b="n\n")
    with pytest.warns(StaleDatasetWarning, match="b.csv now has no rows"):
        assert sales.rows == 2
    assert oryxnb.import_dataset("sales", replace=True).rows == 1


def test_a_task_follows_the_folder(nb):
    write(a="n\n1\n")
    nb("sales = oryxnb.import_dataset('sales/*.csv')\n@task\ndef T(sales): return sales.n.sum()")
    assert nb.value() == 1
    write(**{"a": "n\n1\n", "notes.txt": "x"})
    assert nb.ran() == []
    write(b="n\n2\n")
    assert nb.value() == 3


@pytest.mark.skipif(os.name != "posix", reason="POSIX locks")
def test_a_database_in_the_folder_keeps_its_locks():
    write(a="n\n1\n")
    with closing(sqlite3.connect("sales/shop.db", isolation_level=None)) as database:
        database.executescript("CREATE TABLE t (n); BEGIN EXCLUSIVE")
        assert oryxnb.import_dataset("sales").rows == 1
        with pytest.raises(DatasetError, match=r"shop\.db"):
            oryxnb.import_dataset("sales/*", name="all").wait()
        code = "import sqlite3; sqlite3.connect('sales/shop.db', timeout=0).execute('SELECT * FROM t')"
        assert b"locked" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


@pytest.mark.parametrize("ending", ["", "*.csv"])
def test_a_folder_in_a_bucket(s3_bucket, parsed, ending):  # noqa: F811
    import boto3

    def put(name, text):
        boto3.Session().client("s3").put_object(Bucket=s3_bucket, Key=f"in/sales/{name}", Body=text)

    put("a.csv", "n\n1\n")
    put("readme.md", "words")
    sales = oryxnb.import_dataset(f"s3://{s3_bucket}/in/sales/{ending}").wait()
    put("b c.csv", "n\n2\n")
    assert (sales.name, rows_of(sales)) == ("sales", {"n": [1, 2], "file": ["a.csv", "b c.csv"]})
    assert parsed == ["a.csv", "b c.csv"]


def test_numbers_in_different_units_are_not_mixed():
    write(a="k,mass,paid\nx,5 kg,$1\n", b="k,mass,paid\ny,500 g,$2\n")
    sales = oryxnb.import_dataset("sales")
    assert (rows_of(sales)["mass"], rows_of(sales)["paid"]) == (["5 kg", "500 g"], [1, 2])
    assert "Kept 'mass' as text: its unit is kg in a.csv; g in b.csv." in sales.notes
    assert "Took the unit kg" not in " ".join(sales.notes)
    os.remove("sales/b.csv")
    assert rows_of(sales)["mass"] == [5]


def test_a_file_that_cannot_tell_its_date_order_follows_the_others():
    write(feb="day,n\n01/02/2024,1\n", jan="day,n\n13/01/2024,2\n")
    sales = oryxnb.import_dataset("sales")
    assert rows_of(sales)["day"] == [dt.date(2024, 2, 1), dt.date(2024, 1, 13)]
    assert "Read the day first in feb.csv, as in the other files" in " ".join(sales.notes)
    write(jan="day,n\n01/13/2024,22\n")
    assert rows_of(sales)["day"] == [dt.date(2024, 1, 2), dt.date(2024, 1, 13)]
    write(mar="day,n\n14/03/2024,3\n")
    with pytest.raises(DatasetError, match=r"feb\.csv.*dayfirst=True"):
        oryxnb.import_dataset("sales").wait()


@pytest.mark.parametrize("last", ["unknown", "3 kg"])
def test_one_mixed_column_with_no_label_leaves_the_others_their_types(last):
    write(
        a="Oslo,,1.50,9,2024-01-05\nRome,,2.5,10,2024-01-06\n",
        b=f"Bern,,{last},7,2024-02-05\nGraz,,{last},30,2024-02-06\n",
    )
    rows = rows_of(oryxnb.import_dataset("sales", header_row=False).wait())
    _, mixed, counts, days, _ = rows.values()
    assert (mixed, counts) == (["1.50", "2.5", last, last], [9, 10, 7, 30])
    assert days[0] == dt.date(2024, 1, 5)


def test_a_column_that_is_empty_in_one_file_shifts_no_others():
    write(a="1.5,20.5,300.5\n1.7,21.5,310.5\n", b="2.5,,320.5\n2.7,,330.5\n")
    rows = rows_of(oryxnb.import_dataset("sales", header_row=False))
    assert rows["column_2"] == [20.5, 21.5, None, None]
    assert rows["column_3"] == [300.5, 310.5, 320.5, 330.5]


def test_notes_that_differ_only_in_their_columns_are_one():
    write(**{f"f{name}": f"id,{name}\n1,007\n2,012\n" for name in "abc"})
    notes = oryxnb.import_dataset("sales").wait().notes
    assert [note for note in notes if "leading zeros" in note] == [
        "Kept 'a' (fa.csv), 'b' (fb.csv), 'c' (fc.csv) as text, for the leading zeros."
    ]


def test_a_new_file_shows_only_the_notes_that_are_new():
    write(a="zip,n\n007,1\n012,2\n")
    sales = oryxnb.import_dataset("sales").wait()
    write(b="zip,n\n008,1\n\n013,5\n")
    with pytest.warns(DatasetNotesWarning, match="b.csv: Skipped 1 empty row") as given:
        sales.to_arrow()
    assert "zeros" not in str(given[0].message) and "zeros" in str(sales.notes)


@pytest.mark.parametrize(
    ("option", "lost"), [({"last_column": 2}, "'staff'"), ({"last_row": 3}, "the rows below row 3")]
)
def test_what_an_option_cuts_off_a_file_is_noted(option, lost):
    write(jan="shop,n\na,1\nb,5\n", feb="shop,n,staff\na,2,7\nb,9,4\nc,4,1\n")
    notes = oryxnb.import_dataset("sales", **option).notes
    assert [note.partition(", because")[0] for note in notes if "Left out" in note] == [
        f"feb.csv: Left out {lost}"
    ]


def test_advice_for_one_file_cuts_no_other():
    write(jan="shop,n\na,1\nb,5\nc,3,x\nd,8\n", feb="shop,n,staff\na,2,7\nb,9,4\nc,4,1\n")
    with pytest.raises(DatasetError, match=r"would cut feb\.csv too") as error:
        oryxnb.import_dataset("sales").wait()
    assert "last_" not in str(error.value)
    write(feb="shop,n\na,2\nb,9\nc,4\n")
    with pytest.raises(DatasetError, match="last_column=2") as error:
        oryxnb.import_dataset("sales").wait()
    assert "last_row" not in str(error.value)


def test_a_note_on_one_file_suggests_no_cut():
    write(jan="shop,n\na,1\nb,5\nc,3\n\nSource: us\n", feb="shop,n\na,2\nb,9\n")
    notes = " ".join(oryxnb.import_dataset("sales").notes)
    assert "Source: us" in notes and "last_row" not in notes


def test_the_answer_that_a_file_is_one_table_keeps_a_wider_file_whole():
    rows = ["a,1,c,7", "b,5,d,2", "e,3,f,9"]
    write(
        jan="shop,n,shop,n\n" + "".join(f"{row}\n" for row in rows),
        feb="shop,n,x,y,staff\n" + "".join(f"{row},4\n" for row in rows),
    )
    with pytest.raises(DatasetError, match="one table, pass only first_column=1"):
        oryxnb.import_dataset("sales").wait()
    assert rows_of(oryxnb.import_dataset("sales", first_column=1))["staff"][:3] == [4, 4, 4]
