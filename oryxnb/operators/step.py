"""One operator at one place in a running flow: its counters, samples and handling of failures."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from types import GeneratorType
from typing import TYPE_CHECKING, Any, NamedTuple

from oryxnb.basics import is_frame
from oryxnb.fingerprint.secrets import column_value, scrub, without_passwords
from oryxnb.operators.errors import (
    IN_CHUNKS,
    NO_RECORD,
    ChunkError,
    FlowError,
    NoCulpritError,
    OperatorError,
    RejectedRows,
    WriteError,
    brief,
    users_lines,
)
from oryxnb.operators.records import Context, count_rows, isolate
from oryxnb.operators.state import attributes_of

if TYPE_CHECKING:
    from oryxnb.operators.base import BaseOperator

SAMPLES = 5
_SAMPLE_CALLS = 1000  # an operator that passes nothing on is not watched for ever

_COUNTERS = ("received", "added", "dropped", "failed", "retried", "interrupted", "seconds")
_BETWEEN = "\n\0\n"
_OF_FRAMES = re.compile(r"\b([Ss]eries|DataFrame)\b")

# The outcome for a record that is in the failures by now.
SET_ASIDE: Any = object()

Execute = Callable[[Any, Context], Any]


class RowOfFile(int):
    """A position in a source of several files."""

    file: str


class Failure(NamedTuple):
    operator: str
    error: str
    reason: str
    record: Any
    position: int | None  # in the source, from 1


def identity(failure: Failure) -> Any:
    if failure.position is None:
        return repr(failure.record)
    return getattr(failure.position, "file", None), failure.position


def count_records(failures: list[Failure]) -> int:
    """One that several steps have set aside counts once."""
    most = dict[Any, int]()
    for (record, _), count in Counter((identity(each), each.operator) for each in failures).items():
        most[record] = max(count, most.get(record, 0))
    return sum(most.values())


@dataclass
class Parts:
    """The outcome for a frame, of which `rows` rows were not set aside."""

    pairs: list[Any]
    rows: int


class Step:
    """Counts rows so that `received + added == sent + dropped + failed + interrupted`, also in frames."""

    __slots__ = (
        *("name", "operator", "execute", "_plain", "next", "forks", "is_end", "_failures"),
        *("received", "added", "dropped", "failed", "retried", "seconds", "samples_in", "samples_out"),
        *("first_rows", "position", "counts_in", "_scrubbed", "interrupted", "_first_traceback"),
        "chunked_by",
    )

    def __init__(self, name: str, operator: BaseOperator, is_end: bool = False) -> None:
        self.name = name
        self.operator = operator
        self.is_end = is_end
        self.execute: Execute | None = None  # None where there is only counting to do
        self._plain: Execute | None = None  # the same without the probe
        self.next: Step | None = None  # the first of its successors
        self.forks: tuple[Step, ...] = ()  # the others, last first
        self.received = self.added = self.dropped = self.failed = self.retried = 0
        self.interrupted = 0  # the rows that it had in hand when the run was stopped
        self.seconds = 0.0
        self.samples_in: list[Any] = []
        self.samples_out: list[Any] = []
        self.first_rows: Any = None  # of the first frame that it got
        self._failures: list[Failure] = []
        self._scrubbed = 0
        self._first_traceback: list[str] = []
        self.position: Callable[[], int | None] = lambda: None  # in the source, of the record that is here
        self.counts_in = "record"  # or "line" or "row"
        self.chunked_by = ""  # "chunk_size" or "ToFrames", if it gets chunks

    def lead_to(self, successors: list[Step]) -> None:
        self.next = successors[0] if successors else None
        self.forks = tuple(successors[:0:-1])

    @property
    def following(self) -> tuple[Step, ...]:
        return (self.next, *self.forks) if self.next else ()

    def arm(self, execute: Execute | None) -> None:
        self._plain, self.execute = execute, self._probe()

    def _probe(self) -> Execute:
        """`execute`, taking samples and counting frames by rows. With neither left to do, it steps aside."""
        frames_seen = False

        def probe(data: Any, context: Context) -> Any:
            nonlocal frames_seen
            rows = count_rows(data)
            self.received += rows - 1
            _sample(self.samples_in, data)
            if self.first_rows is None and is_frame(data):
                frames_seen, self.first_rows = True, data.head(SAMPLES).copy()
            outcome = self._plain(data, context) if self._plain else None
            if outcome is None:
                self.dropped += rows - 1
            elif type(outcome) is tuple and len(outcome) == 2 and type(outcome[1]) is dict:
                _sample(self.samples_out, outcome[0])
                frames_seen |= is_frame(outcome[0])
                self._settle(rows, count_rows(outcome[0]))
            sampled = self.samples_in if self.is_end else self.samples_out
            if not frames_seen and (len(sampled) >= SAMPLES or self.received >= _SAMPLE_CALLS):
                self.execute = self._plain
            return outcome

        return probe

    def _settle(self, rows_in: int, rows_out: int) -> None:
        self.added += max(rows_out - rows_in, 0)
        self.dropped += max(rows_in - rows_out, 0)

    def _place(self, position: int) -> str:
        of_file = f" of {position.file}" if isinstance(position, RowOfFile) else ""
        return f"{self.counts_in} {position}{of_file}"

    def note_failure(self, error: BaseException, record: Any, position: int | None) -> None:
        self.failed += count_rows(record)
        reason = str(error)
        if self.chunked_by == "chunk_size" and _OF_FRAMES.search(reason) and not is_frame(record):
            reason = f"{reason.rstrip('.')}. {IN_CHUNKS}"
        if not self._failures:
            self._first_traceback = users_lines(error)
        if record is None:  # which says nothing of where it came from
            origin = f" It came from {self._place(position)}." if position else ""
            origin = " Or is its line null?" * (self.counts_in == "line") + origin
            reason = f"{reason.rstrip('.')}. " * (reason != NO_RECORD) + NO_RECORD + origin
        self._failures.append(Failure(self.name, type(error).__name__, reason, isolate(record), position))

    @property
    def failures(self) -> list[Failure]:
        """With no secret in their reasons. Each call to `scrub` is slow, so it is given many at once."""
        done = self._scrubbed  # a live view asks from another thread
        if new := self._failures[done:]:
            named = attributes_of(self.operator).items()
            reasons = scrub(_BETWEEN.join(each.reason for each in new), named).split(_BETWEEN)
            if len(reasons) != len(new):  # what it took for a secret ran from one into the next
                reasons = [scrub(each.reason, named) for each in new]
            for at, (each, reason) in enumerate(zip(new, reasons, strict=True), done):
                self._failures[at] = each._replace(reason=reason)
            self._scrubbed = done + len(new)
        return self._failures[: done + len(new)]

    def first_failure(self) -> str:
        """For a message: its cause, the code that raised it, and its record."""
        first = self.failures[0]
        place = f", from {self._place(first.position)}" if first.position else ""
        cause, record = f"{first.error}: {first.reason}", f"Record: {brief(first.record)}{place}"
        return "\n".join([cause, *self._first_traceback, record])

    def pairs(self, outcome: Any, data: Any, rows: int) -> Iterator[tuple[Any, Context]]:
        """The pairs that `rows` rows of input turned into, checked, counted and timed."""
        if type(outcome) is Parts:
            outcome, rows = outcome.pairs, outcome.rows
        owed, samples = rows, self.samples_out
        try:
            for passed, context in checked_pairs(outcome):
                owed -= 1 if type(passed) is dict else count_rows(passed)
                if owed < 0:
                    self.added, owed = self.added - owed, 0
                if len(samples) < SAMPLES:
                    _sample(samples, passed)
                yield passed, {**context}  # pairs often share one context
        except Exception as error:
            self.added += rows - owed  # what it sent before failing
            raise self.failure(error, data) from error
        self.dropped += owed

    def failure(self, error: Exception, data: Any) -> FlowError:
        """Count a failure that stops the run, and give the error to raise."""
        position = None if is_frame(data) or isinstance(error, WriteError) else self.position()
        if isinstance(error, RejectedRows):
            self.dropped += count_rows(data) - 1
            positions = self.operator._oryx_omissions.positions(data)
            row, data, error = error.rejected[0]
            position = positions[row]
        self.note_failure(error, data, position)
        if isinstance(error, WriteError):  # it concerns a batch, not the record that filled the batch
            return WriteError(*error.args)
        reason = self.failures[-1].reason
        cause = reason if isinstance(error, FlowError) else f"{type(error).__name__}: {reason}"
        shown = f"a frame of {len(data):,} rows" if is_frame(data) else brief(data)
        if position and self.counts_in != "record":
            shown += f", from {self._place(position)}"
        lines = [f"{self.name} failed. {cause}", f"Record: {shown}"]
        if isinstance(error, NoCulpritError):
            return OperatorError("\n".join([*lines, _WITH_NO_CULPRIT]), self.name, data)
        lines += [IN_CHUNKS] * (self.chunked_by == "chunk_size" and is_frame(data))
        lines.append(_FOR_WHOLE_CHUNKS if isinstance(error, ChunkError) else _TO_CARRY_ON)
        return OperatorError("\n".join(lines), self.name, data)

    def readings(self) -> dict[str, Any]:
        sent = self.received + self.added - self.dropped - self.failed - self.interrupted
        dropped = self.dropped
        if self.is_end:
            sent, dropped = self.received - self.failed - self.interrupted, 0
        elif hasattr(self.operator, "_oryx_holds_records"):
            dropped = self.received - self.failed - self.interrupted - sent
        return {
            "records_in": self.received,
            "records_out": sent,
            "dropped": dropped,
            "error_count": self.failed,
            "retry_count": self.retried,
            "execution_count": self.received,
            "execution_seconds": self.seconds,
        }


def as_they_are(steps: list[Step]) -> dict[Step, Step]:
    """A copy of each, which no record moves."""
    counts = list(map(attrgetter(*_COUNTERS), steps))  # one call into C, so the run's thread gets no turn
    copies = {step: copy.copy(step) for step in steps}
    for (step, still), values in zip(copies.items(), counts, strict=True):
        for name, value in zip(_COUNTERS, values, strict=True):
            setattr(still, name, value)
        still.samples_in, still.samples_out = step.samples_in[: still.received], step.samples_out[:]
        still._failures = step.failures[: still.failed]
        still._scrubbed = len(still._failures)
    return copies


_TO_CARRY_ON = 'To carry on past such records, use on_error="set_aside" and read the flow\'s .failures.'
_FOR_WHOLE_CHUNKS = "If it is meant for whole chunks, put ToFrames(size) before it."
_WITH_NO_CULPRIT = (
    "Make it treat each row alike, as format= does for dates, or mend the rows in an earlier step. "
    "If it is written for one record, put ToRecords() before it."
)
_NOT_A_PAIR = "it gave {}. Return (data, context), a list or generator of such pairs, or None."


def is_pair(outcome: Any) -> bool:
    return isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)


def _holds_pairs(outcome: Any) -> bool:
    one_value = isinstance(outcome, (Mapping, str)) or is_frame(outcome) or is_pair(outcome)
    return isinstance(outcome, Iterable) and not one_value


def checked_pairs(outcome: Any) -> Iterator[tuple[Any, Context]]:
    if type(outcome) not in (list, GeneratorType) and not _holds_pairs(outcome):
        outcome = [outcome]  # one pair, or else something to refuse below
    for pair in outcome:
        if not (type(pair) is tuple and len(pair) == 2 and type(pair[1]) is dict) and not is_pair(pair):
            raise TypeError(_NOT_A_PAIR.format(brief(pair)))
        yield pair


def _sample(samples: list[Any], data: Any) -> None:
    if (room := SAMPLES - len(samples)) > 0:
        if is_frame(data):
            samples += map(_fit_to_show, isolate(data.head(room)).to_dict("records"))
        else:
            samples.append(_fit_to_show(isolate(data) if isinstance(data, (dict, list)) else data))


def _fit_to_show(sample: Any) -> Any:
    if type(sample) is dict:
        return {name: column_value(str(name), v, {}) if type(v) is str else v for name, v in sample.items()}
    return without_passwords(sample) if type(sample) is str else sample


def add_up(steps: Iterable[Step]) -> dict[str, Any]:
    """The readings of one operator, which may stand at several places in a flow."""
    counts = ("records_in", "records_out", "dropped", "error_count", "retry_count", "execution_count")
    total: dict[str, Any] = {**dict.fromkeys(counts, 0), "execution_seconds": 0.0}
    for step in steps:
        for name, value in step.readings().items():
            total[name] += value
    return total
