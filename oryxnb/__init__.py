"""Cached task graphs that you can see, reset and rerun from a notebook."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from oryxnb import settings, tasks, tracking, utils
from oryxnb.attempts.failures import TaskFailedError, TaskFailure
from oryxnb.errors import GraphError, NotCompleteError, OryxError, ParameterError, StoreError
from oryxnb.store.location import enable_cloud_storage, enable_gcs, set_dir
from oryxnb.tasks import Task, task
from oryxnb.tasks.parameters import (
    BoolParameter,
    ChoiceParameter,
    DateParameter,
    DictParameter,
    EnumParameter,
    FloatParameter,
    IntParameter,
    ListParameter,
    Parameter,
)
from oryxnb.tasks.wiring import inherits, requires, requires_each
from oryxnb.utils import requires_grid
from oryxnb.workflow.multi import WorkflowMulti
from oryxnb.workflow.results import MultiRunResult, RunResult
from oryxnb.workflow.shortcuts import (
    accept_code,
    invalidate_downstream,
    invalidate_upstream,
    preview,
    run,
    runIt,
    runIterConcat,
    runLoad,
    taskflow_downstream,
    taskflow_upstream,
)
from oryxnb.workflow.workflow import Workflow

if TYPE_CHECKING:
    from oryxnb.cells.mending import StaleCellError
    from oryxnb.cli.importing import import_notebook
    from oryxnb.datasets import Dataset, delete_dataset, get_dataset, import_dataset, list_datasets, summarize
    from oryxnb.operators import (
        BaseOperator,
        EndOperator,
        FilterOperator,
        Flow,
        FlowError,
        FlowTask,
        NoOpOperator,
        ValidatorOperator,
        operator,
    )

__version__ = "0.2.0"
__all__ = [
    "BaseOperator", "BoolParameter", "ChoiceParameter", "Dataset", "DateParameter", "DictParameter",
    "EndOperator", "EnumParameter", "FilterOperator", "FloatParameter", "Flow", "FlowError", "FlowTask",
    "GraphError", "IntParameter", "ListParameter", "MultiRunResult", "NoOpOperator", "NotCompleteError",
    "OryxError", "Parameter", "ParameterError", "RunResult", "StaleCellError", "StoreError", "Task",
    "TaskFailedError",
    "TaskFailure", "ValidatorOperator", "Workflow", "WorkflowMulti", "accept_code", "delete_dataset",
    "enable_cloud_storage", "enable_gcs", "get_dataset", "import_dataset", "import_notebook",
    "inherits",
    "invalidate_downstream", "invalidate_upstream", "list_datasets", "operator", "preview", "requires",
    "requires_each", "requires_grid", "run", "runIt", "runIterConcat", "runLoad", "set_dir", "settings",
    "summarize", "task", "taskflow_downstream", "taskflow_upstream", "tasks", "utils",
]  # fmt: skip

# These load on first use, which keeps `import oryxnb` quick.
_LAZY = {
    "oryxnb.operators": "BaseOperator EndOperator FilterOperator Flow FlowError FlowTask NoOpOperator "
    "ValidatorOperator operator",
    "oryxnb.datasets": "Dataset delete_dataset get_dataset import_dataset list_datasets summarize",
    "oryxnb.cells.mending": "StaleCellError",
    "oryxnb.cli.importing": "import_notebook",
    "oryxnb.notebook": "load_ipython_extension unload_ipython_extension",
}
_HOMES = {name: module for module, names in _LAZY.items() for name in names.split()}
tracking.install()


def __getattr__(name: str) -> Any:
    if name in ("operators", "datasets"):
        return importlib.import_module(f"oryxnb.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'oryxnb' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
