"""Finds the rows of numbers that are sums, means or other statistics of the rows above them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]

# Evidence is counted in digits that agree, since each is about ten times less likely to be chance.
FAINT, WEAK, STRONG = 2, 3, 6
_ROUNDED, _ROUNDED_IF_NAMED = 1e-4, 2e-3  # how far rounding may have moved a sum
EDGE = 3  # a last total may have so many rows under it
_STATISTICS = 8  # rows of them under a table, at most
REACH = 300  # rows or totals back, for the start of a sum
_PATIENCE = 50  # rows named as totals that are none, before the name is taken for an ordinary value


@dataclass(frozen=True)
class Rows:
    numbers: Numbers  # NaN where a cell holds none
    named: Flags  # does a cell say Total, Average or the like?
    hints: NDArray[np.int8]  # digits' worth of other evidence, for or against

    def take(self, places: NDArray[np.int64]) -> Rows:
        return Rows(self.numbers[places], self.named[places], self.hints[places])


def find_sums(rows: Rows, least: float) -> dict[int, float]:
    """The evidence for each row that adds up. One with no name needs `least`. A sum is not added again."""
    return _Search(rows, least).run()


def sums_at_top(rows: Rows) -> list[int]:
    """The first row, if only some under it add up to it. Those too, if the next ones add up to it again."""
    claimed, ends = rows.numbers[0], [0]
    for _ in range(2):
        agree = _agree(
            claimed, np.nancumsum(rows.numbers[ends[-1] + 1 : None if ends[-1] else REACH], axis=0), 1e-9
        )
        for at in np.flatnonzero(mostly(agree, claimed))[:1].tolist():
            digits = digits_in(claimed[agree[at]])
            if at and digits + rows.hints[0] > STRONG + FAINT:
                ends.append(ends[-1] + at + 1)
    return list(range(ends[1] + 1)) if len(ends) > 2 else [0] * (len(ends) > 1)


def sum_of_the_rest(numbers: Numbers) -> list[int]:
    """The last row that all the others add up to, however few its digits."""
    agree = _agree(numbers, np.nansum(numbers, axis=0) - numbers, _ROUNDED_IF_NAMED)
    agree &= (abs(numbers) > 0).sum(axis=0) > 2  # to equal one other row is no sum
    return list(np.flatnonzero(mostly(agree, numbers))[-1:].tolist())


def last_statistics(rows: Rows, totals: list[int]) -> tuple[list[int], float]:
    """The last rows that are each another statistic of the data above them all, and the evidence for it."""
    size, best = len(rows.named), (list[int](), 0.0)
    for start in range(max(3, size - _STATISTICS), size):
        above = [row for row in totals if row < start]
        is_marked = rows.named[start] or rows.hints[start] > 0
        if start - len(above) < 3 or (start > 10 * REACH and not is_marked):  # too little, or slow to sort
            continue
        data = np.delete(rows.numbers[:start], above, axis=0)
        unused, evidence = statistics_of(data), 0.0
        for row in range(start, size):
            claimed = rows.numbers[row]
            agree = rounds_to(claimed, unused)
            at = agree.sum(axis=1).argmax()
            alike = (data == claimed)[:, agree[at]].sum(axis=0)  # a common value says little
            is_most = agree[at].sum() * 2 > (~np.isnan(claimed)).sum()
            if not is_most or (alike == len(data)).all() or rows.hints[row] < 0:
                break
            # Just above a total, a row of zeros equals the minimum, but only a name can make it that.
            is_unnamed = not rows.named[row] and rows.hints[row] < WEAK
            if row == start and is_unnamed and alike.all() and max(totals, default=0) > row:
                break
            evidence += np.log10((1 + len(data)) / (1 + alike)).sum() + max(
                rows.hints[row], WEAK * rows.named[row]
            )
            unused[at] = np.nan
        else:
            best = max(best, (list(range(start, size)), evidence), key=lambda found: found[1])
    return best


def statistics_of(data: Numbers) -> Numbers:
    """A row for each: count, sum, mean, least, greatest, median, and the spreads of a sample or a whole."""
    count, total = (~np.isnan(data)).sum(axis=0), np.nansum(data, axis=0)
    places = np.array([0 * count, count - 1, (count - 1) // 2, count // 2])
    least, greatest, *middle = np.take_along_axis(np.sort(data, axis=0), places, axis=0)
    with np.errstate(all="ignore"):
        variances = np.nansum((data - total / count) ** 2, axis=0) / [count - 1, count]
        return np.array(
            [count, total, total / count, least, greatest, sum(middle) / 2, *variances, *variances**0.5]
        )


def last_digit(claimed: Numbers) -> Numbers:
    return np.array([10.0 ** -len(f"{value:.6f}".rstrip("0").partition(".")[2]) for value in claimed])


def rounds_to(claimed: Numbers, exact: Numbers) -> Flags:
    return np.asarray(abs(exact - claimed) <= np.minimum(last_digit(claimed) / 1.99, abs(claimed) / 50))


class _Search:
    def __init__(self, rows: Rows, least: float) -> None:
        self.rows, self.least = rows, least
        self.size, width = rows.numbers.shape
        self.above = np.zeros((self.size + 1, width))  # for each row, the sums of the data above it
        self.is_data = np.ones(self.size, bool)
        self.starts = [0]  # where a sum may start: at the top, or after another
        self.found: dict[int, float] = {}

    def run(self) -> dict[int, float]:
        at, step, failures = 0, 64, 0
        while at < self.size and failures < _PATIENCE + len(self.found):
            stop = min(self.size, at + step)
            window = self.rows.numbers[at:stop]
            self.above[at + 1 : stop + 1] = self.above[at] + np.nancumsum(window, axis=0)
            suspects = self.rows.named[at:stop].copy()
            suspects[0] |= at - 1 in self.found
            suspects[max(0, self.size - 1 - EDGE - at) :] = True
            for start in {0, self.starts[-1]} if self.least < np.inf else ():
                sums = self.above[at:stop] - self.above[start]
                suspects |= mostly(_agree(window, sums, _ROUNDED), window)
            step *= 2
            for row in (at + np.flatnonzero(suspects)).tolist():
                if evidence := self._evidence(row):
                    self.found[row], self.is_data[row], self.above[row + 1] = evidence, False, self.above[row]
                    self.starts.append(row + 1)
                    stop, step = row + 1, 64
                    break
                failures += self.rows.named[row]
                if failures >= _PATIENCE + len(self.found):
                    break
            at = stop
        return self.found

    def _evidence(self, row: int) -> float:
        claimed, is_named = self.rows.numbers[row], self.rows.named[row]
        usual = [*self.starts[:-REACH:-1], 0]
        # A row with a name may also be the sum of just some rows, back to the last one with a name.
        near = takewhile(lambda start: not self.rows.named[start], range(row - 1, max(0, row - REACH), -1))
        starts = np.array([*usual, *near] if is_named else usual)
        sums = self.above[row] - self.above[starts]
        agree = _agree(claimed, sums, _ROUNDED_IF_NAMED if is_named else _ROUNDED)
        best = int(agree.sum(axis=1).argmax())
        if agree[best].any():
            columns, is_most = agree[best], mostly(agree[best], claimed)
            terms = self._terms(max(starts[best], row - 10 * REACH), row)[:, columns]
            said, counts = claimed[columns], (np.nan_to_num(terms) != 0).sum(axis=0)
            digits = np.array(list(map(_digits, said, sums[best, columns])))
            if not is_named:
                evidence = self._without_name(row, terms, columns, digits) if is_most else 0
                if evidence >= self.least:
                    return evidence
            elif counts.max() < 2:  # the total of one row is a copy of it
                both = (abs(claimed) > 0) & (abs(sums[best]) > 0)  # not only a year or an id that they share
                is_copy = is_most and np.allclose(claimed[both], sums[best, both], rtol=1e-9, atol=0)
                is_of_data = not (self.rows.named[row - 1] and self.is_data[row - 1])
                is_whole = columns.sum() == (abs(claimed) > 0).sum() and digits.sum() >= STRONG
                if is_copy and is_of_data and (best < len(usual) or is_whole):
                    return WEAK
            elif best < len(usual):
                if is_most or digits.max() >= WEAK:
                    return STRONG
            elif is_most and digits.sum() >= FAINT:
                return STRONG
        is_at_end = row >= self.size - 1 - EDGE
        if not (is_named or is_at_end) or (mean := self._as_mean(row)) is None:
            return 0
        is_expected = is_named or (row - 1 in self.found and row > self.size - 4)
        # To equal a constant is no evidence. Amid the data, it may be just the year.
        is_filled = is_at_end or np.isnan(claimed).mean() < 0.5
        if is_expected and (mean or (self.rows.hints[row] >= WEAK and is_filled)):
            return STRONG
        mean += self.rows.hints[row]
        return mean if mean >= max(WEAK + 1, self.least) else 0

    def _without_name(self, row: int, terms: Numbers, columns: Flags, digits: NDArray[np.int64]) -> float:
        """`terms` and `digits` are of the `columns` in which the row adds up."""
        claimed, counts = self.rows.numbers[row], (np.nan_to_num(terms) != 0).sum(axis=0)
        if counts.max() < 2 or doubles(terms, claimed[columns]):
            return 0
        is_off = abs(np.nansum(terms, axis=0) - claimed[columns]) > precision_of(terms) * counts
        if is_off.all() and len(is_off) == 1 and row < self.size - 1:  # by more than rounding explains
            return 0
        # At one price, 19.99 + 39.98 = 59.97 says no more than 1 + 2 = 3 beside it.
        pairs = zip(_in_steps(terms)[counts > 1], digits[counts > 1], strict=True)
        distinct = {steps: min(count, len(str(steps)) + 1) for steps, count in pairs}
        # Terms that cancel out stay near any ordinary value, where a long sum soon outgrows them all.
        cancel = np.nansum(abs(terms), axis=0) > 2 * abs(claimed[columns])
        length = -WEAK if cancel[counts > 1].all() else min(WEAK, counts.max() - 2)
        # Amid the data, each number that is no sum tells against it.
        against = FAINT * (abs(claimed[~columns]) > 0).sum() * (row < self.size - 1)
        return float(sum(distinct.values()) + len(distinct) - 1 + length - against + self.rows.hints[row])

    def _as_mean(self, row: int) -> float | None:
        """The evidence that the row is the mean of those above it, or None if it is not."""
        claimed = self.rows.numbers[row]
        for start in {0, *self.starts[-2:]} if row < 10 * REACH or row > self.size - 4 else self.starts[-2:]:
            terms = self._terms(start, row)
            counts = (~np.isnan(terms)).sum(axis=0)
            means = (self.above[row] - self.above[start]) / np.maximum(1, counts)
            agree = (counts > 1) & rounds_to(claimed, means)
            # A year or an id that all these rows share does not outvote the numbers that vary.
            varies = (abs(terms - claimed) > 0).any(axis=0)
            is_all = agree[abs(claimed) > 0].all()
            is_most = mostly(agree := agree & (claimed != 0), claimed) and (is_all or self.rows.named[row])
            if is_most and agree[varies].any() == varies.any():
                # A column's usual spread says how many other values a row of data could have had.
                terms, step = terms[:, agree], last_digit(claimed)[agree]
                spread = np.nanmedian(abs(terms - claimed[agree]), axis=0)
                digits = np.log10(np.maximum(1, 2 * spread / step))
                is_finer = ~(abs(terms / (10 * step) - (terms / (10 * step)).round()) > 1e-6).any(axis=0)
                return float(digits.sum() + FAINT * (is_finer & (step < 1)).any())
        return None

    def _terms(self, start: int, stop: int) -> Numbers:
        return self.rows.numbers[start:stop][self.is_data[start:stop]]


def _agree(claimed: Numbers, sums: Numbers, rounding: float) -> Flags:
    return np.asarray((claimed != 0) & (abs(claimed - sums) <= rounding * abs(claimed)))


def mostly(agree: Flags, claimed: Numbers) -> Flags:
    """Of the row's numbers, at least half: the others may be rates, years or numbering."""
    return np.asarray(agree.sum(axis=-1) * 2 >= np.maximum(1, (abs(claimed) > 0).sum(axis=-1)))


def _in_steps(terms: Numbers) -> NDArray[np.int64]:
    """Each column's sum, as a multiple of the largest amount that divides all its terms."""
    whole = _whole(terms)
    return np.asarray(abs(whole.sum(axis=0)) // np.maximum(1, np.gcd.reduce(whole)))


def steps_of(numbers: Numbers, units: Numbers | float = 1e4) -> Numbers:
    """What each column seems to be rounded to. Further decimals are no evidence: 1/7 + 2/7 has them all."""
    return np.asarray(np.maximum(1, np.gcd.reduce(_whole(numbers, units))) / units)


def precision_of(numbers: Numbers) -> Numbers:
    """How far rounding may have moved each column's numbers, judged by their first ten digits."""
    largest = np.fmax.reduce(abs(numbers), initial=0.01).clip(max=1e6)
    return steps_of(numbers, 10 ** (10 - np.ceil(np.log10(largest))))


def _whole(numbers: Numbers, units: Numbers | float = 1e4) -> NDArray[np.int64]:
    return np.asarray((np.nan_to_num(numbers).clip(-1e11, 1e11) * units).round(), np.int64)


def doubles(terms: Numbers, claimed: Numbers) -> bool:
    """In 1, 2, 4, 8 and so on, every number is about the sum of those before it."""
    return bool(np.isclose(terms[-2:], [claimed / 4, claimed / 2], rtol=0.01).all())


def digits_in(numbers: Numbers) -> int:
    return sum(_digits(number, number) for number in set(numbers[abs(numbers) > 0]))


def _digits(claimed: float, exact: float) -> int:
    written = len(f"{abs(claimed):.5e}".partition("e")[0].replace(".", "").rstrip("0"))
    return written if abs(claimed - exact) <= 1e-9 * abs(claimed) else min(written, 3)
