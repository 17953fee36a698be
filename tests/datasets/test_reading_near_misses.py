"""A column or a header that nearly fits a rule is read right, or gets a note that names the cell."""

import datetime as dt

import pytest
from reading import column, lines, read


def hired(*days, **options):
    values, notes = read(lines("name,Hire Date", *(f"Ann,{day}" for day in days)), **options)
    return values["Hire Date"], notes


def test_an_early_day_count_gets_a_note_whose_option_works():
    days, notes = hired(39690, 11037, 32994)
    assert days == [39690, 11037, 32994]
    assert "11037 is an unlikely date" in notes and "pass epoch='1899-12-30'." in notes
    assert hired(39690, 11037, 32994, epoch="1899-12-30")[0][1] == dt.date(1930, 3, 20)


def test_a_day_count_that_stands_for_never():
    assert "epoch='1899-12-30' and missing=['2958465']" in hired(39690, 2958465, 32994)[1]
    assert hired(39690, 2958465, 32994, epoch="1899-12-30", missing=["2958465"])[0][1] is None


@pytest.mark.parametrize("days", [(2019, 2021, 2020), (1, 31, 12), (20240131, 20240201, 20231130)])
def test_other_numbers_under_the_name_of_a_date_need_no_note(days):
    assert hired(*days) == (list(days), "")


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["1,200", "3,400.5", "12,34.5", "7"], "'12,34.5' in row 4"),
        (["2024-02-28", "2024-02-30", "2024-03-01"], "'2024-02-30' in row 3"),
        (["13/02/2024", "01/02/2024", "03/04/2024", "02/14/2024"], "'02/14/2024' in row 5"),
    ],
)
def test_the_first_value_that_does_not_fit_is_named(cells, named):
    values, notes = column(*cells)
    assert values == cells and named in notes and "missing=" in notes


def test_hundreds_of_lakhs():
    assert column("1,42,782", "326,70,930", "1389,65,820")[0] == [142_782, 32_670_930, 138_965_820]


def test_a_mark_that_outnumbers_the_numbers():
    assert "missing=['not stated']" in column("1324000", *["not stated"] * 4)[1]


def test_a_year_is_the_label_under_two_titles():
    values, _ = read(
        lines("Area by region,", "Units: km2,", ",2019", "Aa,86.7", "Bb,8.7", "Cc,18.3", "Dd,25.5")
    )
    assert values["2019"] == [86.7, 8.7, 18.3, 25.5]


def test_a_title_with_a_link_beside_the_table_is_no_heading():
    rows = [f"{1998 + at},{2291 - at},{392 + at},{436979 - at},{313204 + at},," for at in range(6)]
    head = [
        "Table 1: Schools,,,,,,Return to contents",
        ",Schools,,Pupils,,,",
        ",Primary,Other,Primary,Other,,",
    ]
    assert list(read(lines(*head, *rows))[0])[1:3] == ["Schools Primary", "Schools Other"]


def test_a_first_row_of_missing_marks_is_data():
    rows = [f"Town {chr(65 + at)},{at + 3},{at * 7},{at * 11},{at * 13},{at * 17}" for at in range(8)]
    values, _ = read(lines("town,a,b,c,c,c", "Hereford,NA,NA,NA,see notes,refused", *rows))
    assert values["town"][0] == "Hereford"


def test_one_word_all_the_way_down_starts_no_other_table():
    rows = [f"{1100701 + at},{991 + at * 7},,NSW,{7029 + at * at}" for at in range(8)]
    values, notes = read(lines("area,score,,state,rank", *rows))
    assert list(values) == ["area", "score", "state", "rank"] and "as one table" in notes
