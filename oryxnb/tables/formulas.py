"""An export writes ="0123" so that a spreadsheet keeps 0123 as text. The value is what is inside."""

from __future__ import annotations

import re
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.report import Report
from oryxnb.tables.shape import Row

_WRAPPED = re.compile(r'^="([^"]*)"$')
_NOTE = 'Took the =" and " off cells such as ="0123", which an export writes to keep them as text.'


def unwrapped_row(row: Row, report: Report) -> Row:
    cells = [_WRAPPED.sub(r"\1", cell) if cell[:1] == "=" else cell for cell in row]
    if cells != row:
        report.note(_NOTE)
    return cells


def unwrapped(piece: pa.Table, report: Report) -> pa.Table:
    for at, column in enumerate(piece.columns):
        if pc.any(pc.starts_with(column, '="')).as_py():
            cells = pc.replace_substring_regex(column, _WRAPPED.pattern, r"\1")
            if not cells.equals(column):
                report.note(_NOTE)
                piece = piece.set_column(at, piece.field(at), cells)
    return piece


def wrapped_columns(rows: list[Row]) -> list[int]:
    """Those that have no other cells."""
    columns = enumerate(zip_longest(*rows, fillvalue=""))
    return [at for at, cells in columns if any(cells) and all(map(_WRAPPED.match, filter(None, cells)))]
