"""Computes a summary, of a table in memory or of a Parquet file of any size."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from oryxnb.datasets.bins import Bins
from oryxnb.datasets.columns import Columns, columns_of
from oryxnb.datasets.errors import SummaryError
from oryxnb.datasets.figures import bins_for, figures_of
from oryxnb.datasets.groups import Key, in_order, split
from oryxnb.datasets.summary import ColumnSummary, Group, Summary, positions_of
from oryxnb.datasets.tallies import Counted, Sorted, tally
from oryxnb.tables.slugs import unique_slugs
from oryxnb.tables.threads import in_threads

WORTH_THREADS = 20_000  # rows


class Rows(Protocol):
    """A table whose columns can be tallied one at a time."""

    rows: int
    memory: int
    labels: list[str]
    parallel: bool

    def tally(self, position: int) -> tuple[str, str, Sorted | Counted]:
        """A column's own type, its simple type and its values."""

    def groups(self, keys: list[int]) -> AbstractContextManager[Iterable[tuple[Key, Rows]]]: ...


class RowsInMemory:
    def __init__(self, table: Columns) -> None:
        self.columns, self.rows, self.memory = table.columns, table.rows, table.memory
        self.labels = [column.label for column in table.columns]
        self.parallel = table.rows >= WORTH_THREADS

    def tally(self, position: int) -> tuple[str, str, Sorted | Counted]:
        column = self.columns[position]
        return column.dtype, column.simpletype, tally(column)

    def groups(self, keys: list[int]) -> AbstractContextManager[Iterable[tuple[Key, Rows]]]:
        members = split([self.columns[position] for position in keys])
        columns = [column.in_one_piece() for column in self.columns]
        return nullcontext(
            (key, RowsInMemory(Columns([column.take(rows) for column in columns], len(rows), 0)))
            for key, rows in members.items()
        )


def profile(table: Rows, by: Any = None, progress: Callable[[float], None] = lambda done: None) -> Summary:
    slugs = unique_slugs(table.labels)
    keys = positions_of(by_names(by), table.labels, slugs) if by_names(by) else []
    bins: dict[int, Bins | None] = {}  # groups take the whole table's bars, so that their charts compare

    def describe(part: Rows) -> list[ColumnSummary]:
        def column(position: int) -> ColumnSummary:
            progress(position / len(slugs))
            dtype, simpletype, values = part.tally(position)
            if position not in bins:
                bins[position] = bins_for(values, simpletype)
            figures = figures_of(values, simpletype, bins[position])
            missing = part.rows - figures.count
            return ColumnSummary(slugs[position], table.labels[position], dtype, simpletype, missing, figures)

        positions = range(len(slugs))
        return list(in_threads(column, positions) if part.parallel else map(column, positions))

    with table.groups(keys) if keys else nullcontext([]) as parts:
        columns = describe(table)
        groups = {key: Group(list(key), part.rows, describe(part)) for key, part in parts}
    ordered = [groups[key] for key in in_order(list(groups))]
    return Summary(table.rows, table.memory, columns, [slugs[position] for position in keys], ordered)


def profile_table(table: Any, by: Any = None) -> Summary:
    if (columns := columns_of(table)) is None:
        raise SummaryError(
            f"A {type(table).__name__} can't be summarised. "
            "Give a pandas, polars or Arrow table, a dataset or a file."
        )
    return profile(RowsInMemory(columns), by)


def by_names(by: Any) -> list[Any]:
    return [] if by is None else by if isinstance(by, list) else [by]
