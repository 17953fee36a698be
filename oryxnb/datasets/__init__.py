"""Datasets and summaries: import any table at once, and see what is in it."""

from oryxnb.datasets.dataset import Dataset
from oryxnb.datasets.errors import DatasetError, StaleDatasetWarning, SummaryError, UnknownDatasetError
from oryxnb.datasets.library import delete_dataset, get_dataset, import_dataset, list_datasets
from oryxnb.datasets.outputs import summarize_output
from oryxnb.datasets.summarizing import summarize
from oryxnb.datasets.summary import Summary

__all__ = [
    "Dataset",
    "DatasetError",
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
