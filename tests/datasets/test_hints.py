"""Each hint is taken from where it is shown, typed there, and run."""

import re
from pathlib import Path

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from lab import Kernel


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    started = Kernel(tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("jupyter"))
    started.run("%load_ext oryxnb")
    yield started
    started.close()


@pytest.fixture
def shown(shared_kernel):
    """Runs a cell in a notebook that has only loaded the extension, and gives its output as a page."""
    shared_kernel.run(f"%reset -f\n%cd {Path.cwd()}")

    def run(code, fails=False):
        reply = shared_kernel.run(code, fails)
        return BeautifulSoup(reply.text + reply.error + reply.shown("text/html"), "html.parser")

    return run


def imported(shown, line):
    name = shown(line).select_one("[data-dataset]")["data-dataset"]
    return shown(f"import contextlib\nwith contextlib.suppress(Exception): {name}.wait()\n{name}")


def test_the_next_columns(shown):
    pd.DataFrame([range(250)] * 2).add_prefix("c").to_csv("wide.csv", index=False)
    code = imported(shown, "%oryx import wide.csv").select("code")[-1].text
    assert shown(code).select_one("tbody th bdi").text == "c100"
    for line in "%oryx summary wide", "%oryx summary wide.csv --by c0", "oryxnb.summarize(wide.head())":
        ending = shown(line).select("code")[-1].text
        assert shown(line + ending).select_one("tbody th bdi").text in ("c100", "c101")


def test_another_sheet(shown):
    with pd.ExcelWriter("book.xlsx") as book:
        for name in "Q1", "Q2 net":
            pd.DataFrame({name: [1, 2], "b": [3, 4]}).to_excel(book, sheet_name=name, index=False)
    assert "sheet=" in imported(shown, "%oryx import book.xlsx").text
    for line in "%oryx summary book", "%oryx summary book.xlsx":
        assert "sheet=" in shown(line).text
        assert shown(f"{line} sheet='Q2 net'").select_one("tbody th bdi").text == "Q2 net"
    assert (
        imported(shown, '%oryx import book.xlsx sheet="Q2 net"').select_one("tbody th bdi").text == "Q2 net"
    )


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("day,n\n03/04/2024,1\n", "2024-04-03"),
        ('k,n\na,"1,234"\n', "1.234"),
        ("k,n\na,1\nb,2\nc,3\nd,not sure\n", "25.0%"),
        ("k,n\na,1\nb,2\nTotal,3\n", "3 rows"),
        ("k,day\na,14/03/55\n", "1955-03-14"),
        ("k,Date\na,45000\n", "integer"),
        ("k,n,,j,m\na,1,,x,5\nb,7,,y,3\n", "2 columns"),
        ("a,b\nx,1,2\ny,3,4\n", "3 columns"),
        ('k,n\n"a \\"b\\" c",1\n', "\\"),
    ],
)
def test_an_option_that_a_note_or_an_error_names(shown, text, result):
    Path("t.csv").write_text(text)
    before = imported(shown, "%oryx import t.csv")
    one = r"\w+=(?:\[.*?\]|'.'|\w+)"
    option = re.search(rf"(?:[Pp]ass|such as) ({one}(?: and {one})?)", before.text)[1].replace(" and ", " ")
    for after in shown(f"%oryx summary t.csv {option}"), imported(shown, f"%oryx import t.csv {option}"):
        assert result in after.text


def test_replacing_with_an_empty_table(shown):
    Path("t.csv").write_text("a,b\n1,2\n")
    imported(shown, "%oryx import t.csv")
    Path("t.csv").write_text("a,b\n")
    option = re.search(r"import it with (\w+=\w+)", imported(shown, "%oryx import t.csv").text)[1]
    assert "0 rows" in imported(shown, f"%oryx import t.csv {option}").text


def test_a_name_that_is_taken(shown):
    Path("sales.csv").write_text("a,b\n1,2\n")
    code = re.search(r"To get the dataset: (.*)", shown("sales = 5\n%oryx import sales.csv").text)[1]
    assert "1 row × 2 columns" in shown(f"{code}.summary()").text


def test_a_pattern_for_what_a_folder_left_out(shown):
    Path("in/old").mkdir(parents=True)
    Path("in/old/a.csv").write_text("a,b\n1,2\n")
    ending = re.search(r"or (/\S+) for the folders", shown("%oryx import in", fails=True).text)[1]
    assert "old/a.csv" in shown(f"%oryx summary in{ending}").text
