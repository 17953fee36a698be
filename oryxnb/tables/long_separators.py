"""Arrow cuts at one byte. So a separator such as `::` or `¦` is replaced first, in a copy of the file."""

from __future__ import annotations

import mmap
import re
from pathlib import Path

from oryxnb.tables.errors import TableError
from oryxnb.tables.options import ReadOptions

_STAND_INS = "\x1f\x1e\x02\x03\x04\x05\x06"


def with_short_separator(path: Path, options: ReadOptions, target: Path) -> str:
    """Writes the copy, and gives its separator. Values in quotes stay as they are."""
    sep, mark, escape = (
        re.escape(str(each or "")) for each in (options.sep, options.quote or '"', options.escape)
    )
    inside = f"[^{mark}{escape}]++|{mark}{mark}" + f"|{escape}." * bool(escape)
    start = f"(?:(?<={sep})|(?<![^\r\n])|(?<=^\ufeff))"
    quoted = rf"|{start} *{mark}(?:{inside})*+{mark} *?(?={sep}|[\r\n]|\Z)" * (options.quote is not False)
    pattern = re.compile(f"(?s)({sep}){quoted}".encode())
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        short = next((each for each in _STAND_INS if data.find(each.encode()) < 0), None)
        if short is None:
            raise TableError("It holds control characters, so it is no text that can be cut at sep=.", "sep")
        with target.open("wb") as copy:
            at = 0
            for found in pattern.finditer(data):
                if found[1]:
                    copy.write(data[at : found.start()] + short.encode())
                    at = found.end()
            copy.write(data[at:])
    return short
