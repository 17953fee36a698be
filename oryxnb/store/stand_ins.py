"""Reading the values in a pickle without running the classes and functions that it names."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from oryxnb.store import pickling


class _ByName(type):
    def __repr__(cls) -> str:
        return cls.__qualname__


class _StandIn(metaclass=_ByName):
    """It keeps, as attributes, whatever the pickle gives it."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> _StandIn:
        if not any(each is cls for each in pickling.shipped.get().values()):
            raise pickle.UnpicklingError(f"{cls!r} is not the code that it was, so it can't be called")
        self = super().__new__(cls)
        vars(self).update(keywords, **({"(values)": arguments} if arguments else {}))
        return self

    def __setstate__(self, state: Any) -> None:
        for part in state if type(state) is tuple else [state]:  # a pair, for a class with slots
            if type(part) is dict and all(type(name) is str for name in part):
                vars(self).update(part)
            elif part is not None:
                vars(self).setdefault("(state)", []).append(part)

    def __setitem__(self, key: Any, item: Any) -> None:
        vars(self).setdefault("(items)", {})[key] = item

    def extend(self, items: Iterable[Any]) -> None:
        vars(self).setdefault("(list)", []).extend(items)

    def __repr__(self) -> str:
        return f"{type(self)!r}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


@cache
def _stand_in(name: pickling.Name) -> type:
    return _ByName(name[1], (_StandIn,), {})


@contextmanager
def in_place_of(names: Iterable[pickling.Name]) -> Iterator[None]:
    token = pickling.shipped.set({**pickling.shipped.get(), **{name: _stand_in(name) for name in names}})
    try:
        yield
    finally:
        pickling.shipped.reset(token)
