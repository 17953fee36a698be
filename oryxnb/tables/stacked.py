"""The question about tables that lie one below another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oryxnb.tables.errors import AmbiguityError, TableError

_MOST = 12  # tables or columns that are listed


class StackedError(AmbiguityError):
    """`tables` has the options for each. It may be one table, if the columns in `text` are text."""

    def __init__(self, fact: str, tables: list[dict[str, Any]], text: Sequence[str] = ()) -> None:
        self.fact, self.tables, self.text = fact, tables, text
        names = ["First table", "Next table"][len(tables) == 1 :]
        names += [f"Table {number + 1}" for number in range(2, len(tables))]
        choices, said = dict(zip(names, tables, strict=True)), [fact]
        for name, options in choices.items():
            which = name.lower() if name[-1].isdigit() else f"the {name.split()[0].lower()}"
            said.append(f"For {which}, pass {' and '.join(f'{key}={options[key]}' for key in options)}.")
        if text:
            choices["One table"] = {"text": list(text) if len(text) <= _MOST else True}
            said.append(f"If it is all one table, pass text={choices['One table']['text']}.")
        super().__init__(" ".join(said), choices=choices)

    def with_the_rest(self, read: Callable[[dict[str, Any]], object]) -> StackedError:
        """Where each table ends shows only when it is read."""
        tables, fact = list(self.tables), self.fact
        for _ in range(_MOST):
            try:
                read(tables[-1])
            except StackedError as error:
                tables[-1:] = error.tables
                continue
            except TableError:  # a question about that table alone
                pass
            break
        else:
            fact += f" Only {len(tables) - 1} are listed. More start in row {tables.pop()['header_row']}."
        return StackedError(fact, tables, self.text)


def two_tables(
    rows: tuple[int, ...], last: int, other: int, text: Sequence[str] = (), height: int = 1
) -> StackedError:
    """`rows` are the first table's header, and the next one's has `height` rows."""
    second = {"header_row": list(range(other, other + height)) if height > 1 else other}
    if rows and last <= rows[-1]:
        fact = f"No data follows the labels in row {rows[-1]}, and another table starts in row {other}."
        return StackedError(fact, [second], text)
    first = {"header_row": rows[0] if len(rows) == 1 else list(rows) or False, "last_row": last}
    fact = f"It holds more than one table: one ends in row {last}, and another starts in row {other}."
    return StackedError(fact, [first, second], text)
