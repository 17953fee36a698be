"""What cells change in the user's own modules, as with `conf.N = 2` or `conf.choose("b")`."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from oryxnb.cells.looks import Look
from oryxnb.cells.reading import Reading
from oryxnb.cells.setup import chain_of, only_shows
from oryxnb.fingerprint.files import signature
from oryxnb.fingerprint.origins import is_user_module
from oryxnb.fingerprint.usage import usage_of
from oryxnb.kernel import kernel
from oryxnb.tracking import snapshots
from oryxnb.tracking.imports import LocalImports
from oryxnb.tracking.reloading import is_local

Attribute = tuple[str, str]  # a module's name, and a name in it
ABSENT = object()


def get(attribute: Attribute) -> Any:
    return getattr(sys.modules.get(attribute[0]), "__dict__", {}).get(attribute[1], ABSENT)


def put(attribute: Attribute, value: Any) -> None:
    if get(attribute) is not value and attribute[0] in sys.modules:
        names = vars(sys.modules[attribute[0]])
        names.pop(attribute[1]) if value is ABSENT else names.update({attribute[1]: value})


def edition(module: str) -> str:
    return signature(getattr(sys.modules.get(module), "__file__", None) or "")


def _own_modules(looks: Iterable[Look], imports: list[str]) -> list[str]:
    """Those of the user's that some values lead to, and those that they import."""
    names = {name for look in looks for name in (*look.modules, *(str(f.__module__) for f in look.functions))}
    found = [name for name in sorted(names.union(imports)) if _is_own(name)]
    for name in found:
        for value in list(vars(sys.modules[name]).values()):
            is_code = type(value).__name__ in ("module", "function", "type")
            home = getattr(value, "__module__", value.__name__) if is_code else None
            found += [home] if home and home not in found and _is_own(home) else []
    return found


def _homes(looks: list[Look]) -> list[str]:
    """The modules that hold any of these values, as after `from config import NAMES`."""
    local = kernel[LocalImports].names & sys.modules.keys()
    held = [look.objects for look in looks if look.parts and not look.functions] if local else []
    return [
        name
        for name in local
        if any(not ids.isdisjoint(map(id, list(vars(sys.modules[name]).values()))) for ids in held)
    ]


def _is_function(value: Any) -> bool:
    return type(value) is FunctionType


def _is_own(name: str) -> bool:
    return name != "__main__" and name in sys.modules and (is_local(name) or is_user_module(name))


class Snapshot:
    """Taken as a cell begins. It has values only if some statement is there for its effect."""

    def __init__(
        self, reading: Reading, looks: list[Look], mentions: set[str], namespace: dict[str, Any]
    ) -> None:
        self._reading, self._mentions, self._namespace = reading, mentions, namespace
        chains = filter(None, (chain_of(call.func) for call in reading.bare_calls))
        self.acts = bool(reading.changes) or not all(only_shows(["", *chain]) for chain in chains)
        only_imports = all(isinstance(each, ast.Import | ast.ImportFrom) for each in reading.body)
        self.names = [] if only_imports else _own_modules(looks, reading.imports + _homes(looks))
        self._modules = self.names if self.acts else []
        self.before = self._values()
        self._digests = {key: self.digest(value) for key, value in self.before.items()}
        self._copies = {key: snapshots.Snapshot() for key in self.before}
        for key, copy in self._copies.items():
            copy.add(self.before[key], [], whatever_it_costs=False)

    def _values(self) -> dict[Attribute, Any]:
        return {
            (module, name): value
            for module in self._modules
            for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items())
            if name[:2] != "__" and type(value).__name__ != "module"
        }

    def digest(self, value: Any) -> str:
        return "" if _is_function(value) else Look(value, self._namespace).digest

    def assigned(self) -> set[Attribute]:
        """Also what it or its functions plainly assign, which may have had that value already."""
        now = self._values()
        found = {
            key for key in {*now, *self.before} if now.get(key, ABSENT) is not self.before.get(key, ABSENT)
        }
        if "reload" in self._reading.mentions:
            found = set()
        codes = [
            usage_of(now[key].__code__) for key in now if key[1] in self._mentions and _is_function(now[key])
        ]
        changed = {name for usage in codes for name in usage.changed & usage.globals}
        found.update(key for key in now if key[1] in changed and self._reading.bare_calls)
        return found | self._targets(self._reading.nodes)

    def _targets(self, nodes: Iterable[ast.AST | None]) -> set[Attribute]:
        found = set()
        for node in nodes:
            match node:
                case ast.Attribute(ast.Name(name), attribute, ast.Store()):
                    owner = self._namespace.get(name)
                    if isinstance(owner, ModuleType) and _is_own(owner.__name__):
                        found.add((owner.__name__, attribute))
        return found

    def built_on(self, earlier: dict[Attribute, Any], is_repeat: bool) -> set[Attribute]:
        """What the cell found as it had left it, and has added to, or kept by skipping a branch."""
        nodes, body = self._reading.nodes, self._reading.body
        own = {key for key, value in earlier.items() if self.before.get(key, ABSENT) is value}
        own -= self._targets(each for node in body if isinstance(node, ast.Assign) for each in node.targets)
        added = self._targets(node.target for node in nodes if isinstance(node, ast.AugAssign))
        kept = {key for key in self._targets(nodes) & own if get(key) is earlier[key] and not is_repeat}
        return own & (added | kept)

    def changed_in_place(self) -> dict[Attribute, list[Callable[[], object]]]:
        """Each with the steps that would undo it, or none if no steps can."""
        return {
            key: [step.take for step in copy.steps_back() if copy.is_whole]
            for key, copy in self._copies.items()
            if self.digest(self.before[key]) != self._digests[key]
        }

    def original(self, attribute: Attribute) -> tuple[str, Any]:
        """With the edition of its module, which is empty if the module was not seen before the cell."""
        is_seen = attribute[0] in self._modules
        return edition(attribute[0]) if is_seen else "", self.before.get(attribute, ABSENT)
