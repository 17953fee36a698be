"""The present state of things that a task read: files, listings, patterns and variables.

A read is named `kind:subject`, and its state is a short text that changes when the thing does.
"""

from __future__ import annotations

import glob
import os
import re
import stat
import time
from collections.abc import Callable

from oryxnb.fingerprint import apart, reader
from oryxnb.fingerprint.origins import find_named
from oryxnb.fingerprint.values import digest_text, digest_value
from oryxnb.kernel import kernel

MISSING = "missing"
RECORDS_FOLDER, OUTPUTS_FOLDER = ".oryx", "oryxnb"
BY_ABSOLUTE_PATH = ("file", "listing", "pattern", "contents")  # reads that also note where they were made
OF_A_SESSION = r"JPY_|SSH_|TERM|XDG_SESSION|(OLDPWD|SHLVL|_)$"  # variables that differ at each launch
_NOISE = {RECORDS_FOLDER, ".ipynb_checkpoints", "__pycache__", ".DS_Store"}


class Stamps(dict[str, tuple[str, str]]):
    """By path, a file's signature and its digest.

    Stores keep these, so an unchanged file is read once ever.
    """

    def __init__(self) -> None:
        self.unsaved: set[str] = set()
        self.loaded: set[str] = set()  # the stores whose stamps are here

    def add(self, path: str, signature: str, digest: str) -> None:
        self[path] = (signature, digest)
        self.unsaved.add(path)


def _signature(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def signature(path: str) -> str:
    try:
        return _signature(os.stat(path))
    except (OSError, ValueError):
        return MISSING


def stamp(path: str, digest: str) -> None:
    kernel[Stamps].add(path, signature(path), digest)


def known_digest(path: str, signature: str) -> str | None:
    known = kernel[Stamps].get(path)
    return known[1] if known and known[0] == signature else None


def file_digest(path: str, is_ours: bool = False) -> str:
    """Only a file that oryxnb wrote is opened in this process, where the user may hold a lock."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return _kind(path)
        if known := known_digest(path, _signature(status)):
            return known
        has_settled = _has_settled(status, time.time())
        digest = reader.digest_of(path) if is_ours else apart.digests([os.path.abspath(path)])[0]
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return MISSING
    except OSError:
        digest = ""
    if not digest:  # unknown, so no other process, and no later state of the file, gets this answer
        return f"unreadable {signature(path)} {kernel.id}"
    if has_settled:
        kernel[Stamps].add(path, _signature(status), digest)
    return digest


def digest_all(paths: list[str]) -> None:
    """Learn many files' digests at once, which is much quicker than asking for each."""
    stamps, now = kernel[Stamps], time.time()
    wanted = {}
    for path in paths if len(paths) > 8 else ():
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            continue
        found = _signature(status)
        if not known_digest(path, found) and stat.S_ISREG(status.st_mode) and _has_settled(status, now):
            wanted[path] = found
    for path, digest in zip(wanted, apart.digests(list(wanted)), strict=True):
        if digest:
            stamps.add(path, wanted[path], digest)


def _has_settled(status: os.stat_result, now: float) -> bool:
    """A file written within one tick of its clock could change again and keep its signature."""
    return now - max(status.st_mtime, status.st_ctime) > (0.02 if status.st_mtime_ns % 10**9 else 2.0)


def _kind(path: str) -> str:
    return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else MISSING


def is_noise(path: str) -> bool:
    """Whether this is something that Jupyter, Python or a store adds to a folder by itself."""
    return not _NOISE.isdisjoint(path.split(os.sep)) or within_outputs(path) is not None


def within_outputs(path: str) -> list[str] | None:
    """The rest of a path after a store's folder of outputs, if it has one."""
    parts = path.split(os.sep) if OUTPUTS_FOLDER in path else []
    for at, part in enumerate(parts):
        if part == OUTPUTS_FOLDER and os.path.isdir(os.sep.join([*parts[:at], RECORDS_FOLDER])):
            return parts[at + 1 :]
    return None


def is_stored(path: str) -> bool:
    """Whether this is in one of a store's two folders."""
    return RECORDS_FOLDER in path.split(os.sep) or within_outputs(path) is not None


def _matches(pattern: str) -> list[str]:
    found = glob.glob(pattern, recursive=True, include_hidden=True)
    return sorted(path for path in found if not is_noise(path))


def _listing(folder: str) -> str:
    paths = _matches(os.path.join(glob.escape(folder), "*"))
    return (
        digest_text(repr([(os.path.basename(p), os.path.isdir(p)) for p in paths]))
        if paths
        else _kind(folder)
    )


def _contents(pattern: str) -> str:
    return digest_text(repr([(path, file_digest(os.path.abspath(path))) for path in _matches(pattern)]))


def _times(path: str) -> str:
    return " ".join(signature(path).split()[:2])


def _database(path: str) -> str:
    logs = [log for log in (path + "-wal", path + ".wal") if os.path.isfile(log) and os.path.getsize(log)]
    return " ".join(file_digest(os.path.abspath(each)) for each in [path, *logs])


def _variable(name: str) -> str:
    if not name:  # the list of them all
        return digest_text(repr(sorted(each for each in os.environ if not re.match(OF_A_SESSION, each))))
    return digest_text(os.environ[name]) if name in os.environ else MISSING


def _file(path: str) -> str:
    return file_digest(os.path.abspath(path))


STATES: dict[str, Callable[[str], str]] = {
    "file": _file,
    "wrote": _file,
    "output": _file,  # written, and named by the task's output
    "scratch": _file,  # written, and read back
    "edited": _database,  # changed in place
    "began": lambda _: "",  # changed in place, after it was made from nothing
    "cleared": lambda _: "",  # a folder that was removed and made again
    "touched": _kind,  # appended to or removed. These two last only until the engine has seen them
    "vacated": _kind,  # read, and then removed
    "global": lambda subject: digest_value(find_named(*subject.split(":"))),
    "database": _database,
    "exists": _kind,
    "link": lambda path: digest_text(os.readlink(path)) if os.path.islink(path) else MISSING,
    "times": _times,
    "listing": _listing,
    "pattern": lambda pattern: digest_text(repr(_matches(pattern))),
    "pattern times": lambda pattern: digest_text(repr([(path, _times(path)) for path in _matches(pattern)])),
    "contents": _contents,
    "variable": _variable,
    "project": lambda _: digest_text(os.getcwd()),
}


def read_of_source(path: str) -> tuple[str, str]:
    """What a native reader reads, given a file, a folder of files or a pattern."""
    path = os.path.expanduser(path.removeprefix("file://"))
    if os.path.isdir(path):
        return "contents", os.path.join(glob.escape(path), "**")
    return "contents" if glob.has_magic(path) and not os.path.exists(path) else "file", path


def state_of(read: str) -> str:
    kind, _, subject = read.partition(":")
    return STATES[kind](subject)


def still_holds(read: str, state: str) -> bool:
    if read.startswith("original "):
        # Read by its absolute path. Gone means that the project moved; a copy may still read it there.
        original = read.removeprefix("original ")
        folder = os.path.dirname(re.split(r"[*?[]", original.partition(":")[2])[0])
        return not os.path.exists(folder) or state_of(original) == state
    return state_of(read) == state
