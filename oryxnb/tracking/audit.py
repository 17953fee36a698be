"""The one audit hook. Python calls each hook for every event, even `id()`, and none can be taken out."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]
_listeners: dict[str, list[Listener]] = {}
_lock = threading.Lock()


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)


def listen(events: Iterable[str], listener: Listener) -> None:
    with _lock:
        if not _listeners:
            sys.addaudithook(_hook)
        for event in events:
            _listeners.setdefault(event, []).append(listener)
