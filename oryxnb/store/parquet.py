"""Frames as Parquet files that come back exactly as they were saved.

Any tool can read the file's columns. What Parquet can't hold (the index, labels, some dtypes, mixed
objects) is pickled into the gap before the footer, which other readers never look at.
"""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

from oryxnb.store import pickling

_MARK = b"oryxnb1"
_LENGTH = struct.Struct("<Q")


def _is_exact(column: Any) -> bool:
    """Whether Parquet keeps every value of this column, given its dtype to restore."""
    import numpy as np
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return (
            isinstance(dtype.categories.dtype, pd.StringDtype) or dtype.categories.inferred_type == "string"
        )
    if isinstance(dtype, np.dtype):
        if dtype.kind != "O":
            return dtype.isnative and dtype.kind in "biufMm" and dtype.name not in ("float16", "float128")
        values = column.to_numpy()
        kinds = set(map(type, values))
        return kinds <= {str, type(None)} or (kinds == {str, float} and _floats_are_missing(values))
    return isinstance(dtype, pd.StringDtype | pd.DatetimeTZDtype | pd.BooleanDtype) or isinstance(
        column.array, pd.arrays.IntegerArray
    )


def _floats_are_missing(values: Any) -> bool:
    return all(value != value for value in values if type(value) is float)


def _to_arrow(column: Any) -> tuple[Any, bool]:
    """The column for Parquet, and whether that is all of it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        array = pa.array(column, from_pandas=True)
        if _is_exact(column):
            return array, True
        pq.write_table(pa.table([array[:1]], ["trial"]), pa.BufferOutputStream())
        return array, False
    except (pa.ArrowException, ValueError, TypeError, OverflowError, OSError):
        texts = [None if gone else _text(value) for value, gone in zip(column, column.isna(), strict=True)]
        return pa.array(texts, pa.string()), False


def _text(value: Any) -> str:
    return str(value).encode(errors="replace").decode()


def _unique_names(labels: list[Any]) -> list[str]:
    names: dict[str, None] = {}
    for position, label in enumerate(labels):
        name = _text(label)
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def dump(frame: Any, file: BinaryIO, **options: Any) -> None:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    options.pop("engine", None)
    if options.pop("index", None) is False:
        frame = frame.reset_index(drop=True)
    arrays, layout = [], []
    for _, column in frame.items():
        array, exact = _to_arrow(column)
        arrays.append(array)
        nan_gaps = exact and column.dtype == object and array.null_count and None not in column.to_numpy()
        layout.append((column.dtype, bool(nan_gaps), None if exact else column.array))
    labels, index = list(frame.columns), frame.index
    if not isinstance(index, pd.RangeIndex) or index.name is not None:
        for level, name in enumerate(index.names):
            arrays.append(_to_arrow(pd.Series(index.get_level_values(level)))[0])
            labels.append(f"__index_level_{level}__" if name is None else name)
    table = pa.table(arrays, _unique_names(labels))
    texts = {field.name for field in table.schema if not pa.types.is_primitive(field.type)}
    # A cache is written often: only text is compressed, and whole numbers are packed, which is nearly free.
    packed = {
        f.name: "DELTA_BINARY_PACKED"
        for f in table.schema
        if pa.types.is_signed_integer(f.type) or pa.types.is_timestamp(f.type)
    }
    compression = {name: "snappy" if name in texts else "none" for name in table.column_names}
    quick = {
        "use_dictionary": [*texts],
        "column_encoding": packed,
        "compression": compression,
        "write_statistics": False,
    }
    pq.write_table(table, file, **(options or quick))
    subclass = None if type(frame) is pd.DataFrame else frame
    # The row numbers that a filter leaves are in the last column already.
    in_last_column = type(index) is pd.Index and index.dtype == "int64"
    rest = pickling.dumps(
        (subclass, frame.columns, index[:0] if in_last_column else index, frame.attrs, layout, in_last_column)
    )
    file.seek(-8, os.SEEK_END)
    footer_start = file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
    footer = file.read()
    file.seek(footer_start)
    file.write(rest + _LENGTH.pack(len(rest)) + _MARK + footer)


def decode(data: Any, columns: list[Any] | None = None) -> Any:
    return _frame(data) if columns is None else _frame(data)[list(columns)]


def _frame(data: Any) -> Any:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    if isinstance(data, Path):
        with pa.OSFile(str(data)) as source:  # Arrow's allocator reuses memory, which triples the speed
            data = source.read_buffer()
    whole = memoryview(data).cast("B")
    mark = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little") - len(_MARK)
    file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(whole)))
    if whole[mark : mark + len(_MARK)] != _MARK:  # written by another tool, or streamed by the task
        return file.read().to_pandas()
    end = mark - _LENGTH.size
    subclass, labels, index, attrs, layout, in_last_column = pickling.load(
        whole[end - _LENGTH.unpack(whole[end:mark])[0] : end]
    )
    if subclass is not None:
        return subclass
    names = file.schema_arrow.names
    table = file.read([name for name, (_, _, kept) in zip(names, layout, strict=False) if kept is None])
    if in_last_column:
        index = pd.Index(file.read(names[-1:]).column(names[-1]).to_numpy(), name=index.name, copy=False)
    columns = {}
    for position, (dtype, nan_gaps, kept) in enumerate(layout):
        values = _restore(table.column(names[position]), dtype, nan_gaps) if kept is None else kept.copy()
        # Left to itself, pandas would infer a better type for objects.
        columns[position] = pd.Series(values, dtype=object if dtype == "O" else None, copy=False)
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(index)), copy=len(columns) > 50)
    frame.columns, frame.index, frame.attrs = labels, index, attrs
    return frame


def _restore(column: Any, dtype: Any, nan_gaps: bool) -> Any:
    import numpy as np
    import pandas as pd

    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical(column.to_pandas()).set_categories(dtype.categories, dtype.ordered).copy()
    if isinstance(dtype, pd.DatetimeTZDtype):
        return column.to_pandas().array.tz_convert(dtype.tz).as_unit(dtype.unit).copy()
    if not isinstance(dtype, np.dtype):
        return dtype.__from_arrow__(column)
    values = column.to_numpy()
    if not values.flags.writeable and column.num_chunks == 1 and len(values):
        # Arrow lends its memory read-only. Nothing else holds this column, so it need not be copied.
        values = np.frombuffer(column.chunk(0).buffers()[1], values.dtype, len(values))
    values = np.require(values, dtype, "W")
    if nan_gaps:
        values[np.asarray(column.is_null())] = np.nan
    return values
