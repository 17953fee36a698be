"""Files that tasks write and other tasks read.

Restart & Run All shows a task each file as the last task before it left it. Where a later task overwrites
that file, the one on disk is not it, and that is no reason to run anything again.

A task that changes a file in place builds on the tasks upstream that wrote it. It runs again when one of them
has, and they run again before it does, so that it never meets its own earlier change.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator

from oryxnb.engine.graph import Node, ancestors
from oryxnb.fingerprint import files
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import RunRecord
from oryxnb.store.location import make_folder

WRITES = ("wrote:", "output:", "scratch:", "edited:")
_RANDOM_NAME = r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def files_written(record: RunRecord | None) -> Iterator[tuple[str, str, str]]:
    """The kind of each write, the path and the state that it left."""
    if record and record.annotations and record.digest:
        for read, state in record.reads.items():
            if read.startswith(WRITES):
                kind, _, path = read.partition(":")
                yield kind, path, state


class Writers:
    """Which tasks of a plan write each file, going by their results."""

    def __init__(self) -> None:
        self._by_path: dict[str, dict[Node, str]] = {}
        self._paths: dict[Node, list[str]] = {}
        self._last: dict[str, int] = {}
        self._made: dict[Node, int] = {}  # when the result that wrote them was
        self.on_disk: dict[str, Node] = {}  # whose version of a file is known to be there

    def note(self, node: Node, record: RunRecord | None) -> None:
        written = {path: state for _, path, state in files_written(record)}
        for path in self._paths.pop(node, ()):
            if path not in written:
                del self._by_path[path][node]
                self._last[path] = max((each.index for each in self._by_path[path]), default=-1)
        for path, state in written.items():
            self._by_path.setdefault(path, {})[node] = state
            self._last[path] = max(self._last.get(path, -1), node.index)
        if written and record:
            self._paths[node], self._made[node] = list(written), record.created_ns

    def upstream(self, node: Node, path: str) -> list[Node]:
        writers = self._by_path.get(path, {})
        has_earlier = any(each.index < node.index for each in writers)
        return [each for each in ancestors(node) if each in writers] if has_earlier else []

    def built_on(self, node: Node, path: str) -> str:
        """Stands for the runs upstream that wrote a file."""
        return digest_text(repr(sorted(self._made[each] for each in self.upstream(node, path))))

    def resolve_edits(self, node: Node, reads: dict[str, str]) -> None:
        """Appending to a file, or removing it, is a change in place only if a task upstream wrote it."""
        for read in [read for read in reads if read.startswith(("touched:", "vacated:"))]:
            (kind, _, path), state = read.partition(":"), reads.pop(read)
            within = [each for each in self._by_path if each.startswith(path + os.sep)] * (
                state == files.MISSING and path not in self._by_path
            )
            edited = [each for each in [path, *within] if self.upstream(node, each)]
            for each in edited:
                reads.pop(f"file:{each}", None)
                reads[f"edited:{each}"] = files.state_of(f"edited:{each}")
            if kind == "vacated" and not edited:
                reads[f"exists:{path}"] = state
        for path in [read.removeprefix("edited:") for read in reads if read.startswith("edited:")]:
            if self.upstream(node, path):
                reads[f"after:{path}"] = self.built_on(node, path)

    def to_redo(self, node: Node, record: RunRecord, has_just_run: bool) -> list[Node]:
        """The tasks that must write a file afresh for this one to change it."""
        found = []
        for path in [read.removeprefix("after:") for read in record.reads if read.startswith("after:")]:
            if last := self.last_before(node, path):
                is_fresh = (
                    self.on_disk.get(path) is last[0]
                    if has_just_run
                    else last[1] == files.state_of(f"edited:{path}")
                )
                self.on_disk.update({path: last[0]} if is_fresh else {})
                found += [] if is_fresh else self.upstream(node, path)
        return found

    def reorder(self) -> None:
        """The nodes' positions have changed, and some may have left the plan."""
        for node in [node for node in self._paths if node.index < 0]:
            self.note(node, None)
        for path, writers in self._by_path.items():
            self._last[path] = max((each.index for each in writers), default=-1)

    def __bool__(self) -> bool:
        return bool(self._paths)

    def is_written_later(self, node: Node, path: str) -> bool:
        return self._last.get(path, -1) > node.index

    def last_before(self, node: Node, path: str) -> tuple[Node, str] | None:
        earlier = [item for item in self._by_path.get(path, {}).items() if item[0].index < node.index]
        return max(earlier, key=lambda item: item[0].index, default=None)

    def overwritten(self, node: Node, record: RunRecord, as_read: bool) -> Node | None:
        """The task that must write again a file which this one read: as it read it, or as the file is now."""
        for read, state in record.reads.items() if self._by_path else ():
            path = read.partition(":")[2]
            writer = self.last_before(node, path) if read.startswith(("file:", "database:")) else None
            if writer and writer[1] != (state if as_read else files.state_of(read)):
                return writer[0]
        return None


def names_files_at_random(record: RunRecord) -> bool:
    return any(kind == "output" and re.search(_RANDOM_NAME, path) for kind, path, _ in files_written(record))


def move_aside_earlier_parts(earlier: RunRecord, record: RunRecord, store: str) -> str | None:
    """A partitioned Parquet folder gets new names at each run, and the old parts would be read with the
    new.
    """
    still_used = {read.partition(":")[2] for read in record.reads}
    parts = [
        path
        for kind, path, state in files_written(earlier)
        if kind == "output" and re.search(_RANDOM_NAME, os.path.basename(path)) and path not in still_used
        if path.endswith(".parquet") and files.still_holds(f"file:{path}", state)
    ]
    aside = os.path.join(store, "replaced", str(record.created_ns))
    for path in parts:
        target = os.path.join(aside, *[part for part in re.split(r"[/\\:]", path) if part.strip(".")])
        make_folder(os.path.dirname(target))
        shutil.move(path, target)
    return (
        f"The {len(parts):,} part files of {record.task}'s last run were moved to {aside}." if parts else None
    )
