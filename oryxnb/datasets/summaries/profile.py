"""Computes a summary, of a table in memory or of a Parquet file of any size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

from oryxnb.datasets.columns import Column, Columns, columns_of
from oryxnb.datasets.errors import SummaryError
from oryxnb.datasets.summaries.figures import bins_for, figures_of
from oryxnb.datasets.summaries.groups import Key, in_order, split
from oryxnb.datasets.summaries.tallies import Tally, tally
from oryxnb.datasets.summary import ColumnSummary, Group, Summary, by_names, positions_of
from oryxnb.tables.slugs import unique_slugs
from oryxnb.tables.threads import WORKERS, WORTH_THREADS, shared_out


@dataclass(frozen=True)
class Parts:
    """A table and its groups, to be tallied a column at a time."""

    groups: dict[Key, int]  # how many rows each has
    tallies: Callable[[int], Iterable[Tally]]  # of the whole column at a position, and then of each group
    workers: int = WORKERS


class Rows(Protocol):
    rows: int
    labels: list[str]
    sizes: list[int]  # of each column, in bytes

    def parts(self, keys: list[int]) -> AbstractContextManager[Parts]: ...


class RowsInMemory:
    def __init__(self, table: Columns) -> None:
        self.rows, self.labels, self.sizes, self.load = table.rows, table.labels, table.sizes, table.load

    def parts(self, keys: list[int]) -> AbstractContextManager[Parts]:
        return nullcontext(loaded_parts(self.load, keys))


def loaded_parts(load: Callable[[int], Column], keys: list[int]) -> Parts:
    """Of a table whose columns each fit in memory."""
    members = split(list(map(load, keys))) if keys else {}

    def tallies(position: int) -> Iterator[Tally]:
        column = load(position).in_one_piece() if members else load(position)
        yield tally(column)
        yield from (tally(column.take(rows)) for rows in members.values())

    return Parts({key: len(rows) for key, rows in members.items()}, tallies)


def profile(table: Rows, by: Any = None, progress: Callable[[float], None] = lambda done: None) -> Summary:
    slugs = unique_slugs(table.labels)
    keys = positions_of(by_names(by), table.labels, slugs) if by_names(by) else []
    described: dict[int, list[ColumnSummary]] = {}

    def describe(position: int) -> None:
        progress(len(described) / len(slugs))
        found: list[ColumnSummary] = []
        for rows, (dtype, simpletype, values) in zip(row_counts, parts.tallies(position), strict=True):
            if not found:  # groups take the whole table's bars, so that their charts compare
                bins = bins_for(values, simpletype)
            figures = figures_of(values, simpletype, bins)
            label, missing = table.labels[position], rows - figures.count
            found.append(ColumnSummary(slugs[position], label, dtype, simpletype, missing, figures))
        described[position] = found

    with table.parts(keys) as parts:
        row_counts = [table.rows, *parts.groups.values()]
        largest_first = sorted(range(len(slugs)), key=lambda position: -table.sizes[position])
        is_long = table.rows >= WORTH_THREADS * len(row_counts)
        shared_out(describe, largest_first, parts.workers if is_long else 1)
    columns, *by_group = (
        [described[at][part] for at in range(len(slugs))] for part in range(len(row_counts))
    )
    groups = dict(zip(parts.groups, by_group, strict=True))
    ordered = [Group(list(key), parts.groups[key], groups[key]) for key in in_order(list(groups))]
    return Summary(table.rows, sum(table.sizes), columns, [slugs[position] for position in keys], ordered)


def profile_table(table: Any, by: Any = None) -> Summary:
    if (columns := columns_of(table)) is None:
        raise SummaryError(
            f"A value of type {type(table).__name__} can't be summarised. "
            "Give a pandas, polars or Arrow table, a dataset or a file."
        )
    return profile(RowsInMemory(columns), by)
