"""What the engine does with a task. A task's own names are the user's, so these are not its methods."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from operator import attrgetter
from pathlib import PurePath
from typing import Any

from oryxnb.fingerprint.values import digest_value
from oryxnb.tasks import aiming, identity
from oryxnb.tasks.base import Task, deep_digest, gather
from oryxnb.tasks.kinds import TaskAggregator
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.spec import Spec, spec_of

id_of: Callable[[Task], str] = attrgetter("_id")
spec_when_made: Callable[[Task], Spec] = attrgetter("_spec")
_BOOKKEEPING = frozenset({"_id", "_spec", "_given", "param_kwargs", "_objects", "_home", "path", "flows"})


def renewed(task: Task, cls: type[Task]) -> Task:
    """The same call, made of the newest class and of its parameters' present values."""
    known = {*spec_of(cls).parameters, "path", "flows"}
    fresh = cls(**{name: value for name, value in task._given.items() if name in known or "." in name})
    if cls is type(task):
        vars(fresh).update({name: value for name, value in vars(task).items() if name not in vars(fresh)})
    return fresh


class _Exact(dict[str, Any]):
    """The arguments of a task that a workflow has chosen. What they leave out is meant to be the default."""


def exact(task: Task) -> Task:
    """A copy that means this very task to any workflow."""
    task = copy.copy(task)
    task._given = _Exact(task._given)
    return task


def is_exact(task: Task) -> bool:
    return isinstance(task._given, _Exact) or task._home is not None


def given_values(task: Task) -> dict[str, Any]:
    return {name: value for name, value in task._given.items() if name in task.param_kwargs}


def was_given(task: Task, name: str) -> bool:
    """Whether its call set a parameter, by its plain name or for one task."""
    return name in task._given or any(each.endswith(f".{name}") for each in task._given)


def filled_in(task: Task, params: dict[str, Any]) -> Task:
    """With `params` for the parameters that its call left out."""
    given, spec = task._given, spec_of(type(task))
    lacking = {name: value for name, value in params.items() if name.rpartition(".")[2] not in given}
    if not any(aiming.parameter_for(spec, name) for name in lacking):
        return task
    plain = {name: value for name, value in lacking.items() if name in spec.parameters} | given
    filled = copy.copy(task)
    filled._given = aiming.aim(spec, plain, lacking) | given
    return renewed(filled, type(task))


def requirements(task: Task, found: list[Task]) -> tuple[Any, Any]:
    """Add what a task requires to `found`. Gives their shape, and the fan-outs among them."""
    wiring = task._members() if isinstance(task, TaskAggregator) else type(task).requires(task)
    return gather(wiring, found, task), getattr(wiring, "groups", None)


def may_hold_objects(task: Task) -> bool:
    return task._objects or len(task.__dict__) > len(task.param_kwargs) + 4


def attributes(task: Task) -> dict[str, Any]:
    """What was set on an instance besides its parameters."""
    own = vars(task).items()
    return {name: value for name, value in own if name not in _BOOKKEEPING and name not in task.param_kwargs}


def at_their_defaults(task: Task) -> set[str]:
    parameters = task._spec.parameters.items()
    return {
        name
        for name, each in parameters
        if each.has_task_value() and _is_default(each, task.param_kwargs[name])
    }


def _is_default(parameter: Parameter, value: Any) -> bool:
    try:
        default = parameter.task_value()
    except (ValueError, TypeError):  # a default that doesn't fit is no error until it is used
        return False
    return default is value or digest_value(default) == digest_value(value)


def id_without(task: Task, names: Collection[str], digested: Collection[str] = ()) -> str:
    spelled = [
        f"{name}={identity.spell_by_digest(value, deep_digest)}"
        if name in digested
        else f"{name}={identity.spell_named(name, value, deep_digest)}"
        for name, value in task.param_kwargs.items()
        if name not in task._spec.insignificant and name not in names
    ]
    return f"{task.task_family}({', '.join(spelled)})"


def path_parameters(task: Task) -> list[str]:
    """Those that 0.1.0 spelled by their digests: paths, and times too."""
    values = task.param_kwargs
    return [name for name in values if isinstance(values[name], PurePath) or identity.is_time(values[name])]


def stream_name(task: Task) -> str:
    """What its random numbers are made from.

    A parameter that is added with a default leaves them as they were.
    """
    return id_without(task, at_their_defaults(task))


def running_copy(task: Task, attempt: Any, flows: Any) -> Task:
    """What `run()` is called on, so that what it sets, or changes in a parameter, stays out of the plan."""
    running = object.__new__(type(task))
    vars(running).update(vars(task), _attempt=attempt)
    if flows is not None:
        running.flows = flows
    if task._objects:
        running.param_kwargs = {name: _copied(value) for name, value in task.param_kwargs.items()}
        running._take(running.param_kwargs)
    return running


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError):  # a connection, say
        return value


def run_by_itself(task: Task) -> None:
    task._workflow().run()


def stop_running(task: Task) -> None:
    task._attempt = None


def inputs_of(task: Any) -> Any:
    return task._inputs()


def attempt_of(task: Task) -> Any:
    return task._attempt


def state_to_send(task: Task) -> dict[str, Any]:
    return {name: value for name, value in vars(task).items() if name not in ("_spec", "_given", "_home")}


def is_wiring(name: str, member: Any) -> bool:
    """Whether a member of a task's class is of no use to a worker."""
    return name in ("_links", "_wiring", "requires") or isinstance(member, Parameter)


def own_parameters(cls: type[Task]) -> dict[str, Parameter]:
    return cls._own_parameters()


def store_path(task: Task) -> Any:
    """The store that this instance was told to use, if any."""
    return task._spec.path if "path" in task._spec.parameters else vars(task).get("path", task._spec.path)


def at_home(task: Task, home: Any) -> Task:
    """A copy that knows which workflow handed it out."""
    task = copy.copy(task)
    task._home = home
    return task


def home(task: Any) -> Any:
    return getattr(task, "_home", None)
