"""Opening files, local or remote, compressed as their names say."""

from __future__ import annotations

import importlib
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from oryxnb.basics import is_url
from oryxnb.errors import import_extra
from oryxnb.fingerprint.secrets import without_secrets
from oryxnb.operators.errors import FlowError
from oryxnb.tracking.recorder import unseen

CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_VERSION_MARKS = {"etag", "generation", "mtime", "lastmodified", "last_modified", "last-modified", "created"}


def identity_of(path: str) -> str:
    """The same for each spelling of one file."""
    local = path.removeprefix("file://")
    return without_secrets(path) if is_url(local) else str(Path(local).expanduser().resolve())


def refuse_open_database(path: str) -> None:
    """Closing a file drops all of the process's POSIX locks on it, which a database counts on.

    So the process's own descriptors are used to look at it.
    """
    local = path.removeprefix("file://")
    if os.name != "posix" or is_url(local):
        return
    with unseen():  # resolving builds each folder on the way, and a task would be taken to name those
        # SQLite also locks its -shm file.
        database = os.path.realpath(os.path.expanduser(local)).removesuffix("-shm")
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # closed since it was listed, or not for reading
            if os.path.samestat(os.fstat(descriptor), os.stat(database)):
                start = os.pread(descriptor, 16, 0)
                if start == b"SQLite format 3\0" or start[8:12] == b"DUCK":
                    raise FlowError(
                        f"{path} is part of a database that is open here, and not a file of records. "
                        "Query it and give the flow the rows, or write to it with SqlWriter."
                    )


def locate(url: str, storage_options: dict[str, Any] | None) -> tuple[Any, str]:
    """The fsspec file system that holds a URL, and the path within it."""
    fsspec = import_extra("fsspec", "cloud", f"Opening {without_secrets(url)}")
    filesystem, path = fsspec.core.url_to_fs(url, **(storage_options or {}))
    return filesystem, path


def remote_version(url: str) -> str:
    """A text that changes whenever the file does."""
    try:
        filesystem, path = locate(url, None)
        filesystem.invalidate_cache()
        details = filesystem.info(path)
    except Exception:  # each store has errors of its own; reading the file will say what is wrong
        return "unreachable"
    marks = [f"{key}={details[key]}" for key in sorted(details) if key.lower() in _VERSION_MARKS]
    # A server that gives no mark can't vouch for an earlier result.
    return " ".join([str(details.get("size")), *marks]) if marks else uuid.uuid4().hex


def suffixes(path: str) -> list[str]:
    return Path(without_secrets(path).lower()).suffixes or [""]


def compressed(local: Path, name: str) -> IO[bytes]:
    """`local`, opened for writing with the compression that `name` calls for."""
    suffix = suffixes(name)[-1]
    if suffix == ".zip":
        raise ValueError(f"zip archives are not written. Use one of {', '.join(CODECS)}")
    file: IO[bytes] = importlib.import_module(CODECS.get(suffix, "io")).open(local, "wb")
    return file


@contextmanager
def open_bytes(path: str, storage_options: dict[str, Any] | None) -> Iterator[IO[bytes]]:
    refuse_open_database(path)
    with ExitStack() as stack:
        if is_url(path):
            filesystem, inner = locate(path, storage_options)
            filesystem.invalidate_cache()
            file = stack.enter_context(filesystem.open(inner, "rb"))
        else:
            file = stack.enter_context(Path(path).expanduser().open("rb"))
        suffix = suffixes(path)[-1]
        if suffix in CODECS:
            file = stack.enter_context(importlib.import_module(CODECS[suffix]).open(file, "rb"))
        yield file
