"""An open table, and how one is made of a grid of text."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from oryxnb.tables.body import Body, without
from oryxnb.tables.cells import Words
from oryxnb.tables.compact import in_form
from oryxnb.tables.dates import LATEST_YEAR
from oryxnb.tables.decisions import Decision, RowNumber, decide, is_exact, one_by_one
from oryxnb.tables.errors import TableError, label_at
from oryxnb.tables.evidence import Evidence
from oryxnb.tables.grid import Grid
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.plain import check_plain
from oryxnb.tables.readings import any_match
from oryxnb.tables.report import Report
from oryxnb.tables.spellings import Spellings, spellings_of
from oryxnb.tables.strays import Strays
from oryxnb.tables.threads import WORTH_THREADS, in_threads, shared_out
from oryxnb.tables.totals import Totals

KEPT_IN_MEMORY = 128 << 20  # bytes of text: a smaller file is never parsed twice

# Takes a table's schema and its next compact batch, while later rows may yet overturn that schema.
Draft = Callable[[pa.Schema, pa.RecordBatch], None]
Pieces = Iterator[tuple[pa.Table, float]]


@dataclass(frozen=True)
class Rereading:
    batches: Iterator[pa.RecordBatch]
    notes: Callable[
        [Collection[int]], list[str]
    ]  # the table's, if the columns at these positions are read so


@dataclass(frozen=True)
class Table:
    schema: pa.Schema
    rows: int
    notes: list[str]
    # As `batches`, except that any batch may have compact columns.
    compact_batches: Callable[[], Iterator[pa.RecordBatch]]
    is_drafted: bool = False  # did the draft get all of it, in this very schema?
    report: Report = field(default_factory=lambda: Report(ReadOptions()))
    units: dict[int, str] = field(default_factory=dict)  # what came off each column of numbers, or ""
    positions: Sequence[int] = ()  # of the columns in the file, where some may have been skipped
    row_number: RowNumber = one_by_one
    # Where stray cells left columns as text: the same batches, read as if those cells were empty.
    without_strays: Callable[[], Rereading | None] | None = None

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
    body = Body(grid, grid.header, report) if grid.header else None
    survey = _Survey(grid, body.pieces if body else grid.pieces, report.used, draft)
    survey.run(progress)
    totals: list[int] = []
    if body:
        survey.prove_marks()
        marks = survey.decimal_marks()
        mixed = [at for at in marks if survey.evidence[at].strays]
        search = Totals(body, survey.rows, marks, mixed, survey.columns, report)
        totals, names = search.places(), search.names
        del search  # and the numbers that it holds
        check_plain(body, survey.rows, totals, marks, report)
    if body and totals:
        # A total's label or format may have changed the type of its column.
        with_totals = survey.evidence
        survey = _Survey(grid, lambda: _leaving_out(totals, names, body.pieces()), report.used, None)
        survey.run(progress)
        for column, whole in zip(survey.evidence, with_totals, strict=True):
            if column.two_ways and column.family == "number":
                column.proven = min(whole.types) if whole.types and len(whole.types) == 1 else whole.proven
    row_number = body.numbering(totals) if body else grid.row_number or one_by_one
    layout_notes = list(report.notes)
    decisions = survey.decide(report, row_number)
    spoiled = [
        each.position
        for each in decisions
        if each.convention == "text" and survey.evidence[each.position].family != "text"
    ]
    return Table(
        _schema_of(decisions),
        survey.rows,
        report.notes,
        lambda: survey.batches(decisions),
        is_drafted=bool(survey.draft and decisions) and survey.drafted == decisions,
        units={
            at: "".join(survey.evidence[each.position].units)
            for at, each in enumerate(decisions)
            if survey.evidence[each.position].units
            and (pa.types.is_integer(each.type) or pa.types.is_floating(each.type))
        },
        positions=[each.position for each in decisions],
        row_number=row_number,
        without_strays=partial(survey.without_strays, spoiled, layout_notes, row_number) if spoiled else None,
    )


def _leaving_out(rows: list[int], names: dict[int, pa.Array], pieces: Pieces) -> Pieces:
    """`names` replace the columns at their positions."""
    places, start = np.array(rows), 0
    for piece, done in pieces:
        for at, column in names.items():
            piece = piece.set_column(at, str(at), column.slice(start, piece.num_rows))
        yield without(piece, places[(places >= start) & (places < start + piece.num_rows)] - start), done
        start += piece.num_rows


class _Survey:
    def __init__(
        self, grid: Grid, pieces: Callable[[], Pieces], options: ReadOptions, draft: Draft | None
    ) -> None:
        self.grid, self.pieces, self.options, self.draft = grid, pieces, options, draft
        self.drafted: list[Decision] = []  # what the draft goes by
        self.missing = Words(options.missing)
        self.evidence: list[Evidence] = []
        self.rows = self.size = 0
        self.kept: list[_Piece] | None = []

    def run(self, progress: Callable[[float], None]) -> None:
        for piece in self._spelled():
            self._add(piece)
            progress(piece.done)

    def _spelled(self) -> Iterator[_Piece]:
        return in_threads(lambda piece: self._spell(*piece), self.pieces(), workers=2)

    def _spell(self, cells: pa.Table, done: float) -> _Piece:
        def spell(at: int) -> Spellings:
            known_text = at < len(self.evidence) and self.evidence[at].is_text
            as_text = known_text or is_exact(self.grid.labels, at, self.options)
            kind = "text" if as_text else "duration" if at in self.grid.durations else None
            return spellings_of(cells.column(at), self.missing, kind, self.options.latest_year or LATEST_YEAR)

        has_idle_core = done == 1 and cells.num_rows >= WORTH_THREADS  # nothing is left to parse
        columns = shared_out(spell, range(cells.num_columns), workers=1 + has_idle_core)
        return _Piece(columns, cells.num_rows, cells.nbytes, done)

    def _add(self, piece: _Piece) -> None:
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

    def decide(self, report: Report, row_number: RowNumber = one_by_one) -> list[Decision]:
        return decide(self.grid, self._evidence(), report, row_number)

    def _evidence(self) -> list[Evidence]:
        self.evidence += [Evidence() for _ in self.grid.labels[len(self.evidence) :]]
        return self.evidence

    def columns(self) -> Iterator[list[Spellings]]:
        return (piece.columns for piece in (self.kept if self.kept is not None else self._spelled()))

    def batches(self, decisions: list[Decision]) -> Iterator[pa.RecordBatch]:
        pieces = self.kept if self.kept is not None else self._spelled()
        return in_threads(lambda piece: _convert(piece, decisions), pieces, workers=2)

    def without_strays(
        self, columns: list[int], layout_notes: list[str], row_number: RowNumber
    ) -> Rereading | None:
        """None if they hold only bare digits, such as postcodes, which can be read in just one way."""
        if not any(self.evidence[at].strays for at in columns) and not any(
            any_match(piece[at].present, r"\D")
            for piece in self.columns()
            for at in columns
            if at < len(piece)
        ):
            return None
        strays = {
            at: Strays(self.evidence[at].family, self.options, "comma" in self.grid.ruled_out.get(at, ()))
            for at in columns
        }
        for piece, _ in self.pieces():
            for at in strays.keys() & range(piece.num_columns):
                strays[at].count(piece[at])

        def pieces() -> Pieces:
            for piece, done in self.pieces():
                for at in strays.keys() & range(piece.num_columns):
                    piece = piece.set_column(at, str(at), strays[at].remove(piece[at]))
                yield piece, done

        # A column with no label would be skipped if none of its cells were left.
        labels = [
            label_at(self.grid.labels, at) if at in strays else label
            for at, label in enumerate(self.grid.labels)
        ]
        again = _Survey(replace(self.grid, labels=labels), pieces, self.options, None)
        again.run(lambda _: None)
        decisions = again.decide(Report(self.options))

        def notes(taken: Collection[int]) -> list[str]:
            evidence = [
                replace(again.evidence[at], marks=first.marks) if at in taken else first
                for at, first in enumerate(self.evidence)
            ]
            decide(self.grid, evidence, report := Report(self.options, list(layout_notes)), row_number)
            return report.notes

        return Rereading((in_form(batch, _schema_of(decisions)) for batch in again.batches(decisions)), notes)

    def prove_marks(self) -> None:
        """By a total, over rows and perhaps their subtotals, that adds up with one decimal mark only."""
        for at, column in enumerate(self.evidence):
            is_open = column.family == "number" and column.two_ways and len(column.types or ()) == 2
            if not (is_open and self.kept and self.rows > 2) or at in self.grid.ruled_out:
                continue
            fitting = []
            for name, kind in (column.types or {}).items():
                parts = [piece.columns[at].column(name, kind).cast(kind) for piece in self.kept]
                numbers = np.asarray(pa.chunked_array(parts).drop_null(), float)
                if np.isclose(numbers.sum(), numbers.max() * np.array([2, 3]), 1e-9, 0).any():
                    fitting.append(name)
            column.proven = fitting[0] if len(fitting) == 1 else None

    def decimal_marks(self) -> dict[int, str]:
        """For each column that holds numbers, if only in its first rows."""
        typed = self.grid.header.shape.typed if self.grid.header else {}
        shown = {
            name for column in self.evidence if len(column.types or ()) == 1 for name in column.types or ()
        }
        shown.update(column.proven for column in self.evidence if column.proven and column.types)
        usual = self.options.decimal or ("," if "comma" in shown else ".")
        marks = {}
        for at, column in enumerate(self.evidence):
            if "number" in (column.family, typed.get(at)) or at in self.grid.durations:
                is_point = list(column.types or ()) == ["point"] or at in self.grid.ruled_out
                marks[at] = "." if is_point else usual
        return marks


def _convert(piece: _Piece, decisions: list[Decision]) -> pa.RecordBatch:
    columns = [
        piece.columns[decision.position].column(decision.convention, decision.type, decision.epoch)
        if decision.position < len(piece.columns)
        else pa.nulls(piece.rows, decision.type)  # a JSON key that first came later
        for decision in decisions
    ]
    return pa.record_batch(columns, names=[decision.label for decision in decisions])


def _schema_of(decisions: list[Decision]) -> pa.Schema:
    return pa.schema([(decision.label, decision.type) for decision in decisions])
