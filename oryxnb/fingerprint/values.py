"""A value's digest: equal for equal values, across processes and hash seeds, and never sampled.

Pickle bytes can't serve: they vary with set order and with which equal strings are one object.
The user's functions and classes are only listed here; `code.py` follows them.
"""

from __future__ import annotations

import sys
import time
import weakref
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from oryxnb.fingerprint import libraries, models, shapes
from oryxnb.fingerprint.atoms import Atoms, digest_set
from oryxnb.fingerprint.bulk import LONG, digest_objects, spell, spell_plain
from oryxnb.fingerprint.origins import is_user_class, is_user_function, is_user_module, within
from oryxnb.fingerprint.shapes import ATOMS, Shape
from oryxnb.kernel import kernel

shapes.RULES |= libraries.RULES | models.RULES

_SLOW_SECONDS = 0.0005
_large: dict[int, tuple[weakref.ref[Any], bytes]] = {}


def digest_text(text: str) -> str:
    return xxh3_128_hexdigest(text.encode("utf-8", "surrogatepass"))


class Digested:
    """A value's digest, and what was met on the way through it.

    Paths under `project` count as relative, so the folder can move. With `reuse_large`, a frame or
    array that was digested before is assumed unchanged. With `by_seed`, a NumPy generator counts by its
    seed, since a task's own stream is made from that.
    """

    def __init__(
        self, value: Any, project: str | None = None, reuse_large: bool = False, by_seed: bool = False
    ) -> None:
        self.code: list[Any] = []
        self.modules: set[str] = set()  # of Python and of libraries, by their top name
        self.opaque: list[Any] = []  # the objects that can't be digested
        self.files: list[str] = []
        self.databases: list[str] = []
        self.caches: list[Any] = []
        self.generators: list[Any] = []
        self.mutable = self.stateful = self.names_project = self.uses_tasks = False
        self._project, self._reuse_large, self._by_seed = project, reuse_large, by_seed
        self._project_bytes = spell(project)[5:] if project else b""
        self._homes: set[str] = set()
        self._seen: dict[int, tuple[Any, bytes]] = {}
        self.digest = xxh3_128_hexdigest(self._walk(value))
        self._seen.clear()

    def _walk(self, value: Any) -> bytes:
        whole: list[bytes] = []
        stack: list[tuple[Any, Shape, Iterator[Any], list[bytes], float]] = []
        pending, parts = iter((value,)), whole
        while True:
            for item in pending:
                found = self._enter(item, len(stack))
                if isinstance(found, bytes):
                    parts.append(found)
                    continue
                if found.opaque or found.inert:
                    item, found = self._widen(item, found, stack)
                pending, parts = iter(found.parts), []
                stack.append((item, found, pending, parts, time.perf_counter()))
                break
            else:
                if not stack:
                    return whole[0]
                item, shape, _, done, started = stack.pop()
                pending, parts = stack[-1][2:4] if stack else (iter(()), whole)
                parts.append(self._leave(item, shape, done, started))

    def _enter(self, item: Any, depth: int) -> bytes | Shape:
        kind = type(item)
        if kind in ATOMS:
            if kind is str and self._project and within(item, self._project):
                self.names_project = True
                return b"@" + spell(item[len(self._project) :])
            return spell(item)
        if seen := self._seen.get(id(item)):
            return seen[1]
        if kind is list or kind is tuple:
            spelled = spell_plain(item)
            if spelled and not (self._project_bytes and self._project_bytes in spelled):
                self.mutable |= kind is list or len(item) > LONG
                return self._remember(item, b"#" + xxh3_128_digest(spelled))
            if len(item) > LONG and (found := digest_objects(item, self._project_bytes)):
                self.mutable = True
                self._remember(item, b"^" + spell(depth))
                return Shape(f"{kind.__name__} of objects", found)
        if kind is Atoms:
            self.mutable = True
            return item.digest(self._project_bytes) or Shape("list", item.items)
        if _is_user_code(item):
            self.code.append(item)
            name = item.__name__ if isinstance(item, ModuleType) else item.__qualname__
            return self._remember(item, b"&" + spell((len(self.code), name)))
        if kind not in (list, tuple, dict):
            self._note_module(item, kind)
        if kind in (set, frozenset) and len(item) > LONG and (known := digest_set(item, self._project_bytes)):
            self.mutable |= kind is set
            return self._remember(item, known)
        if self._reuse_large and (large := _large.get(id(item))) and large[0]() is item:
            return large[1]
        self._remember(item, b"^" + spell(depth))  # what a cycle back to this item sees
        shape = shapes.shape_of(item)
        self.mutable |= not shape.frozen
        self.stateful |= shape.stateful
        self.uses_tasks |= shape.uses_tasks
        self.files += shape.files
        self.databases += shape.databases
        if shape.cache:
            self.caches.append(item)
        if shape.generator:
            self.generators.append(item)
            if self._by_seed and (seed := getattr(getattr(item, "bit_generator", None), "seed_seq", None)):
                return shape._replace(parts=[type(item.bit_generator), seed.entropy, seed.spawn_key])
        return shape

    def _note_module(self, item: Any, kind: type) -> None:
        is_named = kind in (FunctionType, BuiltinFunctionType) or issubclass(kind, type)
        is_named |= kind.__name__ == "BuiltinWrapper"
        module = str(
            item.__name__ if issubclass(kind, ModuleType) else (item if is_named else kind).__module__
        )
        if module not in self._homes:
            self._homes.add(module)
            if module in sys.modules and not is_user_module(module):
                self.modules.add(module.partition(".")[0])
            if module == "oryxnb" or module.startswith(("oryxnb.operators", "oryxnb.datasets")):
                self.modules.add("pandas")  # through which flows and datasets read

    def _leave(self, item: Any, shape: Shape, parts: list[bytes], started: float) -> bytes:
        if shape.unordered:
            parts.sort()
        spelled = b"#" + xxh3_128_digest(spell(shape.tag) + b"".join(parts))
        if shape.large and not self.code and time.perf_counter() - started > _SLOW_SECONDS:
            key = id(item)
            _large[key] = (weakref.ref(item, lambda _: _large.pop(key, None)), spelled)
        elif shape.large:
            _large.pop(id(item), None)
        return self._remember(item, spelled)

    def _remember(self, item: Any, spelled: bytes) -> bytes:
        self._seen[id(item)] = (item, spelled)  # holding the item keeps its id from being reused
        return spelled

    def _widen(self, item: Any, shape: Shape, stack: list[Any]) -> tuple[Any, Shape]:
        """A library object that holds a socket or a lock is a client: its insides are noise."""
        outermost = None
        for depth in range(len(stack) - 1, -1, -1):
            if stack[depth][1].library:
                outermost = depth
            elif type(stack[depth][0]) not in (list, tuple, dict, set):
                break
        if outermost is not None:
            item = stack[outermost][0]
            del stack[outermost:]
            shape = shapes.client(item)
            self.files += shape.files
        if shape.opaque:
            self.opaque.append(item)
            if is_changed_by_use(item):
                self.mutable = True
                shape = shape._replace(parts=[*shape.parts, kernel[Uses].get(id(item), (item, 0))[1]])
        return item, shape


def is_changed_by_use(item: Any) -> bool:
    """Of values that can't be digested, a reader moves on and a picture gains lines. A cursor restarts."""
    kind = type(item)
    is_reader = (
        hasattr(kind, "__next__") and not hasattr(kind, "execute") and kind.__module__ != "unittest.mock"
    )
    return is_reader or hasattr(kind, "get_figure")


class Uses(dict[int, tuple[Any, int]]):
    """How many tasks have used each such value, by its id. That stands for the changes that can't be seen."""

    def note(self, item: Any) -> None:
        key = id(item)
        try:
            keeper = weakref.ref(item, lambda _: self.pop(key, None))
        except TypeError:
            keeper = item  # which keeps its id from being reused
        self[key] = (keeper, self.get(key, (item, 0))[1] + 1)


def _is_user_code(item: Any) -> bool:
    kind = type(item)
    if kind is FunctionType:
        return is_user_function(item)
    if issubclass(kind, type):
        return is_user_class(item)
    return issubclass(kind, ModuleType) and is_user_module(item.__name__)


def digest_value(value: Any) -> str:
    return xxh3_128_hexdigest(spell(value)) if type(value) in ATOMS else Digested(value).digest
