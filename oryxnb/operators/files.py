"""Opening files, local or remote, compressed as their names say."""

from __future__ import annotations

import importlib
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from oryxnb.errors import import_extra

CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_VERSION_MARKS = {"etag", "generation", "mtime", "lastmodified", "last_modified", "last-modified", "created"}


def is_url(path: str) -> bool:
    return "://" in path


def without_secrets(url: str) -> str:
    """A path or URL fit to be shown: no password, and no query, which can hold a token."""
    return re.sub(r"(://[^/:]*):[^/]*@", r"\1:***@", url).partition("?")[0] if is_url(url) else url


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
