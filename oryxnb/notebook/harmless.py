"""Whether a cell can have changed a large value in place. If not, a redraw need not digest it again.

Only pictures rely on this. A run always digests every value.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

_READING_FUNCTIONS = frozenset(
    {"abs", "bool", "dict", "dir", "display", "float", "format", "int", "isinstance", "len", "print"}
    | {"range", "repr", "round", "str", "type"}
)
_READING_METHODS = frozenset(
    {"copy", "corr", "count", "describe", "groupby", "head", "hist", "info", "isna", "max", "mean", "median"}
    | {"min", "notna", "nunique", "plot", "sample", "sort_values", "std", "sum", "tail", "value_counts"}
)
# These reach the notebook's values without naming them.
_BACK_DOORS = frozenset({"__import__", "eval", "exec", "get_ipython", "globals", "locals", "vars"})
_LIBRARIES = frozenset(
    {"datetime", "json", "math", "matplotlib", "numpy", "pandas", "pathlib", "random", "time"}
)
_SCALARS = (str, bytes, int, float, complex, type(None))
_ASSIGNS_IN_PLACE = (
    ast.AugAssign,
    ast.For,
    ast.AsyncFor,
    ast.With,
    ast.AsyncWith,
    ast.Await,
    ast.comprehension,
)


def is_harmless(python: str, namespace: Mapping[str, Any]) -> bool:
    """`namespace` is the notebook's, before the cell runs."""
    try:
        cell = ast.parse(python)
    except (SyntaxError, ValueError):
        return False
    return _only_reads(cell, namespace) or all(_reaches_nothing(node, namespace) for node in ast.walk(cell))


def _only_reads(cell: ast.Module, namespace: Mapping[str, Any]) -> bool:
    defined = {node.name for node in ast.walk(cell) if isinstance(node, ast.FunctionDef | ast.ClassDef)}

    def reads(function: ast.expr) -> bool:
        match function:
            case ast.Name(name):
                return name in _READING_FUNCTIONS and name not in namespace and name not in defined
            case ast.Attribute(ast.Name(owner), name) if namespace.get(owner) is sys.modules["oryxnb"]:
                return (
                    name == "task" or name.endswith("Parameter") or name.startswith(("requires", "inherits"))
                )
            case ast.Attribute(_, name):
                return name in _READING_METHODS and name not in defined
        return False

    for node in _executed(cell):
        match node:
            case ast.Call(function, _, keywords):
                if not reads(function) or any(word.arg in ("inplace", "out", None) for word in keywords):
                    return False
            case ast.FunctionDef(decorator_list=decorators) | ast.ClassDef(decorator_list=decorators):
                if not all(isinstance(each, ast.Call) or reads(each) for each in decorators):
                    return False
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                return False
            case _ if isinstance(node, _ASSIGNS_IN_PLACE):
                return False
    return True


def _executed(cell: ast.Module) -> Iterator[ast.AST]:
    """The nodes outside functions' bodies, which defining a function does not run."""
    stack: list[ast.AST] = [cell]
    while stack:
        yield (node := stack.pop())
        if isinstance(node, ast.FunctionDef):
            stack += [node.args, *node.decorator_list]
        else:
            stack += ast.iter_child_nodes(node)


def _reaches_nothing(node: ast.AST, namespace: Mapping[str, Any]) -> bool:
    match node:
        case ast.Import(names):
            return all(alias.name.partition(".")[0] in _LIBRARIES for alias in names)
        case ast.ImportFrom(module):
            return (module or "").partition(".")[0] in _LIBRARIES
        case ast.Attribute(attr=name):
            return name not in _BACK_DOORS
        case ast.AugAssign(target=ast.Name(name)) | ast.Name(name, ast.Load()):
            value = namespace.get(name)
            if isinstance(value, ModuleType):
                return value.__name__.partition(".")[0] in _LIBRARIES
            return name not in _BACK_DOORS and type(value) in _SCALARS
    return True
