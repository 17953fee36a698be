"""Caches inside the user's own code: `lru_cache`, a memo dict, a lazy global, a cached property.

They hide two things. A task that gets a hit never opens the file behind it, so it inherits the reads
of the tasks that filled the memo. And a memo outlives an edit or a changed file, which Restart & Run
All would not allow, so it is emptied when what filled it has changed.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

from oryxnb.fingerprint.files import still_holds
from oryxnb.fingerprint.places import is_user_class


class Memo:
    def __init__(self, holder: Any) -> None:
        self.holder = holder

    @property
    def key(self) -> Any:
        return id(self.holder)

    def size(self) -> int:
        raise NotImplementedError

    def hits(self) -> int | None:
        return None

    def clear(self) -> None:
        raise NotImplementedError


class FunctionCache(Memo):
    def size(self) -> int:
        return int(self.holder.cache_info().misses)

    def hits(self) -> int:
        return int(self.holder.cache_info().hits)

    def clear(self) -> None:
        self.holder.cache_clear()


class DictMemo(Memo):
    def size(self) -> int:
        return len(self.holder)

    def clear(self) -> None:
        self.holder.clear()


class LazyAttribute(Memo):
    def __init__(self, holder: Any, name: str) -> None:
        self.holder, self.name = holder, name

    def _values(self) -> dict[str, Any]:
        return vars(self.holder)  # type: ignore[no-any-return]

    @property
    def key(self) -> Any:
        return id(self._values()), self.name

    def size(self) -> int:
        value = self._values().get(self.name)
        return 0 if value is None else id(value)

    def clear(self) -> None:
        self._values()[self.name] = None


class LazyGlobal(LazyAttribute):
    """Held by way of a function, whose globals go with it to a worker."""

    def _values(self) -> dict[str, Any]:
        return self.holder.__globals__  # type: ignore[no-any-return]


class CachedProperties(Memo):
    def __init__(self, holder: Any) -> None:
        self.holder = holder
        members = [item for base in type(holder).__mro__ for item in vars(base).items()]
        self.names = [name for name, member in members if isinstance(member, cached_property)]

    def size(self) -> int:
        return len(vars(self.holder).keys() & self.names)

    def clear(self) -> None:
        for name in self.names:
            vars(self.holder).pop(name, None)


class Filling:
    """What tasks have put into one memo since it was empty."""

    def __init__(self, memo: Memo) -> None:
        self.memo, self.size = memo, 0
        self.reads: dict[str, str] = {}
        self.parts: dict[str, str] = {}


_fillings: dict[Any, Filling] = {}


def is_memo(candidate: Memo) -> bool:
    """Whether it is empty, or was until tasks filled it."""
    return not candidate.size() or candidate.key in _fillings


def memos_within(name: str, value: Any, written: set[str]) -> dict[Any, Memo]:
    """The memos that an object keeps in its attributes, or the dict that a class or module keeps."""
    found: list[Memo] = [DictMemo(value)] if type(value) is dict and name in written else []
    if is_user_class(type(value)) and not isinstance(value, type) and hasattr(value, "__dict__"):
        for key in written.intersection(vars(value)):
            found.append(
                DictMemo(inner) if type(inner := vars(value)[key]) is dict else LazyAttribute(value, key)
            )
    memos = {memo.key: memo for memo in found if is_memo(memo)}
    cached = CachedProperties(value) if is_user_class(type(value)) else None
    return memos | ({cached.key: cached} if cached and cached.names else {})


def filling_of(memo: Memo) -> Filling | None:
    """None for a memo that the user filled, which is an ordinary value."""
    if not memo.size():
        _fillings[memo.key] = Filling(memo)
    return _fillings.get(memo.key)


def empty_if_outdated(memo: Memo, parts: dict[str, str]) -> bool:
    """`parts` are the code and values, apart from memos, that the next task would fill it from."""
    filling = filling_of(memo)
    if filling is None or filling.size != memo.size():
        outdated = isinstance(memo, FunctionCache | CachedProperties)  # filled by a cell, unwatched
    else:
        outdated = any(filling.parts.get(label, digest) != digest for label, digest in parts.items())
        outdated = outdated or not all(still_holds(*read) for read in filling.reads.items())
    if outdated := outdated and bool(memo.size()):
        memo.clear()
    if filling := filling_of(memo):
        filling.parts.update(parts)
    return outdated


def share_reads(memo: Memo, size: int, hits: int | None, reads: dict[str, str]) -> None:
    """After a task, given the memo's counts from before it."""
    if filling := _fillings.get(memo.key):
        inherited = dict(filling.reads) if size and (hits is None or memo.hits() != hits) else {}
        if memo.size() != size:
            filling.reads.update(reads)
            filling.size = memo.size()
        reads.update(inherited)
