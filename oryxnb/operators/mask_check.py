"""Holding a filter's mask against what its condition says of each record.

`r["tail"] != None` is true for a whole column, gaps and all. A sample would miss the rows that show it.
"""

from __future__ import annotations

import warnings
from typing import Any

from oryxnb.operators.builtin import FilterOperator
from oryxnb.operators.checkpoint import Checkpoint
from oryxnb.operators.errors import ChunkError, brief
from oryxnb.operators.one_value import fields_read

_MOST_ASKED_ALONE = 20


class MaskCheck:
    """For a condition that only computes, and may be written for one record."""

    def __init__(self, operator: FilterOperator) -> None:
        self._operator, self._read_names = operator, fields_read(operator.condition)

    def __call__(self, chunk: Any, mask: Any) -> Any:
        """The records' own answers. Where a record fails, as on `None > 2`, the mask's stands."""
        import numpy as np

        if len(mask) != len(chunk) or not chunk.columns.is_unique:
            return mask
        is_narrow = self._read_names and self._read_names <= set(chunk.columns)
        read = chunk[[name for name in chunk.columns if name in self._read_names]] if is_narrow else chunk
        records = list(self._operator._oryx_omissions.records(read))
        given, checkpoint = _plain(mask, chunk), Checkpoint(self._operator)
        with warnings.catch_warnings(action="ignore"):
            own = np.array(list(map(self._answer, records, given.tolist())), bool)
            if checkpoint.restore() or not len(differing := np.flatnonzero(own != given)):
                return mask
            if any(self._alone(chunk.iloc[[row]]) != own[row] for row in differing[:_MOST_ASKED_ALONE]):
                return own
        raise ChunkError(
            f"Its answer for {brief(records[differing[0]])} depends on the other rows of the chunk. "
            "If that is meant, annotate its argument as pd.DataFrame."
        )

    def _answer(self, record: Any, otherwise: bool) -> bool:
        try:
            answer = self._operator.condition(record)
            if answer is True or answer is False:
                return answer
            is_a_mask = isinstance(answer, list) or len(getattr(answer, "shape", ())) > 0
            return otherwise if is_a_mask else bool(answer)
        except Exception:  # the user's code may raise anything
            return otherwise

    def _alone(self, row: Any) -> bool | None:
        try:
            return bool(_plain(self._operator.condition(row), row)[0])
        except Exception:  # the user's code may raise anything
            return None


def _plain(mask: Any, chunk: Any) -> Any:
    import pandas as pd

    return pd.Series(mask, chunk.index).to_numpy(object, na_value=False).astype(bool)
