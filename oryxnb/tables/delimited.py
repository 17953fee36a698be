"""CSV and its kin, as a grid of text."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oryxnb.tables.errors import TableError, quote
from oryxnb.tables.grid import Grid, piece_of, positions
from oryxnb.tables.header import HEAD_ROWS, REMARK, find_header
from oryxnb.tables.report import Report
from oryxnb.tables.spellings import family_of

LONGEST_ROW = 4 << 20  # bytes; also the size of the blocks that Arrow parses
_SEPARATORS = ",;\t|"
_PIECE_ROWS = 80_000
_PIECE_BYTES, _WIDE_PIECE_BYTES = 16 << 20, 32 << 20  # each column of each piece has a fixed cost
_WIDE = 400  # columns


def read_delimited(path: Path, report: Report, usual: str) -> Grid:
    options = report.used
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_ROW))
    wanted = HEAD_ROWS + (options.header_row or 0)
    with path.open(encoding=options.codec, newline="") as file:
        lines, size = list[str](), 0
        while size < LONGEST_ROW and len(lines) < 4 * wanted and (line := file.readline(LONGEST_ROW)):
            lines.append(line)
            size += len(line)
    if lines and (lines[0].count("\0") > 1 or "\0" in "".join(lines[:3])[:2]):
        raise TableError(
            "It is not text in UTF-8. If it is text, pass its encoding=, such as 'utf-16-le'.", "encoding"
        )
    separator = options.sep or _find_separator(lines[:HEAD_ROWS], usual)
    report.use(
        sep=separator, quote='"' if options.quote is None else options.quote, escape=options.escape or False
    )
    head = list(islice(_split(lines, separator, **_quoting(report)), wanted))
    header = find_header(head, report)
    # Every row may end in a separator that the header lacks.
    widths = Counter(len(row) for row in head[header.skip :] if len(row) > len(header.labels) and not row[-1])
    spare = max(widths) - len(header.labels) if widths.total() > len(head) / 2 else 0
    padded = report.used.quote == '"' and any(
        re.search(re.escape(separator) + ' +"', line) for line in lines if '"' in line
    )
    reader = _Reader(path, report, separator, len(header.labels), spare, header.skip, padded)
    return Grid(header.labels, reader.pieces, separator)


def _quoting(report: Report) -> dict[str, Any]:
    mark = report.used.quote or None
    return {
        "quotechar": mark,
        "escapechar": report.used.escape or None,
        "quoting": csv.QUOTE_MINIMAL if mark else csv.QUOTE_NONE,
    }


def _split(lines: Any, separator: str, **quoting: Any) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **quoting)


def _find_separator(lines: list[str], usual: str) -> str:
    """The one that cuts the most rows into the same number of cells."""
    if lines and (hint := re.fullmatch(r'"?sep=([,;\t|: ])"?[,;]*[\r\n]*', lines[0])):
        return hint[1]
    lines = [line for line in lines if not (REMARK.match(line) and line[1:2] in " #`")]
    fits = {separator: _fit(lines, separator, usual) for separator in _SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    if fits[best]:
        return best
    unused = (mark for mark in usual + _SEPARATORS if all(len(row) < 2 for row in _split(lines, mark)))
    return next(unused, "\x1f")  # the file has one column


def _fit(lines: list[str], separator: str, usual: str) -> tuple[float, ...]:
    """Greater for a better fit; empty for none."""
    if not any(separator in line for line in lines):
        return ()
    every_row = list(_split(lines, separator))
    rows = [row for row in every_row if len(row) > 1 or "".join(row).strip()]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return ()
    width, count = max(widths.items(), key=lambda pair: (pair[1], pair[0]))
    if len(rows[0]) == 1:  # a title above a table, or the label of one column with this mark in its values?
        table = rows[next(at for at, row in enumerate(rows) if len(row) == width) :]
        header, *body = ([family_of(cell.strip()) for cell in row] for row in table if len(row) == width)
        has_values = any(family != "text" for row in body for family in row)
        is_prose = sum(f"{separator} " in line for line in lines) >= count
        stands_out = has_values or [] in every_row[:4] or (body and width > 2 and not is_prose)
        if "text" not in header or not stands_out or count < len(table) / 2:
            return ()
    # Commas also come inside values, as in 1,5;2,5. The other marks seldom do.
    return count / len(rows), separator == usual == "\t", separator != "," and width > 2, width


class _Reader:
    def __init__(
        self,
        path: Path,
        report: Report,
        separator: str,
        width: int,
        spare: int,
        skip: int,
        padded: bool,
    ) -> None:
        self.path, self.options, self.separator = path, report.used, separator
        self.width, self.spare, self.skip, self.padded = width, spare, skip, padded
        self.report = report

    def pieces(self) -> Iterator[tuple[pa.Table, float]]:
        held: list[pa.Table] = []
        size, done, rows, last = max(1, self.path.stat().st_size), 0, 0, ""
        weight, heaviest = 0, _WIDE_PIECE_BYTES if self.width > _WIDE else _PIECE_BYTES
        for block in self._blocks():
            held.append(block)
            weight, rows, done = weight + block.nbytes, rows + block.num_rows, done + LONGEST_ROW
            last = block.column(self.width - 1)[-1].as_py() if block.num_rows else last
            if rows >= _PIECE_ROWS or weight >= heaviest:
                yield self._piece(held), min(1.0, done / size)
                held, weight, rows = [], 0, 0
        self._check_last_quote(last)
        if held:
            yield self._piece(held), 1.0

    def _piece(self, blocks: list[pa.Table]) -> pa.Table:
        piece = pa.concat_tables(blocks)
        if not self.padded:
            return piece
        return pa.table([_unquote(column) for column in piece.columns], names=piece.column_names)

    def _blocks(self) -> Iterator[pa.Table]:
        """Arrow parses rows of the usual width, and hands over the others to be put back in place."""
        uneven: deque[tuple[int, str]] = deque()

        def set_aside(row: Any) -> str:
            uneven.append((row.number, row.text))
            return "skip"

        names = positions(self.width + self.spare)
        number = self.skip + 1  # of the next row
        with pa.OSFile(str(self.path)) as file:
            for batch in self._parse(file, names, set_aside):
                odd: list[tuple[int, str]] = []
                while uneven and uneven[0][0] <= number + batch.num_rows + len(odd):
                    odd.append(uneven.popleft())
                yield self._merge(pa.Table.from_batches([batch]), odd, number)
                number += batch.num_rows + len(odd)
        if uneven:
            yield self._merge(piece_of([], len(names)), list(uneven), number)

    def _parse(self, file: Any, names: list[str], set_aside: Any) -> Iterator[pa.RecordBatch]:
        with self.path.open(encoding=self.options.codec, newline="") as text:
            if next(islice(_split(text, self.separator), self.skip, None), None) is None:
                return  # Arrow refuses a file with no rows
        yield from pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # or uneven rows come without their numbers
                block_size=LONGEST_ROW,
                column_names=names,
                skip_rows_after_names=self.skip,
                encoding=self.options.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self.options.quote,
                escape_char=self.options.escape,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            # The text is checked later, once for each distinct spelling.
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    def _merge(self, block: pa.Table, odd: list[tuple[int, str]], first: int) -> pa.Table:
        if odd:
            mended = piece_of([self._mend(number, text) for number, text in odd], block.num_columns)
            places = {number - first: block.num_rows + at for at, (number, _) in enumerate(odd)}
            even = iter(range(block.num_rows))
            order = [places[at] if at in places else next(even) for at in range(block.num_rows + len(odd))]
            block = pa.concat_tables([block, mended]).take(order)
        for column in block.columns[self.width :]:
            if (at := pc.index(pc.not_equal(pc.utf8_trim_whitespace(column), ""), True).as_py()) >= 0:
                raise self._too_long(first + at, column[at].as_py())
        return block.select(range(self.width))

    def _mend(self, number: int, text: str) -> list[str]:
        try:
            cells = next(
                csv.reader(
                    io.StringIO(text, newline=""),
                    delimiter=self.separator,
                    skipinitialspace=True,
                    strict=True,
                    **_quoting(self.report),
                )
            )
        except csv.Error as error:
            raise TableError(
                f"Row {number} has a quotation mark out of place: {quote(text)}. Mend that row.",
                "quote",
                "escape",
            ) from error
        if text.startswith(("# ", "```")):
            self._note(
                f"Skipped lines of comment among the rows, such as {quote(text)}.", "Skipped lines of comment"
            )
            return []
        if extra := [cell for cell in cells[self.width :] if cell.strip()]:
            raise self._too_long(number, extra[0])
        if 1 < len(cells) < self.width:
            self._note(
                f"Rows with too few cells, such as row {number}, end in missing values.",
                "Rows with too few",
            )
        return cells

    def _note(self, note: str, kind: str) -> None:
        if not any(earlier.startswith(kind) for earlier in self.report.notes):
            self.report.note(note)

    def _too_long(self, number: int, cell: str) -> TableError:
        return TableError(
            f"Row {number} has more cells than the {self.width} in the header: {quote(cell)} has no column. "
            f"Put quotes around values that contain {self.separator!r}, or pass sep= or header_row=.",
            "sep",
            "header_row",
        )

    def _check_last_quote(self, cell: str) -> None:
        """An unclosed quote takes the rest of the file into one cell, and Arrow does not object."""
        if "\n" in cell or "\r" in cell:
            with self.path.open("rb") as file:
                file.seek(max(0, self.path.stat().st_size - 256))
                if (
                    not file.read()
                    .rstrip(b"\r\n \0" + self.separator.encode())
                    .endswith(str(self.options.quote).encode())
                ):
                    raise TableError(
                        f"The quotation mark before {quote(cell)} is never closed. Mend that row.", "quote"
                    )


def _unquote(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """To Arrow, a quote after a space is part of the value."""
    pattern = r'(?s)^ +"(.*)" *$'
    inside = pc.replace_substring(pc.replace_substring_regex(column, pattern, r"\1"), '""', '"')
    return pc.if_else(pc.match_substring_regex(column, pattern), inside, column)
