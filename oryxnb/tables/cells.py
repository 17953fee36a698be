"""An array of text as its bytes. One look at these rules out most passes over the values."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_SAMPLE = 2_000
_NOTHING = np.zeros(1, np.uint8)
_ZERO, _NINE = b"09"


class Cells:
    """Of an Arrow `string` array."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values
        _, offsets, data = values.buffers()
        bounds = np.zeros(1, np.intp)
        if len(values):
            bounds = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset).astype(np.intp)
        start, stop = bounds.item(0), bounds.item(-1)
        self.data = np.frombuffer(data, np.uint8, stop - start, start) if stop > start else _NOTHING
        if start:
            bounds -= start
        self.starts, self.lengths = bounds[:-1], bounds[1:] - bounds[:-1]
        # An empty cell gets a neighbour's bytes.
        self.firsts, self.lasts = self.bytes_at(self.starts), self.bytes_at(bounds[1:] - 1)
        self.shortest = int(self.lengths.min()) if len(values) else 0
        self.highest = int(self.data.max())

    @property
    def is_ascii(self) -> bool:
        return self.highest < 128

    def bytes_at(self, places: NDArray[np.intp]) -> NDArray[np.uint8]:
        return self.data.take(places, mode="clip")

    def may_be_padded(self) -> bool:
        return bool(may_be_space(self.firsts).any() or may_be_space(self.lasts).any())

    def among(self, words: Words) -> NDArray[np.bool_] | None:
        """Which cells are one of the words; None if none is."""
        lasts = self.lasts.tobytes()
        if self.shortest > words.longest or not any(ending in lasts for ending in words.endings):
            return None
        found = pc.is_in(self.values, words.values)
        return found.to_numpy(zero_copy_only=False) if found.true_count else None

    def non_digits(self) -> bytes:
        """Each byte that occurs and is no digit, once."""
        others = [*range(int(self.data.min()), _ZERO), *range(_NINE + 1, self.highest + 1)]
        return bytes(filter(self.data.tobytes().__contains__, others))


class Words:
    """Some spellings to look for, none of them empty."""

    def __init__(self, words: Iterable[str]) -> None:
        encoded = sorted(word.encode() for word in words if word)
        self.values = pa.array(encoded, pa.string())
        self.longest = max(map(len, encoded), default=-1)
        self.endings = {word[-1] for word in encoded}


def may_be_space(codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """A space, a control character, or part of one beyond ASCII, which is negative as a signed byte."""
    return codes.view(np.int8) <= ord(" ")


def is_repetitive(values: pa.ChunkedArray) -> bool:
    """Are there likely to be under half as many distinct values as values?"""
    size = min(_SAMPLE, len(values) // 8)
    repeats = size - len(pc.unique(values[:size]))
    return bool(repeats * len(values) > size * size)  # n draws from d values repeat about n² / 2d times
