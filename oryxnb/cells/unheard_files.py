"""The files that a cell has read or changed, though no hook heard it open them."""

from __future__ import annotations

import os
import re

from oryxnb.cells import surroundings
from oryxnb.cells.following import Notebook
from oryxnb.cells.reach import Start
from oryxnb.cells.reading import Reading
from oryxnb.cells.watching import Watched
from oryxnb.fingerprint.files import state_of, still_holds
from oryxnb.fingerprint.values import digest_text
from oryxnb.tracking.recorder import STARTS_A_PROGRAM
from oryxnb.tracking.texts import texts_in

_CLOCK_TICK = 0.02  # by which a file's time may lag


def add_unheard_files(
    notebook: Notebook, reading: Reading, start: Start, watched: Watched, bound: set[str]
) -> None:
    _add_scans(notebook, reading, start, watched, bound)
    _add_changes_by_programs(notebook, start, watched)
    _add_remembered(notebook, start, watched)


def _add_scans(notebook: Notebook, reading: Reading, start: Start, watched: Watched, bound: set[str]) -> None:
    """A Polars scan opens no file until it is collected, and then keeps what it first learned of it."""
    scans = [each for each in map(notebook.namespace.get, bound) if type(each).__name__ == "LazyFrame"]
    if scans and any(name.startswith("scan_") for name in start.outside.mentions):
        given = [notebook.namespace.get(name) for name in start.reached]
        for text in {*reading.strings, *texts_in([*scans, *given])}:
            if os.path.isfile(text) or re.search(r"\*.*\.\w+$", text):
                read = f"{'pattern times' if '*' in text else 'times'}:{text}"
                watched.reads[read] = state_of(read)


def _add_changes_by_programs(notebook: Notebook, start: Start, watched: Watched) -> None:
    """No hook hears `!sed -i` change a file that a cell wrote."""
    has_program = watched.outside == STARTS_A_PROGRAM or watched.outside.startswith("it uses %")
    for name, writer in notebook.stream_writers.items() if has_program else ():
        if name.startswith(surroundings.FILE) and name not in writer.left_open:
            path = name.removeprefix(surroundings.FILE)
            is_new = not os.path.exists(path) or os.stat(path).st_ctime > start.time - _CLOCK_TICK
            state = state_of(f"edited:{path}") if is_new and not os.path.isdir(path) else None
            if state and writer.writes.get(name) != digest_text(state):
                watched.reads.setdefault(f"edited:{path}", state)


def _add_remembered(notebook: Notebook, start: Start, watched: Watched) -> None:
    """A function under `@cache` opens no file when it answers from what another cell had it read."""
    kept = start.outside.memos.share(notebook.memories, watched.files)
    watched.reads |= {k: v for k, v in kept.items() if k not in watched.files}
    names = {name for name, held in start.reached.items() if held.look.has_cache}
    for other in notebook.cells.values() if names and not start.only_glances else ():
        for read, state in other.files.items() if names & other.reads.keys() else ():
            is_new = read.startswith("file:") and read not in watched.files
            if is_new and (not notebook.places or still_holds(read, state)):
                watched.reads[read] = state
