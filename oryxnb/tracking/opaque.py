"""Values that can't be digested, such as connections.

One stands until a cell binds or may have changed it.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any

from oryxnb.fingerprint.slots import Key, Slot
from oryxnb.kernel import kernel
from oryxnb.tracking import cells

_IN_USE = " in use"


class _Numbers(dict[Key, tuple[list[Callable[[], Any]], str]]):
    """For each place, the objects that were last seen there, and a number for them. Their ids could recur."""


def reference_to(item: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(item)
    except TypeError:
        return lambda: item


def state_of(name: str, slot: Slot | None) -> str:
    number = ""
    if slot:
        known, number = kernel[_Numbers].get(slot.key, ([], ""))
        if [id(each()) for each in known] != list(map(id, slot.value.opaque)):
            number = os.urandom(4).hex()
            kernel[_Numbers][slot.key] = (list(map(reference_to, slot.value.opaque)), number)
    start, is_running = cells.last_use(slot.key[1] if slot else name)
    return f"{kernel.id} {number} {start and list(start)}{_IN_USE * is_running}"


def agree(then: str, now: str, is_strict: bool) -> bool:
    """A statement that was still using the value, as a loop does, may have changed it since."""
    return then.removesuffix(_IN_USE) == now.removesuffix(_IN_USE) and not (
        is_strict and then.endswith(_IN_USE)
    )
