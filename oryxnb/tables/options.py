"""What a caller can say about a file, where the file does not say it."""

from __future__ import annotations

import codecs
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
    header_row: int | bool | None = None  # counted from 1, as in a spreadsheet; False if there is none
    totals: bool | None = None  # is the last row a totals row?
    decimal: str | None = None  # "." or ",", for columns that can be read either way
    dayfirst: bool | None = None  # for dates that can be read either way
    missing: Sequence[str] = ()  # spellings that mean "no value" in every column
    text: Sequence[str] | bool = ()  # labels of columns to keep exactly as they are written; True for all

    def __post_init__(self) -> None:
        for name in "missing", "text":
            value = getattr(self, name)
            if not isinstance(value, bool):
                items = value if isinstance(value, list | tuple | set | frozenset) else [value]
                object.__setattr__(self, name, tuple(sorted(map(str, items))))
        sep, row = self.sep, self.header_row
        checks = {
            "format": (self.format in (None, *FORMATS), f"one of {', '.join(FORMATS)}"),
            "encoding": (_is_encoding(self.encoding), "the name of a text encoding, such as 'cp1252'"),
            "sep": (sep is None or (_is_mark(sep) and sep != '"'), "one ASCII character"),
            "quote": (
                self.quote is None or self.quote is False or (_is_mark(self.quote) and self.quote != sep),
                "one ASCII character other than the separator, or False",
            ),
            "escape": (
                self.escape is None
                or self.escape is False
                or (_is_mark(self.escape) and self.escape not in (sep, self.quote or '"')),
                "one ASCII character other than the separator and the quote, or False",
            ),
            "sheet": (isinstance(self.sheet, str | int | None), "a sheet's name or position"),
            "header_row": (
                row is None or row is False or (isinstance(row, int) and row > 0),
                "a row number counted from 1, or False",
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
        for name in options.keys() & {"header_row", "totals", "dayfirst", "quote", "escape"}:
            text = options[name]
            parsed[name] = int(text[:9]) if text.isdecimal() else words.get(text.lower(), text)
        if parsed.get("sep") in ("tab", r"\t"):
            parsed["sep"] = "\t"
        return cls.of(parsed)

    @property
    def codec(self) -> str:
        """The encoding, in the form that also takes a byte-order mark."""
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


def _is_mark(mark: Any) -> bool:
    return isinstance(mark, str) and len(mark.encode()) == 1 and mark not in "\r\n\0"


def _is_encoding(name: Any) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True
