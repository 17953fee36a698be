"""Reloading the local modules that were edited since they were imported, or whose files have changed.

Restart & Run All would import the edited file, so a plan must too.
"""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import resolve_name
from itertools import accumulate
from types import ModuleType
from typing import Any

from oryxnb.basics import no_warnings
from oryxnb.errors import OryxError
from oryxnb.fingerprint.files import signature
from oryxnb.fingerprint.origins import is_installed
from oryxnb.fingerprint.scopes import name_bound_by, own_nodes
from oryxnb.fingerprint.syntax import LoadedSources, ReloadedCode, nested_code
from oryxnb.kernel import kernel
from oryxnb.tracking import variables
from oryxnb.tracking.imports import ImportReads, LocalImports, read_source

_IMPORTED = re.compile(r"from +([\w.]+) +import|^import +(\w+\.[\w.]+)", re.MULTILINE)
_started = time.time()


def reload_edited(namespaces: Iterable[dict[str, Any]], names_used: set[str]) -> bool:
    """Reload the edited local modules, and then those that import them. Only a failure in use is raised."""
    homes = list({id(namespace): namespace for namespace in namespaces}.values())
    used = [name for home in homes for name in [home.get("__name__"), *_imports(home)]]
    imports = _import_graph([*used, *sorted(kernel[LocalImports].names)])
    behind = kernel[LocalImports].behind
    outdated = [name for name in imports if name in behind or _is_edited(sys.modules[name])]
    for name in outdated:
        outdated += [user for user, own in imports.items() if name in own and user not in outdated]
    if not outdated:
        return False
    failures = _reload_all(outdated[:], imports)
    if failures and "IPython.extensions.autoreload" not in sys.modules:
        in_use = _import_graph([name for home in homes for name in _named_modules(home, names_used)])
        for name, error in failures.items():
            if name in in_use:
                raise error
    return len(failures) < len(outdated)


def _reload_all(pending: list[str], imports: dict[str, set[str]]) -> dict[str, Exception]:
    """Each after those that it imports. In a circle, each at the line that imports it, as Python does."""
    before = {name: dict(vars(sys.modules[name])) for name in pending}
    finished = {name: position for position, name in enumerate(list(sys.modules))}
    failures: dict[str, Exception] = {}
    behind = kernel[LocalImports].behind

    def reload(name: str) -> None:
        if name not in pending:
            return
        pending.remove(name)
        try:
            _reload(sys.modules[name], before[name])
        except Exception as error:  # the module's own code ran
            failures[name] = error
            raise
        behind.discard(name)
        behind.update(user for user in pending if name in imports[user])

    while pending:
        with suppress(Exception):  # it is among the failures
            if ready := next((name for name in pending if imports[name].isdisjoint(pending)), None):
                reload(ready)
            else:
                with _before_each_import(reload):  # Python entered the circle at the one it finished last
                    reload(max(pending, key=finished.__getitem__))
    behind.update(name for name in failures if not imports[name].isdisjoint(before.keys() - failures.keys()))
    return failures


@contextmanager
def _before_each_import(action: Callable[[str], None]) -> Iterator[None]:
    """Call it with each module that an import statement in this thread may mean, packages first."""
    plain, thread = builtins.__import__, threading.get_ident()

    def announcing(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if threading.get_ident() == thread:
            full = _absolute("." * level + name, globals or {})
            for each in accumulate(full.split("."), "{}.{}".format):
                action(each)
            listed = getattr(sys.modules.get(full), "__dict__", {}).get("__all__", ())
            for each in listed if fromlist and "*" in fromlist else fromlist or ():
                action(f"{full}.{each}")
        return plain(name, globals, locals, fromlist, level)

    builtins.__import__ = announcing
    try:
        yield
    finally:
        builtins.__import__ = plain


def local_namespaces() -> list[dict[str, Any]]:
    return [vars(sys.modules[name]) for name in filter(is_local, list(sys.modules))]


def local_files() -> list[str]:
    """The source of each local module that is loaded, and the files that it read as it was imported."""
    paths = [each["__file__"] for each in local_namespaces()]
    return paths + [read for path in paths for read in kernel[ImportReads].get(path, ())]


def _import_graph(names: list[Any]) -> dict[str, set[str]]:
    imports: dict[str, set[str]] = {}
    for name in names:
        if name not in imports and is_local(name):
            imports[name] = _imports(vars(sys.modules[name]))
            names += imports[name]
    return imports


def _named_modules(namespace: dict[str, Any], names: set[str]) -> Iterator[Any]:
    """The modules behind some of a namespace's names."""
    yield namespace.get("__name__")
    yield from (namespace[name].__name__ for name in names if type(namespace.get(name)) is ModuleType)
    for node in _statements(namespace):
        if isinstance(node, ast.ImportFrom) and any(
            (a.asname or a.name) in {*names, "*"} for a in node.names
        ):
            yield _imported_name(node, namespace)


def is_local(name: str) -> bool:
    module = sys.modules.get(name)
    path = getattr(module, "__dict__", {}).get("__file__") or ""
    return path.endswith(".py") and not is_installed(path) and module is not sys.modules["__main__"]


def _imports(namespace: dict[str, Any]) -> set[str]:
    names = {value.__name__ for value in list(namespace.values()) if type(value) is ModuleType}
    found = [match[1] or match[2] for text in _texts(namespace) for match in _IMPORTED.finditer(text)]
    names |= {_absolute(name, namespace) for name in found}
    return set(filter(is_local, names)) - {namespace.get("__name__")}


def _is_edited(module: ModuleType) -> bool:
    path = module.__file__ or ""
    if not os.path.isfile(path):
        return False
    if any(signature(file) != then for file, then in kernel[ImportReads].get(path, {}).items()):
        return True
    text = read_source(path)
    if path not in kernel[LoadedSources]:  # imported before oryxnb was
        if os.path.getmtime(path) > _started:
            return True
        kernel[LoadedSources][path] = text
    try:
        return text != kernel[LoadedSources][path] and ast.dump(ast.parse(text)) != ast.dump(
            ast.parse(kernel[LoadedSources][path])
        )
    except SyntaxError:
        return True


def _reload(module: ModuleType, before: dict[str, Any]) -> None:
    """`before` is what it held before any module was reloaded, which is what others took from it."""
    path = module.__file__ or ""
    text = read_source(path)
    tree = ast.parse(text, path)
    users = list(_user_namespaces(module))
    keeps_state = any(isinstance(node, ast.Global) for node in ast.walk(tree))
    if keeps_state or any(_assigns_into(module, namespace, nodes) for namespace, nodes in users):
        raise OryxError(
            f"{os.path.basename(path)} or a file that it reads or imports has changed since it was "
            "imported, and reloading it here would lose "
            f"values set since. Restart the kernel, or run: "
            f'import importlib; importlib.reload(importlib.import_module("{module.__name__}"))'
        )
    kernel[ImportReads].pop(path, None)
    variables.put_back(path)
    exec(code := compile(tree, path, "exec", dont_inherit=True), vars(module))
    kernel[LocalImports].reloads += 1
    kernel[ReloadedCode][path] = set(nested_code(code))
    kernel[LoadedSources][path] = text
    linecache.checkcache(path)
    for namespace, _ in users:
        for bound, name in _taken_from(module, namespace).items():
            if name in vars(module) and (name not in before or namespace.get(bound, before) is before[name]):
                namespace[bound] = vars(module)[name]
                kernel[LocalImports].rebound[id(namespace), bound] = id(namespace[bound])


def _taken_from(module: ModuleType, namespace: dict[str, Any]) -> dict[str, str]:
    """The variables that were last bound by `from module import ...`, each with its name there."""
    taken: dict[str, str] = {}
    for text in _texts(namespace):
        with suppress(SyntaxError, ValueError), no_warnings():
            for statement in ast.parse(text).body:
                nodes = own_nodes([statement])[0]
                for name in map(name_bound_by, nodes):
                    taken.pop(name or "", None)
                for node in [each for each in nodes if isinstance(each, ast.ImportFrom)]:
                    source = sys.modules.get(_imported_name(node, namespace))
                    for bound, name in _bound_by(node, source).items():
                        taken.update({bound: name}) if source is module else taken.pop(bound, None)
    return taken


def _bound_by(node: ast.ImportFrom, source: ModuleType | None) -> dict[str, str]:
    if node.names[0].name != "*":
        return {each.asname or each.name: each.name for each in node.names}
    names = getattr(source, "__dict__", {})
    return {name: name for name in names.get("__all__") or [name for name in names if name[0] != "_"]}


def _absolute(name: str, namespace: dict[str, Any]) -> str:
    with suppress(ImportError):
        return resolve_name(name, namespace.get("__package__"))
    return name


def _imported_name(node: ast.ImportFrom, namespace: dict[str, Any]) -> str:
    return _absolute("." * node.level + (node.module or ""), namespace)


def _texts(namespace: dict[str, Any]) -> list[str]:
    """The source of a notebook's cells, or of a module."""
    path = namespace.get("__file__") or ""
    return namespace.get("_ih") or [kernel[LoadedSources].get(path) or "".join(linecache.getlines(path))]


def _statements(namespace: dict[str, Any]) -> list[ast.AST]:
    """A namespace's imports and assignments."""
    nodes: list[ast.AST] = []
    for text in _texts(namespace):
        with suppress(SyntaxError, ValueError), no_warnings():
            nodes += ast.walk(ast.parse(text))
    return [
        each
        for each in nodes
        if isinstance(each, ast.ImportFrom) or isinstance(getattr(each, "ctx", None), ast.Store)
    ]


def _user_namespaces(but: ModuleType) -> Iterator[tuple[dict[str, Any], list[ast.AST]]]:
    for module in [sys.modules[name] for name in ["__main__", *filter(is_local, list(sys.modules))]]:
        if module is not but:
            yield vars(module), _statements(vars(module))


def _assigns_into(module: ModuleType, namespace: dict[str, Any], nodes: list[ast.AST]) -> bool:
    held = {id(module), *(id(value) for value in vars(module).values() if isinstance(value, dict | list))}
    for node in nodes:
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        if root is not node and isinstance(root, ast.Name) and id(namespace.get(root.id)) in held:
            return True
    return False
