"""What a whole column has shown about itself, gathered piece by piece."""

from __future__ import annotations

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.minus import Minuses
from oryxnb.tables.numbers import one_for_each_unit
from oryxnb.tables.readings import any_match
from oryxnb.tables.spellings import Spellings

MOST_STRAYS = 8  # more are no marks for a missing value
_REASONS = {"leading zeros", "codes", "long numbers", "mixed units", "shortened"}  # to keep a column as text
_EXACT_IN_A_FLOAT = 2**53
_DOTTED_MILLIONS = r"^-?[1-9]\d{0,2}\.\d{3}\.\d{3}(,\d+)?$"
_EITHER_MARK = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}[^\d.,]*$"


@dataclass
class Evidence:
    types: dict[str, pa.DataType] | None = None  # by the conventions that still fit; None before any value
    two_ways: str | None = None  # a value that two conventions read differently
    family: str = "text"
    strays: list[str] = field(default_factory=list)  # values of another family, until they are too many
    stray_row: int = 0  # of the first
    misfit: tuple[str, int] | None = (
        None  # with no strays: the first value that fits no convention, and its row
    )
    marks: set[str] = field(default_factory=set)
    remarks: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    unit_examples: dict[str, str] = field(default_factory=dict)  # a value with each unit
    minuses: Minuses = field(default_factory=Minuses)
    low: float = float("inf")  # of its numbers
    high: float = float("-inf")
    has_long_integers: bool = False
    latest: int = 0  # of the years written with two digits
    unsure: int = 0  # rows such as 1.250, whose mark may be a decimal or a thousands mark
    sure: int = 0  # rows that show which it is
    unsure_example: str = ""
    largest_bare: float = 0  # of the numbers with no mark, while both decimal marks fit
    proven: str | None = None  # the decimal mark that its totals, or its numbers among words, call for

    @property
    def is_text(self) -> bool:
        return self.types == {}

    def add(self, cells: Spellings, first_row: int) -> None:
        self.marks.update(cells.marks)
        self.remarks |= cells.remarks_on_text
        if not len(cells.present):
            return
        known, was_text = self.types, self.is_text
        if not was_text:
            self._add_values(cells)
            if (is_mixed := "mixed units" in self.remarks) or (known is None and self.units):
                examples = one_for_each_unit(cells.present if is_mixed else cells.present[:1])
                self.unit_examples = examples | self.unit_examples
        elif not self.strays:
            return
        if self.is_text and self.family != "text" and len(self.strays) <= MOST_STRAYS:
            found = cells.strays(self.family)[: MOST_STRAYS + 1].to_pylist()
            if found and not self.strays:
                self.stray_row = first_row + cells.row_of(found[0])
            self.strays = list(dict.fromkeys([*self.strays, *found]))
            if self.family == "number" and any_match(cells.present, _DOTTED_MILLIONS):
                self.proven = "comma"
            is_explained = self.strays or self.remarks & _REASONS
            if not (was_text or is_explained) and (value := cells.misfit(self.family, known)):
                self.misfit = value, first_row + cells.row_of(value)

    def _add_values(self, cells: Spellings) -> None:
        found = cells.readings.values
        self.remarks |= cells.readings.remarks
        self.latest = max(self.latest, cells.readings.latest)
        if self.types is None:
            self.family, self.types = cells.family, {name: values.type for name, values in found.items()}
        joined = {name: _join(known, found[name].type) for name, known in self.types.items() if name in found}
        self.types = {name: arrow_type for name, arrow_type in joined.items() if arrow_type is not None}
        if self.types and self.family == "number":
            self._add_numbers(found[next(iter(self.types))], cells.readings.unit)
            self.minuses.add(cells.present)
            self._count_marks(cells)
            if len(self.types) == 2:
                self._add_bare(cells)
        if len(self.types) == 2 and self.two_ways is None:
            one, other = found.values()
            if (
                one is not other
                and (at := pc.index(pc.equal(one.cast(pa.string()), other.cast(pa.string())), False).as_py())
                >= 0
            ):
                self.two_ways = cells.present[at].as_py()

    def _add_bare(self, cells: Spellings) -> None:
        point, comma = (cells.readings.values[name].to_numpy() for name in ("point", "comma"))
        if cells.readings.remarks & {"thousands point", "thousands comma"}:
            point = point[point == comma]
            if any_match(cells.present, r"[.,]\d\d0"):
                self.remarks.add("padded")
        self.largest_bare = max(self.largest_bare, float(point.max(initial=0)), -float(point.min(initial=0)))

    @property
    def is_like_thousands(self) -> bool:
        """Only the numbers under 1,000 lack a mark, and they are not just decimals without their zeros."""
        return (1 if "padded" in self.remarks else 100) <= self.largest_bare < 1_000

    def _count_marks(self, cells: Spellings) -> None:
        if not cells.readings.remarks & {"thousands point", "thousands comma"}:
            if len(cells.readings.values) == 1:  # no thousands mark, so nothing in this piece is in doubt
                self.sure += len(cells.present)
            return
        is_unsure = pc.match_substring_regex(cells.text, _EITHER_MARK)
        is_marked = pc.match_substring_regex(cells.text, r"[.,]\d")
        unsure, marked = (
            (flags if cells.rows is None else flags.take(cells.rows)).true_count
            for flags in (is_unsure, is_marked)
        )
        self.unsure, self.sure = self.unsure + unsure, self.sure + marked - unsure
        if unsure and not self.unsure_example:
            self.unsure_example = cells.text.filter(is_unsure)[0].as_py()

    def _add_numbers(self, numbers: pa.Array, unit: str) -> None:
        values = numbers.to_numpy()
        low, high = values.min().item(), values.max().item()
        self.low, self.high = min(self.low, low), max(self.high, high)
        self.has_long_integers |= isinstance(low, int) and max(-low, high) > _EXACT_IN_A_FLOAT
        self.units.add(unit)
        if len(self.units) > 1:
            self.types = {}
            self.remarks.add("mixed units")
        elif self.has_long_integers and pa.float64() in (self.types or {}).values():
            self.types = {}
            self.remarks.add("long numbers")


def _join(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both."""
    if one == other:
        return one
    if {one, other} == {pa.int64(), pa.float64()}:
        return pa.float64()
    zones = {getattr(arrow_type, "tz", None) for arrow_type in (one, other)}
    units = {getattr(arrow_type, "unit", "us") for arrow_type in (one, other)}
    return pa.timestamp("ns" if "ns" in units else "us", *zones) if len(zones) == 1 else None
