"""A task's code, as it was typed and in colour."""

from __future__ import annotations

import ast
import inspect
import linecache
import textwrap

from markupsafe import Markup

from oryxnb.fingerprint.secrets import scrub, source_to_show


def coloured(code: str, language: str = "python") -> Markup:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    code = source_to_show(code) if language == "python" else scrub(code)
    return Markup(highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True)))


def definition(cls: type) -> str:
    """A task's source as it was typed. `inspect` can't find a class in a cell, but can find its methods."""
    members = [getattr(member, "__func__", member) for member in vars(cls).values()]
    for function in map(inspect.unwrap, filter(inspect.isfunction, members)):
        code = function.__code__
        lines = linecache.getlines(code.co_filename)
        for statement in ast.walk(ast.parse("".join(lines))):
            if isinstance(statement, ast.ClassDef | ast.FunctionDef) and statement.name == cls.__name__:
                first = min(part.lineno for part in [statement, *statement.decorator_list])
                if first <= code.co_firstlineno <= (statement.end_lineno or first):
                    return textwrap.dedent("".join(lines[first - 1 : statement.end_lineno])).rstrip()
    return ""
