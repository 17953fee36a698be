"""CSV and its kin, in UTF-8, as a grid of text. Each line of the file ends up in a row, or in an error."""

from __future__ import annotations

import codecs
import mmap
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oryxnb.tables.body import FOOTER, NEAR_END
from oryxnb.tables.dialect import Dialect, TextRow
from oryxnb.tables.errors import AmbiguityError, LongRowError, TableError, quote
from oryxnb.tables.formulas import unwrapped, unwrapped_row, wrapped_columns
from oryxnb.tables.grid import Grid, piece_of, positions, rows_of
from oryxnb.tables.header import Header, find_header, head_of
from oryxnb.tables.long_separators import with_short_separator
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.sniffing import find_dialect
from oryxnb.tables.spaces import without_spare_spaces
from oryxnb.tables.spellings import family_of, is_value
from oryxnb.tables.stacked import two_tables

LONGEST_ROW = 4 << 20  # bytes; also the size of the blocks that Arrow parses
_PIECE_ROWS = 80_000
_PIECE_BYTES, _WIDE_PIECE_BYTES = 16 << 20, 32 << 20  # each column of each piece has a fixed cost
BAD_BYTE = "\U0010fffe"  # Unicode keeps it from ever being a character
_CUT = "\U0010ffff"  # nor is this one. It leads the only cell of a line that is set aside
_WIDE = 400  # columns
_NO_QUOTES: Choices = {"Quotation marks are text": {"quote": False}}


def read_delimited(path: Path, report: Report, usual: str, spare_path: Callable[[], Path]) -> Grid:
    with path.open("rb") as file:
        start = len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8)
    # A header that is known to lie far down may be beyond the first block.
    size = LONGEST_ROW + 4096 * max(report.used.header_rows, default=0)
    data, _ = _lines_at(path, start, size)
    if b"\0" in data[:2] or data[:200].split(b"\n")[0].count(0) > 1:
        raise TableError(
            "It is not text in UTF-8. If it is text, pass its encoding=, such as 'utf-16-le'.", "encoding"
        )
    given = options = report.used
    if data and len((given.sep or "").encode()) > 1:
        whole, path = path, spare_path()
        options = replace(given, sep=with_short_separator(whole, given, path))
        data, _ = _lines_at(path, start, size)
    dialect = find_dialect(data, options, report, usual)
    if dialect.is_lined_up:
        path = without_spare_spaces(path, dialect, spare_path())
        data, _ = _lines_at(path, start, size)
    report.use(sep=given.sep or dialect.sep, quote=dialect.quote, escape=dialect.escape)
    if dialect.escape and not given.escape:
        report.note('Read \\" as a quotation mark. If that is wrong, pass escape=False.', "escape")
    if dialect.quote == "'" and not given.quote:
        report.note("Took the single quotes off the values. To keep them, pass quote=False.", "quote")
    head = head_of(dialect.rows(data), lambda row: row.cells, report.used)
    written = [row.cells for row in head]
    if dialect.quote:
        head = [replace(row, cells=unwrapped_row(row.cells, report)) for row in head]
    header = find_header([row.cells for row in head], report)
    header = _with_row_names(header, head[header.skip :], report)
    start += head[header.skip - 1].end if header.skip else 0
    asks = {name for name in ("quote", "escape") if getattr(given, name) is None}
    # Every row may end in a separator that the header lacks.
    rows = [row.cells for row in head[header.skip :] if any(row.cells)]
    widths = sorted(len(row) for row in rows if len(row) >= min(2, len(header.labels)))
    is_ragged = len({len(row.cells) for row in head if any(row.cells)}) > 1
    if is_ragged and given.header_row is False and not given.last_column:  # lists of any length
        header = replace(header, labels=[""] * _widest(path, start, dialect, given.last_row))
    columns = max([len(header.labels), *(width for width, _ in Counter(widths).most_common(1))])
    reader = _Reader(path, dialect, report, asks, start, header, columns)
    grid = Grid(header.labels, reader.pieces, header, report.used.sep, is_sep_given=bool(given.sep))
    grid.comment_lines = reader.comment_lines
    if dialect.quote:
        grid.ruled_out |= {at: {"point", "comma"} for at in wrapped_columns(written[header.skip :])}
    with path.open("rb") as file:
        file.seek(-1, 2)
        grid.has_open_end = file.read() not in b"\r\n"
    return grid


def with_bad_bytes_marked(path: Path, copy: Path) -> Path:
    """A copy in which each byte that is not UTF-8 is `BAD_BYTE` and its value in hex."""
    marks = {0xDC00 + byte: f"{BAD_BYTE}{byte:x}" for byte in range(128, 256)}
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as old, copy.open("wb") as new:
        while text := old.read(1 << 20):
            new.write(text.translate(marks).encode())
    return copy


def _lines_at(path: Path, start: int, size: int) -> tuple[bytes, bool]:
    """Whole lines, and whether the file ends with them."""
    with path.open("rb") as file:
        left = file.seek(0, 2) - start
        if size < left:  # find the last line's end first, to spare a copy
            for look in 1 << 12, size:
                file.seek(start + (skipped := max(0, size - look)))
                tail = file.read(size - skipped)
                if end := 1 + max(tail.rfind(b"\n"), tail.rfind(b"\r", 0, -1)):
                    break
            else:
                raise TableError(f"A row is over the limit of {LONGEST_ROW >> 20} MB.")
            size = skipped + end
        file.seek(start)
        return file.read(max(0, min(size, left))), size >= left


def _widest(path: Path, start: int, dialect: Dialect, last_row: int | None) -> int:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return max(len(row.cells) for row in islice(dialect.rows(cast(bytes, data), start), last_row))


def _with_row_names(header: Header, below: list[TextRow], report: Report) -> Header:
    """R leaves out the label of its row names, so each row is a cell longer than the header."""
    rows, width = [row for row in below if any(row.cells[1:])][:20], len(header.labels)
    is_short = rows and all(len(row.cells) > width for row in rows)
    if not is_short or not any(cell.strip() for row in rows for cell in row.cells[width:]):
        return header
    lacking, has_names = max(len(row.cells) for row in rows) - width, report.used.row_names
    if has_names is None:
        choices: Choices = {"The last labels are missing": {"row_names": False}}
        can_be_names = lacking == 1 and len({row.cells[0] for row in rows}) == len(rows)
        # Without R's quotes, the extra cell is as likely half of a number such as 1,5.
        if not can_be_names or (report.used.sep == "," and not all(0 in row.quoted for row in rows)):
            raise AmbiguityError(
                f"Row {header.skip} has {width} labels, but the rows below have {width + lacking} cells. "
                "If the first are row names, as R writes them, pass row_names=True. If the last have no "
                f"label, pass row_names=False. Put quotes around values with {report.used.sep!r} in them.",
                "header_row",
                "sep",
                choices={"Row names come first": {"row_names": True}, **choices},
            )
        report.note(
            "The header is one label short, so the first column holds row names, as R writes them. "
            "If it is the last label that is missing, pass row_names=False.",
            choices=choices,
        )
        report.use(row_names=(has_names := True))
    labels = ["", *header.labels] if has_names else header.labels
    return replace(header, labels=[*labels, *[""] * (width + lacking - len(labels))])


class _Reader:
    def __init__(
        self,
        path: Path,
        dialect: Dialect,
        report: Report,
        asks: set[str],
        start: int,
        header: Header,
        columns: int,
    ) -> None:
        self.path, self.dialect, self.report = path, dialect, report
        self.sep = report.used.sep or dialect.sep  # as the file has it
        self.asks = asks  # the options that were not given
        self.start, self.first_row = start, header.skip + 1  # of the body: in bytes, and in rows from 1
        self.width, self.columns = len(header.labels), columns  # of the header, and of most rows
        self.last_labelled = max(
            (at for at, label in enumerate(header.labels) if label), default=self.width - 1
        )
        self.shape = header.shape
        self.noted: set[str] = set()
        self.comment_lines: set[int] = set()

    def pieces(self) -> Iterator[tuple[pa.Table, float]]:
        held: list[pa.Table] = []
        size, start, number = self.path.stat().st_size, self.start, self.first_row
        weight, rows, heaviest = 0, 0, _WIDE_PIECE_BYTES if self.width > _WIDE else _PIECE_BYTES
        last_row, is_last = self.report.used.last_row or size + self.first_row, False
        while not is_last:
            data, is_last = _lines_at(self.path, start, LONGEST_ROW)
            plain, length = self._made_plain(data, start, is_last)
            is_last = is_last and length == len(data)
            if plain:
                block = self._parse(plain, number, last_row)
                may_wrap = self.dialect.quote and b"=" in plain and b'="' in plain  # one byte is found faster
                held.append(unwrapped(block, self.report) if may_wrap else block)
                start, number = start + length, number + block.num_rows
                weight, rows, is_last = (
                    weight + block.nbytes,
                    rows + block.num_rows,
                    is_last or number > last_row,
                )
                if number > last_row and start < size:
                    self.report.cut_off["rows"] = f"the rows below row {last_row}"
            if held and (is_last or rows >= _PIECE_ROWS or weight >= heaviest):
                yield pa.concat_tables(held), 1.0 if is_last else start / size
                held, weight, rows = [], 0, 0

    def _made_plain(self, data: bytes, start: int, is_last: bool) -> tuple[bytes, int]:
        """The whole rows in `data` as Arrow reads them rightly, and how many of its bytes they were."""
        parts, at = list[bytes](), 0
        while (end := self.dialect.end_of_plain(data, at)) < len(data):
            row = next(self.dialect.rows(data, end))
            if end and row.is_open and not is_last:  # it may close in the next block
                break
            if self.report.long_rows is not None and self._is_cut(row, data):
                text = data[end : row.end].decode().rstrip("\r\n")
                parts += [data[at:end], self.dialect.plain([_CUT + text])]
                at = row.end
                continue
            try:
                self._check_quotes(row, data[end : row.end], start + end, is_last)
            except TableError:
                if not end:
                    raise
                break  # the table may end above it
            parts += [data[at:end], self.dialect.plain(row.cells)]
            at = row.end
        return b"".join([*parts, data[at:end]]), end

    def _is_cut(self, row: TextRow, data: bytes) -> bool:
        """Does it end inside quotes, with no sign that the value goes on in the next line?"""
        if not row.has_stray or self.columns < 2 or self.dialect.is_lined_up:
            return False
        if not next(self.dialect.rows(data[row.start : row.end])).is_open:
            return False
        last = row.cells[-1].lstrip()
        if len(row.cells) == self.width and not (last[1:] and last.startswith(self.dialect.mark)):
            return False  # a whole row, with a mark that is text
        below = next((each for each in self.dialect.rows(data, row.end) if any(each.cells)), None)
        return below is None or len(below.cells) >= self.width

    def _check_quotes(self, row: TextRow, written: bytes, start: int, is_last: bool) -> None:
        if row.is_open and not is_last:
            raise TableError(
                f"A quotation mark in line {self._line(start)} is not closed within {LONGEST_ROW >> 20} MB. "
                "Mend that line, or pass quote=False if such marks are part of the values.",
                choices=_NO_QUOTES,
            )
        if row.has_stray:
            text = quote(written.decode().strip().replace(self.dialect.sep, self.sep))
            if "escape" in self.asks and not self.dialect.escape and b'\\"' in written:
                raise AmbiguityError(
                    f'Line {self._line(start)} has \\" in a value: {text}. If that stands for a quotation '
                    "mark, pass escape='\\\\', and otherwise escape=False.",
                    choices={"Backslash escapes": {"escape": "\\"}, "No escapes": {"escape": False}},
                )
            if len(row.cells) > 1 and any(cell.strip() for cell in row.cells[self.width :]):
                raise TableError(
                    f"Line {self._line(start)} has a quotation mark out of place, so its cells can't be told "
                    f"apart: {text}. Mend that line, or pass the file's quote= or escape=.",
                    "quote",
                    "escape",
                )
            if self._is_first("stray"):
                self.report.note(
                    f"Kept quotation marks that don't enclose a whole value as text, such as in line "
                    f"{self._line(start)}: {text}. If no marks enclose values, pass quote=False.",
                    choices=_NO_QUOTES,
                )
        elif "quote" in self.asks and self.width > 1 and len(lines := written.splitlines()) > 1:
            # Two stray marks can pair up by chance. The lines between them then look like rows.
            sep = re.compile(re.escape(self.dialect.sep).encode() + b"(?! )" * (self.dialect.sep == ","))
            like_rows = [len(sep.findall(line)) == self.columns - 1 for line in lines]
            if like_rows[0] and sum(like_rows) * 2 > len(lines) and sum(like_rows) * self.columns > 4:
                first = self._line(start)
                raise AmbiguityError(
                    f"Quotation marks make one row of lines {first} to {first + len(lines) - 1}, which look "
                    f"like {len(lines):,} rows. If they are, pass quote=False, and otherwise "
                    f"quote={self.dialect.quote!r}.",
                    choices={**_NO_QUOTES, "They are one row": {"quote": self.dialect.quote}},
                )

    def _parse(self, plain: bytes, first: int, last_row: int) -> pa.Table:
        """Arrow parses rows of the usual width, and hands over the others to be put back in place."""
        uneven: dict[int, str] = {}
        if not plain.isascii():
            plain.decode()  # Arrow can't hand over a row that is not UTF-8

        def set_aside(row: Any) -> str:
            uneven[row.number - 1] = row.text
            return "skip"

        names = positions(self.columns)
        block = pyarrow.csv.read_csv(
            pa.BufferReader(plain),
            # With threads, uneven rows come without their numbers.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(plain) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.sep,
                quote_char=self.dialect.mark,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        extras = {}  # by row, the first cell that has no column
        if uneven:
            mended = {
                at: self._mend(first + at, text) if first + at <= last_row else []
                for at, text in uneven.items()
            }
            # Beyond the usual width, even an empty cell is one too many: 1,250.00 may have pushed it there.
            extras = {
                at: ""
                for at, cells in mended.items()
                if len(cells) > self.columns and self._may_have_slipped(cells, block)
            }
            extras |= {
                at: cell
                for at, cells in mended.items()
                for cell in cells[: self.width - 1 : -1]
                if cell.strip()
            }
            places = {at: block.num_rows + place for place, at in enumerate(uneven)}
            even = iter(range(block.num_rows))
            order = [places[at] if at in places else next(even) for at in range(block.num_rows + len(uneven))]
            block = pa.concat_tables([block, piece_of(list(mended.values()), self.columns)]).take(order)
        block, below = (
            block.slice(0, kept := max(0, last_row + 1 - first)),
            block.slice(min(kept, len(block))),
        )
        has_more = any(at >= kept and text.strip() for at, text in uneven.items())
        if has_more or (len(below) and any(pc.max(column).as_py() for column in below.columns)):
            self.report.cut_off["rows"] = f"the rows below row {last_row}"
        if self.report.marks_bad_bytes:
            self._skip_bad_bytes(block, first, uneven)
        for at, cells in mended.items() if uneven else ():
            if cells and cells[0].startswith(_CUT):
                self._skip_cut_line(first + at, cells[0][1:])
        for column in block.columns[self.width :]:
            is_full = pc.not_equal(pc.utf8_trim_whitespace(column), "").combine_chunks()
            for at in pc.indices_nonzero(is_full).to_pylist():
                extras.setdefault(at, column[at].as_py())
        for at in sorted(extras):
            rows = rows_of(block[max(0, at - NEAR_END) : at + 1])
            self._refuse_another_table(first + at, extras[at], rows)
            if self.report.used.last_column and not self.report.used.has_column(self.width):
                if self._is_first("long" if extras[at] else "long and empty"):
                    cell = quote(extras[at]) if extras[at] else "an empty one"
                    self.report.note(f"Left out cells beyond the header, such as {cell} in row {first + at}.")
                continue
            if self.report.long_rows is None:
                raise self._too_long(first + at, extras[at])
            text = uneven.get(at) or self.dialect.plain(rows[-1]).decode().rstrip("\r\n")
            self.report.long_rows[first + at] = text.replace(self.dialect.sep, self.sep)
        return block.select(range(self.width))

    def _may_have_slipped(self, cells: list[str], even: pa.Table) -> bool:
        """Not if the last column is never empty in the `even` rows, and this row has such a value there."""
        at = self.last_labelled
        if not (cell := cells[at].strip()):
            return False
        is_usual = family_of(cell) == self.shape.typed.get(at, "text")
        if not (is_usual and len(even) > 2 and pc.min(even[at]).as_py()):
            return True
        if not any(map(str.strip, cells[self.width :])) and self._is_first("spare"):
            self.report.note("Left out the empty cells that some rows have beyond the header.")
        return False

    def _skip_bad_bytes(self, block: pa.Table, first: int, uneven: dict[int, str]) -> None:
        assert self.report.long_rows is not None
        marked = (pc.match_substring(column, BAD_BYTE).combine_chunks() for column in block.columns)
        rows = {at for cells in marked for at in pc.indices_nonzero(cells).to_pylist()}
        for at in rows | {at for at, text in uneven.items() if BAD_BYTE in text and at < block.num_rows}:
            text = uneven.get(at) or self.dialect.plain(rows_of(block[at : at + 1])[0]).decode()
            text = self.report.long_rows[first + at] = text.rstrip("\r\n").replace(BAD_BYTE, "\\x")
            cause = (
                f"row {first + at} is not text in UTF-8. If the file is in another encoding, pass encoding="
            )
            self.report.bad_lines[first + at] = cause, text

    def _skip_cut_line(self, number: int, text: str) -> None:
        assert self.report.long_rows is not None
        text = text.replace(self.dialect.sep, self.sep).replace(BAD_BYTE, "\\x")
        cause = f"row {number} ends inside a quoted value. If such marks are text, pass quote=False"
        self.report.long_rows[number], self.report.bad_lines[number] = text, (cause, text)

    def _mend(self, number: int, text: str) -> list[str]:
        cells = next(replace(self.dialect, escape=False).rows(text.encode())).cells
        is_cell = cells[0] == "#" and len(cells) > 1  # as in `#,name`
        if not is_cell and FOOTER.match(cells[0]) and (len(cells) > self.width or text.startswith("#")):
            if text.startswith("#"):
                self.comment_lines.add(number)
            return [self.sep.join(cells)]  # prose, whose commas are its own
        if self.dialect.is_lined_up and len(cells) < self.width and (cells[1:] or is_value(cells[0])):
            advice = (
                "If its columns have fixed widths, read the file with pandas.read_fwf and import the frame."
            )
            if self.report.used.header_rows:
                raise TableError(
                    f"Row {number} has {len(cells)} of {self.width} cells, and spaces don't show which are "
                    f"empty. If the table ends above it, pass last_row={number - 1}. {advice}",
                    "last_row",
                )
            self.report.note(f"Moved the cells of short rows to the left, as in lists. {advice}")
        if 1 < len(cells) < self.width and self._is_first("short"):
            self.report.note(f"Rows with too few cells, such as row {number}, end in missing values.")
        return cells

    def _is_first(self, kind: str) -> bool:
        is_new = kind not in self.noted
        self.noted.add(kind)
        return is_new

    def _line(self, offset: int) -> int:
        """Counted only for a message."""
        with self.path.open(encoding="latin-1", newline="") as file:
            number = 1
            while (offset := offset - len(line := file.readline())) >= 0 and line:
                number += 1
        return number

    def _refuse_another_table(self, number: int, cell: str, rows: list[list[str]]) -> None:
        """`rows` end with that row."""
        gap = self.shape.captions(rows[:-1])
        if gap and self.width > 1 and not any(map(is_value, [*rows[-1], cell])):
            raise two_tables(self.report.used.header_rows, number - gap - 1, number)

    def _too_long(self, number: int, cell: str) -> TableError:
        start = f"Row {number} has more cells than the {self.width} in the header"
        leave_out: Choices = {"Leave out such cells": {"last_column": self.width}}
        if not cell:
            fact = f"{start}: an empty one at its end has no column."
            remedy = (
                f"If a value in that row contains {self.sep!r}, put quotes around it. "
                f"If the row is right, remove the spare {self.sep!r}. "
                f"To read all such rows as they are, pass last_column={self.width}."
            )
            return LongRowError(f"{fact} {remedy}", choices=leave_out).saying(fact, remedy)
        lists = " If the rows are lists of any length, pass header_row=False." * ("short" in self.noted)
        fact = f"{start}: {quote(cell)} has no column."
        remedy = f"Put quotes around values that contain {self.sep!r}, or pass sep= or header_row=.{lists}"
        fewer_cells = f"To leave out such cells, pass last_column={self.width}."
        return LongRowError(
            f"{fact} {remedy} If the table ends above it, pass last_row={number - 1}. {fewer_cells}",
            "sep",
            "header_row",
            "last_row",
            choices={f"End in row {number - 1}": {"last_row": number - 1}, **leave_out},
        ).saying(fact, f"{remedy} {fewer_cells}")
