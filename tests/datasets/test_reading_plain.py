"""A reading is silent only if it looks like one plain table. Otherwise a note's option mends it."""

import datetime as dt
import io

import pytest
from reading import lines, read

from oryxnb.tables import ReadOptions, TableError, open_table

ROWS = "Ann,41,7,Oslo", "Bo,35,9,Rome", "Cy,52,4,Bern", "Di,28,2,Graz"
NAMES = ["Ann", "Bo", "Cy", "Di"]
MORE = [*NAMES, "Ed", "Flo", "Gus", "Hal", "Ivy"]
WIDE = [f"{name},{310 + at**3 % 89},{720 + at**2 % 67}" for at, name in enumerate(MORE)]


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
        (["name,age,n,town", *ROWS, "", "Rex,3,1,Oslo"], "in row 7 after an empty row", NAMES),
        (["name,town", *(f"{name},Oslo" for name in NAMES), "", "pet,owner"], "'pet owner'", NAMES),
        (["name,a,b", ",141,143", *WIDE], "'141 143' in row 2", MORE),
        (["name,a,b", "A,1,2", *WIDE], "'A 1 2' in row 2", MORE),
        (["name,a,b", "year,2023,2023", *WIDE], "'year 2023 2023' in row 2", MORE),
        (["name,a,b", *WIDE, "All staff,91000,87000"], "in row 11 at the end", MORE),
        (["name,a,b", "Ann,519,150", "Bo,673,95", "Cy,733,297", "Whole,1925,600"], "'Whole", NAMES[:3]),
        (["name,a,b", *WIDE, "TRL,9,0"], "'TRL 9 0' in row 11", MORE),
        (["Sales,2021,2022", *WIDE, "Costs,2023,2024", *WIDE], "'Costs 2023 2024' in row 11", MORE),
        (["Ann,Oslo"], "no rows below", ["Ann"]),
        (["Ann,Oslo", "Bob,Rome"], "row 1 as labels", ["Ann", "Bob"]),
        (["name:age:n:town", *(row.replace(",", ":") for row in ROWS)], "one column", NAMES),
        (["name n", "Ann 4", "Bo 9", "Cy 1", "Di 7"], "one column", NAMES),
    ],
)
def test_what_is_not_plain_gets_a_note_whose_option_helps(rows, said, first_column):
    with open_table(io.StringIO(lines(*rows))) as table:
        doubt = next(doubt for doubt in table.report.doubts if said in doubt.note)
    (choice,) = doubt.choices.values()
    assert all(f"{option}={value!r}" in doubt.note for option, value in choice.items())
    with open_table(io.StringIO(lines(*rows)), ReadOptions(**choice)) as table:
        assert doubt.note not in table.notes
        assert table.read_all().column(0).to_pylist() == first_column


@pytest.mark.parametrize("line", ["{:6} {:6} {}", '"{},{},{}"'])
def test_columns_that_no_separator_cuts_are_pointed_out(line):
    rows = ("name", "town", "job"), ("Ann", "Oslo", "cook"), ("Bo", "Rome", "vet")
    assert "Read it as one column" in read(lines(*(line.format(*row) for row in rows)))[1]


def test_a_row_that_lost_a_cell_is_pointed_out():
    rows = [row.replace(",", ",Oslo,", 1) for row in WIDE]
    assert "'Jo 344 755' in row 11" in read(lines("name,town,a,b", *rows, "Jo,344,755,", *rows))[1]


@pytest.mark.parametrize(
    "cells",
    [
        ["12.50", "7.25", "130.00", "41.75"],
        ["2024-03-14", "2024-03-02", "2024-11-25", "2024-12-19"],
        ["1200", "3417", "5120", "7781"],
        ["open", "closed", "open", "closed"],
    ],
)
def test_a_file_that_stops_anywhere_in_its_last_row_is_noted(cells):
    text = lines("name,town,x", *(f"{name},Oslo,{cell}" for name, cell in zip(NAMES, cells, strict=True)))
    assert "cut off" not in read(text[:-1])[1]
    for end in range(text.index("Di") + 1, len(text) - 1):
        assert "may be cut off: it stops in row 5" in read(text[:end])[1]
    assert read(text[:-2], last_row=4)[0]["name"] == NAMES[:3]


@pytest.mark.parametrize(("days", "order"), [(8, 0), (8, 1), (400, 0)])
def test_totals_that_are_one_of_a_columns_values_are_pointed_out(days, order):
    rows = []
    for day in range(days):
        sales = {region: 1000 + (day + 3) ** power % 977 for power, region in enumerate("NSW", 2)}
        date = dt.date(2024, 1, 1) + dt.timedelta(day)
        rows += [(date, *pair) for pair in [*sales.items(), ("All", sum(sales.values()))]]
    rows.sort(key=lambda row: row[order])
    text = lines("date,region,sales", *(",".join(map(str, row)) for row in rows))
    assert "'2024-01-01 All' in row" in read(text)[1]
    assert sorted(read(text, totals=True)[0]["region"]) == sorted("NSW" * days)


def test_a_remark_beside_the_first_rows_is_pointed_out():
    rows = ["name,a,b,,", f"{WIDE[0]},,68", *(f"{row},," for row in WIDE[1:])]
    assert "A label is missing or repeated for column 5" in read(lines(*rows))[1]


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


@pytest.mark.parametrize(
    "rows", [["name,,b", *WIDE], ["name,,town", *(f"{name},red,Oslo" for name in NAMES[2:] * 2)]]
)
def test_a_row_of_data_is_not_offered_as_the_header(rows):
    notes = read(lines(*rows))[1]
    assert "A label is missing" in notes and "header_row=" not in notes


def test_headings_of_groups_are_not_offered_as_the_end():
    notes = read(lines("name,a,b", *WIDE[:4], "Cooks,,", *WIDE, "Vets,,", *WIDE))[1]
    assert "'Cooks' in row 6" in notes and "last_row=" not in notes
    notes = read(lines("name,a,b", *WIDE[:4], "Cooks,,", *WIDE))[1]
    assert notes == "Kept 'Cooks' in row 6 amid the data, unlike the other rows."


def test_only_a_series_with_no_name_is_taken_for_the_header():
    assert (
        "header_row="
        not in read(
            lines("name,n,n", "Ann,0,1", "Bo,0,2", "Cy,0,3", "Di,0,4"),
        )[1]
    )
    assert "2019" in read(lines("Area,", "In km2,", ",2019", *(row[:-4] for row in WIDE)))[0]


def test_labels_that_are_also_values_below_are_doubted():
    baskets = ["eggs,milk,oil", *["eggs,milk,soup", "milk,eggs,soup", "soup,eggs,milk"] * 3]
    assert "If it is data, pass header_row=False" in read(lines(*baskets))[1]


def test_columns_lined_up_under_a_description_are_pointed_out():
    rows = (f"    {at * 45:04}       {at % 2 + 1}    {3000 + at * 13}" for at in range(1, 20))
    _, notes = read(lines("NAME: Births", "", "START DATA:", *rows))
    assert "read_fwf" in notes
    assert "sep=" not in notes
    assert "leading zeros" not in notes


@pytest.mark.parametrize(
    "codes",
    [
        [f"2005.{month:02}" for month in range(1, 13)],
        [f"2005.{month}" for month in range(8, 13)],
        [f"1.{section}" for section in range(1, 12)],
    ],
)
def test_codes_with_a_point_stay_text(codes):
    assert read(lines("k,n", *(f"{code},7" for code in codes)))[0]["k"] == codes


@pytest.mark.parametrize(
    ("cells", "is_noted"),
    [
        ("3.8 3.9 3.10 3.11", True),
        ("2005.39 2005.40 2005.41", True),
        ("250.1 250.10 250.01", True),
        ("1.10 1.90 2.05", False),
        ("1.1 1.9 2.25", False),
        ("2005.25 2005.5 2005.75", False),
    ],
)
def test_numbers_that_may_be_codes_get_a_note(cells, is_noted):
    table, notes = read(lines("name,k", *(f"a,{cell}" for cell in cells.split())))
    assert table["k"] == list(map(float, cells.split()))
    assert ("text=" in notes) == is_noted


def test_first_rows_with_values_are_not_offered_as_labels():
    rows = (f"{60 - at * 5},{700 - at},{at * at},{at + 11},{at % 3}" for at in range(9))
    _, notes = read(lines("raw,a,b,c,d", "67,800,,,", *rows))
    assert "'67 800' in row 2" in notes
    assert "header_row=" not in notes


def test_unlabelled_columns_of_names_start_no_other_table():
    table, notes = read(lines(",,a,b", *(f"Staff,{row}" for row in WIDE), "______,,,", "As of May,,,"))
    assert len(table["a"]) == len(WIDE)
    assert "last_column" not in notes


def test_an_empty_column_between_numbers_holds_numbers():
    with open_table(io.StringIO(lines("a,b,c,remark", "1,,5,", "2,,9,"))) as table:
        assert list(map(str, table.schema.types)) == ["int64", "double", "int64", "string"]


@pytest.mark.parametrize(
    "text",
    [
        "year rate\n1947 3.9\n1948 13.8\n1949 5.9\n",
        "year rate\n1947 3,9\n1948 13,8\n1949 5,9\n",
        '"year" "rate"\n"1" 1947 3.9\n"2" 1948 13.8\n"3" 1949 5.9\n',
        "  year   rate\r\n  1947    3.9 \r\n  1948   13.8\r\n  1949    5.9  ",
        '\ufeff "year"  "rate"\n1947  3.9\n1948 13.8\n1949  5.9\n',
    ],
)
@pytest.mark.parametrize("options", [{}, {"sep": " "}])
def test_numbers_are_cut_at_spaces(text, options):
    table, _ = read(text, **options)
    assert (table["year"], table["rate"]) == ([1947, 1948, 1949], [3.9, 13.8, 5.9])


def test_spaces_in_quotes_stay_and_two_may_hold_an_empty_cell():
    assert read('name    n\n"a  b"  1\nc      22\n', sep=" ")[0] == {"name": ["a  b", "c"], "n": [1, 22]}
    assert read("a b c\n1  3\n4 5 6\n", sep=" ")[0] == {"a": [1, 4], "b": [None, 5], "c": [3, 6]}


def test_a_gap_in_lined_up_columns_moves_no_value():
    with pytest.raises(TableError, match=r"Row 3 has 2 of 3 cells.*read_fwf"):
        read(lines(" a   b   c", "11  12  13", "21      23", " 1   2   3"), sep=" ")


@pytest.mark.parametrize(
    "cells", [["Ann Lee", "Bo Chan"], ["1 234", "12 345"], ["0171 234567", "030 123456"]]
)
def test_one_column_that_spaces_would_cut_evenly_says_so(cells):
    table, notes = read(lines("The label", *cells))
    assert list(table) == ["The label"]
    assert "sep=' '" in notes


def test_lists_may_end_in_spaces():
    text = io.StringIO(lines("1 2 3 ", "4 5 ", "6 7 8 9 "))
    with open_table(text, ReadOptions(sep=" ", header_row=False)) as table:
        assert table.read_all()[2].to_pylist() == [3, None, 8]
        assert "to the left" in " ".join(table.notes)


def test_tabs_may_help_spaces_to_line_columns_up():
    assert read("a  b\t c\n1  2\t3\n4  5   6\n", sep=" ")[0] == {"a": [1, 4], "b": [2, 5], "c": [3, 6]}


def test_a_footer_does_not_hide_that_spaces_may_separate():
    assert "sep=' '" in read(lines("x y", "1 2", "3 4", "5 6", "7 8", "Source: the office"))[1]


def test_a_byte_order_mark_is_no_part_of_a_label():
    assert list(read("id,\ufeffday\n1,2\n3,4\n")[0]) == ["id", "day"]


def test_a_git_lfs_pointer_is_refused():
    with pytest.raises(TableError, match="git lfs pull"):
        read(lines("version https://git-lfs.github.com/spec/v1", f"oid sha256:{'a' * 64}", "size 12"))


def test_shortened_numbers_are_explained():
    table, notes = read(lines("name,stars", "a,290k", "b,-", "c,1.2M"))
    assert table["stars"] == ["290k", "-", "1.2M"]
    assert "not multiplied out" in notes
    assert "missing=" not in notes


def test_a_repeated_label_starts_no_other_table():
    notes = read(lines("name,n,n", "Ann,0,1", "Bo,0,2", "Cy,0,3"))[1]
    assert "repeated" in notes
    assert "last_column" not in notes


def test_subtotals_that_the_rest_does_not_add_up_to_are_doubted():
    groups = ["a,48213", "b,9177", "Total,57390", "c,31219", "d,7754", "Total,38973"]
    notes = read(lines("place,people", "Land,110587", *groups), totals=True)[1]
    assert "'Land' in row 2 exceeds every skipped total" in notes
    assert "confirm" not in read(lines("place,people", *groups), totals=True)[1]


@pytest.mark.parametrize(
    ("row", "is_shifted"),
    [
        ("Gus,19.99,,ok", False),  # in real files, such a gap was always a blank
        (",Gus,3,19.99", True),
        ("Gus,3,1,250.00", True),
        ("Gus,3,,ok", False),
        ("1917,3,19.99,ok", False),
        ("Gus,3,19.99,404", False),
    ],
)
def test_a_row_that_has_slipped_is_named_though_it_is_no_wider(row, is_shifted):
    rows = [f"{name},{1 + at % 4},{15.5 + at * 1.25},ok" for at, name in enumerate("ABCDEFHIJKLM")]
    notes = read(lines("name,units,price,note", *rows[:6], row, *rows[6:]))[1]
    assert ("in row 8" in notes) == is_shifted
