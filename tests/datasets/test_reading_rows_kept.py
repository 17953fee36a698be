"""Rows and cells that only look like comments, headers, totals or dates."""

import datetime as dt
import io
import random

import openpyxl
import pytest

from oryxnb.tables import AmbiguityError, TableError
from tests.reading import column, lines, read


def workbook(*rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def choices(text, **options):
    with pytest.raises(AmbiguityError, match="more than one table") as asked:
        read(text, **options)
    return asked.value.choices


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_label_that_starts_with_a_hash_is_data(name):
    rows = ["metric,jan,feb", "Revenue,1200,1350", "# of orders,,", "Returns,2,7"]
    content = lines(*rows) if name == "t.csv" else workbook(*(row.split(",") for row in rows))
    columns, notes = read(content, name)
    assert columns["metric"] == ["Revenue", "# of orders", "Returns"]
    assert "'# of orders' in row 3 as data" in notes
    assert read(content, name, comments=True)[0]["metric"] == ["Revenue", "Returns"]


@pytest.mark.parametrize("rows", [("a,1", "# why", "b,2"), ("7,1", "# why,", "8,2", "9,5")])
def test_a_comment_is_named_and_can_be_kept(rows):
    text = lines("k,n", *rows, "# end")
    columns, notes = read(text)
    assert len(columns["k"]) == len(rows) - 1
    assert "'# why' in row 3" in notes
    assert "comments=False" in notes
    assert len(read(text, comments=False)[0]["k"]) == len(rows) + 1


@pytest.mark.parametrize("comments", [None, True])
@pytest.mark.parametrize("keys", [["a", "b", "c"], [11, 25, 47]])
def test_a_bare_hash_is_a_comment(keys, comments):
    text = lines("k,n", "#", "# 2025", "#", f"{keys[0]},71", "#", f"{keys[1]},73", f"{keys[2]},20", "#")
    columns, notes = read(text, comments=comments)
    assert columns == {"k": keys, "n": [71, 73, 20]}
    assert "'#' in row 2" in notes
    assert read(text, comments=False)[0]["k"].count("#") == 4


@pytest.mark.parametrize("caption", [[], ["Count of bikes,Column Labels,,"]])
def test_stacked_pivot_tables_are_asked_about(caption):
    header = [*caption, "Row Labels,No,Yes,Grand Total"]
    first = [*header, "Female,531,207,738", "Male,118,346,464", "Grand Total,649,553,1202"]
    second = [*header, "Young,71,39,110", "Old,130,59,189", "Grand Total,201,98,299"]
    text = lines(*first, ",,,", ",,,", *second)
    found = choices(text)
    assert read(text, **found["First table"])[0]["Row Labels"] == ["Female", "Male"]
    assert read(text, **found["Next table"])[0]["Row Labels"] == ["Young", "Old"]


def test_stacked_tables_can_be_read_as_one():
    text = lines("k,a,b", "p,11,25", "q,37,4", "", "Later,c,d", "r,52,60", "s,7,83", "", "Source: us")
    whole = choices(text)["One table"]
    assert whole == {"header_row": 1, "last_row": 7}
    assert read(text, **whole)[0]["k"] == ["p", "q", "Later", "r", "s"]


def test_a_last_header_row_of_codes_gets_the_header_row_that_cures_it():
    rows = [f"day {chr(65 + n)},{2018 + n % 3},{n * 7 % 31},{n * n % 23},{n * 5 % 17},{n}" for n in range(20)]
    text = lines("Date,Year,North,South,West,Order", "DayMonth,Yr,01,03,08,Sort", *rows)
    assert "pass header_row=[1, 2]." in read(text)[1]
    assert read(text, header_row=[1, 2])[0]["North 01"][:2] == [0, 7]
    assert "header_row" not in read(text.replace("Yr", "2018"))[1]


def test_rows_between_those_of_the_header_are_named():
    text = lines("k,n", "a,15", "", "b,27", "key,count", "c,31", "d,48")
    columns, notes = read(text, header_row=[1, 5])
    assert columns == {"k key": ["c", "d"], "n count": [31, 48]}
    assert "Skipped 'a 15' in row 2, 'b 27' in row 4 between" in notes


def test_a_hint_names_headers_and_not_rows_of_data():
    rows = ["Inputs,,,Job,Grant,Stock,Options,,", "Grant,25,,Job 1,25,40,2500,,"]
    rows += ["Stock,40,,Job 2,30,50,3000,,", "Options,2500,,Job 3,20,35,2000,,", "Years,4,,,,,,,"]
    rows += [",,,Price,Year 1,Year 2,Year 3,Year 4,Year 5"]
    rows += [f"{at},9375,,{at * 5},{at * 311},{at * 17},{at + 90},7,{at % 3}" for at in range(1, 15)]
    found = choices(lines(*rows))
    assert (found["First table"]["header_row"], found["Next table"]["header_row"]) == (1, 6)


def test_equal_rows_are_no_totals_if_the_total_needs_them():
    chance = random.Random(1)
    amounts = [chance.randrange(10**6, 10**8) for _ in range(30)]
    amounts[10] = amounts[11]
    rows = [f"loan {chr(65 + at % 26)}{at},{amount}" for at, amount in enumerate(amounts)]
    columns, notes = read(lines("name,amount", *rows, f"Total,{sum(amounts)}"))
    assert columns["amount"] == amounts
    assert "twice" not in notes


def test_a_note_says_that_rows_with_the_label_of_totals_may_stay():
    chance, rows = random.Random(2), []
    for town in range(12):
        votes = [chance.randrange(10**4, 10**5) for _ in range(3)]
        counts = zip(["Ann", "Bo", "Cy", "Cast"], [*votes, sum(votes) + 9000 * (town == 5)], strict=True)
        rows += [f"town {chr(65 + town)},{name},{number}" for name, number in counts]
    chance.shuffle(rows)
    text = lines("town,name,votes", *rows)
    assert "may leave up to 1 more with 'Cast' in 'name'" in read(text)[1]
    assert read(text, totals=True)[0]["name"].count("Cast") == 1


def test_one_date_does_not_make_a_date_of_an_amount():
    content = workbook(["name", "Min"], ["Ann", dt.date(1995, 12, 7)], ["Bo", 36000])
    assert read(content, "t.xlsx")[0]["Min"] == ["1995-12-07", "36000"]
    assert read(content, "t.xlsx", epoch="1899-12-30")[0]["Min"][1] == dt.date(1998, 7, 24)


def test_a_mark_among_dates_may_have_digits():
    assert "missing=['404 error']" in column("2024-03-14", "404 error", "2024-03-15", "2024-03-16")[1]


@pytest.mark.parametrize(
    "sign", ["EncryptedPackage".encode("utf-16-le"), b"\x09\x08\x10\0\0\x06\x05\0" + bytes(12) + b"\x2f\0"]
)
def test_an_encrypted_workbook_is_named_as_such(sign):
    with pytest.raises(TableError, match="It is encrypted"):
        read(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504) + sign, "t.xls")


def test_a_hint_names_the_header_above_a_heading_and_no_numbered_row():
    key = ["Column,Description,,,Contact", *(f"{word},About it,,,Ask" for word in ["Id", "Case", "Step"])]
    steps = [f",,{at},Step {at}," for at in range(1, 9)]
    text = lines(
        *key, ",,,,", "Request,Reply,Id,Case,Status", "Sign on,Done,,,", *steps[:2], ",,,,", *steps[2:]
    )
    found = choices(text, header_row=1)
    assert found["Next table"] == {"header_row": 6}
