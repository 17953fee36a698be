"""Datasets and summaries: import any table at once, and see what is in it."""

from oryxnb.datasets.errors import SummaryError
from oryxnb.datasets.summarizing import summarize
from oryxnb.datasets.summary import Summary

__all__ = ["Summary", "SummaryError", "summarize"]
