"""What classes, functions and namespaces hold, less what Python and libraries put there."""

from __future__ import annotations

import enum
import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from oryxnb.fingerprint.origins import is_installed, is_user_class, is_user_function, is_user_module
from oryxnb.kernel import kernel

_MEANINGFUL_DUNDERS = {"__dataclass_fields__", "__pydantic_fields__", "__slots__"}
_MEANINGFUL_DUNDERS |= {"__match_args__", "__private_attributes__"}
_LAZY_ANNOTATIONS = {"__annotate__", "__annotate_func__", "__classdictcell__"}
_IPYTHON_NAMES = {"In", "Out", "exit", "quit", "get_ipython", "open"}
_EXTENDED = {
    "pandas": ("DataFrame", "Series", "Index"),
    "polars": ("DataFrame", "LazyFrame", "Series", "Expr"),
    "xarray": ("DataArray", "Dataset"),
}


def is_generated(cls: type, name: str, value: Any) -> bool:
    """Whether Python or a library put this member here, rather than the user."""
    if name in _LAZY_ANNOTATIONS:
        return True
    function = getattr(value, "__func__", value) if isinstance(value, classmethod | staticmethod) else value
    if isinstance(function, FunctionType):
        original = getattr(function, "__wrapped__", function)
        path = original.__code__.co_filename if isinstance(original, FunctionType) else ""
        made = hasattr(cls, "__dataclass_fields__") and name[:2] == "__" and path.startswith("<string")
        return (
            made or (name[0] == "_" and is_installed(path)) or (name == "__new__" and hasattr(cls, "_fields"))
        )
    if isinstance(cls, enum.EnumMeta):
        return name[0] == "_" or name in cls.__members__
    is_dunder = name[:2] == name[-2:] == "__"
    return name == "_abc_impl" or (is_dunder and name not in _MEANINGFUL_DUNDERS and not callable(value))


def outline(cls: type) -> list[Any]:
    members: Mapping[str, Any] = cls.__members__ if isinstance(cls, enum.EnumMeta) else {}
    options = repr(vars(cls).get("__dataclass_params__")).split(",match_args")[0].rstrip(")")
    values = [(name, member.value) for name, member in members.items()]
    described = [cls.__doc__] * hasattr(cls, "model_json_schema")  # pydantic puts it in the schema
    return [type(cls), cls.__bases__, options, values, *described]


def defaults(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False)) | (
        function.__kwdefaults__ or {}
    )


def annotations_of(cls: type) -> dict[str, Any]:
    if sys.version_info < (3, 14):
        return dict(vars(cls).get("__annotations__", {}))
    import annotationlib

    return annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)


def code_of_member(member: Any) -> CodeType | None:
    wrapped = (
        inspect.getattr_static(member, name, None) and getattr(member, name)
        for name in ("__func__", "fget", "func")
    )
    function = member if isinstance(member, FunctionType) else next(filter(None, wrapped), None)
    return function.__code__ if isinstance(function, FunctionType) else None


def public(namespace: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in namespace if name[0] != "_" and name not in _IPYTHON_NAMES)


def is_library(module: str) -> bool:
    """Whether a top-level module is Python's own or installed. It is not imported to find out."""
    if module in sys.stdlib_module_names or module in sys.modules:
        return not is_user_module(module)
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module)
        return bool(
            spec and is_installed(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
        )
    return False


def is_stand_in(member: Any) -> bool:
    """Whether what a library's module holds was put there by the user, as a test does."""
    if isinstance(member, functools.partial):
        return type(member.func) is FunctionType and is_user_function(member.func)
    return type(member).__module__ == "unittest.mock" or user_part(member) is not None


class Patches(list[Any]):
    """The uses of `unittest.mock.patch` that are in force. A library may call what they replace."""


def active_mocks() -> list[Any]:
    return list(kernel[Patches])


def local_module(name: str, package: str | None) -> ModuleType | None:
    """A local module that a function imports when it runs, imported now so that it can be followed."""
    with suppress(ImportError, ValueError):
        name = importlib.util.resolve_name(name, package)
        spec = importlib.util.find_spec(name.partition(".")[0])
        place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
        if place and os.path.exists(place) and not is_installed(place):
            return importlib.import_module(name)
    return None


def added_to_tables(names: Collection[str]) -> Iterator[tuple[str, str, Any]]:
    """Methods and accessors with these names that a cell, or tqdm, has put on a library's own classes.

    Each comes with its library and its label.
    """
    for library, kinds in _EXTENDED.items():
        members = getattr(sys.modules.get(library), "__dict__", {})
        for cls in filter(None, map(members.get, kinds)):
            for name in sorted(filter(vars(cls).__contains__, names)):
                if user_part(vars(cls)[name]) is not None or name.startswith("progress_"):
                    yield library, f"{cls.__name__}.{name}", vars(cls)[name]


def user_part(member: Any) -> Any:
    if type(member).__name__ in ("Accessor", "CachedAccessor", "_CachedAccessor", "NameSpace", "property"):
        member = getattr(member, "_ns", None) or getattr(member, "_accessor", None) or member.fget
    is_users = (
        is_user_class(member)
        if isinstance(member, type)
        else type(member) is FunctionType and is_user_function(member)
    )
    return member if is_users or type(member).__module__ == "unittest.mock" else None
