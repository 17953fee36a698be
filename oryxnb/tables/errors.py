"""Why a file can't be read as a table."""

from __future__ import annotations

from oryxnb.errors import OryxError
from oryxnb.tables.report import Choices, Report, options_of


class TableError(OryxError, ValueError):
    """A file can't be read as a table, or an option for reading it is wrong.

    `options` names those that may help, and `choices` maps a name for each likely reading to the options
    that choose it. `report` says how far the reading got, if it began.
    """

    def __init__(self, message: str, *options: str, choices: Choices | None = None) -> None:
        super().__init__(message)
        self.options, self.choices = options_of(options, choices), choices or {}
        self.report: Report | None = None


class LongRowError(TableError):
    """A row has more cells than the header. `remedy` is the advice that loses no row."""

    def saying(self, fact: str, remedy: str) -> LongRowError:
        self.fact, self.remedy = fact, remedy
        return self


class AmbiguityError(TableError):
    """A file can be read in several ways, and `choices` has each."""


def column_name(labels: list[str], at: int) -> str:
    return quote(labels[at]) if labels[at] else by_number(at)


def by_number(at: int) -> str:
    """What notes and `text=` call a column that has no label of its own."""
    return f"column {at + 1}"


def label_at(labels: list[str], at: int) -> str:
    """A column with no label is named by its place in the file, whichever columns are skipped."""
    return labels[at] or f"column_{at + 1}"


def some_of(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def listed(values: list[str]) -> str:
    return some_of(list(map(quote, values)))


def quote(value: str, width: int = 60) -> str:
    """A cell or a label, for a message."""
    return repr(value if len(value) <= width else value[: width - 1] + "…")
