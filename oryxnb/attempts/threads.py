"""Running a task's body on a thread of its own, with the caller's context and library settings."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from oryxnb.attempts.interrupts import interrupt
from oryxnb.fingerprint import settings
from oryxnb.tracking.recorder import Recorder, active


def _as_here(call: Callable[[], Any]) -> Callable[[], Any]:
    notebooks = settings.read_for_this_thread()

    def there() -> Any:
        settings.write_for_this_thread(notebooks)
        return call()

    return partial(contextvars.copy_context().run, there)


def awaited(coroutine: Any, recorder: Recorder) -> Any:
    """A kernel's own thread already has an event loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    def wait() -> Any:
        active[threading.get_ident()] = recorder
        try:
            return asyncio.run(coroutine)
        finally:
            del active[threading.get_ident()]

    pool = ThreadPoolExecutor(1, "oryx-async")
    try:
        return pool.submit(_as_here(wait)).result()
    finally:
        pool.shutdown(wait=False)


def ends_within(seconds: float, call: Callable[[], None], before_stopping: Callable[[], None]) -> bool:
    """If it does not, it is interrupted, and not waited for."""
    raised: list[BaseException] = []
    body = _as_here(call)

    def run() -> None:
        try:
            body()
        except BaseException as error:
            raised.append(error)

    thread = threading.Thread(target=run, name="oryx-timed", daemon=True)
    thread.start()
    try:
        deadline = time.monotonic() + seconds
        while thread.is_alive() and (left := deadline - time.monotonic()) > 0:
            thread.join(min(left, 0.05))  # in short waits, so that Cancel gets through
    finally:
        if is_overdue := thread.is_alive():
            before_stopping()
            interrupt(thread.ident)
    if raised and not is_overdue:
        raise raised[0]
    return not is_overdue
