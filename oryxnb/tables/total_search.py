"""Puts the searches for sums together, and says which rows are surely totals and which may be."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from oryxnb.tables.outline import find_outline, near_sums
from oryxnb.tables.sums import (
    EDGE,
    FAINT,
    STRONG,
    WEAK,
    Rows,
    digits_in,
    find_sums,
    last_statistics,
    steps_of,
    sums_at_top,
)

BY_CHANCE = 2  # of many rows named as totals, so many may add up and be none
REMARKS = 8  # rows under the last total; more are the rest of the data


@dataclass
class Found:
    totals: list[int] = field(default_factory=list)
    doubtful: dict[int, float] = field(default_factory=dict)  # may be chance; with the evidence for each
    rough: list[int] = field(default_factory=list)  # totals under which some subtotals were missed


def search_totals(rows: Rows) -> Found:
    """Totals lie below their rows, or above them, or both, as in a pivot table with its grand total."""
    found, every = Found(), np.arange(len(rows.named))

    if len(every) > 3 and (rows.numbers == rows.numbers[0]).all():  # any row would be a mean or a copy
        return found

    # At one price, 19.99 + 39.98 = 59.97 says no more than 1 + 2 = 3.
    steps = steps_of(rows.numbers)
    prices = np.where([digits_in(step) > 2 for step in steps[:, None]], steps, 1)
    rows = replace(rows, numbers=np.where(prices == 1, rows.numbers, (rows.numbers / prices).round()))

    def search(places: np.ndarray) -> bool:
        totals, doubtful = _one_way(rows.take(places))
        found.totals += places[totals].tolist()
        found.doubtful |= {int(places[row]): evidence for row, evidence in doubtful.items()}
        return bool(totals)

    search(every)
    left = np.delete(every, found.totals)[::-1]
    if len(left) and search(left[int(rows.named[left[0]]) :]):
        search(np.delete(every, found.totals))
    # One short number amid the data says little: a list of words and their counts has `mean` and `total`.
    lone = found.totals[0] if len(found.totals) == 1 else 0
    if EDGE < lone < len(every) - 1 - REMARKS and digits_in(rows.numbers[lone]) < WEAK:
        found.totals, found.doubtful[lone] = [], WEAK
    statistics, evidence = last_statistics(rows, found.totals)
    hints, is_strong = rows.hints[statistics], len(statistics) > 1 and evidence >= STRONG
    if is_strong and (rows.named[statistics] | (hints > 0)).any():
        found.totals = sorted({*found.totals, *statistics})
    elif is_strong or ((hints >= WEAK).all() and evidence > WEAK + 0.5):
        found.doubtful |= dict.fromkeys(statistics, STRONG)
    if 0 not in found.totals:
        found.doubtful |= dict.fromkeys(sums_at_top(rows), STRONG)
    left = np.delete(every, found.totals)
    for places in left, left[::-1]:
        if outline := find_outline(rows.take(places)):
            found.rough += [int(places[0])] * outline.is_rough
            for row in places[outline.totals].tolist():
                found.doubtful[row] = max(outline.evidence, found.doubtful.get(row, 0))
    rounded: dict[int, float] = {}
    for places in every, every[::-1]:
        seen = set[bytes]()  # equal rows that fit one after another are a single piece of evidence
        while near := near_sums(rows.numbers[places]):  # a level at a time
            for at, evidence in near.items():
                if rows.hints[row := int(places[at])] >= 0 and rows.numbers[row].tobytes() not in seen:
                    rounded[row] = max(evidence, rounded.get(row, 0))
            seen.update(each.tobytes() for each in rows.numbers[places[list(near)]])
            places = np.delete(places, list(near))
    # Round amounts fit more easily than their digits say, so one or two on their own need more digits.
    is_chance = len(rounded) <= BY_CHANCE and not (found.totals or found.doubtful)
    for row, evidence in rounded.items():
        if not is_chance or evidence >= WEAK + FAINT:
            found.doubtful[row] = max(evidence, found.doubtful.get(row, 0))
    found.doubtful = {row: found.doubtful[row] for row in sorted({*found.doubtful} - {*found.totals})}
    return found


def _one_way(rows: Rows) -> tuple[list[int], dict[int, float]]:
    """Sums with no name count if the evidence is strong, and they end the table or are several."""
    size, named, doubtful = len(rows.named), find_sums(rows, np.inf), dict[int, float]()
    readings = []
    for least in 1, WEAK, STRONG:  # a sum by chance spoils those after it, so try without the weak too
        sums = find_sums(rows, least)
        if not (nameless := {row: evidence for row, evidence in sums.items() if not rows.named[row]}):
            break
        if not named.keys() <= sums.keys():  # without these rows, a named total would not add up
            continue
        last = max(sums)
        ends_table = last >= size - 1 - EDGE * (sums[last] >= STRONG)
        # Subtotals that stop halfway were chance, or some were missed.
        goes_on = size - last <= 2 * np.diff([0, *sums]).max()
        strong = sum(evidence >= STRONG for evidence in nameless.values())
        if (strong > 1 and goes_on) or (ends_table and sum(nameless.values()) >= STRONG):
            readings.append(list(sums))
        doubtful |= {
            row: nameless[row] for row in nameless if nameless[row] >= (WEAK if row == size - 1 else STRONG)
        }
    if readings:  # the one that explains the most of the table, with the fewest sums
        return max(readings, key=lambda totals: (max(totals), -len(totals))), {}
    # Rows amid the data may equal the row above by chance, as Total Wine may have Costco's price.
    are_copies = named and max(named.values()) < STRONG
    if are_copies and not np.isnan(rows.numbers[max(named) + 1 :][~rows.named[max(named) + 1 :]]).all():
        return [], doubtful
    return list(named), doubtful
