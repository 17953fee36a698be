"""Which separator, quote and escape a text's first lines bear out."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from oryxnb.tables.dialect import Dialect, TextRow
from oryxnb.tables.errors import AmbiguityError
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.report import Report
from oryxnb.tables.shape import REMARK
from oryxnb.tables.spaces import is_one_value, squeezed
from oryxnb.tables.spellings import family_of, is_value

_SEPARATORS = {",": "Commas", ";": "Semicolons", "\t": "Tabs", "|": "Bars"}
_HINT = re.compile(rb'"?sep=([,;\t|: ])"?[,;]*[\r\n]')
_EVEN = 0.75  # of the rows; the others may be titles
_ROWS, _BYTES = 300, 1 << 16  # how much to look at, unless ten rows are longer


def find_dialect(data: bytes, options: ReadOptions, report: Report, usual: str) -> Dialect:
    if sep := options.sep or ((hint := _HINT.match(data)) and hint[1].decode()):
        return (_at_spaces(data, options) if sep == " " else _with_quoting(data, sep, options))[0]
    marks = [
        mark for mark in dict.fromkeys([usual, *_SEPARATORS]) if mark not in (options.quote, options.escape)
    ]
    tried = {
        mark: _with_quoting(data, mark, options) for mark in marks if mark.encode() in data[: 16 * _BYTES]
    }
    cut = {mark: sum(len(row.cells) > 1 for row in rows) for mark, (_, rows) in tried.items()}
    likely = [
        mark
        for mark, (_, rows) in tried.items()
        if cut[mark] * 2 >= max(cut.values()) > 0
        and (_is_table(rows, mark) or (options.header_row is False and _are_lists(rows)))
    ]
    # A mark that the first line lacks may lie inside values, as a decimal comma does.
    if all(len(tried[mark][1][0].cells) == 1 and mark == "," for mark in likely):
        spaced, rows = _at_spaces(data, options)
        if _is_spaced(rows):
            report.note("Cut the columns at spaces. If the file has one column, pass sep=','.", "sep")
            return spaced
    if len(likely) > 1:
        fits = {mark: _fit(tried[mark][1], mark) for mark in likely}
        likely = [mark for mark in likely if fits[mark] == max(fits.values())]
    if len(likely) > 1 and not likely[0] == usual == "\t":
        raise AmbiguityError(
            f"Its columns can be cut at {' or at '.join(map(repr, likely))}. Pass sep= with the right one.",
            choices={_SEPARATORS[mark]: {"sep": mark} for mark in likely},
        )
    if likely and _has_double_colons(tried[likely[0]][1]):
        raise AmbiguityError(
            f"Its columns can be cut at '::' or at {likely[0]!r}. Pass sep= with the right one.",
            choices={"Double colons": {"sep": "::"}, _SEPARATORS[likely[0]]: {"sep": likely[0]}},
        )
    if likely:
        return tried[likely[0]][0]
    for mark, (_, rows) in tried.items():
        if cut[mark] * 2 > len(rows) and not all(is_value(mark.join(row.cells)) for row in rows[1:]):
            note = f"Read it as one column. If {mark!r} separates columns, pass sep={mark!r}."
            report.note(note, choices={_SEPARATORS[mark]: {"sep": mark}})
    return _with_quoting(data, next((mark for mark in marks if not cut.get(mark)), "\x1f"), options)[0]


def _at_spaces(data: bytes, options: ReadOptions) -> tuple[Dialect, list[TextRow]]:
    """Two spaces have an empty cell between them only if that is what makes the rows even."""
    dialect, rows = _with_quoting(data, " ", options)
    seen = data[: rows[-1].end] if rows else b""
    if (tight := b"".join(squeezed(seen, dialect))) == seen:
        return dialect, rows
    others = _first_rows(tight, dialect)
    single, runs = (
        max(Counter(len(row.cells) for row in each).values(), default=0) for each in (rows, others)
    )
    if single > runs and single >= len(rows) * _EVEN:
        return dialect, rows
    return replace(dialect, is_lined_up=True), others


def _with_quoting(data: bytes, sep: str, options: ReadOptions) -> tuple[Dialect, list[TextRow]]:
    """Double quotes, doubled inside a value, unless another way leaves none of them unexplained."""
    dialect = Dialect(sep, '"' if options.quote is None else options.quote, options.escape or False)
    rows = _first_rows(data, dialect)
    seen = data[: rows[-1].end] if rows else b""
    if options.quote is None and b"'" in seen and sep != "'" and not any(row.quoted for row in rows):
        others = _first_rows(data, single := replace(dialect, quote="'"))
        if sum(bool(row.quoted) for row in others) * 2 >= len(others) and not _strays(others):
            return single, others
    if options.escape is None and (lines := _lines_with(data, b"\\" + dialect.mark.encode())):
        escaped = replace(dialect, escape="\\")
        before, after = (
            {at for at, line in enumerate(lines) if next(each.rows(line)).has_stray}
            for each in (dialect, escaped)
        )
        if after < before:
            return escaped, _first_rows(data, escaped)
    return dialect, rows


def _lines_with(data: bytes, text: bytes) -> list[bytes]:
    lines, end = list[bytes](), 0 if text[:1] in data else len(data)
    while len(lines) < 20 and (at := data.find(text, end)) >= 0:
        start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or len(data)
        lines.append(data[start:end])
    return lines


def _first_rows(data: bytes, dialect: Dialect) -> list[TextRow]:
    rows: list[TextRow] = []
    for row in islice(dialect.rows(data), 10 * _ROWS):
        if not (REMARK.match(row.cells[0]) and row.cells[0][1:2] in " #`") and any(map(str.strip, row.cells)):
            rows.append(row)
        if len(rows) >= (_ROWS if row.end < _BYTES else 10):
            break
    return rows


def _strays(rows: list[TextRow]) -> int:
    return sum(row.has_stray and not row.is_open for row in rows)


def _usual_width(rows: list[TextRow]) -> int:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _fit(rows: list[TextRow], sep: str) -> tuple[bool, int, int]:
    """Greater for a better fit. A wrong separator leaves the right one inside the cells."""
    others = re.compile(
        "|".join(re.escape(mark) + "(?! )" * (mark == ",") for mark in _SEPARATORS if mark != sep)
    )

    def is_clean(row: TextRow) -> bool:
        bare = (cell for at, cell in enumerate(row.cells) if at not in row.quoted)
        return not row.has_stray and not any(others.search(cell) and not is_value(cell) for cell in bare)

    width, cut = _usual_width(rows), [row for row in rows if len(row.cells) > 1]
    header = next(row for row in cut if len(row.cells) >= width - 1)
    values = sum(is_value(cell.strip()) for row in cut[-10:] for cell in row.cells[:20])
    return is_clean(header), sum((len(row.cells) == width) + is_clean(row) for row in cut), values


def _is_table(rows: list[TextRow], sep: str) -> bool:
    """A lone first cell may be a title, or the label of one column with this mark in its values."""
    width = _usual_width(rows)
    if len(rows[0].cells) > 1 and rows[0].cells[1][:1] != " ":
        return True
    table = rows[next(at for at, row in enumerate(rows) if len(row.cells) == width) :]
    even = [row.cells for row in table if len(row.cells) == width]
    header, *body = ([family_of(cell.strip()) for cell in cells[:20]] for cells in even[:20])
    if sep == "\t" or len(rows[0].cells) > 1 or table[0].quoted:
        return sum(len(row.cells) > 1 for row in table) * 2 >= len(table)
    has_values = any(family != "text" for row in body for family in row)
    is_prose = all(cells[1].startswith(" ") for cells in even)
    is_set_apart = rows[0].end < rows[1].start
    stands_out = has_values or is_set_apart or (bool(body) and width > 2 and not is_prose)
    # A number, such as a count of the rows, is no label. But 802 over 1,5 and 2,25 is one column.
    is_count = (
        is_value(rows[0].cells[0].strip())
        and all(map(is_value, map(str.strip, even[-1])))
        and any(sum("." in cell for cell in cells) > 1 or not is_value(sep.join(cells)) for cells in even)
    )
    return ("text" in header or width > 2 or is_count) and stands_out and len(even) * 2 >= len(table)


def _has_double_colons(rows: list[TextRow]) -> bool:
    """As many in each row, outside quotes, where the other separator cuts the rows unevenly."""
    counts = {
        sum(cell.count("::") for at, cell in enumerate(row.cells) if at not in row.quoted) for row in rows
    }
    return len(counts) == 1 and min(counts) > 0 and len({len(row.cells) for row in rows}) > 1


def _are_lists(rows: list[TextRow]) -> bool:
    """Of many lengths, as baskets are. Prose has a space after its commas."""
    is_prose = sum(cell.startswith(" ") for row in rows for cell in row.cells[1:2]) * 4 > len(rows)
    return len({len(row.cells) for row in rows}) > 2 and not is_prose


def _is_spaced(rows: list[TextRow]) -> bool:
    """Words have spaces between them too, so only quotes or columns of numbers make spaces a separator."""
    if len(rows) < 3 or len({len(row.cells) for row in rows[1:]}) > 1:
        return False
    header, lines = rows[0], [" ".join(row.cells) for row in rows[1:]]
    lacking = len(rows[1].cells) - len(header.cells)
    if len(header.cells) < 2:  # R's row names and one column
        return lacking == 1 and all(0 in row.quoted for row in rows)
    if lacking not in (0, 1):
        return False
    if not header.quoted and all(map(is_value if lacking else is_one_value, lines)):
        return False
    numbers = (sum(family_of(cell) == "number" for cell in row.cells) for row in rows[1:])
    return bool(header.quoted) or all(count > 1 for count in numbers)
