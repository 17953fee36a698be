"""Finds totals and subtotals above their rows, when each number is rounded on its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oryxnb.tables.sums import (
    FAINT,
    REACH,
    STRONG,
    WEAK,
    Numbers,
    Rows,
    doubles,
    mostly,
    precision_of,
    steps_of,
)

_CLOSE, _ROUGH = 1e-4, 1e-2  # how far the whole may be off; the second, if many subtotals vouch for it
_MANY = 5


@dataclass(frozen=True)
class Outline:
    totals: list[int]
    evidence: float
    is_rough: bool  # then some subtotals were likely missed


def find_outline(rows: Rows) -> Outline | None:
    """The rows that are in no subtotal must add up to the first. A subtotal by chance would spoil that."""
    numbers = np.nan_to_num(rows.numbers)
    is_largest = (numbers[:1] > numbers[1:].max(axis=0, initial=0)).any()
    if len(numbers) < 4 or not is_largest or doubles(numbers[:0:-1], numbers[0]):
        return None
    steps = steps_of(numbers)
    levels = (FAINT, WEAK) if len(numbers) < 10 * REACH else ()
    readings = [(list[int](), numbers[1:]), *(_fold(numbers, steps, least) for least in levels)]
    for off in _CLOSE, _ROUGH:
        for subtotals, parts in readings:
            evidence = _evidence(numbers[0], parts, steps, off)[-1]
            evidence += rows.hints[0] * (evidence > 0)  # a label alone makes no sum
            if evidence >= WEAK and off == _CLOSE:
                return Outline([0, *subtotals], evidence + WEAK * (len(subtotals) > 1), False)
            if evidence > 1 and off == _ROUGH and len(subtotals) >= max(_MANY, len(parts) / 2):
                return Outline([0, *subtotals], STRONG, True)
    return None


def _fold(numbers: Numbers, steps: Numbers, least: float) -> tuple[list[int], Numbers]:
    """From the bottom up, each subtotal takes the place of its rows. Gives them, and the numbers left."""
    parts, top, subtotals = numbers.copy(), len(numbers), []
    for row in range(len(numbers) - 1, 0, -1):
        terms = parts[top : top + REACH]
        if len(fits := np.flatnonzero(_evidence(numbers[row], terms, steps, _CLOSE) >= least)):
            misses = abs(np.cumsum(terms, axis=0)[fits] - numbers[row]) / steps
            top += 1 + int(fits[misses[:, misses.min(axis=0) < REACH**0.5].sum(axis=1).argmin()])
            subtotals.append(row)
        top -= 1
        parts[top] = numbers[row]
    return subtotals, parts[top:]


def _evidence(claimed: Numbers, terms: Numbers, steps: Numbers, off: float) -> Numbers:
    """The digits in which `claimed` agrees with the sum of the first term, of the first two, and so on."""
    counts = np.cumsum(terms != 0, axis=0)
    slack = np.maximum(steps * np.sqrt(1 + counts), off * abs(claimed))
    agree = (claimed != 0) & (counts > 1) & (abs(np.cumsum(terms, axis=0) - claimed) <= slack)
    digits = np.log10(np.maximum(1, abs(claimed) / (2 * slack)))
    is_new = ~np.triu(claimed[:, None] == claimed, 1).any(axis=0)  # a repeated column adds nothing
    return np.asarray((digits * agree * is_new).sum(axis=1) * mostly(agree, claimed))


def near_sums(numbers: Numbers) -> dict[int, float]:
    """The evidence for each row that those just under it add up to. It needs no name and no grand total."""
    if (size := len(numbers)) < 4:
        return {}
    numbers = np.nan_to_num(numbers).clip(-1e18, 1e18)
    numbers = numbers[:, list({column.tobytes(): at for at, column in enumerate(numbers.T)}.values())]
    ends, evidence = _nearest_sums(numbers, numbers)
    if not len(rows := np.flatnonzero(evidence > 0.5)):
        return {}
    # How often a row fits as well in another's place says how likely chance is.
    chance = np.sort(_nearest_sums(np.roll(numbers, size // 2, axis=0), numbers)[1])
    as_good = size - np.searchsorted(chance, evidence / 2)
    evidence = np.where(as_good > 2, np.minimum(evidence, np.log10(size / np.maximum(1, as_good))), evidence)
    chains: dict[int, list[int]] = {}  # subtotals whose groups follow each other, by the row after the last
    for row in rows.tolist():
        (chain := chains.pop(row, [])).append(row)
        after = int(ends[row]) + 1
        chains[after] = max(chain, chains.get(after, []), key=len)
    weighed = ((chain, evidence[chain].sum() - np.log10(size)) for chain in chains.values())
    return {row: weight for chain, weight in weighed if weight >= WEAK for row in chain}


def _nearest_sums(claimed: Numbers, numbers: Numbers) -> tuple[NDArray[np.int64], Numbers]:
    """For each row, where the rows under it come nearest to its claim, and the digits that then agree."""
    size, steps, precision = len(numbers), steps_of(numbers), precision_of(numbers)
    sums, counts = np.cumsum(numbers, axis=0), np.cumsum(numbers != 0, axis=0)
    ends, evidence = np.zeros(size, np.int64), np.zeros(size)
    for at in np.argsort(-sums[-1] / steps)[:2]:  # the finest columns say where a sum ends
        after = np.searchsorted(np.maximum.accumulate(sums[:, at]), sums[:, at] + claimed[:, at])
        for end in np.clip([after - 1, after], 0, size - 1):
            terms = np.maximum(0, counts[end] - counts)
            miss = abs(sums[end] - sums - claimed)
            agree = (terms > 1) & (miss <= precision * np.sqrt(1 + terms))
            # A growing sum passes any number, so the size of its terms says how near it may come by chance.
            term = (claimed - np.maximum(numbers[end], np.roll(numbers, -1, axis=0))) / np.maximum(
                1, terms - 1
            )
            digits = np.log10(np.maximum(1, term / (2 * miss + steps))) * agree
            found = (digits.sum(axis=1) + digits.max(axis=1)) / 2 * mostly(agree, claimed)
            ends, evidence = np.where(found > evidence, end, ends), np.maximum(found, evidence)
    return ends, evidence
