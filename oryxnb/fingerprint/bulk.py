"""Spelling long sequences of plain data or of plain objects at once, with no step of Python for each item."""

from __future__ import annotations

import datetime
import enum
import marshal
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

from xxhash import xxh3_128

from oryxnb.fingerprint.origins import is_user_class
from oryxnb.fingerprint.shapes import ATOMS

LONG = 200
_DEEPEST_PLAIN, _DEEPEST_OBJECT, _AT_A_TIME, _WIDEST = 3, 5, 4096, 1000
_SPELLED = {"date", "Decimal", "NAType", "NaTType"}
_OWN_PROTOCOL = ("__oryx_fingerprint__", "__getattr__", "__getnewargs_ex__", "__next__")


def spell(atoms: Any) -> bytes:
    return marshal.dumps(atoms, 2)  # version 2 is the last without references or interning


def spell_plain(items: list[Any] | tuple[Any, ...]) -> bytes | None:
    """A sequence of plain data in one go, or None if it must be walked. Long ones may hold records."""
    kinds = set(map(type, items))
    if kinds <= ATOMS:
        return spell(items)
    level: Any = items
    exact_in_repr = False
    for _ in range(_DEEPEST_PLAIN if len(items) > LONG else 0):
        others = kinds - ATOMS - {list, tuple, dict}
        if any(kind.__name__ not in _SPELLED or is_user_class(kind) for kind in others):
            return None
        exact_in_repr |= bool(others)
        if kinds <= ATOMS | others:
            return repr(items).encode(errors="backslashreplace") if exact_in_repr else spell(items)
        dicts = [each for each in level if type(each) is dict]
        sequences = [each for each in level if type(each) in (list, tuple)]
        level = list(chain.from_iterable(chain(dicts, map(dict.values, dicts), sequences)))
        kinds = set(map(type, level))
    return None


class _NotPlainError(Exception):
    """The sequence must be walked, an item at a time."""


def digest_objects(items: Sequence[Any], project: bytes) -> list[Any] | None:
    """The digest of the items' fields, and then each class that was met. None if they must be walked."""
    digest, classes = xxh3_128(), dict[type, None]()
    try:
        for start in range(0, len(items), _AT_A_TIME):
            for spelled in _columns(items[start : start + _AT_A_TIME], classes, _DEEPEST_OBJECT):
                if project and project in spelled:
                    return None
                digest.update(spelled)
    except (_NotPlainError, AttributeError):  # a slot may be empty
        return None
    return [digest.digest(), *classes]


def _columns(items: Sequence[Any], classes: dict[type, None], depth: int) -> Iterator[bytes]:
    kinds = dict.fromkeys(map(type, items))
    if ATOMS.issuperset(kinds):
        yield spell(list(items))
        return
    if not depth:  # deep, or a cycle
        raise _NotPlainError
    if len(kinds) > 1:
        numbers = {kind: number for number, kind in enumerate(kinds)}
        yield spell(tuple(map(numbers.get, map(type, items))))
        for kind in kinds:
            yield from _columns([each for each in items if type(each) is kind], classes, depth)
        return
    (kind,) = kinds
    classes[kind] = None
    yield spell(str(list(classes).index(kind)))
    for part in _parts(kind, items):
        yield from _columns(part, classes, depth - 1)


def _parts(kind: Any, items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Columns that together say all about some items of one kind."""
    if kind in (list, tuple, dict) or _is_a_plain_namedtuple(kind):
        yield (lengths := list(map(len, items)))
        if sum(lengths) > max(_WIDEST, 20 * len(items)) and len(set(map(id, items))) < len(items):
            raise _NotPlainError  # one long list may be shared by them all
        yield list(chain.from_iterable(items))
        if kind is dict:
            inside = list(chain.from_iterable(map(dict.values, items)))
            width = lengths[0] if len(set(lengths)) == 1 and lengths[0] < _WIDEST else 1
            yield from (inside[at::width] for at in range(width))
    elif kind is datetime.date:
        yield list(map(kind.toordinal, items))
    elif kind is datetime.datetime and {each.tzinfo for each in items} <= {None, datetime.UTC}:
        yield list(map(kind.isoformat, items))
        yield list(map(attrgetter("fold"), items))
    elif kind.__name__ in _SPELLED and not is_user_class(kind):
        yield list(map(repr, items))
    elif issubclass(kind, enum.Enum):
        yield list(map(attrgetter("_name_"), items))
        yield list(map(attrgetter("_value_"), items))
    elif _is_plain_class(kind):
        for base in kind.__mro__:
            slots = [name for name, each in vars(base).items() if type(each).__name__ == "member_descriptor"]
            yield from (list(map(vars(base)[name].__get__, items)) for name in slots)
        if kind.__dictoffset__:
            yield list(map(vars, items))
    else:
        raise _NotPlainError


def _is_a_plain_namedtuple(kind: type) -> bool:
    return kind.__bases__ == (tuple,) and hasattr(kind, "_fields") and not kind.__dictoffset__


def _is_plain_class(kind: type) -> bool:
    """The user's own all the way up, so that an instance is nothing but its attributes."""
    return (
        all(map(is_user_class, kind.__mro__[:-1]))
        and len(kind.__mro__) > 1
        and not any(hasattr(kind, name) for name in _OWN_PROTOCOL)
    )
