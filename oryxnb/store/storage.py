"""The outputs' files, in a folder or at a URL. Workers use this without the records' database."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from oryxnb.errors import StoreError, import_extra
from oryxnb.fingerprint import files
from oryxnb.fingerprint.values import digest_text
from oryxnb.store.database import store_error
from oryxnb.store.formats import FORMATS, Staged
from oryxnb.store.location import Location, make_folder
from oryxnb.store.memory import memory
from oryxnb.store.records import Output, RunRecord, write_listing

INLINE_BYTES = 32 << 10
_OUR_NAME = re.compile(r".*-([0-9a-f]{16})\.[a-z.]+")
_ONE_UPLOAD = re.compile(r".*~[0-9a-f]{8}-[0-9a-f]{16}\.[a-z.]+")
_RESERVED_ON_WINDOWS = re.compile(r"(?i)con|prn|aux|nul|(com|lpt)\d")


def _slug(text: str) -> str:
    slug = re.sub(r"[^\w=]+", "_", text.replace("'", "")).strip("_")
    slug = slug.encode()[:80].decode(errors="ignore")
    return f"{slug}_" if not slug or _RESERVED_ON_WINDOWS.fullmatch(slug) else slug


def file_stem(task: str, output: str) -> str:
    """A readable place for an output. The digest keeps apart tasks whose slugs agree."""
    family = _slug(task.partition("(")[0])
    return f"{family}/{_slug(task)}-{digest_text(task)[:8]}-{_slug(output)[:40]}"


class Storage:
    def __init__(self, location: Location) -> None:
        self.location = location

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.location,)

    @cached_property
    def _remote(self) -> Any:
        return import_extra("fsspec", "cloud", "A store at a URL").url_to_fs(self.location.outputs)[0]

    @contextmanager
    def _bucket(self) -> Iterator[Any]:
        remote = self._remote
        try:
            yield remote
        except FileNotFoundError:
            raise
        except Exception as error:  # each kind of remote storage has errors of its own
            raise store_error(self.location.outputs, error) from error

    def check_bucket(self) -> None:
        """Some file systems would create a bucket whose name was mistyped."""
        if self.location.is_remote and self._has_buckets:
            name = self.location.outputs.split("/")[2]
            with self._bucket() as remote:
                exists = remote.exists(name)
            if not exists:
                raise store_error(self.location.outputs, LookupError(f"there is no bucket {name!r} in reach"))

    @property
    def _has_buckets(self) -> bool:
        return self.location.outputs.partition(":")[0] in ("s3", "s3a", "gs", "gcs", "az", "abfs", "oss")

    def path(self, file: str) -> Any:
        if self.location.is_remote:
            return f"{self.location.outputs}/{file}"
        return Path(self.location.outputs, file)

    def _local(self, file: str) -> str:
        return os.path.join(self.location.outputs, file)  # a Path costs more than the check it is for

    def temporary(self, suffix: str = "") -> str:
        import tempfile

        if self.location.is_remote:
            folder = tempfile.gettempdir()
        elif not os.path.isdir(folder := os.path.join(self.location.records, "tmp")):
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
        try:
            return write_listing(tuple(self._write(task, *item) for item in staged.items())), None
        except OSError as error:
            raise store_error(self.location.outputs, error) from error

    def put_or_hold(
        self, task: str, staged: dict[str, Staged], inline_bytes: float
    ) -> tuple[str, bytes | None]:
        """As `put`. If the store refuses the outputs, gives all their bytes, so that the work is not lost."""
        try:
            return self.put(task, staged, inline_bytes)
        except StoreError:
            files = {name: each.data for name, each in staged.items() if isinstance(each.data, str)}
            if not all(map(os.path.exists, files.values())):
                raise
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
            # In a bucket each upload has a name of its own, or gc here would take a colleague's file.
            upload = f"~{os.urandom(4).hex()}" if self.location.is_remote else ""
            stored = f"{file_stem(task, name)}{upload}-{digest[:16]}.{FORMATS[output.format].extension}"
            return Output(name, output.format, size, stored, digest, self._publish(temporary, stored, digest))
        finally:
            if temporary is not output.data:
                Path(temporary).unlink(missing_ok=True)

    def _publish(self, temporary: str, file: str, digest: str) -> str:
        path = self.path(file)
        if self.location.is_remote:
            with self._bucket() as remote:
                if not self._has_buckets:
                    remote.makedirs(path.rpartition("/")[0], exist_ok=True)
                remote.put_file(temporary, path)
            return self._version(file)
        make_folder(path.parent)
        os.replace(temporary, path)
        files.stamp(self._local(file), digest)
        return ""

    def place(self, path: str, output: Staged) -> None:
        """Write an external task's output, whole, where it is looked for."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        temporary = Path(f"{path}.{os.urandom(4).hex()}.tmp")
        temporary.write_bytes(output.data)  # type: ignore[arg-type]
        temporary.replace(path)

    def _version(self, file: str) -> str:
        with self._bucket() as remote:
            remote.invalidate_cache()
            info = remote.info(self.path(file))
        return str([info.get(mark) for mark in ("size", "ETag", "etag", "mtime")])

    def is_whole(self, output: Output) -> bool:
        if not self.location.is_remote:
            return (
                files.file_digest(self._local(output.file), is_ours=not os.path.isabs(output.file))
                == output.digest
            )
        try:
            return self._version(output.file) == output.version or self.is_ours(output.file)
        except FileNotFoundError:
            return False

    def is_ours(self, file: str) -> bool:
        named = _OUR_NAME.fullmatch(file)
        if named and self.location.is_remote:
            return xxh3_128(self.read_file(file)).hexdigest().startswith(named[1])
        return bool(named and files.file_digest(self._local(file), is_ours=True).startswith(named[1]))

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
            if not self.is_whole(output):
                return "its output file was deleted or changed"
        return None

    def read(self, record: RunRecord, name: str) -> tuple[Output, Any]:
        start = 0
        for output in record.outputs:
            if output.name == name:
                if output.file and self.is_whole(output):
                    return output, self.read_file(output.file) if self.location.is_remote else self.path(
                        output.file
                    )
                if not output.file and (blob := self.blob(record)) is not None:
                    return output, blob[start : start + output.size]
                raise StoreError(f"Can't load {record.task}: {self.lost(record)}. Run it again.")
            start += output.size
        raise KeyError(name)

    def read_file(self, file: str) -> Any:
        if self.location.is_remote:
            with self._bucket() as remote:
                return remote.cat_file(self.path(file))
        return self.path(file).read_bytes()

    def spill(self, record: RunRecord) -> RunRecord:
        """Move a record's small outputs into files, because their path was asked for."""
        staged = {out.name: Staged(out.format, self.read(record, out.name)[1], "") for out in record.outputs}
        return record._replace(listing=self.put(record.task, staged, -1)[0], blob=None)

    def remove(self, file: str) -> None:
        """Delete a file, unless its bytes are no longer the ones that oryxnb wrote, or it may be shared."""
        with suppress(FileNotFoundError):
            if not self.location.is_remote and self.is_ours(file):
                self.path(file).unlink()
            elif self.location.is_remote and _ONE_UPLOAD.fullmatch(file) and self.is_ours(file):
                with self._bucket() as remote:
                    remote.rm_file(self.path(file))
