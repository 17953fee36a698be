"""A run: its scheduler, in the calling thread or in one of its own, and its result."""

from __future__ import annotations

import threading
import time
from contextlib import ExitStack
from typing import Any

from oryxnb.attempts.failures import stopping_briefly
from oryxnb.attempts.interrupts import Holdup
from oryxnb.engine import events
from oryxnb.engine.jobs import Pool
from oryxnb.engine.ledger import Ledger
from oryxnb.engine.plan import Plan
from oryxnb.engine.scheduler import Scheduler
from oryxnb.fingerprint import settings
from oryxnb.tracking import cells
from oryxnb.tracking.recorder import recorders, unseen
from oryxnb.workflow.results import RunResult


class Run:
    def __init__(self, plan: Plan, pool: Pool | None = None, background: bool = False) -> None:
        self.plan, self.background = plan, background
        self.workers = pool.size if pool else 1
        self.nested = bool(recorders())
        self.ledger = ledger = Ledger(plan, pool, self)
        self._scheduler = Scheduler(ledger, pool, background)
        self.todo, self.unsettled, self.running = ledger.todo, ledger.unsettled, ledger.running
        self.result = RunResult()
        self.error: BaseException | None = None  # what stopped a background run, other than its tasks
        self.thread = threading.current_thread()
        self.done = False
        self.holdup, self.began_at = Holdup(), cells.position()

    def start(self) -> Run:
        notebooks = settings.read_for_this_thread()

        def execute() -> None:
            try:
                settings.write_for_this_thread(notebooks)
                self.execute()
            except Exception as error:
                self.error = error

        self.thread = threading.Thread(target=execute, name="oryx-run", daemon=True)
        events.runs().append(self)
        self.thread.start()
        return self

    @stopping_briefly()
    def wait(self, timeout: float | None = None) -> RunResult:
        with self.holdup:
            self.thread.join(timeout)
        if self.error:
            raise self.error
        return self.result

    def cancel(self) -> None:
        """Stop as soon as can be. What has finished is kept."""
        self._scheduler.stopper.cancel()

    @property
    def cancelled(self) -> bool:
        return self._scheduler.stopper.cancelled

    @stopping_briefly()
    def execute(self) -> RunResult:
        began, runs = time.perf_counter(), events.runs()
        if not self.background:
            runs.append(self)
        try:
            with unseen():
                events.emit(events.RunStarted(self))
            with self.holdup:
                self._scheduler.work()
        except BaseException as error:
            self.error = error if isinstance(error, Exception) else None
            raise
        finally:
            self.result.finish(self.ledger, self.cancelled, time.perf_counter() - began)
            runs.remove(self)
            self.done = True
            events.emit(events.RunFinished(self))
        return self.result


def wait_for_others(plan: Plan) -> bool:
    """Wait until no run in another thread has work left in this plan. Says whether there was any."""
    runs = [run for run in events.runs_in(plan.location) if run.thread is not threading.current_thread()]
    wanted = {node.id for node in plan.nodes if node.result is None} if runs and not recorders() else ()
    if not any(not run.unsettled.isdisjoint(wanted) for run in runs):
        return False
    with ExitStack() as waiting:
        for run in runs:
            waiting.enter_context(run.holdup)
        while any(not run.done and not run.unsettled.isdisjoint(wanted) for run in runs):
            time.sleep(0.01)
    return True


def pool_for(workers: int | None, executor: Any, threads: bool) -> Pool | None:
    if workers in (None, 1) and executor is None:
        return None
    from oryxnb.workers.pools import make_pool

    return make_pool(workers, executor, threads)
