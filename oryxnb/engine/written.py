"""Files that tasks write and other tasks read.

Restart & Run All shows a task each file as the last task before it left it. Where a later task overwrites
that file, the one on disk is not it, and that is no reason to run anything again.

A task that changes a file in place builds on the tasks upstream that wrote it. It runs again when one of them
has, and they run again before it does, so that it never meets its own earlier change.

A task must find a file as its own upstream tasks left it. If the plan's order has another task overwrite it
first, that is an error: running the writers in turn could go on for ever.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator
from operator import attrgetter

from oryxnb.engine.graph import Node, reachable
from oryxnb.engine.lineage import Lineage
from oryxnb.fingerprint import files
from oryxnb.fingerprint.values import digest_text
from oryxnb.store import RunRecord
from oryxnb.store.database import Database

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

    def __init__(self, database: Database, planned: Container[str]) -> None:
        self._database, self._planned = database, planned
        self._records: dict[Node, RunRecord] = {}
        self._lineages: dict[str, Lineage] = {}
        self._logs: dict[str, bool] = {}  # whether a task reads each
        self._lost_logs: set[str] = set()
        self._by_path: dict[str, dict[Node, str]] = {}
        self._paths: dict[Node, list[str]] = {}
        self._last: dict[str, int] = {}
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
            self._paths[node], self._records[node] = list(written), record
        if record and record.annotations:
            reads = record.reads
            self._logs |= {path: True for path in self._logs if f"file:{path}" in reads}
            for read in reads:
                kind, _, path = read.partition(":")
                if kind == "logged":
                    self._logs.setdefault(path, False)
                elif path in self._lineages:
                    self._lineages[path].add(record)

    def _lineage(self, path: str) -> Lineage:
        if path not in self._lineages:
            lineage = self._lineages[path] = Lineage(path, self._planned)
            for record in [
                *self._database.with_read_of(path),
                *map(self._records.get, self._by_path.get(path, ())),
            ]:
                if record:
                    lineage.add(record)
        return self._lineages[path]

    def has_moved_on(self, node: Node, kind: str, path: str, made: int) -> bool:
        """Whether a file that is not as a task left it has changed only as other tasks should change it."""
        is_shared = self.is_written_later(node, path)
        if is_shared and f"edited:{path}" not in self._records[self._first_after(node, path)].reads:
            return True
        now = files.state_of(f"edited:{path}")
        if kind == "scratch" and not is_shared:  # tasks of other workflows may use it too
            others = [each for each in self._database.with_read_of(path) if each.task != node.key]
            return any(each.reads.get(f"scratch:{path}") == now for each in others)
        return (is_shared or kind == "edited") and self._lineage(path).keeps(node.key, made, now)

    def cleared_last(self, node: Node, folder: str, record: RunRecord, to_load: bool) -> bool:
        """Whether no other version of a task has filled a folder since, which may have left more files."""
        if to_load and not any(read.startswith("output:") for read in record.reads):
            return True
        return not any(
            each.created_ns > record.created_ns
            and (each.task == node.key or each.task not in self._planned)
            and f"cleared:{folder}" in each.reads
            for each in self._database.with_read_of(folder)
        )

    def _first_after(self, node: Node, path: str) -> Node:
        return min((each for each in self._by_path[path] if each.index > node.index), key=attrgetter("index"))

    def is_logged(self, node: Node, path: str, made: int) -> bool:
        """A log that a task reads must hold what this task last added."""
        if not self._logs.get(path):
            return True
        if not os.path.exists(path):
            self._lost_logs.add(path)
        earlier = node.last.created_ns if node.last else 0
        return made > earlier or (made == earlier and path not in self._lost_logs)

    def upstream(self, node: Node, path: str) -> list[Node]:
        writers = self._by_path.get(path, {})
        if not any(each.index < node.index for each in writers):
            return []
        return [each for each in reachable(node.inputs, attrgetter("inputs")) if each in writers]

    def built_on(self, node: Node, path: str) -> str:
        """Stands for the runs upstream that wrote a file."""
        return digest_text(repr(sorted(self._records[each].created_ns for each in self.upstream(node, path))))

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
            elif state == "file" and not edited:
                reads[f"logged:{path}"] = ""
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
                since = 0 if has_just_run else record.created_ns
                upstream = self.upstream(node, path)
                found += [each for each in upstream if not is_fresh or self._records[each].created_ns < since]
        return found

    def reorder(self) -> None:
        """The nodes' positions have changed, and some may have left the plan."""
        self._lineages.clear()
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
        last = max(earlier, key=lambda item: item[0].index, default=None)
        if last and f"edited:{path}" in self._records[last[0]].reads:  # changes add up, in any order
            return max(earlier, key=lambda item: self._records[item[0]].created_ns)
        return last

    def _overwriters(self, node: Node, path: str) -> list[Node]:
        """The tasks before this one that write a file from nothing, in order."""
        earlier = [each for each in self._by_path.get(path, ()) if each.index < node.index]
        found = [each for each in earlier if f"edited:{path}" not in self._records[each].reads]
        return sorted(found, key=attrgetter("index"))

    def displaced(self, node: Node, path: str) -> tuple[Node, Node] | None:
        """The last task upstream to write a file, and one that overwrites it before this task's turn."""
        others = self._overwriters(node, path) if len(self._by_path.get(path, ())) > 1 else []
        if others and (own := self.upstream(node, path)) and own[-1].index < others[-1].index:
            return own[-1], others[-1]
        return None

    def clash(self, node: Node, read: str, state: str) -> tuple[Node, Node] | None:
        """A task upstream whose version of a file this read has missed, and the task that overwrote it."""
        kind, _, path = read.partition(":")
        states = self._by_path.get(path, {})
        if len(states) < 2 or kind not in ("file", "database", "after"):
            return None
        if pair := self.displaced(node, path):
            found = states[pair[1]] if kind == "after" else state
            if found != states[pair[0]]:
                return pair
        if kind != "after" and len(writers := self._overwriters(node, path)) > 1:
            upstream = set(self.upstream(node, path))
            if own := [each for each in writers if each in upstream]:
                replaced = set(self.upstream(own[-1], path))  # a task may replace its own inputs' files
                for each in own:
                    if each not in replaced and states[each] != states[own[-1]]:
                        return each, own[-1]
        return None

    def was_as_due(self, node: Node, read: str, state: str, to_load: bool) -> bool | None:
        """Whether a task read the version of a file that it should have. None if the disk is to tell."""
        path = read.partition(":")[2]
        if not (last := self.last_before(node, path)):
            return None
        if self.clash(node, read, state):
            return False
        if self.displaced(node, path):
            return True
        if to_load or self.is_written_later(node, path):
            return last[1] == state
        # The writer of a scratch file stays complete when a task of another workflow overwrites it.
        is_scratch = f"scratch:{path}" in self._records[last[0]].reads
        return False if is_scratch and last[1] != state and last[0] in self.upstream(node, path) else None

    def overwritten(self, node: Node, record: RunRecord, as_read: bool) -> Node | None:
        """The task that must write again a file which this one read: as it read it, or as the file is now."""
        for read, state in record.reads.items() if self._by_path else ():
            path = read.partition(":")[2]
            writer = self.last_before(node, path) if read.startswith(("file:", "database:")) else None
            is_other = writer and writer[1] != (state if as_read else files.state_of(read))
            if writer and is_other and not self.displaced(node, path):
                return writer[0]
        return None


def _parts(record: RunRecord) -> dict[str, str]:
    """Partitioned Parquet, which gets new file names at each run."""
    return {
        path: state
        for kind, path, state in files_written(record)
        if kind == "output" and path.endswith(".parquet") and re.search(_RANDOM_NAME, os.path.basename(path))
    }


def remove_twins(earlier: RunRecord, record: RunRecord) -> None:
    """A run that only makes up for lost parts must not double the rest.

    An earlier part goes only if this run has put the very same bytes beside it, so no row is lost.
    """
    old, new = _parts(earlier), _parts(record)
    if (earlier.code, earlier.wiring) == (record.code, record.wiring) and not all(map(os.path.exists, old)):
        made = {(os.path.dirname(path), state) for path, state in new.items() if path not in old}
        for path, state in old.items():
            if (os.path.dirname(path), state) in made and files.still_holds(f"file:{path}", state):
                os.remove(path)
