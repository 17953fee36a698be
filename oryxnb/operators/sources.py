"""What `flow.run` takes as a source, and how each becomes a stream of records or of frames."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.errors import suggest
from oryxnb.operators.errors import FlowError, brief
from oryxnb.operators.files import suffixes
from oryxnb.operators.folders import read_folder
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.readers import (
    ArrowReader,
    JsonLinesReader,
    Reader,
    Unreadable,
    in_frames,
    read_jsonl,
    read_parquet,
    read_table,
)
from oryxnb.operators.records import comparable, frame_records, isolate

_READERS: dict[str, Callable[..., Reader]] = {
    ".jsonl": read_jsonl,
    ".ndjson": read_jsonl,
    ".parquet": read_parquet,
    ".pq": read_parquet,
}


def _position(numbering: Callable[[int], int], before: int, place: int) -> int:
    return numbering(before + place)


def reading_options() -> list[str]:
    """Those that `flow.run` passes on to a table file's reader."""
    from oryxnb.tables import ReadOptions

    return [*ReadOptions.__dataclass_fields__, "slugs"]


def _reader_of(path: Any, options: dict[str, Any]) -> Reader:
    if os.path.isdir(os.path.expanduser(path)):
        return read_folder(path, **options)
    endings = suffixes(os.fspath(path))[-2:]
    read = next((_READERS[ending] for ending in endings if ending in _READERS), read_table)
    for name in () if read is read_table else options.keys() - inspect.signature(read).parameters.keys():
        raise FlowError(f"This file is read by {read.__name__}, which has no option {name!r}.")
    return read(path, **options)


class Source:
    def __init__(self, given: Any, chunk_size: int | None, options: dict[str, Any]) -> None:
        for name in options:
            if name not in reading_options():
                known = ["context", "chunk_size", "on_error", "allow_all_set_aside", "progress"]
                hint = suggest(name, [*known, *reading_options()])
                raise FlowError(f"A flow's run has no option {name!r}.{hint}")
            if not isinstance(given, (str, os.PathLike)):
                raise FlowError(f"{name}= is for a path. Give it to the reader: read_table(path, {name}=...)")
        if chunk_size is not None and not (isinstance(chunk_size, int) and chunk_size > 0):
            raise FlowError(f"chunk_size must be a whole number above 0, not {chunk_size!r}.")
        if isinstance(given, (str, os.PathLike)):
            given = _reader_of(given, options)
        elif hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema") and not is_frame(given):
            given = ArrowReader(given)
        elif isinstance(given, (Mapping, bytes)) or not isinstance(given, Iterable):
            raise FlowError(
                f"A source is an iterable of records, a frame or a file, not {brief(given)}. "
                "For one record: flow.run([record])"
            )
        self.given = given
        self.chunk_size = chunk_size
        self.counts_in = given.counts_in if isinstance(given, Reader) else "record"
        self.line = 0  # of a JSON Lines file: the one that was last read
        self.omissions = Omissions()

    def items(self, unreadable: Unreadable | None) -> Iterable[Any]:
        """What to send through a flow. Nobody else holds them, so operators may change them."""
        given, size = self.given, self.chunk_size
        if isinstance(given, JsonLinesReader):
            if size:
                return in_frames(given.numbered(unreadable), size, unreadable, self.omissions.gather)
            return self._noting_lines(given.numbered(unreadable))
        if isinstance(given, Reader):
            return self._chunks(given, size, unreadable) if size else given.records(unreadable)
        if is_frame(given):
            if not size:
                return frame_records(given)
            parts = (given.iloc[start : start + size] for start in range(0, len(given), size))
            return (self.omissions.begin(comparable(isolate(part))) for part in parts)
        records = map(isolate, given)
        return in_frames(enumerate(records, 1), size, unreadable, self.omissions.gather) if size else records

    def _chunks(self, reader: Reader, size: int, unreadable: Unreadable | None) -> Iterator[Any]:
        given = 0
        for frame in reader.frames(size, unreadable):
            rows = len(frame)
            yield self.omissions.begin(frame, partial(_position, reader.numbering(), given))
            given += rows

    def position(self, sent: int) -> int:
        """Where the latest record stands in the source, from 1, once `sent` have been given."""
        if self.counts_in == "line":
            return self.line
        return self.given.position(sent - 1) if isinstance(self.given, Reader) else sent

    def _noting_lines(self, numbered: Iterable[tuple[int, Any]]) -> Iterator[Any]:
        for number, record in numbered:
            self.line = number
            yield record

    @property
    def rows(self) -> int | None:
        """How many there are, where that is known."""
        if isinstance(self.given, Reader):
            return self.given.rows
        return len(self.given) if isinstance(self.given, Sized) else None

    @property
    def notes(self) -> Sequence[str]:
        return self.given.notes if isinstance(self.given, Reader) else ()
