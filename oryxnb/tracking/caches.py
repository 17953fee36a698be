"""Functions that remember their answers, with `functools.cache`, or that Numba or JAX has compiled.

A task that gets a remembered answer never opens the file behind it, so it takes on the reads of the tasks
that filled the cache. And an answer outlives an edit, which Restart & Run All would not allow, so the cache
is emptied unless it is known to be current.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oryxnb.kernel import kernel

_NOT_SHARED = ("seed:", "tracked:", "wrote:", "output:", "scratch:", "edited:", "libraries:")


class _Filling:
    def __init__(self, cache: Any, digest: str) -> None:
        self.cache, self.digest, self.misses = cache, digest, misses(cache)
        self.reads: dict[str, str] = {}


class _Fillings(dict[int, _Filling]):
    pass


def misses(cache: Any) -> int:
    return int(cache.cache_info().misses) if hasattr(cache, "cache_info") else 0


def empty_if_outdated(cache: Any, digest: str, holds: Callable[[str, str], bool]) -> None:
    """`digest` is of the code and values behind the cache."""
    known = kernel[_Fillings].get(id(cache))
    is_as_left = known and (known.digest, known.misses) == (digest, misses(cache))
    if not (known and is_as_left and all(holds(*read) for read in known.reads.items())):
        next(
            getattr(cache, name)
            for name in ("cache_clear", "recompile", "clear_cache")
            if hasattr(cache, name)
        )()
        kernel[_Fillings][id(cache)] = _Filling(cache, digest)


def share_reads(cache: Any, misses_before: int, reads: dict[str, str]) -> None:
    """After a task that may have called the cache."""
    filling = kernel[_Fillings].get(id(cache)) or kernel[_Fillings].setdefault(id(cache), _Filling(cache, ""))
    if misses(cache) != misses_before:
        filling.reads |= {read: state for read, state in reads.items() if not read.startswith(_NOT_SHARED)}
        filling.misses = misses(cache)
    for read, state in filling.reads.items():
        reads.setdefault(read, state)
