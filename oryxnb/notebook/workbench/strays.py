"""Keeps what a background task displays or plots out of whichever cell happens to be running."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from oryxnb.tracking import own_figures

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MOST_KEPT = 20  # displays for one task
_here = threading.local()  # `.displays`, on the thread of a background run

# What each task displayed when it last ran in the background, by its id, with that run's time.
_displayed: dict[str, tuple[int, list[dict[str, Any]]]] = {}


def catch(shell: InteractiveShell) -> None:
    """Call on a background run's thread, before its first task."""
    _here.displays = []
    if hasattr(shell.display_pub, "register_hook"):  # a kernel's hooks are for the calling thread alone
        shell.display_pub.register_hook(_keep)
    own_figures.keep_apart()


def file_under(task_id: str, ended_ns: int) -> None:
    """Call on the same thread when a task has ended."""
    own_figures.close_own()
    displays, _here.displays = getattr(_here, "displays", []), []
    if displays and ended_ns:
        _displayed[task_id] = ended_ns, displays


def displays_of(task_id: str, ended_ns: int) -> list[dict[str, Any]]:
    made, displays = _displayed.get(task_id, (0, []))
    return displays if ended_ns == made else []


def log_beside(displays: list[dict[str, Any]], log: str) -> str:
    """Without the text that stands in for these, once they are gone."""
    for each in displays:
        log = log.replace(_logged(each["data"]), "", 1)
    return log


def _logged(data: dict[str, Any]) -> str:
    """A figure's text is only `<Figure ...>`, and a widget's tells how it began, as in `0% 0/5`."""
    says_nothing = any(kind.startswith(("image/", "application/vnd.jupyter.widget")) for kind in data)
    return "" if says_nothing else f"{data.get('text/plain', '')}\n"


def _keep(message: dict[str, Any]) -> None:
    if data := message["content"].get("data"):
        print(_logged(data), end="")  # into the task's log, which outlives the kernel
        if len(data) > 1:
            _here.displays = [*_here.displays[1 - _MOST_KEPT :], message["content"]]
