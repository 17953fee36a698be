"""This machine's copies of a bucket's outputs. One that the bucket has too can be dropped at any time."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128

from oryxnb.fingerprint import files
from oryxnb.kernel import kernel
from oryxnb.store.location import make_folder, write_whole
from oryxnb.store.records import Output

MOST_BYTES = 2 << 30
_UNSENT = ".unsent"  # the ending of an empty file beside a copy that is the only one


class _Added(dict[Path, int]):
    """By folder, the bytes that this process has added since it last measured it."""


class Copies:
    def __init__(self, records: str) -> None:
        self._folder = Path(records, "outputs")

    def path(self, file: str) -> Path:
        return self._folder / os.path.basename(file)

    def _mark(self, file: str) -> Path:
        return self.path(file + _UNSENT)

    def is_unsent(self, file: str) -> bool:
        return os.path.exists(f"{self._folder}/{os.path.basename(file)}{_UNSENT}")

    def is_whole(self, output: Output) -> bool:
        return files.file_digest(str(self.path(output.file)), is_ours=True) == output.digest

    def read(self, output: Output) -> bytes | None:
        try:
            data = self.path(output.file).read_bytes()
        except OSError:
            return None
        return data if xxh3_128(data).hexdigest() == output.digest else None

    def keep_unsent(self, temporary: str, file: str) -> None:
        make_folder(self._folder)
        self._mark(file).touch()
        shutil.move(temporary, self.path(file))

    def note_sent(self, output: Output) -> None:
        self._mark(output.file).unlink(missing_ok=True)
        self._make_room(output.size)

    def keep_downloaded(self, file: str, data: bytes) -> None:
        make_folder(self._folder)
        self._make_room(len(data))
        write_whole(self.path(file), data)

    def in_use(self, file: str) -> Path:
        """The path of a copy, which becomes the last to be dropped."""
        os.utime(self.path(file))
        return self.path(file)

    def remove(self, file: str) -> None:
        self.path(file).unlink(missing_ok=True)
        self._mark(file).unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        added = kernel[_Added]
        added[self._folder] = added.get(self._folder, MOST_BYTES) + size
        if added[self._folder] > MOST_BYTES // 16:
            added[self._folder] = 0
            self.trim(MOST_BYTES - size)

    def trim(self, limit: int) -> None:
        """Drop the oldest copies that the bucket has too, until those fit."""
        spare = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                if path.suffix != _UNSENT and not self.is_unsent(path.name):
                    status = path.stat()
                    spare.append((status.st_mtime, status.st_size, path))
        for _, size, path in sorted(spare, reverse=True):
            if (limit := limit - size) < 0:
                path.unlink(missing_ok=True)
