"""Saying what a call is doing, once a person has waited a tenth of a second for it."""

from __future__ import annotations

import builtins
import contextvars
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from html import escape
from typing import Any, Protocol, TextIO, TypeVar

from oryxnb.attempts.failures import stopping_briefly
from oryxnb.tracking.recorder import recorders

QUIET_SECONDS = 0.1
T = TypeVar("T")


class Screen(Protocol):
    def draw(self, text: str, share: float | None) -> None: ...

    def clear(self) -> None: ...


class Line:
    """One line of text, rewritten in place."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._width = stream, 0

    def draw(self, text: str, share: float | None = None) -> None:
        text = text[: shutil.get_terminal_size().columns - 1]
        # The cursor goes back to the margin, so that what a task prints replaces the line.
        print(f"\r{text.ljust(self._width)}\r", end="", file=self._stream, flush=True)
        self._width = len(text)

    def clear(self) -> None:
        if self._width:
            self.draw("")


class CellBar:
    """A bar in the cell that made it. A cell's waits and runs share one, which goes away between them."""

    def __init__(self) -> None:
        self._cell = contextvars.copy_context()  # it tells the kernel which cell an output belongs to
        self._handle: Any = None
        self._shown: tuple[str, float | None] | None = None
        self.lock = threading.RLock()

    def draw(self, text: str, share: float | None) -> None:
        value = "" if share is None else f'value="{share:.3f}" '
        bar = f'<progress {value}style="vertical-align: middle"></progress>'
        html = f'<div class="oryx-progress tex2jax_ignore mathjax_ignore">{bar} &nbsp;{escape(text)}</div>'
        bundle = {"text/html": html, "text/plain": text}
        with self.lock:
            if self._handle is None:
                display = vars(builtins)["display"]  # IPython puts it there
                self._handle = self._cell.run(display, bundle, raw=True, display_id=True)
            elif self._shown != (text, share):
                self._handle.update(bundle, raw=True)
            self._shown = (text, share)

    def clear(self) -> None:
        with self.lock:
            if self._shown:
                self._shown = None
                self._handle.update({"text/plain": ""}, raw=True)


def terminal() -> Line | None:
    return Line(sys.stderr) if getattr(sys.stderr, "isatty", bool)() else None


# The last of these gives the place where the caller would see a sign now, if there is one.
screens: list[Callable[[], Screen | None]] = [terminal]


class _Sign(threading.local):
    """What the calling thread's outermost wait shows: a text, and the share done if that is known."""

    state: list[tuple[str, float | None]] | None = None
    ending: ExitStack | None = None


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
    _sign.state, _sign.ending = state, (ending := ExitStack())
    try:
        ending.callback(screen.clear)
        ending.enter_context(ticking(lambda: screen.draw(*state[0]), QUIET_SECONDS))
        with stopping_briefly():
            yield
    finally:
        _sign.state = _sign.ending = None
        ending.close()


def end_sign() -> None:
    """Before a wait's result is shown."""
    if _sign.ending:
        _sign.ending.close()


@contextmanager
def ticking(tick: Callable[[], object], every: float) -> Iterator[None]:
    """Call from another thread, so that the work pays nothing. Work that ends at once gets no call."""
    done = threading.Event()

    def keep_ticking() -> None:
        pause = QUIET_SECONDS
        while not done.wait(pause):
            tick()
            pause = every

    ticker = threading.Thread(target=keep_ticking, name="oryx-wait", daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()


def say(text: str, share: float | None = None) -> None:
    if _sign.state:
        _sign.state[0] = (text, share)


def counted(items: Sequence[T], text: str) -> Iterator[T]:
    for done, item in enumerate(items):
        say(f"{text}: {done:,} of {len(items):,}", done / len(items))
        yield item
