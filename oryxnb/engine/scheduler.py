"""The one scheduler, for serial, threaded, process and cluster runs.

A node is ready when its inputs have results. A ready node is looked up first, since its inputs may have come
out the same or another kernel may have made it. Otherwise it is claimed and run. A failure holds back only
what is downstream of it.

A fan-out's children, and the tasks that one yields, join the plan in the places that the next plan will give
them.
"""

from __future__ import annotations

import time
from functools import partial
from itertools import takewhile
from typing import Any

from oryxnb.attempts.attempt import Attempt, Outcome
from oryxnb.attempts.failures import TaskFailure
from oryxnb.attempts.interrupts import Cancelled, Stopper, noting_interrupts
from oryxnb.engine import events
from oryxnb.engine.graph import Node
from oryxnb.engine.jobs import Job, Pool
from oryxnb.engine.ledger import Ledger
from oryxnb.engine.logs import Log, unfinished_logs
from oryxnb.engine.ordering import Ordering
from oryxnb.engine.preparing import Preparer
from oryxnb.engine.provenance import Provenance
from oryxnb.engine.sharing import Sharing
from oryxnb.errors import GraphError, NotCompleteError
from oryxnb.store import RunRecord
from oryxnb.store.claims import claims_in
from oryxnb.store.writer import RecordWriter, has_refused
from oryxnb.tracking import hooks, printing
from oryxnb.tracking.recorder import recorders, unseen

_POLL = 0.02


class Scheduler:
    def __init__(self, ledger: Ledger, pool: Pool | None, background: bool) -> None:
        self._ledger, self._pool, self._background = ledger, pool, background
        self.plan = plan = ledger.plan
        self._cache, self._runs = plan.cache, events.runs()
        self.stopper = Stopper()
        self._sharing = Sharing(plan, ledger.results) if plan.location.is_remote else None
        self._deferred: list[Node] = []  # claimed by another thread or kernel, or waiting their turn
        self._claimed: set[int] = set()
        self._paused: dict[Node, tuple[Job, Attempt]] = {}  # at a `yield`
        self._tries: dict[Node, int] = {}
        self._logs = unfinished_logs(plan.location)

    def work(self) -> None:
        cache = self._cache
        is_heard = all(each.echo for each in recorders())
        with unseen():
            if self._ledger.todo or has_refused(cache.location.records) or cache.keys.standing.outdated():
                self._claims = claims_in(cache.location.records)
                self._writer = RecordWriter(
                    cache.database, cache.storage, self._claims, cache.commits, cache.keys
                )
                provenance, echo = (
                    Provenance(self.plan, self._ledger.result_of),
                    is_heard and not self._background,
                )
                self._preparer = Preparer(self.plan, provenance, self._writer, echo)
                self._ordering = Ordering(self._ledger, self._pool, self._writer, self._file)
                self._effects = self._ordering.effects
                if self._sharing:
                    self._sharing.exchange()  # so that no gc takes what this run starts from
                with hooks.watching(), printing.capturing(), noting_interrupts():
                    self._work()
                if self._writer.refusal:
                    raise self._writer.refusal
            else:
                cache.database.note_use(self.plan.use_of(self._ledger.results))
            replaced = {node.key for node in self._ledger.ran} if cache.revived else ()
            cache.database.touch([record for record in cache.revived if record.task not in replaced])
            if self._sharing:
                self._ledger.warnings += self._sharing.finish(has_computed=bool(self._ledger.ran))

    def _work(self) -> None:
        try:
            self._loop()
        except Cancelled:
            if not self.stopper.cancelled:
                raise
        except KeyboardInterrupt:
            self.stopper.cancelled = True
            raise
        finally:
            try:
                for job, outcome in self._pool.stop() if self._pool else ():
                    self._finish(job, outcome)
                for node in list(self._paused):
                    self._give_up(node)
                self._effects.check(even_if_none_ended=True)
                self._writer.commit(self.plan.use_of(self._ledger.results))
            finally:
                kept_here = self._pool.kept_here if self._pool else {}
                self._ledger.warnings += [
                    f"{name} ran outside the workers: {why}." for name, why in kept_here.items()
                ]
                for claim in self._claimed:
                    self._claims.release(claim)
                for node in [self._ledger.queue.open[task] for task in self._ledger.running]:
                    if log := self._logs.get(node.id):
                        log.cancel()
                    self._ledger.tell(node, node.status, node.last)

    def _loop(self) -> None:
        pool = self._pool
        if outdated := self._cache.keys.standing.outdated():
            self._ordering.put_back(outdated, None)
        while not self.stopper.cancelled:
            may_start = not self._writer.refusal  # what is running may finish, and is kept in memory
            if may_start and not (pool and pool.is_full) and (node := self._ledger.queue.take()):
                self._start(node)
                continue
            is_busy = bool(pool and pool.jobs)
            finished = pool.collect(_POLL) if pool and is_busy else []
            for job, outcome in finished:
                self._finish(job, outcome)
            if not finished and not self._effects.check():
                if not is_busy and not (may_start and self._deferred):
                    for node in sorted(self._paused, key=lambda node: node.index):
                        self._tries[node] = node.spec.retries
                        self._finish(*self._give_up(node), here=True)
                    return
                self._writer.commit()
                time.sleep(0 if is_busy else _POLL)
            while self._deferred:
                self._ledger.queue.again(self._deferred.pop())

    def _start(self, node: Node) -> None:
        cache, pool = self._cache, self._pool
        if (node.fan or node.spec.yields) and self._grow(node):
            return None
        inputs: Any = node.inputs and [self._ledger.results[each.index] for each in node.inputs]
        if not node.spec.runs:
            if found := cache.lookup(node, inputs, None):
                return self._serve(node, found)
            return self._ledger.fail(node, NotCompleteError(f"{node.reason}."))
        if pool and any(
            self._ledger.one_at_a_time or job.node.name == node.name in pool.kept_here for job in pool.jobs
        ):
            return self._deferred.append(node)
        if self._effects.catch_up(node):
            return self._ledger.queue.again(node)
        fingerprint = cache.keys.fingerprint(node)
        wiring = cache.keys.wiring(node, inputs)
        if (claim := self._claims.take(f"{node.key}{wiring}{fingerprint.digest}")) is None:
            if events.is_running_in_this_thread(node.id):
                raise GraphError(f"{node.id} runs itself from inside its own run(). Remove that call.")
            return self._deferred.append(node)
        self._claimed.add(claim)
        latest = self._ledger.latest.get(node, node.last)
        if len(self._runs) > 1 or self._writer.others_have_committed():
            latest = cache.latest([node.key]).get(node.key, latest)
        found = cache.lookup(node, inputs, latest) if latest and node not in self._ledger.forced else None
        if found or self._ordering.must_wait(node, latest):
            self._release(claim)
            if found and not self._effects.check_for(fingerprint):
                self._serve(node, found)
            elif node not in self._ledger.failures:
                self._ledger.queue.again(node)
        else:
            marks, made_from = (
                (cache.keys.marks(inputs), cache.keys.made_from(inputs)) if inputs else ("", {})
            )
            self._launch(
                Job(node, fingerprint, wiring, marks, made_from, claim, time.perf_counter(), {}, Log())
            )

    def _serve(self, node: Node, found: RunRecord) -> None:
        self._ledger.settle(node, found)
        if node.id in self._ledger.unsettled:
            self._ledger.tell(node, "complete", found)

    def _grow(self, node: Node) -> bool:
        """For a node that may have more inputs than the plan knew. Says whether that was its turn."""
        if self._effects.check() or (node.spec.runs and self._effects.catch_up(node)):
            self._ledger.queue.again(node)
        elif node in self._paused:
            self._resume(node)
        elif move := self.plan.grow(node, self._ledger.result_of):
            self._ledger.queue.again(node)
            self._ledger.follow(move)
        elif node in self.plan.errors:
            self._ledger.fail(node, self.plan.errors[node])
        else:
            return False
        return True

    def _pause(self, job: Job, attempt: Attempt) -> None:
        node = job.node
        move = self.plan.take_yield(node, attempt.pauses - 1, attempt.wanted)
        if node in self.plan.errors:
            attempt.answer(self.plan.errors[node])
            return self._attempt(job, attempt)
        self._effects.drop(job)
        self._paused[node] = (job, attempt)
        self._ledger.queue.again(node)
        self._cache.evidence.forget()  # it may have written what they read
        self._ledger.follow(move)
        if attempt.has_written and (wanted := node.yields[attempt.pauses - 1]):
            self._ledger.look_again(min(each.index for each in wanted))

    def _resume(self, node: Node) -> None:
        job, attempt = self._paused[node]
        if self._ordering.must_wait(node, None):
            return None if node in self._ledger.failures else self._ledger.queue.again(node)
        if self._cache.keys.fingerprint(node).digest != job.fingerprint.digest:
            self._give_up(node)  # a global that it reads has changed meanwhile, so it starts again
            return self._finish(job, None)
        del self._paused[node]
        attempt.answer(
            [self.plan.outputs(each, self._ledger.result_of) for each in node.yields[attempt.pauses - 1]]
        )
        self._writer.commit()
        self._effects.begin(job)
        self._attempt(job, attempt)

    def _give_up(self, node: Node) -> tuple[Job, Outcome]:
        job, attempt = self._paused.pop(node)
        lacking = next((each for each in node.inputs if not self._ledger.result_of(each)), node)
        attempt.answer(NotCompleteError(f"it yielded {lacking.id}, which did not finish."))
        return job, attempt.run()

    def _launch(self, job: Job) -> None:
        node, pool = job.node, self._pool
        self._ledger.forced.discard(node)
        self._ledger.overtaken.discard(node)
        try:
            assignment, instructions = self._preparer.prepare(job, self._ledger.results)
        except Exception as error:  # from the function that it tracks
            self._release(job.claim)
            return self._ledger.fail(node, error)
        self._logs[node.id], job.log.hide_secrets = job.log, partial(self._preparer.hide_secrets, job)
        self._ledger.begin(node)
        pool = None if node.spec.yields else pool
        if pool and pool.isolates and pool.submit(job, assignment, instructions):
            return
        if instructions.uses_tasks:  # it will plan for itself, from the records
            self._effects.check()
            self._writer.commit()
        self._effects.begin(job)
        if not (pool and not pool.isolates and pool.submit(job, assignment, instructions)):
            attempt = Attempt(node.task, assignment, instructions)
            job.log.follow(attempt)
            if node.spec.yields:
                slots = job.fingerprint.watched.values()
                attempt.may_pause = lambda: not any(slot.as_it_is().refresh() for slot in slots)
            self._attempt(job, attempt)

    def _attempt(self, job: Job, attempt: Attempt) -> None:
        outcome = self.stopper.call(attempt.run) if self._background else attempt.run()
        if attempt.wanted is not None:
            return self._pause(job, attempt)
        if job.node.yields:
            self._ledger.follow(self.plan.take_yield(job.node, attempt.pauses, None))
        self._finish(job, outcome, here=True)

    def _finish(self, job: Job, outcome: Outcome | None, here: bool = False) -> None:
        node, pool = job.node, self._pool
        self._logs.pop(node.id, None)
        job.log.close()
        self._cache.evidence.forget()
        if (
            outcome
            and pool
            and pool.isolates
            and not here
            and (lack := self._preparer.worker_lacks(job, outcome))
        ):
            pool.kept_here[node.name], outcome = lack, None
        if outcome is None or (outcome.error and self._tries.get(node, 0) < node.spec.retries):
            self._tries[node] = self._tries.get(node, 0) + bool(outcome)
            self._discard(job)
            return self._ledger.queue.again(node)
        if node.spec.yields:
            inputs = list(takewhile(bool, map(self._ledger.result_of, node.inputs)))
            keys: Any = self._cache.keys
            job = job._replace(
                wiring=keys.wiring(node, inputs), marks=keys.marks(inputs), made_from=keys.made_from(inputs)
            )
        record = self._preparer.record_of(job, outcome, here)
        if error := self._ordering.wrong_file(node, record):
            self._discard(job)
            return self._ledger.fail(node, error)
        self._ledger.latest[node] = record
        self._ledger.running.discard(node.id)
        if record.digest:
            self._ledger.ran[node] = None
        if outcome.error:
            self._ledger.failures[node] = TaskFailure(
                node.task, outcome.error, record.error, record.notes["summary"]
            )
        else:
            self._ledger.settle(node, record)
        self._effects.end(job, record)
        self._ledger.tell(node, "failed" if outcome.error else "complete", record)
        if record.annotations or (node.last and node.last.annotations):
            self._ordering.follow_files(job, record, outcome)
        if node in self._ledger.overtaken and not outcome.error:
            self._ledger.look_again(node.index)

    def _discard(self, job: Job) -> None:
        self._ledger.running.discard(job.node.id)
        self._effects.check(even_if_none_ended=True)
        self._effects.drop(job)
        self._release(job.claim)

    def _file(self, job: Job, record: RunRecord) -> None:
        self._ledger.latest[job.node] = record
        if self._ledger.results[job.node.index]:
            self._ledger.results[job.node.index] = record
        self._writer.add(record)
        self._release(job.claim)
        if self._sharing:
            self._sharing.exchange()

    def _release(self, claim: int) -> None:
        self._claims.release(claim)
        self._claimed.discard(claim)
