"""Linux's word on which files in some folders are opened and written, by any code in any process."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from oryxnb.fingerprint.files import RECORDS_FOLDER, is_noise, within_outputs

MODIFY, CLOSE_WRITE, CLOSE_NOWRITE, OPEN, MOVED_TO, CREATE = 0x2, 0x8, 0x10, 0x20, 0x80, 0x100
IS_FOLDER, _OVERFLOW, _GONE = 0x40000000, 0x4000, 0x8000
_MASK = MODIFY | CLOSE_WRITE | CLOSE_NOWRITE | OPEN | MOVED_TO | CREATE
_HEADER = struct.Struct("iIII")
_MOST_FOLDERS, _MOST_ENTRIES = 5000, 1_000_000  # in one tree. Every program draws on one allowance of watches
_NOT_ENTERED = {"site-packages", "dist-packages", "node_modules"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_DRAIN_SECONDS = 0.02


class Events:
    """What happened while one task ran.

    For each path, the kinds of event in the order of their first time.
    """

    def __init__(self) -> None:
        self.by_path: dict[str, list[int]] = {}
        self.is_whole = True
        self.store_folders: set[str] = set()  # those of outputs or of a dataset that were listed
        self.stored: set[str] = set()  # the files in them that were opened after that

    def add(self, path: str, mask: int) -> None:
        known = self.by_path.setdefault(path, [])
        if mask not in known or (mask == CLOSE_NOWRITE and known[-1] != mask and len(known) < 12):
            known.append(mask)


class Watcher:
    """One for each process. Its watches stay from one task to the next."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._listeners: list[Events] = []
        self._is_heard = threading.Event()
        self._file = -1
        self.loading: list[str] = []  # the names of the stored outputs that oryxnb itself is reading
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._open()
            threading.Thread(target=self._keep_draining, name="oryx-files", daemon=True).start()

    def _open(self) -> None:
        self._file = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._paths: dict[int, str] = {}
        self._watched: set[str] = set()
        self._trees: dict[str, bool] = {}  # whether all of each is watched
        self._of_stores: set[str] = set()
        self.walked: set[str] = set()

    @property
    def works(self) -> bool:
        return self._file >= 0

    def covers(self, folder: str, whole_tree: bool = False) -> bool:
        if not self.works:
            return False
        if whole_tree:
            return folder in self._watched and any(
                is_whole and (folder + os.sep).startswith(top.rstrip(os.sep) + os.sep)
                for top, is_whole in self._trees.items()
            )
        return folder in self._watched

    def watch(self, path: str) -> bool:
        """Watch one folder, or the file behind a link. Says whether it is new under this name."""
        with self._lock:
            if (
                not self.works
                or (watch := self._libc.inotify_add_watch(self._file, os.fsencode(path), _MASK)) < 0
            ):
                return False
            self._watched.add(path)
            known = self._paths.get(watch)
            # A folder goes by its real name if it has been met under that, since a link may be moved.
            if known and known != path and os.path.realpath(known) == os.path.realpath(path) != path:
                return False
            self._paths[watch] = path
            return True

    def watch_tree(self, top: str) -> list[str]:
        """Watch a folder and those within it, but for hidden ones and Python's own. Gives its files."""
        with self._lock:
            if (
                not self.works
                or (top in self._trees and top in self._watched)
                or self.covers(top, whole_tree=True)
            ):
                return []
            folders, files, is_whole = [top], list[str](), True
            for count, folder in enumerate(folders):
                if count >= _MOST_FOLDERS or len(files) >= _MOST_ENTRIES:
                    is_whole = False
                    break
                if self.watch(folder):
                    self._enter(folder, folders, files)
                is_whole &= folder in self._watched or not os.access(folder, os.R_OK)
            self._trees[top] = is_whole
            return files

    def _enter(self, folder: str, folders: list[str], files: list[str]) -> None:
        self.walked.add(folder)
        with suppress(OSError), os.scandir(folder) as scan:
            entries = list(scan)
            for entry in entries if _ENVIRONMENT_MARKS.isdisjoint(each.name for each in entries) else ():
                if not entry.is_dir():
                    files.append(entry.path)
                    if entry.is_symlink():
                        self.watch(entry.path)
                elif _is_entered(entry.path):
                    folders.append(entry.path)
                else:
                    self._watch_store(entry.path)

    def _watch_store(self, folder: str) -> None:
        """Only to hear who opens its outputs and datasets. Their own folders are never listed from here."""
        depth = _depth_in_store(folder)
        if depth is None:
            return
        mask = CREATE | MOVED_TO if depth else OPEN
        if (watch := self._libc.inotify_add_watch(self._file, os.fsencode(folder), mask)) >= 0:
            self._paths[watch] = folder
            self._of_stores.add(folder)
            with suppress(OSError):
                for name in os.listdir(folder)[:_MOST_FOLDERS] if depth else ():
                    self._watch_store(os.path.join(folder, name))

    def listen(self, project: str) -> Events:
        with self._lock:
            self._drain()
            self.watch_tree(project)
            self._drain()
            if not self._listeners and self.works:
                self.walked.clear()
            self._listeners.append(events := Events())
            self._is_heard.set()
            return events

    def catch_up(self) -> None:
        with self._lock:
            self._drain()

    @contextmanager
    def own_load(self, names: list[str]) -> Iterator[None]:
        with self._lock:
            self._drain()
            self.loading += names
        try:
            yield
        finally:
            with self._lock:
                self._drain()
                for name in names:
                    self.loading.remove(name)

    def stop(self, events: Events) -> None:
        with self._lock:
            self._drain()
            self._listeners.remove(events)
            if not self._listeners:
                self._is_heard.clear()

    def _keep_draining(self) -> None:
        """The system keeps only some thousands of events."""
        while self._is_heard.wait():
            time.sleep(_DRAIN_SECONDS)
            with self._lock:
                self._drain()

    def _drain(self) -> None:
        while self.works:
            try:
                data = os.read(self._file, 1 << 18)
            except BlockingIOError:
                return
            at = 0
            while at < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, at)
                at += _HEADER.size + length
                if mask & _OVERFLOW:
                    return self._start_again()
                if mask & _GONE:
                    self._watched.discard(self._paths.pop(watch, ""))
                elif (path := self._paths.get(watch)) and (self._listeners or mask & (CREATE | MOVED_TO)):
                    name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                    hear = self._hear_of_store if path in self._of_stores else self._hear
                    hear(f"{path}{os.sep}{name}" if name else path, mask)

    def _hear_of_store(self, path: str, mask: int) -> None:
        if mask & IS_FOLDER and not mask & OPEN:
            self._watch_store(path)
        folder, name = os.path.split(path)
        for events in self._listeners if mask & OPEN else ():
            if mask & IS_FOLDER:
                events.store_folders.add(path)
            elif folder in events.store_folders and name not in self.loading:
                events.stored.add(path)

    def _start_again(self) -> None:
        for events in self._listeners:
            events.is_whole = False
        os.close(self._file)
        self._open()

    def _hear(self, path: str, mask: int) -> None:
        heard = [(path, mask)]
        if mask & (CREATE | MOVED_TO):
            is_link = not mask & IS_FOLDER and os.path.islink(path)
            if (mask & IS_FOLDER or (is_link and os.path.isdir(path))) and _is_entered(path):
                # Files may be in it before its watch begins.
                self._watched.discard(path)
                files = self.watch_tree(path) if self.covers(os.path.dirname(path), whole_tree=True) else []
                self._trees.pop(path, None)
                heard += [(file, CREATE) for file in files if not is_link]
            elif mask & IS_FOLDER:
                self._watch_store(path)
            elif is_link:
                self.watch(path)
        for events in self._listeners:
            for each in heard:
                events.add(*each)


def _is_entered(folder: str) -> bool:
    name = os.path.basename(folder)
    return name == "__pycache__" or not (name[:1] == "." or name in _NOT_ENTERED or is_noise(folder))


def _depth_in_store(folder: str) -> int | None:
    """How far below a store's folder its outputs' or its datasets' own folders are. None for any other."""
    if (rest := within_outputs(folder)) is not None:
        return None if rest[1:] else 1 - len(rest)
    parts = folder.split(os.sep)
    rest = parts[parts.index(RECORDS_FOLDER) :] if RECORDS_FOLDER in parts else []
    way = [RECORDS_FOLDER, "datasets", "tables"]
    return 4 - len(rest) if 0 < len(rest) <= 4 and rest[:3] == way[: len(rest)] else None


_watchers: dict[int, Watcher] = {}
_locks: dict[int, threading.Lock] = {}


def watcher() -> Watcher:
    """This process's own: a forked child must not take its parent's events."""
    if (process := os.getpid()) not in _watchers:
        with _locks.setdefault(process, threading.Lock()):  # each user may have only 128 watchers
            _watchers[process] = _watchers.get(process) or Watcher()
    return _watchers[process]
