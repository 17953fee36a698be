"""Whether a workflow's parameters reach the tasks that have them. They travel only from task to input."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from oryxnb.basics import warn_user
from oryxnb.engine.graph import Node, reachable
from oryxnb.engine.plan import Plan
from oryxnb.errors import ParameterError
from oryxnb.fingerprint.values import digest_value
from oryxnb.tasks import Task, handles, identity
from oryxnb.tasks.aiming import parameter_for
from oryxnb.tasks.base import is_task_class
from oryxnb.tasks.spec import Spec, spec_of

Flows = Collection[dict[str, Any]]


def check_inner_tasks(plan: Plan, flows: Flows, other_roots: list[Spec]) -> None:
    """Refuse a parameter that is of no use to the plan, but is to a task that one of its tasks runs."""
    unused = set(_untaken(flows, [*_root_specs(plan), *other_roots]))
    if not unused:
        return
    unused -= {name for spec in {node.spec for node in _wired(plan)} for name in spec.parameters}
    for spec, found in plan.cache.keys.of_classes.items():
        held = [slot.held for slot in found.slots.values()]
        for inner in filter(is_task_class, [type(each) if isinstance(each, Task) else each for each in held]):
            for name in spec_of(inner).parameters.keys() & unused:
                raise ParameterError(
                    f"{name} would not reach {inner.task_family}, which {spec.name} uses inside its own "
                    f"code. Give {spec.name} a parameter {name!r} and pass it on, or make "
                    f"{inner.task_family} one of its inputs."
                )


def check_inputs(plan: Plan, flows: Flows) -> None:
    """Refuse a parameter that tasks in the graph have, but that none of them would get."""
    for name in _untaken(flows, _root_specs(plan)):
        nodes = _wired(plan)
        for spec in dict.fromkeys(node.spec for node in nodes):
            if any(name in (link.grid or ()) for link in spec.cls.__oryx_links__()):
                raise ParameterError(
                    f"{name} would have no effect, as {spec.name} sets it with requires_each. Change the "
                    f"values there, or leave {name} out of the workflow's parameters."
                )
        holders = [node for node in nodes if name in node.spec.parameters]
        values = [params[name] for params in flows if name in params]
        if holders and not all(any(_has(node, name, value) for node in holders) for value in values):
            raise ParameterError(_cut_off(plan, holders[-1], name))


def warn_of_defaults(plan: Plan, flows: Flows, said: set[str]) -> None:
    """Of each input that keeps its default for a parameter which the workflow or a grid sets."""
    for message in [*_kept_defaults(plan, flows), *_kept_from_grids(plan)]:
        if message not in said:
            said.add(message)
            warn_user(message)


def _kept_defaults(plan: Plan, flows: Flows) -> Iterator[str]:
    roots = set(plan.roots)
    for full in sorted(set.intersection(*map(set, flows))):
        name = full.rpartition(".")[2]
        if any(name in spec.private for spec in plan.specs):
            yield from _kept_apart(plan, flows, name) if full == name else ()
            continue
        specs = {spec for spec in plan.specs if name in spec.parameters and parameter_for(spec, full)}
        for node in plan.nodes:
            if node.spec in specs and node not in roots and not handles.was_given(node.task, name):
                specs.remove(node.spec)  # the rest of its family have the same default
                if not all(_has(node, name, params[full]) for params in flows):
                    yield _cut_off(plan, node, name)


def _kept_apart(plan: Plan, flows: Flows, name: str) -> Iterator[str]:
    """Namesakes with different defaults may be two things, as two paths are, or one, as two seeds are."""
    for node in {each.spec: each for each in plan.nodes if name in each.spec.private}.values():
        inputs = [each for each in node.inputs if name in each.spec.parameters]
        for other in inputs:
            if not all(
                f"{other.name}.{name}" in params or _has(other, name, params[name]) for params in flows
            ):
                kept = identity.display(name, other.task.param_kwargs[name])
                yield (
                    f"The workflow's {name} does not go past {node.name} to {other.name}, which has another "
                    f"default for it and keeps {name}={kept}. To set both, also give '{other.name}.{name}'. "
                    f"To set only the one, write '{node.name}.{name}'."
                )
                break


def _kept_from_grids(plan: Plan) -> Iterator[str]:
    private = {name for spec in plan.specs for name in spec.private}
    for spec in plan.specs if private else ():
        for link in spec.cls.__oryx_links__():
            for name in sorted(private.intersection(link.grid or ())):
                children = [each for node in plan.nodes if node.spec is spec for each in node.inputs]
                for node in plan.upstream(each for each in children if handles.was_given(each.task, name)):
                    for other in node.inputs if name in node.spec.private else ():
                        if (
                            name in other.spec.parameters
                            and not handles.was_given(other.task, name)
                            and not _has(other, name, node.task.param_kwargs[name])
                        ):
                            kept = identity.display(name, other.task.param_kwargs[name])
                            yield (
                                f"The {name} that {spec.name} lists does not go past {node.name} to "
                                f"{other.name}, which has another default for it and keeps {name}={kept}. "
                                "To set both, give them the same default. To set only the one, write "
                                f"requires_each(..., **{{'{node.name}.{name}': [...]}})."
                            )


def _root_specs(plan: Plan) -> set[Spec]:
    return {root.spec for root in plan.roots}


def _untaken(flows: Flows, specs: Collection[Spec]) -> list[str]:
    names = dict.fromkeys(name for params in flows for name in params)
    return [name for name in names if not any(parameter_for(spec, name) for spec in specs)]


def _wired(plan: Plan) -> list[Node]:
    """Without the tasks that were yielded, which a plan has only if the store tells of them."""
    return reachable(plan.roots, lambda node: node.inputs[: len(node.inputs) - sum(map(len, node.yields))])


def _has(node: Node, name: str, value: Any) -> bool:
    try:
        value = node.spec.parameters[name].normalize(value)
    except (ValueError, TypeError):
        return False
    return digest_value(value) == digest_value(node.task.param_kwargs[name])


def _cut_off(plan: Plan, node: Node, name: str) -> str:
    reader = next(each for each in plan.nodes if node in each.inputs)
    kept = identity.display(name, node.task.param_kwargs[name])
    start = f"The workflow's {name} does not reach {node.name}, which {reader.name} reads with {name}={kept}."
    if any(node in step for step in reader.yields):
        wiring = f"give {reader.name} a parameter {name!r} and yield self.clone({node.name}, ...)"
    elif reader.spec.arguments:
        wiring = (
            f"make the argument's default {node.name}, with no call. For other values of its other "
            f"parameters, use @oryxnb.requires_each({node.name}, name=[values])"
        )
    else:
        wiring = (
            f"put @oryxnb.inherits({node.name}) on {reader.name}, and have requires() give "
            f"self.clone({node.name}, ...)"
        )
    return (
        f"{start} To pass it on, {wiring}. If that value is meant, spell it out in the call, and give the "
        "workflow only parameters that some task gets."
    )
