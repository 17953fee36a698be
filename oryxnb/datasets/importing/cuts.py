"""Options that cut a table short. In a folder they cut every file, so advice for one may harm the rest."""

from __future__ import annotations

import re
from collections.abc import Callable

from oryxnb.tables import Report, TableError

CUTS = "last_row", "first_column", "last_column"
_ADVICE = r" (?:If|To|For) [^.]*\b(?:{})[^.]*\."  # a sentence that names an option


def notes_on_cuts(report: Report) -> list[str]:
    options = {"rows": "last_row=", "columns": "first_column= or last_column="}
    return [f"Left out {what}, because of {options[kind]}." for kind, what in report.cut_off.items()]


def without_cuts(note: str) -> str:
    """A note about only some of the files."""
    said = re.sub(_ADVICE.format("|".join(f"{name}=" for name in CUTS)), "", note)
    return note if said == note else f"{said} If that is wrong, mend the file or import it on its own."


def withdraw_cuts(error: TableError, first_cut: Callable[[dict[str, int]], str | None]) -> None:
    """Takes advice out of one file's error if another file would lose by it. `first_cut` names that file."""
    message, harmed = str(error), None
    for name, number in dict.fromkeys(re.findall(rf"\b({'|'.join(CUTS)})=(\d+)", message)):
        if other := first_cut({name: int(number)}):
            harmed = harmed or other
            message = re.sub(_ADVICE.format(rf"{name}={number}\b"), "", message)
            error.choices = {
                key: each for key, each in error.choices.items() if each.get(name) != int(number)
            }
    if harmed:
        error.options = tuple(name for name in error.options if name not in CUTS or f"{name}=" in message)
        error.args = (
            f"{message} An option that cuts this file short would cut {harmed} too, "
            "so mend the file or import it on its own.",
        )
