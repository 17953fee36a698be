"""Keeping the kernel's interrupt out of steps that must not be left half done."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def interrupt_put_off() -> Iterator[None]:
    """Stop takes effect after the block. A second Stop does not wait."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    put_off: list[Any] = []

    def note(*arguments: Any) -> None:
        put_off.append(arguments)
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if put_off:
        handler(*put_off[0])
