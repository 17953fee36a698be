"""First-use costs, paid while the kernel is idle so that the first graph and the first click are quick.

Each step is short, since a cell that arrives waits for the one in hand. They run between cells because two
threads that import one package at once can see it half made.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module

Step = Callable[[], object]


def _compile(template: str) -> None:
    from oryxnb.views.pages import macros

    macros(template)


def _colour_code() -> None:
    from oryxnb.notebook.workbench.source import coloured

    coloured("")


def _draw_a_summary() -> None:
    import_module("oryxnb").summarize(sys.modules["pandas"].DataFrame({"n": [1]}))._repr_html_()


FOR_THE_GRAPH: tuple[Step, ...] = (
    partial(_compile, "results"),
    partial(import_module, "anywidget"),
    partial(import_module, "oryxnb.notebook.workbench.bench"),
    partial(_compile, "inspector"),
)
FOR_THE_INSPECTOR: tuple[Step, ...] = (_colour_code,)
# Once the notebook has imported pandas for itself.
FOR_TABLES: tuple[Step, ...] = (
    partial(import_module, "oryxnb.datasets.summarizing"),
    _draw_a_summary,
    partial(import_module, "oryxnb.notebook.workbench.paging"),
)
