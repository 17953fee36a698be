"""Between a caller's frame and the Arrow table that is stored, in both directions."""

from __future__ import annotations

import json
import sys
from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.datasets.columns import named_series, pandas_column, to_arrow
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.labels import label_of
from oryxnb.tables.slugs import unique_slugs

_EXACT_IN_A_FLOAT = 2**53


def column_names(labels: list[str]) -> list[str]:
    """The labels, except that an empty or repeated one gives way to its slug."""
    taken, seen = set(labels), Counter[str]()
    names = []
    for label, slug in zip(labels, unique_slugs(labels), strict=True):
        seen[label] += 1
        name = label
        if not label or seen[label] > 1:
            name = slug
            while name in taken:
                name += "_"
            taken.add(name)
        names.append(name)
    return names


def snapshot(frame: Any) -> tuple[pa.Table, list[str]]:
    """A table that later changes to the frame can't reach, and notes on what had to be converted."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if polars and isinstance(frame, polars.LazyFrame):
        frame = frame.collect()
    if (pandas and isinstance(frame, pandas.Series)) or (polars and isinstance(frame, polars.Series)):
        frame = frame.to_frame()
    if pandas and isinstance(frame, pandas.DataFrame):
        return _from_pandas(frame)
    if polars and isinstance(frame, polars.DataFrame):
        return frame.to_arrow(), []
    if hasattr(frame, "__arrow_c_stream__"):
        return pa.table(frame), []
    raise DatasetError(
        f"A value of type {type(frame).__name__} can't be imported. "
        "Give a path, a URL, an open file, or a pandas, polars or Arrow table."
    )


def _from_pandas(frame: Any) -> tuple[pa.Table, list[str]]:
    import pandas as pd

    named = [
        (label_of(name), pd.Series(series).reset_index(drop=True).copy())
        for name, series in named_series(frame)
    ]
    labels = [label for label, _ in named]
    columns, notes = {}, []
    for name, (label, series) in zip(column_names(labels), named, strict=True):
        if isinstance(series.dtype, pd.SparseDtype):
            series = series.sparse.to_dense()
        if isinstance(getattr(series.dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex):
            series = series.cat.rename_categories(str)  # Parquet can't hold such categories
            notes.append(f"Kept the categories of {label!r} as text, in their order.")
        elif to_arrow(series) is None:
            series = pandas_column(label, series).values.dictionary_decode().to_pandas()
            notes.append(f"Kept {label!r} as text: no one type holds all of its values.")
        columns[name] = series
    table = pa.Table.from_pandas(pd.DataFrame(columns, copy=False), preserve_index=False)
    dtypes = table.schema.metadata  # pandas' own, so that it gets them back
    return table.rename_columns(labels).replace_schema_metadata(dtypes), notes


def to_pandas(table: pa.Table) -> Any:
    gappy = (
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if _is_long_with_gaps(column)
    )
    return table.cast(schema_for_pandas(table.schema, list(gappy))).to_pandas()


def schema_for_pandas(schema: pa.Schema, long_integers: list[str]) -> pa.Schema:
    """The schema in which pandas gets dates as datetimes, and these columns exactly despite their gaps."""
    if schema.pandas_metadata:  # it came from pandas, and goes back as it was
        return schema
    schema = pa.schema(
        field.with_type(pa.timestamp("us")) if pa.types.is_date(field.type) else field for field in schema
    )
    if not long_integers:
        return schema
    nullable = {
        name: "UInt64" if schema.field(name).type == pa.uint64() else "Int64" for name in long_integers
    }
    model = schema.empty_table().to_pandas().astype(nullable)
    return schema.with_metadata(pa.Schema.from_pandas(model, preserve_index=False).metadata)


def would_be_rounded(low: int, high: int) -> bool:
    """pandas holds integers with gaps as floats."""
    return max(-low, high) > _EXACT_IN_A_FLOAT


def without_index(schema: pa.Schema) -> pa.Schema:
    """A Parquet file from pandas may say that some columns are an index. In a dataset they are columns."""
    if not (described := schema.pandas_metadata):
        return schema.remove_metadata()
    columns = [{**column, "name": column.get("field_name")} for column in described["columns"]]
    plain = {**described, "columns": columns, "index_columns": [], "column_indexes": []}
    return schema.with_metadata({"pandas": json.dumps(plain)})


def _is_long_with_gaps(column: pa.ChunkedArray) -> bool:
    has_gaps = pa.types.is_integer(column.type) and 0 < column.null_count < len(column)
    return has_gaps and would_be_rounded(*pc.min_max(column).as_py().values())
