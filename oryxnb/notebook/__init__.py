"""The IPython extension: `%load_ext oryxnb`."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.magic import needs_local_scope, no_var_expand

    from oryxnb.attempts.failures import stopping_briefly
    from oryxnb.cli.commands import dispatch
    from oryxnb.cli.line import split
    from oryxnb.cli.subject import Subject
    from oryxnb.notebook.cell_runner import runner_of
    from oryxnb.notebook.magics.completion import matcher_for
    from oryxnb.notebook.magics.showing import show_workbench
    from oryxnb.notebook.magics.stale_cells import mend_cells_for_flow, mend_cells_for_line
    from oryxnb.notebook.workbench.session import session_of
    from oryxnb.views.layout import warm_up
    from oryxnb.workflow import Workflow

    import_module("oryxnb.notebook.magics.cell_commands")
    import_module("oryxnb.notebook.magics.dataset_commands")  # which adds them to the table

    def oryx(line: str, cell: str | None = None, local_ns: Any = None) -> Any:
        """See, run and reset cached tasks. `%oryx help` lists the commands."""
        with stopping_briefly():
            mend_cells_for_line(runner_of(shell), line)
            words = split(line, shell.user_ns | (local_ns or {}))
            mend_cells_for_flow(runner_of(shell), words)
            return dispatch(shell, words, cell)

    def show(flow: Workflow) -> None:
        if flow.default_task is None:
            raise NotImplementedError  # IPython then shows it as text
        show_workbench(shell, Subject(shell.user_ns, flow))

    unload_ipython_extension(shell)
    runner_of(shell)  # before the session, which draws a cell once it has been followed
    shell.register_magic_function(needs_local_scope(no_var_expand(oryx)), "line_cell")
    shell.Completer.custom_matchers.append(matcher_for(shell.user_ns))
    if session_of(shell).has_browser:
        shell.display_formatter.ipython_display_formatter.for_type(Workflow, show)
        warm_up()


def unload_ipython_extension(shell: Any) -> None:
    from oryxnb.notebook.cell_runner import end_runner
    from oryxnb.notebook.workbench.session import end_session
    from oryxnb.workflow import Workflow

    end_session(shell)
    end_runner(shell)
    shell.display_formatter.ipython_display_formatter.pop(Workflow, None)
    matchers = shell.Completer.custom_matchers
    matchers[:] = [each for each in matchers if getattr(each, "matcher_identifier", None) != "oryxnb"]
