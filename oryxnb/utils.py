"""Grids of parameters for `WorkflowMulti`."""

from __future__ import annotations

import itertools
from typing import Any

from oryxnb.tasks.base import expand_grid
from oryxnb.tasks.stacking import concat_iter as concat_iter

Params = dict[str, Any]


def _numbered(rows: Any, base: Params | None) -> dict[int, Params]:
    return {number: {**(base or {}), **row} for number, row in enumerate(rows)}


def params_generator_dictlist(params_dict: Params, params_base: Params | None = None) -> dict[int, Params]:
    """Every combination, numbered, with the first name varying fastest."""
    combinations = itertools.product(*reversed(params_dict.values()))
    return _numbered(
        (dict(zip(params_dict, values[::-1], strict=True)) for values in combinations), params_base
    )


def params_generator_single(dict_: Params, params_base: Params | None = None) -> dict[int, Params]:
    """A numbered flow for each value of one parameter."""
    return params_generator_dictlist(dict_, params_base)


def params_generator_multiple(params_dict: Params) -> dict[str, Params]:
    """Every combination, named like `model_ols_depth_3`."""
    grid = expand_grid(params_dict)
    return (
        grid
        if len(params_dict) > 1
        else {f"{next(iter(params_dict))}_{label}": row for label, row in grid.items()}
    )


def params_generator_df(df: Any, params_base: Params | None = None) -> dict[int, Params]:
    """A numbered flow for each row of a frame."""
    return _numbered(df.to_dict("records"), params_base)


def requires_grid(task_cls: Any, param: str, values: Any, **base: Any) -> dict[Any, Any]:
    """`{value: task}` for a `requires()`. The method `Task.requires_grid` also passes parameters on."""
    return {label: task_cls(**base, **params) for label, params in expand_grid({param: values}).items()}
