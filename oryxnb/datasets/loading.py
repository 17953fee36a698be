"""Arrow, NumPy and pandas are slow to import, so what only looks datasets up does without them."""

from __future__ import annotations

import threading
from importlib import import_module

_one_at_a_time = threading.Lock()  # two threads that import one package at once can see it half made


def load_libraries() -> None:
    """Import all that reading, storing and summarising rows needs."""
    with _one_at_a_time:
        for module in "pandas", "oryxnb.tables.opening", "oryxnb.datasets.filing":
            import_module(module)
