"""Rows that are totals because of the totals beside them, though no rows of their own add up to them.

They count only if the rest then adds up to the grand total, and did not before.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oryxnb.tables.sums import STRONG, Flags, Numbers, Rows, digits_in, mostly
from oryxnb.tables.total_search import search_totals

_ROUNDED = 1e-4


def with_copies(totals: list[int], rows: Rows) -> list[int]:
    """The total of one part is a copy of it."""
    numbers = np.nan_to_num(rows.numbers)
    pairs = np.flatnonzero((numbers[1:] == numbers[:-1]).all(axis=1) & numbers[1:].any(axis=1))
    if not len(pairs) or _leave_the_whole(totals, numbers):
        return totals
    is_above = 2 * _grand(numbers) < len(numbers)  # totals lie on the same side as the grand one
    settled = [row for parts in _parts_of(totals, numbers, 1 if is_above else -1).values() for row in parts]
    copies = np.setdiff1d(pairs + (not is_above), settled)
    rest = np.delete(np.arange(len(numbers)), copies)
    found = sorted({*totals, *copies.tolist(), *rest[_likely_totals(rows.take(rest))].tolist()})
    return found if _leave_the_whole(found, numbers) else totals


def parts_of_higher(totals: list[int], rows: Rows) -> list[int]:
    """A state's men and women add up to it. If its towns do too, they hold the same people again."""
    numbers = np.nan_to_num(rows.numbers)
    for step in () if _leave_the_whole(totals, numbers) else (1, -1):
        if len(parts := _parts_of(totals, numbers, step)) > 3:
            own = rows.take(places := np.array(list(parts)))
            own = replace(own, named=own.named & False, hints=own.hints * 0)
            higher = places[with_copies(_likely_totals(own), own)].tolist()
            found = sorted(row for total in higher for row in parts[total])
            if _leave_the_whole([*totals, *found], numbers):
                return found
    return []


def _grand(numbers: Numbers) -> int:
    return int(np.argmax((abs(numbers) == abs(numbers).max(axis=0)).sum(axis=1)))


def _leave_the_whole(skipped: list[int], numbers: Numbers) -> bool:
    grand, rest = _grand(numbers), np.delete(numbers, skipped, axis=0).sum(axis=0)
    return grand in skipped and digits_in(numbers[grand]) >= STRONG and bool(_agree(rest, numbers[grand]))


def _parts_of(totals: list[int], numbers: Numbers, step: int) -> dict[int, range]:
    """The rows under each total (or above it, with a `step` of -1) that add up to it before the next one."""
    ends, found = [*totals[1:], len(numbers)] if step > 0 else [-1, *totals[:-1]], {}
    for total, end in zip(totals, ends, strict=False):
        beside = range(total + step, end, step)
        if (fits := _agree(np.cumsum(numbers[beside], axis=0), numbers[total])).any():
            found[total] = beside[: fits.argmax() + 1]
    return found


def _agree(sums: Numbers, claimed: Numbers) -> Flags:
    return mostly((claimed != 0) & (abs(sums - claimed) <= _ROUNDED * abs(claimed)), claimed)


def _likely_totals(rows: Rows) -> list[int]:
    found = search_totals(rows)
    return sorted([*found.totals, *(at for at, evidence in found.doubtful.items() if evidence >= STRONG)])
