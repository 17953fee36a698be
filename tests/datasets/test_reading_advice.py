"""A hint works as it is given and loses no data, and a sound file needs none."""

import pytest
from reading import lines, read

from oryxnb.tables import AmbiguityError


def test_an_indicator_that_ends_in_total_is_never_skipped():
    rows = [
        f'Land {chr(65 + at)},"{name}",{size + 37 * at * at % 911}'
        for at in range(20)
        for name, size in (("Area", 1000), ("Population, total", 900_000))
    ]
    text = lines("country,indicator,value", *rows)
    assert "totals=True" not in read(text)[1]
    table, notes = read(text, totals=True)
    assert table["indicator"].count("Population, total") == 20
    assert "Kept 'Land A Population, total' in row 3" in notes


def test_a_tall_header_is_found_above_data_that_starts_with_gaps():
    top = "Month,12,12,12,12", "Count,60,60,20,20", "Series ID,A34K,A35T,A36K,A37X"
    rows = [f"{1970 + at}-01-01" + (f",{at * at % 47}.5" * 4 if at > 11 else ",,,,") for at in range(50)]
    text = lines(",a,b,c,d", *top, *rows)
    with pytest.raises(AmbiguityError, match=r"header_row=\[1, 2, 3, 4\]"):
        read(text)
    assert read(text, header_row=[1, 2, 3, 4])[0]["a 12 60 A34K"][-1] == 4.5


def test_every_stacked_table_is_listed_with_options_that_read_it():
    tables = [lines(f"town,{name},other", "Ash,71,5", "Bow,13,29", "Cay,40,2") for name in "wxyz"]
    with pytest.raises(AmbiguityError, match="For table 4, pass header_row=16") as asked:
        read(text := "\n".join(tables))
    *tables, last = asked.value.choices.items()
    assert last[0] == "One table"
    for name, (_, choice) in zip("wxyz", tables, strict=True):
        assert read(text, **choice)[0][name] == [71, 13, 40]


def test_a_column_of_only_marks_after_numbers_holds_numbers():
    table, _ = read(lines("region,id,w1,w2", "NA,a,7,NA", "NA,b,NA,NA", "NA,c,9,NA"))
    assert (table["region"], table["w2"]) == (["NA"] * 3, [None] * 3)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c,d\n1,0.41,0.27,0.63\n0.41,1,0.85,0.19\n0.27,0.85,1,0.72\n0.63,0.19,0.72,1",
        lines("title,studio,gross", "Up,BV,293", "Eclipse,Sum.,300", "Jaws,Uni.,260", "Cars,BV,244"),
    ],
)
def test_a_sound_file_has_no_note(text):
    assert read(text)[1] == ""
