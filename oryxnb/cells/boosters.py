"""XGBoost stores a model without its random state. That shows only if the model is trained further."""

from __future__ import annotations

import re

from oryxnb.cells.cell import Cell
from oryxnb.cells.following import Notebook
from oryxnb.cells.reach import Start
from oryxnb.cells.surroundings import state_in
from oryxnb.fingerprint.usage import usage_of
from oryxnb.store.cell_results import CellResults

TRAINED_ON = "trained on "  # before a cell's code, among the marks that the store keeps
_CONTINUES = re.compile(r"\bxgb_model\b|\.(boost|update)\(\w+, *(\w|iteration=)")


def note_further_training(notebook: Notebook, cell: Cell, start: Start, store: CellResults) -> None:
    """The cells above that use XGBoost are restored no more, and those that were must run."""
    looks = [held.look for held in start.reached.values()]
    texts = [cell.ran_as, *(usage_of(each.__code__).source for look in looks for each in look.functions)]
    if any("xgboost" in look.modules and look.parts for look in looks) and any(map(_CONTINUES.search, texts)):
        for other in notebook.cells.values():
            if other.stored_as and state_in("xgboost") in other.reads and notebook.is_later(cell, other):
                store.note_quick(TRAINED_ON + other.stored_as, True)
                for each in (other, cell) if other.was_restored else ():
                    each.undone.add("XGBoost's random state")
