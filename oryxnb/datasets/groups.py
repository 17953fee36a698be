"""Which rows belong to which group."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oryxnb.datasets.columns import Column
from oryxnb.datasets.errors import SummaryError

MOST_GROUPS = 200

Key = tuple[Any, ...]


def split(keys: list[Column]) -> dict[Key, NDArray[np.intp]]:
    """The row numbers of each group. Rows whose key is missing make a group too."""
    codes = np.zeros(len(keys[0].values), np.int64)
    found: list[Key] = [()]
    for column in keys:
        encoded = _encode(column.values)
        width = len(encoded.dictionary)
        check_group_count(width, keys)
        paired = pa.array(codes * width + encoded.indices.to_numpy()).dictionary_encode()
        check_group_count(len(paired.dictionary), keys)
        values = [
            v if isinstance(v, str | int | float | None) else str(v) for v in encoded.dictionary.to_pylist()
        ]
        found = [(*found[pair // width], values[pair % width]) for pair in paired.dictionary.to_pylist()]
        codes = paired.indices.to_numpy()
    order = np.argsort(codes.astype(np.int16), kind="stable")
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


def _encode(values: Any) -> pa.DictionaryArray:
    if isinstance(values, np.ndarray):
        values = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_floating(values.type):
        values = pc.add(values.cast(pa.float64()), 0.0)  # -0.0 joins 0.0
        values = pc.if_else(pc.is_nan(values), None, values)
    encoded = values.dictionary_encode(null_encoding="encode")
    return encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
