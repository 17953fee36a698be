"""The scheduler's pools: threads, worker processes, or any executor."""

from __future__ import annotations

import os
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from oryxnb.attempts.attempt import Assignment, Attempt, Outcome, failure, timeout_error
from oryxnb.attempts.failures import TaskTimeoutError
from oryxnb.attempts.instructions import Instructions
from oryxnb.attempts.interrupts import Cancelled, interrupt
from oryxnb.engine.jobs import Finished, Job
from oryxnb.errors import OryxError
from oryxnb.fingerprint import settings
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.files import Stamps
from oryxnb.kernel import kernel
from oryxnb.tracking import caches, printing
from oryxnb.workers import shipping
from oryxnb.workers.processes import Worker, cores, give_back, take_worker, thread_limits
from oryxnb.workers.signals import interrupt_put_off

MOST_WORKERS = 1024
_GRACE = 10.0  # past a timeout, for a worker to start, or to report it itself


class Pool:
    isolates = True
    _limits: dict[str, str] | None = None  # only our own workers are given an environment

    def __init__(self, executor: Any, size: int) -> None:
        self._executor, self.size = executor, size
        self._jobs: dict[Future[Any], Job] = {}
        self._bundles: dict[Fingerprint, shipping.Bundle | None] = {}
        self._opened: str | None = None
        self.kept_here: dict[str, str] = {}  # family -> why it can't be sent

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    @property
    def is_full(self) -> bool:
        return len(self._jobs) >= self.size

    def submit(self, job: Job, assignment: Assignment, instructions: Instructions) -> bool:
        """False if the task must run in the scheduler's own thread."""
        name = job.node.name
        if name in self.kept_here:
            return False
        if obstacle := _obstacle(job.fingerprint, instructions, self.isolates):
            self.kept_here[name] = obstacle
            return False
        future = self._send(job, assignment, instructions)
        if future:
            self._jobs[future] = job
        return bool(future)

    def _send(self, job: Job, assignment: Assignment, instructions: Instructions) -> Future[Any] | None:
        task, fingerprint = job.node.task, job.fingerprint
        try:
            bundle = self._bundles.get(fingerprint) or shipping.pack_class(
                type(task),
                fingerprint,
                instructions._replace(shared_file=self._shared_file(instructions)),
                self._limits,
            )
            self._bundles[fingerprint] = bundle
            instance = shipping.pack_instance(task, assignment, fingerprint, bundle)
        except Exception as error:  # pickling runs any code
            what = shipping.unsendable(task, fingerprint)
            self.kept_here[job.node.name] = f"{what} can't be sent to a worker ({error})"
            return None
        return self._dispatch(job, bundle, instance)

    def _shared_file(self, instructions: Instructions) -> str | None:
        if self._opened is None and not instructions.storage.location.is_remote:
            self._opened = instructions.storage.temporary()
        return self._opened

    def _dispatch(self, job: Job, bundle: shipping.Bundle, instance: bytes) -> Future[Any]:
        try:
            return self._executor.submit(shipping.run_bundle, bundle, instance)  # type: ignore[no-any-return]
        except RuntimeError as error:  # it is broken, or shut down
            refused: Future[Any] = Future()
            refused.set_exception(error)
            return refused

    def collect(self, timeout: float) -> Finished:
        done, _ = wait(self._jobs, timeout, FIRST_COMPLETED)
        return [(job, self._outcome(future, job)) for future in done for job in [self._jobs.pop(future)]]

    def _outcome(self, future: Future[Any], job: Job) -> Outcome | None:
        try:
            outcome: Outcome | str = future.result()
        except Exception as error:  # each executor has its own errors for a lost worker
            cause = " ".join(str(error).split("\n")[0].split()[:40])
            died = OryxError(
                f"its worker was lost, perhaps for want of memory ({type(error).__name__}: {cause})"
            )
            return failure(died, time.perf_counter() - job.started, {})
        if self.isolates and not isinstance(outcome, str):
            stamps = outcome.notes.pop("stamps")
            if not all(map(os.path.exists, stamps)):
                outcome = "a worker does not share the notebook's disk"
            for path, stamp in stamps.items():
                kernel[Stamps].add(path, *stamp)
        if isinstance(outcome, str):
            self.kept_here[job.node.name] = outcome
            return None
        return outcome

    def stop(self) -> Finished:
        """Give what has finished, and abandon the rest."""
        finished = (
            [(job, outcome) for job, outcome in self.collect(0) if outcome and not outcome.error]
            if self._jobs
            else []
        )
        for future in list(self._jobs):
            self._abandon(future)
        self._jobs.clear()
        for bundle in filter(None, self._bundles.values()):
            for buffer in bundle.buffers:
                bundle.storage.remove(buffer)
        if self._opened:
            Path(self._opened).unlink(missing_ok=True)
        return list(finished)

    def _abandon(self, future: Future[Any]) -> None:
        future.cancel()


class ProcessPool(Pool):
    """Each worker is a pool of one, so that it can die, or be stopped, without the others."""

    def __init__(self, size: int) -> None:
        super().__init__(None, size)
        self._limits: dict[str, str] = thread_limits(size)
        self._workers: dict[Future[Any], Worker] = {}

    def _dispatch(self, job: Job, bundle: shipping.Bundle, instance: bytes) -> Future[Any]:
        log_file = ""
        if hasattr(os, "pread"):
            with suppress(OSError):  # the task's record then gets the log, as from any executor
                job.log.printed = printing.from_worker(path := bundle.storage.temporary())
                log_file = path
        with interrupt_put_off():  # or a worker might have the task before `stop` knows of it
            worker, future = take_worker(self._limits, shipping.run_bundle, bundle, instance, log_file)
            self._workers[future], self._jobs[future] = worker, job
        return future

    def collect(self, timeout: float) -> Finished:
        finished = super().collect(timeout)
        for future, job in list(self._jobs.items()):
            limit, elapsed = job.node.spec.timeout, time.perf_counter() - job.started
            if limit is not None and elapsed > limit + _GRACE:  # native code that never lets Python run
                self._abandon(future)
                finished.append((self._jobs.pop(future), failure(timeout_error(limit), elapsed, {})))
        return finished

    def _outcome(self, future: Future[Any], job: Job) -> Outcome | None:
        outcome = super()._outcome(future, job)
        if future.exception() or (outcome and isinstance(outcome.error, TaskTimeoutError)):
            self._abandon(future)
        else:
            give_back(self._workers.pop(future))
        return outcome

    def _abandon(self, future: Future[Any]) -> None:
        with interrupt_put_off():
            if worker := self._workers.pop(future, None):
                worker.kill()


class ThreadPool(Pool):
    isolates = False

    def __init__(self, executor: Any, size: int) -> None:
        super().__init__(executor or ThreadPoolExecutor(size, "oryx-task"), size)
        self._owns_executor = executor is None
        self._threads: set[int] = set()
        self._guard = threading.Lock()
        self._settings = settings.read_for_this_thread()

    def _send(self, job: Job, assignment: Assignment, instructions: Instructions) -> Future[Any]:
        attempt = Attempt(job.node.task, assignment, instructions._replace(echo=False, is_alone=False))
        job.log.follow(attempt)
        return self._executor.submit(self._run, attempt, self._settings)  # type: ignore[no-any-return]

    def _run(self, attempt: Attempt, notebooks: dict[str, Any]) -> Outcome | str:
        thread = threading.get_ident()
        try:
            with self._guard:
                self._threads.add(thread)
            settings.write_for_this_thread(notebooks)
            with caches.shared_by_threads(attempt.instructions.caches):
                outcome = attempt.run()
            return "it draws from a shared generator" if attempt.needed_a_stream else outcome
        except Cancelled:
            return "it was cancelled"
        finally:
            with self._guard:
                self._threads.discard(thread)
                interrupt(thread, withdraw=True)

    def stop(self) -> Finished:
        finished = super().stop()
        with self._guard:
            for thread in self._threads:
                interrupt(thread)
        if self._owns_executor:
            self._executor.shutdown(wait=False)
        return finished


def _obstacle(fingerprint: Fingerprint, instructions: Instructions, isolates: bool) -> str | None:
    """Why a task would not compute, away from the scheduler, what it does in a serial run."""
    if instructions.uses_tasks:
        return "it uses other tasks inside run()"
    may_draw = instructions.generators or (instructions.seeds and "random" in fingerprint.mentions)
    if may_draw and not isolates:
        return "it may draw from the notebook's seeded random generator"
    if not isolates and settings.MATPLOTLIB in fingerprint.slots:
        return "it may draw, and threads would share Matplotlib's current figure"
    if isolates and fingerprint.run_state:
        return f"it reads what a run left in {fingerprint.run_state}, which a worker would lack"
    if isolates and fingerprint.set_up:
        return f"your code has set up {min(fingerprint.set_up)}, which a worker would lack"
    for label, slot in fingerprint.slots.items():
        if slot.value.stateful or slot.key in fingerprint.changes:
            return f"it reads and changes {label}"
        if isolates and (slot.value.opaque or (label == settings.WARNINGS and slot.held)):
            return f"{label} can't be sent to a worker"
        if {type(each).__name__ for each in slot.value.opaque} & {"Connection", "Cursor"}:
            return f"{label} belongs to one thread"
    return _what_a_process_lacks(fingerprint) if isolates else None


def _what_a_process_lacks(fingerprint: Fingerprint) -> str | None:
    if fingerprint.patched:
        return f"your code sets {fingerprint.patched}, which a worker would lack"
    if fingerprint.named_in_text:
        return f"it finds {fingerprint.named_in_text} by name, as a query, a formula or eval does"
    if fingerprint.imports_local:
        return "it imports a local module, or one with a computed name, while it runs"
    return "it uses __subclasses__()" if "__subclasses__" in fingerprint.mentions else None


def make_pool(workers: int | None, executor: Any, threads: bool) -> Pool:
    size = cores() if workers == -1 else workers
    if size is not None and not (isinstance(size, int) and 1 <= size <= MOST_WORKERS):
        raise OryxError(
            f"workers must be a whole number from 1 to {MOST_WORKERS}, or -1 for every core. "
            f"It was {workers!r}."
        )
    if executor is None:
        assert size
        return ThreadPool(None, size) if threads else ProcessPool(size)
    if hasattr(executor, "get_executor"):  # a Dask client
        return Pool(executor.get_executor(pure=False), size or 2 * sum(executor.nthreads().values()) or 64)
    if not isinstance(executor, Executor):
        raise OryxError(
            "executor must be a Dask client or a concurrent.futures executor, not a "
            f"{type(executor).__name__}."
        )
    size = size or getattr(executor, "_max_workers", 64)
    return (ThreadPool if isinstance(executor, ThreadPoolExecutor) else Pool)(executor, size)
