"""A task's failure, told from the user's own line."""

from __future__ import annotations

import itertools
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import TracebackType
from typing import NamedTuple

from oryxnb.errors import OryxError
from oryxnb.fingerprint.origins import is_installed
from oryxnb.fingerprint.secrets import scrub
from oryxnb.tasks import Task

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


class TaskFailure(NamedTuple):
    task: Task
    exception: BaseException | None
    traceback: str
    reason: str


class TaskFailedError(OryxError):
    """A run ended with failed tasks. Those that finished stay finished."""

    def __init__(self, failures: list[TaskFailure]) -> None:
        self.failures = failures
        lines = [f"{failure.task} failed: {failure.reason}" for failure in failures[:3]]
        super().__init__("\n".join(lines + [f"... and {len(failures) - 3} more"] * (len(failures) > 3)))

    def _render_traceback_(self) -> list[str]:
        return [*self.failures[0].traceback.splitlines(), "", *super()._render_traceback_()]


class TaskTimeoutError(OryxError, TimeoutError):
    """A task ran past its `timeout`."""


def without_our_frames(error: BaseException) -> BaseException:
    entries, entry = [], error.__traceback__
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith((_OURS, "<duckdb>")):
            entries.append(entry)
        entry = entry.tb_next
    for entry_ in reversed(entries):
        entry = TracebackType(entry, entry_.tb_frame, entry_.tb_lasti, entry_.tb_lineno)
    return error.with_traceback(entry)


@contextmanager
def stopping_briefly() -> Iterator[None]:
    """Have IPython show, of an interrupt, only where the user's own code was."""
    try:
        yield
    except KeyboardInterrupt as stop:
        vars(stop)["_render_traceback_"] = partial(_where_it_stopped, stop)
        raise


def _where_it_stopped(stop: KeyboardInterrupt) -> list[str]:
    frames = [
        frame
        for frame in traceback.extract_tb(stop.__traceback__)
        if not frame.filename.startswith(_OURS) and not is_installed(frame.filename)
    ]
    text = scrub(with_cell_names(_with_cells_lines("".join(traceback.format_list(frames)))))
    return [*text.splitlines(), "\x1b[31mKeyboardInterrupt\x1b[0m: stopped."]


def _with_cells_lines(text: str) -> str:
    """A cell task is compiled with one more line above its body, and a `return` before its last value."""
    text = re.sub(
        r'(File "<task (\w+) \w+>", line \d+, in \2\n +(?:.*; *)?)return (.*\n)(?:( +) {7}(?=[~^]+\n))?',
        r"\1\3\4",
        text,
    )
    return re.sub(
        r'File "<task (\w+) \w+>", line (\d+)',
        lambda found: f"Cell %%oryx task {found[1]}, line {int(found[2]) - 1}",
        text,
    )


def _fold_library_frames(report: traceback.TracebackException, is_ours: bool) -> None:
    """Of each run of frames in installed packages, keep the last. Our own errors need none of them."""
    kept = []
    for installed, group in itertools.groupby(report.stack, lambda frame: is_installed(frame.filename)):
        frames = list(group)
        if not (installed and is_ours):
            kept += frames[-1:] if installed else frames
    report.stack = traceback.StackSummary.from_list(kept)


def _is_a_librarys_repeat(report: traceback.TracebackException) -> bool:
    """pandas catches a KeyError and raises it again, which would put its frames above the user's."""
    cause = report.__cause__
    return bool(cause and str(cause) == str(report) and cause.stack and is_installed(cause.stack[0].filename))


def describe(error: BaseException) -> tuple[str, str]:
    """The traceback as text, and its last line."""
    whole = error.__traceback__
    if not without_our_frames(error).__traceback__ and not isinstance(error, OryxError):
        error.__traceback__ = whole  # the fault may be ours, and nothing else says where it is
    report = traceback.TracebackException.from_exception(error)
    if isinstance(error, OryxError) or _is_a_librarys_repeat(report):
        report.__cause__, report.__suppress_context__ = None, True
    _fold_library_frames(report, is_ours=isinstance(error, OryxError))
    text = _with_cells_lines("".join(report.format()))
    summary = str(error) if isinstance(error, OryxError) else "".join(traceback.format_exception_only(error))
    frames = [
        frame
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if not is_installed(frame.f_code.co_filename)
    ]
    variables = [item for frame in frames for item in frame.f_locals.items()]
    return scrub(text, variables), " ".join(scrub(summary, variables).split())[:600]


def with_cell_names(text: str) -> str:
    """A traceback with `Cell In[3]` for the temporary file that IPython compiled a cell as."""
    # The builtin `get_ipython` exists only while a cell runs, and a run can outlast its cell.
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None:
        return text
    return re.sub(
        'File "(.*?)"', lambda found: " ".join(shell.compile.format_code_name(found[1]) or [found[0]]), text
    )
