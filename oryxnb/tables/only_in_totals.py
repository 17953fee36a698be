"""What only the totals hold, such as their groups' names, is handed to the rows or told of."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Places
from oryxnb.tables.columns import Columns
from oryxnb.tables.errors import AmbiguityError, column_name, listed, some_of
from oryxnb.tables.parts import lost_figures
from oryxnb.tables.report import Report
from oryxnb.tables.sums import Rows
from oryxnb.tables.total_names import ALL, NAME, PERHAPS_A_STATISTIC, TOTAL_WORD, match
from oryxnb.tables.total_notes import KEEP, SKIP
from oryxnb.tables.total_rows import TotalRows


class OnlyInTotals:
    def __init__(self, table: TotalRows, report: Report) -> None:
        self.table, self.report = table, report
        self.names: dict[int, pa.Array] = {}  # columns that only totals filled: a value for every row

    def keep_names(self, totals: list[int]) -> None:
        """A group's name may stand only in the row of its total."""
        runs, is_outer = np.array(totals) - np.arange(len(totals)), np.zeros(len(totals), bool)
        for at, column in zip(self.table.described_by, self.table.labels.columns, strict=True):
            written = pc.utf8_trim_whitespace(column.take(totals))
            names = pc.utf8_trim_whitespace(pc.replace_substring_regex(written, TOTAL_WORD, " "))
            is_name = match(names, r"\pL") & ~match(names, PERHAPS_A_STATISTIC)
            data = np.delete(np.arange(len(column)), totals)
            # A group without a name has a bare `Subtotal`, or a name in a column further left.
            has_group = is_name | ((is_outer | match(written, r"\S")) & ~np.isin(runs, runs[is_name]))
            ends, groups = np.array(totals)[has_group], pc.if_else(is_name, names, written).filter(has_group)
            places, names = np.array(totals)[is_name], names.filter(is_name)
            if len(pc.unique(names)) < 2 or not len(data):
                continue
            outer = ends if data[0] < places[0] and places[-1] < data[-1] else places
            label, is_above = column_name(self.table.body.grid.labels, at), outer[0] < data[0]
            is_one_way = is_above != (outer[-1] > data[-1]) and len(column) == self.table.size
            if not is_one_way or match(column.take(data), r"\S").any():
                cells = [chunk for each in self.table.labels.take(data).columns for chunk in each.chunks]
                kept = pc.utf8_trim_whitespace(pc.unique(pa.chunked_array(cells)))
                lost = pc.unique(names.filter(pc.invert(pc.is_in(names, kept)))).to_pylist()
                if len(lost) > 1 and not self.report.used.totals and self._look_alike(data):
                    raise AmbiguityError(
                        f"Its rows hold totals, but only they have the names {listed(lost)} in {label}, "
                        "which tell its groups apart. To keep every row, pass totals=False. "
                        "To skip the totals and lose those names, pass totals=True.",
                        choices={**KEEP, **SKIP},
                    )
                if len(lost) > 1:
                    self.report.note(f"Only the skipped totals had the names {listed(lost)} in {label}.")
                continue
            if not self.report.used.totals and not match(column.take(places), TOTAL_WORD).all():
                raise AmbiguityError(
                    f"Its rows hold totals, but only they have a value in {label}: "
                    f"{self.table.named(totals)}. To skip them and give each value to the rows of its group, "
                    "pass totals=True. To keep every row, pass totals=False.",
                    choices={**SKIP, **KEEP},
                )
            nearest = np.searchsorted(ends, np.arange(self.table.size)) - int(is_above)
            self.names[at] = groups.take(nearest.clip(0, len(ends) - 1)).combine_chunks()
            is_outer |= has_group
            self.report.note(
                f"Gave each row the name of the total {'above' if is_above else 'below'} it in {label}."
            )

    def check_emptied(self, totals: list[int]) -> None:
        """A column that only totals fill, and not with their names, is never emptied unasked."""
        for at, column in zip(self.table.described_by, self.table.labels.columns, strict=True):
            if at in self.names or np.delete(match(column, r"\S"), totals).any():
                continue
            cells = column.take(totals)
            is_lost = match(cells, r"\S") & ~match(cells, f"{TOTAL_WORD}|{PERHAPS_A_STATISTIC}|{ALL}")
            is_named_here = match(cells, NAME)
            if not (lost := pc.unique(cells.filter(is_lost & ~is_named_here)).to_pylist()):
                continue
            what = f"a value in {column_name(self.table.body.grid.labels, at)}: {listed(lost)}"
            if not self.report.used.totals:
                raise AmbiguityError(
                    f"Its rows hold totals, but only they have {what}. To keep every row, pass totals=False. "
                    "To skip the totals and lose that, pass totals=True.",
                    choices={**KEEP, **SKIP},
                )
            self.report.note(f"Only the skipped totals had {what}.")

    def note_lost_figures(self, totals: list[int], rows: Rows, wider: Columns | None) -> None:
        numbers = rows.numbers
        columns = {at: numbers[:, place] for place, at in enumerate(self.table.marks)}
        if wider:
            columns |= {at: column[:] for at, column in wider.numbers.items()}
        if lost := lost_figures(totals, numbers, columns):
            names = [column_name(self.table.body.grid.labels, at) for at in sorted({at for _, at in lost})]
            self.report.note(
                f"Skipped totals with a figure in {some_of(names)}, where their rows have none: "
                f"{self.table.named(sorted({row for row, _ in lost}))}. To keep them, pass totals=False.",
                choices=KEEP,
            )

    def _look_alike(self, rows: Places) -> bool:
        """Do the same labels come again and again among them?"""
        labels = self.table.labels.take(rows)
        return bool(labels.group_by(labels.column_names).aggregate([]).num_rows * 2 <= len(rows))
