"""After totals are skipped: do some of the other rows have the label that marked them, such as `All`?"""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.spellings import MISSING_MARKS
from oryxnb.tables.sums import Flags

_FEWEST = 3  # totals; fewer may share the name of their group
_NEARLY_ALL, _MOST = 0.9, 2 / 3


def marked_like(totals: list[int], labels: pa.Table) -> tuple[str, Flags] | None:
    """A label that nearly all totals have and many other rows lack, and the other rows that have it."""
    if len(totals) < _FEWEST:
        return None
    columns = [column.take(totals).to_pylist() for column in labels.columns]
    times = Counter(
        cell for row in zip(*columns, strict=True) for cell in dict.fromkeys(row) if _is_label(cell)
    )
    for label, count in times.most_common():
        if count < _NEARLY_ALL * len(totals):
            break
        marked = np.zeros(len(labels), bool)
        for column, of_totals in zip(labels.columns, columns, strict=True):
            if label in of_totals:
                marked |= np.asarray(pc.equal(column, label))
        marked[totals] = False
        if 0 < marked.sum() <= _MOST * (len(labels) - len(totals)):
            return label, marked
    return None


def _is_label(cell: str) -> bool:
    return bool(cell.strip()) and cell.strip() not in MISSING_MARKS
