"""The one scheduler, for serial, threaded, process and cluster runs.

A node is ready when its inputs have results. A ready node is looked up first, since its inputs may have come
out the same or another kernel may have made it. Otherwise it is claimed and run. A failure holds back only
what is downstream of it.

A run comes to what running every task in the plan's order would. So when a task changes a global or writes a
file, every task after it is looked up again. A fan-out's children, and the tasks that one yields, join the
plan in the places that the next plan will give them.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from oryxnb.attempts.attempt import Attempt, Outcome
from oryxnb.attempts.failures import TaskFailure, describe
from oryxnb.attempts.interrupts import Cancelled, interrupt, unless_it_finishes
from oryxnb.engine import events, written
from oryxnb.engine.effects import Effects
from oryxnb.engine.graph import Node
from oryxnb.engine.jobs import Job, Pool
from oryxnb.engine.plan import Move, Plan
from oryxnb.engine.preparing import Preparer
from oryxnb.engine.queue import Queue
from oryxnb.engine.sharing import Sharing
from oryxnb.errors import GraphError, NotCompleteError
from oryxnb.store import RunRecord
from oryxnb.store.claims import claims_in
from oryxnb.store.writer import RecordWriter, has_refused
from oryxnb.tracking import hooks, printing
from oryxnb.tracking.changes import CannotPutBackError
from oryxnb.tracking.recorder import recorders, unseen

_POLL = 0.02


class Scheduler:
    """`results` has each node's record by its index. `owner` is what events name as their run."""

    def __init__(self, plan: Plan, pool: Pool | None, owner: Any, background: bool) -> None:
        self.plan, self._cache, self._pool, self._owner, self._background = (
            plan,
            plan.cache,
            pool,
            owner,
            background,
        )
        self.results = [node.result for node in plan.nodes]
        self._sharing = Sharing(plan, self.results) if plan.location.is_remote else None
        self.todo = [node for node in plan.nodes if node.result is None]
        self.unsettled = {node.id for node in self.todo}
        self.running: set[str] = set()
        self.ran: dict[Node, None] = {}
        self.failures: dict[Node, TaskFailure] = {}
        self.warnings: list[str] = []
        self.cancelled = self._in_body = self._one_at_a_time = False
        self._thread: int | None = None
        self._guard, self._runs = threading.Lock(), events.runs()
        self._queue = Queue[Node]()
        self._queue.add(self.todo)
        self._latest: dict[Node, RunRecord] = {}  # where newer than the plan's
        self._last_settled = len(plan.nodes) - 1 if len(self.todo) < len(plan.nodes) else -1
        self._deferred: list[Node] = []  # claimed by another thread or kernel, or waiting their turn
        self._claimed: set[int] = set()
        self._paused: dict[Node, tuple[Job, Attempt]] = {}  # at a `yield`
        self._tries: dict[Node, int] = {}
        self._overtaken: set[Node] = set()  # running, while a task before them had an effect
        self._forced: set[Node] = set()
        self._forced_for: set[tuple[Node, Node]] = set()
        self._writing: dict[
            str, tuple[Node, float]
        ] = {}  # which task last wrote each file, and when it ended

    def add(self, nodes: Iterable[Node]) -> None:
        """Take on nodes, or look again at settled ones, at any time."""
        for node in nodes:
            if node.id in self.running:
                self._overtaken.add(node)
            elif node.id not in self._queue.open:
                if record := self.results[node.index]:
                    self._latest[node], self.results[node.index] = record, None
                self._queue.add([node])

    def cancel(self) -> None:
        """Stop as soon as can be. What has finished is kept. A second call waits for nothing to finish."""
        with self._guard:
            is_patient, self.cancelled = self._in_body and not self.cancelled, True
        if is_patient and self._thread:
            unless_it_finishes(self._thread, self._stop_body)
        else:
            self._stop_body()

    def _stop_body(self) -> None:
        with self._guard:
            if self._in_body:
                self._in_body = False  # once only: the task may be cleaning up
                interrupt(self._thread)

    def work(self) -> None:
        cache = self._cache
        self._thread, is_heard = threading.get_ident(), all(each.echo for each in recorders())
        with unseen():
            if self.todo or has_refused(cache.location.records) or cache.keys.standing.outdated():
                self._claims = claims_in(cache.location.records)
                self._writer = RecordWriter(
                    cache.database, cache.storage, self._claims, cache.commits, cache.keys
                )
                self._preparer = Preparer(self.plan, self._writer, echo=is_heard and not self._background)
                roots = {root.name for root in self.plan.roots}
                cells_go_on = threading.current_thread() is not threading.main_thread()
                self._effects = Effects(cache.keys, roots, self._file, self._after_change, cells_go_on)
                if self._sharing:
                    self._sharing.exchange()  # so that no gc takes what this run starts from
                with hooks.watching(), printing.capturing():
                    self._work()
                if self._writer.refusal:
                    raise self._writer.refusal
            else:
                cache.database.note_use(self.plan.use_of(self.results))
            replaced = {node.key for node in self.ran} if cache.revived else ()
            cache.database.touch([record for record in cache.revived if record.task not in replaced])
            if self._sharing:
                self.warnings += self._sharing.finish(has_computed=bool(self.ran))

    def _work(self) -> None:
        try:
            self._loop()
        except Cancelled:
            if not self.cancelled:
                raise
        except KeyboardInterrupt:
            self.cancelled = True
            raise
        finally:
            try:
                for job, outcome in self._pool.stop() if self._pool else ():
                    self._finish(job, outcome)
                for node in list(self._paused):
                    self._give_up(node)
                self._effects.check(even_if_none_ended=True)
                self._writer.commit(self.plan.use_of(self.results))
            finally:
                kept_here = self._pool.kept_here if self._pool else {}
                self.warnings += [
                    f"{name} ran outside the workers: {why}." for name, why in kept_here.items()
                ]
                for claim in self._claimed:
                    self._claims.release(claim)
                for node in [self._queue.open[task] for task in self.running]:
                    self._tell(node, node.status, node.last)

    def _loop(self) -> None:
        pool = self._pool
        if outdated := self._cache.keys.standing.outdated():
            self._put_back(outdated, None)
        while not self.cancelled:
            may_start = not self._writer.refusal  # what is running may finish, and is kept in memory
            if may_start and not (pool and pool.is_full) and (node := self._queue.take()):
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
                self._queue.again(self._deferred.pop())

    def _start(self, node: Node) -> None:
        cache, pool = self._cache, self._pool
        if (node.fan or node.spec.yields) and self._grow(node):
            return None
        inputs: Any = node.inputs and [self.results[each.index] for each in node.inputs]
        if not node.spec.runs:
            if found := cache.lookup(node, inputs, None):
                return self._settle(node, found)
            return self._fail(node, NotCompleteError(f"{node.reason}."))
        if pool and any(
            self._one_at_a_time or job.node.name == node.name in pool.kept_here for job in pool.jobs
        ):
            return self._deferred.append(node)
        if self._effects.catch_up(node):
            return self._queue.again(node)
        fingerprint = cache.keys.fingerprint(node)
        wiring = cache.keys.wiring(node, inputs)
        if (claim := self._claims.take(f"{node.key}{wiring}{fingerprint.digest}")) is None:
            if events.is_running_in_this_thread(node.id):
                raise GraphError(f"{node.id} runs itself from inside its own run(). Remove that call.")
            return self._deferred.append(node)
        self._claimed.add(claim)
        latest = self._latest.get(node, node.last)
        if len(self._runs) > 1 or self._writer.others_have_committed():
            latest = cache.latest([node.key]).get(node.key, latest)
        found = cache.lookup(node, inputs, latest) if latest and node not in self._forced else None
        if found or self._must_wait(node, latest):
            self._release(claim)
            if found and not self._effects.check_for(fingerprint):
                self._settle(node, found)
            elif node not in self.failures:
                self._queue.again(node)
        else:
            marks = cache.keys.marks(inputs) if inputs else ""
            self._launch(Job(node, fingerprint, wiring, marks, claim, time.perf_counter(), {}))

    def _result_of(self, node: Node) -> RunRecord | None:
        return self.results[node.index]

    def _grow(self, node: Node) -> bool:
        """For a node that may have more inputs than the plan knew. Says whether that was its turn."""
        if self._effects.check() or (node.spec.runs and self._effects.catch_up(node)):
            self._queue.again(node)
        elif node in self._paused:
            self._resume(node)
        elif move := self.plan.grow(node, self._result_of):
            self._queue.again(node)
            self._follow(move)
        elif node in self.plan.errors:
            self._fail(node, self.plan.errors[node])
        else:
            return False
        return True

    def _follow(self, move: Move | None) -> None:
        """Take on what the plan has gained, and let go of what it has lost."""
        if move is None:
            return
        first, nodes = move.first, self.plan.nodes
        results = dict(zip(move.before, self.results[first:], strict=True))
        self.results[first:] = map(results.get, nodes[first:])
        dropped, added = [node for node in move.before if node.index < 0], move.added(nodes)
        self._queue.reorder(dropped)
        for node in dropped:
            if node.id in self.unsettled:
                self.unsettled.remove(node.id)
                self.todo.remove(node)
        self.plan.assess(added)
        for node in added:
            if node.result is None:
                self.todo.append(node)
                self.unsettled.add(node.id)
        self.add(added)
        if self._last_settled >= first:
            self._last_settled = len(nodes) - 1
        stayed = [node.index for node in move.before if node.index >= 0]
        if stayed != sorted(stayed):  # one that they need has moved up, past others
            self._look_again(first)
        events.emit(events.GraphGrew(self._owner))

    def _pause(self, job: Job, attempt: Attempt) -> None:
        node = job.node
        move = self.plan.take_yield(node, attempt.pauses - 1, attempt.wanted)
        if node in self.plan.errors:
            attempt.answer(self.plan.errors[node])
            return self._attempt(job, attempt)
        self._effects.drop(job)
        self._paused[node] = (job, attempt)
        self._queue.again(node)
        self._cache.evidence.forget()  # it may have written what they read
        self._follow(move)
        if attempt.has_written and (wanted := node.yields[attempt.pauses - 1]):
            self._look_again(min(each.index for each in wanted))

    def _resume(self, node: Node) -> None:
        job, attempt = self._paused[node]
        if self._must_wait(node, None):
            return None if node in self.failures else self._queue.again(node)
        if self._cache.keys.fingerprint(node).digest != job.fingerprint.digest:
            self._give_up(node)  # a global that it reads has changed meanwhile, so it starts again
            return self._finish(job, None)
        del self._paused[node]
        attempt.answer([self.plan.outputs(each, self._result_of) for each in node.yields[attempt.pauses - 1]])
        self._writer.commit()
        self._effects.begin(job)
        self._attempt(job, attempt)

    def _give_up(self, node: Node) -> tuple[Job, Outcome]:
        job, attempt = self._paused.pop(node)
        lacking = next((each for each in node.inputs if not self._result_of(each)), node)
        attempt.answer(NotCompleteError(f"it yielded {lacking.id}, which did not finish."))
        return job, attempt.run()

    def _must_wait(self, node: Node, latest: RunRecord | None) -> bool:
        """Make the globals and files what this task is to find.

        Says whether the order has changed for that.
        """
        keys = self._cache.keys
        if keys.standing.changes and (
            changes := keys.standing.in_the_way(node.id, keys.fingerprint(node).watched)
        ):
            return self._effects.check() or self._put_back(changes, node)
        if keys.read_lists and self._preparer.take_back_logs(node):
            return self._effects.check() or self._put_back([], node)
        if self._pool and self._effects.check_for(keys.fingerprint(node)):
            return True
        return bool(latest and latest.annotations) and self._rewrite_for(node, latest, as_read=False)

    def _put_back(self, changes: list[Any], node: Node | None) -> bool:
        try:
            self._effects.put_back(changes)
        except CannotPutBackError as error:
            if node is None:
                raise
            self._fail(node, error)
            return True
        undone = [
            self.plan.by_id[task].index for each in changes for task in each.tasks if task in self.plan.by_id
        ]
        self._look_again(min([*undone, node.index if node else 0]))
        return True

    def _rewrite_for(self, node: Node, record: Any, as_read: bool) -> bool:
        """If a file that this task reads or changes is not as its writers left it, have them run again."""
        writers = self._cache.evidence.writers
        found = [writers.overwritten(node, record, as_read), *writers.to_redo(node, record, as_read)]
        again = [
            each
            for each in found
            if each and (each, node) not in self._forced_for and each not in self.failures
        ]
        if again:
            self._forced_for.update((each, node) for each in again)
            self._force(again)
        return bool(again)

    def _force(self, nodes: list[Node]) -> None:
        self._forced.update(nodes)
        self._one_at_a_time = True
        self._look_again(min(node.index for node in nodes))

    def _look_again(self, first: int) -> None:
        if first <= self._last_settled:
            self.add(self.plan.nodes[first : self._last_settled + 1])
            self._last_settled = first - 1
        self._overtaken.update(
            job.node for job in self._pool.jobs if job.node.index >= first
        ) if self._pool else None

    def _after_change(self, makers: list[Node]) -> None:
        first = min(node.index for node in makers)
        for node in [node for node in self.failures if node.index > first and node not in makers]:
            del self.failures[node]  # it may have lacked just this
            self._queue.again(node)
        if (
            self._pool
            and not self._pool.isolates
            and not all(node.name in self._pool.kept_here for node in makers)
        ):
            self._pool.kept_here.update(dict.fromkeys({node.name for node in makers}, "it changes a global"))
            self._force(makers)  # threads made the change in no set order
        self._look_again(first + 1)

    def _launch(self, job: Job) -> None:
        node, pool = job.node, self._pool
        self._forced.discard(node)
        self._overtaken.discard(node)
        try:
            assignment, instructions = self._preparer.prepare(job, self.results)
        except Exception as error:  # from the function that it tracks
            self._release(job.claim)
            return self._fail(node, error)
        self.running.add(node.id)
        if node.id not in self.unsettled:
            self.todo.append(node)
            self.unsettled.add(node.id)
        if events.listeners:
            events.emit(events.TaskChanged(self._owner, node, "running", None))
        pool = None if node.spec.yields else pool
        if pool and pool.isolates and pool.submit(job, assignment, instructions):
            return
        if instructions.uses_tasks:  # it will plan for itself, from the records
            self._effects.check()
            self._writer.commit()
        self._effects.begin(job)
        if not (pool and not pool.isolates and pool.submit(job, assignment, instructions)):
            attempt = Attempt(node.task, assignment, instructions)
            if node.spec.yields:
                slots = job.fingerprint.watched.values()
                attempt.may_pause = lambda: not any(slot.as_it_is().refresh() for slot in slots)
            self._attempt(job, attempt)

    def _attempt(self, job: Job, attempt: Attempt) -> None:
        outcome = self._interruptibly(attempt) if self._background else attempt.run()
        if attempt.wanted is not None:
            return self._pause(job, attempt)
        if job.node.yields:
            self._follow(self.plan.take_yield(job.node, attempt.pauses, None))
        self._finish(job, outcome, here=True)

    def _interruptibly(self, attempt: Attempt) -> Outcome:
        """Cancel raises in this thread only while it is in a task, never in the middle of a commit."""
        try:
            with self._guard:
                self._in_body = not self.cancelled
            if self.cancelled:
                raise Cancelled
            return attempt.run()
        finally:
            with self._guard:
                self._in_body = False
                if self.cancelled:
                    interrupt(self._thread, withdraw=True)

    def _finish(self, job: Job, outcome: Outcome | None, here: bool = False) -> None:
        node, pool = job.node, self._pool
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
            self.running.discard(node.id)
            self._effects.check(even_if_none_ended=True)
            self._effects.drop(job)
            self._release(job.claim)
            return self._queue.again(node)
        if node.spec.yields:
            inputs = list(takewhile(bool, map(self._result_of, node.inputs)))
            keys: Any = self._cache.keys
            job = job._replace(wiring=keys.wiring(node, inputs), marks=keys.marks(inputs))
        record = self._latest[node] = self._preparer.record_of(job, outcome, here)
        self.running.discard(node.id)
        if record.digest:
            self.ran[node] = None
        if outcome.error:
            self.failures[node] = TaskFailure(node.task, outcome.error, record.error, record.notes["summary"])
        else:
            self.results[node.index] = record
            self._queue.settle(node)
            self._last_settled = max(self._last_settled, node.index)
        self._effects.end(job, record)
        self._tell(node, "failed" if outcome.error else "complete", record)
        if record.annotations or (node.last and node.last.annotations):
            self._follow_files(job, record, outcome)
        if node in self._overtaken and not outcome.error:
            self._look_again(node.index)

    def _follow_files(self, job: Job, record: RunRecord, outcome: Outcome) -> None:
        node, cache = job.node, self._cache
        cache.evidence.writers.note(node, record)
        if self._rewrite_for(node, record, as_read=True) and node in self.failures:
            del self.failures[node]
            self._queue.again(node)
        if paths := [path for _, path, _ in written.files_written(record)]:
            cache.evidence.writers.on_disk.update(dict.fromkeys(paths, node))
        if paths or any(read.startswith(("set:", "logged:")) for read in record.reads):
            self._look_again(node.index + 1)
        for path in outcome.wrote if self._pool and not self._one_at_a_time else ():
            other, ended = self._writing.get(path, (node, 0.0))
            self._writing[path] = (node, time.perf_counter())
            if ended > job.started and other is not node:
                self.warnings.append(
                    f"{other.id} and {node.id} write the same file, so tasks ran one at a time."
                )
                self._effects.check()
                self._writer.commit()
                for each in (other, node):  # neither record can say what its task left in the file
                    cache.database.retract(self._latest[each])
                self._force([other, node])
                break
        if paths and node.last and (earlier := cache.last_success(node)):
            written.remove_twins(earlier, record)

    def _file(self, job: Job, record: RunRecord) -> None:
        self._latest[job.node] = record
        if self.results[job.node.index]:
            self.results[job.node.index] = record
        self._writer.add(record)
        self._release(job.claim)
        if self._sharing:
            self._sharing.exchange()

    def _release(self, claim: int) -> None:
        self._claims.release(claim)
        self._claimed.discard(claim)

    def _settle(self, node: Node, record: RunRecord) -> None:
        self.results[node.index] = record
        self._queue.settle(node)
        self._last_settled = max(self._last_settled, node.index)
        if node.id in self.unsettled:
            self._tell(node, "complete", record)

    def _fail(self, node: Node, error: Exception) -> None:
        """For a task that could not be started."""
        self.failures[node] = TaskFailure(node.task, error, *describe(error))
        self._tell(node, "failed", None)

    def _tell(self, node: Node, status: str, record: RunRecord | None) -> None:
        self.unsettled.discard(node.id)
        if events.listeners:
            events.emit(events.TaskChanged(self._owner, node, status, record))
