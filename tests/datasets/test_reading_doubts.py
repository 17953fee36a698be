"""Where a file leaves evidence against a reading, the reader says so or asks."""

import pytest

from oryxnb.tables import ReadOptions, TableError, open_table


def read(tmp_path, text, **options):
    path = tmp_path / "table.csv"
    path.write_text(text)
    with open_table(path, ReadOptions(**options)) as table:
        return table.read_all().to_pydict(), table.notes


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("name,n\na,577.551\nb,367.439\nc,862.041\nTotal,1.807.031\n", [577551, 367439, 862041]),
        ("name,n\na,2.006\nb,144\nc,18.092\n", [2006, 144, 18092]),
        ("name,n\na,2.060\nb,14\nc,18.092\n", [2060, 14, 18092]),
        ("name,n\na,2.006\nb,14\nc,18.092\nTotal,20.112\n", [2006, 14, 18092]),
        ("name,n,m,rate\na,2.006,1.234.567,0.5\nb,3.001,7,1.5\n", [2006, 3001]),
        ("name,n,m\na,2.006,1.234.567\nb,3.001,secret\nc,4.001,5\n", [2006, 3001, 4001]),
    ],
)
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_signs_of_thousands_marks_are_never_read_as_decimals(tmp_path, text, right, is_mirrored):
    if is_mirrored:
        text = text.replace(",", ";").replace(".", ",")
    try:
        columns, _ = read(tmp_path, text)
    except TableError as error:
        assert "decimal" in error.options
        columns, _ = read(tmp_path, text, decimal="." if is_mirrored else ",")
    assert columns["n"] == right


@pytest.mark.parametrize(
    ("text", "right", "is_doubted"),
    [
        ("name,n\na,2.006\nb,1.250\nc,18.092\n", [2.006, 1.25, 18.092], True),
        ("name,n\na,2.006\nb,3\nc,18.092\n", [2.006, 3, 18.092], True),
        ("name,n,rate\na,2.006,0.5\nb,144,1.5\n", [2.006, 144], True),
        ("name,n,rate\na,2.006,0.5\nb,1.250,1.5\n", [2.006, 1.25], False),
        ("name,n\na,2.006\nb,0.250\nc,144\n", [2.006, 0.25, 144], False),
        ("name,n\na,2.006\nb,1440\n", [2.006, 1440], False),
        ("name,n\na,2.006\nb,144\nc,18.092\nTotal,164.098\n", [2.006, 144, 18.092], False),
    ],
)
def test_three_decimals_stay_decimals(tmp_path, text, right, is_doubted):
    columns, notes = read(tmp_path, text)
    assert columns["n"] == right
    assert any("decimal=','" in note for note in notes) == is_doubted


def test_a_question_names_a_column_with_no_label_by_its_number(tmp_path):
    with pytest.raises(TableError, match="values in column 2, such"):
        read(tmp_path, "name;;n\na;2.788;1\nb;3.100;2\n")


def test_a_colon_among_numbers_is_missing(tmp_path):
    assert read(tmp_path, "name,n\na,1\nb,:\nc,3\n")[0]["n"] == [1, None, 3]


def test_dates_whose_year_may_be_first_are_not_called_invalid(tmp_path):
    columns, notes = read(tmp_path, "day,n\n20-02-17,1\n20-05-18,7\n")
    assert columns["day"] == ["20-02-17", "20-05-18"]
    assert ["format='%y-%m-%d'" in note for note in notes] == [True]


def test_a_header_row_above_an_empty_row_is_offered(tmp_path):
    text = ",Red,,Blue,\n,,,,\nplace,F,M,F,M\na,1,5,3,9\nb,7,2,8,4\nc,4,4,1,2\n"
    assert any("header_row=[1, 3]" in note for note in read(tmp_path, text)[1])
    assert [*read(tmp_path, text, header_row=[1, 3])[0]] == ["place", "Red F", "Red M", "Blue F", "Blue M"]


def test_totals_that_alone_name_their_groups_are_asked_about(tmp_path):
    text = (
        "who,n,m\nyoung,1201,5113\nold,3417,2209\nTotal Single,4618,7322\n"
        "young,2113,1307\nold,4531,6121\nTotal Married,6644,7428\n"
    )
    with pytest.raises(TableError, match="only they have the names 'Single', 'Married'"):
        read(tmp_path, text)
    assert read(tmp_path, text, totals=True)[0]["n"] == [1201, 3417, 2113, 4531]


def test_names_and_their_numbers_across_a_spacer_are_one_table(tmp_path):
    text = "kind,name,,a,b\nx,p,,1,5\nx,q,,7,2\ny,r,,4,9\ny,s,,,\ny,t,,,\n"
    assert read(tmp_path, text)[0]["a"][:3] == [1, 7, 4]


def test_totals_left_in_spite_of_the_option_are_told_of(tmp_path):
    rows = [f"{name}{at},{1000 + 37 * at * at % 911}" for at in range(12) for name in "ab"]
    rows[5], rows[11], rows[17] = "Total,1013", "Total,1207", "Total,1119"
    columns, notes = read(tmp_path, "\n".join(["name,n", *rows, ""]), totals=True)
    assert columns["name"].count("Total") == 3
    assert any(note.startswith("Even with totals=True") for note in notes)
