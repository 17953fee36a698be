"""Trying a record again, and setting it aside. Each attempt gets the record as it arrived."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.operators.blame import Blame, Faults, halves
from oryxnb.operators.checkpoint import Checkpoint
from oryxnb.operators.chunk_trial import may_be_for_records
from oryxnb.operators.earlier import EarlierSteps
from oryxnb.operators.effects import only_computes
from oryxnb.operators.errors import ChunkError, NoCulpritError, RejectedRows, WriteError, brief, described
from oryxnb.operators.records import Context, isolate
from oryxnb.operators.step import SET_ASIDE, Execute, Parts, Step, checked_pairs, is_pair
from oryxnb.operators.validator import ValidatorOperator
from oryxnb.operators.warning_once import warning_once

_OF_CODE = (TypeError, AttributeError, ValueError, LookupError)


class Attempts:
    def __init__(
        self, step: Step, execute: Execute, set_aside: bool, earlier: EarlierSteps | None = None
    ) -> None:
        self._earlier = earlier
        self._step, self._execute, self._set_aside = step, execute, set_aside
        self._operator = step.operator
        self._copies = not hasattr(step.operator, "_oryx_reads_only")
        # A writer's own failure is its store's, and no record's.
        self._writes = hasattr(step.operator, "_oryx_writes")
        self._fatal = WriteError if self._writes else ChunkError
        self._streams = hasattr(step.operator, "_oryx_streams")  # it must be asked for one pair at a time
        self._lookups: set[str] = set()  # large attributes that the present search takes to be constant
        self._faults: list[tuple[int, Any, Exception]] = []  # the present frame's rows, records and errors
        self._warned: set[tuple[Any, str]] = set()

    def execute(self, data: Any, context: Context) -> Any:
        if type(data) is not dict and is_frame(data):
            with warning_once(self._warned):
                if self._set_aside:
                    return self._each_row_that_works(data, context)
                return self._with_retries(data, context, self._operator.retries)
        try:
            return self._with_retries(data, context, self._operator.retries)
        except Exception as error:
            if not self._set_aside or isinstance(error, self._fatal):
                raise
            self._step.note_failure(error, data, self._step.position())
            return SET_ASIDE

    def _with_retries(self, data: Any, context: Context, retries: int) -> Any:
        while True:
            try:
                if self._copies:
                    outcome = self._execute(isolate(data), isolate(context) if context else {})
                else:
                    outcome = self._execute(data, context)
                if outcome is None or is_pair(outcome) or self._streams:
                    return outcome
                if isinstance(outcome, Iterator):
                    # A generator may yield one dict again and again, changing it in between.
                    outcome = [tuple(map(isolate, p)) if isinstance(p, tuple) else p for p in outcome]
                return list(checked_pairs(outcome))
            except Exception as error:
                if retries < 1 or isinstance(error, ChunkError):
                    raise
            retries -= 1
            self._step.retried += 1
            time.sleep(self._operator.retry_wait)

    def _each_row_that_works(self, frame: Any, context: Context) -> Any:
        failed, rows = 0, len(frame)
        while True:
            start = Checkpoint(self._operator)
            self._lookups, self._faults = set(), []
            outcome = self._search(frame, context, start)
            if start.has_changed(self._lookups):  # so failed tries may have left something in them
                start.restore()
                self._lookups, self._faults = set(), []
                outcome = self._search(frame, context, start, trusts_lookups=False)
            if not self._faults:
                break
            positions = self._operator._oryx_omissions.positions(frame)
            for row, record, error in sorted(self._faults, key=itemgetter(0)):
                self._step.note_failure(error, record, positions[row])
            failed += len(self._faults)
            bad = {row for row, _, _ in self._faults}
            frame = self._earlier and self._earlier.redone(frame, bad, context, lambda: self._may_repeat)
            if frame is None:
                break
            start.restore()
        return (
            Parts([] if outcome is None else list(checked_pairs(outcome)), rows - failed)
            if failed
            else outcome
        )

    def _search(self, frame: Any, context: Context, start: Checkpoint, trusts_lookups: bool = True) -> Any:
        """A frame that fails is tried in halves, down to the rows at fault."""
        to_do = [range(len(frame))]
        pairs: list[Any] = []
        good: list[range] = []
        bad: list[tuple[range, Exception]] = []
        before_halves = None
        unexplained: list[tuple[range, Exception]] = []  # parts that failed, with no bad row found so far
        while to_do:
            rows = to_do.pop()
            part = frame if len(rows) == len(frame) else self._rows_of(frame, slice(rows.start, rows.stop))
            # Else an operator that notes what it has seen would drop the good rows on their second coming.
            checkpoint = start if part is frame else self._checkpoint()
            try:
                retries = self._operator.retries if part is frame or len(part) == 1 else 0
                outcome = self._with_retries(part, context, retries)
                if part is frame and type(outcome) is not list:
                    return outcome
                pairs += [] if outcome is None else checked_pairs(outcome)
                good.append(rows)
            except RejectedRows as verdict:
                self._faults += [(rows[row], record, cause) for row, record, cause in verdict.rejected]
                pairs += [(verdict.passed, context)] * bool(len(verdict.passed))
                before_halves = None  # a validator judges each row by itself
            except Exception as error:
                if isinstance(error, self._fatal):
                    raise
                changed = checkpoint.restore()
                if len(part) > 1 and not (part is frame and self._lacks_a_column(frame, context, error)):
                    if part is frame and self._may_repeat:
                        self._lookups = start.large() - changed if trusts_lookups else set()
                        before_halves = self._checkpoint()
                    to_do += halves(rows)
                    unexplained.append((rows, error))
                else:
                    self._refuse_if_a_record_works(part, context, error)
                    unexplained = [each for each in unexplained if rows[0] not in each[0]]
                    bad.append((rows, error.with_traceback(None) if bad else error))
        if before_halves and good:
            return self._together(frame, good, bad, context, before_halves)
        if unexplained and not self._may_repeat:
            raise NoCulpritError(
                "Rows that work apart failed together. It may have effects, so it can't be given them "
                f"again to find out why. {described(unexplained[-1][1])}"
            ).with_traceback(unexplained[-1][1].__traceback__)
        for rows, fault in bad:
            self._set_rows_aside(frame, list(rows), fault)
        return pairs

    def _together(
        self,
        frame: Any,
        good: list[range],
        bad: list[tuple[range, Exception]],
        context: Context,
        before: Checkpoint,
    ) -> list[Any]:
        """The outcome for the good rows as one frame, since a sum or a date format differs by halves."""

        def attempt(rows: list[int], keeps_types: bool = False, retries: int = 0) -> list[Any]:
            before.restore()
            part = frame.iloc[rows] if keeps_types else self._rows_of(frame, rows)
            outcome = self._with_retries(part, context, retries)
            return [] if outcome is None else list(checked_pairs(outcome))

        company, needing_company = min(good, key=len), Faults()
        for rows, fault in bad:
            try:
                attempt(sorted([*company, *rows]))
                # Alone, "Cher" splits into too few columns. Beside "Ann Lee" it does not.
                needing_company |= dict.fromkeys(rows, fault)
            except Exception:
                self._set_rows_aside(frame, list(rows), fault)
        rest = sorted(chain(needing_company, *good))
        try:
            return attempt(rest)
        except Exception as error:
            is_mixed = any(dtype == "object" for dtype in self._rows_of(frame, rest).dtypes)
            faults = Blame(attempt, list(map(list, good)), error, is_mixed).faults(needing_company)
        for row, fault in faults.items():
            self._refuse_if_a_record_works(self._rows_of(frame, [row]), context, fault)
            self._set_rows_aside(frame, [row], fault)
        return attempt([row for row in rest if row not in faults], retries=self._operator.retries)

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._operator, self._lookups)

    def _rows_of(self, frame: Any, rows: slice | list[int]) -> Any:
        return self._operator._oryx_omissions.rows_of(frame, rows)

    @cached_property
    def _may_repeat(self) -> bool:
        return not self._writes and (
            isinstance(self._operator, ValidatorOperator) or only_computes(self._operator)
        )

    @cached_property
    def _may_be_for_records(self) -> bool:
        return may_be_for_records(self._step)

    def _refuse_if_a_record_works(self, rows: Any, context: Context, error: Exception) -> None:
        """No row is set aside for being in a chunk."""
        # With effects, any other error may be a passing fault, which one more try would not meet.
        if not self._may_be_for_records or not (self._may_repeat or isinstance(error, _OF_CODE)):
            return
        checkpoint = self._checkpoint()
        try:
            for record in self._operator._oryx_omissions.records(rows):
                if self._works(record, context):
                    raise ChunkError(
                        f"{brief(record)} works as a record, but fails in a chunk. To set such rows aside, "
                        f"annotate its argument as pd.DataFrame. {described(error)}"
                    ).with_traceback(error.__traceback__) from None
        finally:
            checkpoint.restore()

    def _works(self, record: Any, context: Context) -> bool:
        try:
            outcome = self._operator.execute(isolate(record), isolate(context))
            return outcome is None or all(value is not None for value, _ in checked_pairs(outcome))
        except Exception:  # the user's code may raise anything
            return False

    def _set_rows_aside(self, frame: Any, rows: list[int], error: Exception) -> None:
        records = self._operator._oryx_omissions.records(frame.iloc[rows])
        self._faults += [(row, record, error) for row, record in zip(rows, records, strict=True)]

    def _lacks_a_column(self, frame: Any, context: Context, error: Exception) -> bool:
        """Or the code lacks a name. Then no row is at fault, and trying each would take minutes."""
        if not isinstance(error, (KeyError, NameError)) and not is_frame(getattr(error, "obj", None)):
            return False
        checkpoint = self._checkpoint()
        try:
            self._with_retries(frame.iloc[:0], context, 0)
        except Exception as again:
            return type(again) is type(error) and str(again) == str(error)
        finally:
            checkpoint.restore()
        return False
