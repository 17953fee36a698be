"""Questions and conversions that every layer needs, with no library loaded for them."""

from __future__ import annotations

import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import MemberDescriptorType
from typing import Any

# fsspec can put these in front of a local path, as in `zip::sales.zip`.
_WRAPPERS = ("simplecache::", "filecache::", "blockcache::", "zip::", "tar::")
_NOT_THE_USERS = ("oryxnb", "contextlib", "functools", "abc")
_NEVER_FRAMES = frozenset({dict, list, tuple, str, int, float, bool, type(None)})


def is_frame(value: Any) -> bool:
    """Whether this is a pandas DataFrame. Operators ask of every record, so the usual types come first."""
    if type(value) in _NEVER_FRAMES:
        return False
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_of(kind: type, module: str, *names: str) -> bool:
    """Whether a class is, or inherits from, one of these in a library."""
    return any(issubclass(kind, getattr(sys.modules.get(module), name, ())) for name in names)


def is_array(item: Any) -> bool:
    return issubclass(type(item), getattr(sys.modules.get("numpy"), "ndarray", ()))


def own_attributes(table: Any) -> dict[str, Any]:
    """As after `df.name = "sales"`. pandas leaves them out of a copy and of a pickle."""
    return {k: v for k, v in vars(table).items() if k[0] != "_" and not hasattr(type(table), k)}


def is_frame_or_series(item: Any) -> bool:
    return is_of(type(item), "pandas", "DataFrame", "Series")


def copies_on_write() -> bool:
    """Whether frames that share memory behave as if they did not."""
    return int(sys.modules["pandas"].__version__.partition(".")[0]) >= 3


def library_of(value: Any) -> str:
    """The top-level package that a value's class is from."""
    return str(type(value).__module__).partition(".")[0]


def slots_of(kind: type) -> dict[str, Any]:
    """Their descriptors, which run none of the class's own code."""
    members = [each for base in kind.__mro__ if "__slots__" in vars(base) for each in vars(base).items()]
    return {name: slot for name, slot in members if type(slot) is MemberDescriptorType}


def is_url(source: Any) -> bool:
    """Whether fsspec must open this. One letter before `://` is a Windows drive."""
    return isinstance(source, str) and ("://" in source[2:] or source.startswith(_WRAPPERS))


def encodable(value: Any, errors: str = "replace") -> str:
    """As text without lone surrogates, which a badly encoded file name leaves and UTF-8 can't hold."""
    return str(value).encode(errors=errors).decode()


def warn_user(message: str) -> None:
    """At the user's own line, however many of our frames are in between."""
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_THE_USERS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and little garbage, where collecting would be half of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def no_warnings() -> Iterator[None]:
    """`catch_warnings` would make Python show again each warning that it has shown once."""
    filters: Any = warnings.filters
    filters.insert(0, ignore := ("ignore", None, Warning, None, 0))
    try:
        yield
    finally:
        filters[:] = [each for each in filters if each is not ignore]
