"""A file's cells as text, before anything is known of their types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from oryxnb.tables.dates import EPOCH
from oryxnb.tables.header import Header


@dataclass
class Grid:
    labels: list[str]
    # Each call reads the rows below the header again: a piece at a time, with the share of the file done.
    pieces: Callable[[], Iterator[tuple[pa.Table, float]]]
    header: Header | None = None  # None unless people lay it out, with gaps, totals and footers
    separator: str | None = None
    ruled_out: dict[int, set[str]] = field(default_factory=dict)  # conventions, by the column's position
    durations: set[int] = field(default_factory=set)  # columns in which 25:00:00 is a length of time
    epoch: str = EPOCH  # the day from which the file counts its dates
    row_number: Callable[[int], int] | None = None  # with no header: the file's number for a row, from 0
    # The rows read so far that start with # and are not cut into the table's cells, by their numbers.
    comment_lines: set[int] = field(default_factory=set)
    lower_parts: set[int] = field(default_factory=set)  # rows that are merged into the one above
    is_sep_given: bool = False
    has_open_end: bool = False  # is it text with no line end after its last row?


def piece_of(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    padded = (row if len(row) == width else [*row[:width], *[""] * (width - len(row))] for row in rows)
    columns: Iterable[Sequence[str]] = zip(*padded, strict=True) if rows else [[]] * width
    return pa.table([pa.array(column, pa.string()) for column in columns], names=positions(width))


def positions(width: int) -> list[str]:
    return [str(position) for position in range(width)]


def rows_of(piece: pa.Table) -> list[list[str]]:
    return [list(row) for row in zip(*(column.to_pylist() for column in piece.columns), strict=True)]
