"""The random generators that `random` and NumPy share between all callers.

Their state differs in every process, so it can't be a key. A task that draws from one depends
instead on the last seed that a cell gave it.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

MODULES = ("random", "numpy.random")
given: dict[str, str] = {}  # module -> a digest of its last seed


def positions() -> dict[str, Any]:
    """Where each generator stands, to be compared before and after a task."""
    found: dict[str, Any] = {}
    if random := sys.modules.get("random"):
        found["random"] = random.getstate()
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        state = get_state(legacy=False)
        found["numpy.random"] = (
            state["has_gauss"],
            [bytes(v) if hasattr(v, "shape") else v for v in state["state"].values()],
        )
    return found


def generator(module: str) -> Any:
    return importlib.import_module(module).shuffle.__self__


def home_of(item: Any) -> str | None:
    """The module whose shared generator this is, if it is one."""
    if type(item).__name__ in ("Random", "RandomState"):
        return next((name for name in MODULES if name in sys.modules and generator(name) is item), None)
    return None
