"""Putting a wrapper in the place of a library's function, so that other code can't tell."""

from __future__ import annotations

import pkgutil
import sys
from contextlib import suppress
from types import MethodType, ModuleType
from typing import Any

from oryxnb.fingerprint.origins import is_user_module


class BuiltinWrapper(staticmethod):  # type: ignore[type-arg]
    """A built-in function does not become a method in a class. Calling this adds no frame."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__(wrapper)
        self.__oryx_original__ = wrapper.__wrapped__

    def __get__(self, *_: Any) -> Any:
        return self

    def __eq__(self, other: object) -> bool:  # for `os.stat in os.supports_fd`
        return other is self or other is self.__oryx_original__

    def __hash__(self) -> int:
        return hash(self.__oryx_original__)

    def __repr__(self) -> str:
        return repr(self.__oryx_original__)

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (f"{self.__module__}:{self.__qualname__}",)


def replace_for_good(module: ModuleType, name: str, wrapper: Any) -> None:
    """For a method, `wrapper` wraps its function."""
    original = getattr(module, name)
    wrapper.__oryx_original__ = wrapper.__wrapped__
    wrapper.__module__, wrapper.__qualname__ = module.__name__, name  # so that it pickles by name
    if isinstance(original, MethodType):
        wrapper.__qualname__ += ".__func__"
        wrapper = MethodType(wrapper, original.__self__)
    setattr(module, name, wrapper)
    for title, each in list(sys.modules.items()):
        names = vars(each) if type(each) is ModuleType else {}
        if title.startswith(f"{original.__module__}.") and names.get(name) is original:
            with suppress(AttributeError):
                original.__module__ = title  # where pickle can still find it, for those who hold it
        elif names and is_user_module(title):  # after `from random import seed`, that seed counts too
            names.update({key: wrapper for key, value in list(names.items()) if value is original})
