"""Finding a function that takes both a record and a frame, but means another thing by each.

`len(r["name"])` counts letters in a record, and rows in a frame. So a few rows are tried both ways.
"""

from __future__ import annotations

import dis
import math
import sys
import warnings
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.operators.base import BaseOperator
from oryxnb.operators.builtin import FilterOperator, FunctionOperator
from oryxnb.operators.checkpoint import Checkpoint
from oryxnb.operators.chunk_results import giving_frames
from oryxnb.operators.column_errors import ColumnErrors
from oryxnb.operators.effects import only_computes
from oryxnb.operators.errors import ChunkError, brief
from oryxnb.operators.mask_check import MaskCheck
from oryxnb.operators.one_value import is_for_frames, question_for_one_value
from oryxnb.operators.records import Context, Record, frame_records, isolate, python_value
from oryxnb.operators.step import Execute, Step, checked_pairs

_FIRST_ROWS = 3
_MOST_GAPS = 100  # each tried in one row: a field that is None, or a field that is lacking
_FOR_ONE_VALUE = "Its `{}` means something else for a column than for one value."
_UNTRIED = "against single records, as it may have effects"
_MOST_RESULTS = 1000  # of one row
_PLAIN = (str, int, float, type(None))


def _may_be_tried(operator: BaseOperator) -> bool:
    return isinstance(operator, FunctionOperator) and only_computes(operator, unnoticed=True)


def _users_code(operator: BaseOperator) -> Any:
    if isinstance(operator, FilterOperator):
        return operator.condition
    return operator.function if isinstance(operator, FunctionOperator) else operator.execute


def may_be_for_records(step: Step) -> bool:
    """It gets chunks in place of records, and nothing shows that it is written for them."""
    function = _users_code(step.operator)
    is_ours = (getattr(function, "__module__", "") or "").startswith("oryxnb.")
    return step.chunked_by == "chunk_size" and not is_ours and not is_for_frames(function)


def watching_errors(step: Step, notes: list[str]) -> Execute:
    """The operator's `execute`, watched if it is the user's and may be written for one record."""
    operator, execute = step.operator, giving_frames(step)
    if step.chunked_by != "chunk_size":
        return execute
    if isinstance(operator, FilterOperator):
        operator._oryx_check = None
    if not may_be_for_records(step):
        return execute
    function = _users_code(operator)
    inverts = _inverts(getattr(function, "__code__", None))
    if isinstance(operator, FilterOperator):  # whose one answer for a chunk is asked again of each record
        is_checked = inverts or only_computes(operator, unnoticed=True)
        if not inverts:
            operator._oryx_check = MaskCheck(operator) if is_checked else _unchecked_mask(step, notes)
        return ColumnErrors(execute, function, may_catch=True, minds_gaps=not is_checked).execute
    if sys.gettrace():
        _note_unchecked(step.name, "for how it uses columns, as a debugger or tracer is on", notes)
    is_untried = not (inverts or _may_be_tried(operator))
    return ColumnErrors(execute, function, is_untried=is_untried, minds_gaps=not inverts).execute


def _unchecked_mask(step: Step, notes: list[str]) -> Callable[[Any, Any], Any]:
    question = question_for_one_value(_users_code(step.operator))

    def check(chunk: Any, mask: Any) -> Any:
        if question:
            raise ChunkError(_FOR_ONE_VALUE.format(question))
        _note_unchecked(step.name, _UNTRIED, notes)
        return mask

    return check


def _note_unchecked(name: str, how: str, notes: list[str]) -> None:
    note = (
        f"{name} got chunks, and was not checked {how}. If it is written for one record, put ToRecords() "
        "before it. If it is written for frames, annotate its argument as pd.DataFrame."
    )
    notes += [note] * (note not in notes)


class Trial:
    def __init__(self, step: Step, execute: Execute, notes: list[str]) -> None:
        self._operator, self._execute = step.operator, execute
        self._name, self._notes = step.name, notes
        self._on_frame = giving_frames(step)
        self._has_begun = False
        self._gaps_tried: set[Any] = set()

    def execute(self, data: Any, context: Context) -> Any:
        if is_frame(data) and self._question:
            raise ChunkError(_FOR_ONE_VALUE.format(self._question))
        if is_frame(data) and len(data) and data.columns.is_unique and self._may_try:
            for row in self._rows_to_try(data):
                self._compare(data.iloc[[row]])
        return self._execute(data, context)

    @cached_property
    def _question(self) -> str:
        return question_for_one_value(getattr(self._operator, "function", None))

    @cached_property
    def _may_try(self) -> bool:
        function = getattr(self._operator, "function", None)
        if _inverts(getattr(function, "__code__", None)):
            return False
        may_try = _may_be_tried(self._operator)
        if not may_try and not is_for_frames(function):
            _note_unchecked(self._name, _UNTRIED, self._notes)
        return may_try

    def _rows_to_try(self, frame: Any) -> list[int]:
        """The first ones, and in any chunk the first to lack each field, and to have None in it."""
        rows, lacking = set[int](), self._operator._oryx_omissions.among(frame)
        gaps = {(name, "lacking"): mask for name, mask in lacking.items()}
        for name, mask in zip(frame.columns, frame.isna().to_numpy().T, strict=True):
            gaps[name, "None"] = mask & ~lacking[name] if name in lacking else mask
        if not self._has_begun:
            self._has_begun, rows = True, set(range(min(_FIRST_ROWS, len(frame))))
        for name, mask in gaps.items():
            if name not in self._gaps_tried and mask.any() and len(self._gaps_tried) < _MOST_GAPS:
                self._gaps_tried.add(name)
                rows.add(int(mask.argmax()))
        return sorted(rows)

    def _compare(self, row: Any) -> None:
        (record,) = self._operator._oryx_omissions.records(row)
        if (alone := self._results(self._operator.execute, record)) is None:
            return
        if (in_frame := self._results(self._on_frame, row)) is None or not (fault := _fault(alone, in_frame)):
            return
        again = self._results(self._operator.execute, record)
        if again is not None and not _fault(alone, again):  # or else it reads the clock
            raise ChunkError(f"For {brief(record)}, it gives {fault}.")

    def _results(self, execute: Execute, data: Any) -> list[Record] | None:
        """None if it fails, which the run itself will tell of, or gives anything but records."""
        checkpoint, found = Checkpoint(self._operator), list[Record]()
        try:
            with warnings.catch_warnings(action="ignore"):
                for value, _ in islice(checked_pairs(execute(isolate(data), {})), _MOST_RESULTS):
                    if is_frame(value) and is_frame(data):
                        found += frame_records(value)
                    elif type(value) is dict:
                        found.append(dict(value))
                    elif value is not None:
                        return None
        except Exception:  # the user's code may raise anything
            return None
        finally:
            checkpoint.restore()
        return found


def _inverts(code: Any) -> bool:
    """`~mask` is written only for frames: in a record, `~True` is -2."""
    return bool(code) and any(each.opname == "UNARY_INVERT" for each in dis.get_instructions(code))


def _fault(alone: list[Record], in_frame: list[Record]) -> str:
    if len(alone) != len(in_frame):
        return f"{len(alone):,} records, but {len(in_frame):,} when that is a row of a frame"
    for one, other in zip(alone, in_frame, strict=True):
        for name in one | other:
            if _differ(own := python_value(one.get(name)), its := python_value(other.get(name))):
                own, its = brief(own, str(name)), brief(its, str(name))
                return f"{name!r} as {own}, but as {its} when that is a row of a frame"
    return ""


def _differ(own: Any, its: Any) -> bool:
    """Only in ways that pandas' own types don't explain."""
    if type(own) is dict:
        return type(its) is not dict
    if not (isinstance(own, _PLAIN) and isinstance(its, _PLAIN)) or own == its:
        return False
    if type(its) is bool and own in (-1, -2):  # `~`, in a function that it calls
        return False
    if isinstance(own, int | float) and isinstance(its, float):
        return not math.isclose(own, its, rel_tol=1e-3, abs_tol=1e-6)
    return True
