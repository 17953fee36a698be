"""One task on its way through a run, and where else than in the scheduler's thread it may run."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from oryxnb.attempts.attempt import Assignment, Outcome
from oryxnb.attempts.instructions import Instructions
from oryxnb.engine.graph import Node
from oryxnb.engine.logs import Log
from oryxnb.fingerprint.code import Fingerprint


class Job(NamedTuple):
    node: Node
    fingerprint: Fingerprint
    wiring: str
    marks: str
    made_from: dict[str, int]
    claim: int
    started: float
    reads: dict[str, str]  # those that were taken before it began
    log: Log


Finished = list[tuple[Job, Outcome | None]]  # with no outcome, the task is to run in the notebook


class Pool(Protocol):
    size: int  # how many tasks it takes at once
    isolates: bool  # its tasks get copies of the globals
    kept_here: dict[str, str]  # family -> why it can't be sent

    @property
    def jobs(self) -> list[Job]: ...
    @property
    def is_full(self) -> bool: ...
    def submit(self, job: Job, assignment: Assignment, instructions: Instructions) -> bool:
        """False if the task must run in the scheduler's own thread."""

    def collect(self, timeout: float) -> Finished: ...
    def stop(self) -> Finished:
        """Give what has finished, and abandon the rest."""
