import signal
import sys
import types

import pytest
from cells import Notebook

import oryxnb

pytest_plugins = ["lab"]


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts a background job with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test works in an empty folder, with the default store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(oryxnb.settings, "dirpath", oryxnb.settings.dirpath)
    monkeypatch.setattr(oryxnb.settings, "uri", None)
    return tmp_path


@pytest.fixture
def nb(project, monkeypatch):
    """Cells run in this process, for tests that need many and no kernel."""
    monkeypatch.syspath_prepend(project)
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
    notebook = Notebook(project)
    yield notebook
    notebook.forget_modules()
