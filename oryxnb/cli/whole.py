"""Running a whole notebook in a kernel of its own, with its cells cached."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Callable
from typing import Any

from oryxnb.cli.steps import read_cells
from oryxnb.errors import import_extra
from oryxnb.fingerprint.secrets import scrub
from oryxnb.units import duration

_CACHING = "%load_ext oryxnb\n%oryx on"
_LOADING = re.compile(r"(?m)^%(re)?load_ext +oryxnb *$")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def run_notebook(path: str, output: str | None, log: Callable[[str], None]) -> dict[str, Any]:
    """Gives what happened. It stops at the first cell that fails, and saves `output` even then."""
    read_cells(path)
    nbclient = import_extra("nbclient", "run", "Running a whole notebook")
    import nbformat
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    formats: Any = nbformat
    notebook = formats.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code:
        cell.outputs, cell.execution_count = [], None
    # With no folder of kernels to choose from, the kernel is this Python.
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    sockets = tempfile.TemporaryDirectory()
    if os.name == "posix":  # a private folder, where a port would be open to the machine's other users
        manager.transport, manager.ip = "ipc", os.path.join(sockets.name, "kernel")
    client = nbclient.NotebookClient(notebook, km=manager, store_widget_state=False, record_timing=False)
    report: dict[str, Any] = {"success": True, "cells": []}
    environment = {**os.environ, "JPY_SESSION_NAME": path}
    try:
        with sockets, client.setup_kernel(cwd=os.path.dirname(path), env=environment, cleanup_kc=True):
            client.wait_for_reply(client.kc.execute(_CACHING, store_history=False))
            for at, cell in enumerate(notebook.cells):
                if report["success"] and cell.cell_type == "code" and cell.source.strip():
                    entry = _run_cell(nbclient, client, cell, at)
                    report["cells"].append(entry)
                    report["success"] = entry["status"] != "failed"
                    log(f"{entry['status']} cell {at + 1} in {duration(entry['seconds'])}")
    finally:
        if output:
            _save(formats, notebook, output)
    return report


def _run_cell(nbclient: Any, client: Any, cell: Any, at: int) -> dict[str, Any]:
    began, error, source = time.perf_counter(), "", cell.source
    cell.source = _LOADING.sub("pass", source)  # done already, and loading it again would turn caching off
    try:
        client.execute_cell(cell, at, execution_count=client.code_cells_executed + 1)
    except nbclient.exceptions.CellExecutionError:
        traces = [line for each in cell.outputs for line in each.get("traceback", ())]
        error = scrub(_COLOUR.sub("", "\n".join(traces))) or "It raised an error."
    except nbclient.exceptions.DeadKernelError:
        error = "The kernel died, perhaps for want of memory."
    finally:
        cell.source = source
    is_restored = any(each.get("metadata", {}).get("oryxnb_restored") for each in cell.outputs)
    status = "failed" if error else "restored" if is_restored else "ran"
    return {"cell": at + 1, "status": status, "seconds": time.perf_counter() - began, "error": error}


def _save(formats: Any, notebook: Any, path: str) -> None:
    """Whole or not at all, since it may replace the notebook itself. A widget is dead without its kernel."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [
                each
                for each in cell.outputs
                if "application/vnd.jupyter.widget-view+json" not in each.get("data", ())
            ]
    os.makedirs(os.path.dirname(path), exist_ok=True)
    formats.write(notebook, temporary := f"{path}.{os.urandom(4).hex()}.tmp")
    os.replace(temporary, path)
