"""A real IPython shell in this process, which can be restarted, and whose outputs can be compared."""

import atexit
import contextlib
import io
import random
import time
import types
from typing import NamedTuple

import numpy as np
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from oryxnb.cli.subject import Subject
from oryxnb.kernel import kernel
from oryxnb.notebook.workbench.cell_bench import CellBench
from oryxnb.notebook.workbench.session import session_of

_clock = time.perf_counter


class Work:
    """Stands for slow work: it moves the clock on, and counts how often it is called."""

    calls, seconds = 0, 0.0


def work(seconds=2.0):
    Work.calls += 1
    Work.seconds += seconds


def clock():
    return _clock() + Work.seconds


class Ran(NamedTuple):
    outputs: list
    notes: list
    error: BaseException | None
    worked: bool

    @property
    def restored(self):
        return any(note.startswith("Restored") for note in self.notes)

    @property
    def text(self):
        return "".join(str(output[1]) for output in self.outputs)


class _Stream(io.TextIOBase):
    def __init__(self, name, shell):
        self._name, self._shell = name, shell

    def write(self, text):
        shown = self._shell.shown
        if shown and shown[-1][0] == self._name:
            text = shown.pop()[1] + text
        shown.append((self._name, text))


class _Publisher(DisplayPublisher):
    def publish(self, data, metadata=None, **options):
        if (metadata or {}).get("oryxnb") == "note":
            self.shell.notes.append(data["text/plain"])
        else:
            self.shell.shown.append(("display", data))

    def clear_output(self, wait=False):
        self.shell.shown.clear()


class _Hook(DisplayHook):
    def write_output_prompt(self):
        pass

    def write_format_data(self, data, metadata=None):
        self.shell.shown.append(("result", data))

    def finish_displayhook(self):
        self._is_active = False


class _Shell(InteractiveShell):
    def enable_gui(self, gui=None):
        pass

    def _showtraceback(self, kind, error, lines):
        self.shown.append(("error", kind.__name__))


class Shell:
    """`first` is run after each restart. `work()` in a cell makes that cell slow."""

    def __init__(self, first="%load_ext oryxnb\n%oryx on"):
        self.first, self.shell = first, None
        self.restart()

    def close(self):
        if self.shell:
            self.shell.extension_manager.unload_extension("oryxnb")
            _Shell.clear_instance()
            self.shell.cleanup()
            atexit.unregister(self.shell.atexit_operations)  # a full collection for each shell, at exit
            self.shell = None

    def restart(self):
        self.close()
        kernel.restart()
        random.shuffle.__self__.seed()
        np.random.shuffle.__self__.seed()
        config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"xmode": "Minimal"}})
        self.shell = _Shell.instance(
            config=config,
            user_module=types.ModuleType("__main__"),
            display_pub_class=_Publisher,
            displayhook_class=_Hook,
        )
        self.names = self.shell.user_ns
        self.shell.builtin_trap.auto_builtins["work"] = work
        self(self.first or "pass")

    def run(self, source, id=None):
        shell, calls = self.shell, Work.calls
        shell.shown, shell.notes = [], []
        with (
            contextlib.redirect_stdout(_Stream("stdout", shell)),
            contextlib.redirect_stderr(_Stream("stderr", shell)),
        ):
            result = shell.run_cell(source, store_history=True, cell_id=id)
        return Ran(
            shell.shown, shell.notes, result.error_in_exec or result.error_before_exec, Work.calls > calls
        )

    def __call__(self, source, id=None):
        """Run a cell that must succeed."""
        ran = self.run(source, id)
        if ran.error:
            raise ran.error
        return ran

    def run_all(self, cells):
        """Restart & Run All. Each cell's id is its position."""
        self.restart()
        return [self(source, str(at)) for at, source in enumerate(cells)]

    def press_run(self):
        """In the graph of cells, with nothing selected."""
        bench = CellBench(session_of(self.shell), Subject(self.names))
        bench.actions.run(1)
        bench.refresh()
        return bench

    def value(self, expression):
        return eval(expression, self.names)
