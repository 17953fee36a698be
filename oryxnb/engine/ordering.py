"""Making a run come to what running every task in the plan's order would.

When a task changes a global or writes a file, every task after it is looked up again. A change that a task
should not find is put back first, and a file that it should find otherwise is written again.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from oryxnb.attempts.attempt import Outcome
from oryxnb.engine import written
from oryxnb.engine.effects import Effects
from oryxnb.engine.graph import Node
from oryxnb.engine.jobs import Job, Pool
from oryxnb.engine.ledger import Ledger
from oryxnb.errors import GraphError
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.writer import RecordWriter
from oryxnb.tracking.changes import CannotPutBackError, Logs


class Ordering:
    """`file` takes each record once its task's effects are checked."""

    def __init__(
        self, ledger: Ledger, pool: Pool | None, writer: RecordWriter, file: Callable[[Job, RunRecord], None]
    ) -> None:
        self._ledger, self._cache, self._pool, self._writer = ledger, ledger.plan.cache, pool, writer
        roots = {root.name for root in ledger.plan.roots}
        cells_go_on = threading.current_thread() is not threading.main_thread()
        self.effects = Effects(self._cache.keys, roots, file, self._after_change, cells_go_on)
        self._forced_for: set[tuple[Node, Node]] = set()
        self._writing: dict[str, tuple[Node, float]] = {}  # who last wrote each file, and when it ended

    def must_wait(self, node: Node, latest: RunRecord | None) -> bool:
        """Make the globals and files what this task is to find.

        Says whether the order has changed for that.
        """
        keys = self._cache.keys
        if keys.standing.changes and (
            changes := keys.standing.in_the_way(node.id, keys.fingerprint(node).watched)
        ):
            return self.effects.check() or self.put_back(changes, node)
        if keys.read_lists and self._take_back_logs(node):
            return self.effects.check() or self.put_back([], node)
        if self._pool and self.effects.check_for(keys.fingerprint(node)):
            return True
        return bool(latest and latest.annotations) and self._rewrite_for(node, latest, as_read=False)

    def _take_back_logs(self, node: Node) -> bool:
        """Take out what tasks added to a list while it was only a log, now that one of them reads it."""
        keys = self._cache.keys
        return bool(
            [
                key
                for key in keys.read_lists & keys.fingerprint(node).watched.keys()
                if kernel[Logs].take_back(key)
            ]
        )

    def put_back(self, changes: list[Any], node: Node | None) -> bool:
        try:
            self.effects.put_back(changes)
        except CannotPutBackError as error:
            if node is None:
                raise
            self._ledger.fail(node, error)
            return True
        undone = [
            self._ledger.plan.by_id[task].index
            for each in changes
            for task in each.tasks
            if task in self._ledger.plan.by_id
        ]
        self._ledger.look_again(min([*undone, node.index if node else 0]))
        return True

    def _rewrite_for(self, node: Node, record: Any, as_read: bool) -> bool:
        """If a file that this task reads or changes is not as its writers left it, have them run again."""
        writers = self._cache.evidence.writers
        found = [writers.overwritten(node, record, as_read), *writers.to_redo(node, record, as_read)]
        again = [
            each
            for each in found
            if each and (each, node) not in self._forced_for and each not in self._ledger.failures
        ]
        if again:
            self._forced_for.update((each, node) for each in again)
            self._ledger.force(again)
        return bool(again)

    def wrong_file(self, node: Node, record: RunRecord) -> GraphError | None:
        """Why a run must not count. Which files a task reads is known only once it has run."""
        writers = self._cache.evidence.writers
        for read, state in record.reads.items() if writers and record.annotations else ():
            if pair := writers.clash(node, read, state):
                return GraphError(
                    f"it uses {read.partition(':')[2]}, which {pair[0].id} wrote and {pair[1].id} overwrote. "
                    "Give each task's file its own name, for example by putting its parameters in the name."
                )
        return None

    def _after_change(self, makers: list[Node]) -> None:
        first = min(node.index for node in makers)
        for node in [node for node in self._ledger.failures if node.index > first and node not in makers]:
            del self._ledger.failures[node]  # it may have lacked just this
            self._ledger.queue.again(node)
        if (
            self._pool
            and not self._pool.isolates
            and not all(node.name in self._pool.kept_here for node in makers)
        ):
            self._pool.kept_here.update(dict.fromkeys({node.name for node in makers}, "it changes a global"))
            self._ledger.force(makers)  # threads made the change in no set order
        self._ledger.look_again(first + 1)

    def follow_files(self, job: Job, record: RunRecord, outcome: Outcome) -> None:
        node, cache = job.node, self._cache
        cache.evidence.writers.note(node, record)
        if self._rewrite_for(node, record, as_read=True) and node in self._ledger.failures:
            del self._ledger.failures[node]
            self._ledger.queue.again(node)
        if paths := [path for _, path, _ in written.files_written(record)]:
            cache.evidence.writers.on_disk.update(dict.fromkeys(paths, node))
        if paths or any(read.startswith(("set:", "logged:")) for read in record.reads):
            self._ledger.look_again(node.index + 1)
        for path in outcome.wrote if self._pool and not self._ledger.one_at_a_time else ():
            other, ended = self._writing.get(path, (node, 0.0))
            self._writing[path] = (node, time.perf_counter())
            if ended > job.started and other is not node:
                self._ledger.warnings.append(
                    f"{other.id} and {node.id} write the same file, so tasks ran one at a time."
                )
                self.effects.check()
                self._writer.commit()
                for each in (other, node):  # neither record can say what its task left in the file
                    cache.database.retract(self._ledger.latest[each])
                self._ledger.force([other, node])
                break
        if paths and node.last and (earlier := cache.last_success(node)):
            written.remove_twins(earlier, record)
