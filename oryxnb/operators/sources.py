"""What `flow.run` takes as a source, and how each becomes a stream of records or of frames."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

from oryxnb.basics import is_frame
from oryxnb.errors import suggest
from oryxnb.operators.errors import FlowError, brief
from oryxnb.operators.folders import read_folder
from oryxnb.operators.omissions import Omissions
from oryxnb.operators.readers import (
    ArrowReader,
    Reader,
    Unreadable,
    has_option,
    in_frames,
    reader_for,
)
from oryxnb.operators.records import comparable, frame_records, isolate


def reading_options() -> list[str]:
    """Those that `flow.run` passes on to a table file's reader."""
    from oryxnb.tables import ReadOptions

    return [*ReadOptions.__dataclass_fields__, "slugs"]


def _reader_of(path: Any, options: dict[str, Any]) -> Reader:
    if os.path.isdir(os.path.expanduser(path)):
        return read_folder(path, **options)
    read = reader_for(os.fspath(path))
    for name in options:
        if not has_option(read, name):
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
        self.omissions = Omissions()

    def items(self, unreadable: Unreadable | None) -> Iterable[Any]:
        """What to send through a flow. Nobody else holds them, so operators may change them."""
        given, size = self.given, self.chunk_size
        if isinstance(given, Reader):
            return given.frames(size, unreadable, self.omissions) if size else given.records(unreadable)
        if is_frame(given):
            if not size:
                return frame_records(given)
            parts = (given.iloc[start : start + size] for start in range(0, len(given), size))
            return (self.omissions.begin(comparable(isolate(part))) for part in parts)
        records = map(isolate, given)
        return in_frames(enumerate(records, 1), size, unreadable, self.omissions) if size else records

    def position(self, sent: int) -> int:
        """Where the latest record stands in the source, from 1, once `sent` have been given."""
        return self.given.position(sent - 1) if isinstance(self.given, Reader) else sent

    @property
    def rows(self) -> int | None:
        """How many there are, where that is known."""
        if isinstance(self.given, Reader):
            return self.given.rows
        return len(self.given) if isinstance(self.given, Sized) else None

    @property
    def notes(self) -> Sequence[str]:
        return self.given.notes if isinstance(self.given, Reader) else ()
