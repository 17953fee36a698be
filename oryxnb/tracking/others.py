"""Which files other Python code opens while a task runs, so that they are not taken for that task's."""

from __future__ import annotations

import os

listening: list[Others] = []  # one for each running task whose files the system is watching


class Others:
    """By path, the families of the tasks that have opened or named it.

    Code that is no task has an empty one.
    """

    def __init__(self, shared_file: str | None) -> None:
        """Workers tell one another through `shared_file`."""
        self.by_path: dict[str, set[str]] = {}
        is_shared = shared_file and os.path.isdir(os.path.dirname(shared_file))
        self._file = (
            os.open(shared_file, os.O_RDWR | os.O_APPEND | os.O_CREAT) if shared_file and is_shared else None
        )
        # A sibling may have named a file a moment before it opens it.
        self._start = max(0, os.fstat(self._file).st_size - 4096) if self._file else 0

    def tell_workers(self, family: str, path: str) -> None:
        if self._file:
            os.write(self._file, os.fsencode(f"\0\0{family}\0{path}"))

    def close(self) -> None:
        if self._file:
            with open(self._file, "rb") as file:
                file.seek(self._start)
                for entry in os.fsdecode(file.read()).split("\0\0")[1:]:
                    family, _, path = entry.partition("\0")
                    self.by_path.setdefault(path, set()).add(family)
            self._file = None


def tell_all(paths: list[str], family: str = "") -> None:
    for others in listening[:]:
        for path in paths:
            others.by_path.setdefault(path, set()).add(family)
