"""One run of a flow: starting its operators, and finishing them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from time import perf_counter
from typing import TYPE_CHECKING, Any

from oryxnb.fingerprint.secrets import scrub
from oryxnb.operators.base import BaseOperator, EndOperator
from oryxnb.operators.blockage import refuse_if_all_set_aside
from oryxnb.operators.errors import FlowError, OperatorError
from oryxnb.operators.outputs import Outputs
from oryxnb.operators.records import Context
from oryxnb.operators.rewinder import Rewinder
from oryxnb.operators.routes import runner_from, work_off
from oryxnb.operators.rules import check_rules, finalize_order
from oryxnb.operators.state import attributes_of, watching
from oryxnb.operators.step import Step
from oryxnb.operators.writer import Writer

if TYPE_CHECKING:
    import pandas as pd

    from oryxnb.operators.flow import Flow
    from oryxnb.operators.sources import Source


class Run:
    """A flow's run, while it goes and afterwards."""

    def __init__(
        self,
        flow: Flow,
        on_error: str = "raise",
        context: Context | None = None,
        allow_all_set_aside: bool = False,
    ) -> None:
        order = check_rules(flow)
        self.state = "running"  # then "complete" or "failed"
        self.error = ""
        self.source: Source | None = None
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
        entry = entries[0] if len(entries) == 1 else self._gate(lambda *pair: pair, entries)
        self.push = runner_from(entry, self)  # sends one record, which the operators may change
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
                if isinstance(operator, Writer):
                    operator.open(self._outputs)
                self._call(operator, "on_start", operator.on_start)
                self._started.append(operator)
            for step in self.steps.values():
                idle = type(step.operator).execute is EndOperator.execute
                step.arm(None if idle else step.operator.execute, self._on_error)
        except BaseException as error:
            self.finish(error)
            raise

    def finish(self, error: BaseException | None) -> None:
        """Finalize every operator, then publish the writers' output unless something failed."""
        first = error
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
                        refuse_if_all_set_aside(list(self.steps.values()))
                    self._outputs.publish(then=self._rewinder.keep)
        except BaseException as later:
            first = first or later
        self._ended = perf_counter()
        for step in self.steps.values():
            step.routes = [None, None]
        self.notes, self.source = [*(self.source.notes if self.source else ()), *self._outputs.notes], None
        published = self._outputs.is_published
        self.error = "" if published else scrub(str(first)) or type(first).__name__
        self.state = "complete" if published else "failed"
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
            operator.prepare()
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
            work_off((places[0], pairs, None, None), perf_counter())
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

    @property
    def records(self) -> int:
        """How many records have entered the flow."""
        return self._first.received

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
        return sum(step.failed for step in self.steps.values())

    @property
    def failures(self) -> pd.DataFrame:
        """The records that failed: a row each, with operator, error, reason and record."""
        return failure_frame(self)

    def __repr__(self) -> str:
        expected = self.expected
        count = f"{self.records:,} of {expected:,}" if expected else f"{self.records:,}"
        noun = "record" if count == "1" else "records"
        failed = f", {self.failed:,} failed" if self.failed else ""
        if self.failed and self.state == "complete":
            failed = f", {self.failed:,} set aside in flow.failures"
        return "\n".join(
            [f"{self.state.capitalize()}: {count} {noun} in {self.seconds:.2f} s{failed}", *self.notes]
        )


def failure_frame(run: Run | None) -> pd.DataFrame:
    import pandas as pd

    rows = [failure for step in run.steps.values() for failure in step.failures] if run else []
    return pd.DataFrame(rows, columns=["operator", "error", "reason", "record"])
