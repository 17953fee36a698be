"""Worker processes: started fresh as on macOS and Windows, kept warm, and never outliving the kernel."""

from __future__ import annotations

import atexit
import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

_IDLE_SECONDS = 300
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_idle: list[Worker] = []
atexit.register(_idle.clear)  # while the modules that loky needs to let go of them are still there


@functools.cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe that nothing is written to. Workers see it close when this process ends, however it ends."""
    from loky.backend import get_context

    return get_context("loky").Pipe(duplex=False)  # type: ignore[no-any-return]


def _start_worker(lifeline: Any) -> None:
    def wait_for_the_end() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the kernel's interrupt is the scheduler's to handle
    # A task's own pools start as usual. Left at "loky", the children of a "spawn" pool die as they start.
    multiprocessing.set_start_method(None, force=True)
    threading.Thread(target=wait_for_the_end, daemon=True).start()


def cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine has."""
    from loky import cpu_count

    return int(cpu_count())


def thread_limits(workers: int) -> dict[str, str]:
    """Each worker's share of the cores. Native thread pools that each take them all run many times slower."""
    share = str(max(1, cores() // workers))
    return {name: os.environ.get(name, share) for name in _THREAD_VARIABLES}


class Worker:
    def __init__(self, limits: dict[str, str]) -> None:
        from loky import ProcessPoolExecutor
        from loky.backend import get_context

        self.limits = limits
        self.executor = ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            context=get_context("loky"),
            env=limits,
            initializer=_start_worker,
            initargs=(_lifeline()[0],),
        )

    def begin(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        try:
            return self.executor.submit(function, *arguments)  # type: ignore[no-any-return]
        except BaseException:  # such as Cancel, in a run that a background task began
            self.kill()
            raise

    def kill(self) -> None:
        calls = self.executor._call_queue
        self.executor.shutdown(wait=True, kill_workers=True)
        if calls is not None:
            # While we hold the pipe's other end, loky's thread waits for ever to send a large task.
            calls._reader.close()


def take_worker(
    limits: dict[str, str], function: Callable[..., Any], *arguments: Any
) -> tuple[Worker, Future[Any]]:
    """A worker that has begun the call."""
    while True:
        try:
            worker = _idle.pop()
        except IndexError:
            worker = Worker(limits)
            return worker, worker.begin(function, *arguments)
        with suppress(RuntimeError):  # it died while idle
            if worker.limits == limits:
                return worker, worker.begin(function, *arguments)
        worker.kill()


def give_back(worker: Worker) -> None:
    _idle.append(worker)
