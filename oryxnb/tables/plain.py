"""The last look at a reading. It passes in silence only if its labels and rows look like one plain table."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Body, Places
from oryxnb.tables.decisions import is_exact
from oryxnb.tables.errors import AmbiguityError, quote, some_of
from oryxnb.tables.grid import rows_of
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.shape import Row
from oryxnb.tables.spellings import MISSING_MARKS
from oryxnb.tables.sums import Flags

_COLUMNS, _WORD_ROWS = 30, 200  # that are looked at
_FEW = 8  # rows; more of one sort are data


def check_plain(body: Body, size: int, totals: list[int], report: Report) -> None:
    """After a pass over `body`, which gave `size` rows. Those at each end are looked at, but for `totals`."""
    places, once = np.unique(np.r_[: len(body.first), size - len(body.last) : size], return_index=True)
    is_kept = ~np.isin(places, totals)
    named = (at for at, label in enumerate(body.grid.labels) if label or at in body.shape.used)
    columns = list(filter(report.used.has_column, named))[:_COLUMNS]
    if is_kept.sum() > 1 and columns:
        rows = pa.concat_tables([body.first, body.last]).take(once[is_kept])
        result = _Result(body, rows, body.numbers(places[is_kept].tolist()), columns, report)
        result.check_rows()
        if report.used.header_rows and not body.header.is_given:
            result.check_labels()


class _Result:
    """`numbers` are the rows' own in the file, and `columns` are the columns' positions."""

    def __init__(
        self, body: Body, rows: pa.Table, numbers: list[int], columns: list[int], report: Report
    ) -> None:
        self.body, self.rows, self.numbers, self.columns, self.report = body, rows, numbers, columns, report
        self.labels = [body.grid.labels[at] for at in columns]
        text = pc.utf8_trim_whitespace(pa.chunked_array([part for at in columns for part in rows[at].chunks]))

        def flags(found: pa.ChunkedArray) -> Flags:
            return np.asarray(found).reshape(len(columns), -1).T

        self.filled = flags(pc.not_equal(text, ""))
        said = self.filled & ~flags(pc.is_in(text, pa.array(MISSING_MARKS.union(report.used.missing))))
        values = said & flags(pc.match_substring_regex(text, r"^(\PL*\d|(?i:true|false)$)"))
        self.of_values = values.sum(axis=0) * 3 > said.sum(axis=0) * 2
        self.values, self.words = values & self.of_values, said & ~values & self.of_values
        self.words &= [not is_exact(label, report.used) for label in self.labels]

    def check_rows(self) -> None:
        """A row is odd if it has words where the others have values, or lacks most of what they have."""
        usual, words, values = self.filled.mean(axis=0) > 0.5, self.words.sum(axis=1), self.values.sum(axis=1)
        key = int(usual.argmax())
        wordy = words > np.maximum(1, values)
        sparse = self.filled[:, usual].sum(axis=1) * 2 < usual.sum()
        sparse |= ~self.filled[:, key] & (values == 0) & self.of_values.any()
        strays = self.words & (self.words.sum(axis=0) <= _FEW)
        stray = strays[:, key] | (strays.any(axis=1) & (values == 0))
        odd = wordy | sparse | stray
        if odd.all() or not odd.any():
            return
        start, stop = int(odd.argmin()), len(odd) - int(odd[::-1].argmin())
        # What is common amid the data says little at its ends, and many rows with values are data.
        rare = np.logical_or.reduce(
            [sign & (2 * sign[start:stop].sum() < sign.sum()) for sign in (wordy, sparse, stray)]
        )
        top, last = np.flatnonzero(rare[:start]), stop + np.flatnonzero(rare[stop:])
        if len(top) and (values[top] > 0).sum() <= _FEW:
            self._doubt_top(top, top[(wordy & (words * 2 > self.of_values.sum()))[top]])
        # A lone cell is a heading or a remark, unless the table has many gaps, or runs of such rows.
        lone = sparse & (self.filled.sum(axis=1) == 1) & (self.filled[~odd][:, usual].mean() > 0.95)
        lone &= lone.sum() <= _FEW or not (lone[1:] & lone[:-1])[start:stop].any()
        amid = start + np.flatnonzero(
            (wordy | lone | (stray & (values == 0) & (stray.sum() == 1)))[start:stop]
        )
        self._doubt_end(amid, "amid the data", "the table ends above that")
        if not self.report.used.last_row and (values[last] > 0).sum() <= _FEW:
            self._doubt_end(last, "at the end", "that is no data")

    def _doubt_top(self, rows: Places, like_labels: Places) -> None:
        now, units = [*self.report.used.header_rows], self.body.header.skip
        now += [units] * (units > max(now, default=units))  # a row of units that was skipped
        rows = rows[rows <= like_labels[-1]] if len(like_labels) else rows
        joined = [*now, *self.numbers[: rows[-1] + 1]]
        choices: Choices = {f"The header ends in row {joined[-1]}": {"header_row": joined}}
        said = f"{self._named(rows)} at the top, unlike the rows below. If that is part of the header, "
        said += f"pass header_row={joined}."
        if len(like_labels) and now and not self.body.header.is_given:
            kept = now if len(now) > 1 else now[0]
            choices[f"The header ends in row {now[-1]}"] = {"header_row": kept}
            raise AmbiguityError(f"It has {said} If it is data, pass header_row={kept}.", choices=choices)
        self.report.note(f"Kept {said}", choices=choices)

    def _doubt_end(self, rows: Places, where: str, case: str) -> None:
        if len(rows):
            end = self.numbers[rows[0] - 1]
            self.report.note(
                f"Kept {self._named(rows)} {where}, unlike the other rows. If {case}, pass last_row={end}.",
                choices={f"End in row {end}": {"last_row": end}},
            )

    def _named(self, rows: Places) -> str:
        texts = (" ".join(" ".join(row).split()) for row in rows_of(self.rows.take(rows[:3])))
        names = [
            f"{quote(text, 40)} in row {self.numbers[at]}" for at, text in zip(rows, texts, strict=False)
        ]
        return ", ".join(names) + f" and {len(rows) - 3:,} more" * (len(rows) > 3)

    def check_labels(self) -> None:
        """Each column has a label of its own. Among words alone, something must set the labels apart."""
        row, below, times = self.report.used.header_rows[-1], self.numbers[0], Counter(self.labels)
        pairs = list(zip(self.columns, self.labels, strict=True))[1:]  # the first may hold row names
        lower: Choices = {f"Row {below} is the header": {"header_row": below}}
        if lacking := [str(at + 1) for at, label in pairs if not label or times[label] > 1]:
            self.report.note(
                f"A label is missing or repeated for column{'s' * (len(lacking) > 1)} {some_of(lacking)}. "
                f"If other rows hold the labels, pass them, as in header_row={below}. "
                "If another table starts there, pass last_column=.",
                "last_column",
                choices=lower,
            )
        elif not self.of_values.any():
            first, *rest = rows = rows_of(self.rows.select(self.columns).slice(0, _WORD_ROWS))
            if not any(_stand_out(self.labels, rows)):
                self.report.note(
                    f"Read row {row} as labels, though its words look like those below. "
                    "If it is data, pass header_row=False.",
                    choices={"No header": {"header_row": False}},
                )
            elif len(rest) > 1 and all(_stand_out(first, rest)):
                self.report.note(
                    f"Read row {row} as labels, though the next row looks like labels too. "
                    f"If that is the header, pass header_row={below}.",
                    choices=lower,
                )


def _stand_out(row: Row, below: list[Row]) -> list[bool]:
    """Is each cell written unlike all those under it, or new in a column that repeats a few words?"""
    found = []
    for cell, column in zip(map(str.strip, row), zip(*below, strict=True), strict=True):
        others = list(filter(None, map(str.strip, column)))
        is_new = cell not in others and len(set(others)) * 2 <= len(others)
        found.append(bool(cell and others) and (is_new or _form(cell) not in map(_form, others)))
    return found


def _form(cell: str) -> tuple[bool, ...]:
    return (
        cell.islower(),
        cell.isupper(),
        any(map(str.isdigit, cell)),
        "_" in cell,
        "." in cell,
        len(cell) < 4,
    )
