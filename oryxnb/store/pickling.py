"""Pickles that load after a restart or a redefinition: the user's classes and functions go by name."""

from __future__ import annotations

import io
import pickle
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache
from types import FunctionType, MappingProxyType
from typing import Any

from oryxnb.fingerprint.places import find_named, is_user_class, is_user_function

Name = tuple[str, str]
# In a worker, the notebook's definitions that came with the task.
shipped: ContextVar[Mapping[Name, Any]] = ContextVar("shipped", default=MappingProxyType({}))


def name_of(item: Any) -> Name | None:
    """The name under which the user's class or function, or a newer one, can be found."""
    if not (isinstance(item, type) and is_user_class(item)) and not (
        type(item) is FunctionType and is_user_function(item)
    ):
        return None
    name = (item.__module__, item.__qualname__)
    found = lookup(*name, required=False)
    if type(item) is FunctionType:  # what a decorator wrapped has its wrapper's name, and is not it
        return name if found is item else None
    return name if isinstance(found, type) and found.__qualname__ == item.__qualname__ else None


def lookup(module: str, qualname: str, required: bool = True) -> Any:
    found = shipped.get().get((module, qualname)) or find_named(module, qualname)
    if found is None and required:
        return pickle.Unpickler(io.BytesIO()).find_class(module, qualname)
    return found


@cache
def _pickler() -> Any:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if name := name_of(item):
                # Where the name still leads to this very object, the file stays an ordinary pickle.
                return NotImplemented if find_named(*name) is item else (lookup, name)
            return super().reducer_override(item)

    return Pickler


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return shipped.get().get((module, name)) or super().find_class(module, name)


def dumps(value: Any, plain: bool = False, protocol: int = 5) -> bytes:
    """`plain` says that the value holds none of the user's code."""
    if plain:
        try:
            return pickle.dumps(value, protocol)
        except (pickle.PicklingError, AttributeError):
            pass  # a library's own lambdas need cloudpickle too
    file = io.BytesIO()
    _pickler()(file, protocol).dump(value)
    return file.getvalue()


def loads(data: Any) -> Any:
    return _Unpickler(io.BytesIO(data)).load() if shipped.get() else pickle.loads(data)
