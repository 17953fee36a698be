"""`track=`: what a task depends on that oryxnb can't see, as functions to ask and paths to watch."""

from __future__ import annotations

import inspect
import os
from collections.abc import Collection
from typing import Any

from oryxnb.errors import GraphError, suggest


class Track:
    """A function, which is called with the task's parameters that it names, or with the task as `self`."""

    def __init__(self, function: Any, task: str, parameters: Collection[str]) -> None:
        self.function, self.name = function, getattr(function, "__name__", type(function).__name__)
        arguments = inspect.signature(function).parameters.values()
        self._wanted = [each.name for each in arguments if each.name in parameters or each.name == "self"]
        for each in arguments:
            is_required = each.default is each.empty and each.kind not in (
                each.VAR_POSITIONAL,
                each.VAR_KEYWORD,
            )
            if is_required and each.name not in self._wanted:
                raise GraphError(
                    f"{task} tracks {self.name}(), which takes {each.name!r}, and {task} has no such "
                    "parameter."
                    f"{suggest(each.name, parameters)}"
                )

    def arguments(self, task: Any) -> dict[str, Any]:
        return {name: task if name == "self" else task.param_kwargs[name] for name in self._wanted}


def read_tracks(given: Any, task: str, parameters: Collection[str]) -> tuple[list[Track], tuple[str, ...]]:
    """The functions, and the paths."""
    items = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not callable(item) and not isinstance(item, str | os.PathLike):
            raise GraphError(
                f"{task}'s track= takes a function to ask each time, or a path, and got a "
                f"{type(item).__name__}. "
                "Try: track=last_modified, with no brackets."
            )
    functions = [Track(item, task, parameters) for item in items if callable(item)]
    return functions, tuple(os.fspath(item) for item in items if not callable(item))
