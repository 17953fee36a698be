"""The last look at a reading's labels: each column has its own, and something sets them apart from data."""

from __future__ import annotations

import re
from collections import Counter

from oryxnb.tables.errors import some_of
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.shape import Row
from oryxnb.tables.spaces import is_one_value
from oryxnb.tables.spellings import MISSING_MARKS, family_of, is_value

_WORD = re.compile(r'"[^"]*"|\S+')
_MARK = re.compile(r"[^\w\s()\[\]./'\"%-]+")  # that may be a separator
_WRAPPED = re.compile(r"([!#$%'*+@^`|~])(?!\1.).*\1", re.S)


def check_labels(
    labels: dict[int, str],
    words: list[Row],
    above_data: dict[int, Row],
    shared: frozenset[int],
    report: Report,
) -> None:
    """`labels` are by position. `words` are the first rows, if the table holds no values.

    `above_data` has the rows between the header and the first values, by their numbers in the file.
    The columns in `shared` repeat a label because it is merged over them.
    """
    row, times = report.used.header_rows[-1], Counter(labels[at] for at in labels.keys() - shared)
    pairs = list(labels.items())[1:]  # the first may hold row names
    if lacking := [at for at, label in pairs if not label or times[label] > 1 or at in shared]:
        fuller = [number for number, cells in above_data.items() if all(cells[at].strip() for at in lacking)]
        if words and not (len(words) > 1 and any(_stand_out(words[0], words[1:]))):
            fuller = []
        if not fuller and not (lacking := [at for at in lacking if at not in shared]):
            return
        # Columns of names at the left often have no labels, and no table ends before them.
        # Another table would repeat the first label, or have none over its names.
        starts = [at for at in lacking if labels[at] in ("", labels[min(labels)])]
        may_end = any(label for at, label in labels.items() if at < max(starts, default=0))
        report.note(
            f"A label is missing or repeated for column{'s' * (len(lacking) > 1)} "
            f"{some_of([str(at + 1) for at in lacking])}."
            + (f" If row {fuller[0]} holds the labels, pass header_row={fuller[0]}." if fuller else "")
            + " If another table starts there, pass last_column=." * may_end,
            *["last_column"] * may_end,
            choices=_as_header(fuller[0]) if fuller else None,
        )
        if fuller:
            return
    if words and (_recur([*labels.values()], words) or not any(_stand_out([*labels.values()], words))):
        report.note(
            f"Read row {row} as labels, though its words look like those below. "
            "If it is data, pass header_row=False.",
            choices={"No header": {"header_row": False}},
        )
    elif len(words) > 2 and above_data and all(_stand_out(words[0], words[1:])):
        below = min(above_data)
        report.note(
            f"Read row {row} as labels, though the next row looks like labels too. "
            f"If that is the header, pass header_row={below}.",
            choices=_as_header(below),
        )


def _as_header(row: int) -> Choices:
    return {f"Row {row} is the header": {"header_row": row}}


def check_lone_column(lines: list[str], report: Report) -> None:
    """One column is several if its label and its cells all fall into as many parts."""

    def is_even(parts: list[list[str]]) -> bool:
        return len(parts[0]) > 1 and sum(len(each) == len(parts[0]) for each in parts) > 0.9 * len(parts)

    runs = _MARK.findall(lines[0])
    for mark in dict.fromkeys([*runs, *"".join(runs)]):
        if (mark.isascii() or mark in "¦§") and is_even([line.split(mark) for line in lines]):
            said = f"Read it as one column, though its lines have {mark!r}. If that separates columns, "
            if mark in ",;|":  # these were tried
                report.note(f"{said}save the file without quotes around whole lines.")
            else:
                report.note(f"{said}pass sep={mark!r}.", choices={f"Cut at {mark}": {"sep": mark}})
            return
    later = lines[len(lines) // 2 :]  # the first may be a description
    words = [_WORD.findall(line) for line in lines]
    last = words[len(lines) // 2 :]
    has_values = is_even(last) and any(all(map(is_value, part)) for part in zip(*last, strict=False))
    has_values |= sum(sum(map(is_value, each)) > 1 for each in words) * 2 > len(words)
    is_table = len(lines) > 1 and is_even(words)
    if not is_table and sum("  " in line.strip() for line in later) * 2 > len(later):
        report.note(
            "Read it as one column. If spaces line up several, "
            "read the file with pandas.read_fwf and import the frame."
        )
    elif is_table or (has_values and not all(is_one_value(line.strip()) for line in later)):
        report.note(
            "Read it as one column. If spaces separate columns, pass sep=' '.",
            choices={"Spaces": {"sep": " "}},
        )


def check_quotes(cells: list[str], separator: str, report: Report) -> None:
    """A mark around nearly all the words, as in `|Apple|`, is likely the file's quote."""
    words = [cell for cell in map(str.strip, cells) if cell and cell not in MISSING_MARKS]
    words = [cell for cell in words if family_of(cell) == "text"]
    marks = Counter(found[1] for found in map(_WRAPPED.fullmatch, words) if found)
    for mark, times in marks.most_common(1):
        if times > max(2, 0.8 * len(words)) and mark not in f"{separator}{report.used.quote}":
            report.note(
                f"Kept the {mark!r} around its words. If that is a quotation mark, pass quote={mark!r}.",
                choices={f"{mark} is the quote": {"quote": mark}},
            )


def _recur(row: Row, below: list[Row]) -> bool:
    """Are most of its cells also values somewhere below?"""
    values = {cell.strip() for cells in below for cell in cells}
    return sum(cell.strip() in values for cell in row if cell) * 2 > len(row)


def _stand_out(row: Row, below: list[Row]) -> list[bool]:
    """Is each cell written unlike all those under it, or new in a column that repeats a few words?"""
    found = []
    for cell, column in zip(map(str.strip, row), zip(*below, strict=True), strict=True):
        others = list(filter(None, map(str.strip, column)))
        is_new = cell not in others and len(set(others)) * 2 <= len(others)
        found.append(bool(cell and others) and (is_new or _form(cell) not in map(_form, others)))
    return found


def _form(cell: str) -> tuple[bool, ...]:
    return (
        cell.islower(),
        cell.isupper(),
        any(map(str.isdigit, cell)),
        "_" in cell,
        "." in cell,
        len(cell) < 4,
    )
