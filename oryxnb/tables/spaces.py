"""Spaces between columns. Several in a row may line the columns up, and one may lie inside a value."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from oryxnb.tables.dialect import Dialect
from oryxnb.tables.spellings import family_of

_GROUPED = re.compile(r"\D*\d{1,3}(\s\d{3})*([.,]\d+)?\D*|(\+|\(|0\d)[\d ()-]+")


def is_one_value(line: str) -> bool:
    """As `1 234,5`, `3 May 2024` or a phone number is, and `1947 3.9` is not."""
    family = family_of(line)
    return family == "date" or (family == "number" and bool(_GROUPED.fullmatch(line)))


def squeezed(data: bytes, dialect: Dialect) -> Iterator[bytes]:
    """The text in parts, with one space between cells and none around a line. Values in quotes stay."""
    mark, escape = re.escape(dialect.mark), re.escape(str(dialect.escape or ""))
    inside = f"[^{mark}{escape}]++|{mark}{mark}" + f"|{escape}." * bool(escape)
    start = r"(?:(?<![^ \t\r\n])|(?<=\A\xef\xbb\xbf))"
    pattern = (
        rf"(?s){start}(?:(?P<quoted>{mark}(?:{inside})*+{mark})(?![^ \t\r\n])|[ \t]++)"
        r"|[ \t]++(?![^\r\n])|(?P<gap>[ \t]{2,}|\t)"
    )
    at = 0
    for found in re.finditer(pattern.encode(), data):
        if not found["quoted"]:
            yield data[at : found.start()] + b" " * bool(found["gap"])
            at = found.end()
    yield data[at:]


def without_spare_spaces(path: Path, dialect: Dialect, target: Path) -> Path:
    with (
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        target.open("wb") as copy,
    ):
        copy.writelines(squeezed(cast(bytes, data), dialect))
    return target
