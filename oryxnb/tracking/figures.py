"""The pyplot figures that tasks leave open. An edited task would draw over its earlier lines."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from oryxnb.kernel import kernel


class _LeftOpen(weakref.WeakSet[Any]):
    """The figures that tasks have opened."""


def open_now() -> set[Any]:
    # pyplot lists its figures only by number, and asking for one by number makes it the current one.
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return {each.canvas.figure for each in helpers.Gcf.get_all_fig_managers()} if helpers else set()


def note_opened(before: set[Any]) -> None:
    kernel[_LeftOpen].update(open_now() - before)


def close_left_open() -> None:
    for figure in open_now().intersection(kernel[_LeftOpen]):
        sys.modules["matplotlib.pyplot"].close(figure)
