"""Which files and modules are the user's own, and which belong to Python or an installed package."""

from __future__ import annotations

import os
import sys
from functools import cache
from types import FunctionType, WrapperDescriptorType

from oryxnb.fingerprint.distributions import installed

_PYTHON = os.path.dirname(os.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The interpreter's own files, which libraries look at, and whose paths differ from machine to machine.
_INTERPRETER = {
    sys.executable,
    os.path.realpath(sys.executable),
    *(os.path.join(os.path.dirname(sys.executable), name) for name in ("python", "python3")),
    os.path.join(os.path.dirname(_PYTHON[:-1]), "python{}{}.zip".format(*sys.version_info)),
}
_NEVER_THE_USERS = ("builtins", "oryxnb.tasks.base", "oryxnb.tasks.kinds", "oryxnb.tasks.functions")


@cache
def is_installed(path: str) -> bool:
    return is_in_python(path) or (path.endswith((".py", ".so", ".pyd")) and installed().owns(path))


def is_in_python(path: str) -> bool:
    if path in _INTERPRETER:
        return True
    return path.startswith((_PYTHON, _OURS, "<frozen ")) or "site-packages" in path or "dist-packages" in path


def is_user_module(name: str | None) -> bool:
    module = sys.modules.get(name or "")
    if module is None or name == "__main__":
        return (name or "").partition(".")[0] not in sys.stdlib_module_names
    namespace = vars(module)
    if path := namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None):
        return not is_installed(path)
    # No file: built in, a part of an extension, or a module that the user made by hand.
    package = module.__name__.partition(".")[0]
    return is_user_module(package) if package != name else package not in sys.stdlib_module_names


def is_user_function(function: FunctionType) -> bool:
    # A wrapper's __module__ is copied from what it wraps; its globals tell where it was written.
    home = function.__globals__.get("__name__")
    return not is_installed(function.__code__.co_filename) and is_user_module(home)


def is_user_class(cls: type) -> bool:
    immutable_type = cls.__flags__ & (1 << 8)
    if immutable_type or cls.__module__ in _NEVER_THE_USERS:
        return False
    if cls.__module__ not in sys.modules and WrapperDescriptorType in map(type, vars(cls).values()):
        return False  # compiled, and naming a module that is not its own
    # make_dataclass and type() under ABCMeta leave these modules' names on the user's classes.
    if cls.__module__ in ("types", "abc"):
        return getattr(sys.modules[cls.__module__], cls.__name__, None) is not cls
    return is_user_module(cls.__module__)


def find_named(module: str, qualname: str) -> object:
    """What a dotted name stands for now in a loaded module, or None."""
    found: object = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def within(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", os.sep, "/")
