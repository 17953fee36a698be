"""Arrow, NumPy and pandas are slow to import, so what only looks datasets up does without them."""

from __future__ import annotations

import threading
from importlib import import_module
from types import ModuleType

_one_at_a_time = threading.Lock()  # two threads that import one package at once can see it half made


def load(module: str) -> ModuleType:
    with _one_at_a_time:
        return import_module(module)


def load_libraries() -> None:
    """Import all that reading, storing and summarising rows needs."""
    for module in (
        "pyarrow.parquet",
        "pandas",
        "oryxnb.tables.opening",
        "oryxnb.datasets.storage.table_writer",
        "oryxnb.datasets.importing.opening",
    ):
        load(module)
    load("oryxnb.datasets.pandas_types").teach_arrow()
