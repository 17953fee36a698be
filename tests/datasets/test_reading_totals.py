"""Totals are known by their arithmetic, and rows that add up by chance are kept."""

import numpy as np
import pytest
from reading import lines, read

from oryxnb.tables import delimited, totals

HEADER = "region,units,net"
N, S, E, W = "North,10,100.5", "South,20,200", "East,30,300", "West,40,400"

LAYOUTS = {
    "name last": [N, S, E, W, "Q1 Total,100,1000.5"],
    "any name": [N, S, E, W, "Yhteensä,100,1000.5"],
    "a remark under it": [N, S, E, W, "Total,100,1000.5", "Confidential"],
    "an average under it": [N, S, E, W, "Total,100,1000.5", "Per region,25,250.13"],
    "an average above it": [N, S, E, W, "Average,25,250.1", "Total,100,1000.5"],
    "subtotals": [N, S, "A Total,30,300.5", E, W, "B Total,70,700", "Grand Total,100,1000.5"],
    "subtotals with no name": [N, S, "Area A,30,300.5", E, W, "Area B,70,700", "All,100,1000.5"],
    "a group of one": [N, "A Total,10,100.5", S, E, W, "B Total,90,900"],
    "only some groups": [N, S, E, "Subtotal,50,500", W, "Total,100,1000.5"],
    "at the top": ["Country,100,1000.5", N, S, E, W],
    "pivot table": ["Area A,30,300.5", N, S, "Area B,70,700", E, W, "Grand Total,100,1000.5"],
    "in another format": [N, S, E, W, 'Total,100 kg,"$1,000.50"'],
    "rounded": [N, S, E, W, "Total,,1001"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_are_skipped_and_can_be_kept(layout):
    text = lines(HEADER, *LAYOUTS[layout])
    values, notes = read(text)
    assert values == read(lines(HEADER, N, S, E, W))[0]
    assert "totals=False" in notes
    assert len(read(text, totals=False)[0]["net"]) == len(LAYOUTS[layout])


def test_the_note_gives_the_row_in_the_file():
    assert "'Total' in row 9" in read(lines("Sales", HEADER, N, "", S, E, W, "", "Total,100,1000.5"))[1]


def test_a_total_does_not_make_its_column_text():
    values, _ = read(lines("year;net", "2021;1.000,5", "2022;2,25", "2023;7", "Summe;1.009,75"))
    assert values == {"year": [2021, 2022, 2023], "net": [1000.5, 2.25, 7]}


def test_a_row_named_total_that_is_no_sum_is_kept():
    text = "company,sales\nShell,10\nBP,20\nTotal,17\n"
    values, notes = read(text)
    assert values["company"] == ["Shell", "BP", "Total"]
    assert "totals=True" in notes
    assert read(text, totals=True)[0]["sales"] == [10, 20]
    assert read(text.replace("17", "30"), totals=False)[0]["sales"] == [10, 20, 30]


def test_a_sum_that_may_be_chance_is_kept_with_a_note():
    text = lines("name,n", "a,10", "b,20", "c,30", "d,40", "e,100")
    values, notes = read(text)
    assert values["n"][-1] == 100
    assert "totals=True" in notes
    assert read(text, totals=True)[0]["n"] == [10, 20, 30, 40]


def test_totals_are_all_kept_if_many_do_not_add_up():
    text = lines("sex,n", "f,11", "m,12", "Total,23", "f,5", "Total,19", "m,7", "Total,43")
    values, notes = read(text)
    assert len(values["n"]) == 7
    assert "totals=True" in notes
    assert read(text, totals=True)[0]["n"] == [11, 12, 5, 7]


@pytest.mark.parametrize(
    "rows",
    [
        ["id,n", "a,1", "b,2", "c,3"],
        ["step,size", *(f"s{n},{max(1, 2 ** (n - 1))}" for n in range(20))],
        ["day,what,sum", "2024-01-01,bill,12.37", "2024-01-02,bill,451.11", "2024-01-03,Total fuel,463.48"],
        ["series,kind,points", "a,Sum,103", "b,Sum,103", "c,Sum,103", "d,Mean,103", "e,Rate,103"],
        ["shop,a,b,c", "Bank,12,50,7", "Meat,14,31,2", "Dim Sum,26,81,4", "Oil,3,49,8"],
        ["who,count,paid", "Ann,2,39.98", "Bo,3,59.97", "Cy,5,99.95"],
        ["film,year", "Alien,1979", "Heat,1995", "Total Recall,1990", "Mean Streets,1973", "Up,2009"],
    ],
)
def test_data_that_adds_up_is_kept(rows):
    assert all(len(values) == len(rows) - 1 for values in read(lines(*rows))[0].values())


@pytest.mark.parametrize("low", [-30, 0])
def test_random_numbers_hold_no_totals(low):
    random = np.random.default_rng(0)
    for size in [5, 12, 40, 900] * 10:
        rows = [f"r{at},{n}" for at, n in enumerate(random.integers(low, 30, size))]
        assert len(read(lines("name,n", *rows))[0]["n"]) == size


@pytest.mark.parametrize("most", [1 << 20, 1500], ids=["searched", "added up"])
def test_a_long_table(monkeypatch, most):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 4096)
    monkeypatch.setattr(delimited, "_PIECE_ROWS", 500)
    monkeypatch.setattr(totals, "MOST_ROWS", most)
    amounts = [n % 97 + 1 for n in range(3000)]
    rows = [f"r{at},{n}" for at, n in enumerate(amounts)]
    assert read(lines("name,n", *rows, f"Everything,{sum(amounts)}"))[0]["n"] == amounts


def test_subtotals_that_stop_halfway_are_all_kept():
    groups = ["a,1234.56", "b,1.11", "x,1235.67", "c,2345.67", "d,1.11", "y,2346.78"]
    values, notes = read(lines("name,n", *groups, *(f"r{n},{n + 50}" for n in range(20))))
    assert len(values["n"]) == 26
    assert "'x' in row 4, 'y' in row 7" in notes


def test_subtotals_all_through_a_long_table(monkeypatch):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 4096)
    monkeypatch.setattr(delimited, "_PIECE_ROWS", 500)
    groups = [[n * 7 % 97 + 1 for n in range(at, at + 9)] for at in range(300)]
    rows = [row for group in groups for row in (*(f"item,{n}" for n in group), f"Subtotal,{sum(group)}")]
    assert read(lines("name,n", *rows))[0]["n"] == [n for group in groups for n in group]


@pytest.mark.parametrize("last", [",21.3333333,5", "Keskiarvo,21.333,5", "Average score,21.3,5"])
def test_a_row_of_averages_is_skipped_whatever_its_name(last):
    text = lines("name,a,b", "Ann,10,3", "Bo,21,8", "Cy,33,4", last)
    assert read(text)[0] == {"name": ["Ann", "Bo", "Cy"], "a": [10, 21, 33], "b": [3, 8, 4]}
    assert len(read(text, totals=False)[0]["a"]) == 4


def test_a_row_of_averages_under_a_long_table():
    amounts = [n % 97 + 1 for n in range(3000)]
    text = lines("name,n", *(f"r{at},{n}" for at, n in enumerate(amounts)), f",{np.mean(amounts):.4f}")
    assert read(text)[0]["n"] == amounts


def test_an_ordinary_row_that_equals_the_mean_is_kept():
    values, notes = read(lines("name,a,year", "Ann,10,2024", "Bo,30,2024", "Cy,20,2024"))
    assert (values["a"], notes) == ([10, 30, 20], "")


def test_the_rows_under_a_total_at_the_top_are_not_called_a_footer():
    assert "last_row" not in read(lines(HEADER, *LAYOUTS["at the top"]))[1]


def test_a_first_row_that_sums_only_some_rows_is_pointed_out():
    rows = "Land,91357,84668", "East,40112,33457", "West,51245,51211", "Oslo,30001,7", "Rome,10111,33450"
    values, notes = read(lines("area,a,b", *rows))
    assert len(values["a"]) == 5
    assert "'Land' in row 2, which is the sum of the next 2 rows" in notes


def test_a_code_that_begins_with_sum_is_no_total():
    assert read(lines("station,n", "MLM006,31", "SUM0062,17", "CA004,5"))[1] == ""
