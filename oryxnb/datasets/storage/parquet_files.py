"""Writes a table's rows as Parquet, with each column in the encoding that suits it."""

from __future__ import annotations

import shutil
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from oryxnb.datasets.frames import column_names, schema_for_pandas, without_index, would_be_rounded
from oryxnb.datasets.summary import Summary
from oryxnb.tables.cells import Cells, is_repetitive
from oryxnb.tables.compact import in_form

ROW_GROUP_ROWS = 80_000  # a page of rows costs the reading of one group
_SAMPLE_CELLS, _SAMPLE_BYTES = 4_000, 32 << 10
_WORTH_COMPRESSING = 0.75  # of the size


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
            options = {"store_schema": not is_compact, "write_batch_size": 1 << 13, **_encodings(form, group)}
            self._file = pq.ParquetWriter(self.path, form, **options)
        if is_compact:
            group = group.unify_dictionaries()  # Parquet has one for each column of a row group
        if group.num_rows:
            self._file.write_table(pa.table(group.columns, schema=self._file.schema), 2 * ROW_GROUP_ROWS)

    def close(self) -> None:
        if self._file:
            self._file.close()


def _encodings(schema: pa.Schema, model: pa.Table) -> dict[str, Any]:
    moments, counted, coded, plain = list[str](), list[str](), list[str](), list[str]()
    for field, column in zip(schema, model.columns, strict=True):
        if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type):
            moments.append(field.name)
        elif pa.types.is_integer(field.type):
            counted.append(field.name)
        elif not pa.types.is_floating(field.type):
            if field.type != pa.string() or is_repetitive(column):
                coded.append(field.name)
            if _is_incompressible(column):
                plain.append(field.name)
    codecs = dict.fromkeys(schema.names, "lz4") | dict.fromkeys(plain, "none")
    is_flat = not any(map(pa.types.is_nested, schema.types))  # the parts of a nested column go by other names
    return {
        "compression": codecs if plain and is_flat else "lz4",
        "use_dictionary": coded,
        # Deltas are as small as a dictionary for whole numbers and times, and much quicker to write.
        "column_encoding": dict.fromkeys(moments + counted, "DELTA_BINARY_PACKED"),
        "write_statistics": moments,
    }


def _is_incompressible(column: pa.ChunkedArray) -> bool:
    """Text such as digests and random ids takes the longest to compress, and hardly shrinks."""
    if not column.num_chunks:
        return False
    values = column.chunk(0).dictionary if pa.types.is_dictionary(column.type) else column.chunk(0)
    if (
        values.type != pa.string()
        or len(sample := Cells(values[:_SAMPLE_CELLS]).data[:_SAMPLE_BYTES]) < _SAMPLE_BYTES
    ):
        return False
    return bool(len(pa.compress(sample, "lz4_raw")) > _WORTH_COMPRESSING * _SAMPLE_BYTES)
