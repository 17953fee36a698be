"""Remembering what some values hold, so that a task's change to them can be put back in place."""

from __future__ import annotations

import copy
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from operator import is_
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from oryxnb.basics import copies_on_write, is_array, is_frame_or_series, library_of, slots_of
from oryxnb.fingerprint.shapes import ATOMS

_BUDGET = 256 << 20  # bytes for one run's copies
_BYTES_AN_OBJECT = 1024  # which also stands for the time that it takes
_ABSENT = object()
_PLAIN_HOLDERS = {"types", "collections", "argparse", "configparser"}
_NOT_ENTERED = {"oryxnb", "ipywidgets", "tqdm", "numba", "matplotlib", "sqlalchemy", "jinja2", "joblib"}


class Step(NamedTuple):
    """Part of putting a change back. One that `is_narrow` leaves alone what a cell has changed since."""

    take: Callable[[], object]
    is_narrow: bool


class Snapshot:
    """Shallow copies of every container within a value. Past the budget, a value is not copied."""

    def __init__(self) -> None:
        self._saved: dict[int, tuple[Any, Any]] = {}
        self._budget = _BUDGET
        self.is_whole = True  # no object was met whose change it could not put back

    def add(self, value: Any, opaque: list[Any], whatever_it_costs: bool) -> None:
        self._saved.update({id(item): (item, None) for item in opaque})
        pending = [value]
        for count, item in enumerate(pending):
            kind = type(item)
            if kind in ATOMS or id(item) in self._saved or isinstance(item, type | ModuleType | FunctionType):
                continue
            self._budget -= _BYTES_AN_OBJECT + _cost(item)
            if self._budget < (len(pending) - count) * _BYTES_AN_OBJECT and not whatever_it_costs:
                self._budget += _BYTES_AN_OBJECT + _cost(item)
                self.is_whole = False
                return
            saved, inner = _copy_of(item)
            self._saved[id(item)] = (item, saved)
            self.is_whole &= saved is not None or bool(inner) or _is_a_constant(item)
            if inner and not ATOMS.issuperset(map(type, inner)):
                pending += [each for each in inner if type(each) not in ATOMS]

    def steps_back(self) -> list[Step]:
        """What would put back all that has changed since."""
        return [
            step for item, saved in self._saved.values() if saved is not None for step in _steps(item, saved)
        ]


def _is_a_constant(item: Any) -> bool:
    """What is hashed by its value, as a date is, does not change."""
    return getattr(type(item), "__hash__", None) not in (None, object.__hash__)


def _cost(item: Any) -> int:
    if isinstance(item, list | dict | set | deque | bytearray):
        return 16 * len(item)
    if is_array(item):
        return int(item.nbytes) if item.flags.writeable else 0
    return 8 * int(item.size) if is_frame_or_series(item) and not copies_on_write() else 0


def _copy_of(item: Any) -> tuple[Any, list[Any]]:
    """A shallow copy, if the item can be set from one, and what is within it."""
    if isinstance(item, dict):
        return dict(item), list(item.values())
    if isinstance(item, list | deque | set | bytearray):
        return (items := list(item)), items
    if isinstance(item, tuple | frozenset):
        return None, list(item)
    if is_array(item):
        return item.copy() if item.flags.writeable else None, []
    if is_frame_or_series(item):
        return item.copy(deep=not copies_on_write()), []
    if isinstance(item, MethodType):
        return None, [item.__self__]
    library = library_of(item)
    if library in _NOT_ENTERED or (library in sys.stdlib_module_names and library not in _PLAIN_HOLDERS):
        return None, []  # a logger, say, leads to state that is no task's
    kind: type = type(item)
    saved = {slot: _slot_value(item, slot) for slot in slots_of(kind).values()}
    attributes = [vars(item)] if type(getattr(item, "__dict__", None)) is dict else []
    return saved or None, [*saved.values(), *attributes]


def _steps(item: Any, saved: Any) -> list[Step]:
    if isinstance(item, dict):
        return _steps_for_dict(item, saved)
    if isinstance(item, list | deque | set | bytearray):
        now = list(item)
        if all(map(is_, now, saved)) and len(now) >= len(saved):
            added = now[len(saved) :]
            return [Step(partial(_remove, item, added), is_narrow=True)] * bool(added)
        return [Step(partial(_refill, item, saved), is_narrow=False)]
    if is_frame_or_series(item):
        is_same = (
            item.equals(saved) and item.axes[0].names == saved.axes[0].names and item.attrs == saved.attrs
        )
        return [Step(lambda: item.__setstate__(saved.copy().__getstate__()), is_narrow=False)] * (not is_same)
    if isinstance(saved, dict):
        changed = {slot: old for slot, old in saved.items() if _slot_value(item, slot) is not old}
        return [Step(partial(_set_slot, item, *each), is_narrow=False) for each in changed.items()]
    is_same = item.shape == saved.shape and item.tobytes() == saved.tobytes()
    return [Step(partial(_set_array, item, saved), is_narrow=False)] * (not is_same)


def _steps_for_dict(item: dict[Any, Any], saved: dict[Any, Any]) -> list[Step]:
    if list(item)[: len(saved)] != list(saved):  # keys were taken out, and their order matters
        return [Step(partial(_refill, item, saved), is_narrow=False)]
    changed = {
        key: (saved.get(key, _ABSENT), new) for key, new in item.items() if saved.get(key, _ABSENT) is not new
    }
    return [Step(partial(_set_keys, item, changed), is_narrow=True)] * bool(changed)


def _set_keys(item: dict[Any, Any], changed: dict[Any, tuple[Any, Any]]) -> None:
    for key, (old, new) in changed.items():
        if item.get(key, _ABSENT) is new and old is _ABSENT:
            del item[key]
        elif item.get(key, _ABSENT) is new:
            item[key] = old


def _remove(item: Any, added: list[Any]) -> None:
    kept, added = [], added[:]
    for each in reversed(list(item)):
        kept.append(each) if not added or each is not added[-1] else added.pop()
    _refill(item, kept[::-1])


def _refill(item: Any, saved: Any) -> None:
    item.clear()
    if isinstance(item, dict):
        for key, value in saved.items():  # a Counter's `update` would add
            item[key] = value
    else:
        item.update(saved) if isinstance(item, set) else item.extend(saved)


def _slot_value(item: Any, slot: Any) -> Any:
    try:
        return slot.__get__(item)
    except AttributeError:
        return _ABSENT


def _set_slot(item: Any, slot: Any, value: Any) -> None:
    slot.__delete__(item) if value is _ABSENT else slot.__set__(item, value)


def _set_array(item: Any, saved: Any) -> None:
    if item.shape == saved.shape:
        item[...] = saved


def stand_in_for(value: Any) -> Any:
    """What to bind a name to again. An iterator can't be wound back, but a copy of it can wait."""
    if (
        type(value).__module__ in ("builtins", "_io")
        and hasattr(value, "__next__")
        and hasattr(value, "__setstate__")
    ):
        return copy.copy(value)
    return value
