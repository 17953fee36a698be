"""Saying what a call is doing, once a person has waited a tenth of a second for it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

from oryxnb.attempts.failures import stopping_briefly
from oryxnb.tracking.recorder import recorders

QUIET_SECONDS = 0.1
T = TypeVar("T")


class Screen(Protocol):
    def draw(self, text: str, share: float | None) -> None: ...

    def clear(self) -> None: ...


def terminal() -> Screen | None:
    if not getattr(sys.stderr, "isatty", bool)():
        return None
    from oryxnb.views.terminal import Line

    return Line()


# The last of these gives the place where the caller would see a sign now, if there is one.
screens: list[Callable[[], Screen | None]] = [terminal]


class _Sign(threading.local):
    """What the calling thread's outermost wait shows: a text, and the share done if that is known."""

    state: list[tuple[str, float | None]] | None = None


_sign = _Sign()


@contextmanager
def showing(text: str) -> Iterator[None]:
    """Also a decorator. A wait inside another shares its sign, and a running task has its run's."""
    is_outermost = _sign.state is None and threading.current_thread() is threading.main_thread()
    screen = screens[-1]() if is_outermost and not recorders() else None
    if screen is None:
        yield
        return
    state: list[tuple[str, float | None]] = [(text, None)]
    done = threading.Event()

    def keep_drawing() -> None:
        while not done.wait(QUIET_SECONDS):
            screen.draw(*state[0])

    drawer = threading.Thread(target=keep_drawing, name="oryx-wait", daemon=True)
    drawer.start()
    _sign.state = state
    try:
        with stopping_briefly():
            yield
    finally:
        _sign.state = None
        done.set()
        drawer.join()
        screen.clear()


def say(text: str, share: float | None = None) -> None:
    if _sign.state:
        _sign.state[0] = (text, share)


def counted(items: Sequence[T], text: str) -> Iterator[T]:
    for done, item in enumerate(items):
        say(f"{text}: {done:,} of {len(items):,}", done / len(items))
        yield item
