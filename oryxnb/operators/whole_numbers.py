"""A chunk's whole numbers with gaps: exact, as `Int64` holds them, but compared as records' values are.

In a plain `Int64` column a gap is neither 9 nor not 9, so `chunk[chunk.code != 9]` would lose its row.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray, FloatingArray, IntegerArray


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    def compared(self: Any, other: Any) -> Any:
        if (mask := getattr(super(_Comparable, self), f"__{compare.__name__}__")(other)) is NotImplemented:
            return mask
        answers = mask.to_numpy(bool, na_value=compare is operator.ne)
        if compare in (operator.eq, operator.ne):  # None equals None
            answers = np.where(self.isna() & pd.isna(other), compare is operator.eq, answers)
        return BooleanArray(answers, np.zeros(len(answers), bool))

    return compared


def _arithmetic(name: str) -> Any:
    def computed(self: Any, *others: Any, **options: Any) -> Any:
        result = getattr(super(_Comparable, self), name)(*others, **options)
        if isinstance(result, tuple):
            return tuple(_as(COMPARABLE, each) for each in result)
        return _as(COMPARABLE, result)

    return computed


class _Comparable:
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __reduce__(self) -> Any:
        return PLAIN[isinstance(self, FloatingArray)], _parts(self)  # a pickled chunk opens without oryxnb


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(_Comparable, _method, _arithmetic(_method))
for _method in ("__neg__", "__abs__", "__array_ufunc__", "round", "astype"):
    setattr(_Comparable, _method, _arithmetic(_method))


class WholeNumbers(_Comparable, IntegerArray):  # type: ignore[misc]
    pass


class Fractions(_Comparable, FloatingArray):  # type: ignore[misc]
    """What dividing them gives."""


Classes = tuple[Any, Any]  # for whole numbers, and for floats
PLAIN: Classes = IntegerArray, FloatingArray
COMPARABLE: Classes = WholeNumbers, Fractions


def _parts(array: Any) -> tuple[Any, Any]:
    return array.to_numpy(array.dtype.numpy_dtype, na_value=0, copy=True), array.isna()


def _as(classes: Classes, array: Any) -> Any:
    kind = classes[isinstance(array, FloatingArray)]
    return kind(*_parts(array)) if isinstance(array, PLAIN) and type(array) is not kind else array


def held_as(classes: Classes, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame itself, with its nullable numbers in arrays of these classes."""
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "iuf":
            array = frame.iloc[:, position].array
            if (held := _as(classes, array)) is not array:
                frame.isetitem(position, held)
    return frame
