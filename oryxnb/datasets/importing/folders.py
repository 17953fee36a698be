"""Which files a folder or a pattern stands for."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path
from typing import Any

from oryxnb.fingerprint.files import within_outputs
from oryxnb.tables.files import TABLE_SUFFIXES

_TABLE = re.compile(rf"(?i)\.({TABLE_SUFFIXES})(\.(gz|bz2|xz|zst|zip))?$")
_HIDDEN = re.compile(r"(^|/)(\.|~\$)")  # Excel keeps ~$sales.xlsx while sales.xlsx is open


def split_path(path: Path) -> tuple[Path, str] | None:
    """The folder, and the pattern within it, if any. None for what is neither folder nor pattern."""
    if path.is_dir():
        return path, ""
    if path.exists() or not glob.has_magic(str(path)):
        return None
    # A folder that is really called "sales [old]" is no pattern.
    folder = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = path.relative_to(folder).as_posix()
    return (folder, pattern) if glob.has_magic(pattern) else None


def split_url(url: str) -> tuple[str, str] | None:
    """As `split_path`. A web server can't list its files, and in a URL only * makes a pattern."""
    if re.search(r"(?i)^https?:|::|\?", url):
        return None
    found = re.fullmatch(r"(.*://(?:[^/]*@)?[^*]*?/)([^/@]*\*.*|)", url)
    return (found[1], found[2]) if found else None


def local_files(folder: Path, pattern: str) -> tuple[list[str], list[str]]:
    """The names of the tables, from the folder, and those of what is left out."""
    names = [
        name.replace(os.sep, "/") + "/" * os.path.isdir(path)
        for name in glob.glob(pattern or "*", root_dir=folder, recursive=True)
        if within_outputs(path := os.path.join(folder, name)) is None  # or an output would join its input
    ]
    return _sorted_out(names, pattern)


def remote_files(system: Any, folder: str, pattern: str) -> tuple[dict[str, Any], list[str]]:
    """As `local_files`, with what the storage says about each table."""
    folder = f"{folder.rstrip('/')}/"
    found = {
        path.removeprefix(folder) + "/" * (info["type"] == "directory"): info
        for path, info in system.glob(folder + (pattern or "*"), detail=True).items()
        if path.startswith(folder) and path != folder
    }
    tables, left_out = _sorted_out(list(found), pattern)
    return {name: found[name] for name in tables}, left_out


def _sorted_out(names: list[str], pattern: str) -> tuple[list[str], list[str]]:
    visible = sorted(name for name in set(names) if not _HIDDEN.search(name))
    if pattern:
        return [name for name in visible if not name.endswith("/")], []
    return list(filter(_TABLE.search, visible)), [name for name in visible if not _TABLE.search(name)]
