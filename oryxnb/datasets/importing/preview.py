"""A table's first and last rows, as some options would read them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from oryxnb.datasets.importing.opening import Opener
from oryxnb.datasets.schema import simpletype_of
from oryxnb.datasets.storage.readings import plain_report
from oryxnb.datasets.storage.stored import StoredTable
from oryxnb.errors import OryxError
from oryxnb.tables import ReadOptions, Report, TableError, files, open_table
from oryxnb.tables.compact import in_form

FIRST_ROWS, LAST_ROWS = 6, 2  # totals come last
_LINES, _LINE_LENGTH = 15, 300


@dataclass(frozen=True)
class Preview:
    reading: dict[str, Any]  # the options that were used, the doubts and the sheets
    first: pa.Table | None = None
    last: pa.Table | None = None  # none of these is among the first
    rows: int | None = None  # not known until the whole file has been read
    notes: list[str] = field(default_factory=list)
    error: str = ""  # then any rows are as they are written

    @property
    def columns(self) -> list[tuple[str, str]]:
        fields = self.first.schema if self.first is not None else []
        return [(each.name, "" if self.error else simpletype_of(each.type)) for each in fields]


def preview_of_stored(table: StoredTable) -> Preview:
    rows = table.about["rows"]
    labels = [entry["label"] for entry in table.about["schema"].values()]
    first, last = table.read(0, FIRST_ROWS), table.read(max(FIRST_ROWS, rows - LAST_ROWS), LAST_ROWS)
    reading = table.about.get("reading") or plain_report(Report(ReadOptions()))
    return Preview(reading, first.rename_columns(labels), last.rename_columns(labels), rows, table.notes)


def preview_of_source(
    opener: Opener, options: ReadOptions, progress: Callable[[float], None], early: Callable[[Preview], None]
) -> Preview:
    """Every row is looked at, as an import would. `early` gets the first of them meanwhile."""
    ends = _Ends()

    def draft(schema: pa.Schema, batch: pa.RecordBatch) -> None:
        is_first = ends.first is None
        ends.add(schema, batch)
        if is_first:
            early(Preview(plain_report(Report(options)), ends.first))

    try:
        with opener.open(options, progress, draft) as table:
            if not table.is_drafted:
                ends = _Ends()
                ends.add(table.schema, pa.RecordBatch.from_pylist([], table.schema))
                for batch in table.compact_batches():
                    ends.add(table.schema, batch)
                    progress(ends.rows / max(1, table.rows))
            return Preview(plain_report(table.report), ends.first, ends.last, table.rows, list(table.notes))
    except TableError as error:
        reading = plain_report(error.report or Report(options))
        reading["doubts"] = [{"note": str(error), "options": list(error.options), "choices": error.choices}]
        return Preview(reading, _as_written(opener, options), error=str(error))
    except OryxError as error:
        return Preview(plain_report(Report(options)), error=str(error))


def first_lines(opener: Opener, options: ReadOptions) -> list[str]:
    """Of a text file. Bytes that are not in the encoding show as such."""
    path, name = opener.one_file()
    path = files.unpack(path, name, lambda: opener.scratch / "unpacked")[0]
    options = replace(options, encoding=files.encoding_of(path, options.encoding))
    with path.open(encoding=options.codec, errors="replace") as file:
        start = file.read(1 << 20)
    return [line[:_LINE_LENGTH] for line in start.rstrip("\n").split("\n", _LINES)[:_LINES]]


class _Ends:
    def __init__(self) -> None:
        self.first: pa.Table | None = None
        self.last: pa.Table | None = None
        self.rows = 0

    def add(self, schema: pa.Schema, batch: pa.RecordBatch) -> None:
        def joined(table: pa.Table | None, more: pa.RecordBatch) -> pa.Table:
            return pa.Table.from_batches(
                [*(table.to_batches() if table else []), in_form(more, schema)], schema
            )

        wanted = max(0, FIRST_ROWS - self.rows)
        self.first = joined(self.first, batch.slice(0, wanted))
        last = joined(self.last, batch.slice(min(batch.num_rows, max(wanted, batch.num_rows - LAST_ROWS))))
        self.last, self.rows = last.slice(max(0, last.num_rows - LAST_ROWS)), self.rows + batch.num_rows


class _SeenEnough(Exception):
    pass


def _as_written(opener: Opener, options: ReadOptions) -> pa.Table | None:
    ends = _Ends()

    def draft(schema: pa.Schema, batch: pa.RecordBatch) -> None:
        ends.add(schema, batch)
        raise _SeenEnough

    with suppress(OryxError, _SeenEnough):
        path, name = opener.one_file()
        with open_table(
            path, replace(options, text=True), name=name, scratch=opener.scratch, draft=draft
        ) as table:
            for batch in table.compact_batches():
                draft(table.schema, batch)
    return ends.first
