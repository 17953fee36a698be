"""Streaming records into one Parquet file while its schema is still growing.

Batches go straight into a file. One that needs a wider schema begins another part, and only if
there are several parts are they rewritten into one at the end.
"""

from __future__ import annotations

import base64
import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oryxnb.operators.columns import Column, ColumnKinds, kind_of_arrow, split_columns
from oryxnb.operators.errors import Misfit
from oryxnb.operators.files import open_bytes
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import IMMUTABLE, Record
from oryxnb.operators.sink import ColumnSink
from oryxnb.operators.staging import StagedFile
from oryxnb.operators.votes import Votes

if TYPE_CHECKING:
    import pandas as pd

# Small batches stay in the processor's cache, and large row groups read and compress well.
_GROUP_ROWS = 65_536
_GROUP_BYTES = 32 << 20
_DICTIONARY_BYTES = 128 << 10  # past this, values repeat too seldom in one group to pay for a dictionary

_MARK = b"oryxnb.flow"
_NO_KEY = "_oryx_no_key"  # Parquet has no struct without fields, so this one holds `{}` until a key comes
_ARROW_TYPES: dict[Any, Any] = {str: pa.string(), bool: pa.bool_()}


@contextmanager
def _naming(name: Any) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        raise Misfit(
            f"the field {name!r} does not fit one Parquet column ({error}). Convert it in an earlier operator"
        ) from error


class ParquetSink(ColumnSink):
    takes_whole_frames = has_types = True

    def __init__(self, staged: StagedFile, outputs: Outputs, schema: Any, compression: str) -> None:
        self.staged, self.folder = staged, staged.folder
        self.notes = outputs.notes
        self.compression = compression
        self.fixed = schema is not None
        self.types: dict[str, Any] = {field.name: field.type for field in schema or ()}
        self.kinds, self.votes = ColumnKinds(self._suits), Votes()
        self.too_wide: set[tuple[str, Any]] = set()  # types that a column's earlier values can't take
        self.gaps: set[str] = set()  # the columns with a missing value
        self.parts: list[Path] = []
        self.file: Any = None
        self.group: list[Any] = []
        self.group_rows = self.group_bytes = 0
        self.fieldless = 0  # records with no fields, met before any field
        outputs.cleanup.callback(lambda: self.file and self.file.close())

    def _suits(self, name: str, kind: str) -> bool:
        wanted = kind_of_arrow(self.types[name]) if self.fixed and name in self.types else kind
        return kind == wanted or (kind == "integer" and wanted in ("float", "decimal"))

    def see(self, coming: list[Record] | pd.DataFrame) -> None:
        self.votes.count(coming)

    def settle_types(self) -> None:
        self.kinds.verdicts = self.votes.verdicts(self._suits)

    def try_columns(self, rows: int, columns: list[Column]) -> None:
        with self.kinds.all_or_nothing(is_trial=True):
            arrays = {str(column.name): self._array(column) for column in columns}
            _conform(arrays, rows, {name: self._widened(name, array) for name, array in arrays.items()})

    def write_columns(self, rows: int, columns: list[Column]) -> None:
        with self.kinds.all_or_nothing():
            self._append({column.name: self._array(column) for column in columns}, rows)

    def write_frame(self, frame: pd.DataFrame) -> None:
        arrays = {}
        with self.kinds.all_or_nothing():
            for name, cells in frame.items():
                if cells.dtype == "object":
                    arrays[name] = self._array(Column.of(name, cells.tolist()))
                    continue
                with _naming(name):
                    arrays[name] = pa.array(cells)
                if self.sets_aside:  # one value speaks for a column that has a type, unless kinds compete
                    shown = cells.dropna() if str(name) in self.kinds.verdicts else cells.dropna().head(1)
                    self.kinds.check(str(name), Column.of(name, shown.tolist()))
            self._append(arrays, len(frame))

    def write_no_rows(self, types: dict[Any, Any]) -> None:
        if not self.fixed:
            self.types = {str(name): _storable(kind) for name, kind in types.items()}
            self._begin_part()

    def _array(self, column: Column) -> Any:
        values = self._checked(str(column.name), column)
        with _naming(column.name):
            array = _to_arrow(values, column.types)
            if (
                not column.types <= IMMUTABLE  # Python's own datetimes have no nanoseconds
                and pa.types.is_timestamp(array.type)
                and any(getattr(value, "nanosecond", 0) for value in values)
            ):
                return pa.array(values, pa.timestamp("ns", array.type.tz))
            return array

    def _checked(self, name: str, column: Column) -> list[Any]:
        values = self.kinds.check(name, column)
        kind = self.kinds.kind(name)
        if kind == "list":
            self._checked(f"{name}[]", Column.of(name, list(chain.from_iterable(filter(None, values)))))
        elif kind == "dict" and (present := list(filter(None, values))):
            for inner in split_columns(present):
                self._checked(f"{name}.{inner.name}", inner)
        return values

    def _append(self, arrays: dict[Any, Any], rows: int) -> None:
        arrays = {str(name): array for name, array in arrays.items()}
        table = pa.table(arrays)
        if self.file is None or self.file.schema != table.schema:
            types = self.types | {name: self._widened(name, array) for name, array in arrays.items()}
            if not types:
                self.fieldless += rows
                return
            table = _conform(arrays, rows, types)
            for name, kind in self.types.items() if self.sets_aside else ():
                if kind not in (types[name], pa.null()):
                    self._check_earlier_values(name, types[name])
            self.types = types
            if self.file is None or self.file.schema != pa.schema(types):
                self._begin_part()
            if self.fieldless:
                self._hold(_conform({}, self.fieldless, types))
                self.fieldless = 0
        self._hold(table)

    def _check_earlier_values(self, name: str, kind: Any) -> None:
        """A long whole number can't become a float. At the end, that would show too late for any record."""
        if (name, kind) not in self.too_wide:
            self._begin_part()  # a part can be read only once it is closed
            try:
                for table in _row_groups(self.parts[:-1], [name]):
                    _conform(
                        {column: table[column] for column in table.column_names}, len(table), {name: kind}
                    )
                return
            except Misfit:
                self.too_wide.add((name, kind))
        raise Misfit(f"the field {name!r} would have to become {kind}, which its earlier values don't fit")

    def _hold(self, table: Any) -> None:
        self.group.append(table)
        self.group_rows += len(table)
        self.group_bytes += table.get_total_buffer_size()
        if self.group_rows >= _GROUP_ROWS or self.group_bytes >= _GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        if self.group_rows:
            table = pa.concat_tables(self.group)
            self.gaps.update(name for name in table.column_names if table[name].null_count)
            self.file.write_table(table)
        self.group, self.group_rows, self.group_bytes = [], 0, 0

    def _widened(self, name: str, array: Any) -> Any:
        if self.fixed:
            _check_fits(name, array.type, self.types.get(name))
            return self.types[name]
        if array.type == self.types.get(name):
            return array.type
        known, kind = self.types.get(name, pa.null()), _storable(array.type)
        # pandas gives a chunk's empty column the type float, whatever the other chunks hold.
        if array.null_count == len(array) and (known != pa.null() or pa.types.is_floating(kind)):
            kind = pa.null()
        for days, times in (known, kind), (kind, known):
            if pa.types.is_date(days) and pa.types.is_timestamp(times) and not times.tz:
                return times
        if pa.types.is_timestamp(known) and pa.types.is_timestamp(kind) and known.tz and kind.tz:
            kind = pa.timestamp(kind.unit, known.tz)
        with _naming(name):
            schemas = [pa.schema({name: known}), pa.schema({name: kind})]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type

    def _begin_part(self) -> None:
        self._close()
        self.parts.append(self.staged.folder / f"part-{len(self.parts)}")
        self.file = pq.ParquetWriter(
            self.parts[-1],
            pa.schema(self.types),
            compression=self.compression,
            dictionary_pagesize_limit=_DICTIONARY_BYTES,
        )

    def _close(self) -> None:
        if self.file is not None:
            self._write_group()
            self.file.close()

    def prepare(self) -> None:
        if self.fieldless:
            raise ValueError("the records have no fields")
        unfinished = [name for name, kind in self.types.items() if _NO_KEY in str(kind)]
        for name in unfinished:
            self.types[name] = _without_placeholder(self.types[name], name, self.notes)
        if len(self.parts) != 1 or unfinished:
            earlier = list(self.parts)
            self._begin_part()
            for table in _row_groups(earlier):
                arrays = dict(zip(table.column_names, table.columns, strict=True))
                for name in arrays.keys() & unfinished:
                    kind = self.types[name]
                    arrays[name] = pa.array([_held_by(kind, each) for each in arrays[name].to_pylist()], kind)
                self._hold(_conform(arrays, len(table), self.types))
        self._write_group()
        # Without this, pandas reads whole numbers with gaps as floats, which rounds long ids.
        if whole := [name for name, kind in self.types.items() if name in self.gaps and kind == pa.int64()]:
            columns = [
                {
                    "name": name,
                    "field_name": name,
                    "pandas_type": "int64",
                    "numpy_type": "Int64",
                    "metadata": None,
                }
                for name in whole
            ]
            metadata = {"pandas": json.dumps({"index_columns": [], "columns": columns})}
            # `pd.read_parquet` looks only in the Arrow schema that the file holds.
            schema = self.file.schema.with_metadata(metadata).serialize()
            self.file.add_key_value_metadata({**metadata, "ARROW:schema": base64.b64encode(schema).decode()})
        self.file.add_key_value_metadata({_MARK: ""})
        self._close()
        self.parts[-1].replace(self.staged.path)
        self.staged.ready()


def is_a_flows_output(path: Any) -> bool:
    """Then its rows are its records, which is not so of every frame that is stored as Parquet."""
    with open_bytes(os.fspath(path), None) as file:
        return file.read(4) == b"PAR1" and _MARK in (pq.read_metadata(file).metadata or {})


def _row_groups(parts: list[Path], columns: list[str] | None = None) -> Iterator[Any]:
    for path in parts:
        with pq.ParquetFile(path) as part:
            for group in range(part.num_row_groups):
                yield part.read_row_group(group, columns)


def _conform(arrays: dict[str, Any], rows: int, types: dict[str, Any]) -> Any:
    columns = {}
    for name, kind in types.items():
        array = arrays.get(name)
        with _naming(name):
            if array is None or array.null_count == rows:
                columns[name] = pa.nulls(rows, kind)
            elif pa.types.is_nested(kind) and array.type != kind:  # older Arrow can't cast these
                columns[name] = pa.array(array.to_pylist(), kind)
            else:
                columns[name] = array if array.type == kind else array.cast(kind)
    return pa.table(columns)


def _to_arrow(values: list[Any], types: set[type]) -> Any:
    """NaN means missing. Arrow is slow to find a type, and slower than `struct` to read numbers."""
    held = types - {type(None)}
    only = held.pop() if len(held) == 1 else None
    if only in (int, float):
        code = "q" if only is int else "d"
        with suppress(struct.error):  # a gap, or too large a number
            packed = struct.Struct(f"{len(values)}{code}").pack(*values)
            return pa.array(np.frombuffer(packed, code), from_pandas=True)
    return pa.array(values, _ARROW_TYPES.get(only), from_pandas=True)


def _storable(kind: Any) -> Any:
    """The type that a column gets, chosen so that batches which mean the same agree."""
    if pa.types.is_dictionary(kind):
        return _storable(kind.value_type)
    if pa.types.is_large_string(kind):
        return pa.string()
    if pa.types.is_decimal128(kind):  # else each batch with a longer number would begin a part
        return pa.decimal128(min(max(kind.precision, kind.scale + 20), 38), kind.scale)
    if pa.types.is_list(kind):
        return pa.list_(_storable(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _storable(field.type) for field in kind} or {_NO_KEY: pa.null()})
    return kind


def _without_placeholder(kind: Any, name: str, notes: list[str]) -> Any:
    """The type without `_NO_KEY`."""
    if pa.types.is_list(kind):
        return pa.list_(_without_placeholder(kind.value_type, f"{name}[]", notes))
    if not pa.types.is_struct(kind):
        return kind
    if keys := [field for field in kind if field.name != _NO_KEY]:
        return pa.struct(
            {key.name: _without_placeholder(key.type, f"{name}.{key.name}", notes) for key in keys}
        )
    notes.append(
        f"Stored {{}} as null in the field {name!r}: Parquet can't hold dicts that never have a key."
    )
    return pa.null()


def _held_by(kind: Any, value: Any) -> Any:
    if value is None or pa.types.is_null(kind):
        return None
    if pa.types.is_struct(kind):
        return {field.name: _held_by(field.type, value.get(field.name)) for field in kind}
    return [_held_by(kind.value_type, item) for item in value] if pa.types.is_list(kind) else value


def _check_fits(name: str, given: Any, wanted: Any, nested: bool = False) -> None:
    """Within a struct or a list, Arrow drops unknown fields and fractions without a word."""
    if wanted is None:
        raise Misfit(f"a record has the field {name!r}. Add it to schema=, or remove it earlier")
    if pa.types.is_struct(given) and pa.types.is_struct(wanted):
        known = {field.name: field.type for field in wanted}
        for field in given:
            _check_fits(f"{name}.{field.name}", field.type, known.get(field.name), nested=True)
    elif hasattr(given, "value_field") and hasattr(wanted, "value_field"):
        _check_fits(f"{name}[]", given.value_type, wanted.value_type, nested=True)
    elif nested and pa.types.is_floating(given) and pa.types.is_integer(wanted):
        raise Misfit(f"the field {name!r} holds floats, and schema= gives it {wanted}")
