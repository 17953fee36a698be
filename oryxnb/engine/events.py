"""What runs tell their views. Listeners are called on the run's thread, and must be quick."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from oryxnb.engine.graph import Node
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.location import Location

if TYPE_CHECKING:
    from oryxnb.workflow.runs import Run


class RunStarted(NamedTuple):
    run: Run


class TaskChanged(NamedTuple):
    run: Run
    node: Node
    status: str
    record: RunRecord | None


class GraphGrew(NamedTuple):
    """A fan-out has got its children, or a task has yielded others."""

    run: Run


class RunFinished(NamedTuple):
    run: Run


class StoreChanged:
    """A reset, an undo, an accept or a gc."""


Event = RunStarted | TaskChanged | GraphGrew | RunFinished | StoreChanged
listeners: list[Callable[[Event], None]] = []


class _Runs(list["Run"]):
    pass


def runs() -> list[Run]:
    """Those that are under way in this process."""
    return kernel[_Runs]


def runs_in(location: Location) -> list[Run]:
    return [run for run in runs()[:] if run.plan.location == location]


def is_running_in_this_thread(task: str) -> bool:
    return any(task in run.running and run.thread is threading.current_thread() for run in runs()[:])


def subscribe(listener: Callable[[Event], None]) -> Callable[[], None]:
    """Hear every run in this process, until the function given back is called."""
    listeners.append(listener)
    return lambda: listeners.remove(listener) if listener in listeners else None


def emit(event: Event) -> None:
    for listener in listeners[:]:
        listener(event)
