"""Writing a file on a second thread, so that an encoder need not wait for the disk."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from concurrent.futures import Future

_PIECES_AHEAD = 8


class _Sink:
    closed = False

    def __init__(self, begin_writing: Callable[[bytes], Future[int]]) -> None:
        self._begin_writing = begin_writing
        self._pending: deque[Future[int]] = deque()

    def write(self, piece: Any) -> None:
        self._pending.append(self._begin_writing(bytes(piece)))
        self.catch_up(_PIECES_AHEAD)

    def close(self) -> None:
        """The file is its opener's to close."""

    def catch_up(self, ahead: int) -> None:
        while len(self._pending) > ahead:
            self._pending.popleft().result()


@contextmanager
def written_behind(file: BinaryIO, is_large: bool) -> Iterator[Any]:
    """What to write to in place of `file`. On leaving, all is written, or the disk's error is raised."""
    if not is_large or not threading.main_thread().is_alive():  # executors can't be imported after that
        yield file
        return
    from concurrent.futures import ThreadPoolExecutor

    import pyarrow as pa

    from oryxnb.tables.threads import begin

    with ThreadPoolExecutor(1, "oryx-write") as writer:
        sink = _Sink(partial(begin, writer, file.write))
        with pa.BufferedOutputStream(pa.PythonFile(sink, "w"), 1 << 20) as buffered:
            yield buffered
        sink.catch_up(0)
