"""What one running task reads from the outside world, and the files that it writes."""

from __future__ import annotations

import gc
import glob
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from types import FrameType
from typing import TYPE_CHECKING, Any

from oryxnb.fingerprint import apart
from oryxnb.fingerprint.files import (
    BY_ABSOLUTE_PATH,
    MISSING,
    OF_A_SESSION,
    RECORDS_FOLDER,
    digest_all,
    is_noise,
    is_stored,
    known_digest,
    read_of_source,
    signature,
    state_of,
)
from oryxnb.fingerprint.origins import within
from oryxnb.fingerprint.values import digest_value
from oryxnb.kernel import kernel
from oryxnb.tracking.texts import names_in, server_named_in

if TYPE_CHECKING:
    from oryxnb.tracking.native import NativeFiles
    from oryxnb.tracking.streams import Streams

CHANGED_MEANWHILE = "changed while the task ran"
STARTS_A_PROGRAM = "it starts another program"
_FOREIGN_THREADS = ("oryxnb", "ipykernel", "IPython", "distributed", "tornado")
_DATABASES = (".db", ".duckdb", ".ddb", ".sqlite", ".sqlite3")
_CONTAINERS = (*_DATABASES, ".h5", ".hdf5", ".nc", ".gpkg")  # which may be changed in place
_CONFIGURATION = (
    ".json",
    ".yaml",
    ".yml",
    ".toml",
    ".ini",
    ".cfg",
    ".txt",
    ".env",
    ".sql",
    ".sh",
    ".csv",
    ".tsv",
)
_MOST_SEARCHED = 8  # of those files, for the paths in them

# Thread -> the recorder of the task that it runs; None while oryxnb does its own work there.
active: dict[int, Recorder | None] = {}
following: list[Recorder] = []  # the recorder of the ordinary cell that is running, if there is one


class Recorder:
    """`reads` has what was found out, as `kind:subject` and its state."""

    echo = True
    native: NativeFiles | None = None
    streams: Streams | None = None
    has_children = False  # its own code started a program
    ignored: tuple[str, ...] = ()
    reads_times = False  # its code asks for files' sizes or times
    writes_files = False  # its code names a function that does
    takes_absence = False  # its code may go on when a file is missing
    took_entropy = False  # of a cell: it made a generator with no seed
    set_aside = 0  # the records that its flow left out
    pictures: list[str] | None = None  # what it has shown, as PNG in base 64, if those are kept
    ran_tasks = False  # of a cell: oryxnb did work of its own in it
    may_fetch = True  # a web address, from compiled code
    names_are_tried = True  # a file that it names and does not find may have been looked for
    walked_store = False  # its Python code listed one of a store's own folders
    _searched = 0

    def __init__(self) -> None:
        self.reads: dict[str, str] = {}
        self.unchecked: set[str] = set()  # in words, what it did that can't be checked again
        self.printed: list[str] = []
        self._looks: dict[
            tuple[str, str], tuple[str, bool]
        ] = {}  # the signature then; whether it was absolute
        self._own: dict[str, bool] = {}  # what it has written or removed; whether whole
        self._made: dict[str, str] = {}  # the files that it left, with the kind of read that each gets
        self._touched: dict[str, None] = {}  # what it has appended to, moved or removed
        self._began: set[str] = set()  # the files that it made from nothing
        self.variables_before: dict[str, str | None] = {}  # the environment variables that it has set
        self._folders: list[str] = []  # that it has asked for

    @property
    def has_files(self) -> bool:
        return bool(self._looks or self._made or self.native or self._touched or self._folders)

    @property
    def has_written(self) -> bool:
        """Whether it may have, as far as is known before it ends."""
        return bool(self._made or self.native)

    def note_texts(self, texts: Iterable[str], is_data: bool = False) -> None:
        """Texts that the task holds, which it may give to a library as paths or URLs."""
        if self.native and (texts := list(texts)):
            with unseen():
                self.native.note_names(names_in(texts))
            if scheme := server_named_in(texts, is_data or not self.may_fetch):
                self.unchecked.add(f"it is given a {scheme}:// address")

    def look(self, kind: str, path: str) -> None:
        """Note a look at a path. Its state is taken at the end, if its signature still agrees."""
        absolute = os.path.abspath(path)
        if self.native:
            self.native.note_path(absolute)
        if kind == "file" and self._made.get(absolute) == "wrote":
            self._made[absolute] = "scratch"
        if (kind, absolute) not in self._looks and not self._own.get(absolute):
            self._looks[kind, absolute] = (_first_signature(kind, absolute), os.path.isabs(path))
            if (
                self.native
                and kind == "file"
                and path.endswith(_CONFIGURATION)
                and self._searched < _MOST_SEARCHED
            ):
                self._searched += 1
                names = names_in([apart.beginning(absolute).decode(errors="replace")])
                self.native.note_names(name for name in names if os.sep in name)

    def ran_flow(self, operators: Iterable[object]) -> None:
        """Only a cell takes note. A task's key has its operators already."""

    def asked_duckdb(self, queries: list[str]) -> None:
        """Through its default connection. Only a cell takes note."""

    def looked_up(self, module: str, name: str) -> None:
        """A global that a query or a formula has named."""
        self.reads[f"code:{module}:{name}"] = ""

    def note_seeding(self, module: str) -> None:
        if self.streams:
            self.streams.note_seeding(module)

    def source(self, path: str) -> None:
        """Note a file, a folder of files or a pattern that is read in some way that can't be seen."""
        with unseen():
            self.look(*read_of_source(path))

    def database(self, path: str) -> None:
        with unseen():
            self.look("database", path)

    def variable(self, name: str) -> None:
        is_swept_up = "variable:" in self.reads and re.match(OF_A_SESSION, name)  # with all the others
        if not is_swept_up and name not in self.ignored and f"${name}" not in self._own:
            self.reads.setdefault(f"variable:{name}", state_of(f"variable:{name}"))
            self.note_texts([os.environ.get(name, "")] * bool(name))

    def wrote(self, path: str, replaces: bool = True) -> None:
        """What a task makes itself is no input; what it looked at first counts as it left it."""
        absolute = path if path[:1] == "$" else os.path.abspath(path)
        self._own[absolute] = replaces or self._own.get(absolute, False)

    def touched(self, path: str, replaces: bool) -> None:
        """Note an append or a removal. The engine decides whether it changes another task's output."""
        absolute = os.path.abspath(path)
        if self.native and not replaces and absolute not in self._own:
            self.native.note_append(absolute)
        if not self._own.get(absolute):
            self._touched[absolute] = None
        elif not replaces:  # it removed the file, and now fills it again
            self.made(path)
        self.wrote(path, replaces)

    def made_folder(self, path: str) -> None:
        self._folders.append(os.path.abspath(path))
        if not os.path.exists(path):
            self.wrote(path)

    def made(self, path: str, kind: str = "wrote") -> None:
        """Note a file that the task writes, which is then one of its outputs."""
        absolute = os.path.abspath(path)
        if self.native:
            self.native.note_path(absolute)
        if kind == "edited" and not os.path.exists(absolute):
            self._began.add(absolute)
        self.wrote(path, replaces=kind != "edited")
        self._made.setdefault(absolute, kind)

    def _take_native(self) -> None:
        from oryxnb.tracking import native

        assert self.native
        looks = {native.READ: "file", native.PATTERN: "pattern", native.LISTED: "listing"}
        looks |= {native.ABSENT: "exists", native.LINK: "link"}
        opened = {path for kind, path in self._looks if kind in ("file", "database")}
        for finding, path in self.native.findings(
            {*opened, *self._own}, self.has_children, self.takes_absence
        ):
            if finding == native.UNSEEN:
                self.unchecked.add(path)
            elif finding == native.ABSENT and not self.names_are_tried:
                continue
            elif kind := looks.get(finding):
                kind = "database" if kind == "file" and path.endswith(_DATABASES) else kind
                self._looks.setdefault(
                    (kind, path), (_first_signature(kind, path), not within(path, os.getcwd()))
                )
            elif finding == native.READ_FIRST and not self.writes_files and not self.has_children:
                self._looks["file", path] = (MISSING, not within(path, os.getcwd()))  # someone else wrote it
            else:
                kind = (
                    "edited"
                    if path.endswith(_CONTAINERS) or finding == native.READ_FIRST
                    else "scratch"
                    if finding == native.READ_BACK
                    else "wrote"
                )
                self._own[path], self._made[path] = True, kind
                self._began.update([path] * self.native.has_created(path))

    def swept_up(self, output_texts: Iterable[str], own_folder: str = "") -> str:
        """In words, a store's file that it took for one of the user's, as a reader of all of `data/` does.

        A list of files may have been made before it ran. That shows if it has one from `own_folder`, where
        its own outputs are kept.
        """
        opened = [path for kind, path in self._looks if kind == "file"]
        found = self.native.stored_outputs_opened() if self.native else []
        if self.walked_store or (self.native and self.native.walked_store):
            named = [os.path.abspath(text) for text in output_texts if "\0" not in text]
            found += filter(is_stored, [*opened, *named, *self._only_found({*opened, *named})])
        elif own_folder:
            opened += self.native.stored_outputs_named() if self.native else []
            found += [path for path in opened if path.startswith(own_folder)]
        if any(read.startswith("dataset:") for read in self.reads):  # whose files oryxnb opens for it
            found = [each for each in found if f"{RECORDS_FOLDER}{os.sep}datasets" not in each]
        path = min((each for each in found if each not in self._own and os.path.isfile(each)), default="")
        path = path.removeprefix(os.getcwd() + os.sep)
        return path and (
            f"picked up a file of oryxnb's store among your own: {path}. Move your files to a subfolder, "
            'such as data/raw, and read that. Or keep the store elsewhere: oryxnb.set_dir("cache").'
        )

    def _only_found(self, used: set[str]) -> Iterator[str]:
        """The matches of each pattern for a kind of file, unless its use of some shows which it meant."""
        for kind, pattern in self._looks:
            if kind == "pattern" and os.path.splitext(pattern)[1]:
                matches = glob.glob(pattern, recursive=True)
                if not any(
                    each in used or (self.native and self.native.saw_opened(each)) for each in matches
                ):
                    yield from matches

    def finish(self, project: str, output_texts: list[str]) -> None:
        """Add the files to `reads`, with paths inside the project made relative."""
        named = {os.path.abspath(text) for text in output_texts if "\0" not in text}
        if self.native:
            self.native.note_names(text for text in output_texts if "\0" not in text)
            self._take_native()
        if databases := [path for kind, path in self._looks if kind == "database"]:
            # A connection that was dropped unclosed ends now, with its log, and not in another task.
            gc.collect(2 if any(os.path.exists(path + "-wal") for path in databases) else 1)
        for (kind, path), (first, _) in self._looks.items():
            if kind == "database" and _first_signature(kind, path) != first and not self._own.get(path):
                self._made.setdefault(path, "edited")
                self._began.update([path] * first.startswith(MISSING))
            elif kind == "file" and first != MISSING and path in self._made:
                self._made[path] = "edited"
        self._note_leftovers(project, named)
        digest_all([path for kind, path in self._looks if kind == "file"] + list(self._made))
        for path, kind in self._made.items():
            is_named = any(within(path, each) for each in named if not within(project, each))
            if os.path.isfile(path) and not is_noise(path) and (is_named or not is_a_librarys(path, project)):
                self._add(
                    "output" if is_named and kind != "edited" else kind,
                    path,
                    not within(path, project),
                    project,
                )
        for (kind, path), (first, was_absolute) in self._looks.items():
            now, own = signature(path), path in self._own
            if kind in ("file", "database") and path in self._made:
                continue
            if now == MISSING and any(within(path, folder) for folder in self._own):
                continue  # scratch
            if (
                kind in ("listing", "pattern", "exists")
                and self._made
                and not own
                and self._lists_own(kind, path)
            ):
                continue
            if self.reads_times and kind in ("exists", "pattern", "listing") and not own:
                path = os.path.join(glob.escape(path), "*") if kind == "listing" else path
                kind = "pattern times" if kind != "exists" else "exists" if os.path.isdir(path) else "times"
            state = None
            if kind == "file":
                state = CHANGED_MEANWHILE if now != first and not own else known_digest(path, now)
            self._add(kind, path, was_absolute, project, state)

    def _note_leftovers(self, project: str, named: set[str]) -> None:
        """Appends, removals, and folders that hold no file of the task's."""
        for path in self._began.intersection(self._made):
            if self._made[path] == "edited":
                self._add("began", path, not within(path, project), project)
        for path in self._touched:
            if path in self._made or is_noise(path) or is_a_librarys(path, project):
                continue
            if path in named and os.path.isfile(path):
                self._made[path] = "edited"
                continue
            self._add("touched", path, not within(path, project), project)
            if os.path.isdir(path):
                self._add("cleared", path, not within(path, project), project)
            if self._looks.get(("file", path), (MISSING,))[0] != MISSING and not os.path.exists(path):
                self._add("vacated", path, not within(path, project), project)
        filled = {os.path.dirname(path) for path in self._made}
        for path in dict.fromkeys(self._folders):
            is_empty_handed = not is_noise(path) and not any(within(each, path) for each in filled)
            if (
                is_empty_handed
                and os.path.isdir(path)
                and not is_a_librarys(os.path.join(path, "x"), project)
            ):
                self._add("exists", path, not within(path, project), project)

    def _lists_own(self, kind: str, path: str) -> bool:
        """Whether this is a look at what the task then wrote, as a writer takes of its folder."""
        return path in self._made if kind == "exists" else kind == "listing" and self._own.get(path, False)

    def _add(self, kind: str, path: str, was_absolute: bool, project: str, state: str | None = None) -> None:
        inside = within(path, project)
        shown = (
            path[len(project) + 1 :] or "."
            if inside
            else path
            if was_absolute
            else os.path.relpath(path, project)
        )
        spellings = self.ignored and (shown.replace(os.sep, "/"), path, os.path.basename(path))
        if spellings and any(fnmatch(name, pattern) for pattern in self.ignored for name in spellings):
            return
        state = state or state_of(f"{kind}:{path if kind == 'file' else shown}")
        self.reads[f"{kind}:{shown}"] = state
        if was_absolute and inside and kind in BY_ABSOLUTE_PATH:
            self.reads[f"original {kind}:{path}"] = state if kind == "file" else state_of(f"{kind}:{path}")

    def surely_wrote(self) -> list[str]:
        """Without those that may be another task's, which was writing beside it."""
        return [path for path in self._made if not self.native or self.native.is_named(path)]


def unchecked_state(what: str) -> str:
    """Another program may read any environment variable."""
    return kernel.id + (digest_value(sorted(os.environ.items())) if what == STARTS_A_PROGRAM else "")


def _first_signature(kind: str, path: str) -> str:
    """A database's changes may still be in its log. An empty log is what any reader leaves."""
    if kind != "database":
        return signature(path)
    # By size and time alone: as root, a reader sets the log's owner.
    logs = [state_of(f"times:{path}{end}") for end in ("-wal", ".wal")]
    return signature(path) + "".join(log for log in logs if log != MISSING and not log.startswith("0 "))


def is_a_librarys(path: str, project: str) -> bool:
    """Whether a written file is a temporary one, or in a hidden folder, where libraries keep their caches."""
    import tempfile

    if within(path, project):
        return f"{os.sep}." in os.path.dirname(path[len(project) :])
    return (
        f"{os.sep}." in os.path.dirname(path)
        or "site-packages" in path
        or os.path.basename(os.path.relpath(path, tempfile.gettempdir()).split(os.sep)[0]).startswith(
            ("tmp", "joblib", "oryx-", "pymp-")
        )
    )


def is_unseen() -> bool:
    """Whether oryxnb is doing its own work in this thread."""
    return active.get(threading.get_ident(), True) is None


def recorders() -> list[Recorder]:
    """The recorders that this thread works for. A pool's thread may serve any running task."""
    thread = threading.get_ident()
    if thread in active:
        return [recorder] if (recorder := active[thread]) else []
    if not active or threading.current_thread() is threading.main_thread():
        return []
    if any(package_of(frame) in _FOREIGN_THREADS for frame in callers()):
        return []
    return list(filter(None, list(active.values())))


def cell_recorders() -> list[Recorder]:
    """The running cell's, unless this thread works for a task, for oryxnb or for the kernel."""
    if not following or threading.get_ident() in active:
        return []
    is_main = threading.current_thread() is threading.main_thread()
    return (
        following[:] if is_main or all(package_of(each) not in _FOREIGN_THREADS for each in callers()) else []
    )


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not _is_hook(frame):
            yield frame
        frame = frame.f_back


def _is_hook(frame: FrameType) -> bool:
    name = str(frame.f_globals.get("__name__"))
    ours = name.startswith("oryxnb.tracking") and name != "oryxnb.tracking.inotify"
    # What `open` is in an IPython cell, and what ipykernel 6.29 puts around every thread's `run`.
    return ours or frame.f_code.co_name in ("_modified_open", "run_closure")


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@contextmanager
def heard() -> Iterator[None]:
    """For the user's own code, run from within oryxnb's."""
    thread = threading.get_ident()
    before = {thread: active.pop(thread)} if thread in active else {}
    try:
        yield
    finally:
        active.update(before)


class unseen:
    """Keep oryxnb's own reads out of the running task's record."""

    __slots__ = ("_before", "_thread")

    def __enter__(self) -> None:
        self._thread = threading.get_ident()
        self._before: Any = active.get(self._thread, self)
        active[self._thread] = None

    def __exit__(self, *_: object) -> None:
        if self._before is self:
            del active[self._thread]
        else:
            active[self._thread] = self._before
