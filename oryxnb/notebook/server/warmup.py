"""Loads Arrow and pandas before a request needs them, but only in a server whose routes are used."""

from __future__ import annotations

import time
from contextlib import suppress
from pathlib import Path

from tornado.ioloop import IOLoop

_REMEMBERED_SECONDS = 30 * 86_400
_PAUSE_SECONDS = 0.2  # importing holds the GIL, so let the work in hand finish first


class WarmUp:
    def __init__(self, server_root: Path) -> None:
        self.mark = server_root.absolute() / "data" / ".oryx" / "datasets" / "served"
        self.is_begun = self.is_marked = False

    def at_start(self) -> None:
        """An earlier server in this folder may have left word that the routes are in use."""
        with suppress(OSError):
            if time.time() - self.mark.stat().st_mtime < _REMEMBERED_SECONDS:
                self._begin()

    def after_request(self) -> None:
        self._begin()
        if not self.is_marked:
            with suppress(OSError):  # there may be no datasets yet, or no right to write
                self.mark.touch()
                self.is_marked = True

    def _begin(self) -> None:
        if not self.is_begun:
            self.is_begun, loop = True, IOLoop.current()
            loop.call_later(_PAUSE_SECONDS, loop.run_in_executor, None, _load)


def _load() -> None:
    import oryxnb.notebook.server.service  # noqa: F401
    from oryxnb.datasets.loading import load_libraries

    load_libraries()
