"""Functions that remember their answers, with `functools.cache`, or that Numba or JAX has compiled.

A task that gets a remembered answer never opens the file behind it, so it takes on the reads of the tasks
that filled the cache. And an answer outlives an edit, which Restart & Run All would not allow, so the cache
is emptied unless it is known to be current.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from oryxnb.kernel import kernel

_WRITES = ("wrote:", "output:", "scratch:", "edited:", "began:", "touched:", "cleared:", "vacated:")
_NOT_SHARED = ("seed:", "tracked:", "libraries:", *_WRITES)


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
    if any(id(cache) in theirs for theirs, _ in list(kernel[_Threads].values())):
        return  # it was checked for a task that is still using it
    is_as_left = known and (known.digest, known.misses) == (digest, misses(cache))
    if not (known and is_as_left and all(holds(*read) for read in known.reads.items())):
        next(
            getattr(cache, name)
            for name in ("cache_clear", "recompile", "clear_cache")
            if hasattr(cache, name)
        )()
        kernel[_Fillings][id(cache)] = _Filling(cache, digest)


def fill_in(read: str, state: Callable[[], str]) -> None:
    """For a read whose state is known only once its task has ended."""
    for filling in list(kernel[_Fillings].values()):
        if filling.reads.get(read) == "":
            filling.reads[read] = state()


def forget_compiled() -> None:
    """In a worker, Numba would unpickle a function as the one that it compiled with the old globals."""
    if dispatcher := sys.modules.get("numba.core.dispatcher"):
        dispatcher.Dispatcher._memo.clear()


def end_warm_pool() -> None:
    """joblib keeps its processes between calls, with the modules and variables that they began with."""
    pool = getattr(sys.modules.get("joblib.externals.loky.reusable_executor"), "_executor", None)
    if pool and not pool._pending_work_items:  # or else a cell is using it
        pool.shutdown(wait=True)


class _Threads(dict[int, tuple[set[int], threading.Event]]):
    """For each thread of a pool: the ids of its task's caches, and whether it has told what it read."""


@contextmanager
def shared_by_threads(caches: list[Any]) -> Iterator[None]:
    threads, told = kernel[_Threads], threading.Event()
    threads[threading.get_ident()] = (set(map(id, caches)), told)
    try:
        yield
    finally:
        told.set()
        del threads[threading.get_ident()]


def share_reads(counts: list[tuple[Any, int]], reads: dict[str, str]) -> None:
    """After a task that may have called these caches, each given with its misses before the task."""
    fillings, threads = kernel[_Fillings], kernel[_Threads]
    own = threads.get(threading.get_ident())
    for cache, before in counts:
        filling = fillings.setdefault(id(cache), _Filling(cache, ""))
        if own or misses(cache) != before:
            filling.reads |= {
                read: state for read, state in reads.items() if not read.startswith(_NOT_SHARED)
            }
            filling.misses = misses(cache)
    if own:  # an answer may have come from a task that is still running, and has yet to tell its reads
        own[1].set()
        for theirs, told in list(threads.values()):
            while not own[0].isdisjoint(theirs) and not told.wait(0.05):  # in short waits, for Cancel
                pass
    for cache, _ in counts:
        for read, state in list(fillings[id(cache)].reads.items()):
            reads.setdefault(read, state)
