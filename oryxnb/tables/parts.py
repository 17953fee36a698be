"""A row that a named total needs as one of its parts may equal some other sum by chance."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.sums import Rows, mostly
from oryxnb.tables.total_search import Found, search_totals

_NO_TOTAL = -100  # a hint that no sum outweighs


def search_beside_parts(rows: Rows, labels: pa.Table) -> Found:
    """The parts that are labelled as the data is are data. Their hints are changed to say so."""
    while True:
        found = search_totals(rows)
        suspects = sorted({*found.totals, *found.doubtful})
        parts = np.array(_needed(rows, suspects), np.int64)
        parts = parts[rows.hints[parts] >= 0]
        if len(parts):
            data = labels.take(np.delete(np.arange(len(rows.named)), suspects))
            for own, usual in zip(labels.columns, data.columns, strict=True):
                parts = parts[np.asarray(pc.is_in(own.take(parts), pc.unique(usual)), bool)]
        if not len(parts):
            return found
        rows.hints[parts] = _NO_TOTAL


def unlike_the_named(rows: Rows, totals: list[int]) -> list[int]:
    """Those of `totals` with no name that a named total needs, or that are the exception amid the data."""
    nameless = [row for row in totals if not rows.named[row] and rows.hints[row] <= 0]
    if len(nameless) >= rows.named[totals].sum():
        return _needed(rows, nameless)
    data = np.delete(np.arange(len(rows.named)), totals)
    data = data[~np.isnan(rows.numbers[data]).all(axis=1)]
    first, last = data.min(initial=len(rows.named)), data.max(initial=0)
    return sorted({*_needed(rows, nameless), *(row for row in nameless if first < row < last)})


def _needed(rows: Rows, suspects: list[int]) -> list[int]:
    """Those between two named rows, where all the rows between them add up to one of the two."""
    named, size = np.flatnonzero(rows.named), len(rows.named)
    nameless = [row for row in suspects if not rows.named[row]]
    if not (nameless and len(named)):
        return []
    runs, groups = list(pairwise([-1, *named.tolist(), size])), np.searchsorted(named, nameless).tolist()

    def adds_up(above: int, below: int) -> bool:
        claimed = rows.numbers[[row for row in (above, below) if 0 <= row < size]]
        sums = np.nansum(rows.numbers[above + 1 : below], axis=0)
        return bool(mostly((claimed != 0) & np.isclose(claimed, sums, 1e-9, 0), claimed).any())

    fitting = {group for group in set(groups) if adds_up(*runs[group])}
    return [row for row, group in zip(nameless, groups, strict=True) if group in fitting]
