"""The statements with which the user's code has set a library up, as in `yaml.add_constructor("!x", read)`.

What they did is inside the library, where nothing can read it. So their text and their values stand for it.
They are found in the cells that have run, in local modules, and in the functions that those have called.
"""

from __future__ import annotations

import ast
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import repeat, starmap
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from oryxnb.basics import no_warnings
from oryxnb.fingerprint.code import Setup
from oryxnb.fingerprint.origins import is_user_function, is_user_module
from oryxnb.fingerprint.scopes import own_nodes
from oryxnb.fingerprint.secrets import is_secret_name
from oryxnb.fingerprint.settings import SETTINGS
from oryxnb.fingerprint.slots import fixed, in_dict
from oryxnb.fingerprint.syntax import LoadedSources, canonical
from oryxnb.fingerprint.usage import root_name, usage_of
from oryxnb.kernel import kernel
from oryxnb.tracking import cells
from oryxnb.tracking.imports import LocalImports
from oryxnb.tracking.stacks import stack_of

# The name that begins each statement which looks like one. Parsing is slow, and is mostly spared.
_ROOTS = re.compile(
    r"(?m)(?:^|[;:])[ \t]*+@?(?=(\w+))(?:[\w.]*(?:register|add_|set|addfont|able|use|activate|config)\w*[(\n]"
    r"|\w++\.[\w.]++(?:\[.*\])? *=)"
)
_SWITCHES = r"(en|dis)able\w*|use(_\w+)?|(de)?activate\w*|config\w*"
_SETS, _REGISTERS = rf"(un)?register\w*|add_\w+|set\w*|{_SWITCHES}", r"register\w*|addfont"
_SHAPES_NO_RESULT = r"(?i)verbos|thread|logg|seed|renderer|recursion"
# Their settings are read, or followed in another way.
_KNOWN = {each.module for each in SETTINGS.values()} | {"os", "sys", "random", "warnings", "seaborn", "pylab"}
_UNRELATED = {"oryxnb", "IPython", "builtins", "logging", "atexit", "duckdb", "_duckdb"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Step(NamedTuple):
    """A statement that may set something up, or a call that may lead to one."""

    line: int
    target: tuple[str, ...]  # the dotted name that it calls or assigns to
    subject: str  # what a later statement must set to replace it. A mere call has none
    text: str  # with the conditions and loops around it, as are the next two
    names: tuple[str, ...]
    strings: frozenset[str]
    verb: str = ""


def _step(line: int, target: ast.expr, parts: list[ast.AST], subject: str = "", verb: str = "") -> _Step:
    nodes = [node for part in parts for node in ast.walk(part)]
    names = tuple(sorted({node.id for node in nodes if isinstance(node, ast.Name)}))
    strings = frozenset(n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is str)
    dotted = (root_name(target), *ast.unparse(target).split(".")[1:])
    return _Step(line, dotted, subject, "".join(map(canonical, parts)), names, strings, verb)


def _setter(statement: ast.stmt, around: list[ast.AST]) -> Iterator[_Step]:
    match statement:
        case ast.Expr(ast.Call(ast.Call(target, given, keywords)) | ast.Call(target, given, keywords)):
            named = [each.value for each in keywords if each.arg == "name"] or given[: len(given) > 1]
            subject = [*map(ast.unparse, named or given[:1] * bool(keywords))]
            subject += [] if subject else [str(each.arg) for each in keywords]
            verb = getattr(target, "attr", None) or getattr(target, "id", "")
            subject += map(ast.unparse, given * (not subject and not verb.startswith("set")))
        case ast.Assign([ast.Attribute() | ast.Subscript() as target]):
            subject, verb = [], "set"
        case _:
            return
    what = ast.unparse(target)
    if re.fullmatch(f"{_SETS}|{_REGISTERS}", verb) and not re.search(_SHAPES_NO_RESULT, what):
        if re.fullmatch(_SWITCHES, verb):
            what, subject = what.removesuffix(verb), []
        subject += map(ast.unparse, around)  # it may have been skipped, so it replaces no other
        step = _step(statement.lineno, target, [statement, *around], f"{what}{subject}", verb)
        yield from [step] * (not is_secret_name(what))


def _registrations(definition: Any, around: list[ast.AST]) -> Iterator[_Step]:
    """`@lib.register("x")` above `f` does what `lib.register("x")(f)` would."""
    for decorator in definition.decorator_list:
        call = ast.Call(decorator, [ast.Name(definition.name)], [])
        steps = _setter(ast.Expr(call, lineno=definition.lineno), around)
        # An accessor is found on the class that it extends, and counts only where it is used.
        yield from (each for each in steps if re.fullmatch(r"register(?!\w*accessor)\w*", each.verb))


def _steps_in(body: list[Any], around: list[ast.AST]) -> Iterator[_Step]:
    for statement in body:
        if isinstance(statement, _DEFINITIONS):
            yield from _registrations(statement, around)
            continue
        children = list(ast.iter_child_nodes(statement))
        inner = [each for each in children if isinstance(each, ast.stmt | ast.ExceptHandler | ast.match_case)]
        own = [each for each in children if each not in inner]
        for node in own_nodes(own)[0]:
            if isinstance(node, ast.Call) and root_name(node.func):
                yield _step(node.lineno, node.func, [node, *around])
        yield from _setter(statement, around)
        yield from _steps_in(inner, around + own)


@lru_cache(8192)
def _steps(source: str, of_function: bool = False) -> tuple[_Step, ...]:
    with suppress(SyntaxError, ValueError), no_warnings():
        body: Any = ast.parse(source).body
        return tuple(_steps_in(getattr(body[0], "body", []) if body and of_function else body, []))
    return ()


@lru_cache(8192)
def _roots(source: str) -> frozenset[str]:
    return frozenset(_ROOTS.findall(source))


def _may_have_one(source: str, namespace: dict[str, Any]) -> bool:
    values = (namespace.get(root, sys.modules.get(root)) for root in _roots(source))
    return not _UNRELATED.issuperset(filter(None, map(_library_named, values)))


def _library_named(value: Any) -> str:
    is_named = isinstance(value, type | FunctionType | BuiltinFunctionType)
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__ if is_named else None
    return module.partition(".")[0].lstrip("_") if module and not is_user_module(module) else ""


class _Search:
    def __init__(self) -> None:
        self.found: dict[tuple[str, str], Setup] = {}  # by subject, and in a function also by its call
        self._entered: list[FunctionType] = []
        self._fruitless: set[FunctionType] = set()
        self._count = 0
        self._walked: set[tuple[FunctionType, str]] = set()  # from one top-level call
        self._running = {each.f_code: each.f_lineno for each in stack_of(threading.main_thread().ident)}

    def take(self, step: _Step, namespace: dict[str, Any], given: Setup | None = None) -> None:
        """In a function, `given` stands for the calls that led there."""
        root, *attributes = step.target
        usage = usage_of(self._entered[-1].__code__) if given else None
        value = namespace.get(root)
        if usage and root in usage.locals:
            value = sys.modules.get(root) if root in usage.imports else None
        library = _library_named(value)
        for name in attributes:
            value = vars(value).get(name) if isinstance(value, ModuleType) and not library else None
        if library and step.subject:
            verbs = _REGISTERS if library in _KNOWN else _SETS
            is_idle = library in _UNRELATED or (library in _KNOWN and not step.strings)
            if not is_idle and re.fullmatch(verbs, step.verb):
                setup = self._setup(step, namespace, given)._replace(library=library)
                # One switch may undo another or add to it, so all count, in the order of their last runs.
                is_one_of_many = given or re.fullmatch(_SWITCHES, step.verb)
                self.found.pop(key := (step.subject, setup.text if is_one_of_many else ""), None)
                self.found[key] = setup
                self._count += 1
        elif type(value) is FunctionType and not step.subject and is_user_function(value):
            self._walked = self._walked if given else set()
            self._enter(value, step.text, self._setup(step, namespace, given))

    def _setup(self, step: _Step, namespace: dict[str, Any], given: Setup | None) -> Setup:
        function = self._entered[-1] if given else None
        own = usage_of(function.__code__).locals if function else set()
        places = [in_dict(namespace, name) for name in step.names if name not in own]
        setup = Setup("", step.verb, step.text, places, step.strings, id(namespace))
        if function and given and not own.isdisjoint(step.names):  # then all of it counts, and the call
            places += [fixed(function, function.__name__, function), *given.places]
            setup = setup._replace(text=step.text + given.text, strings=step.strings | given.strings)
        return setup._replace(home=given.home) if given else setup

    def _enter(self, function: FunctionType, how: str, call: Setup) -> None:
        if function in self._fruitless:
            return
        before, code = self._count, function.__code__
        if (function, how) in self._walked:
            self._count += 1  # so that its caller is not taken for fruitless
            return
        self._walked.add((function, how))
        self._entered.append(function)
        for step in _steps(usage_of(code).source, of_function=True):
            if code.co_firstlineno + step.line - 1 <= (self._running.get(code) or cells.ENDED):
                self.take(step, function.__globals__, call)
        self._entered.pop()
        self._fruitless.update([function] * (self._count == before))


def in_force() -> list[Setup]:
    """The latest for each thing that has been set."""
    loaded = filter(None, map(sys.modules.get, sorted(kernel[LocalImports].names)))
    modules = [(kernel[LoadedSources].get(vars(each).get("__file__", ""), ""), vars(each)) for each in loaded]
    main = vars(sys.modules["__main__"])
    if not any(starmap(_may_have_one, [*zip(cells.sources(), repeat(main)), *modules])):
        return []
    search, now = _Search(), cells.position()
    for source, namespace in modules:
        for step in _steps(source):
            if "__name__" not in step.names:  # which is how a module keeps lines for when it is a script
                search.take(step, namespace)
    for number, source in enumerate(cells.sources()):
        for step in _steps(source):
            if (number, step.line) <= now:
                search.take(step, main)
    return [search.found[subject] for subject in sorted(search.found, key=lambda key: key[0])]
