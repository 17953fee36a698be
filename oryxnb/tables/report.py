"""What a reading decided, and what it was unsure of."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oryxnb.tables.options import ReadOptions

Choices = dict[str, dict[str, Any]]  # a name for each other reading, and the options that choose it


@dataclass(frozen=True)
class Doubt:
    """A note about a decision that some options would overrule."""

    note: str
    options: tuple[str, ...]
    choices: Choices = field(default_factory=dict)


@dataclass
class Report:
    """Filled in as a file is read."""

    used: ReadOptions  # the options that were given, and those worked out so far
    notes: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    warnings: int = 0  # how many of the first notes are about totals that were kept
    # What last_row=, first_column= and last_column= left out. Whoever saw just this file needs no note.
    cut_off: dict[str, str] = field(default_factory=dict)
    sheets: list[str] = field(default_factory=list)
    # Rows with more cells than the header, by their numbers in the file. With None, one is an error.
    long_rows: dict[int, str] | None = None
    # Wherever those are no error, nor are lines of JSON that can't be read: the cause and the text of each.
    bad_lines: dict[int, tuple[str, str]] = field(default_factory=dict)
    marks_bad_bytes = False  # the file has rows that are not text, which are among `bad_lines`

    def use(self, **options: Any) -> None:
        self.used = replace(self.used, **options)

    def note(self, note: str, *options: str, choices: Choices | None = None) -> None:
        if note not in self.notes:  # a file may be read twice
            self.notes.append(note)
            if about := options_of(options, choices):
                self.doubts.append(Doubt(note, about, choices or {}))

    def warn(self, note: str, choices: Choices | None = None) -> None:
        """Of totals that may be among the rows. Such notes come first, led by what is at stake."""
        if not any(each.endswith(note) for each in self.notes):
            self.note(note if self.warnings else f"Sums may count some rows twice. {note}", choices=choices)
            self.notes.insert(self.warnings, self.notes.pop())
            self.warnings += 1


def options_of(options: tuple[str, ...], choices: Choices | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*options, *(name for choice in (choices or {}).values() for name in choice)]))
