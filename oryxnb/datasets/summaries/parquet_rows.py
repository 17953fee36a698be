"""A Parquet file's columns, tallied in bounded memory. One too large to load is sorted by DuckDB, on disk."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from oryxnb.datasets.columns import Column, arrow_column
from oryxnb.datasets.database import batches_of, connect, literal_path
from oryxnb.datasets.pandas_types import teach_arrow
from oryxnb.datasets.schema import is_text
from oryxnb.datasets.summaries.groups import Key, check_group_count, split
from oryxnb.datasets.summaries.profile import Parts, loaded_parts
from oryxnb.datasets.summaries.tallies import (
    COMMONEST_KEPT,
    Counted,
    Sorted,
    Tally,
    clock_of,
    is_sortable,
    tally,
)
from oryxnb.tables.threads import WORKERS

LOADED_WHOLE = 400 << 20  # bytes that the columns being tallied may need between them
_BATCH_BYTES = 16 << 20
_BYTES_A_ROW, _BYTES_A_HASH = 40, 70  # for the copies that sorting makes; for a value in a hash table
_DATABASE_MEMORY = "320MB"
_BATCH_ROWS = 1 << 18


class ParquetRows:
    def __init__(self, path: Path, scratch: Path | None = None, labels: list[str] | None = None) -> None:
        self.path, self.scratch = path, scratch
        teach_arrow()
        with pq.ParquetFile(path) as file:
            self.metadata, self.schema = file.metadata, file.schema_arrow
        self.rows: int = self.metadata.num_rows
        self.labels: list[str] = labels or self.schema.names
        self.sizes: list[int] = []  # about how large each column is once it is loaded
        self._needs: list[int] = []  # and how much memory tallying it may take
        self._coded: list[str] = []  # text with a dictionary, in which a long, common value would swell
        self._look_at_columns()
        self.memory = sum(self.sizes)

    def _look_at_columns(self) -> None:
        groups, leaf = list(map(self.metadata.row_group, range(self.metadata.num_row_groups))), 0
        for field in self.schema:
            leaves = range(leaf, leaf := leaf + _leaf_count(field.type))
            parts = (
                [] if pa.types.is_primitive(field.type) else [g.column(at) for g in groups for at in leaves]
            )
            stored = sum(part.total_uncompressed_size for part in parts)
            most_distinct = min(self.rows, stored // 8)
            self.sizes.append(8 * self.rows + stored)
            self._needs.append(_BYTES_A_ROW * self.rows + _BYTES_A_HASH * most_distinct + 3 * stored)
            if is_text(field.type) and any(part.has_dictionary_page for part in parts):
                self._coded.append(field.name)

    @contextmanager
    def parts(self, keys: list[int]) -> Iterator[Parts]:
        if at_once := LOADED_WHOLE // max([1, *self._needs]):
            with self._loading() as load:
                yield replace(loaded_parts(load, keys), workers=min(WORKERS, at_once))
            return
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            paths = self._split_into_files(keys, Path(folder)) if keys else {}
            pa.default_memory_pool().release_unused()
            groups = {key: ParquetRows(path, self.scratch, self.labels) for key, path in paths.items()}
            yield Parts(
                {key: group.rows for key, group in groups.items()},
                lambda position: (part._tally(position) for part in (self, *groups.values())),
                workers=1,
            )

    @contextmanager
    def _loading(self) -> Iterator[Callable[[int], Column]]:
        """Opening the file takes time for every column in it, so each thread opens it once."""
        files: dict[int, pq.ParquetFile] = {}

        def load(position: int) -> Column:
            if (thread := threading.get_ident()) not in files:
                files[thread] = pq.ParquetFile(self.path, metadata=self.metadata, read_dictionary=self._coded)
            name = self.schema.field(position).name
            table = files[thread].read([name], use_threads=False)
            namesakes = self.schema.get_all_field_indices(name).index(position)
            values = table.column(table.schema.get_all_field_indices(name)[namesakes])
            return arrow_column(self.labels[position], values)

        try:
            yield load
        finally:
            for file in files.values():
                file.close()

    def _tally(self, position: int) -> Tally:
        if self._needs[position] <= LOADED_WHOLE:
            with self._loading() as load:
                return tally(load(position))
        column = arrow_column(self.labels[position], pa.nulls(0, self.schema.field(position).type))
        return Tally(column.dtype, column.simpletype, self._tally_on_disk(position, column))

    def _tally_on_disk(self, position: int, column: Column) -> Sorted | Counted:
        kind = column.values.type
        unit, zone = clock_of(kind)
        value = "v::DOUBLE" if column.simpletype == "float" else "v"
        if column.simpletype == "datetime":
            value = (
                "v - DATE '1970-01-01'" if unit == "D" else "epoch_ns(v)" if unit == "ns" else "epoch_us(v)"
            )
            unit = unit if unit in ("D", "ns") else "us"
        elif column.simpletype == "object":
            value = "v::VARCHAR"
        present = "NOT isnan(v::DOUBLE)" if column.simpletype == "float" else "v IS NOT NULL"
        values = (
            f"(SELECT {value} AS v, place FROM (SELECT #{position + 1} AS v, row_number() OVER () AS place "
            f"FROM read_parquet({literal_path(self.path)}, hive_partitioning = false)) WHERE {present})"
        )
        with connect(self.scratch, _DATABASE_MEMORY) as database:
            if not is_sortable(column.simpletype):
                commonest = database.execute(
                    "WITH counts AS MATERIALIZED "
                    f"(SELECT v, count(*) AS n, min(place) AS first FROM {values} GROUP BY v) "
                    "SELECT v, n, (SELECT count(*) FROM counts), (SELECT sum(n) FROM counts) "
                    f"FROM counts ORDER BY n DESC, first LIMIT {COMMONEST_KEPT}"
                ).fetchall()
                cardinality, count = commonest[0][2:] if commonest else (0, 0)
                return Counted(
                    count, cardinality, [row[0] for row in commonest], [row[1] for row in commonest]
                )
            finite = "FILTER (isfinite(v::DOUBLE))"
            count, low, high, whole = database.execute(
                f"SELECT count(*), min(v) {finite}, max(v) {finite}, bool_and(v = floor(v)) FROM {values}"
            ).fetchone()
        tallied = Sorted(count, low, high, bool(whole), [], unit, zone)
        return replace(tallied, runs=self._sorted_runs(f"SELECT v FROM {values} ORDER BY v"))

    def _sorted_runs(self, query: str) -> Iterator[NDArray[Any]]:
        with connect(self.scratch, _DATABASE_MEMORY) as database:
            for batch in batches_of(database.sql(query), _BATCH_ROWS):
                yield batch.column(0).to_numpy()

    def _split_into_files(self, keys: list[int], folder: Path) -> dict[Key, Path]:
        writers: dict[Key, pq.ParquetWriter] = {}
        with ExitStack() as stack:
            file = stack.enter_context(pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False))
            for batch in file.iter_batches(
                max(1, self.rows * min(_BATCH_BYTES, LOADED_WHOLE) // self.memory)
            ):
                columns = [arrow_column(self.labels[at], batch.column(at)) for at in keys]
                for key, rows in split(columns).items():
                    if key not in writers:
                        check_group_count(len(writers) + 1, columns)
                        writers[key] = stack.enter_context(
                            pq.ParquetWriter(folder / str(len(writers)), self.schema)
                        )
                    writers[key].write_batch(batch.take(rows))
        return {key: folder / str(number) for number, key in enumerate(writers)}


def _leaf_count(arrow_type: pa.DataType) -> int:
    """How many of Parquet's columns hold one of Arrow's."""
    arrow_type = getattr(arrow_type, "storage_type", arrow_type)
    return sum(_leaf_count(arrow_type.field(at).type) for at in range(arrow_type.num_fields)) or 1
