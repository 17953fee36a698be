"""Readers: a file's records, streamed."""

from __future__ import annotations

import inspect
import io
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from oryxnb.basics import is_frame, is_url
from oryxnb.errors import OryxError, suggest
from oryxnb.fingerprint.secrets import hide_secrets, without_secrets
from oryxnb.operators.errors import FlowError, ReadError, brief
from oryxnb.operators.files import open_bytes, refuse_open_database, suffixes
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.records import as_record, batch_rows, column_records, comparable, to_frame

if TYPE_CHECKING:
    import pandas as pd

Location = str | os.PathLike[str]
Unreadable = Callable[[Exception, Any, int], None]  # is told the error, what was read, and its number
STRAY: Any = object()  # the meaning of a number that is not written as the rest of its column is
Read = Callable[..., "Reader"]
_NO_FIELDS = "Unlike the other records, it has no fields"
_MOST_MEANINGS = 200_000  # of one field, from earlier batches


class Meanings(dict[str, dict[str, Any]]):
    """By field, the number, date or None that each of its texts stands for."""

    def __init__(self) -> None:
        self.used: set[str] = set()  # the fields that a validator has read so


class Reader:
    """Records that are read afresh, a batch at a time, whenever they are iterated."""

    rows: int | None = None  # known for most files once reading has begun
    notes: Sequence[str] = ()  # what the latest reading skipped or decided
    schema: Any = None  # Arrow fields, for a table whose reading has begun
    counts_in = "record"  # what a place in it is called
    text_fields: Collection[str] = ()  # those that a run wants as text, even where they are all digits
    meanings: Meanings | None = None  # filled in as it reads, if a run has asked for them

    def __iter__(self) -> Iterator[Any]:
        return self.records(None)

    def records(self, skip: Unreadable | None) -> Iterator[Any]:
        """A row that can't be read goes to `skip`, with its number, or else raises."""
        return chain.from_iterable(map(_arrow_records, self._slices(None, skip)))

    def frames(
        self, size: int, skip: Unreadable | None = None, omissions: Omissions | None = None
    ) -> Iterator[pd.DataFrame]:
        """The records as frames of at most `size` rows. `omissions` is told of each."""
        given = 0
        for frame in map(_arrow_frame, self._slices(size, skip)):
            numbering = partial(self._position_after, given)
            given += len(frame)
            yield omissions.begin(frame, numbering) if omissions else frame

    def position(self, place: int) -> int:
        """The source's own number for the record that it gave last, whose place among them counts from 0."""
        return place + 1

    def _position_after(self, before: int, place: int) -> int:
        return self.position(before + place)

    def _slices(self, size: int | None, skip: Unreadable | None) -> Iterator[Any]:
        for batch in self._batches(skip):
            names = batch.schema.names
            if len(set(names)) < len(names):
                twice = next(name for name in names if names.count(name) > 1)
                raise ReadError(f"Two columns are named {twice!r}, and a record can hold one. Rename one.")
            rows = size or batch_rows(len(names))
            for start in range(0, len(batch), rows):
                yield batch.slice(start, rows)

    def _batches(self, skip: Unreadable | None) -> Iterator[Any]:
        raise NotImplementedError


class ArrowReader(Reader):
    """A Polars frame or an Arrow table, which would otherwise iterate by column."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.rows = len(table) if hasattr(table, "__len__") else None

    def _batches(self, skip: Unreadable | None) -> Iterator[Any]:
        import pyarrow as pa

        batches = pa.RecordBatchReader.from_stream(self.table)
        self.schema = batches.schema
        yield from batches


class FileReader(Reader):
    counts_in = "row"

    def __init__(self, path: Location, storage_options: dict[str, Any] | None, **options: Any) -> None:
        self.path = os.fspath(path)
        self.storage_options = storage_options
        self.options = options
        if not is_url(self.path) and not Path(self.path).expanduser().is_file():
            if Path(self.path).expanduser().is_dir() or "*" in self.path:
                raise ReadError(
                    f"{self.path} is not one file. For several, use read_folder(folder, pattern)."
                )
            raise ReadError(f"There is no file {self.path!r}. Paths start from {Path.cwd()}.")

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self._reading(), open_bytes(self.path, self.storage_options) as file:
            yield file

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OryxError as error:
            error.args = (hide_secrets(str(error), self.path, self.storage_options),)
            # A traceback prints the cause too, and a store's errors quote its URL.
            raise error from None if is_url(self.path) else error.__cause__
        except UnicodeError as error:
            raise self._refuse(f"{error}. Give its encoding, such as encoding='utf-16'") from error
        except Exception as error:  # each store and codec has errors of its own
            missing = isinstance(error, FileNotFoundError)
            cause = None if is_url(self.path) else error
            raise self._refuse("there is no such file" if missing else str(error)) from cause

    def _refuse(self, cause: str) -> ReadError:
        cause = hide_secrets(cause, self.path, self.storage_options)
        return ReadError(f"Can't read {without_secrets(self.path)}: {cause.rstrip('.')}.")

    def __oryx_fingerprint__(self) -> Any:
        return type(self), self.path, self.options

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_row_number", "_line")}

    def __repr__(self) -> str:
        return f"<records of {without_secrets(self.path)}>"


class TableReader(FileReader):
    _row_number: Callable[[int], int]

    def position(self, place: int) -> int:
        return self._row_number(place)

    def _field_names(self, table: Any) -> list[str]:
        from oryxnb.tables.slugs import unique_slugs

        names = [label or f"column_{at}" for at, label in enumerate(table.schema.names, 1)]
        return unique_slugs(names) if self.options.get("slugs") else names

    @contextmanager
    def _table(self, skips_long_rows: bool) -> Iterator[Any]:
        import pyarrow as pa

        from oryxnb.tables import ReadOptions, open_table

        options = ReadOptions.of({name: value for name, value in self.options.items() if name != "slugs"})
        opened = partial(
            open_table, self.path, storage_options=self.storage_options, skips_long_rows=skips_long_rows
        )
        with opened(options) as table:
            numbers = [
                field.name
                for name, field in zip(self._field_names(table), table.schema, strict=True)
                if name in self.text_fields
                and field.name
                and field.type in (pa.int64(), pa.float64(), pa.bool_())
            ]
            if not numbers:
                yield table
                return
        given = () if isinstance(options.text, bool) else options.text
        with opened(replace(options, text=(*given, *numbers))) as table:
            yield table

    def _batches(self, skip: Unreadable | None) -> Iterator[Any]:
        refuse_open_database(self.path)
        with self._reading(), self._table(bool(skip)) as table:
            too_long = "has more cells than the header. Put quotes around values that hold a separator"
            long_rows = (table.report.long_rows or {}).items()
            unread = {
                row: (f"row {row} {too_long}", text) for row, text in long_rows
            } | table.report.bad_lines
            self.rows, self.notes = table.rows + len(unread), table.notes
            self._row_number = table.row_number
            for row, (cause, text) in sorted(unread.items()):
                assert skip
                skip(self._refuse(cause), text, row)
            names = self._field_names(table)
            self.schema = table.schema.empty_table().rename_columns(names).schema
            typed = table.without_strays() if table.without_strays and self.meanings is not None else None
            try:
                for batch in table.batches():
                    if typed:
                        self._note_meanings(names, batch, next(typed.batches))
                    yield batch.rename_columns(names)
            finally:  # a run that ends early shows its notes too
                if typed and self.meanings:
                    used = self.meanings.used
                    with suppress(OryxError):  # they may be in doubt without a column that no validator read
                        self.notes = typed.notes(
                            [at for at, name in zip(table.positions, names, strict=True) if name in used]
                        )

    def _note_meanings(self, names: list[str], batch: Any, typed: Any) -> None:
        import pyarrow as pa

        from oryxnb.tables.spellings import MISSING_MARKS

        assert self.meanings is not None
        for name, texts, values in zip(names, batch.columns, typed.columns, strict=True):
            if texts.type != values.type or texts.null_count != values.null_count:
                if len(self.meanings.get(name, ())) > _MOST_MEANINGS:
                    del self.meanings[name]
                known, is_typed = self.meanings.setdefault(name, {}), texts.type != values.type
                are_numbers = values.type in (pa.int64(), pa.float64())
                for text, value in zip(texts.to_pylist(), values.to_pylist(), strict=True):
                    if is_typed and (value is not None or text in MISSING_MARKS):
                        known[text] = value
                    elif text and value is None and (are_numbers or "." in text):
                        known[text] = STRAY  # which `float` would read in its own way


class ParquetReader(FileReader):
    def _batches(self, skip: Unreadable | None) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self._open() as file:
            parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
            self.rows = parquet.metadata.num_rows
            names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
            columns = self.options["columns"] or names
            for name in set(columns) - set(names):
                raise ValueError(f"it has no column {name!r}.{suggest(name, names)}")
            self.schema = [parquet.schema_arrow.field(name) for name in columns]
            yield from parquet.iter_batches(columns=columns, use_threads=False)


class JsonLinesReader(FileReader):
    """Each line as it is written, so records may differ in their fields and types."""

    counts_in = "line"
    _line = 0  # the one that it gave last

    def position(self, place: int) -> int:
        return self._line

    def records(self, skip: Unreadable | None) -> Iterator[Any]:
        for line, record in self.numbered(skip):
            self._line = line
            yield record

    def frames(
        self, size: int, skip: Unreadable | None = None, omissions: Omissions | None = None
    ) -> Iterator[pd.DataFrame]:
        return in_frames(self.numbered(skip), size, skip, omissions)

    def numbered(self, unreadable: Unreadable | None) -> Iterator[tuple[int, Any]]:
        """Each line's number and value. In a file of objects, any other value goes to `unreadable`."""
        has_objects = None
        for number, value in self._values(unreadable):
            if type(value) is dict:
                has_objects = True
            elif unreadable:
                if has_objects is None:
                    has_objects = any(type(each) is dict for _, each in self._values(lambda *_: None))
                if has_objects and value is not None:
                    unreadable(ReadError(_NO_FIELDS), value, number)
                    continue
            yield number, value

    def _values(self, unreadable: Unreadable | None) -> Iterator[tuple[int, Any]]:
        """A line that has none goes to `unreadable`, or else raises."""
        with self._open() as file:
            lines = io.TextIOWrapper(file, self.options["encoding"], errors="surrogateescape")
            for number, line in enumerate(lines, 1):
                try:
                    if not line.isascii():
                        line.encode()  # fails on a byte that could not be decoded
                    if line.isspace():
                        continue
                    value = json.loads(line.rstrip("\n"))
                except (ValueError, RecursionError) as error:
                    text = (
                        line.rstrip("\n").encode(errors="surrogateescape").decode(errors="backslashreplace")
                    )
                    refusal = self._refuse(f"line {number} {self._fault(error, brief(text.strip()))}")
                    if not unreadable:
                        raise refusal from None
                    unreadable(refusal, text, number)
                else:
                    yield number, value

    def _fault(self, error: Exception, shown: str) -> str:
        if isinstance(error, UnicodeError):
            encoding = self.options["encoding"]
            return f"is not {encoding} text: {shown}. Give its encoding, such as encoding='utf-16'"
        cause = str(getattr(error, "msg", error)).removesuffix(" at").removesuffix(" starting")
        return f"is not JSON ({cause}): {shown}. JSON Lines has one whole value on each line"


def read_table(path: Location, *, storage_options: dict[str, Any] | None = None, **options: Any) -> Reader:
    """The rows of a CSV, Excel or JSON file, at a path or any fsspec URL, read as `import_dataset` does.

    The options are `import_dataset`'s too: encoding, sep, sheet, header_row, decimal, dayfirst, text, ...
    With `slugs=True`, `Net amount` and `NET AMOUNT` are both the field `net_amount`.
    """
    return TableReader(path, storage_options, **options)


read_csv = read_table


def read_jsonl(
    path: Location, *, encoding: str = "utf-8-sig", storage_options: dict[str, Any] | None = None
) -> Reader:
    """The records of a JSON Lines file, at a local path or any fsspec URL."""
    return JsonLinesReader(path, storage_options, encoding=encoding)


def read_parquet(
    path: Location, *, columns: Sequence[str] | None = None, storage_options: dict[str, Any] | None = None
) -> Reader:
    """The records of a Parquet file, at a local path or any fsspec URL."""
    return ParquetReader(path, storage_options, columns=columns)


_READERS: dict[str, Read] = {
    ".jsonl": read_jsonl,
    ".ndjson": read_jsonl,
    ".parquet": read_parquet,
    ".pq": read_parquet,
}


def reader_for(path: str) -> Read:
    return next((_READERS[ending] for ending in suffixes(path)[-2:] if ending in _READERS), read_table)


def has_option(read: Read, name: str) -> bool:
    """`read_table` checks its own."""
    return read is read_table or name in inspect.signature(read).parameters


def _arrow_records(batch: Any) -> list[Any]:
    return column_records(len(batch), batch.to_pydict())


def _arrow_frame(batch: Any) -> pd.DataFrame:
    import pandas as pd
    import pyarrow as pa

    frame = batch.to_pandas(ignore_metadata=True)
    nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.null_count and pa.types.is_integer(column.type):  # as floats, long ids would be rounded
            whole = column if column.type == pa.uint64() else column.cast(pa.int64())
            frame[name] = whole.to_pandas(types_mapper=nullable.get)
        elif pa.types.is_nested(
            column.type
        ):  # pandas would make lists arrays, and whole numbers in them floats
            frame[name] = pd.Series(column.to_pylist(), dtype=object)
    return comparable(frame.copy())  # Arrow's own memory is read-only


def in_frames(
    numbered: Iterable[tuple[int, Any]],
    size: int,
    unreadable: Unreadable | None,
    omissions: Omissions | None,
) -> Iterator[pd.DataFrame]:
    def records() -> Iterator[tuple[int, Any]]:
        for number, record in numbered:
            if is_frame(record):
                raise FlowError("The source gives frames already. Leave chunk_size out.")
            if record is not None:
                yield number, record
            elif unreadable:
                unreadable(ReadError("It can't be a row of a frame"), None, number)
            else:
                raise ReadError(f"Item {number} of the source is None, which can't be a row of a frame.")

    stream, has_fields = records(), False
    while items := list(islice(stream, size)):
        has_fields = has_fields or any(type(item) is dict for _, item in items)
        batch, numbers = [], []
        for number, item in items:
            if unreadable and has_fields and isinstance(item, str | int | float | list):
                unreadable(ReadError(_NO_FIELDS), item, number)
            else:
                batch.append(as_record(item))
                numbers.append(number)
        if batch:
            yield omissions.gather(batch, numbers.__getitem__) if omissions else to_frame(batch)
