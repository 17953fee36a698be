"""Publishing a run's output only when all of it is ready."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from oryxnb.operators.errors import WriteError


class Outputs:
    """What the writers of one run have staged. `cleanup` closes when the run ends, however it ends."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.connections: dict[Any, Any] = {}  # one transaction for each database
        self.commits: list[tuple[str, Callable[[], Any]]] = []
        self.notes: list[str] = []
        self.at_stake: set[Any] = set()  # the targets that hold something else now
        self.is_published = False
        self._targets: set[Any] = set()

    def claim(self, target: Any, shown: str) -> None:
        if target in self._targets:
            raise WriteError(
                f"Two writers would both replace {shown}. Give each a target of its own, "
                "or join the branches before one writer."
            )
        self._targets.add(target)

    def publish(self, then: Callable[[], None]) -> None:
        done: list[str] = []
        with _interrupt_put_off():
            for shown, commit in self.commits:
                try:
                    commit()
                except BaseException as error:  # each store has errors of its own
                    already = f" Already published: {', '.join(dict.fromkeys(done))}." if done else ""
                    if not isinstance(error, Exception):
                        error.add_note(f"Stopped while publishing {shown}, so check it.{already}")
                        raise
                    raise WriteError(f"Could not publish {shown}: {error}.{already}") from error
                done.append(shown)
            self.is_published = True
            then()


@contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """Stop takes effect after the block, and not between two commits. A second Stop does not wait."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    put_off: list[Any] = []

    def note(*arguments: Any) -> None:
        put_off.append(arguments)
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if put_off:
        handler(*put_off[0])
