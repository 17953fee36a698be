"""How each kind of object comes apart into the values that define it."""

from __future__ import annotations

import copyreg
import gc
import importlib
import io
import os
import sys
import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from oryxnb.fingerprint.origins import find_named, is_user_class

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
_PLAIN_HOLDERS = ("builtins", "types", "collections", "functools", "argparse", "dataclasses", "copyreg")


class Shape(NamedTuple):
    tag: str
    parts: Iterable[Any] = ()
    frozen: bool = False  # can't change in place, though its parts may
    unordered: bool = False
    large: bool = False  # a frame or an array
    library: bool = False  # the insides of an installed package's object
    opaque: bool = False  # it holds state that can't be digested
    inert: bool = False  # it holds no data, as a lock does not
    stateful: bool = False  # using it advances it
    generator: bool = False  # of random numbers
    cache: bool = False
    uses_tasks: bool = False
    files: tuple[str, ...] = ()
    databases: tuple[str, ...] = ()


Rule = Callable[[Any], Shape]
NOISE: dict[str, set[str]] = {}  # by library, the attributes that are no part of its objects' values
_rules = WeakKeyDictionary[type, Rule]()  # weak, so that an edited class is let go


def shape_of(item: Any) -> Shape:
    rule = _rules.get(type(item)) or _rules.setdefault(type(item), _rule_for(type(item)))
    try:
        return rule(item)
    except Exception:  # objects refuse to come apart with every kind of error
        return client(item)


def client(item: Any, files: tuple[str, ...] = ()) -> Shape:
    """What can be said of a connection or a client: its kind and its public settings."""
    address = [
        str(getattr(item, name))
        for name in ("base_url", "params")
        if isinstance(getattr(type(item), name, 0), property)
    ]
    with suppress(Exception):  # an open HDF5 or netCDF file. A closed one may refuse to say
        for name in {"filename", "filepath"}.intersection(dir(type(item))):
            path = getattr(item, name)
            files += (os.fspath(path() if callable(path) else path),)
    return Shape(_name(type(item)), [_settings(item), address, functions_in(item)], opaque=True, files=files)


def functions_in(item: Any) -> list[Any]:
    """The functions that a compiled object holds, which only the garbage collector can list."""
    return [each for each in gc.get_referents(item) if type(each) is types.FunctionType]


def _settings(item: Any) -> list[Any]:
    attributes = list(getattr(item, "__dict__", {}).items())
    return [(key, value) for key, value in attributes if key[0] != "_" and type(value) in ATOMS]


def _name(item: Any) -> str:
    # The top package only: libraries move classes between private modules.
    return f"{str(getattr(item, '__module__', '')).partition('.')[0]}.{item.__qualname__}"


def _rule_for(kind: type) -> Rule:
    if hasattr(kind, "__oryx_fingerprint__"):
        return _declared
    for base in kind.__mro__:
        if rule := RULES.get(_name(base)):
            if base is kind or rule in (_class, _module, _file, _mock):
                return rule
            if base not in (dict, list, tuple):  # pickling's protocol already covers their subclasses
                return lambda item: _subclass(item, rule(item))
    return _file if issubclass(kind, io.IOBase) else _reduced


def _subclass(item: Any, shape: Shape) -> Shape:
    own = getattr(item, "__dict__", None) if is_user_class(type(item)) else None
    if own is None and not is_user_class(type(item)):
        return shape
    public = {key: value for key, value in (own or {}).items() if key[0] != "_"}
    return shape._replace(parts=[type(item), public, *shape.parts], frozen=False)


def _declared(item: Any) -> Shape:
    kind = type(item)
    frozen, uses_tasks = hasattr(kind, "__oryx_frozen__"), hasattr(kind, "__oryx_runs_tasks__")
    return Shape(kind.__name__, [item.__oryx_fingerprint__()], frozen, uses_tasks=uses_tasks)


def _reduced(item: Any) -> Shape:
    """Pickling's own protocol says what an object is made of."""
    kind = type(item)
    own = is_user_class(kind)
    attributes = getattr(item, "__dict__", {})
    if not own and kind.__name__.endswith("FunctionWrapper"):  # wrapt's proxies
        return Shape("wrapt", [item.__wrapped__, item._self_wrapper], frozen=True)
    if not own and "__wrapped__" in attributes:
        is_cache = hasattr(item, "cache_clear") or hasattr(item, "clear_cache")
        return Shape(_name(kind), [attributes["__wrapped__"], _settings(item)], cache=is_cache)
    reducer: Any = copyreg.dispatch_table.get(kind)
    try:
        recipe: Any = reducer(item) if reducer else item.__reduce_ex__(4)
    except Exception:
        if not own:
            raise
        return Shape("object", [kind, attributes])
    if isinstance(recipe, str):
        return Shape(_name(kind), [recipe], frozen=True)
    parts: list[Any] = [*recipe[:3], *(None if items is None else list(items) for items in recipe[3:5])]
    if own:
        parts += [kind, attributes]  # __getstate__ may leave out what the methods use
    elif type(parts[2] if len(recipe) > 2 else None) is dict:  # what a library caches when it is merely used
        noise = NOISE.get(kind.__module__.partition(".")[0], ())
        parts[2] = {
            k: v
            for k, v in parts[2].items()
            if not (type(k) is str and (k in noise or isinstance(getattr(kind, k, 0), cached_property)))
        }
    library = not own and kind.__module__ not in _PLAIN_HOLDERS
    return Shape("object", parts, library=library, stateful=hasattr(kind, "__next__"))


def _function(function: types.FunctionType) -> Shape:
    """An installed function is its name, plus whatever a decorator or factory closed it over."""
    if original := getattr(function, "__oryx_original__", None):
        return shape_of(original)
    wrapped = getattr(function, "__wrapped__", None)
    home = function.__globals__.get("__name__", "")
    named = find_named(function.__module__, function.__qualname__) is function
    if named and function.__module__.partition(".")[0] == home.partition(".")[0]:
        return Shape(_name(function), frozen=True)
    closed = [cell_value(cell) for cell in function.__closure__ or ()]
    return Shape(function.__code__.co_name, [wrapped, closed, function.__defaults__])


def cell_value(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _builtin(function: Any) -> Shape:
    owner = function.__self__
    if owner is None or isinstance(owner, types.ModuleType):
        return Shape(_name(function), frozen=True)
    return Shape(function.__name__, [owner], frozen=True)


def generator_shape(generator: Any, state: Any) -> Shape:
    shared = module_sharing(generator)  # which counts by the seed that a cell gave it
    return Shape(shared, frozen=True) if shared else Shape("random", [state], generator=True)


def shared_generator(module: str) -> Any:
    return importlib.import_module(module).shuffle.__self__


def module_sharing(item: Any) -> str | None:
    """The module whose one generator for all callers this is, if it is."""
    if type(item).__name__ in ("Random", "RandomState"):
        loaded = [name for name in ("random", "numpy.random") if name in sys.modules]
        return next((name for name in loaded if shared_generator(name) is item), None)
    return None


def _mock(mock: Any) -> Shape:
    return Shape("mock", opaque=True)


def _lock(lock: Any) -> Shape:
    return Shape("lock", frozen=True, inert=True)


def _class(cls: type) -> Shape:
    return Shape(_name(cls), frozen=True)


def _module(module: types.ModuleType) -> Shape:
    return Shape(module.__name__, frozen=True)


def _file(file: Any) -> Shape:
    if isinstance(file, io.BytesIO | io.StringIO):
        return Shape("buffer", [file.getvalue(), file.tell()], stateful=True)
    name = getattr(file, "name", None)
    if isinstance(name, str) and os.path.isfile(name) and "r" in str(getattr(file, "mode", "r")):
        # What was read through it, or the file that it leads to, may be older than the one at that path.
        return Shape("file", [name], files=(name,), stateful=True, opaque=not file.closed)
    is_log = not file.closed and not file.readable()
    return Shape("stream", inert=is_log, opaque=not is_log)


def _generator(generator: Any) -> Shape:
    frame, code = generator.gi_frame, generator.gi_code
    state = frame and [frame.f_lasti, dict(frame.f_locals)]
    return Shape("generator", [code, state], stateful=True)


def _code(code: types.CodeType) -> Shape:
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & 0x0C)
    names = (code.co_names, code.co_varnames, code.co_freevars)
    return Shape("code", [code.co_code, code.co_exceptiontable, code.co_consts, names, counts], True)


def _mapping(mapping: Any) -> Shape:
    items = dict(mapping)
    return Shape("dict", [tuple(items), tuple(items.values())])


def _spelled(item: Any) -> Shape:
    return Shape(repr(item), frozen=True)


def _constant(item: Any) -> Shape:
    return Shape(type(item).__name__, frozen=True)


def _attributes(*names: str) -> Rule:
    return lambda item: Shape(type(item).__name__, [getattr(item, name) for name in names], frozen=True)


# libraries.py and models.py add their own.
RULES: dict[str, Rule] = {
    "builtins.list": lambda items: Shape("list", items[:]),
    "builtins.tuple": lambda items: Shape("tuple", items, frozen=True),
    "builtins.dict": _mapping,
    "builtins.mappingproxy": _mapping,
    "builtins.set": lambda items: Shape("set", list(items), unordered=True),
    "builtins.frozenset": lambda items: Shape("frozenset", items, frozen=True, unordered=True),
    "builtins.dict_keys": lambda view: Shape("view", list(view)),
    "builtins.dict_values": lambda view: Shape("view", list(view)),
    "builtins.dict_items": lambda view: Shape("view", list(view)),
    "builtins.memoryview": lambda view: Shape("memory", [view.format, view.shape, view.tobytes()]),
    "builtins.type": _class,
    "builtins.module": _module,
    "builtins.function": _function,
    "builtins.builtin_function_or_method": _builtin,
    "oryxnb.BuiltinWrapper": lambda wrapper: shape_of(wrapper.__oryx_original__),
    "builtins.method": _attributes("__func__", "__self__"),
    "builtins.code": _code,
    "builtins.generator": _generator,
    "builtins.property": _attributes("fget", "fset", "fdel"),
    "builtins.staticmethod": _attributes("__func__"),
    "builtins.classmethod": _attributes("__func__"),
    "builtins.member_descriptor": _attributes("__name__"),
    "builtins.getset_descriptor": _attributes("__name__"),
    "builtins.range": _spelled,
    "functools.cached_property": _attributes("func"),
    "functools.singledispatchmethod": _attributes("dispatcher"),
    "dataclasses.Field": _attributes("name", "default", "default_factory", "init", "compare"),
    "_contextvars.ContextVar": lambda variable: Shape(variable.name, [variable.get(None)]),
    "collections._tuplegetter": _constant,
    "_collections._tuplegetter": _constant,
    "decimal.Decimal": _spelled,
    "pathlib.PurePath": lambda path: Shape("path", [str(path)], frozen=True),
    "itertools.count": lambda counter: Shape(repr(counter), stateful=True),
    "random.Random": lambda generator: generator_shape(generator, generator.getstate()),
    "random.SystemRandom": _constant,
    "weakref.ReferenceType": lambda reference: Shape("reference", [reference()]),
    "weakref.WeakKeyDictionary": _constant,  # libraries keep dispatch caches in these
    "os._Environ": _constant,  # each variable is tracked as it is read
    "logging.Logger": _constant,
    "_thread.lock": _lock,
    "_thread.RLock": _lock,
    "unittest.NonCallableMock": _mock,
    "unittest._patch": _mock,
    "annotationlib.ForwardRef": lambda reference: Shape(reference.__forward_arg__, frozen=True),
}
