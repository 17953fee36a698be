"""One column's figures, from its tally. They are exact, whether the values come in one run or in many."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oryxnb.datasets.summaries.bins import Bins, calendar_bins, number_bins, spell_time
from oryxnb.datasets.summaries.tallies import Counted, Sorted
from oryxnb.datasets.summary import Figures

_QUARTILES = {"25%": 0.25, "50%": 0.5, "75%": 0.75}
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_BLOCK = 1 << 16  # deviations are taken a block at a time, so that they stay in the processor's cache


def bins_for(values: Sorted | Counted, simpletype: str) -> Bins | None:
    if isinstance(values, Counted) or values.low is None:
        return None
    if simpletype == "datetime":
        return calendar_bins(values.low, values.high, str(values.unit), values.zone)
    if simpletype == "duration":
        scale = _TICKS_A_SECOND[str(values.unit)]
        seconds = number_bins(values.low / scale, values.high / scale, whole=False)
        return Bins([min(round(cut * scale), values.high) for cut in seconds.cuts], seconds.starts)
    return number_bins(values.low, values.high, values.whole)


def figures_of(values: Sorted | Counted, simpletype: str, bins: Bins | None) -> Figures:
    if isinstance(values, Counted):
        return Figures(values.count, values.cardinality, labels=values.values, counts=values.counts)
    scan = _Scan(values.count, bins.cuts if bins else [])
    with np.errstate(all="ignore"):  # infinite values make NaN, as they do in pandas
        for run in values.runs:
            if len(run):
                scan.add(run)
    statistics = scan.statistics()
    if simpletype == "datetime":
        statistics = {
            name: spell_time(statistics[name], str(values.unit), values.zone) if values.count else None
            for name in ("min", "max")
        }
    elif simpletype == "duration":
        statistics = {name: ticks / _TICKS_A_SECOND[str(values.unit)] for name, ticks in statistics.items()}
    return Figures(
        values.count,
        scan.cardinality,
        {"count": values.count, **statistics},
        labels=bins.starts if bins else [],
        counts=scan.bars() if bins else [],
        each=bool(bins and bins.each),
        whole=values.whole and values.unit is None,
    )


class _Scan:
    """One pass over ascending runs of values."""

    def __init__(self, count: int, cuts: list[Any]) -> None:
        self.count, self.cuts = count, cuts
        self.seen = self.cardinality = 0
        self.total = self.squares = 0.0
        self.last: Any = None
        self.origin = 0  # taken off whole numbers that are too long for a float to tell apart
        self.below = [0] * (len(cuts) + 2)  # values before the first bar, each later bar, and the end
        places = [0, count - 1, *((count - 1) * share for share in _QUARTILES.values())]
        self.ranked: dict[int, Any] = {rank: math.nan for at in places for rank in (int(at), math.ceil(at))}

    def add(self, run: NDArray[Any]) -> None:
        self.cardinality += int(np.count_nonzero(run[1:] != run[:-1])) + (run.item(0) != self.last)
        self.last = run.item(-1)
        for rank in self.ranked:
            if self.seen <= rank < self.seen + len(run):
                self.ranked[rank] = run.item(rank - self.seen)
        start = int(run.searchsorted(-np.inf, "right")) if run.item(0) == -math.inf else 0
        stop = int(run.searchsorted(np.inf)) if self.last == math.inf else len(run)
        inner = run.searchsorted(np.array(self.cuts, run.dtype)).tolist()
        self.below = [sum(pair) for pair in zip(self.below, [start, *inner, stop], strict=True)]
        if not self.seen and run.dtype.kind in "iu" and run.item(0) > 2**53:
            self.origin = run.item(0)
        for at in range(0, len(run), _BLOCK):
            block = run[at : at + _BLOCK]
            self._add_moments((block - self.origin if self.origin else block).astype(np.float64))

    def _add_moments(self, block: NDArray[np.float64]) -> None:
        """Chan's way to join the sums of squared deviations of two parts."""
        size, total = len(block), float(block.sum())
        block -= total / size
        self.squares += float(np.einsum("i,i", block, block))
        if self.seen:
            gap = total / size - self.total / self.seen
            self.squares += gap * gap * self.seen * size / (self.seen + size)
        self.total += total
        self.seen += size

    def bars(self) -> list[int]:
        return [stop - start for start, stop in zip(self.below, self.below[1:], strict=False)]

    def statistics(self) -> dict[str, Any]:
        is_constant = self.count > 1 and self.ranked[0] == self.ranked[self.count - 1]  # so no rounding shows
        return {
            "mean": self.origin + self.total / self.count if self.count else math.nan,
            "std": math.sqrt(self.squares * (not is_constant) / (self.count - 1))
            if self.count > 1
            else math.nan,
            "min": self.ranked[0],
            **{name: self._quantile(share) for name, share in _QUARTILES.items()},
            "max": self.ranked[self.count - 1],
        }

    def _quantile(self, share: float) -> float:
        """Linear between the two nearest values, and rounded as NumPy rounds it."""
        at = (self.count - 1) * share
        low, high, part = self.ranked[int(at)], self.ranked[math.ceil(at)], at % 1
        if low == high or math.isinf(low) or math.isinf(high):
            return float(low if low == high else low + high)
        return float(low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part))
