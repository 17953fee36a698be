"""Cached task graphs that you can see, reset and rerun from a notebook."""

from __future__ import annotations

import importlib
from typing import Any

_LAZY = {
    "oryxnb.operators": "BaseOperator EndOperator FilterOperator Flow FlowError FlowTask NoOpOperator "
    "ValidatorOperator operator",
    "oryxnb.datasets": "Dataset delete_dataset get_dataset import_dataset list_datasets summarize",
    "oryxnb.notebook": "load_ipython_extension",
}
_HOMES = {name: module for module, names in _LAZY.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in ("operators", "datasets"):
        return importlib.import_module(f"oryxnb.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'oryxnb' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
