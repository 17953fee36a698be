"""The record of one run of one task."""

from __future__ import annotations

import getpass
import json
import os
from functools import lru_cache
from typing import Any, NamedTuple

from oryxnb.fingerprint.secrets import source_restored

UNCHECKED = ("unchecked:", "value:", "client:")  # the reads that only their own kernel can vouch for


class Output(NamedTuple):
    name: str
    format: str
    size: int
    file: str = ""  # under the outputs folder; empty while the bytes live in the record or in memory
    digest: str = ""  # of the file
    version: str = ""  # a remote file system's own mark for the file


class RunRecord(NamedTuple):
    """`task`, `code` and `wiring` together are the result's key."""

    task: str  # name and significant parameters
    code: str  # the code fingerprint's digest
    wiring: str  # a digest of each input's label, identity and content, and of the last reset
    epoch: int  # the last reset of this task, or of any upstream of it
    inputs: str  # eight characters an input, enough to name the one that changed
    created_ns: int
    seconds: float
    digest: str | None  # of the outputs' content; None for a failure
    rows: int | None
    listing: str  # the outputs, as JSON
    blob: bytes | None  # small outputs, end to end
    annotations: str | None  # JSON; None for most small tasks
    by: str = ""  # who ran it

    @property
    def created(self) -> float:
        return self.created_ns / 1e9

    @property
    def outputs(self) -> tuple[Output, ...]:
        return read_listing(self.listing)

    @property
    def size(self) -> int:
        return sum(output.size for output in self.outputs)

    @property
    def notes(self) -> dict[str, Any]:
        return _notes_at(id(self.annotations), self.annotations) if self.annotations else {}

    @property
    def reads(self) -> dict[str, str]:
        return self.notes.get("reads", {})  # type: ignore[no-any-return]

    @property
    def log(self) -> str:
        return str(self.notes.get("log", ""))

    @property
    def error(self) -> str:
        return source_restored(self.notes.get("error", ""))

    def noting(self, **notes: Any) -> RunRecord:
        return self._replace(annotations=write_notes({**self.notes, **notes}))


class Holding(NamedTuple):
    """As much of a record as freeing disk needs."""

    row: int
    task: str
    code: str
    created_ns: int
    succeeded: bool
    listing: str
    inline_bytes: int


class Use(NamedTuple):
    user: str  # a notebook or a script
    roots: str  # a digest of the workflow's tasks
    records: str  # when each result that it used was made, as JSON


def person() -> str:
    """Who is running tasks here: $ORYXNB_USER, or else the login name."""
    try:
        return os.environ.get("ORYXNB_USER") or getpass.getuser()
    except (OSError, KeyError, ImportError):  # a container's user may have no name
        return ""


def write_notes(notes: dict[str, Any]) -> str | None:
    kept = {name: note for name, note in notes.items() if note}
    return json.dumps(kept) if kept else None


_read_notes: Any = lru_cache(64)(json.loads)
# Two equal texts are compared in full at each look-up, and a record of many files has a long one.
_notes_at: Any = lru_cache(64)(lambda _, text: _read_notes(text))
write_listing = lru_cache(1024)(json.dumps)


@lru_cache(1024)
def read_listing(listing: str) -> tuple[Output, ...]:
    return tuple(Output(*entry) for entry in json.loads(listing))
