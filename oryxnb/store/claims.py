"""Who is computing what, so that kernels sharing a store compute each task once.

A claim is a lock on one byte of one file. The system frees it when its process dies, and it costs
2 µs, where a lock file for each task would cost more than a small task does.
"""

from __future__ import annotations

import errno
import os
import sys
import threading
from contextlib import suppress
from functools import cache

from xxhash import xxh3_64_intdigest

from oryxnb.store.database import store_error
from oryxnb.store.location import make_folder

if sys.platform == "win32":
    import msvcrt

    def _lock(file: int, byte: int, hold: bool) -> None:
        os.lseek(file, byte, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if hold else msvcrt.LK_UNLCK, 1)
else:
    import fcntl

    def _lock(file: int, byte: int, hold: bool) -> None:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if hold else fcntl.LOCK_UN, 1, byte)


class Claims:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_APPEND)
        # The system's locks don't tell one thread from another. Byte -> whether the system has it locked.
        self._holders: dict[int, bool] = {}
        self._guard = threading.Lock()

    def take(self, key: str) -> int | None:
        """The claim, or None if another thread or process has it."""
        byte = (1 << 30) + (xxh3_64_intdigest(key.encode()) >> 34)
        with self._guard:
            if byte in self._holders:
                return None
            try:
                _lock(self._file, byte, True)
                self._holders[byte] = True
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return None
                # A file system without locks: two kernels may then repeat each other's work.
                self._holders[byte] = False
        return byte

    def release(self, claim: int) -> None:
        with self._guard:
            if self._holders.pop(claim, False):
                _lock(self._file, claim, False)

    def announce(self) -> None:
        """Count one commit. The count is the file's length, which costs far less to ask than SQLite."""
        with suppress(OSError):  # on a full disk, the commit itself reports it
            os.write(self._file, b".")

    def commits(self) -> int:
        with self._guard:
            return os.lseek(self._file, 0, os.SEEK_END)


def commits_so_far(folder: str) -> int:
    path = os.path.join(folder, "claims")
    return os.path.getsize(path) if os.path.exists(path) else 0


def claims_in(folder: str) -> Claims:
    path = os.path.join(folder, "claims")
    try:
        make_folder(folder)
        if not os.path.exists(path):
            open(path, "ab").close()
        status = os.stat(path)
        return _opened(os.path.realpath(path), status.st_dev, status.st_ino)
    except OSError as error:
        raise store_error(folder, error) from error


@cache
def _opened(path: str, device: int, inode: int) -> Claims:
    # Opened once and never closed: closing any descriptor of a file drops all of a process's locks on it.
    return Claims(path)
