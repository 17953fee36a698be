"""The question about tables that lie one below another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from oryxnb.tables.errors import AmbiguityError, TableError

if TYPE_CHECKING:
    from oryxnb.tables.table import Table

Options = dict[str, Any]

_MOST = 12  # tables or columns that are listed
_NO_END = 2**31 - 1  # a row past the last


class StackedError(AmbiguityError):
    """`tables` has the options for each. `whole` has those that read them all as one, if any do."""

    def __init__(self, fact: str, tables: list[Options], whole: Options | None) -> None:
        self.fact, self.tables, self.whole = fact, tables, whole
        names = ["First table", "Next table"][len(tables) == 1 :]
        names += [f"Table {number + 1}" for number in range(2, len(tables))]
        choices, said = dict(zip(names, tables, strict=True)), [fact]
        for name, options in choices.items():
            which = name.lower() if name[-1].isdigit() else f"the {name.split()[0].lower()}"
            said.append(f"For {which}, pass {_spelled(options)}.")
        if whole:
            choices["One table"] = whole
            said.append(f"If it is all one table, pass {_spelled(whole)}.")
        super().__init__(" ".join(said), choices=choices)

    def with_the_rest(self, read: Callable[[Options], Table]) -> StackedError:
        """Where each table ends shows only when it is read."""
        tables, fact = list(self.tables), self.fact
        end = _NO_END
        for _ in range(_MOST):
            try:
                end = _last_row(read(tables[-1]))
            except StackedError as error:
                tables[-1:] = error.tables
                continue
            except TableError:  # a question about that table alone
                pass
            break
        else:
            fact += f" Only {len(tables) - 1} are listed. More start in row {tables.pop()['header_row']}."
        return StackedError(fact, tables, self.whole and _tried(self.whole, end, read))


def _tried(whole: Options, end: int, read: Callable[[Options], Table]) -> Options | None:
    """With last_row=, no further table is looked for. None if the rows don't fit under one header."""
    for options in (whole, {**whole, "last_row": end}):
        is_open = options.get("last_row") == _NO_END
        try:
            table = read(options)
        except StackedError:
            continue
        except TableError as error:
            return options if isinstance(error, AmbiguityError) and not is_open else None
        return {**whole, "last_row": _last_row(table)} if is_open else options
    return None


def _last_row(table: Table) -> int:
    return table.row_number(table.rows - 1) if table.rows else _NO_END


def _spelled(options: Options) -> str:
    return " and ".join(f"{key}={value}" for key, value in options.items())


def two_tables(
    rows: tuple[int, ...], last: int, other: int, text: Sequence[str] = (), height: int = 1
) -> StackedError:
    """`rows` are the first table's header, and the next one's has `height` rows.

    It may be one table if the columns in `text` are text.
    """
    header = {"header_row": rows[0] if len(rows) == 1 else list(rows) or False}
    whole: Options = {"text": list(text) if len(text) <= _MOST else True} if text else header
    second = {"header_row": list(range(other, other + height)) if height > 1 else other}
    if rows and last <= rows[-1]:
        fact = f"No data follows the labels in row {rows[-1]}, and another table starts in row {other}."
        return StackedError(fact, [second], whole)
    first = {**header, "last_row": last}
    fact = f"It holds more than one table: one ends in row {last}, and another starts in row {other}."
    return StackedError(fact, [first, second], whole)
