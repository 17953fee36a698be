"""What one cell sets for those after it, outside the notebook's names.

An environment variable, the working folder, a written file and the state of a module are each followed as a
variable is, under a name that none can have. Where possible, they are put back for a cell that runs again.
"""

from __future__ import annotations

import ast
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from itertools import chain
from pathlib import PurePath
from types import ModuleType
from typing import Any

from oryxnb import basics
from oryxnb.cells import journal
from oryxnb.cells.ambient import library_of
from oryxnb.cells.cell import Cell, Read
from oryxnb.cells.looks import Look
from oryxnb.cells.memos import Memos
from oryxnb.cells.modules import Snapshot, get
from oryxnb.cells.reading import Reading
from oryxnb.cells.setup import SETTER, chain_of, setups_in
from oryxnb.cells.watching import Watched
from oryxnb.engine.written import WRITES
from oryxnb.fingerprint import settings
from oryxnb.fingerprint.files import state_of
from oryxnb.fingerprint.usage import usage_of
from oryxnb.fingerprint.values import digest_text
from oryxnb.tracking import streams
from oryxnb.workflow.followed import Reached

FOLDER, VARIABLE, MODULE = "the working folder", "the environment variable ", "the state of "
FILE, RESULT = "the file ", "the last result"
_PANDAS, _NUMPY = MODULE + "pandas' options", MODULE + settings.NUMPY_ERRORS
_REGISTERED = MODULE + "what is registered as {!r}"
_OPTIONS = {
    _PANDAS: settings.PANDAS,
    _NUMPY: settings.NUMPY_ERRORS,
    MODULE + "pandas' display options": settings.PANDAS_DISPLAY,
    MODULE + "NumPy's print options": settings.NUMPY_DISPLAY,
}
_FOR_TASKS = _OPTIONS | {MODULE + settings.MATPLOTLIB: settings.MATPLOTLIB}  # a cell's plot is only shown
_READABLE = {name: settings.SETTINGS[label] for name, label in _FOR_TASKS.items()} | {
    MODULE + each.module: each
    for label, each in settings.SETTINGS.items()
    if label in (settings.SKLEARN, settings.DECIMAL, settings.TORCH, settings.XARRAY, settings.MPMATH)
}
_SETS_OPTIONS = {"set_option", "reset_option", "options", "set_printoptions", "seterr"}
_SETS_STYLE = {
    "style",
    "rcParams",
    "rc",
    "rc_file",
    "set",
    "set_theme",
    "set_style",
    "set_context",
    "set_palette",
}
_MAKES_TEXT = {"str", "repr", "to_string", "to_html", "to_latex", "array2string", "array_str", "array_repr"}
_ASKS_FOR_FOLDER = {"getcwd", "cwd", "abspath", "realpath", "resolve", "absolute", "chdir"}
_ONLY_SHOW = {"IPython", "logging", "warnings", "_warnings", "matplotlib", "seaborn", "pylab", "oryxnb"}
_MAKES_TABLES = re.compile(r"\b(create|insert|to_table|to_view)")


def is_setting(name: str) -> bool:
    return name.startswith((FOLDER, VARIABLE, MODULE, FILE, RESULT))


def can_put(name: str) -> bool:
    return name in _READABLE or not name.startswith((MODULE, FILE))


def at_the_start() -> dict[str, Any]:
    return {name: present(name) for name in (FOLDER, *_READABLE)}


def state_in(module: str) -> str:
    """A package's modules are followed as one."""
    return MODULE + module.partition(".")[0]


def sets_options(code: str) -> bool:
    return not (_SETS_OPTIONS | _SETS_STYLE).isdisjoint(re.findall(r"\w+", code))


def shapes_output(name: str) -> bool:
    """Whether it is a setting that any cell's output may show, though few cells' values depend on it."""
    return name in _FOR_TASKS


def files_among(names: Iterable[str], reads: Collection[str]) -> set[str]:
    """The written files that these reads take in."""
    paths = {name.removeprefix(FILE) for name in names if name.startswith(FILE)}
    found = set[str]()
    for kind, _, subject in (read.partition(":") for read in reads) if paths else ():
        if kind in ("file", "exists", "times", "database", "edited"):
            found |= paths & {os.path.abspath(subject)}
        elif kind == "listing":
            found.update(path for path in paths if os.path.dirname(path) == os.path.abspath(subject))
        elif kind in ("pattern", "pattern times", "contents"):
            pattern = os.path.abspath(subject).replace("**" + os.sep, "*")
            found.update(path for path in paths if fnmatch(path, pattern))
    return {FILE + path for path in found}


def read_by_tasks(names: Collection[str], reached: Reached) -> set[str]:
    """Those of the settings that one class's tasks have read, or may be about to."""
    found = files_among(names, reached.reads)
    found.update(VARIABLE + each[9:] for each in reached.reads if each.startswith("variable:"))
    found.update(state_in(module) for module in reached.modules)
    found.update(name for name, label in _FOR_TASKS.items() if label in reached.settings)
    if _ASKS_FOR_FOLDER & reached.mentions or any(each.startswith("file:") for each in reached.reads):
        found.add(FOLDER)
    words = {word for text in reached.texts for word in (text, *re.split(r"""[\s'"/\\]+""", text))}
    patterns = [word for word in words if "*" in word and word.strip("*")]
    for name in names if reached.will_run else ():
        if name.startswith(FILE):
            parts = os.path.relpath(name.removeprefix(FILE)).split(os.sep)
            is_named = not words.isdisjoint({*parts, os.path.splitext(parts[-1])[0]})
            found.update([name] * bool(is_named or any(fnmatch(parts[-1], each) for each in patterns)))
        elif name.startswith(VARIABLE):
            is_named = name.removeprefix(VARIABLE) in words
            found.update([name] * bool(is_named or reached.mentions & {"environ", "getenv", "expandvars"}))
    return found.intersection(names)


def is_kept_in(name: str, modules: set[str]) -> bool:
    """Whether a setting can be read from one of these with no call, as in `conf.N` or `os.environ["A"]`."""
    if name.startswith(VARIABLE):
        return "os" in modules
    return name.startswith(MODULE) and name.removeprefix(MODULE) in modules


def present(name: str) -> Any:
    """None for a variable that is not set, a folder that is gone, and most modules."""
    if name in _READABLE:
        return _READABLE[name].read()
    if name == FOLDER:
        with suppress(OSError):
            return os.getcwd()
    return os.environ.get(name.removeprefix(VARIABLE)) if name.startswith(VARIABLE) else None


def put(name: str, state: Any) -> None:
    """`name` may also be a module with a shared generator."""
    variable = name.removeprefix(VARIABLE)
    if not is_setting(name):
        streams.put_shared({name: state})
    elif name in _READABLE:
        _READABLE[name].write(state)
    elif state != present(name) and name == FOLDER:
        with suppress(OSError, TypeError):  # it is gone
            os.chdir(state)
    elif state != present(name):
        os.environ.pop(variable) if state is None else os.environ.update({variable: state})
        if variable == "TZ" and hasattr(time, "tzset"):
            time.tzset()


class Before:
    """How things stood as a cell began. `looks` are at the values that it reaches."""

    def __init__(self, reading: Reading, namespace: dict[str, Any], looks: list[Look]) -> None:
        self.looks, self.folder = looks, present(FOLDER)
        codes = [usage_of(each.__code__) for look in looks for each in look.functions]
        self.mentions = reading.mentions.union(*(each.mentions for each in codes))
        self.strings = {*reading.strings, *(text for each in codes for text in each.strings)}
        self.options = {
            name: present(name)
            for name in _FOR_TASKS
            if self.mentions & (_SETS_OPTIONS if name in _OPTIONS else _SETS_STYLE)
        }
        self.modules = Snapshot(reading, looks, self.mentions, namespace)
        self.memos = Memos(self.modules.names, self.mentions)


class Use:
    """The settings that a cell has just read and set. `known` are those that any cell has set."""

    def __init__(
        self,
        cell: Cell,
        reading: Reading,
        namespace: dict[str, Any],
        start: Before,
        watched: Watched,
        known: Collection[str],
        changed: set[str],
    ) -> None:
        self._files, looks, folder = watched.files, start.looks, start.folder
        reads = (read.partition(":") for read in watched.reads if read.startswith((*WRITES, "touched:")))
        self._wrote = {os.path.abspath(path) for _, _, path in reads}
        touched = [read.removeprefix("touched:") for read in watched.reads if read.startswith("touched:")]
        self.appended = {FILE + os.path.abspath(path) for path in touched if not os.path.isdir(path)}
        edited = [read.removeprefix("edited:") for read in watched.reads if read.startswith("edited:")]
        self.appended.update(
            FILE + os.path.abspath(path)
            for path in edited
            if watched.changes_rows or os.path.abspath(path) not in watched.databases
        )
        folders = {FILE + str(folder) for path in self._wrote for folder in PurePath(path).parents}
        self.filled = {name for name in folders if name in known and name[len(FILE) :] not in self._wrote}
        self.before = {VARIABLE + name: old for name, old in watched.variables.items()}
        if folder != present(FOLDER) and not watched.ran_tasks:  # for which other cells may have run
            self.before[FOLDER] = folder
        self._statements: dict[str, list[ast.AST]] = {}
        for module, node in _modules_set_up(reading, namespace):
            first = node.args[0] if isinstance(node, ast.Call) and node.args else None
            # `nx.set_node_attributes(G, ...)` changes what it is given, and not its library.
            if getattr(first, "id", "") not in changed - reading.binds:
                self._statements.setdefault(MODULE + module, []).append(node)
        for text, call in _registrations(reading, namespace):
            self._statements.setdefault(_REGISTERED.format(text), []).append(call)
        self.changes: list[journal.Change] = []
        if watched.statements or journal.DUCKDB in self._statements:
            self._statements.setdefault(journal.DUCKDB, [])
            self.changes.append(journal.change_of_tables(cell, watched.statements))
        self._note_own_modules(cell, reading, start, watched.ran_tasks)
        options = {name for name, old in start.options.items() if _differs(name, old) or name in cell.writes}
        self.before |= {name: start.options[name] for name in options}
        self.options = {name: _changed_options(name, start.options[name]) for name in options}
        modules = {module for look in looks for module in look.modules}
        modules.update(str(each.__module__) for look in looks for each in look.functions)
        modules.update(reading.imports if reading.imports and not cell.only_imports else ())
        modules.update(start.modules.names)
        self.read = {state_in(module) for module in modules} | self._statements.keys()
        self.read.update(filter(known.__contains__, map(_REGISTERED.format, start.strings)))
        self.read |= options | files_among(known, self._files) | self.appended | self.filled
        if modules & {"pandas", "numpy"} and not reading.only_glances:
            keeps_text = _MAKES_TEXT & start.mentions and any(
                type(namespace.get(name)) is str for name in reading.binds
            )
            self.read.update(_OPTIONS if keeps_text else [_NUMPY, *[_PANDAS] * ("pandas" in modules)])
        self.shown_with = _shown_with(reading, modules, start.mentions) - options
        asked = [each.removeprefix("variable:") for each in watched.reads if each.startswith("variable:")]
        asked += ["TZ"] * bool(start.mentions & settings.LOCAL_TIME)  # which the C library reads
        self.read.update(VARIABLE + name for name in asked if name)
        if watched.outside:  # another program, say, which may use any of them
            self.read.update(name for name in known if name.startswith(VARIABLE) and name not in self.before)
        if (
            self._files
            or watched.outside
            or FOLDER in self.before
            or FOLDER in cell.writes
            or _ASKS_FOR_FOLDER & reading.mentions
        ):
            self.read.add(FOLDER)

    def _note_own_modules(self, cell: Cell, reading: Reading, start: Before, ran_tasks: bool) -> None:
        """A call that finds its work done, as on a second run, still counts."""
        is_repeat, snapshot = reading.text == cell.ran_as, start.modules
        assigned = set() if ran_tasks else snapshot.assigned() - start.memos.answered
        if snapshot.acts and (is_repeat or reading.bare_calls):
            assigned |= {each for each in cell.assigned if each[0] in snapshot.names}
            used = {name.partition(".")[0] for name in snapshot.names}
            self.lasting = {name for name in cell.lasting if name.removeprefix(MODULE) in used}
        else:
            self.lasting = set()
        in_place: dict[str, list[list[Callable[[], object]]]] = {}
        for key, steps in () if ran_tasks else snapshot.changed_in_place().items():
            found = in_place.setdefault(state_in(key[0]), [])
            found += [steps] * (key not in start.memos.filled)
        self.lasting.update(in_place)
        self.changes += [
            journal.Change(name, cell, list(chain(*steps)))
            for name, steps in in_place.items()
            if steps and all(steps)
        ]
        self.assigned = {each: get(each) for each in assigned}
        own = {state_in(module) for module, _ in assigned}
        self._unspelled = set(self.lasting)
        self._values = sorted((key, snapshot.digest(value)) for key, value in self.assigned.items())
        changed = {name for name, nodes in self._statements.items() if not all(map(_adds_an_accessor, nodes))}
        self.lasting.update(name for name in changed - own if not can_put(name))
        self._statements |= {name: [] for name in (own | self._unspelled) - self._statements.keys()}

    def written(self, read: dict[str, Read], held: Mapping[str, Any], lineage: str) -> dict[str, str]:
        """The version of each. A module's stands for all the statements that have set it up so far."""
        writes = {name: digest_text(repr(present(name))) for name in self.before}
        writes |= {FILE + path: digest_text(state_of(f"edited:{path}")) for path in self._wrote}
        for name, nodes in self._statements.items():
            inner = [each for node in nodes for each in ast.walk(node) if each is not node]
            names = {each.id for each in inner if isinstance(each, ast.Name)}
            values = [held[each].version for each in sorted(names & held.keys())]
            outer = [each.version for key, each in sorted(read.items()) if is_setting(key) and each.version]
            files = any(isinstance(each, ast.Call) for each in inner) and self._files
            tables = lineage * (name in (journal.DUCKDB, *self._unspelled))  # these may read anything
            writes[name] = digest_text(
                repr([list(map(ast.unparse, nodes)), values, outer, files, tables, self._values])
            )
        return writes


def _adds_an_accessor(node: ast.AST) -> bool:
    """No cell above can have used it, so none is changed by it."""
    return any(
        re.search(r"_(accessor|namespace)\(", ast.unparse(each))
        for each in getattr(node, "decorator_list", ())
    )


def _shown_with(reading: Reading, modules: set[str], mentions: set[str]) -> set[str]:
    """The settings that may shape what a cell shows."""
    if modules & {"matplotlib", "seaborn", "pylab"} or mentions & {"plot", "hist", "boxplot"}:
        return set(_FOR_TASKS)
    ends_in_a_value = bool(reading.body) and isinstance(reading.body[-1], ast.Expr)
    shows = ends_in_a_value or mentions & {"print", "display", *_MAKES_TEXT - {"str"}}
    return set(_OPTIONS) if shows and modules & {"pandas", "numpy"} else set()


def _changed_options(name: str, old: dict[str, Any]) -> set[str]:
    now = present(name)
    return {key for key in {*old, *now} if key not in old or key not in now or old[key] != now[key]}


def _differs(name: str, old: dict[str, Any]) -> bool:
    only_warns = {"mode.chained_assignment": None}
    return bool(old | only_warns != present(name) | only_warns)


def _registrations(reading: Reading, namespace: dict[str, Any]) -> Iterator[tuple[str, ast.Call]]:
    """Each name given in a call such as `csv.register_dialect("m", ...)`. Any library may then use it."""
    for call in reading.bare_calls:
        chain = chain_of(call.func)
        if chain and chain[-1].startswith("register") and library_of(chain[0], reading, namespace):
            for given in [*call.args[:1], *(each.value for each in call.keywords if each.arg == "name")]:
                if isinstance(given, ast.Constant) and isinstance(given.value, str):
                    yield given.value, call


def _modules_set_up(reading: Reading, namespace: dict[str, Any]) -> Iterator[tuple[str, ast.AST]]:
    """Each statement that plainly changes what a module computes, with the module."""

    def home(name: str) -> str | None:
        value = namespace.get(name)
        if isinstance(value, ModuleType):
            return value.__name__.partition(".")[0]
        return library_of(name, reading, namespace)

    for name, definition in reading.registered:
        if isinstance(namespace.get(name), ModuleType):
            yield from [(module, definition)] if (module := home(name)) and module not in _ONLY_SHOW else []
    for call in reading.bare_calls:
        value = namespace.get(getattr(call.func, "id", ""))
        if basics.library_of(value) == "numba" and any(
            "seed" in usage_of(each.__code__).mentions for each in Look(value, namespace).functions
        ):
            yield "numba", call
    for module, name, node in setups_in(reading, home):
        if module in _ONLY_SHOW:
            continue
        if not isinstance(node, ast.Call) or SETTER.search(name.rpartition(".")[2]):
            yield module, node
        elif module.lstrip("_") == "duckdb" and _MAKES_TABLES.search(name):
            yield "duckdb", node
