"""What one function's text says: its digest, and the names that it reads, writes and mentions."""

from __future__ import annotations

import ast
import dis
import re
from types import CodeType

from oryxnb.fingerprint.probes import Probe, find_probes
from oryxnb.fingerprint.syntax import Definition, canonical, find_definition, nested_code
from oryxnb.fingerprint.values import digest_text, digest_value

_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_ADDERS = {"append", "appendleft", "extend", "add", "update", "insert", "clear", "discard", "setdefault"}
_REFLECTION = {"vars", "dir", "__dict__", "getmembers", "attrgetter", "methodcaller", "__getattribute__"}
_EVALUATORS = {"eval", "exec", "globals"}
_WHOLE_NAMESPACE = {"get_ipython", "f_globals", "__globals__"}

_usages: dict[int, Usage] = {}


def usage_of(code: CodeType) -> Usage:
    if id(code) not in _usages:
        _usages[id(code)] = Usage(code)
    return _usages[id(code)]


def mentions_of(code: CodeType) -> set[str]:
    """The globals and attributes that some code names."""
    return {name for each in nested_code(code) for name in each.co_names}


class Usage:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.globals: set[str] = set()
        self.written: set[str] = set()  # names assigned to or added to
        self.written_attributes: set[str] = set()
        self.rebound: set[str] = set()
        self.imports: list[tuple[str, int]] = []
        self.mentions = mentions_of(code)
        self._read_bytecode()
        found = find_definition(code)
        self.source = found[1] if found else ""
        self.probes: list[Probe] = []
        self.reflects = bool(self.mentions & _REFLECTION)  # reaches attributes by computed names
        self.any_global = bool(self.mentions & _WHOLE_NAMESPACE)  # reaches globals by computed names
        if found:
            self.digest = digest_text(canonical(found[0]))
            self._read_tree(found[0])
        else:
            # Without source, bytecode is the safe stand-in: it may differ needlessly, never agree wrongly.
            self.digest = digest_value(code)
            self.read, self.attributes = self.globals | set(code.co_freevars), set(self.mentions)
            constants = [constant for each in nested_code(code) for constant in each.co_consts]
            self.strings = [constant for constant in constants if isinstance(constant, str)]
            self.reflects |= "getattr" in self.globals
            self.any_global |= bool(self.globals & _EVALUATORS)
        for text in self.strings:
            if "{" in text:  # as in "{task.rate}".format(task=self)
                self.attributes.update(re.findall(r"\{\w*\.(\w+)", text))

    def _read_bytecode(self) -> None:
        for code in nested_code(self.code):
            constants: list[object] = []
            for instruction in dis.get_instructions(code):
                name, value = instruction.opname, instruction.argval
                if name in _GLOBAL_LOADS:
                    self.globals.add(value)
                elif name in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF"):
                    self.rebound.add(value)
                    self.written.add(value)
                elif name == "STORE_ATTR":
                    self.written_attributes.add(value)
                elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
                    constants.append(value)
                elif name == "IMPORT_NAME":
                    level, members = constants[-2:]
                    assert isinstance(level, int)
                    submodules = [f"{value}.{m}".lstrip(".") for m in members or ()]  # type: ignore[attr-defined]
                    self.imports += [(module, level) for module in [value, *submodules]]

    def _read_tree(self, definition: Definition) -> None:
        body = definition.body if isinstance(definition.body, list) else [definition.body]
        nodes = [node for statement in body for node in ast.walk(statement)]
        writing: set[int] = set()
        for node in nodes:
            writing.update(self._writing_positions(node))
        self.read, self.attributes, self.strings = set(), set(), []
        literal_calls: set[int] = set()
        for node in nodes:
            match node:
                case _ if id(node) in writing:
                    pass
                case ast.Name(id=name):
                    self.read.add(name)
                    if id(node) not in literal_calls and name in self.globals:
                        self.reflects |= name in ("getattr", "hasattr")
                        self.any_global |= name in _EVALUATORS
                case ast.Attribute(attr=name) | ast.alias(name=name):
                    self.attributes.add(name)
                    self.reflects |= name == "*"
                case ast.keyword("inplace" | "out" as name):
                    self.mentions.add(name)
                case ast.MatchClass(kwd_attrs=names):
                    self.attributes.update(names)
                case ast.Expr(value=ast.Constant() as docstring):
                    writing.add(id(docstring))
                case ast.Constant(value=str(text)):
                    self.strings.append(text)
                case ast.Call(ast.Name("getattr" | "hasattr") as call, [_, ast.Constant(str(name)), *_]):
                    literal_calls.add(id(call))
                    self.attributes.add(name)
                case (
                    ast.Call(ast.Name("eval" | "exec") as call, [ast.Constant(), *_])
                    | ast.Subscript(ast.Call(ast.Name("globals") as call), ast.Constant())
                    | ast.Call(
                        ast.Attribute(ast.Call(ast.Name("globals") as call), "get"), [ast.Constant(), *_]
                    )
                ):
                    literal_calls.add(id(call))
        self.read |= {name for name in self.globals if "__" in name}  # private names are mangled
        if "track" in self.attributes and not isinstance(definition, ast.Lambda):
            self.probes = find_probes(definition)

    def _writing_positions(self, node: ast.AST) -> list[int]:
        """The nodes of a statement through which a value only flows into a log, a counter or a store."""
        match node:
            case ast.Expr(ast.Call(ast.Attribute(target, method))) if method in _ADDERS:
                targets = [target]
            case ast.AugAssign(target):
                targets = [target]
            case ast.Assign(targets) | ast.Delete(targets):
                pass
            case _:
                return []
        positions = []
        for target in targets:
            holder = None
            while isinstance(target, ast.Subscript | ast.Attribute):
                if isinstance(target, ast.Attribute) and holder is None:
                    holder = target
                    self.written_attributes.add(target.attr)
                    positions.append(id(target))
                target = target.value
            if isinstance(target, ast.Name):
                self.written.add(target.id)
                if holder is None and len(targets) == 1:  # calls[k] = calls.get(k, 0) + 1 feeds only itself
                    positions += [id(each) for each in ast.walk(node) if getattr(each, "id", "") == target.id]
        return positions
