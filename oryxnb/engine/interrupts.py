"""Stopping Python code in another thread. A blocking call is waited out; only a process stops at once."""

from __future__ import annotations


class Cancelled(BaseException):
    """Not an Exception, so that a task's own `except Exception` lets it through."""


def interrupt(thread: int | None, withdraw: bool = False) -> None:
    import ctypes

    if thread is not None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread), None if withdraw else ctypes.py_object(Cancelled)
        )
