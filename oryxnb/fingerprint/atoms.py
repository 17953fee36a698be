"""Large sets and object arrays of texts and numbers, which are digested before and after each use.

Each gets the digest that a walk would give it. That is slow, so it is kept under a key that is quick to make.
A digest is None where an item names the project's folder, since only the walk makes paths relative.
"""

from __future__ import annotations

import marshal
import weakref
from collections.abc import Iterator, Set
from itertools import groupby, repeat
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

from oryxnb.fingerprint.bulk import spell
from oryxnb.fingerprint.shapes import ATOMS

_AT_A_TIME, _LONG_ARRAY, _LONG_SET, _MOST_SETS = 2048, 10_000, 50_000, 1000
_sets: dict[bytes, bytes] = {}  # by the digest of the items in the order that they came
_arrays: dict[int, dict[bytes, Atoms]] = {}  # by the id of the memory's owner, then by the items' addresses


def digest_set(whole: Set[Any], project: bytes) -> bytes | None:
    """Sorting takes most of the time, and is done once for each state of a set."""
    items, tag = list(whole), spell(type(whole).__name__)
    as_they_came, kinds = xxh3_128(tag), set[type]()
    for some in _pieces(items):
        kinds.update(map(type, some))
        if not kinds <= ATOMS:
            return None
        as_they_came.update(spelled := spell(some))
        if project and project in spelled:
            return None
    if not (digest := _sets.get(key := as_they_came.digest())):
        if len(_sets) >= _MOST_SETS:
            _sets.clear()
        is_much_text = kinds == {str} and len(items) > _LONG_SET
        in_order = _sorted_texts(items) if is_much_text else _spelled(items, by=None)
        digest = _sets[key] = b"#" + xxh3_128_digest(b"".join([tag, *in_order]))
    return digest


def _pieces(items: list[Any]) -> Iterator[list[Any]]:
    """Each fits the processor's cache, so a second pass over it is quick."""
    return (items[start : start + _AT_A_TIME] for start in range(0, len(items), _AT_A_TIME))


def _spelled(items: list[Any], by: Any) -> list[bytes]:
    """`spell` of each, sorted, with no step of Python for each."""
    return sorted(map(marshal.dumps, items, repeat(2)), key=by)


def _sorted_texts(items: list[str]) -> list[bytes]:
    """A spelling starts with its length, so those of one length sort together, as a block for NumPy."""
    import numpy as np

    blocks: dict[int, bytearray] = {}
    for some in _pieces(items):
        for width, alike in groupby(_spelled(some, by=len), len):
            blocks.setdefault(width, bytearray()).extend(b"".join(alike))
    return sorted(np.sort(np.frombuffer(block, f"S{width}")).tobytes() for width, block in blocks.items())


class Atoms:
    """An array's items. They can't change, and while this holds them nothing else has their addresses."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        self._digests: dict[bytes, bytes] = {}

    def digest(self, project: bytes) -> bytes | None:
        if project not in self._digests:
            whole = xxh3_128(b"[" + len(self.items).to_bytes(4, "little"))  # how a list's spelling starts
            for spelled in map(spell, _pieces(self.items)):
                if project and project in spelled:
                    return None
                whole.update(spelled[5:])
            self._digests[project] = b"#" + whole.digest()
        return self._digests[project]


def items_of(array: Any) -> Any:
    """A list, or the same `Atoms` as last time if a long array still points to the very same objects."""
    import numpy as np

    if type(array) is not np.ndarray or array.dtype != object or array.size < _LONG_ARRAY:
        return array.ravel().tolist()
    owner = array
    while isinstance(owner.base, np.ndarray):  # a frame gives a new view of its column each time
        owner = owner.base
    if id(owner) not in _arrays:
        weakref.finalize(owner, _arrays.pop, id(owner), None).atexit = False
    known, addresses = _arrays.setdefault(id(owner), {}), array.tobytes()
    if found := known.get(key := xxh3_128_digest(addresses)):
        return found
    items = array.ravel().tolist()
    if not ATOMS.issuperset(map(type, items)) or array.tobytes() != addresses:  # another thread may write
        return items
    if sum(len(each.items) for each in list(known.values())) + len(items) > owner.size:
        known.clear()  # some are of earlier states
    found = known[key] = Atoms(items)
    return found
