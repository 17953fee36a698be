"""Pickles that load after a restart or a redefinition: the user's classes and functions go by name."""

from __future__ import annotations

import io
import pickle
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, BinaryIO

from oryxnb.basics import is_of
from oryxnb.fingerprint.contents import local_module
from oryxnb.fingerprint.origins import find_named, is_user_class, is_user_function, is_user_module
from oryxnb.fingerprint.usage import usage_of
from oryxnb.tracking import figures

_CALL = compile("call()", __file__, "eval")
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


def names_behind(holders: list[Any]) -> set[Name]:
    """A lambda, a local class or a formula is pickled whole, but what it uses goes by name."""
    names, modules, attributes = set[Name](), list[Any](), set[str]()
    members: list[tuple[ModuleType, str]] = []

    class Listener(_pickler()):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if name := name_of(item):
                names.add(name)
            elif isinstance(item, ModuleType):
                modules.append(item)
            elif type(item) is FunctionType and is_user_function(item):
                usage, package = usage_of(item.__code__), item.__globals__.get("__package__")
                attributes.update(usage.attributes, usage.mentions)
                modules.extend(filter(None, (local_module(each, package) for each in usage.imports)))
            elif is_of(type(item), "statsmodels.base.data", "ModelData") and hasattr(item, "formula"):
                attributes.update(re.findall(r"\w+", formula := str(item.formula)))
                words = set(re.findall(r"(?<![\w.])\w+", formula)).difference(getattr(item, "frame", ()))
                members.extend((sys.modules["__main__"], word) for word in words)
            return super().reducer_override(item)

    with suppress(pickle.PicklingError, TypeError):  # the value that holds it may leave it out of its pickle
        Listener(io.BytesIO(), 5).dump(holders)
    seen = set()
    while members or modules:
        if members:
            module, name = members.pop()
            if isinstance(member := vars(module).get(name), ModuleType):
                modules.append(member)
            elif member is not None:
                names.add((module.__name__, name))
        elif (module := modules.pop()) not in seen and is_user_module(module.__name__):
            seen.add(module)
            members += [(module, name) for name in attributes]
    return names


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return shipped.get().get((module, name)) or super().find_class(module, name)


def dump(value: Any, file: BinaryIO, plain: bool = False, protocol: int = 5) -> None:
    """`plain` says that the value holds none of the user's code."""
    if plain:
        try:
            return pickle.dump(value, file, protocol)
        except (pickle.PicklingError, AttributeError):  # a library's own lambdas need cloudpickle too
            file.seek(0)
            file.truncate()
    _pickler()(file, protocol).dump(value)


def dumps(value: Any, **options: Any) -> bytes:
    file = io.BytesIO()
    dump(value, file, **options)
    return file.getvalue()


def load(source: bytes | memoryview | Path) -> Any:
    if isinstance(source, bytes) and not shipped.get():
        return _from_the_notebook(partial(pickle.loads, source))
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        return _from_the_notebook(_Unpickler(file).load)


def _from_the_notebook(call: Callable[[], Any]) -> Any:
    """A statsmodels formula looks for its helpers in the scope that unpickles it."""
    return figures.loading(partial(eval, _CALL, vars(sys.modules["__main__"]), {"call": call}))
