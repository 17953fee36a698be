"""Finds rows whose numbers are no data: labels such as 1, 2, 3, counts of rows, and figures for the whole."""

from __future__ import annotations

import numpy as np

from oryxnb.tables.sums import Flags, Numbers

_ENOUGH = 5  # rows, to say what is usual


def odd_numbers(numbers: Numbers, labels: Numbers, size: int) -> Flags:
    """`numbers` are from both ends of a table of `size` rows. `labels` are NaN unless they are numbers."""
    odd = np.zeros(len(numbers), bool)
    if not numbers.size:
        return odd
    if (is_year := _are_years(labels)).sum() > 1:  # another table's header has years in the same steps
        years = numbers[:, is_year]
        odd = _are_years(years).all(axis=1) & (np.diff(years) == np.diff(labels[is_year])).all(axis=1)
    if len(numbers) > _ENOUGH:
        first, last, above, below = numbers[0], numbers[-1], numbers[:-1], numbers[1:]
        odd[0] |= _are_labels(first, below)
        odd[-1] |= _counts_rows(last, above, size)
    return odd


def _are_years(numbers: Numbers) -> Flags:
    return np.isin(numbers, np.arange(1900, 2100))


def _are_labels(row: Numbers, rest: Numbers) -> bool:
    """Years or the columns' own numbers, over columns of other things."""
    row, rest = abs(row[~np.isnan(row)]), abs(rest[:, ~np.isnan(row)])
    if len(row) < 2:
        return False
    if _are_years(row).all():
        return bool(_are_years(rest).mean() < 0.2 and np.ptp(row) <= 10 * len(row))
    is_count = row[0] in (1, 2, 3) and (np.diff(row) == 1).all()
    return bool(is_count and (len(row) > 4 or (rest > 10 * row).mean() > 0.5))


def is_like_a_total(row: Numbers, rest: Numbers) -> bool:
    """It is more than the sum in most columns."""
    terms = np.count_nonzero(np.nan_to_num(rest), axis=0)
    sums = np.nansum(abs(rest), axis=0)
    is_known = (terms >= _ENOUGH) & ~np.isnan(row)
    return bool((abs(row) > sums)[is_known].sum() * 2 > is_known.sum())


def _counts_rows(row: Numbers, rest: Numbers, size: int) -> bool:
    """As the last line of an export does, in a column that otherwise comes nowhere near."""
    is_count = (row >= size - 1) & (row <= size + 1) & (row == row.round())
    is_near = (rest > row / 2) & (rest < row * 2)
    return bool((is_count & ~is_near.any(axis=0)).any())
