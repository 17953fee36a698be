"""A table's rows as the search for totals sees them: their numbers, their labels and their places."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Body, Places
from oryxnb.tables.durations import DURATION_PATTERN, seconds_of
from oryxnb.tables.errors import quote
from oryxnb.tables.numbers import loose_numbers
from oryxnb.tables.outline import near_sums
from oryxnb.tables.sums import EDGE, STRONG, Flags, Rows, find_sums
from oryxnb.tables.total_names import NAME, PERHAPS_A_NAME, PERHAPS_A_STATISTIC, match

MOST_ROWS = 1 << 20  # as many as a sheet has. Beyond them, only the last rows can be totals.
_COLUMNS = 8  # of numbers, and of labels, that are looked at


class TotalRows:
    """After a pass over `body`, which gave `size` rows. `marks` has each numeric column's decimal mark."""

    def __init__(self, body: Body, size: int, marks: dict[int, str]) -> None:
        self.body, self.size = body, size
        self.marks = {at: marks[at] for at in _ends(sorted(marks))}
        others = [at for at in body.shape.used if at not in marks and at < len(body.grid.labels)]
        ends = pa.concat_tables([body.first, body.last[max(0, len(body.first) + len(body.last) - size) :]])
        # A column that the first rows of data leave empty may hold just the names of totals.
        sparse = [
            at
            for at, label in enumerate(body.grid.labels)
            if label and at not in marks and at not in body.shape.used and pc.max(ends[at]).as_py()
        ]
        self.described_by = sorted({body.lead, *others[:_COLUMNS], *sparse[:_COLUMNS]})
        self._ends = ends
        self.labels, self.places = pa.table({}), np.zeros(0, np.int64)  # of the rows that were read

    @cached_property
    def _is_telling(self) -> Flags:
        """For each column of labels. What every row says, be it Total or one date, sets no row apart."""
        values = [pc.unique(self._ends[at]) for at in self.described_by]
        is_name = match(pa.concat_arrays(values), f"{NAME}|{PERHAPS_A_NAME}")
        parts = np.split(is_name, np.cumsum(list(map(len, values)))[:-1])
        return np.array([[self.size == 1 or (len(part) > 1 and not part.all())] for part in parts])

    @property
    def words(self) -> pa.Table:
        """The labels, without any columns of numbers among them."""
        places = [place for place, at in enumerate(self.described_by) if at not in self.marks]
        return self.labels.select(places) if places else self.labels

    def says(self, pattern: str, rows: Places | list[int]) -> Flags:
        """Which of `rows` have a label that fits, in a column that sets rows apart."""
        columns = self.labels.take(np.array(rows, np.int64)).columns
        return np.asarray(
            (np.array([match(each, pattern) for each in columns]) & self._is_telling).any(axis=0)
        )

    def number(self, row: int) -> int:
        """In the file."""
        return self.body.numbers([int(self.places[row])])[0]

    def named(self, rows: list[int]) -> str:
        names, amounts = [], self.marks.keys() - self.body.shape.years  # a bare number names no row
        columns = [
            each for at, each in zip(self.described_by, self.labels.columns, strict=True) if at not in amounts
        ]
        for row, number in zip(rows, self.body.numbers(self.places[rows[:3]].tolist()), strict=False):
            label = " ".join(filter(None, (column[row].as_py().strip() for column in columns)))
            names.append(f"{quote(label, 40)} in row {number}" if label else f"row {number}")
        return ", ".join(names) + f" and {len(rows) - 3:,} more" * (len(rows) > 3)

    def shows_signs(self) -> bool:
        """A long table is read again only if its first rows hold totals, or a row at an end stands out."""
        first, last = self._rows(self.body.first), self._rows(self.body.last)
        for rows in (
            first.take(np.arange(100)[: len(first.named)]),
            last.take(np.arange(len(last.named))[::-1]),
        ):
            sizes = np.nan_to_num(abs(rows.numbers))
            usual = sizes[EDGE + 1 :].max(axis=0, initial=0)
            has_hints = rows.hints[: EDGE + 1].max(initial=0) > rows.hints[EDGE + 1 :].max(initial=0)
            if rows.named.any() or has_hints or ((sizes[: EDGE + 1] > 5 * usual) & (usual > 0)).any():
                return True
        both_ways = first.numbers, first.numbers[::-1]
        return bool(first.named.any() or find_sums(first, STRONG) or any(map(near_sums, both_ways)))

    def read(self, pieces: Iterable[pa.Table]) -> Rows:
        """Rows beyond `MOST_ROWS` are added up as they come."""
        parts, labels, places, start = [], [], [], 0
        for piece in pieces:
            if not piece.num_rows:
                continue
            rows, own = self._rows(piece), np.arange(piece.num_rows)
            middle = (start + own >= MOST_ROWS) & (start + own < self.size - self.body.last.num_rows)
            if middle.any():
                one = int(middle.argmax())
                rows.numbers[one], rows.named[one] = np.nansum(rows.numbers[middle], axis=0), False
                rows.hints[one] = -100
                own = own[~middle | (own == one)]
            parts.append(rows.take(own))
            labels.append(piece.select(self.described_by).take(own))
            places.append(start + own)
            start += piece.num_rows
        joined = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("numbers", "named", "hints")
        )
        self.labels, self.places = pa.concat_tables(labels), np.concatenate(places)
        return Rows(*joined)

    def _rows(self, piece: pa.Table) -> Rows:
        numbers = np.full((piece.num_rows, len(self.marks)), np.nan)
        for place, (at, mark) in enumerate(self.marks.items()):
            column = piece.column(at).combine_chunks()
            if at in self.body.grid.durations:
                numbers[:, place] = seconds_of(pc.if_else(match(column, DURATION_PATTERN), column, None))
            else:
                numbers[:, place] = loose_numbers(column, mark)
        cells = pa.chunked_array(
            [chunk for at in self.described_by for chunk in piece.column(at).chunks], pa.string()
        ).combine_chunks()
        # All columns at once, since an expression takes longer to compile than to match.
        named, perhaps, mean, has_digit, present = (
            match(cells, pattern).reshape(len(self.described_by), -1)
            for pattern in (NAME, PERHAPS_A_NAME, PERHAPS_A_STATISTIC, r"\d", r"\S")
        )
        named, perhaps = named & self._is_telling, perhaps & self._is_telling
        families = np.array([[self.body.shape.typed.get(at, "text")] for at in self.described_by])
        present = np.where(np.isin(families, ["date", "number"]), has_digit, present)
        bare = (~present & (present.mean(axis=1, keepdims=True) > 0.5)).any(axis=0)
        dated = (present & (families == "date") & self._is_telling).any(axis=0)
        # A total lacks what describes one row of data. A payment that equals the bills above it has a date.
        return Rows(
            numbers,
            named.any(axis=0) | (perhaps.any(axis=0) & ~dated),
            np.where(dated, -100, 2 * bare + 3 * mean.any(axis=0)).astype(np.int8),
        )


def _ends(columns: list[int]) -> list[int]:
    return columns if len(columns) <= _COLUMNS else columns[: _COLUMNS // 2] + columns[-_COLUMNS // 2 :]
