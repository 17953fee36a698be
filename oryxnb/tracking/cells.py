"""How far the notebook or script has come, and which of its statements have used a name."""

from __future__ import annotations

import ast
import linecache
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from oryxnb.basics import no_warnings
from oryxnb.fingerprint.origins import is_user_function, is_user_module
from oryxnb.fingerprint.scopes import name_bound_by, own_nodes
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.usage import changed_by, mentions_of, root_name
from oryxnb.tracking.stacks import stack_of

ENDED = sys.maxsize


class Position(NamedTuple):
    """A line of the notebook's nth cell. A script is one cell."""

    cell: int
    line: int


class Statement(NamedTuple):
    first: int
    last: int
    binds: frozenset[str]
    changes: frozenset[str]  # plainly, in place
    names: frozenset[str]  # all that it evaluates


def _main() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def sources() -> list[str]:
    return _main().get("_ih") or ["".join(linecache.getlines(_main().get("__file__") or ""))]


def position() -> Position:
    """The line that is running, or the end of the last cell."""
    line, main = ENDED, _main()
    for frame in stack_of(threading.main_thread().ident):
        if frame.f_code.co_name == "<module>" and frame.f_globals is main:
            line = frame.f_lineno or line
    return Position(len(main.get("_ih") or [""]) - 1, line)


def cell_id() -> str | None:
    """Of the running cell, if the front end has sent one."""
    shell = _main().get("get_ipython", lambda: None)()
    is_running = hasattr(shell, "kernel") and threading.current_thread() is threading.main_thread()
    return shell.kernel.get_parent().get("metadata", {}).get("cellId") if is_running else None


@lru_cache(4096)
def statements_of(source: str) -> list[Statement]:
    with suppress(SyntaxError, ValueError), no_warnings():
        return [_statement(each) for each in ast.parse(source).body]
    return []


def _statement(statement: ast.stmt) -> Statement:
    nodes, scopes = own_nodes([statement])
    binds = set(filter(None, map(name_bound_by, nodes)))
    # A comprehension or a lambda runs with its statement. The body of a function does not.
    nodes += [node for scope in scopes if isinstance(scope, ast.expr) for node in ast.walk(scope)]
    changes = {root_name(value) for node in nodes for value in changed_by(node)}
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for node in nodes:
        match node:
            case ast.Call(
                ast.Attribute(attr="run_cell_magic" | "run_line_magic"), [ast.Constant(magic), *texts]
            ):
                for text in texts if magic != "oryx" else ():
                    for inner in statements_of(str(getattr(text, "value", ""))):
                        binds, changes, names = (
                            binds | inner.binds,
                            changes | inner.changes,
                            names | inner.names,
                        )
    last = statement.end_lineno or statement.lineno
    return Statement(statement.lineno, last, frozenset(binds), frozenset(changes), frozenset(names | changes))


def begun(since: Position | None = None) -> Iterator[tuple[Position, Statement]]:
    """The statements that have begun, the latest first, back to the one that was running at `since`."""
    now, cells = position(), sources()
    for number in range(min(now.cell, len(cells) - 1), (since.cell if since else 0) - 1, -1):
        for statement in reversed(statements_of(cells[number])):
            if (number, statement.first) <= now and (not since or (number, statement.last) >= since):
                yield Position(number, statement.first), statement


def names_reached(statement: Statement) -> set[str]:
    """What a statement names, itself or through the user's functions."""
    main, names = _main(), list(statement.names)
    for name in names:
        if type(value := main.get(name)) is FunctionType and is_user_function(value):
            names += mentions_of(value.__code__).difference(names)
    return set(names)


def may_change_in_place(source: str) -> bool:
    """Whether a cell that is about to run names anything that could lead to a frame or an array."""
    names = {name for each in statements_of(source) for name in names_reached(each)}
    values = [_main().get(name) for name in names]
    is_plain = all(
        type(value) in ATOMS or (type(value) is ModuleType and not is_user_module(value.__name__))
        for value in values
    )
    # A function that the cell itself defines or imports could do anything.
    defined = re.findall(r"\b(?:def|class) (\w+)|\bfrom [\w.]+ import ([^\n;]+)", source)
    bound = re.findall(r"\w+", str(defined))
    return not is_plain or not names.isdisjoint({"eval", "exec", "globals", "locals", "vars", *bound})


def last_use(name: str) -> tuple[Position | None, bool]:
    """The last statement that bound a name or may have changed its value, and whether it is still running."""
    now = position()
    for start, statement in begun():
        if name in statement.binds or name in names_reached(statement):
            return start, start.cell == now.cell and now.line <= statement.last
    return None, False


def last_binding(name: str) -> Position | None:
    return next((start for start, statement in begun() if name in statement.binds), None)


def describe_binding(name: str) -> str:
    start = last_binding(name)
    return f"the cell that makes {name}" + (f" (In[{start.cell}])" if start and "_ih" in _main() else "")


def lines_run() -> list[str]:
    """The lines of every statement that has begun."""
    cells = sources()
    return [
        line for start, each in begun() for line in cells[start.cell].split("\n")[each.first - 1 : each.last]
    ]
