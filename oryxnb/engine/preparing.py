"""Before an attempt, what it needs. After it, its record."""

from __future__ import annotations

import sys
import time
from functools import partial
from typing import Any

from oryxnb.attempts.attempt import Assignment, Outcome
from oryxnb.attempts.failures import with_cell_names
from oryxnb.attempts.instructions import ENVIRONMENT, Instructions, instructions_for
from oryxnb.engine import loads
from oryxnb.engine.cache import FreshWhenRun
from oryxnb.engine.graph import Node
from oryxnb.engine.growth import YIELDS
from oryxnb.engine.jobs import Job
from oryxnb.engine.outside import Contacts
from oryxnb.engine.plan import Plan
from oryxnb.engine.provenance import Provenance
from oryxnb.engine.siblings import SHOWN, shown_for_digests
from oryxnb.errors import OryxError
from oryxnb.fingerprint import secrets
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.kernel import kernel
from oryxnb.store import RunRecord
from oryxnb.store.memory import memory
from oryxnb.store.records import UNCHECKED, person, write_notes
from oryxnb.store.writer import RecordWriter
from oryxnb.tasks import handles
from oryxnb.tasks.base import deep_digest, reach
from oryxnb.tasks.spec import Spec
from oryxnb.tracking import caches, figures, opaque, variables
from oryxnb.tracking.changes import Logs
from oryxnb.tracking.recorder import recorders, unchecked_state
from oryxnb.tracking.reloading import is_local

_THE_SAME_EVERYWHERE = (
    "file:",
    "database:",
    "variable:",
    "exists:",
    "listing:",
    "pattern:",
    "wrote:",
    "output:",
)


def _needs_fresh_processes(fingerprint: Fingerprint) -> bool:
    """A cell's code is sent to another process whole. A module's, and the environment, are not."""
    names = [each.get("__name__", "") for each in fingerprint.namespaces.values()]
    return any(map(is_local, names)) or not fingerprint.mentions.isdisjoint(ENVIRONMENT)


class Preparer:
    def __init__(self, plan: Plan, provenance: Provenance, writer: RecordWriter, echo: bool) -> None:
        self._provenance = provenance
        self._plan, self._cache, self._writer, self._echo = plan, plan.cache, writer, echo
        self._instructions: dict[Fingerprint, Instructions] = {}
        self._cache_digests: dict[Fingerprint, list[str]] = {}
        self._by, self._variables = person(), kernel[variables.Owners]
        if not recorders():
            figures.close_left_open()
            if any(map(_needs_fresh_processes, plan.cache.keys.of_classes.values())):
                caches.end_warm_pool()
        self._log_lengths: dict[Node, list[int]] = {}

    def prepare(self, job: Job, results: list[RunRecord | None]) -> tuple[Assignment, Instructions]:
        node, fingerprint = job.node, job.fingerprint
        if fingerprint.outdated:
            raise OryxError(
                f"it uses {fingerprint.outdated[0]}() as it was before its module was edited. Run again the "
                "cell that made an object or a subclass of it, or that put it in a list, a dict or a model. "
                "If no cell did, restart the kernel."
            )
        instructions = self._instructions.get(fingerprint) or self._first_of(node.spec, fingerprint)
        if instructions.caches or node.spec.tracks or fingerprint.opaque or fingerprint.logs:
            self._look_first(job, instructions)
        for owner in self._variables and list(self._variables):
            if owner == node.key or (owner.startswith(f"{node.name}(") and owner not in self._cache.keys):
                variables.put_back(owner)
                for each in instructions.caches:  # a remembered answer would not set them again
                    caches.empty_if_outdated(each, "", lambda *_: False)
        inputs = self._plan.inputs(node, lambda each: results[each.index])
        stream = handles.stream_name(node.task) if instructions.seeds or instructions.generators else ""
        return Assignment(node.key, inputs, stream), instructions

    def _look_first(self, job: Job, instructions: Instructions) -> None:
        """At what must be seen before the task has run."""
        node, fingerprint, evidence = job.node, job.fingerprint, self._cache.evidence
        for each, digest in zip(instructions.caches, self._cache_digests[fingerprint], strict=True):
            caches.empty_if_outdated(each, digest, evidence.holds_for_any_task)
        for number in range(len(node.spec.tracks)):
            job.reads[f"track:{number}"] = evidence.ask(node, f"track:{number}")
        for label, slot in fingerprint.opaque.items():
            job.reads[f"value:{label}"] = opaque.state_of(label, slot)
        if fingerprint.logs:
            self._log_lengths[node] = list(map(len, fingerprint.logs.values()))

    def _first_of(self, spec: Spec, fingerprint: Fingerprint) -> Instructions:
        keys = self._cache.keys
        found = self._instructions[fingerprint] = instructions_for(
            spec, fingerprint, self._cache.storage, keys.flows, self._echo
        )
        if found.caches[1:]:  # a compiled function takes in those that it calls, so they go first
            found.caches.sort(
                key=lambda each: len(reach(keys.slots).from_code(keys.slots.digested(each).code).parts)
            )
        self._cache_digests[fingerprint] = [deep_digest(each, keys.slots) for each in found.caches]
        self._writer.texts |= keys.texts(fingerprint)
        return found

    def worker_lacks(self, job: Job, outcome: Outcome) -> str | None:
        """Why a worker's result may not be the one that the notebook would compute."""
        evidence = self._cache.evidence
        reads = outcome.notes.get("reads", {})
        for name, theirs, ours in evidence.upgrades(reads.get("libraries:", "")):
            return f"a worker has {name} {theirs}, and the notebook has {ours}"
        if any(read.startswith("set:") for read in reads):
            return "it sets an environment variable"
        shared = [read for read in reads.items() if read[0].startswith(_THE_SAME_EVERYWHERE)]
        if not all(evidence.holds_for_any_task(*read) for read in shared):
            return "it reads a file or a variable that workers lack, or that another task was changing"
        return None

    def record_of(self, job: Job, outcome: Outcome, here: bool) -> RunRecord:
        node, notes, blob, created = job.node, outcome.notes, outcome.blob, time.time_ns()
        if job.reads:  # a value in a task that talks to a server is taken for its client
            reads = notes.setdefault("reads", {})
            kind = "client:" if any(read.startswith("unchecked:") for read in reads) else "value:"
            reads |= {read.replace("value:", kind, 1): state for read, state in job.reads.items()}
        if "reads" in notes:
            self._complete(job, notes["reads"], created)
        if self._cache.keys.standing.changes:
            changed = {key for change in self._cache.keys.standing.changes for key in change.places}
            notes["given"] = [label for label, slot in job.fingerprint.slots.items() if slot.key in changed]
        if node.yields:
            place = (self._plan.location, self._cache.keys.flows)
            notes[YIELDS] = [[loads.subject_of(each, *place) for each in step] for step in node.yields]
        if "=<" in node.key and (shown := shown_for_digests(node)):
            notes[SHOWN] = shown
        if job.made_from:
            notes["made from"] = job.made_from
        if node.inputs:
            notes |= self._provenance.notes_for(node)
        last = node.last
        if last and last.digest and last.wiring == job.wiring and last.code == job.fingerprint.digest:
            # The two records may not differ at all, as when a file that it wrote was overwritten.
            notes |= {"because": node.reason} if node.status in ("stale", "pending") else {}
        if notes:
            self.hide_secrets(job, notes)
        if node in self._log_lengths:
            lengths = self._log_lengths.pop(node)
            for (key, log), length in zip(job.fingerprint.logs.items(), lengths, strict=True):
                kernel[Logs].note(key, log, length)
        if node.spec.in_memory and outcome.digest and blob is not None:
            memory().keep(self._plan.location.records, node.key, created, blob)
            blob = None
        if notes or node.spec.max_age is not None:
            self._cache.made_now.add(created)
        if node.spec.max_age is not None:
            kernel[FreshWhenRun].add(created)
        record = RunRecord(
            node.key, job.fingerprint.digest, job.wiring, node.epoch, job.marks, created, outcome.seconds,
            outcome.digest, outcome.rows, outcome.listing, blob, write_notes(notes) if notes else None,
            self._by,
        )  # fmt: skip
        if "needs" in notes:
            record = self._cache.keys.named_code.noted(record)
        if not here and self._echo:
            sys.stdout.write(record.log)
        if outcome.error and not outcome.error.__traceback__:  # it stayed in the worker
            outcome.error.add_note(record.error)
        return record

    def _complete(self, job: Job, reads: dict[str, str], created: int) -> None:
        """Fill in what only this process, which has the whole plan, can say."""
        spec = job.node.spec
        for read in list(reads):
            kind, _, subject = read.partition(":")
            if kind == "unchecked":
                reads[read] = unchecked_state(subject)
            elif kind == "code":
                state = partial(self._cache.evidence.state_of_code, subject)
                caches.fill_in(read, state)
                if self._is_accounted_for(subject.partition(":")[2], job.fingerprint, spec):
                    del reads[read]
                else:
                    reads[read] = state()
        self._cache.evidence.writers.resolve_edits(job.node, reads)
        if any(read.startswith(UNCHECKED) for read in reads):
            kernel[Contacts].note(job.node, job.fingerprint, created)

    @staticmethod
    def _is_accounted_for(name: str, fingerprint: Fingerprint, spec: Spec) -> bool:
        is_a_part = name in fingerprint.parts or f"{name}()" in fingerprint.parts
        return is_a_part or name in spec.ignore_globals or spec.code_version is not None

    def hide_secrets(self, job: Job, notes: dict[str, Any]) -> None:
        if "error" in notes:
            notes["error"] = with_cell_names(secrets.traceback_to_store(notes["error"]))
        for name in notes.keys() & {"log", "error", "summary"}:
            texts = [item for names in job.fingerprint.namespaces.values() for item in list(names.items())]
            values = [(label, slot.held) for label, slot in job.fingerprint.slots.items()]
            values += [(key, text) for key, text in texts if type(text) is str and key[0] != "_"]
            notes[name] = secrets.without_those_in_files(notes[name], notes.get("reads", {}))
            notes[name] = secrets.scrub(notes[name], [*values, *job.node.task.param_kwargs.items()])
