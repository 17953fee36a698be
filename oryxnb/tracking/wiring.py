"""What `requires()` reads from the disk. Each plan calls it afresh, so only a view that stays open cares."""

from __future__ import annotations

import glob
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from oryxnb.fingerprint.files import state_of
from oryxnb.tracking.recorder import Recorder

T = TypeVar("T")

# By thread: those that wait for its next `requires()`, and those that are hearing one.
waiting: dict[int, WiringReads] = {}
hearing: dict[int, WiringReads] = {}


class WiringReads(Recorder):
    """Each state is taken just before the read, so an edit made during the plan is not missed."""

    def __init__(self) -> None:
        super().__init__()
        self._states: dict[tuple[str, str], str] = {}

    def look(self, kind: str, path: str) -> None:
        path = os.path.abspath(path)
        if kind in ("exists", "file") and not os.path.isdir(path):
            kind = "times"  # it may have asked for those, and a change only costs a plan
        if (kind, path) not in self._states:
            self._states[kind, path] = state_of(f"{kind}:{path}")

    def given_to_a_library(self, path: str) -> None:
        """Whose compiled code may read it as a file, a folder or a pattern."""
        if os.path.isdir(path):
            path = os.path.join(glob.escape(path), "*")
        self.look("pattern times" if glob.has_magic(path) and not os.path.exists(path) else "exists", path)

    def on_disk(self) -> list[tuple[str, str]]:
        """Each read and its state, without what it writes itself, which every plan would change."""
        looks = self._states.items()
        return [(f"{kind}:{path}", state) for (kind, path), state in looks if path not in self._own]


def heard(requires: Callable[..., T], *arguments: Any) -> T:
    if not waiting or (thread := threading.get_ident()) not in waiting:
        return requires(*arguments)
    reads = hearing[thread] = waiting.pop(thread)
    try:
        return requires(*arguments)
    finally:
        del hearing[thread]
        waiting[thread] = reads
