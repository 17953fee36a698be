"""How statuses, counts and times are spelled, in every view of a graph."""

from __future__ import annotations

from collections.abc import Mapping

# In the order of a legend.
COLOURS = {
    "complete": "#23a063",
    "running": "#2f7fe8",
    "failed": "#e5484d",
    "stale": "#dd8a0b",
    "waiting": "#9275de",
    "pending": "#8790a0",
}
MARKS = {"complete": "✓", "running": "▶", "failed": "✕", "stale": "!", "waiting": "…", "pending": "○"}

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


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.5:
        return f"{seconds:.{int(seconds < 9.95)}f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def figures(seconds: float | None, rows: int | None) -> str:
    """Such as `1.2 s · 336,776 rows`."""
    parts = [seconds is not None and duration(seconds), rows is not None and counted(rows, "row")]
    return " · ".join(part for part in parts if part)
