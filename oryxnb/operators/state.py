"""An operator's settings, told apart from the state that runs leave in it.

Both are plain attributes, so a run is watched: an attribute that it changed stands for its
earlier value, until the user changes it too. Attributes named `_oryx_*` are never settings.
"""

from __future__ import annotations

import copy
import io
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any, Self

import xxhash

from oryxnb.fingerprint.origins import is_user_class
from oryxnb.operators.outdated import outdated_names
from oryxnb.tracking.recorder import recorders

ABSENT: Any = object()
_CONTAINERS = (list, dict, set)
_HOOKS = {"__init__", "name", "on_start", "execute", "finalize", "read_sensors"}


class Stateful:
    """A copy, a pickle or a fingerprint of one of these holds its settings and none of its state."""

    def __getstate__(self) -> dict[str, Any]:
        settings = settings_of(self)
        # A worker can't see the notebook's names, so it is told.
        outdated = outdated_names(type(self), settings)
        return settings | {"_oryx_outdated": outdated} if outdated else settings

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        for name, value in settings_of(self).items():
            known = len(memo)
            try:
                vars(twin)[name] = copy.deepcopy(value, memo)
            except Exception:  # a connection or a client, each refusing in its own way, is shared
                vars(twin)[name] = value
                for half_made in list(memo)[known:]:
                    del memo[half_made]
        return twin

    def __oryx_fingerprint__(self) -> Any:
        settings = dict(sorted(settings_of(self).items()))
        return type(self), settings, *outdated_names(type(self), settings)

    def __oryx_state__(self, attribute: str) -> str:
        """Stands for what runs have left, if code that takes this attribute may see it. A method may."""
        stamp, names = vars(self).get("_oryx_stamp", ("", ()))
        return stamp if names and (attribute in names or attribute not in vars(self)) else ""

    def __oryx_states__(self, attributes: set[str]) -> str:
        """The same, for code that takes these attributes of objects which it does not name."""
        stamp, names = vars(self).get("_oryx_stamp", ("", set()))
        methods = {name for kind in type(self).__mro__ if is_user_class(kind) for name in vars(kind)}
        return stamp if names and attributes & (names | methods - _HOOKS) else ""


class _Snapshot:
    """A value as it is now. Code, other operators and unpicklable values are held by reference."""

    def __init__(self, value: Any) -> None:
        self.origin = id(value)
        self.empty = value is ABSENT or (isinstance(value, _CONTAINERS) and not value)
        self._held: dict[int, Any] = {}
        try:
            _Pickler(buffer := io.BytesIO(), self._held).dump(value)
            self._pickled = buffer.getvalue()
        except Exception:  # a class's own pickling code can raise anything
            self._held, self._pickled = {self.origin: value}, b""
        self.digest = xxhash.xxh3_128_digest(self._pickled) if self._pickled else self.origin

    def restore(self) -> Any:
        return _Unpickler(self._pickled, self._held).load() if self._pickled else self._held[self.origin]


def _held_value(key: int) -> None:
    """Stands in a pickle for a look-up among the values that are held by reference."""


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, held: dict[int, Any]) -> None:
        super().__init__(file)
        self.held = held

    # Not `persistent_id`, which is also asked about every number and string in a large table.
    def reducer_override(self, item: Any) -> Any:
        by_reference = isinstance(item, (FunctionType, type, ModuleType, Stateful)) or item is ABSENT
        if not by_reference or item is _held_value:
            return NotImplemented
        self.held[id(item)] = item
        return _held_value, (id(item),)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, held: dict[int, Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self.held = held

    def find_class(self, module: str, name: str) -> Any:
        return self.held.__getitem__ if name == _held_value.__name__ else super().find_class(module, name)


class _Left:
    """An attribute that a run changed: what it was before, and how to know it as the run left it."""

    def __init__(self, before: Any, began_empty: bool, after: Any) -> None:
        self.before = before
        self.began_empty = began_empty
        self.mark = self._mark(after)

    def _mark(self, value: Any) -> Any:
        # What a run gathered can be huge, and reading all of it would slow every run.
        if self.began_empty and isinstance(value, _CONTAINERS):
            return id(value), len(value)
        return _Snapshot(value).digest

    def untouched(self, value: Any) -> bool:
        return bool(self._mark(value) == self.mark)


def attributes_of(operator: object) -> dict[str, Any]:
    return {name: value for name, value in vars(operator).copy().items() if not name.startswith("_oryx_")}


def _still_left(operator: Stateful) -> dict[str, _Left]:
    attributes = vars(operator)
    left = attributes.get("_oryx_left", {})
    return {name: entry for name, entry in left.items() if entry.untouched(attributes.get(name, ABSENT))}


def outdated_in(operator: Stateful) -> list[str]:
    """The functions and classes that it holds, whose names now stand for other code."""
    return vars(operator).get("_oryx_outdated") or outdated_names(type(operator), settings_of(operator))


def edited_since_run(operator: Stateful) -> set[str]:
    """The attributes that a run changed and the user then changed too."""
    return set(vars(operator).get("_oryx_left", ())) - _still_left(operator).keys()


def left_by_runs(operator: Stateful) -> set[str]:
    """The attributes that hold what a run left in them."""
    return set(_still_left(operator))


def is_running(operator: Stateful) -> bool:
    return "_oryx_running" in vars(operator)


def settings_of(operator: Stateful) -> dict[str, Any]:
    """The operator's attributes as they would be had it never run."""
    if running := vars(operator).get("_oryx_running"):
        snapshots, left = running
        values = {name: snapshot.restore() for name, snapshot in snapshots.items()}
    else:
        values, left = attributes_of(operator), _still_left(operator)
    values |= {name: entry.before for name, entry in left.items()}
    return {name: value for name, value in values.items() if value is not ABSENT}


@contextmanager
def watching(operators: Iterable[Stateful]) -> Iterator[None]:
    """Whatever happens to the operators' attributes within this block is state."""
    watched = [operator for operator in operators if not is_running(operator)]
    for operator in watched:
        left = _still_left(operator)
        snapshots = {name: _Snapshot(v) for name, v in attributes_of(operator).items() if name not in left}
        vars(operator)["_oryx_running"] = snapshots, left
    try:
        yield
    finally:
        restored: dict[int, Any] = {}  # a value that two operators shared stays shared
        for operator in watched:
            _remember_changes(operator, restored)
            if not recorders():  # a task that runs a flow would be stale as soon as it had run
                vars(operator)["_oryx_stamp"] = os.urandom(8).hex(), set(vars(operator)["_oryx_left"])


def _remember_changes(operator: Stateful, restored: dict[int, Any]) -> None:
    snapshots, earlier = vars(operator)["_oryx_running"]
    now = attributes_of(operator)
    left = {}
    for name in {*snapshots, *earlier, *now}:
        value = now.get(name, ABSENT)
        if name in earlier:
            left[name] = _Left(earlier[name].before, earlier[name].began_empty, value)
            continue
        snapshot = snapshots.get(name) or _Snapshot(ABSENT)
        filled = snapshot.empty and isinstance(value, _CONTAINERS) and len(value) > 0
        if filled or _Snapshot(value).digest != snapshot.digest:
            before = restored.setdefault(snapshot.origin, snapshot.restore())
            left[name] = _Left(before, snapshot.empty, value)
    vars(operator)["_oryx_left"] = left
    del vars(operator)["_oryx_running"]
