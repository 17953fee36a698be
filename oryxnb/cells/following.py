"""Following the cells as they run: which names each one read and wrote, and whose values the kernel holds."""

from __future__ import annotations

import ast
import os
import re
import time
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

from oryxnb.cells import surroundings
from oryxnb.cells.arrays import is_array, root_of
from oryxnb.cells.borrowed import Borrowed
from oryxnb.cells.cell import Cell, Read, Ties
from oryxnb.cells.looks import Look, is_task
from oryxnb.cells.modules import Attribute
from oryxnb.cells.page import Page
from oryxnb.cells.reading import QUERIES, Reading, names_in_queries, reading_of
from oryxnb.cells.setup import chain_of, only_shows
from oryxnb.cells.watching import Watched
from oryxnb.fingerprint.files import still_holds
from oryxnb.fingerprint.scopes import name_bound_by
from oryxnb.fingerprint.usage import usage_of
from oryxnb.fingerprint.values import digest_text
from oryxnb.tracking.texts import texts_in

DELETED = "deleted"
_UNSET = Read(None, "")
_CONNECTIONS = {"Connection", "DuckDBPyConnection", "Engine"}
_WRITES_TABLES = {"to_sql", "write_database", "executemany", "executescript", "commit", "begin", "register"}
_WRITING_SQL = re.compile(r"(?im)(^|;)\s*(create|insert|update|delete|drop|alter|merge|replace|truncate)\s")
_LOOKS_UP = {"eval", "exec", "globals", "locals", "vars"}
_OF_IPYTHON = {"In", "Out", "exit", "quit", "get_ipython", "open"}


class Held:
    """What a name holds now, and the cell that made it so."""

    __slots__ = ("identity", "look", "version", "writer")

    def __init__(self, identity: int, look: Look, version: str, writer: Cell | None) -> None:
        # An id, as holding the value itself would keep a cell from freeing it.
        self.identity, self.look, self.version, self.writer = identity, look, version, writer


class Start(NamedTuple):
    """How things stood as a cell began."""

    identities: dict[str, int]
    reached: dict[str, Held]
    changes: set[str]
    outside: surroundings.Before
    only_glances: bool


class Notebook:
    def __init__(self, namespace: dict[str, Any], hidden: dict[str, Any], path: str | None) -> None:
        """`hidden` has the values that the shell itself has put in the namespace."""
        self.namespace, self._hidden, self.page = namespace, hidden, Page(path)
        self.cells: dict[str, Cell] = {}
        self.held: dict[str, Held] = {}
        self.stream_writers: dict[str, Cell] = {}
        self.originals: dict[Attribute, tuple[str, Any]] = {}  # before any cell set it, with the edition
        self.running: Cell | None = None
        self.places: list[Cell] = []  # the order of the cells, while stale ones run again
        self.ran_tasks = False  # the running cell has
        self.reached: dict[str, Held] = {}  # by the cell that began last
        self.changes = 0  # goes up whenever a view of the cells may be out of date

    def cell(self, id: str | None, source: str, code: str, number: int | None) -> Cell:
        """The cell that the user is about to run."""
        self.page.refresh()
        key = id or self._out_of_date(source) or f"run {len(self.cells)}"
        cell = self.cells.get(key) or self.cells.setdefault(key, Cell(key, len(self.cells), id is not None))
        cell.source, cell.code, cell.number = source, code, number
        cell.reading = reading_of(code) if cell.has_id else None
        cell.asked_at, cell.deleted_at = time.time(), 0.0
        return cell

    def _out_of_date(self, source: str) -> str | None:
        """With no ids, running a stale cell's very text is the only way to run that cell again."""
        for cell in reversed(self.cells.values()):
            if cell.source == source and not cell.has_id:
                reads = cell.reads.items()
                has_files = all(still_holds(*each) for each in cell.files.items())
                if (
                    not has_files
                    or cell.borrowed.changed()
                    or any(
                        maker and maker.writes.get(name, version) != version
                        for name, (maker, version) in reads
                    )
                ):
                    return cell.id
        return None

    def delete(self, ids: Iterable[str]) -> None:
        for id in self.cells.keys() & ids:
            self.cells[id].deleted_at = time.time()
            self.cells[id].finished = self.changes = self.changes + 1

    def holding(self, name: str) -> Held | None:
        """None unless the name still holds what a cell was seen to leave there."""
        held = self.held.get(name)
        return held if held and held.identity == id(self.namespace.get(name, self)) else None

    def _is_the_shells(self, name: str) -> bool:
        if name[:1] == "_" or name in _OF_IPYTHON:
            return name[:2] == "__" or self._hidden.get(name, self) is self.namespace.get(name)
        return False

    def identities(self) -> dict[str, int]:
        return dict(zip(self.namespace, map(id, self.namespace.values()), strict=False))

    def rebound_since(self, identities: dict[str, int]) -> set[str]:
        names = {name for name, _ in self.identities().items() ^ identities.items()}
        return {name for name in names if type(name) is str and not self._is_the_shells(name)}

    def begin(self, reading: Reading) -> Start:
        reached: dict[str, Held] = {}
        names, changes = [*reading.reads, *self._queried(reading)], set(reading.changes)
        only_glances = reading.only_glances and not self.may_run_methods(reading)
        for name in names:
            if name in _LOOKS_UP and name not in self.namespace:
                names += self._spelled(reading)
            if name in self.namespace and name not in reached and not self._is_the_shells(name):
                held = reached[name] = self.holding(name) or self._hold(name, None, "")
                if not only_glances:
                    names += held.look.reads - reading.surely_binds
                    changes |= held.look.changes
        self.reached = reached
        outside = surroundings.Before(reading, self.namespace, [held.look for held in reached.values()])
        changes |= self._databases_written(reading, reached, outside.mentions)
        return Start(self.identities(), reached, changes, outside, only_glances)

    def may_run_methods(self, reading: Reading) -> bool:
        return any(look.has_methods for _, look in self.reached_by(reading))

    def _texts(self, reading: Reading) -> list[str]:
        found = list(reading.strings)
        for value, look in self.reached_by(reading):
            found += () if look.is_table else texts_in(value)
            found += (text for each in look.functions for text in usage_of(each.__code__).strings)
        return found

    def _spelled(self, reading: Reading) -> list[str]:
        """The names from above that `eval("a * 2")` or `globals()[f"df_{year}"]` may look up."""
        words = tuple(set(re.findall(r"[^\W\d]\w*", " ".join(self._texts(reading)))))
        found = {name for name in self.held if name.startswith(words) or name.endswith(words)}
        return self._not_below(found - reading.surely_binds)

    def _queried(self, reading: Reading) -> list[str]:
        """The names from above that `df.query(RULE)` or `df = duckdb.sql("from df")` may look up."""
        if reading.only_computes or not self._queries(reading):
            return []
        found, bound, own = set[str](), set[str](), list[str]()
        for part in reading.statements:
            if self._queries(part):
                found |= names_in_queries(self._texts(part) + (own if bound & part.reads else [])) - bound
            else:
                own += self._texts(part)
            bound |= part.surely_binds
        return self._not_below(found)

    def _queries(self, reading: Reading) -> bool:
        functions = [each for _, look in self.reached_by(reading) for each in look.functions]
        used = [reading.mentions, *(usage_of(each.__code__).mentions for each in functions)]
        return not all(map(QUERIES.isdisjoint, used))

    def _not_below(self, names: set[str]) -> list[str]:
        cell = self.running
        below = self.made_from(cell) if cell and names else set()
        return [
            name
            for name in sorted(names & self.held.keys())
            if self.held[name].writer not in below or (cell and name in cell.reads)
        ]

    def _databases_written(self, reading: Reading, reached: dict[str, Held], mentions: set[str]) -> set[str]:
        """The names of the connections that it writes through, and of those behind them."""
        values = [self.namespace[name] for name in reached]
        found = [each for each in values if type(each).__name__ in (*_CONNECTIONS, "Cursor")]
        if not found or not (
            mentions & _WRITES_TABLES or any(map(_WRITING_SQL.search, self._texts(reading)))
        ):
            return set()
        found += [getattr(each, "connection", each) for each in found if type(each).__name__ == "Cursor"]
        ids = {id(one) for each in found for one in (each, getattr(each, "engine", each))}
        return {name for name, held in self.held.items() if held.identity in ids}

    def reached_by(self, reading: Reading) -> list[tuple[Any, Look]]:
        """The values that some statements reach as things stand, in the middle of a cell too."""
        found, names = {}, list(reading.reads)
        for name in names:
            if name in self.namespace and name not in found and not self._is_the_shells(name):
                value, held = self.namespace[name], self.holding(name)
                found[name] = (value, held.look if held else Look(value, self.namespace))
                names += found[name][1].reads
        return list(found.values())

    def _hold(self, name: str, writer: Cell | None, lineage: str, look: Look | None = None) -> Held:
        value = self.namespace[name]
        look = look or Look(value, self.namespace)
        version = look.digest if look.is_whole else f"{look.digest} {lineage}"
        self.held[name] = Held(id(value), look, version, writer)
        return self.held[name]

    def finish(self, cell: Cell, reading: Reading, start: Start, watched: Watched) -> None:
        """Note what a cell has done, whether it ran or was restored."""
        read = {name: Read(held.writer, held.version) for name, held in start.reached.items()}
        if tasks := {name for name in reading.called if is_task(self.namespace.get(name))}:
            # What a task's body reads is the task's to follow, not the cell's that defines it.
            for name in reading.reads - Reading(reading.written, uncalled=tasks).reads:
                read.pop(name, None)
        # Less what stale cells bound, as they ran for this one's tasks.
        bound = {
            name
            for name in self.rebound_since(start.identities)
            if name in reading.binds or not self.holding(name)
        }
        bound |= reading.surely_binds & self.namespace.keys() if not cell.error else set()
        loops = {
            name_bound_by(part)
            for each in reading.nodes
            if isinstance(each, ast.For)
            for part in ast.walk(each.target)
        }
        bound |= reading.binds & loops & self.namespace.keys() if not cell.error else set()
        are_data = all(held.look.is_data for held in start.reached.values())
        only_reads = start.only_glances or (reading.only_computes and are_data)
        # With other inputs it may bind these, so they pass through it.
        skipped = {
            name: held.look
            for name in reading.binds - reading.surely_binds - bound
            if (held := self.holding(name)) and not isinstance(self.namespace[name], ModuleType)
        }
        changed = (
            dict(skipped) if only_reads else self._changed_in_place(reading, start, bound, watched.ran_tasks)
        )
        mutates = {
            name for name in (changed.keys() - skipped.keys()) | start.changes if name in start.reached
        }
        aliases = self._aliases(mutates, start)
        use = surroundings.Use(
            cell,
            reading,
            self.namespace,
            start.outside,
            watched,
            self.stream_writers,
            {*changed, *cell.writes},
        )
        too_late, cell.too_late = cell.too_late, {}
        before = cell.writes
        read |= self._settings_read(cell, use)
        is_repeat = reading.text == cell.ran_as and all(
            cell.reads.get(name, _UNSET) == each for name, each in read.items() if name not in changed
        )
        unread = [
            name
            for name in (skipped.keys() & changed.keys() & cell.writes.keys()) - start.reached.keys()
            if changed[name].digest == skipped[name].digest and not self._is_from_above(name, cell)
        ]
        is_same_way = is_repeat and watched.files == cell.files and not watched.is_random
        # A cell that fails leaves the values of its earlier code and inputs in place.
        unreached = (reading.surely_binds & before.keys()) - bound if cell.error else set()
        cell.left_over = cell.left_over & {*unread, *unreached} | (set() if is_same_way else unreached)
        if cell.error:  # perhaps for want of a name that it had deleted
            read |= {name: cell.reads[name] for name in reading.reads & cell.reads.keys() - read.keys()}
        for name in unread:
            del changed[name]
            if name in cell.reads:
                read[name] = cell.reads[name]
                is_own = reading.text != cell.ran_as and cell.writes[name] != read[name].version
                cell.left_over.update([name] * is_own)
            elif (under := cell.under.get(name)) and name in under.writes and not is_same_way:
                read[name] = Read(under, under.writes[name])
                cell.left_over.add(name)
        for name in changed.keys() & cell.writes.keys() if not self.places else ():
            held, look = self.held[name], changed[name]
            is_as_it_was = look.digest == held.look.digest and (look.is_whole or is_repeat)
            if is_as_it_was and held.writer in self.made_from(cell):  # it ran again, to no effect
                del changed[name]
        for name in changed.keys() - start.reached.keys() - reading.binds if self.places else ():
            if not self._is_as_on_the_page(name, cell):
                self.held[name].look, self.held[name].version = changed.pop(name), os.urandom(8).hex()
        read |= {name: Read(self.held[name].writer, self.held[name].version) for name in changed}
        for name in watched.drew:
            source = self.stream_writers.get(name)
            read[name] = Read(source, source.writes.get(name, "") if source else "")
        unknown = os.urandom(8).hex() if watched.effect or watched.is_random or cell.is_reset else ""
        versions = sorted((name, each.version) for name, each in read.items() if each != _UNSET)
        lineage = digest_text(f"{reading.text}{versions}{sorted(watched.files.items())}{unknown}")
        earlier = {name: self.held[name].writer for name in self.held.keys() & {*bound, *changed}}
        writes = {name: cell.writes[name] for name in unread}
        looks = {held.identity: held.look for held in start.reached.values() if start.only_glances}
        for name in bound | changed.keys():
            if name in self.namespace:
                value = self.namespace[name]
                is_known = any(self.namespace.get(each) is value for each in start.reached.keys() - bound)
                known = changed.get(name) or (is_known and looks.get(id(value)))
                new = known or Look(value, self.namespace, is_unchanged=only_reads)
                writes[name] = self._hold(name, cell, lineage, new).version
            elif self.held.pop(name, None):
                writes[name] = DELETED
        for name, (version, state) in watched.streams.items():
            earlier[name], writes[name] = self.stream_writers.get(name), version
            self.stream_writers[name], cell.streams[name] = cell, state
        for name, version in use.written(read, self.held, lineage).items():
            earlier[name], writes[name] = self.stream_writers.get(name), version
            self.stream_writers[name], cell.streams[name] = cell, (name, surroundings.present(name))
        for name in use.read & cell.writes.keys() if not self.places else ():
            if not name.startswith(
                (surroundings.MODULE, surroundings.FILE)
            ):  # as with `setdefault`, it found its work done
                writes.setdefault(name, cell.writes[name])
        for name in writes.keys() - cell.under.keys():
            other = earlier.get(name)
            cell.under[name] = other if other and other.rank < cell.rank else None
            cell.gained.update([name] * bool(other and cell.finished and cell.has_id))
        self._note(cell, reading, read, writes)
        cell.bound, cell.mutates, cell.aliases = bound, mutates, aliases
        cell.ties = self._ties(bound, mutates, start)
        if cell.writes == before and not too_late:  # they made no difference
            cell.too_late = {}
        if not self.places:
            cell.twice.update(map(".".join, start.outside.modules.built_on(cell.assigned, is_repeat)))
        cell.assigned, cell.lasting = use.assigned, use.lasting
        for each in use.assigned:
            self.originals.setdefault(each, start.outside.modules.original(each))
        cell.files, cell.effect, cell.is_reset = watched.files, watched.effect, False
        used = () if (start.only_glances and not bound) or cell.only_imports else read.keys() | bound
        cell.borrowed = Borrowed(self.namespace, used, start.outside.mentions)
        cell.ran_tasks = watched.ran_tasks or any(name == "oryx" for name, _ in reading.magics)
        if any(type(self.namespace.get(name)).__name__ in _CONNECTIONS for name in bound):
            # A connection sees the database as it is, so writing through it leaves this cell current.
            cell.files = {k: v for k, v in cell.files.items() if not k.startswith("database:")}
        cell.finished = self.changes = self.changes + 1

    def _ties(self, bound: set[str], mutates: set[str], start: Start) -> dict[str, Ties]:
        parts = {name: self.held[name].look.objects for name in self.held.keys() & {*bound, *mutates}}
        parts = {name: each for name, each in parts.items() if each}
        return {
            name: Ties(
                {other for other, held in start.reached.items() if not own.isdisjoint(held.look.parts)},
                {other for other in bound & parts.keys() if not own.isdisjoint(parts[other])},
            )
            for name, own in parts.items()
        }

    def _settings_read(self, cell: Cell, use: surroundings.Use) -> dict[str, Read]:
        """A setting that the cell itself has left, or one below it, does not move it in the graph."""
        read, below = {}, set[Cell]()
        for name in use.read:
            source, old = self.stream_writers.get(name), cell.reads.get(name)
            seen, is_module = source, name.startswith(surroundings.MODULE)
            is_file = name.startswith(surroundings.FILE)
            if source is None:
                cell.found[name] = use.before.get(name, surroundings.present(name))
            elif not self.places:
                below = below or self.made_from(cell)
                is_ordered = (is_module and old) or (is_file and cell.ran_as)
                if source in below or (is_ordered and self._is_later(source, cell)):
                    is_misled = is_module or (is_file and old and old.source)
                    if is_misled and source is not cell and name not in cell.writes:
                        cell.too_late[name] = source
                    source = old.source if old else None
                    seen = source if is_module or name in cell.writes else seen
            read[name] = Read(source, seen.writes.get(name, "") if seen else "")
        return read

    def _is_later(self, other: Cell, cell: Cell) -> bool:
        if self.page.knows(other) and self.page.knows(cell):
            return self.page.places[other.id] > self.page.places[cell.id]
        return other.rank > cell.rank

    def _is_from_above(self, name: str, cell: Cell) -> bool:
        if self.places:  # where what it read last time has been made for it
            return name in cell.reads or self._is_as_on_the_page(name, cell)
        return self.held[name].writer not in self.made_from(cell)

    def _is_as_on_the_page(self, name: str, cell: Cell) -> bool:
        """When only some cells run again, a name may hold what another would have replaced by now."""
        above = [each for each in self.places[: self.places.index(cell)] if name in each.writes]
        return self.held[name].writer is (above[-1] if above else None)

    def _aliases(self, names: set[str], start: Start) -> set[tuple[str, str]]:
        """Each of these names, with each that held any of its objects before the cell ran."""
        return {
            (name, other)
            for name in names
            if (objects := start.reached[name].look.objects)
            for other, held in self.held.items()
            if not objects.isdisjoint(held.look.parts)
        }

    def _changed_in_place(
        self, reading: Reading, start: Start, bound: set[str], ran_tasks: bool
    ) -> dict[str, Look]:
        """With a new look at each. Other names for a changed object count too."""
        calls = [chain_of(call.func) for call in reading.bare_calls if not reading.ends_with(call)]
        acted_on = {chain[0] for chain in calls if len(chain) > 1 and not only_shows(chain)}
        changed, touched = {}, set[int]()
        used = start.reached.keys() | reading.binds | start.changes
        for name in used & self.held.keys() & self.namespace.keys():
            before = self.held[name].look
            if isinstance(self.namespace[name], ModuleType) and name not in bound:
                continue
            if name in bound:  # as in `a += b`, which may have changed what other names hold
                touched |= before.parts | before.memory if name in start.reached else set()
                continue
            if not before.parts and name not in reading.binds and name not in start.changes:
                continue
            look = Look(self.namespace[name], self.namespace)
            # What changed nothing this time may do so with other inputs, so it counts all the same.
            is_plain = (
                name in start.changes or name in reading.binds or (name in acted_on and not look.is_table)
            )
            if ran_tasks and not is_plain:  # the engine accounts for what tasks change
                self.held[name].look = look
            elif look.digest != before.digest or (is_plain and "oryxnb" not in look.modules):
                changed[name] = look
                touched |= before.parts | before.memory
        at_risk = (acted_on | start.changes) & start.reached.keys() & (bound - reading.surely_binds)
        objects = {self.held[name].identity for name in (changed.keys() | at_risk) & self.held.keys()}
        objects |= {id(root_of(value)) for value in map(self.namespace.get, changed) if is_array(value)}
        for name in self.held.keys() - changed.keys() - bound if touched else ():
            if self.held[name].look.shares(touched) and (held := self.holding(name)):
                look = Look(self.namespace[name], self.namespace)
                holds_one = held.identity in objects or not objects.isdisjoint(held.look.objects)
                if holds_one or look.digest != held.look.digest:
                    changed[name] = look
        return changed

    def _note(self, cell: Cell, reading: Reading, read: dict[str, Read], writes: dict[str, str]) -> None:
        """A cell that reads what came from itself keeps its place in the graph, and is marked."""
        below = self.made_from(cell) if cell.writes else set()
        twice, before = set(), cell.writes
        for name, (source, version) in list(read.items()):
            if source in below:
                under = cell.under.get(name)
                first = cell.reads.get(name) or Read(under, under.writes.get(name, "") if under else version)
                read[name] = first
                if first.version != version:
                    twice.add(name)
                # Given the value from above, it has shown all that it does to it.
                is_shown = first.version == version != before.get(name)
                if name in before and ((name not in writes and not is_shown) or name in cell.streams):
                    writes[name] = before[name]
        for name in before.keys() - writes.keys():  # bound again to the very same object, or not reached
            held = self.held.get(name)
            if name in reading.binds and (cell.error or (held and held.writer is cell)):
                writes[name] = before[name]
        is_harmless = writes == before and reading.text == cell.ran_as and not cell.twice
        cell.reads, cell.writes, cell.ran_as = read, writes, reading.text
        cell.twice = set() if is_harmless else twice

    def made_from(self, cell: Cell) -> set[Cell]:
        """The cell, and all that have read from it."""
        readers: dict[Cell | None, list[Cell]] = {}
        for each in self.cells.values():
            for source, _ in each.reads.values():
                is_placed = source and self.page.knows(source) and self.page.knows(each)
                if not (source and is_placed and self._is_later(source, each)):  # as when it ran out of turn
                    readers.setdefault(source, []).append(each)
        found = [cell]
        for each in found:
            found += dict.fromkeys(readers.pop(each, ()))
        return set(found)
