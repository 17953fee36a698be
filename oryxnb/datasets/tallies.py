"""A column reduced to what its figures need: sorted values, or counted ones."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oryxnb.datasets.bins import BAR_FOR_EACH
from oryxnb.datasets.columns import Column
from oryxnb.datasets.schema import MEASURES

COMMONEST_KEPT = 1_000


@dataclass(frozen=True)
class Sorted:
    """The values that are not missing, ascending, in one or more runs. Times are counts of `unit`."""

    count: int
    low: Any  # the least and greatest finite values, or None
    high: Any
    whole: bool  # are all finite values whole numbers?
    runs: Iterable[NDArray[Any]]
    unit: str | None = None
    zone: str | None = None


@dataclass(frozen=True)
class Counted:
    count: int
    cardinality: int
    values: list[Any]  # the commonest first, and among equals the first to appear
    counts: list[int]


def is_sortable(simpletype: str) -> bool:
    return simpletype in MEASURES or simpletype == "datetime"


def tally(column: Column) -> Sorted | Counted:
    return _sort(column.values) if is_sortable(column.simpletype) else _count(column.values)


def clock_of(arrow_type: pa.DataType) -> tuple[str | None, str | None]:
    """The unit and the time zone of a type that has them."""
    unit = "D" if pa.types.is_date32(arrow_type) else getattr(arrow_type, "unit", None)
    return unit, getattr(arrow_type, "tz", None)


def _sort(values: Any) -> Sorted:
    unit = zone = None
    if not isinstance(values, np.ndarray):
        unit, zone = clock_of(values.type)
        if unit:
            values = values.cast(pa.int32() if unit == "D" else pa.int64())
        values = (values.drop_null() if values.null_count else values).to_numpy(zero_copy_only=False)
    is_float = values.dtype.kind == "f"
    run = values.astype(np.float64 if is_float else np.uint64 if values.dtype == np.uint64 else np.int64)
    run.sort()
    finite = run
    if is_float and len(run) and not -np.inf < run[0] <= run[-1] < np.inf:
        start, stop = run.searchsorted(-np.inf, "right"), run.searchsorted(np.inf)
        run, finite = run[: run.searchsorted(np.nan)], run[start:stop]
    if not len(finite):
        return Sorted(len(run), None, None, not is_float, [run], unit, zone)
    whole = not is_float or (_all_whole(finite[:: len(finite) // BAR_FOR_EACH + 1]) and _all_whole(finite))
    return Sorted(len(run), finite[0].item(), finite[-1].item(), whole, [run], unit, zone)


def _all_whole(values: NDArray[Any]) -> bool:
    return bool((np.rint(values) == values).all())


def _count(values: Any) -> Counted:
    counted = pc.value_counts(values)
    labels, counts = counted.field(0), counted.field(1).to_numpy()
    if pa.types.is_dictionary(labels.type):
        labels = labels.dictionary_decode()
    if labels.null_count:
        present = labels.is_valid()
        labels, counts = labels.filter(present), counts[present.to_numpy(zero_copy_only=False)]
    order = np.argsort(-counts, kind="stable")[:COMMONEST_KEPT]
    commonest = labels.take(order).to_pylist()
    plain = [value if isinstance(value, str | int) else str(value) for value in commonest]
    return Counted(int(counts.sum()), len(counts), plain, counts[order].tolist())
