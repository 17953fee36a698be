"""What the user's modules keep between calls, as a `load()` under `@cache` or with a dict of its own does.

What a module keeps from a cell that read files stands for those files. A cell that uses it opens none, so it
takes them on. Once one has changed, the module forgets what it kept, as it would in Restart & Run All.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from oryxnb.cells import modules
from oryxnb.cells.modules import Attribute
from oryxnb.fingerprint.files import still_holds
from oryxnb.fingerprint.origins import is_user_class, is_user_function
from oryxnb.fingerprint.usage import Usage, usage_of
from oryxnb.tracking.caches import misses
from oryxnb.tracking.snapshots import Snapshot


class Memory(NamedTuple):
    place: Attribute
    files: dict[str, str]
    forget: list[Callable[[], object]]


class Memos:
    """Taken as a cell begins: the places in these modules where the code that it mentions may keep things."""

    def __init__(self, names: list[str], mentions: set[str]) -> None:
        self.answered: set[Attribute] = set()  # those that it found filled, and left so
        self.filled: set[Attribute] = set()  # those that hold what came from files
        self._before: dict[Attribute, tuple[Any, int, Snapshot]] = {}
        for place in _places(names, mentions):
            value, snapshot = modules.get(place), Snapshot()
            snapshot.add(value, [], whatever_it_costs=False)
            self._before[place] = value, misses(value) if _is_cache(value) else 0, snapshot

    @property
    def places(self) -> list[Attribute]:
        return list(self._before)

    def share(self, memories: list[Memory], files: dict[str, str]) -> dict[str, str]:
        """Add what the cell made the modules keep from its files. Gives the files behind all that it used."""
        used = {k: v for each in memories if each.place in self._before for k, v in each.files.items()}
        files = used | files
        filled = self._before.keys() & {each.place for each in memories}
        self.answered = {place for place in filled if modules.get(place) is self._before[place][0]}
        for place, (value, missed, snapshot) in self._before.items() if files else ():
            if _is_cache(value):
                forget = [value.cache_clear] * (misses(value) != missed)
            else:
                forget = [step.take for step in snapshot.steps_back()]
            forget += [partial(modules.put, place, value)] * (modules.get(place) is not value)
            memories += [Memory(place, files, forget)] * bool(forget)
        self.filled = self._before.keys() & {each.place for each in memories}
        return used


def forget_outdated(memories: list[Memory], places: list[Attribute]) -> None:
    for at, memory in reversed(list(enumerate(memories))):
        if memory.place in places and not all(still_holds(*each) for each in memory.files.items()):
            for step in memories.pop(at).forget:
                step()


def caches_at(places: list[Attribute]) -> list[Any]:
    return list(filter(_is_cache, map(modules.get, places)))


def _is_cache(value: Any) -> bool:
    return hasattr(type(value), "cache_clear")


def _places(names: list[str], mentions: set[str]) -> Iterator[Attribute]:
    values, changed = dict[Attribute, Any](), set[str]()
    words = list(mentions) if names else []
    for word in words:
        for name in names:
            if word in (members := vars(sys.modules[name])):
                values[name, word] = members[word]
                for usage in _usages(members[word]):
                    words += usage.mentions.difference(words)
                    changed |= usage.changed & usage.globals
    for place, value in values.items():
        is_object = type(value) is MethodType or is_user_class(type(value))
        if _is_cache(value) or is_object or (place[1] in changed and not isinstance(value, ModuleType)):
            yield place


def _usages(value: Any) -> Iterator[Usage]:
    """Of a function and those that it wraps, or of the methods of a class or an object."""
    owner = value.__self__ if type(value) is MethodType else value
    kind = owner if isinstance(owner, type) else type(owner)
    pending = [value, *(each for base in filter(is_user_class, kind.__mro__) for each in vars(base).values())]
    for each in pending:
        if type(each) is FunctionType and is_user_function(each):
            yield usage_of(each.__code__)
        if _is_cache(each) or type(each) in (FunctionType, staticmethod, classmethod, property):
            pending += filter(None, (getattr(each, name, None) for name in ("__wrapped__", "fget")))
