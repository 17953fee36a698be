"""What a cell's text says. It is given as Python: a magic is the call that IPython turns it into."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from oryxnb.fingerprint.scopes import global_names, name_bound_by, own_nodes
from oryxnb.fingerprint.usage import changed_by, root_name
from oryxnb.workflow import Workflow

T = TypeVar("T")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PLAIN_BINDERS = (*_DEFINITIONS, ast.Import, ast.ImportFrom)
_WIRING = r"(Parameter|\btask|\brequires|\brequires_each|\binherits|\bWorkflow|\bWorkflowMulti)$"
_NAME = r"(?<![.\w])[^\W\d]\w*"
_SHELL = {"system": "!", "getoutput": "!"}
# Calls that look names up from inside a string, as df.query("x > @LIMIT") does.
_MARKED_NAMES = r"(?i)(?:@|\bfrom\s+|\bjoin\s+)([a-z_]\w*)"
_GLANCES = ({"print", "len", "type", "display"}, {"head", "tail", "keys"})  # functions, and methods
_GLANCING = (
    ast.Expr,
    ast.Assign,
    ast.Name,
    ast.Constant,
    ast.Attribute,
    ast.Tuple,
    ast.List,
    ast.Dict,
    ast.keyword,
)
_GLANCING += (
    ast.expr_context,
    ast.JoinedStr,
    ast.FormattedValue,
    ast.Import,
    ast.ImportFrom,
    ast.alias,
    ast.Pass,
)  # type: ignore[assignment]
_SUMS = (
    ast.Expr,
    ast.Assign,
    ast.AugAssign,
    ast.Name,
    ast.Constant,
    ast.BinOp,
    ast.operator,
    ast.expr_context,
)
QUERIES = {"query", "eval", "sql", "execute", "sqldf"}


# A tree takes a hundred times the memory of its text, so only the last few outlive the cells that hold them.
_held: WeakValueDictionary[str, Reading] = WeakValueDictionary()


@lru_cache(64)
def reading_of(code: str) -> Reading:
    """Code that does not parse reads and binds nothing."""
    try:
        return _held.get(code) or _held.setdefault(code, Reading(ast.parse(code).body))
    except (SyntaxError, ValueError, RecursionError):
        return Reading([])


def kept_with_reading(derive: Callable[[Reading], T]) -> Callable[[Reading], T]:
    """A cache whose entries go when their readings do."""

    @wraps(derive)
    def cached(reading: Reading) -> Any:
        if derive not in reading.derived:
            reading.derived[derive] = derive(reading)
        return reading.derived[derive]

    return cached


def magic_in(node: ast.AST) -> tuple[str, list[str]] | None:
    """The name of the magic that this call stands for, `!` for the shell, and its texts."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            texts = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
            if method in ("run_line_magic", "run_cell_magic") and texts:
                return texts[0], texts[1:]
            return _SHELL.get(method, method), texts
    return None


def names_in_formulas(texts: Iterable[str]) -> set[str]:
    """A model's formula, such as `y ~ square(x)`, may name the notebook's functions and variables."""
    formulas = [
        text for text in texts if len(text) < 10_000 and "~" in text and "/~" not in text and text[0] != "~"
    ]
    return set(re.findall(_NAME, " ".join(formulas)))


def names_in_queries(texts: Iterable[str]) -> set[str]:
    return set(re.findall(_MARKED_NAMES, " ".join(texts)))


def _parsed(text: str) -> list[ast.stmt] | None:
    try:
        return ast.parse(text.strip("\n")).body
    except (SyntaxError, ValueError):
        return None


def _is_a_number(node: ast.expr) -> bool:
    """A `BinOp` is, if its own operands are."""
    is_length = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "len"
    return is_length or isinstance(node, ast.Constant | ast.BinOp)


def _evaluated(statement: ast.stmt) -> list[ast.AST]:
    if isinstance(value := getattr(statement, "value", None), ast.Lambda):
        return list(ast.walk(value.args))
    inner = Reading(statement.body).nodes if isinstance(statement, ast.ClassDef) else []
    return Reading([statement]).nodes + inner


class _Untimed(ast.NodeTransformer):
    """`%time` runs its code as the cell would."""

    def visit_Expr(self, node: ast.Expr) -> Any:
        name, texts = magic_in(node.value) or ("", [])
        return (name == "time" and _parsed("\n".join(texts))) or node

    def visit_Call(self, node: ast.Call) -> Any:
        name, texts = magic_in(node) or ("", [])
        match name == "time" and _parsed("\n".join(texts)):
            case [ast.Expr(value)]:
                return value
        return node


class Reading:
    """The names in some statements of a cell."""

    def __init__(self, statements: list[ast.stmt], name: str = "", uncalled: Collection[str] = ()) -> None:
        self._uncalled = uncalled
        self.derived: dict[Any, Any] = {}
        self.written, self.name = statements, name  # of the function or class, if they are its body
        is_timed = any((magic_in(n) or [""])[0] == "time" for each in statements for n in ast.walk(each))
        self.body = _Untimed().visit(ast.parse(self.text)).body if is_timed else statements
        self.nodes, scopes = own_nodes(
            [*self.body]
        )  # those that run with the cell, as no function's body does
        self.binds = set(filter(None, map(name_bound_by, self.nodes)))
        for scope in scopes:
            if isinstance(scope, ast.expr):
                self.nodes += ast.walk(scope)
        self.binds |= {each.target.id for each in self.nodes if isinstance(each, ast.NamedExpr)}
        self.magics = [magic for node in self.nodes if (magic := magic_in(node))]
        self.reads: set[str] = set()  # before the cell itself has bound them
        self.later: dict[str, set[str]] = {}  # by function or class, the globals that it reads when called
        self.called: set[str] = set()  # those that the cell itself uses
        self.surely_binds = self._follow(self.body, set())
        self.changes = {root_name(value) for node in self.nodes for value in changed_by(node)} - {""}
        self.registered = [  # each definition under a decorator like `@f.register`, with that `f`
            (root_name(getattr(each, "func", each)), node)
            for node in self.nodes
            for each in getattr(node, "decorator_list", ())
            if ".register" in ast.unparse(each)
        ]
        self.changes |= {name for name, _ in self.registered} - {""}
        self._read_texts()

    def behind(self, name: str, namespace: dict[str, Any]) -> set[str] | None:
        """If definitions and plain assignments alone make this name, what they read from other cells."""
        names, outer = [name], set()
        for each in names:
            makers = [part for part in self.statements if each in part.binds]
            if not makers:
                outer.add(each)
                continue
            is_changed = each in self.changes or each in self.reads or makers[1:]
            is_constant = isinstance(namespace.get(each), str | int | float | Workflow | None)
            statement = makers[0].body[0]
            is_lambda = isinstance(getattr(statement, "value", None), ast.Lambda)
            if is_changed or not (isinstance(statement, _PLAIN_BINDERS) or is_constant or is_lambda):
                return None
            # A call in a default, or in a class's body, could read a file.
            calls = [node for node in _evaluated(statement) if isinstance(node, ast.Call)]
            if not all(re.search(_WIRING, ast.unparse(call.func)) for call in calls):
                return None
            if each not in makers[0].surely_binds:  # it may keep what another cell gave it
                outer.add(each)
            names += makers[0].reads.difference(names)
        return outer

    def leading_to(self, names: set[str], is_task: Callable[[str], bool]) -> set[str]:
        """These names, and all that its own statements made them from."""
        found = list(names)
        for name in itertools.filterfalse(is_task, found):
            for part in self.statements:
                found += part.reads.difference(found) if name in part.binds | part.changes else ()
            found += self.later.get(name, set()).difference(found)
        return set(found)

    @property
    def awaits(self) -> bool:
        kinds = (ast.Await, ast.AsyncFor, ast.AsyncWith)
        return any(isinstance(node, kinds) or getattr(node, "is_async", 0) for node in self.nodes)

    @cached_property
    def statements(self) -> list[Reading]:
        return [Reading([each]) for each in self.body]

    def is_trivial(self, namespace: dict[str, Any]) -> bool:
        """Whether it only glances, or does sums with plain numbers."""
        are_numbers = all(type(namespace.get(name)) in (int, float, bool) for name in self.reads)
        return self.only_glances or (are_numbers and all(isinstance(node, _SUMS) for node in self.nodes))

    def ends_with(self, node: ast.AST) -> bool:
        return bool(self.body) and getattr(self.body[-1], "value", None) is node

    @cached_property
    def only_computes(self) -> bool:
        """Whether it assigns into nothing, and calls nothing but to glance."""
        calls = [node.func for node in self.nodes if isinstance(node, ast.Call)]
        return not self.changes and all(
            each.attr in _GLANCES[1]
            if isinstance(each, ast.Attribute)
            else getattr(each, "id", "") in _GLANCES[0]
            for each in calls
        )

    @cached_property
    def only_glances(self) -> bool:
        """Whether it does no more than name things and show them, and so is quick and changes nothing."""
        for node in self.nodes:
            if isinstance(node, ast.BinOp):
                if not (_is_a_number(node.left) and _is_a_number(node.right)):
                    return False
            elif not isinstance(node, (ast.Call, ast.operator, *_GLANCING)):
                return False
        return self.only_computes

    @cached_property
    def bodies(self) -> list[Reading]:
        """Of each function that it defines, under the name of the outermost definition."""
        return [
            Reading(inner.body, node.name)
            for node in self.nodes
            if isinstance(node, _DEFINITIONS)
            for inner in ast.walk(node)
            if isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef)
        ]

    @cached_property
    def text(self) -> str:
        """Without comments or layout."""
        return "\n".join(map(ast.unparse, self.written))

    @cached_property
    def mentions(self) -> set[str]:
        """Every name and attribute."""
        return {getattr(node, "id", "") or getattr(node, "attr", "") for node in self.nodes} - {""}

    @cached_property
    def strings(self) -> list[str]:
        return [n.value for n in self.nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]

    @cached_property
    def imports(self) -> list[str]:
        """The modules that it may import. In `from a import b`, `a.b` may be one."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Import):
                found += [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                found += [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
        return found

    @cached_property
    def imported_names(self) -> set[str]:
        return set(filter(None, (name_bound_by(node) for node in self.nodes if isinstance(node, ast.alias))))

    @cached_property
    def guarded(self) -> set[str]:
        """The names that it binds after asking whether the kernel has them, as with `except NameError`."""
        handlers = [each for each in self.nodes if isinstance(each, ast.ExceptHandler)]
        caught = " ".join(ast.unparse(each.type) if each.type else "Exception" for each in handlers)
        tried = self.reads if re.search("NameError|Exception", caught) else ()
        asked = self.strings if self.mentions & {"globals", "locals", "vars", "dir"} else ()
        return self.binds & {*tried, *asked}

    @cached_property
    def bare_calls(self) -> list[ast.Call]:
        """Those whose value is not kept, and so are made for what they do."""
        values = [node.value for node in self.nodes if isinstance(node, ast.Expr)]
        return [value for value in values if isinstance(value, ast.Call) and not magic_in(value)]

    def _read_texts(self) -> None:
        for name, texts in self.magics:
            text = "\n".join(texts)
            if name == "capture" and (inner := _parsed(texts[-1])):
                captured = Reading(inner)
                self.reads |= captured.reads
                self.binds |= captured.binds
                self.changes |= captured.changes
            elif name in ("time", "timeit", "prun", "capture"):
                self.reads.update(re.findall(_NAME, text))
            elif name != "oryx":  # which mends the cells behind its own
                self.reads.update(re.findall(_NAME, " ".join(re.findall(r"\$\w+|\{[^{}]+\}", text))))
        if not self.only_computes:
            self.reads |= names_in_formulas(self.strings) - self.surely_binds
        if "evaluate" in self.mentions:  # numexpr's
            for node in self.nodes:
                match node:
                    case ast.Call(
                        ast.Attribute(_, "evaluate") | ast.Name("evaluate"), [ast.Constant(str(text)), *_]
                    ):
                        self.reads.update(set(re.findall(_NAME, text)) - self.surely_binds)
        if not QUERIES.isdisjoint(self.mentions):
            self.reads.update(names_in_queries(self.strings) - self.surely_binds)

    def _follow(self, statements: Iterable[ast.stmt], bound: set[str]) -> set[str]:
        """Note what the statements read. Gives the names that are bound after them, whichever way they go."""
        bound = set(bound)
        for statement in statements:
            match statement:
                case ast.If(test, body, otherwise):
                    self._evaluate([test], bound)
                    bound = self._follow(body, bound) & self._follow(otherwise, bound)
                case ast.For(target, first, body, otherwise) | ast.AsyncFor(target, first, body, otherwise):
                    self._evaluate([first], bound)
                    self._follow(body, bound | self._evaluate([target], bound))
                    self._follow(otherwise, bound)
                case ast.While(test, body, otherwise):
                    self._evaluate([test], bound)
                    self._follow(body, bound)
                    self._follow(otherwise, bound)
                case ast.With(items, body) | ast.AsyncWith(items, body):
                    for item in items:
                        bound |= self._evaluate([item], bound)
                    after = self._follow(body, bound)
                    bound = bound if "suppress" in ast.unparse(items[0]) else after
                case ast.Try(body, handlers, otherwise, last) | ast.TryStar(body, handlers, otherwise, last):
                    ways = [self._follow([*body, *otherwise], bound)]
                    for handler in handlers:
                        self._evaluate([handler.type] if handler.type else [], bound)
                        own = {handler.name or ""}
                        ways.append(self._follow(handler.body, bound | own) - own)
                    bound = set.intersection(*ways) | self._follow(last, bound)
                case ast.Match() | ast.AnnAssign(value=None):
                    self._evaluate([statement], bound)
                case _:
                    bound |= self._evaluate([statement], bound)
        return bound

    def _evaluate(self, start: list[ast.AST], bound: set[str]) -> set[str]:
        """The same for a part with no branches."""
        nodes, scopes = own_nodes(start)
        names = [n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store)]
        names += [root_name(node.target) for node in nodes if isinstance(node, ast.AugAssign)]
        for scope in scopes:
            if isinstance(scope, _DEFINITIONS):
                self.later[scope.name] = self.later.get(scope.name, set()) | global_names(scope, ())
            if isinstance(scope, ast.ClassDef):
                names += Reading(scope.body).reads
            elif isinstance(scope, ast.expr):
                names += global_names(scope, ())
        for name in names:
            names += self.later.get(name, set()).difference(names) if name not in self._uncalled else ()
        self.called.update(self.later.keys() & names)
        self.reads.update(set(names) - bound - {""})
        maybe = {id(node.target) for node in nodes if isinstance(node, ast.NamedExpr)}
        return set(filter(None, (name_bound_by(node) for node in nodes if id(node) not in maybe)))
