"""Which type a field keeps when a run's records give it several."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING, Any

from oryxnb.operators.columns import (
    KNOWN_KINDS,
    LONG,
    WIDER,
    Column,
    Verdict,
    is_long,
    kind_of,
    split_columns,
)
from oryxnb.operators.records import Record, python_value

if TYPE_CHECKING:
    import pandas as pd


class Votes:
    """Each value of the whole run has one, so that where an odd one stands makes no difference."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._examples: dict[tuple[str, str], Any] = {}

    def count(self, rows: list[Record] | pd.DataFrame) -> None:
        self._count_records(rows) if isinstance(rows, list) else self._count_frame(rows)

    def _count_records(self, records: list[Record], prefix: str = "") -> None:
        for column in split_columns(records):
            self._count(f"{prefix}{column.name}", column)

    def _count_frame(self, frame: pd.DataFrame) -> None:
        for label, cells in frame.items():
            if len(cells := cells.dropna()):
                has_longs = cells.dtype.kind in "iu" and (
                    is_long(int(cells.min())) or is_long(int(cells.max()))
                )
                if cells.dtype.kind in "biufmM" and not has_longs:
                    self._note(str(label), cells.iloc[:1].tolist()[0], len(cells))
                else:
                    self._count(str(label), Column.of(label, cells.tolist()))

    def _note(self, name: str, example: Any, count: int) -> None:
        kind = LONG if is_long(example) else kind_of(example)
        self._counts[name][kind] += count
        self._examples.setdefault((name, kind), example)

    def _count(self, name: str, column: Column) -> None:
        types = column.types - {type(None)}
        values = [
            each for each in column.values if each is not None and (type(each) is not float or each == each)
        ]
        if types in ({str}, {float}, {bool}) or (types == {int} and not is_long(max(map(abs, values)))):
            if values:
                self._note(name, values[0], len(values))
            return
        by_kind: dict[str, list[Any]] = defaultdict(list)
        for value in map(python_value, values):
            if value is not None:
                by_kind[LONG if is_long(value) else kind_of(value)].append(value)
        for found in by_kind.values():
            self._note(name, found[0], len(found))
        if items := list(chain.from_iterable(by_kind["list"])):
            self._count(f"{name}[]", Column.of(name, items))
        if by_kind["dict"]:
            self._count_records(by_kind["dict"], f"{name}.")

    def verdicts(self, suits: Callable[[str, str], bool]) -> dict[str, Verdict]:
        """For each field with kinds that don't go together. `suits` tells the kinds that the target wants."""
        found = {name: self._verdict(name, suits) for name, counts in self._counts.items() if len(counts) > 1}
        return {name: verdict for name, verdict in found.items() if verdict.losers}

    def _verdict(self, name: str, suits: Callable[[str, str], bool]) -> Verdict:
        counts = self._counts[name]

        def company(widest: str) -> set[str]:
            """The kinds that a column of this one holds."""
            kinds = {widest}.union(*(pair for pair, wide in WIDER.items() if wide == widest))
            if widest == "datetime" and not suits(name, widest):  # it would lose its time among dates
                return {widest}
            return kinds | {"integer", LONG} if widest in ("integer", LONG, "decimal") else kinds

        def support(kinds: set[str]) -> tuple[int, int, int]:
            votes = [("integer" if kind == LONG else kind, counts[kind]) for kind in kinds]
            return (
                sum(count for kind, count in votes if kind in KNOWN_KINDS and suits(name, kind)),
                sum(count for kind, count in votes if kind in KNOWN_KINDS),
                sum(count for _, count in votes),
            )

        winners = max(map(company, counts), key=support)
        commonest = max((kind for kind in counts if kind in winners), key=counts.__getitem__)
        return Verdict(self._examples[name, commonest], counts.keys() - winners)
