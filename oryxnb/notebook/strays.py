"""Keeps what a background task displays or plots out of whichever cell happens to be running."""

from __future__ import annotations

import sys
import threading
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MOST_KEPT = 20  # displays for one task
_here = threading.local()  # `.figures` and `.displays`, on the thread of a background run

# What each task displayed when it last ran in the background, by its id, for the inspector's Log.
DISPLAYS: dict[str, list[dict[str, Any]]] = {}


def catch(shell: InteractiveShell) -> None:
    """Call on a background run's thread, before its first task."""
    _here.figures, _here.displays = OrderedDict(), []
    if hasattr(shell.display_pub, "register_hook"):  # a kernel's hooks are for the calling thread alone
        shell.display_pub.register_hook(_keep)
    if "matplotlib.pyplot" in sys.modules:
        _separate_figures()
    elif _WhenPyplotLoads not in sys.meta_path:
        sys.meta_path.insert(0, _WhenPyplotLoads)


def file_under(task_id: str) -> None:
    """Call on the same thread when a task has ended."""
    if getattr(_here, "figures", None):
        sys.modules["matplotlib.pyplot"].close("all")
    if displays := getattr(_here, "displays", None):
        DISPLAYS[task_id], _here.displays = displays, []
    elif DISPLAYS:
        DISPLAYS.pop(task_id, None)


def _keep(message: dict[str, Any]) -> None:
    if data := message["content"].get("data"):
        print(data.get("text/plain", ""))  # into the task's log, which outlives the kernel
        if len(data) > 1:
            _here.displays = [*_here.displays[1 - _MOST_KEPT :], message["content"]]


class _FiguresByThread:
    """Stands in for pyplot's one list of open figures.

    Otherwise the end of any cell would show a task's half-drawn figure and close it.
    """

    def __init__(self, shared: OrderedDict[int, Any]) -> None:
        self.shared = shared

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(_here, "figures", self.shared)


def _separate_figures() -> None:
    from matplotlib._pylab_helpers import Gcf

    if not isinstance(figures := vars(Gcf)["figs"], _FiguresByThread):
        Gcf.figs = _FiguresByThread(figures)  # type: ignore[assignment]


class _WhenPyplotLoads:
    """An import finder that finds nothing. Importing matplotlib just in case would delay every first run."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "matplotlib.pyplot":
            _separate_figures()
