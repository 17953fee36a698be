"""Another library's table as a pandas frame, to show or to compare."""

from __future__ import annotations

from typing import Any

from oryxnb.basics import library_of


def exact_frame(table: Any) -> Any:
    """Whole numbers stay whole. pandas would make floats of those with gaps, and so round long ids."""
    import pandas as pd
    import pyarrow as pa

    if library_of(table) == "polars":
        table = (table.to_frame(table.name or "value") if hasattr(table, "to_frame") else table).to_arrow()
    table = pa.table({"value": table} if isinstance(table, pa.Array | pa.ChunkedArray) else table)

    def nullable(kind: Any) -> Any:
        name = str(kind).replace("u", "U").replace("i", "I")
        return pd.api.types.pandas_dtype(name) if pa.types.is_integer(kind) else None

    return table.to_pandas(types_mapper=nullable, integer_object_nulls=True)  # the latter, within lists
