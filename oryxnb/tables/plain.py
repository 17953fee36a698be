"""The last look at a reading. It passes in silence only if its labels and rows look like one plain table."""

from __future__ import annotations

import re
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Body, Places
from oryxnb.tables.cut_off import is_cut_off
from oryxnb.tables.decisions import is_exact
from oryxnb.tables.errors import AmbiguityError, quote
from oryxnb.tables.grid import rows_of
from oryxnb.tables.numbers import loose_numbers
from oryxnb.tables.plain_labels import check_labels, check_lone_column, check_quotes
from oryxnb.tables.plain_numbers import is_like_a_total, odd_numbers
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.shape import count
from oryxnb.tables.spellings import MISSING_MARKS, is_value
from oryxnb.tables.sums import Flags

_COLUMNS, _WORD_ROWS = 30, 200  # that are looked at
_CUT_NUMBER = re.compile(r"\W{0,2}[1-9]\d{0,2},\d{3}(\.\d+)?")
_FEW = 8  # rows; more of one sort are data


def check_plain(body: Body, size: int, totals: list[int], marks: dict[int, str], report: Report) -> None:
    """After a pass over `body`, which gave `size` rows. Those at each end are looked at, but for `totals`.

    `marks` has the decimal mark of each column of numbers.
    """
    if not size and report.used.header_rows and not body.header.is_given:
        report.note(
            f"There are no rows below the labels in row {report.used.header_rows[-1]}. "
            "If that row is data, pass header_row=False.",
            choices={"No header": {"header_row": False}},
        )
    places, once = np.unique(np.r_[: len(body.first), size - len(body.last) : size], return_index=True)
    is_kept = ~np.isin(places, totals)
    named = (at for at, label in enumerate(body.grid.labels) if label or at in body.shape.used)
    columns = list(filter(report.used.has_column, named))[:_COLUMNS]
    if not (is_kept.any() and columns):
        return
    rows = pa.concat_tables([body.first, body.last]).take(once[is_kept])
    result = _Result(body, rows, body.numbers(places[is_kept].tolist()), columns, report)
    if body.grid.has_open_end and result.numbers[-1] == body.last_number and not report.used.last_row:
        result.check_last_cell()
    result.check_rows(result.odd_numbers(marks, size))
    result.check_first_row()
    result.check_gaps()
    result.check_shifts()
    if len(body.grid.labels) == 1 and body.grid.separator and not body.grid.is_sep_given:
        check_lone_column([*filter(None, result.labels), *rows[0][:_WORD_ROWS].to_pylist()], report)
    if body.grid.separator and report.used.quote is not False:
        cells = (cell for at in columns for cell in rows[at][:_FEW].to_pylist())
        check_quotes([*result.labels, *cells], body.grid.separator, report)
    if report.used.header_rows and not body.header.is_given:
        labels = {
            at: label
            for at, label in enumerate(body.grid.labels)
            if report.used.has_column(at) and (label or at in columns or _has_text(rows[at]))
        }
        words = [] if result.of_values.any() else rows_of(rows.select([*labels]).slice(0, _WORD_ROWS))
        top = rows_of(rows.slice(0, 1 if words else _FEW))
        # A title fills few of the cells that the row under it does.
        is_title = count([*labels.values()]) * 2 <= count(top[0]) == len({*top[0]} - {""})
        above_data = takewhile(
            lambda at: (
                not result.values[at].any()
                or (body.shape.is_series(top[at]) and not top[at][body.lead])
                or (is_title and not at)
            ),
            range(len(top)),
        )
        check_labels(
            labels, words, {result.numbers[at]: top[at] for at in above_data}, body.header.shared, report
        )


class _Result:
    """`numbers` are the rows' own in the file, and `columns` are the columns' positions."""

    def __init__(
        self, body: Body, rows: pa.Table, numbers: list[int], columns: list[int], report: Report
    ) -> None:
        self.body, self.rows, self.numbers, self.columns, self.report = body, rows, numbers, columns, report
        self.doubted: set[int] = set()  # rows that a note has named
        self.labels = [body.grid.labels[at] for at in columns]
        # As one array, since an expression is compiled again for each chunk.
        text = pc.utf8_trim_whitespace(pa.concat_arrays([part for at in columns for part in rows[at].chunks]))

        def flags(found: pa.Array) -> Flags:
            return np.asarray(found).reshape(len(columns), -1).T

        self.filled = flags(pc.not_equal(text, ""))
        said = self.filled & ~flags(pc.is_in(text, pa.array(MISSING_MARKS.union(report.used.missing))))
        values = said & flags(pc.match_substring_regex(text, r"^(\PL*\d|(?i:true|false)$)"))
        self.of_values = values.sum(axis=0) * 3 > said.sum(axis=0) * 2
        self.values, self.words = values & self.of_values, said & ~values & self.of_values
        self.words &= [not is_exact(body.grid.labels, at, report.used) for at in columns]
        # A row that has slipped leaves a gap where no other has one, and puts a value among words.
        self.gaps = ~self.filled & ((~self.filled).sum(axis=0) == 1) & (len(rows) > _FEW // 2)
        lone = values & (values.sum(axis=0) == 1)
        self.shifted = np.zeros(len(rows), bool)
        for row, at in np.argwhere(lone).tolist():
            pair = [rows[each][row].as_py() for each in (columns[at] - 1, columns[at])]
            if said[:, at].sum() > _FEW // 2 and self.gaps[row].any() and is_value(pair[1].strip()):
                self.shifted[row] = True
            # Or 1,250.00 is cut in two, and its end fills a column that has no other number.
            elif at and self.values[row, at - 1] and body.grid.separator == "," and len(rows) > 2:
                self.shifted[row] |= bool(_CUT_NUMBER.fullmatch(",".join(pair)))

    def odd_numbers(self, marks: dict[int, str], size: int) -> Flags:
        columns = [at for at in self.columns if at in marks]
        found = np.empty((1 + len(self.numbers), len(columns)))
        for place, at in enumerate(columns):
            cells = pa.concat_arrays([pa.array([self.body.grid.labels[at]]), *self.rows[at].chunks])
            found[:, place] = loose_numbers(cells, marks[at])
        odd, doubts = odd_numbers(found[1:], found[0], size), self.report.doubts
        dates = (
            at for at, family in self.body.shape.typed.items() if family == "date" and at in self.columns
        )
        is_dated = any(self.values[-1, self.columns.index(at)] for at in dates)  # as a large deposit is
        warnings = self.report.notes[: self.report.warnings]
        is_said = any("totals" in each.options or each.note in warnings for each in doubts)
        if self.report.used.totals is None and not (is_dated or is_said):
            odd[-1] |= is_like_a_total(found[-1], found[1:-1])
        return odd

    def check_last_cell(self) -> None:
        *above, cell = (cell.strip() for cell in self.rows.columns[-1].to_pylist())
        if is_cut_off(cell, above) and not any(cell in row for row in rows_of(self.rows[-_FEW:-1])):
            end = self.numbers[-2]
            self.report.note(
                f"The file may be cut off: it stops in row {self.numbers[-1]}, whose last cell is "
                f"{quote(cell) if cell else 'empty'}. Get the whole file, or pass last_row={end}.",
                choices={f"End in row {end}": {"last_row": end}},
            )

    def check_shifts(self) -> None:
        if rows := sorted({*np.flatnonzero(self.shifted).tolist()} - self.doubted):
            self.report.note(
                f"Kept {self._named(np.array(rows))}, whose cells may have slipped into other columns. "
                "If so, mend the file."
            )

    def check_gaps(self) -> None:
        """Rows after an empty one may be another table, unless the file has gaps all over."""
        after = 1 + np.flatnonzero(np.isin(np.add(self.numbers[:-1], 1), self.body.empty_rows))
        if len(after) * 2 < len(self.numbers) and len(self.columns) > 1 and not self.report.used.last_row:
            self._doubt_end(after, "after an empty row", "the table ends above that")

    def check_rows(self, by_numbers: Flags) -> None:
        """A row is odd if it has words where the others have values, or lacks most of what they have."""
        usual, words, values = self.filled.mean(axis=0) > 0.5, self.words.sum(axis=1), self.values.sum(axis=1)
        key = int(usual.argmax())
        wordy = words > np.maximum(1, values)
        sparse = self.filled[:, usual].sum(axis=1) * 2 < usual.sum()
        sparse |= ~self.filled[:, key] & (values == 0) & self.of_values.any()
        strays = self.words & (self.words.sum(axis=0) <= _FEW)
        # `Under $5,000` is a label like `$5,000 to $9,999`, though only that starts as a number does.
        strays[:, key] &= self.columns[key] in self.body.shape.typed
        stray = strays[:, key] | (strays.any(axis=1) & (values == 0))
        unlike = by_numbers.copy()
        unlike[[0, -1]] |= _only(~self.filled[:, key])[[0, -1]] & (len(unlike) > _FEW // 2)
        odd = wordy | sparse | stray | unlike
        if odd.all() or not odd.any():
            return
        start, stop = int(odd.argmin()), len(odd) - int(odd[::-1].argmin())
        # What is common amid the data says little at its ends, and many rows with values are data.
        stray[stop:] &= strays[stop:, key] | ~self.filled[stop:, key]  # or its column's note tells of it
        rare = unlike | np.logical_or.reduce(
            [sign & (2 * sign[start:stop].sum() < sign.sum()) for sign in (wordy, sparse, stray)]
        )
        top, last = np.flatnonzero(rare[:start]), stop + np.flatnonzero(rare[stop:])
        heads = np.flatnonzero(wordy & (words * 2 > self.of_values.sum()))  # rows that make most columns text
        if len(like_labels := np.intersect1d(heads, top)):
            top = top[top <= like_labels[-1]]  # data may start with gaps
        if len(heads) and start <= heads[-1] < _FEW < len(odd) / 4:
            self._doubt_top(np.arange(heads[-1] + 1), heads[:0])
            self.doubted.update(heads.tolist())
        elif len(top) and (values[top] > 0).sum() <= _FEW:
            # Such rows would make no labels. One with an id, as in `-1,Unknown,Unknown`, is a record.
            has_id = self.values[:, key] & (key == 0)
            if not (((values > words) | has_id) & self.filled[:, key] & ~by_numbers)[top].all():
                self._doubt_top(top, like_labels)
            else:
                self.report.note(f"Kept {self._named(top)} at the top, with words or gaps among the values.")
        # A lone cell is a heading or a remark, unless the table has many gaps, or runs of such rows.
        lone = sparse & (self.filled.sum(axis=1) == 1) & (self.filled[~odd][:, usual].mean() > 0.95)
        lone &= lone.sum() <= _FEW or not (lone[1:] & lone[:-1])[start:stop].any()
        amid = start + np.flatnonzero(
            (wordy | lone | unlike | (stray & (values == 0) & (stray.sum() == 1)))[start:stop]
        )
        # No table ends at a row that has an id, or at the headings of groups.
        is_record = self.values[amid, key] & ~unlike[amid]
        are_headings = lone[amid].all() and (len(amid) > 1 or (2 * amid < len(odd)).all())
        case = "" if is_record.all() or are_headings else "the table ends above that"
        self._doubt_end(amid, "amid the data, unlike the other rows", case)
        if not self.report.used.last_row and (values[last] > 0).sum() <= _FEW:
            self._doubt_end(last, "at the end, unlike the other rows", "that is no data")

    def check_first_row(self) -> None:
        """Codes such as 01, 02 may end a header. They pass for values, but the labels beside them don't."""
        header = self.report.used.header_rows
        if not header or self.body.header.is_given or self.numbers[0] != self.body.header.skip + 1:
            return
        if any(note.startswith(f"Kept {self._named(np.array([0]))}") for note in self.report.notes):
            return
        alone = np.flatnonzero(self.words[0] & (self.words.sum(axis=0) == 1)).tolist()
        words = {self.rows[self.columns[at]][0].as_py().strip() for at in alone}
        # Under a single row of labels, one odd word is more likely a value.
        if len(words) > (len(header) == 1) and len(self.numbers) > _FEW // 2:
            self._doubt_top(np.array([0]), np.array([], np.int64))

    def _doubt_top(self, rows: Places, like_labels: Places) -> None:
        now, units = [*self.report.used.header_rows], self.body.header.skip
        now += [units] * (units > max(now, default=units))  # a row of units that was skipped
        joined = [*now, *self.numbers[: rows[-1] + 1]]
        if len(joined) > _FEW and not (len(like_labels) or self.words[rows[-1]].mean() > 0.5):
            self.report.note(f"Kept {self._named(rows)} at the top, unlike the rows below.")
            return
        joined = joined if len(joined) <= _FEW else [*now[:1], joined[-1]]
        choices: Choices = {f"The header ends in row {joined[-1]}": {"header_row": joined}}
        said = f"{self._named(rows)} at the top, unlike the rows below. If that is part of the header, "
        said += f"pass header_row={joined}."
        if len(like_labels) and now and not self.body.header.is_given:
            kept = now if len(now) > 1 else now[0]
            choices[f"The header ends in row {now[-1]}"] = {"header_row": kept}
            raise AmbiguityError(f"It has {said} If it is data, pass header_row={kept}.", choices=choices)
        self.report.note(f"Kept {said}", choices=choices)

    def _doubt_end(self, rows: Places, where: str, case: str) -> None:
        is_said = all(self.numbers[at] in self.body.like_comments for at in rows)
        if not (is_said or self.doubted.issuperset(rows.tolist())):
            self.doubted.update(rows.tolist())
            end = self.numbers[rows[0] - 1]
            said = f"Kept {self._named(rows)} {where}."
            is_early = 2 * end < self.numbers[0] + self.numbers[-1]
            if not case or (is_early and len(rows) > 1):  # more likely headings of groups
                self.report.note(said)
                return
            self.report.note(
                f"{said} If {case}, pass last_row={end}{', which leaves out most rows' * is_early}.",
                choices={f"End in row {end}": {"last_row": end}},
            )

    def _named(self, rows: Places) -> str:
        texts = (" ".join(" ".join(row).split()) for row in rows_of(self.rows.take(rows[:3])))
        names = [
            f"{quote(text, 40)} in row {self.numbers[at]}" for at, text in zip(rows, texts, strict=False)
        ]
        return ", ".join(names) + f" and {len(rows) - 3:,} more" * (len(rows) > 3)


def _has_text(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).as_py())


def _only(flags: Flags) -> Flags:
    """The flag that is set, if just one is."""
    return flags & bool(flags.sum() == 1)
