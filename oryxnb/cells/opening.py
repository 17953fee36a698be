"""The statements that open a cell and always run: imports, definitions, settings and constants.

They are quick, and what they make is then an input to the rest like any other.
"""

from __future__ import annotations

import ast

from oryxnb.cells.reading import Reading, kept_with_reading, magic_in
from oryxnb.cells.setup import SETTER, chain_of

_ALWAYS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LITERAL = (ast.Constant, ast.Tuple, ast.List, ast.Dict, ast.UnaryOp, ast.unaryop, ast.expr_context)
_SETTING_MAGICS = {"matplotlib", "load_ext", "config", "autoreload", "precision", "env"}


def _opens(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(function) as call):
            if magic := magic_in(call):
                return magic[0] in _SETTING_MAGICS or (magic[0], magic[1][:1]) == ("oryx", ["on"])
            is_setter = bool(SETTER.search("".join(chain_of(function)[-1:])))
            return is_setter and sum(isinstance(node, ast.Call) for node in ast.walk(call)) == 1
        case ast.Expr(value) | ast.Assign(value=value):
            return all(isinstance(node, _LITERAL) for node in ast.walk(value))
    return isinstance(statement, _ALWAYS)


@kept_with_reading
def split(reading: Reading) -> tuple[Reading, Reading]:
    """The opening, and the rest. A last expression is always in the rest, since it is shown."""
    statements = reading.written
    count = next((at for at, each in enumerate(statements) if not _opens(each)), len(statements))
    if statements and count == len(statements) and isinstance(statements[-1], ast.Expr):
        count -= 1
    return Reading(statements[:count]), Reading(statements[count:]) if count else reading
