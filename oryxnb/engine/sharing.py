"""Choosing the results that go to a store's bucket, and when."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from oryxnb.engine.graph import MADE_UP, Node
from oryxnb.engine.plan import Plan
from oryxnb.errors import StoreError
from oryxnb.store import RunRecord
from oryxnb.store.bucket import RefusedError
from oryxnb.store.claims import claims_in
from oryxnb.store.records import Use
from oryxnb.tracking.recorder import unseen

if TYPE_CHECKING:
    from oryxnb.store.shared import SharedDatabase

EXCHANGE_SECONDS = 1.0  # a request costs as much as many quick tasks, so they are shared together


class Sharing:
    """`results` has each node's record by its index, and a run goes on adding to it."""

    def __init__(self, plan: Plan, results: Sequence[RunRecord | None]) -> None:
        self._plan, self._results, self._database = plan, results, cast("SharedDatabase", plan.cache.database)
        self._next_exchange = 0.0
        self._can_send = True

    def exchange(self) -> None:
        """During a run, share what it has made, and learn what colleagues have. An outage doesn't stop it."""
        if (began := time.perf_counter()) < self._next_exchange:
            return
        self._next_exchange, pause = math.inf, EXCHANGE_SECONDS  # after an interrupt, there is no next
        try:
            if self._database.fetch():
                claims_in(self._plan.location.records).announce()
            if self._can_send:
                self.send()
        except RefusedError:
            self._can_send = False
        except StoreError:
            pause += 10 * (time.perf_counter() - began)  # time-outs must not take over the run
        self._next_exchange = time.perf_counter() + pause

    def finish(self, has_computed: bool) -> list[str]:
        """At the end of a run. Gives its warnings."""
        try:
            self.send()
        except RefusedError:
            warning = "Your credentials can't write to the bucket, so the new results stay on this machine."
            return [warning] * has_computed
        except StoreError as error:
            raise StoreError(
                f"{error}\nWhat was computed is kept on this machine, and the next flow.run() shares it."
            ) from error
        return []

    def send(self, texts: Iterable[str] = ()) -> None:
        """Share each result that the bucket lacks, whichever run made it."""
        made = [(node, record) for node, record in self._pairs() if record and node.spec.runs]
        nodes = {record.task: node for node, record in made}
        self._database.share(
            [record for _, record in made],
            lambda record: self._prepared(nodes[record.task], record),
            self._use(),
            texts,
        )

    def note_load(self) -> None:
        """Someone who only loads results stands on them too, so a colleague's gc must spare them."""
        if all(root.result for root in self._plan.roots):
            with unseen(), suppress(StoreError):
                self._database.note_use(use := self._use())
                self._database.share([], lambda record: None, use)

    def _pairs(self) -> Iterable[tuple[Node, RunRecord | None]]:
        return zip(self._plan.nodes, self._results, strict=False)

    def _use(self) -> Use:
        """With the last result of each task that has none now, which an undo may bring back."""
        return self._plan.use_of(record or node.last for node, record in self._pairs())

    def _prepared(self, node: Node, record: RunRecord) -> RunRecord | None:
        if node.spec.in_memory or node.key.endswith(MADE_UP) or self._is_kernel_only(node, record):
            return None
        return record

    def _is_kernel_only(self, node: Node, record: RunRecord) -> bool:
        """Whichever kernel made it: `accept` may be given one from before a restart."""
        kinds, is_vouched_for = (
            {read.partition(":")[0] for read in record.reads},
            self._plan.cache.evidence.is_vouched_for,
        )
        return "changed" in kinds or not all(
            is_vouched_for(node, kind) for kind in kinds & {"unchecked", "value", "client"}
        )
