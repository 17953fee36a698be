"""Where a dataset came from, and whether that still holds the same bytes."""

from __future__ import annotations

import os
import re
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oryxnb.basics import is_url
from oryxnb.datasets.digests import digest_file, digest_of
from oryxnb.datasets.errors import DatasetError
from oryxnb.datasets.importing import folders, urls
from oryxnb.datasets.importing.held_files import safe_to_open
from oryxnb.datasets.labels import printable, some_of
from oryxnb.datasets.storage.catalog import Entry
from oryxnb.errors import import_extra
from oryxnb.fingerprint.files import signature
from oryxnb.tables import files

_VERSION_FIELDS = {"etag", "versionid", "generation", "md5hash", "content-md5", "digest"}

Access = tuple[str, dict[str, Any]]  # the whole URL, and its storage_options

# By id or name, and location. Credentials are never written down: only the process that got them has them.
_secrets: dict[tuple[str, str], Access] = {}
_digests: dict[tuple[Path, str], tuple[str, str]] = {}  # the last stamp and digest of each source


@dataclass(frozen=True)
class Source:
    kind: str  # file, url, folder, upload or frame; only the first three can be read again
    location: str  # a path from the store's folder, a URL without its secrets, or an upload's name
    private: bool = False
    access: Access | None = field(default=None, repr=False)
    pattern: str = ""  # within a folder

    @classmethod
    def of_record(cls, record: Entry) -> Source:
        own, last_good = (_secrets.get((key, record.source["location"])) for key in (record.id, record.name))
        return cls(**record.source, access=own or last_good)

    @classmethod
    def of_file(cls, given: str | os.PathLike[str], root: Path) -> Source:
        """Of a file, a folder or a pattern."""
        within = folders.split_path(Path(os.path.expanduser(given)))
        path = Path(os.path.abspath(within[0] if within else files.existing_file(given)))
        moves_with_project = (
            path.is_relative_to(root.parent) or not Path(os.path.expanduser(given)).is_absolute()
        )
        is_relative = moves_with_project and path.drive == root.drive
        location = Path(os.path.relpath(path, root)).as_posix() if is_relative else str(path)
        if not within:
            return cls("file", location)
        source = cls("folder", location, pattern=within[1])
        source.members(root)  # so that a mistake is refused at once
        return source

    @classmethod
    def of_url(cls, url: str, storage_options: dict[str, Any] | None) -> Source:
        import_extra("fsspec", "cloud", "Importing from a URL")
        within = folders.split_url(url)
        url, pattern = within or (url, "")
        public, access = urls.public_form(url), (url, storage_options or {})
        return cls(
            "folder" if within else "url", public, public != url or bool(storage_options), access, pattern
        )

    def for_record(self) -> dict[str, Any]:
        pattern = {"pattern": self.pattern} if self.pattern else {}
        return {"kind": self.kind, "location": self.location, "private": self.private, **pattern}

    def remember_access(self, id_or_name: str) -> None:
        """By name only once it has worked, so that a mistyped password does not cut off a good dataset."""
        if self.access:
            _secrets[id_or_name, self.location] = self.access

    @property
    def is_local(self) -> bool:
        return self.kind in ("file", "folder") and not is_url(self.location)

    @property
    def name(self) -> str:
        return files.file_name(self.location)

    def stem(self, root: Path) -> str:
        """What a dataset is called after: `sales` for sales.csv, sales/, sales/*.csv and sales_*.csv."""
        if self.kind != "folder":
            return files.stem_of(self.name)
        start = re.split(r"[*?[.]", self.pattern.rpartition("/")[2])[0]
        return start if any(map(str.isalpha, start)) else self.path(root).name if self.is_local else self.name

    def describe(self, root: Path) -> str:
        place = self.location or f"a{'n' * (self.kind == 'upload')} {self.kind}"
        if self.is_local:
            path = self.path(root)
            place = (
                path.relative_to(root.parent).as_posix() if path.is_relative_to(root.parent) else str(path)
            )
        if self.kind != "folder":
            return place
        return self.pattern if place == "." and self.pattern else f"{place.rstrip('/')}/{self.pattern}"

    def path(self, root: Path) -> Path:
        return Path(os.path.normpath(root / self.location))

    def is_gone(self, root: Path) -> bool:
        """Then the stored rows are all there is."""
        is_there = Path.is_dir if self.kind == "folder" else Path.is_file
        return self.kind in ("upload", "frame") or (self.is_local and not is_there(self.path(root)))

    def stamp(self, root: Path) -> str | None:
        """Something cheap that changes whenever the bytes do, or None if there is no such thing just now."""
        if self.kind == "folder":
            return stamp_of_files(self.members(root)[0])
        if self.kind == "file":
            return _stamp_of_file(str(self.path(root)))
        if self.kind != "url":
            return None
        system, path = self._remote()
        return _stamp_of_object(system.info(path))

    def members(self, root: Path) -> tuple[list[Member], list[str]]:
        """A folder's files, and the names of what else is in it."""
        if self.is_local:
            folder = self.path(root)
            names, left_out = folders.local_files(folder, self.pattern)
            paths = {name: os.path.join(folder, name) for name in names}
            members = [Member(name, Source("file", at), _stamp_of_file(at)) for name, at in paths.items()]
        else:
            infos, left_out = folders.remote_files(*self._remote(), self.pattern)
            members = [
                Member(name, self._url_of(name), _stamp_of_object(info)) for name, info in infos.items()
            ]
        if not members:
            step = self.note_on(left_out) if left_out else "Check the path."
            raise DatasetError(f"There are no table files in {self.describe(root)}. {step}")
        return members, left_out

    def note_on(self, left_out: list[str]) -> str:
        return (
            f"Left out {some_of(list(map(printable, left_out)))}. To choose the files, end the folder's "
            "path with a pattern, such as /*.txt, or /**/*.csv for the folders within."
        )

    def _url_of(self, name: str) -> Source:
        url, storage_options = self._access()
        return replace(self, kind="url", location=self.location + name, access=(url + name, storage_options))

    def _remote(self) -> tuple[Any, str]:
        url, storage_options = self._access()
        system, path = import_extra("fsspec", "cloud", "Reading a URL").core.url_to_fs(url, **storage_options)
        system.invalidate_cache()
        return system, path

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
        return (other.kind, other.pattern) == (self.kind, self.pattern) and other.location in (
            self.location,
            in_format_1,
        )

    def scrub(self, message: str) -> str:
        return urls.scrubbed(message, *self.access) if self.access else message

    def _access(self) -> Access:
        if self.private and not self.access:
            raise DatasetError(
                f"{self.location} was imported with credentials or storage_options, which are not stored. "
                "Run its import_dataset line again."
            )
        return self.access or (self.location, {})


@dataclass(frozen=True)
class Member:
    name: str  # its path within the folder
    source: Source
    stamp: str | None


def stamp_of_files(members: list[Member]) -> str | None:
    stamps = {member.name: member.stamp for member in members}
    return digest_of(stamps) if all(stamps.values()) else None


def _stamp_of_file(path: str) -> str | None:
    try:
        status = os.stat(path)
    except OSError as error:
        raise DatasetError(f"Can't read {printable(path)}: {error.strerror}. Check the file.") from error
    # A file written within one tick of its clock could change again and keep its times.
    tick = 0.05 if status.st_mtime_ns % 10**9 else 2.0
    return None if time.time() - max(status.st_mtime, status.st_ctime) < tick else signature(path)


def _stamp_of_object(info: dict[str, Any]) -> str | None:
    version = {name: value for name, value in info.items() if name.lower() in _VERSION_FIELDS and value}
    return digest_of(version) if version else None
