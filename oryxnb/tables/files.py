"""From a source to a plain local file of a known format."""

from __future__ import annotations

import bz2
import codecs
import gzip
import lzma
import os
import re
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from urllib.parse import unquote, urlsplit

from oryxnb.basics import is_url
from oryxnb.errors import import_extra, suggest
from oryxnb.tables.errors import TableError

_CHUNK = 1 << 20


def _open_zstd(path: Path) -> Any:
    import pyarrow as pa

    return pa.input_stream(str(path), compression="zstd")


_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstd,
}
_WIDE = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst|zip)$", re.I)
TABLE_SUFFIXES = "csv|tsv|tab|xls[xmb]?|ods|json|jsonl|ndjson|parquet|pq"
_READABLE = re.compile(rf"(?i)\.(({TABLE_SUFFIXES}|txt|dat|psv)(\.(gz|bz2|xz|zst))?|zip)$")
_BY_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}


def file_name(source: Any) -> str:
    """The last part of a source's path, or "" for a stream that has none."""
    if is_url(source):
        parts = urlsplit(source.split("::")[0] if "://" in source.split("::")[0] else source.split("::")[-1])
        return PurePosixPath(unquote(parts.path)).name or parts.hostname or ""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
    return PureWindowsPath(name).name if isinstance(name, str | os.PathLike) else ""  # splits at / and at \


def stem_of(name: str) -> str:
    return PurePosixPath(_COMPRESSED.sub("", name)).stem


def existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(source))
    if path.is_file():
        return path
    if path.exists() or "*" in path.name:
        raise TableError(
            f"{source} is not a file. Give the path of one table file, or make several into one table with "
            "a task that returns pd.DataFrame(oryxnb.operators.read_folder(folder, pattern))."
        )
    beside = [entry.name for entry in path.parent.glob("*.*") if _READABLE.search(entry.name)]
    raise TableError(f"There is no file {os.path.abspath(path)}.{suggest(path.name, beside)}")


def copy_stream(stream: Any, target: Path, encoding: str = "utf-8") -> Path:
    """Save what is left of an open file. One opened as text is saved in `encoding`."""
    is_text = isinstance(stream.read(0), str)
    with target.open("w", encoding=encoding, newline="") if is_text else target.open("wb") as copy:
        shutil.copyfileobj(stream, copy, _CHUNK)
    return target


def download(url: str, target: Path, storage_options: dict[str, Any] | None = None) -> Path:
    fsspec = import_extra("fsspec", "cloud", "Reading a URL")
    with fsspec.open(url, "rb", expand=False, **(storage_options or {})) as stream:
        return copy_stream(stream, target)


def unpack(path: Path, name: str, spare_path: Callable[[], Path]) -> tuple[Path, str]:
    """The file itself, or the one inside it, and its name."""
    start = _first_bytes(path)
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            with decompressor(path) as stream:
                return copy_stream(stream, spare_path()), _COMPRESSED.sub("", name)
    if not start.startswith(b"PK\3\4"):
        return path, name
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX|$)", member)]
        if "[Content_Types].xml" in members or "mimetype" in members:  # a workbook
            return path, name
        if len(members) != 1:
            raise TableError(
                f"The archive holds {len(members)} files. Unpack it, and read them one at a time."
            )
        if archive.getinfo(members[0]).flag_bits & 1:
            raise TableError("The archive has a password. Unpack it first.")
        with archive.open(members[0]) as stream:
            return copy_stream(stream, spare_path()), members[0]


def encoding_of(path: Path, encoding: str) -> str:
    """A byte-order mark of UTF-16 or UTF-32 can't start UTF-8, so it overrules that default."""
    if codecs.lookup(encoding).name != "utf-8":
        return encoding
    return next((name for marks, name in _WIDE.items() if _first_bytes(path).startswith(marks)), encoding)


def format_of(path: Path, name: str, encoding: str) -> str:
    start, suffix = _first_bytes(path), PurePosixPath(name).suffix.lower()
    if start.startswith(b"version https://git-lfs."):
        raise TableError(
            "It is a Git LFS pointer, which only stands for the file. Fetch the file with `git lfs pull`."
        )
    if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
        return "parquet"
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if re.match(rb"(\xef\xbb\xbf)?\s*(<!doctype|<html|<\?xml|<table|%PDF)", start, re.I):
        raise TableError("It is a web page or a document, not a table. Save the table as CSV or Excel.")
    if start.startswith(b"SQLite format 3\0") or re.match(rb"(?s).{8}DUCK..\0", start):
        raise TableError(
            "It is a database, not a table file. Read one of its tables with pd.read_sql(query, connection), "
            "and pass that frame."
        )
    if _is_binary(start, encoding):
        raise TableError(
            "It is a binary file, and not Excel or Parquet. Read it with the library that wrote it, "
            "such as pd.read_feather or pd.read_stata, and pass the frame."
        )
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    return "json" if re.match(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])', start) else "csv"


def _is_binary(start: bytes, encoding: str) -> bool:
    """UTF-16 has zero bytes too, but it has no other control characters."""
    is_wide = b"\0" in "a".encode(encoding)
    return b"\0" in start and not is_wide and bool(re.search(rb"[\x01-\x08\x0e-\x19]", start))


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)
