"""The outputs' files of a store at a URL.

An output is written on this machine first, and uploaded only when its record is shared. So what is not for
the team never leaves, and an upload that fails loses no work.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from oryxnb.fingerprint.files import RECORDS_FOLDER
from oryxnb.kernel import kernel
from oryxnb.store.bucket import Bucket, at_once
from oryxnb.store.copies import Copies
from oryxnb.store.database import store_error
from oryxnb.store.location import Location
from oryxnb.store.records import Output

_ONE_UPLOAD = re.compile(r"[^./][^/]*/[^/]*~[0-9a-f]{8}-[0-9a-f]{16}\.[a-z.]+")


class _FoundLost(set[str]):
    """The URLs of the outputs that this process has found deleted or changed."""


class _WorkersFolder:
    def __init__(self) -> None:
        import tempfile

        self._folder = tempfile.TemporaryDirectory(prefix="oryx-")
        self.path = os.path.join(self._folder.name, RECORDS_FOLDER)


class BucketFiles:
    """With `is_away`, for a worker that may be on another machine, the copies last as long as its process."""

    def __init__(self, location: Location, is_away: bool = False) -> None:
        self.bucket = Bucket(location.outputs)
        self.own_folder = self.place = kernel[_WorkersFolder].path if is_away else location.records
        self.copies = Copies(self.own_folder)
        self._to_list: set[str] | None = None
        self._listed: dict[str, dict[str, dict[str, Any]]] = {}  # by folder, then by name

    def check_in(self, folders: Iterable[str]) -> None:
        """Have `is_whole` ask the bucket, rather than leave that to the load. These are listed together."""
        self._to_list = set(folders)

    def is_unsent(self, file: str) -> bool:
        return self.copies.is_unsent(file)

    def path(self, file: str) -> Path | str:
        return self.copies.path(file) if self.is_unsent(file) else self._url(file)

    def on_disk(self, output: Output) -> Path | None:
        if not self.copies.is_whole(output):
            if (data := self._download(output)) is None:
                return None
            try:
                self.copies.keep_downloaded(output.file, data)
            except OSError as error:
                raise store_error(self.place, error) from error
        return self.copies.in_use(output.file)

    def _url(self, file: str) -> str:
        return f"{self.bucket.url}/{file}"

    def keep(self, temporary: str, output: Output) -> Output:
        # Each upload has a name of its own, or gc could delete a file that a colleague is about to share.
        stem, _, end = output.file.rpartition("-")
        output = output._replace(file=f"{stem}~{os.urandom(4).hex()}-{end}")
        self.copies.keep_unsent(temporary, output.file)
        return output

    def send(self, output: Output) -> Output:
        """Upload an output, if the bucket lacks it. Its copy stays unsent until its record is shared."""
        if not self.is_unsent(output.file):
            return output
        self.bucket.write(output.file, str(self.copies.path(output.file)))
        return output._replace(version=_version(self.bucket.info(output.file)))

    def hand_over(self, output: Output) -> Output:
        """Upload an output at once, for a machine that has no other way to it."""
        output = self.send(output)
        self.copies.note_sent(output)
        return output

    def is_whole(self, output: Output) -> bool:
        if self.is_unsent(output.file):
            return self.copies.is_whole(output)
        if self._to_list is None:
            return self._url(output.file) not in kernel[_FoundLost]
        if folders := sorted({*self._to_list, output.file.partition("/")[0]} - self._listed.keys()):
            self._listed.update(zip(folders, at_once(self.bucket.list, folders), strict=True))
        return self._noted(output, self._is_in_bucket(output))

    def _is_in_bucket(self, output: Output) -> bool:
        folder, _, name = output.file.partition("/")
        try:
            info = self._listed.get(folder, {}).get(name) or self.bucket.info(output.file)
        except FileNotFoundError:
            return False
        if info["size"] != output.size:
            return False
        return _version(info) == output.version or self._download(output) is not None

    def _noted(self, output: Output, is_whole: bool) -> bool:
        lost = kernel[_FoundLost]
        (lost.discard if is_whole else lost.add)(self._url(output.file))
        return is_whole

    def _download(self, output: Output) -> bytes | None:
        with suppress(FileNotFoundError):
            if xxh3_128(data := self.bucket.read(output.file)).hexdigest() == output.digest:
                return data
        self._noted(output, is_whole=False)
        folder, _, name = output.file.partition("/")
        self._listed.get(folder, {}).pop(name, None)  # it may have gone since it was listed
        return None

    def source(self, output: Output) -> bytes | None:
        """What to decode, unless the file is no longer as it was written."""
        if (data := self.copies.read(output)) is not None:
            return data
        if (data := self._download(output)) is not None:
            with suppress(OSError):  # a full disk need not stop a load
                self.copies.keep_downloaded(output.file, data)
        return data

    def read(self, file: str) -> bytes:
        return self.copies.path(file).read_bytes() if self.is_unsent(file) else self.bucket.read(file)

    def remove(self, output: Output) -> None:
        """Delete a file, unless its bytes are no longer the ones that oryxnb wrote.

        0.1.0 gave equal outputs one name, so a colleague's own records may still point to such a file.
        """
        is_only_here = self.is_unsent(output.file)
        self.copies.remove(output.file)
        if not is_only_here and _ONE_UPLOAD.fullmatch(output.file) and self._is_in_bucket(output):
            self.bucket.delete(output.file)


def _version(info: dict[str, Any]) -> str:
    return str([info.get(mark) for mark in ("size", "ETag", "etag", "mtime")])
