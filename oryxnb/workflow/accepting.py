"""Keeping results in spite of an edit or an upgrade."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from oryxnb.basics import warn_user
from oryxnb.engine import events
from oryxnb.engine.cache import Cache
from oryxnb.engine.evidence import accepted_upgrade
from oryxnb.engine.graph import Node
from oryxnb.engine.plan import Plan
from oryxnb.engine.provenance import MADE_WITH
from oryxnb.engine.sharing import Sharing
from oryxnb.fingerprint.distributions import installed, read_versions, third_party
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.bucket import RefusedError
from oryxnb.store.migration import OLD_FORMAT
from oryxnb.tasks.handles import stream_name
from oryxnb.tracking.streams import Seeds, seed_state
from oryxnb.workflow.results import Affected


def accept(plan: Plan, nodes: list[Node], whole_upgrade: bool) -> Affected:
    """File each node's last result under its present code and libraries. Changed files and inputs still
    count.

    With `whole_upgrade`, the store's other results are kept across the same upgrade too.
    """
    cache, results = plan.cache, {node: node.result for node in plan.nodes}
    accepted: dict[Node, RunRecord] = {}
    texts: dict[str, str] = {}
    chosen = set(nodes)
    for node in plan.nodes:
        inputs: list[Any] = [results[each] for each in node.inputs]
        if node.result is None and None not in inputs:
            results[node] = cache.lookup(node, inputs, node.last)
        if node not in chosen or results[node] or not node.spec.runs:
            continue
        fingerprint = cache.keys.fingerprint(node)
        wiring = None if None in inputs else cache.keys.wiring(node, inputs)
        for record in cache.database.history(node.key):
            is_same = wiring in (None, record.wiring) or _had_these_inputs(cache, record, node, inputs)
            if record.digest and record.epoch == node.epoch and is_same:
                kept = _under_the_present(cache, record, node, inputs)
                if (kept.code, kept.reads) != (record.code, record.reads):
                    accepted[node] = kept
                    texts |= cache.keys.texts(fingerprint)
                    upgrades = (
                        cache.evidence.upgrades(record.reads.get("libraries:", "")) if whole_upgrade else []
                    )
                    texts |= {accepted_upgrade(*each): "accepted" for each in upgrades}
                    results[node] = kept if wiring and cache.stands(kept, node, fingerprint) else None
                break
    if accepted:
        cache.database.add(list(accepted.values()), texts)
        if plan.location.is_remote:
            sharing = Sharing(plan, [accepted.get(node) or results[node] for node in plan.nodes])
            with suppress(RefusedError):  # a reader accepts for themselves
                sharing.send(digest for digest, text in texts.items() if text == "accepted")
    _warn_of_new_parameters(cache, nodes)
    events.emit(events.StoreChanged())
    return Affected(node.task for node in accepted)


def _warn_of_new_parameters(cache: Cache, nodes: list[Node]) -> None:
    for node in nodes:
        if node.spec.runs and node.last is None and (since := cache.siblings.other_names(node)):
            warn_user(
                f"{node.id} has no result to keep: it has never run{since}. A result counts only for "
                "the parameters that it ran with. Run the task, or undo the edit."
            )
            return


def _had_these_inputs(cache: Cache, record: RunRecord, node: Node, inputs: list[RunRecord]) -> bool:
    """Format 1 made its wiring otherwise. Its results go with inputs that are no newer than they are."""
    if OLD_FORMAT not in record.reads or len(record.inputs) != 8 * len(inputs):
        return False
    if record.inputs == cache.keys.marks(inputs):
        return True
    return all(each.notes.get("from format") and each.created_ns < record.created_ns for each in inputs) and (
        "<hidden" in node.id or any("names" in each.notes or "<hidden" in each.task for each in inputs)
    )


def _under_the_present(cache: Cache, record: RunRecord, node: Node, inputs: list[Any]) -> RunRecord:
    fingerprint = cache.keys.fingerprint(node)
    if OLD_FORMAT not in record.reads and MADE_WITH not in record.notes:
        record = record.noting(**{MADE_WITH: [record.code, record.reads.get("libraries:", "")]})
    reads = {read: state for read, state in record.reads.items() if not read.startswith("disturbed:")}
    if versions := read_versions(reads.get("libraries:", "")):
        reads["libraries:"] = ",".join(f"{name} {installed().version(name)}" for name in versions)
    if reads.pop(OLD_FORMAT, None):
        modules = {"pandas"} if any(output.format == "parquet" for output in record.outputs) else set()
        record = record.noting(modules=sorted(modules), **{"from format": 1})
        modules.update(
            third_party(fingerprint.modules), *(each.notes.get("modules", ()) for each in inputs if each)
        )
        reads["libraries:"] = installed().versions_behind(frozenset(modules))
        for read, state in list(reads.items()):
            if read.startswith("seed:"):
                reads[read] = seed_state(kernel[Seeds], read[5:], lambda: stream_name(node.task))
            elif read.startswith("dataset:"):
                reads[read] = cache.evidence.dataset_state_now(read.partition(":")[2], state)
            elif read.startswith("wrote:") and not cache.evidence.holds(node, read, record):
                del reads[read]  # format 1 did not check these
        record = (
            record
            if None in inputs
            else record._replace(wiring=cache.keys.wiring(node, inputs), inputs=cache.keys.marks(inputs))
        )
    return cache.keys.named_code.noted(record._replace(code=fingerprint.digest).noting(reads=reads))
