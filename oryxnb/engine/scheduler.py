"""The one scheduler, for serial, threaded, process and cluster runs.

A node is ready when its inputs have results. A ready node is looked up first, since its inputs may
have come out the same or another kernel may have made it. Otherwise it is claimed and run. A failure
holds back only what is downstream of it.
"""

from __future__ import annotations

import heapq
import json
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.engine import capture, cells, events, handoffs
from oryxnb.engine.attempt import Attempt, Outcome
from oryxnb.engine.failures import TaskFailure, with_cell_names
from oryxnb.engine.filing import Filing
from oryxnb.engine.graph import Node
from oryxnb.engine.interrupts import Cancelled, interrupt
from oryxnb.engine.keys import scrubbed
from oryxnb.engine.plan import Plan, active_runs
from oryxnb.engine.recipes import Recipes, uses_tasks
from oryxnb.engine.results import RunResult
from oryxnb.errors import GraphError, NotCompleteError
from oryxnb.fingerprint import secrets
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.recorder import recorders, unseen
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import Record, memory
from oryxnb.store.claims import claims_in
from oryxnb.store.location import user_name
from oryxnb.store.records import Use, write_notes
from oryxnb.store.writer import has_refused

if TYPE_CHECKING:
    from oryxnb.engine.pools import Pool

_POLL = 0.02


class Job(NamedTuple):
    node: Node
    fingerprint: Fingerprint
    wiring: str
    marks: str
    claim: int
    started: float


class Run:
    def __init__(self, plan: Plan, pool: Pool | None = None, background: bool = False) -> None:
        self.plan, self.background, self._pool = plan, background, pool
        self.nested = bool(recorders())
        self.todo = [node for node in plan.nodes if node.result is None]
        self.unsettled = {node.id for node in self.todo}
        self.running: set[str] = set()
        self.result = RunResult(plan, plan.nodes)
        self.error: BaseException | None = None  # what stopped a background run, other than its tasks
        self.thread = threading.current_thread()
        self.done = False
        self._results = [node.result for node in plan.nodes]
        self._blockers = {node: sum(each.result is None for each in node.inputs) for node in self.todo}
        self._ready = [node.index for node, count in self._blockers.items() if not count]
        self._deferred: list[int] = []  # claimed by another thread or kernel, or waiting their turn
        self._claimed: set[int] = set()
        self._failures: dict[Node, int] = {}
        self._cancelled = self._in_body = False
        self._guard = threading.Lock()

    def start(self) -> Run:
        self.thread = threading.Thread(target=self._execute_quietly, name="oryx-run", daemon=True)
        active_runs.append(self)
        self.thread.start()
        return self

    def wait(self, timeout: float | None = None) -> RunResult:
        with cells.waiting():
            self.thread.join(timeout)
        if self.error:
            raise self.error
        return self.result

    def cancel(self) -> None:
        """Stop as soon as can be. What has finished is kept."""
        with self._guard:
            if self._in_body and not self._cancelled:
                interrupt(self.thread.ident)
            self._cancelled = True

    def _execute_quietly(self) -> None:
        try:
            self.execute()
        except Exception as error:
            self.error = error

    def execute(self) -> RunResult:
        began = time.perf_counter()
        if not self.background:
            active_runs.append(self)
        try:
            with unseen():
                events.emit(events.RunStarted(self))
                if self.todo or has_refused(self.plan.judge.location.records):
                    self._work()
                else:
                    self.plan.judge.database.note_use(self._use())
        except BaseException as error:
            self.error = error if isinstance(error, Exception) else None
            raise
        finally:
            self.result.finish(self._results, self._cancelled, time.perf_counter() - began)
            active_runs.remove(self)
            self.done = True
            events.emit(events.RunFinished(self))
        return self.result

    def _work(self) -> None:
        judge = self.plan.judge
        judge.shelf.check_bucket()
        self._claims = claims_in(judge.location.records)
        concurrent = threading.current_thread() is not threading.main_thread()
        self._filing = Filing(self.plan, self._results, self._claims, concurrent)
        self._needs = handoffs.Needs(self.plan)
        outer = recorders()
        self._recipes = Recipes(judge, echo=not self.background and all(each.echo for each in outer))
        if concurrent:
            cells.watchers.append(self._filing.cell_finished)
        try:
            with capture.capturing():
                self._loop()
        except Cancelled:
            if not self._cancelled:
                raise
        except KeyboardInterrupt:
            self._cancelled = True
            raise
        finally:
            if concurrent:
                cells.watchers.remove(self._filing.cell_finished)
            try:
                for job, outcome in self._pool.stop() if self._pool else ():
                    self._finish(job, outcome)
                self._filing.flush(self._use())
                self._recipes.finish()
                judge.database.touch(judge.reused)
            finally:
                kept_here = self._pool.kept_here if self._pool else {}
                self.result.warnings += [
                    f"{name} ran outside the workers: {why}." for name, why in kept_here.items()
                ]
                for claim in self._claimed:
                    self._claims.release(claim)
                for node in self.todo if self.running else ():
                    if node.id in self.running:
                        self._tell(node, node.status, node.last)

    def _loop(self) -> None:
        nodes, ready, pool = self.plan.nodes, self._ready, self._pool
        while not self._cancelled and (ready or self._deferred or (pool and pool.busy)):
            if ready and not (pool and pool.is_full):
                self._start(nodes[heapq.heappop(ready)])
                continue
            finished = pool.collect(_POLL) if pool and pool.busy else []
            if not finished and not (pool and pool.busy):
                time.sleep(_POLL)
            for job, outcome in finished:
                self._finish(job, outcome)
            if not finished:
                self._filing.flush()
            while self._deferred:
                heapq.heappush(ready, self._deferred.pop())

    def _start(self, node: Node) -> None:
        judge = self.plan.judge
        if not node.spec.runs:
            self._settle_without_running(node, judge.find(node, self._inputs_of(node), None))
            return
        if self._pool and self._pool.is_recalling(node.name):
            self._deferred.append(node.index)
            return
        fingerprint = judge.keys.fingerprint(node.spec)
        if self._filing.before_task(fingerprint):
            fingerprint = judge.keys.fingerprint(node.spec)
        inputs: Any = node.inputs and self._inputs_of(node)
        wiring, marks = judge.keys.wiring(node, inputs), judge.keys.marks(inputs) if inputs else ""
        claim = self._claims.take(f"{node.id}{wiring}{fingerprint.digest}")
        if claim is None:
            if self.nested and any(
                node.id in run.running and run.thread is self.thread for run in active_runs
            ):
                raise GraphError(f"{node.id} runs itself from inside its own run(). Remove that call.")
            self._deferred.append(node.index)
            return
        self._claimed.add(claim)
        shared = len(active_runs) > 1 or self._filing.is_shared()
        latest = judge.latest([node.id]).get(node.id) if shared else node.last
        found = latest and judge.find(node, inputs, latest)
        if found and not (found.annotations and self._needs.is_lacking(node, found)):
            self._release(claim)
            if inputs and self._filing.before_serving(fingerprint):
                heapq.heappush(self._ready, node.index)
            else:
                self._settle_without_running(node, found)
            return
        self._recipes.prepare(node.spec)
        fingerprint = judge.keys.fingerprint(node.spec)
        self._filing.watch(fingerprint)
        self._launch(Job(node, fingerprint, wiring, marks, claim, time.perf_counter()))

    def _inputs_of(self, node: Node) -> Any:
        return [self._results[each.index] for each in node.inputs]

    def _settle_without_running(self, node: Node, found: Record | None) -> None:
        if found:
            self._results[node.index] = found
            self._filing.settled(node)
            self._settle(node, "complete", found)
        else:
            error = NotCompleteError(f"{node.reason}. Put its output there, or remove `external`.")
            self.result.failed.append(TaskFailure(node.task, error, "", str(error)))
            self._settle(node, "failed", None)

    def _launch(self, job: Job) -> None:
        node, pool = job.node, self._pool
        recipe = self._recipes.of(node.spec, job.fingerprint)
        inputs = self.plan.inputs(node, self._result_of)
        self.running.add(node.id)
        if events.listeners:
            events.emit(events.TaskChanged(self, node, "running", None))
        if pool and pool.submit(job, inputs, recipe):
            return
        if uses_tasks(job.fingerprint):
            self._filing.flush()  # it will plan for itself, from the records
        attempt = Attempt(node.task, inputs, recipe)
        self._finish(job, self._interruptibly(attempt) if self.background else attempt.run(), here=True)

    def _result_of(self, node: Node) -> Record | None:
        return self._results[node.index]

    def _interruptibly(self, attempt: Attempt) -> Outcome:
        """Cancel raises in this thread only while it is in a task, never in the middle of a commit."""
        try:
            with self._guard:
                self._in_body = not self._cancelled
            if self._cancelled:
                raise Cancelled
            return attempt.run()
        finally:
            with self._guard:
                self._in_body = False
                if self._cancelled:
                    interrupt(self.thread.ident, withdraw=True)

    def _finish(self, job: Job, outcome: Outcome | None, here: bool = False) -> None:
        node, judge = job.node, self.plan.judge
        judge.checked.clear()  # the task may have written files
        isolated = not here and self._pool is not None and self._pool.isolates
        if (
            outcome
            and isolated
            and not all(judge.holds(node, *read) for read in outcome.notes.get("reads", {}).items())
        ):
            assert self._pool
            self._pool.kept_here[node.name] = "it reads a file, a variable or a seed that workers lack"
            outcome = None
        if outcome is None or (outcome.error and self._failures.get(node, 0) < node.spec.retries):
            if outcome:  # with none, the pool now keeps the task's family here
                self._failures[node] = self._failures.get(node, 0) + 1
            self._release(job.claim)
            heapq.heappush(self._ready, node.index)
            return
        record = self._record(job, outcome)
        if not here and not self.background:
            sys.stdout.write(record.log)
        self._filing.add(node, record, job.fingerprint, job.started, isolated)
        self._release(job.claim)
        if outcome.error:
            if isolated:
                outcome.error.add_note(record.error)  # its traceback stayed in the worker
            self.result.failed.append(
                TaskFailure(node.task, outcome.error, record.error, record.notes["summary"])
            )
        else:
            self.result.note_ran(node)
        self._settle(node, "failed" if outcome.error else "complete", record)

    def _record(self, job: Job, outcome: Outcome) -> Record:
        node, notes, blob, created = job.node, outcome.notes, outcome.blob, time.time_ns()
        if outcome.error:
            notes["error"] = secrets.traceback_to_store(notes["error"])
        for name in notes.keys() & {"log", "error", "summary"} if notes else ():
            notes[name] = scrubbed(notes[name], node, job.fingerprint)
        if outcome.error:
            notes["error"] = with_cell_names(notes["error"])
        if node.task._in_memory and outcome.digest and blob is not None:
            memory.keep(self.plan.judge.location.records, node.id, created, blob)
            blob = None
        return Record(
            node.id, job.fingerprint.digest, job.wiring, node.epoch, job.marks, created, outcome.seconds,
            outcome.digest, outcome.rows, outcome.listing, blob, write_notes(notes) if notes else None,
        )  # fmt: skip

    def _release(self, claim: int) -> None:
        self._claims.release(claim)
        self._claimed.discard(claim)

    def _settle(self, node: Node, status: str, record: Record | None) -> None:
        if status == "complete":
            for reader in self.plan.dependents[node.index]:
                self._blockers[reader] -= 1
                if not self._blockers[reader]:
                    heapq.heappush(self._ready, reader.index)
        self.unsettled.discard(node.id)
        self._tell(node, status, record)

    def _tell(self, node: Node, status: str, record: Record | None) -> None:
        self.running.discard(node.id)
        if events.listeners:
            events.emit(events.TaskChanged(self, node, status, record))

    def _use(self) -> Use:
        """Which results this notebook stands on, so that another's gc spares them."""
        made = [record.created_ns for record in self._results if record and record.code]
        return Use(
            user_name(self.plan.judge.location),
            digest_text(repr([root.id for root in self.plan.roots])),
            json.dumps(made),
        )
