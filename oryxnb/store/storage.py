"""The outputs of runs, in a folder or at a URL. Workers use this without the records' database."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from oryxnb.errors import StoreError
from oryxnb.fingerprint import files
from oryxnb.fingerprint.values import digest_text
from oryxnb.store.bucket_files import BucketFiles
from oryxnb.store.database import store_error
from oryxnb.store.folder_files import FolderFiles
from oryxnb.store.formats import FORMATS, Staged
from oryxnb.store.location import Location, locate, make_folder, write_whole
from oryxnb.store.memory import memory
from oryxnb.store.records import Output, RunRecord, write_listing

INLINE_BYTES = 32 << 10
_RESERVED_ON_WINDOWS = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")


def _slug(text: str) -> str:
    slug = re.sub(r"[^\w=]+", "_", text.replace("'", "")).strip("_")
    slug = slug.encode()[:80].decode(errors="ignore")
    return f"{slug}_" if not slug or _RESERVED_ON_WINDOWS.fullmatch(slug) else slug


def folder_of(task: str) -> str:
    return _slug(task.partition("(")[0])


def file_stem(task: str, output: str) -> str:
    """A readable place for an output. The digest keeps apart tasks whose slugs agree."""
    return f"{folder_of(task)}/{_slug(task)}-{digest_text(task)[:8]}-{_slug(output)[:40]}"


class Storage:
    """`is_away` is for a worker that may be on another machine."""

    def __init__(self, location: Location, is_away: bool = False) -> None:
        self.location, self.is_away = location, is_away and location.is_remote
        self._files = BucketFiles(location, is_away) if location.is_remote else FolderFiles(location)

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.location, self.is_away)

    def check_files_of(self, families: Iterable[str]) -> None:
        """A folder's files are always checked. A bucket's are taken on their records' word until this."""
        if isinstance(self._files, BucketFiles):
            self._files.check_in(map(_slug, families))

    def path(self, file: str) -> Any:
        return file if "://" in file else Path(file) if os.path.isabs(file) else self._files.path(file)

    def _find(self, output: Output) -> tuple[FolderFiles | BucketFiles, Output]:
        """An external task's output may be anywhere on disk, or in another store's bucket."""
        if "://" in output.file:
            root, _, file = output.file.rpartition(f"/{files.OUTPUTS_FOLDER}/")
            return BucketFiles(locate(root), self.is_away), output._replace(file=file)
        if isinstance(self._files, BucketFiles) and os.path.isabs(output.file):
            return FolderFiles(self.location), output
        return self._files, output

    def on_disk(self, record: RunRecord, output: Output) -> Path:
        """An output's path on this machine, to which a bucket's is downloaded."""
        holder, output = self._find(output)
        if (path := holder.on_disk(output)) is None:
            raise self._cannot_load(record)
        return path

    def _cannot_load(self, record: RunRecord) -> StoreError:
        return StoreError(f"Can't load {record.task}: {self.lost(record)}. Run it again.")

    def temporary(self, suffix: str = "") -> str:
        if not os.path.isdir(folder := os.path.join(self._files.own_folder, "tmp")):
            make_folder(folder)
        return os.path.join(folder, f"oryx-{os.urandom(8).hex()}{suffix}")

    def put(
        self, task: str, staged: dict[str, Staged], inline_bytes: float = INLINE_BYTES
    ) -> tuple[str, bytes | None]:
        """Store a run's outputs, whole. Gives the listing for its record, and the bytes if they are few."""
        listing, held, size = [], [], 0
        for name, output in staged.items():
            if isinstance(output.data, str) or (size := size + len(output.data)) > inline_bytes:
                break
            listing.append((name, output.format, len(output.data)))
            held.append(output.data)
        else:
            return write_listing(tuple(listing)), b"".join(held)
        outputs = self._write_all(task, staged)
        if self.is_away and isinstance(self._files, BucketFiles):
            outputs = tuple(map(self._files.hand_over, outputs))
        return write_listing(outputs), None

    def _write_all(self, task: str, staged: dict[str, Staged]) -> tuple[Output, ...]:
        try:
            return tuple(self._write(task, *item) for item in staged.items())
        except OSError as error:
            raise store_error(self._files.place, error) from error

    def put_or_hold(
        self, task: str, staged: dict[str, Staged], inline_bytes: float
    ) -> tuple[str, bytes | None]:
        """As `put`. If the store refuses the outputs, gives all their bytes, so that the work is not lost."""
        if self.is_away and inline_bytes == float("inf"):  # a TaskCache's, which must not reach the bucket
            return self._hold(task, staged)
        try:
            return self.put(task, staged, inline_bytes)
        except StoreError:
            if not all(os.path.exists(each.data) for each in staged.values() if isinstance(each.data, str)):
                raise
            return self._hold(task, staged)

    def _hold(self, task: str, staged: dict[str, Staged]) -> tuple[str, bytes | None]:
        files = {name: each.data for name, each in staged.items() if isinstance(each.data, str)}
        held = {name: staged[name]._replace(data=Path(path).read_bytes()) for name, path in files.items()}
        return self.put(task, staged | held, float("inf"))

    def _write(self, task: str, name: str, output: Staged) -> Output:
        temporary = output.data if isinstance(output.data, str) else self.temporary()
        try:
            if isinstance(output.data, str):
                digest = files.file_digest(temporary, is_ours=True)
            else:
                Path(temporary).write_bytes(output.data)
                digest = xxh3_128(output.data).hexdigest()
            size = os.path.getsize(temporary)
            # Named by its bytes, a file can only ever be replaced by the same bytes.
            stored = f"{file_stem(task, name)}-{digest[:16]}.{FORMATS[output.format].extension}"
            return self._files.keep(temporary, Output(name, output.format, size, stored, digest))
        finally:
            if temporary is not output.data:
                Path(temporary).unlink(missing_ok=True)

    def place(self, path: str, output: Staged) -> None:
        """Write an external task's output, whole, where it is looked for."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, output.data)  # type: ignore[arg-type]

    def blob(self, record: RunRecord) -> bytes | None:
        if record.blob is not None:
            return record.blob
        return memory().find(self.location.records, record.task, record.created_ns)

    def lost(self, record: RunRecord) -> str | None:
        """Why a record's outputs can't be loaded, if they can't."""
        if record.blob is not None:
            return None
        for output in record.outputs:
            if not output.file:
                return None if self.blob(record) is not None else "its output was kept in memory only"
            holder, output = self._find(output)
            if not holder.is_whole(output):
                return "its output file was deleted or changed"
        return None

    def read(self, record: RunRecord, name: str) -> tuple[Output, Any]:
        start = 0
        for output in record.outputs:
            if output.name == name:
                if output.file:
                    holder, held = self._find(output)
                    if (source := holder.source(held)) is not None:
                        return output, source
                elif (blob := self.blob(record)) is not None:
                    return output, blob[start : start + output.size]
                raise self._cannot_load(record)
            start += output.size
        raise KeyError(name)

    def read_file(self, file: str) -> bytes:
        return self._files.read(file)

    def spill(self, record: RunRecord) -> RunRecord:
        """Move a record's small outputs into files."""
        staged = {out.name: Staged(out.format, self.read(record, out.name)[1], "") for out in record.outputs}
        return record._replace(listing=write_listing(self._write_all(record.task, staged)), blob=None)

    def for_sending(self, record: RunRecord, is_away: bool) -> RunRecord:
        """A record with the bytes in it that a worker could not find for itself."""
        store, outputs = self._files, record.outputs
        if is_away and isinstance(store, BucketFiles) and any(store.is_unsent(out.file) for out in outputs):
            listing = write_listing(tuple(output[:3] for output in outputs))
            return record._replace(listing=listing, blob=b"".join(store.read(out.file) for out in outputs))
        return record._replace(blob=self.blob(record))

    def remove(self, output: Output) -> None:
        self._files.remove(output)
