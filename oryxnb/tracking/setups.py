"""The statements with which cells have set a library up, as in `yaml.add_constructor("!x", read)`.

What they did is inside the library, where nothing can read it. So their text and their values stand for it.
"""

from __future__ import annotations

import ast
import re
import sys
from contextlib import suppress
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from oryxnb.fingerprint.code import Setup
from oryxnb.fingerprint.origins import is_user_module
from oryxnb.fingerprint.secrets import is_secret_name
from oryxnb.fingerprint.settings import SETTINGS
from oryxnb.fingerprint.syntax import canonical
from oryxnb.fingerprint.usage import root_name
from oryxnb.tracking import cells

_MAY_HAVE_ONE = re.compile(r"(?m)(^|; *)([\w.]*(register|add_|set|addfont)\w*\(|\w+\.[\w.]+(\[.*\])? *=)")
_SETS, _REGISTERS = r"register\w*|add_\w+|set\w*", r"register\w*|addfont"
_SHAPES_NO_RESULT = r"(?i)verbos|thread|logg|seed|renderer|recursion"
# Their settings are read, or followed in another way.
_KNOWN = {each.module for each in SETTINGS.values()} | {"os", "sys", "random", "warnings", "seaborn", "pylab"}
_UNRELATED = {"oryxnb", "IPython", "builtins", "logging", "atexit", "duckdb", "_duckdb"}


@lru_cache(512)
def _candidates(source: str) -> list[tuple[int, str, str, Setup]]:
    """Each with its line, the name that it starts from, and what a later statement must set to replace it."""
    found = []
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(source).body if _MAY_HAVE_ONE.search(source) else ():
            match statement:
                case ast.Expr(ast.Call(target, given, keywords)):
                    named = [each.value for each in keywords if each.arg == "name"] or given[: len(given) > 1]
                    subject = [*map(ast.unparse, named or given[:1] * bool(keywords))]
                    subject += [] if subject else [str(each.arg) for each in keywords]
                    method = getattr(target, "attr", None) or getattr(target, "id", "")
                    subject += map(ast.unparse, given * (not subject and not method.startswith("set")))
                case ast.Assign([ast.Attribute() | ast.Subscript() as target]):
                    subject, method = [], "set"
                case _:
                    continue
            nodes, what = list(ast.walk(statement)), ast.unparse(target)
            if not re.search(_SHAPES_NO_RESULT, what) and not is_secret_name(what):
                names = sorted({each.id for each in nodes if isinstance(each, ast.Name)})
                texts = {n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is str}
                setup = Setup("", method, canonical(statement), names, texts)
                found.append((statement.lineno, root_name(target), f"{what}{subject}", setup))
    return found


def _library_of(value: Any) -> str:
    is_named = isinstance(value, type | FunctionType | BuiltinFunctionType)
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ if is_named else None
    return module.partition(".")[0].lstrip("_") if module and not is_user_module(module) else ""


def in_force() -> list[Setup]:
    """The latest for each thing that has been set."""
    now, main, found = cells.position(), vars(sys.modules["__main__"]), {}
    for number, source in enumerate(cells.sources()):
        for line, root, subject, setup in _candidates(source):
            library = _library_of(main.get(root)) if (number, line) < now else ""
            verbs = _REGISTERS if library in _KNOWN else _SETS
            is_idle = library in _UNRELATED or (library in _KNOWN and not setup.strings)
            if library and not is_idle and re.fullmatch(verbs, setup.verb):
                found[subject] = setup._replace(library=library)
    return [found[subject] for subject in sorted(found)]
