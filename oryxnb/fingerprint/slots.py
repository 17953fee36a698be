"""The places where code keeps values (globals, closures, class attributes), and how runs change them.

A run may advance a generator or fill a memo. That must not make finished results stale, so each
slot remembers which earlier digests its present one stands for, until the user changes it.
"""

from __future__ import annotations

import gc
import os
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

from oryxnb.fingerprint.values import Digested

Key = tuple[int, str]
_lineage: dict[Key, tuple[Any, str, set[str]]] = {}


class Slot:
    def __init__(self, slots: Slots, holder: Any, name: str, label: str, get: Callable[[], Any]) -> None:
        self.key, self.label, self._holder, self._get, self._slots = (
            slots.key(holder, name),
            label,
            holder,
            get,
            slots,
        )
        self.held = get()
        self.value = slots.digested(self.held)
        if self.key in _lineage and _lineage[self.key][1] != self.value.digest:
            del _lineage[self.key]

    @property
    def stands_for(self) -> set[str]:
        """The digests that this slot held before runs, and runs alone, changed it."""
        _, digest, earlier = _lineage.get(self.key, (None, "", set()))
        return earlier if digest == self.value.digest else set()

    def is_rebound(self) -> bool:
        return self._get() is not self.held

    def differs(self) -> bool:
        return Digested(self._get(), self._slots.project).digest != self.value.digest

    def refresh(self) -> bool:
        """Look again, and say whether the value has changed."""
        held, before = self._get(), self.value
        if held is self.held and not before.mutable:
            return False
        self.held, self.value = held, Digested(held, self._slots.project)
        return self.value.digest != before.digest or _versions(self.value) != _versions(before)

    def changed_by_run(self, *earlier: str) -> None:
        _, digest, known = _lineage.get(self.key, (None, "", set()))
        known = known if digest == earlier[0] else set()
        known.update(earlier)
        _lineage[self.key] = (self._holder, self.value.digest, known)


def _versions(value: Digested) -> list[Any]:
    return [id(item) for item in value.code]


class Slots:
    """The slots that one plan's tasks reach. A value that many of them read is digested once."""

    def __init__(self, reuse_large: bool = False) -> None:
        folder = os.getcwd()
        self.project = folder if os.path.dirname(folder) != folder else None
        self.by_key: dict[Key, Slot] = {}
        self._reuse_large = reuse_large

    @staticmethod
    def key(holder: Any, name: str) -> Key:
        # Each vars(cls) is a new view, so a class is known by the dict behind it.
        return id(gc.get_referents(holder)[0] if type(holder) is MappingProxyType else holder), name

    def get(self, holder: Any, name: str, label: str, get: Callable[[], Any]) -> Slot:
        key = self.key(holder, name)
        if key not in self.by_key:
            self.by_key[key] = Slot(self, holder, name, label, get)
        return self.by_key[key]

    def digested(self, value: Any) -> Digested:
        return Digested(value, self.project, self._reuse_large)
