"""Tasks written as a cell."""

from __future__ import annotations

import ast
import keyword
import linecache
from typing import Any

from oryxnb.errors import GraphError
from oryxnb.fingerprint.scopes import global_names
from oryxnb.fingerprint.values import digest_text
from oryxnb.tasks.functions import TaskFunction, Wiring, function_task
from oryxnb.tasks.registry import note_definition, task_named
from oryxnb.tasks.spec import Link


def cell_task(name: str, source: str, namespace: dict[str, Any]) -> type[TaskFunction]:
    """Make a cell the task `name`: tasks that it names are its inputs, its last expression its output."""
    if not name.isidentifier() or keyword.iskeyword(name):
        raise GraphError(f"{name!r} can't name a task. Use a Python name, as in: %%oryx task clean_sales")
    body = ast.parse(source).body
    if not body or not isinstance(last := body[-1], ast.Expr):
        raise GraphError(f"The last line of the cell must be an expression: it is the output of {name}.")
    wiring = _CellWiring(name, [*body[:-1], ast.Return(last.value)], namespace)
    wiring.cls = function_task(wiring.function, wiring, {})
    note_definition(wiring.cls, namespace)
    namespace[name] = wiring.cls
    return wiring.cls


class _CellWiring(Wiring):
    """The function is written again when a name in the cell becomes a task's, or stops being one."""

    cls: type[TaskFunction]

    def __init__(self, name: str, body: list[ast.stmt], namespace: dict[str, Any]) -> None:
        self.name, self._body, self.namespace = name, body, namespace
        # In `sales = sales.dropna()` the first `sales` is the notebook's, and the second is the task's own.
        self._borrowed = _read_first(body)
        self._outer = global_names(self._tree([], []), ()) | self._borrowed
        self._write()

    def _tree(self, inputs: list[str], borrowed: list[str]) -> ast.stmt:
        tree: Any = ast.parse(f"def {self.name}({', '.join(inputs)}): pass").body[0]
        tree.body = [*ast.parse("\n".join(f"{n} = globals()[{n!r}]" for n in borrowed)).body, *self._body]
        return tree  # type: ignore[no-any-return]

    def _names(self) -> tuple[list[str], list[str]]:
        inputs = {each for each in self._outer - {self.name} if task_named(each, self.namespace) is not None}
        return sorted(inputs), sorted(self._borrowed & self.namespace.keys() - inputs)

    def _write(self) -> None:
        self._written_for = self._names()
        text = ast.unparse(self._tree(*self._written_for)) + "\n"
        filename = f"<task {self.name} {digest_text(text)[:8]}>"
        linecache.cache[filename] = (len(text), None, text.splitlines(True), filename)
        made: dict[str, Any] = {}
        exec(compile(text, filename, "exec", dont_inherit=True), self.namespace, made)
        self.function = made[self.name]
        self.function.__oryx_task_body__ = True
        super().__init__(self.function, self.namespace, {})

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
