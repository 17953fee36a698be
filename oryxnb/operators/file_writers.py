"""Writers for CSV, JSON Lines and Parquet files, at a local path or any fsspec URL."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import IO, TYPE_CHECKING, Any

from oryxnb.fingerprint.secrets import hide_secrets, without_secrets
from oryxnb.operators.columns import Column
from oryxnb.operators.errors import Misfit, brief
from oryxnb.operators.files import compressed, identity_of
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import Record, column_records, frame_columns, json_value, python_value
from oryxnb.operators.sink import ColumnSink, Sink, Spool
from oryxnb.operators.staging import StagedFile
from oryxnb.operators.writer import Writer

if TYPE_CHECKING:
    import pandas as pd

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

    def replaces(self) -> Hashable | None:
        return identity_of(self.path)

    def _describe(self) -> str:
        return without_secrets(self.path)

    def _without_secrets(self, text: str) -> str:
        return hide_secrets(text, self.path, self.storage_options)


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=json_value).encode


def _field_json(name: Any, value: Any) -> str:
    try:
        return _encode(json_value(value))
    except (TypeError, ValueError) as error:
        raise Misfit(f"the field {name!r} holds {brief(value)}: {error}") from error


class JsonLinesWriter(FileWriter):
    """Writes a JSON object for each record. Dates become ISO text, and NaN becomes null."""

    _oryx_has_columns = False

    def _open_sink(self, outputs: Outputs) -> Sink:
        staged = self._stage(outputs)
        return _JsonLinesSink(staged, self._open_text(staged, outputs))


class _JsonLinesSink(Sink):
    def __init__(self, staged: StagedFile, file: IO[str]) -> None:
        self.staged = staged
        self.file = file

    def write_frame(self, frame: pd.DataFrame) -> None:
        for rows, columns in frame_columns(frame):
            self.write(column_records(rows, columns))

    def write(self, records: list[Record]) -> None:
        self.file.write("\n".join(map(self._line, records)) + "\n")

    def try_out(self, records: list[Record]) -> None:
        "".join(map(self._line, records)).encode()

    def _line(self, record: Record) -> str:
        try:
            return _encode(record)
        except (TypeError, ValueError):  # NaN, or else a value to refuse by name
            return _encode({str(k): json.loads(_field_json(k, v)) for k, v in record.items()})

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


class _CsvSink(ColumnSink):
    def __init__(self, writer: CsvWriter, outputs: Outputs) -> None:
        self.writer = writer
        self.staged = writer._stage(outputs)
        self.file = writer._open_text(self.staged, outputs)
        self.rows = csv.writer(self.file, delimiter=writer.delimiter)
        self.spool = Spool(outputs, self.staged.folder)
        self.names = dict.fromkeys(writer.columns or ())

    def try_columns(self, rows: int, columns: list[Column]) -> None:
        self._checked(columns)

    def write_columns(self, rows: int, columns: list[Column]) -> None:
        cells = self._checked(columns)
        self.names |= dict.fromkeys(cells)
        self.spool.add((rows, cells))

    def _checked(self, columns: list[Column]) -> dict[Any, list[Any]]:
        cells = {column.name: self._cells(column) for column in columns}
        names = self.names | dict.fromkeys(cells)
        if self.writer.columns and len(names) > len(self.writer.columns):
            extra = list(names)[len(self.writer.columns)]
            raise Misfit(f"a record has the field {extra!r}. Add it to columns=, or remove it earlier")
        for name in names.keys() - self.names.keys():
            self._cell(name, name)
        return cells

    def write_no_rows(self, types: dict[Any, Any]) -> None:
        self.names = self.names or dict.fromkeys(types)

    def _cells(self, column: Column) -> list[Any]:
        name, values, types = column
        if types <= {int, bool, type(None)}:
            return values
        return [None if value is None else self._cell(name, value) for value in values]

    def _cell(self, name: Any, value: Any) -> Any:
        if type(value) is float:
            return value if value == value else None
        if isinstance(value, str):
            if not value.isascii():
                value.encode()  # half of a character fails now, while its record is known
            return "'" + value if self.writer.escape_formulas and _FORMULA.match(value) else value
        value = python_value(value)
        if isinstance(value, (bytes, bytearray)):
            raise Misfit(f"the field {name!r} holds {brief(value, name)}, which is bytes. Decode it first")
        if isinstance(value, (list, tuple, set, dict)):
            return self._cell(name, _field_json(name, value))
        if value is None or isinstance(value, (int, float)):
            return value
        kind: Any = type(value)
        is_unspelled = kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__
        if is_unspelled or getattr(value, "shape", None):  # its text is an address, or leaves out rows
            what = f"the field {name!r} holds a {kind.__name__}, which has no text form"
            raise Misfit(f"{what}. Make it a dict or a pandas frame")
        return self._cell(name, str(value))

    def prepare(self) -> None:
        if self.names:
            self.rows.writerow(self._cell(name, name) for name in self.names)
        for rows, cells in self.spool:
            columns = [cells.get(name) or repeat(None, rows) for name in self.names]
            self.rows.writerows(zip(*columns, strict=True) if columns else repeat((), rows))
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
