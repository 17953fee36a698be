"""What runs tell their views. Listeners are called on the run's thread, and must be quick."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from oryxnb.engine.graph import Node
    from oryxnb.engine.scheduler import Run
    from oryxnb.store import Record


class RunStarted(NamedTuple):
    run: Run


class TaskChanged(NamedTuple):
    run: Run
    node: Node
    status: str
    record: Record | None


class RunFinished(NamedTuple):
    run: Run


class StoreChanged:
    """A reset, an undo, an accept or a gc."""


Event = RunStarted | TaskChanged | RunFinished | StoreChanged
listeners: list[Callable[[Event], None]] = []


def subscribe(listener: Callable[[Event], None]) -> Callable[[], None]:
    """Hear every run in this process, until the function given back is called."""
    listeners.append(listener)
    return lambda: listeners.remove(listener) if listener in listeners else None


def emit(event: Event) -> None:
    for listener in listeners[:]:
        listener(event)
