"""A table on its way into the store: written as Parquet in the background, and then summarised."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from operator import add
from pathlib import Path

import pyarrow as pa

from oryxnb.datasets.columns import Column, Columns, arrow_column
from oryxnb.datasets.digests import digest_file
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.storage.parquet_files import ROW_GROUP_ROWS, Writer
from oryxnb.datasets.summaries.parquet_rows import ParquetRows
from oryxnb.datasets.summaries.profile import RowsInMemory, profile
from oryxnb.datasets.summary import Summary
from oryxnb.tables.compact import full_size, in_form
from oryxnb.tables.threads import begin

_ROW_GROUP_BYTES = 16 << 20


class TableWriter:
    """Up to `most_held` bytes are summarised from memory. A larger table is read back."""

    def __init__(self, path: Path, most_held: int) -> None:
        self.writer, self.most_held = Writer(path), most_held
        self.rows = 0
        self._sizes: list[int] = []  # of each column
        self._form: pa.Schema | None = None  # of the first batch, whose columns may be compact
        self._held: list[pa.RecordBatch] = []
        self._group: list[pa.RecordBatch] = []
        self._group_rows = self._group_size = 0
        self._pool, self._writes = ThreadPoolExecutor(1, "oryxnb"), deque[Future[None]]()

    def add(self, schema: pa.Schema, batch: pa.RecordBatch) -> None:
        if self._form is None:
            self._form, self._sizes = batch.schema, [0] * len(schema)
        batch = in_form(batch, self._form)
        sizes = list(map(full_size, batch.columns, schema.types))
        self.rows, self._sizes = self.rows + batch.num_rows, list(map(add, self._sizes, sizes))
        self._held.append(batch)
        self._group.append(batch)
        self._group_rows, self._group_size = self._group_rows + batch.num_rows, self._group_size + sum(sizes)
        if self._group_rows >= ROW_GROUP_ROWS or self._group_size >= _ROW_GROUP_BYTES:
            self._write_group(schema)
        if sum(self._sizes) > self.most_held:
            self._held.clear()
            self._wait(for_all_but=1)

    def finish(self, schema: pa.Schema, progress: Callable[[float], None]) -> tuple[Summary, str]:
        """The table's summary, and the file's digest."""
        if self._form is None:
            self.add(schema, pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema))
        if self._group:
            self._write_group(schema)
        sealed = begin(self._pool, _seal, self.writer)
        summary = profile(RowsInMemory(self._held_columns(schema))) if self._held else None
        self._wait()
        digest, path = sealed.result(), self.writer.path
        if summary is None:
            pa.default_memory_pool().release_unused()  # DuckDB can't use what Arrow's pool holds on to
            summary = profile(ParquetRows(path, path.parent.parent, schema.names), progress=progress)
        return summary, digest

    def close(self) -> None:
        """Let go of the file, finished or not."""
        self._pool.shutdown(cancel_futures=True)
        self._held, self._group = [], []
        with suppress(OSError):  # `finish` has reported whatever matters
            self.writer.close()

    def _held_columns(self, schema: pa.Schema) -> Columns:
        labels, kinds, arrays = schema.names, schema.types, pa.Table.from_batches(self._held).columns

        def load(at: int) -> Column:
            if arrays[at].type == kinds[at]:
                return arrow_column(labels[at], arrays[at])
            return replace(arrow_column(labels[at], pa.nulls(0, kinds[at])), values=arrays[at])

        return Columns(self.rows, labels, self._sizes, load)

    def _write_group(self, schema: pa.Schema) -> None:
        self._writes.append(begin(self._pool, lambda group: self.writer.write(schema, group), self._group))
        self._group, self._group_rows, self._group_size = [], 0, 0

    def _wait(self, for_all_but: int = 0) -> None:
        while len(self._writes) > for_all_but:
            try:
                self._writes.popleft().result()
            except OSError as error:  # or it would pass for an error in reading the file
                raise DatasetError(f"Can't store the rows: {error}. Check the free space.") from error


def _seal(writer: Writer) -> str:
    writer.close()
    flush(writer.path)
    return digest_file(writer.path)


def flush(path: Path) -> None:
    """An upload has no other copy, and a new table replaces an old one, so it must be on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
