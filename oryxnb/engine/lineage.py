"""Whether one task's change is still in a file that several tasks change, such as a database."""

from __future__ import annotations

from collections.abc import Container

from oryxnb.store import RunRecord


class Lineage:
    """The runs that have written one file, in any workflow. `planned` has the present plan's keys."""

    def __init__(self, path: str, planned: Container[str]) -> None:
        self._path, self._planned = path, planned
        self._newest, self._state = 0, ""
        self._began = 0  # when the file was last made from nothing, or found changed by something else
        self._runs: dict[str, int] = {}  # by a planned task's key, or by the family of one that is not

    def add(self, record: RunRecord) -> None:
        reads, made = record.reads, record.created_ns
        kinds = ("edited", "wrote", "output", "scratch")
        kind = next((kind for kind in kinds if f"{kind}:{self._path}" in reads), None)
        if kind is None:
            return
        if made > self._newest:
            self._newest, self._state = made, reads[f"{kind}:{self._path}"]
        if kind != "edited" or f"began:{self._path}" in reads:
            self._began = max(self._began, made)
        name = record.task if record.task in self._planned else record.task.partition("(")[0]
        self._runs[name] = max(self._runs.get(name, 0), made)

    def keeps(self, key: str, made: int, state_now: str) -> bool:
        """Whether only other tasks have changed it since. Another version of this one may undo its work."""
        if state_now != self._state:
            self._began = max(self._began, self._newest + 1)
        return made >= max(self._began, self._runs.get(key, 0), self._runs.get(key.partition("(")[0], 0))
