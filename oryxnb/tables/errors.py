"""Why a file can't be read as a table."""

from __future__ import annotations

from typing import Any

from oryxnb.errors import OryxError


class TableError(OryxError, ValueError):
    """A file can't be read as a table, or an option for reading it is wrong."""


class AmbiguityError(TableError):
    """A file can be read in two ways. `choices` maps a name for each to the options that choose it."""

    def __init__(self, message: str, choices: dict[str, dict[str, Any]] | None = None) -> None:
        super().__init__(message)
        self.choices = choices or {}


def quote(value: str, width: int = 60) -> str:
    """A cell or a label, for a message."""
    return repr(value if len(value) <= width else value[: width - 1] + "…")
