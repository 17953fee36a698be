"""Values such as 2.006, whose mark may be a decimal or a thousands mark."""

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
