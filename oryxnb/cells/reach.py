"""The values that a cell can reach as it begins: by name, through functions, or from its strings."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from oryxnb.cells import surroundings
from oryxnb.cells.following import Held, Notebook
from oryxnb.cells.looks import Look
from oryxnb.cells.reading import QUERIES, Reading, names_in_queries, reading_of
from oryxnb.cells.watching import Watched
from oryxnb.fingerprint import contents
from oryxnb.fingerprint.origins import is_user_class
from oryxnb.fingerprint.usage import usage_of
from oryxnb.tracking.texts import texts_in

CONNECTIONS = {"Connection", "DuckDBPyConnection", "Engine"}
_WRITES_TABLES = {"to_sql", "write_database", "executemany", "executescript", "commit", "begin", "register"}
_WRITING_SQL = re.compile(r"(?im)(^|;)\s*(create|insert|update|delete|drop|alter|merge|replace|truncate)\s")
_LOOKS_UP = {"eval", "exec", "globals", "locals", "vars"}


class Start(NamedTuple):
    """How things stood as a cell began."""

    identities: dict[str, int]
    reached: dict[str, Held]
    changes: set[str]
    outside: surroundings.Before
    only_glances: bool
    time: float


def begin(notebook: Notebook, reading: Reading) -> Start:
    reached: dict[str, Held] = {}
    names = [*reading.reads, *_queried(notebook, reading), *_read_by_calls_first(notebook, reading)]
    if _uses_own_module(reading):
        names += _not_below(notebook, {*reading.mentions, *reading.strings} - reading.surely_binds)
    changes = set(reading.changes)
    added = _read_by_added_methods(notebook, reading)
    names += added
    only_glances = reading.only_glances and not added and not may_run_methods(notebook, reading)
    for name in names:
        if name in _LOOKS_UP and name not in notebook.namespace:
            names += _spelled(notebook, reading)
        if name in notebook.namespace and name not in reached and not notebook.is_the_shells(name):
            held = reached[name] = notebook.holding(name) or notebook.hold(name, None, "")
            if not only_glances:
                names += held.look.reads - reading.surely_binds
                changes |= held.look.changes
    notebook.reached = reached
    outside = surroundings.Before(reading, notebook.namespace, [held.look for held in reached.values()])
    changes |= _databases_written(notebook, reading, reached, outside.mentions)
    return Start(notebook.identities(), reached, changes, outside, only_glances, time.time())


def _uses_own_module(reading: Reading) -> bool:
    """As `sys.modules[__name__]` does, whose attributes are the notebook's variables."""
    is_named = "__name__" in reading.mentions or "__main__" in reading.strings
    return "__main__" in reading.mentions or (is_named and "modules" in reading.mentions)


def _read_by_added_methods(notebook: Notebook, reading: Reading) -> set[str]:
    """The globals behind `df.geo.center()`, where a cell has put that on the library's class."""
    functions = [each for _, look in reached_by(notebook, reading) for each in look.functions]
    mentions = reading.mentions.union(*(usage_of(each.__code__).mentions for each in functions))
    members = [contents.user_part(member) for *_, member in contents.added_to_tables(mentions)]
    return {name for each in members for name in Look(each, notebook.namespace).reads} - reading.surely_binds


def _read_by_calls_first(notebook: Notebook, reading: Reading) -> set[str]:
    """The names that it binds only after a function has read them, as `df = cleaned()` may."""
    found, bound = set[str](), set[str]()
    for part in reading.statements if reading.surely_binds and not reading.only_computes else ():
        bound |= part.surely_binds if hasattr(part.body[0], "body") else set()  # which may bind them first
        names = list(part.reads - bound)
        for name in names:
            if (held := notebook.holding(name)) and not held.look.has_methods:
                names += held.look.reads.difference(bound, names)
                found |= held.look.reads - bound
        bound |= part.surely_binds
    return found & reading.surely_binds


def widen(notebook: Notebook, reading: Reading, start: Start, watched: Watched) -> None:
    """Add the names that only running the cell has shown: from texts that it built, or files that it read."""
    names = set(watched.looked_up)
    shares_names = any(name == "run" and "-i" in lines[0].split() for name, lines in reading.magics)
    for kind, _, path in (read.partition(":") for read in watched.files):
        if kind == "file" and path.endswith((".sql", ".py") if shares_names else ".sql"):
            with suppress(OSError):
                text = Path(path).read_text(errors="replace")
                names |= names_in_queries([text]) if path.endswith(".sql") else reading_of(text).reads
    if watched.operators:  # it ran a flow
        lines = [line for name, lines in reading.magics if name == "oryx" for line in lines]
        names.update(re.findall(r"(?<![\w.-])\w+(?![\w=])", " ".join(lines)), filled_by(notebook, watched))
    cell = notebook.running
    pending = _not_below(notebook, names - reading.surely_binds)
    for name in pending:
        held = notebook.held.get(name)
        if not held or held.identity != start.identities.get(name) or name in start.reached:
            continue
        # A column may be called like a variable that is made further down.
        if not (cell and held.writer and name not in cell.reads and notebook.is_later(held.writer, cell)):
            start.reached[name] = held
            pending += held.look.reads - reading.surely_binds


def filled_by(notebook: Notebook, watched: Watched) -> set[str]:
    """The names of the collectors, and of the user's own operators, in the flows that a cell ran."""
    return {
        name
        for name, held in (notebook.held.items() if watched.operators else ())
        if held.identity in watched.operators
        and ((kind := type(notebook.namespace.get(name))).__name__ == "FrameCollector" or is_user_class(kind))
    }


def may_run_methods(notebook: Notebook, reading: Reading) -> bool:
    return any(look.has_methods for _, look in reached_by(notebook, reading))


def _texts(notebook: Notebook, reading: Reading) -> list[str]:
    found = list(reading.strings)
    for value, look in reached_by(notebook, reading):
        found += () if look.is_table else texts_in(value)
        found += (text for each in look.functions for text in usage_of(each.__code__).strings)
    return found


def _spelled(notebook: Notebook, reading: Reading) -> list[str]:
    """The names from above that `eval("a * 2")` or `globals()[f"df_{year}"]` may look up."""
    words = tuple(set(re.findall(r"[^\W\d]\w*", " ".join(_texts(notebook, reading)))))
    found = {name for name in notebook.held if name.startswith(words) or name.endswith(words)}
    return _not_below(notebook, found - reading.surely_binds)


def _queried(notebook: Notebook, reading: Reading) -> list[str]:
    """The names from above that `df.query(RULE)` or `df = duckdb.sql("from df")` may look up."""
    if reading.only_computes or not _queries(notebook, reading):
        return []
    found, bound, own = set[str](), set[str](), list[str]()
    for part in reading.statements:
        if _queries(notebook, part):
            texts = _texts(notebook, part) + (own if bound & part.reads else [])
            found |= (names_in_queries(texts) | _tables_among(notebook, texts)) - bound
        else:
            own += _texts(notebook, part)
        bound |= part.surely_binds
    return _not_below(notebook, found)


def _tables_among(notebook: Notebook, texts: list[str]) -> set[str]:
    """For `f"select * from {table}"`."""
    is_open = any(re.search(r"(?i)\b(from|join)\s+({\w*})?$", text) for text in texts)
    return {text for text in texts if is_open and text in notebook.held and notebook.held[text].look.is_table}


def _queries(notebook: Notebook, reading: Reading) -> bool:
    functions = [each for _, look in reached_by(notebook, reading) for each in look.functions]
    used = [reading.mentions, *(usage_of(each.__code__).mentions for each in functions)]
    return not all(map(QUERIES.isdisjoint, used))


def _not_below(notebook: Notebook, names: set[str]) -> list[str]:
    cell = notebook.running
    below = notebook.made_from(cell) if cell and names else set()
    return [
        name
        for name in sorted(names & notebook.held.keys())
        if notebook.held[name].writer not in below or (cell and name in cell.reads)
    ]


def _databases_written(
    notebook: Notebook, reading: Reading, reached: dict[str, Held], mentions: set[str]
) -> set[str]:
    """The names of the connections that it writes through, and of those behind them."""
    values = [notebook.namespace[name] for name in reached]
    found = [each for each in values if type(each).__name__ in (*CONNECTIONS, "Cursor")]
    if not found or not (
        mentions & _WRITES_TABLES or any(map(_WRITING_SQL.search, _texts(notebook, reading)))
    ):
        return set()
    found += [getattr(each, "connection", each) for each in found if type(each).__name__ == "Cursor"]
    ids = {id(one) for each in found for one in (each, getattr(each, "engine", each))}
    return {name for name, held in notebook.held.items() if held.identity in ids}


def reached_by(notebook: Notebook, reading: Reading) -> list[tuple[Any, Look]]:
    """The values that some statements reach as things stand, in the middle of a cell too."""
    found, names = {}, list(reading.reads)
    for name in names:
        if name in notebook.namespace and name not in found and not notebook.is_the_shells(name):
            value, held = notebook.namespace[name], notebook.holding(name)
            found[name] = (value, held.look if held else Look(value, notebook.namespace))
            names += found[name][1].reads
    return list(found.values())
