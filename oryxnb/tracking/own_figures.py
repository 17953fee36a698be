"""Giving a thread its own list of pyplot's open figures.

Otherwise the end of any cell would show a background task's half-drawn figure, and close it.
"""

from __future__ import annotations

import sys
import threading
from collections import OrderedDict
from types import ModuleType
from typing import Any

from oryxnb.tracking.imports import when_imported

_here = threading.local()


def keep_apart() -> None:
    """From now on, the calling thread's figures are its own."""
    _here.figures = OrderedDict()
    when_imported("matplotlib.backend_bases", _separate, "figures")


def close_own() -> None:
    if getattr(_here, "figures", None):
        sys.modules["matplotlib.pyplot"].close("all")


class _FiguresByThread:
    def __init__(self, shared: OrderedDict[int, Any]) -> None:
        self.shared = shared

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(_here, "figures", self.shared)


def _separate(backend_bases: ModuleType) -> None:
    if not isinstance(figures := vars(backend_bases.Gcf)["figs"], _FiguresByThread):
        backend_bases.Gcf.figs = _FiguresByThread(figures)
