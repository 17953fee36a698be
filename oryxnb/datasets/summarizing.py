"""`summarize`: the one way in to summaries."""

from __future__ import annotations

from typing import Any

from oryxnb.datasets.columns import columns_of
from oryxnb.datasets.errors import SummaryError
from oryxnb.datasets.profile import RowsInMemory, profile
from oryxnb.datasets.summary import Summary


def summarize(table: Any, by: Any = None) -> Summary:
    if (columns := columns_of(table)) is not None:
        return profile(RowsInMemory(columns), by)
    raise SummaryError(f"A {type(table).__name__} can't be summarised.")
