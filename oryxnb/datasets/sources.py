"""Where a dataset came from, and whether that still holds the same bytes."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from oryxnb.datasets.digests import digest_of
from oryxnb.datasets.errors import DatasetError
from oryxnb.errors import import_extra
from oryxnb.fingerprint.files import signature
from oryxnb.tables import files

_VERSION_FIELDS = {"etag", "versionid", "generation", "md5hash", "content-md5", "digest"}

# Keys and tokens are never written down. They are known only to the process that was given them.
_secrets: dict[str, tuple[str, dict[str, Any]]] = {}


@dataclass(frozen=True)
class Source:
    kind: str  # file, url, upload or frame; only the first two can be read again
    location: str  # a file's path from the store's folder, a URL without its secrets, or an upload's name
    private: bool = False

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
        public = "::".join(map(_without_secrets, url.split("::")))
        if public != url:
            public += f"#{digest_of(url)[:6]}"  # ?id=1 and ?id=2 are different sources
        _secrets[public] = url, storage_options or {}
        return cls("url", public, private=public != url or bool(storage_options))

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
        return self.path(root) if self.kind == "file" else target

    def scrub(self, message: str) -> str:
        """Libraries put the whole URL in their errors."""
        for link in _secrets.get(self.location, ("",))[0].split("::"):
            parts = urlsplit(link)
            for secret in filter(None, (parts.query, parts.netloc.rpartition("@")[0])):
                message = message.replace(secret, "…")
        return message

    def _access(self) -> tuple[str, dict[str, Any]]:
        if self.private and self.location not in _secrets:
            raise DatasetError(
                f"{self.location} was imported with credentials or storage_options, which are not stored. "
                "Run its import_dataset line again."
            )
        return _secrets.get(self.location, (self.location, {}))


def _without_secrets(url: str) -> str:
    scheme, separator, rest = url.partition("://")
    host, slash, path = rest.partition("?")[0].partition("/")
    return scheme + separator + host.rpartition("@")[2] + slash + path
