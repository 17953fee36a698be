"""The notes and questions about totals that lie next to their rows."""

from __future__ import annotations

from oryxnb.tables.errors import AmbiguityError
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.total_rows import MOST_ROWS, TotalRows

SKIP: Choices = {"Skip totals": {"totals": True}}
KEEP: Choices = {"Keep totals": {"totals": False}}
ADVICE = "If some rows are totals of others, filter them out before you add up."
NO_SUM = "named as a total, but no sum was found"


class TotalNotes:
    def __init__(self, table: TotalRows, report: Report) -> None:
        self.table, self.report, self.named = table, report, table.named

    def question(self, rows: list[int], why: str, others: list[int]) -> AmbiguityError:
        return AmbiguityError(
            f"Its rows may hold totals: {self.named(rows)}. {_each(rows).title()} is {why}. "
            f"{self._to_skip(others)} To keep every row, pass totals=False.",
            choices={**SKIP, **KEEP},
        )

    def _to_skip(self, others: list[int]) -> str:
        """A hint must name all that it takes away, so the `others` too."""
        also = f" That also skips {self.named(others)}." if others else ""
        return f"To skip such rows, pass totals=True.{also}"

    def question_on_last(self, row: int) -> AmbiguityError:
        end = self.table.number(row - 1)
        return AmbiguityError(
            f"Its rows may hold totals: {self.named([row])}. It is {NO_SUM}. "
            f"To skip it, pass last_row={end}. To keep every row, pass totals=False.",
            choices={**ending_in(end), **KEEP},
        )

    def question_on_rows_below(self, rows: list[int]) -> AmbiguityError:
        end = self.table.number(rows[0] - 1)
        return AmbiguityError(
            f"There are numbers below its last total: {self.named(rows)}. If they are no data, "
            f"pass last_row={end}. To keep them and skip only the totals, pass totals=True.",
            choices={**ending_in(end), **SKIP},
        )

    def kept(self, rows: list[int], why: str, others: list[int]) -> None:
        self.report.warn(f"Kept {self.named(rows)}: {_each(rows)} is {why}. {self._to_skip(others)}", SKIP)

    def kept_by_chance(self, rows: list[int]) -> None:
        if rows:
            why = "is near the sum of the rows next to it, but that may be chance"
            self.report.warn(f"Kept {self.named(rows)}: {_each(rows)} {why}. {ADVICE}")

    def kept_names(self, rows: list[int]) -> None:
        """Of rows that no value of totals= would skip."""
        said = f"Kept {self.named(rows)}: {_each(rows)} has the name of a total, but that is no proof."
        if 0 < min(rows) == len(self.table.places) - len(rows):
            end = self.table.number(min(rows) - 1)
            self.report.warn(f"{said} If that is no data, pass last_row={end}.", choices=ending_in(end))
        else:
            self.report.warn(f"{said} {ADVICE}")

    def rough(self, rows: list[int]) -> None:
        self.report.warn(
            f"The rows that are left add up to {self.named(rows)} only within 1%. "
            "Some may be subtotals of one row or of small numbers, which look like data."
        )

    def nested(self, rows: list[int]) -> None:
        self.report.note(
            f"Took {self.named(rows)} for totals: each is part of a total that other totals add up to."
        )

    def none_found(self) -> None:
        end = self.table.body.numbers([self.table.size - 1])[0] - 1
        self.report.note(
            f"Found no total to skip. If the last row is one, pass last_row={end}.", choices=ending_in(end)
        )

    def skipped(self, totals: list[int]) -> None:
        self.report.note(
            f"Skipped the totals row{'s' * (len(totals) > 1)}: {self.named(totals)}. "
            f"To keep {'them' if len(totals) > 1 else 'it'}, pass totals=False.",
            choices=KEEP,
        )
        if len(self.table.places) < self.table.size and len(totals) > 2:
            self.report.note(f"Only the first {MOST_ROWS:,} rows and the last few were searched for totals.")

    def skipped_below(self, rows: list[int]) -> None:
        last = self.table.number(rows[-1])
        self.report.note(
            f"Skipped {self.named(rows)}, below the last total. If that is data, pass last_row={last}.",
            choices=ending_in(last),
        )


def ending_in(row: int) -> Choices:
    return {f"End in row {row}": {"last_row": row}}


def _each(rows: list[int]) -> str:
    return "each" if len(rows) > 1 else "it"
