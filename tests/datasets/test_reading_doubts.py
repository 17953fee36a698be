"""Where a file leaves evidence against a reading, the reader says so or asks."""

import random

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


def test_the_option_skips_only_a_bare_total_with_no_sum(tmp_path):
    rows = [f"{name}{at},{1000 + 37 * at * at % 911}" for at in range(12) for name in "ab"]
    rows[5], rows[11], rows[17] = "Total,1013", "Q1 total,1207", "Ohio (total),1119"
    rows[8], rows[-1] = "Total Wine,1100", "Total Recall,1150"
    columns, notes = read(tmp_path, "\n".join(["name,n", *rows, ""]), totals=True)
    kept = [name for name in columns["name"] if "total" in name.lower()]
    assert kept == ["Total Wine", "Q1 total", "Ohio (total)", "Total Recall"]
    assert "Kept 'Total Wine' in row 10, 'Q1 total' in row 13" in notes[0]


def votes(last_winner):
    towns = {"Ira": [114, 127, 23], "Irasburg": [265, 341, 72], "Jay": [942, 119, 17]}  # 942 is all above it
    rows = ["town,candidate,votes"]
    for town, counts in towns.items():
        names = [last_winner if town == "Jay" else "Cole", "Page", "Blanks", "Total Votes Cast"]
        rows += [f"{town},{name},{n}" for name, n in zip(names, [*counts, sum(counts)], strict=True)]
    return "\n".join(rows) + "\n"


@pytest.mark.parametrize("totals", [None, True])
def test_a_part_of_a_named_total_is_kept_though_it_equals_another_sum(tmp_path, totals):
    values, _ = read(tmp_path, votes("Cole"), totals=totals)
    assert values["votes"] == [114, 127, 23, 265, 341, 72, 942, 119, 17]


def test_such_a_part_with_a_label_of_its_own_is_asked_about(tmp_path):
    with pytest.raises(TableError, match="may hold totals: 'Jay Brought forward' in row 10"):
        read(tmp_path, votes("Brought forward"))


@pytest.mark.parametrize("size", [20, 1100])
@pytest.mark.parametrize(("gap", "width"), [("\n", 3), ("", 3), ("\n", 2)])
def test_a_second_header_may_have_digits(tmp_path, size, gap, width):
    def table(*labels):
        rows = [labels, *(("Oslo", n * 37 % 101, n * 53 % 97) for n in range(size))]
        return "".join(",".join(map(str, row[:width])) + "\n" for row in rows)

    text = table("city1", "cases1", "deaths1") + gap + table("place2", "tests2", "beds2")
    with pytest.raises(TableError, match="more than one table") as caught:
        read(tmp_path, text)
    assert len(read(tmp_path, text, **caught.value.choices["First table"])[0]["cases1"]) == size
    assert len(read(tmp_path, text, **caught.value.choices["Next table"])[0]["tests2"]) == size


def test_a_mark_around_all_words_is_offered_as_the_quote(tmp_path):
    text = "|Food|\t|kCal|\n|Apple|\t52\n|Pear|\t57\n|Plum|\t46\n"
    assert "pass quote='|'" in " ".join(read(tmp_path, text)[1])
    assert read(tmp_path, text, quote="|") == ({"Food": ["Apple", "Pear", "Plum"], "kCal": [52, 57, 46]}, [])
    assert not read(tmp_path, "page,hits\n/a/,52\n/b/,57\n/c/,46\n")[1]


def test_a_label_with_nothing_under_it_heads_no_other_column(tmp_path):
    text = "Country,,,Range,\n,Code,Region,Low,High\nPeru,PE,AM,31,47\nChad,TD,AF,15,29\nFiji,FJ,AP,52,58\n"
    assert list(read(tmp_path, text)[0]) == ["Country", "Code", "Region", "Range Low", "Range High"]


def test_a_row_of_headings_is_not_skipped_in_favor_of_a_guess(tmp_path):
    header = ",State,,Mayor,\nward,Senator,,,\n,Ash,Birch,Cedar,Dale\n"
    values, _ = read(tmp_path, header + "a,31,47,12,66\nb,15,29,40,8\nc,52,58,71,33\n")
    assert list(values) == ["ward", "State Senator Ash", "State Senator Birch", "Mayor Cedar", "Mayor Dale"]


def test_the_offer_for_a_tall_header_keeps_its_first_row(tmp_path):
    about = [f"About {name},{name},{name}" for name in ("a", "b", "c", "d")]
    about += ["Month,2,2", "Start,2024-03-01,2024-03-01", "End,2024-03-28,2024-03-28", "Count,28,28"]
    rows = [f"2024-03-{day:02},{day * 37 % 101}.5,{day * 53 % 97}.5" for day in range(1, 29)]
    with pytest.raises(TableError, match=r"pass header_row=\[1, 10\]"):
        read(tmp_path, "\n".join([",Men,Women", *about, "Series,A1X,A2X", *rows, ""]))


def test_one_town_that_is_off_does_not_keep_the_totals_of_its_district(tmp_path):
    rows, chance = [], random.Random(1)
    for town in range(60):
        counts = {name: chance.randrange(1000, 9000) for name in ("Ash", "Birch", "Cedar")}
        counts["Cast"] = sum(counts.values()) + 20_000 * (town == 7)
        rows += [f"D{town // 6},T{town},{name},{count}" for name, count in counts.items()]
    chance.shuffle(rows)
    values, notes = read(tmp_path, "\n".join(["district,town,name,votes", *rows, ""]), totals=True)
    assert [town for town, name in zip(values["town"], values["name"], strict=True) if name == "Cast"] == [
        "T7"
    ]
    assert len(values["name"]) == 181 and "Kept 1 of the rows with that label" in " ".join(notes)


def test_a_label_among_numbers_is_not_offered_as_a_missing_mark(tmp_path):
    notes = " ".join(read(tmp_path, "k,n\na,31\nb,47\nc,Turnout:\nd,12\ne,66\n")[1])
    assert "'Turnout:' in row 4 is no number" in notes and "missing=" not in notes


def test_the_left_table_keeps_the_names_that_a_spacer_sets_off(tmp_path):
    rows = [f"L{n},,{n * 37 % 101},{n * 53 % 97},," + (f"x{n},{n}" if n < 4 else ",") for n in range(9)]
    text = "\n".join(["land,,a,b,,kind,c", *rows, ""])
    with pytest.raises(TableError, match="side by side") as caught:
        read(tmp_path, text)
    assert list(read(tmp_path, text, **caught.value.choices["Left table"])[0]) == ["land", "a", "b"]


def test_a_total_whose_parts_follow_it_has_lost_no_figures(tmp_path):
    rows = ["Stayed,,", "Total moved,4468,9010", "Home,4327,8700", "Abroad,141,310"]
    values, notes = read(tmp_path, "\n".join(["kind,returns,people", *rows, ""]), totals=True)
    assert "Total moved" not in values["kind"] and "with a figure" not in " ".join(notes)
