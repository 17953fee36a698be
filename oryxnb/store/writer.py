"""Committing records in batches, because a commit costs as much as twenty small tasks."""

from __future__ import annotations

import time
from collections.abc import Container

from oryxnb.errors import StoreError
from oryxnb.kernel import kernel
from oryxnb.store.claims import Claims
from oryxnb.store.database import Database
from oryxnb.store.records import RunRecord, Use
from oryxnb.store.storage import INLINE_BYTES, Storage

_WORTH_A_COMMIT = 0.005  # seconds of a task's work
_LONGEST_BATCH = 0.1


class _Waiting:
    def __init__(self) -> None:
        self.records: dict[str, RunRecord] = {}  # each task's newest
        self.refused: list[RunRecord] = []  # by a full disk, say
        self.texts: dict[str, str] = {}


class _Uncommitted(dict[str, _Waiting]):
    def __missing__(self, store: str) -> _Waiting:
        return self.setdefault(store, _Waiting())


def uncommitted(store: str) -> dict[str, RunRecord]:
    """By task, the results that this process has made and the store does not have yet."""
    return dict(kernel[_Uncommitted][store].records)


def has_refused(store: str) -> bool:
    return bool(kernel[_Uncommitted][store].refused)


class RecordWriter:
    """What the store refuses stays in memory, where it can be loaded, and the next run tries again.

    `refusal` is the error for the run to end with, if that befell one of the `planned` tasks.
    """

    refusal: StoreError | None = None

    def __init__(
        self, database: Database, storage: Storage, claims: Claims, commits: int, planned: Container[str]
    ) -> None:
        self._planned = planned
        self._database, self._storage, self._claims, self._commits = database, storage, claims, commits
        self._waiting = kernel[_Uncommitted][storage.location.records]
        self._batch, self._waiting.refused = self._waiting.refused, []
        self.texts, self._waiting.texts = self._waiting.texts, {}
        self._committed = time.perf_counter()

    def others_have_committed(self) -> bool:
        return self._claims.commits() != self._commits

    def add(self, record: RunRecord) -> None:
        self._batch.append(record)
        self._waiting.records[record.task] = record
        if record.seconds > _WORTH_A_COMMIT or time.perf_counter() - self._committed > _LONGEST_BATCH:
            self.commit()

    def commit(self, use: Use | None = None) -> None:
        if not self._batch and not use:
            return
        batch, texts, self._batch, self.texts = self._batch, self.texts, [], {}
        ready, stored = [], []
        for record in batch:
            try:
                is_held = record.blob and len(record.blob) > INLINE_BYTES
                stored.append(self._storage.spill(record) if is_held else record)
                ready.append(record)
            except StoreError as error:
                self._hold([record], error)
        try:
            # Counted before and after, so that neither a kill nor a plan made meanwhile misses it.
            self._announce()
            self._database.add(stored, texts, use)
            self._announce()
        except StoreError as error:
            self._waiting.texts |= texts
            self._hold(ready, error)
            self.refusal = self.refusal or error
            return
        for record in ready:
            if self._waiting.records.get(record.task) is record:
                del self._waiting.records[record.task]
        self._committed = time.perf_counter()

    def _hold(self, records: list[RunRecord], error: StoreError) -> None:
        self._waiting.refused += records
        if ours := [each.task for each in records if each.digest and each.task in self._planned]:
            self.refusal = StoreError(
                f"{error}\nWhat was just computed is kept in memory: flow.outputLoad({ours[-1]}) "
                "gives it, and the next flow.run() stores it."
            )

    def _announce(self) -> None:
        self._claims.announce()
        self._commits += 1
