"""Asking `reader.py`, in a process of its own, what is in the user's files."""

from __future__ import annotations

import atexit
import errno
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import xxhash

from oryxnb.fingerprint import reader

_AT_A_TIME = 200
listeners: list[Callable[[list[str]], None]] = []  # each hears which files are about to be opened


class _Reader:
    """The process starts on first use, and ends when this one does, since its input then closes."""

    def __init__(self) -> None:
        self._process: Any = None
        self._lock = threading.Lock()

    def ask(self, verb: str, paths: list[str], target: str = "") -> list[str]:
        ending = target and "\0" + target
        request = " ".join([verb + os.fsencode(path + ending).hex() for path in paths])
        with self._lock:
            for listener in listeners:
                listener(paths)
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._process = _start()
            try:
                print(request, file=self._process.stdin, flush=True)
                answer = self._process.stdout.readline()
            except BaseException:  # after an interrupt, its answer would be taken for the next one's
                self.stop()
                raise
        return answer[:-1].split(" ") if answer.endswith("\n") else [""] * len(paths)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()


def _start() -> Any:
    import subprocess

    packages = os.path.dirname(os.path.dirname(xxhash.__file__))
    return subprocess.Popen(
        [sys.executable, "-S", "-P", reader.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=packages,
        env={**os.environ, "PYTHONPATH": packages},
        text=True,
        start_new_session=True,  # the kernel's interrupt goes to its whole group
    )


_process = _Reader()
atexit.register(_process.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.__init__)  # type: ignore[misc]


def digests(paths: list[str]) -> list[str]:
    """Of files given by absolute paths. One that can't be read gets an empty text."""
    starts = range(0, len(paths), _AT_A_TIME)
    return [digest for start in starts for digest in _process.ask("d", paths[start : start + _AT_A_TIME])]


def beginning(path: str) -> bytes:
    return bytes.fromhex(_process.ask("b", [path])[0])


def copy(source: str, target: str) -> None:
    """Both paths are absolute."""
    if code := int(_process.ask("c", [source], target)[0] or errno.EIO):
        raise OSError(code, os.strerror(code), source)
