"""Frames as Parquet files that come back exactly as they were saved.

Any tool can read the file's columns. What Parquet can't hold (the index, labels, some dtypes, mixed
objects) is pickled into the gap before the footer, which other readers never look at.
"""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import Any, BinaryIO

from oryxnb.basics import encodable
from oryxnb.store import pickling
from oryxnb.store.columns import restore, to_arrow

_MARK = b"oryxnb1"
_TRAILER = struct.Struct(f"<Q{len(_MARK)}s")  # the pickle's length, and the mark
_WORTH_THREADS = 50_000  # cells


def _unique_names(labels: list[Any]) -> list[str]:
    names: dict[str, None] = {}
    for position, label in enumerate(labels):
        name = encodable(label)
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def dump(frame: Any, file: BinaryIO, **options: Any) -> None:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    from oryxnb.store.encodings import encodings_for

    options.pop("engine", None)
    if options.pop("index", None) is False:
        frame = frame.reset_index(drop=True)
    labels, columns, index = list(frame.columns), [column for _, column in frame.items()], frame.index
    if not isinstance(index, pd.RangeIndex) or index.name is not None:
        for level, name in enumerate(index.names):
            columns.append(pd.Series(index.get_level_values(level), copy=False))
            labels.append(f"__index_level_{level}__" if name is None else name)
    arrays, fields, layout = [], [], []
    for name, column in zip(_unique_names(labels), columns, strict=True):
        array, exact = to_arrow(column)
        arrays.append(array)
        fields.append(pa.field(name, array.type, nullable=column.dtype.name not in ("int64", "bool")))
        nan_gaps = exact and column.dtype == object and array.null_count and None not in column.to_numpy()
        layout.append((column.dtype, bool(nan_gaps), None if exact else column.array))
    table = pa.table(arrays, schema=pa.schema(fields))
    pq.write_table(table, file, **(options or encodings_for(table, text_codec="snappy", number_codec="none")))
    subclass = None if type(frame) is pd.DataFrame else frame
    # The row numbers that a filter leaves are in the last column already.
    in_last_column = type(index) is pd.Index and index.dtype == "int64"
    index = index[:0] if in_last_column else index
    rest = (subclass, frame.columns, index, frame.attrs, layout[: frame.shape[1]], in_last_column)
    _put_before_footer(file, pickling.dumps(rest))


def _put_before_footer(file: BinaryIO, rest: bytes) -> None:
    file.seek(-8, os.SEEK_END)
    footer_start = file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
    footer = file.read()
    file.seek(footer_start)
    file.write(rest + _TRAILER.pack(len(rest), _MARK) + footer)


def _before_footer(source: Any) -> bytes | None:
    """None for a file that another tool wrote, or that the task streamed."""
    end = source.size() - 8 - int.from_bytes(source.read_at(4, source.size() - 8), "little") - _TRAILER.size
    length, mark = _TRAILER.unpack(source.read_at(_TRAILER.size, max(0, end)))
    return source.read_at(length, end - length) if mark == _MARK else None


def decode(data: bytes | Path, columns: list[Any] | None = None) -> Any:
    import pyarrow as pa

    if isinstance(data, Path):
        source = pa.OSFile(str(data))
    else:
        # In Arrow's own memory: its threads abort the process if they let go of Python's during exit.
        copy = pa.BufferOutputStream()
        copy.write(data)
        source = pa.BufferReader(copy.getvalue())
    with source:
        frame = _frame(source)
    return frame if columns is None else frame[list(columns)]


def _frame(source: Any) -> Any:
    import pandas as pd
    import pyarrow.parquet as pq

    file = pq.ParquetFile(source, pre_buffer=False, buffer_size=1 << 18)
    if (rest := _before_footer(source)) is None:
        return file.read().to_pandas()
    subclass, labels, index, attrs, layout, in_last_column = pickling.load(rest)
    if subclass is not None:
        return subclass
    wanted = [at for at, (_, _, kept) in enumerate(layout) if kept is None] + [len(layout)] * in_last_column
    names = file.schema_arrow.names
    threads = file.metadata.num_rows * len(wanted) > _WORTH_THREADS
    table = file.read([names[at] for at in wanted], use_threads=threads)
    if in_last_column:
        index = pd.Index(table.column(names[-1]).to_numpy(), name=index.name, copy=False)
    rows, columns = pd.RangeIndex(len(index)), {}
    for at, (dtype, nan_gaps, kept) in enumerate(layout):
        values = restore(table.column(names[at]), dtype, nan_gaps) if kept is None else kept.copy()
        # Left to itself, pandas would infer a better type for objects.
        columns[at] = pd.Series(values, rows, object, copy=False) if dtype == "O" else values
    frame = pd.DataFrame(columns, rows, copy=len(columns) > 50)
    frame.columns, frame.index, frame.attrs = labels, index, attrs
    return frame
