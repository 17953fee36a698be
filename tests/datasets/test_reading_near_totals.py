"""A total with an ordinary name is told of, though its parts only nearly add up to it."""

import pytest
from reading import lines, read

AGES = ["Age,Young,30412", "Age,Adult,51877", "Age,Old,16930"]
SEXES = ["Sex,Female,52118", "Sex,Male,46207"]
INCOMES = ["Income,Low,31544", "Income,High,40213"]  # not known for many
TOWNS = ["Aarau,20412", "Baden,31877", "Chur,16930", "Davos,9051", "Emmen,19466"]


@pytest.mark.parametrize("at", [0, 3, 7])
def test_several_breakdowns_each_fall_a_little_short(at):
    rows = [*AGES, *SEXES, *INCOMES] + ["Income,Middle,9120", "Income,None,2207", "Sex,Other,311"] * 2
    rows.insert(at, "Citywide,,100350")
    values, notes = read(lines("group,subgroup,cases", *rows))
    assert len(values["cases"]) == len(rows)
    assert notes.startswith(f"Sums may count some rows twice. Kept 'Citywide' in row {at + 2}, though")
    assert "'Age', 'Sex' in 'group'" in notes


def test_a_last_row_is_about_the_sum_of_the_rest():
    text = lines("town,cases", *TOWNS, "Canton,100350")
    assert read(text)[1].endswith("about the sum of the other rows. If it is their total, pass last_row=6.")
    assert "twice" not in read(text, last_row=6)[1]
    assert not read(text, totals=False)[1]


def test_the_largest_of_a_sorted_list_may_be_half_by_chance():
    rows = sorted([*TOWNS, "Zurich,100350"], key=lambda row: -int(row.split(",")[1]))
    assert not read(lines("town,cases", *rows))[1]


def test_a_large_last_row_that_is_not_near_the_sum_is_data():
    assert not read(lines("town,cases", *TOWNS, "Zurich,80350"))[1]
