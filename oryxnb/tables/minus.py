"""Whether a minus after a number is its sign, as in a ledger, or marks an open range such as 1663- or 1-."""

from __future__ import annotations

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.cells import Cells
from oryxnb.tables.readings import any_match

MINUS_LAST = r"[\d.０-９][-－]"
_OTHER_USE = r"^[^\d０-９]*[-−–－]|\.-"  # the sign comes first, or 12.- is a price with no cents
_BOUND = re.compile(r"\d\d?[-－]\s*%?")  # 1- for under 1, or 65- for 65 and over
_YEAR = r"^(1\d|20)\d\d-?$"


@dataclass
class Minuses:
    """Of one column. Show it the numbers of every piece."""

    example: str = ""  # the first value with a minus last
    has_several: bool = False  # do different values have one?
    has_other_use: bool = False
    years: int = 0
    numbers: int = 0

    def add(self, numbers: pa.Array) -> None:
        if not len(numbers):
            return
        cells = Cells(numbers)
        # Most values are ruled out by their ends and their length, which spares them the expressions.
        odd_first, odd_last = ((end < ord("0")) | (end > ord("9")) for end in (cells.firsts, cells.lasts))
        if not self.has_other_use and (odd_first | odd_last).any():
            self.has_other_use = any_match(numbers.filter(odd_first | odd_last), _OTHER_USE)
        if not self.has_several and odd_last.any():
            found = numbers.filter(odd_last)
            found = found.filter(pc.match_substring_regex(found, MINUS_LAST))
            if len(found):
                self.example = self.example or found[0].as_py()
                self.has_several = bool(pc.not_equal(found, self.example).true_count)
        may_be_years = (cells.lengths - odd_last == len("1663")) & (cells.firsts <= ord("2"))
        if may_be_years.any():
            self.years += pc.match_substring_regex(numbers.filter(may_be_years), _YEAR).true_count
        self.numbers += len(numbers)

    @property
    def are_no_signs(self) -> bool:
        is_bound = not self.has_several and bool(_BOUND.fullmatch(self.example))
        return bool(self.example) and (is_bound or self.has_other_use or 2 * self.years >= self.numbers)
