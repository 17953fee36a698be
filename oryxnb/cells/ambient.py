"""The state outside the notebook's names that shapes what a cell computes and shows."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from oryxnb.cells.looks import Look
from oryxnb.cells.reading import Reading, reading_of
from oryxnb.cells.setup import setups_in
from oryxnb.fingerprint import settings
from oryxnb.fingerprint.origins import is_user_module
from oryxnb.fingerprint.usage import usage_of
from oryxnb.fingerprint.values import digest_text, digest_value

DRAWING = settings.MATPLOTLIB, settings.COLOURS


def read() -> dict[str, str]:
    """A digest of each setting, by a name for it. A library that is not imported has its defaults."""
    found: dict[str, Any] = dict(settings.read_all())
    found["the working folder"], found[settings.ZONE] = os.getcwd(), settings.time_zone()
    return {label: digest_value(value) for label, value in found.items()}


def open_figures() -> bool:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return bool(pyplot and pyplot.get_fignums())


def wake_matplotlib() -> None:
    """The first figure of a kernel teaches IPython to show figures."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(pyplot.figure())


def library_of(name: str, reading: Reading, namespace: dict[str, Any]) -> str | None:
    """The library whose module, class, function or own object a name stands for."""
    for node in reading.nodes if reading.imports else ():
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name.partition(".")[0]) == name:
                    return _installed(getattr(node, "module", None) or alias.name)
    value = namespace.get(name)
    if isinstance(value, ModuleType):
        return _installed(value.__name__)
    is_named = isinstance(value, type) or type(value).__name__ in ("function", "builtin_function_or_method")
    is_named |= type(value).__name__ in ("method", "BuiltinWrapper") and hasattr(value, "__oryx_original__")
    if is_named:
        return _installed(str(value.__module__)) if name != "open" else None
    return _keeper_of(name, value)


def _keeper_of(name: str, value: Any) -> str | None:
    """As after `from mpmath import mp`: the library holds the very object, under the same name."""
    home = str(type(value).__module__).split(".")
    for depth in range(len(home), 0, -1) if value is not None else ():
        if getattr(sys.modules.get(".".join(home[:depth])), "__dict__", {}).get(name) is value:
            return _installed(home[0]) if home[0] != "__main__" else None
    return None


def _installed(module: str) -> str | None:
    top = module.partition(".")[0]
    return None if (top in sys.modules and is_user_module(top)) or top == "None" else top


class Setups:
    """The statements so far that may have set up a library, each with the values that it named."""

    def __init__(self) -> None:
        self._done: dict[str, None] = {}
        self.seeded: set[str] = set()  # libraries with a generator of their own, which can't be read

    @property
    def digest(self) -> str:
        return digest_text(" ".join(self._done))

    def note(self, reading: Reading, namespace: dict[str, Any], looks: Iterable[Look]) -> list[str]:
        """After a cell that reached these values. Gives a name for each such statement that it has."""
        functions = {function for look in looks for function in look.functions}
        places = [(reading_of(usage_of(each.__code__).source), each.__globals__) for each in functions]
        bodies = [(body, names) for each, names in places for body in each.bodies]
        bodies += [(body, namespace) for body in reading.bodies if body.name in reading.called]
        found = self._in(reading, namespace, "")
        inner = sorted(each for body, names in bodies for each in self._in(body, names, reading.text))
        for _, digest in found + inner:
            self._done.pop(digest, None)
            self._done[digest] = None
        return [name for name, _ in found + inner]

    def _in(self, reading: Reading, namespace: dict[str, Any], caller: str) -> list[tuple[str, str]]:
        found = []
        for library, name, node in setups_in(reading, lambda name: library_of(name, reading, namespace)):
            named = sorted(
                {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} & namespace.keys()
            )
            values = [Look(namespace[each], namespace).digest for each in named if each != "get_ipython"]
            found.append((name, digest_text(f"{ast.unparse(node)}{values}{caller}")))
            self.seeded.update([library] * ("seed" in name.lower()))
        return found
