"""Tasks written as a cell."""

from __future__ import annotations

import ast
import keyword
import linecache
from collections.abc import Iterable
from typing import Any

from oryxnb.errors import GraphError
from oryxnb.fingerprint.scopes import global_names
from oryxnb.fingerprint.values import digest_text
from oryxnb.tasks.functions import TaskFunction, Wiring, function_task
from oryxnb.tasks.registry import note_definition, task_named
from oryxnb.tasks.spec import Link


def cell_task(
    name: str, source: str, namespace: dict[str, Any], options: dict[str, Any] | None = None
) -> type[TaskFunction]:
    """Make a cell the task `name`: tasks that it names are its inputs, its last expression its output."""
    if not name.isidentifier() or keyword.iskeyword(name):
        raise GraphError(f"{name!r} can't name a task. Use a Python name, as in: %%oryx task clean_sales")
    body = ast.parse(source).body
    if not body:
        raise GraphError(f"The cell is empty. Write the code of {name} under its first line.")
    wiring = _CellWiring(name, _as_a_body(source, body), namespace)
    wiring.cls = function_task(wiring.function, wiring, options or {})
    wiring.cls.__oryx_is_a_cell__ = True  # type: ignore[attr-defined]
    note_definition(wiring.cls, namespace)
    namespace[name] = wiring.cls
    return wiring.cls


def _as_a_body(source: str, statements: list[ast.stmt]) -> str:
    """The cell as it was typed, line for line, but indented, and returning what it ends with."""
    lines, last = source.encode().split(b"\n"), statements[-1]
    line = lines[last.lineno - 1]
    match last:
        case ast.Expr():
            lines[last.lineno - 1] = line[: last.col_offset] + b"return " + line[last.col_offset :]
        case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)) | ast.AnnAssign(ast.Name(name)):
            lines.append(f"return {name}".encode())
    in_strings = {
        at
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant | ast.JoinedStr)
        for at in range(node.lineno, node.end_lineno or 0)
    }
    return "\n".join(
        "    " * (at not in in_strings) + line.decode() for at, line in enumerate(lines)
    ).rstrip()


class _CellWiring(Wiring):
    """The function is written again when a name in the cell becomes a task's, or stops being one."""

    cls: type[TaskFunction]

    def __init__(self, name: str, body: str, namespace: dict[str, Any]) -> None:
        self.name, self._body, self.namespace = name, body, namespace
        # In `sales = sales.dropna()` the first `sales` is the notebook's, and the second is the task's own.
        tree: Any = ast.parse(self._text([], [])).body[0]
        self._borrowed = _read_first(tree.body)
        self._outer = global_names(tree, ()) | self._borrowed
        self._write()

    def _text(self, inputs: list[str], borrowed: list[str]) -> str:
        """Two lines always come before the body, which is how a traceback finds the cell's line."""
        head = f"def {self.name}({', '.join(inputs)}):"
        taken = "; ".join(f"{name} = globals()[{name!r}]" for name in borrowed)
        return f"{head}\n    {taken}\n{self._body}\n" if taken else f"\n{head}\n{self._body}\n"

    def _names(self) -> tuple[list[str], list[str]]:
        inputs = {each for each in self._outer - {self.name} if task_named(each, self.namespace) is not None}
        return sorted(inputs), sorted(self._borrowed & self.namespace.keys() - inputs)

    def _write(self) -> None:
        self._written_for = self._names()
        text = self._text(*self._written_for)
        filename = f"<task {self.name} {digest_text(text)[:8]}>"
        linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
        made: dict[str, Any] = {}
        exec(compile(text, filename, "exec", dont_inherit=True), self.namespace, made)
        self.function = made[self.name]
        self.function.__oryx_task_body__ = True
        super().__init__(self.function, self.namespace, {})

    def _names_to_send(self) -> Iterable[str]:
        return [*self._written_for[0], *self._written_for[1]]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.function.__globals__.update({name: self.namespace[name] for name in self._written_for[1]})

    def links(self) -> list[Link]:
        if self._names() != self._written_for:
            self._write()
            self.cls.function, self.cls._argument_names = staticmethod(self.function), tuple(self.arguments)
        return super().links()


def _read_first(body: list[ast.stmt]) -> set[str]:
    """The names that a cell reads before it assigns them."""
    read, assigned = set(), set()
    pending: list[ast.AST] = list(reversed(body))
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)) if name not in assigned:
                read.add(name)
            case ast.Name(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                assigned.add(name)
            case ast.alias(name, asname):
                assigned.add(asname or name.partition(".")[0])
        if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda):
            children = list(ast.iter_child_nodes(node))
            value_first = isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr)
            pending += children if value_first else reversed(children)
    return read & assigned
