"""JSON and JSON Lines, as a grid of text."""

from __future__ import annotations

import json
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from oryxnb.tables.errors import TableError, quote
from oryxnb.tables.grid import Grid, piece_of
from oryxnb.tables.report import Report

LARGEST_JSON = 500 * 10**6  # one document is parsed whole; JSON Lines has no limit
_PIECE_ROWS = 20_000


def read_records(path: Path, report: Report, per_line: bool) -> Grid:
    return _Reader(path, report, _has_a_record_a_line(path, report.used.codec, per_line)).grid


def _has_a_record_a_line(path: Path, codec: str, by_its_name: bool) -> bool:
    with path.open(encoding=codec, errors="replace") as file:
        lines = list(islice(filter(None, map(str.strip, iter(lambda: file.readline(1 << 20), ""))), 2))
    if by_its_name:
        return not lines or not lines[0].startswith("[") or lines[0].endswith("]")
    return len(lines) == 2 and lines[0][0] + lines[0][-1] + lines[1][0] == "{}{"


class _Reader:
    def __init__(self, path: Path, report: Report, per_line: bool) -> None:
        self.path, self.report, self.codec, self.per_line = path, report, report.used.codec, per_line
        self.grid = Grid([], self.pieces)  # its labels grow as keys turn up
        self.places: dict[tuple[str, ...], int] = {}
        self.kinds: list[set[type]] = []
        self.done = 0.0
        self.numbers = array("q")  # each record's line, where lines may be left out
        if per_line and report.long_rows is not None:
            self.grid.row_number = self.numbers.__getitem__

    def pieces(self) -> Iterator[tuple[pa.Table, float]]:
        records = self._lines() if self.per_line else iter(self._document())
        while part := list(islice(records, _PIECE_ROWS)):
            rows = [self._row(record) for record in part]
            yield piece_of(rows, len(self.places)), self.done
        if not self.places:
            raise TableError("It holds no records.")
        for at, kinds in enumerate(self.kinds):
            if float in kinds:
                self.grid.ruled_out[at] = {"comma"}
            elif kinds == {str}:  # "75001" is in quotes because it is no number
                self.grid.ruled_out[at] = {"point", "comma", "boolean"}
            if list in kinds:
                self.report.note(f"The lists in {quote(self.grid.labels[at])} are kept as JSON text.")

    def _row(self, record: dict[str, Any]) -> list[str]:
        row = [""] * len(self.places)
        nested: list[tuple[tuple[str, ...], dict[str, Any]]] = [((), record)]
        for parents, fields in nested:
            for key, value in fields.items():
                kind, path = type(value), (*parents, key)
                if kind is dict:
                    nested.append((path, value))
                    continue
                at = self.places.get(path)
                if at is None:
                    at = self.places[path] = len(row)
                    self.grid.labels.append(".".join(path).strip())
                    self.kinds.append(set())
                    row.append("")
                if value is not None:
                    self.kinds[at].add(kind)
                    row[at] = (
                        value
                        if kind is str
                        else repr(value)
                        if kind in (int, float)
                        else json.dumps(value, ensure_ascii=False)
                    )
        return row

    def _lines(self) -> Iterator[dict[str, Any]]:
        size, read = max(1, self.path.stat().st_size), 0
        skips, given = self.report.long_rows is not None, 0
        with self.path.open(encoding=self.codec, errors="surrogateescape" if skips else "strict") as file:
            for number, line in enumerate(file, 1):
                read += len(line)
                self.done = min(1.0, read / size)
                try:
                    records = _records_on(line, number) if line.strip() else []
                except TableError as error:
                    if not skips:
                        raise
                    text = (
                        line.rstrip("\n").encode(errors="surrogateescape").decode(errors="backslashreplace")
                    )
                    self.report.bad_lines[number] = str(error), text
                    continue
                if skips and (given := given + len(records)) > len(self.numbers):  # in the first pass
                    self.numbers.extend([number] * len(records))
                yield from records

    def _document(self) -> list[dict[str, Any]]:
        if self.path.stat().st_size > LARGEST_JSON:
            raise TableError(
                f"A JSON document can be {LARGEST_JSON // 10**6} MB at most. Save it as JSON Lines."
            )
        text = self.path.read_text(self.codec)
        if not text.strip():
            raise TableError("It is empty.")
        self.done = 1.0
        document = _parse(text, 1)
        return self._records_in(document) if isinstance(document, dict) else _as_records(document)

    def _records_in(self, document: dict[str, Any]) -> list[dict[str, Any]]:
        values = list(document.values())
        if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
            return _as_records([document["columns"], *document["data"]])
        tables = [
            key
            for key, value in document.items()
            if value and isinstance(value, list) and isinstance(value[0], dict)
        ]
        if len(tables) > 1:
            raise TableError(
                f"It holds several tables ({', '.join(map(quote, tables))}). Save the one you want by itself."
            )
        if tables:
            if len(document) > 1:
                self.report.note(
                    f"Read the records under {quote(tables[0])}, and skipped the keys beside it."
                )
            return _as_records(document[tables[0]])
        if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        if values and all(isinstance(value, dict) for value in values):
            inner = dict.fromkeys(key for value in values for key in value)
            if all(
                key.isdecimal() for key in inner
            ):  # as pandas saves a frame: by column, then by row number
                return [{label: column.get(key) for label, column in document.items()} for key in inner]
            return [{"": key, **value} for key, value in document.items()]
        return [document]


def _records_on(line: str, number: int) -> list[dict[str, Any]]:
    value = _parse(line.rstrip("\n"), number)
    try:
        (json.dumps(value, ensure_ascii=False) if "\\ud" in line or "\\uD" in line else line).encode()
    except UnicodeError:
        raise TableError(f"Line {number} has half of a character, or is in another encoding.") from None
    records = value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise TableError(f"Line {number} is not a JSON object: {quote(line.strip())}.")
    return records


def _as_records(items: Any) -> list[dict[str, Any]]:
    if isinstance(items, list) and all(isinstance(item, dict) for item in items):
        return items
    if isinstance(items, list) and all(
        isinstance(item, list) and len(item) == len(items[0]) for item in items
    ):
        has_header = all(isinstance(cell, str) for cell in items[0]) and len(set(items[0])) == len(items[0])
        labels = items[0] if has_header else [f"column_{at + 1}" for at in range(len(items[0]))]
        return [dict(zip(labels, row, strict=True)) for row in items[has_header:]]
    raise TableError('It is JSON, but not a table. Expected a list of objects, such as [{"a": 1}, {"a": 2}].')


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + min(error.lineno - 1, text.rstrip().count("\n"))
        raise TableError(
            f"Line {line} is not valid JSON: {error.msg.removesuffix(' at')} at character {error.colno}."
        ) from error
    except (RecursionError, ValueError) as error:
        raise TableError(f"The JSON from line {first_line} on can't be read: {error}.") from error
