"""Which rows are totals. Their arithmetic decides; a word such as Total only makes less of it enough."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oryxnb.tables.body import Body, Places
from oryxnb.tables.columns import Columns
from oryxnb.tables.durations import DURATION_PATTERN, seconds_of
from oryxnb.tables.errors import AmbiguityError, column_name, listed, quote, some_of
from oryxnb.tables.exact_sums import exact_sums
from oryxnb.tables.finer_groups import with_finer_groups
from oryxnb.tables.leftovers import ADVICE, note_label, note_names, note_sums, note_unconfirmed, note_whole
from oryxnb.tables.nested import parts_of_higher, with_copies
from oryxnb.tables.numbers import loose_numbers
from oryxnb.tables.outline import near_sums
from oryxnb.tables.parts import lost_figures, search_beside_parts, unlike_the_named
from oryxnb.tables.proof import unproven
from oryxnb.tables.report import Choices, Report
from oryxnb.tables.spellings import Spellings
from oryxnb.tables.sums import (
    EDGE,
    STRONG,
    WEAK,
    Flags,
    Rows,
    find_sums,
    sum_of_the_rest,
)
from oryxnb.tables.total_search import BY_CHANCE, REMARKS, Found
from oryxnb.tables.wholes import Wholes

MOST_ROWS = 1 << 20  # as many as a sheet has. Beyond them, only the last rows can be totals.
_COLUMNS = 8  # of numbers, and of labels, that are looked at
_TOTAL = (
    r"(sub[- ]?|grand ?)?tot(als?|ale|aal|alt|aux)|(zwischen|gesamt)?summe|summa|(ins)?gesamt|razem"
    r"|итого|всего|[合总總小][计計]|총계"
)
_MEAN = r"average|avg|mean|median|mittelwert|durchschnitt|moyenne|promedio|gemiddelde"
_AROUND = r"[[:punct:]\s\d]*"
# Q1 Total, but not Dim Sum
_NAME = rf"(?i)^{_AROUND}(((\S+\s+){{1,5}})?({_TOTAL})|sum\b|(\S+ )?({_MEAN})){_AROUND}$"
_NUMBERED = r"(?i)^sum\W*\d"  # Sum 41
_BARE_NAME = rf"(?i)^{_AROUND}({_TOTAL}){_AROUND}$"
_TOTAL_WORD = rf"(?i)(^|[[:punct:]\s]+)({_TOTAL}|sum)([[:punct:]\s]+|$)"
_PERHAPS_A_NAME = rf"(?i)^{_AROUND}({_TOTAL}|sum)[\s:,(]"  # Total sales, or Total Recall
# Average score, or Mean Streets; Max may be a person.
_PERHAPS_A_STATISTIC = rf"(?i)\b({_MEAN}|(min|max)(imum)?|(low|high)est|count|std?\.? ?dev|std|sd)\b"
_ALL = r"(?i)^\s*(world(wide)?|global|overall|all( \w+s)?)\s*$"
_ONLY_A_NAME = r"(?i)\b(sub|grand)[- ]?total"  # Total alone may be a company
_KEY = re.compile(r"(?i:(^|[\W_])(?<!of[ _])(id|code|zip|fips))$|[a-z](Id|ID|Code)$")  # its sum means nothing
_SKIP: Choices = {"Skip totals": {"totals": True}}
_KEEP: Choices = {"Keep totals": {"totals": False}}
_SHARE_BY_CHANCE = 0.1  # of the rows named as totals may equal some run of the rows beside them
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
        self.body, self.size, self.report = body, rows, report
        amounts = [at for at in sorted(marks) if not _KEY.search(body.grid.labels[at])]
        self.marks = {at: marks[at] for at in _ends(sorted(marks)) if amounts}
        self._wholes = None
        if amounts and 3 < rows <= MOST_ROWS and report.used.totals is not False:
            columns = Columns.of(spelled(), body.shape, marks, mixed, rows)
            numbers = {at: columns.numbers[at] for at in amounts if at in columns.numbers}
            self._wholes = Wholes(replace(columns, numbers=numbers))
        self.names: dict[int, pa.Array] = {}  # columns that only totals filled: a value for every row
        others = [at for at in body.shape.used if at not in marks and at < len(body.grid.labels)]
        ends = pa.concat_tables([body.first, body.last[max(0, len(body.first) + len(body.last) - rows) :]])
        # A column that the first rows of data leave empty may hold just the names of totals.
        sparse = [
            at
            for at, label in enumerate(body.grid.labels)
            if label and at not in marks and at not in body.shape.used and pc.max(ends[at]).as_py()
        ]
        self.described_by = sorted({body.lead, *others[:_COLUMNS], *sparse[:_COLUMNS]})
        self._ends = ends
        self._labels, self._places = pa.table({}), np.zeros(0, np.int64)  # of the rows that were read
        self._only_named: list[int] = []  # rows that a name alone does not get skipped
        self._named_parts: list[int] = []  # rows that a total needs, whatever their name
        self._is_all = False  # would totals=True skip just the same rows?

    @cached_property
    def _is_telling(self) -> Flags:
        """For each column of labels. What every row says, be it Total or one date, sets no row apart."""
        values = [pc.unique(self._ends[at]) for at in self.described_by]
        is_name = _match(pa.concat_arrays(values), f"{_NAME}|{_PERHAPS_A_NAME}")
        parts = np.split(is_name, np.cumsum(list(map(len, values)))[:-1])
        return np.array([[self.size == 1 or (len(part) > 1 and not part.all())] for part in parts])

    def places(self) -> list[int]:
        """The rows to leave out, counted from 0."""
        is_asked_for, places = self.report.used.totals, self._find()
        self._note_leftovers(places)
        if is_asked_for and self.report.warnings:
            self.report.warn("Even with totals=True, some totals may still be among the rows.")
        return places

    def _note_leftovers(self, places: list[int]) -> None:
        if not self._wholes:
            return
        report = self.report
        # What is left is searched as a table of its own would be, so with the names that its rows were given.
        wholes = Wholes(self._wholes.columns.with_words(self.names)) if self.names else self._wholes
        columns, is_doubted = wholes.columns, any(doubt.choices == _SKIP for doubt in report.doubts)
        whole = wholes.find(places) or wholes.counted_again(places)
        if whole and self.names:  # totals=True goes by the file's own labels
            whole = replace(whole, is_all=False)
        if whole and (len(whole.rows) > 1 or not is_doubted):
            note_whole(whole, places, columns, self.body, report)
        elif places:
            note_unconfirmed(places, wholes.by_spread, columns, self.body, report)
        if report.used.totals:
            note_sums(places, columns, self.body, report)
        if not is_doubted and (not whole or whole.parts):
            note_names(
                f"{_PERHAPS_A_NAME}|{_BARE_NAME}|{_ALL}",
                places,
                self._named_parts,
                columns,
                self.body,
                report,
            )

    def _find(self) -> list[int]:
        wanted, body = self.report.used.totals, self.body
        if wanted is False or not self.size or not (self.marks or wanted):
            return []
        if self.size <= body.first.num_rows:
            rows = self._read([body.first])
        elif wanted or self._shows_signs() or self._exact_sums([]):
            rows = self._read(piece for piece, _ in body.pieces())
        else:
            return []
        words = [at for at in self.described_by if at not in self.marks] or self.described_by
        had_name = rows.named.copy()
        found = search_beside_parts(rows, self._labels.select(list(map(self.described_by.index, words))))
        self._named_parts = np.flatnonzero(had_name & ~rows.named).tolist()
        found.doubtful |= {row: STRONG for row in self._exact_sums(found.totals) if rows.hints[row] >= 0}
        found.doubtful = dict(sorted(found.doubtful.items()))
        totals = chosen = self._choose(rows, found)
        again = []
        if wanted and totals:
            totals = with_copies(totals, rows)
            again = parts_of_higher(totals, rows)
        if wanted and found.rough and totals == chosen:
            self.report.warn(
                f"The rows that are left add up to {self._named(found.rough)} only within 1%. "
                "Some may be subtotals of one row or of small numbers, which look like data."
            )
        named_by, taken = totals, []
        if again:
            self.report.note(
                f"Took {self._named(again)} for totals: each is part of a total that other totals add up to."
            )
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
        if kept := sorted({*self._only_named} - {*totals}):
            of_all = np.logical_or.reduce([_match(column, _ALL) for column in self._labels.columns])
            kept = list(dict.fromkeys([*np.setdiff1d(np.flatnonzero(of_all), totals).tolist(), *kept]))
            self.report.warn(
                f"Kept {self._named(kept)}: {_each(kept)} has the name of a total, "
                f"but no sum was found. {ADVICE}"
            )
        if not totals:
            if wanted and not (self._wholes and self._wholes.find([])):  # which gets a note of its own
                end = body.numbers([self.size - 1])[0] - 1
                self.report.note(
                    f"Found no total to skip. If the last row is one, pass last_row={end}.",
                    choices={f"End in row {end}": {"last_row": end}},
                )
            return []
        self._keep_names(named_by if again else totals)
        self._check_emptied(totals)
        self._note_lost_figures(chosen, rows)
        self.report.note(
            f"Skipped the totals row{'s' * (len(totals) > 1)}: {self._named(totals)}. "
            f"To keep {'them' if len(totals) > 1 else 'it'}, pass totals=False.",
            choices=_KEEP,
        )
        if len(self._places) < self.size and len(totals) > 2:
            self.report.note(f"Only the first {MOST_ROWS:,} rows and the last few were searched for totals.")
        remarks = self._remarks_under(totals[-1], rows)
        self.report.use(totals=True if self._is_all else wanted)
        return list(self._places[totals + remarks].tolist())

    def _exact_sums(self, skipped: list[int]) -> list[int]:
        return exact_sums(self._wholes.columns, skipped, STRONG) if self._wholes else []

    def _choose(self, rows: Rows, found: Found) -> list[int]:
        last, totals = len(rows.named) - 1, set(found.totals)
        others = np.setdiff1d(np.flatnonzero(rows.named), found.totals)
        has_amounts = (abs(rows.numbers[others]) > 0).any(axis=1)
        empty, others = others[~has_amounts], others[has_amounts]
        is_only_a_word = self._is_only_a_word(rows, others, len(totals))
        if totals and not is_only_a_word:
            totals.update(empty.tolist())  # of groups with nothing in them
        names = self._labels.take(others).columns
        is_plain = np.logical_or.reduce(
            [np.isin(others, (0, last)), *(_match(column, _NAME) for column in names)]
        )
        is_mixed = len(others) > max(1, len(found.totals) // 4)  # to skip only some would mislead
        no_sums = list((others if totals and is_mixed else others[is_plain]).tolist())
        if is_only_a_word:
            is_bare = np.logical_or.reduce([_match(column, _BARE_NAME) for column in names])
            no_sums = others[is_bare].tolist()
        # A row that is named as a total and outgrows the data is likely one, of rows that are not all shown.
        highest = np.fmax.reduce(rows.numbers[~rows.named], axis=0, initial=0)
        claimed = rows.numbers[no_sums]
        is_large = (claimed > highest).sum(axis=1) * 2 > (~np.isnan(claimed)).sum(axis=1)
        large = [row for row, is_so in zip(no_sums, is_large, strict=True) if is_so]
        values = self._mere_names(rows, found) - {*large * (len(large) <= REMARKS)}
        self._only_named = others.tolist() if self.report.used.totals else sorted(values & {*no_sums})
        no_sums, large = ([row for row in some if row not in values] for some in (no_sums, large))
        found.totals, totals = [row for row in found.totals if row not in values], totals - values
        found.doubtful = {row: digits for row, digits in found.doubtful.items() if row not in values}
        if self.report.used.totals:
            return sorted({*totals, *found.doubtful, *no_sums} or sum_of_the_rest(rows.numbers))
        if not large and no_sums[-1:] == [last] and self._stands_apart(last):  # as a total of rates does
            large = [last]
        likely = [row for row, evidence in found.doubtful.items() if evidence >= STRONG]
        if unlike := unlike_the_named(rows, sorted(found.totals)):
            likely = sorted({*likely, *unlike})
        if self._unproven(rows, sorted(found.totals)):
            likely = sorted({*likely, *found.totals})
        # Revenue is expenses plus profit, and yet data. A total at the end shows that it is a subtotal.
        if 0 in totals and not rows.named[0] and not (last in totals and rows.named[last]):
            self._keep_names(sorted(found.totals))  # that question says more
            likely = sorted({*likely, *found.totals})
        # To keep several that do add up would count their rows twice.
        if is_mixed and len(found.totals) > max(BY_CHANCE, len(others) * _SHARE_BY_CHANCE):
            likely = sorted({*likely, *found.totals})
        for some, why in (likely, "worked out from other rows"), (large, "named so, but no sum was found"):
            if some:
                raise AmbiguityError(
                    f"Its rows may hold totals: {self._named(some)}. {_each(some).title()} is {why}. "
                    f"To skip such rows, pass totals=True. {self._also_skipped(some)}"
                    "To keep every row, pass totals=False.",
                    choices={**_SKIP, **_KEEP},
                )
        if totals and is_mixed and not no_sums:
            found.doubtful, totals = dict.fromkeys(sorted({*found.doubtful, *totals}), WEAK), set()
        if totals and is_mixed:
            self.report.warn(
                f"Kept the rows named as totals, since {self._named(no_sums)} are not sums of the rows "
                "beside them. To skip them all, pass totals=True.",
                choices=_SKIP,
            )
            return []
        no_sums = [row for row in no_sums if row not in found.doubtful]
        for some, why in (no_sums, "not a sum"), ([*found.doubtful], "a sum, but perhaps by chance"):
            if some:
                self.report.warn(
                    f"Kept {self._named(some)}: {_each(some)} is {why}. To skip such rows, pass totals=True.",
                    choices=_SKIP,
                )
        self._is_all = not (no_sums or found.doubtful)
        return sorted(totals)

    def _also_skipped(self, named: list[int]) -> str:
        """A question must name all that its answer takes away."""
        answered = copy(self)
        answered.report, answered.names = Report(replace(self.report.used, totals=True)), {}
        others = np.setdiff1d(np.searchsorted(self._places, answered._find()), named).tolist()
        return f"That also skips {self._named(others)}. " if others else ""

    def _unproven(self, rows: Rows, totals: list[int]) -> list[int]:
        if not totals:
            return []
        names = self._labels.take(totals).columns
        is_plain = np.logical_or.reduce([_match(each, _NAME) & ~_match(each, _NUMBERED) for each in names])
        return unproven(rows, totals, is_plain & rows.named[totals])

    def _mere_names(self, rows: Rows, found: Found) -> set[int]:
        """The named rows amid the data, if no more add up than may by chance: `Sum` may be a measure."""
        has_amounts = (abs(rows.numbers) > 0).any(axis=1)
        data, named = np.flatnonzero(~rows.named & has_amounts), np.flatnonzero(rows.named & has_amounts)
        is_amid = (named > data.min(initial=self.size)) & (named < data.max(initial=0))
        for cells in self._labels.take(named).columns:  # and those at the ends that have the same names
            is_amid |= np.asarray(pc.is_in(cells, pc.unique(cells.filter(is_amid & _match(cells, _NAME)))))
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

    def _keep_names(self, totals: list[int]) -> None:
        """A group's name may stand only in the row of its total."""
        runs, is_outer = np.array(totals) - np.arange(len(totals)), np.zeros(len(totals), bool)
        for at, column in zip(self.described_by, self._labels.columns, strict=True):
            written = pc.utf8_trim_whitespace(column.take(totals))
            names = pc.utf8_trim_whitespace(pc.replace_substring_regex(written, _TOTAL_WORD, " "))
            is_name = _match(names, r"\pL") & ~_match(names, _PERHAPS_A_STATISTIC)
            data = np.delete(np.arange(len(column)), totals)
            # A group without a name has a bare `Subtotal`, or a name in a column further left.
            has_group = is_name | ((is_outer | _match(written, r"\S")) & ~np.isin(runs, runs[is_name]))
            ends, groups = np.array(totals)[has_group], pc.if_else(is_name, names, written).filter(has_group)
            places, names = np.array(totals)[is_name], names.filter(is_name)
            if len(pc.unique(names)) < 2 or not len(data):
                continue
            outer = ends if data[0] < places[0] and places[-1] < data[-1] else places
            label, is_above = column_name(self.body.grid.labels, at), outer[0] < data[0]
            is_one_way = is_above != (outer[-1] > data[-1]) and len(column) == self.size
            if not is_one_way or _match(column.take(data), r"\S").any():
                cells = [chunk for each in self._labels.take(data).columns for chunk in each.chunks]
                kept = pc.utf8_trim_whitespace(pc.unique(pa.chunked_array(cells)))
                lost = pc.unique(names.filter(pc.invert(pc.is_in(names, kept)))).to_pylist()
                if len(lost) > 1 and not self.report.used.totals and self._look_alike(data):
                    raise AmbiguityError(
                        f"Its rows hold totals, but only they have the names {listed(lost)} in {label}, "
                        "which tell its groups apart. To keep every row, pass totals=False. "
                        "To skip the totals and lose those names, pass totals=True.",
                        choices={**_KEEP, **_SKIP},
                    )
                if len(lost) > 1:
                    self.report.note(f"Only the skipped totals had the names {listed(lost)} in {label}.")
                continue
            if not self.report.used.totals and not _match(column.take(places), _TOTAL_WORD).all():
                raise AmbiguityError(
                    f"Its rows hold totals, but only they have a value in {label}: "
                    f"{self._named(totals)}. To skip them and give each value to the rows of its group, "
                    "pass totals=True. To keep every row, pass totals=False.",
                    choices={**_SKIP, **_KEEP},
                )
            nearest = np.searchsorted(ends, np.arange(self.size)) - int(is_above)
            self.names[at] = groups.take(nearest.clip(0, len(ends) - 1)).combine_chunks()
            is_outer |= has_group
            self.report.note(
                f"Gave each row the name of the total {'above' if is_above else 'below'} it in {label}."
            )

    def _check_emptied(self, totals: list[int]) -> None:
        """A column that only totals fill, and not with their names, is never emptied unasked."""
        for at, column in zip(self.described_by, self._labels.columns, strict=True):
            if at in self.names or np.delete(_match(column, r"\S"), totals).any():
                continue
            cells = column.take(totals)
            is_lost = _match(cells, r"\S") & ~_match(cells, f"{_TOTAL_WORD}|{_PERHAPS_A_STATISTIC}|{_ALL}")
            is_named_here = _match(cells, _NAME)
            if not (lost := pc.unique(cells.filter(is_lost & ~is_named_here)).to_pylist()):
                continue
            what = f"a value in {column_name(self.body.grid.labels, at)}: {listed(lost)}"
            if not self.report.used.totals:
                raise AmbiguityError(
                    f"Its rows hold totals, but only they have {what}. To keep every row, pass totals=False. "
                    "To skip the totals and lose that, pass totals=True.",
                    choices={**_KEEP, **_SKIP},
                )
            self.report.note(f"Only the skipped totals had {what}.")

    def _note_lost_figures(self, totals: list[int], rows: Rows) -> None:
        numbers = rows.numbers
        columns = {at: numbers[:, place] for place, at in enumerate(self.marks)}
        if self._wholes:
            columns |= {at: column[:] for at, column in self._wholes.columns.numbers.items()}
        if lost := lost_figures(totals, numbers, columns):
            names = [column_name(self.body.grid.labels, at) for at in sorted({at for _, at in lost})]
            self.report.note(
                f"Lost figures in {some_of(names)} that only the skipped totals had, and none of their rows: "
                f"{self._named(sorted({row for row, _ in lost}))}. To keep them, pass totals=False.",
                choices=_KEEP,
            )

    def _look_alike(self, rows: Places) -> bool:
        """Do the same labels come again and again among them?"""
        labels = self._labels.take(rows)
        return bool(labels.group_by(labels.column_names).aggregate([]).num_rows * 2 <= len(rows))

    def _stands_apart(self, row: int) -> bool:
        above, own = self.body.numbers(self._places[[max(0, row - 1), row]].tolist())
        return own > above + 1 or any(_match(cells, _ONLY_A_NAME)[0] for cells in self._labels.take([row]))

    def _remarks_under(self, total: int, rows: Rows) -> list[int]:
        """A few rows under the last total are a footer, unless they have numbers."""
        below = list(range(total + 1, len(rows.named)))
        if not 0 < len(below) <= REMARKS or self.report.used.last_row or rows.named[below].any():
            return []
        end, last = self.body.numbers(self._places[[total, -1]].tolist())
        if np.isnan(rows.numbers[below]).all():
            self.report.note(
                f"Skipped {self._named(below)}, below the last total. If that is data, pass last_row={last}.",
                choices={f"End in row {last}": {"last_row": last}},
            )
            return below
        is_their_sum = np.isclose(np.nansum(rows.numbers[below], axis=0), rows.numbers[total], 0.01, 0).all()
        if len(below) <= total and not (
            is_their_sum or self.report.used.totals
        ):  # it may stand above its rows
            raise AmbiguityError(
                f"There are numbers below its last total: {self._named(below)}. If they are no data, "
                f"pass last_row={end}. To keep them and skip only the totals, pass totals=True.",
                choices={f"End in row {end}": {"last_row": end}, **_SKIP},
            )
        return []

    def _named(self, rows: list[int]) -> str:
        names, amounts = [], self.marks.keys() - self.body.shape.years  # a bare number names no row
        columns = [
            each
            for at, each in zip(self.described_by, self._labels.columns, strict=True)
            if at not in amounts
        ]
        for row, number in zip(rows, self.body.numbers(self._places[rows[:3]].tolist()), strict=False):
            label = " ".join(filter(None, (column[row].as_py().strip() for column in columns)))
            names.append(f"{quote(label, 40)} in row {number}" if label else f"row {number}")
        return ", ".join(names) + f" and {len(rows) - 3:,} more" * (len(rows) > 3)

    def _shows_signs(self) -> bool:
        """A long table is read again only if its first rows hold totals, or a row at an end stands out."""
        first, last = self._rows(self.body.first), self._rows(self.body.last)
        for rows in (
            first.take(np.arange(100)[: len(first.named)]),
            last.take(np.arange(len(last.named))[::-1]),
        ):
            sizes = np.nan_to_num(abs(rows.numbers))
            usual = sizes[EDGE + 1 :].max(axis=0, initial=0)
            has_hints = rows.hints[: EDGE + 1].max(initial=0) > rows.hints[EDGE + 1 :].max(initial=0)
            if rows.named.any() or has_hints or ((sizes[: EDGE + 1] > 5 * usual) & (usual > 0)).any():
                return True
        both_ways = first.numbers, first.numbers[::-1]
        return bool(first.named.any() or find_sums(first, STRONG) or any(map(near_sums, both_ways)))

    def _read(self, pieces: Iterable[pa.Table]) -> Rows:
        """Rows beyond `MOST_ROWS` are added up as they come."""
        parts, labels, places, start = [], [], [], 0
        for piece in pieces:
            if not piece.num_rows:
                continue
            rows, own = self._rows(piece), np.arange(piece.num_rows)
            middle = (start + own >= MOST_ROWS) & (start + own < self.size - self.body.last.num_rows)
            if middle.any():
                one = int(middle.argmax())
                rows.numbers[one], rows.named[one] = np.nansum(rows.numbers[middle], axis=0), False
                rows.hints[one] = -100
                own = own[~middle | (own == one)]
            parts.append(rows.take(own))
            labels.append(piece.select(self.described_by).take(own))
            places.append(start + own)
            start += piece.num_rows
        joined = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("numbers", "named", "hints")
        )
        self._labels, self._places = pa.concat_tables(labels), np.concatenate(places)
        return Rows(*joined)

    def _rows(self, piece: pa.Table) -> Rows:
        numbers = np.full((piece.num_rows, len(self.marks)), np.nan)
        for place, (at, mark) in enumerate(self.marks.items()):
            column = piece.column(at).combine_chunks()
            if at in self.body.grid.durations:
                numbers[:, place] = seconds_of(pc.if_else(_match(column, DURATION_PATTERN), column, None))
            else:
                numbers[:, place] = loose_numbers(column, mark)
        cells = pa.chunked_array(
            [chunk for at in self.described_by for chunk in piece.column(at).chunks], pa.string()
        ).combine_chunks()
        # All columns at once, since an expression takes longer to compile than to match.
        named, perhaps, mean, has_digit, present = (
            _match(cells, pattern).reshape(len(self.described_by), -1)
            for pattern in (_NAME, _PERHAPS_A_NAME, _PERHAPS_A_STATISTIC, r"\d", r"\S")
        )
        named, perhaps = named & self._is_telling, perhaps & self._is_telling
        families = np.array([[self.body.shape.typed.get(at, "text")] for at in self.described_by])
        present = np.where(np.isin(families, ["date", "number"]), has_digit, present)
        bare = (~present & (present.mean(axis=1, keepdims=True) > 0.5)).any(axis=0)
        dated = (present & (families == "date") & self._is_telling).any(axis=0)
        # A total lacks what describes one row of data. A payment that equals the bills above it has a date.
        return Rows(
            numbers,
            named.any(axis=0) | (perhaps.any(axis=0) & ~dated),
            np.where(dated, -100, 2 * bare + 3 * mean.any(axis=0)).astype(np.int8),
        )


def _each(rows: list[int]) -> str:
    return "each" if len(rows) > 1 else "it"


def _match(column: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(column, pattern))


def _ends(columns: list[int]) -> list[int]:
    return columns if len(columns) <= _COLUMNS else columns[: _COLUMNS // 2] + columns[-_COLUMNS // 2 :]
