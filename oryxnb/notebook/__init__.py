"""The IPython extension: `%load_ext oryxnb`."""

from __future__ import annotations

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_COMMAND_MODULES = ("oryxnb.notebook.task_commands", "oryxnb.notebook.dataset_commands")


def load_ipython_extension(shell: InteractiveShell) -> None:
    from oryxnb.notebook.commands import dispatch

    for module in _COMMAND_MODULES:
        if importlib.util.find_spec(module):
            importlib.import_module(module)

    def oryx(line: str, cell: str | None = None) -> Any:
        """See, run and reset cached tasks. `%oryx help` lists the commands."""
        return dispatch(shell, line, cell)

    shell.register_magic_function(oryx, "line_cell")
