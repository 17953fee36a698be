"""The small ready-made operators, and `@operator`."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.operators.base import BaseOperator
from oryxnb.operators.errors import NO_RECORD, ChunkError, FlowError
from oryxnb.operators.records import BATCH_SIZE, Context, Record, as_record, isolate


def _function_name(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


class FunctionOperator(BaseOperator):
    """What `@operator` makes of a function."""

    def __init__(self, function: Callable[[Any], Any], **options: Any) -> None:
        super().__init__(**{"name": _function_name(function), **options})
        self.function = function

    def execute(self, data: Any, context: Context) -> Any:
        function = self.function
        return function(data), context

    def __call__(self, *value: Any, **options: Any) -> Any:
        """`double(2)` calls the function. `double()` or `double(retries=3)` gives a new operator."""
        return self.function(*value, **options) if value else copy.copy(self).configure(**options)


class GeneratorOperator(FunctionOperator):
    """What `@operator` makes of a function that yields."""

    def execute(self, data: Any, context: Context) -> Any:
        for value in self.function(data):
            yield value, context


def operator(function: Callable[[Any], Any] | None = None, **options: Any) -> Any:
    """Make an operator of a function that takes one value and returns one, or yields any number."""
    if function is None:
        return partial(operator, **options)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise FlowError(f"@operator takes a plain function of one value, not {function!r}.")
    if inspect.isfunction(function):
        try:
            inspect.signature(function, follow_wrapped=False).bind(None)
        except TypeError:
            raise FlowError(
                f"{function.__name__} must take one value to be an @operator. "
                "To use the context too, subclass BaseOperator."
            ) from None
    kind = GeneratorOperator if inspect.isgeneratorfunction(function) else FunctionOperator
    return kind(function, **options)


class NoOpOperator(BaseOperator):
    """Passes every record on as it is."""

    def __init__(self, print_message: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.print_message = print_message

    def execute(self, data: Any, context: Context) -> Any:
        if self.print_message:
            print(self.name)
        return data, context


def _as_mask(answers: Any) -> Any:
    """True and False with gaps are held as objects. A gap is false, as None is."""
    import pandas as pd

    gaps = pd.isna(answers)
    if not gaps.all() and pd.api.types.infer_dtype(answers[~gaps]) != "boolean":
        raise TypeError(f"the condition must give True or False for each row, not {answers.dtype} values")
    mask = ~gaps
    mask[~gaps] = answers[~gaps].astype(bool)
    return mask


class FilterOperator(BaseOperator):
    """Passes on the records for which `condition(record)` is true. For a frame, it returns a mask."""

    _oryx_check: Callable[[Any, Any], Any] | None = None  # from a chunk and its mask to the mask to use

    def __init__(self, condition: Callable[[Any], Any], **options: Any) -> None:
        super().__init__(**options)
        if not callable(condition):
            raise FlowError(
                f"FilterOperator needs a function, not {condition!r}. "
                "Try: FilterOperator(condition=lambda record: record['amount'] > 0)"
            )
        self.condition = condition

    def execute(self, data: Any, context: Context) -> Any:
        condition = self.condition  # Python looks for a method first, and slowly, in `self.condition(...)`
        keep = condition(data)
        if type(data) is dict or not is_frame(data):
            return (data, context) if keep else None
        stands_for_records = any(step.chunked_by == "chunk_size" for step in self._oryx_steps)
        if isinstance(keep, str) or not hasattr(keep, "__len__"):
            if not stands_for_records:
                return (data, context) if keep else None
            keep = self._asked_of_each(data)
        else:
            if getattr(keep, "dtype", bool) not in (bool, "boolean", "bool[pyarrow]"):
                keep = _as_mask(keep)
            if stands_for_records and self._oryx_check:
                keep = self._oryx_check(data, keep)
        kept = data.loc[keep].copy()
        return (kept, context) if len(kept) else None

    def _asked_of_each(self, chunk: Any) -> list[bool]:
        """One answer, as `"id" in record` gives, can't stand for all of a chunk's rows."""
        try:
            return [bool(self.condition(record)) for record in self._oryx_omissions.records(chunk)]
        except AttributeError as error:
            if type(error.obj) is not dict:
                raise
            raise ChunkError("Its condition gave one answer for a whole chunk, in place of a mask.") from None

    def _describe(self) -> str:
        return _function_name(self.condition).removeprefix("lambda")


class ToFrames(BaseOperator):
    """Gathers records into frames of `size` rows, for vectorised operators downstream."""

    _oryx_holds_records = _oryx_streams = True

    def __init__(self, size: int = BATCH_SIZE, **options: Any) -> None:
        super().__init__(**options)
        self.size = size

    def on_start(self) -> None:
        self._oryx_held: list[Record] = []
        self._oryx_positions: list[int | None] = []

    def execute(self, data: Any, context: Context) -> Any:
        if data is None:
            raise ValueError(NO_RECORD)
        if type(data) is dict or not is_frame(data):
            self._oryx_held.append(isolate(data if type(data) is dict else as_record(data)))
            self._oryx_positions.append(self._oryx_steps[0].position())
        else:
            self._oryx_held += self._oryx_omissions.records(data)
            self._oryx_positions += self._oryx_omissions.positions(data)
        self._oryx_context = context
        return self._release() if len(self._oryx_held) >= self.size else None

    def finalize(self, context: Context) -> Any:
        return self._release() if self._oryx_held else None

    def _release(self) -> Iterator[tuple[Any, Context]]:
        records, positions = self._oryx_held, self._oryx_positions
        self._oryx_held, self._oryx_positions = [], []
        with self._oryx_omissions.put_by():
            yield self._oryx_omissions.gather(records, positions.__getitem__), self._oryx_context


class ToRecords(BaseOperator):
    """Passes on each row of a frame as a record."""

    _oryx_streams = True

    def execute(self, data: Any, context: Context) -> Iterator[tuple[Any, Context]]:
        if not is_frame(data):
            yield data, context
            return
        omissions = self._oryx_omissions
        with omissions.put_by():
            for record, omissions.position in omissions.numbered(data):  # noqa: B020
                yield record, context
