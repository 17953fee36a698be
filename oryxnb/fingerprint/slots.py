"""The places where code keeps values: globals, closures, class attributes and libraries' settings."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from functools import partial
from types import CellType
from typing import Any, NamedTuple

from oryxnb.fingerprint.shapes import cell_value
from oryxnb.fingerprint.values import Digested

Key = tuple[int, str]


class _Unbound:
    """What a name holds before anything is assigned to it."""

    __oryx_frozen__ = True

    def __oryx_fingerprint__(self) -> None:
        return None


UNBOUND = _Unbound()


class Place(NamedTuple):
    key: Key
    get: Callable[[], Any]
    put: Callable[[Any], object]


def in_dict(names: dict[str, Any], name: str) -> Place:
    def put(value: Any) -> object:
        return names.pop(name, None) if value is UNBOUND else names.update({name: value})

    return Place((id(names), name), partial(names.get, name, UNBOUND), put)


def in_class(cls: type, name: str) -> Place:
    def put(value: Any) -> None:
        delattr(cls, name) if value is UNBOUND else setattr(cls, name, value)

    return Place((id(cls), name), partial(vars(cls).get, name, UNBOUND), put)


def in_closure(cell: CellType, name: str) -> Place:
    return Place((id(cell), name), partial(cell_value, cell), partial(setattr, cell, "cell_contents"))


def fixed(holder: Any, name: str, value: Any) -> Place:
    """For a value that no code can bind again, such as a default."""
    return Place((id(holder), name), lambda: value, lambda _: holder)  # which keeps the holder's id in use


class Slot:
    """A place, and what it held when it was last looked at."""

    def __init__(self, place: Place, label: str, slots: Slots) -> None:
        self.place, self.key, self.label, self._project = place, place.key, label, slots.project
        self.held = place.get()
        self.value = slots.digested(self.held)
        self._in_any_order = ""

    def digest_in_any_order(self) -> str:
        """For words that are only counted or looked up.

        From list(set(...)), their order differs in each process.
        """
        if not self._in_any_order:
            is_words = type(self.held) is list and set(map(type, self.held)) == {str}
            self._in_any_order = (
                Digested(sorted(self.held), self._project).digest if is_words else self.value.digest
            )
        return self._in_any_order

    def as_it_is(self) -> Slot:
        """A copy that stays as it is when the value changes."""
        kept = copy.copy(self)
        kept._in_any_order = self._in_any_order or self.value.digest
        return kept

    def refresh(self) -> bool:
        """Look again, and say whether the value has changed."""
        held, before = self.place.get(), self.value
        if held is self.held and not before.mutable:
            return False
        self.held, self.value, self._in_any_order = held, Digested(held, self._project, by_seed=True), ""
        return self.value.digest != before.digest or self.value.code != before.code


class Slots:
    """The slots that one plan's tasks reach. A value that many of them read is digested once."""

    def __init__(self, reuse_large: bool = False) -> None:
        folder = os.getcwd()
        self.project = folder if os.path.dirname(folder) != folder else None
        self.by_key: dict[Key, Slot] = {}
        self._reuse_large = reuse_large
        self._earlier: Mapping[Key, Slot] = {}

    def get(self, place: Place, label: str) -> Slot:
        slot = self._earlier.get(place.key) or self.by_key.get(place.key)
        return slot or self.by_key.setdefault(place.key, Slot(place, label, self))

    def digested(self, value: Any) -> Digested:
        return Digested(value, self.project, self._reuse_large, by_seed=True)

    def with_earlier(self, earlier: Mapping[Key, Slot]) -> Slots:
        """The same slots, with some of them as they were before tasks changed them."""
        other = copy.copy(self)
        other._earlier = earlier
        return other
