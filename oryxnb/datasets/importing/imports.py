"""The life of an import: recorded at once, then read, stored and summarised in a thread of its own."""

from __future__ import annotations

import datetime as dt
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from oryxnb.datasets.digests import digest_file, digest_of
from oryxnb.datasets.errors import ChangedMeanwhileError, DatasetError
from oryxnb.datasets.importing.sources import Source, stamp_of_files
from oryxnb.datasets.labels import printable, some_of
from oryxnb.datasets.loading import load_libraries
from oryxnb.datasets.storage.catalog import Catalog, Entry
from oryxnb.datasets.storage.parts import digest_of_files, load_parts, save_parts
from oryxnb.datasets.storage.replacing import check_files
from oryxnb.datasets.storage.stored import StoredTable
from oryxnb.errors import OryxError
from oryxnb.tables import ReadOptions
from oryxnb.tables.threads import shared_out

if TYPE_CHECKING:
    import pyarrow as pa

    from oryxnb.tables import Table

READER_VERSION = 6  # raise it when the same bytes would give another table
CANCELLED = "The import was cancelled."
_LOOK_SECONDS = 0.2  # between looks at whether the import is still wanted

running: dict[str, Import] = {}  # this process's imports, by id


def key_of(digest: str, source: Source, options: dict[str, Any], reader: int = READER_VERSION) -> str:
    """What a stored table depends on. Of the file's name, only its format does."""
    suffixes = [] if source.kind == "folder" else PurePosixPath(source.name.lower()).suffixes[-2:]
    return digest_of([reader, digest, suffixes, options])


class Import:
    """Write an upload to `spool`, then `start`. Until then it is not recorded, and can be abandoned."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.workspace = catalog.open_workspace()
        self.id, self.spool = self.workspace.id, self.workspace.folder / "source"
        self.stage, self.done = "Reading", 0.0
        self._next_look, self._is_published = 0.0, False
        self.error: str | None = None
        self.finished = threading.Event()

    def abandon(self) -> None:
        self.catalog.close_workspace(self.workspace)

    @contextmanager
    def abandoned_on_error(self) -> Iterator[Import]:
        try:
            yield self
        except BaseException:
            if self.id not in running:
                self.abandon()
            raise

    def start(
        self,
        name: str,
        source: Source,
        options: dict[str, Any],
        frame: tuple[pa.Table, list[str]] | None = None,
        *,
        forced: bool = False,
        unasked: bool = False,
    ) -> Entry:
        started = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        record = Entry(
            self.id,
            name,
            started=started,
            source=source.for_record(),
            options=options,
            forced=forced,
            unasked=unasked,
        )
        source.remember_access(self.id)
        self.catalog.add(record)
        running[self.id] = self
        # Not a daemon: a script that ends on import_dataset() still gets its dataset.
        threading.Thread(
            target=self._run, args=(record, source, frame), name=f"oryxnb import {name}", daemon=False
        ).start()
        return record

    def _run(self, record: Entry, source: Source, frame: tuple[pa.Table, list[str]] | None) -> None:
        try:
            if frame:
                self._import_frame(record, *frame)
            else:
                (self._import_folder if source.kind == "folder" else self._import_file)(record, source)
        except Exception as error:  # whatever it was, nobody else is there to catch it
            cause = str(error)
            if not isinstance(error, OryxError):
                cause = f"Can't import {source.describe(self.catalog.root)}. {type(error).__name__}: {error}"
            self.workspace.empty()  # first, in case the disk is full
            ways = {"choices": getattr(error, "choices", {}), "doubted": list(getattr(error, "options", ()))}
            self.error = None if self._is_published else source.scrub(cause)
            self.catalog.amend(self.id, "pending", state="failed", error=self.error, **ways)
        finally:
            if self._is_published:
                source.remember_access(record.name)
            self.catalog.close_workspace(self.workspace)
            del running[self.id]
            self.finished.set()

    def _import_file(self, record: Entry, source: Source) -> None:
        root = self.catalog.root
        stamp = source.stamp(root)
        path = source.fetch(root, self.spool)
        changed = ChangedMeanwhileError(source.name)

        def identify() -> Entry:
            digest = digest_file(path)
            if source.kind == "file" and stamp and stamp != source.stamp(root):
                raise changed
            known = replace(record, digest=digest, stamp=stamp, key=key_of(digest, source, record.options))
            self._publish(known, None)  # if the table is stored already, reading it stops
            return known

        def read() -> StoredTable:
            return self._read(path, source.name or "the upload", ReadOptions(**record.options))

        # Under a new name, the bytes are probably new too. But a file with no stamp could change unnoticed.
        is_new = all(other.state != "ready" for other in self.catalog.named(record.name))
        if is_new and (stamp or source.kind != "file"):
            jobs: list[Callable[[], Any]] = [read, identify]
            written, known = shared_out(lambda job: job(), jobs, workers=2)
        else:
            known, written = identify(), read()
        is_unchanged = source.kind != "file" or (stamp and stamp == source.stamp(root))
        if not is_unchanged and digest_file(path) != known.digest:
            raise changed
        self._publish(known, written)

    def _read(self, path: Path, name: str, options: ReadOptions) -> StoredTable:
        report = partial(self._report, "Reading")
        report(0.0)
        load_libraries()
        from oryxnb.tables import open_table

        scratch = self.workspace.folder
        return self._write(partial(open_table, path, options, name=name, scratch=scratch, progress=report))

    def _import_folder(self, record: Entry, source: Source) -> None:
        load_libraries()
        from oryxnb.datasets.importing.joining import Joiner
        from oryxnb.datasets.storage.table_writer import flush

        root, options = self.catalog.root, record.options
        members, left_out = source.members(root)
        ready = next((each for each in self.catalog.named(record.name) if each.state == "ready"), None)
        earlier = self.catalog.table(ready.key) if ready else None
        before = load_parts(earlier.folder) if earlier else {}
        if not (
            ready and earlier and earlier.is_whole() and ready.key == key_of(ready.digest, source, options)
        ):
            earlier = None  # it was read in another way
        if record.unasked and earlier:
            record = replace(record, old_notes=earlier.notes)
        report = partial(self._report, "Reading")
        with Joiner(root, ReadOptions(**options), self.workspace.folder, report, earlier) as joiner:
            written = self._write(lambda draft: nullcontext(joiner.table(members)))
        if not record.forced:
            check_files(record.name, before, joiner.parts)
        notes = [source.note_on(left_out)] if left_out else []
        if gone := sorted(map(printable, before.keys() - {member.name for member in members})):
            notes.append(f"Dropped the rows of {some_of(gone)}: no longer there.")
        flush(save_parts(written.folder, joiner.parts))
        digest = digest_of_files({part.name: part.digest for part in joiner.parts})
        key, stamp = key_of(digest, source, options), stamp_of_files(members)
        self._publish(replace(record, digest=digest, stamp=stamp, key=key, notes=notes), written)

    def _import_frame(self, record: Entry, frame: pa.Table, notes: list[str]) -> None:
        from oryxnb.tables import Table

        table = Table(frame.schema, frame.num_rows, notes, lambda: iter(frame.to_batches(1 << 17)))
        written = self._write(lambda draft: nullcontext(table))
        digest = written.about["content"]
        self._publish(
            replace(record, digest=digest, key=key_of(digest, Source.of_record(record), {})), written
        )

    def _publish(self, record: Entry, written: StoredTable | None) -> None:
        self._is_published |= self.catalog.publish(record, written)

    def _write(self, open_with: Callable[..., AbstractContextManager[Table]]) -> StoredTable:
        written = StoredTable(self.workspace.folder / "table")
        written.write(open_with, self._report)
        return written

    def _report(self, stage: str, done: float) -> None:
        self.stage, self.done = stage, done
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_SECONDS
        record = self.catalog.get(self.id)
        if record is None or record.state != "pending":
            raise DatasetError(CANCELLED)
