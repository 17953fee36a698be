"""Noting which of `unittest.mock`'s patches are in force."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from oryxnb.fingerprint.contents import Patches
from oryxnb.kernel import kernel
from oryxnb.tracking.imports import when_imported


def watch() -> None:
    when_imported("unittest.mock", _watch)


def _watch(mock: ModuleType) -> None:
    kind = type(mock.patch("builtins.id"))
    enter, leave = kind.__enter__, kind.__exit__

    def entered(patch: Any) -> Any:
        stand_in = enter(patch)
        kernel[Patches].append(patch)
        return stand_in

    def left(patch: Any, *error: Any) -> Any:
        kernel[Patches][:] = [each for each in kernel[Patches] if each is not patch]
        return leave(patch, *error)

    kind.__enter__, kind.__exit__ = entered, left
