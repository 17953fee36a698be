"""One run of a flow: starting its operators, and finishing them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from html import escape
from time import perf_counter
from typing import TYPE_CHECKING, Any

from oryxnb.attempts.interrupts import Cancelled
from oryxnb.errors import OryxError
from oryxnb.fingerprint.secrets import scrub
from oryxnb.operators.attempts import Attempts
from oryxnb.operators.base import BaseOperator, EndOperator
from oryxnb.operators.blockage import refuse_if_all_set_aside, refuse_if_begun, refuse_to_empty
from oryxnb.operators.builtin import FunctionOperator, ToFrames, ToRecords
from oryxnb.operators.chunk_trial import Trial, watching_errors
from oryxnb.operators.earlier import EarlierSteps
from oryxnb.operators.empty import known_fields
from oryxnb.operators.errors import FlowError, OperatorError
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.readers import Meanings, Reader
from oryxnb.operators.records import Context, as_record
from oryxnb.operators.rewinder import Rewinder
from oryxnb.operators.routes import send
from oryxnb.operators.rules import check_rules, finalize_order
from oryxnb.operators.state import attributes_of, watching
from oryxnb.operators.step import Execute, Failure, Step, add_up, as_they_are, count_records
from oryxnb.operators.validator import ValidatorOperator
from oryxnb.operators.writer import Writer
from oryxnb.tracking.recorder import cell_recorders

if TYPE_CHECKING:
    import pandas as pd

    from oryxnb.operators.flow import Flow
    from oryxnb.operators.sources import Source

_SOURCE = "The source"


class FlowRun:
    """A flow's run, while it goes and afterwards."""

    def __init__(
        self,
        flow: Flow,
        on_error: str = "raise",
        context: Context | None = None,
        allow_all_set_aside: bool = False,
        source: Source | None = None,
    ) -> None:
        order = check_rules(flow)
        self.state = "running"  # then "complete", "failed" or "stopped"
        self.error = ""
        self.source = source
        self.counts_in = source.counts_in if source else "record"
        self.reading = Step(_SOURCE, BaseOperator())  # it holds the lines that could not be read
        self.notes: Sequence[str] = ()  # what its reader and writers skipped or decided
        self.steps = {
            name: Step(name, flow.nodes[name], isinstance(flow.nodes[name], EndOperator)) for name in order
        }
        self._context = dict(context or {})
        self._on_error = on_error
        self._allow_all_set_aside = allow_all_set_aside
        self._operators = finalize_order(flow, order)
        self._successors = flow.successors()
        for name, step in self.steps.items():
            step.lead_to([self.steps[successor] for successor in self._successors[name]])
        entries = [self.steps[name] for name in flow.get_entry_points()]
        self._first = entries[0]
        self.reading.lead_to(entries)
        self._is_feeding = True
        self._omissions = source.omissions if source else Omissions()
        self._tell_positions()
        self._tell_chunks(entries if source and source.chunk_size else [])
        self._entry = entries[0] if len(entries) == 1 else self._gate(lambda *pair: pair, entries)
        self._began = perf_counter()
        self._ended: float | None = None
        self._started: list[BaseOperator] = []
        self._cleanup = ExitStack()
        self._outputs = Outputs(self._cleanup)

    @staticmethod
    def _gate(execute: Callable[..., Any], successors: list[Step]) -> Step:
        gate = Step("The flow", BaseOperator())
        gate.execute = execute
        gate.lead_to(successors)
        return gate

    def _tell_positions(self) -> None:
        """A record's place in the source is the source's latest, until it is gathered with others."""
        gathered: set[Step] = set()
        for step in self.steps.values():
            step.counts_in = self.counts_in
            step.position = self._position_in_chunk if step in gathered else self._position
            if step in gathered or hasattr(step.operator, "_oryx_holds_records"):
                gathered.update(step.following)

    def _tell_chunks(self, entries: list[Step]) -> None:
        for step in entries:
            step.chunked_by = "chunk_size"
        for step in self.steps.values():
            made_by = "ToFrames" if isinstance(step.operator, ToFrames) else step.chunked_by
            for after in () if isinstance(step.operator, ToRecords) else step.following:
                after.chunked_by = after.chunked_by or made_by

    def _position(self) -> int | None:
        if not self._is_feeding or self._first.first_rows is not None:
            return self._position_in_chunk()
        return self.source.position(self._first.received) if self.source else self.records

    def _position_in_chunk(self) -> int | None:
        return self._omissions.position

    def start(self) -> None:
        self._places: dict[int, list[Step]] = {}
        for step in self.steps.values():
            self._places.setdefault(id(step.operator), []).append(step)
        try:
            rewinder = self._rewinder = Rewinder(self._operators, list(self.steps.values()))
            self._cleanup.enter_context(watching(self._operators))
            self._cleanup.callback(rewinder.undo_unless_kept)
            rewinder.begin()
            for operator in self._operators:
                vars(operator)["_oryx_steps"] = self._places[id(operator)]  # it may be frozen
                vars(operator)["_oryx_omissions"] = self._omissions
                if isinstance(operator, Writer):
                    operator.open(self._outputs, self._sets_aside(operator))
                self._call(operator, "on_start", operator.on_start)
                self._started.append(operator)
            self._share_meanings()
            for cell in cell_recorders():
                cell.ran_flow(self._operators)
            for step in self.steps.values():
                step.arm(self._execute_at(step))
        except BaseException as error:
            self.finish(error)
            raise

    def _share_meanings(self) -> None:
        validators = [each for each in self._operators if isinstance(each, ValidatorOperator)]
        if validators and self.source and isinstance(reader := self.source.given, Reader):
            reader.meanings = Meanings()
            if isinstance(first := self._entry.operator, ValidatorOperator):
                reader.text_fields = first.text_fields()
            self._cleanup.callback(vars(reader).update, meanings=None, text_fields=())
            for each in validators:
                each.read_as(reader.meanings)

    def _sets_aside(self, operator: BaseOperator) -> bool:
        return (operator.on_error or self._on_error) == "set_aside"

    def _execute_at(self, step: Step) -> Execute | None:
        operator, sets_aside = step.operator, self._sets_aside(step.operator)
        if type(operator).execute is EndOperator.execute:
            return None
        earlier = EarlierSteps(step, self.steps.values(), self._outputs.notes)
        if isinstance(operator, Writer):
            execute = operator.execute_at(step, earlier) if sets_aside else operator.execute
            return Attempts(step, execute, True).execute if sets_aside else execute
        execute = watching_errors(step, self._outputs.notes)
        if sets_aside or operator.retries:
            execute = Attempts(step, execute, sets_aside, earlier).execute
        if step.chunked_by == "chunk_size" and isinstance(operator, FunctionOperator):
            return Trial(step, execute, self._outputs.notes).execute
        return execute

    def push(self, data: Any = None, context: Context | None = None) -> None:
        """Send one record, which the operators may change."""
        if self.state != "running":
            raise FlowError("This runner's `with` block has ended. Start another: with flow as runner: ...")
        send(self._entry, data, {**context} if context else {})

    def feed(self, context: Context | None) -> None:
        """Send the whole of the source through."""
        assert self.source
        refuse_if_begun(self.source.given, self._operators)
        try:
            for item in self.source.items(self._unreadable if self._on_error == "set_aside" else None):
                send(self._entry, item, {**context} if context else {})
        except OryxError as error:
            if self._on_error != "set_aside" and isinstance(self.source.given, Reader):
                _offer_setting_aside(error)
            raise

    def _unreadable(self, error: Exception, record: Any, position: int) -> None:
        self.reading.received += 1
        self.reading.counts_in = self.counts_in
        self.reading.note_failure(error, record, position)

    def finish(self, error: BaseException | None) -> None:
        """Finalize every operator, then publish the writers' output unless something failed."""
        first, self._is_feeding = error, False
        try:
            with self._cleanup:
                contexts: dict[str, Context] = {name: dict(self._context) for name in self.steps}
                for operator in self._started:
                    try:
                        self._finalize(operator, contexts, errored=first is not None)
                    except BaseException as later:
                        if first is not None:
                            first.add_note(f"Then, while stopping: {later}")
                        first = first or later
                if first is None:
                    if not self._allow_all_set_aside:
                        nothing_read = [self.reading] * (self.reading.failed > 0 and not self._first.received)
                        refuse_if_all_set_aside([*nothing_read, *self.steps.values()])
                        steps, given = list(self.steps.values()), self.source and self.source.given
                        refuse_to_empty(steps, given, self._outputs.at_stake, self._rewinder.carried)
                    self._outputs.publish(then=self._rewinder.keep)
        except BaseException as later:
            first = first or later
        self._ended = perf_counter()
        self._omissions.forget()
        self.notes, self.source = [*(self.source.notes if self.source else ()), *self._outputs.notes], None
        published = self._outputs.is_published
        is_stopped = isinstance(first, KeyboardInterrupt | Cancelled)
        self.error = "" if published or is_stopped else scrub(str(first)) or type(first).__name__
        self.state = "complete" if published else "stopped" if is_stopped else "failed"
        if published and first is not None:
            first.add_note("The run had finished by then, and all of its output is published.")
        if first is not None and first is not error:
            raise first

    def _finalize(self, operator: BaseOperator, contexts: dict[str, Context], errored: bool) -> None:
        places = self._places[id(operator)]
        context = {key: value for step in places for key, value in contexts[step.name].items()}
        context["errored"] = context["mabel:errored"] = errored
        arguments = [context][: len(inspect.signature(operator.finalize).parameters)]
        began = perf_counter()
        outcome = self._call(operator, "finalize", operator.finalize, *arguments)
        if isinstance(operator, Writer) and not errored:
            is_empty = not any(step.received for step in places)
            operator.prepare(known_fields(places, list(self.steps.values()), self.source) if is_empty else {})
        places[0].seconds += perf_counter() - began
        if isinstance(outcome, dict):
            context = outcome
        elif errored and isinstance(outcome, Iterator):
            self._call(operator, "finalize", list, outcome)  # it may close something after its last yield
        elif outcome is not None and not errored:
            if len(places) > 1:
                raise FlowError(
                    f"{operator.name} sends records from finalize, but stands at {len(places)} places in "
                    "the flow. Make an instance for each place."
                )
            pairs = places[0].pairs(outcome, "(none: this was its finalize)", 0)
            send(places[0], pairs, None)
        for step in places:
            for successor in self._successors[step.name]:
                contexts[successor].update(context)

    @staticmethod
    def _call(operator: BaseOperator, hook: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except FlowError:
            raise
        except Exception as error:
            message = f"{operator.name} failed in {hook}. {type(error).__name__}: {error}"
            raise OperatorError(scrub(message, attributes_of(operator).items()), operator.name) from error

    def snapshot(self) -> FlowRun:
        """The run at one moment, for a view whose parts must agree."""
        if self.state != "running":
            return self
        still = copy.copy(self)
        copies = as_they_are([self.reading, *self.steps.values()])
        still.steps = {name: copies[step] for name, step in self.steps.items()}
        still.reading, still._first, still._ended = copies[self.reading], copies[self._first], perf_counter()
        return still

    @property
    def records(self) -> int:
        """How many records the source has given, with those that could not be read."""
        return self._first.received + self.reading.received

    @property
    def expected(self) -> int | None:
        """While it runs, how many records the source has, if that is known."""
        source = self.source
        return source.rows if source else None

    @property
    def seconds(self) -> float:
        return (self._ended or perf_counter()) - self._began

    @property
    def failed(self) -> int:
        return sum(step.failed for step in (self.reading, *self.steps.values()))

    @property
    def failures(self) -> pd.DataFrame:
        """The records that failed: a row each, with operator, error, reason and record."""
        return failure_frame(self)

    def source_sensors(self) -> dict[str, Any]:
        """For the lines that could not be read, which no operator got."""
        counts = {"records_in": self.records, "records_out": self.records - self.reading.failed}
        return add_up([self.reading]) | counts

    def failed_by_step(self) -> str:
        """Each step's count, if several may have failed the same record, so that a sum would mislead."""
        failing = [step for step in (self.reading, *self.steps.values()) if step.failed]
        forks = any(step.forks for step in (self.reading, *self.steps.values()))
        # A writer passes on even what it can't hold.
        if failing[1:] and (forks or any(isinstance(step.operator, Writer) for step in failing[:-1])):
            return counts_by_step((step.name, step.failed) for step in failing)
        return ""

    def __repr__(self) -> str:
        expected = self.expected
        count = f"{self.records:,} of {expected:,}" if expected else f"{self.records:,}"
        noun = "record" if count == "1" else "records"
        failed = f", {self.failed:,} failed" if self.failed else ""
        if self.failed and self.state == "complete":
            steps = self.failed_by_step()
            places = (self.reading, *self.steps.values())
            total = (
                count_records([each for step in places for each in step.failures]) if steps else self.failed
            )
            failed = f", {total:,} set aside in the flow's .failures" + f" ({steps})" * bool(steps)
        if self.state == "stopped" and any(isinstance(each, Writer) for each in self._operators):
            failed += ". Nothing was published."
        return "\n".join(
            [f"{self.state.capitalize()}: {count} {noun} in {self.seconds:.2f} s{failed}", *self.notes]
        )

    def _repr_html_(self) -> str:
        """JupyterLab wraps plain text in the middle of a word."""
        return f'<div style="white-space: pre-wrap">{escape(repr(self))}</div>'


def _offer_setting_aside(error: OryxError) -> None:
    """In place of `last_row=`, which would lose the good rows below a bad one."""
    from oryxnb.tables.errors import LongRowError

    if isinstance(error, LongRowError):
        fact = "".join(str(error).partition(error.fact)[:2])  # the file's name may come before it
        error.args = (f'{fact} To go on without such rows, use on_error="set_aside". {error.remedy}',)


def counts_by_step(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{count:,} by {name.lower() if name == _SOURCE else name}" for name, count in counts)


def failure_frame(run: FlowRun | None, rows: list[Failure] | None = None) -> pd.DataFrame:
    import pandas as pd

    if rows is None:
        rows = [each for step in (run.reading, *run.steps.values()) for each in step.failures] if run else []
    frame = pd.DataFrame(
        [tuple(map(_printable, row[:3])) for row in rows], columns=["operator", "error", "reason"]
    )
    frame["record"] = pd.Series([row.record for row in rows], dtype=object)
    if any(files := [getattr(row.position, "file", None) for row in rows]):
        frame["file"] = files
    if run and run.counts_in != "record":
        frame[run.counts_in] = pd.array([row.position and int(row.position) for row in rows], "Int64")
    return frame


def failed_records(failures: pd.DataFrame) -> pd.DataFrame:
    """The records of a frame of failures, a column for each field. The index says where and why."""
    import pandas as pd

    index = pd.MultiIndex.from_frame(failures.drop(columns=["error", "record"]))
    records = [
        {_printable(name): _printable(value) for name, value in as_record(record).items()}
        for record in failures["record"]
    ]
    return pd.DataFrame(records, index=index, dtype=object)


def _printable(value: Any) -> Any:
    """Half of a character, as from a cut emoji, can't be displayed, so it is spelled out."""
    return value.encode(errors="backslashreplace").decode() if type(value) is str else value
