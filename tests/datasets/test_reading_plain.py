"""A reading is silent only if it looks like one plain table. Otherwise a note's option mends it."""

import io

import pytest
from reading import lines, read

from oryxnb.tables import ReadOptions, open_table

ROWS = "Ann,41,7,Oslo", "Bo,35,9,Rome", "Cy,52,4,Bern", "Di,28,2,Graz"
NAMES = ["Ann", "Bo", "Cy", "Di"]


@pytest.mark.parametrize(
    ("rows", "said", "first_column"),
    [
        (["name,age,n,town", *ROWS, "Pets,,,", "Rex,3,1,Oslo"], "'Pets' in row 6", NAMES),
        (["name,age,n,town", *ROWS, ",,,checked"], "'checked' in row 6", NAMES),
        (["name,n", "Ann,4", "Bo,9", "Cy,1", "Di,7", "item,cost", "pen,2"], "'item cost' in row 6", NAMES),
        (
            ["score,a,b", "year,2010,2010", *(f"{n},{n * n % 7},{n + 20}" for n in range(5))],
            "'year 2010 2010' in row 2",
            [0, 1, 2, 3, 4],
        ),
        (["Ann,Oslo", "Bo,Rome", "Cy,Bern", "Di,Graz"], "row 1 as labels", NAMES),
        (["Staff,2024 list", "name,town", "Ann,Oslo", "Bo,Rome", "Cy,Bern", "Di,Graz"], "row 1", NAMES),
        (["Staff,", "Name,Town", "Ann,Oslo", "Bo,Rome", "Cy,Bern", "Di,Graz"], "column 2", NAMES),
    ],
)
def test_what_is_not_plain_gets_a_note_whose_option_helps(rows, said, first_column):
    with open_table(io.StringIO(lines(*rows))) as table:
        doubt = next(doubt for doubt in table.report.doubts if said in doubt.note)
    (choice,) = doubt.choices.values()
    assert all(f"{option}={value}" in doubt.note for option, value in choice.items())
    with open_table(io.StringIO(lines(*rows)), ReadOptions(**choice)) as table:
        assert doubt.note not in table.notes
        assert table.read_all().column(0).to_pylist() == first_column


def test_a_label_that_comes_twice_is_pointed_out():
    assert "for columns 2, 4" in read(lines("name,n,item,n", "Ann,4,pen,3", "Bo,9,ink,8"))[1]


def test_an_odd_row_is_found_at_the_end_of_a_long_table():
    text = lines("name,a,b", *(f"r{n},{n % 97},{n % 89}" for n in range(3000)), "Thanks,,")
    assert "'Thanks' in row 3002" in read(text)[1]


@pytest.mark.parametrize(
    "rows",
    [
        ["name,town", "Ann,Oslo", "Bo,Rome"],
        ["Name,Town", "Anne,Oslo", "Bert,Rome", "Carl,Oslo", "Dora,Rome"],
        [",age,n,town", *ROWS],
        ["name,age,n,town", *ROWS, "Ed,,3,", "Flo,30,,Linz"],
        ["land,a,b", *(f"r{n},{n % 7},{n % 11}" if n % 5 < 3 else f"r{n},," for n in range(41))],
    ],
)
def test_a_plain_table_is_silent(rows):
    assert read(lines(*rows))[1] == ""
