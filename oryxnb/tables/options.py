"""What a caller can say about a file, where the file does not say it."""

from __future__ import annotations

import codecs
import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from oryxnb.errors import suggest
from oryxnb.tables.errors import TableError

FORMATS = ("csv", "tsv", "excel", "json", "jsonl", "parquet")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: str | None = None  # by default, from the file's name and first bytes
    encoding: str = "utf-8"
    sep: str | None = None
    quote: str | bool | None = None  # the mark around values; False if every mark is part of a value
    escape: str | bool | None = None  # the mark before a quote inside a value; False if it is only doubled
    sheet: str | int | None = None  # a name, or a position from 0; by default the first with a table
    # Rows are counted from 1, as in a spreadsheet.
    header_row: int | bool | Sequence[int] | None = None  # several are joined; False if there is none
    last_row: int | None = None  # where the table ends
    first_column: int | None = None  # counted from 1 too
    last_column: int | None = None
    row_names: bool | None = None  # does a header that is too short lack its first label?
    totals: bool | None = None  # True skips every row that may be a total, and False none
    comments: bool | None = None  # is a row with only a label such as `# of orders` a comment?
    decimal: str | None = None  # "." or ","
    dayfirst: bool | None = None
    latest_year: int | None = None  # that a two-digit year can mean
    epoch: str | bool | None = (
        None  # day 0 for numbers in a column named as a date; False if they are numbers
    )
    missing: Sequence[str] = ()  # spellings that mean "no value" in every column
    text: Sequence[str] | bool = ()  # labels of columns to keep exactly as they are written; True for all

    def __post_init__(self) -> None:
        for name in "missing", "text":
            value = getattr(self, name)
            if not isinstance(value, bool):
                items = value if isinstance(value, list | tuple | set | frozenset) else [value]
                object.__setattr__(self, name, tuple(sorted(map(str, items))))
        if isinstance(self.header_row, list):
            object.__setattr__(self, "header_row", tuple(self.header_row))
        sep, row, year = self.sep, self.header_row, self.latest_year
        first, last = self.first_column, self.last_column
        rows = row if isinstance(row, tuple) and row else (row,)
        checks = {
            "format": (self.format in (None, *FORMATS), f"one of {', '.join(FORMATS)}"),
            "encoding": (_is_encoding(self.encoding), "the name of a text encoding, such as 'cp1252'"),
            "sep": (
                sep is None or (isinstance(sep, str) and bool(re.fullmatch(r'[^"\r\n\0]+', sep))),
                "the text between cells, with no quotation mark or line end",
            ),
            "quote": (
                self.quote is None
                or self.quote is False
                or (_is_mark(self.quote) and str(self.quote) not in str(sep or "")),
                "one ASCII character other than the separator, or False",
            ),
            "escape": (
                self.escape is None
                or self.escape is False
                or (
                    _is_mark(self.escape) and str(self.escape) not in str(sep or "") + str(self.quote or '"')
                ),
                "one ASCII character other than the separator and the quote, or False",
            ),
            "sheet": (isinstance(self.sheet, str | int | None), "a sheet's name or position"),
            "header_row": (
                row is None
                or row is False
                or (all(map(_is_row, rows)) and list(rows) == sorted(set(self.header_rows))),
                "a row number counted from 1, a list of them in order, or False",
            ),
            "last_row": (
                self.last_row is None
                or (
                    _is_row(self.last_row)
                    and all(not _is_row(at) or at <= self.last_row for at in self.header_rows)
                ),
                "a row number counted from 1, and not above the header",
            ),
            "first_column": (first is None or _is_row(first), "a column number counted from 1"),
            "last_column": (
                last is None or (_is_row(last) and not (first and _is_row(first) and last < first)),
                "a column number counted from 1, and not before first_column",
            ),
            "comments": (
                isinstance(self.comments, bool | None),
                "True to skip the rows that have only a label such as '# checked', or False to keep them",
            ),
            "row_names": (isinstance(self.row_names, bool | None), "True or False"),
            "latest_year": (
                year is None or (isinstance(year, int) and 1099 < year < 9999),
                "a year, such as 2030",
            ),
            "epoch": (
                self.epoch is None or self.epoch is False or _is_day(self.epoch),
                "a day, such as '1899-12-30', or False",
            ),
            "totals": (isinstance(self.totals, bool | None), "True or False"),
            "decimal": (self.decimal in (None, ".", ","), "'.' or ','"),
            "dayfirst": (isinstance(self.dayfirst, bool | None), "True or False"),
            "missing": (not isinstance(self.missing, bool), "a list of spellings"),
        }
        for name, (passed, allowed) in checks.items():
            if not passed:
                raise TableError(f"{name}= must be {allowed}, not {getattr(self, name)!r}.", name)

    @classmethod
    def of(cls, options: dict[str, Any]) -> ReadOptions:
        """From a user's keyword arguments."""
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise TableError(f"There is no option {name!r} for reading a table.{suggest(name, known)}")
        return cls(**options)

    @classmethod
    def from_text(cls, options: dict[str, Any]) -> ReadOptions:
        """From a command line or a URL, where every value is text or a list of it."""
        words = {"true": True, "false": False}
        parsed = dict(options)
        for name in options.keys() & {
            "header_row",
            "last_row",
            "first_column",
            "last_column",
            "row_names",
            "comments",
            "latest_year",
            "epoch",
            "totals",
            "dayfirst",
            "quote",
            "escape",
        }:
            text = options[name]
            parsed[name] = int(text[:9]) if text.isdecimal() else words.get(text.lower(), text)
        if rows := re.fullmatch(r"\[?(\d{1,9}(?:, ?\d{1,9})+)\]?", options.get("header_row", "")):
            parsed["header_row"] = list(map(int, rows[1].split(",")))
        if parsed.get("sep") in ("tab", r"\t"):
            parsed["sep"] = "\t"
        return cls.of(parsed)

    @property
    def header_rows(self) -> tuple[int, ...]:
        row = self.header_row
        return (
            tuple(row) if isinstance(row, Sequence) else (int(row),) if isinstance(row, int) and row else ()
        )

    def has_column(self, position: int) -> bool:
        """`position` counts from 0."""
        return (self.first_column or 1) <= position + 1 <= (self.last_column or position + 1)

    @property
    def codec(self) -> str:
        """The encoding, in the form that also takes a byte-order mark."""
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


def _is_row(number: Any) -> bool:
    return isinstance(number, int) and number > 0


def _is_day(text: Any) -> bool:
    try:
        return dt.date.fromisoformat(text).year < 9000
    except (TypeError, ValueError):
        return False


def _is_mark(mark: Any) -> bool:
    return isinstance(mark, str) and len(mark.encode()) == 1 and mark not in "\r\n\0"


def _is_encoding(name: Any) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True
