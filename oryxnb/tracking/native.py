"""The files that a task reads and writes through compiled libraries and other processes.

Python hears nothing of those, but the system reports every file that is opened in the folders that it is
asked to watch: the project's, and any other that the task names. It does not say by whom. So a read counts
unless it is known to be someone else's, and a write counts only if the task names the file or its folder.
"""

from __future__ import annotations

import functools
import glob
import itertools
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from importlib.util import source_from_cache
from pathlib import PurePath

from oryxnb.fingerprint.files import is_noise, within_outputs
from oryxnb.fingerprint.origins import is_in_python, within
from oryxnb.tracking.inotify import (
    CLOSE_NOWRITE,
    CREATE,
    IS_FOLDER,
    MODIFY,
    MOVED_TO,
    watcher,
)
from oryxnb.tracking.others import Others, listening, tell_all

READ, WROTE, READ_BACK, READ_FIRST, PATTERN, LISTED, ABSENT, UNSEEN, LINK = (
    "read", "wrote", "read back", "read first", "pattern", "listed", "absent", "unseen", "link",
)  # fmt: skip
_FILE_NAME, _MOST_ABSENT = r"[\w*]\.[a-z][a-z0-9]{1,7}$", 200
_SYSTEM = ("/proc", "/sys", "/dev", "/usr", "/etc", "/lib", "/bin")


class NativeFiles:
    def __init__(self, family: str, shared_file: str | None) -> None:
        self._family, self._project, self._watcher = family, os.getcwd(), watcher()
        self.given: list[str] = []  # the texts that its code and parameters held before it began
        self._names: set[str] = set()  # as the code spells them
        self._paths: set[str] = set()  # the same, made absolute
        self._handled: set[str] = set()  # the paths that it built or tested as it ran
        self._appended: list[str] = []
        self._outside: set[str] = set()  # the folders beyond the project that its names lead to
        self._events = self._watcher.listen(self._project)
        self._began = time.time_ns()
        self._others = Others(shared_file)
        self._too_wide = {os.sep, tempfile.gettempdir(), os.path.expanduser("~")}
        self._is_project_covered = self._watcher.covers(self._project, whole_tree=True)
        listening.append(self._others)

    def note_names(self, names: Iterable[str]) -> None:
        """Texts that the task holds. Any of them may be a path, or a piece of one."""
        for name in set(names) - self._names:
            self._names.add(name)
            path = self._absolute(name)
            if os.sep in name or "." in name or not self._is_project_covered or os.path.isdir(path):
                self._follow(path)

    def _absolute(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._project, os.path.expanduser(name)))

    def note_path(self, path: str) -> None:
        """An absolute path that the task has built or looked for."""
        if path not in self._handled:
            self._handled.add(path)
            self._others.tell_workers(self._family, path)
            tell_all([path], self._family)
            self._follow(path)

    def note_append(self, path: str) -> None:
        """Just before Python appends to a file. One that the task has written already is no log."""
        self._watcher.catch_up()
        if MODIFY in self._events.by_path.get(path, ()):
            self._appended.append(path)
        self._others.tell_workers(self._mark, path)
        tell_all([path], self._mark)

    @property
    def _mark(self) -> str:
        return f"+{os.getpid()} {id(self)}"

    def has_created(self, path: str) -> bool:
        return CREATE in self._events.by_path.get(path, ())

    def _follow(self, path: str) -> None:
        if (
            path in self._paths
            or is_in_python(path)
            or any(within(path, each) for each in _SYSTEM if not within(self._project, each))
        ):
            return
        self._paths.add(path)
        is_plainly_inside = within(path, self._project) and f"{os.sep}." not in path[len(self._project) :]
        if (is_plainly_inside and self._is_project_covered) or is_noise(path):
            return
        top = path[: glob.magic_check.search(path + "*").start()]  # type: ignore[attr-defined]
        is_tree = os.path.isdir(top) or top != path
        folder = os.path.normpath(top if os.path.isdir(top) else os.path.dirname(top))
        if (
            is_tree
            and folder not in self._too_wide
            and not within(self._project, folder)
            and f"{os.sep}.cache" not in folder
        ):
            self._watcher.watch_tree(folder)
            self._outside.add(folder)
        elif not self._watcher.covers(folder):
            self._watcher.watch(folder)

    def stop(self) -> None:
        if self._others in listening:
            listening.remove(self._others)
            self._watcher.stop(self._events)
            self._others.close()

    def saw_opened(self, path: str) -> bool:
        return path in self._events.by_path

    def is_named(self, path: str) -> bool:
        return path in self._paths

    @property
    def walked_store(self) -> bool:
        return any(map(within_outputs, self._events.store_folders))

    def stored_outputs_opened(self) -> list[str]:
        """After a store was walked. A worker may load one meanwhile, so only the kinds that this reads."""
        if not self._watcher.works:
            patterns = [path for path in self._paths if glob.has_magic(path) and os.path.splitext(path)[1]]
            return [
                each for path in patterns for each in glob.glob(path, recursive=True) if within_outputs(each)
            ]
        if not self._events.stored:
            return []
        endings = {os.path.splitext(each)[1] for each in [*self._names, *self._events.by_path]}
        return [path for path in self._events.stored if os.path.splitext(path)[1] in endings - {""}]

    def stored_outputs_named(self) -> list[str]:
        return [path for path in self._paths if within_outputs(path) and os.path.isfile(path)]

    def findings(self, known: set[str], has_children: bool, takes_absence: bool) -> Iterator[tuple[str, str]]:
        """What the task did, and to which path. `known` has the paths that Python has reported already.

        Code that `takes_absence` may go on when a file is missing.
        """
        if not self._events.is_whole:
            yield UNSEEN, "it opened files faster than the system could report them"
        pieces = tuple(name for name in map(os.path.basename, self._names) if len(name) > 2)
        patterns = [path for path in self._paths if glob.has_magic(path)]
        stems = {stem for stem, ending in map(os.path.splitext, self._paths) if ending}
        read: list[str] = []
        listed: list[str] = []
        for opened, masks in self._events.by_path.items():
            if opened in known or not (path := _as_data(opened, has_children, self._paths)):
                continue
            name, others = os.path.basename(path), self._others.by_path.get(path, ())
            is_exact = path in self._paths
            if not is_exact and (self._family in others or name[:1] == "."):
                continue
            is_inside = within(path, self._project) or any(within(path, top) for top in self._outside)
            is_alike = (
                name.startswith(pieces) or name.endswith(pieces) or any(fnmatch(path, p) for p in patterns)
            )
            is_alike |= os.path.splitext(path)[0] in stems  # a sidecar, such as a shapefile's .dbf
            is_related = is_exact or is_alike or (is_inside and self._is_under_a_name(path))
            is_beside = self._is_beside_a_name(path, is_alike)
            if not is_inside and not (is_exact or is_beside):
                continue
            if masks[0] & IS_FOLDER:
                is_ours = (is_exact or not others) and path not in self._watcher.walked
                listed += [path] * (is_ours and os.path.isdir(path))
            elif not {MODIFY, MOVED_TO, CREATE}.isdisjoint(masks):
                if masks != [MODIFY] and (is_exact or (not others and (is_related or has_children))):
                    yield _kind_of_write(masks), path
            elif is_exact or is_alike or (not others and not self._has_changed(path)):
                read.append(path)
                yield READ, path
        yield from ((PATTERN, each) for each in patterns if any(fnmatch(path, each) for path in read))
        # Anyone may list a folder, as each new worker does. A file that it was given needed no listing.
        found = set(read).difference(
            self._absolute(text) for text in self.given if listed and "\0" not in text
        )
        for folder in listed:
            endings = {os.path.splitext(path)[1] for path in read if os.path.dirname(path) == folder}
            is_wide = within(self._project, folder) or folder in self._too_wide
            if not is_wide and (folder in self._paths or any(within(path, folder) for path in found)):
                yield LISTED, folder
            elif has_children:
                yield from (
                    (PATTERN, os.path.join(glob.escape(folder), f"*{end}")) for end in endings - {".py"}
                )
        for path in self._appended:
            if not any(each[:1] == "+" and each != self._mark for each in self._others.by_path.get(path, ())):
                yield WROTE, path
        yield from self._links(read)
        yield from self._unwatched(known)
        yield from (each for each in self._not_found(read, takes_absence) if each[1] not in known)

    def _links(self, read: list[str]) -> Iterator[tuple[str, str]]:
        """Those in the project by which it may have reached the files that it read."""
        inside = [path for path in self._paths if within(path, self._project)] if read else []
        above = {
            str(each)
            for folder in set(map(os.path.dirname, inside))
            for each in PurePath(folder, "x").parents
        }
        folders = above.union(inside)
        yield from ((LINK, each) for each in sorted(folders) if os.path.islink(each))

    def _is_under_a_name(self, path: str) -> bool:
        folder = os.path.dirname(path)
        while not within(self._project, folder) and folder not in self._too_wide:
            if folder in self._paths:
                return True
            folder = os.path.dirname(folder)
        return False

    @functools.cached_property
    def _endings_by_folder(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for path in self._paths:
            found.setdefault(os.path.dirname(path), set()).add(os.path.splitext(path)[1])
        return found

    def _is_beside_a_name(self, path: str, is_alike: bool) -> bool:
        """Of a manifest's many files only some are named, so one with their ending counts too."""
        folder, ending = os.path.dirname(path), os.path.splitext(path)[1]
        endings = self._endings_by_folder.get(folder, ())
        if is_alike:
            return folder in self._paths or bool(endings)
        return bool(ending) and ending in endings and folder not in self._too_wide

    def _not_found(self, read: list[str], takes_absence: bool) -> Iterator[tuple[str, str]]:
        """The system reports no failed attempt to open a file, so any that the task may have made counts."""
        files = {path for path in self._paths if re.search(_FILE_NAME, path) and not is_noise(path)}
        absent = [path for path in sorted(files) if not glob.has_magic(path) and not os.path.exists(path)]
        yield from ((ABSENT, path) for path in absent[:_MOST_ABSENT])
        stems = Counter(os.path.splitext(path)[0] for path in read)
        for stem in sorted(stem for stem, count in stems.items() if count > 1 and stem + ".shp" in files):
            yield PATTERN, glob.escape(stem) + ".*"
        if takes_absence:
            yield from ((PATTERN, path) for path in sorted(files) if "*" in path and " " not in path)
            endings = [name for name in self._names if name[0] in "._-" and re.search(_FILE_NAME, f"x{name}")]
            folders = [path for path in self._paths if os.path.isdir(path) and path not in self._too_wide]
            for folder, ending in itertools.product(sorted(folders) or [self._project], sorted(endings)):
                yield PATTERN, os.path.join(glob.escape(folder), f"*{glob.escape(ending)}")

    def _has_changed(self, path: str) -> bool:
        with suppress(OSError):
            return os.stat(path).st_mtime_ns > self._began
        return True

    def _unwatched(self, known: set[str]) -> Iterator[tuple[str, str]]:
        """Where nothing is watched, a file that the task names counts, and a folder can't be vouched for."""
        if self._is_project_covered and all(
            self._watcher.covers(top, whole_tree=True) for top in self._outside
        ):
            return
        seen = set(known)
        for path in sorted(self._paths - known):
            if (
                os.path.isfile(path)
                and not self._watcher.covers(os.path.dirname(path))
                and not is_noise(path)
            ):
                seen.add(path)
                yield WROTE if os.stat(path).st_mtime_ns > self._began else READ, path
            elif (
                glob.has_magic(path)
                and not self._watcher.works
                and (matches := glob.glob(path, recursive=True))
            ):
                seen.update(matches)
                yield from [(PATTERN, path), *((READ, each) for each in matches)]
        for path in sorted(self._paths):
            is_folder = os.path.isdir(path) and not within(self._project, path) and path not in self._too_wide
            is_unwatched = (
                is_folder and not self._watcher.covers(path, whole_tree=True) and not is_noise(path)
            )
            if is_unwatched and not any(within(each, path) for each in seen if each != path):
                yield UNSEEN, f"it may read files in {os.path.basename(path)}, which can't be watched"
        for name in self._names if not self._watcher.works else ():
            is_an_ending = (
                name[:1] in "._" and os.path.splitext("x" + name)[1][1:].isalnum() and name[-1] != "f"
            )
            if is_an_ending and not any(each.endswith(name) for each in seen):
                yield UNSEEN, f"it may read {name} files, which can't be watched"


def _kind_of_write(masks: list[int]) -> str:
    first = min(masks.index(mask) for mask in (MODIFY, MOVED_TO, CREATE) if mask in masks)
    if CLOSE_NOWRITE in masks[:first]:
        return READ_FIRST
    return READ_BACK if CLOSE_NOWRITE in masks[first:] else WROTE


def _as_data(path: str, has_children: bool, named: set[str]) -> str | None:
    """Code counts as a file only if another program runs it, and notebooks are saved all the time."""
    if path in named:
        return None if is_noise(path) else path
    if path.endswith(".pyc"):
        with suppress(ValueError):
            return source_from_cache(path) if has_children else None
    is_code = path.endswith(".py") and not has_children
    is_journal = path.endswith(("-journal", "-wal", "-shm", ".wal"))
    return None if is_code or is_journal or path.endswith((".ipynb", ".pyc", "~")) or is_noise(path) else path
