"""Work on several columns at once. Arrow and NumPy release the GIL, so threads are enough."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKERS = min(4, os.cpu_count() or 1)  # each worker holds a piece of data, so this bounds memory too
WORTH_THREADS = 10_000  # rows: on shorter columns, threads mostly wait for the GIL


def begin(pool: ThreadPoolExecutor, work: Callable[[Item], Result], item: Item) -> Future[Result]:
    try:
        return pool.submit(work, item)
    except RuntimeError:  # pools take no work once a script's last line has run
        pool.shutdown()  # what it took before must come first
        done: Future[Result] = Future()
        done.set_result(work(item))
        return done


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS
) -> Iterator[Result]:
    """`map`, in order, which takes only a few items ahead of its consumer."""
    items, started = iter(items), deque[Future[Result]]()
    if len(first := list(islice(items, 2))) < 2:  # a small file is one piece, not worth a thread
        yield from map(work, first)
        return
    items = chain(iter(first), items)
    del first  # so that the pieces can be freed
    with ThreadPoolExecutor(workers, thread_name_prefix="oryxnb") as pool:
        for item in items:
            started.append(begin(pool, work, item))
            if len(started) > workers:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def shared_out(work: Callable[[Item], Result], items: Sequence[Item], workers: int = WORKERS) -> list[Result]:
    """`map` over items that are all at hand. Each thread, the caller's too, takes the next in line."""
    waiting, results, errors = deque(enumerate(items)), dict[int, Result](), list[BaseException]()

    def take_turns() -> None:
        while not errors:
            try:
                at, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[at] = work(item)
            except BaseException as error:  # the caller raises it, once the others have stopped
                errors.append(error)

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread starts once a script's last line has run
            for _ in range(min(workers, len(items)) - 1):
                helper = threading.Thread(target=take_turns, name="oryxnb helper")
                helper.start()
                helpers.append(helper)
        take_turns()
    finally:
        waiting.clear()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]
    return [results[at] for at in range(len(items))]
