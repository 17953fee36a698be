"""Tables side by side. They may touch, and an empty column may only space out one table."""

from __future__ import annotations

from itertools import groupby, pairwise

from oryxnb.tables.errors import AmbiguityError
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.shape import REMARK, Row, cell_at, count
from oryxnb.tables.spellings import MISSING_MARKS, family_of, is_value


def refuse_side_by_side(rows: list[Row], report: Report) -> None:
    """`rows` are the first ones, from the header on."""
    rows = [row for row in rows if count(row) > 1 and not REMARK.match(row[0])]
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell})
    runs = [[at for _, at in run] for _, run in groupby(enumerate(used), lambda pair: pair[1] - pair[0])]
    blocks = [block for run in runs if len(run) > 1 for block in _parts(run, rows)]
    if len(blocks) < 2 or report.used.last_column or report.used.first_column == 1:
        return
    first, second = ({"first_column": block.start + 1, "last_column": block.stop} for block in blocks[:2])
    if len(runs[0]) == 1 and all(cell_at(row, used[0]) for row in rows):  # names that a spacer sets off
        first["first_column"] = used[0] + 1
    do_touch = any(left.stop == right.start for left, right in pairwise(blocks))
    if not do_touch and not any(_stands_alone(block, blocks[0], rows) for block in blocks[1:]):
        report.note(
            f"Read the columns on both sides of the empty column {blocks[0].stop + 1} as one table. "
            f"If it ends there, pass last_column={blocks[0].stop}.",
            choices={"Left table": first, "Next table": second},
        )
        return
    # Unlike this file's last column, the first cuts no wider file of the same folder.
    choices: Choices = {"Left table": first, "Next table": second, "One table": {"first_column": 1}}
    left, right = (" and ".join(f"{name}={at}" for name, at in each.items()) for each in (first, second))
    raise AmbiguityError(
        f"It seems to hold tables side by side. For the left one, pass {left}. For the next, pass {right}. "
        "If it is one table, pass only first_column=1.",
        choices=choices,
    )


def _parts(run: list[int], rows: list[Row]) -> list[slice]:
    """Columns that touch part where the first two labels come again, or where one side alone ends."""
    labels, cuts = rows[0], [run[0]]
    start = labels[run[0] : run[0] + 2]
    lengths = [_length(at, rows) for at in run]
    for place, at in enumerate(run[2:-1] if len(rows) > 2 else (), 2):
        is_repeat = len({*start} - {""}) == 2 and labels[at : at + 2] == start
        left, right = {*lengths[:place]}, {*lengths[place:]}
        short, long = sorted(lengths[place - 1 : place + 1])
        # If the next row has no values, it is the header of a narrower table below.
        ends_apart = len(left) == len(right) == 1 and 2 < short < long - 1 and any(map(is_value, rows[short]))
        if is_repeat or (ends_apart and _has_names(slice(at, run[-1] + 1), rows)):
            cuts.append(at)
    return [slice(*ends) for ends in pairwise([*cuts, run[-1] + 1])]


def _length(column: int, rows: list[Row]) -> int:
    """How far down it is full, if it is empty from there on; else 0."""
    filled = [bool(cell_at(row, column)) for row in rows]
    return sum(filled) * all(filled[: sum(filled)])


def _stands_alone(block: slice, left: slice, rows: list[Row]) -> bool:
    """Has it the same labels, a length of its own, or its own names or dates before its numbers?"""
    own, others = ([at for at, row in enumerate(rows) if any(row[side])] for side in (block, left))
    if len(own) < 2 or len(others) < 2:  # cells beside the first row are labels, unless it has values
        return own == [0] and len(others) > 2 and any(map(is_value, rows[0]))
    if rows[0][block] == rows[0][left] and all(rows[0][block]):
        return True
    if _has_names(block, rows):
        return True
    if not _has_values(left, rows) and _has_values(block, rows):  # names, and then their numbers
        return False
    # Where a side has gaps beside the other's rows, it may end in one.
    has_gaps = own[-1] < others[-1] and sum(own[1] < at < own[-1] for at in {*others} - {*own}) > 1
    return abs(own[-1] - others[-1]) > 1 and not has_gaps  # a total makes one side a row longer


def _has_values(block: slice, rows: list[Row]) -> bool:
    return any(is_value(cell) for row in rows[1:] for cell in row[block])


def _has_names(block: slice, rows: list[Row]) -> bool:
    own = [row for row in rows if any(row[block])]
    later = own[len(own) // 2 :][:12]

    def share(column: int, *families: str) -> float:
        cells = [cell for row in later if (cell := cell_at(row, column)) and cell not in MISSING_MARKS]
        return sum(family_of(cell) in families for cell in cells) / len(later)

    has_numbers = any(share(at, "number") > 0.5 for at in range(block.start + 1, block.stop)[:12])
    names = {cell_at(row, block.start) for row in later}  # one value all the way down tells no rows apart
    return has_numbers and len(names) > (len(later) > 2) and share(block.start, "text", "date") == 1
