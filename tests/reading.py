"""Reads a small file as `open_table` does."""

import csv
import datetime as dt
import io
from pathlib import Path

from oryxnb.tables import ReadOptions, open_table

CLEAN = "name,day,price,units\nAnn Lee,2024-03-14,1234.5,1200\nZoë,2024-03-02,-20.25,3\nCy,2024-11-25,7,\n"
TABLE = {
    "name": ["Ann Lee", "Zoë", "Cy"],
    "day": [dt.date(2024, 3, 14), dt.date(2024, 3, 2), dt.date(2024, 11, 25)],
    "price": [1234.5, -20.25, 7],
    "units": [1200, 3, None],
}


def read(content, name="t.csv", **options):
    """The columns as lists, and the notes as one text."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    with open_table(name, ReadOptions(**options)) as table:
        rows = table.read_all()
    assert rows.num_rows == table.rows
    return rows.to_pydict(), " ".join(table.notes)


def column(*cells, sep=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=sep).writerows([["k", "x"], *(["a", cell] for cell in cells)])
    values, notes = read(text.getvalue(), **options)
    return values["x"], notes


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)
