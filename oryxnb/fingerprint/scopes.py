"""Which names in a function's syntax tree are globals."""

from __future__ import annotations

import ast
from collections.abc import Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.arg(name) | ast.MatchMapping(rest=name):
            return name
        case ast.alias(name, asname):
            return asname or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
        case ast.MatchAs(name=name) | ast.MatchStar(name=name):
            return name
    return None


def _parts(scope: ast.AST) -> tuple[list[ast.AST], list[ast.AST]]:
    """What is evaluated within a scope, and what around it."""
    if isinstance(scope, _FUNCTIONS):
        given = scope.args
        arguments = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
        body = scope.body if isinstance(scope.body, list) else [scope.body]
        around = [*getattr(scope, "decorator_list", ()), *given.defaults, *given.kw_defaults]
        return [*(ast.arg(each.arg) for each in arguments if each), *body], list(filter(None, around))
    if isinstance(scope, ast.ClassDef):
        return [*scope.body], [*scope.decorator_list, *scope.bases, *scope.keywords]
    assert isinstance(scope, _COMPREHENSIONS)
    first = scope.generators[0]
    rest = [child for child in ast.iter_child_nodes(scope) if child is not first]
    return [first.target, *first.ifs, *rest], [first.iter]


def own_nodes(start: list[ast.AST]) -> tuple[list[ast.AST], list[ast.AST]]:
    """The nodes that are evaluated in the same scope as these, and the scopes that begin among them."""
    nodes, inner = list(start), list[ast.AST]()
    for node in nodes:
        if isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            inner.append(node)
            nodes += _parts(node)[1]
        else:
            nodes += ast.iter_child_nodes(node)
    return nodes, inner


def _in_order(node: ast.AST) -> Iterator[ast.Name]:
    """The names in an expression as it is evaluated, less those that only one branch binds."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, _COMPREHENSIONS):
        children.sort(key=lambda child: not isinstance(child, ast.comprehension))
    for child in reversed(children) if isinstance(node, ast.NamedExpr) else children:
        is_a_branch = isinstance(node, ast.IfExp) and child is not node.test
        yield from (name for name in _in_order(child) if not is_a_branch or isinstance(name.ctx, ast.Load))
    if isinstance(node, ast.Name):
        yield node


def _carried_in(comprehension: ast.AST) -> set[str]:
    """The outer names that it reads and then binds, as `[total := total + x for x in xs]` does."""
    bound = {node.target.id for node in ast.walk(comprehension) if isinstance(node, ast.NamedExpr)}
    first = {name.id: name for name in reversed(list(_in_order(comprehension)))} if bound else {}
    return {name for name in bound & first.keys() if isinstance(first[name].ctx, ast.Load)}


def global_names(function: ast.AST, closed: tuple[str, ...]) -> set[str]:
    found: set[str] = set()
    pending = [(function, set(closed))]
    for scope, enclosing in pending:
        nodes, inner = own_nodes(_parts(scope)[0])
        declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
        bound = set(filter(None, map(name_bound_by, nodes)))
        if isinstance(scope, _COMPREHENSIONS):
            bound -= _carried_in(scope)
        # A class's body may read a global and then bind that name, and its methods don't see what it binds.
        local = (enclosing if isinstance(scope, ast.ClassDef) else enclosing | bound) - declared
        found |= {node.id for node in nodes if isinstance(node, ast.Name)} - local
        found |= declared & bound
        pending += [(each, local) for each in inner]
    return found
