"""An open table, and the two passes that make one of a grid of text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Body, calls_itself_total
from oryxnb.tables.decisions import Decision, decide, is_exact
from oryxnb.tables.errors import quote
from oryxnb.tables.evidence import Evidence
from oryxnb.tables.grid import Grid, piece_of
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.spellings import Spellings, spellings_of
from oryxnb.tables.threads import in_threads

KEPT_IN_MEMORY = 128 << 20  # bytes of text: a smaller file is parsed only once


@dataclass(frozen=True)
class Table:
    schema: pa.Schema
    rows: int
    notes: list[str]
    batches: Callable[[], Iterator[pa.RecordBatch]]  # each call starts from the first row

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self.schema)


@dataclass(frozen=True)
class _Piece:
    columns: list[Spellings]
    rows: int
    size: int
    done: float


def table_of(grid: Grid, options: ReadOptions, progress: Callable[[float], None]) -> Table:
    survey = _Survey(grid, options)
    body = Body(grid, options.totals)
    for piece in survey.spell(body.pieces()):
        survey.add(piece)
        progress(piece.done)
    decisions, notes = survey.decide()
    if row := body.totals:
        label, is_named = quote(next(filter(None, row))), calls_itself_total(row)
        # With no name to go by, every number must be a sum.
        if options.totals or (any if is_named else all)(survey.sums_match(row, decisions) or [False]):
            body.notes.append(f"Skipped the totals row, {label}. To keep it, pass totals=False.")
        else:
            if is_named:
                body.notes.append(
                    f"Kept the last row, {label}: it is not a sum. To skip it, pass totals=True."
                )
            survey.keep(row)
            decisions, notes = survey.decide()
    schema = _schema_of(decisions)
    return Table(schema, survey.rows, [*grid.notes, *body.notes, *notes], lambda: survey.batches(decisions))


class _Survey:
    def __init__(self, grid: Grid, options: ReadOptions) -> None:
        self.grid, self.options = grid, options
        self.evidence: list[Evidence] = []
        self.rows = self.size = 0
        self.kept: list[_Piece] | None = []
        self.last_row: list[_Piece] = []

    def spell(self, pieces: Iterator[tuple[pa.Table, float]]) -> Iterator[_Piece]:
        return in_threads(lambda piece: self._spell(*piece), pieces, workers=2)

    def _spell(self, cells: pa.Table, done: float) -> _Piece:
        columns = []
        for at, column in enumerate(cells.columns):
            known_text = at < len(self.evidence) and self.evidence[at].is_text
            as_text = known_text or is_exact(self.grid.labels[at], self.options)
            columns.append(spellings_of(column, self.options.missing, as_text))
        return _Piece(columns, cells.num_rows, cells.nbytes, done)

    def add(self, piece: _Piece) -> None:
        for evidence, column in zip(self._evidence(), piece.columns, strict=False):
            evidence.add(column, self.rows)
        self.rows += piece.rows
        self.size += piece.size
        if self.kept is not None and self.size <= KEPT_IN_MEMORY:
            self.kept.append(piece)
        else:
            self.kept = None

    def keep(self, row: list[str]) -> None:
        """Take in a last row that was held back."""
        self.last_row = [self._spell(piece_of([row], len(row)), 1.0)]
        self.add(self.last_row[0])

    def decide(self) -> tuple[list[Decision], list[str]]:
        return decide(self.grid, self._evidence(), self.options)

    def _evidence(self) -> list[Evidence]:
        self.evidence += [Evidence() for _ in self.grid.labels[len(self.evidence) :]]
        return self.evidence

    def batches(self, decisions: list[Decision]) -> Iterator[pa.RecordBatch]:
        schema = _schema_of(decisions)

        def convert(piece: _Piece) -> pa.RecordBatch:
            columns = [
                piece.columns[decision.position].column(decision.convention, decision.type)
                if decision.position < len(piece.columns)
                else pa.nulls(piece.rows, decision.type)  # a JSON key that first came later
                for decision in decisions
            ]
            return pa.record_batch(columns, schema=schema)

        again = Body(self.grid, self.options.totals).pieces()
        for pieces in [self.kept] if self.kept is not None else [self.spell(again), self.last_row]:
            yield from in_threads(convert, pieces, workers=2)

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
                for so_far, column in zip(sums, batch.columns, strict=True)
            ]
        pairs = zip(sums, claimed.values(), strict=True)
        return [math.isclose(total, said, rel_tol=1e-3) for total, said in pairs if total or said]


def _schema_of(decisions: list[Decision]) -> pa.Schema:
    return pa.schema([(decision.label, decision.type) for decision in decisions])
