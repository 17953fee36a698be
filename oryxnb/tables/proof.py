"""The one test that rows must pass to be dropped unasked, whichever search found them."""

from __future__ import annotations

import numpy as np

from oryxnb.tables.sums import (
    EDGE,
    FAINT,
    REACH,
    STRONG,
    WEAK,
    Flags,
    Numbers,
    Rows,
    last_digit,
    mostly,
    rounds_to,
    statistics_of,
    steps_of,
)
from oryxnb.tables.total_search import BY_CHANCE

_ENOUGH = 5  # digits, from all the totals together
_CHECKED = 50  # totals at each end
_ROUNDED = 2e-3


def unproven(rows: Rows, totals: list[int], is_plain: Flags) -> list[int]:
    """Those of `totals` that may be data. `is_plain` says which have a name such as Total, and no more.

    Such a row need only be a sum. Any other needs no number against it, and more digits than chance gives.
    """
    data = _Data(rows.numbers, totals)
    against, weak, evidence = [], [], 0.0
    for at in sorted({*range(len(totals))[:_CHECKED], *range(len(totals))[-_CHECKED:]}):
        row = totals[at]
        claimed, is_statistic = rows.numbers[row], rows.hints[row] >= WEAK
        is_sum, fits, digits = data.as_sum(claimed, at)
        if is_plain[at] and is_sum:
            evidence += STRONG
            continue
        if not (is_sum and fits) or is_statistic:
            is_one, own = data.as_statistic(claimed, at)
            if is_one:
                fits, digits = True, own + WEAK * is_statistic
        if not fits:
            against.append(row)
        elif not (is_plain[at] and is_statistic):
            weak.append(row)
        evidence += (digits + FAINT * (rows.named[row] and not is_statistic)) * fits
    return sorted(against + weak) if evidence < _ENOUGH else against


def by_chance(rows: Rows, totals: list[int], doubtful: list[int]) -> list[int]:
    """One or two ordinary rows amid the data that have too few digits, or that such a total needs."""
    every, numbers, size = sorted({*totals, *doubtful}), rows.numbers, len(rows.named)
    is_plain, found = ~rows.named & (rows.hints <= 0), set()
    if 0 < len(few := [row for row in doubtful if is_plain[row]]) <= BY_CHANCE and 0 not in doubtful:
        data, amid = _Data(numbers, every), (row for row in few if EDGE < row < size - 1 - EDGE)
        found = {at for at in amid if data.as_sum(numbers[at], every.index(at))[2] < WEAK + np.log10(size)}
    for above, row, below in zip([-1, *every], every, [*every[1:], size], strict=False):
        if is_plain[row]:
            ends = numbers[[end for end in (above, below) if 0 <= end < size and not rows.named[end]]]
            fits = abs(ends - np.nansum(numbers[above + 1 : below], axis=0)) < 1e-9 * abs(ends)
            if mostly(fits & (abs(numbers[row]) > 0), ends).any():
                found.add(row)
    return sorted(found) if len(found) <= BY_CHANCE else []


class _Data:
    """The rows that are no totals. A total stands for a run of them, which starts or ends beside it."""

    def __init__(self, numbers: Numbers, totals: list[int]) -> None:
        self.numbers = np.delete(numbers, totals, axis=0)
        self.places = np.array(totals) - np.arange(len(totals))
        self.sums, self.counts = (
            np.concatenate([np.zeros((1, numbers.shape[1])), np.nancumsum(each, axis=0)])
            for each in (self.numbers, ~np.isnan(self.numbers))
        )

    def _runs(self, at: int) -> tuple[list[slice], Numbers, Numbers]:
        """With their sums and their counts."""
        place, size = self.places[at], len(self.numbers)
        near = np.arange(max(0, place - REACH), min(size, place + REACH))
        ends = np.setdiff1d(np.r_[0, size, self.places, near], [place])
        starts, stops = np.append(np.minimum(ends, place), 0), np.append(np.maximum(ends, place), size)
        # The longest first, so that rows of zeros or gaps don't cut a run short.
        order = np.argsort(starts - stops, kind="stable")
        starts, stops = starts[order], stops[order]
        runs = list(map(slice, starts.tolist(), stops.tolist()))
        return runs, self.sums[stops] - self.sums[starts], self.counts[stops] - self.counts[starts]

    def as_sum(self, claimed: Numbers, at: int) -> tuple[bool, bool, float]:
        """Is some number a sum? Do all fit? How many digits agree?"""
        runs, sums, _ = self._runs(at)
        misses = abs(sums - claimed)
        agree = (claimed != 0) & (misses <= _ROUNDED * abs(claimed))
        best = int(np.lexsort((np.where(agree, misses, 0).sum(axis=1), -agree.sum(axis=1)))[0])
        if not (columns := agree[best]).any():
            return False, False, 0
        terms, miss = self.numbers[runs[best]], misses[best]
        step, count = steps_of(terms), (abs(terms) > 0).sum(axis=0)
        # A rate or a year is no sum, but lies among its rows. Rounded rows may miss their total a little.
        is_among = (np.fmin.reduce(terms) <= claimed) & (claimed <= np.fmax.reduce(terms))
        is_rounded = miss <= last_digit(claimed) * np.sqrt(count)
        fits = columns | is_among | is_rounded | (count == 0) | np.isnan(claimed)
        # Columns in proportion, as counts and their prices are, say the same thing twice.
        in_steps = (abs(claimed) / (step + 2 * miss))[columns & (count > 1)]
        digits = np.log10(np.unique(in_steps.round()).clip(1)).sum()
        outgrows = abs(claimed) >= 2 * np.fmax.reduce(abs(self.numbers))
        return True, bool(fits.all()), float(digits + min(WEAK, count[columns & outgrows].max(initial=2) - 2))

    def as_statistic(self, claimed: Numbers, at: int) -> tuple[bool, float]:
        """Are all its numbers means of one run, or one statistic of all rows? How many digits agree?"""
        _, sums, counts = self._runs(at)
        known = ~np.isnan(claimed)
        if not len(self.numbers):
            return False, 0
        means = sums / np.maximum(1, counts)
        is_mean = rounds_to(claimed, means)[:, known].all(axis=1).any()
        if not is_mean and not rounds_to(claimed, statistics_of(self.numbers))[:, known].all(axis=1).any():
            return False, 0
        # Rates of one year after another move together, so only the most telling column counts.
        step = steps_of(np.vstack([self.numbers, claimed]))
        spread = np.fmin.reduce(abs(self.numbers - claimed)) / step
        finer = np.log10(steps_of(self.numbers) / step)
        # Decimals that no row of data has are evidence of their own.
        digits = np.log10(np.fmax(1, spread)) + (finer + FAINT) * (finer > 0.99) * (last_digit(claimed) < 1)
        return True, float(digits[known].max(initial=0))
