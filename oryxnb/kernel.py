"""All that oryxnb remembers until the process ends, in one object."""

from __future__ import annotations

import os
from typing import Any, TypeVar

T = TypeVar("T")


class Kernel:
    """`kernel[SomeClass]` is this process's one instance of that class."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Forget everything, as a new process would."""
        self.id = os.urandom(8).hex()
        self._parts: dict[type, Any] = {}

    def __getitem__(self, kind: type[T]) -> T:
        try:
            return self._parts[kind]  # type: ignore[no-any-return]
        except KeyError:
            return self._parts.setdefault(kind, kind())  # type: ignore[no-any-return]


kernel = Kernel()
