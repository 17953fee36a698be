"""A fan-out over a task's output, whose items are not known until that task has run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.basics import is_frame
from oryxnb.errors import GraphError
from oryxnb.tasks.parameters import Parameter

if TYPE_CHECKING:
    from oryxnb.tasks.base import Task


class Question(NamedTuple):
    """One `cls` is wanted for each combination in `grid`, where `sources` stand for their outputs."""

    cls: type[Task]
    shared: dict[str, Any]
    grid: dict[str, Any]
    sources: dict[str, Task]


# Gives each source's output by its name in the grid, or None while they are not known.
Answerer = Callable[[Question], dict[str, Any] | None]
_planning = threading.local()


@contextmanager
def answered_by(answerer: Answerer) -> Iterator[None]:
    outer = vars(_planning).get("answerer")
    _planning.answerer = answerer
    try:
        yield
    finally:
        _planning.answerer = outer


def values_for(question: Question) -> dict[str, Any]:
    """The grid, with items in place of tasks. Until a plan knows them, there are none."""
    if answerer := vars(_planning).get("answerer"):
        outputs = answerer(question)
    else:  # requires() was called by hand
        outputs = {name: source.outputLoad() for name, source in question.sources.items()}  # type: ignore[attr-defined]
    return question.grid | {
        name: _items(name, source, outputs[name]) if outputs else []
        for name, source in question.sources.items()
    }


def _items(name: str, source: Task, output: Any) -> list[Any]:
    if (
        isinstance(output, str | bytes)
        or (is_frame(output) and output.ndim > 1)
        or not hasattr(output, "__len__")
    ):
        raise GraphError(
            f"{source} gave a value of type {type(output).__name__}, which has no items to use as {name}=. "
            f"Have it give a list, such as sorted(frame[{name!r}].unique())."
        )
    items = sorted(output, key=repr) if isinstance(output, set | frozenset) else output
    return list(map(Parameter().normalize, items))
