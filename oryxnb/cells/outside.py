"""What code writes outside the kernel, and what it could read there, as far as its text says.

A place is a file's name, or `//host`. In a pattern, `*` stands for whatever is computed.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache
from importlib.machinery import PathFinder
from typing import NamedTuple

from oryxnb.cells.reading import magic_in
from oryxnb.cells.setup import chain_of
from oryxnb.fingerprint.scopes import name_bound_by

_NETWORK = {"requests", "httpx", "urllib", "boto3", "smtplib"}
LIBRARIES = {*sys.stdlib_module_names, *_NETWORK, "joblib"}
_SENDS = re.compile(
    r"(requests|httpx)\.(get|head|post|put|patch|delete)|urllib\.request\.(urlopen|Request)"
    r"|boto3\.client(\.(upload_file|put_object))?|smtplib\.SMTP\w*"
)
_OF_OPENED = re.compile(
    r"write\w*|flush|read\w*|json|raise_for_status|upload_file|put_object|starttls|login|send\w+|quit"
    r"|execute\w*|commit"
)
_ONLY_LOOKS = re.compile(
    r"pathlib\.Path|os\.path\.\w+|os\.get(cwd|pid)|json\.(dumps|loads)|sys\.exit|getpass\.getpass|input"
    r"|.*\.(exists|read_text|read_bytes)"
)
_EXPORTS = re.compile(r"to_(csv|parquet|excel|json|pickle|feather|html|markdown)|savefig|write_(html|image)")
_SUFFIXES = {"numpy.save": ".npy", "numpy.savez": ".npz", "numpy.savetxt": "", "os.makedirs": ""}
_READS_ITS_OWNER = {"read_text", "read_bytes", "iterdir", "glob", "rglob", "open", "exists"}
_READS = re.compile(
    r"(.*\.)?(open|(read|scan)_(?!sql)\w+|loadtxt|genfromtxt|listdir|scandir|walk|i?glob)"
    r"|(numpy|joblib|torch)\.load|(sqlite3|duckdb)\.connect"
)
_READS_ANYTHING = re.compile(
    r"subprocess\..*|os\.(system|popen|chdir)|runpy\..*|exec|.*import_(notebook|module)"
)
_LEAVES_NO_FILE = re.compile(r"(pip3?|conda|mamba|echo|sleep) [^;&|>`(\n]*")
_SHELL_WRITES = re.compile(r"(?:touch|mkdir(?: -p)?|echo [^;&|>`$\n]*>>?) *([\w./][-\w./]*) *")
_SHELL_SENDS = re.compile(r"(?:aws s3|gsutil) (?:cp|sync) [-\w./]+ \w+://[-\w./]+")
_COMPUTED = re.compile(r"\{[^{}]*\}|%[\d.]*[a-zA-Z]|\$\w+")
_HOST = re.compile(r"://(?:[^/@\s]*@)?([-\w.*]+)")


class Effects(NamedTuple):
    nodes: set[ast.AST]  # those that do nothing in the kernel
    places: set[str]
    names: set[ast.AST]  # the nodes that only say where to write


class Outside:
    """For one notebook, given its imports, all the nodes that run with its cells, and its folder."""

    def __init__(self, imports: dict[str, list[str]], nodes: Sequence[ast.AST], folder: str) -> None:
        self._imports, self._folder = imports, folder
        every = {inner for node in nodes if isinstance(node, ast.stmt) for inner in ast.walk(node)}
        given: dict[ast.AST, ast.expr | None] = {}
        for node in every:
            match node:
                case ast.Assign([target], value):
                    given[target] = value
                case ast.arguments(_, names, _, keywords, keyword_defaults, _, defaults):
                    given.update(zip(names[::-1], defaults[::-1], strict=False))
                    given.update(zip(keywords, keyword_defaults, strict=True))
        self._values: dict[str | None, list[ast.expr | None]] = {}
        self._arguments = {node.arg for node in every if isinstance(node, ast.arg)}
        self._arguments |= {
            getattr(target, "id", "")
            for target, value in given.items()
            if isinstance(value, ast.Call) and self._called(value).endswith("Parameter")
        }
        self._attributes = {
            n.attr for n in every if isinstance(n, ast.Attribute) and type(n.ctx) is ast.Store
        }
        for node in every:
            name = node.arg if isinstance(node, ast.arg) else name_bound_by(node)
            self._values.setdefault(name, []).append(given.get(node))
        functions = {node.name: node.args.args for node in every if isinstance(node, ast.FunctionDef)}
        for name, value in (pair for node in every for pair in _passed(node, functions)):
            if name in self._arguments:
                self._values[name].append(value)
        # As in LOG = "run.log", if LOG is only ever written to.
        self._naming = self.effects([*every]).names
        loads = [node for node in every if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
        for name in {node.id for node in loads} - {node.id for node in loads if node not in self._naming}:
            self._naming.update(*(ast.walk(value) for value in self._values.get(name, ()) if value))

    def _called(self, call: ast.Call) -> str:
        """As `os.path.join`, whatever it was imported as."""
        root, *rest = chain_of(call.func) or ["", getattr(call.func, "attr", "")]
        return ".".join([*self._imports.get(root, [root]), *rest])

    def _patterns(self, node: ast.AST | None, unknown: Collection[str]) -> set[str]:
        """What a name may come to. The `unknown` variables may hold anything."""
        parts: Sequence[ast.AST]
        match node:
            case ast.Constant(str(text)):
                return {_COMPUTED.sub("*", text)}
            case ast.Name(name) if name not in unknown and len(self._values.get(name, ())) in range(1, 6):
                return {p for each in self._values[name] for p in self._patterns(each, {*unknown, name})}
            case ast.Attribute(ast.Name("self"), name) if name not in self._attributes:
                return self._patterns(ast.Name(name), unknown)
            case ast.Call(_, [], [ast.keyword("default", value)]) if self._called(node).endswith("Parameter"):
                return self._patterns(value, unknown)
            case ast.FormattedValue(value, -1, None):
                return self._patterns(value, unknown)
            case ast.BinOp(text, ast.Mod()) | ast.Call(ast.Attribute(text, "format")):
                return self._patterns(text, unknown)
            case ast.JoinedStr(parts):
                glue = ""
            case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
                parts, glue = [left, right], "/" * isinstance(operator, ast.Div)
            case ast.Call(_, parts) if self._called(node) in ("pathlib.Path", "os.path.join", "str"):
                glue = "/"
            case _:
                return {"*"}
        found = {""}
        for part in parts:
            ends = self._patterns(part, unknown)
            found = {os.path.join(a, b) if glue else a + b for a in found for b in ends}
            found = found if len(found) < 50 else {"*"}
        return found

    def effects(self, nodes: Sequence[ast.AST]) -> Effects:
        """Of the calls that only install, ask, send, or write under a name that is spelled out."""
        found = Effects(set(), set(), set())
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        opens = re.compile(rf"(.*\.)?open|sqlite3\.connect|{_SENDS.pattern}")
        opened: set[object] = {call for call in calls if opens.fullmatch(self._called(call))}
        for node in nodes:
            match node:
                case ast.withitem(value, ast.Name(name)) | ast.Assign([ast.Name(name)], value):
                    opened.update([name] * (value in opened))
        for call in calls:
            if (places := self._places(call, opened, found.names)) is not None:
                found.places.update(places)
                part: ast.AST | None = call
                while part is call or isinstance(part, ast.Attribute | ast.Name):
                    found.nodes.add(part)
                    part = call.func if part is call else getattr(part, "value", None)
        return found

    def _places(self, call: ast.Call, opened: set[object], naming: set[ast.AST]) -> set[str] | None:
        """None if it may do anything else."""

        def is_open(node: ast.AST | None) -> bool:
            return getattr(node, "id", node) in opened

        def written(node: ast.AST | None, suffix: str = "") -> set[str] | None:
            if node is None or is_open(node):
                return None if node is None else set()
            names = self._patterns(node, self._arguments)
            # Libraries find files such as .env by themselves.
            if any(re.search(r"[*?\[]|(^|/)(\.\w|~)", name) for name in names):
                return None
            naming.update(ast.walk(node))
            return names | {name + suffix for name in names}

        if magic := magic_in(call):
            text = " ".join([magic[0], *magic[1]]).removeprefix("! ")
            if file := _SHELL_WRITES.fullmatch(text):
                return written(ast.Constant(file[1]))
            return (
                set(text.split()[-1:])
                if _SHELL_SENDS.fullmatch(text)
                else _LEAVES_NO_FILE.fullmatch(text) and set()
            )
        name, owner = self._called(call), getattr(call.func, "value", None)
        method, options = name.rpartition(".")[2], {each.arg: each.value for each in call.keywords}
        first, second, *_ = *call.args, None, None
        if _SENDS.fullmatch(name):
            hosts = [_HOST.findall(url) or ["*"] for url in self._patterns(first, self._arguments)]
            return {f"//{each[0]}" for each in hosts}
        if name == "open" or (method == "open" and self._patterns(owner, self._arguments) != {"*"}):
            path, modes = first if name == "open" else owner, self._modes(call, name == "open")
            return set() if modes <= {"r", "rb"} else None if "*" in modes else written(path)
        if name in ("json.dump", "pickle.dump", "joblib.dump"):
            return written(second)
        if name in _SUFFIXES or name == "sqlite3.connect" or _EXPORTS.fullmatch(method):
            return written(first, ".png" if method == "savefig" else _SUFFIXES.get(name, ""))
        if method in ("write_text", "write_bytes", "touch", "mkdir") and not name.startswith("os."):
            return written(owner)
        is_into_open = (
            (is_open(owner) and _OF_OPENED.fullmatch(method) and "attach" not in ast.unparse(call).lower())
            or (name == "print" and is_open(options.get("file")))
            or (method == "to_sql" and is_open(second or options.get("con")))
        )
        return set() if is_into_open or _ONLY_LOOKS.fullmatch(name) else None

    def _modes(self, call: ast.Call, position: int) -> set[str]:
        given = [*call.args[position:], *(each.value for each in call.keywords if each.arg == "mode")]
        return self._patterns(given[0], self._arguments) if given else {"r"}

    def readable(self, nodes: Sequence[ast.AST]) -> set[str]:
        """Patterns for all the places that this code could read."""
        found, skipped = set[str](), self._naming
        for node in nodes:
            if isinstance(node, ast.Call):
                found.update(self._read_by(node))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [n.name for n in node.names]
                found.update("*" for each in modules if not _is_installed(str(each).partition(".")[0]))
            if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp) and node not in skipped:
                found.update(*map(words_in, self._patterns(node, ())))
        return found

    def _read_by(self, call: ast.Call) -> Iterator[str]:
        name, owner = self._called(call), getattr(call.func, "value", None)
        if magic := magic_in(call):
            text = " ".join([magic[0], *magic[1]]).removeprefix("! ")
            is_known = _LEAVES_NO_FILE.fullmatch(text) or _SHELL_WRITES.fullmatch(text)
            is_known = is_known or re.match(r"(load_ext|matplotlib|autoreload|config|env|oryx)\b", text)
            yield from () if is_known else ["*"]
        elif name.split(".")[-1] == "open" and self._modes(call, name == "open") <= {"w", "a", "wb", "ab"}:
            return
        elif _READS_ANYTHING.fullmatch(name):
            yield "*"
        elif name.partition(".")[0] in _NETWORK:
            urls = self._patterns(next(iter(call.args), None), ())
            yield from (f"//{(_HOST.findall(url) or ['*'])[0]}" for url in urls)
        else:
            is_a_modules = isinstance(owner, ast.Name | ast.Attribute) and name.split(".")[0] in LIBRARIES
            if owner and name.rpartition(".")[2] in _READS_ITS_OWNER and not is_a_modules:
                paths = [owner, *call.args[:1]] if name.endswith(".open") and "Path" not in name else [owner]
            elif _READS.fullmatch(name):
                paths = [*call.args, *(each.value for each in call.keywords), ast.Constant(".")][:1]
            else:
                return
            for path in paths:
                yield from self._patterns(path, ())

    def overlap(self, places: Collection[str], patterns: Collection[str]) -> bool:
        """Whether a pattern could name one of the places, a folder around it, or a file inside it."""
        return any(self._could_name(pattern, place) for place in places for pattern in patterns)

    def _could_name(self, pattern: str, place: str) -> bool:
        if place.startswith("//"):
            is_a_host = pattern.startswith("//") and (fnmatch(place, pattern) or fnmatch(pattern, place))
            return pattern == "*" or is_a_host
        if host := _HOST.search(place):  # a bucket's name may be given by itself
            return pattern == host[1] or self._could_name(pattern, f"//{host[1]}")
        path = os.path.normpath(os.path.join(self._folder, place))
        full = os.path.normpath(os.path.join("" if pattern[:1] == "*" else self._folder, pattern))
        return not pattern.startswith("//") and (
            fnmatch(path, full)
            or fnmatch(path, os.path.join(full, "*"))
            or full.startswith(path + os.sep)
            or os.path.basename(full) == os.path.basename(path)
        )


def _passed(node: ast.AST, functions: dict[str, list[ast.arg]]) -> Iterator[tuple[str | None, ast.expr]]:
    """The values that may be given to a function's or a task's parameters, by name."""
    match node:
        case ast.keyword(name, value):
            yield name, value
        case ast.Dict(keys, values):
            yield from zip(
                [str(getattr(key, "value", "")).split(".")[-1] for key in keys], values, strict=True
            )
        case ast.Call(ast.Name(name), values):
            yield from zip([each.arg for each in functions.get(name, ())], values, strict=False)


def words_in(text: str) -> set[str]:
    """The places that a text could name, alone or inside a query or a command."""
    words = {text, *re.split(r"""[\s'"(),;=]+|:///""", text)}
    hosts = {f"//{host}" for host in _HOST.findall(text)}
    return {word for word in words if len(word) < 500 and re.search(r"[^\W_]", word)} | hosts


@cache
def _is_installed(module: str) -> bool:
    """Any other module is the user's own, and may name any file."""
    folders = [each for each in sys.path if each.endswith("-packages")]
    return module in LIBRARIES or module == "oryxnb" or PathFinder.find_spec(module, folders) is not None
