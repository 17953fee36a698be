"""Looking at what a thread is running."""

from __future__ import annotations

import sys
import threading
from types import FrameType

from oryxnb.basics import collector_paused


def stack_of(thread: int | None) -> list[FrameType]:
    """The innermost frame comes first. A thread that has ended has none."""
    frame: FrameType | None
    if thread == threading.get_ident():
        frame = sys._getframe(1)
    else:
        with collector_paused():  # on Python 3.11, a collection inside this call can hang the process
            frame = sys._current_frames().get(thread or 0)
    stack = []
    while frame:
        stack.append(frame)
        frame = frame.f_back
    return stack
