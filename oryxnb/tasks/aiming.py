"""Parameters for one task only, such as `"sales.path"`.

Where no other task has the name, that is the plain `path`. Otherwise it travels upstream under its full name,
and is part of the identity of each task that it passes through.
"""

from __future__ import annotations

from typing import Any

from oryxnb.errors import ParameterError, suggest
from oryxnb.tasks.parameters import Parameter
from oryxnb.tasks.spec import Spec, spec_of, upstream_classes


def owners(spec: Spec, name: str) -> dict[str, Parameter]:
    """By family, the parameters of that name which this task has, or takes on from those that it reads."""
    found, specs = {}, [spec]
    for each in specs:
        if name in each.own:
            found[each.name] = each.parameters[name]
        links = [link for link in each.cls.__oryx_links__() if name not in (link.grid or ())]
        specs += [above for above in map(spec_of, upstream_classes(links)) if above not in specs]
    return found


def parameter_for(spec: Spec, name: str) -> Parameter | None:
    family, dot, own = name.rpartition(".")
    return owners(spec, own).get(family) if dot else spec.parameters.get(name)


def unknown_aim(spec: Spec, name: str) -> ParameterError:
    known = [f"{family}.{each}" for each in spec.parameters for family in owners(spec, each)]
    return ParameterError(
        f"{spec.name} can't set {name!r}: no task of that name gets such a parameter from it."
        f"{suggest(name, known)}"
    )


def aim(spec: Spec, plain: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A task's arguments: `plain`, and those of the full names in `given` that concern it."""
    values, onward = dict(plain), {}
    aimed = {name: value for name, value in given.items() if "." in name and parameter_for(spec, name)}
    for full, value in aimed.items():
        family, _, name = full.rpartition(".")
        others = {each: parameter for each, parameter in owners(spec, name).items() if each != family}
        if others and family != spec.name:
            onward[full] = value
            if not spec.parameters[name].has_task_value() and all(f"{o}.{name}" in aimed for o in others):
                values.setdefault(name, None)  # each has a value of its own
            continue
        values[name] = value
        for other in () if name in spec.private else others:  # they would get its value, so they keep theirs
            if f"{other}.{name}" not in aimed:
                if name not in plain and not spec.parameters[name].has_task_value():
                    raise ParameterError(f"{other} needs the parameter {name!r} too. Set '{other}.{name}'.")
                onward[f"{other}.{name}"] = plain.get(name, spec.parameters[name].default)
    return values | onward


def normalized(spec: Spec, given: dict[str, Any]) -> dict[str, Any]:
    """The values that travel on under their full names, as their own tasks will see them."""
    values = {}
    for name in sorted(each for each in given if "." in each):
        if (parameter := parameter_for(spec, name)) is None:
            raise unknown_aim(spec, name)
        if not parameter.significant:
            raise ParameterError(f"{name} is not significant, so set it by its plain name, for every task.")
        try:
            values[name] = None if given[name] is None else parameter.normalize(given[name])
        except (ValueError, TypeError) as error:
            raise ParameterError(f"{name} can't take that value: {error}") from None
    return values
