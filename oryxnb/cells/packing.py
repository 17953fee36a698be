"""Turning what a cell left into bytes, so that it comes back with the same objects shared.

It is one pickle, in which some objects are only numbers. Each number has an *entry*, which says where the
object comes from: the cell's inputs, a library, a piece of memory, or a view of another array.
"""

from __future__ import annotations

import ast
import enum
import importlib
import io
import operator
import pickle
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from textwrap import shorten
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from oryxnb.basics import copies_on_write, is_array, is_frame_or_series, own_attributes
from oryxnb.cells import arrays, unpacking
from oryxnb.cells.arrays import address, blocks_of, is_contiguous, is_table, root_of, span
from oryxnb.cells.census import Census, attributes_of, holds_a_pointer, is_plain, read_slots
from oryxnb.cells.doubt import Doubt
from oryxnb.fingerprint import secrets
from oryxnb.fingerprint.origins import find_named, is_user_class, is_user_function, is_user_module
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.syntax import nested_code
from oryxnb.fingerprint.values import digest_value
from oryxnb.kernel import kernel

OWN_FILE_BYTES = 1 << 17  # memory of this size gets a file of its own, so that it is stored once
_BYTES_AN_OBJECT = 1000  # that take as long to restore
_OWN_PICKLING = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
_PICKLED_WHOLE = {  # the libraries whose own pickles are trusted
    *("numpy", "pandas", "scipy", "sklearn", "statsmodels", "patsy", "formulaic", "polars", "pyarrow"),
    *("xgboost", "lightgbm", "catboost", "torch", "sympy", "mpmath", "geopandas", "shapely", "pyproj"),
    *("matplotlib", "mpl_toolkits", "cycler", "dateutil", "pytz", "pydantic", "joblib", "packaging"),
    *("xarray", "oryxnb"),
}


def code_by_name(
    statements: list[ast.stmt], filename: str, flags: int, reached: Iterable[Any]
) -> dict[str, CodeType]:
    """The code that a function in a cell's result may have: the cell's own, or that which it reaches."""
    found = [each.__code__ for each in reached if type(each) is FunctionType]
    for statement in statements:
        with suppress(SyntaxError):
            found.append(compile(ast.Module([statement], []), filename, "exec", flags, dont_inherit=True))
    return {name_of_code(each): each for code in found for each in nested_code(code)}


def name_of_code(code: CodeType) -> str:
    return f"{code.co_qualname} {digest_value(code)}"


class _LibraryObjects(dict[int, tuple[str, str]]):
    """By id, the module and the name of each object that a library keeps, such as a default or a sentinel."""

    def __init__(self) -> None:
        self._modules: set[str] = set()

    def refresh(self) -> None:
        for name in sys.modules.keys() - self._modules:
            self._modules.add(name)
            module = sys.modules[name]
            if type(module) is ModuleType and not is_user_module(name) and not name.startswith("oryxnb"):
                for key, value in list(vars(module).items()):
                    kind = type(value)
                    if kind not in _NAMED and key[:2] != "__" and not issubclass(kind, type):
                        self.setdefault(id(value), (name, key))


_NAMED = {*ATOMS, FunctionType, ModuleType, type(len), tuple, frozenset}


class Labelled:
    """Comes back as its value. While that is pickled, any fault or cost is put down to the label."""

    def __init__(self, label: str, value: Any) -> None:
        self.label, self.value = label, value


class Packer:
    def __init__(
        self, census: Census, code: Callable[[], dict[str, CodeType]], changed: set[int], most_seconds: float
    ) -> None:
        """`changed` has the ids of the inputs that the cell changed. It gives up after `most_seconds`."""
        self.census, self.code, self._changed = census, code, changed
        self.library = kernel[_LibraryObjects]
        self.library.refresh()
        self.label, self._labels = (
            "",
            dict[int, str](),
        )  # of what is being pickled, and by id of what has been
        self.sizes = Counter[str]()  # by label, roughly in bytes
        self.deadline, self.seconds = time.perf_counter() + most_seconds, 0.0
        self.memory: list[Any] = []
        self.modules: set[str] = set()
        self.figures: list[Any] = []
        self.additions: list[tuple[Any, Labelled]] = []  # each frame, with attributes that a user gave it
        self._entries: list[Any] = []
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._arrays: list[Any] = []
        self.others: dict[int, list[Any]] = {}  # by root: the frames, and the arrays that go whole
        self.outside: set[int] = set()  # the ids of the objects that are in no table
        self.homes: dict[int, tuple[Any, Any]] = {}  # each list and the like, and the table that it is in

    def pack(self, value: Any) -> list[Any]:
        """The pieces to store. The first is the pickle."""
        began = time.thread_time()
        with self._naming_the_culprit():
            body = self._dump((value, _Additions(self.additions), _Canvases(self.figures)), None)
            for array in self._arrays:  # which grows as roots are found
                self.label = self._labels[id(array)]
                self._entries[self._numbers[id(array)][0]] = self._array_entry(array)
            self._check_sharing()
        self.seconds = time.thread_time() - began
        return [pickle.dumps((self._entries, body), 5), *self.memory]

    @property
    def largest(self) -> str:
        return max(self.sizes, key=self.sizes.__getitem__)

    @contextmanager
    def _naming_the_culprit(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise too_slow(self.largest) from None
        except Exception as error:  # an object may refuse with any error
            why = (
                str(error)
                if isinstance(error, Doubt)
                else shorten(secrets.scrub(str(error)), 80, placeholder="…")
            )
            raise Doubt(f"{self.label} can't be stored: {why}") from error

    def share_memory(self, root: Any, holder: Any) -> None:
        self.others.setdefault(id(root), []).append(holder)
        self._labels.setdefault(id(holder), self.label)

    def _shares_with(self, item: Any) -> Doubt:
        if (other := self._label_of(item)) == self.label:
            return Doubt("two arrays within it share memory")
        return Doubt(f"it shares memory with {other}. A .copy() would part them")

    def _label_of(self, item: Any) -> str:
        return node.label if (node := self.census.nodes.get(id(item))) else self._labels[id(item)]

    def _dump(self, value: Any, table: Any) -> tuple[bytes, list[int]]:
        pieces: list[int] = []

        def set_aside(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes < OWN_FILE_BYTES:
                return True
            pieces.append(self._piece(raw))
            return False

        file = io.BytesIO()
        _Pickler(self, table, file, set_aside).dump(value)
        return file.getvalue(), pieces

    def _piece(self, memory: Any) -> int:
        self.memory.append(memory)
        self.sizes[self.label] += memoryview(memory).nbytes
        return len(self.memory)

    def number(self, item: Any, entry: Any) -> int:
        if id(item) not in self._numbers:
            self._numbers[id(item)] = (len(self._entries), item)
            self._entries.append(entry)
        return self._numbers[id(item)][0]

    def number_of_array(self, array: Any) -> int:
        self._arrays += [array] * (id(array) not in self._numbers)
        self._labels.setdefault(id(array), self.label)
        return self.number(array, None)

    def number_of_table(self, table: Any) -> int:
        """Within a table, memory is stored by value: pandas copies what is shared before it writes."""
        if id(table) not in self._numbers:
            number = self.number(table, None)
            if is_frame_or_series(table) and (added := own_attributes(table)):
                self.additions.append((table, Labelled(self.label, added)))
            for block in blocks_of(table):
                self.share_memory(root_of(block), table)
            self._entries[number] = ("table", *self._dump(table, table))
        return self._numbers[id(table)][0]

    def _array_entry(self, array: Any) -> Any:
        root = root_of(array)
        holders = [*self.census.owners.get(id(root), ()), *self.others.get(id(root), ())]
        if not holders or not array.size:
            if type(root) is not type(array) or type(root.base) in (bytearray, memoryview):
                return self._own_entry(array, is_alone=True)
            if root is array or root.dtype.hasobject or not is_contiguous(root) or not array.size:
                return self._own_entry(array, is_alone=root is not array)
            return self._view_entry(array, self.number_of_array(root), None, root)
        for holder in holders:
            path = self.census.paths.get(id(holder))
            if is_array(holder) and path and is_contiguous(root):
                return self._view_entry(array, self.number(holder, ("input", path)), None, holder)
            for at, block in enumerate(blocks_of(holder) if id(holder) not in self._changed else ()):
                (start, end), (first, last) = span(block), span(array)
                if is_contiguous(block) and start <= first and last <= end:
                    number = self.number(holder, ("input", path))
                    return self._view_entry(array, number, at, block)
        raise self._shares_with(holders[0])

    def _own_entry(self, array: Any, is_alone: bool) -> Any:
        if is_alone and array.size:  # its memory is not ours to lay out again, so none other may share it
            root = root_of(array)
            if type(root).__name__ == "memmap" or type(root.base) is bytearray:
                raise Doubt("it holds a view of a file or a buffer")
            if others := [each for each in self._arrays if each is not array and root_of(each) is root]:
                raise self._shares_with(others[0])
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        flat = array.ravel(order).view("u1") if array.size and array.itemsize else b""
        memory = self._piece(flat) if array.nbytes >= OWN_FILE_BYTES else bytes(flat)
        return "array", array.shape, array.dtype, order, array.flags.writeable, memory

    def _view_entry(self, array: Any, number: int, block: int | None, base: Any) -> Any:
        layout = unpacking.layout_of(base, whole=block is None and id(base) in self.census.paths)
        place = (array.shape, array.dtype, address(array) - address(base), array.strides)
        return "view", number, block, layout, place, array.flags.writeable

    def _check_sharing(self) -> None:
        for key, (_, table) in self.homes.items():
            if table is not None and key in self.outside:
                self.label = self._labels[id(table)]
                raise Doubt("a list or an object in a cell of its frame is also held elsewhere")
        for root, items in self.others.items():
            inputs = self.census.owners.get(root, [])
            holders = {id(each): each for each in [*items, *inputs]}.values()
            whole = [each for each in holders if is_array(each) and each.flags.writeable]
            tables = [each for each in holders if not is_array(each) and id(each) not in self._changed]
            if len(holders) > 1 and (whole or (len(tables) > 1 and not copies_on_write())):
                one, other, *_ = holders
                self.label = self._label_of(one)
                raise self._shares_with(other)


def too_slow(label: str) -> Doubt:
    return Doubt(f"restoring {label} would take nearly as long as running the cell")


class _Additions:
    """A frame's pickle leaves out `df.name = "sales"`. Such an attribute may hold another such frame."""

    def __init__(self, pending: list[tuple[Any, Labelled]]) -> None:
        self._pending = pending

    def __reduce__(self) -> Any:
        taken, self._pending[:] = list(self._pending), []
        return unpacking.add_to_frames, (taken, _Additions(self._pending) if taken else None)


class _Canvases:
    """A figure's pickle leaves out its canvas. This is pickled last, when the figures have all been met."""

    def __init__(self, figures: list[Any]) -> None:
        self._figures = figures

    def __reduce__(self) -> Any:
        return unpacking.add_canvases, ([(each, type(each.canvas)) for each in self._figures],)


class _Pickler(pickle.Pickler):
    def __init__(self, packer: Packer, table: Any, file: Any, set_aside: Any) -> None:
        super().__init__(file, 5, buffer_callback=set_aside)
        self._packer, self._table, self._count = packer, table, 0
        self._paths, self._library = packer.census.paths, packer.library

    def persistent_id(self, item: Any) -> int | None:
        kind, packer = type(item), self._packer
        self._count += 1
        if self._count & 0xFF == 1:
            packer.sizes[packer.label] += _BYTES_AN_OBJECT * (0xFF if self._count > 1 else 1)
            if self._count > 0xFFF and time.perf_counter() > packer.deadline:
                raise TimeoutError
        if kind in ATOMS:
            return self._nan(item) if kind is float and item != item else None
        if (path := self._paths.get(id(item))) and (
            self._table is None or not (is_array(item) or is_table(item))
        ):
            return packer.number(item, ("input", path))
        if kind is tuple:
            return None
        if (name := self._library.get(id(item))) and vars(sys.modules[name[0]]).get(name[1]) is item:
            return packer.number(item, ("library", *name, kind.__name__))
        if kind is dict and "__builtins__" in item:
            if vars(sys.modules.get(item.get("__name__", ""), sys)) is not item:
                raise Doubt("it holds a function that exec made")
            return packer.number(item, ("globals", item["__name__"]))
        if kind is CodeType:
            if name_of_code(item) not in packer.code():
                raise Doubt(f"the code of {item.co_name} can't be found again")
            return packer.number(item, ("code", name_of_code(item)))
        if (kind is set or kind is frozenset) and _loses_its_order(item):
            raise Doubt("a set would come back in another order. A sorted list would not")
        if kind is list or kind is dict or kind is set:
            if self._table is None:
                packer.outside.add(id(item))
            return None
        if is_array(item):
            return self._array(item)
        if self._table is None and is_table(item):
            return packer.number_of_table(item)
        return None

    def _nan(self, item: float) -> int | None:
        """A list or a dict finds a NaN only by its identity."""
        home = next((name for name in ("numpy", "math") if find_named(name, "nan") is item), None)
        return self._packer.number(item, ("library", home, "nan", "float")) if home else None

    def _array(self, array: Any) -> int | None:
        packer = self._packer
        for each in arrays.objects_in(array):
            is_shared = packer.homes.setdefault(id(each), (each, self._table))[1] is not self._table
            if is_shared and _can_change(each) and id(each) not in self._paths:
                raise Doubt("another frame holds the same objects")
        if self._table is not None:
            return None
        if type(array).__name__ == "memmap":
            raise Doubt("it holds a view of a file")
        if getattr(array, "hardmask", False):
            raise Doubt("its hard mask would come back soft")
        if type(array) is sys.modules["numpy"].ndarray and not array.dtype.hasobject:
            return packer.number_of_array(array)
        packer.share_memory(root_of(array), array)
        return None

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if kind is Labelled:
            self._packer.label = item.label
            return operator.getitem, ((item.value,), 0)
        if kind is FunctionType:
            return _function(item)
        if issubclass(kind, ModuleType):
            return importlib.import_module, (item.__name__,)
        if issubclass(kind, type):
            self._packer.modules.add(str(item.__module__).partition(".")[0])
            if is_user_class(item):
                raise Doubt(f"the class {item.__name__} is not defined at the top of the cell")
            return NotImplemented
        if kind is CellType:
            with suppress(ValueError):
                return unpacking.new_cell, (), [item.cell_contents], None, None, unpacking.fill_cell
            return unpacking.new_cell, ()
        if isinstance(item, io.IOBase) and not isinstance(item, io.BytesIO | io.StringIO):
            return _closed_file(item)
        if kind.__module__ == "builtins" and kind.__name__.startswith(("dict_", "set_iter")):
            raise Doubt(f"it holds a {kind.__name__}")
        if kind is MethodType and getattr(item.__self__, item.__name__, None) != item:  # stored by its name
            raise Doubt(f"its object now has another {item.__name__}")
        if _goes_by_a_users_name(item):
            raise _wraps(item)
        if kind.__name__ == "Figure" and kind.__module__.startswith("matplotlib"):
            self._packer.figures.append(item)
        if isinstance(item, BaseException) and (item.__traceback__ or item.__cause__):
            raise Doubt(f"a {kind.__name__} would lose its traceback. Keep its text instead")
        if is_user_class(kind) or _keeps_a_formula(kind):
            if self._table is None:
                self._packer.outside.add(id(item))
            return _own_object(item)
        if _may_lose_state(item.__class__) or (
            isinstance(item, defaultdict | Counter) and attributes_of(item)
        ):
            raise Doubt(
                f"a {kind.__name__} of {kind.__module__.partition('.')[0]} may not come back as it was"
            )
        return NotImplemented


@lru_cache(256)
def _may_lose_state(kind: Any) -> bool:
    """A class that writes its own pickle may leave things out, as Plotly's and Beautiful Soup's do."""
    return any(
        type(vars(base).get(name)) is FunctionType
        for base in kind.__mro__
        if (home := base.__module__.partition(".")[0]) not in _PICKLED_WHOLE
        and home not in sys.stdlib_module_names
        for name in ("__getstate__", "__reduce__", "__reduce_ex__")
    )


def _keeps_a_formula(kind: type) -> bool:
    """Their own pickles drop it, and evaluate its text again where the notebook's names are unknown."""
    return kind.__module__.startswith(("patsy.", "statsmodels.base.data")) and is_plain(kind)


def _loses_its_order(items: set[Any] | frozenset[Any]) -> bool:
    """A set of texts has another order in each kernel anyway."""
    listed = list(items)
    return str not in set(map(type, listed)) and any(map(operator.is_not, listed, set(listed)))


def _can_change(item: Any) -> bool:
    return getattr(type(item), "__hash__") in (None, object.__hash__)  # noqa: B009


def _goes_by_a_users_name(item: Any) -> bool:
    """Whether only that name would be stored, as for a function under `lru_cache`."""
    own = attributes_of(item) or {}
    is_named = "__qualname__" in own and is_user_module(own.get("__module__"))
    return is_named and isinstance(item.__reduce_ex__(5), str)


def _wraps(wrapper: Any) -> Doubt:
    return Doubt(f"a library has wrapped {wrapper.__name__}. Do that in a cell of its own")


def _function(function: FunctionType) -> Any:
    if not is_user_function(function):
        if is_user_module(function.__module__):  # by `functools.wraps`. That name may be yet to be restored
            raise _wraps(function)
        if find_named(function.__module__, function.__qualname__) is function:
            return NotImplemented
        for name, each in vars(sys.modules.get(function.__module__, sys)).items():
            if each is function:  # a wrapper, kept under another name than its own
                return find_named, (function.__module__, name)
        raise Doubt(f"it holds the inner function {function.__qualname__}")
    names = (
        "__defaults__",
        "__kwdefaults__",
        "__dict__",
        "__doc__",
        "__name__",
        "__qualname__",
        "__module__",
    )
    state = {name: getattr(function, name) for name in (*names, "__annotations__")}
    parts = (function.__code__, function.__globals__, function.__closure__)
    return unpacking.new_function, parts, state, None, None, unpacking.set_attributes


def _closed_file(file: Any) -> Any:
    """What `with open(...) as file` leaves behind."""
    if not file.closed or type(file).__module__ != "_io" or not isinstance(file.name, str):
        raise Doubt("it holds an open file" if not file.closed else f"it holds a {type(file).__name__}")
    return unpacking.closed_file, (file.name, file.mode, getattr(file, "encoding", None))


def _own_object(item: Any) -> Any:
    """An object of the user's class is stored as it is, whatever its class would leave out of a pickle."""
    kind: Any = type(item)
    if hasattr(kind, "__del__"):
        raise Doubt(f"a {kind.__name__} does something when it is deleted")
    if isinstance(item, enum.Enum):
        return getattr, (kind, item.name)
    if is_plain(kind) and not holds_a_pointer(item):
        state = (attributes_of(item), read_slots(item))
        return unpacking.new_object, (kind,), state, None, None, unpacking.fill_object
    own = {name for base in filter(is_user_class, kind.__mro__) for name in vars(base)}
    # As a Counter's does, such a pickle may call the class again, or leave out the attributes.
    is_remade = kind.__reduce__ is not object.__reduce__ and ("__init__" in own or attributes_of(item))
    if is_remade or not own.isdisjoint(_OWN_PICKLING):
        raise Doubt(f"a {kind.__name__} may not come back as it was")
    return NotImplemented
