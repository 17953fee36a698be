"""Noting what a cell has read and written, whether it ran or was restored."""

from __future__ import annotations

import ast
import builtins
import os
import re
import sys
from functools import cached_property
from types import ModuleType

from oryxnb.cells import surroundings
from oryxnb.cells.borrowed import Borrowed
from oryxnb.cells.cell import Cell, Read
from oryxnb.cells.following import DELETED, Notebook
from oryxnb.cells.in_place import aliases_before, changed_in_place, ties_after
from oryxnb.cells.journal import DUCKDB
from oryxnb.cells.looks import Look
from oryxnb.cells.reach import CONNECTIONS, Start, filled_by, widen
from oryxnb.cells.reading import Reading
from oryxnb.cells.unheard_files import add_unheard_files
from oryxnb.cells.watching import Watched
from oryxnb.fingerprint.scopes import global_names, name_bound_by
from oryxnb.fingerprint.values import digest_text
from oryxnb.tasks.base import is_task_class

_UNSET = Read(None, "")
_KEEPS_A_FILE_OPEN = {"basicConfig", "FileHandler", "dictConfig", "memmap", "open_memmap"}
_READS_CODE = {"__doc__", "getdoc", "getsource", "getsourcelines", "help"}
_MOVES = re.compile(r"chdir|magic\('(cd|pushd|popd|run)'")
_QUERYING = re.compile("execute|read_|fetch|query|sql$|table$")


class Finish:
    """Until `note` ends, the cell's own fields are those of its run before this one."""

    def __init__(
        self, notebook: Notebook, cell: Cell, reading: Reading, start: Start, watched: Watched
    ) -> None:
        self._notebook, self._namespace, self._held = notebook, notebook.namespace, notebook.held
        self._cell, self._reading, self._start, self._watched = cell, reading, start, watched
        self._is_mending = bool(notebook.places)
        self._twice = set() if self._is_mending else _with_outdated_answers(cell, start)
        widen(notebook, reading, start, watched)
        self._read, self._bound = self._names_read(), self._names_bound()
        add_unheard_files(notebook, reading, start, watched, self._bound)
        are_data = all(held.look.is_data for held in start.reached.values())
        self._only_reads = start.only_glances or (reading.only_computes and are_data)
        # With other inputs it may bind these, so they pass through it.
        self._skipped = {
            name: held.look
            for name in reading.binds - reading.surely_binds - self._bound
            if (held := notebook.holding(name)) and not isinstance(self._namespace[name], ModuleType)
        }
        self._changed = (
            dict(self._skipped)
            if self._only_reads
            else changed_in_place(notebook, reading, start, self._bound, watched.ran_tasks)
        )
        for name in filled_by(notebook, watched) - self._bound:
            self._changed[name] = Look(self._namespace[name], self._namespace)

    def note(self, result: object, quoted: Read | None) -> None:
        """`result` is its last expression's value, and `quoted` what it found in `_`, if it uses that."""
        notebook, cell, reading, start = self._notebook, self._cell, self._reading, self._start
        read, changed = self._read, self._changed
        mutates = ((changed.keys() - self._skipped.keys()) | start.changes) & start.reached.keys()
        mutates -= {
            name for name in mutates if start.reached[name].look.has_operators
        }  # each run starts afresh
        aliases = aliases_before(notebook, mutates, start)
        if self._is_mending:
            aliases = {(name, other) for name, other in aliases if self._is_as_on_the_page(other)}
        cell.holders = {name: held.writer for name, held in self._held.items()} if mutates else {}
        use = surroundings.Use(
            cell,
            reading,
            self._namespace,
            start.outside,
            self._watched,
            notebook.stream_writers,
            {*changed, *cell.writes},
        )
        cell.writes.pop(surroundings.RESULT, None)
        before, too_late, cell.too_late = cell.writes, cell.too_late, {}
        read |= self._settings_read(use) | ({surroundings.RESULT: quoted} if quoted else {})
        is_repeat = reading.text == cell.ran_as and all(
            cell.reads.get(name, _UNSET) == each for name, each in read.items() if name not in changed
        )
        kept = self._keep_unreached(is_repeat)
        self._drop_changes_out_of_turn(is_repeat)
        read |= {name: Read(self._held[name].writer, self._held[name].version) for name in changed}
        for name in self._watched.drew:
            source = notebook.stream_writers.get(name)
            has_drifted = name in notebook.drifted and not self._is_mending
            read[name] = Read(source, source.writes.get(name, "") + "?" * has_drifted if source else "")
        notebook.drifted -= set() if self._is_mending else self._watched.streams.keys()
        self._streams_before = dict(cell.streams)
        self._kept_settings = self._settings_kept(use, is_repeat)
        self._place(self._write(kept, use))
        cell.ran_in_turn = self._is_mending
        cell.bound, cell.mutates, cell.aliases = self._bound, mutates, aliases
        cell.ties = ties_after(notebook, self._bound, mutates, start)
        if cell.writes == before and not too_late:  # they made no difference
            cell.too_late = {}
        self._note_outside(use, is_repeat)
        self._note_result(result, quoted)
        cell.finished = notebook.changes = notebook.changes + 1
        notebook.journal.note(cell, use.changes, is_repeat)

    def _note_result(self, result: object, quoted: Read | None) -> None:
        cell, notebook = self._cell, self._notebook
        if any(
            name in ("reset", "xdel") for name, _ in self._reading.magics
        ):  # which are there to free memory
            for each in notebook.cells.values():
                each.result = None
        cell.result = None if result is None else (self._lineage(), result)
        if cell.result and not self._is_mending:
            notebook.last_result = cell
        if quoted or notebook.follows_results:
            notebook.follow_results()

    def _names_read(self) -> dict[str, Read]:
        reading = self._reading
        read = {name: Read(held.writer, held.version) for name, held in self._start.reached.items()}
        if tasks := {name for name in reading.called if is_task_class(self._namespace.get(name))}:
            # What a task's body reads is the task's to follow, not the cell's that defines it.
            for name in reading.reads - Reading(reading.written, uncalled=tasks).reads:
                read.pop(name, None)
        if any(name in ("xdel", "reset_selective") for name, _ in reading.magics):  # which read as `del` does
            gone = self._held.keys() & self._start.identities.keys() - self._namespace.keys()
            read |= {name: Read(self._held[name].writer, self._held[name].version) for name in gone}
        # A cell above may come to bind one of these, as `from numpy import sum` does.
        named = reading.reads.union(*(held.look.reads for held in self._start.reached.values()))
        absent = named & vars(builtins).keys() - self._namespace.keys()
        return dict.fromkeys(absent | reading.guarded, _UNSET) | read

    def _names_bound(self) -> set[str]:
        notebook, reading = self._notebook, self._reading
        bound = {  # less what stale cells bound, as they ran for this one's tasks
            name
            for name in notebook.rebound_since(self._start.identities)
            if name in reading.binds or not notebook.holding(name)
        }
        # What `%oryx debug` lends is no part of the notebook, and the owners may take it back.
        if any(name == "oryx" and lines[0].split()[:1] == ["debug"] for name, lines in reading.magics):
            bound &= reading.binds
        if self._cell.error:
            return bound
        loops = {
            name_bound_by(part)
            for each in reading.nodes
            if isinstance(each, ast.For)
            for part in ast.walk(each.target)
        }
        bound |= self._starred()
        return bound | ((reading.surely_binds | (reading.binds & loops)) & self._namespace.keys())

    def _starred(self) -> set[str]:
        """What `from module import *` gave, which on a second run are the very same objects."""
        found = set[str]()
        for node in self._reading.body:
            if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                members = getattr(sys.modules.get(node.module or ""), "__dict__", {})
                public = members.get("__all__", [name for name in members if name[:1] != "_"])
                found.update(self._namespace.keys() & public)
        return found

    def _settings_read(self, use: surroundings.Use) -> dict[str, Read]:
        """A setting that the cell itself has left, or one below it, does not move it in the graph."""
        notebook, cell = self._notebook, self._cell
        read, below = {}, set[Cell]()
        for name in use.read:
            source, old = notebook.stream_writers.get(name), cell.reads.get(name)
            seen, is_module = source, name.startswith(surroundings.MODULE)
            is_file = name.startswith(surroundings.FILE)
            if source is None:
                if name.startswith(surroundings.VARIABLE):
                    notebook.first_settings[name] = use.before.get(name, surroundings.present(name))
            elif not self._is_mending:
                below = below or notebook.made_from(cell)
                is_ordered = (is_module and old) or (is_file and cell.ran_as)
                if source in below or (is_ordered and notebook.is_later(source, cell)):
                    is_misled = is_module or (is_file and old and old.source)
                    if is_misled and source is not cell and name not in cell.writes:
                        cell.too_late[name] = source
                    if name in use.appended and old and old.source:
                        self._twice.add(name)
                    source = old.source if old else None
                    seen = source if is_module or name in cell.writes else seen
            elif is_file and source not in notebook.places[: notebook.places.index(cell)]:
                source = seen = None  # no cell above makes it
            read[name] = Read(source, seen.writes.get(name, "") if seen else "")
        return read

    def _settings_kept(self, use: surroundings.Use, is_repeat: bool) -> set[str]:
        """Those that may have a part which only an earlier run set. Running the cell in turn will tell."""
        cell, reading = self._cell, self._reading
        if self._is_mending:
            cell.options = use.options
            return set()
        found = set(filter(surroundings.is_setting, cell.twice))
        found.update(
            surroundings.state_in(module) for module, _ in cell.assigned.keys() - use.assigned.keys()
        )
        found.update(filter(surroundings.shapes_output, cell.writes.keys() - use.options.keys()))
        branches = [ast.unparse(each) for each in reading.nodes if isinstance(each, ast.If) and not is_repeat]
        unsure = " ".join([*branches, *set(cell.ran_as.splitlines()) - set(reading.text.splitlines())])
        for name, options in use.options.items():
            if surroundings.sets_options(unsure) and cell.options.get(name, set()) - options:
                found.add(name)
            cell.options[name] = cell.options.get(name, set()) | options
        if surroundings.FOLDER in cell.writes.keys() - use.before.keys() and _MOVES.search(unsure):
            found.add(surroundings.FOLDER)
        return found & {*use.before, *use.read} - use.appended

    def _keep_unreached(self, is_repeat: bool) -> dict[str, str]:
        """A skipped branch or an error leaves an earlier run's values in place. Gives the branch's."""
        cell, reading, read, changed = self._cell, self._reading, self._read, self._changed
        unread = [
            name
            for name in self._skipped.keys() & changed.keys() & cell.writes.keys()
            if name not in self._start.reached
            and changed[name].digest == self._skipped[name].digest
            and not self._is_from_above(name)
        ]
        is_same_way = is_repeat and self._watched.files == cell.files and not self._watched.is_random
        unreached = (reading.surely_binds & cell.writes.keys()) - self._bound if cell.error else set()
        cell.left_over = cell.left_over & {*unread, *unreached} | (set() if is_same_way else unreached)
        if cell.error:  # perhaps for want of a name that it had deleted
            read |= {name: cell.reads[name] for name in reading.reads & cell.reads.keys() - read.keys()}
        for name in unread:
            del changed[name]
            if name in cell.reads:
                read[name] = cell.reads[name]
                if reading.text != cell.ran_as and cell.writes[name] != read[name].version:
                    cell.left_over.add(name)
            elif not is_same_way and (under := self._maker_above(name)):
                read[name] = Read(under, under.writes[name])
                cell.left_over.add(name)
            elif not is_same_way and name in cell.founded:
                cell.left_over.add(name)
        return {name: cell.writes[name] for name in unread}

    def _maker_above(self, name: str) -> Cell | None:
        """The cell that made the name before this one, or the nearest before that which still does."""
        cell = self._cell.under.get(name)
        while cell and name not in cell.writes:
            cell = cell.under.get(name)
        if cell or not self._notebook.page.knows(self._cell):
            return cell
        placed = filter(self._notebook.page.knows, self._notebook.cells.values())
        return next((c for c in placed if name in c.writes and self._notebook.is_later(self._cell, c)), None)

    def _drop_changes_out_of_turn(self, is_repeat: bool) -> None:
        """A change to a value that Restart & Run All would not give this cell is not the cell's own."""
        cell, changed = self._cell, self._changed
        if self._is_mending:
            for name in changed.keys() - self._start.reached.keys() - self._reading.binds:
                if not self._is_as_on_the_page(name):
                    self._held[name].look, self._held[name].version = changed.pop(name), os.urandom(8).hex()
            return
        for name in changed.keys() & cell.writes.keys():
            held, look = self._held[name], changed[name]
            is_as_it_was = look.digest == held.look.digest and (look.is_whole or is_repeat)
            if is_as_it_was and held.writer in self._notebook.made_from(cell):  # it ran again, to no effect
                del changed[name]

    def _is_from_above(self, name: str) -> bool:
        if self._is_mending:  # where what it read last time has been made for it
            return name in self._cell.reads or self._is_as_on_the_page(name)
        return self._held[name].writer not in self._notebook.made_from(self._cell)

    def _is_as_on_the_page(self, name: str) -> bool:
        """When only some cells run again, a name may hold what another would have replaced by now."""
        places = self._notebook.places
        above = [each for each in places[: places.index(self._cell)] if name in each.writes]
        return self._held[name].writer is (above[-1] if above else None)

    def _lineage(self) -> str:
        """It stands for a value that can't be digested."""
        watched = self._watched
        unknown = os.urandom(8).hex() if watched.effect or watched.is_random or self._cell.is_reset else ""
        versions = sorted((name, each.version) for name, each in self._read.items() if each != _UNSET)
        return digest_text(f"{self._reading.text}{versions}{sorted(watched.files.items())}{unknown}")

    def _write(self, kept: dict[str, str], use: surroundings.Use) -> dict[str, str]:
        """Make the cell the writer of all that it bound, changed or set. Gives their versions."""
        cell, writers, lineage = self._cell, self._notebook.stream_writers, self._lineage()
        earlier = {
            name: self._held[name].writer for name in self._held.keys() & {*self._bound, *self._changed}
        }
        writes = kept | self._hold_values(lineage)
        for name, (version, state) in self._watched.streams.items():
            earlier[name], writes[name] = writers.get(name), version
            writers[name], cell.streams[name] = cell, state
        for name, version in use.written(self._read, self._held, lineage).items():
            version += "?" * (name in self._kept_settings and not surroundings.can_put(name))
            earlier[name], writes[name] = writers.get(name), version
            writers[name], cell.streams[name] = cell, (name, surroundings.present(name))
        for name in use.read & cell.writes.keys() if not self._is_mending else ():
            is_given_up = (
                name == surroundings.FOLDER
                and not _MOVES.search(self._reading.text)
                and ("chdir" not in self._start.outside.mentions)
            )
            if not is_given_up and not name.startswith((surroundings.MODULE, surroundings.FILE)):
                writes.setdefault(name, cell.writes[name])  # as with `setdefault`, it found its work done
        for name in writes.keys() - cell.under.keys():
            other = earlier.get(name)
            cell.under[name] = other if other and other.rank < cell.rank else None
            cell.gained.update([name] * bool(other and cell.finished and cell.has_id))
        return writes

    def _hold_values(self, lineage: str) -> dict[str, str]:
        start, namespace, versions = self._start, self._namespace, {}
        looks = {held.identity: held.look for held in start.reached.values() if start.only_glances}
        for name in self._bound | self._changed.keys():
            if name in namespace:
                value = namespace[name]
                is_known = any(namespace.get(each) is value for each in start.reached.keys() - self._bound)
                known = self._changed.get(name) or (is_known and looks.get(id(value)))
                look = known or Look(value, namespace, is_unchanged=self._only_reads)
                if not look.is_whole or type(value).__name__ in ("LazyFrame", "Expr"):
                    look.reads |= self._read_by_callbacks
                versions[name] = self._notebook.hold(name, self._cell, lineage, look).version
            elif self._held.pop(name, None):
                versions[name] = DELETED
        return versions

    @cached_property
    def _read_by_callbacks(self) -> set[str]:
        """What can't be looked into may keep a function that it was given, as a lazy query does."""
        nodes = self._reading.nodes
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        handed = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
        found = {name for node in nodes if isinstance(node, ast.Lambda) for name in global_names(node, ())}
        for name in handed & self._start.reached.keys():
            found |= self._start.reached[name].look.reads
        return found.union(*(self._reading.later.get(name, ()) for name in handed))

    def _place(self, writes: dict[str, str]) -> None:
        """A cell that reads what came from itself keeps its place in the graph, and is marked."""
        cell, reading, read = self._cell, self._reading, self._read
        below = self._notebook.made_from(cell) if cell.writes else set()
        twice, before, is_edited = set(), cell.writes, reading.text != cell.ran_as
        for name, (source, version) in list(read.items()):
            if source in below:
                under = cell.under.get(name)
                first = cell.reads.get(name) or Read(under, under.writes.get(name, "") if under else version)
                if (
                    self._is_mending and name in self._held
                ):  # its own value stood in for an equal one from above
                    first = first._replace(version=version)
                read[name] = first
                # An equal value of its own making may share its objects with other names.
                is_own = name in cell.bound - self._bound and name in self._changed and not self._is_mending
                # A flow's run starts its operators afresh.
                if (first.version != version or (is_own and is_edited)) and not (
                    name in self._held and self._held[name].look.has_operators
                ):
                    twice.add(name)
                # Given the value from above, it has shown all that it does to it.
                is_shown = first.version == version and (is_edited or version != before.get(name))
                if name in before and ((name not in writes and not is_shown) or name in cell.streams):
                    writes[name] = before[name]
                    if name in self._watched.streams:
                        cell.streams[name] = self._streams_before[name]
                        self._notebook.drifted.add(name)
        for name in before.keys() - writes.keys():  # bound again to the very same object, or not reached
            held = self._held.get(name)
            if name in reading.binds and (
                cell.error or (held and held.writer is cell and name in self._namespace)
            ):
                writes[name] = before[name]
        is_harmless = writes == before and read == cell.reads and not is_edited and not cell.twice
        cell.reads, cell.writes, cell.ran_as = read, writes, reading.text
        cell.twice = set() if is_harmless else twice

    def _note_outside(self, use: surroundings.Use, is_repeat: bool) -> None:
        """Modules, files, and effects outside the kernel."""
        cell, start, watched, bound = self._cell, self._start, self._watched, self._bound
        if not self._is_mending:
            cell.twice.update(map(".".join, start.outside.modules.built_on(cell.assigned, is_repeat)))
        unsure = self._reading.guarded | (self._reading.binds - self._reading.surely_binds)
        cell.founded = unsure & (cell.founded | (bound - start.identities.keys()))
        found = set() if self._is_mending else cell.founded & self._reading.guarded & start.identities.keys()
        cell.twice |= self._twice | found | self._kept_settings
        writers = self._notebook.stream_writers
        if self._is_mending:  # which has put them as the cells above leave them
            above = self._notebook.places[: self._notebook.places.index(cell)]
            writers = {name: each for each in above for name in use.shown_with & each.writes.keys()}
        cell.shown_with = {
            name: writers[name].writes.get(name, "?") if name in writers else "" for name in use.shown_with
        }
        cell.undone, cell.reads_code_as_text = set(), not start.outside.mentions.isdisjoint(_READS_CODE)
        looks = [self._held[name].look for name in cell.writes.keys() & self._held.keys()]
        has_handles = not all(look.is_whole for look in looks)
        has_handles |= not start.outside.mentions.isdisjoint(_KEEPS_A_FILE_OPEN)
        cell.left_open = {surroundings.FILE + each for each in watched.databases}.union(
            cell.writes if has_handles else ()
        )
        cell.adds_to = use.appended | use.filled
        cell.memos = start.outside.memos.places
        cell.assigned, cell.lasting = use.assigned, use.lasting
        if not self._notebook.journal.found_tables:
            cell.lasting -= {DUCKDB}
        for each in use.assigned:
            self._notebook.assigners[each] = cell
            self._notebook.originals.setdefault(each, start.outside.modules.original(each))
        cell.files, cell.effect, cell.is_reset = watched.files, watched.effect, False
        cell.is_random = watched.is_random
        used = () if cell.only_imports else self._read.keys() | bound
        cell.borrowed = Borrowed(self._namespace, used, start.outside.mentions, self._held)
        cell.ran_tasks = watched.ran_tasks or any(name == "oryx" for name, _ in self._reading.magics)
        connects = any(type(self._namespace.get(name)).__name__ in CONNECTIONS for name in bound)
        if connects and not any(map(_QUERYING.match, start.outside.mentions)):
            # A connection sees the database as it is, so a write leaves a cell that only opens it current.
            cell.files = {k: v for k, v in cell.files.items() if not k.startswith("database:")}


def _with_outdated_answers(cell: Cell, start: Start) -> set[str]:
    """The functions under `@cache` or `@njit` whose globals have changed since the cell last used them."""
    changed = {
        name for name, held in start.reached.items() if cell.reads.get(name, held).version != held.version
    }
    return {
        name
        for name, held in start.reached.items()
        if held.look.has_cache and name not in changed and changed & held.look.reads
    }
