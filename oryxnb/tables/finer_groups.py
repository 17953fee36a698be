"""Once a label is known to mark totals, finds those of its rows that add up only within a smaller group."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oryxnb.tables.wholes import Whole, Wholes


def with_finer_groups(whole: Whole, skipped: list[int], wholes: Wholes) -> Whole:
    """One town that is off spoils its district's sum, so the district is cut up by the other columns."""
    columns = wholes.columns
    if whole.label is None or np.ptp((labels := columns.codes[whole.label][:])[whole.rows]):
        return whole
    is_total, numbers = labels == labels[whole.rows[0]], columns.numbers[whole.column][:]
    rows = np.delete(np.arange(columns.size), [*skipped, *whole.rows.tolist()])
    groups = np.zeros(len(rows), np.int64) if whole.group is None else columns.codes[whole.group][rows]
    is_open = np.isin(groups, groups[is_total[rows]])
    rows, groups, found = rows[is_open], groups[is_open], [whole.rows]
    for at in wholes.groups:
        if at in (whole.label, whole.column) or not is_total[rows].any():
            continue
        pairs = groups.astype(np.int64) * len(columns.texts[at]) + columns.codes[at][rows]
        finer, own = np.unique(pairs, return_inverse=True)[1], is_total[rows]
        claimed, rest = (np.bincount(finer, numbers[rows] * some) for some in (own, ~own))
        has_parts, has_total = (np.bincount(finer, some) > 0 for some in (~own, own))
        if (has_parts & ~has_total).sum() > (has_parts & has_total).sum():
            continue  # the totals run across this column
        fits = (np.isclose(claimed, rest, 1e-9, 0) & has_parts & has_total)[finer]
        found.append(rows[fits & own])
        rows, groups = rows[~fits], finer[~fits]
    return replace(whole, rows=np.sort(np.concatenate(found)))
