"""Finding code for one record by the errors that a column gives it, even those that it catches.

`try: int(r["x"])` fails for any column, and its `except` then speaks for every row of the chunk.
This watches the real calls, so it needs no trial and works whatever effects the code has. Where there is no
trial, it also stops the calls that a column answers with no error, but not as a value would, such as `len`.
"""

from __future__ import annotations

import re
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from oryxnb.basics import is_frame, is_of
from oryxnb.operators.errors import ChunkError, described
from oryxnb.operators.records import Context
from oryxnb.operators.step import Execute

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *(str(Path(__file__).parents[1] / "_")[:-1], "<frozen "),
)
_WRONG_TYPE = re.compile(r"(['.]|\b(not|from|type|got|to) )Series\b|convert the series to")
_AMBIGUOUS = "The truth value of a Series is ambiguous"
_NOT_OF_VALUES = (LookupError, OSError, StopIteration)

# What a text, a list or a dict answers too. Arithmetic and comparisons mean the same for a column.
_OF_A_VALUE = {"__len__": "len()", "__getitem__": "[...]", "__iter__": "a loop", "__contains__": "`in`"}
_OF_A_VALUE |= {name: f".{name}()" for name in ("count", "get", "items", "keys", "pop", "replace")}
_EQUALITY = {"__eq__": "==", "__ne__": "!="}


class _Ambiguous(BaseException):
    """Gets past the operator's own `except Exception`, so that no effect sees the column's answer."""


class ColumnErrors:
    def __init__(
        self,
        execute: Execute,
        function: Any,
        may_catch: bool = False,
        is_untried: bool = False,
        minds_gaps: bool = False,
    ) -> None:
        """With `may_catch`, only the errors that get out count. With `minds_gaps`, `==` is watched too."""
        self._may_catch, self._minds_gaps, self._has_gaps = may_catch, minds_gaps, False
        self._execute, self._is_untried = execute, is_untried
        self._rows: Any = None  # the index of the chunk in hand
        self._ambiguous = ""
        self._own_file = getattr(getattr(function, "__code__", None), "co_filename", "")
        self._watches = not may_catch  # which is slow, so it ends if a chunk meets no `try`
        self._keeps_watching = is_untried
        self._raised: list[BaseException] = []

    def execute(self, data: Any, context: Context) -> Any:
        if not is_frame(data):
            return self._execute(data, context)
        self._rows = data.index
        self._has_gaps = self._minds_gaps and bool(data.isna().to_numpy().any())
        outcome = self._watched(self._execute, data, context)
        if isinstance(outcome, Iterator):
            return self._each(outcome)
        self._watches &= self._keeps_watching
        return outcome

    def _each(self, pairs: Iterator[Any]) -> Iterator[Any]:
        while (pair := self._watched(next, pairs, None)) is not None:
            yield pair
        self._watches &= self._keeps_watching

    def _watched(self, call: Callable[..., Any], *arguments: Any) -> Any:
        self._raised = []
        before = sys.gettrace()  # a debugger's, which must go on working
        if watches := (self._watches or self._has_gaps) and before is None:
            sys.settrace(self._entered)
        try:
            outcome = call(*arguments)
        except _Ambiguous as stop:
            raise ChunkError(self._ambiguous).with_traceback(stop.__traceback__) from None
        except Exception as error:
            for each in filter(_wants_one_value, [*self._raised, error]):
                refusal = ChunkError(f"It uses a column as one value. {described(each)}")
                raise refusal.with_traceback(each.__traceback__) from None
            raise
        finally:
            if watches and sys.gettrace() == self._entered:
                sys.settrace(None)
        if self._ambiguous:  # a bare `except` caught it
            raise ChunkError(self._ambiguous)
        for each in self._raised:
            raise ChunkError(
                f"It caught an error from a whole column, so its `except` stands for every row. "
                f"{described(each).rstrip('.')}. If that is meant, annotate its argument as pd.DataFrame."
            ).with_traceback(each.__traceback__)
        return outcome

    def _is_users(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return file == self._own_file or not (file.startswith(_LIBRARIES) or "site-packages" in file)

    def _entered(self, frame: FrameType, event: str, _: Any) -> Any:
        if not self._is_users(frame):
            if self._is_untried and frame.f_code.co_name in _OF_A_VALUE:
                self._stop_if_ambiguous(frame, frame.f_back, _ambiguous_use)
            elif self._has_gaps and frame.f_code.co_name in _EQUALITY and (caller := frame.f_back):
                # pandas wraps its comparisons in one more call.
                caller = caller if self._is_users(caller) else caller.f_back
                self._stop_if_ambiguous(frame, caller, _comparison_of_gaps)
            return None
        if self._may_catch:
            return None
        frame.f_trace_lines = False
        self._keeps_watching |= bool(frame.f_code.co_exceptiontable)
        return self._heard

    def _stop_if_ambiguous(
        self, called: FrameType, caller: FrameType | None, find: Callable[..., str]
    ) -> None:
        if caller and self._is_users(caller) and (use := find(called, self._rows)):
            self._ambiguous = (
                f"It uses {use}, which means something else in a chunk than in a record. "
                "If that is meant, annotate its argument as pd.DataFrame."
            )
            raise _Ambiguous

    def _heard(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and not isinstance(error := argument[1], _NOT_OF_VALUES):
            called = argument[2] and argument[2].tb_next and argument[2].tb_next.tb_frame
            had_a_column = (
                called
                and not self._is_users(called)
                and any(is_of(type(each), "pandas", "Series") for each in called.f_locals.values())
            )
            if had_a_column or _wants_one_value(error):
                self._raised.append(error)
        return self._heard


def _ambiguous_use(called: FrameType, rows: Any) -> str:
    """In words, if this is a call on the chunk or on one of its columns that a record would answer too."""
    method, owner, key = called.f_code.co_name, called.f_locals.get("self"), called.f_locals.get("key")
    if is_of(type(owner), "pandas", "Series") and owner.index.equals(rows):  # type: ignore[union-attr]
        is_a_mask = method == "__getitem__" and not isinstance(key, int | str | slice)
        return "" if is_a_mask else f"{_OF_A_VALUE[method]} on a column"
    if is_frame(owner) and method in ("get", "__contains__") and isinstance(key, str):
        chunk: Any = owner
        if chunk.index.equals(rows) and key in chunk and chunk[key].isna().to_numpy().any():
            return f"{_OF_A_VALUE[method]} for {key!r}, a field with gaps"
    return ""


def _comparison_of_gaps(called: FrameType, rows: Any) -> str:
    """In words, if pandas answers otherwise for a gap than Python does for None."""
    import pandas as pd

    method, column, other = called.f_code.co_name, called.f_locals.get("self"), called.f_locals.get("other")
    if not (isinstance(column, pd.Series) and column.index.equals(rows)):
        return ""
    try:
        answers = getattr(column, method)(other)
        both = column.isna() & (other.isna() if isinstance(other, pd.Series) else other is None)
        differs = answers.isna().any() or (answers[both] != (method == "__eq__")).any()
    except Exception:  # which the real call will raise too
        return ""
    return f"`{_EQUALITY[method]}` on a column with gaps" * bool(differs)


def _wants_one_value(error: BaseException) -> bool:
    """Any column would give this error, whatever its values."""
    if isinstance(error, TypeError | AttributeError):
        return bool(_WRONG_TYPE.search(str(error)))
    return isinstance(error, ValueError) and str(error).startswith(_AMBIGUOUS)
