"""The outputs' files of a store in a folder."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from oryxnb.fingerprint import files
from oryxnb.store.location import Location, make_folder
from oryxnb.store.records import Output

_OUR_NAME = re.compile(r".*-([0-9a-f]{16})\.[a-z.]+")


class FolderFiles:
    def __init__(self, location: Location) -> None:
        self.own_folder, self.place = location

    def path(self, file: str) -> Path:
        return Path(self.place, file)

    def on_disk(self, output: Output) -> Path:
        return self.path(output.file)

    def _local(self, file: str) -> str:
        return os.path.join(self.place, file)  # a Path costs more than the check it is for

    def keep(self, temporary: str, output: Output) -> Output:
        path = self.path(output.file)
        make_folder(path.parent)
        os.replace(temporary, path)
        files.stamp(self._local(output.file), output.digest)
        return output

    def is_whole(self, output: Output) -> bool:
        digest = files.file_digest(self._local(output.file), is_ours=not os.path.isabs(output.file))
        return digest == output.digest

    def source(self, output: Output) -> Path | None:
        """What to decode, unless the file is no longer as it was written."""
        return self.path(output.file) if self.is_whole(output) else None

    def read(self, file: str) -> bytes:
        return self.path(file).read_bytes()

    def remove(self, output: Output) -> None:
        """Delete a file, unless its bytes are no longer the ones that oryxnb wrote."""
        if _OUR_NAME.fullmatch(output.file) and self.is_whole(output):
            with suppress(FileNotFoundError):
                self.path(output.file).unlink()
