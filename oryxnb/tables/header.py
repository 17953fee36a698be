"""Finds the header among a file's first rows: it is the fullest row above the data that can't be data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from oryxnb.tables.errors import TableError, listed, quote, some_of
from oryxnb.tables.numbers import UNIT_PATTERN
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.report import Report
from oryxnb.tables.shape import REMARK, Row, Shape, are_years, cell_at, count
from oryxnb.tables.sides import refuse_side_by_side
from oryxnb.tables.spellings import MISSING_MARKS, family_of, is_value
from oryxnb.tables.stacked import two_tables

Item = TypeVar("Item")
Corners = tuple[tuple[int, int], tuple[int, int]]  # of merged cells, each as a row and a column

Reaches = dict[tuple[int, int], int]  # the last column of each merged heading, by its level and its first

HEAD_ROWS = 150  # how many rows to look at, not counting empty ones and comments
_HEAD_CELLS = 6_000  # or fewer, if they are long
_TALLEST = 8  # rows of a header, with its titles
_LONGEST_HEADING = 60  # characters
_HEADINGS = 12  # that a note lists
_UNIT = re.compile(rf"\[.{{1,15}}\]|\(\D{{1,15}}\)|({UNIT_PATTERN})(/\w{{1,3}})?|-")
_NEAR_VALUE = re.compile(r"\W*\d")  # such as <5


@dataclass(frozen=True)
class Header:
    labels: list[str]
    skip: int  # rows before the first row of data
    shape: Shape  # of the data
    is_given: bool = False  # by header_row=
    shared: frozenset[int] = frozenset()  # columns whose label is merged with that of an earlier one


def head_of(rows: Iterable[Item], cells_of: Callable[[Item], Row], options: ReadOptions) -> list[Item]:
    """Enough of the first rows to find the header in."""
    head, counted, cells, known = [], 0, 0, max(options.header_rows, default=0)
    for number, row in enumerate(rows, 1):
        head.append(row)
        if number > known and any(filled := cells_of(row)) and not filled[0].startswith("#"):
            counted, cells = counted + 1, cells + count(filled)
        if counted >= (HEAD_ROWS if cells < _HEAD_CELLS else 20) or number in (
            options.last_row,
            known + 100_000,
        ):
            break
    return head


def find_header(head: list[Row], report: Report, merged: Sequence[Corners] = ()) -> Header:
    options, given = report.used, report.used.header_rows
    rows = [
        [cell.replace("\ufeff", "").strip() if options.has_column(at) else "" for at, cell in enumerate(row)]
        for row in head
    ]
    if not any(map(any, rows)):
        if any(map(any, head)) and (options.first_column or options.last_column):
            raise TableError("Those columns are empty. Check first_column= and last_column=.", "first_column")
        raise TableError("It is empty.")
    for number in given:
        if number > len(rows) or not any(any(rows[at - 1]) for at in given if at <= len(rows)):
            raise TableError(
                f"Row {number} is empty, so it can't be the header. Check header_row=.", "header_row"
            )
    filled = _filled(rows, max(given, default=0))
    table = _first_table(rows, filled)
    shape = Shape.of([rows[at] for at in table])
    if report.used.header_row is False:
        refuse_side_by_side(rows, report)
        return Header([""] * max(map(len, rows)), 0, shape)
    if given:
        places = [number - 1 for number in given if any(rows[number - 1])]
        first = places[0]
    else:
        first, places = _locate(rows, [at for at in filled if at <= table[-1]], shape)
        while places and (tops := _merged_from_above(rows, first, shape, merged)):
            places = [at for at in range(min(tops), first) if any(rows[at])] + places
            first = places[0]
    refuse_side_by_side(rows[first:], report)
    beside = (cell for at in places for place, cell in enumerate(head[at]) if not options.has_column(place))
    if cut := list(filter(None, map(str.strip, beside))):
        report.cut_off["columns"] = listed(cut)
    if not given:
        _explain(rows, first, places, shape, report)
    if above := [" ".join(filter(None, row)) for row in rows[:first] if any(row) and row[0][:4] != "sep="]:
        where = f"the header in row {first + 1}" if places else f"row {first + 1}"
        upper = max(at for at in range(first) if any(rows[at]))
        fix, choices = "If that is wrong, pass header_row=.", {}
        if places and not given and _heads_groups(rows[upper], shape):
            top = upper
            while top and upper - top < _TALLEST and count(rows[top - 1][1:]) > 1:
                top -= 1
            both = [at + 1 for at in (*range(top, upper + 1), *places)]
            fix = f"If the header starts in row {top + 1}, pass header_row={both}."
            choices = {f"The header starts in row {top + 1}": {"header_row": both}}
        report.note(f"Skipped {listed(above)} above {where}. {fix}", "header_row", choices=choices)
    if not places:
        return Header([""] * max(map(len, rows[first:])), first, shape)
    _note_between(rows, places, report)
    if _names_index(rows, places, shape):
        width = count(rows[places[-1]])
        if levels := [cell for at in places[:-1] for cell in rows[at][:width] if cell]:
            report.note(f"Left out {listed(levels)}, as the names of the header's rows.")
        for at in places[:-1]:
            rows[at][:width] = [""] * width
    shared = _share_merged(rows, places, shape, merged, report)
    columns = _spread([rows[at] for at in places], shape, _reaches(places, merged))
    labels, skip = _joined(columns), places[-1] + 1
    _note_spreading(columns, rows, places, merged, report)
    if skip + 1 < len(rows) and _is_units(rows[skip], shape):
        pairs = zip(labels, rows[skip], strict=False)
        units = some_of([f"{label} in {unit}" for label, unit in pairs if unit.strip("-")], _HEADINGS)
        both = [at + 1 for at in (*places, skip)]
        report.note(
            f"Skipped the units in row {skip + 1}: {units}. "
            f"To have them in the labels, pass header_row={both}.",
            choices={"Units in the labels": {"header_row": both}},
        )
        skip += 1
    return Header(labels, skip, shape, bool(given), shared)


def _note_between(rows: list[Row], places: list[int], report: Report) -> None:
    if between := [at for at in range(places[0], places[-1]) if at not in places and any(rows[at])]:
        named = [f"{quote(' '.join(filter(None, rows[at])), 40)} in row {at + 1}" for at in between]
        report.note(
            f"Skipped {some_of(named)} between the header's rows. "
            "To keep such rows, add them to header_row= or end the header above them.",
            "header_row",
        )


def _filled(rows: list[Row], start: int) -> list[int]:
    """A header can start with # too, as in `#,name`, but then it is as wide as the table."""
    filled = [at for at in range(start, len(rows)) if any(rows[at])]
    width = max((len(rows[at]) for at in filled if not REMARK.match(rows[at][0])), default=0)

    def is_remark(row: Row) -> bool:
        return bool(REMARK.match(row[0])) and (count(row) != width or (width == 1 and row[0] != "#"))

    return [at for at in filled if not is_remark(rows[at])] or filled


def _first_table(rows: list[Row], filled: list[int]) -> list[int]:
    """The first run of rows between empty ones that is more than a title or some names with their values."""
    kept = set(filled)

    def is_table(block: list[int]) -> bool:
        pairs = [rows[at] for at in block if count(rows[at]) == 2]
        is_listing = len(pairs) > 3 and all(any(map(is_value, row)) for row in pairs[1:])
        return is_listing or sum(count(rows[at]) > 2 for at in block) > 2

    runs = groupby(range(len(rows)), lambda at: any(rows[at]))
    tables = filter(is_table, ([at for at in run if at in kept] for _, run in runs))
    first, second = next(tables, filled), next(tables, None)
    if second and len(first) <= _TALLEST:  # it may be a header that a gap sets off from its data
        shape = Shape.of([rows[at] for at in second])
        if shape.is_data(rows[second[0]]) and not any(shape.is_data(rows[at]) for at in first):
            return second
    return first


def _locate(rows: list[Row], filled: list[int], shape: Shape) -> tuple[int, list[int]]:
    """Where the table starts, and the rows of its header."""
    if len(filled) == 1:
        return filled[0], filled
    data = next((at for at in filled if count(rows[at]) >= shape.cells and shape.is_data(rows[at])), None)
    # Among words alone nothing tells a header from data, so the first row that is full enough must do.
    enough = len(shape.used) if shape.typed else len(shape.used) // 2 + 1
    gaps = [at for at, row in enumerate(rows) if not any(row)]

    def merit(at: int) -> tuple[int, bool, bool, int]:
        row = rows[at]
        if not shape.typed:
            is_detail = at + 1 in gaps and count(row) < shape.cells
            is_as_wide = len(row) == shape.width < 3
            return (
                enough if is_as_wide and not is_detail else min(enough, shape.covered(row)) - is_detail,
                True,
                True,
                0,
            )
        return (
            shape.covered(row) + len(shape.words(row)),
            any(cell_at(row, column) for column in shape.typed),  # a title names no column of values
            len(row) == shape.width,
            sum(gap < at for gap in gaps),
        )

    above = [at for at in filled if data is None or at < data]
    candidates = [
        at
        for at in above
        if not shape.is_data(rows[at])
        and (
            count(rows[at]) > 1
            or len(shape.used) < 3
            or not rows[at][shape.used[0] :][:1]
            or not rows[at][shape.used[0]]
        )
    ]
    # Under a full row of labels, `<5` in each column is data.
    full = next((at for at in candidates if all(cell_at(rows[at], each) for each in shape.typed)), len(rows))
    candidates = [at for at in candidates if at <= full or not _are_bounds(shape.words(rows[at]))]
    if not candidates:
        # A lone number over full rows is a title too, such as their count.
        is_even = shape.width > 1 and all(len(rows[at]) == shape.width for at in filled[1:])
        starts = filled[1:] if is_even and len(filled) > 3 and len(rows[filled[0]]) == 1 else filled
        first = next((at for at in starts if count(rows[at]) > 1 or shape.is_data(rows[at])), filled[0])
        return first, [first] if shape.words(rows[first]) or not shape.is_data(rows[first]) else []
    places = [max(candidates, key=merit)]
    while places[0] - 1 in above and _completes(rows[places[0] - 1], [rows[at] for at in places], shape):
        places.insert(0, places[0] - 1)
    while shape.typed and (at := places[-1] + 1) in above[: None if data else -1]:
        if not _continues(rows[at], [rows[at] for at in places], rows[at + 1 :], shape):
            break
        places.append(at)
    if _names_index(rows, [*places, places[-1] + 1], shape):
        places.append(places[-1] + 1)
    elif _stands_alone([rows[at] for at in places], shape):
        places = places[-1:]
    return places[0], places


def _stands_alone(header: list[Row], shape: Shape) -> bool:
    """Whole phrases need no more words, so rows above them with names of their own hold keys or links."""
    labels = [cell_at(header[-1], at) for at in shape.used]
    are_phrases = len(set(labels)) == len(labels) > 1 and min(map(len, labels[1:])) > _LONGEST_HEADING / 2
    return are_phrases and len({cell_at(row, shape.used[0]) for row in header} - {""}) == len(header)


def _are_bounds(words: list[str]) -> bool:
    return sum(word[0] in "<>≤≥" and is_value(word.lstrip("<>≤≥= ")) for word in words) * 2 > len(words)


def _names_index(rows: list[Row], places: list[int], shape: Shape) -> bool:
    """Is the last of these rows the one that pandas writes under several rows of labels, to name its index?

    The heading of a group looks the same, but it is not the only such row, and the labels above it have gaps.
    """
    if len(places) < 3 or places[-1] + 1 >= len(rows):
        return False
    *header, row = (rows[at] for at in places)
    width, below = count(row), rows[places[-1] + 1 :]
    columns = [at for at in shape.used if at >= width]
    if not (width and columns and all(row[:width])) or any(map(is_value, row)):
        return False
    if not all(cell_at(header[-1], at) for at in columns) or not all(
        any(each[width:]) for each in below if any(each)
    ):
        return False
    is_full = all(cell_at(each, at) for each in header for at in columns)
    return is_full or bool(shape.words(row)) or not any(cell for each in header for cell in each[:width])


def _completes(upper: Row, header: list[Row], shape: Shape) -> bool:
    """Does the row above have labels that the header lacks, or tell its repeated labels apart?"""
    is_title = shape.covered(upper) == 1 and bool(cell_at(upper, shape.used[0]))
    if is_title or len(upper) < len(header[0]) or upper[0].endswith(":") or shape.is_data(upper):
        return False
    # Without it, the heading to the left would reach over a column that has its own.
    if len(header) > 1 and _heads_groups(upper, shape):
        columns = _spread(header, shape)
        if any(cell_at(upper, at) and columns[at][0] != cell_at(header[0], at) for at in range(len(columns))):
            return True
    return _distinct([upper, *header], shape) > _distinct(header, shape)


def _heads_groups(upper: Row, shape: Shape) -> bool:
    """A title may have further cells too, such as the table's number, but it is long."""
    is_short = max(map(len, upper)) <= _LONGEST_HEADING
    return count(upper[1:]) > 1 and is_short and not (upper[0].endswith(":") or shape.is_data(upper))


def _merged_from_above(rows: list[Row], first: int, shape: Shape, merged: Sequence[Corners]) -> list[int]:
    """The rows with a label that is merged down into the header's first row."""
    return [
        top
        for (top, left), (bottom, _) in merged
        if top < first <= bottom and left in shape.used and cell_at(rows[top], left)
    ]


def _continues(lower: Row, header: list[Row], below: list[Row], shape: Shape) -> bool:
    """Is the row below more labels? One odd cell is more likely a value, such as `unknown`."""
    marks = sum(cell_at(lower, at) in MISSING_MARKS for at in shape.typed)  # as NA, they stand for values
    if shape.is_data(lower) or _is_units(lower, shape) or marks > len(shape.words(lower)):
        return False
    later = {cell for row in below for cell in row}
    words = {word for word in shape.words(lower) if not _NEAR_VALUE.match(word)} - later
    gained = _distinct([*header, lower], shape) - _distinct(header, shape)
    if shape.is_series(lower):
        return gained > 0 and not cell_at(lower, shape.used[0])
    return not shape.values(lower) and (len(words) > 1 or gained > 1 - len(words))


def _distinct(header: list[Row], shape: Shape) -> int:
    labels = _joined(_spread(header, shape))
    return len({cell_at(labels, at) for at in shape.used} - {""})


def _joined(columns: list[Row]) -> Row:
    return [" ".join(dict.fromkeys(filter(None, column))) for column in columns]


def _reaches(places: list[int], merged: Sequence[Corners]) -> Reaches:
    return {(places.index(top), left): right for (top, left), (_, right) in merged if top in places}


def _spread(header: list[Row], shape: Shape, reaches: Reaches | None = None) -> list[Row]:
    """Each column's cells. A group's name stands for its merged cells, or the columns up to the next name."""
    own = [[cell_at(row, at) for row in header] for at in range(max(map(len, header)))]
    if len(header) == 1:
        return own
    columns, times = [list(cells) for cells in own], Counter(map(tuple, own))
    starts = [0] * len(header)  # for each level, the column of the last name
    for at, cells in enumerate(own):
        # After `FIPS` over `Code`, a column of another kind with a label of its own is in no group.
        is_in_group = at > 0 and not (shape.turns_to_text(at) and header[-1].count(cells[-1]) == 1)
        for level in range(len(header) - 1):
            start = starts[level]
            if cells[level]:
                starts[level], is_in_group = at, False
            elif not any(cells[level + 1 :]):
                break
            elif reaches and (level, start) in reaches:
                columns[at][level] = own[start][level] * (at <= reaches[level, start])
            # A name with nothing under it is one column's label, unless those beside it need a heading.
            elif is_in_group and (any(own[start][level + 1 :]) or times[tuple(cells)] > 1):
                columns[at][level] = columns[at - 1][level]
    return columns


def _share_merged(
    rows: list[Row], places: list[int], shape: Shape, merged: Sequence[Corners], report: Report
) -> frozenset[int]:
    """Writes a label that is merged over several columns of data into each of them."""
    shared, names = set(), []
    for (top, left), (bottom, right) in sorted(merged):
        if top in places and bottom >= places[-1] and (label := cell_at(rows[top], left)):
            columns = [at for at in shape.used if left < at <= right and not rows[top][at]]
            for at in columns:
                rows[top][at] = label
            shared.update(columns)
            names += [f"{quote(label, 30)} over columns {left + 1} to {at + 1}" for at in columns[-1:]]
    if names:
        report.note(f"Gave a merged label to each of its columns: {some_of(names, _HEADINGS)}.")
    return frozenset(shared)


def _note_spreading(
    columns: list[Row], rows: list[Row], places: list[int], merged: Sequence[Corners], report: Report
) -> None:
    """Only merged cells say how far a group's name reaches. Without them, it is a guess."""
    guesses = []
    for level, row in enumerate(places[:-1]):
        spans = {(left, right) for (top, left), (bottom, right) in merged if top <= row <= bottom}
        for first, name in enumerate(rows[row]):
            last = first
            while (
                name
                and last + 1 < len(columns)
                and columns[last + 1][level]
                and not cell_at(rows[row], last + 1)
            ):
                last += 1
            if last > first and not any(left <= first and last <= right for left, right in spans):
                guesses.append(f"{quote(name, 30)} in columns {first + 1} to {last + 1}")
    if guesses:
        report.note(
            f"Guessed how far each heading reaches, and put {some_of(guesses, _HEADINGS)}. "
            f"For labels without the headings, pass header_row={places[-1] + 1}."
        )


def _is_units(row: Row, shape: Shape) -> bool:
    cells = {at: cell for at, cell in enumerate(row) if cell and cell != "-"}
    return bool(shape.words(row)) and all(_UNIT.fullmatch(cell) for cell in cells.values())


def _explain(rows: list[Row], first: int, places: list[int], shape: Shape, report: Report) -> None:
    """Say what speaks against the header that was found."""
    numbers = [at + 1 for at in places]
    above = [at for at in range(first) if count(rows[at]) > 1 and not REMARK.match(rows[at][0])]
    for _, run in groupby(above, lambda at: count(rows[at])):
        block = list(run)
        cells = [rows[at] for at in block]
        block = block[: max(1, len(block) - Shape.of(cells).captions(cells))]
        is_set_off = block[-1] + 1 < first or any(map(is_value, rows[first - 1]))
        if is_set_off and _is_table([rows[at] for at in block]):
            # A header may fill fewer cells than its rows do, and a row of data is never the one to suggest.
            top, own = block[0], Shape.of([rows[at] for at in block])
            if own.is_data(rows[top]) and top - 1 in above and own.words(rows[top - 1]):
                top -= 1
            other = next((at for at in places if not any(map(is_value, rows[at]))), first)
            is_header = shape.is_series(rows[first]) or len(list(filter(is_value, rows[first]))) > 1
            raise two_tables((top + 1,), block[-1] + 1, (first if is_header else other) + 1)
    report.use(header_row=numbers[0] if len(places) == 1 else numbers or (None if first else False))
    if not places:
        report.note(
            f"Row {first + 1} looks like data, so the columns have no labels. "
            f"If it is the header, pass header_row={first + 1}.",
            choices={f"Row {first + 1} is the header": {"header_row": first + 1}},
        )
    elif len(places) > 1:
        report.note(
            f"Joined rows {numbers[0]} to {numbers[-1]} as the header. "
            "If only one of them holds the labels, pass its number as header_row=.",
            choices={f"Row {number} is the header": {"header_row": number} for number in numbers},
        )
    elif first + 1 < len(rows) and (values := _like_data(rows[first:], shape)):
        report.note(
            f"Read {listed(values)} in row {first + 1} as labels. If it is data, pass header_row=False.",
            choices={"No header": {"header_row": False}},
        )


def _is_table(rows: list[Row]) -> bool:
    """Of rows that fill as many cells each. Names with their values, as in `Rate,100`, are no table."""
    labels, *below = rows
    if count(labels) > 2 and len(below) > 1:
        return True
    families = ({family_of(cell_at(row, at)) for row in below} for at, label in enumerate(labels) if label)
    has_values = any(len(found) == 1 and found != {"text"} for found in families)
    if count(labels) == 2 and (len(below) < 2 or re.search(r"[\d:=]", "".join(labels))):
        return False
    return has_values and not any(is_value(label) or label.endswith(":") for label in labels if label)


def _like_data(rows: list[Row], shape: Shape) -> list[str]:
    """The first row's values, unless they are a run of years, or its cells that come again below."""
    if values := shape.values(rows[0]):
        return [] if len(values) > 1 and are_years(values) else values
    header, others = rows[0], [row for row in rows[:30] if row != rows[0]]
    return [
        cell for at, cell in enumerate(header) if cell and sum(cell_at(row, at) == cell for row in others) > 1
    ]
