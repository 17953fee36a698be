"""Finding a function's syntax tree, and spelling it without comments, layout or line numbers."""

from __future__ import annotations
import __future__

import ast
import bisect
import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

from oryxnb.basics import no_warnings
from oryxnb.kernel import kernel

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class LoadedSources(dict[str, str]):
    """By path, the text that each local module had when it was imported."""


class ReloadedCode(dict[str, set[CodeType]]):
    """By path, all the code of each local module that oryxnb has reloaded."""


def nested_code(code: CodeType) -> Iterator[CodeType]:
    found = [code]
    for each in found:
        yield each
        found += [constant for constant in each.co_consts if isinstance(constant, CodeType)]


class _Source:
    """One cell or file."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        with no_warnings():
            self.tree = ast.parse(text)
        self._compiled: dict[tuple[int, int], set[CodeType]] = {}

    def definitions_at(self, line: int) -> list[Definition]:
        """The functions and lambdas that start on a line, outermost first."""
        pending: list[ast.AST] = [self.tree]
        for node in pending:
            pending += [child for child in ast.iter_child_nodes(node) if _covers(child, line)]
        return [node for node in pending if isinstance(node, Definition) and first_line(node) == line]

    def compiles_to(self, code: CodeType) -> bool:
        """Whether this is the code's own source: a file may have been edited since it was loaded."""
        flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        # IPython compiles a statement at a time and Python a file whole, and the bytecode can differ.
        ways = [([each], id(each)) for each in self.tree.body if _covers(each, code.co_firstlineno)]
        ways.insert(0 if os.path.isfile(code.co_filename) else len(ways), (self.tree.body, 0))
        return any(code in self._code(statements, key, flags) for statements, key in ways)

    def _code(self, statements: list[ast.stmt], key: int, flags: int) -> set[CodeType]:
        if (key, flags) not in self._compiled:
            self._compiled[key, flags] = set()
            with suppress(SyntaxError), no_warnings():
                module = compile(ast.Module(statements, []), "", "exec", flags, dont_inherit=True)
                self._compiled[key, flags] = set(nested_code(module))
        return self._compiled[key, flags]


_parse = lru_cache(32)(_Source)  # a tree takes a hundred times the memory of its text


def first_line(node: ast.stmt | ast.expr) -> int:
    return int((getattr(node, "decorator_list", None) or [node])[0].lineno)


def _covers(node: Any, line: int) -> bool:
    last = getattr(node, "end_lineno", None)
    return last is None or (line <= last and first_line(node) <= line)


def find_definition(code: CodeType) -> tuple[Definition, str] | None:
    """The tree and the text that this very code was compiled from, if they can be had."""
    for text in (part for whole in _texts(code.co_filename) for part in (_excerpt(whole, code), whole)):
        with suppress(SyntaxError, ValueError):
            source = _parse(text)
            on_line = source.definitions_at(code.co_firstlineno)
            nodes = [node for node in on_line if getattr(node, "name", "<lambda>") == code.co_name]
            if len(nodes) > 1:
                nodes = [node for node in nodes if _spans(node, code)]
            if nodes and source.compiles_to(code):
                node = nodes[-1]  # of nested lambdas, the innermost
                if isinstance(node, ast.Lambda):
                    return node, ast.unparse(node)
                lines = source.lines[first_line(node) - 1 : node.end_lineno]
                margin = lines[0][: node.col_offset]
                return node, "\n".join([line.removeprefix(margin) for line in lines])
    return None


def _excerpt(text: str, code: CodeType) -> str:
    """What is probably the top-level statement around the code, which is quicker to parse than a file."""
    lines, starts, imports = _outline(text)
    at = bisect.bisect_left(starts, code.co_firstlineno)
    start, end = starts[at - 1], starts[min(at, len(starts) - 1)]
    return "\n" * start + "\n".join(lines[start:end] + imports)


@lru_cache(256)
def _outline(text: str) -> tuple[list[str], list[int], list[str]]:
    """The lines, those at which statements seem to start, and the imports, which change how calls compile."""
    lines = text.split("\n")
    unindented = [at for at, line in enumerate(lines) if line[:1].isidentifier() or line[:1] == "@"]
    starts = [at for at in unindented if at and lines[at - 1][:1] != "@"]
    imports = [
        line
        for line in map(lines.__getitem__, unindented)
        if line.startswith(("import ", "from ")) and line[-1] not in "(\\" and "__future__" not in line
    ]
    return lines, [0, *starts, len(lines)], imports


def _texts(filename: str) -> Iterator[str]:
    if text := kernel[LoadedSources].get(filename):
        yield text
    if filename.startswith("<timed"):  # %%time keeps no source, but the notebook's history has it
        for cell in reversed(vars(sys.modules["__main__"]).get("_ih", ())):
            if cell.startswith("get_ipython().run_cell_magic('time'"):
                call: Any = ast.parse(cell.strip(), mode="eval").body
                yield call.args[2].value.lstrip("\n")
    yield "".join(linecache.getlines(filename))
    linecache.checkcache(filename)
    yield "".join(linecache.getlines(filename))


def _spans(node: Any, code: CodeType) -> bool:
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    places = [place for place in code.co_positions() if place[2] or place[3]]
    return bool(places) and all(start <= (a, c) and (b, d) <= end for a, b, c, d in places)


def canonical(definition: ast.AST) -> str:
    """The same text for the same program in every Python version, which `ast.dump` is not."""
    words: list[str] = []
    pending: list[Any] = [definition]
    # Defaults count by value, and the task decorator only carries settings.
    skipped = {id(item) for item in getattr(definition, "decorator_list", ()) if _is_task_decorator(item)}
    if isinstance(definition, Definition):
        skipped.update(map(id, [*definition.args.defaults, *filter(None, definition.args.kw_defaults)]))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Constant):
            words.append(ascii(node.value))
        elif isinstance(node, ast.AST):
            fields = []
            for name, value in ast.iter_fields(node):
                if isinstance(value, list):
                    value = [item for item in value if id(item) not in skipped and not _is_idle(item, node)]
                if (
                    value is not None and value != [] and name not in ("ctx", "type_comment", "kw_defaults")
                ) or (name == "kw_defaults" and any(value)):
                    fields.append(name)
                    pending.append(value)
            words.append(f"{type(node).__name__}{fields}")
        elif isinstance(node, list):
            words.append(f"[{len(node)}")
            pending += node
        else:
            words.append(ascii(node))
    return " ".join(words)


def _is_idle(item: Any, parent: ast.AST) -> bool:
    if isinstance(parent, ast.JoinedStr):  # some versions leave empty pieces in f-strings
        return isinstance(item, ast.Constant) and item.value == ""
    return isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)


def _is_task_decorator(decorator: ast.expr) -> bool:
    name = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)
    return name.rpartition(".")[2] == "task"
