"""An open table, and how one is made of a grid of text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Body, calls_itself_total
from oryxnb.tables.cells import Words
from oryxnb.tables.compact import in_form
from oryxnb.tables.decisions import Decision, decide, is_exact
from oryxnb.tables.errors import TableError, quote
from oryxnb.tables.evidence import Evidence
from oryxnb.tables.grid import Grid, piece_of
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.report import Report
from oryxnb.tables.spellings import Spellings, spellings_of
from oryxnb.tables.threads import WORTH_THREADS, in_threads, shared_out

KEPT_IN_MEMORY = 128 << 20  # bytes of text: a smaller file is never parsed twice

# Takes a table's schema and its next compact batch, while later rows may yet overturn that schema.
Draft = Callable[[pa.Schema, pa.RecordBatch], None]


@dataclass(frozen=True)
class Table:
    schema: pa.Schema
    rows: int
    notes: list[str]
    # As `batches`, except that any batch may have compact columns.
    compact_batches: Callable[[], Iterator[pa.RecordBatch]]
    is_drafted: bool = False  # did the draft get all of it, in this very schema?
    report: Report = field(default_factory=lambda: Report(ReadOptions()))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Each call starts from the first row."""
        return (in_form(batch, self.schema) for batch in self.compact_batches())

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)


@dataclass(frozen=True)
class _Piece:
    columns: list[Spellings]
    rows: int
    size: int
    done: float


def table_of(grid: Grid, report: Report, progress: Callable[[float], None], draft: Draft | None) -> Table:
    options = report.used
    survey = _Survey(grid, options, draft)
    body = Body(grid, options.totals)
    for piece in survey.spell(body.pieces()):
        survey.add(piece)
        progress(piece.done)
    for note in body.notes:
        report.note(note)
    decisions = survey.decide(Report(options))
    if row := body.totals:
        label, is_named = quote(next(filter(None, row))), calls_itself_total(row)
        # With no name to go by, every number must be a sum.
        if options.totals or (any if is_named else all)(survey.sums_match(row, decisions) or [False]):
            report.use(totals=True)
            report.note(
                f"Skipped the totals row, {label}. To keep it, pass totals=False.",
                choices={"Keep totals": {"totals": False}},
            )
        else:
            if is_named:
                report.note(
                    f"Kept the last row, {label}: it is not a sum. To skip it, pass totals=True.",
                    choices={"Skip totals": {"totals": True}},
                )
            survey.keep(row)
    decisions = survey.decide(report)
    return Table(
        _schema_of(decisions),
        survey.rows,
        report.notes,
        lambda: survey.batches(decisions),
        is_drafted=bool(survey.draft and decisions) and survey.drafted == decisions,
    )


class _Survey:
    def __init__(self, grid: Grid, options: ReadOptions, draft: Draft | None) -> None:
        self.grid, self.options, self.draft = grid, options, draft
        self.drafted: list[Decision] = []  # what the draft goes by
        self.missing = Words(options.missing)
        self.evidence: list[Evidence] = []
        self.rows = self.size = 0
        self.kept: list[_Piece] | None = []
        self.last_row: list[_Piece] = []

    def spell(self, pieces: Iterator[tuple[pa.Table, float]]) -> Iterator[_Piece]:
        return in_threads(lambda piece: self._spell(*piece), pieces, workers=2)

    def _spell(self, cells: pa.Table, done: float) -> _Piece:
        def spell(at: int) -> Spellings:
            known_text = at < len(self.evidence) and self.evidence[at].is_text
            as_text = known_text or is_exact(self.grid.labels[at], self.options)
            return spellings_of(cells.column(at), self.missing, as_text)

        has_idle_core = done == 1 and cells.num_rows >= WORTH_THREADS  # nothing is left to parse
        columns = shared_out(spell, range(cells.num_columns), workers=1 + has_idle_core)
        return _Piece(columns, cells.num_rows, cells.nbytes, done)

    def add(self, piece: _Piece) -> None:
        for evidence, column in zip(self._evidence(), piece.columns, strict=False):
            evidence.add(column, self.rows)
        self.rows += piece.rows
        self.size += piece.size
        if self.kept is not None and self.size <= KEPT_IN_MEMORY * piece.done:  # will all of it fit?
            self.kept.append(piece)
        else:
            self.kept = None
        if self.draft and (batch := self._as_drafted(piece)) is not None:
            self.draft(_schema_of(self.drafted), batch)
        else:
            self.draft = None

    def _as_drafted(self, piece: _Piece) -> pa.RecordBatch | None:
        """None unless the rows so far lead to the same decisions as the first piece did."""
        try:
            decisions = self.decide(Report(self.options))
            self.drafted = self.drafted or decisions
            return _convert(piece, decisions) if decisions and decisions == self.drafted else None
        except (TableError, pa.ArrowInvalid):  # later rows may settle it
            return None

    def keep(self, row: list[str]) -> None:
        """Take in a last row that was held back."""
        self.last_row = [self._spell(piece_of([row], len(row)), 1.0)]
        self.add(self.last_row[0])

    def decide(self, report: Report) -> list[Decision]:
        return decide(self.grid, self._evidence(), report)

    def _evidence(self) -> list[Evidence]:
        self.evidence += [Evidence() for _ in self.grid.labels[len(self.evidence) :]]
        return self.evidence

    def batches(self, decisions: list[Decision]) -> Iterator[pa.RecordBatch]:
        again = Body(self.grid, self.options.totals).pieces()
        for pieces in [self.kept] if self.kept is not None else [self.spell(again), self.last_row]:
            yield from in_threads(lambda piece: _convert(piece, decisions), pieces, workers=2)

    def sums_match(self, row: list[str], decisions: list[Decision]) -> list[bool]:
        """For each number in the row: is it the sum of its column, give or take rounding?"""
        cells = self._spell(piece_of([row], len(row)), 1.0).columns
        claimed = {
            decision: cells[decision.position].readings.values[decision.convention][0].as_py()
            for decision in decisions
            if decision.convention in ("point", "comma")
            and decision.convention in cells[decision.position].readings.values
        }
        sums = [0.0] * len(claimed)
        for batch in self.batches(list(claimed)) if claimed else ():
            sums = [
                so_far + (pc.sum(column).as_py() or 0)
                for so_far, column in zip(
                    sums, in_form(batch, _schema_of(list(claimed))).columns, strict=True
                )
            ]
        pairs = zip(sums, claimed.values(), strict=True)
        return [math.isclose(total, said, rel_tol=1e-3) for total, said in pairs if total or said]


def _convert(piece: _Piece, decisions: list[Decision]) -> pa.RecordBatch:
    columns = [
        piece.columns[decision.position].column(decision.convention, decision.type)
        if decision.position < len(piece.columns)
        else pa.nulls(piece.rows, decision.type)  # a JSON key that first came later
        for decision in decisions
    ]
    return pa.record_batch(columns, names=[decision.label for decision in decisions])


def _schema_of(decisions: list[Decision]) -> pa.Schema:
    return pa.schema([(decision.label, decision.type) for decision in decisions])
