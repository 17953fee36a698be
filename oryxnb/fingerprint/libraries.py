"""The shapes of NumPy, pandas, Arrow, polars and database objects. Nothing here imports them first."""

from __future__ import annotations

import copy
import os
import re
from contextlib import closing, nullcontext
from functools import cache
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

from oryxnb.basics import own_attributes
from oryxnb.fingerprint.atoms import items_of
from oryxnb.fingerprint.shapes import Rule, Shape, client, functions_in, generator_shape


def _array(array: Any) -> Shape:
    import numpy as np

    if array.dtype.hasobject or array.dtype.kind == "T":
        content = items_of(array)
    else:
        content = xxh3_128_digest(np.ascontiguousarray(array).reshape(-1).view("u1").data)
    # What subclasses add: a mask, units.
    added = {key: value for key, value in getattr(array, "__dict__", {}).items() if key != "_mmap"}
    return Shape(f"{type(array).__name__} {array.dtype} {array.shape}", [content, added], large=True)


def _scalar(number: Any) -> Shape:
    return Shape(str(number.dtype), [number.tobytes()], frozen=True)


def _column(column: Any) -> list[Any]:
    """The values of a Series or a flat Index."""
    import numpy as np
    import pandas as pd

    dtype, values = column.dtype, column.array
    if isinstance(dtype, np.dtype):
        return [column.to_numpy()]
    if isinstance(dtype, pd.CategoricalDtype):
        return [values.codes, dtype.categories, dtype.ordered]
    if isinstance(dtype, pd.DatetimeTZDtype | pd.PeriodDtype):
        return [str(dtype), values.asi8]
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return [repr(dtype), values.__arrow_array__()]
    if isinstance(values, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return [str(dtype), values.isna(), values.to_numpy(dtype.numpy_dtype, na_value=0)]
    if isinstance(dtype, pd.SparseDtype):
        return [repr(dtype), values.sp_values, values.sp_index.indices, len(values)]
    if isinstance(dtype, pd.IntervalDtype):
        return [repr(dtype), values.left, values.right]
    return [repr(dtype), values.to_numpy()] if isinstance(dtype, pd.StringDtype) else [dtype, values]


def _frame(frame: Any) -> Shape:
    columns = [_column(column) for _, column in frame.items()]
    added = [getattr(frame, name, None) for name in type(frame)._metadata]
    added += [*own_attributes(frame).items(), *["unique labels"] * (not frame.flags.allows_duplicate_labels)]
    return Shape("frame", [frame.columns, frame.index, frame.attrs, added, columns], large=True)


def _series(series: Any) -> Shape:
    added = own_attributes(series).items()
    return Shape("series", [series.name, series.index, series.attrs, _column(series), *added], large=True)


def _index(index: Any) -> Shape:
    import pandas as pd

    if isinstance(index, pd.RangeIndex):
        values: list[Any] = [index.start, index.stop, index.step]
    elif isinstance(index, pd.MultiIndex):
        values = [list(index.levels), list(index.codes)]
    else:
        values = [getattr(index, "freqstr", None), *_column(index)]
    return Shape("index", [list(index.names), *values])


def _arrow_column(column: Any) -> Shape:
    """Equal for equal values however they are chunked or sliced."""
    import numpy as np
    import pyarrow as pa

    kind = column.type
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        whole = pa.concat_arrays(getattr(column, "chunks", [column]) or [pa.array([], kind)])
        sink = pa.BufferOutputStream()
        batch = pa.record_batch([whole], ["values"])
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return Shape(str(kind), [xxh3_128_digest(sink.getvalue())])
    lengths, text = xxh3_128(), xxh3_128()
    for chunk in getattr(column, "chunks", [column]):
        if len(chunk):
            _, offsets, data = chunk.buffers()
            width = "i4" if pa.types.is_string(kind) else "i8"
            ends = np.frombuffer(offsets, width, chunk.offset + len(chunk) + 1)[chunk.offset :]
            lengths.update(np.diff(ends).data)
            text.update(memoryview(data or b"")[ends[0] : ends[-1]])
    missing = np.asarray(column.is_null()) if column.null_count else None
    return Shape(str(kind), [lengths.digest(), text.digest(), missing])


def _arrow_table(table: Any) -> Shape:
    return Shape("table", [table.schema.names, table.schema.metadata, *table.columns], large=True)


def _generator(rng: Any) -> Shape:
    """`spawn` draws nothing, but gives other children the next time."""
    children = getattr(getattr(rng.bit_generator, "seed_seq", None), "n_children_spawned", 0)
    return Shape("random", [rng.bit_generator.state, *[children] * bool(children)], generator=True)


def _lazy_frame(frame: Any) -> Shape:
    """A scan keeps the list of files, and the columns, that it first found."""
    plan = frame.serialize()
    may_read_files = b"Paths" in plan or b"Scan" not in plan  # some versions, such as 1.20, name no step
    return Shape("lazy frame", [plan], frozen=True, opaque=may_read_files)


def _sqlite(connection: Any) -> Shape:
    def rows(query: str) -> list[tuple[Any, ...]]:
        cursor = connection.cursor()
        cursor.row_factory = None
        return list(cursor.execute(query))

    files = tuple(path for _, _, path in rows("PRAGMA database_list") if path)
    # Temporary tables, and functions that a cell registered, are in no file.
    own = {name for name, builtin, *_ in rows("PRAGMA function_list") if not builtin} - _sqlite_extensions()
    is_opaque = bool(own or rows("SELECT 1 FROM sqlite_temp_master"))
    if not files or connection.in_transaction:  # then the files don't hold what the connection sees
        return Shape("sqlite", list(connection.iterdump()), stateful=True, opaque=is_opaque)
    return Shape(
        "sqlite file", [files, connection.row_factory], stateful=True, opaque=is_opaque, databases=files
    )


@cache
def _sqlite_extensions() -> set[str]:
    import sqlite3

    with closing(sqlite3.connect(":memory:")) as fresh:
        return {name for name, *_ in fresh.execute("PRAGMA function_list")} | {"regexp", "floor"}


def _sqlalchemy(engine: Any) -> Shape:
    url = engine.engine.url
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database in (None, "", ":memory:"):
        with engine.engine.connect() if engine is engine.engine else nullcontext(engine) as connection:
            return _sqlite(connection.connection.driver_connection)
    files = (url.database,) if backend in ("sqlite", "duckdb") and url.database else ()
    is_opaque = backend != "sqlite" or engine is not engine.engine
    return Shape("engine", [url.render_as_string()], opaque=is_opaque, databases=files)


def _relation(relation: Any) -> Shape:
    return Shape("relation", [re.sub(r"unnamed_relation_\w+", "", relation.sql_query())], opaque=True)


def _workbook(book: Any) -> Shape:
    path = os.fspath(getattr(book, "_io", None) or book.io)
    return Shape("workbook", [path, book.engine], files=(path,))


def _groups(groups: Any) -> Shape:
    groups = copy.copy(groups)
    groups._cache = {}  # the user's own must not remember the frame's columns as they are now
    chosen = [getattr(groups, "_selection", None), groups.as_index, groups.group_keys]
    return Shape("groups", [groups.obj, groups.ngroup(), groups.size(), chosen])


def _arrow_dataset(dataset: Any) -> Shape:
    narrowed = [str(dataset.schema), str(getattr(dataset, "_scan_options", ""))]
    return Shape("dataset", [dataset.files, narrowed], files=tuple(dataset.files))


RULES: dict[str, Rule] = {
    "numpy.ndarray": _array,
    "numpy.generic": _scalar,
    "numpy.Generator": _generator,
    "numpy.RandomState": lambda rng: generator_shape(rng, rng.get_state(legacy=False)),
    "numpy.ufunc": lambda function: Shape(function.__name__, functions_in(function), frozen=True),
    "numpy.NpzFile": lambda archive: Shape("npz", [dict(archive)]),
    "pandas.DataFrame": _frame,
    "pandas.Series": _series,
    "pandas.Index": _index,
    "pandas.GroupBy": _groups,
    "pandas.ExcelFile": _workbook,
    "pyarrow.ParquetFile": lambda file: Shape("parquet", [file.metadata.to_dict()], opaque=True),
    "pyarrow.Array": _arrow_column,
    "pyarrow.ChunkedArray": _arrow_column,
    "pyarrow.Table": _arrow_table,
    "pyarrow.RecordBatch": _arrow_table,
    "pyarrow.FileSystemDataset": _arrow_dataset,
    "polars.DataFrame": lambda frame: Shape("polars", [str(frame.schema), frame.to_arrow()], large=True),
    "polars.Series": lambda series: Shape("polars series", [series.to_frame()]),
    "polars.LazyFrame": _lazy_frame,
    "sqlite3.Connection": _sqlite,
    "sqlite3.Cursor": lambda cursor: _sqlite(cursor.connection),
    "sqlalchemy.Engine": _sqlalchemy,
    "sqlalchemy.Connection": _sqlalchemy,
    "_duckdb.DuckDBPyRelation": _relation,
    "duckdb.DuckDBPyRelation": _relation,
    "joblib.MemorizedFunc": lambda cached: Shape("cached", [cached.func], frozen=True),
    "jinja2.Environment": lambda env: Shape(
        "jinja", [client(env).parts, env.loader, env.filters, env.globals]
    ),
    # A task draws on these or advances them, and reads nothing back.
    "matplotlib.Artist": lambda artist: Shape(type(artist).__name__, frozen=True, opaque=True),
    "tqdm.tqdm": lambda bar: Shape("progress", [getattr(bar, "iterable", None)]),
    "ipywidgets.Widget": lambda widget: Shape("widget", [getattr(widget, "value", None)]),
}
