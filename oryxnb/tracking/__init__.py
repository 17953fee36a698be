"""What running code reads and changes. Every hook, and every patch of another library, is in here."""

from __future__ import annotations

import functools

from oryxnb.tracking import imports, mocks, streams


@functools.cache
def install() -> None:
    """What must be seen from the start: imports, seeds and mocks. The rest is in place only during a run."""
    imports.watch()
    streams.watch_seeds()
    mocks.watch()
