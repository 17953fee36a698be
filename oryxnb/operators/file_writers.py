"""Writers for CSV, JSON Lines and Parquet files, at a local path or any fsspec URL."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Sequence
from itertools import chain
from typing import IO, Any

from oryxnb.operators.errors import brief
from oryxnb.operators.files import compressed, without_secrets
from oryxnb.operators.outputs import Outputs, StagedFile
from oryxnb.operators.records import Record, json_value, python_value
from oryxnb.operators.writer import Sink, Spool, Writer

# What a spreadsheet would run. Numbers and phone numbers also begin with a sign, and are left alone.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d .,()]*([eE][+-]?\d+)?\Z)")


class FileWriter(Writer):
    def __init__(
        self, path: str | os.PathLike[str], *, storage_options: dict[str, Any] | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self.path = os.fspath(path)
        self.storage_options = storage_options

    def _stage(self, outputs: Outputs) -> StagedFile:
        return StagedFile(outputs, self.path, self.storage_options)

    def _open_text(self, staged: StagedFile, outputs: Outputs) -> IO[str]:
        text = io.TextIOWrapper(compressed(staged.path, self.path), encoding="utf-8", newline="")
        return outputs.cleanup.enter_context(text)

    def _describe(self) -> str:
        return without_secrets(self.path)


def _field_json(name: Any, value: Any) -> str:
    try:
        return json.dumps(json_value(value), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the field {name!r} holds {brief(value)}: {error}") from error


class JsonLinesWriter(FileWriter):
    """Writes a JSON object for each record. Dates become ISO text, and NaN becomes null."""

    def _open_sink(self, outputs: Outputs) -> Sink:
        staged = self._stage(outputs)
        return _JsonLinesSink(staged, self._open_text(staged, outputs))


class _JsonLinesSink(Sink):
    def __init__(self, staged: StagedFile, file: IO[str]) -> None:
        self.staged = staged
        self.file = file
        self.encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=json_value).encode

    def write(self, records: list[Record]) -> None:
        self.file.write("\n".join(map(self._line, records)) + "\n" * bool(records))

    def _line(self, record: Record) -> str:
        try:
            return self.encode(record)
        except (TypeError, ValueError):  # NaN, or else a value to refuse by name
            return self.encode({str(k): json.loads(_field_json(k, v)) for k, v in record.items()})

    def prepare(self) -> None:
        self.file.close()
        self.staged.ready()


class CsvWriter(FileWriter):
    """Writes a UTF-8 CSV file with a column for every field that any record had.

    columns: exactly these columns, in this order. A record with another field is refused.
    escape_formulas: put ' before text that a spreadsheet would run as a formula.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        columns: Sequence[str] | None = None,
        delimiter: str = ",",
        escape_formulas: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        self.columns = columns
        self.delimiter = delimiter
        self.escape_formulas = escape_formulas

    def _open_sink(self, outputs: Outputs) -> Sink:
        return _CsvSink(self, outputs)


class _CsvSink(Sink):
    def __init__(self, writer: CsvWriter, outputs: Outputs) -> None:
        self.writer = writer
        self.staged = writer._stage(outputs)
        self.file = writer._open_text(self.staged, outputs)
        self.rows = csv.writer(self.file, delimiter=writer.delimiter)
        self.spool = Spool(outputs, self.staged.folder)
        self.names = dict.fromkeys(writer.columns or ())

    def write(self, records: list[Record]) -> None:
        self.names |= dict.fromkeys(chain.from_iterable(records))
        if self.writer.columns and len(self.names) > len(self.writer.columns):
            extra = list(self.names)[len(self.writer.columns)]
            raise ValueError(f"a record has the field {extra!r}. Add it to columns=, or remove it earlier")
        self.spool.add([[self._cell(name, record.get(name)) for name in self.names] for record in records])

    def _cell(self, name: Any, value: Any) -> Any:
        if type(value) is int or value is None:
            return value
        if isinstance(value, str):
            return "'" + value if self.writer.escape_formulas and _FORMULA.match(value) else value
        value = python_value(value)
        if isinstance(value, (list, tuple, set, dict)):
            return _field_json(name, value)
        return value if value is None or isinstance(value, (int, float)) else self._cell(name, str(value))

    def prepare(self) -> None:
        if self.names:
            self.rows.writerow(self._cell(name, name) for name in self.names)
        for batch in self.spool:
            self.rows.writerows(row + [None] * (len(self.names) - len(row)) for row in batch)
        self.file.close()
        self.staged.ready()


class ParquetWriter(FileWriter):
    """Writes a Parquet file with a column for every field that any record had.

    schema: a `pyarrow.Schema` to hold the records to. A record with another field is refused.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, schema: Any = None, compression: str = "snappy", **options: Any
    ) -> None:
        super().__init__(path, **options)
        self.schema = schema
        self.compression = compression

    def _open_sink(self, outputs: Outputs) -> Sink:
        from oryxnb.operators.parquet_sink import ParquetSink

        return ParquetSink(self._stage(outputs), outputs, self.schema, self.compression)
