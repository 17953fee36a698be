"""Lengths of time and sizes, as people write them."""

from __future__ import annotations

import datetime
import re
from typing import Any


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.5:
        return f"{seconds:.{int(seconds < 9.95)}f} s"
    if seconds > 2 * 86400:
        return f"{seconds / 86400:.0f} days"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def to_seconds(span: Any) -> float:
    if isinstance(span, datetime.timedelta):
        return span.total_seconds()
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
    text = str(span).strip().lower()
    if text == "forever":
        return float("inf")
    try:
        seconds = float(text[:-1]) * units[text[-1]] if text[-1:] in units else float(text)
    except ValueError:
        seconds = -1
    if not seconds >= 0:
        raise ValueError(
            f"{span!r} is not a length of time. Give seconds, a timedelta, or "
            "text such as '12h', '30d' or 'forever'."
        )
    return seconds


def spell_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def to_bytes(size: Any) -> float:
    if not (found := re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?)\s*([kmgt]?)b?", str(size).strip().lower())):
        raise ValueError(f"{size!r} is not a size. Give bytes, or text such as '500MB'.")
    return float(float(found[1]) * 1000 ** " kmgt".index(found[2] or " "))


def rounded(value: float, digits: int) -> str:
    """To so many digits, but with all of those before the point that a float can hold."""
    whole = len(f"{abs(value):.0f}") if abs(value) < 1e16 else 0
    return f"{value:.{max(digits, whole)}g}"
