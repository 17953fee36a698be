"""`open_table`: from any source and format to a `Table`, with errors that name the file."""

from __future__ import annotations

import lzma
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from oryxnb.basics import is_url
from oryxnb.tables import files
from oryxnb.tables.delimited import BAD_BYTE, read_delimited, with_bad_bytes_marked
from oryxnb.tables.encodings import samples_in_encodings
from oryxnb.tables.errors import TableError
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.records import read_records
from oryxnb.tables.report import Report
from oryxnb.tables.stacked import StackedError
from oryxnb.tables.table import Draft, Table, table_of
from oryxnb.tables.workbook import read_workbook

_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_LOCK_BYTES = 1000  # Excel keeps only a user's name in one
_BATCH_BYTES = 16 << 20


@contextmanager
def open_table(
    source: Any,
    options: ReadOptions | None = None,
    *,
    name: str | None = None,
    storage_options: dict[str, Any] | None = None,
    scratch: Path | None = None,
    progress: Callable[[float], None] = lambda done: None,
    draft: Draft | None = None,
    skips_long_rows: bool = False,
) -> Iterator[Table]:
    """Open a path, an fsspec URL or an open file as a table.

    `name` stands in for the source's own file name. Downloads and unpacked files go in a temporary folder
    under `scratch`. `progress` is told what share of the file has been looked at, until the table opens.
    `draft` is handed the rows meanwhile, for as long as they fit the types that the first rows suggest.
    """
    options, name = options or ReadOptions(), name or files.file_name(source)
    is_path = isinstance(source, str | os.PathLike) and not is_url(source)
    path = files.existing_file(source) if is_path else None
    report = Report(options, long_rows={} if skips_long_rows else None)
    with ExitStack() as stack:

        def spare_path() -> Path:
            folder = tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
            return Path(stack.enter_context(folder), "table")

        with _explained(name, report):
            if is_url(source):
                path = files.download(source, spare_path(), storage_options)
            path = path or files.copy_stream(source, spare_path(), options.encoding)
            path, inner_name = files.unpack(path, name, spare_path)
        with _explained(name, report, path):
            try:
                table = _read(path, inner_name, report, progress, draft, stack, spare_path)
            except StackedError as error:

                def read(choice: dict[str, Any]) -> Table:
                    again = Report(replace(options, **choice), long_rows={} if skips_long_rows else None)
                    return _read(path, inner_name, again, lambda _: None, None, stack, spare_path)

                raise error.with_the_rest(read) from None
            except UnicodeError:
                if not skips_long_rows or report.used.codec != "utf-8-sig" or report.used.format == "json":
                    raise
                report = Report(options, long_rows={})
                report.marks_bad_bytes, marked = True, with_bad_bytes_marked(path, spare_path())
                table = _read(marked, inner_name, report, progress, draft, stack, spare_path)
                titles = ascii([*table.schema.names, *table.notes])  # a note quotes them
                if ascii(BAD_BYTE).strip("'") in titles:  # no record is at fault
                    raise

        def batches() -> Iterator[pa.RecordBatch]:
            with _explained(name, report):
                yield from table.compact_batches()

        yield replace(table, compact_batches=batches, report=report)


def _read(
    path: Path,
    name: str,
    report: Report,
    progress: Callable[[float], None],
    draft: Draft | None,
    stack: ExitStack,
    spare_path: Callable[[], Path],
) -> Table:
    if Path(name).name.startswith("~$") and path.stat().st_size < _LOCK_BYTES:
        raise TableError(
            "It is the lock file of a workbook that was open. Read the file without ~$ in its name."
        )
    report.use(encoding=files.encoding_of(path, report.used.encoding))
    form = report.used.format or files.format_of(path, name, report.used.encoding)
    report.use(format=form)
    if form == "parquet":
        return _parquet_table(stack.enter_context(pq.ParquetFile(path, buffer_size=1 << 20)))
    if form == "excel":
        grid = read_workbook(path, report)
    elif form in ("json", "jsonl"):
        grid = read_records(path, report, per_line=form == "jsonl")
    else:
        if report.used.codec != "utf-8-sig":
            with path.open(encoding=report.used.encoding, newline="") as text:
                path = files.copy_stream(text, spare_path())
        grid = read_delimited(path, report, "\t" if form == "tsv" else ",", spare_path)
    return table_of(grid, report, progress, draft)


def _parquet_table(file: pq.ParquetFile) -> Table:
    rows, schema = file.metadata.num_rows, file.schema_arrow
    size = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
    batch_rows = max(1, int(_BATCH_BYTES / (size / max(1, rows) + 8 * len(schema) + 1)))
    return Table(schema, rows, [], lambda: file.iter_batches(batch_rows))


@contextmanager
def _explained(name: str, report: Report, path: Path | None = None) -> Iterator[None]:
    lead = f"Can't read {name or 'the table'}."
    try:
        yield
    except TableError as error:
        error.args, error.report = (f"{lead} {error}",), report
        raise
    except (UnicodeError, *_DAMAGED) as error:
        about, options, samples = [], report.used, dict[str, str]()
        if isinstance(error, UnicodeError) or "invalid utf8" in str(error).lower():
            about = ["encoding"]
            line, samples = samples_in_encodings(path) if path else (None, {})
            each = ", ".join(f"{text} with encoding={name!r}" for name, text in samples.items())
            readings = each and f"A sample of it reads {each}."
            where = f"Line {line}" if line and options.codec == "utf-8-sig" else "It"
            cause = f"{where} is not text in {options.encoding}. Pass its encoding=. {readings}".rstrip()
        else:
            cause = f"{str(error).rstrip('.') or type(error).__name__}."
        choices = {f"{text} ({name})": {"encoding": name} for name, text in samples.items()}
        refusal = TableError(f"{lead} {cause}", *about, choices=choices)
        refusal.report = report
        raise refusal from error
