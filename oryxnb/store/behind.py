"""Writing a file on a second thread, so that an encoder need not wait for the disk.

A plain thread, since an executor refuses work once the main script has ended, and a run may outlive that.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

_PIECES_AHEAD = 8


class _Sink:
    closed = False

    def __init__(self, file: BinaryIO) -> None:
        import queue

        self.error: Exception | None = None
        self.pieces: queue.Queue[bytes | None] = queue.Queue(_PIECES_AHEAD)
        self.writer = threading.Thread(target=self._drain, args=[file], name="oryx-write", daemon=True)

    def write(self, piece: Any) -> None:
        self.pieces.put(bytes(piece))

    def close(self) -> None:
        """The file is its opener's to close."""

    def _drain(self, file: BinaryIO) -> None:
        for piece in iter(self.pieces.get, None):
            try:
                if self.error is None:
                    file.write(piece)
            except Exception as error:  # raised again on the encoder's thread
                self.error = error


@contextmanager
def written_behind(file: BinaryIO, is_large: bool) -> Iterator[Any]:
    """What to write to in place of `file`. On leaving, all is written, or the disk's error is raised."""
    if not is_large or not threading.main_thread().is_alive():  # early Python 3.12 starts no thread then
        yield file
        return
    import pyarrow as pa

    sink = _Sink(file)
    sink.writer.start()
    try:
        with pa.BufferedOutputStream(pa.PythonFile(sink, "w"), 1 << 20) as buffered:
            yield buffered
    finally:
        sink.pieces.put(None)
        sink.writer.join()
    if sink.error:
        raise sink.error
