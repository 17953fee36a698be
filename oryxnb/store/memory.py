"""The outputs of TaskCache tasks, which last as long as the kernel."""

from __future__ import annotations

from typing import Any

EARLIER_VERSIONS_BYTES = 256 << 20

objects: dict[bytes, Any] = {}  # values that can't be pickled, and so can't be copied either
_newest: dict[tuple[str, str], tuple[int, bytes]] = {}
_earlier: dict[tuple[str, str, int], bytes] = {}
_earlier_bytes = 0


def keep(store: str, task: str, created: int, blob: bytes) -> None:
    global _earlier_bytes
    if replaced := _newest.get((store, task)):
        _earlier[store, task, replaced[0]] = replaced[1]
        _earlier_bytes += len(replaced[1])
        while _earlier_bytes > EARLIER_VERSIONS_BYTES:
            _earlier_bytes -= len(_earlier.pop(next(iter(_earlier))))
    _newest[store, task] = (created, blob)


def find(store: str, task: str, created: int) -> bytes | None:
    newest = _newest.get((store, task))
    return newest[1] if newest and newest[0] == created else _earlier.get((store, task, created))
