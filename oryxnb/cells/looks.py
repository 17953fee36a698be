"""A look at a value, to tell whether a cell has changed it, and which objects it shares with other values.

Nothing is sampled. A look only says which cells are stale: the cache's keys never rest on one.
"""

from __future__ import annotations

import gc
import io
import sys
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from itertools import compress
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from oryxnb.basics import is_array, library_of
from oryxnb.cells.arrays import blocks_of, is_table, objects_in, root_of
from oryxnb.cells.census import attributes_of, read_slots
from oryxnb.cells.reading import names_in_formulas
from oryxnb.fingerprint import contents
from oryxnb.fingerprint.origins import is_user_class, is_user_function
from oryxnb.fingerprint.shapes import ATOMS, cell_value
from oryxnb.fingerprint.usage import usage_of
from oryxnb.fingerprint.values import Digested, digest_text, digest_value
from oryxnb.tasks import Task
from oryxnb.tasks.base import is_task_class
from oryxnb.workflow import Workflow

_MANY = 200  # objects, past which they are digested in bulk
_MOST_SEARCHED = 100_000  # of the objects that libraries keep in private
_CONTAINERS = {list, tuple, dict, set, frozenset, deque}
_VIEWS = {type({}.keys()), type({}.values()), type({}.items())}
_MOVES_ON = ("__next__", "read_next_batch", "fetchone", "get_nowait", "set_postfix")  # the last is tqdm's
_DRAWING = {"matplotlib", "seaborn", "mpl_toolkits"}
_UNSEEN = {*_DRAWING, "oryxnb", "logging", "ipywidgets"}  # whose objects change by themselves


def _can_change(kind: type) -> bool:
    """What a library hashes by its value, as it does a date or a dtype, does not."""
    if issubclass(kind, type | ModuleType | FunctionType | BuiltinFunctionType):
        return False
    return is_user_class(kind) or kind.__hash__ in (None, object.__hash__) or hasattr(kind, "__setitem__")


def _moves_on(kind: type) -> bool:
    is_other = issubclass(kind, io.IOBase) or hasattr(kind, "execute")
    return not is_other and any(hasattr(kind, each) for each in _MOVES_ON)


def _those_of(items: list[Any], kinds: set[type]) -> list[Any]:
    return list(compress(items, map(kinds.__contains__, map(type, items)))) if kinds else []


def _held_by(item: Any) -> list[Any]:
    """What a library keeps in private is left out, as many of its objects share that."""
    is_own = is_user_class(type(item))
    found = [each for name, each in (attributes_of(item) or {}).items() if is_own or str(name)[:1] != "_"]
    found += read_slots(item) if is_own else ()
    if isinstance(item, dict | list | tuple | set | frozenset | deque):
        found += dict.values(item) if isinstance(item, dict) else item
    return found


def _kept_in_private(objects: list[Any]) -> Iterator[Any]:
    """A library's arrays and containers, which may be the user's too, as a `DataArray`'s or a graph's are."""
    level, seen = objects, set[int]()
    while level and len(seen) < _MOST_SEARCHED:
        level = _those_of(level, set(filter(_is_searched, set(map(type, level)))))
        level = list({id(each): each for each in level if id(each) not in seen}.values())
        seen.update(map(id, level))
        holders = []
        for each in level:
            if is_array(each) or is_table(each):
                yield from map(root_of, [each] if is_array(each) else blocks_of(each))
            elif type(each) is not dict or "__builtins__" not in each:  # which is a module's
                holders.append(each)
        yield from _those_of(holders, {list, dict, set})
        level = gc.get_referents(*holders)


def _is_searched(kind: type) -> bool:
    library = str(kind.__module__).partition(".")[0]
    is_a_librarys = library not in sys.stdlib_module_names and library not in _UNSEEN
    return kind in _CONTAINERS or (is_a_librarys and _can_change(kind) and not is_user_class(kind))


def _filled_in(item: Any) -> list[str]:
    names = attributes_of(item) or () if is_user_class(type(item)) else ()
    return [name for name in names if isinstance(getattr(type(item), str(name), None), cached_property)]


class Look:
    """With `is_unchanged`, no large array or frame has changed since it was last digested."""

    def __init__(self, value: Any, namespace: dict[str, Any], is_unchanged: bool = False) -> None:
        self.is_whole = True  # it holds nothing that can't be digested, such as a connection or a figure
        self.is_data = True  # only arrays, frames and Python's own containers, which indexing never changes
        self.is_table = is_table(value) or is_array(value)
        self.parts: set[int] = set()  # the ids of what can change within it
        self.classes: set[int] = set()  # those that are classes, which all their instances share
        self.memory: set[int] = set()  # and of what lies behind its arrays, frames and libraries' objects
        self.reads: set[str] = set()  # the globals that its code reads when it is called
        self.changes: set[str] = set()  # and those that it plainly changes
        self.functions: list[FunctionType] = []
        self.modules: set[str] = set()
        self.has_operators = self.has_cache = False
        self.is_used_up = False  # an iterator, a reader or an open file, which any use may move on
        self.is_cursor = False  # which is used up too, but starts again with each query
        self.is_drawn_on = False  # a figure or a writer, which any call that is given it may add to
        self.databases: list[str] = []  # the files behind its connections
        self.has_methods = False  # of the user's, which `value.size` or `print(value)` may run
        self._answers: list[str] = []  # the cached properties that are filled, which digests leave out
        if type(value) in ATOMS:
            self.digest = digest_value(value)
            self.reads = names_in_formulas([value] * (type(value) is str))
            return
        self._namespace, self._is_unchanged = namespace, is_unchanged
        words, seen, pending = [], dict[int, int](), [value]
        for item in pending:
            if id(item) in seen and type(item) not in ATOMS and type(item) is not tuple:
                words.append(str(seen[id(item)]))
                continue
            seen.setdefault(id(item), len(words))
            try:
                word, inner = self._open(item, _MANY - len(pending))
            except Exception:  # an object may refuse with any error
                word, inner, self.is_whole, self.is_data = "", [], False, False
            words.append(f"{type(item).__name__} {len(inner)} {word}")
            pending += inner
        self.digest = digest_text("\n".join(words + sorted(self._answers)))
        self.has_methods = bool(self.functions) and type(value) is not FunctionType

    @property
    def objects(self) -> set[int]:
        return self.parts - self.classes if self.classes else self.parts

    def shares(self, ids: set[int]) -> bool:
        return not (ids.isdisjoint(self.parts) and ids.isdisjoint(self.memory))

    def _open(self, item: Any, room: int) -> tuple[str, list[Any]]:
        """What can be said of the item itself, and what is within it."""
        kind = type(item)
        if kind in ATOMS:
            self.reads |= names_in_formulas([item] * (kind is str))
            return digest_value(item), []
        if kind is FunctionType or issubclass(kind, type | ModuleType):
            self.is_data &= kind is ModuleType
            return self._code(item)
        if kind.__name__ == "memmap" and item.mode == "r":  # it may be far larger than memory
            self.is_whole = False
            return str(item.shape), []
        if is_table(item) or is_array(item) or kind in (set, frozenset):
            return self._in_bulk(item)
        self.is_data &= kind in _CONTAINERS
        if kind is MethodType:
            return "", [item.__func__, item.__self__]
        if kind is BuiltinFunctionType and isinstance(item.__self__, Collection):
            return item.__name__, [item.__self__]  # as in `add = rows.append`
        if kind in _VIEWS:
            return "", gc.get_referents(item)
        if kind in (staticmethod, classmethod, property, partial):
            return "", [
                getattr(item, name, None) for name in ("__func__", "fget", "func", "args", "keywords")
            ]
        self.modules.add(library_of(item))
        if isinstance(item, Workflow | Task):
            self.modules.add("oryxnb")
            self.parts.update([id(item)] * isinstance(item, Workflow))
            return "", [kind, item.param_kwargs] if isinstance(item, Task) else [*item.__oryx_fingerprint__()]
        if (flows := sys.modules.get("oryxnb.operators")) and isinstance(
            item, flows.Flow | flows.BaseOperator
        ):
            self.parts.add(id(item))
            self.is_whole, self.has_operators = False, True
            if isinstance(item, flows.Flow):
                return "", list(item.nodes.values())
            return "", [kind, *flows.state.settings_of(item).values()]  # not what a run leaves in it
        if hasattr(kind, "fetchone") and hasattr(kind, "execute"):
            self.is_whole, self.is_cursor = False, True
        elif _moves_on(kind) or (isinstance(item, io.IOBase) and not item.closed):
            self.parts.add(id(item))
            self.is_whole, self.is_used_up = False, True
        if library_of(item) == "PIL":  # a picture and what draws on it share only a compiled buffer
            buffers = filter(None, map((attributes_of(item) or {}).get, ("im", "_im")))
            self.parts.update(map(id, buffers))
        if kind is GeneratorType and item.gi_frame and item.gi_frame.f_globals is self._namespace:
            self.reads |= usage_of(item.gi_code).globals
        self.is_drawn_on |= kind.__name__ == "PdfPages"
        if library_of(item) in _UNSEEN or kind.__name__ in ("NpzFile", "generator"):
            self.parts.add(id(item))
            self.is_whole = False
            if library_of(item) in _DRAWING and (figure := getattr(item, "figure", None)):
                self.is_drawn_on = True
                self.parts.add(id(figure))
                self.memory.add(id(figure))
            # A norm takes its limits from the first values that it meets.
            return str((item.vmin, item.vmax)) if hasattr(kind, "autoscale_None") else "", []
        if kind.__name__.endswith(("Writer", "ImageDraw")) and not is_user_class(kind):
            self.is_whole, self.is_drawn_on = False, True
        if kind in _CONTAINERS and len(item) <= room:
            inner = [*item, *item.values()] if kind is dict else list(item)
        elif is_user_class(kind) and room > 0 and all(map(is_user_class, kind.__mro__[:-1])):
            inner = [kind, attributes_of(item), *read_slots(item)]
        else:
            return self._in_bulk(item)
        self.parts.update([id(item)] * (kind is not tuple))
        return str(item.maxlen) if kind is deque else "", inner

    def _in_bulk(self, item: Any) -> tuple[str, list[Any]]:
        """Its digest, and the user's code within it."""
        if self._note_parts([item]):
            self.is_whole = False
            if is_array(item):  # of a figure's axes
                return str(item.shape), item.ravel().tolist()
        found = Digested(item, reuse_large=self._is_unchanged)
        self.is_whole &= not (found.opaque or found.databases or found.files)
        self.databases += found.databases
        self.has_cache |= bool(found.caches)
        self.modules |= found.modules
        return found.digest, found.code

    def _note_parts(self, level: list[Any]) -> bool:
        """A level at a time, which is quick for a million rows. Says whether any of it is unseen."""
        seen, is_unseen, closed = set[int](), False, list[Any]()
        while level := _those_of(level, set(map(type, level)) - ATOMS):
            kinds, ids = set(map(type, level)), set(map(id, level))
            if not seen.isdisjoint(ids) or len(ids) < len(level):
                level = list({id(each): each for each in level if id(each) not in seen}.values())
            seen |= ids
            self.parts.update(map(id, _those_of(level, set(filter(_can_change, kinds)))))
            if any(map(_moves_on, kinds)):
                self.is_whole, self.is_used_up = False, True
            others = _those_of(level, kinds - _CONTAINERS)
            level = gc.get_referents(*_those_of(level, kinds & _CONTAINERS))
            for each in others:
                if is_table(each) or is_array(each):
                    self.modules.add(library_of(each))
                    arrays = [each] if is_array(each) else blocks_of(each)
                    self.memory.update(id(root_of(array)) for array in arrays)
                    self.parts.update([id(root_of(each))] if is_array(each) else ())
                    level += [inner for array in arrays for inner in objects_in(array)]
                elif library_of(each) in _UNSEEN:
                    is_unseen, self.is_data = True, False
                elif _can_change(type(each)):
                    self.is_data = False
                    level += _held_by(each)
                    closed += [each] * (not is_user_class(type(each)))
                    self._answers += _filled_in(each)
        for each in _kept_in_private(closed):
            self.memory.add(id(each))
            self.parts.update([id(each)] * is_array(each))
        return is_unseen

    def _code(self, item: Any) -> tuple[str, list[Any]]:
        if isinstance(item, ModuleType):
            self.modules.add(item.__name__.partition(".")[0])
            return item.__name__, []
        if is_task_class(item):  # its newest definition wins, and its own fingerprint follows what it reads
            return item.__name__, []
        if isinstance(item, type) and is_user_class(item):
            self.parts.add(id(item))
            self.classes.add(id(item))
            members = tuple(each for each in vars(item).items() if not contents.is_generated(item, *each))
            # Not lists, whose ids would stay among its parts after other objects had taken them.
            outline = tuple(tuple(each) if type(each) is list else each for each in contents.outline(item))
            return f"{item.__name__}{contents.annotations_of(item)}", [members, outline]
        if isinstance(item, type) or not is_user_function(item):
            self.modules.add(str(item.__module__).partition(".")[0])
            registered = vars(item).get("registry", {}).values() if type(item) is FunctionType else ()
            return f"{item.__module__}.{item.__qualname__}", [getattr(item, "__wrapped__", None), *registered]
        usage = usage_of(item.__code__)
        self.functions.append(item)
        if item.__globals__ is self._namespace:
            self.reads |= usage.globals | (names_in_formulas(usage.strings) - usage.locals)
            self.changes |= usage.changed & usage.globals
        self.parts.update(map(id, item.__closure__ or ()) if "nonlocal" in usage.source else ())
        closed = [cell_value(cell) for cell in item.__closure__ or ()]
        given = tuple(each for each in vars(item).items() if each[0][:2] != "__")  # as in `f.calls = 0`
        self.parts.update([id(item)] * bool(given))
        return usage.digest, [item.__defaults__, item.__kwdefaults__, tuple(closed), given]
