"""Stopping Python code in another thread. A blocking call is waited out; only a process stops at once."""

from __future__ import annotations

import ctypes
import sys
import threading
from types import FrameType

_RETRY_SECONDS = 0.01
_lock = threading.Lock()
_put_off: dict[int, FrameType] = {}  # a thread's outermost frame tells it from a later one with its number


class Cancelled(BaseException):
    """Not an Exception, so that a task's own `except Exception` lets it through."""


def interrupt(thread: int | None, withdraw: bool = False) -> None:
    if thread is None:
        return
    with _lock:
        _put_off.pop(thread, None)
        if withdraw:
            _raise_in(thread, None)
        elif stack := _stack_of(thread):
            _put_off[thread] = stack[-1]
    if not withdraw:
        _deliver(thread)


def _deliver(thread: int) -> None:
    """An import is let finish: a package that is stopped half way stays broken until Python restarts."""
    with _lock:
        outermost, stack = _put_off.pop(thread, None), _stack_of(thread)
        if not stack or stack[-1] is not outermost:
            return
        if not any(frame.f_code.co_filename.startswith("<frozen importlib") for frame in stack):
            _raise_in(thread, Cancelled)
            return
        _put_off[thread] = stack[-1]
    retry = threading.Timer(_RETRY_SECONDS, _deliver, [thread])
    retry.daemon = True
    retry.start()


def _stack_of(thread: int) -> list[FrameType]:
    stack, frame = [], sys._current_frames().get(thread)
    while frame:
        stack.append(frame)
        frame = frame.f_back
    return stack


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error and ctypes.py_object(error))
