"""A chunk's whole numbers with gaps: exact, as `Int64` holds them, but compared as records' values are.

In a plain `Int64` column a gap is neither 9 nor not 9, so `chunk[chunk.code != 9]` would lose its row.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray, IntegerArray


def _comparison(compare: Callable[[Any, Any], Any]) -> Any:
    def compared(self: Any, other: Any) -> Any:
        if (mask := getattr(IntegerArray, f"__{compare.__name__}__")(self, other)) is NotImplemented:
            return mask
        answers = mask.to_numpy(bool, na_value=compare is operator.ne)
        if compare in (operator.eq, operator.ne):  # None equals None
            answers = np.where(self.isna() & pd.isna(other), compare is operator.eq, answers)
        return BooleanArray(answers, np.zeros(len(answers), bool))

    return compared


class WholeNumbers(IntegerArray):  # type: ignore[misc]
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __reduce__(self) -> Any:
        return IntegerArray, _parts(self)  # a pickled chunk opens without oryxnb


def _parts(array: Any) -> tuple[Any, Any]:
    return array.to_numpy(array.dtype.numpy_dtype, na_value=0, copy=True), array.isna()


def held_as(kind: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """The frame itself, with its nullable whole numbers in arrays of this class."""
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.api.extensions.ExtensionDtype) and dtype.kind in "iu":
            array = frame.iloc[:, position].array
            if isinstance(array, IntegerArray) and type(array) is not kind:
                frame.isetitem(position, kind(*_parts(array)))
    return frame
