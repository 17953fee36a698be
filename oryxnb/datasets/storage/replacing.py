"""When a new table may not take a dataset's place unasked. A server's error page reads as a table too."""

from __future__ import annotations

from typing import Any

from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.storage.parts import Part
from oryxnb.tables.errors import quote


class ReplacementError(DatasetError):
    choices = {"Replace it": {"replace": True}}

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(
            f"The dataset {name!r} was not replaced: {cause}. If that is right, import it with replace=True."
        )


def check_replacement(name: str, old: dict[str, Any], new: dict[str, Any], may_differ: bool) -> None:
    """`old` and `new` are the tables' `about`. If the user chose the columns, they `may_differ`."""
    shared = _columns(old) & _columns(new)
    is_a_message = new["rows"] == 1 and 2 * len(shared) < len(_columns(old))  # as an error in JSON is
    if not old["rows"] or (new["rows"] and (may_differ or (shared and not is_a_message))):
        return
    lack = (
        "no rows"
        if not new["rows"]
        else "one row and few of its columns"
        if shared
        else "none of its columns"
    )
    header = quote(", ".join(entry["label"] for entry in new["schema"].values()))
    raise ReplacementError(name, f"the new table has {lack}, and its header is {header}")


def check_files(name: str, old: dict[str, Part], new: list[Part]) -> None:
    for part in new:
        if not part.rows and part.name in old and old[part.name].rows:
            raise ReplacementError(name, f"{part.name} now has no rows")


def _columns(about: dict[str, Any]) -> set[str | int]:
    """Columns with no labels can be told only by how many they are."""
    return {slug for slug, entry in about["schema"].items() if entry["label"]} or {len(about["schema"])}
