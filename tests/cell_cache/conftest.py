import logging
import sys
import time

import pytest
from shells import Shell, clock


@pytest.fixture
def shell(monkeypatch, project, caplog):
    """With the cache on. A fault that it would hide from a user fails the test."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setenv("IPYTHONDIR", str(project / ".ipython"))
    monkeypatch.setattr(time, "perf_counter", clock)
    monkeypatch.syspath_prepend(project)
    caplog.set_level(logging.DEBUG, "oryxnb")
    made = Shell()
    yield made
    made.close()
    for record in caplog.get_records("call"):
        if record.exc_info and "restored" not in record.message:
            raise record.exc_info[1]
