"""Work on several columns at once. Arrow and NumPy release the GIL, so threads are enough."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS = min(4, os.cpu_count() or 1)  # each worker holds a piece of data, so this bounds memory too


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS
) -> Iterator[Result]:
    """`map`, in order, which takes only a few items ahead of its consumer."""
    started: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers, thread_name_prefix="oryxnb") as pool:
        for item in items:
            try:
                started.append(pool.submit(work, item))
            except RuntimeError:  # pools take no work once a script's last line has run
                started.append(Future())
                started[-1].set_result(work(item))
            if len(started) > workers:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
