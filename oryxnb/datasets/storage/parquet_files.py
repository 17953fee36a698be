"""Writes a table's rows as Parquet, with each column in the encoding that suits it."""

from __future__ import annotations

import shutil
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from oryxnb.datasets.frames import column_names, schema_for_pandas, without_index, would_be_rounded
from oryxnb.datasets.summary import Summary
from oryxnb.store.encodings import encodings_for
from oryxnb.tables.compact import in_form

ROW_GROUP_ROWS = 80_000  # a page of rows costs the reading of one group


def copy_for_pandas(path: Path, summary: Summary, target: Path) -> None:
    with pq.ParquetFile(path) as file:
        long_integers = [
            name
            for name, column in zip(file.schema_arrow.names, summary.columns, strict=True)
            if column.simpletype == "integer" and column.missing and column.figures.count
            if would_be_rounded(column.figures.statistics["min"], column.figures.statistics["max"])
        ]
        schema = schema_for_pandas(file.schema_arrow, long_integers)
        if schema.equals(file.schema_arrow) and not long_integers:
            shutil.copyfile(path, target)
            return
        with closing(Writer(target)) as writer:
            for group in map(file.read_row_group, range(file.num_row_groups)):
                writer.write(schema, group.cast(schema).to_batches())
            writer.write(schema, [])  # a table with no rows has a file too


class RowRanges(ExitStack):
    """Reads many short runs of a file's rows, in order, without decoding a row group for each."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        file = self.enter_context(pq.ParquetFile(path))
        sizes = (file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))
        self._starts, self._group = list(accumulate(sizes, initial=0)), lru_cache(1)(file.read_row_group)

    def batches(self, start: int, count: int) -> Iterator[pa.RecordBatch]:
        while count:
            at = bisect_right(self._starts, start) - 1
            rows = self._group(at).slice(start - self._starts[at], count)
            yield from rows.to_batches()
            start, count = start + rows.num_rows, count - rows.num_rows


class Writer:
    """The first row group shows how each column is best encoded."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: pq.ParquetWriter | None = None

    def write(self, schema: pa.Schema, batches: list[pa.RecordBatch]) -> None:
        """Add a row group. All batches have one form, and Parquet takes their compact text as it is."""
        given = batches[0].schema if batches else schema
        taken = pa.schema(
            own if field.type == pa.string() else field for field, own in zip(schema, given, strict=True)
        )
        group = pa.Table.from_batches([in_form(batch, taken) for batch in batches], taken)
        is_compact = taken.types != schema.types
        if self._file is None:
            fields = map(pa.Field.with_name, group.schema, column_names(schema.names))
            form = without_index(pa.schema(fields, schema.metadata))
            # Arrow's schema would bring compact text back as categories. Parquet's own types say enough.
            options = encodings_for(group.rename_columns(form.names), text_codec="lz4", number_codec="lz4")
            self._file = pq.ParquetWriter(self.path, form, store_schema=not is_compact, **options)
        if is_compact:
            group = group.unify_dictionaries()  # Parquet has one for each column of a row group
        if group.num_rows:
            self._file.write_table(pa.table(group.columns, schema=self._file.schema), 2 * ROW_GROUP_ROWS)

    def close(self) -> None:
        if self._file:
            self._file.close()
