"""Keeping what each task prints with that task, whichever thread it prints from."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from oryxnb.tracking.recorder import recorders

LONGEST_LOG = 200_000
_lock = threading.Lock()
_users: dict[int, int] = {}


def _tap(stream: Any) -> None:
    write = stream.write

    def tapped(text: str) -> Any:
        for recorder in recorders()[:1]:
            printed = recorder.printed
            printed.append(text)
            if len(printed) > LONGEST_LOG:
                del printed[LONGEST_LOG // 4 : -LONGEST_LOG // 4]
            if not recorder.echo:
                return len(text)
        return write(text)

    stream.write = tapped


@contextmanager
def capturing() -> Iterator[None]:
    """Tap the streams themselves, not `sys.stdout`: log handlers hold on to the streams."""
    streams = list({id(stream): stream for stream in (sys.stdout, sys.stderr)}.values())
    with _lock:
        for stream in streams:
            _users[id(stream)] = _users.get(id(stream), 0) + 1
            if _users[id(stream)] == 1:
                with suppress(AttributeError):
                    _tap(stream)
    try:
        yield
    finally:
        with _lock:
            for stream in streams:
                _users[id(stream)] -= 1
                if not _users[id(stream)]:
                    with suppress(AttributeError):
                        del stream.write


def joined(printed: list[str]) -> str:
    text = "".join(printed)
    half = LONGEST_LOG // 2
    return text if len(text) <= LONGEST_LOG else f"{text[:half]}\n[... cut ...]\n{text[-half:]}"
