"""Any name of a column, or any value, as text that can be shown and saved."""

from __future__ import annotations

from typing import Any

from oryxnb.basics import encodable


def label_of(name: Any) -> str:
    if isinstance(name, tuple):
        return " / ".join(label_of(part) for part in name if str(part))
    return printable(name)


def printable(value: Any) -> str:
    return encodable(value, "backslashreplace")  # so that names which differ only in a surrogate stay apart


def some_of(names: list[str], most: int = 3) -> str:
    """Such as `a, b and c`, or `a, b, c and 9 more`."""
    *first, last = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(first)} and {last}" if first else last
