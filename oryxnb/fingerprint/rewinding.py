"""Giving an edited task the globals that its earlier version found, before that version changed them.

After `df["a"] *= 2` is edited to `*= 3`, Restart & Run All triples the frame; it does not make it sixfold.
"""

from __future__ import annotations

import copy
import sys
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from oryxnb.fingerprint import seeds
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.slots import Key, Slot

_CHANGERS = {
    "inplace",
    "out",
    "pop",
    "popitem",
    "remove",
    "sort",
    "reverse",
    "fill",
    "shuffle",
    "insert",
    "update",
}
_TABLES = {"ndarray", "DataFrame", "Series"}
_CHEAP_CELLS = 10_000_000
_KINDS = {"dict", "list", "set", *_TABLES}


class Copy(NamedTuple):
    digest: str
    value: Any
    code: dict[str, str]  # of the task that went on to change it


# Slot -> task family -> the value as that family first found it.
_kept: dict[Key, dict[str, Copy]] = {}
# Task family -> the seeds, its code, and the shared generators as it first found them after those seeds.
_first_draws: dict[str, tuple[Any, Any, dict[str, Any]]] = {}


def _code_of(fingerprint: Fingerprint) -> dict[str, str]:
    slots = fingerprint.slots
    return {
        label: digest
        for label, digest in fingerprint.parts.items()
        if label not in slots or not (slots[label].value.mutable or slots[label].key in fingerprint.writes)
    }


def _is_cheap(value: Any) -> bool:
    """Such a value is copied whatever the code looks like, since another name for it can change it too."""
    if type(value) in (dict, list, set):
        return len(value) < 1000
    is_table = type(value).__name__ in _TABLES and type(value).__module__.startswith(("numpy", "pandas"))
    return is_table and (_copies_on_write(value) or value.size <= _CHEAP_CELLS)


def _copied(value: Any) -> Any:
    members = value.values() if type(value) is dict else value if type(value) is list else [value]
    lazy = {id(each): each.copy(deep=False) for each in members if _copies_on_write(each)}
    return copy.deepcopy(value, lazy)


def _copies_on_write(value: Any) -> bool:
    return (
        type(value).__name__ in _TABLES
        and type(value).__module__.startswith("pandas")
        and int(sys.modules["pandas"].__version__.split(".")[0]) >= 3
    )


def _globals(fingerprint: Fingerprint) -> list[tuple[Slot, dict[str, Any]]]:
    slots = (slot for slot in fingerprint.slots.values() if slot.key not in fingerprint.memos)
    return [
        (slot, fingerprint.namespaces[slot.key[0]]) for slot in slots if slot.key[0] in fingerprint.namespaces
    ]


def _rewind_shared_generators(family: str, fingerprint: Fingerprint) -> None:
    if seeds.given:
        code = _code_of(fingerprint)
        earlier_seeds, earlier_code, copies = _first_draws.get(family, (None, None, {}))
        if earlier_seeds != seeds.given:
            copies = {module: copy.deepcopy(seeds.generator(module)) for module in seeds.given}
        elif earlier_code != code:
            for module, found in copies.items():
                seeds.generator(module).__setstate__(found.__getstate__())
        _first_draws[family] = (dict(seeds.given), code, copies)


def rewind(family: str, fingerprint: Fingerprint) -> bool:
    """Put back what this family's earlier code changed, unless the user has changed it since."""
    _rewind_shared_generators(family, fingerprint)
    rewound = False
    for slot, namespace in _globals(fingerprint):
        found = _kept.get(slot.key, {}).get(family)
        if found and found.digest not in slot.stands_for:
            del _kept[slot.key]
        # A frame is no counter: it goes back whenever its task runs again.
        elif found and (found.code != _code_of(fingerprint) or hasattr(found.value, "shape")):
            namespace[slot.key[1]] = found.value
            del _kept[slot.key]
            rewound = True
    return rewound


def copies_for(fingerprint: Fingerprint, made: dict[tuple[Slot, str], Any]) -> dict[Slot, Copy]:
    """Copies of the globals that a task looks as if it may change. A run's classes share those `made`."""
    copies = {}
    for slot, _ in _globals(fingerprint):
        likely = slot.key in fingerprint.rewrites or fingerprint.mentions & _CHANGERS or _is_cheap(slot.held)
        if not slot.value.untracked and (
            slot.value.stateful or (likely and type(slot.held).__name__ in _KINDS)
        ):
            with (
                suppress(Exception),
                warnings.catch_warnings(action="ignore"),
            ):  # it holds something that can't be copied
                if (state := (slot, slot.value.digest)) not in made:
                    made[state] = _copied(slot.held)
                copies[slot] = Copy(slot.value.digest, made[state], _code_of(fingerprint))
    return copies


def keep_changed(family: str, copies: dict[Slot, Copy]) -> None:
    """After a run, hold on to the copies of what it did change."""
    for slot, found in copies.items():
        if found.digest != slot.value.digest and found.digest in slot.stands_for:
            _kept.setdefault(slot.key, {}).setdefault(family, found)
