"""What `%oryx status` and `%oryx history` give."""

from __future__ import annotations

import pandas as pd

from oryxnb.views.display import status_table
from oryxnb.views.pages import macros

_COLUMNS = ["task", "params", "status", "reason", "seconds", "rows"]


class UncutFrame(pd.DataFrame):  # type: ignore[misc]
    """pandas cuts text at 50 characters, and a task's last parameter may be what tells rows apart."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return str(super().__repr__())

    def _repr_html_(self) -> str | None:
        with pd.option_context("display.max_colwidth", None):
            return super()._repr_html_()  # type: ignore[no-any-return]


class StatusFrame(pd.DataFrame):  # type: ignore[misc]
    """The frame of `Workflow.status`, drawn with marks and with its reasons in full. Its slices are plain."""

    def _repr_html_(self) -> str | None:
        if list(self.columns) != _COLUMNS:
            return super()._repr_html_()  # type: ignore[no-any-return]
        rows = self.astype(object).where(self.notna(), None).to_numpy().tolist()
        return str(macros("results").page(status_table(rows)))
