"""Publishing a run's output only when all of it is ready."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from oryxnb.operators.errors import WriteError
from oryxnb.workers.signals import interrupt_put_off


class Outputs:
    """What the writers of one run have staged. `cleanup` closes when the run ends, however it ends."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.connections: dict[Any, Any] = {}  # one transaction for each database
        self.commits: list[tuple[str, Callable[[], Any]]] = []
        self.notes: list[str] = []
        self.at_stake: set[Any] = set()  # the targets that hold something else now
        self.is_published = False
        self._targets: set[Any] = set()

    def claim(self, target: Any, shown: str) -> None:
        if target in self._targets:
            raise WriteError(
                f"Two writers would both replace {shown}. Give each a target of its own, "
                "or join the branches before one writer."
            )
        self._targets.add(target)

    def publish(self, then: Callable[[], None]) -> None:
        done: list[str] = []
        with interrupt_put_off():
            for shown, commit in self.commits:
                try:
                    commit()
                except BaseException as error:  # each store has errors of its own
                    already = f" Already published: {', '.join(dict.fromkeys(done))}." if done else ""
                    if not isinstance(error, Exception):
                        error.add_note(f"Stopped while publishing {shown}, so check it.{already}")
                        raise
                    raise WriteError(f"Could not publish {shown}: {error}.{already}") from error
                done.append(shown)
            self.is_published = True
            then()
