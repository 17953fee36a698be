"""A quick look at a value, to tell whether a cell has changed it.

Every cell that runs takes these, so a look has a fixed allowance, and samples what is larger. It only says
which cells are stale. The cache's keys never rest on one.
"""

from __future__ import annotations

import sys
from collections import deque
from functools import partial
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

from oryxnb.cells.arrays import is_array, is_frame, is_table, root_of
from oryxnb.fingerprint import contents
from oryxnb.fingerprint.origins import is_user_class, is_user_function
from oryxnb.fingerprint.shapes import ATOMS, cell_value
from oryxnb.fingerprint.usage import usage_of
from oryxnb.fingerprint.values import digest_text, digest_value
from oryxnb.tasks import Task

_MOST_OBJECTS, _MOST_ITEMS, _MOST_BYTES, _MOST_COLUMNS, _SAMPLE = 600, 5000, 2 << 20, 40, 32
_DIGESTED_AS_THEY_ARE = {
    "builtins",
    "datetime",
    "decimal",
    "fractions",
    "pathlib",
    "random",
    "re",
    "itertools",
}
_DIGESTED_AS_THEY_ARE |= {"numpy", "uuid", "zoneinfo"}


def is_task(item: Any) -> bool:
    return isinstance(item, type) and issubclass(item, Task)


class Look:
    def __init__(self, value: Any, namespace: dict[str, Any]) -> None:
        self.is_whole = True  # nothing was sampled or left out
        self.is_table = is_table(value) or is_array(value)
        self.parts: set[int] = set()  # the ids of what can change within it
        self.reads: set[str] = set()  # the globals that its code reads when it is called
        self.changes: set[str] = set()  # and those that it plainly changes
        self.functions: list[FunctionType] = []
        self.modules: set[str] = set()
        if type(value) in ATOMS and sys.getsizeof(value) < _MOST_BYTES:
            self.digest = digest_value(value)
            return
        self._namespace, self._bytes = namespace, _MOST_BYTES
        words, seen, pending = [], dict[int, int](), [value]
        for item in islice(pending, _MOST_OBJECTS):
            if id(item) in seen and type(item) not in ATOMS and type(item) is not tuple:
                words.append(str(seen[id(item)]))
                continue
            seen.setdefault(id(item), len(words))
            try:
                word, inner = self._open(item)
            except Exception:  # an object may refuse with any error
                word, inner, self.is_whole = "", [], False
            words.append(f"{type(item).__name__} {len(inner)} {word}")
            pending += inner
        self.is_whole &= len(pending) <= _MOST_OBJECTS
        self.digest = digest_text("\n".join(words))

    def _open(self, item: Any) -> tuple[str, list[Any]]:
        """What can be said of the item itself, and what is within it."""
        kind = type(item)
        if kind in ATOMS:
            is_long = kind in (str, bytes) and len(item) > _MOST_BYTES
            self.is_whole &= not is_long
            return digest_value(item[:: len(item) // _SAMPLE] if is_long else item), []
        if kind is FunctionType or issubclass(kind, type | ModuleType):
            return self._code(item)
        if kind is MethodType:
            return "", [item.__func__, item.__self__]
        if kind in (staticmethod, classmethod, property, partial):
            return "", [
                getattr(item, name, None) for name in ("__func__", "fget", "func", "args", "keywords")
            ]
        library = kind.__module__.partition(".")[0]
        self.modules.add(library)
        if kind not in (tuple, frozenset):
            self.parts.add(id(item))
        if is_table(item) or is_array(item):
            return self._table(item), []
        if isinstance(item, dict):
            return str(len(item)), [*self._some(item.keys()), *self._some(item.values())]
        if isinstance(item, list | tuple | set | frozenset | deque):
            items = self._some(item)
            if not ATOMS.issuperset(map(type, items)):
                return str(len(item)), items
            return f"{len(item)} {digest_value(set(items) if isinstance(item, set) else items)}", []
        attributes = getattr(item, "__dict__", None)
        if is_user_class(kind):
            slots = [getattr(item, name, None) for name in getattr(kind, "__slots__", ())]
            return "", [kind, attributes, *slots]
        if library in _DIGESTED_AS_THEY_ARE and kind.__name__ not in ("NpzFile", "generator"):
            return digest_value(item), []
        self.is_whole = False
        if type(attributes) is not dict or library in ("matplotlib", "oryxnb", "logging", "ipywidgets"):
            return "", []
        # What a library keeps in private changes when it is merely used.
        public = {name: each for name, each in attributes.items() if name[0] != "_" or name == "__wrapped__"}
        return str(list(public)), list(public.values())

    def _some(self, items: Any) -> list[Any]:
        if len(items) <= _MOST_ITEMS:
            return list(items)
        self.is_whole = False
        if isinstance(items, list | tuple):
            return [*items[:: len(items) // _SAMPLE], items[-1]]
        return list(islice(items, _SAMPLE))

    def _table(self, table: Any) -> str:
        size = table.size * 64 if not is_array(table) or table.dtype.hasobject else table.nbytes
        is_wide = is_frame(table) and table.ndim > 1 and table.shape[1] > _MOST_COLUMNS
        if is_array(table):
            self.parts.add(id(root_of(table)))
        if size <= self._bytes and not is_wide:
            self._bytes -= size + (0 if is_array(table) else _MOST_BYTES // 8)
            return digest_value(table)
        self.is_whole = False
        if self._bytes < 0:
            return str(table.shape)
        self._bytes -= _MOST_BYTES // 4
        if is_array(table):
            return f"{table.shape}{digest_value(table.flat[:: table.size // 256 + 1])}"
        rows = slice(None, None, len(table) // _SAMPLE + 1)
        if is_wide:
            sample = [table.columns, table.iloc[rows, :: table.shape[1] // _MOST_COLUMNS + 1]]
        else:
            sample = table.iloc[rows] if is_frame(table) else table[rows]
        return f"{table.shape}{digest_value(sample)}"

    def _code(self, item: Any) -> tuple[str, list[Any]]:
        if isinstance(item, ModuleType):
            self.modules.add(item.__name__.partition(".")[0])
            return item.__name__, []
        if is_task(item):  # its newest definition wins, and its own fingerprint follows what it reads
            return item.__name__, []
        if isinstance(item, type) and is_user_class(item):
            self.parts.add(id(item))
            members = {k: v for k, v in vars(item).items() if not contents.is_generated(item, k, v)}
            return f"{item.__name__}{contents.annotations_of(item)}", [members, item.__bases__]
        if isinstance(item, type) or not is_user_function(item):
            self.modules.add(str(item.__module__).partition(".")[0])
            return f"{item.__module__}.{item.__qualname__}", [getattr(item, "__wrapped__", None)]
        usage = usage_of(item.__code__)
        self.functions.append(item)
        if item.__globals__ is self._namespace:
            self.reads |= usage.globals
            self.changes |= usage.changed & usage.globals
        closed = [cell_value(cell) for cell in item.__closure__ or ()]
        return usage.digest, [item.__defaults__, item.__kwdefaults__, tuple(closed)]
