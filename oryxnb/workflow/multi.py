"""Several workflows as one graph. Its methods are `Workflow`'s own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Never

from oryxnb.errors import ParameterError
from oryxnb.store.location import PathLike
from oryxnb.tasks.base import expand_grid
from oryxnb.workflow.naming import refuse_keywords
from oryxnb.workflow.workflow import Workflow


class WorkflowMulti(Workflow):
    """Several sets of parameters for one task, as one graph. Outputs come as a dict by flow."""

    _is_multi = True

    def __init__(
        self,
        task: Any = None,
        params: Any = None,
        path: PathLike | None = None,
        env: str | None = None,
        *,
        overrides: dict[Any, Any] | None = None,
        **unknown: Never,
    ) -> None:
        if unknown:
            refuse_keywords(WorkflowMulti.__init__, unknown, 'WorkflowMulti(task, {{"{}": [...]}})')
        if isinstance(params, list | tuple):
            params = dict(enumerate(params))
        if not isinstance(params, dict) or not params:
            raise ParameterError(
                "WorkflowMulti needs params: {'name': [values]}, or {'flow': {'name': value}}."
            )
        if not all(isinstance(each, dict) for each in params.values()):
            grid = expand_grid(
                {
                    name: v if hasattr(v, "__iter__") and not isinstance(v, str | dict) else [v]
                    for name, v in params.items()
                }
            )
            params = grid if len(params) > 1 else dict(enumerate(grid.values()))
        super().__init__(task, params, path, env, overrides=overrides)


def _flow_by_position(method: Callable[..., Any], position: int) -> Callable[..., Any]:
    @functools.wraps(method)
    def lifted(self: Workflow, *args: Any, **kwargs: Any) -> Any:
        if len(args) > position:
            return method(self, *args[:position], *args[position + 1 :], flow=args[position], **kwargs)
        return method(self, *args, **kwargs)

    return lifted


# oryxflow's WorkflowMulti takes `flow` straight after the tasks.
for _name in [
    "run",
    "preview",
    "get_task",
    "outputLoad",
    "outputLoadAll",
    "outputLoadMeta",
    "outputLoadMetaJson",
    "outputPath",
    "reset",
    "reset_upstream",
    "accept_code",
]:
    setattr(WorkflowMulti, _name, _flow_by_position(getattr(Workflow, _name), 1))
for _name in ("reset_downstream", "dependents", "dependencies"):
    setattr(WorkflowMulti, _name, _flow_by_position(getattr(Workflow, _name), 2))
