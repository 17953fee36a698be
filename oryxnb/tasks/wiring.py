"""The decorators that wire tasks together and pass parameters up the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from oryxnb.errors import GraphError, ParameterError
from oryxnb.tasks.base import Task, as_task, is_task_class
from oryxnb.tasks.spec import Link, forget_specs

T = TypeVar("T", bound=type[Task])


class Fanouts(dict[Any, Task]):
    """Required tasks by label, and which of the labels each fan-out made."""

    groups: dict[Any, dict[Any, Any]]


def _targets(given: tuple[Any, ...], decorator: str) -> tuple[dict[Any, Any], bool]:
    named = len(given) == 1 and isinstance(given[0], dict)
    items = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    targets = dict(given[0]) if named else dict(enumerate(items))
    for target in targets.values() or [None]:
        if not is_task_class(target) and as_task(target) is None:
            raise GraphError(
                f"@{decorator} takes tasks, and got {target!r}. Try: @oryxnb.{decorator}(SomeTask)"
            )
    return targets, named


def _decorator(link: Link) -> Callable[[T], T]:
    def decorate(cls: T) -> T:
        if not isinstance(cls, type):
            raise GraphError(
                f"{getattr(cls, '__name__', cls)} is not a task yet. Put @oryxnb.task just above its def. "
                "If it is above this decorator, swap the two lines."
            )
        if not is_task_class(cls):
            raise GraphError(f"{cls.__name__} is not a task. Give it a base class from oryxnb.tasks.")
        if hasattr(cls, "_fan_out"):  # a function, which is wired by its arguments
            cls._fan_out(link)
            return cls
        if link.required and vars(cls).get("requires", _linked_tasks) is not _linked_tasks:
            raise GraphError(
                f"{cls.__name__} has both requires() and a decorator that would replace it. "
                "Keep one, or use @oryxnb.inherits to take the parameters alone."
            )
        for name in vars(cls).keys() & (link.grid or {}).keys() & cls._own_parameters().keys():
            raise ParameterError(
                f"{cls.__name__} combines every {name!r}, so it can't have one of its own. Remove it."
            )
        cls._links = (link, *vars(cls).get("_links", ()))
        if link.required:
            cls.requires = _linked_tasks  # type: ignore[method-assign]
        forget_specs()
        return cls

    return decorate


def requires(*tasks: Any) -> Callable[[T], T]:
    """Depend on these tasks, or on a dict of them, and take on their parameters."""
    return _decorator(Link(*_targets(tasks, "requires")))


def inherits(*tasks: Any) -> Callable[[T], T]:
    """Take on these tasks' parameters without depending on them."""
    return _decorator(Link(*_targets(tasks, "inherits"), required=False))


def requires_each(task: Any, /, **grid: Any) -> Callable[[T], T]:
    """Depend on one `task` for each value given, and take on its other parameters.

    In place of the values, a task gives the items of its output.
    """
    if not grid:
        raise GraphError(
            "@requires_each needs values to fan out over. Try: @oryxnb.requires_each(Load, year=[2023, 2024])"
        )
    grid = {name: list(values) if hasattr(values, "__next__") else values for name, values in grid.items()}
    return _decorator(Link(*_targets((task,), "requires_each"), grid=grid))


def instance_for(task: Task, target: Any) -> Any:
    return task.clone(target) if isinstance(target, type) else as_task(target)


def is_wired_by_links(cls: type[Task]) -> bool:
    """And not by a `requires()` of the user's own."""
    return cls.requires is _linked_tasks or hasattr(cls, "_fan_out")


def _linked_tasks(self: Task) -> Any:
    own = next(vars(base) for base in type(self).__mro__ if vars(base).get("requires") is _linked_tasks)
    links = [link for link in own["_links"] if link.required]
    if not any(link.named or link.grid for link in links):
        tasks = [instance_for(self, target) for link in links for target in link.targets.values()]
        return tasks[0] if len(tasks) == 1 else tasks
    found = Fanouts()
    found.groups = {}
    for link in links:
        for label, target in link.targets.items():
            name = label if link.named else (as_task(target) or target).task_family
            if link.grid is None:
                added = {name: instance_for(self, target)}
            else:
                branches = self.requires_grid(target, **link.grid)
                labels = {key: f"{name}_{key}" if link.named else key for key in branches}
                found.groups[name] = labels or branches
                added = {labels[key]: branch for key, branch in branches.items()}
            for clash in found.keys() & added.keys():
                raise GraphError(
                    f"Two inputs of {self} are both called {clash!r}. "
                    f"Name one: requires_each({{'name': Task}}, ...)"
                )
            found.update(added)
    return found
