"""pandas' periods and intervals, which Arrow holds as bare counts and pairs."""

from __future__ import annotations

from functools import cache
from typing import Any

import pyarrow as pa


@cache
def teach_arrow() -> None:
    """Until pandas has handed one to Arrow, Arrow reads a file's months as the numbers 648, 649."""
    import pandas as pd

    pa.array(pd.PeriodIndex([], freq="M").array)


def is_from_pandas(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.BaseExtensionType) and kind.extension_name.startswith("pandas.")


def as_text(column: Any) -> pa.DictionaryArray:
    """As pandas spells them. The dictionary is in the order of the values."""
    values = pa.table({"values": column}).to_pandas()["values"].astype("category").array
    codes = pa.array(values.codes, pa.int32(), mask=values.codes < 0)
    return pa.DictionaryArray.from_arrays(
        codes, pa.array(map(str, values.categories), pa.string()), ordered=True
    )
