"""Turning what a user names (a class, an instance, a family's name) into tasks and nodes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.errors import GraphError, ParameterError, suggest
from oryxnb.tasks import Task, TaskFunction
from oryxnb.tasks.aiming import aim, parameter_for
from oryxnb.tasks.base import as_task, is_task_class, unknown_parameter
from oryxnb.tasks.handles import exact, filled_in, id_of, is_exact, own_parameters, renewed
from oryxnb.tasks.identity import display
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.registry import newest, tasks_in
from oryxnb.tasks.spec import spec_of

if TYPE_CHECKING:
    from oryxnb.workflow.workflow import Workflow


class KeywordError(ParameterError, TypeError):
    """Also what Python itself would raise."""


def listed(tasks: Any) -> list[Any]:
    return list(tasks) if isinstance(tasks, list | tuple | set) else [] if tasks is None else [tasks]


def instantiate(target: Any, params: dict[str, Any]) -> Task:
    if is_task_class(target):
        cls = newest(target)
        plain = {name: params[name] for name in spec_of(cls).parameters if name in params}
        return cls(**aim(spec_of(cls), plain, params))  # type: ignore[no-any-return]
    if (task := as_task(target)) is None:
        hint = " Decorate it with @oryxnb.task." if callable(target) and not isinstance(target, type) else ""
        if not callable(target) and not isinstance(target, str):
            hint = " If a task's name now holds its output, as after %oryx debug, run the task's cell again."
        raise GraphError(
            f"{getattr(target, '__name__', f'A value of type {type(target).__name__}')} is not a task.{hint}"
        )
    is_chosen = is_exact(task)
    task = task if newest(type(task)) is type(task) else renewed(task, newest(type(task)))
    return task if is_chosen or not params else filled_in(task, params)


def check_names(targets: list[Any], params: Iterable[str]) -> None:
    """Refuse a parameter that no task has. One that only a neighbour has is for when that is asked for."""
    classes = [
        newest(target if is_task_class(target) else type(instantiate(target, {}))) for target in targets
    ]
    unknown = [name for name in params if not any(parameter_for(spec_of(cls), name) for cls in classes)]
    if unknown and classes:
        modules = {cls.__module__ for cls in classes} | {"__main__"}
        neighbours = [Task]
        for cls in neighbours:
            neighbours += cls.__subclasses__()
        for name in unknown:
            if not any(
                cls.__module__ in modules and newest(cls) is cls and name in own_parameters(cls)
                for cls in neighbours
            ):
                raise unknown_parameter(classes[0], name)


def refuse_keywords(method: Callable[..., Any], given: Iterable[str], remedy: str) -> NoReturn:
    """For `run(origin="EWR")`. `remedy` has `{}` in place of the name."""
    from difflib import get_close_matches

    name, options = next(iter(given)), list(inspect.signature(method).parameters)[:-1]
    close = get_close_matches(name, options, n=1, cutoff=0.8)
    advice = (
        f"Did you mean {close[0]!r}?" if close else f"To set a task's parameter, write {remedy.format(name)}"
    )
    raise KeywordError(f"{method.__qualname__.removesuffix('.__init__')}() has no option {name!r}. {advice}")


def family_of(target: Any) -> str:
    return (
        target
        if isinstance(target, str)
        else str((target if is_task_class(target) else instantiate(target, {})).task_family)
    )


def matching(plan: Plan, target: Any) -> list[Node]:
    """An instance's node, or all the nodes of a family."""
    is_family = isinstance(target, str) or is_task_class(target)
    return plan.named.get(family_of(target) if is_family else id_of(instantiate(target, {})), [])[:]


def stored_names(plan: Plan, target: Any) -> list[str]:
    """What a store calls an instance, or every instance of a family that it has a record of."""
    if isinstance(target, str) or is_task_class(target):
        return plan.cache.database.tasks_of(family_of(target))
    return [node.key for node in matching(plan, target)] or [id_of(instantiate(target, {}))]


def not_in_graph(plan: Plan, target: Any) -> GraphError:
    name = family_of(target) if isinstance(target, str | type) else repr(target)
    known = dict.fromkeys(
        node.name if isinstance(target, str | type) else node.id for node in plan.nodes[:2000]
    )
    return GraphError(f"{name} is not in this workflow's graph.{suggest(name, known)}")


def only_one(nodes: list[Node]) -> Node:
    if len(nodes) > 1:
        raise ParameterError(
            f"The graph has {len(nodes):,} {nodes[0].name} tasks. Name one, such as {nodes[0].id}."
        )
    return nodes[0]


def notebook_tasks(namespace: dict[str, Any]) -> list[type[Task]]:
    """The task classes that a namespace holds, without the bases that are only there to be subclassed."""
    classes = filter(is_task_class, tasks_in(namespace).values())
    own = dict.fromkeys(newest(cls) for cls in classes if not cls.__module__.startswith("oryxnb."))
    return [cls for cls in own if cls.run is not Task.run or not spec_of(cls).runs]


def debug_values(flow: Workflow) -> dict[str, Any]:
    """The names that let a task's body be run line by line. Its inputs are computed first if need be."""
    chosen = flow.one_task()
    plan = flow.plan(chosen)
    flow.run([exact(node.task) for node in plan.roots[0].inputs])
    if isinstance(chosen, TaskFunction):
        return chosen.arguments()
    stand_in: Any = object.__new__(type(chosen))
    vars(stand_in).update(vars(chosen))
    # Saving by hand stores nothing: lines run one at a time are not the task's code.
    stand_in.save = lambda data, **_: data
    stand_in.saveMeta = stand_in.metaSave = stand_in.saveMetaJson = stand_in.track = lambda *_: None
    return {**chosen.param_kwargs, "self": stand_in, "inputs": stand_in.inputLoad()}


class Parameters(dict[str, tuple[Parameter, Any]]):
    def __repr__(self) -> str:  # which a saved notebook keeps
        return "{" + ", ".join(f"{name!r}: {display(name, value)}" for name, (_, value) in self.items()) + "}"


def shared_parameters(targets: list[Any], flows: list[dict[str, Any]]) -> Parameters:
    found = Parameters()
    for target in filter(is_task_class, targets):
        for name, parameter in spec_of(newest(target)).parameters.items():
            default = parameter.task_value() if parameter.has_task_value() else None
            values = [params.get(name, default) for params in flows]
            if len(set(map(repr, values))) == 1:
                found[name] = (parameter, values[0])
    return found


def of_families(plan: Plan, nodes: list[Node], only: Any) -> list[Node]:
    """Those of the nodes that `only` names. With None, all."""
    if only is None:
        return nodes
    families = set(map(family_of, listed(only)))
    for missing in families - {node.name for node in plan.nodes}:
        raise not_in_graph(plan, missing)
    return [node for node in nodes if node.name in families]
