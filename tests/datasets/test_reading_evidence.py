"""Hints that lose no data, and notes only where there is evidence."""

import io

import pytest

from oryxnb.tables import ReadOptions, TableError, open_table


def read(*rows, **options):
    with open_table(io.StringIO("\n".join([*rows, ""])), ReadOptions(**options)) as table:
        return table.read_all().to_pydict(), table.notes


def question(*rows):
    with pytest.raises(TableError) as asked:
        read(*rows)
    return asked.value


@pytest.mark.parametrize("totals", [None, True])
def test_a_part_of_a_total_is_data_whatever_its_name(totals):
    rows = ["Total cattle,few,6791", ",some,8640", ",many,5318", ",Total,20749"]
    rows += ["Pigs,few,1217", ",some,3408", ",many,2291", ",Total,6916"]
    columns, notes = read("kind,band,farms", *rows, totals=totals)
    assert columns["farms"] == [6791, 8640, 5318, 1217, 3408, 2291]
    assert "twice" not in str(notes)


def test_a_question_names_all_that_its_answer_skips():
    rows = ["a,1217", "b,3408", "c,2291", "Total,6916", "d,1519", "e,2673", "Total,4192", "Grand total,99999"]
    assert "That also skips 'Total' in row 5, 'Total' in row 8." in str(question("name,n", *rows))
    assert read("name,n", *rows, totals=True)[0]["name"] == [*"abcde"]


def test_figures_that_only_a_total_has_are_not_lost_in_silence():
    rows = ["Hay,99,77", "Mares,8340,-", "Foals,3182,-", "Total horses,11522,2222"]
    rows += ["Sows,2797,5026", "Boars,1741,4939", "Total pigs,4538,9965"]
    _, notes = read("kind,old,new", *rows, totals=True)
    (note,) = [note for note in notes if note.startswith("Skipped totals with a figure in 'new'")]
    assert "'Total horses' in row 5. To keep them, pass totals=False" in note


def test_parts_that_fall_short_are_no_sign_of_a_total_that_is_left():
    rows = ["Ann,14", "Bo,10", "Cy,17", "Totals,95", "Di,45", "Ed,9", "Flo,29", "Totals,108"]
    assert "twice" not in str(read("name,points", *rows, totals=True)[1])


def test_the_next_table_keeps_the_years_in_its_header():
    first = [
        "Crop,2005,,2010,",
        ",Farms,Area,Farms,Area",
        *(f"c{n},{n}1,{n}73,{n}5,{n}19" for n in range(1, 9)),
    ]
    second = ["Stock,2005,,2010,", ",Farms,Head,Farms,Head", "Cows,7,31,5,93", "Pigs,4,12,8,17"]
    choices = question(*first, *second).choices
    assert read(*first, *second, **choices["First table"])[0]["Crop"][-1] == "c8"
    assert read(*first, *second, **choices["Next table"])[0]["2010 Head"] == [93, 17]


def test_the_sample_tells_the_encodings_apart(tmp_path):
    (path := tmp_path / "bank.csv").write_text("Položka;Částka\na;1\n", "cp1250")
    with (
        pytest.raises(TableError, match="'Položka Částka' with encoding='cp1250'") as asked,
        open_table(path),
    ):
        pass
    assert asked.value.choices["'Položka Částka' (cp1250)"] == {"encoding": "cp1250"}


def test_cells_written_as_formulas_lose_their_wrapper():
    columns, notes = read(
        '="zip",code,fee', '="01234",="1E5",1.5', '="02110",="17",="0.00"', '="10001",="3",2.5'
    )
    assert columns == {"zip": ["01234", "02110", "10001"], "code": ["1E5", "17", "3"], "fee": [1.5, 0, 2.5]}
    assert 'Took the ="' in notes[0] and "missing=" not in str(notes)


def test_a_missing_label_does_not_hide_that_the_labels_look_like_data():
    rows = "HH1,Cluster number,", "HH2,Household number,", "TN4,Net observed,asked twice", "TN5,Brand of net,"
    assert "header_row=False" in str(read(*rows)[1])


def test_a_row_of_bounds_is_data():
    rows = ["Belarus,<5,<5", "Chile,6.3,<5", *(f"land {n},{n}.5,{n}.1" for n in range(10, 20))]
    assert read("Country,2000,2007", *rows)[0]["Country"][0] == "Belarus"
    assert [*read("Country,<18,>=18", *rows[2:])[0]] == ["Country", "<18", ">=18"]


@pytest.mark.parametrize("last", ["2024-01-09,7000,900000", "2024-01-09,0,"])
def test_a_large_deposit_or_a_zero_is_plain_data(last):
    rows = [f"2024-01-0{n},{900 + n * n},{n * n * 7 % 100}" for n in range(1, 9)]
    assert read("day,a,b", *rows, last)[1] == []


def test_no_table_ends_at_a_record_with_marks_for_values():
    rows = [f"2001,s{n},{n}3,{n}7,{n * n}" for n in range(1, 12)]
    notes = str(read("year,state,a,b,c", *rows[:9], "2001,BI,M,N,M", *rows[9:])[1])
    assert "'2001 BI M N M' in row 11" in notes and "last_row" not in notes


def test_one_note_has_all_the_marks_that_one_hint_mends():
    rows = ["shop,a,b,c", *(f"s{n},{n}1,{n}7,{n}3" for n in range(1, 9)), "t,#,5,6", "u,4,#,2", "v,8,9,x"]
    (note,) = read(*rows, *rows[1:9])[1]
    assert note.startswith("Kept 'a', 'b', 'c' as text: '#' in row 10, 'x' in row 12 are no numbers.")
