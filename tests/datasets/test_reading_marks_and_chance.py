"""Footnotes, covers and chance sums must not cost a table its labels or its rows."""

import random
import re

import pytest
from reading import lines, read

from oryxnb.tables import AmbiguityError

SEATS = ["FDP,52,48,49,47", "CVP,44,42,43,43", "SP,49,50,45,56", "SVP,30,21,22,22"]


def budget(digits, miss):
    """Nine groups under their totals. `part 2 1` is about the sum of the rest of its group."""
    draw, rows = random.Random(3), ["item,share"]
    for group in range(9):
        parts = [round(draw.uniform(0.005, 0.09), digits) for _ in range(draw.randint(4, 7))]
        if group == 2:
            parts[1] = round(sum(parts[2:]) + miss, digits)
        rows.append(f"group {group},{round(sum(parts), digits)}")
        rows += [f"part {group} {at},{part}" for at, part in enumerate(parts)]
    return lines(*rows)


@pytest.mark.parametrize(("digits", "miss"), [(16, 2e-5), (4, 0)])
def test_a_row_that_is_near_a_sum_by_chance_is_kept(digits, miss):
    values, notes = read(text := budget(digits, miss), totals=True)
    assert values["item"] == re.findall(r"part \d \d", text)
    assert ("'part 2 1' in row 15: it is near the sum" in notes) == (digits == 4)


@pytest.mark.parametrize("totals", [None, True])
def test_one_band_called_total_among_hundreds_is_data(totals):
    rows = [f"{'Total' if n == 300 else f'band {n}'},{n * 37 % 101 + 1}" for n in range(700)]
    values, notes = read(lines("band,fans", *rows), totals=totals)
    assert len(values["band"]) == 700 and "twice" not in notes


@pytest.mark.parametrize("year", ["1939 2)", "19392)", "1939*", "1939 (2)"])
def test_a_year_with_a_footnote_is_a_label(year):
    values, _ = read(lines("Seats,,,,T 17.02", "", f"Party,1931,1935,{year},1943", *SEATS))
    assert list(values) == ["Party", "1931", "1935", year, "1943"]


def test_a_title_that_is_taken_for_labels_names_the_fuller_row():
    _, notes = read(lines("Seats,,,,T 17.02", "Party,5,12,18,65", *SEATS))
    assert "If row 2 holds the labels, pass header_row=2." in notes


def test_rows_of_links_and_keys_are_no_part_of_long_labels():
    label = "Weekly spot price of oil (dollars per barrel)"
    rows = [f"2024-03-{n:02},{n * 37 % 101}.5" for n in range(1, 9)]
    values, notes = read(lines(f"Back to Contents,Data 1: {label}", "Sourcekey,RWTC", f"Date,{label}", *rows))
    assert list(values) == ["Date", label] and "Sourcekey RWTC" in notes


def test_a_short_first_footnote_goes_with_the_others():
    long = "2 The seats are those on the day of the election and before any member changed party.,,,,"
    values, notes = read(lines("Party,a,b,c,d", *SEATS, "1 Revised.,,,,", long))
    assert values["Party"][-1] == "SVP" and "Skipped '1 Revised.'" in notes


def test_the_mark_of_a_footnote_is_no_year():
    rows = [f"{1990 + n},{n * 37 % 101},{n * 53 % 97}" for n in range(9)]
    assert read(lines("year,a,b", *rows, ",,", "1),Revised,"))[0]["year"][-1] == 1998


def test_the_first_of_some_ranges_is_not_called_odd():
    rows = [f"${n}000 to ${n}999,{n * 37 % 101},{n * 53 % 97}" for n in range(1, 9)]
    assert "at the top" not in read(lines("income,a,b", "Under $1000,17,31", *rows))[1]


def test_a_question_lists_no_dozens_of_columns():
    def table(name):
        cells = (",".join(str(row * at * 37 % 101) for at in range(1, 21)) for row in range(1, 7))
        return [",".join(f"{name} {letter}" for letter in "abcdefghijklmnopqrst"), *cells]

    text = lines(*table("old"), *table("new"))
    with pytest.raises(AmbiguityError, match="pass text=True") as caught:
        read(text)
    assert len(read(text, **caught.value.choices["One table"])[0]["old a"]) == 13
