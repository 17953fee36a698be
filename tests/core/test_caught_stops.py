"""Code that catches a stop may return part of its work, which must not be kept."""

import signal
import threading
import time
from contextlib import suppress

import pytest

import oryxnb

BEGAN = threading.Event()


def test_a_task_that_catches_the_kernels_interrupt_is_not_kept():
    @oryxnb.task
    def counted():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
            return "whole"
        return "part"

    handler, flow = signal.signal(signal.SIGINT, signal.default_int_handler), oryxnb.Workflow(counted)
    try:
        with pytest.raises(KeyboardInterrupt):
            flow.run()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert list(flow.status().status) == ["pending"]


def test_a_task_that_catches_cancel_is_not_kept():
    @oryxnb.task
    def counted():
        with suppress(BaseException):
            BEGAN.set()
            while True:
                time.sleep(0.01)
        return "part"

    flow = oryxnb.Workflow(counted)
    run = flow.start()
    assert BEGAN.wait(30)
    run.cancel()
    assert run.wait().cancelled
    assert list(flow.status().status) == ["pending"]
