"""Tables side by side. An empty column may part two of them, or only space out one."""

from __future__ import annotations

from itertools import groupby

from oryxnb.tables.errors import AmbiguityError
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.shape import REMARK, Row, cell_at, count
from oryxnb.tables.spellings import MISSING_MARKS, family_of


def refuse_side_by_side(rows: list[Row], report: Report) -> None:
    """`rows` are the first ones, from the header on."""
    rows = [row for row in rows if count(row) > 1 and not REMARK.match(row[0])]
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell})
    runs = [[at for _, at in run] for _, run in groupby(enumerate(used), lambda pair: pair[1] - pair[0])]
    blocks = [slice(run[0], run[-1] + 1) for run in runs if len(run) > 1]
    if len(blocks) < 2 or report.used.last_column:
        return
    first, second = ({"first_column": block.start + 1, "last_column": block.stop} for block in blocks[:2])
    width = max(map(len, rows))
    if not any(_stands_alone(block, blocks[0], rows) for block in blocks[1:]):
        report.note(
            f"Read the columns on both sides of the empty column {blocks[0].stop + 1} as one table. "
            f"If it ends there, pass last_column={blocks[0].stop}.",
            choices={"Left table": first, "Next table": second},
        )
        return
    choices: Choices = {"Left table": first, "Next table": second, "One table": {"last_column": width}}
    left, right = (" and ".join(f"{name}={at}" for name, at in each.items()) for each in (first, second))
    raise AmbiguityError(
        f"It seems to hold tables side by side. For the left one, pass {left}. For the next, pass {right}. "
        f"If it is one table, pass last_column={width}.",
        choices=choices,
    )


def _stands_alone(block: slice, left: slice, rows: list[Row]) -> bool:
    """Has it the same labels, a length of its own, or its own names or dates before its numbers?"""
    own, others = ([at for at, row in enumerate(rows) if any(row[side])] for side in (block, left))
    if len(own) < 2 or len(others) < 2:
        return False
    if rows[0][block] == rows[0][left] and all(rows[0][block]):
        return True
    later = [rows[at] for at in own[len(own) // 2 :][:12]]

    def share(column: int, *families: str) -> float:
        cells = [cell for row in later if (cell := cell_at(row, column)) and cell not in MISSING_MARKS]
        return sum(family_of(cell) in families for cell in cells) / len(later)

    has_numbers = any(share(at, "number") > 0.5 for at in range(block.start + 1, block.stop)[:12])
    # A total under one side makes it a row longer.
    return abs(own[-1] - others[-1]) > 1 or (has_numbers and share(block.start, "text", "date") == 1)
