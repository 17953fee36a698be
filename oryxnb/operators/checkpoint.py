"""Putting an operator's attributes back as they were.

Containers, arrays, frames and the user's own objects are refilled in place, so whatever shares them still
does. Another library's object is swapped for its earlier copy if it has changed, and left alone if it can't
be pickled: a connection.
"""

from __future__ import annotations

import io
import pickle
from collections import deque
from collections.abc import Collection
from functools import partial
from operator import is_
from types import MethodType, SimpleNamespace
from typing import Any

from oryxnb.fingerprint.origins import is_user_class
from oryxnb.operators.records import IMMUTABLE
from oryxnb.operators.state import ABSENT, Stateful, attributes_of

_CONTAINERS = (dict, list, set, deque)
_LARGE = 1 << 20  # bytes


def _contents(holder: Any) -> list[Any]:
    if isinstance(holder, _CONTAINERS) and not isinstance(holder, dict):
        return list(holder)
    mapping = holder if isinstance(holder, dict) else attributes_of(holder)
    return [*mapping, *mapping.values()]


def _holds(holder: Any, contents: list[Any]) -> bool:
    now = _contents(holder)
    return len(now) == len(contents) and all(map(is_, now, contents))


def _refill(holder: Any, contents: list[Any]) -> None:
    if isinstance(holder, (list, deque, set)):
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(contents)
        return
    half = len(contents) // 2
    mapping = holder if isinstance(holder, dict) else vars(holder)
    for key in list(holder if mapping is holder else attributes_of(holder)):
        del mapping[key]
    mapping.update(dict(zip(contents[:half], contents[half:], strict=True)))


def _is_users(item: Any) -> bool:
    kind = type(item)
    return hasattr(item, "__dict__") and (
        issubclass(kind, (Stateful, SimpleNamespace)) or is_user_class(kind)
    )


def _pickled(item: Any) -> bytes | None:
    """None for code, and for what hashes by its content, such as a timestamp: neither changes."""
    hashing: Any = type(item).__hash__
    if callable(item) or hashing not in (None, object.__hash__):
        return None
    try:
        return pickle.dumps(item)
    except Exception:  # a connection or a client, each refusing in its own way
        return None


def _put_back(item: Any, earlier: Any) -> Any:
    """The item itself, if it can be made as it was in place."""
    kind = type(item).__name__
    if (
        kind == "ndarray"
        and (item.shape, item.dtype) == (earlier.shape, earlier.dtype)
        and item.flags.writeable
    ):
        item[...] = earlier
    elif isinstance(item, (io.StringIO, io.BytesIO)) or (
        kind in ("Series", "DataFrame") and hasattr(item, "iloc")
    ):
        item.__setstate__(earlier.__getstate__())
    else:
        return earlier
    return item


class Saved:
    """One attribute of an operator. With `libraries=False`, a library's objects are not looked into."""

    def __init__(self, operator: Stateful, name: str, value: Any, libraries: bool = True) -> None:
        self._operator, self._name, self._value = operator, name, value
        self._holders: list[tuple[Any, list[Any]]] = []
        self._pickled: list[tuple[Any, bytes]] = []
        inherited = getattr(type(operator), name, ABSENT)
        to_do, met = [inherited if self._value is ABSENT else self._value], {id(operator), id(ABSENT)}
        while to_do:
            item = to_do.pop()
            if id(item) in met or type(item) in IMMUTABLE or isinstance(item, type):
                continue
            met.add(id(item))
            if isinstance(item, (tuple, frozenset)):
                to_do += item
            elif isinstance(item, MethodType):
                to_do.append(item.__self__)
            elif isinstance(item, partial):
                to_do += item.func, item.args, item.keywords
            elif isinstance(item, _CONTAINERS) or _is_users(item):
                self._holders.append((item, contents := _contents(item)))
                if not IMMUTABLE.issuperset(map(type, contents)):
                    to_do += contents
            elif libraries and (pickled := _pickled(item)):
                self._pickled.append((item, pickled))

    @property
    def is_large(self) -> bool:
        return sum(len(then) for _, then in self._pickled) > _LARGE

    def _altered(self) -> list[tuple[Any, bytes]]:
        return [(item, then) for item, then in self._pickled if _pickled(item) not in (then, None)]

    def has_changed(self) -> bool:
        rebound = vars(self._operator).get(self._name, ABSENT) is not self._value
        return rebound or not all(_holds(*pair) for pair in self._holders) or bool(self._altered())

    def restore(self) -> None:
        swaps = {id(item): _put_back(item, pickle.loads(then)) for item, then in self._altered()}
        for holder, contents in self._holders:
            contents = [swaps.get(id(item), item) for item in contents] if swaps else contents
            if not _holds(holder, contents):
                _refill(holder, contents)
        if self._value is ABSENT:
            vars(self._operator).pop(self._name, None)
        else:
            vars(self._operator)[self._name] = swaps.get(id(self._value), self._value)


class Checkpoint:
    """All of an operator's attributes, and the containers that its class holds for it.

    `lookups` are attributes whose library objects are taken not to change, and would be slow to copy.
    """

    def __init__(self, operator: Stateful, lookups: Collection[str] = ()) -> None:
        self.operator = operator
        names = set(attributes_of(operator))
        for kind in filter(is_user_class, type(operator).__mro__):
            names.update(n for n, v in vars(kind).items() if isinstance(v, _CONTAINERS) and n[:2] != "__")
        values = vars(operator)
        self._saved = {
            name: Saved(operator, name, values.get(name, ABSENT), name not in lookups) for name in names
        }

    def large(self) -> set[str]:
        return {name for name, saved in self._saved.items() if saved.is_large}

    def has_changed(self, names: Collection[str]) -> bool:
        return any(self._saved[name].has_changed() for name in names)

    def changes(self) -> dict[str, Saved]:
        """The attributes that have changed since, as they were."""
        added = attributes_of(self.operator).keys() - self._saved.keys()
        changed = {name: saved for name, saved in self._saved.items() if saved.has_changed()}
        return changed | {name: Saved(self.operator, name, ABSENT) for name in added}

    def restore(self) -> set[str]:
        """Gives the attributes that had changed."""
        for saved in (changes := self.changes()).values():
            saved.restore()
        return set(changes)
