"""One page of a table at a time, in any order. A large Parquet file is never loaded whole."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from oryxnb.datasets.columns import named_series
from oryxnb.datasets.labels import label_of
from oryxnb.datasets.outputs import parquet_file_of
from oryxnb.views import words
from oryxnb.workflow.frames import exact_frame

if TYPE_CHECKING:
    from pathlib import Path

    from oryxnb.views.outputs import Output

_LOADED_WHOLE = 1 << 20  # bytes
_BATCH_ROWS = 8192


class _FrameRows:
    def __init__(self, table: Any) -> None:
        if not isinstance(table, pd.DataFrame | pd.Series):
            table = exact_frame(table)
        frame = (
            table
            if isinstance(table, pd.DataFrame)
            else table.to_frame("value" if table.name is None else table.name)
        )
        named = named_series(frame)
        self._columns = [pd.Series(column).reset_index(drop=True) for _, column in named]
        self.labels, self.length = [label_of(name) for name, _ in named], len(frame)

    def column(self, position: int) -> Any:
        return self._columns[position]

    def take(self, rows: Any, columns: range) -> list[list[Any]]:
        return [self._columns[position].iloc[rows].tolist() for position in columns]


class _ParquetRows:
    def __init__(self, path: Path) -> None:
        self._path = path
        with pq.ParquetFile(path) as file:
            self.labels, self.length = file.schema_arrow.names, file.metadata.num_rows

    def column(self, position: int) -> Any:
        with pq.ParquetFile(self._path) as file:
            return exact_frame(file.read([self.labels[position]])[self.labels[position]])["value"]

    def take(self, rows: Any, columns: range) -> list[list[Any]]:
        names = [self.labels[position] for position in columns]
        found: dict[int, dict[str, Any]] = {}
        with pq.ParquetFile(self._path) as file:
            end = 0
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                wanted = [int(row) for row in rows if start <= row < end]
                for batch in file.iter_batches(_BATCH_ROWS, [group], names) if wanted else ():
                    for row in (row for row in wanted if 0 <= row - start < len(batch)):
                        found[row] = batch.slice(row - start, 1).to_pylist()[0]
                    if (start := start + len(batch)) > max(wanted):
                        break
        return [[found[row][name] for row in rows] for name in names]


class Pager:
    ROWS, COLUMNS = 10, 40  # in a page

    def __init__(self, output: Output) -> None:
        record = output.target.record
        path = parquet_file_of(output.target) if record and record.size > _LOADED_WHOLE else None
        self._rows = _ParquetRows(path) if path else _FrameRows(output.value)
        self.labels, self.length = self._rows.labels, self._rows.length
        self.start = self.first_column = 0
        self.sorted_by: int | None = None
        self.descending = False
        self._order: Any = range(self.length)

    @property
    def columns(self) -> range:
        return range(len(self.labels))[self.first_column : self.first_column + self.COLUMNS]

    def is_number(self, position: int) -> bool:
        return any(cells[position - self.first_column][1] == "ob-number" for _, cells in self.page)

    def turn(self, rows: int = 0, columns: int = 0) -> None:
        if 0 <= self.start + rows * self.ROWS < self.length:
            self.start += rows * self.ROWS
        if 0 <= self.first_column + columns * self.COLUMNS < len(self.labels):
            self.first_column += columns * self.COLUMNS
        vars(self).pop("page", None)

    def sort(self, position: int) -> None:
        """Ascending, then descending, then as stored. Missing values always come last."""
        again = position == self.sorted_by
        if again and self.descending:
            self.sorted_by, self.descending, self._order = None, False, range(self.length)
        else:
            column = self._rows.column(position)
            try:
                ordered = column.sort_values(ascending=not again, kind="stable")
            except (TypeError, ValueError, NotImplementedError):  # lists, or numbers mixed with text
                ordered = column.map(str, na_action="ignore").sort_values(ascending=not again, kind="stable")
            self.sorted_by, self.descending, self._order = position, again, ordered.index.to_numpy()
        self.start = 0
        self.turn()

    @cached_property
    def page(self) -> list[tuple[int, list[tuple[str, str]]]]:
        """For each row, its number as stored, and each cell's text and CSS class."""
        rows = np.array(self._order[self.start : self.start + self.ROWS], dtype=int)
        columns = self._rows.take(rows, self.columns)
        spelled = [list(map(partial(_cell, digits=words.digits_for(column)), column)) for column in columns]
        return [(int(row), [column[at] for column in spelled]) for at, row in enumerate(rows)]


def _cell(value: Any, digits: int) -> tuple[str, str]:
    if pd.isna(value) is True:
        return "–", "ob-muted"
    return words.cell(value, digits), "ob-number" if type(value) in (int, float) else ""
