"""Giving an edited task the globals that its earlier version found, before that version changed them.

After `df["a"] *= 2` is edited to `*= 3`, Restart & Run All triples the frame; it does not make it sixfold.
"""

from __future__ import annotations

import copy
import sys
from contextlib import suppress
from typing import Any, NamedTuple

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
_KINDS = {"dict", "list", "set", "ndarray", "DataFrame", "Series", "Random", "Generator", "RandomState"}


class Copy(NamedTuple):
    digest: str
    value: Any
    code: dict[str, str]  # of the task that went on to change it


# Slot -> task family -> the value as that family first found it.
_kept: dict[Key, dict[str, Copy]] = {}


def _code_of(fingerprint: Fingerprint) -> dict[str, str]:
    slots = fingerprint.slots
    return {
        label: digest
        for label, digest in fingerprint.parts.items()
        if label not in slots or not (slots[label].value.mutable or slots[label].key in fingerprint.writes)
    }


def _copied(value: Any) -> Any:
    return value.copy(deep=False) if _copies_on_write(value) else copy.deepcopy(value)


def _copies_on_write(value: Any) -> bool:
    return (
        type(value).__module__.startswith("pandas")
        and int(sys.modules["pandas"].__version__.split(".")[0]) >= 3
    )


def _globals(fingerprint: Fingerprint) -> list[tuple[Slot, dict[str, Any]]]:
    slots = (slot for slot in fingerprint.slots.values() if slot.key not in fingerprint.memos)
    return [
        (slot, fingerprint.namespaces[slot.key[0]]) for slot in slots if slot.key[0] in fingerprint.namespaces
    ]


def rewind(family: str, fingerprint: Fingerprint) -> bool:
    """Put back what this family's earlier code changed, unless the user has changed it since."""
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


def copies_for(fingerprint: Fingerprint) -> dict[Slot, Copy]:
    """Copies of the globals that a task looks as if it may change."""
    copies = {}
    for slot, _ in _globals(fingerprint):
        likely = slot.value.stateful or slot.key in fingerprint.rewrites or fingerprint.mentions & _CHANGERS
        if (
            type(slot.held).__name__ in _KINDS
            and not slot.value.untracked
            and (likely or _copies_on_write(slot.held))
        ):
            with suppress(TypeError):  # it holds something that can't be copied
                copies[slot] = Copy(slot.value.digest, _copied(slot.held), _code_of(fingerprint))
    return copies


def keep_changed(family: str, copies: dict[Slot, Copy]) -> None:
    """After a run, hold on to the copies of what it did change."""
    for slot, found in copies.items():
        if found.digest != slot.value.digest and found.digest in slot.stands_for:
            _kept.setdefault(slot.key, {}).setdefault(family, found)
