"""Which rows belong to which group."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oryxnb.datasets.columns import Column
from oryxnb.datasets.errors import SummaryError

MOST_GROUPS = 200  # a group's number must fit in a byte

Key = tuple[Any, ...]


def split(keys: list[Column]) -> dict[Key, NDArray[np.intp]]:
    """The row numbers of each group. Rows whose key is missing make a group too."""
    codes, found = _encode(keys[0].values, keys)
    for column in keys[1:]:
        own_codes, values = _encode(column.values, keys)
        width = len(values)
        codes, pairs = _encode(codes * width + own_codes, keys)
        found = [found[pair // width] + values[pair % width] for (pair,) in pairs]
    order = np.argsort(codes.astype(np.uint8), kind="stable")
    return dict(zip(found, np.split(order, np.bincount(codes).cumsum()[:-1]), strict=False))


def in_order(keys: list[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: [(value is None, value) for value in key])


def check_group_count(count: int, keys: list[Column]) -> None:
    if count > MOST_GROUPS:
        names = " and ".join(repr(column.label) for column in keys)
        raise SummaryError(
            f"Grouping by {names} makes more than {MOST_GROUPS} groups, which is the limit. "
            "Choose a column with fewer values, or put its values into bands first."
        )


def _encode(values: Any, keys: list[Column]) -> tuple[NDArray[np.int32], list[Key]]:
    """A code for each row, and the value that each code stands for."""
    if isinstance(values, np.ndarray):
        values = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    if pa.types.is_dictionary(values.type):
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        used = values.indices.dictionary_encode(null_encoding="encode")
        codes, found = _encode(values.dictionary.take(used.dictionary), keys)
        return codes.take(used.indices.to_numpy()), found
    if pa.types.is_floating(values.type):
        values = pc.add(values.cast(pa.float64()), 0.0)  # -0.0 joins 0.0
        values = pc.if_else(pc.is_nan(values), None, values)
    encoded = values.dictionary_encode(null_encoding="encode")
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    check_group_count(len(encoded.dictionary), keys)
    distinct = encoded.dictionary.to_pylist()
    return encoded.indices.to_numpy(), [
        (v if isinstance(v, str | int | float | None) else str(v),) for v in distinct
    ]
