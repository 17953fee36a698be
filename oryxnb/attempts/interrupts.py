"""Stopping Python code in another thread. A blocking call is waited out; only a process stops at once."""

from __future__ import annotations

import _thread
import ctypes
import dis
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

from oryxnb.tracking.stacks import stack_of

_RETRY_SECONDS = 0.01
_TO_FINISH_SECONDS = 0.2
_STORING = ("oryxnb.attempts.saving", "oryxnb.attempts.notes")
T = TypeVar("T")
_lock = threading.Lock()
_put_off: dict[int, FrameType] = {}  # a thread's outermost frame tells it from a later one with its number


class _Raised(threading.local):
    last: BaseException | None = None


# The last stop in this thread. Code may catch one and return part of its work, as sklearn's networks do.
raised = _Raised()


class Cancelled(BaseException):
    """Not an Exception, so that a task's own `except Exception` lets it through."""

    def __init__(self) -> None:
        raised.last = Cancelled.__new__(Cancelled)  # not this one, whose traceback would keep its frames


@contextmanager
def noting_interrupts() -> Iterator[None]:
    """The kernel's interrupt goes into `raised` too."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def note(*arguments: Any) -> None:
        try:
            handler(*arguments)
        except KeyboardInterrupt:
            raised.last = KeyboardInterrupt()
            raise

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is note:
            signal.signal(signal.SIGINT, handler)


class Holdup:
    """A `with` block that another thread may interrupt, if the main one is in it. Nothing after it is hit."""

    def __init__(self) -> None:
        self._depth, self._sending = 0, threading.Lock()

    def __enter__(self) -> None:
        self._depth += threading.current_thread() is threading.main_thread()

    def __exit__(self, *error: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth -= 1
            with self._sending:  # an interrupt that is on its way lands here
                pass

    def interrupt(self) -> bool:
        """As Jupyter's Stop button does, so child processes get it too. Says whether it did."""
        with self._sending:
            if not self._depth:
                return False
            if sys.platform == "win32":
                _thread.interrupt_main()
            elif os.getpgrp() == os.getpid():
                os.killpg(os.getpid(), signal.SIGINT)
            else:
                os.kill(os.getpid(), signal.SIGINT)
            return True


class _Nothing(BaseException):
    """Raised only to be caught."""


class Stopper:
    """Cancels a run from another thread. It raises only inside a task, never in the middle of a commit."""

    def __init__(self) -> None:
        self.cancelled = False
        self._guard = threading.Lock()
        self._in_body: int | None = None  # the run's thread, while it is in a task

    def cancel(self) -> None:
        """A second call waits for nothing to finish."""
        with self._guard:
            patient_with, self.cancelled = not self.cancelled and self._in_body, True
        if patient_with:
            _unless_it_finishes(patient_with, self._stop_body)
        else:
            self._stop_body()

    def _stop_body(self) -> None:
        with self._guard:
            thread, self._in_body = self._in_body, None  # once only: the task may be cleaning up
            interrupt(thread)

    def call(self, body: Callable[[], T]) -> T:
        thread = threading.get_ident()
        try:
            with self._guard:
                self._in_body = None if self.cancelled else thread
            if self.cancelled:
                raise Cancelled
            return body()
        finally:
            with self._guard:
                self._in_body = None
                if self.cancelled:
                    interrupt(thread, withdraw=True)


def interrupt(thread: int | None, withdraw: bool = False) -> None:
    if thread is None:
        return
    with _lock:
        _put_off.pop(thread, None)
        if withdraw:
            _raise_in(thread, None)
        elif stack := stack_of(thread):
            _put_off[thread] = stack[-1]
    if not withdraw:
        _deliver(thread)


def _unless_it_finishes(thread: int, stop: Callable[[], None]) -> None:
    """Call `stop`, unless the thread's task is as good as done.

    A blocking call has to be waited out in any case, and is often all of a task's work. So a task that is
    in one, or is storing its output, gets a moment after that in which to end.
    """
    stack = stack_of(thread)
    top, at = (stack[0], stack[0].f_lasti) if stack else (None, 0)
    # In a loop, being at the same place does not show that it is the same call.
    may_be_blocked = top is not None and not _is_in_a_loop(top, at)

    def is_held() -> bool:
        now = stack_of(thread)
        is_blocked = may_be_blocked and now[:1] == [top] and now[0].f_lasti == at
        return is_blocked or any(frame.f_globals.get("__name__") in _STORING for frame in now)

    def wait() -> None:
        time.sleep(_RETRY_SECONDS)
        for _ in range(2):  # the call, then the storing
            if is_held():
                while is_held():
                    time.sleep(_RETRY_SECONDS)
                time.sleep(_TO_FINISH_SECONDS)
        stop()

    if is_held():
        threading.Thread(target=wait, name="oryx-cancel", daemon=True).start()
    else:
        stop()


def _is_in_a_loop(frame: FrameType, at: int) -> bool:
    steps = dis.get_instructions(frame.f_code)
    return any("JUMP_BACKWARD" in step.opname and step.argval <= at < step.offset for step in steps)


def _deliver(thread: int) -> None:
    """An import is let finish: a package that is stopped half way stays broken until Python restarts."""
    with _lock:
        outermost, stack = _put_off.pop(thread, None), stack_of(thread)
        if not stack or stack[-1] is not outermost:
            return
        if not any(frame.f_code.co_filename.startswith("<frozen importlib") for frame in stack):
            _raise_in(thread, Cancelled)
            return
        _put_off[thread] = stack[-1]
    retry = threading.Timer(_RETRY_SECONDS, _deliver, [thread])
    retry.daemon = True
    retry.start()


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    """Python 3.11 keeps one flag for all threads, which only a raised exception clears.

    While it is set, code under a debugger or a profiler hangs. So this thread raises one at once. The other
    thread sets the flag again when it next runs, if its own exception is still to come.
    """
    send, here = ctypes.pythonapi.PyThreadState_SetAsyncExc, ctypes.c_ulong(threading.get_ident())
    send(ctypes.c_ulong(thread), error and ctypes.py_object(error))
    if sys.version_info < (3, 12):
        try:  # noqa: SIM105 (calling `suppress` could hang)
            send(here, ctypes.py_object(_Nothing))
        except _Nothing:
            pass
