"""Says which of the rows that are kept may be totals all the same."""

from __future__ import annotations

from functools import partial

import numpy as np

from oryxnb.tables.body import Body
from oryxnb.tables.columns import Columns
from oryxnb.tables.errors import column_name, listed, quote, some_of
from oryxnb.tables.exact_sums import copies, exact_sums
from oryxnb.tables.near_totals import NearTotal
from oryxnb.tables.report import Report
from oryxnb.tables.sums import WEAK
from oryxnb.tables.total_notes import ADVICE, SKIP, ending_in
from oryxnb.tables.wholes import Whole

_FEWEST = 3  # totals; fewer may share the name of their group
_LARGER = 1.5  # than a usual row, as a total of even two rows is
_SEVERAL, _COMMON = 8, 0.1  # rows, and their share; a name such as Total Recall is rarer
_ROUNDED, _EXACT = 1e-3, 1e-12


def _named(columns: Columns, body: Body, row: int) -> str:
    cells = " ".join(columns.text(at, row) for at in sorted([*columns.words, *columns.periods]))
    text, number = " ".join(cells.split()), body.numbers([row])[0]
    return f"{quote(text, 40)} in row {number}" if text else f"row {number}"


def note_whole(whole: Whole, skipped: list[int], columns: Columns, body: Body, report: Report) -> None:
    named = partial(_named, columns, body)
    first, more = named(int(whole.rows[0])), len(whole.rows) - 1
    column = column_name(body.grid.labels, whole.column)
    if whole.rows[0] in skipped:
        report.warn(
            f"In {column}, the rows that are left add up to {whole.times} times the total {first}. {ADVICE}"
        )
        return
    others = "the other rows"
    if whole.parts:
        others = " and ".join(map(named, whole.parts)) + ", and those like them" * bool(more)
    elif whole.group is not None:
        others += f" with the same {column_name(body.grid.labels, whole.group)}"
    why = f"{'they are' if more else 'it is'} about the sum of {others}"
    if whole.times > 1:
        why = f"{others} add up to about {whole.times} times as much"
    rows = first + f" and {more:,} more like it" * bool(more)
    if whole.label is not None and whole.label in columns.coded:
        code = columns.text(whole.label, whole.rows[0]).strip()
        rows += f", with {code} in {column_name(body.grid.labels, whole.label)}"
    said = f"Kept {rows}, though in {column} {why}."
    if whole.parts:  # totals that overlap, of which the one that shows is seldom the grand one
        kept = np.delete(np.arange(columns.size), skipped)
        sizes = abs(columns.numbers[whole.column][kept])
        if (largest := int(kept[sizes.argmax()])) not in whole.rows:
            said += f" Larger rows may be totals too, above all {named(largest)}."
    if whole.is_all:
        skip = f"To skip {'them' if more else 'it'} and other totals that add up, pass totals=True."
        skip += _others_with_label(whole, skipped, columns, body)
        report.warn(f"{said} {skip}", choices=SKIP)
    else:
        report.warn(f"{said} {ADVICE}")


def note_near(near: NearTotal, columns: Columns, body: Body, report: Report) -> None:
    said = f"Kept {_named(columns, body, near.row)}, though in {column_name(body.grid.labels, near.column)} "
    if near.group is not None:
        names = listed([columns.text(near.group, row).strip() for row in near.parts])
        said += f"it is about the sum of the rows for each of {names} in "
        report.warn(f"{said}{column_name(body.grid.labels, near.group)}. {ADVICE}")
        return
    said += "it is about the sum of the other rows."
    if near.row == columns.size - 1:
        end = body.numbers([near.row - 1])[0]
        report.warn(f"{said} If it is their total, pass last_row={end}.", choices=ending_in(end))
    else:
        report.warn(f"{said} {ADVICE}")


def _others_with_label(whole: Whole, skipped: list[int], columns: Columns, body: Body) -> str:
    if whole.label is None or np.ptp((codes := columns.codes[whole.label][:])[whole.rows]):
        return ""
    others = np.setdiff1d(np.flatnonzero(codes == codes[whole.rows[0]]), [*skipped, *whole.rows.tolist()])
    name = columns.text(whole.label, whole.rows[0]).strip()
    return (
        f" That may leave up to {len(others):,} more with {quote(name, 40) if name else 'no name'} in "
        f"{column_name(body.grid.labels, whole.label)}, so check for that label afterwards."
    ) * bool(len(others))


def note_unconfirmed(
    skipped: list[int], amounts: list[int], columns: Columns, body: Body, report: Report
) -> None:
    """The rows that are left should add up to the largest total, or to each level of totals."""
    is_one_block = max(skipped) - min(skipped) < len(skipped)
    is_amid = min(skipped) > 0 and max(skipped) < columns.size - 1
    if not amounts or (is_one_block and not (is_amid and report.used.totals)):
        return
    kept = np.delete(np.arange(columns.size), skipped)
    names = (columns.codes[at][skipped] for at in columns.words)
    is_one_level = columns.words and all(np.ptp(each) == 0 for each in names) and 1 not in np.diff(skipped)
    fitting, against = [], []
    for at in amounts:
        totals, parts = columns.numbers[at][skipped], columns.numbers[at][kept]
        rest = parts.sum()
        levels = max(1, round(totals.sum() / rest)) if rest else 1
        # Parts that are withheld leave too little, where a total among them would give too much.
        is_short = parts.min(initial=0) >= 0 and rest < (totals.sum() if is_one_level else totals.max())
        is_near = (abs(np.append(totals, totals.sum() / levels) - rest) <= _ROUNDED * abs(rest)).any()
        if rest and (is_near or is_short):
            fitting.append(at)
        elif rest and abs(totals).max() > _LARGER * abs(parts).max():  # as no rate or year does
            against.append(at)
    if fitting and not against:  # a total that is left may be blank in the column that fits
        return
    amounts = against or amounts
    totals, sizes = (abs(columns.numbers[amounts[0]][rows]) for rows in (skipped, kept))
    said = "Could not confirm that no total is left by adding up the rows that are kept."
    if len(skipped) > 1 and sizes.max() > totals.max():
        row, column = int(kept[sizes.argmax()]), column_name(body.grid.labels, amounts[0])
        said += f" In {column}, {_named(columns, body, row)} exceeds every skipped total."
    report.warn(f"{said} {ADVICE}")


def note_sums(skipped: list[int], columns: Columns, body: Body, report: Report) -> None:
    """Too few digits to skip a row may still be enough to name it."""
    sums = exact_sums(columns, skipped, WEAK)
    for rows, why in (
        (sums, "the sum of the rows next to it"),
        (copies(columns, skipped) if skipped else [], "equal to the next row"),
    ):
        if rows := _not_needed(rows, skipped, columns):
            named = some_of([_named(columns, body, row) for row in rows[:3]] + [""] * (len(rows) - 3))
            report.warn(f"Kept {named}, though {'each' if rows[1:] else 'it'} is {why}. {ADVICE}")


def _not_needed(rows: list[int], skipped: list[int], columns: Columns) -> list[int]:
    """A row is data if the rows that are kept add up exactly to a skipped total, and would not without it."""
    is_needed = np.zeros(len(rows), bool)
    for numbers in columns.numbers.values() if rows and skipped else ():
        rest = np.delete(numbers[:], skipped).sum()
        if abs(numbers[skipped] - rest).min() < (margin := _EXACT * abs(rest)):
            is_needed |= abs(numbers[rows]) > 2 * margin
    return [row for row, is_so in zip(rows, is_needed, strict=True) if not is_so]


def note_label(whole: Whole, columns: Columns, body: Body, report: Report, skipped: list[int]) -> None:
    """Of totals that are skipped. Their first rows alone would not show that a whole label goes."""
    if whole.label is not None and len(np.unique(columns.codes[whole.label][whole.rows])) == 1:
        label, column = (column_name(body.grid.labels, at) for at in (whole.label, whole.column))
        name = columns.text(whole.label, whole.rows[0]).strip()
        report.note(
            f"Took the rows with {quote(name, 40) if name else 'no name'} in {label} "
            f"for totals: in {column} they are about the sum of the others."
        )
        codes = columns.codes[whole.label][:]
        if len(kept := np.setdiff1d(np.flatnonzero(codes == codes[whole.rows[0]]), skipped)):
            first = _named(columns, body, int(kept[0]))
            report.warn(
                f"Kept {len(kept):,} of the rows with that label, from {first} on: "
                f"no group of rows was found that adds up to them. {ADVICE}"
            )


def note_names(
    pattern: str, skipped: list[int], parts: list[int], columns: Columns, body: Body, report: Report
) -> None:
    """No sum fits a total whose parts overlap or are not all there. Its name and its size may still tell.

    `parts` have such a name too, but are known to be data.
    """
    for at in columns.words:
        is_name = columns.matching(at, pattern)
        if len(skipped) >= _FEWEST:  # the label that marked those, such as `Any`
            own, every = (
                np.bincount(columns.codes[at][rows], minlength=len(is_name))
                for rows in (skipped, slice(None))
            )
            is_name = is_name | (
                (own > len(skipped) / 2) & (every - own <= (columns.size - len(skipped)) / 2)
            )
        if not is_name.any():
            continue
        kept = np.delete(np.arange(columns.size), skipped + parts)
        named, votes = is_name[columns.codes[at][kept]], []
        for numbers in columns.numbers.values():
            own, rest = (part[part > 0] for part in (numbers[kept[named]], numbers[kept[~named]]))
            if len(own) and len(rest) > 1 and np.median(own) > _LARGER * np.median(rest):
                votes.append(own.max() > rest.max() or len(own) > max(_SEVERAL, _COMMON * len(kept)))
        if any(votes):
            name = columns.text(at, kept[named][0]).strip()
            names = f"names such as {quote(name, 40)}" if name else "no name"
            report.warn(f"Kept the large rows with {names} in {column_name(body.grid.labels, at)}. {ADVICE}")
