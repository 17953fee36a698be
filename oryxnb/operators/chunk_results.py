"""What an operator gives for a chunk, which it may have been written to give for one record."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.operators.builtin import FunctionOperator, ToFrames, ToRecords
from oryxnb.operators.errors import ChunkError, brief
from oryxnb.operators.records import Context, comparable, isolate
from oryxnb.operators.step import Execute, Step, checked_pairs, is_pair

_PRINTED_COLUMN = re.compile(r"\n(Name: .*, )?(Length: \d+, )?dtype: \w", re.IGNORECASE)


def giving_frames(step: Step) -> Execute:
    """The operator's `execute`. Where it gets chunks, one value must not stand for all of their rows."""
    operator = step.operator
    if not step.chunked_by or isinstance(operator, ToFrames | ToRecords):
        return operator.execute
    wants_rows = step.chunked_by == "chunk_size" and isinstance(operator, FunctionOperator)
    is_last = all(after.is_end for after in step.following)

    def checked(value: Any, index: Any, context: Context) -> tuple[Any, Context]:
        if value is None:
            if is_last:
                return None, context
            raise ValueError("It gave None in place of these rows. Does it lack a return?")
        if isinstance(value, Mapping) and (frame := _as_frame(value, index)) is not None:
            value = frame
        if wants_rows and not is_frame(value):
            raise ChunkError(f"It gave {_kind(value)} for a chunk, in place of a frame or a dict of columns.")
        if wants_rows:
            _refuse_printed_columns(value, operator._oryx_omissions.origin)
        return value, context

    def execute(data: Any, context: Context) -> Any:
        if not is_frame(data):
            return operator.execute(data, context)
        index = data.index
        outcome = operator.execute(data, context)
        if outcome is None:
            return None
        if is_pair(outcome):
            return checked(outcome[0], index, outcome[1])
        return (checked(value, index, its) for value, its in checked_pairs(outcome))

    return execute


def _kind(value: Any) -> str:
    if isinstance(value, Mapping):
        return "a dict with no column of its rows, or with a list, a dict or other rows in it,"
    return brief(value) if isinstance(value, int | float) else f"one {type(value).__name__}"


def _as_frame(fields: Mapping[Any, Any], index: Any) -> Any:
    """`{**chunk, "age": ...}` is a frame. None unless each value is a column or the same for every row."""
    import numpy as np
    import pandas as pd

    columns, has_rows = {}, False
    for name, value in fields.items():
        if isinstance(value, pd.Series):
            if not value.index.equals(index):
                return None
            has_rows = True
        elif isinstance(value, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
            if value.shape != index.shape:
                return None
        elif isinstance(value, list | tuple | set | dict) and not value:
            value = pd.Series([isolate(value) for _ in index], index, object)
        elif not pd.api.types.is_scalar(value):
            return None
        columns[name] = value
    return comparable(pd.DataFrame(columns, index)) if has_rows else None


def _refuse_printed_columns(frame: Any, origin: Any) -> None:
    for name, cell in frame.iloc[0].items() if len(frame) else ():
        if _is_printed(cell) and not (origin and any(map(_is_printed, origin.chunk.to_numpy(object).flat))):
            raise ChunkError(f"It put the text of a whole column in {name!r}, as str() and f-strings do.")


def _is_printed(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_PRINTED_COLUMN.search(cell))
