"""A column reduced to what its figures need: sorted values, or counted ones."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oryxnb.datasets.columns import Column
from oryxnb.datasets.schema import is_text
from oryxnb.datasets.summaries.bins import BAR_FOR_EACH
from oryxnb.datasets.summary import MEASURES

COMMONEST_KEPT = 1_000
_WORTH_NARROWING = 10_000  # values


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


class Tally(NamedTuple):
    dtype: str
    simpletype: str
    values: Sorted | Counted


def is_sortable(simpletype: str) -> bool:
    return simpletype in MEASURES or simpletype == "datetime"


def tally(column: Column) -> Tally:
    reduce = _sort if is_sortable(column.simpletype) else _count
    return Tally(column.dtype, column.simpletype, reduce(column.values))


def clock_of(arrow_type: pa.DataType) -> tuple[str | None, str | None]:
    """The unit and the time zone of a type that has them."""
    unit = "D" if pa.types.is_date32(arrow_type) else getattr(arrow_type, "unit", None)
    return unit, getattr(arrow_type, "tz", None)


def _sort(values: Any) -> Sorted:
    unit = zone = None
    if isinstance(values, np.ndarray):
        run = _ascending(values)
    elif pa.types.is_dictionary(values.type):
        unit, zone = clock_of(values.type.value_type)
        run = _ascending_from_compact(values.chunks)
    else:
        unit, zone = clock_of(values.type)
        run = _ascending(_numbers(values))
    is_float = run.dtype.kind == "f"
    finite = run
    if is_float and len(run) and not -np.inf < run[0] <= run[-1] < np.inf:
        start, stop = run.searchsorted(-np.inf, "right"), run.searchsorted(np.inf)
        run, finite = run[: run.searchsorted(np.nan)], run[start:stop]
    if not len(finite):
        return Sorted(len(run), None, None, not is_float, [run], unit, zone)
    whole = not is_float or (_all_whole(finite[:: len(finite) // BAR_FOR_EACH + 1]) and _all_whole(finite))
    return Sorted(len(run), finite[0].item(), finite[-1].item(), whole, [run], unit, zone)


def _numbers(values: Any) -> NDArray[Any]:
    """Those that are not null."""
    if unit := clock_of(values.type)[0]:
        values = values.cast(pa.int32() if unit == "D" else pa.int64())
    return np.asarray((values.drop_null() if values.null_count else values).to_numpy(zero_copy_only=False))


def _ascending(values: NDArray[Any]) -> NDArray[Any]:
    run = values.astype(np.float64 if values.dtype.kind == "f" else _integer_type(values))
    run.sort()
    return run


def _ascending_from_compact(chunks: list[pa.DictionaryArray]) -> NDArray[Any]:
    entries = pa.concat_arrays([chunk.dictionary for chunk in chunks])
    uses = [np.bincount(_numbers(chunk.indices), minlength=len(chunk.dictionary)) for chunk in chunks]
    numbers, counts = (
        _numbers(entries),
        np.concatenate(uses)[entries.is_valid().to_numpy(zero_copy_only=False)],
    )
    order = numbers.argsort()
    return numbers[order].astype(np.float64 if numbers.dtype.kind == "f" else np.int64).repeat(counts[order])


def _integer_type(values: NDArray[Any]) -> type[np.integer[Any]]:
    """Narrow ones sort twice as fast. There must be room for the bars' edges too."""
    if len(values) > _WORTH_NARROWING and max(-values.min().item(), values.max().item()) < 2**30:
        return np.int32
    return np.uint64 if values.dtype == np.uint64 else np.int64


def _all_whole(values: NDArray[Any]) -> bool:
    return bool((np.rint(values) == values).all())


def _count(values: Any) -> Counted:
    counted = pc.value_counts(values)
    labels, counts = counted.field(0), counted.field(1).to_numpy()
    if pa.types.is_dictionary(labels.type) and labels.dictionary.null_count:
        labels = labels.dictionary_decode()
    if labels.null_count:
        present = labels.is_valid()
        labels, counts = labels.filter(present), counts[present.to_numpy(zero_copy_only=False)]
    order = _commonest(counts)
    labels = labels.take(order)
    labels = labels.dictionary_decode() if pa.types.is_dictionary(labels.type) else labels
    commonest = labels.to_pylist()
    if not is_text(labels.type):
        commonest = [value if isinstance(value, int) else str(value) for value in commonest]
    return Counted(int(counts.sum()), len(counts), commonest, counts[order].tolist())


def _commonest(counts: NDArray[np.int64]) -> NDArray[np.intp]:
    """The places of the largest counts, and among equals the first."""
    least = np.sort(counts)[-COMMONEST_KEPT] if len(counts) > COMMONEST_KEPT else 0
    above = np.flatnonzero(counts > least)
    level = np.flatnonzero(counts == least)[: COMMONEST_KEPT - len(above)]
    return np.concatenate([above[np.argsort(-counts[above], kind="stable")], level])
