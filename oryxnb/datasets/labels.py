"""Any name of a column, or any value, as text that can be shown and saved."""

from __future__ import annotations

from typing import Any


def label_of(name: Any) -> str:
    if isinstance(name, tuple):
        return " / ".join(label_of(part) for part in name if str(part))
    return printable(name)


def printable(value: Any) -> str:
    return str(value).encode(errors="backslashreplace").decode()  # for lone surrogates
