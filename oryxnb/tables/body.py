"""Tells rows of data from what else lies below a header: gaps, repeated headers, totals and footers."""

from __future__ import annotations

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.errors import quote
from oryxnb.tables.grid import Grid, rows_of
from oryxnb.tables.header import REMARK
from oryxnb.tables.spellings import family_of

_TAIL_ROWS = 12
_TOTAL = re.compile(
    r"((grand|overall) )?(totals?|sum|totale|totaal|totalt|summe|gesamt(summe)?"
    r"|summa|razem|итого|всего|合计|合計|总计|총계)"
    r"\b",
    re.I,
)
_FOOTER = re.compile(
    r"(sources?|notes?|quelle)\s*:|(generated|exported|printed|created)( on | by | at |:)"
    r"|©|\*+ |\(\d+ rows?\b",
    re.I,
)


class Body:
    """One pass over a grid's rows. Once it is over, `totals` and `notes` say what it held back."""

    def __init__(self, grid: Grid, totals: bool | None) -> None:
        self.grid, self.has_totals = grid, totals
        self.totals: list[str] | None = None  # a last row that looks like one
        self.notes: list[str] = []
        self._empty = self._headers = 0

    def pieces(self) -> Iterator[tuple[pa.Table, float]]:
        if not self.grid.laid_out_by_hand:
            yield from self.grid.pieces()
            return
        held = None
        for piece, done in self.grid.pieces():
            piece = self._without_gaps(piece)
            held = piece if held is None else pa.concat_tables([held, piece])
            if done < 1 and (count := held.num_rows - _TAIL_ROWS) > 0:  # any rows may turn out to be the last
                yield held.slice(0, count), done
                held = held.slice(count)
        if held is not None:
            yield self._without_tail(held), 1.0
        for count, what in (self._empty, "empty row"), (self._headers, "repeat"):
            if count:
                self.notes.append(
                    f"Skipped {count:,} {what}{'s' * (count > 1)}{' of the header' * (what == 'repeat')}."
                )

    def _without_gaps(self, piece: pa.Table) -> pa.Table:
        labels = self.grid.labels
        first = pc.utf8_trim(piece.column(0), " \t\u00a0\ufeff\x1a")
        empty = _rows_equal_to([""] * len(labels), piece, first)
        self._empty += len(empty)
        repeats = _rows_equal_to(labels, piece, first) if sum(map(bool, labels)) > 1 else empty[:0]
        if len(repeats) and any(family_of(label) == "text" for label in labels if label):
            self._headers += len(repeats)
            empty = pa.concat_arrays([empty, repeats])
        if not len(empty):
            return piece
        return piece.filter(pc.invert(pc.is_in(pa.array(range(piece.num_rows), pa.uint64()), empty)))

    def _without_tail(self, piece: pa.Table) -> pa.Table:
        tail = [
            [cell.strip() for cell in row]
            for row in rows_of(piece.slice(max(0, piece.num_rows - _TAIL_ROWS)))
        ]
        full = [at for at, row in enumerate(tail) if any(row[1:])]
        end = len(tail)
        if full:
            after_values = all(family_of(tail[at][0]) != "text" for at in full[-3:-1] or full)
            set_off = after_values or calls_itself_total(tail[full[-1]])
            while end > full[-1] + 1 and _is_footer(tail[end - 1][0], set_off):
                end -= 1
        self.notes += [f"Skipped {quote(row[0])} below the table." for row in tail[end:]]
        if end and (_may_end_in_totals(tail[:end]) if self.has_totals is None else self.has_totals):
            end -= 1
            self.totals = tail[end]
        return piece.slice(0, piece.num_rows - len(tail) + end)


def _rows_equal_to(cells: list[str], piece: pa.Table, first: pa.ChunkedArray) -> pa.Array:
    """Row numbers. The first column nearly always rules out every row."""
    rows = pc.indices_nonzero(pc.equal(first, cells[0]).combine_chunks())
    for column, cell in zip(piece.columns[1:], cells[1:], strict=True):
        if not len(rows):
            break
        rows = rows.filter(pc.equal(pc.utf8_trim_whitespace(column.take(rows)), cell).combine_chunks())
    return rows


def _is_footer(cell: str, set_off: bool) -> bool:
    is_sentence = len(cell.split()) > 2 and family_of(cell) == "text"
    return bool(REMARK.match(cell) or _FOOTER.match(cell) or (set_off and is_sentence))


def _may_end_in_totals(rows: list[list[str]]) -> bool:
    *others, last = rows
    is_bare = not last[0] and all(family_of(cell) == "number" for cell in last if cell)
    return bool(others and calls_itself_total(last)) or (
        is_bare and len(others) > 2 and all(row[0] for row in others)
    )


def calls_itself_total(row: list[str]) -> bool:
    words = [cell for cell in row if cell and family_of(cell) == "text"]
    return bool(words and _TOTAL.match(words[0])) and any(family_of(cell) == "number" for cell in row)
