"""What a task has printed that no record holds, because it is still running or was cancelled."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from oryxnb.kernel import kernel
from oryxnb.store.location import Location
from oryxnb.tracking import printing
from oryxnb.tracking.recorder import Recorder, unseen


class Log:
    printed: list[str] | None = None  # None while the task is out of hearing, as on a cluster
    hide_secrets: Callable[[dict[str, Any]], None] | None = None  # in a record's notes
    cancelled_ns = 0
    _reads: dict[str, str] | None = None
    _last = ("", "")  # as printed, and as shown

    def follow(self, recorder: Recorder) -> None:
        self.printed, self._reads = recorder.printed, recorder.reads

    def text(self) -> str:
        """For any thread."""
        printed, hide_secrets, last = self.printed, self.hide_secrets, self._last
        with unseen():
            if printed and hide_secrets and (text := printing.joined(printed[:])) != last[0]:
                notes: dict[str, Any] = {"log": text, "reads": dict(self._reads or {})}
                hide_secrets(notes)
                last = self._last = text, notes["log"]
        return last[1]

    def cancel(self) -> None:
        self.text()
        self.cancelled_ns = time.time_ns()
        self.close()

    def close(self) -> None:
        """Let go of a worker's file, and of the values that the task reads."""
        self.printed = self.hide_secrets = None


class _Logs(dict[Location, dict[str, Log]]):
    pass


def unfinished_logs(location: Location) -> dict[str, Log]:
    """By a task's id, until it next runs to its end."""
    return kernel[_Logs].setdefault(location, {})
