"""A row that a named total needs as one of its parts may equal some other sum by chance."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.sums import REACH, Numbers, Rows, mostly
from oryxnb.tables.total_search import Found, search_totals

_NO_TOTAL = -100  # a hint that no sum outweighs
_ROUNDED = 2e-3


def search_beside_parts(rows: Rows, labels: pa.Table) -> Found:
    """The parts that are labelled as the data is are data. Their hints are changed to say so."""
    while True:
        found = search_totals(rows)
        if len(named := _named_parts(rows, found)):
            rows.named[named], rows.hints[named] = False, _NO_TOTAL
            continue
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


def _named_parts(rows: Rows, found: Found) -> np.ndarray:
    """Rows such as `Total cattle, 1 to 9`, which are no sums, and without which a total would not add up."""
    is_data = np.ones(len(rows.named), bool)
    is_data[found.totals] = False
    is_suspect, needed = rows.named & is_data, np.zeros(len(is_data), bool)
    for order in (slice(None), slice(None, None, -1)) if found.totals and is_suspect.any() else ():
        numbers, suspects = rows.numbers[order], np.flatnonzero(is_suspect[order])
        for above, total in pairwise([-1, *np.flatnonzero(~is_data[order]).tolist()]):
            if len(own := suspects[slice(*np.searchsorted(suspects, [above, total]))]):
                claimed = numbers[total]
                gap = abs(claimed - np.nansum(numbers[above + 1 : total], axis=0))
                fits = (claimed != 0) & (gap <= _ROUNDED * abs(claimed))
                # Where all are named, they are more likely totals across the groups.
                if mostly(fits, claimed) and len(own) < total - above - 1:
                    needed[order][own] |= (fits & (abs(numbers[own]) > 2 * gap)).any(axis=1)
    return np.flatnonzero(needed)


def lost_figures(totals: list[int], numbers: Numbers, columns: dict[int, Numbers]) -> list[tuple[int, int]]:
    """Each row and column where a total has a figure, and the rows that add up to it elsewhere have none."""
    if not totals:
        return []
    size, places = len(numbers), np.array(totals)
    step = 1 if totals[0] == 0 and totals[-1] < size - 1 else -1  # from a total to its parts
    ends = np.r_[places[1:], size] if step == 1 else np.r_[-1, places[:-1]]
    places, ends = places[places + step != ends], ends[places + step != ends]
    lost = []
    for at, column in columns.items():
        is_figure = abs(column) > 0
        is_suspect = is_figure[places] & ~is_figure[places + step]
        for total, end in zip(places[is_suspect].tolist(), ends[is_suspect].tolist(), strict=True):
            run, claimed = np.arange(total + step, end, step), numbers[total]
            gaps = abs(np.nancumsum(numbers[run[:REACH]], axis=0) - claimed)
            fits = ((claimed != 0) & (gaps <= _ROUNDED * abs(claimed))).sum(axis=1)
            # The longest run that fits best, since a part may be blank in the columns that add up.
            if fits.any() and not is_figure[run[: len(fits) - fits[::-1].argmax()]].any():
                lost.append((total, at))
    return lost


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
