"""A stored table: a folder with its rows as Parquet, its summary, and what is known about it."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from oryxnb.datasets.digests import digest_file, digest_of
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.frames import column_names, schema_for_pandas, without_index, would_be_rounded
from oryxnb.datasets.parquet_rows import ParquetRows
from oryxnb.datasets.profile import by_names, profile, profile_table
from oryxnb.datasets.summary import SUMMARY_VERSION, Summary, positions_of
from oryxnb.tables import Table
from oryxnb.tables.threads import in_threads

SUMMARISED_IN_MEMORY = 128 << 20  # bytes: a smaller table need not be read back
_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 100_000, 32 << 20  # a page of rows costs the reading of one group

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class StoredTable:
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / "rows.parquet"

    def is_whole(self) -> bool:
        return self.path.is_file() and (self.folder / "about.json").is_file()

    @cached_property
    def about(self) -> dict[str, Any]:
        """`rows`, `schema`, `notes`, and the `content` digest."""
        return dict(json.loads((self.folder / "about.json").read_bytes()))

    def summary(self, by: Any = None) -> Summary:
        slugs = list(self.about["schema"])
        labels = [entry["label"] for entry in self.about["schema"].values()]
        keys = [slugs[at] for at in positions_of(by_names(by), labels, slugs)]
        summary = kept_summary(
            self._summary_path(keys), lambda: profile(ParquetRows(self.path, labels=labels), keys)
        )
        return replace(summary, notes=self.about["notes"])

    def read(self, start: int = 0, count: int | None = None) -> pa.Table:
        """Some or all of the rows. Only the row groups that hold them are read."""
        with pq.ParquetFile(self.path) as file:
            stop = file.metadata.num_rows if count is None else start + count
            wanted, first, before = [], 0, 0
            for at in range(file.num_row_groups):
                after = first + file.metadata.row_group(at).num_rows
                if after <= start:
                    before = after
                elif first < stop:
                    wanted.append(at)
                first = after
            return file.read_row_groups(wanted).slice(start - before, count)

    def copy_for_pandas(self, target: Path) -> None:
        """Write a Parquet file from which plain pandas reads what `to_pandas` gives."""
        with pq.ParquetFile(self.path) as file:
            long_integers = [
                name
                for name, column in zip(file.schema_arrow.names, self.summary().columns, strict=True)
                if column.simpletype == "integer" and column.missing and column.figures.count
                if would_be_rounded(column.figures.statistics["min"], column.figures.statistics["max"])
            ]
            schema = schema_for_pandas(file.schema_arrow, long_integers)
            if schema.equals(file.schema_arrow) and not long_integers:
                shutil.copyfile(self.path, target)
                return
            with _writer(target, schema) as writer:
                for group in range(file.num_row_groups):
                    writer.write_table(file.read_row_group(group).cast(schema))

    def write(self, table: Table, progress: Progress) -> None:
        if not table.schema.names:
            raise DatasetError("The table has no columns.")
        self.folder.mkdir()
        summary = self._write_and_summarise(table, progress)
        content = digest_of([digest_file(self.path), table.schema.names])
        about = {"rows": summary.rows, "schema": summary.schema, "notes": table.notes, "content": content}
        self._summary_path([]).write_text(summary.to_json(), "utf-8")
        (self.folder / "about.json").write_text(json.dumps(about), "utf-8")
        for name in self.path.name, "about.json":  # an upload has no other copy, and this will replace one
            with (self.folder / name).open("rb+") as file:
                os.fsync(file.fileno())

    def _write_and_summarise(self, table: Table, progress: Progress) -> Summary:
        batches = _reporting(table, progress)
        held, size = [], 0
        for batch in batches:
            held.append(batch)
            if (size := size + batch.nbytes) > SUMMARISED_IN_MEMORY:
                self._write_rows(table.schema, chain(_drain(held), batches))
                pa.default_memory_pool().release_unused()  # DuckDB can't use what Arrow's pool holds on to
                rows = ParquetRows(self.path, self.folder.parent, table.schema.names)
                return profile(rows, progress=lambda done: progress("Summarising", done))
        jobs: list[Callable[[], Any]] = [
            lambda: self._write_rows(table.schema, held),
            lambda: profile_table(pa.Table.from_batches(held, table.schema)),
        ]
        summary: Summary = list(in_threads(lambda job: job(), jobs, workers=2))[1]
        return summary

    def _write_rows(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        fields = map(pa.Field.with_name, schema, column_names(schema.names))
        schema = without_index(pa.schema(fields, schema.metadata))
        with _writer(self.path, schema) as writer:
            for group in _row_groups(pa.record_batch(batch.columns, schema=schema) for batch in batches):
                writer.write_table(pa.Table.from_batches(group), 2 * _ROW_GROUP_ROWS)

    def _summary_path(self, keys: list[str]) -> Path:
        return self.folder / f"summary-{SUMMARY_VERSION}{f'-by-{digest_of(keys)}' if keys else ''}.json"


def kept_summary(path: Path, compute: Callable[[], Summary]) -> Summary:
    """The summary in this file, which is computed first if the file is missing or damaged."""
    try:
        return Summary.from_json(path.read_text("utf-8"))
    except (OSError, ValueError, KeyError, TypeError):
        summary = compute()
    partial = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(summary.to_json(), "utf-8")
        partial.replace(path)
    except OSError:  # a full or read-only disk costs only the time to compute it again
        if partial.exists():
            partial.unlink()
    return summary


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # Deltas are as small as a dictionary for whole numbers and times, and much quicker to write.
    counted = {f.name for f in schema if pa.types.is_integer(f.type) or _is_moment(f.type)}
    return pq.ParquetWriter(
        path,
        schema,
        compression="lz4",
        use_dictionary=[f.name for f in schema if f.name not in counted and not pa.types.is_floating(f.type)],
        column_encoding=dict.fromkeys(counted, "DELTA_BINARY_PACKED"),
        write_statistics=[f.name for f in schema if _is_moment(f.type)],
    )


def _is_moment(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(arrow_type) or pa.types.is_date(arrow_type))


def _reporting(table: Table, progress: Progress) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in table.batches():
        yield batch
        done += batch.num_rows
        progress("Storing", done / max(1, table.rows))


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group, rows, size = [], 0, 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= _ROW_GROUP_ROWS or size >= _ROW_GROUP_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if rows:
        yield group


def _drain(batches: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Let go of each batch as it is used."""
    while batches:
        yield batches.pop(0)
