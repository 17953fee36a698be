"""Finds totals wherever their rows lie and whatever they are called.

Add up a column of numbers by the labels of another, such as the county. If the largest sum equals the rest,
it is their total. The same is tried within each group of a third column, such as the state or the year.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Places
from oryxnb.tables.columns import CODE_FOR_ALL, Columns
from oryxnb.tables.sums import FAINT, WEAK, Numbers, digits_in, doubles, steps_of

_LEVELS = 3  # such as states, counties and towns, each of which adds up to the country
_CROSSED = 32  # five columns with an `All` each count every row so many times
_EXACT, _ROUNDED, _ROUNDED_IF_SKIPPED = 1e-7, 1e-4, 1e-3
_ROUGH, _NEARLY_ALL = 0.02, 0.8  # a world has places that no row lists, but then in nearly all years
_SAMPLE = 8_000  # rows of whole groups, in which a long table is tried first
_PARTS = 200  # the largest sums, among which two may add up to a third
_GROUPED, _IF_LONG = 8, 4  # columns of numbers that are added up by labels
_PAIRS = np.array(np.triu_indices(50, 1))  # by rank, a total and the larger of its two parts
_UNITS = 1e4  # in a whole number


@dataclass(frozen=True)
class Whole:
    rows: Places
    column: int  # of numbers
    group: int | None = None  # the column within whose values they add up
    label: int | None = None  # the column by whose values the rows were added up
    times: int = 1  # that the other rows add up to them
    is_all: bool = False  # would the rest be free of such totals?
    parts: tuple[int, ...] = ()  # a row of each part, if only two labels add up to it


class Wholes:
    def __init__(self, columns: Columns) -> None:
        self.columns, self.numbers, self.size = columns, columns.numbers, columns.size
        kinds = {at: len(texts) for at, texts in columns.texts.items()}
        sizes = {at: abs(column.values) for at, column in self.numbers.items()}
        largest = {at: top for at, each in sizes.items() if (top := each.max())}
        sums = {at: sizes[at].sum() for at in largest}  # of the distinct values
        # In a long table, a row that all the others add up to has a fair share of their sum.
        self.outsized = [
            at
            for at, top in largest.items()
            if self.size < 2 * _SAMPLE
            or (top * _CROSSED > sums[at] and top * _CROSSED > abs(self.numbers[at].first_rows()).sum())
        ]
        # A total stands far above most numbers, as no year or id does.
        self.by_spread = sorted(largest, key=lambda at: -largest[at] / sums[at] * len(sizes[at]))
        self.groups = [at for at in kinds if 1 < kinds[at] <= self.size / 3]
        self.labels = [at for at in columns.words if 2 < kinds[at] < self.size]
        self.labels += [at for at in columns.mixed + columns.coded if at in self.groups and kinds[at] > 2]

    def find(self, skipped: list[int]) -> Whole | None:
        """Among the rows that are kept. Totals that can all be skipped come before others."""
        rows = np.arange(self.size)
        kept, found = _Part(self.columns, np.delete(rows, skipped) if skipped else rows), []
        for whole, is_sample in self._first_looks(kept):
            if is_sample:
                whole = self._find_in(kept, whole.group, whole.label) or replace(whole, is_all=False)
            if whole.is_all:
                return whole
            found.append(whole)
        return min(found, key=lambda whole: bool(whole.parts), default=None)

    def _first_looks(self, kept: _Part) -> Iterator[tuple[Whole, bool]]:
        """Tries each group and label. None is the whole table as one group, or each row as its own label."""
        every = max(1, len(kept.rows) // _SAMPLE)
        for label in None, *self.labels:
            is_tried = label is None or every == 1 or self.groups in ([], [label])
            if is_tried and (whole := self._find_in(kept, None, label)):
                yield whole, False
        for group in self.groups:
            part = kept.sample(group, every) if every > 1 else kept
            labels, is_sample = (
                [label for label in self.labels if label != group],
                len(part.rows) < len(kept.rows),
            )
            if every > 1:
                wholes = [whole for label in labels if (whole := self._find_in(part, None, label))]
                yield from ((whole, is_sample) for whole in wholes)
                if not np.ptp(part.codes(group)):  # one group, whose labels were just added up
                    labels = [whole.label for whole in wholes if whole.label is not None]
            for label in None, *labels:
                if whole := self._find_in(part, group, label):
                    yield whole, is_sample

    def counted_again(self, skipped: list[int]) -> Whole | None:
        """The largest total that was skipped, if the rows that are left add up to it several times."""
        for at, numbers in self.numbers.items() if skipped else ():
            row, terms = skipped[abs(numbers[skipped]).argmax()], np.delete(numbers[:], skipped)
            claimed, terms = numbers[row], terms[terms != 0]
            times = round(terms.sum() / claimed) if abs(claimed) > 1e-9 else 0
            if not 1 < times <= min(_CROSSED, len(terms) / 2) or abs(terms).max() >= abs(claimed):
                continue
            if (numbers[skipped] == claimed).sum() >= times > _LEVELS:  # so many groups have the same total
                continue
            step, miss = steps_of(terms[:, None])[0], abs(terms.sum() - times * claimed)
            is_close = miss <= max(step * np.sqrt(len(terms)), _ROUNDED_IF_SKIPPED * abs(claimed))
            digits = min(np.log10(abs(claimed) / (2 * miss + step)), 1 + digits_in(numbers[[row]]))
            if is_close and digits > FAINT + 0.5:
                return Whole(np.array([row]), at, times=times)
        return None

    def _has_code_for_all(self, whole: Whole, label: int) -> bool:
        """Among numbers, only such a label as 99 or 0 marks a total. Years or sizes may add up by chance."""
        is_one = not whole.parts and not np.ptp(self.columns.codes[label][whole.rows])
        return is_one and bool(CODE_FOR_ALL.fullmatch(self.columns.text(label, whole.rows[0])))

    def _find_in(self, part: _Part, group: int | None, label: int | None) -> Whole | None:
        is_plain = group is None and label is None
        is_long = self.size >= 2 * _SAMPLE
        if is_plain:
            columns = self.outsized
        else:
            columns = [at for at in self.by_spread if at not in (group, label)][
                : _IF_LONG if is_long else _GROUPED
            ]
        if len(part.rows) < 4 or not columns:
            return None
        sums = _Sums(part, group, label)
        # Each column and each way to add it up is one more chance.
        enough = WEAK + np.log10(
            len(columns) * (1 if is_plain else (1 + len(self.groups)) * (1 + len(self.labels)))
        )
        evidence: dict[tuple[int, ...], dict[float, float]] = defaultdict(dict)
        for at in columns:
            for whole, claimed, digits in sums.wholes(at):
                first = int(whole.rows[0])
                if (
                    label is not None
                    and label in self.columns.coded
                    and not self._has_code_for_all(whole, label)
                ):
                    continue
                known = evidence[first, whole.times, *whole.parts]
                known[claimed] = digits  # a copy of a column adds nothing
                is_expected = is_plain and whole.is_all and first == self.size - 1
                if sum(known.values()) >= (WEAK if is_expected else enough):
                    return replace(whole, group=group, label=label)
        return None


class _Part:
    """Some rows, whose cells are looked up once."""

    def __init__(self, columns: Columns, rows: Places) -> None:
        self.columns, self.rows = columns, rows
        which = rows if len(rows) < columns.size else slice(None)
        self.numbers = cache(lambda at: columns.numbers[at][which])
        self.codes = cache(lambda at: columns.codes[at][which])

    def sample(self, group: int, every: int) -> _Part:
        """Whole groups: one in `every`, with as near `_SAMPLE` rows as can be."""
        codes = self.codes(group)
        counts = np.bincount(codes)
        buckets = np.arange(len(counts)) % every
        sizes = np.bincount(buckets, counts)
        is_chosen = buckets == np.where(sizes, abs(sizes - _SAMPLE), len(codes)).argmin()
        return _Part(self.columns, self.rows.take(np.flatnonzero(is_chosen.take(codes))))


class _Sums:
    """The rows of a group that share a label make one item."""

    def __init__(self, part: _Part, group: int | None, label: int | None) -> None:
        self.part, self.rows = part, part.rows
        self.labels = labels = None if label is None else part.codes(label)
        groups = None if group is None else part.codes(group).astype(np.int64)
        if labels is None:
            self.items = np.arange(len(self.rows))  # of each row
            self.group = np.zeros(len(self.rows), np.int64) if groups is None else groups  # of each item
        else:
            span = int(labels.max()) + 1
            pairs = pa.array(labels if groups is None else groups * span + labels).dictionary_encode()
            self.items, self.group = np.asarray(pairs.indices, np.int64), np.asarray(pairs.dictionary) // span
        self.count = int(self.group.max()) + 1

    def wholes(self, at: int) -> Iterator[tuple[Whole, float, float]]:
        """Each with one of its sums, and with the evidence for it."""
        numbers = self.part.numbers(at)
        sums: Numbers = (
            numbers if self.labels is None else np.asarray(np.bincount(self.items, numbers), float)
        )
        sums = -sums if sums.sum() < 0 else sums
        yield from self._of_the_rest(sums, numbers, at)
        if self.count == 1:
            yield from self._of_two(sums, numbers, at)

    def _of_the_rest(self, sums: Numbers, numbers: Numbers, at: int) -> Iterator[tuple[Whole, float, float]]:
        claimed = self._largest(sums)
        rest = self._added(sums) - claimed
        ratios = np.divide(rest, claimed, out=np.zeros(self.count), where=claimed > 1e-9)
        nearest = ratios.round()
        is_near = (abs(ratios - nearest) <= _ROUGH) & (nearest >= 1) & (nearest <= _LEVELS)
        if not is_near.any():
            return
        times = int(np.bincount(nearest[is_near].astype(int)).argmax())
        top = self._tops(np.flatnonzero(sums == claimed[self.group]))
        is_part = np.arange(len(sums)) != top[self.group]
        second, terms = self._largest(sums * is_part), self._added(is_part & (sums != 0))
        sizes = np.bincount(self.items, numbers != 0)
        summed = self._added(sizes * is_part)
        steps = np.zeros(self.count, np.int64)
        np.gcd.at(steps, self.group, in_units(sums))
        step, miss = np.maximum(1, steps) / _UNITS, abs(rest - times * claimed)
        # To equal one other sum says little, as debits equal credits. So does to have half of all rows.
        can_tell = (terms >= 2 * times + (len(sums) == len(numbers) and self.count == 1)) & (claimed > 0)
        is_apart = can_tell & (second < claimed) & (summed >= 1.5 * times * sizes[top])
        digits = np.log10(np.maximum(1, (claimed - second) / (2 * miss + step)))
        # An amount that rows of other groups have too, as at one price, is as likely as its share of them.
        usual = np.sort(sums[is_part])
        alike = np.searchsorted(usual, claimed, "right") - np.searchsorted(usual, claimed)
        digits = np.where(alike > 1, np.minimum(digits, np.log10(len(sums) / np.maximum(1, alike))), digits)
        if times > 1:  # shares add up to 1 or 100 in each group, and a group of one row holds just that
            digits = np.minimum(digits, 1 + digits_in(claimed[is_near][:1]))
        fits = miss <= np.maximum(step * np.sqrt(1 + summed), _ROUNDED * claimed)
        rough = is_apart & (terms > 3) & (miss <= _ROUGH * claimed) & (rest <= times * claimed + step)
        if rough.sum() >= max(3, _NEARLY_ALL * can_tell.sum()):
            fits |= rough
        if not len(found := np.flatnonzero(fits & is_apart)):
            return
        if doubles(np.sort(sums[is_part & (self.group == found[0])])[:, None], claimed[found[:1]]):
            return
        distinct = found[np.unique(claimed[found], return_index=True)[1]]
        evidence = digits[distinct].sum() - (len(distinct) - 1) / 2 - ways(int(can_tell.sum()), len(found))
        is_all = bool(fits[terms > 0].all())
        is_total = np.isin(self.items, top[terms > 0] if is_all else top[found])
        if (
            self.labels is not None
            and len(names := np.unique(self.labels[np.isin(self.items, top[found])])) == 1
        ):
            # Where its parts are missing, a row with that label is the only data.
            is_sum = (fits[self.group] & (sums == claimed[self.group])) | np.isclose(
                self._added(sums)[self.group], (1 + times) * sums, _ROUNDED, 0
            )
            has_parts = is_sum & (np.bincount(self.group)[self.group] > 1)
            is_total = (self.labels == names[0]) & has_parts[self.items]
            is_all = len(found) >= _NEARLY_ALL * can_tell.sum()
        if evidence > 1:
            whole = Whole(self.rows[is_total], at, times=times, is_all=is_all and times == 1)
            yield whole, claimed[found].sum(), evidence

    def _of_two(self, sums: Numbers, numbers: Numbers, at: int) -> Iterator[tuple[Whole, float, float]]:
        """Where totals overlap, as regions and income groups do, only some of them add up to another."""
        ranked = np.sort(np.partition(sums, max(0, len(sums) - _PARTS))[-_PARTS:])[::-1]
        ranked = ranked[ranked > 10**WEAK / _UNITS]
        if len(ranked) < 3 or ranked[0] < 10**WEAK * (np.gcd.reduce(in_units(ranked)) / _UNITS):
            return
        totals, parts = _PAIRS[:, _PAIRS[1] < len(ranked)]
        lacking = ranked[totals] - ranked[parts]
        others = np.searchsorted(-ranked, -lacking * (1 + _EXACT)).clip(max=len(ranked) - 1)
        misses = abs(lacking - ranked[others])
        for pair in np.flatnonzero((misses < _EXACT * lacking) & (others > parts))[:3].tolist():
            three = ranked[ranks := np.array([totals[pair], parts[pair], others[pair]])]
            step = max(np.gcd.reduce(in_units(three)) / _UNITS, 1e-12 * three[0])
            # The further down the three are, the more others were tried.
            digits = np.log10(three[2] / (2 * misses[pair] + step) / (10 * (1 + ranks).prod()))
            if digits < 1:
                continue
            # Amounts that come again and again are round, or multiples of a price, and so add up often.
            if 2 * len(np.unique(sums)) < np.count_nonzero(sums):
                return
            own, *rest = (
                self.rows[(self.items == (sums == each).argmax()) & (numbers != 0)] for each in three
            )
            if len(own) <= max(map(len, rest)):
                yield Whole(own, at, parts=tuple(int(part[0]) for part in rest)), three[0], digits

    def _tops(self, largest: Places) -> Places:
        """An item for each group. A state equals its only county, but has words that other totals have."""
        likeness = np.zeros(len(largest))
        if len(largest) > self.count > 1:
            texts, words = self.part.columns.texts, self.part.columns.words
            rows = np.empty(len(self.group), np.int64)
            rows[self.items] = np.arange(len(self.rows))  # one of each item
            codes = {at: self.part.codes(at)[rows[largest]] for at in words}
            for at in words:
                likeness += np.bincount(codes[at])[codes[at]] / len(largest)
            for one, other in combinations(words, 2):
                likeness += np.asarray(pc.equal(texts[one].take(codes[one]), texts[other].take(codes[other])))
        ranked = largest[np.argsort(-likeness, kind="stable")]
        groups, firsts = np.unique(self.group[ranked], return_index=True)
        top = np.full(self.count, -1)
        top[groups] = ranked[firsts]
        return top

    def _added(self, values: np.ndarray) -> Numbers:
        if self.count == 1:
            return np.array([values.sum()], float)
        return np.asarray(np.bincount(self.group, values, self.count), float)

    def _largest(self, values: Numbers) -> Numbers:
        if self.count == 1:
            return np.array([values.max(initial=0)])
        np.maximum.at(largest := np.zeros(self.count), self.group, values)
        return largest


def in_units(numbers: Numbers) -> Places:
    """For finding what they were rounded to."""
    return np.where(abs(numbers) < 1e14, numbers * _UNITS, _UNITS).round().astype(np.int64)


def ways(among: int, chosen: int) -> float:
    """The digits in the number of ways to choose so many."""
    return (math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)) / math.log(10)
