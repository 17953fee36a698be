"""The pyplot figures that tasks leave open. An edited task would draw over its earlier lines."""

from __future__ import annotations

import base64
import io
import sys
import weakref
from collections.abc import Callable
from typing import Any

from oryxnb.kernel import kernel
from oryxnb.tracking.recorder import recorders


class _LeftOpen(weakref.WeakSet[Any]):
    """The figures that tasks have opened."""


class _Loaded(weakref.WeakSet[Any]):
    """The figures that pyplot has opened only because they were unpickled."""


def open_now() -> set[Any]:
    # pyplot lists its figures only by number, and asking for one by number makes it the current one.
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return {each.canvas.figure for each in helpers.Gcf.get_all_fig_managers()} if helpers else set()


def note_opened(before: set[Any]) -> None:
    kernel[_LeftOpen].update(open_now() - before)


def loading(load: Callable[[], Any]) -> Any:
    """Note the figures that it opens. A cell's task finds them closed, as a cell does an earlier cell's."""
    before = open_now()
    value = load()
    if opened := open_now() - before:
        kernel[_Loaded].update(opened)
        if any(each.pictures is not None for each in recorders()):
            close_loaded(before)
    return value


def close_loaded(before: set[Any]) -> None:
    """Or the end of the cell would show them, though nothing has drawn them."""
    for figure in (open_now() - before).intersection(kernel[_Loaded]):
        sys.modules["matplotlib.pyplot"].close(figure)


def close_left_open() -> None:
    for figure in open_now().intersection(kernel[_LeftOpen]):
        sys.modules["matplotlib.pyplot"].close(figure)


def pictures_since(before: set[Any]) -> list[str]:
    """The figures that have been opened since, as PNG in base 64."""
    found = []
    for figure in sorted(open_now() - before, key=lambda figure: figure.number):
        figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
        found.append(base64.b64encode(file.getvalue()).decode())
    return found
