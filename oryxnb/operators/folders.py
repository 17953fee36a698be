"""A folder of table files, as one source."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from oryxnb.operators.errors import ReadError
from oryxnb.operators.readers import Location, Reader, TableReader, Unreadable
from oryxnb.operators.step import RowOfFile


def list_files(folder: Location, pattern: str = "*") -> list[str]:
    """The paths of a local folder's files, in order, without hidden ones and those that Office leaves."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise ReadError(f"There is no folder {os.fspath(folder)!r}. Paths start from {Path.cwd()}.")
    return sorted(
        path.as_posix()
        for path in root.glob(pattern)
        if not any(part.startswith((".", "~$")) for part in path.relative_to(root).parts)
        and path.name.lower() not in ("thumbs.db", "desktop.ini")
        and path.is_file()
    )


def _in_file(file: TableReader, number: int) -> int:
    row = RowOfFile(number)
    row.file = file.path
    return row


class FolderReader(Reader):
    counts_in = "row"
    _current: TableReader  # of the file that it has come to
    _given_before: int

    def __init__(self, folder: Location, pattern: str, options: dict[str, Any]) -> None:
        self.folder, self.pattern, self.options = os.fspath(folder), pattern, {"slugs": True, **options}

    def position(self, place: int) -> int:
        return self.numbering()(place)

    def numbering(self) -> Callable[[int], int]:
        file, before = self._current, self._given_before
        return lambda place: _in_file(file, file.position(place - before))

    def _batches(self, skip: Unreadable | None) -> Iterator[Any]:
        import pyarrow as pa

        if not (paths := list_files(self.folder, self.pattern)):
            raise ReadError(f"No file in {self.folder!r} matches {self.pattern!r}.")
        self.notes, given = [], 0

        def skip_in_folder(error: Exception, text: Any, row: int) -> None:
            assert skip
            skip(error, text, _in_file(self._current, row))

        for path in paths:
            reader = self._current = TableReader(path, None, **self.options)
            self._given_before = given
            reader.text_fields = self.text_fields
            if self.meanings is not None:
                self.meanings.clear()  # another file may spell its numbers another way
                self.meanings.used.clear()
                reader.meanings = self.meanings
            for batch in reader._batches(skip and skip_in_folder):
                given += len(batch)
                yield batch.append_column("source_file", pa.repeat(path, len(batch)))
            self.schema = [*reader.schema, pa.field("source_file", pa.string())]
            self.notes += [f"{path}: {note}" for note in reader.notes]

    def __oryx_fingerprint__(self) -> Any:
        return type(self), self.folder, self.pattern, self.options

    def __repr__(self) -> str:
        return f"<records of the files in {self.folder}>"


def read_folder(folder: Location, pattern: str = "*", **options: Any) -> Reader:
    """The rows of each file in turn, as `read_table(slugs=True)` gives them, with a field `source_file`."""
    return FolderReader(folder, pattern, options)
