"""The cell that made a workbench's workflow. If it makes another under that name, the workbench shows that.

A different cell that takes the name is no edit: Restart & Run All would still show the first workflow.
"""

from __future__ import annotations

from typing import Any

from oryxnb.notebook.cell_runner import runner_of
from oryxnb.workflow import Workflow


class Origin:
    def __init__(self, shell: Any, flow: Workflow | None) -> None:
        self._notebook = notebook = runner_of(shell).notebook
        self._makers = {
            name: held.writer
            for name, held in notebook.held.items()
            if held.writer and flow is not None and notebook.namespace.get(name) is flow
        }

    def newest(self) -> Workflow | None:
        for name, maker in self._makers.items():
            held, value = self._notebook.holding(name), self._notebook.namespace.get(name)
            if held and held.writer is maker and isinstance(value, Workflow):
                return value
        return None
