"""A call that keeps a person waiting says so, and leaves nothing behind."""

import os
import subprocess
import sys

import pytest

SLOW = """
import time, oryxnb
class Slow(oryxnb.tasks.TaskPickle):
    def requires(self):
        time.sleep(PAUSE)
    def run(self): self.save(1)
class Heavy:
    def __reduce__(self): return time.sleep, (0.3,)
@oryxnb.task
def heavy(n): return Heavy()
PAUSE = 0.4
flow = oryxnb.Workflow(Slow)
"""


@pytest.mark.parametrize("cell", ["flow.status()", "flow.gc()", "%oryx why Slow", "flow.run()"])
def test_a_slow_call_shows_a_sign_and_clears_it(kernel, cell):
    kernel.run(f"%load_ext oryxnb\n{SLOW}")
    reply = kernel.run(cell)
    assert (reply.signs[0], reply.signs[-1]) == ("Checking what has changed", "")
    assert len(reply.displays) == 1


def test_loading_many_outputs_counts_them(kernel):
    kernel.run(f"%load_ext oryxnb\n{SLOW}\nmany = oryxnb.WorkflowMulti(heavy, {{'n': range(3)}}); many.run()")
    kernel.run("import pandas as pd")
    reply = kernel.run("many.outputLoadConcat(concat_fn=lambda *_: pd.DataFrame({'a': [1]}))")
    assert "Loading: 1 of 3" in reply.signs


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
def test_a_script_shows_it_only_on_a_terminal(tmp_path):
    command = [sys.executable, "-c", f"{SLOW}\nflow.complete()"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stderr == b""
    screen, terminal = os.openpty()
    subprocess.run(command, cwd=tmp_path, stderr=terminal, check=True)
    shown = os.read(screen, 10_000)
    os.close(screen), os.close(terminal)
    assert b"Checking what has changed" in shown
    assert shown.endswith(b"\r" + b" " * len("Checking what has changed") + b"\r")


def test_a_cell_has_one_bar_until_its_output_is_cleared(kernel):
    kernel.run(f"%load_ext oryxnb\n{SLOW}\nfrom IPython.display import clear_output")
    kinds = []
    kernel.client.execute_interactive(
        "flow.complete(); flow.complete(); clear_output(); flow.complete();",
        output_hook=lambda message: kinds.append(message["msg_type"]),
    )
    shown = [kind for kind in kinds if kind in ("display_data", "clear_output")]
    assert shown == ["display_data", "clear_output", "display_data"]


def test_the_extension_loads_under_capture_and_signs_stay_out_of_it(kernel):
    kernel.run(f"%%capture caught\n%load_ext oryxnb\n{SLOW}\n_ = flow.complete()")
    assert kernel.value("len(caught.outputs)") == 0
    assert kernel.run("flow.complete()").signs


def test_unloading_just_after_a_run_leaves_no_thread(kernel):
    kernel.run("import oryxnb, threading, time\n@oryxnb.task\ndef T(): return 1")
    kernel.run("""
%load_ext oryxnb
from oryxnb.notebook.workbench.session import session_of
session = session_of(get_ipython())
(views,) = [each for each in threading.enumerate() if each.name == "oryxnb-views"]
with session.lock:
    oryxnb.runLoad(T)
    session.catch_up()
session._wake.set()
time.sleep(0.02)  # into the rest before its next frame
%unload_ext oryxnb
views.join(10)
""")
    assert not kernel.value("views.is_alive()")
