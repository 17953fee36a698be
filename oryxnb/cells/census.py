"""Every object within a cell's inputs that can change, each under the path that leads to it.

Equal inputs give equal paths in any kernel. So a stored result can point into its inputs, and what the
cell did to them can be done again in place, where every other name for them sees it.
"""

from __future__ import annotations

import enum
import gc
import io
import random
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import is_
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from oryxnb.basics import copies_on_write, is_array, is_frame_or_series, own_attributes, slots_of
from oryxnb.cells.arrays import address, blocks_of, is_table, objects_in, root_of
from oryxnb.cells.doubt import Doubt
from oryxnb.fingerprint.origins import is_user_class
from oryxnb.fingerprint.shapes import ATOMS, module_sharing
from oryxnb.fingerprint.values import Digested

_MOST_OBJECTS = 200_000
_VALUES = {"pathlib", "fractions", "uuid", "pandas", "ipaddress", "typing", "dateutil"}
_CODE = (type, ModuleType, FunctionType, CodeType, FrameType)


class Kind(NamedTuple):
    """How one kind of object is read, compared and set."""

    read: Callable[[Any], Any]  # a shallow copy of what it holds
    put: Callable[[Any, Any], object] | None  # None if it can't be set
    by_digest: bool = False


def _refill(item: Any, items: list[Any]) -> None:
    if isinstance(item, dict):
        base: Any = OrderedDict if isinstance(item, OrderedDict) else dict
        base.clear(item)
        for key, value in zip(items[::2], items[1::2], strict=True):
            base.__setitem__(item, key, value)
    else:
        base = next(each for each in (list, deque, bytearray, set) if isinstance(item, each))
        base.clear(item)
        (set.update if base is set else base.extend)(item, items)


def _pairs(item: dict[Any, Any]) -> list[Any]:
    pairs = OrderedDict.items(item) if isinstance(item, OrderedDict) else dict.items(item)
    return [each for pair in pairs for each in pair]


_slots_of = lru_cache(256)(slots_of)  # every object that is stored is asked about


def read_slots(item: Any) -> list[Any]:
    """Names and values in turn."""
    found = []
    for name, slot in _slots_of(item.__class__).items():
        try:
            found += [name, slot.__get__(item)]
        except AttributeError:
            continue
    return found


def put_slots(item: Any, items: list[Any]) -> None:
    slots = _slots_of(item.__class__)
    for name in read_slots(item)[::2]:
        slots[name].__delete__(item)
    for name, value in zip(items[::2], items[1::2], strict=True):
        slots[name].__set__(item, value)


def _put_array(array: Any, values: Any) -> None:
    array[...] = values


def _read_frame(frame: Any) -> Any:
    copy = frame.copy(deep=not copies_on_write())
    vars(copy).update(own_attributes(frame))
    return copy


def _put_frame(frame: Any, values: Any) -> None:
    frame.__setstate__(values.__getstate__())
    for name in own_attributes(frame):
        del vars(frame)[name]
    vars(frame).update(own_attributes(values))


KINDS = {
    "items": Kind(list, _refill),
    "pairs": Kind(_pairs, _refill),
    "object": Kind(read_slots, put_slots),
    "array": Kind(lambda array: array.copy(), _put_array, True),
    "frame": Kind(_read_frame, _put_frame, True),
    "Random": Kind(lambda each: each.getstate(), lambda each, state: each.setstate(state), True),
    "RandomState": Kind(lambda each: each.get_state(legacy=False), lambda each, s: each.set_state(s), True),
    "BitGenerator": Kind(lambda each: each.state, lambda each, state: setattr(each, "state", state), True),
    "sealed": Kind(lambda each: each, None, True),
}


@lru_cache(256)
def is_plain(kind: type) -> bool:
    """Whether all that its objects hold is in their attributes."""
    is_compiled = (type(vars(base).get("__new__")) is BuiltinFunctionType for base in kind.__mro__[:-1])
    is_python = all(base.__flags__ & (1 << 9) and not base.__flags__ & (1 << 8) for base in kind.__mro__[:-1])
    return kind.__name__ == "SimpleNamespace" or (is_python and not any(is_compiled))


def attributes_of(item: Any) -> dict[str, Any] | None:
    try:
        found = object.__getattribute__(item, "__dict__")
    except AttributeError:
        return None
    return found if type(found) is dict else None


def holds_a_pointer(item: Any) -> bool:
    return any(type(each).__module__ == "ctypes" for each in (attributes_of(item) or {}).values())


class Node(NamedTuple):
    item: Any
    path: str
    kind: str
    before: Any
    label: str  # of the input that it is in


class Census:
    """With `trusts_clients`, what can't be digested is taken to be a client, and left alone."""

    def __init__(self, roots: Iterable[tuple[str, Any]], trusts_clients: bool) -> None:
        self.nodes: dict[int, Node] = {}
        self.by_path: dict[str, Any] = {}
        self.paths: dict[int, str] = {}  # of all that a result may point to, by id
        self.sharing: list[Any] = []  # which of the objects are one, and which share memory
        self.owners: dict[int, list[Any]] = {}  # by the id of their memory's root, arrays and frames
        self._trusts_clients = trusts_clients
        pending = [(label, item, label) for label, item in roots]
        for label, item, _ in pending:
            if type(item) not in ATOMS:
                self.refer(label, item)
        for path, item, label in pending:
            if type(item) in ATOMS or issubclass(type(item), _CODE):
                continue
            if known := self.nodes.get(id(item)):
                self.sharing.append((path, known.path))
                self.by_path[path] = item
                continue
            for step, inner in self._enter(item, path, label):
                pending.append((xxh3_64_hexdigest(f"{path}/{step}".encode(errors="replace")), inner, label))
            if len(pending) > _MOST_OBJECTS:
                raise Doubt(f"{label} holds too many objects to check")
        self.sharing.sort()

    def refer(self, path: str, item: Any) -> None:
        self.by_path[path] = item
        self.paths.setdefault(id(item), path)

    def _add(self, item: Any, path: str, kind: str, label: str) -> Any:
        before = self._state(item, kind, reuse=True)
        self.nodes[id(item)] = Node(item, path, kind, before, label)
        self.refer(path, item)
        return before

    @staticmethod
    def _state(item: Any, kind: str, reuse: bool) -> Any:
        """With `reuse`, the fingerprint has just digested the large ones."""
        if not KINDS[kind].by_digest:
            return KINDS[kind].read(item)
        if kind == "array":
            return Digested(item, reuse_large=reuse).digest, (item.shape, item.dtype, item.flags.writeable)
        value = item if kind in ("frame", "sealed") else KINDS[kind].read(item)
        return Digested(value, reuse_large=reuse).digest, None

    def _enter(self, item: Any, path: str, label: str) -> Iterable[tuple[Any, Any]]:
        kind: Any = type(item)
        library = kind.__module__.partition(".")[0]
        attributes: list[tuple[Any, Any]] = [(".", own)] if (own := attributes_of(item)) is not None else []
        if isinstance(item, tuple | frozenset):
            return _within(item, label) + attributes
        if isinstance(item, dict):
            if "__builtins__" in item:
                return []  # a module's globals
            pairs = self._add(item, path, "pairs", label)
            attributes += [("default", item.default_factory)] if isinstance(item, defaultdict) else []
            if ATOMS.issuperset(map(type, pairs)):
                return attributes
            steps = [repr(key) if type(key) in ATOMS else at for at, key in enumerate(pairs[::2])]
            values = [each for each in zip(steps, pairs[1::2], strict=True) if type(each[1]) not in ATOMS]
            return [*values, *((f"key {at}", key) for at, key in _within(pairs[::2], label)), *attributes]
        if isinstance(item, list | deque | set | bytearray):
            items = self._add(item, path, "items", label)
            return _within(item if isinstance(item, set) else items, label) + attributes
        if is_array(item) or is_table(item):
            return self._enter_table(item, path, label)
        if isinstance(item, io.IOBase) and not item.closed:
            raise Doubt(f"{label} is an open file")
        if hasattr(kind, "cache_info") and hasattr(kind, "cache_clear"):
            raise Doubt(f"{label} remembers its answers, which may hide what it reads")
        if module_sharing(item) or library == "logging" or _is_a_constant(item):
            return []
        if generator := _kind_of_generator(item):
            self._add(item, path, generator, label)
            if generator == "object":
                return [("bits", item.bit_generator)]
            return [("seeds", item.seed_seq)] if generator == "BitGenerator" else []
        is_sealed = library in ("ipywidgets", "tqdm", "numba", "os") or holds_a_pointer(item)
        is_sealed |= library == "polars" and kind.__name__ in ("DataFrame", "Series")
        if is_plain(kind) and not is_sealed:
            slots = self._add(item, path, "object", label)
            return [*attributes, *zip(slots[::2], slots[1::2], strict=True)]
        if Digested(item).opaque:
            if self._trusts_clients:
                return []
            raise Doubt(f"{label} holds a {kind.__name__}, which can't be checked")
        self._add(item, path, "sealed", label)
        return [] if is_sealed else enumerate(gc.get_referents(item))

    def _enter_table(self, item: Any, path: str, label: str) -> list[tuple[Any, Any]]:
        is_exact = type(item).__name__ in ("ndarray", "DataFrame", "Series")
        self._add(item, path, "sealed" if not is_exact else "array" if is_array(item) else "frame", label)
        for array in [item] if is_array(item) else blocks_of(item):
            owners = self.owners.setdefault(id(root_of(array)), [])
            first = next((each for each in owners if is_array(each)), None)
            if first is not None and is_array(item):
                offset = address(item) - address(first)
                self.sharing.append(
                    (path, f"{self.paths[id(first)]} {offset} {item.strides} {first.strides}")
                )
            elif (
                owners
                and owners[0] is not item
                and (first is not None or is_array(item) or not copies_on_write())
            ):
                self.sharing.append((path, f"memory of {self.paths[id(owners[0])]}"))
            owners.append(item)
        columns = [item] if is_array(item) else _object_columns(item)
        added = own_attributes(item).items() if is_frame_or_series(item) else ()
        return [*_within([each for column in columns for each in objects_in(column)], label), *added]

    def changed(self) -> list[Node]:
        found = []
        for node in self.nodes.values():
            now = self._state(node.item, node.kind, reuse=False)
            if not KINDS[node.kind].by_digest:
                found += [node] * (len(now) != len(node.before) or not all(map(is_, now, node.before)))
            elif now != node.before:
                if KINDS[node.kind].put is None or now[1] != node.before[1]:
                    verb = "uses up" if hasattr(node.item, "__next__") else "changes"
                    raise Doubt(f"it {verb} {node.label} in a way that can't be done again")
                found.append(node)
        return found


def _object_columns(table: Any) -> list[Any]:
    """In the frame's order, which that of its blocks need not be."""
    if not any(block.dtype.hasobject for block in blocks_of(table)):
        return []
    columns = [table] if table.ndim == 1 else [column for _, column in table.items()]
    return [column.to_numpy() for column in columns if column.dtype == object]


def _within(items: Any, label: str) -> list[tuple[Any, Any]]:
    if ATOMS.issuperset(map(type, items)):
        return []
    if isinstance(items, set | frozenset):  # whose order differs from one kernel to the next
        if Digested(frozenset(items)).mutable and not all(map(_is_a_constant, items)):
            raise Doubt(f"{label} holds a set of objects")
        return []
    return [(at, item) for at, item in enumerate(items) if type(item) not in ATOMS]


def _is_a_constant(item: Any) -> bool:
    """What a library hashes by its value, as it does a date or a path, does not change."""
    kind: Any = type(item)
    if kind is BuiltinFunctionType:
        return item.__self__ is None or isinstance(item.__self__, ModuleType)
    if isinstance(item, enum.Enum):
        return True
    by_value = kind.__hash__ not in (None, object.__hash__) and kind.__name__ not in (
        "method",
        "method-wrapper",  # such as a counter's __next__
        "ReferenceType",
    )
    return (
        by_value
        and not is_user_class(kind)
        and (not is_plain(kind) or kind.__module__.partition(".")[0] in _VALUES)
    )


def _kind_of_generator(item: Any) -> str | None:
    if type(item) is random.Random:
        return "Random"
    if (module := sys.modules.get("numpy.random")) is None:
        return None
    if type(item) is module.Generator:
        return "object"  # all its state is its BitGenerator's
    return next(
        (name for name in ("RandomState", "BitGenerator") if isinstance(item, getattr(module, name))), None
    )
