"""Finds a row that towers over the others and is about their sum, as a city is with some cases unplaced.

No digits agree, so something else must rule out chance: several columns, several groups, or its place.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from oryxnb.tables.sums import Flags, Numbers, doubles
from oryxnb.tables.wholes import Wholes

_SHORT, _OVER = 0.05, 0.01  # of a total, by which its parts may miss it. More are lost than are added.
_TOWERS = 1.1  # times the next largest
_FEWEST = 4  # parts, unless several groups add up


@dataclass(frozen=True)
class NearTotal:
    row: int
    column: int  # of numbers
    group: int | None = None  # a column, if the rows with each of several of its values add up
    parts: tuple[int, ...] = ()  # a row for each of those values


def near_total(wholes: Wholes, skipped: list[int]) -> NearTotal | None:
    kept = np.delete(np.arange(wholes.size), skipped) if wholes.outsized else np.zeros(0, np.int64)
    if len(kept) <= _FEWEST:
        return None
    towering: dict[int, dict[int, Numbers]] = defaultdict(dict)  # for a row, the columns in which it does
    for at in wholes.outsized:
        numbers = wholes.numbers[at][kept]
        second, first = np.partition(numbers, -2)[-2:]
        if numbers.min() >= 0 and first > _TOWERS * second > 0:
            towering[int(numbers.argmax())][at] = numbers
    if not towering:
        return None
    top, columns = max(towering.items(), key=lambda item: len(item[1]))
    row, numbers = int(kept[top]), np.column_stack(list(columns.values()))
    claimed, rest, others = numbers[top], np.delete(numbers, top, axis=0), np.delete(kept, top)

    fits = _is_near(rest.sum(axis=0), claimed) & ((rest > 0).sum(axis=0) >= _FEWEST)
    is_wide = 3 * fits.sum() >= len(wholes.numbers)  # rates may outnumber the counts, but not by far
    if is_wide and _most(fits) and not doubles(np.sort(rest[:, fits], axis=0), claimed[fits]):
        steps = np.diff(numbers[:, fits.argmax()])
        is_set_apart = top in (0, len(kept) - 1) and steps.min() < 0 < steps.max()  # and not by sorting
        if is_set_apart or len({*claimed[fits]}) > 2:
            return NearTotal(row, [*columns][fits.argmax()])

    for group in (at for at in wholes.groups if at in wholes.columns.words):
        _, firsts, codes = np.unique(
            wholes.columns.codes[group][others], return_index=True, return_inverse=True
        )
        fits = _is_near(np.column_stack([np.bincount(codes, column) for column in rest.T]), claimed)
        fitting = np.flatnonzero(_most(fits))
        if len(fitting) >= max(2, (np.bincount(codes) > 1).sum() / 2):
            parts = sorted(others[firsts[fitting]].tolist())
            return NearTotal(row, [*columns][fits[fitting].sum(axis=0).argmax()], group, tuple(parts))
    return None


def _is_near(sums: Numbers, claimed: Numbers) -> Flags:
    return (sums >= claimed * (1 - _SHORT)) & (sums <= claimed * (1 + _OVER))


def _most(fits: Flags) -> Flags:
    return np.asarray(fits.mean(axis=-1) > 0.5)
