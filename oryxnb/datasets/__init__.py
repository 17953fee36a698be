"""Datasets and summaries: import any table at once, and see what is in it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.errors import (
    DatasetError,
    DatasetNotesWarning,
    StaleDatasetWarning,
    SummaryError,
    UnknownDatasetError,
)
from oryxnb.datasets.library import delete_dataset, get_dataset, import_dataset, list_datasets
from oryxnb.datasets.summary import Summary

if TYPE_CHECKING:
    from oryxnb.datasets.outputs import summarize_output
    from oryxnb.datasets.summarizing import summarize

__all__ = [
    "Dataset",
    "DatasetError",
    "DatasetNotesWarning",
    "StaleDatasetWarning",
    "Summary",
    "SummaryError",
    "UnknownDatasetError",
    "delete_dataset",
    "get_dataset",
    "import_dataset",
    "list_datasets",
    "summarize",
    "summarize_output",
]

_NEED_ARROW = {"summarize": "summarizing", "summarize_output": "outputs"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_ARROW:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEED_ARROW[name]}"), name)
