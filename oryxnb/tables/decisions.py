"""Settles each column's type from the evidence, and says in notes what a reader might not expect."""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa

from oryxnb.errors import suggest
from oryxnb.tables.dates import DAY_COUNTS, LATEST_YEAR, SERIAL_DATES, SHORT_DATE
from oryxnb.tables.errors import (
    AmbiguityError,
    TableError,
    by_number,
    column_name,
    label_at,
    listed,
    quote,
    some_of,
)
from oryxnb.tables.evidence import MOST_STRAYS, Evidence
from oryxnb.tables.grid import Grid
from oryxnb.tables.options import ReadOptions
from oryxnb.tables.report import Choices, Report

_CODE_NAME = re.compile(r"(^|[\W_])(id|code|zip|postcode|phone|tel|mobile|fax|ip|version|ssn)($|[\W_])", re.I)
_DOTTED_NAME = re.compile(r"(^|[\W_])(version|code|section)$", re.I)
DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(dates?|datum|fecha|dob)($|[\W_\d])|^(day|timestamp)$|_(at|on)$)|Date(?![a-z])"
)
_YEARS_AHEAD = 10  # a two-digit year further off is as likely a century ago
_PAST_YEARS = 3_000  # smaller numbers under the name of a date are years, months or days
_LISTED = 6
_UNSURE_FOR_ONE = 3  # one cell can vouch for so many against the separator
_MARKS_IN_A_ROW = 3  # more words than that are no marks for a missing value

_WHY_TEXT = {
    "leading zeros": "Kept {} as text, for the leading zeros.",
    "codes": "Kept {} as text: the values look like codes, not amounts.",
    "long numbers": "Kept {} as text: a number type would lose digits.",
    "mixed units": "Kept {} as text: the values are not all in one unit.",
    "shortened": "Kept {} as text: numbers with a letter such as K or M are not multiplied out.",
}
_READ_MARKS = "Read {marks} as missing in {}."
_KEPT_MARKS = "Kept {marks} as text in {}. If it means no value, pass missing={missing}."
_ABOUT_TEXT = {
    "padding": "Removed spaces around the text in {}.",
    "accents": "Joined accents to their letters in {}, as they are typed.",
    "no-break spaces": "Kept the no-break spaces in {}. They look like spaces, but don't equal them.",
}
_HOW_READ = {
    "brackets": "Read numbers in brackets as negative in {}.",
    "offsets": "Converted the times in {} to UTC.",
}
_CHOICES: dict[str, Choices] = {
    "number": {"Decimal point": {"decimal": "."}, "Decimal comma": {"decimal": ","}},
    "date": {"Day first": {"dayfirst": True}, "Month first": {"dayfirst": False}},
}
_OPTIONS: dict[str, dict[str, str | bool]] = {
    "decimal": {"point": ".", "comma": ","},
    "dayfirst": {"dayfirst": True, "monthfirst": False},
}


@dataclass(frozen=True)
class Decision:
    position: int
    label: str
    convention: str
    type: pa.DataType
    epoch: str | None = None  # from which its numbers count days


RowNumber = Callable[[int], int]  # from a row's place in the table to its number in the file


def one_by_one(place: int) -> int:
    """For a file with no header, such as JSON."""
    return place + 1


def decide(grid: Grid, columns: list[Evidence], report: Report, row_number: RowNumber) -> list[Decision]:
    options = report.used
    for label in () if isinstance(options.text, bool) else options.text:
        if all(
            label not in (own, label_at(grid.labels, at), by_number(at)) for at, own in enumerate(grid.labels)
        ):
            raise TableError(
                f"text= names {label!r}, which is no column.{suggest(label, grid.labels)}", "text"
            )
    chooser = _TypeChooser(
        grid, [replace(column, remarks=set(column.remarks)) for column in columns], options, row_number
    )
    decisions = [decision for at in range(len(columns)) if (decision := chooser.decide(at))]
    for (note, *about), names in chooser.notes.items():
        columns_named = some_of(names, _LISTED)
        if marks := sorted(chooser.marks.get(note, ())):
            missing = [*options.missing, *marks]
            said = note.format(columns_named, marks=", ".join(map(quote, marks)), missing=missing)
        else:
            said = note.replace("{}", columns_named, 1)
        report.note(said, *about, choices=chooser.choices.get(note))
    # A convention stands for the file only if every column that could tell agrees.
    told = {
        each.convention
        for each in decisions
        if len(columns[each.position].types or ()) == 1 or columns[each.position].two_ways
    }
    for option, values in _OPTIONS.items():
        if getattr(options, option) is None and len(found := told & values.keys()) == 1:
            report.use(**{option: values[found.pop()]})
    return decisions


def is_exact(labels: list[str], at: int, options: ReadOptions) -> bool:
    if isinstance(options.text, bool):
        return options.text
    is_named = labels[at] in options.text or label_at(labels, at) in options.text
    return is_named or (by_number(at) in options.text and by_number(at) not in labels)


def _may_be_a_mark(value: str, family: str) -> bool:
    """`404 error` may hold a number, but no date."""
    is_no_date = family == "date" and re.fullmatch(r"(?=.*[^\W\d]{3})\D*\d{3}\D*", value)
    return quote(value) == repr(value) and not re.search(".:$" if is_no_date else "[1-9]|.:$", value)


def _marks_among(columns: list[Evidence]) -> list[str]:
    """The strays of those that have only a few marks such as `n.d.`. 16a is a value, and `Sum:` a label."""
    marks = [
        value
        for column in columns
        if all(_may_be_a_mark(value, column.family) for value in column.strays)
        for value in column.strays
    ]
    is_a_header = len({column.strays[0] for column in columns}) > _MARKS_IN_A_ROW
    return [] if is_a_header or len(set(marks)) > MOST_STRAYS else marks


class _TypeChooser:
    def __init__(
        self, grid: Grid, columns: list[Evidence], options: ReadOptions, row_number: RowNumber
    ) -> None:
        self.grid, self.columns, self.options, self.row_number = grid, columns, options, row_number
        self.notes: dict[tuple[str, ...], list[str]] = {}  # a sentence and its options: the columns in it
        self.choices: dict[str, Choices] = {}  # by the sentence
        self.marks: dict[str, set[str]] = defaultdict(set)  # of all the columns in a sentence
        # Columns that one row turned to text share a note.
        self.strays: dict[tuple[int, str], list[Evidence]] = defaultdict(list)
        for at, column in enumerate(columns):
            if column.strays and "mixed units" not in column.remarks and options.has_column(at):
                self.strays[column.stray_row, column.family].append(column)
        self.number_marks = {
            mark for each in columns if each.types and each.family == "number" for mark in each.marks
        }
        # Conventions that some column leaves no doubt about.
        self.shown = {
            name for column in columns if len(column.types or ()) == 1 for name in column.types or ()
        }

    def decide(self, at: int) -> Decision | None:
        column, label = self.columns[at], self.grid.labels[at]
        if not self.options.has_column(at):
            return None
        if not label and column.types is None and not column.marks and len(self.columns) > 1:
            self._note("Skipped {}, with no label and no values.", at)
            return None
        label = label_at(self.grid.labels, at)
        if is_exact(self.grid.labels, at, self.options):
            return Decision(at, label, "exact", pa.string())
        if column.types is None and column.marks <= self.number_marks and self._is_amid_numbers(at):
            self._explain_values(at, "point", only_way=False)
            return Decision(at, label, "point", pa.float64())
        ruled_out = self.grid.ruled_out.get(at, set())
        if "point" in ruled_out and self.options.decimal:
            ruled_out = {"boolean"}
        types = {name: found for name, found in (column.types or {}).items() if name not in ruled_out}
        is_amount = "point" in types and "commas" in column.remarks  # no code is written as 6,765
        is_code = "numbering" in column.remarks or column.remarks & {"months", "no months"} == {"months"}
        is_code = is_code or bool(_DOTTED_NAME.search(label))
        if pa.float64() in types.values() and not is_amount and is_code:  # 1.10 is not 1.1
            types = {}
            column.remarks.add("codes")
        if types and column.minuses.are_no_signs:
            example = quote(column.minuses.example)
            self._note(f"Kept {{}} as text: the minus in {example} may mark a range, not a sign.", at)
            return Decision(at, label, "text", pa.string())
        if (
            types
            and column.remarks & {"year first", "year last"} == {"year first"}
            and self.options.dayfirst is None
        ):
            self._note(
                "Kept {} as text: the year may be first or last in its dates. If it is last, pass dayfirst=. "
                "If it is first, use pandas.to_datetime with yearfirst=True.",
                at,
                "dayfirst",
            )
            return Decision(at, label, "text", pa.string())
        if types and (option := self._overruling(at, types)):
            other = "the other decimal mark" if option == "decimal" else "day and month the other way round"
            self._note(
                f"Kept {{}} as text: the values would need {other}. If they do, pass {option}=.",
                at,
                option,
            )
            return Decision(at, label, "text", pa.string())
        if not types:
            self._explain_text(at)
            return Decision(at, label, "text", pa.string())
        convention = self._choose(at) if len(types) > 1 and column.two_ways else next(iter(types))
        if len(types) == 1:
            self._refuse_to_follow_a_few(at, convention)
        # A name may keep 612 345 678 as text, but it has no say in which number a value is.
        if not is_amount and f"thousands {convention}" in column.remarks and _CODE_NAME.search(label):
            self._note(_WHY_TEXT["codes"], at)
            return Decision(at, label, "text", pa.string())
        self._explain_values(at, convention, only_way=len(types) == 1)
        if epoch := self._epoch(at):
            moment = pa.date32() if types[convention] == pa.int64() else pa.timestamp("us")
            return Decision(at, label, convention, moment, epoch)
        return Decision(at, label, convention, types[convention])

    def _is_amid_numbers(self, at: int) -> bool:
        sides = (range(at - 1, -1, -1), range(at + 1, len(self.columns)))
        filled = (
            (self.columns[place] for place in side if self.columns[place].types is not None) for side in sides
        )
        left, right = (next(side, Evidence()) for side in filled)
        nearest = [left] if self.columns[at].marks and right.types is None else [left, right]
        return all(column.types and column.family == "number" for column in nearest)

    def _refuse_to_follow_a_few(self, at: int, convention: str) -> None:
        """One stray 1,5 would make 1.001 and all its neighbours a thousand times too large."""
        column, usual = self.columns[at], "comma" if self.grid.separator == ";" else "point"
        if self.options.decimal or convention == usual or at in self.grid.ruled_out:
            return
        if f"thousands {convention}" not in column.remarks or column.unsure <= _UNSURE_FOR_ONE * column.sure:
            return
        if not any(
            list(other.types or ()) == [convention] and other.sure > max(other.unsure, 1)
            for other in self.columns
        ):
            raise AmbiguityError(
                f"In {self._column(at)}, {column.unsure:,} values such as "
                f"{quote(column.unsure_example)} can be read with a decimal point or a decimal comma, and "
                f"only {column.sure:,} must have a decimal {convention}. Pass decimal='.' or decimal=','.",
                choices=_CHOICES["number"],
            )

    def _overruling(self, at: int, types: dict[str, pa.DataType]) -> str | None:
        """The option that rules out the only way to read a column."""
        decimal = self.options.decimal
        if not decimal and self.grid.separator == "," and "point" in self.shown:
            decimal = "."  # so "1,10" is a list, or some other text
        if "comma" in self.grid.ruled_out.get(at, ()):  # the file holds them as numbers, not as text
            decimal = None
        for option, given in ("decimal", decimal), ("dayfirst", self.options.dayfirst):
            if given is not None and all(_OPTIONS[option].get(name, given) != given for name in types):
                return option
        return None

    def _epoch(self, at: int) -> str | None:
        """Of numbers that are dates which have lost their format."""
        column, given = self.columns[at], self.options.epoch
        low, high = DAY_COUNTS if given else SERIAL_DATES
        is_named = column.family == "number" and DATE_NAME.search(self.grid.labels[at])
        if given is False or any(column.units) or not is_named:
            return None
        epoch = str(given or self.grid.epoch)
        if not low < column.low <= column.high < high:
            if column.high > _PAST_YEARS and column.low < DAY_COUNTS[1]:
                self._explain_day_counts(at, epoch, column.low if column.low <= low else column.high)
            return None
        self._note(
            f"Read the numbers in {{}} as dates: days since {epoch}. To keep the numbers, pass epoch=False.",
            at,
            "epoch",
        )
        return epoch

    def _explain_day_counts(self, at: int, epoch: str, odd: float) -> None:
        beyond = [end for end in (self.columns[at].low, self.columns[at].high) if abs(end) >= DAY_COUNTS[1]]
        fix = f"If they are dates, counted in days since {epoch}, pass epoch={epoch!r}"
        if beyond:
            odd = beyond[0]
            fix += f" and missing={[*self.options.missing, f'{odd:.15g}']}"
        self._note(f"Kept {{}} as numbers, since {odd:.15g} is an unlikely date. {fix}.", at, "epoch")

    def _explain_years(self, at: int) -> None:
        latest, given, now = self.columns[at].latest, self.options.latest_year, dt.date.today().year
        if not given and latest > now + _YEARS_AHEAD:
            raise AmbiguityError(
                f"The year {latest % 100:02} in {self._column(at)} can be {latest - 100} or {latest}. "
                f"Pass the last year that its dates can have, such as latest_year={now}.",
                choices={"In the past": {"latest_year": now}, f"Up to {latest}": {"latest_year": latest}},
            )
        last = given or LATEST_YEAR
        self._note(
            f"Read two-digit years as {last - 99} to {last} in {{}}. If that is wrong, pass latest_year=.",
            at,
            "latest_year",
        )

    def _choose(self, at: int) -> str:
        """Between two conventions that both fit. Only the options, or the rest of the file, can tell."""
        column = self.columns[at]
        example = str(column.two_ways)
        if column.family == "date":
            if self.options.dayfirst is not None:
                return "dayfirst" if self.options.dayfirst else "monthfirst"
            shown = self.shown & {"dayfirst", "monthfirst"}
            if len(shown) == 1 or (not shown and re.match(r"\d+\.", example)):  # no country writes 12.31.2024
                convention = min(shown or {"dayfirst"})
                self._note(
                    f"Read the {convention[:-5]} first in {{}}. If that is wrong, pass dayfirst=.",
                    at,
                    "dayfirst",
                )
                return convention
            fix = "day first or month first. Pass dayfirst=True or dayfirst=False."
        else:
            if self.options.decimal:
                return "point" if self.options.decimal == "." else "comma"
            if mark := self._decimal_mark(at):
                return mark
            fix = "with a decimal point or a decimal comma. Pass decimal='.' or decimal=','."
        message = f"The values in {self._column(at)}, such as {quote(example)}, can be read {fix}"
        raise AmbiguityError(message, choices=_CHOICES[column.family])

    def _decimal_mark(self, at: int) -> str | None:
        """For values such as 1.250. None if nothing speaks for a mark, or something speaks against it."""
        column, separator = self.columns[at], self.grid.separator
        shown = self.shown & {"point", "comma"} | {each.proven for each in self.columns if each.proven}
        as_decimal, as_thousands = ("point", "comma") if "." in str(column.two_ways) else ("comma", "point")
        if shown == {"comma"} and separator not in (",", None):
            mark = "comma"
        elif shown == {"point"} or (as_decimal == "point" and shown != {"comma"} and separator != ";"):
            mark = "point"
        elif not shown and separator == ",":  # where the comma is a decimal mark, it is not the separator
            self._note(
                "Read the comma as a thousands mark in {}. If it is a decimal mark, pass decimal=','.",
                at,
                "decimal",
            )
            column.remarks.discard("thousands point")
            return "point"
        else:
            return None
        if column.proven:
            return mark if column.proven == mark else None
        is_doubted = mark == as_decimal and column.is_like_thousands
        if mark == as_decimal and (self._has_thousands(as_thousands) or (is_doubted and not shown)):
            return None
        is_guess = (not shown and column.largest_bare < 1_000) or (mark, separator) == ("point", ";")
        if is_doubted or is_guess:
            other = _OPTIONS["decimal"]["comma" if mark == "point" else "point"]
            self._note(
                f"Read {{}} with a decimal {mark}. If that is wrong, pass decimal={other!r}.", at, "decimal"
            )
        return mark

    def _has_thousands(self, convention: str) -> bool:
        """Does some column surely have the thousands marks that go with this decimal mark?"""
        return any(
            each.proven == convention
            or (list(each.types or ()) == [convention] and f"thousands {convention}" in each.remarks)
            for each, label in zip(self.columns, self.grid.labels, strict=True)
            if not _CODE_NAME.search(label)
        )

    def _explain_values(self, at: int, convention: str, only_way: bool) -> None:
        column = self.columns[at]
        for remark in sorted(column.remarks & _HOW_READ.keys()):
            self._note(_HOW_READ[remark], at)
        if column.minuses.example:
            self._note(
                "Read numbers that end in a minus as negative in {}. If it is no sign, pass text=.", at
            )
        if "last zeros" in column.remarks:
            self._note("Read {} as numbers, so 1.10 is the same as 1.1. If they are codes, pass text=.", at)
        if column.latest:
            self._explain_years(at)
        if convention == "comma" and self.grid.separator == "," and not self.options.decimal:
            self._note(
                "Read numbers with a decimal comma in {}. If they are text, pass decimal='.'.", at, "decimal"
            )
        elif convention == "comma":
            self._note("Read numbers with a decimal comma in {}.", at)
        if f"thousands {convention}" in column.remarks:
            self._note("Removed thousands marks in {}.", at)
        if only_way and column.family == "date":
            self._note(f"Read the {convention[:-5]} first in {{}}.", at)
        if unit := "".join(column.units):
            self._note(f"Took the unit {unit} off the numbers in {{}}.", at)
        if column.marks:
            self._note(_READ_MARKS, at)
            self.marks[_READ_MARKS] |= column.marks

    def _explain_text(self, at: int) -> None:
        column = self.columns[at]
        reasons = sorted(column.remarks & _WHY_TEXT.keys())
        if column.strays and "mixed units" not in reasons:
            self._explain_strays(at)
        elif reasons:
            example = self._unlike_units() if reasons[0] == "mixed units" else ""
            self._note(_WHY_TEXT[reasons[0]] + example, at)
        elif column.types and "point" in self.grid.ruled_out.get(at, ()):
            hint = " To read them as numbers, pass decimal=." * (column.family == "number")
            self._note(f"Kept {{}} as text: the file has the values in quotes.{hint}", at)
        elif column.family != "text":
            self._explain_misfit(at)
        for remark in sorted(column.remarks & _ABOUT_TEXT.keys()):
            hint = f" To keep them apart, pass text={self._with_accents()}." if remark == "accents" else ""
            self._note(_ABOUT_TEXT[remark] + hint, at)
        if column.marks and "shortened" not in reasons:
            self._note(_KEPT_MARKS, at, "missing")
            self.marks[_KEPT_MARKS] |= column.marks

    def _unlike_units(self) -> str:
        """Such columns share a note, with one example."""
        for at, column in enumerate(self.columns):
            if len(values := list(column.unit_examples.values())) > 1 and self.options.has_column(at):
                return f" {self._name(at)} has {quote(values[0])} and {quote(values[1])}."
        return ""

    def _with_accents(self) -> list[str]:
        """The `text=` that keeps every loose accent, and the columns that it has already."""
        labels = [
            label_at(self.grid.labels, at)
            for at, column in enumerate(self.columns)
            if "accents" in column.remarks and self.options.has_column(at)
        ]
        given = () if isinstance(self.options.text, bool) else self.options.text
        return list(dict.fromkeys([*given, *labels]))

    def _explain_misfit(self, at: int) -> None:
        column = self.columns[at]
        if column.misfit and re.fullmatch(SHORT_DATE, column.misfit[0]):
            self._note(
                f"Kept {{}} as text: a value such as {quote(column.misfit[0])} may be a code, or a date with "
                "the year first or last. To make dates of them, give their order to pandas.to_datetime, "
                f"as in format={column.misfit[0][2].join(['%y', '%m', '%d'])!r}.",
                at,
            )
            return
        note = f"Kept {{}} as text: its values are not all valid {column.family}s of one kind."
        # Such columns share a note, with one example.
        for place, each in enumerate(self.columns):
            if each.misfit and each.family == column.family and not each.strays:
                value, row = each.misfit
                note += (
                    f" In {self._name(place)}, the first that does not fit is {quote(value)} in row "
                    f"{self.row_number(row)}. Correct such cells in the file or, if they mean no value, "
                    "list them in missing=."
                )
                break
        self._note(note, at)

    def _explain_strays(self, at: int) -> None:
        row, family = self.columns[at].stray_row, self.columns[at].family
        values = list(dict.fromkeys(column.strays[0] for column in self.strays[row, family]))
        are = f"is no {family}" if len(values) == 1 else f"are no {family}s"
        if not _marks_among(self.strays[row, family]):
            self._note(f"Kept {{}} as text: {listed(values)} in row {self.row_number(row)} {are}.", at)
            return
        # One note names all the columns that its hint mends, and each mark where it first comes.
        first: dict[str, int] = {}
        for (row, own), columns in sorted(self.strays.items()):
            for column in columns if own == family and _marks_among(columns) else ():
                first.setdefault(column.strays[0], row)
        found = [
            f"{listed(list(values))} in row {self.row_number(row)}"
            for row, values in groupby(first, first.__getitem__)
        ]
        are = f"is no {family}" if len(first) == 1 else f"are no {family}s"
        marks = list(dict.fromkeys(mark for each in self.strays.values() for mark in _marks_among(each)))
        mean = "it means" if len(marks) == 1 else "such marks mean"
        missing = [*self.options.missing, *marks]
        note = f"Kept {{}} as text: {some_of(found)} {are}. If {mean} no value, pass missing={missing}."
        self._note(note, at, "missing")
        self.choices[note] = {"Read as no value": {"missing": missing}}

    def _note(self, sentence: str, at: int, *options: str) -> None:
        self.notes.setdefault((sentence, *options), []).append(self._name(at))

    def _name(self, at: int) -> str:
        return column_name(self.grid.labels, at)

    def _column(self, at: int) -> str:
        return "column " + self._name(at).removeprefix("column ")
