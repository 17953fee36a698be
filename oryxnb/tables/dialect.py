"""Cuts text into rows and cells, strictly. A value is in quotes only if they close where its cell ends.

Arrow's parser is fast, but takes any quotation mark in good faith. So it is given only plain rows, and
the others are written again first.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_UNUSED = "\x01"  # stands for the quote where there is none


@dataclass(frozen=True)
class TextRow:
    """One row, which may be several lines."""

    cells: list[str]
    start: int
    end: int
    quoted: frozenset[int] = frozenset()  # positions of the cells in quotes
    has_stray: bool = False  # does a cell open a quote that doesn't close where the cell ends?
    is_open: bool = False  # might more text close it?


@dataclass(frozen=True)
class Dialect:
    sep: str
    quote: str | bool = '"'
    escape: str | bool = False
    is_lined_up: bool = False  # with spaces, whose spare ones must go before the text is cut

    @property
    def mark(self) -> str:
        return str(self.quote or _UNUSED)

    def rows(self, data: bytes, at: int = 0) -> Iterator[TextRow]:
        while at < len(data):
            line = _LINE.match(data, at)
            assert line
            if self._has_marks(line[1]):
                row = self._row(data, at)
            else:
                row = TextRow(line[1].decode().split(self.sep), at, line.end())
            yield row
            at = row.end

    def end_of_plain(self, data: bytes, at: int) -> int:
        """Where the rows that Arrow reads rightly come to an end."""
        if not at and not self._has_marks(data):
            return len(data)
        if not at and self._is_plain(data, end := self._outside_quotes(data)):
            return end
        found = self._plain_lines.match(data, at)
        return found.end() if found else at

    def plain(self, cells: list[str]) -> bytes:
        mark = self.mark
        return f"{self.sep.join(mark + cell.replace(mark, mark * 2) + mark for cell in cells)}\n".encode()

    def _has_marks(self, data: bytes) -> bool:
        return any(str(mark).encode() in data for mark in (self.mark, self.escape) if mark)

    def _outside_quotes(self, data: bytes) -> int:
        """A block may end inside a value. The line in which that began is likely to have the last mark."""
        mark = self.mark.encode()
        is_odd = np.count_nonzero(np.frombuffer(data, np.uint8) == mark[0]) % 2
        return (data.rfind(b"\n", 0, data.rfind(mark)) + 1 or len(data)) if is_odd else len(data)

    def _is_plain(self, data: bytes, end: int) -> bool:
        """Arrow's expressions are many times faster than Python's, and let other threads run."""
        bounds = pa.array([0, end], pa.int32()).buffers()[1]
        text = pa.Array.from_buffers(pa.binary(), 1, [None, bounds, pa.py_buffer(data)])
        cell = self._plain_cell("")
        pattern = rf"^{cell}(?:[{_literal(self.sep)}\r\n]{cell})*$"
        return bool(pc.match_substring_regex(text, pattern).true_count)

    def _plain_cell(self, greed: str) -> str:
        """Bare, or in quotes on one line, or on several with no separator that could end a cell."""
        sep, mark, escape = map(_literal, (self.sep, self.mark, self.escape))

        def quoted(but: str, also: str) -> str:
            text = f"[^{mark}{escape}{but}]*{greed}"
            return f"{mark}{text}(?:(?:{mark}{mark}{also}){text})*{greed}{mark}"

        bare = rf"{self._pad}(?:[^ {mark}{sep}{escape}\r\n][^{sep}{escape}\r\n]*{greed})?"
        return "(?:" + "|".join([quoted(r"\r\n", ""), quoted(sep, "|, " * (self.sep == ",")), bare]) + ")"

    @property
    def _pad(self) -> str:
        return "" if self.sep == " " else " *"

    @cached_property
    def _plain_lines(self) -> re.Pattern[bytes]:
        sep = _literal(self.sep)
        cell = rf"{self._plain_cell('+')}(?=[{sep}\r\n])"
        return re.compile(rf"(?:{cell}(?:{sep}{cell})*+(?:\r\n?|\n))*+".encode())

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        sep, mark, escape = map(_literal, (self.sep, self.mark, self.escape))
        escaped = rf"|{escape}.?" * bool(escape)
        inside = rf"(?:[^{mark}{escape}]++|{mark}{mark}{escaped})*+"
        return re.compile(
            rf"(?s)(?:{self._pad}{mark}(?P<inside>{inside}){mark}{self._pad}"
            rf"|(?=(?P<stray>{self._pad}{mark}(?P<open>{inside}\Z)?)?)(?P<bare>(?:[^{sep}{escape}\r\n]++{escaped})*+))"
            rf"(?:(?P<more>{sep})|\r\n?|\n|\Z)".encode()
        )

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        """An escape before any other character is part of the value, as in C:\\temp."""
        sep, mark, escape = map(_literal, (self.sep, self.mark, self.escape))
        return re.compile(rf"{escape}([{mark}{escape}{sep}\r\n])|{mark}({mark})")

    def _row(self, data: bytes, start: int) -> TextRow:
        cells, quoted, has_stray, is_open = list[str](), set[int](), False, False
        for found in self._cell.finditer(data, start):
            inside, stray, unclosed, bare, more = found.groups()
            text = (bare if inside is None else inside).decode()
            if inside is not None:
                quoted.add(len(cells))
            if self.escape:
                text = self._escaped.sub(r"\1\2", text)
            elif inside:
                text = text.replace(self.mark * 2, self.mark)
            cells.append(text)
            has_stray, is_open = has_stray or stray is not None, is_open or unclosed is not None
            if more is None:
                break
        return TextRow(cells, start, found.end(), frozenset(quoted), has_stray, is_open)


def _literal(mark: str | bool) -> str:
    return rf"\x{ord(str(mark)):02x}" if mark else ""
