"""Arrays and frames, and the memory that they share. Nothing here imports NumPy or pandas first."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from oryxnb.basics import is_array, is_frame_or_series, is_of
from oryxnb.fingerprint.shapes import ATOMS

_is_of: Callable[..., bool] = lru_cache(1024)(is_of)  # every object within a value is asked about


def is_table(item: Any) -> bool:
    return _is_of(type(item), "pandas", "DataFrame", "Series", "Index")


def root_of(array: Any) -> Any:
    """The array whose memory this one is a view of, or itself."""
    while True:
        base = array.base
        if type(base).__name__ == "DummyArray":  # of a sliding window
            base = base.base
        if not is_array(base):
            return array
        array = base


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def span(array: Any) -> tuple[int, int]:
    """Its first byte, and the one after its last."""
    steps = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    start = address(array)
    return start + sum(min(step, 0) for step in steps), start + sum(
        max(step, 0) for step in steps
    ) + array.itemsize


def is_contiguous(array: Any) -> bool:
    return bool(array.flags.c_contiguous or array.flags.f_contiguous)


def blocks_of(table: Any) -> list[Any]:
    """The NumPy arrays that hold a frame's columns. pandas has no public way to list them."""
    if not is_frame_or_series(table):
        return []
    held = [block.values for block in table._mgr.blocks]
    found = [getattr(each, "_ndarray", getattr(each, "_data", each)) for each in held if not is_array(each)]
    return [each for each in [*held, *found] if is_array(each)]


def objects_in(array: Any) -> list[Any]:
    """The items of an array of objects, unless they are all plain numbers and texts."""
    items = array.ravel().tolist() if array.dtype.hasobject else []
    return [] if ATOMS.issuperset(map(type, items)) else items
