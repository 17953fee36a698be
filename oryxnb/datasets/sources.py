"""Where a dataset came from, and whether that still holds the same bytes."""

from __future__ import annotations

import os
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oryxnb.datasets import urls
from oryxnb.datasets.catalog import Record
from oryxnb.datasets.digests import digest_file, digest_of
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.held_files import safe_to_open
from oryxnb.errors import import_extra
from oryxnb.fingerprint.files import signature
from oryxnb.tables import files

_VERSION_FIELDS = {"etag", "versionid", "generation", "md5hash", "content-md5", "digest"}

Access = tuple[str, dict[str, Any]]  # the whole URL, and its storage_options

# By dataset and location. Keys and tokens are never written down: only the process that got them has them.
_secrets: dict[tuple[str, str], Access] = {}
_digests: dict[tuple[Path, str], tuple[str, str]] = {}  # the last stamp and digest of each source


@dataclass(frozen=True)
class Source:
    kind: str  # file, url, upload or frame; only the first two can be read again
    location: str  # a file's path from the store's folder, a URL without its secrets, or an upload's name
    private: bool = False
    access: Access | None = field(default=None, repr=False)

    @classmethod
    def of_record(cls, record: Record) -> Source:
        return cls(**record.source, access=_secrets.get((record.name, record.source["location"])))

    @classmethod
    def of_file(cls, given: str | os.PathLike[str], root: Path) -> Source:
        path = Path(os.path.abspath(files.existing_file(given)))
        moves_with_project = path.is_relative_to(root.parent) or not Path(given).expanduser().is_absolute()
        if moves_with_project and path.drive == root.drive:
            return cls("file", Path(os.path.relpath(path, root)).as_posix())
        return cls("file", str(path))

    @classmethod
    def of_url(cls, url: str, storage_options: dict[str, Any] | None) -> Source:
        import_extra("fsspec", "cloud", "Importing from a URL")
        public = urls.public_form(url)
        return cls("url", public, public != url or bool(storage_options), (url, storage_options or {}))

    def for_record(self) -> dict[str, Any]:
        return {"kind": self.kind, "location": self.location, "private": self.private}

    def remember_access(self, name: str) -> None:
        """Once it has worked, so that a mistyped password does not cut off a good dataset."""
        if self.access:
            _secrets[name, self.location] = self.access

    @property
    def name(self) -> str:
        return files.file_name(self.location)

    def describe(self, root: Path) -> str:
        if self.kind == "file":
            path = self.path(root)
            return path.relative_to(root.parent).as_posix() if path.is_relative_to(root.parent) else str(path)
        return self.location or f"a{'n' * (self.kind == 'upload')} {self.kind}"

    def path(self, root: Path) -> Path:
        return Path(os.path.normpath(root / self.location))

    def is_gone(self, root: Path) -> bool:
        """Then the stored rows are all there is."""
        return self.kind in ("upload", "frame") or (self.kind == "file" and not self.path(root).is_file())

    def stamp(self, root: Path) -> str | None:
        """Something cheap that changes whenever the bytes do, or None if there is no such thing just now."""
        if self.kind == "file":
            status = self.path(root).stat()
            # A file written within one tick of its clock could change again and keep its times.
            tick = 0.05 if status.st_mtime_ns % 10**9 else 2.0
            if time.time() - max(status.st_mtime, status.st_ctime) < tick:
                return None
            return signature(str(self.path(root)))
        if self.kind != "url":
            return None
        url, storage_options = self._access()
        system, path = import_extra("fsspec", "cloud", "Reading a URL").core.url_to_fs(url, **storage_options)
        system.invalidate_cache()
        version = {
            name: value
            for name, value in system.info(path).items()
            if name.lower() in _VERSION_FIELDS and value
        }
        return digest_of(version) if version else None

    def fetch(self, root: Path, target: Path) -> Path:
        """A local file with the source's bytes. An upload is already at `target`."""
        if self.kind == "url":
            url, storage_options = self._access()
            return files.download(url, target, storage_options)
        return safe_to_open(self.path(root), target) if self.kind == "file" else target

    def digest(self, root: Path, stamp: str | None) -> str:
        """Of the bytes that a file or a URL has now."""
        known_stamp, digest = _digests.get((root, self.location), ("", ""))
        if stamp != known_stamp:
            with tempfile.TemporaryDirectory() as folder:
                digest = digest_file(self.fetch(root, Path(folder, "source")))
            _digests[root, self.location] = stamp or "", digest
        return digest

    def is_same_place(self, other: Source) -> bool:
        url = self.access[0] if self.access else ""
        in_format_1 = f"{self.location.rpartition('#')[0]}#{digest_of(url)[:6]}"
        return other.kind == self.kind and other.location in (self.location, in_format_1)

    def scrub(self, message: str) -> str:
        return urls.scrubbed(message, *self.access) if self.access else message

    def _access(self) -> Access:
        if self.private and not self.access:
            raise DatasetError(
                f"{self.location} was imported with credentials or storage_options, which are not stored. "
                "Run its import_dataset line again."
            )
        return self.access or (self.location, {})
