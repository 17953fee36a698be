"""Which rows are totals. Their arithmetic decides; a word such as Total only makes less of it enough."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Body, Places
from oryxnb.tables.columns import Columns
from oryxnb.tables.exact_sums import exact_sums
from oryxnb.tables.finer_groups import with_finer_groups
from oryxnb.tables.leftovers import note_label, note_names, note_near, note_sums, note_unconfirmed, note_whole
from oryxnb.tables.near_totals import near_total
from oryxnb.tables.nested import parts_of_higher, with_copies
from oryxnb.tables.only_in_totals import OnlyInTotals
from oryxnb.tables.parts import search_beside_parts, unlike_the_named
from oryxnb.tables.proof import by_chance, unproven
from oryxnb.tables.report import Report
from oryxnb.tables.spellings import Spellings
from oryxnb.tables.sums import STRONG, WEAK, Rows, sum_of_the_rest
from oryxnb.tables.total_names import (
    ALL,
    BARE_NAME,
    NAME,
    NUMBERED,
    ONLY_A_NAME,
    PERHAPS_A_NAME,
    SURE_NAME,
    match,
)
from oryxnb.tables.total_notes import NO_SUM, SKIP, TotalNotes
from oryxnb.tables.total_rows import MOST_ROWS, TotalRows
from oryxnb.tables.total_search import BY_CHANCE, REMARKS, Found
from oryxnb.tables.wholes import Wholes

_KEY = re.compile(r"(?i:(^|[\W_])(?<!of[ _])(id|code|zip|fips))$|[a-z](Id|ID|Code)$")  # its sum means nothing
_SHARE_BY_CHANCE = 0.1  # of the rows named as totals may equal some run of the rows beside them
_RARE = 500  # rows for each that only has the name of a total
_LARGER = 1.5  # than a usual row, as a total of even two rows is
_MOST = 2 / 3  # of the numbers in totals are that large


class Totals:
    """After a pass over `body`. `marks` has the decimal mark of each column of numbers.

    Those in `mixed` also hold words. `spelled` gives the columns of each piece again.
    """

    def __init__(
        self,
        body: Body,
        rows: int,
        marks: dict[int, str],
        mixed: list[int],
        spelled: Callable[[], Iterable[list[Spellings]]],
        report: Report,
    ) -> None:
        self.body, self.size = body, rows
        amounts = [at for at in sorted(marks) if not _KEY.search(body.grid.labels[at])]
        self._wholes = None
        if amounts and 3 < rows <= MOST_ROWS and report.used.totals is not False:
            columns = Columns.of(spelled(), body.shape, marks, mixed, rows)
            numbers = {at: columns.numbers[at] for at in amounts if at in columns.numbers}
            self._wholes = Wholes(replace(columns, numbers=numbers))
        self.table = TotalRows(body, rows, marks)
        if not amounts:
            self.table.marks = {}
        self._only_named: list[int] = []  # rows that a name alone does not get skipped
        self._named_parts: list[int] = []  # rows that are data, whatever their name
        self._is_all = False  # would totals=True skip just the same rows?
        self._report_to(report)

    def _report_to(self, report: Report) -> None:
        self.report = report
        self._notes, self._only = TotalNotes(self.table, report), OnlyInTotals(self.table, report)

    @property
    def names(self) -> dict[int, pa.Array]:
        return self._only.names

    def places(self) -> list[int]:
        """The rows to leave out, counted from 0."""
        self._note_leftovers(places := self._find())
        return places

    def _note_leftovers(self, places: list[int]) -> None:
        if not self._wholes:
            return
        report = self.report
        # What is left is searched as a table of its own would be, so with the names that its rows were given.
        wholes = Wholes(self._wholes.columns.with_words(self.names)) if self.names else self._wholes
        columns, is_doubted = wholes.columns, any(doubt.choices == SKIP for doubt in report.doubts)
        whole = wholes.find(places) or wholes.counted_again(places)
        if whole and self.names:  # totals=True goes by the file's own labels
            whole = replace(whole, is_all=False)
        if whole and (len(whole.rows) > 1 or not is_doubted):
            note_whole(whole, places, columns, self.body, report)
        elif places:
            note_unconfirmed(places, wholes.by_spread, columns, self.body, report)
        if not (whole or report.warnings) and (near := near_total(wholes, places)):
            note_near(near, columns, self.body, report)
        if report.used.totals:
            note_sums(places, columns, self.body, report)
        if not is_doubted and (not whole or whole.parts):
            note_names(
                f"{PERHAPS_A_NAME}|{BARE_NAME}|{ALL}",
                places,
                self._named_parts,
                columns,
                self.body,
                report,
            )

    def _find(self) -> list[int]:
        wanted, body = self.report.used.totals, self.body
        if wanted is False or not self.size or not (self.table.marks or wanted):
            return []
        if self.size <= body.first.num_rows:
            rows = self.table.read([body.first])
        elif wanted or self.table.shows_signs() or self._exact_sums([]):
            rows = self.table.read(piece for piece, _ in body.pieces())
        else:
            return []
        had_name = rows.named.copy()
        found = search_beside_parts(rows, self.table.words)
        self._named_parts = np.flatnonzero(had_name & ~rows.named).tolist()
        chance = by_chance(rows, found.totals, [*found.doubtful])
        found.totals = [row for row in found.totals if row not in chance]
        found.doubtful = {row: digits for row, digits in found.doubtful.items() if row not in chance}
        found.doubtful |= {row: STRONG for row in self._exact_sums(found.totals) if rows.hints[row] >= 0}
        found.doubtful = dict(sorted(found.doubtful.items()))
        totals = chosen = self._choose(rows, found)
        again = []
        if wanted and totals:
            totals = with_copies(totals, rows)
            again = parts_of_higher(totals, rows)
        if wanted and found.rough and totals == chosen:
            self._notes.rough(found.rough)
        named_by, taken = totals, []
        if again:
            self._notes.nested(again)
            totals = sorted({*totals, *again})
        while self._wholes and (wanted or totals) and (whole := self._wholes.find(totals)) and whole.is_all:
            self._is_all = False
            if not wanted:
                break
            whole = with_finer_groups(whole, totals, self._wholes)
            totals = sorted([*totals, *whole.rows.tolist()])
            taken.append(partial(note_label, whole, self._wholes.columns, body, self.report))
        for note in taken:
            note(totals)
        skipped = {*totals}
        self._notes.kept_by_chance([row for row in chance if row not in skipped | found.doubtful.keys()])
        if kept := [row for row in dict.fromkeys(self._only_named) if row not in skipped]:
            self._notes.kept_names(kept)
        if not totals:
            if wanted and not (kept or (self._wholes and self._wholes.find([]))):  # those have notes
                self._notes.none_found()
            return []
        self._only.keep_names(named_by if again else totals)
        self._only.check_emptied(totals)
        self._only.note_lost_figures(chosen, rows, self._wholes.columns if self._wholes else None)
        self._notes.skipped(totals)
        remarks = self._remarks_under(totals[-1], rows)
        self.report.use(totals=True if self._is_all else wanted)
        return list(self.table.places[totals + remarks].tolist())

    def _exact_sums(self, skipped: list[int]) -> list[int]:
        return exact_sums(self._wholes.columns, skipped, STRONG) if self._wholes else []

    def _choose(self, rows: Rows, found: Found) -> list[int]:
        every, last, totals = np.arange(len(rows.named)), len(rows.named) - 1, set(found.totals)
        others = np.setdiff1d(np.flatnonzero(rows.named), found.totals)
        has_amounts = np.append((abs(rows.numbers) > 0).any(axis=1), True)
        empty, others = others[~has_amounts[others]], others[has_amounts[others]]
        empty = empty[~(has_amounts[empty - 1] & has_amounts[empty + 1]) | self.table.says(BARE_NAME, empty)]
        is_only_a_word = self._is_only_a_word(rows, others, len(totals))
        if totals and not is_only_a_word:
            totals.update(empty.tolist())  # of groups with nothing in them
        names = self.table.labels.take(others).columns
        is_plain = np.logical_or.reduce(
            [np.isin(others, (0, last)), *(match(column, NAME) for column in names)]
        )
        is_mixed = len(others) > max(1, len(found.totals) // 4)  # to skip only some would mislead
        no_sums = list((others if totals and is_mixed else others[is_plain]).tolist())
        if is_only_a_word:
            is_bare = np.logical_or.reduce([match(column, BARE_NAME) for column in names])
            no_sums = others[is_bare].tolist()
        # A row that is named as a total and outgrows the data is likely one, of rows that are not all shown.
        highest = np.fmax.reduce(rows.numbers[~rows.named], axis=0, initial=0)
        claimed = rows.numbers[no_sums]
        is_large = (claimed > highest).sum(axis=1) * 2 > (~np.isnan(claimed)).sum(axis=1)
        large = [row for row, is_so in zip(no_sums, is_large, strict=True) if is_so]
        values = self._mere_names(rows, found) - {*large * (len(large) <= REMARKS)}
        found.totals, totals = [row for row in found.totals if row not in values], totals - values
        found.doubtful = {row: digits for row, digits in found.doubtful.items() if row not in values}
        if len(values) <= min(REMARKS, last / _RARE):  # as a band called Total is among thousands
            self._named_parts += values
            others, no_sums = np.setdiff1d(others, [*values]), [row for row in no_sums if row not in values]
        # What totals=True skips, whether or not it adds up.
        bare, of_all = (np.flatnonzero(self.table.says(each, every)).tolist() for each in (SURE_NAME, ALL))
        by_name = {*bare} - {*self._named_parts}
        by_name |= {*compress(large, self.table.says(BARE_NAME, large))} - values
        if self.report.used.totals:
            self._only_named = [*others[:1].tolist(), *of_all, *others.tolist()] if len(others) else []
            return sorted({*totals, *found.doubtful, *by_name} or sum_of_the_rest(rows.numbers))
        mere = [row for row in no_sums if row in values]
        no_sums, large = ([row for row in some if row not in values] for some in (no_sums, large))
        if not large and no_sums[-1:] == [last] and self._stands_apart(last):  # as a total of rates does
            large = [last]
        likely = [row for row, evidence in found.doubtful.items() if evidence >= STRONG]
        if unlike := unlike_the_named(rows, sorted(found.totals)):
            likely = sorted({*likely, *unlike})
        if self._unproven(rows, sorted(found.totals)):
            likely = sorted({*likely, *found.totals})
        # Revenue is expenses plus profit, and yet data. A total at the end shows that it is a subtotal.
        if 0 in totals and not rows.named[0] and not (last in totals and rows.named[last]):
            self._only.keep_names(sorted(found.totals))  # that question says more
            likely = sorted({*likely, *found.totals})
        # To keep several that do add up would count their rows twice.
        if is_mixed and len(found.totals) > max(BY_CHANCE, len(others) * _SHARE_BY_CHANCE):
            likely = sorted({*likely, *found.totals})
        for some, why in (
            (likely, "about equal to a sum or a statistic of other rows"),
            (sorted(by_name & {*large}), NO_SUM),
        ):
            if some:
                raise self._notes.question(some, why, self._also_skipped(some))
        if large == [last] and last not in found.doubtful:
            raise self._notes.question_on_last(last)
        if totals and is_mixed:
            found.doubtful, totals = dict.fromkeys(sorted({*found.doubtful, *totals}), WEAK), set()
        no_sums = sorted({*no_sums, *mere} - found.doubtful.keys())
        kept = [row for row in no_sums if row not in by_name]
        self._only_named = kept[:1] + of_all * bool(mere) + kept
        for some, why in (
            ([row for row in no_sums if row in by_name], NO_SUM),
            ([*found.doubtful], "about equal to a sum, perhaps by chance"),
        ):
            if some:
                self._notes.kept(some, why, self._also_skipped([*some, *totals]))
        self._is_all = not (found.doubtful or by_name - totals)
        return sorted(totals)

    def _also_skipped(self, named: list[int]) -> list[int]:
        """The other rows that totals=True would skip."""
        answered = copy(self)
        answered._report_to(Report(replace(self.report.used, totals=True)))
        return list(np.setdiff1d(np.searchsorted(self.table.places, answered._find()), named).tolist())

    def _unproven(self, rows: Rows, totals: list[int]) -> list[int]:
        if not totals:
            return []
        names = self.table.labels.take(totals).columns
        is_plain = np.logical_or.reduce([match(each, NAME) & ~match(each, NUMBERED) for each in names])
        return unproven(rows, totals, is_plain & rows.named[totals])

    def _mere_names(self, rows: Rows, found: Found) -> set[int]:
        """The named rows amid the data, if no more add up than may by chance: `Sum` may be a measure."""
        has_amounts = (abs(rows.numbers) > 0).any(axis=1)
        data, named = np.flatnonzero(~rows.named & has_amounts), np.flatnonzero(rows.named & has_amounts)
        is_amid = (named > data.min(initial=self.size)) & (named < data.max(initial=0))
        for cells in self.table.labels.take(named).columns:  # and those at the ends that have the same names
            is_amid |= np.asarray(pc.is_in(cells, pc.unique(cells.filter(is_amid & match(cells, NAME)))))
        amid = set(named[is_amid].tolist())
        return amid if len(amid & {*found.totals, *found.doubtful}) < len(amid) * _SHARE_BY_CHANCE else set()

    def _is_only_a_word(self, rows: Rows, no_sums: Places, sums: int) -> bool:
        """As `Average` is among grades: it is on many rows that are no sums, and no larger than the rest."""
        if len(no_sums) <= max(REMARKS, sums) or rows.named.all():
            return False
        votes = []
        for sizes in abs(rows.numbers).T:
            named, rest = (part[part > 0] for part in (sizes[no_sums], sizes[~rows.named]))
            if len(named) and len(rest):
                votes.append((named > _LARGER * np.median(rest)).mean())
        return sum(votes) <= _MOST * len(votes)

    def _stands_apart(self, row: int) -> bool:
        above, own = self.body.numbers(self.table.places[[max(0, row - 1), row]].tolist())
        return own > above + 1 or any(match(cells, ONLY_A_NAME)[0] for cells in self.table.labels.take([row]))

    def _remarks_under(self, total: int, rows: Rows) -> list[int]:
        """A few rows under the last total are a footer, unless they have numbers."""
        below = list(range(total + 1, len(rows.named)))
        if not 0 < len(below) <= REMARKS or self.report.used.last_row or rows.named[below].any():
            return []
        if np.isnan(rows.numbers[below]).all():
            self._notes.skipped_below(below)
            return below
        is_their_sum = np.isclose(np.nansum(rows.numbers[below], axis=0), rows.numbers[total], 0.01, 0).all()
        if len(below) <= total and not (is_their_sum or self.report.used.totals):  # it may be above its rows
            raise self._notes.question_on_rows_below(below)
        return []
