"""A folder of files, as one source."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oryxnb.operators.errors import ReadError
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.readers import (
    FileReader,
    JsonLinesReader,
    Location,
    Read,
    Reader,
    Unreadable,
    has_option,
    read_jsonl,
    read_table,
    reader_for,
)
from oryxnb.operators.records import as_record
from oryxnb.operators.step import RowOfFile

if TYPE_CHECKING:
    import pandas as pd

_FILE_FIELD = "source_file"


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


def _in_file(path: str, number: int) -> int:
    row = RowOfFile(number)
    row.file = path
    return row


class _Rows(Reader):
    """Those of one table or Parquet file in a folder."""

    def __init__(self, file: FileReader) -> None:
        self._file = file

    def position(self, place: int) -> int:
        return _in_file(self._file.path, self._file.position(place))

    def _batches(self, skip: Unreadable | None) -> Iterator[Any]:
        import pyarrow as pa

        for batch in self._file._batches(skip):
            yield batch.append_column(_FILE_FIELD, pa.repeat(self._file.path, len(batch)))


class _Lines(JsonLinesReader):
    """Those of one JSON Lines file in a folder."""

    def numbered(self, unreadable: Unreadable | None) -> Iterator[tuple[int, Any]]:
        for number, value in super().numbered(unreadable):
            if value is not None:
                if _FILE_FIELD in (record := as_record(value)):
                    raise self._refuse(f"line {number} has a field {_FILE_FIELD!r} already. Rename it")
                value = record | {_FILE_FIELD: self.path}
            yield _in_file(self.path, number), value


class FolderReader(Reader):
    """Each file is read by the reader that it would have alone."""

    counts_in = "row"
    _current: Reader  # of the file that it has come to
    _place: int  # in that file, of the record that it gave last

    def __init__(self, folder: Location, pattern: str, options: dict[str, Any]) -> None:
        self.folder, self.pattern, self.options = os.fspath(folder), pattern, options

    def position(self, place: int) -> int:
        return self._current.position(self._place)

    def records(self, skip: Unreadable | None) -> Iterator[Any]:
        for file, skip_in_file in self._files(skip):
            for place, record in enumerate(file.records(skip_in_file)):
                self._place = place
                yield record

    def frames(
        self, size: int, skip: Unreadable | None = None, omissions: Omissions | None = None
    ) -> Iterator[pd.DataFrame]:
        for file, skip_in_file in self._files(skip):
            yield from file.frames(size, skip_in_file, omissions)

    def _files(self, skip: Unreadable | None) -> Iterator[tuple[Reader, Unreadable | None]]:
        import pyarrow as pa

        if not (paths := list_files(self.folder, self.pattern)):
            raise ReadError(f"No file in {self.folder!r} matches {self.pattern!r}.")
        options = self._options_for({reader_for(path) for path in paths})
        self.notes = []
        for path in paths:
            file: Any = (read := reader_for(path))(path, **options[read])
            file.text_fields = self.text_fields
            if self.meanings is not None:
                self.meanings.clear()  # another file may spell its numbers another way
                self.meanings.used.clear()
                file.meanings = self.meanings
            self._current = _Lines(path, None, **file.options) if read is read_jsonl else _Rows(file)
            yield self._current, skip and partial(_skip_in_file, skip, path)
            if file.schema is not None:
                self.schema = [*file.schema, pa.field(_FILE_FIELD, pa.string())]
            self.notes += [f"{path}: {note}" for note in file.notes]

    def _options_for(self, readers: set[Read]) -> dict[Read, dict[str, Any]]:
        """Each kind of file gets those that its reader has."""
        found = {
            read: {name: value for name, value in self.options.items() if has_option(read, name)}
            for read in readers
        }
        for name, value in self.options.items():
            if not any(name in each for each in found.values()) and (name != "slugs" or value):
                names = " and ".join(sorted(read.__name__ for read in readers))
                raise ReadError(f"The files in {self.folder!r} are read by {names}, with no option {name!r}.")
        if read_table in found:
            found[read_table].setdefault("slugs", True)
        return found

    def __oryx_fingerprint__(self) -> Any:
        return type(self), self.folder, self.pattern, self.options

    def __repr__(self) -> str:
        return f"<records of the files in {self.folder}>"


def _skip_in_file(skip: Unreadable, path: str, error: Exception, text: Any, row: int) -> None:
    skip(error, text, _in_file(path, row))


def read_folder(folder: Location, pattern: str = "*", **options: Any) -> Reader:
    """The records of each file in turn, as it gives them alone, with a field `source_file`.

    Headers differ from one export to the next, so a table's fields are named by slugs unless `slugs=False`.
    """
    return FolderReader(folder, pattern, options)
