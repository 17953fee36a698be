"""One cell, and what it did when it last ran."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from oryxnb.cells.borrowed import Borrowed
from oryxnb.cells.reading import Reading, reading_of
from oryxnb.fingerprint import secrets

SLOW_SECONDS = 0.1  # a quicker cell is never stored
QUICK_SECONDS = 1.0  # a cell that takes longer is not run unasked
_LONGEST_LABEL = 36


class Read(NamedTuple):
    source: Cell | None  # None for a value that no followed cell made
    version: str


class Ties(NamedTuple):
    taken: set[str]  # the names that the cell read, whose objects are in the value
    mates: set[str]  # the names that it bound, which share them


class Cell:
    """A *version* stands for what a name held. Equal versions mean equal values."""

    def __init__(self, id: str, rank: int, has_id: bool) -> None:
        self.id, self.has_id = id, has_id  # without an id from the front end, each run is a new cell
        self.rank = rank  # the order in which cells first ran
        self.source = self.code = ""  # as it was typed, and as Python
        self.reading: Reading | None = None  # held, so that its code is parsed only once
        self.ran_as = ""  # the same without comments, once it has run
        self.stored_as = ""  # a digest of the part that the cache may skip
        self.number: int | None = None  # as in In[3]
        self.asked_at = 0.0  # when the user last ran it
        self.finished = 0  # the order in which cells last ran
        self.seconds = 0.0  # that running it takes, less its leading imports
        self.reads: dict[str, Read] = {}
        self.writes: dict[str, str] = {}  # the version of each name that it bound or changed
        self.under: dict[str, Cell | None] = {}  # the cell that had made each of those before it
        self.gained: set[str] = set()  # those of other cells that it began to write after its first run
        self.files: dict[str, str] = {}
        self.adds_to: set[str] = set()  # the files that it appended to, and cleared folders that it filled
        self.left_open: set[str] = set()  # those that it wrote, and that may yet change through its variables
        self.borrowed = Borrowed({}, (), (), {})
        self.streams: dict[str, tuple[str, object]] = {}  # how it left the shared generators and the settings
        self.options: dict[str, set[str]] = {}  # by setting, those of its options that the cell changed
        self.shown_with: dict[str, str] = {}  # the version of each setting that shaped its output
        self.undone: set[str] = set()  # the states that it used, and that were wound back since
        self.assigned: dict[tuple[str, str], object] = {}  # the attributes of the user's modules that it set
        self.memos: list[tuple[str, str]] = []  # and those where the code that it calls may keep things
        self.lasting: set[str] = set()  # the modules' states that it changed in a way that can't be undone
        self.too_late: dict[str, Cell] = {}  # those that it used as a cell below it had left them
        self.bound: set[str] = set()  # the names that it bound or deleted
        self.founded: set[str] = set()  # those that it may not bind, and that the kernel lacked before it did
        self.mutates: set[str] = set()  # those through which it changed something in place
        self.aliases: set[tuple[str, str]] = set()  # each of those, with each that shared its objects then
        self.ties: dict[str, Ties] = {}  # for each value that it bound or changed, if that can change
        self.holders: dict[str, Cell | None] = {}  # whose value each name had, if it changed any in place
        self.left_over: set[str] = set()  # names that it may have bound only in an earlier run
        self.effect = ""  # in words, what it did outside the kernel
        self.twice: set[str] = set()  # the names that it read from its own result
        self.result: tuple[str, object] | None = None  # the version and the value of its last expression
        self.error = ""
        self.deleted_at = 0.0
        self.is_reset = self.ran_tasks = self.was_restored = self.is_stored = self.is_random = False
        self.ran_in_turn = False  # last time, with the values from above made ready for it
        self.reads_code_as_text = False  # docstrings and comments, which no version takes in
        self.not_cached = ""  # why, in words

    def __repr__(self) -> str:
        return f"<cell {self.label}>"

    @property
    def label(self) -> str:
        """Its opening comment, or else its first line that is no import."""
        lines = [line.strip() for line in secrets.source_to_show(self.source).splitlines()]
        telling = [line for line in lines if re.search(r"\w", line) and not re.match(r"%%|#\s*oryx:", line)]
        own = [line for line in telling if not re.match(r"(import|from) |@", line)]
        text = secrets.scrub((own or telling or [""])[0].lstrip("# "))
        return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"

    @property
    def name(self) -> str:
        return f"the cell `{self.label}`" + (f" (In[{self.number}])" if self.number else "")

    @property
    def is_repeatable(self) -> bool:
        """Whether running it again with the same inputs costs little, and changes nothing else."""
        is_cheap = self.is_stored or self.seconds < QUICK_SECONDS
        return is_cheap and not (self.effect or self.is_random or self.error or reading_of(self.code).awaits)

    @property
    def only_imports(self) -> bool:
        body = reading_of(self.code).body
        return all(
            isinstance(each, ast.Import | ast.ImportFrom) or "get_ipython" in ast.dump(each) for each in body
        )
