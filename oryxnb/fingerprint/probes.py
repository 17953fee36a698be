"""`self.track(expression)` as a function of its own, which can be asked again without running the task."""

from __future__ import annotations

import ast
from types import CodeType, FunctionType
from typing import Any

from oryxnb.fingerprint.scopes import name_bound_by
from oryxnb.fingerprint.shapes import cell_value
from oryxnb.fingerprint.syntax import canonical
from oryxnb.fingerprint.values import digest_text, digest_value


class Probe:
    """One `track` call, with the earlier statements that its arguments need."""

    def __init__(self, call: ast.Call, task_name: str, steps: list[ast.stmt], obstacle: str | None) -> None:
        self.lines = range(call.lineno, (call.end_lineno or call.lineno) + 1)
        self.text = ", ".join(map(ast.unparse, call.args))
        self.obstacle = obstacle  # a local name that can't be worked out without running the task
        answer = ast.Tuple(call.args, ast.Load())
        self.key = digest_text(
            canonical(ast.Module([*steps, ast.Assign([ast.Name("__tracked", ast.Store())], answer)], []))
        )
        self._task_name, self._body = task_name, [*steps, ast.Return(answer)]

    def ask(self, home: FunctionType, task: Any) -> str:
        """`home` is the function that the call is written in."""
        closed = zip(home.__code__.co_freevars, map(cell_value, home.__closure__ or ()), strict=True)
        arguments = {**dict(closed), self._task_name: task}
        tree: Any = ast.parse(f"def track({', '.join(arguments)}): pass")
        tree.body[0].body = self._body
        module = compile(ast.fix_missing_locations(tree), home.__code__.co_filename, "exec")
        code = next(each for each in module.co_consts if isinstance(each, CodeType))
        return answer_digest(FunctionType(code, home.__globals__)(**arguments))


def answer_digest(tracked: tuple[Any, ...]) -> str:
    return digest_value([item() if callable(item) else item for item in tracked])


def find_probes(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[Probe]:
    probes = []
    for call in ast.walk(function):
        match call:
            case ast.Call(ast.Attribute(ast.Name(task_name), "track")):
                probes.append(Probe(call, task_name, *_slice(function, call, task_name)))
    return probes


def _bound(node: ast.AST) -> list[str]:
    return list(filter(None, map(name_bound_by, ast.walk(node))))


def _slice(function: ast.stmt, call: ast.Call, task_name: str) -> tuple[list[ast.stmt], str | None]:
    """The plain assignments and imports behind a call's arguments, or the name that is in the way."""
    local = _bound(function)
    simple = ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom | ast.FunctionDef
    earlier = [s for s in function.body if isinstance(s, simple) and s.lineno < call.lineno]  # type: ignore[attr-defined]
    steps: list[ast.stmt] = []
    pending: list[ast.AST] = [*call.args]
    for node in pending:
        own = _bound(node)
        for each in ast.walk(node):
            if isinstance(each, ast.Attribute) and each.attr.startswith(("input", "metaLoad")):
                return [], each.attr
            if isinstance(each, ast.Name) and each.id in local and each.id not in (task_name, *own):
                step = next((statement for statement in earlier if each.id in _bound(statement)), None)
                if step is None or local.count(each.id) > 1:
                    return [], each.id
                if step not in steps:
                    steps.append(step)
                    pending.append(step)
    return sorted(steps, key=lambda step: (step.lineno, step.col_offset)), None
