"""Files as people save them give the same table as a clean one, or a message that says why not."""

import bz2
import contextlib
import csv
import datetime as dt
import gzip
import io
import json
import lzma
import sqlite3
import zipfile
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading import CLEAN, TABLE, column, lines, read

from oryxnb.tables import AmbiguityError, ReadOptions, TableError, delimited, open_table
from oryxnb.tables import table as table_module


def swap(*pairs, text=CLEAN):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        text = text.replace(old, new)
    return text


def days(*spelled):
    return swap("2024-03-14", spelled[0], "2024-03-02", spelled[1], "2024-11-25", spelled[2])


UNTIDY = {
    "clean": (CLEAN, ""),
    "semicolons": (swap(",", ";"), ""),
    "tabs": (swap(",", "\t"), ""),
    "bars": (swap(",", "|"), ""),
    "byte-order mark": ("\ufeff" + CLEAN, ""),
    "windows": (swap("\n", "\r\n"), ""),
    "old mac": (swap("\n", "\r"), ""),
    "loose accent": (swap("ë", "e\u0308"), "Joined accents"),
    "no last cell": (swap("7,\n", "7\n"), "too few cells"),
    "separator hint": ("sep=;\n" + swap(",", ";"), ""),
    "title": ("Sales, by name\n\n" + CLEAN, "above the header in row 3"),
    "title with separators": ("Sales,,,\n,,,\n" + CLEAN, "'Sales'"),
    "title on two lines": ('"Sales\n2024"\n' + CLEAN, "above the header"),
    "details": ("Exported:,2024-05-01\nBy,Ann\n" + CLEAN, "Exported"),
    "comments": ("# a, b, c\n" + swap("Zoë", "# checked\nZoë"), "# checked"),
    "group names": (",,Amounts,\n" + CLEAN, "Amounts"),
    "units": (swap("units\n", "units\n,,EUR,-\n"), "price in EUR"),
    "empty rows": (swap("Zoë", "\n   \n,,,\nZoë") + ",,,\n" * 40, "43 empty rows"),
    "header again": (swap("Cy", "name,day,price,units\nCy"), "repeat of the header"),
    "totals": (CLEAN + "Total,,1221.25,1203\n", "totals row"),
    "totals with more words": (CLEAN + "Total sales:,,1221.25,\n", "totals row"),
    "totals with no name": (CLEAN + ",,1221.25,1203\n", "totals row"),
    "totals and footer": (CLEAN + "\nTOTAL,,1221.25,\n\nFigures are before tax\n", "before tax"),
    "source line": (CLEAN + "Source: the shop\n", "the shop"),
    "code fence": (f"```csv\n{CLEAN}```\n", "```"),
    "padding": (swap(",", " , ", "Cy", " Cy"), "spaces"),
    "padded quotes": (swap(",2024-03-14", ', "2024-03-14"'), ""),
    "separator after each row": (swap("\n", ",\n"), "column 5"),
    "separator after the data": (swap("\n", ",\n", "units,", "units"), ""),
    "decimal comma": (swap(",", ";", ".", ","), "decimal comma"),
    "thousands commas": (swap("1234.5", '"1,234.5"', "1200", '"1,200"'), "thousands"),
    "thousands points": (swap(",", ";", ".", ",", "1234", "1.234", "1200", "1.200"), "thousands"),
    "thousands spaces": (swap("1234", "1\u202f234", "1200", "1\u00a0200"), "thousands"),
    "thousands apostrophes": (swap("1234", "1’234", "1200", "1’200"), "thousands"),
    "money": (swap("1234.5", "$1234.5", "-20.25", "($20.25)", ",7,", ",$7,"), "unit $"),
    "minus signs": (swap("-20.25", "−20.25", "1200", "１２００"), ""),
    "minus last": (swap("-20.25", "20.25-"), "end in a minus as negative"),
    "missing mark": (swap("7,\n", "7,#N/A\n"), "'#N/A' as missing"),
    "day first": (days("14/03/2024", "02/03/2024", "25/11/2024"), "day first"),
    "month first": (days("3/14/24", "3/2/24", "11/25/24"), "month first"),
    "year first": (days("2024/3/14", "2024.03.02", "2024年11月25日"), ""),
    "month names": (days("14 Mar 2024", '"Sat, March 2nd, 2024"', "25-NOV-24"), "two-digit"),
}


@pytest.mark.parametrize("kind", UNTIDY)
def test_an_untidy_file_gives_the_clean_table(kind):
    text, note = UNTIDY[kind]
    values, notes = read(text)
    assert values == TABLE
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12", "-05"],
        ["1868", "1663-", "186-", "1851"],
        ["-3", "12-", "7"],
        ["99", "50", "1", "1-", "1-"],
        ["18", "40", "65-"],
        ["12.-", "7.50"],
        ["NA", "None", "null", "US"],
        ["123456789012345678901234567890", "1"],
        ["9007199254740993", "0.5"],
        ["12345678901234567.89", "1.5"],
        ["+4412345678", "+4412345679"],
        ["2310009E13", "12E3"],
        ["1e999", "1"],
        ["0x1F", "12"],
        ["1.2.10", "1.3.11"],
        ["10.200.100.100", "192.168.100.200"],
        ["5 kg", "7 lb"],
        ["10²", "3"],
        ["2024-02-30", "2024-03-01"],
        ["13/01/2024", "01/13/2024"],
        ["2024-01-01T10:00Z", "2024-01-01T10:00"],
        ["true", "1"],
        ['5" pipe', "two\nlines", "a, b"],
    ],
)
def test_values_that_a_type_would_damage_stay_text(cells):
    assert column(*cells)[0] == cells


def test_the_note_on_accents_gives_the_option_that_keeps_them():
    text = "id,a,b\n1,e\u0308,x\n2,y,o\u0308\n"
    assert "pass text=['id', 'a', 'b']." in read(text, text=["id"])[1]
    assert read(text, text=["id", "a", "b"])[0]["a"] == ["e\u0308", "y"]


def test_versions_stay_text():
    assert read("kind,version\na,1.10\nb,1.1\n")[0]["version"] == ["1.10", "1.1"]


def test_long_integers_are_exact():
    assert column("9007199254740993", "", "-1")[0] == [9007199254740993, None, -1]


def test_times():
    assert column("1/31/2024 12:05 AM", "2/1/2024 1:05:09.5 pm", "2/2/2024")[0] == [
        dt.datetime(2024, 1, 31, 0, 5),
        dt.datetime(2024, 2, 1, 13, 5, 9, 500_000),
        dt.datetime(2024, 2, 2),
    ]
    values, notes = column("2024-01-01T10:00:00+02:00", "2024-01-01 08:00:00 UTC")
    assert values == [dt.datetime(2024, 1, 1, 8, tzinfo=dt.UTC)] * 2
    assert "UTC" in notes


def test_ambiguous_dates_name_the_column_and_the_argument():
    with pytest.raises(AmbiguityError, match=r"'x'.*'03/04/2024'.*dayfirst=True"):
        column("03/04/2024", "05/06/2024")
    assert column("03/04/2024", dayfirst=True)[0] == [dt.date(2024, 4, 3)]
    assert column("03/04/2024", dayfirst=False)[0] == [dt.date(2024, 3, 4)]
    assert read("a,b\n03/04/2024,25/04/2024\n")[0]["a"] == [dt.date(2024, 4, 3)]


def test_ambiguous_numbers():
    with pytest.raises(AmbiguityError, match=r"'x'.*'1.234'.*decimal="):
        column("1.234", "5.678", sep=";")
    assert column("1.234", sep=";", decimal=",")[0] == [1234]
    assert column("1.234", sep=";", decimal=".")[0] == column("1.234")[0] == [1.234]
    values, notes = column("1,234", "5")
    assert values == [1234, 5]
    assert "decimal=','" in notes


def test_a_given_convention_always_wins():
    ticked = 'who,ticked,score\na,3,1.5\nb,"1,1",2.25\nc,"1,10",4.5\n'
    assert read(ticked)[0]["ticked"] == ["3", "1,1", "1,10"]
    assert read(ticked, decimal=",")[0]["score"] == ["1.5", "2.25", "4.5"]
    assert column("1,1", "1,10", sep=";", decimal=".")[0] == ["1,1", "1,10"]
    values, notes = column("3/14/2024", dayfirst=True)
    assert values == ["3/14/2024"]
    assert "dayfirst=" in notes


def test_two_digit_years_far_ahead_are_asked_about():
    days = "6/17/67", "5/30/88", "6/14/14"
    with pytest.raises(AmbiguityError, match=r"1967 or 2067.*latest_year="):
        column(*days)
    assert [day.year for day in column(*days, latest_year=2024)[0]] == [1967, 1988, 2014]
    assert [day.year for day in column(*days, latest_year=2090)[0]] == [2067, 2088, 2014]
    assert column("6/17/29")[0] == [dt.date(2029, 6, 17)]


def test_day_counts_in_a_column_named_as_a_date():
    text = "OrderDate,paid_at,updates\n45365,45365.75,45365\n45366,,45366\n"
    values, notes = read(text)
    assert values == {
        "OrderDate": [dt.date(2024, 3, 14), dt.date(2024, 3, 15)],
        "paid_at": [dt.datetime(2024, 3, 14, 18), None],
        "updates": [45365, 45366],
    }
    assert "epoch=False" in notes
    assert read(text, epoch=False)[0]["OrderDate"] == [45365, 45366]
    assert read("date\n1\n2\n", header_row=1, epoch="1960-01-01")[0]["date"][0] == dt.date(1960, 1, 2)


@pytest.mark.parametrize("kind", UNTIDY)
def test_the_options_that_were_used_repeat_the_reading(kind):
    with open_table(io.StringIO(UNTIDY[kind][0])) as table:
        used = table.report.used
    assert read(UNTIDY[kind][0], **vars(used))[0] == TABLE


def test_options_as_text():
    options = ReadOptions.from_text(
        {"header_row": "1,2", "last_row": "9", "quote": "false", "epoch": "1904-01-01"}
    )
    assert options == ReadOptions(header_row=[1, 2], last_row=9, quote=False, epoch="1904-01-01")


def test_an_error_says_which_options_it_is_about_and_what_was_used():
    with pytest.raises(AmbiguityError) as caught:
        read("Days\n\na;b\n03/04/2024;1\n")
    used = caught.value.report.used
    assert (caught.value.options, used.sep, used.header_row) == (("dayfirst",), ";", 3)
    with pytest.raises(TableError) as caught:
        read(CLEAN.encode("cp1252"))
    assert caught.value.options == ("encoding",)


@pytest.mark.parametrize("given", [{}, {"encoding": "ascii"}])
@pytest.mark.parametrize(
    ("word", "encoding"), [("Liège", "cp1252"), ("Liège", "mac_roman"), ("Омск", "cp1251"), ("서울", "cp949")]
)
def test_an_error_shows_how_a_word_reads_in_each_encoding(word, encoding, given):
    content = f"town,n\n{word},1\n".encode(encoding)
    with pytest.raises(TableError, match=f"'{word}' with encoding='{encoding}'"):
        read(content, **given)
    assert read(content, encoding=encoding)[0]["town"] == [word]


def test_options_overrule_what_is_found():
    assert read("x,y\na,b\n1,2\n", header_row=2)[0] == {"a": [1], "b": [2]}
    assert read("a:b\n1:2\n", sep=":")[0] == {"a": [1], "b": [2]}
    assert column(" 1.50", text=["x"])[0] == [" 1.50"]
    assert column("NA", "-999", "US", missing=["NA", -999])[0] == [None, None, "US"]
    assert read(CLEAN.encode("cp1252"), encoding="cp1252")[0] == TABLE
    assert read(CLEAN.encode("utf-16"), encoding="utf-16")[0] == TABLE


@pytest.mark.parametrize("kept", [0, 1 << 30], ids=["parsed twice", "parsed once"])
def test_what_comes_late_in_a_long_file_counts(monkeypatch, kept):
    monkeypatch.setattr(table_module, "KEPT_IN_MEMORY", kept)
    monkeypatch.setattr(delimited, "LONGEST_ROW", 4096)
    monkeypatch.setattr(delimited, "_PIECE_ROWS", 1000)
    rows = [f"{n},{n},{n},01/02/2024" if n % 97 else f"{n},{n},{n}" for n in range(1, 20_001)]
    values, notes = read("\n".join(["n,a,b,c", *rows, "20001,oops,0.5,31/01/2024"]))
    assert values["n"] == list(range(1, 20_002))
    assert values["a"][-2:] == ["20000", "oops"]
    assert values["b"][-2:] == [20_000, 0.5]
    assert values["c"][0] == dt.date(2024, 2, 1)
    assert "'oops' in row 20002" in notes


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "Row 4 has more cells"),
        ('a,b\n1,2\n3,"Lee, Ann\n5,6\n', "Line 3 has a quotation mark"),
        (CLEAN.encode("cp1252"), "encoding="),
        (b"a,b\n" + b"1,2\n" * 9000 + b"3,\xe9\n", "encoding="),
        (b"a,b\n" + b"x,y\n" * 9000 + b"z,\xe9\n" + b"x,y\n" * 99, "Line 9002 is not text"),
        (b"a,b\n" + b"x,y\n" * 9000 + b"x,\xc3\nx,\xa9\n" + b"x,y\n" * 99, "Line 9002 is not text"),
        (CLEAN.encode("ascii", "ignore").decode().encode("utf-16-le"), "encoding="),
        (gzip.compress(CLEAN.encode())[:-12], "ended before"),
        (b"PK\3\4 broken", "not a zip"),
        (b"PAR1\x15 broken", "arquet"),
        ("<!DOCTYPE html><p>Please sign in", "web page"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(TableError, match=f"Can't read t.csv.*{cause}"):
        read(content)


def test_wrong_options_are_refused():
    for options, message in [
        ({"day_first": True}, "Did you mean 'dayfirst'"),
        ({"encoding": "klingon"}, "encoding= must be"),
        ({"header_row": 0}, "counted from 1"),
        ({"header_row": [2, 1]}, "in order"),
        ({"header_row": 3, "last_row": 2}, "not above the header"),
        ({"quote": ";", "sep": ";"}, "other than the separator"),
        ({"latest_year": 30}, "a year"),
        ({"epoch": "excel"}, "a day"),
    ]:
        with pytest.raises(TableError, match=message):
            ReadOptions.of(options)
    with pytest.raises(TableError, match="Did you mean 'price'"):
        read(CLEAN, text="prize")


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("export/t.csv", content)
        archive.writestr("__MACOSX/._t.csv", "")
    return packed.getvalue()


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, zipped, lambda data: pa.compress(data, "zstd", True)]
)
def test_compressed(pack):
    assert read(pack(CLEAN.encode()), "download")[0] == TABLE


RECORDS = [dict(zip(TABLE, row, strict=True)) for row in zip(*TABLE.values(), strict=True)]


@pytest.mark.parametrize("name", ["t.json", "t.jsonl", "download"])
def test_json(name):
    assert read(json.dumps(RECORDS, default=str, indent=1), name)[0] == TABLE
    assert read("\n".join(json.dumps(record, default=str) for record in RECORDS), name)[0] == TABLE


@pytest.mark.parametrize(
    "document",
    [
        {"count": 3, "data": RECORDS},
        TABLE,
        {label: dict(enumerate(values)) for label, values in TABLE.items()},
        {"columns": list(TABLE), "data": [list(record.values()) for record in RECORDS]},
    ],
)
def test_json_layouts(document):
    assert read(json.dumps(document, default=str), "t.json")[0] == TABLE


def test_json_keeps_what_its_types_say():
    lines = '{"zip": "75001", "n": 9007199254740993}\n{"n": 1, "at": {"x": 1.234}, "tags": [1, "é"]}\n'
    assert read(lines, "t.jsonl")[0] == {
        "zip": ["75001", None],
        "n": [9007199254740993, 1],
        "tags": [None, '[1, "é"]'],
        "at.x": [None, 1.234],
    }
    with pytest.raises(TableError, match="Line 3 is not valid JSON"):
        read(lines + '{"n": \n', "t.jsonl")


WORDS = st.text(st.sampled_from("ab ,;\t|\"'\n#é漢"), max_size=8).map(lambda text: f"q{text}z")
NUMBERS = st.floats(allow_nan=False), st.integers(-(2**63), 2**63 - 1)


@settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.tuples(WORDS, *NUMBERS, st.datetimes(), WORDS), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_comes_back(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([list("abcde"), *rows])
    assert list(zip(*read(text.getvalue(), decimal=".")[0].values(), strict=True)) == rows


def test_a_binary_file_is_named_for_what_it_is():
    with contextlib.closing(sqlite3.connect("a.db")) as connection:
        connection.execute("CREATE TABLE t (n)")
    duckdb.connect("b.db").close()
    frame = pd.DataFrame({"n": [1, 2]})
    frame.to_feather("c.csv"), frame.to_pickle("d.pkl"), frame.to_stata("e.dta")
    for name in "a.db", "b.db", "c.csv", "d.pkl", "e.dta":
        for encoding in "utf-8", "cp1252":
            with pytest.raises(TableError, match="is a database" if "db" in name else "is a binary file"):
                read(Path(name).read_bytes(), name, encoding=encoding)
    assert read("имя,n\nЯ,1\n".encode("utf-16-le"), encoding="utf-16-le")[0] == {"имя": ["Я"], "n": [1]}


def test_the_end_mark_of_dos_is_no_part_of_the_last_number():
    assert read("a,b\n1,2.5\n3,6.2\x1a")[0]["b"] == [2.5, 6.2]


@pytest.mark.parametrize(
    "cells", [["2017.1/4", "2017.2/4"], ["2017-1/4", "2017-2/4"], ["1/4-2017", "13/4-2017"]]
)
def test_numbers_with_two_different_marks_are_no_dates(cells):
    assert column(*cells) == (cells, "")


def test_last_column_leaves_out_cells_beyond_the_header():
    text = "name,n\nAnn,4\nBo,9,x,y\nCy,1\nDi,7,z\nEd,3\n"
    with pytest.raises(TableError, match="last_column=2"):
        read(text)
    values, notes = read(text, last_column=2)
    assert values == {"name": ["Ann", "Bo", "Cy", "Di", "Ed"], "n": [4, 9, 1, 7, 3]}
    assert "'x' in row 3" in notes
    assert read(text, last_column=1)[0] == {"name": values["name"]}
    with pytest.raises(TableError, match="Row 3 has more cells"):
        read(text, last_column=3)


@pytest.mark.parametrize("cells", [("33g", "40g", "41g", "52"), ("52", "40", "41", "33g")])
def test_a_letter_as_the_unit_of_some_numbers(cells):
    assert column(*cells) == (
        list(cells),
        f"Kept 'x' as text: the values are not all in one unit. 'x' has {cells[0]!r} and {cells[-1]!r}.",
    )


def test_whole_numbers_of_a_ledger_end_in_their_sign():
    assert column("12", "5-", "30", "8-")[0] == [12, -5, 30, -8]


def test_marks_for_no_value_share_a_note():
    notes = read("a,b,c,d\n1,2,Ann,Oslo\nNA,#N/A,NA,-\n3,4,Cy,Rome\n5,6,Di,Bern\n")[1]
    assert "Read '#N/A', 'NA' as missing in 'a', 'b'." in notes
    assert "Kept '-', 'NA' as text in 'c', 'd'. If it means no value, pass missing=['-', 'NA']." in notes


def test_a_mark_for_comments_is_told_what_the_option_takes():
    with pytest.raises(TableError, match="True to skip the rows that have only a label such as '# checked'"):
        read("a,b\n1,2\n", comments="#")


def test_one_stray_row_gets_one_note():
    rows = (f"r{n},{n},{n + 5},{n * 3},{n + 2}" for n in range(20, 40))
    notes = read("\n".join(["k,a,b,c,d", *rows, "z,1K,2K,3K,4K\n"]))[1]
    assert notes.count("as text") == 1 and "Kept 'a', 'b', 'c', 'd' as text" in notes


def test_no_hint_has_a_value_that_was_cut_short():
    notes = column("1", "5", "3", "counted again " * 9 + "in May", "2")[1]
    assert "is no number" in notes and "missing=" not in notes


@pytest.mark.parametrize("label", ["Mobile", "Phone sales", "Lines of code", "Boise City, ID MSA"])
@pytest.mark.parametrize("options", [{}, {"decimal": "."}])
def test_commas_group_thousands_under_any_label(label, options):
    text = f'month,Desktop,"{label}"\nJan,"2,420","6,765"\nFeb,"14,240","89,360"\n'
    assert read(text, **options)[0][label] == [6765, 89360]
    assert read(text.replace("6,765", "6,765.50"), **options)[0][label] == [6765.5, 89360]


def test_a_label_may_keep_codes_as_text_but_picks_no_decimal_mark():
    values, notes = read("who;cost;Phone;ID\nAl;1,5;612 345 678;6.765\nBo;2,25;698 765 432;89.360\n")
    assert values["Phone"] == ["612 345 678", "698 765 432"]
    assert values["ID"] == ["6.765", "89.360"]
    assert "look like codes" in notes
    assert read("month,Mobile\nJan,6.765\nFeb,89.360\n")[0]["Mobile"] == [6.765, 89.36]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_a_byte_order_mark_gives_the_encoding(encoding):
    assert read(f"\ufeff{CLEAN}".encode(encoding))[0] == TABLE


def test_zeros_alone_are_a_code_only_among_values_as_long():
    assert column("1200", "000", "35")[0] == [1200, 0, 35]
    assert column("120", "000", "350")[0] == ["120", "000", "350"]
    assert column("1200", "000", "035")[0] == ["1200", "000", "035"]


def test_amounts_padded_after_their_currency():
    assert column("$  964", "$1,200.50", "$    7")[0] == [964, 1200.5, 7]


def test_one_hint_lists_all_the_marks_for_no_value():
    rows = [f"{n},{n}" for n in range(20)]
    text = lines("a,b", *rows, "x,1", *rows, "2,n.d.", "secret,3", "-99,4", *rows)
    assert "missing=['-99', 'x', 'secret', 'n.d.']" in read(text, missing=["-99"])[1]
    assert read(text, missing=["-99", "x", "secret", "n.d."])[0]["a"].count(None) == 3


@pytest.mark.parametrize("cells", [["24/03/14", "24/04/01"], ["23.12.30", "24.01.02"], ["99/03/14"]])
def test_dates_whose_year_may_be_first_stay_text(cells):
    values, notes = column(*cells)
    assert values == cells and "first or last" in notes


def test_dayfirst_says_that_the_year_is_last():
    assert column("24/03/14", "24/04/01", dayfirst=True)[0] == [dt.date(2014, 3, 24), dt.date(2001, 4, 24)]
    assert column("31/12/19", "31/12/20")[0] == [dt.date(2019, 12, 31), dt.date(2020, 12, 31)]


def test_only_a_table_file_is_suggested_for_one_that_is_missing():
    Path("sales.ipynb").touch()
    Path("sales_2024.csv").touch()
    with pytest.raises(TableError, match=r"mean 'sales_2024\.csv'"), open_table("sales.ipyn.csv"):
        pass
