"""The columns of a pandas, polars or Arrow table, in one form and without a copy where that is possible."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oryxnb.datasets.labels import label_of, printable
from oryxnb.datasets.pandas_types import as_text, is_from_pandas
from oryxnb.datasets.schema import is_text, simpletype_of
from oryxnb.datasets.summary import MEASURES

_UNCONVERTIBLE = (pa.ArrowException, TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class Column:
    label: str
    dtype: str  # as the table's own library spells it
    simpletype: str
    values: Any  # an Arrow array, or a NumPy array of numbers with NaN for the missing ones

    def take(self, rows: NDArray[np.intp]) -> Column:
        return Column(self.label, self.dtype, self.simpletype, self.values.take(rows))

    def in_one_piece(self) -> Column:
        """Arrow joins a column's chunks on every `take`, so join them once before many."""
        chunked = isinstance(self.values, pa.ChunkedArray)
        return replace(self, values=self.values.combine_chunks()) if chunked else self


@dataclass(frozen=True)
class Columns:
    rows: int
    labels: list[str]
    sizes: list[int]  # in bytes
    load: Callable[
        [int], Column
    ]  # by position: a column that must be copied is copied only when it is needed


def columns_of(table: Any) -> Columns | None:
    """None if it is no kind of table."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if polars and isinstance(table, polars.LazyFrame):
        table = table.collect()
    if pandas and isinstance(table, pandas.Series | pandas.Index):
        table = pandas.Series(table).to_frame("value" if table.name is None else table.name)
    if polars and isinstance(table, polars.Series):
        table = table.to_frame()
    if isinstance(table, pa.Array | pa.ChunkedArray):
        table = pa.table({"value": table})

    if pandas and isinstance(table, pandas.DataFrame):
        columns = [pandas_column(label_of(name), series) for name, series in named_series(table)]
        sizes = [column.values.nbytes for column in columns]
        return Columns(len(table), [column.label for column in columns], sizes, columns.__getitem__)
    if polars and isinstance(table, polars.DataFrame):
        series = table.get_columns()
        sizes = [each.estimated_size() for each in series]
        return Columns(table.height, table.columns, sizes, lambda at: _polars_column(series[at]))
    if hasattr(table, "__arrow_c_stream__") and not isinstance(table, type):
        table = table if isinstance(table, pa.Table) else pa.table(table)
        labels, arrays = table.column_names, table.columns
        sizes = [array.nbytes for array in arrays]
        return Columns(table.num_rows, labels, sizes, lambda at: arrow_column(labels[at], arrays[at]))
    return None


def named_series(frame: Any) -> list[tuple[Any, Any]]:
    """A frame's columns, after those levels of its index that hold data and not just row numbers."""
    index = frame.index
    levels = [
        ("index" if name is None else name, index.get_level_values(level))
        for level, name in enumerate(index.names)
        if name is not None or index.nlevels > 1 or (index.dtype.kind not in "iu" and len(index))
    ]
    return [(name, values) for name, values in levels if name not in frame.columns] + list(frame.items())


def arrow_column(label: str, values: Any, dtype: str | None = None) -> Column:
    kind = values.type
    if is_from_pandas(kind):
        return Column(label, dtype or str(kind), "object", as_text(values))
    if isinstance(kind, pa.BaseExtensionType):
        return Column(label, dtype or str(kind), "object", _encode_objects(values.to_pylist()))
    simpletype = simpletype_of(kind)
    dtype = dtype or str(kind.value_type if pa.types.is_dictionary(kind) else kind)
    if simpletype == "object":
        values = _encode_objects(values.to_pylist())
    elif pa.types.is_null(kind) or kind == pa.string_view():
        values = values.cast(pa.large_string())
    elif pa.types.is_decimal(kind):
        values = values.cast(pa.float64())
    elif pa.types.is_date64(kind):
        values = values.cast(pa.date32(), safe=False)
    return Column(label, dtype, simpletype, values)


def pandas_column(label: str, series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return Column(label, dtype.name, "float" if dtype.kind == "f" else "integer", series.to_numpy())
    values = to_arrow(series)
    if values is None or (dtype == np.object_ and not _is_plain(values.type)):
        cells = series.astype(object).where(series.notna(), None)
        return Column(label, str(dtype), "object", _encode_objects(cells))
    if isinstance(values.type, pa.BaseExtensionType):  # periods and intervals, which pandas spells best
        return pandas_column(label, series.astype(object))
    if pa.types.is_dictionary(values.type) and not is_text(values.type.value_type):
        categories = _encode_objects(dtype.categories) if hasattr(dtype, "categories") else None
        if categories is not None and simpletype_of(values.type.value_type) not in ("integer", "boolean"):
            values = pa.DictionaryArray.from_arrays(values.indices, categories.dictionary)
    return arrow_column(label, values, str(dtype))


def to_arrow(series: Any) -> Any:
    """A pandas column in Arrow's form, or None where no one Arrow type holds its values as they are."""
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(np.asarray(series))
    # Arrow would coerce these: text to bytes, a datetime to its date, a number to a datetime.
    if series.dtype == np.object_ and pd.api.types.infer_dtype(series) in ("mixed", "mixed-integer", "date"):
        kinds = set(map(type, series.dropna()))
        if len(kinds) > 1:
            return None
    try:
        return pa.array(series, from_pandas=True)
    except _UNCONVERTIBLE:
        return None


def _is_plain(arrow_type: pa.DataType) -> bool:
    return simpletype_of(arrow_type) in MEASURES | {"string", "boolean", "datetime"}


def _polars_column(series: Any) -> Column:
    if str(series.dtype) == "Object":
        return Column(series.name, "Object", "object", _encode_objects(series.to_list()))
    if str(series.dtype) in ("Int128", "UInt128"):  # Arrow has no such types
        return arrow_column(series.name, series.cast(float).to_arrow(), str(series.dtype))
    return arrow_column(series.name, series.to_arrow(), str(series.dtype.base_type()))


def _encode_objects(cells: Iterable[Any]) -> pa.DictionaryArray:
    """Any Python values as labels. Equal values share one, and different values never do."""
    codes: dict[Any, int] = {}
    labels: dict[str, None] = {}
    indices: list[int | None] = []
    for cell in cells:
        if cell is None:
            indices.append(None)
            continue
        try:
            hash(key := cell)
        except TypeError:
            key = (type(cell), printable(cell.tolist() if isinstance(cell, np.ndarray) else cell))
        if key not in codes:
            label = printable(cell) if key is cell else key[1]
            if label in labels:
                label = f"{label} ({type(cell).__name__})"
            if label in labels:
                label = f"{label} {len(labels)}"
            codes[key], labels[label] = len(labels), None
        indices.append(codes[key])
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), pa.array(labels, pa.large_string()))
