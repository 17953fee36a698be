"""Headers, footers and stacked tables: no label or row is dropped without a note whose option helps."""

import io

import pandas as pd
import pytest
from reading import lines, read

from oryxnb.tables import AmbiguityError, ReadOptions, TableError, open_table

ROWS = "Ann,41,7,Oslo", "Bo,35,9,Rome", "Cy,52,4,Bern"


@pytest.mark.parametrize(
    ("text", "labels", "rows"),
    [
        (",a\n0,x\n1,y\n", ["column_1", "a"], 2),
        (",a\np,x\nq,y\n", ["column_1", "a"], 2),
        ("#,name\n1,Ann\n", ["#", "name"], 1),
        ("country,2022,2023\nPeru,1.5,2\nChad,3,4\n", ["country", "2022", "2023"], 2),
        ("Growth\ncountry,2022,2023\nPeru,1.5,2\n", ["country", "2022", "2023"], 1),
        ("city,2024-01-01,2024-02-01\nRome,1,2\n", ["city", "2024-01-01", "2024-02-01"], 1),
        ("Growth\ncountry,2023\nPeru,1\nChad,3\n", ["country", "2023"], 2),
        ("Growth,\ncountry,2023\nPeru,1\nChad,3\n", ["country", "2023"], 2),
        ("name,\nAnn,Lee\nBob,Ray\n", ["name", "column_2"], 2),
        ("name,born\nAnn,1990\nBob,1985\n,2001\n", ["name", "born"], 3),
        ("a,b\nx,1\ny,2\nz,3\n,7\n", ["a", "b"], 4),
        ("0,1,2\n5,3,9\n", ["0", "1", "2"], 1),
        ("a,b,c\nx,,\ny,z,w\nAnn Lee Jones,,\n", ["a", "b", "c"], 3),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", ["column_1", "column_2", "column_3"], 2),
        ("price\n1,5\n2,25\n", ["price"], 2),
        ('remark\n"one, two"\nthree; four\n', ["remark"], 2),
        ("name\nLee, Ann\nRay, Bob\n", ["name"], 2),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"], 2),
        ("id,tags\n1,a|b|c\n2,d|e|f\n", ["id", "tags"], 2),
        ("Scan,Sample 7, on Monday\nwave,share\n40.0,9.5\n39.0,9.6\n", ["wave", "share"], 2),
        (lines("Club,,,", "ask,before,editing,", "name,age,n,town", *ROWS), ["name", "age", "n", "town"], 3),
        ("Sales,,\nshop,2024-01-01,2024-02-01\nRome,1,2\n", ["shop", "2024-01-01", "2024-02-01"], 1),
        ("Source,the shop\nshop,2022,2023,2024\nRome,1,5,2\n", ["shop", "2022", "2023", "2024"], 1),
        ("dose,10,20,30,40\nlow,1,5,2,2\n", ["dose", "10", "20", "30", "40"], 1),
        ("\n" * 500 + "Late\n\nname,n\nAnn,1\n", ["name", "n"], 1),
        ("# about it\n" * 500 + "name,n\nAnn,1\n", ["name", "n"], 1),
        ("Device,X1\nRate,100\nGain,2\n\nt,a,b\n1,5,5\n2,6,6\n", ["t", "a", "b"], 2),
        (",,,\n,Sales,,\n,,,\n,name,n,m\n,Ann,1,5\n,Bo,7,2\n", ["name", "n", "m"], 2),
        ("name,age\nAnn,unknown\nBo,3\nCy,4\nDi,5\n", ["name", "age"], 4),
        ("a,b\n<5,n.d.\n3,8\n5,1\n7,1\n", ["a", "b"], 4),
        ("zip,name\n01234,a\n75001,c\n\nAB1 2CD,d\n10001,e\n", ["zip", "name"], 4),
        ("name,pay\nAnn,2000\nBo,350\nCy,400\n", ["name", "pay"], 3),
        ("1990\n1991\n1995\n", ["column_1"], 3),
        ("a,b", ["a", "b"], 0),
    ],
)
def test_the_header_is_found(text, labels, rows):
    with open_table(io.StringIO(text)) as table:
        assert (table.schema.names, table.rows) == (labels, rows)


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        (["Name,Score,,Town", ",Spring,Autumn,"], ["Name", "Score Spring", "Score Autumn", "Town"]),
        ([",2023,2024,Home", "Name,Sum,Sum,Town"], ["Name", "2023 Sum", "2024 Sum", "Home Town"]),
        (["Name,Score,,Town", ",2023,2024,"], ["Name", "Score 2023", "Score 2024", "Town"]),
        (["Name,Wind,Heat,Town", ",knots,degC,"], ["Name", "Wind knots", "Heat degC", "Town"]),
    ],
)
def test_two_rows_of_labels_are_joined(header, labels):
    values, notes = read(lines(*header, *ROWS))
    assert list(values) == labels
    assert values[labels[1]] == [41, 35, 52]
    assert "Joined rows 1 to 2" in notes


def test_a_header_with_gaps_over_words_is_pointed_out():
    assert "header_row=2" in read(lines("Staff,", "name,city", "Ann,Oslo", "Bo,Rome"))[1]


def test_a_label_that_comes_again_as_a_value_is_pointed_out():
    assert "header_row=False" in read(lines("ham,hello", "spam,buy", "ham,lunch", "ham,late"))[1]


def test_the_same_header_under_another_title_is_another_table():
    with pytest.raises(AmbiguityError, match="ends in row 4, and another starts in row 7"):
        read(lines("Spring", "name,n", "A,1", "B,5", "", "Autumn", "name,n", "A,2", "B,7"))


def test_a_survey_keeps_its_questions():
    text = lines(
        "Who,Cycle?,Own?,,,Age", ",Reply,Bike,Car,Van,Reply", *(f"{n},Yes,Bike,Car,Van,old" for n in (5, 9))
    )
    assert list(read(text)[0]) == ["Who", "Cycle? Reply", "Own? Bike", "Own? Car", "Own? Van", "Age Reply"]


def test_the_notes_on_a_second_row_name_an_option_that_helps():
    for second, label in (",kg", "mass kg"), ("text,stone", "mass stone"):
        text = lines("name,mass", second, "Ann,3", "Bo,4", "Cy,5")
        assert "header_row=[1, 2]" in read(text)[1]
        assert read(text, header_row=[1, 2])[0][label] == [3, 4, 5]


@pytest.mark.parametrize("sep", ",; \t")
def test_row_names_as_r_writes_them(sep):
    text = '"speed","gears"\n"A",21.5,6\n"B",22.8,4\n'.replace(",", sep)
    values, notes = read(text)
    assert values == {"column_1": ["A", "B"], "speed": [21.5, 22.8], "gears": [6, 4]}
    assert "row_names=False" in notes
    assert read(text, row_names=False)[0]["speed"] == ["A", "B"]


def test_bare_decimal_commas_are_not_taken_for_row_names():
    with pytest.raises(AmbiguityError, match="row_names=True"):
        read("name,price\nAnn,1,5\nBo,2,25\n")


@pytest.mark.parametrize(
    "text",
    [
        lines("name,age,n,town", *ROWS, "", "item,cost,count,shop", "pen,2,3,A", "ink,4,5,B"),
        lines("name,age,n,town", *ROWS, "Stock", "item,cost,count", "pen,2,3", "ink,4,5"),
        lines("name,age,n,town", *ROWS, "item,cost,count,shop", "pen,2,3,A", "ink,4,5,B"),
        lines("name,age,n,town", *ROWS, "item,cost,,", "pen,2,,", "ink,4,,"),
        lines("name,n,age", "Ann,7,41", "Bo,9,35", "Cy,4,52", "item,cost,shop", "pen,2,A", "ink,4,B"),
        lines("name,age,n,town", *ROWS, "item,age,cost,shop", "pen,2,3,A", "ink,4,5,B"),
        lines(
            "People,,,,",
            "name,job,town,,",
            "Ann,vet,Oslo,,",
            "Bo,vet,Rome,,",
            "Cy,cook,Bern,,",
            ",,,,",
            "Stock,,,,",
            "item,a,b,c,d",
            "pen,x,y,z,3",
            "ink,x,y,z,4",
        ),
        lines("name,age,n,town", *ROWS, "", "Stock", "item,a,b,c,d", "pen,x,y,z,3", "ink,x,y,z,4"),
        lines("name,age", "Ann,41", "Bo,35", "Cy,52", "", "item,a,b,c", "pen,1,5,3", "ink,7,2,4"),
        lines("name,age", "Ann,41", "Bo,35", "Cy,52", "", "item,cost in 2024", "pen,1", "ink,7"),
    ],
)
def test_stacked_tables_are_asked_about_and_each_can_be_read(text):
    with pytest.raises(AmbiguityError, match="more than one table") as caught:
        read(text)
    first, second, *_ = (read(text, **choice)[0] for choice in caught.value.choices.values())
    assert (first["name"], second["item"]) == (["Ann", "Bo", "Cy"], ["pen", "ink"])


def test_a_row_of_words_among_numbers_can_be_called_data():
    text = lines("name,age,n,town", *ROWS, "Di,unknown,refused,Graz", *ROWS)
    with pytest.raises(AmbiguityError, match=r"text=\['age', 'n'\]") as caught:
        read(text)
    assert read(text, **caught.value.choices["One table"])[0]["n"][2:5] == ["4", "refused", "7"]
    assert read(text, missing=["unknown", "refused"])[0]["n"][2:5] == [4, None, 7]
    assert len(read(text.replace("refused", "unknown"))[0]["n"]) == 7


@pytest.mark.parametrize(
    "right", [["name,age", "Ed,1", "Flo,5", "Gus,2", "Hal,6"], ["name,rate", "Ed,1", "Flo,5", ",", ","]]
)
def test_tables_that_touch_side_by_side_are_asked_about(right):
    text = lines(*map(",".join, zip(["name,age", "Ann,41", "Bo,35", "Cy,52", "Di,28"], right, strict=True)))
    with pytest.raises(AmbiguityError, match="side by side") as caught:
        read(text)
    first, second, _ = (read(text, **choice)[0] for choice in caught.value.choices.values())
    assert (first["age"], second["name"][:2]) == ([41, 35, 52, 28], ["Ed", "Flo"])


def test_columns_of_numbers_that_end_early_are_no_second_table():
    assert read(lines("day,a,b,c", "1,5,7,2", "2,3,9,4", "3,8,1,1", "4,2,,", "5,6,,"))[1] == ""


def test_a_figure_beside_the_header_is_no_label():
    with pytest.raises(AmbiguityError, match="last_column=4"):
        read(lines("name,age,n,town,,Correlation,-0.83", *(f"{row},,," for row in ROWS)))


@pytest.mark.parametrize(
    "footer",
    [
        [",,,", "Note: people who moved count twice so,,,", "the sum is above the true figure,,,"],
        ["Source: the club", "and its friends"],
        ["", "Confidential"],
        [",SUM,COUNT,"],
        ["Some", ",also write,,", "at,,the end,"],
        ["", "Source: Ann, Bo, Cy, Di, Ed and others"],
    ],
)
def test_a_footer_is_skipped_and_can_be_kept(footer):
    text, last = lines("name,age,n,town", *ROWS, *footer), 4 + len(footer)
    values, notes = read(text)
    assert values["age"] == [41, 35, 52]
    assert f"last_row={last}" in notes
    assert len(read(text, last_row=last)[0]["age"]) == 3 + sum(bool(row.strip(",")) for row in footer)


def test_a_last_row_with_gaps_is_data():
    for last in "Di,,,", "Di,unknown,,Graz", "Di,,,Graz":
        assert read(lines("name,age,n,town", *ROWS, last))[0]["name"][-1] == "Di"


def test_nothing_below_the_last_row_is_looked_at():
    text = lines("a,b", "1,2", "3,4", '5,"x,y,z', "6,7")
    with pytest.raises(TableError, match="Line 4"):
        read(text)
    assert read(text, last_row=3)[0] == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize(
    "above",
    [["name,age,n", "Ann,41,7"], ["name,town,age", "Ann,Oslo,41"], ["name,age", "Ann,41", "Bo,35"]],
)
def test_a_small_table_above_a_wider_one_is_asked_about(above):
    text = lines(*above, "", "item,a,b,c,d", "pen,1,5,3,8", "ink,7,2,4,8", "pad,3,9,9,1")
    with pytest.raises(AmbiguityError, match="more than one table") as caught:
        read(text)
    first, second = (read(text, **choice)[0] for choice in caught.value.choices.values())
    assert (first["age"][0], second["item"]) == (41, ["pen", "ink", "pad"])


@pytest.mark.parametrize(
    ("right", "table"),
    [
        (
            ["item,cost", "pen,3", "ink,4", "pad,9", "gum,1"],
            {"item": ["pen", "ink", "pad", "gum"], "cost": [3, 4, 9, 1]},
        ),
        (["name,age", "7,1", "9,5", "2,2", "4,6"], {"name": [7, 9, 2, 4], "age": [1, 5, 2, 6]}),
        (["from,rate", "10,0.5", ",", ",", ","], {"from": [10], "rate": [0.5]}),
        ([",", ",", "item,cost", "pen,3", "ink,4"], {"item": ["pen", "ink"], "cost": [3, 4]}),
    ],
)
def test_tables_side_by_side_are_asked_about_and_each_can_be_read(right, table):
    left = "name,age", "Ann,41", "Bo,35", "Cy,52", "Di,28"
    text = lines(*map(",,".join, zip(left, right, strict=True)))
    with pytest.raises(AmbiguityError, match="side by side") as caught:
        read(text)
    first, second, both = (read(text, **choice)[0] for choice in caught.value.choices.values())
    assert first == {"name": ["Ann", "Bo", "Cy", "Di"], "age": [41, 35, 52, 28]}
    assert second == table
    assert list(both)[-1].endswith(list(table)[-1])


def test_an_empty_column_between_groups_of_numbers_is_only_pointed_out():
    values, notes = read(lines("shop,a,b,,c,d", "Oslo,1,5,,7,2", "Rome,9,4,,3,3"))
    assert values["d"] == [2, 3]
    assert "last_column=3" in notes


def test_a_stamp_in_the_corner_is_no_second_table():
    text = lines("Staff,,,,,Page:,1", ",,,,,By:,Di", "name,age,n,town,,,", *(f"{row},,," for row in ROWS))
    assert read(text)[0]["age"] == [41, 35, 52]


def test_a_lone_cell_at_the_end_is_pointed_out():
    text = lines("name,age,n,town", *ROWS, "Thanks for reading,,,")
    assert "last_row=4" in read(text)[1]
    assert read(text, last_row=4)[0]["name"] == ["Ann", "Bo", "Cy"]


READINGS = "2024-03-14,1.5,20", "2024-03-15,2.5,24", "2024-03-16,4,21", "2024-03-17,3,29"


@pytest.mark.parametrize(
    ("header", "label"),
    [
        ([",in,out", ",kWh,kWh", ",Avg,Avg"], "in kWh Avg"),
        (["day,in,out", ",$m,$m"], "in $m"),
        ([",in,out", "Start,2024-03-14,2024-03-14", "Count,4,4", "Series,A1X,A2X"], "in 2024-03-14 4 A1X"),
    ],
)
def test_more_rows_of_labels_are_asked_about(header, label):
    text = lines(*header, *READINGS, *READINGS)
    with pytest.raises(AmbiguityError, match="header_row=") as caught:
        read(text)
    joined, kept = caught.value.choices.values()
    assert read(text, **joined)[0][label] == [1.5, 2.5, 4, 3] * 2
    assert header[-1].split(",")[1] in list(read(text, **kept)[0].values())[1]


def test_an_odd_value_in_a_first_row_of_data_casts_no_doubt_on_the_header():
    _, notes = read(lines("id,age,ticket", "1,22,A/5 211", "2,38,17599", "3,26,3101", "4,35,1138"))
    assert "Kept 'ticket' as text" in notes and "header_row" not in notes


@pytest.mark.parametrize("remarks", [2, 150])
def test_remarks_in_a_column_of_their_own_are_a_footer(remarks):
    footer = ["---,,,,", *(f"Remark {number},,,," for number in range(remarks))]
    values, notes = read(lines("Notes,name,age,n,town", *(f",{row}" for row in ROWS), *footer))
    assert values["age"] == [41, 35, 52] and f"last_row={5 + remarks}" in notes


def test_footnotes_need_no_gap():
    footnote = "1 The figures for the year before have been adjusted for late reports.,,,"
    values, notes = read(lines("name,age,n,town", *ROWS, footnote, "2 Provisional.,,,"))
    assert values["name"] == ["Ann", "Bo", "Cy"] and "last_row=6" in notes


def test_a_lone_cell_above_a_footer_is_kept_with_a_note():
    text = lines("name,age,n,town", *ROWS, "Provisional,,,", "Source: the club,,,")
    values, notes = read(text)
    assert values["name"][-1] == "Provisional" and "If that is no data, pass last_row=4" in notes
    assert read(text, last_row=4)[0]["name"] == ["Ann", "Bo", "Cy"]


def test_a_tall_header_that_a_gap_sets_off():
    header = ",State,Town,,,Jobless", "Area,postal,postal,,Labour,rate", "code,code,code,Name,force,(%)"
    rows = (f"A{n},1{n},4{n * n},Town {n},{900 - n * n},3.{n}" for n in range(1, 7))
    values, _ = read(lines("Work by town,,,,,", ",,,,,", *header, ",,,,,", *rows))
    labels = [
        "Area code",
        "State postal code",
        "Town postal code",
        "Name",
        "Labour force",
        "Jobless rate (%)",
    ]
    assert list(values) == labels
    assert values["Labour force"] == [899, 896, 891, 884, 875, 864]


def test_a_stray_error_under_the_table_is_no_row():
    values, notes = read(lines("name,age,n,town", *ROWS, ",,#REF!,"))
    assert values["name"] == ["Ann", "Bo", "Cy"]
    assert "last_row=5" in notes


@pytest.mark.parametrize("under", [["", "Footnotes:", "1,Counted in May", "About:"], [",,,,,0", ""]])
def test_the_first_of_two_tables_ends_above_its_footnotes(under):
    rows = [f"{name},{n},{n + 3},{n * 2},7,{n + 9}" for n, name in enumerate("abcdefgh", 11)]
    text = lines("k,u,v,w,x,y", *rows, *under, "Title,Pupils,Year", "Wales,4,2020", "Kent,5,2021")
    with pytest.raises(AmbiguityError) as caught:
        read(text)
    assert read(text, **caught.value.choices["First table"])[0]["k"] == list("abcdefgh")


@pytest.mark.parametrize("options", [{}, {"sep": ","}])
def test_a_count_on_the_first_line_is_skipped(options):
    values, notes = read(lines("4", "0,0.21", "0.25,0.12", "0.5,0.23", "0.75,0.11"), **options)
    assert [*values.values()][-1] == [0.21, 0.12, 0.23, 0.11]
    assert "Skipped '4' above row 2" in notes


def test_a_whole_number_over_decimal_commas_is_one_column():
    assert [*read(lines("4", "0,21", "1,5", "2,25", "7,75"))[0].values()] == [[4, 0.21, 1.5, 2.25, 7.75]]


@pytest.mark.parametrize(("cell", "is_offered"), [("16a", False), ("2010-2011", False), ("withheld", True)])
def test_a_cell_with_digits_is_not_offered_as_missing(cell, is_offered):
    notes = read(lines("team,seed", "a,1", "b,2", f"c,{cell}", "d,4", "e,5", "f,6"))[1]
    assert repr(cell) in notes
    assert ("missing=" in notes) == is_offered


def test_some_of_the_given_header_rows_may_be_empty():
    text = "Sales\n,Net,Net\n\nregion,Spring,Fall\nNorth,1,2\nSouth,5,7\n"
    assert list(read(text, header_row=[2, 3, 4])[0]) == ["region", "Net Spring", "Net Fall"]
    with pytest.raises(TableError, match="Row 3 is empty"):
        read(text, header_row=3)


@pytest.mark.parametrize("title", ["Table 2,Costs,", "\n,Costs,", "\nCosts,,2024\n", "\nTable 2,Costs"])
@pytest.mark.parametrize("more", ["", ",9"])
def test_the_first_of_two_tables_ends_above_the_title_of_the_next(title, more):
    second = "k,c,d" + ",e" * bool(more), *(f"{row}{more}" for row in ("q,1,2", "r,3,4", "s,5,9"))
    text = lines("name,a,b", "w,1,2", "x,3,4", "y,5,7", "z,8,1", title, *second)
    with pytest.raises(AmbiguityError, match="last_row=5") as caught:
        read(text)
    assert read(text, **caught.value.choices["First table"])[0]["a"] == [1, 3, 5, 8]


@pytest.mark.parametrize("heading", ["B,Fruit,,", ",,Fruit,"])
def test_headings_of_groups_after_empty_rows_start_no_table(heading):
    rows = [row for n in range(3) for row in (f"1,x,1{n},2", f"2,y,3,4{n}", "3,z,5,7", ",,,", heading)]
    values, notes = read(lines("code,name,a,b", *rows, "4,w,8,1", "5,v,6,6"))
    assert len(values["b"]) == 14 and "Fruit' in row 6" in notes


def test_lists_of_any_length():
    baskets = [[f"item {at}" for at in range(1 + n % 5)] for n in range(400)] + [list("abcdefgh")]
    with open_table(io.StringIO(lines(*map(",".join, baskets))), ReadOptions(header_row=False)) as table:
        columns = (column.to_pylist() for column in table.read_all().columns)
    assert [list(filter(None, row)) for row in zip(*columns, strict=True)] == baskets


@pytest.mark.parametrize("levels", [None, ["kind", "stat"]])
@pytest.mark.parametrize("index", [list("abcde"), [2001, 2002, 2003, 2004, 2005]])
def test_the_header_that_pandas_writes_for_several_levels(levels, index):
    columns = pd.MultiIndex.from_product([["price", "units"], ["low", "high"]], names=levels)
    numbers = [[10.5 + row * 7 % 5, 31.25 + row, 170 - row * row, 333 + row] for row in range(5)]
    text = pd.DataFrame(numbers, pd.Index(index, name="key"), columns).to_csv()
    for values, _ in read(text), read(text, header_row=[1, 2, 3]):
        assert list(values) == ["key", "price low", "price high", "units low", "units high"]
        assert values["key"] == index


def test_headings_of_groups_under_two_rows_of_labels_are_no_index_names():
    rows = ["Europe,,", "Oslo,15,27", "Rome,31,49", "Asia,,", "Baku,52,61", "Doha,77,83"]
    assert read(lines(",Net,Net", ",Spring,Autumn", *rows))[0]["column_1"][0] == "Europe"


def test_spare_empty_cells_after_a_column_that_is_always_filled():
    values, notes = read(lines("a,b,c", "1,x,3", "2,y,4,,,", "3,z,5", "4,w,9,", "5,v,7"))
    assert values["c"] == [3, 4, 5, 9, 7] and "empty cells" in notes


def test_a_first_record_that_stands_for_unknown_is_data():
    rows = [f"{n},N{n}x,{n * 7 % 11},2020-01-{n + 10}" for n in range(1, 12)]
    assert read(lines("id,name,size,day", "-1,Unknown,Unknown,Unknown", *rows))[0]["id"][:2] == [-1, 1]


def test_no_header_of_dozens_of_rows_is_suggested():
    rows = [*(f"Item {n}x,," for n in range(25)), *(f"It{n}x,{n * 7 % 11},{n * n}" for n in range(200))]
    notes = read(lines("name,a,b", *rows))[1]
    assert "at the top" in notes and "header_row=[" not in notes


def test_a_header_with_no_rows_is_not_offered_as_a_table():
    text = "Agency,Rate,Spots\nHartford,Ann,\nAdults,,\nitem,net,units\na,1,2\nb,3,4\nc,5,6\n"
    with pytest.raises(AmbiguityError, match="No data follows the labels in row 1") as asked:
        read(text, header_row=1)
    assert asked.value.choices == {
        "Next table": {"header_row": 4},
        "One table": {"header_row": 1, "last_row": 7},
    }
