"""How statuses, counts and times are spelled, in every view of a graph."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Mapping, Sequence

from oryxnb.units import duration as duration
from oryxnb.units import rounded

# In the order of a legend.
COLOURS = {
    "complete": "#23a063",
    "running": "#2f7fe8",
    "unfinished": "#8790a0",  # what a saved picture says for running
    "failed": "#e5484d",
    "stale": "#dd8a0b",
    "waiting": "#9275de",
    "pending": "#8790a0",
}
MARKS = {"complete": "✓", "running": "▶", "failed": "✕", "stale": "!", "waiting": "…", "pending": "○"}
MARKS["unfinished"] = "◔"
URGENCY = {"running": 0, "unfinished": 0, "failed": 1, "stale": 2, "pending": 3, "waiting": 4, "complete": 5}

# Characters that XML forbids, or that would break a line, shown as their pictures.
_VISIBLE = {code: chr(0x2400 + code) for code in range(32)} | dict.fromkeys(
    [*range(127, 160), *range(0xD800, 0xE000), 0x2028, 0x2029, 0xFFFE, 0xFFFF], "\ufffd"
)


def one_line(text: str, most: int | None = None) -> str:
    if most is not None and len(text) > most:
        text = text[: most - 1] + "…"
    return text.translate(_VISIBLE)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(counts: Mapping[str, int]) -> str:
    """Such as `497 complete, 3 failed`."""
    return ", ".join(f"{counts[status]:,} {status}" for status in COLOURS if counts.get(status))


def figures(seconds: float | None, rows: int | None) -> str:
    """Such as `1.2 s · 336,776 rows`."""
    parts = [seconds is not None and duration(seconds), rows is not None and counted(rows, "row")]
    return " · ".join(part for part in parts if part)


def assignments(params: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())


def listing(items: Sequence[object], most: int = 6) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def cell(value: object, digits: int = 6) -> str:
    """A value in a table."""
    if isinstance(value, float):
        return rounded(value, digits if abs(value) < 1e4 else max(digits, 12))
    return one_line(str(value), 60)


def digits_for(values: Iterable[object]) -> int:
    """As many as it takes to tell a column's different numbers apart."""
    numbers = {value for value in values if isinstance(value, float) and value == value}
    return next(n for n in range(6, 18) if len({cell(value, n) for value in numbers}) == len(numbers))


def plain(log: str) -> str:
    """As a terminal would leave it: with no colour codes, and only the last state of a progress bar."""
    log = re.sub(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\([A-Z])", "", log)
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in log.split("\n"))


def data_url(data: bytes, mime: str = "image/png") -> str:
    return f"data:{mime};base64,{base64.b64encode(data).decode()}"
