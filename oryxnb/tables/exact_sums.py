"""Finds rows that are exactly the sum of the rows next to them, whatever the rest of the table does.

A player's season above the rows for each of his teams is one. It needs no name and no grand total, and most
of its numbers may be rates, so all columns of numbers are looked at.
"""

from __future__ import annotations

import numpy as np

from oryxnb.tables.body import Places
from oryxnb.tables.columns import Columns
from oryxnb.tables.sums import STRONG, WEAK, Numbers
from oryxnb.tables.wholes import in_units, ways

_FIRST_ROWS, _FIRST_CELLS = 1_000, 50_000  # a long table is searched only if these have such a row
_NEARLY_ALL = 0.8


def exact_sums(columns: Columns, skipped: list[int], least: float) -> list[int]:
    """Among the rows that are kept. `least` is in digits, beyond those that so many rows give by chance."""
    kept, found = np.delete(np.arange(columns.size), skipped), list[int]()
    first = kept[: max(_FIRST_ROWS, _FIRST_CELLS // max(1, len(columns.numbers)))]
    if len(first) < len(kept) and not len(_either_way(columns, first, least)):
        return []
    while len(level := _either_way(columns, kept, least)):
        found += level.tolist()
        kept = np.setdiff1d(kept, level)
    return sorted(found)


def copies(columns: Columns, skipped: list[int]) -> list[int]:
    """Rows whose long numbers come again in the next row and nowhere else, as in the total of one part."""
    kept = np.delete(np.arange(columns.size), skipped)[:_FIRST_CELLS]
    digits, differing = np.zeros((2, max(0, len(kept) - 1)))
    for column in columns.numbers.values():
        own = in_units(column[kept])
        is_same = own[1:] == own[:-1]
        runs = np.sort(own[np.r_[True, ~is_same][: len(own)]])
        rows = np.flatnonzero(is_same & (own[1:] != 0))
        rows = rows[np.searchsorted(runs, own[rows], "right") - np.searchsorted(runs, own[rows]) == 1]
        digits[rows] += np.log10(abs(own[rows]) / max(1, np.gcd.reduce(own)))
        differing += ~is_same
    # One column may differ: it may number the accounts.
    return list(kept[:-1][(digits >= WEAK + 1) & (differing <= (len(columns.numbers) > 2))].tolist())


def _either_way(columns: Columns, rows: Places, least: float) -> Places:
    if len(rows) < 4 or not columns.numbers:
        return rows[:0]
    numbers = np.array([in_units(column[rows]) for column in columns.numbers.values()])
    labels = np.array([columns.codes[at][rows] for at in columns.words], np.int64).reshape(-1, len(rows))
    least += np.log10(len(rows))
    found = (rows[::way][_above_parts(numbers[:, ::way], labels[:, ::way], least)] for way in (1, -1))
    return max(found, key=len)


def _above_parts(numbers: Places, labels: Places, least: float) -> Places:
    """`numbers` and `labels` have a row for each of the table's columns."""
    sums, counts = np.cumsum(numbers, axis=1), np.cumsum(numbers != 0, axis=1)
    size = numbers.shape[1]
    ends, best, found = np.zeros(size, np.int64), np.zeros(size), np.zeros(size, bool)
    gaps = np.array(list(map(_usual_gap, numbers)))
    for own, added, counted, gap in zip(numbers, sums, counts, gaps, strict=True):
        order = np.argsort(added, kind="stable")
        reached = order[np.searchsorted(added[order], added + own).clip(max=size - 1)]
        rows = np.flatnonzero((added[reached] == added + own) & (counted[reached] > counted + 1) & (own != 0))
        terms = counted[reached[rows]] - counted[rows]
        digits = _digits(own[rows], own[rows + 1], own[reached[rows]], terms, gap)
        for codes in labels if digits.sum() > least else ():
            found[_by_label(codes, rows, digits, own, least)] = True
        better = rows[digits > best[rows]]
        ends[better], best[better] = reached[better], digits[digits > best[rows]]
    rows = np.flatnonzero(best)
    claimed, first, last = numbers[:, rows], numbers[:, rows + 1], numbers[:, ends[rows]]
    terms = counts[:, ends[rows]] - counts[:, rows]
    agree = (sums[:, ends[rows]] - sums[:, rows] == claimed) & (terms > 1)
    # A rate lies among its rows, so it was no chance for a sum.
    tried = (agree | (abs(claimed) > np.maximum(abs(first), abs(last)))).sum(axis=0)
    digits = _digits(claimed, first, last, terms, gaps[:, None]) * agree
    for at in np.flatnonzero(digits.sum(axis=0) >= least).tolist():
        # Columns in proportion say the same thing twice.
        evidence = np.unique(digits[:, at]).sum() - ways(int(tried[at]), int(agree[:, at].sum()))
        found[rows[at]] |= evidence >= least
    return np.flatnonzero(found)


def _usual_gap(numbers: Places) -> int:
    """Amounts that come again and again are multiples of a price, however it was rounded."""
    distinct = np.unique(numbers[numbers != 0])
    is_repetitive = 1 < len(distinct) < np.count_nonzero(numbers) / 2
    return int(np.median(np.diff(distinct))) if is_repetitive else 1


def _digits(claimed: Places, first: Places, last: Places, terms: Places, gap: Places) -> Numbers:
    """A growing sum passes any number. The size of its terms says how seldom it meets one exactly."""
    step = np.maximum(gap, np.gcd(claimed, np.gcd(first, last)))
    rest = (abs(claimed) - np.maximum(abs(first), abs(last))) // step
    return np.asarray(np.log10(np.maximum(1, rest / np.maximum(1, terms - 1))))


def _by_label(codes: Places, rows: Places, digits: Numbers, claimed: Places, least: float) -> Places:
    """Those of `rows` with a label such as TOT, if nearly all rows with that label add up."""
    span = int(codes.max()) + 1
    fitting, having = (
        np.bincount(codes[rows], minlength=span),
        np.bincount(codes[claimed != 0], minlength=span),
    )
    distinct = np.unique(claimed[rows], return_index=True)[1]
    evidence = np.bincount(codes[rows[distinct]], digits[distinct] - 0.25, span)
    is_total = (fitting > 2) & (fitting >= _NEARLY_ALL * having) & (evidence >= max(least, STRONG))
    return np.asarray(rows[is_total[codes[rows]]])
