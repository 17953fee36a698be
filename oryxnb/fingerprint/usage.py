"""What one function's text says: its digest, and the names that it reads, changes and mentions."""

from __future__ import annotations

import ast
import re
import weakref
from types import CodeType

from oryxnb.fingerprint.probes import Probe, find_probes
from oryxnb.fingerprint.scopes import global_names
from oryxnb.fingerprint.syntax import Definition, ReloadedCode, canonical, find_definition, nested_code
from oryxnb.fingerprint.values import digest_text, digest_value
from oryxnb.kernel import kernel

_ADDERS = {"append", "appendleft", "extend"}
_CHANGERS = _ADDERS | {"add", "clear", "discard", "fill", "insert", "pop", "popitem", "remove", "reverse"}
_CHANGERS |= {"setdefault", "sort", "update"}
_REFLECTION = {"vars", "dir", "__dict__", "getmembers", "attrgetter", "methodcaller", "__getattribute__"}
IMPORTERS = {"import_module", "__import__", "exec", "exec_module", "run_path", "run_module", "resolve_name"}
IMPORTERS |= {"locate", "instantiate"}  # pydoc's, and Hydra's
_EVALUATORS = {"eval", "exec", "globals"}
_WHOLE_NAMESPACE = {"get_ipython", "f_globals", "__globals__"}
_BLIND_TO_ORDER = {"len", "set", "frozenset", "sorted"}
_REPORTERS = {"print", "display", "debug", "info", "warning", "warn", "error"}
_TEXT_MAKERS = {"repr", "format", "to_string", "to_html", "to_latex", "array2string", "array_str", "style"}

_usages: dict[int, Usage] = {}


def usage_of(code: CodeType) -> Usage:
    if id(code) not in _usages:
        _usages[id(code)] = Usage(code)
        weakref.finalize(code, _usages.pop, id(code), None).atexit = False
    return _usages[id(code)]


def mentions_of(code: CodeType) -> set[str]:
    """The globals and attributes that some code names."""
    return {name for each in nested_code(code) for name in each.co_names}


def changed_by(node: ast.AST) -> list[ast.expr]:
    """The expressions whose values a node plainly changes in place."""
    match node:
        case ast.Subscript(value, _, ast.Store() | ast.Del()) | ast.Attribute(
            value, _, ast.Store() | ast.Del()
        ):
            return [value]
        case ast.AugAssign(ast.Name() as value):
            return [value]
        case ast.Call(function, _, keywords):
            found = [word.value for word in keywords if word.arg == "out"]
            if isinstance(function, ast.Attribute):
                is_changer = function.attr in _CHANGERS or any(word.arg == "inplace" for word in keywords)
                found += [function.value] * is_changer
            return found
    return []


def root_name(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")


class Usage:
    def __init__(self, code: CodeType) -> None:
        self.mentions = mentions_of(code)
        self.locals = {*code.co_varnames, *code.co_cellvars}
        self.reflects = bool(self.mentions & _REFLECTION)  # reaches attributes by computed names
        self.any_global = bool(self.mentions & _WHOLE_NAMESPACE)  # reaches globals by computed names
        self.changed: set[str] = set()  # names and attributes
        self.appended: set[str] = set()  # the same, where it only adds to them
        self.looked_into: set[str] = set()  # names whose values it reads, as against only storing into them
        self.unordered: set[str] = set()  # names whose order it never looks at
        self.members: set[tuple[str, str, bool]] = set()  # `name.attribute`, and whether it is assigned
        self.passed_on: set[str] = set()  # names that it uses whole, and not only before a dot
        self.read: set[str] = set()
        self.attributes: set[str] = set()
        self.strings: list[str] = []
        self.computed_with: set[str] = set()  # attributes and calls, other than to print or to raise
        self.makes_text = self.imports_by_name = False  # by a name that it works out
        self.imports: list[str] = []
        self.probes: list[Probe] = []
        found = find_definition(code)
        self.source = found[1] if found else ""
        if found:
            self.digest = digest_text(canonical(found[0]))
            self.globals = global_names(found[0], code.co_freevars)
            self._read_tree(found[0])
            mangled = {name for name in self.mentions if "__" in name.strip("_")}
            self.globals, self.read = self.globals | mangled, self.read | mangled
        else:
            # Without source, bytecode is the safe stand-in: it may differ needlessly, never agree wrongly.
            self.digest = digest_value(code)
            self.globals, self.attributes = set(self.mentions), set(self.mentions)
            self.read = self.looked_into = self.mentions | set(code.co_freevars)
            self.passed_on = self.locals
            constants = [constant for each in nested_code(code) for constant in each.co_consts]
            self.strings = [constant for constant in constants if isinstance(constant, str)]
            self.imports = sorted(self.mentions & (self.locals | {m for m in self.mentions if "." in m}))
            self.reflects |= "getattr" in self.mentions
            self.any_global |= bool(self.mentions & _EVALUATORS)
            self.imports_by_name = bool(self.mentions & IMPORTERS)
            self.computed_with, self.makes_text = set(self.mentions), True
        for text in self.strings:
            if "{" in text:  # as in "{task.rate}".format(task=self)
                self.attributes.update(re.findall(r"\{\w*\.(\w+)", text))

    def _read_tree(self, definition: Definition) -> None:
        self._skipped: set[int] = set()
        self._literal: set[int] = set()
        self._blind: set[int] = set()
        self._ordered: set[str] = set()
        self._stored_into: set[int] = set()
        self._dotted: set[int] = set()
        body = definition.body if isinstance(definition.body, list) else [definition.body]
        pending: list[tuple[ast.AST, bool]] = [(each, False) for each in body]
        for node, is_report in pending:
            is_report = is_report or _is_report(node)
            pending += [(child, is_report) for child in ast.iter_child_nodes(node)]
            for value in changed_by(node):
                self.changed |= {root_name(value), getattr(value, "attr", "")}
            if isinstance(node, ast.Attribute):
                self._dotted.add(id(node.value))
            if id(node) not in self._skipped:
                self._visit(node)
            if not is_report:
                self._note_computing(node)
        self.unordered -= self._ordered
        if "track" in self.attributes and not isinstance(definition, ast.Lambda):
            self.probes = find_probes(definition)

    def _note_computing(self, node: ast.AST) -> None:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [first, *_]) if name in IMPORTERS:
                self.imports_by_name |= not (
                    isinstance(first, ast.Constant) and name in ("import_module", "__import__", "exec")
                )
            case ast.Attribute(attr=name) | ast.Call(ast.Name(name)):
                self.computed_with.add(name)
                self.makes_text |= name in _TEXT_MAKERS or (name == "str" and isinstance(node, ast.Call))
            case ast.FormattedValue(format_spec=None):
                self.makes_text = True

    def _visit(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, context):
                (self.read if isinstance(context, ast.Load) else self.changed).add(name)
                if isinstance(context, ast.Load) and id(node) not in self._stored_into:
                    self.looked_into.add(name)
                if id(node) not in self._dotted:
                    self.passed_on.add(name)
                (self.unordered if id(node) in self._blind else self._ordered).add(name)
                if id(node) not in self._literal and name in self.globals:
                    self.reflects |= name in ("getattr", "hasattr", "setattr")
                    self.any_global |= name in _EVALUATORS
            case ast.Attribute(value, name, context):
                self.attributes.add(name)
                if isinstance(value, ast.Name):
                    self.members.add((value.id, name, not isinstance(context, ast.Load)))
            case ast.Constant(str(text)):
                self.strings.append(text)
            case ast.Expr(ast.Constant() as docstring):
                self._skipped.add(id(docstring))
            case ast.Expr(
                ast.Call(ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), method) as adder)
            ):
                if method in _ADDERS:
                    self.appended.add(name)
                    self._skipped.add(id(adder.value))
            case ast.AugAssign(target):
                self.read.add(root_name(target))
                self.looked_into.add(root_name(target))
            case ast.Subscript(value, _, ast.Store()):
                self._stored_into.add(id(value))
            case ast.Import(aliases):
                self.imports += [each.name for each in aliases]
            case ast.ImportFrom(module, aliases, level):
                home = "." * level + (module or "")
                self.imports += [home, *(f"{home}{'.' * bool(module)}{each.name}" for each in aliases)]
                self.attributes.update(each.name for each in aliases)
            case ast.MatchClass(kwd_attrs=names):
                self.attributes.update(names)
            case ast.Call(ast.Name(function), [argument], []) if function in _BLIND_TO_ORDER:
                self._blind.add(id(argument))
            case ast.Compare(_, [ast.In() | ast.NotIn()], [argument]):
                self._blind.add(id(argument))
            case ast.Call(ast.Name("getattr" | "hasattr") as call, [_, ast.Constant(str(name)), *_]):
                self._literal.add(id(call))
                self.attributes.add(name)
            case (
                ast.Call(ast.Name("eval" | "exec") as call, [ast.Constant(), *_])
                | ast.Subscript(ast.Call(ast.Name("globals") as call), ast.Constant())
                | ast.Call(ast.Attribute(ast.Call(ast.Name("globals") as call), "get"), [ast.Constant(), *_])
            ):
                self._literal.add(id(call))


def _is_report(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name), _, keywords)):
            return name in _REPORTERS and not any(word.arg == "file" for word in keywords)
    return isinstance(node, ast.Raise)


def is_outdated(code: CodeType) -> bool:
    """Whether its module has been reloaded, and no longer has this code."""
    present = kernel[ReloadedCode].get(code.co_filename)
    if present is None or code in present:
        return False
    namesakes = [each for each in present if each.co_qualname == code.co_qualname]
    return usage_of(code).digest not in {usage_of(each).digest for each in namesakes}
