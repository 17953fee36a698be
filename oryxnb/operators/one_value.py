"""Finding code that asks of a field what only one value can answer, as `"Intl" in r["name"]` does.

A column answers too, about its index or its type, and a trial of a few rows may not show the difference.
"""

from __future__ import annotations

import ast
import inspect
from typing import Any

from oryxnb.fingerprint.syntax import find_definition

_OF_ONE_VALUE = {"str", "int", "float", "bool", "bytes", "list", "dict"}
_ONLY_TELL = (ast.Raise, ast.Assert)


def question_for_one_value(function: Any) -> str:
    """The first such expression in the function's own body, as text."""
    function = inspect.unwrap(function)
    found = find_definition(function.__code__) if inspect.isfunction(function) else None
    if not found or not (arguments := found[0].args.args):
        return ""
    record, nodes = arguments[0].arg, list[ast.AST]([found[0]])
    for node in nodes:
        is_report = isinstance(node, ast.Expr) and not isinstance(node.value, ast.Yield)
        nodes += () if is_report or isinstance(node, _ONLY_TELL) else ast.iter_child_nodes(node)
    stored = [each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)]
    stored += [each.arg for each in nodes if isinstance(each, ast.arg)]
    aliases = set[str]()

    def is_field(node: ast.AST) -> bool:
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(str())):
                return name == record
            case ast.Call(ast.Attribute(ast.Name(name), "get")):
                return name == record
        return isinstance(node, ast.Name) and node.id in aliases

    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if is_field(value) and stored.count(name) == 1:
                aliases.add(name)
            case ast.Call(ast.Name("isinstance" | "type"), [ast.Name(name), *_]) if name == record:
                return ""  # it is written for both
    if stored.count(record) > 1:
        return ""
    return next((ast.unparse(node) for node in nodes if any(map(is_field, _asked_about(node)))), "")


def is_for_frames(function: Any) -> bool:
    """Its argument is annotated as a frame, or used as no record can be: `c.total`, `c["name"].str`."""
    import pandas as pd

    at, function = int(inspect.ismethod(function)), inspect.unwrap(getattr(function, "__func__", function))
    found = find_definition(function.__code__) if inspect.isfunction(function) else None
    if not found or not (arguments := [*found[0].args.posonlyargs, *found[0].args.args][at:]):
        return False
    name = arguments[0].arg
    values = (str, float, int, list, dict, pd.Timestamp, pd.Timedelta)
    for node in ast.walk(found[0]):
        match node:
            case ast.Attribute(ast.Name(owner), attribute) if owner == name and not hasattr(dict, attribute):
                return True
            case ast.Attribute(ast.Subscript(ast.Name(owner)), attribute) if owner == name:
                if hasattr(pd.Series, attribute) and not any(hasattr(each, attribute) for each in values):
                    return True
    return "DataFrame" in str(function.__annotations__.get(name))


def fields_read(function: Any) -> set[str]:
    """Empty unless the function uses its argument only as in `r["name"]`."""
    found = find_definition(function.__code__) if inspect.isfunction(function) else None
    if not found or not (arguments := found[0].args.args):
        return set()
    fields, uses = list[str](), 0
    for node in ast.walk(found[0]):
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(str() as field)) if name == arguments[0].arg:
                fields.append(field)
            case ast.Name(name) if name == arguments[0].arg:
                uses += 1
    return set(fields) if uses == len(fields) else set()


def _asked_about(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(_, [ast.In() | ast.NotIn()], [value]) | ast.FormattedValue(value):
            return [value]
        case ast.Compare(ast.Subscript() as value, [ast.Is() | ast.IsNot()]):
            return [value]
        case ast.Call(ast.Name("str"), [value]):
            return [value]
        case ast.Call(ast.Name("isinstance"), [value, kinds]):
            return [value] * ({getattr(each, "id", "") for each in ast.walk(kinds)} - {""} <= _OF_ONE_VALUE)
    return []
