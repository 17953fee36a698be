"""Finds totals that are one of a column's values, as `All` may be among regions, wherever their rows lie."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from oryxnb.tables.sums import WEAK, Numbers, steps_of


def whole_category(labels: pa.Table, numbers: Numbers, off: float = 0) -> list[int]:
    """The rows of a label that add up to as much as all the others, but for rounding or the share `off`."""
    numbers = np.nan_to_num(numbers)
    whole = numbers.sum(axis=0)
    slack = np.maximum(steps_of(numbers) * np.sqrt(len(numbers)) / 2, off * abs(whole))
    is_telling = (abs(whole) > 2 * slack * 10**WEAK) | bool(off)
    for column in labels.columns:
        codes = column.combine_chunks().dictionary_encode().indices.to_numpy()
        sizes = np.bincount(codes)
        for at in np.flatnonzero(is_telling):
            sums = np.bincount(codes, numbers[:, at])
            # Debits equal credits too, so a total has at least two parts.
            fits = (abs(2 * sums - whole[at]) < slack[at]) & (sizes > 1) & (sizes * 2.5 < len(codes))
            if fits.sum() == 1 and len(sizes) > 2:
                return list(np.flatnonzero(codes == fits.argmax()).tolist())
    return []
