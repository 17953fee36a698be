"""Reading a file that the user's process has open.

Closing it here would drop the user's locks on it, so `fingerprint.apart` copies it and the copy is read.
So is any file that may be a database, which the user could open while an import runs.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from oryxnb.datasets.errors import DatasetError
from oryxnb.fingerprint import apart
from oryxnb.tables.files import TABLE_SUFFIXES

_NO_DATABASE = re.compile(rf"(?i)\.({TABLE_SUFFIXES}|txt|gz|bz2|xz|zst|zip)$")


def safe_to_open(path: Path, spare: Path) -> Path:
    """The file itself, or a copy of it at `spare`."""
    if os.name != "posix" or (_NO_DATABASE.search(path.name) and not _is_open(path)):
        return path
    try:
        apart.copy(str(path.absolute()), str(spare.absolute()))
    except OSError as error:
        raise DatasetError(f"Can't copy {path.name} to read it. {error.strerror}.") from error
    return spare


def _is_open(path: Path) -> bool:
    status = path.stat()
    for descriptor in os.listdir("/dev/fd"):
        with suppress(OSError):  # closed since it was listed
            if os.path.samestat(status, os.fstat(int(descriptor))):
                return True
    return False
