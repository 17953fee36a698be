"""The outputs of TaskCache tasks, which last as long as the kernel."""

from __future__ import annotations

from typing import Any

from oryxnb.kernel import kernel

EARLIER_VERSIONS_BYTES = 256 << 20


class Memory:
    def __init__(self) -> None:
        self.objects: dict[bytes, Any] = {}  # values that can't be pickled, and so can't be copied either
        self._newest: dict[tuple[str, str], tuple[int, bytes]] = {}
        self._earlier: dict[tuple[str, str, int], bytes] = {}
        self._earlier_bytes = 0

    def keep(self, store: str, task: str, created: int, blob: bytes) -> None:
        if replaced := self._newest.get((store, task)):
            self._earlier[store, task, replaced[0]] = replaced[1]
            self._earlier_bytes += len(replaced[1])
            while self._earlier_bytes > EARLIER_VERSIONS_BYTES:
                self._earlier_bytes -= len(self._earlier.pop(next(iter(self._earlier))))
        self._newest[store, task] = (created, blob)

    def find(self, store: str, task: str, created: int) -> bytes | None:
        newest = self._newest.get((store, task))
        return newest[1] if newest and newest[0] == created else self._earlier.get((store, task, created))


def memory() -> Memory:
    return kernel[Memory]
