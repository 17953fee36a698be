"""Which rows to set aside when parts of a chunk work, but not together.

One early spike puts every later row out of order, and an odd first date decides the format of the rest.
So no row is trusted for coming first: the fewest rows go that let the others work.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.operators.errors import ConflictError, NoCulpritError, described
from oryxnb.operators.records import frame_records

Rows = list[int]
Faults = dict[int, Exception]
_FEW, _SMALL_SHARE = 3, 0.1  # of a chunk's rows, how many may go only for their company


def halves(rows: Any) -> tuple[Any, Any]:
    """The second first, for a stack."""
    return rows[len(rows) // 2 :], rows[: len(rows) // 2]


@dataclass
class Blame:
    """`attempt(rows, keeps_types)` gives the operator's pairs for those rows, in their order, or raises."""

    attempt: Callable[[Rows, bool], list[Any]]
    parts: list[Rows]  # each works by itself
    error: Exception  # of all of them together
    has_mixed_types: bool

    def __post_init__(self) -> None:
        self._most = max(_FEW, int(sum(map(len, self.parts)) * _SMALL_SHARE))

    def faults(self, needing_company: Faults) -> Faults:
        """`needing_company` are the rows that fail alone, but have worked beside another."""
        rows = sorted(chain(*self.parts))
        own = self._failing_in_the_chunks_types(rows)
        parts = [rest for part in self.parts if (rest := [row for row in part if row not in own])]
        kept = self._joined(parts)
        # A row may have lost to an odd one that has gone since.
        kept, left = self._fitted(kept, sorted({*rows, *needing_company} - {*kept, *own}))
        own |= {row: needing_company[row] for row in left if row in needing_company}
        conflicts = self._against_the_rival(kept, {row: left[row] for row in left if row not in own})
        if len(conflicts) > self._most:
            raise self._no_culprit(f"more than {self._most:,} of them would have to go")
        return own | {row: ConflictError(error) for row, error in conflicts.items()}

    def _error_of(self, rows: Rows, keeps_types: bool = False) -> Exception | None:
        try:
            self.attempt(sorted(rows), keeps_types)
        except Exception as error:  # the user's code may raise anything
            return error.with_traceback(None)
        return None

    def _failing_in_the_chunks_types(self, rows: Rows) -> Faults:
        """One Decimal makes Python divide the whole column. The row that then divides by zero is at fault."""
        if not self.has_mixed_types or not self._error_of(rows):
            return {}
        found, to_do = Faults(), [rows]
        while to_do:
            if error := self._error_of(part := to_do.pop(), keeps_types=True):
                to_do += halves(part) if part[1:] else ()
                found |= {} if part[1:] else {part[0]: error}
            if len(found) > min(self._most, len(rows) // 2):  # so it is the column's type that fails
                return {}
        return found

    def _joined(self, parts: list[Rows]) -> Rows:
        rows = list(chain(*parts))
        if len(parts) == 1 or not self._error_of(rows):
            return rows
        late, early = map(self._joined, halves(parts))
        # Each side in turn stays whole. The one that has cost fewer rows goes on, and in a tie the earlier.
        sides, costs = [self._fitting(early, late), self._fitting(late, early)], [0, 0]
        while min(costs) <= self._most:
            side = costs.index(min(costs))
            try:
                next(sides[side])
            except StopIteration as end:
                return list(end.value)
            costs[side] += 1
        raise self._no_culprit(f"more than {self._most:,} of them would have to go")

    def _fitting(self, kept: Rows, more: Rows) -> Generator[tuple[int, Exception], None, Rows]:
        """Yields each of `more` that fails beside `kept`, and returns `kept` with the others."""
        to_do = [more] * bool(more)
        while to_do:
            if not (error := self._error_of(kept + (part := to_do.pop()))):
                kept = kept + part
            elif part[1:]:
                to_do += halves(part)
            else:
                yield part[0], error
        return sorted(kept)

    def _fitted(self, kept: Rows, more: Rows, most: int | None = None) -> tuple[Rows, Faults]:
        """It gives up, with no rows, once over `most` have failed."""
        left = Faults()
        for row, error in self._fitting(kept, more):
            left[row] = error
            if most is not None and len(left) > most:
                return [], left
        return sorted({*kept, *more} - left.keys()), left

    def _against_the_rival(self, kept: Rows, left: Faults) -> Faults:
        """Try keeping the rows that lost. A tie may go to the earlier only if no other row shows it."""
        if not left or len(left) > self._most:
            return left
        seed, still_left = self._fitted([], sorted(left))
        rival, ousted = self._fitted(seed, kept, most=len(seed))
        if len(rival) > len(kept):
            return self._against_the_rival(*self._fitted(rival, sorted({*ousted, *still_left})))
        undisputed = [row for row in kept if row not in ousted]
        is_a_tie = seed and rival and undisputed and not self._error_of(undisputed)
        if is_a_tie and self._results(undisputed) - self._results(kept):
            raise self._no_culprit("the results for the others depend on which of them goes")
        return left

    def _results(self, rows: Rows) -> Counter[str]:
        values = [value for value, _ in self.attempt(rows, False)]
        records = chain(*(frame_records(each) if is_frame(each) else [each] for each in values))
        return Counter(map(_spelled, records))

    def _no_culprit(self, why: str) -> NoCulpritError:
        error = NoCulpritError(f"Rows that work apart fail together, and {why}. {described(self.error)}")
        return error.with_traceback(self.error.__traceback__)


def _spelled(record: Any) -> str:
    """A gap in another row may make 1.0 of 1."""
    values = record.values() if type(record) is dict else [record]
    return repr([int(each) if type(each) is float and each.is_integer() else each for each in values])
