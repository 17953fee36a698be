"""Separators and quotes: every line of a file ends up in a row, or in a message."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading import lines, read

from oryxnb.tables import AmbiguityError, TableError, delimited


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "LONGEST_ROW", 4096)


def films(**titles):
    rows = (f"t{n}\t{titles.get(f't{n}', f'Film {n}')}\t{1950 + n % 60}" for n in range(1000))
    return lines("id\ttitle\tyear", *rows)


def test_quote_and_escape():
    assert read("a,b\n'x, y',1\n", quote="'")[0] == {"a": ["x, y"], "b": [1]}
    assert read('a,b\n"x,1\n"y",2\n', quote=False)[0] == {"a": ['"x', '"y"'], "b": [1, 2]}
    assert read('a,b\n"x \\"y\\"",1\n', escape="\\")[0] == {"a": ['x "y"'], "b": [1]}


@pytest.mark.parametrize("title", ['"Deep dish', '"Big Al" sings', '"say "when" now"', '"'])
@pytest.mark.parametrize("later", ['The 12" single', "None of note"])
def test_a_stray_quote_is_text_and_swallows_nothing(title, later):
    values, notes = read(films(t300=title, t700=later))
    assert len(values["id"]) == 1000
    assert (values["title"][300], values["title"][700]) == (title, later)
    assert "line 302" in notes


def test_stray_quotes_that_pair_up_are_asked_about():
    text = films(t300='"Deep dish', t700='Size 12"')
    with pytest.raises(AmbiguityError, match="lines 302 to 702") as caught:
        read(text)
    assert [len(read(text, **choice)[0]["id"]) for choice in caught.value.choices.values()] == [1000, 600]


def test_a_quote_that_stays_open_too_long_is_refused(small_blocks):
    with pytest.raises(TableError, match=r"line 302 is not closed.*quote=False"):
        read(films(t300='"Deep dish'))


def test_backslashes_escape_quotes_only_where_nothing_else_fits():
    values, notes = read(lines("n,said", *['1,"fine"'] * 500, r'2,"say \"hi\", in C:\temp\\"'))
    assert values["said"][-1] == 'say "hi", in C:\\temp\\'
    assert "escape=False" in notes
    assert read(lines("n,folder", r'1,"C:\temp\"', '2,"D:"')) == (
        {"n": [1, 2], "folder": ["C:\\temp\\", "D:"]},
        "",
    )


def test_a_late_backslash_is_asked_about(small_blocks):
    with pytest.raises(AmbiguityError, match=r"Line 1002.*escape="):
        read(lines("n,said", *['1,"fine"'] * 1000, r'2,"say \"hi\" now"'))


def test_single_quotes():
    assert read("'name','n'\n'Lee, Ann',1\n'Bo',2\n")[0] == {"name": ["Lee, Ann", "Bo"], "n": [1, 2]}
    assert read("name,n\n'Tis,1\n'Bo',2\nCy,3\n")[0]["name"] == ["'Tis", "'Bo'", "Cy"]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (
            lines('"a","b","c","d"', *['"x","k:7;m:9;","4"'] * 3),
            {"a": "x", "b": "k:7;m:9;", "c": 4, "d": None},
        ),
        (lines("id,tags,n", *["1,red;big;new,7,"] * 3), {"id": 1, "tags": "red;big;new", "n": 7}),
        (
            lines("a,b,c,d", "x,p|q|r", "y,p|q|r,1", "z,p|q|r,1,2"),
            {"a": "x", "b": "p|q|r", "c": None, "d": None},
        ),
        (lines("Ort;Umsatz, EUR", "Ulm;12,50", "Hof;3,25"), {"Ort": "Ulm", "Umsatz, EUR": 12.5}),
        (lines("Ort;Umsatz,EUR", "Ulm;12,50", "Hof;3,25"), {"Ort": "Ulm", "Umsatz,EUR": 12.5}),
        (lines("Sales, by town", "a\tb", "x\t1,5", "y\t2,5"), {"a": "x", "b": 1.5}),
        (lines('"a" "b"', '"x y" 1', '"z" 2'), {"a": "x y", "b": 1}),
        (lines("full name", "Ann Lee", "Bob Ray"), {"full name": "Ann Lee"}),
    ],
)
def test_marks_inside_values_do_not_win_over_the_separator(text, first):
    assert {label: values[0] for label, values in read(text)[0].items()} == first


def test_two_separators_that_fit_alike_are_asked_about():
    with pytest.raises(AmbiguityError, match="sep=") as caught:
        read("a,b;c\nx,y;z\n")
    assert list(caught.value.choices.values()) == [{"sep": ","}, {"sep": ";"}]


@settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(st.text('a ,"\\\r\né', max_size=9).map("q{}z".format), min_size=2, max_size=20),
    st.sampled_from([False, "\\"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_rows_come_back_across_the_ends_of_blocks(small_blocks, words, escape, ending):
    rows = [(n, words[n % len(words)], words[-1]) for n in range(600)]
    text = io.StringIO()
    quoting = {"escapechar": escape or None, "doublequote": not escape, "quoting": csv.QUOTE_NONNUMERIC}
    csv.writer(text, lineterminator=ending, **quoting).writerows(["nab", *rows])
    assert list(zip(*read(text.getvalue(), quote='"', escape=escape)[0].values(), strict=True)) == rows


@pytest.mark.parametrize("sep", ["::", "¦", " | ", ", ", "~|~"])
def test_a_separator_of_several_bytes(sep):
    rows = [
        ['\ufeff"a{}b"', "title", "n"],
        ["1", "Alien: 3", "2.5"],
        ["2", '"x{}""y"""', ""],
        ["3", '"Al" \x1fsings', "4"],
    ]
    values, _ = read("".join(sep.join(row).replace("{}", sep) + "\r\n" for row in rows), sep=sep)
    assert values == {
        f"a{sep}b": [1, 2, 3],
        "title": ["Alien: 3", f'x{sep}"y"', '"Al" \x1fsings'],
        "n": [2.5, None, 4],
    }


def test_messages_name_a_long_separator_as_it_is_written():
    text = "id::title\n1::Alien: 3\n2::Up\n3::Heat\n"
    assert "pass sep='::'" in read(text)[1]
    with pytest.raises(TableError, match="values that contain '::'"):
        read(f"{text}4::Big::Fish\n", sep="::")
    with pytest.raises(TableError, match="It is empty"):
        read("", sep="::")


def test_double_colons_are_asked_about_where_another_mark_cuts_unevenly():
    text = lines("1::Up::Comedy|Drama|Family", "2::Heat::Crime|Drama", "3::Big::Comedy|Drama", "4::Ran::War")
    with pytest.raises(AmbiguityError) as caught:
        read(text)
    assert read(text, **caught.value.choices["Double colons"])[0]["column_2"] == ["Up", "Heat", "Big", "Ran"]
    assert read(lines("std::sort,5", "std::find,7"))[0]["column_2"] == [5, 7]
