"""What `%oryx status` gives."""

from __future__ import annotations

import pandas as pd

from oryxnb.views.display import status_table
from oryxnb.views.pages import macros

_COLUMNS = ["task", "params", "status", "reason", "seconds", "rows"]


class StatusFrame(pd.DataFrame):  # type: ignore[misc]
    """The frame of `Workflow.status`, drawn with marks and with its reasons in full. Its slices are plain."""

    def _repr_html_(self) -> str | None:
        if list(self.columns) != _COLUMNS:
            return super()._repr_html_()  # type: ignore[no-any-return]
        rows = self.astype(object).where(self.notna(), None).to_numpy().tolist()
        return str(macros("results").page(status_table(rows)))
