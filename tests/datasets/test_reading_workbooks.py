"""A workbook gives the table that its CSV file would, or a note on what it lacks."""

import datetime as dt
import io
import struct
import zipfile
from pathlib import Path

import openpyxl
import pytest
from reading import TABLE, read

import oryxnb
from oryxnb.tables import AmbiguityError, TableError

# One made-up sheet, with formulas and merged cells, as LibreOffice Calc saves it in each format.
SAVED = Path(__file__).parent / "workbooks"


def workbook(*rows, merged=(), formats=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell in formats:
        book.active[cell].number_format = formats[cell]
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_excel():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Sales")
    rows = [["Sales"], [], list(TABLE), *zip(*TABLE.values(), strict=True), ["Total", None, 1221.25]]
    for row in rows:
        sheet.append(row)
    sheet = book.create_sheet("Codes")
    for row in ["zip", "ratio"], ["01234", 1.234], [75001, 2.345]:
        sheet.append(row)
    book.save(saved := io.BytesIO())
    values, notes = read(saved.getvalue(), "t.xlsx")
    assert values == TABLE
    assert "'Codes', pass sheet=" in notes
    codes = read(saved.getvalue(), "t.xlsx", sheet="Codes", decimal=",")[0]
    assert codes == {"zip": ["01234", "75001"], "ratio": [1.234, 2.345]}
    with pytest.raises(TableError, match="Did you mean 'Sales'"):
        read(saved.getvalue(), "t.xlsx", sheet="sale")


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_report_saved_by_libreoffice(suffix):
    dataset = oryxnb.import_dataset(SAVED / f"shifts.{suffix}")
    assert dataset.to_arrow().to_pydict() == {
        "Area": ["North", "North", "South", "South"],
        "Person": ["Ada", "Bo", "Cy", "Di"],
        "Day": [dt.date(2024, 3, 14), dt.date(2024, 3, 15), dt.date(2024, 4, 1), dt.date(2024, 4, 2)],
        "Pay Base": [100.5, 200, 300, 400],
        "Pay Bonus": [10, 20, 30, 40],
        "Share": [12.5, 7, 50, 30.5],
        "Worked": [dt.timedelta(hours=hours) for hours in (7.5, 25, 49.25, 1)],
        "Per unit": [50.25, None, 150, 200],
    }
    assert "#DIV/0!" in " ".join(dataset.notes)


def test_its_csv_file_has_the_same_numbers():
    from_csv, from_book = (
        read((SAVED / name).read_bytes(), name)[0] for name in ("shifts.csv", "shifts.xlsx")
    )
    for label in "Day", "Pay Base", "Share", "Per unit":
        assert from_csv[label] == from_book[label]


def test_only_true_percentages_are_scaled():
    formats = {"A2": '0"%"', "A3": '0"%"', "B2": "0%", "C2": "0.00%"}
    values, notes = read(workbook(["a", "b", "c"], [12, 0.5, 0.29], [13, 70, 0], formats=formats), "t.xlsx")
    assert values == {"a": [12, 13], "b": [0.5, 70], "c": [29, 0]}
    assert "Only some numbers in 'b'" in notes


def test_a_value_that_is_hidden_under_a_merged_heading_names_no_column():
    book = openpyxl.Workbook()
    book.active.append(["Area", 2016, 2009, 2013, None])
    book.active.append([None, "small", "large", "small", "large"])
    for row in [["Arden", 131, 251, 92, 229], ["Avon", 76, 141, 65, 136], ["Fens", 17, 902, 33, 870]]:
        book.active.append(row)
    for cells in ("B1:C1", "D1:E1"):
        book.active.merged_cells.add(cells)  # which, unlike `merge_cells`, empties nothing
    book.save("t.xlsx")
    values, notes = read(Path("t.xlsx").read_bytes(), "t.xlsx")
    assert list(values) == ["Area", "2016 small", "2016 large", "2013 small", "2013 large"]
    assert "Left out what is hidden under merged cells: '2009' in row 1." in notes


def test_a_merged_amount_counts_once():
    rows = ["year", "item", "paid"], [2023, "pen", 9], [None, "ink"], [2024, "pad", 5]
    values, notes = read(workbook(*rows, merged=["A2:A3", "C2:C3"]), "t.xlsx")
    assert (values["year"], values["paid"]) == ([2023, 2023, 2024], [9, None, 5])
    assert "'paid' counts only for their first row" in notes


def test_errors_and_formulas_with_no_value_are_pointed_out():
    values, notes = read(
        workbook(["shop", "n", "twice"], ["a", 1, "=B2*2"], ["b", "#REF!", "=B3*2"]), "t.xlsx"
    )
    assert (values["n"], values["twice"]) == ([1, None], [None, None])
    assert "'#REF!' as missing" in notes
    assert "no saved value are read as missing: 2, the first in row 2, column 3" in notes


def test_a_date_that_has_lost_its_format():
    values, notes = read(
        workbook(["who", "hired"], ["a", 45365], ["b", dt.date(2020, 1, 2)], ["c", dt.date(2021, 1, 2)]),
        "t.xlsx",
    )
    assert values["hired"][:2] == [dt.date(2024, 3, 14), dt.date(2020, 1, 2)]
    assert "epoch=False" in notes


def test_a_sheet_that_starts_late():
    rows = [*[[]] * 300, [None, None, "town", "n"], [None, None, "Oslo", 1], [None, None, "Rome", 5]]
    assert read(workbook(*rows), "t.xlsx")[0] == {"town": ["Oslo", "Rome"], "n": [1, 5]}


def test_a_zip_whose_two_lists_differ():
    content = bytearray(workbook(["town", "n"], ["Oslo", 1]))
    for member in zipfile.ZipFile(io.BytesIO(content)).infolist():
        content[member.header_offset + 10] ^= 1  # the member's time
    assert read(bytes(content), "t.xlsx")[0] == {"town": ["Oslo"], "n": [1]}


def sheets(**rows_by_name):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in rows_by_name.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


LEGEND = [["column", "meaning"], ["shop", "where it was sold"], ["n", "how many"], ["net", "without tax"]]
SALES = [["shop", "n", "net"], *([f"shop {n}", n * n, n + 0.5] for n in range(1, 7))]


def test_a_legend_before_the_data_is_asked_about():
    book = sheets(Legend=LEGEND, Sales=SALES)
    with pytest.raises(AmbiguityError, match="Pass sheet='Sales' or sheet='Legend'") as caught:
        read(book, "t.xlsx")
    assert read(book, "t.xlsx", **caught.value.choices["Sheet Sales"])[0]["n"] == [1, 4, 9, 16, 25, 36]


def test_a_small_first_table_is_read_and_the_larger_one_pointed_out():
    values, notes = read(sheets(Columns=LEGEND, Sales=SALES), "t.xlsx")
    assert list(values) == ["column", "meaning"] and "'Sales' holds far more data" in notes


def test_a_cover_beside_a_far_larger_sheet_is_asked_about():
    with pytest.raises(AmbiguityError, match="Pass sheet='Sales' or sheet='Summary'"):
        read(sheets(Summary=LEGEND, Sales=SALES + SALES[1:] * 9), "t.xlsx")


def test_a_few_rows_beside_a_far_larger_sheet_with_the_same_labels_are_asked_about():
    with pytest.raises(AmbiguityError, match="Pass sheet='Sales' or sheet='Sheet1'"):
        read(sheets(Sheet1=SALES[:2], Sales=SALES + SALES[1:] * 9), "t.xlsx")


def test_a_later_legend_or_a_longer_month_is_not_asked_about():
    assert read(sheets(Sales=SALES, Legend=LEGEND * 3), "t.xlsx")[0]["n"][-1] == 36
    assert read(sheets(Jan=SALES[:2], Feb=SALES), "t.xlsx")[0]["n"] == [1]


def binary_workbook(*rows, third="0.0%"):
    """The least that makes an .xlsb file. Its second column shows as 0%. Bytes are a packed number."""

    def entry(kind, data=b""):
        return bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128]) + bytes([len(data)]) + data

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    def style(format):
        return entry(47, struct.pack("<2xH12x", format))

    cells = entry(129) + entry(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + entry(145)
    for number, row in enumerate(rows):
        cells += entry(0, struct.pack("<I13x", number))
        for at, cell in enumerate(row):
            if isinstance(cell, bytes):
                kind, value = 2, cell
            else:
                kind, value = (6, text(cell)) if isinstance(cell, str) else (5, struct.pack("<d", cell))
            cells += entry(kind, struct.pack("<II", at, at) + value)
    formats = entry(615, struct.pack("<I", 1)) + entry(44, struct.pack("<H", 164) + text(third))
    named = entry(626, struct.pack("<I", 1)) + style(0)
    sheet = entry(156, struct.pack("<II", 0, 1) + text("rId1") + text("Shares"))
    link = '<Relationship Id="rId1" Type="worksheet" Target="worksheets/sheet1.bin"/>'
    members = {
        "[Content_Types].xml": "<Types/>",
        "xl/workbook.bin": entry(131) + entry(143) + sheet + entry(144) + entry(132),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{link}</Relationships>",
        "xl/styles.bin": formats
        + named
        + entry(617, struct.pack("<I", 3))
        + style(0)
        + style(9)
        + style(164),
        "xl/worksheets/sheet1.bin": cells + entry(146) + entry(130),
    }
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved.getvalue()


def test_percentages_in_a_binary_workbook():
    book = binary_workbook(["plain", "whole", "fine"], [0.5, 0.07, 0.125], [0.25, 1, 0.305])
    assert read(book, "t.xlsb")[0] == {"plain": [0.5, 0.25], "whole": [7, 100], "fine": [12.5, 30.5]}


def test_early_day_counts_among_dates_get_a_hint_that_mends_them():
    content = workbook(["who", "hired"], ["a", 39690], ["b", dt.date(2019, 1, 14)], ["c", 11037], ["d", -9])
    notes = read(content, "t.xlsx", missing=["-9"])[1]
    assert "pass epoch='1899-12-30'" in notes and "missing=" not in notes
    hired = read(content, "t.xlsx", missing=["-9"], epoch="1899-12-30")[0]["hired"]
    assert hired == [dt.date(2008, 8, 30), dt.date(2019, 1, 14), dt.date(1930, 3, 20), None]


def test_a_year_among_dates_is_not_called_a_day_count():
    content = workbook(["who", "hired"], ["a", dt.date(2019, 1, 14)], ["b", 2012])
    assert "epoch=" not in read(content, "t.xlsx")[1]


def test_a_note_says_how_far_a_heading_was_spread_unless_it_is_merged():
    rows = [None, "Old", None, "New"], ["k", "in", "out", "in", "out"], ["a", 1, 5, 3, 4], ["b", 7, 2, 9, 6]
    values, notes = read(workbook(*rows, merged=["D1:E1"]), "t.xlsx")
    assert list(values) == ["k", "Old in", "Old out", "New in", "New out"]
    assert "put 'Old' in columns 2 to 3. " in notes


def test_a_label_merged_over_two_columns_names_both():
    header, rows = ["Pollster", None, "Polls"], [[1, "Ash", 95], [2, "Birch", 53], [3, "Cedar", 44]]
    Path("t.xlsx").write_bytes(workbook(header, *rows, header, [4, "Elm", 7], merged=["A1:B1", "A5:B5"]))
    dataset = oryxnb.import_dataset("t.xlsx").wait()
    assert dataset.to_pandas().to_dict("list") == {
        "Pollster": [1, 2, 3, 4],
        "pollster_2": ["Ash", "Birch", "Cedar", "Elm"],
        "Polls": [95, 53, 44, 7],
    }
    notes = " ".join(dataset.notes)
    assert "'Pollster' over columns 1 to 2" in notes
    assert "last_column" not in notes


def test_a_merged_heading_reaches_past_an_empty_column():
    saved = workbook(
        [None, "Senator"],
        [None, "Rep", None, None, "Dem"],
        ["place", "Ann", "Other", None, "Bob", "Other"],
        ["P1", 135, 3, None, 22, 1],
        ["P2", 119, 5, None, 31, 4],
        ["P3", 43, 2, None, 17, 0],
        merged=["B1:F1", "B2:C2", "E2:F2"],
    )
    values, notes = read(saved, "t.xlsx", header_row=[1, 2, 3])
    assert list(values)[1:] == [f"Senator {who}" for who in ("Rep Ann", "Rep Other", "Dem Bob", "Dem Other")]
    assert "Guessed" not in notes


def test_a_sheet_whose_size_is_given_as_rows_alone():
    mended = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook(["a", "b"], [1, 2]))) as old,
        zipfile.ZipFile(mended, "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:B2"', b'ref="1:2"'))
    assert b'<dimension ref="1:2"' in mended.getvalue()
    assert read(mended.getvalue(), "t.xlsx")[0] == {"a": [1], "b": [2]}


def sheets_of(hidden=(), **sizes):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, size in sizes.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in range(size):
            sheet.append(["k", row * row % 89] if row else ["key", name])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_the_largest_sheet_is_the_one_suggested():
    with pytest.raises(AmbiguityError, match="sheet='Full' or sheet='Notes'"):
        read(sheets_of(Notes=4, Part=1100, Full=2500), "t.xlsx")


def test_hidden_sheets_after_the_first_are_named():
    assert "hidden sheet 'Raw'" in read(sheets_of(["Raw"], Main=4, Raw=9), "t.xlsx")[1]
    with pytest.raises(TableError, match=r"'Main' is empty\. For 'Raw', pass sheet="):
        read(sheets_of(["Raw"], Main=0, Raw=9), "t.xlsx")


def test_a_hidden_sheet_that_is_passed_over_is_named():
    book = openpyxl.Workbook()
    for sheet, number in (book.active, 1), (book.create_sheet("Main"), 2):
        sheet.append(["a", "b"])
        sheet.append([number, 5])
    book.active.sheet_state, book.active = "hidden", 1
    book.save(saved := io.BytesIO())
    values, notes = read(saved.getvalue(), "t.xlsx")
    assert values["a"] == [2]
    assert "hidden sheet 'Sheet' and read 'Main'" in notes
    assert read(saved.getvalue(), "t.xlsx", sheet="Sheet")[0]["a"] == [1]
    assert "hidden" not in read(saved.getvalue(), "t.xlsx", sheet="Main")[1]


def test_dates_before_1900():
    days = [dt.datetime(1856, 5, 1, 12, 30), dt.datetime(1891, 5, 31), dt.datetime(1956, 5, 1)]
    rows = ([day, -3.5, dt.time(8)] for day in days)
    values, _ = read(workbook(["day", "low", "hour"], *rows), "t.xlsx")
    assert values["day"] == days
    assert values["low"] == [-3.5] * 3
    assert list(map(str, values["hour"])) == ["08:00:00"] * 3


def test_dates_before_1900_in_a_binary_workbook():
    whole, hundredths = struct.pack("<i", -3135 << 2 | 2), struct.pack("<i", -313450 << 2 | 3)
    counts = [-3135.0, whole, hundredths, struct.pack("<d", -3135)[4:], 20576.0]
    book = binary_workbook(
        ["low", "share", "day"], *([-3.5, 0.5, count] for count in counts), third="yyyy-mm-dd"
    )
    values, _ = read(book, "t.xlsb")
    old = dt.datetime(1891, 5, 31)
    assert values["day"] == [old, old, old.replace(hour=12), old, dt.datetime(1956, 5, 1)]
    assert values["low"] == [-3.5] * 5


def test_dates_before_1900_as_libreoffice_saves_them():
    values, _ = read((SAVED / "births.xls").read_bytes(), "t.xls")
    assert list(map(str, values["born"])) == ["1856-05-01", "1899-12-29", "1956-05-01"]
    assert list(map(str, values["hour"])) == ["08:00:00"] * 3


def test_a_lock_file_is_named_as_one():
    with pytest.raises(TableError, match="lock file"):
        read(b"\x03Ann".ljust(165), "~$sales.xlsx")


def test_a_merged_heading_reaches_no_further_than_its_cells():
    header = ["Town", None, "Share", None, "Rest"], [None, "Votes", None, "Votes"]
    rows = ["a", 31, 47, 12, 66], ["b", 15, 29, 40, 8], ["c", 52, 58, 71, 33]
    Path("t.xlsx").write_bytes(workbook(*header, *rows, merged=["A1:A2", "C1:C2", "E1:E2"]))
    columns = oryxnb.import_dataset("t.xlsx", header_row=[1, 2]).to_pandas().columns
    assert list(columns) == ["Town", "Votes", "Share", "votes_2", "Rest"]


def test_a_label_merged_across_an_empty_row_is_part_of_the_header():
    header = ["Land", "Care"], [], [None, "Low", "Mid", "High"]
    rows = ["a", 31, 47, 12], ["b", 15, 29, 40], ["c", 52, 58, 71]
    values, _ = read(workbook(*header, *rows, merged=["A1:A3", "B1:D2"]), "t.xlsx")
    assert list(values) == ["Land", "Care Low", "Care Mid", "Care High"]


def test_rows_that_share_all_their_numbers_are_one_row():
    rows = ["state", "n", "m"], ["State", 39, 6], ["AL"], ["AK", 55, 7], [], ["AZ", 12, 9], ["AR", 31, 2]
    values, notes = read(workbook(*rows, merged=["B2:B3", "C2:C3", "A4:A5", "B4:B5", "C4:C5"]), "t.xlsx")
    assert (values["state"], values["n"]) == (["State / AL", "AK", "AZ", "AR"], [39, 55, 12, 31])
    assert notes == "Joined rows that share all their numbers in merged cells: 'State / AL' in row 2."
