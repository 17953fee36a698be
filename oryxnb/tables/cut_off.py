"""Whether a file with no line end after its last row stops in the middle of that row."""

from __future__ import annotations

import re

_ENOUGH = 3  # cells above, to say what is usual


def is_cut_off(cell: str, above: list[str]) -> bool:
    """Is the last column's last cell unlike all those above it, and like the start of one?"""
    if len(above) < _ENOUGH or cell in above:
        return False
    form, forms = _form(cell), set(map(_form, above))
    if form in forms:
        return cell.isdecimal() and len(cell) < min(len(other) for other in above if other)
    return any(other.startswith(form) for other in forms)


def _form(cell: str) -> str:
    """Digits are all alike, and so are the whole parts of numbers."""
    return re.sub(r"\d", "9", re.sub(r"^-?(\D?)\d+", r"\g<1>9", cell))
