"""Tells rows of data from what else lies below a header: gaps, comments, footers and other tables."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oryxnb.tables.cut_off import is_cut_off
from oryxnb.tables.decisions import is_exact
from oryxnb.tables.errors import by_number, listed, quote, some_of
from oryxnb.tables.grid import Grid, piece_of, rows_of
from oryxnb.tables.header import Header
from oryxnb.tables.report import Report
from oryxnb.tables.shape import YEAR, Row, are_years, count
from oryxnb.tables.spellings import MISSING_MARKS, family_of, is_value
from oryxnb.tables.stacked import two_tables

FIRST_ROWS, LAST_ROWS = 1_000, 100  # how many are kept at hand
NEAR_END = 20  # rows above another table, among which the first one ends
FOOTER = re.compile(
    r"#(\s|#|$)|```|(sources?|notes?|quelle)\s*:|(generated|exported|printed|created)( on | by | at |:)"
    r"|©|\(c\)opyright|\*+ |\(\d+ rows?\b|[-_=]{3,}$|#[A-Z/0]{3,5}[!?]$",
    re.I,
)
_COMMENT = "^(#([ #]|$)|```)"
_FOOTNOTE = re.compile(r"\(?(\d\d?|[a-z])[)\s]")
_GRAND_TOTAL = re.compile(r"grand ?total|gesamtergebnis|total g[eé]n[eé]ral", re.I)
_LETTER = re.compile(r"[^\W\d]")
_WORD = re.compile(r"[^\W\d]\D*$")
_LABEL = re.compile(rf"{_WORD.pattern}|[^\W\d]{{3,}}\s")
_FOOTER_ROWS = 500  # at most
_TOP = 8  # rows below a header, which may be more of it
_SENTENCE = 60  # characters; a name is shorter
_SUSPECTS, _NEAR = 200, 3  # rows of a piece that are tried as headers, and rows on each side of one

Places = NDArray[np.int64]


class Body:
    """The rows below a header. After a pass, `first` and `last` hold some from each end."""

    def __init__(self, grid: Grid, header: Header, report: Report) -> None:
        self.grid, self.header, self.shape, self.report = grid, header, header.shape, report
        self.lead = min([*self.shape.used[:1], len(grid.labels) - 1])  # a table may start in any column
        self.first = self.last = piece_of([], len(grid.labels))
        self._reset()

    def _reset(self) -> None:
        self._seen = self._kept = self._repeats = 0
        self.empty_rows: list[int] = []  # by their numbers in the file
        self._skipped: list[Places] = [np.zeros(0, np.int64)]  # counted from 0 below the header
        # Lone labels that start as comments do, by their numbers in the file.
        self._comments: dict[int, str] = {}
        self.like_comments: dict[int, str] = {}  # those that are kept
        self._last_full = -1  # the last row so far with more than a title in it

    def pieces(self) -> Iterator[tuple[pa.Table, float]]:
        self._reset()
        held = self.first = piece_of([], len(self.grid.labels))
        for piece, done in self.grid.pieces():
            piece = self._without_gaps(self._within_columns(piece))
            if self.first.num_rows < FIRST_ROWS:
                self.first = pa.concat_tables([self.first, piece]).slice(0, FIRST_ROWS)
            held = pa.concat_tables([held, piece]) if held.num_rows else piece
            if done < 1 and (passed := held.num_rows - _FOOTER_ROWS - LAST_ROWS) > 0:  # any may be the last
                yield held.slice(0, passed), done
                held = held.slice(passed)
        footer = self._footer(held.slice(max(0, held.num_rows - _FOOTER_ROWS)))
        held = held.slice(0, held.num_rows - footer)
        self.first = self.first.slice(0, self._kept - footer)
        self.last = held.slice(max(0, held.num_rows - LAST_ROWS))
        if empty := len(self.empty_rows):
            self.report.note(f"Skipped {empty:,} empty row{'s' * (empty > 1)}.")
        if self._repeats:
            self.report.note(f"Skipped {self._repeats:,} repeat{'s' * (self._repeats > 1)} of the header.")
        self._note_comments(self.numbers([self._kept - footer])[0])
        yield held, 1.0

    def _note_comments(self, end: int) -> None:
        """Rows from `end` on are the footer, which has its own note."""
        if self._comments:
            self.report.note(
                f"Skipped lines of comment: {_in_rows(self._comments)}. "
                "To keep them as rows, pass comments=False.",
                choices={"Keep comments as rows": {"comments": False}},
            )
        kept = {number: label for number, label in self.like_comments.items() if number < end}
        if kept and self.report.used.comments is None:
            self.report.note(
                f"Kept {_in_rows(kept)} as data. If such rows are comments, pass comments=True.",
                choices={"Skip comments": {"comments": True}},
            )

    @property
    def last_number(self) -> int:
        """The file's number for the last row that was seen."""
        return self.header.skip + self._seen

    def numbers(self, places: list[int]) -> list[int]:
        """The file's numbers for rows that were kept."""
        skipped = np.concatenate(self._skipped)
        before = np.searchsorted(skipped - np.arange(len(skipped)), places, side="right")
        return list((before + np.array(places, np.int64) + self.header.skip + 1).tolist())

    def numbering(self, totals: list[int]) -> Callable[[int], int]:
        """Gives the file's number for each of the rows that are left without the totals, from 0."""
        skipped, first = np.concatenate(self._skipped), self.header.skip + 1
        before_totals = [place - at for at, place in enumerate(sorted(totals))]
        before_skipped = (skipped - np.arange(len(skipped))).tolist()

        def number(place: int) -> int:
            place += bisect_right(before_totals, place)
            return first + place + bisect_right(before_skipped, place)

        return number

    def _within_columns(self, piece: pa.Table) -> pa.Table:
        """The other columns are emptied, so that each keeps its position."""
        for at, name in enumerate(piece.column_names):
            if not self.report.used.has_column(at):
                if "columns" not in self.report.cut_off and pc.max(_trimmed(piece[at])).as_py():
                    self.report.cut_off["columns"] = "cells with no label"
                piece = piece.set_column(at, name, pa.repeat("", piece.num_rows))
        return piece

    def _without_gaps(self, piece: pa.Table) -> pa.Table:
        labels = ["" if at in self.header.shared else label for at, label in enumerate(self.grid.labels)]
        # One column, looked at in full, nearly always rules out every row.
        others = sorted(set(range(len(labels))) - {self.lead}, key=lambda at: (not labels[at], at))
        probe = [*others, self.lead][0]
        cells = _trimmed(piece.column(probe))
        lone = _rows_with(dict.fromkeys(others, ""), piece, _places(cells, ""))
        titles = _trimmed(piece.column(self.lead).take(lone))
        empty = lone[_places(titles, "")]
        marked = comments = echoes = repeats = lone[:0]
        if len(labels) > 1 and len(lone):
            marked = lone[pc.match_substring_regex(titles, _COMMENT).to_numpy()]
            comments = self._comments_among(marked, piece)
        if count(labels) > 1 and any(family_of(label) == "text" for label in labels if label):
            echoes = _places(cells, labels[probe])
            repeats = _rows_with(dict(enumerate(labels)), piece, echoes)
        if len(labels) > 1 and self.report.used.last_row is None:
            # The same header again is the same table, unless it has a title of its own.
            titled = np.setdiff1d(lone, np.concatenate([empty, marked]))
            plain = np.setdiff1d(repeats, [titled + 1, titled + 2])
            plain = np.setdiff1d(plain, self._starting_anew(plain, piece, empty))
            self._refuse_other_table(piece, lone, echoes, plain)
        long = np.array(list(self.report.long_rows or ()), np.int64) - self.header.skip - 1 - self._seen
        long = long[(long >= 0) & (long < piece.num_rows)]
        skipped = np.unique(np.concatenate([empty, comments, repeats, long]))
        self._skipped.append(skipped + self._seen)
        self.empty_rows += sorted({*(empty + self.last_number + 1).tolist()} - self.grid.lower_parts)
        self._seen, self._kept = self._seen + piece.num_rows, self._kept + piece.num_rows - len(skipped)
        self._repeats += len(repeats)
        return without(piece, skipped)

    def _comments_among(self, marked: Places, piece: pa.Table) -> Places:
        """`# of orders,,` is data: it has the table's cells, and its column holds labels."""
        found, given = [], self.report.used.comments
        labels = _trimmed(piece.column(self.lead).take(marked)).to_pylist()
        for place, label in zip(marked.tolist(), labels, strict=True):
            number = self.last_number + 1 + place
            is_likely = number in self.grid.comment_lines or self.lead in self.shape.typed or label[0] == "`"
            if is_likely if given is None else given:
                self._comments[number] = label
                found.append(place)
            else:
                self.like_comments[number] = label
        return np.array(found, np.int64)

    def _starting_anew(self, repeats: Places, piece: pa.Table, empty: Places) -> list[int]:
        """The repeats of the header after a gap that follows a grand total, or that a caption follows."""
        found = []
        for place in repeats[np.isin(repeats - 1, empty) | np.isin(repeats - 2, empty)].tolist():
            above = [list(map(str.strip, row)) for row in rows_of(piece[max(0, place - NEAR_END) : place])]
            is_caption = 1 < count(above[-1]) < self.shape.cells and not self.shape.values(above[-1])
            last = next(filter(any, reversed(above)), [])
            if (is_caption and self.shape.typed) or any(map(_GRAND_TOTAL.fullmatch, last)):
                found.append(place)
        return found

    def _refuse_other_table(self, piece: pa.Table, lone: Places, echoes: Places, repeats: Places) -> None:
        """Another header has no values, and has words where the rows beside it have values."""
        wordy = self._without_values(piece)
        if not len(lone) + len(wordy) and self._last_full == self._seen - 1:
            self._last_full += piece.num_rows
            return
        full = np.delete(np.arange(piece.num_rows), lone)
        before = np.concatenate([[self._last_full - self._seen], full[:-1]])[: len(full)]
        self._last_full = self._seen + int(full[-1]) if len(full) else self._last_full
        is_set_off = (full - before > 1) | np.isin(full, echoes)
        is_suspect = np.isin(full, np.setdiff1d(wordy, repeats)) & (before + self._seen >= 0)
        starts = np.flatnonzero((is_suspect & (is_set_off | bool(self.shape.typed)))[:-1])
        starts = starts[np.argsort(~is_set_off[starts], kind="stable")][:_SUSPECTS]
        for start in np.sort(starts):
            near = rows_of(piece.take(full[max(0, start - _NEAR) : start + _NEAR + 1]))
            near = [list(map(str.strip, cells)) for cells in near]
            at = min(start, _NEAR)
            is_at_top = self._seen + full[start] < _TOP
            # A row of years just above would be the header's first.
            upper = int(at > 0 and full[start] - before[start] == 1 and self._are_years(near[at - 1]))
            is_apart = is_set_off[start] or bool(upper and not is_at_top)
            odd = self._as_header(near[:at], near[at], near[at + 1 :], is_apart, is_at_top)
            if odd is not None:
                offset, rows = self.header.skip + self._seen + 1, self.report.used.header_rows
                above = rows_of(piece[max(0, full[start] - NEAR_END) : full[start]])
                top, above = int(full[start]) - upper, above[: len(above) - upper]
                end = min(top - 1 - self.shape.captions(above), before[start - upper])
                raise two_tables(rows, offset + int(end), offset + top, [] if upper else odd, 1 + upper)

    def _are_years(self, row: Row) -> bool:
        values = self.shape.values(row)
        return len(values) > 1 and are_years(values) and self.shape.is_series(row)

    def _as_header(
        self, above: list[Row], row: Row, below: list[Row], is_set_off: bool, is_at_top: bool
    ) -> list[str] | None:
        """None if the row is no header. Otherwise, any columns that as text would make it data."""
        options, labels = self.report.used, self.grid.labels
        absent = MISSING_MARKS.union(options.missing)
        words = {at: cell for at, cell in enumerate(row) if _LETTER.match(cell) and cell not in absent}
        # A label may hold digits, as `Cases3` does. It may be a code if it is the only one over values,
        # or the end of a tall header.
        over_values = sum(at in self.shape.typed and not is_exact(labels, at, options) for at in words)
        if over_values < 2 or (is_at_top and not is_set_off):
            is_word = _LABEL.match if is_set_off else _WORD.match
            is_whole_row = is_set_off and all(cell[-1:].isdigit() for cell in row) and len(words) == len(row)
            words = {at: cell for at, cell in words.items() if is_whole_row or is_word(cell)}
        is_heading = count(row) * 2 <= count(below[0]) and self.shape.is_data(below[0])  # of a group
        if self.shape.values(row) or (is_heading and is_set_off):
            return None
        if any(map(_goes_on, above[-1] if above else (), row, below[0])):
            return None
        if is_set_off:  # by a gap, a title or a label of the first header
            is_labels = any(
                at in self.shape.typed or not (labels[at] or at in self.shape.used) for at in words
            )
            # The heading of a group may come before the first row of data.
            data = below[1] if below[1:] and count(below[0]) * 2 < count(row) else below[0]
            has_values = any(family_of(cell) != "text" for cell in [*below[0], *data])
            return [] if is_labels and (has_values or min(count(row), count(below[0])) > 2) else None
        odd = [
            at
            for at in words
            if not is_exact(labels, at, options)
            and any(is_value(other[at]) for other in (*above[-1:], below[0]))
        ]
        # One odd word is more likely a value, such as `unknown`, unless the table's width changes there.
        old, new = ({_width(other) for other in side} for side in (above, [row, *below]))
        is_resized = len(above) > 1 and len(below) > 1 and len(old) == len(new) == 1 and old != new
        if len({words[at] for at in odd}) < max(len(odd), 2 - is_resized) or any(map(is_value, row)):
            return None
        return [
            label or by_number(at)
            for at, label in enumerate(labels)
            if at in odd or is_exact(labels, at, options)
        ]

    def _without_values(self, piece: pa.Table) -> Places:
        """The rows in which no typed column starts as a value does. One column rules out nearly all."""
        rows = np.arange(piece.num_rows)
        for at in self.shape.typed:
            if at < piece.num_columns and len(rows):
                column = piece.column(at) if len(rows) == piece.num_rows else piece.column(at).take(rows)
                # Plain digits and dates are passed over first, since matching is slow.
                is_other = pc.or_(pc.less(column, "0"), pc.greater_equal(column, ":"))
                rows, column = rows[is_other.to_numpy()], column.filter(is_other)
                rows = rows[~pc.match_substring_regex(column, r"^(\PL*\d|(?i:true|false)$)").to_numpy()]
        return rows

    def _footer(self, tail: pa.Table) -> int:
        """How many of the last rows are a footer: they hold no values, and something sets them off."""
        if self.report.used.last_row or len(self.shape.used) < 2:
            return 0
        shape, size = self.shape, tail.num_rows
        rows: list[Row] = []
        while len(rows) < size - 1:
            row = list(map(str.strip, rows_of(tail.slice(size - len(rows) - 1, 1))[0]))
            is_sparse = count(row) < (max(2, shape.cells) if shape.typed else 2)
            if self.report.used.comments is False and re.match(_COMMENT, _text(row)):
                break
            values = [value for value in shape.values(row) if not _FOOTNOTE.fullmatch(value) or "(" in value]
            if not is_sparse or (values and not FOOTER.match(_text(row))):
                break
            rows.insert(0, row)
        if not rows:
            return 0
        above, *numbers = self.numbers(list(range(self._kept - len(rows) - 1, self._kept)))
        has_words = any(
            shape.words(row) and (count(row) == len(shape.words(row)) or len(rows) > 1) for row in rows
        )
        names = self.first.column(self.lead).slice(0, self._kept - len(rows))
        too_long = max(_SENTENCE, 2 * (pc.max(pc.utf8_length(names)).as_py() or 0))
        kept = 0
        for row, number in zip(rows, numbers, strict=True):
            is_sentence = count(row) == 1 and len(_text(row[: self.lead + 1])) > too_long
            has_gap = any(each not in (self.report.long_rows or ()) for each in range(above + 1, number))
            is_set_off = has_gap or FOOTER.match(_text(row)) or is_sentence
            if has_words and not is_set_off and self._may_be_cut(row, number):
                cause = f"the file stops in the first cell of row {number}, so it may be cut off"
                self.report.bad_lines[number] = cause, row[0]
                break
            if is_set_off or has_words:
                while kept and all(_FOOTNOTE.match(_text(each)) for each in rows[kept - 1 : kept + 1]):
                    kept -= 1  # the first footnotes are short
                self.report.note(
                    f"Skipped {listed(list(map(_text, rows[kept:])))} below the table. "
                    f"If that is data, pass last_row={numbers[-1]}.",
                    choices={"Keep the last rows": {"last_row": numbers[-1]}},
                )
                break
            above, kept = number, kept + 1
        return len(rows) - kept

    def _may_be_cut(self, row: Row, number: int) -> bool:
        """Where lines can be set aside, the start of a last row must not pass for a footer."""
        is_last = self.grid.has_open_end and number == self.last_number
        if self.report.long_rows is None or not is_last or any(row[1:]):
            return False
        above = self.first.column(0).slice(0, self._kept - 1).to_pylist()
        return 0 not in self.shape.typed or row[0][:1].isdigit() or is_cut_off(row[0], above)


def without(piece: pa.Table, places: Places) -> pa.Table:
    if not len(places):
        return piece
    kept = np.ones(piece.num_rows, bool)
    kept[places] = False
    return piece.filter(kept)


def _goes_on(*cells: str) -> bool:
    """Is the middle one a value among values? A year may be a label."""
    return all(map(is_value, cells)) and not YEAR.fullmatch(cells[1])


def _in_rows(labels: dict[int, str]) -> str:
    return some_of([f"{quote(label)} in row {number}" for number, label in labels.items()])


def _rows_with(cells: dict[int, str], piece: pa.Table, rows: Places) -> Places:
    """Those of `rows` that have these cells."""
    for at, cell in cells.items():
        if len(rows):
            rows = rows[_places(_trimmed(piece.column(at).take(rows)), cell)]
    return rows


def _places(column: pa.ChunkedArray, cell: str) -> Places:
    return np.asarray(pc.indices_nonzero(pc.equal(column, cell).combine_chunks()), np.int64)


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(column, " \t\u00a0\ufeff\x1a\0")


def _width(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _text(row: Row) -> str:
    return " ".join(filter(None, row))
