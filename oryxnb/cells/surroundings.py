"""What one cell sets for those after it, outside the notebook's names.

An environment variable, the working folder and the state of a module are each followed as a variable is,
under a name that none can have. Those that can be read are put back for a cell that runs again.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from oryxnb.cells.ambient import library_of
from oryxnb.cells.cell import Cell, Read
from oryxnb.cells.looks import Look
from oryxnb.cells.reading import Reading
from oryxnb.cells.setup import SETTER, setups_in
from oryxnb.cells.watching import Watched
from oryxnb.fingerprint import settings
from oryxnb.fingerprint.values import digest_text
from oryxnb.tracking import streams

FOLDER, VARIABLE, MODULE = "the working folder", "the environment variable ", "the state of "
_READABLE = {
    MODULE + each.module: each
    for each in map(settings.SETTINGS.__getitem__, (settings.SKLEARN, settings.DECIMAL, settings.TORCH))
}
_ASKS_FOR_FOLDER = {"getcwd", "cwd", "abspath", "realpath", "resolve", "absolute", "chdir"}
_ONLY_SHOW = {"IPython", "logging", "warnings", "_warnings", "matplotlib", "seaborn", "pylab", "oryxnb"}
_SELECTS = re.compile(r"(?i)\s*\(?(select|from|with|describe|show|summarize|explain|pivot)\b")


def is_setting(name: str) -> bool:
    return name.startswith((FOLDER, VARIABLE, MODULE))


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


class Use:
    """The settings that a cell has just read and set. `looks` are at the values that it reached."""

    def __init__(
        self,
        cell: Cell,
        reading: Reading,
        namespace: dict[str, Any],
        looks: list[Look],
        watched: Watched,
        folder: str | None,
    ) -> None:
        self._files = watched.files
        self.before = {VARIABLE + name: old for name, old in watched.variables.items()}
        if folder != present(FOLDER) and not watched.ran_tasks:  # for which other cells may have run
            self.before[FOLDER] = folder
        self._statements: dict[str, list[ast.AST]] = {}
        for module, node in _modules_set_up(reading, namespace):
            self._statements.setdefault(MODULE + module, []).append(node)
        modules = {module for look in looks for module in look.modules}
        modules.update(str(each.__module__) for look in looks for each in look.functions)
        modules.update(reading.imports if reading.imports and not cell.only_imports else ())
        self.read = {MODULE + module.partition(".")[0] for module in modules} | self._statements.keys()
        asked = [each.removeprefix("variable:") for each in watched.reads if each.startswith("variable:")]
        self.read.update(VARIABLE + name for name in asked if name)
        if (
            self._files
            or FOLDER in self.before
            or FOLDER in cell.writes
            or _ASKS_FOR_FOLDER & reading.mentions
        ):
            self.read.add(FOLDER)

    def written(self, read: dict[str, Read], held: Mapping[str, Any], lineage: str) -> dict[str, str]:
        """The version of each. A module's stands for all the statements that have set it up so far."""
        writes = {name: digest_text(repr(present(name))) for name in self.before}
        for name, nodes in self._statements.items():
            inner = [each for node in nodes for each in ast.walk(node) if each is not node]
            names = {each.id for each in inner if isinstance(each, ast.Name)}
            values = [held[each].version for each in sorted(names & held.keys())]
            outer = [each.version for key, each in sorted(read.items()) if is_setting(key) and each.version]
            files = any(isinstance(each, ast.Call) for each in inner) and self._files
            tables = lineage * (name == MODULE + "duckdb")  # a query may read anything
            writes[name] = digest_text(repr([list(map(ast.unparse, nodes)), values, outer, files, tables]))
        return writes


def _modules_set_up(reading: Reading, namespace: dict[str, Any]) -> Iterator[tuple[str, ast.AST]]:
    """Each statement that plainly changes what a module computes, with the module."""

    def home(name: str) -> str | None:
        value = namespace.get(name)
        if isinstance(value, ModuleType):
            return value.__name__.partition(".")[0]
        return library_of(name, reading, namespace)

    for module, name, node in setups_in(reading, home):
        if module in _ONLY_SHOW:
            continue
        if not isinstance(node, ast.Call) or SETTER.search(name.rpartition(".")[2]):
            yield module, node
        elif module.lstrip("_") == "duckdb" and not _only_selects(node, namespace):
            yield "duckdb", node


def _only_selects(call: ast.Call, namespace: dict[str, Any]) -> bool:
    while isinstance(inner := getattr(call.func, "value", None), ast.Call):  # as in sql(...).df()
        if getattr(call.func, "attr", "").startswith(("create", "insert", "to_table", "to_view")):
            return False
        call = inner
    query = call.args[0] if call.args else None
    query = query.values[0] if isinstance(query, ast.JoinedStr) and query.values else query
    text = namespace.get(query.id) if isinstance(query, ast.Name) else getattr(query, "value", None)
    return isinstance(text, str) and bool(_SELECTS.match(text))
