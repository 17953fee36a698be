"""One column of a frame as an Arrow array, and back with the dtype that it had."""

from __future__ import annotations

from typing import Any

from oryxnb.basics import encodable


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


def to_arrow(column: Any) -> tuple[Any, bool]:
    """The column for Parquet, and whether that is all of it."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # NumPy finds that there are no gaps several times sooner than Arrow does.
        is_full = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f" and not column.hasnans
        array = pa.array(column, from_pandas=not is_full)
        if _is_exact(column):
            return array, True
        pq.write_table(pa.table([array[:1]], ["trial"]), pa.BufferOutputStream())
        return array, False
    except (pa.ArrowException, ValueError, TypeError, OverflowError, OSError):
        texts = [None if gone else encodable(cell) for cell, gone in zip(column, column.isna(), strict=True)]
        return pa.array(texts, pa.string()), False


def restore(column: Any, dtype: Any, nan_gaps: bool) -> Any:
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
