"""Sending a task to another process, with just the code and values that its `run()` reaches."""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import os
import pickle
import re
import sys
import threading
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from oryxnb.engine import capture
from oryxnb.engine.attempt import Attempt, Outcome, Recipe
from oryxnb.fingerprint import files, options, seeds
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.hooks import watch_reads
from oryxnb.fingerprint.places import is_user_module
from oryxnb.fingerprint.values import digest_value
from oryxnb.store import pickling
from oryxnb.store.formats import Staged
from oryxnb.store.records import read_listing
from oryxnb.store.shelf import Shelf
from oryxnb.tasks import Task
from oryxnb.tasks.loading import Inputs, Outputs
from oryxnb.tasks.parameters import Parameter

_LARGE_BUFFER = 256 << 10
_pickling = threading.Lock()  # cloudpickle's list of modules to send whole is global


class Parcel(NamedTuple):
    """A class and all that it reaches. A worker opens it once for all the instances that it runs."""

    name: str
    data: bytes
    buffers: list[str]  # large arrays, as files in the store
    shelf: Shelf


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint, parcel: str, **keywords: Any) -> None:
        super().__init__(file, 5, **keywords)
        self._fingerprint, self._parcel = fingerprint, parcel
        self.named: dict[pickling.Name, Any] = {}
        self.registered: list[ModuleType] = []

    def reducer_override(self, item: Any) -> Any:
        if module := seeds.home_of(item):  # a copy would give every worker the same numbers
            return seeds.generator, (module,)
        if isinstance(item, CodeType):  # cloudpickle would drop the file name, which tracebacks need
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, ModuleType) and is_user_module(item.__name__):
            reached = {
                name
                for holder, name in (s.key for s in self._fingerprint.slots.values())
                if holder == id(vars(item))
            }
            return ModuleType, (item.__name__,), {name: vars(item)[name] for name in reached}
        if isinstance(item, functools._lru_cache_wrapper) and is_user_module(item.__module__):
            return _cached, (item.__wrapped__, item.cache_parameters())
        if name := pickling.name_of(item):
            self.named[name] = item
        if isinstance(item, type) or callable(item):
            self._send_by_value(getattr(item, "__module__", None))
        recipe = super().reducer_override(item)
        if not isinstance(item, type) or recipe is NotImplemented or len(recipe) < 3:
            return recipe
        # Under cloudpickle's own id, a worker in this very process would overwrite the notebook's class.
        arguments = tuple(
            f"{a}{self._parcel}" if isinstance(a, str) and re.fullmatch("[0-9a-f]{32}", a) else a
            for a in recipe[1]
        )
        members, slots = recipe[2]
        if issubclass(item, Task):
            wiring = {"_links", "_wiring", "requires", *self._fingerprint.unreached}
            members = {
                key: value
                for key, value in members.items()
                if key not in wiring and not isinstance(value, Parameter)
            }
        return recipe[0], arguments, (members, slots), *recipe[3:]

    def _send_by_value(self, module: Any) -> None:
        """A worker may lack a local module, or hold an older one."""
        is_local = module != "__main__" and module in sys.modules and is_user_module(module)
        if is_local and module not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[module])
            self.registered.append(sys.modules[module])


def _cached(function: Any, settings: dict[str, Any]) -> Any:
    return functools.lru_cache(**settings)(function)


def _dumps(value: Any, fingerprint: Fingerprint, parcel: str, **keywords: Any) -> bytes:
    file = io.BytesIO()
    pickler = _Pickler(file, fingerprint, parcel, **keywords)
    with _pickling:
        try:
            pickler.dump(value)
            pickler.dump(dict(pickler.named))
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def _loads(data: bytes, buffers: Any = ()) -> tuple[Any, dict[pickling.Name, Any]]:
    unpickler = pickle.Unpickler(io.BytesIO(data), buffers=buffers)
    return unpickler.load(), unpickler.load()


def pack_class(cls: type, fingerprint: Fingerprint, recipe: Recipe, limits: dict[str, str] | None) -> Parcel:
    name, shelf = os.urandom(8).hex(), recipe.shelf
    large: dict[str, Staged] = {}

    def keeps_inline(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BUFFER:
            return True
        large[str(len(large))] = Staged("pickle", buffer.raw(), "")
        return False

    slots = [slot for slot in fingerprint.slots.values() if slot.key[1] and slot.key not in fingerprint.memos]
    watched = [
        slot.held
        for slot in slots
        if slot.value.mutable and not slot.value.caches and slot.key[1][:2] != "__" and slot.key[1] != "run"
    ]
    sources = {path: linecache.getlines(path) for path in fingerprint.filenames}  # for tracebacks
    surroundings = (os.getcwd(), {**os.environ, **limits}, sys.path) if limits else None
    recipe = recipe._replace(
        echo=False, habits=recipe.habits._replace(may_draw=recipe.habits.may_draw or bool(seeds.given))
    )
    content = (cls, recipe, watched, sources, surroundings, options.read_all())
    data = _dumps(content, fingerprint, name, buffer_callback=keeps_inline)
    stored = read_listing(shelf.put(f"in transit({name})", large, -1)[0]) if large else ()
    return Parcel(name, data, [output.file for output in stored], shelf)


def pack_instance(task: Task, inputs: Inputs, fingerprint: Fingerprint, parcel: Parcel) -> bytes:
    needed: list[Any] = []
    sources = list(inputs.sources)
    for source in sources:
        _detach(source, needed)
        sources += source.members.sources if source.members else ()
    state = {name: value for name, value in vars(task).items() if name not in ("_spec", "_given", "_home")}
    return _dumps((state, inputs, needed), fingerprint, parcel.name)


def _detach(source: Outputs, needed: list[Any]) -> None:
    source.on_spill = None
    if record := source.record:
        if any(output.format == "object" for output in record.outputs):
            raise pickle.PicklingError(f"the output of {source.task} can't be pickled")
        needed += [pickling.lookup(*name) for name in record.notes.get("names", ())]
        source.record = record._replace(blob=source.shelf.blob(record), annotations=None)


_opened = threading.local()
_MOST_OPEN = 8


def _open(parcel: Parcel) -> tuple[Any, ...]:
    cache = vars(_opened).setdefault("parcels", {})
    if parcel.name not in cache:
        buffers = [bytearray(parcel.shelf.read_file(file)) for file in parcel.buffers]
        (cls, recipe, watched, sources, surroundings, settings), named = _loads(parcel.data, buffers)
        linecache.cache.update({path: (0, None, lines, path) for path, lines in sources.items() if lines})
        if surroundings:
            os.chdir(surroundings[0])
            os.environ.clear()
            os.environ.update(surroundings[1])
            sys.path[:] = surroundings[2]
        options.apply_all(settings)
        if len(cache) >= _MOST_OPEN:
            del cache[next(iter(cache))]
        cache[parcel.name] = (cls, recipe, watched, watched and digest_value(watched), named)
    return cache[parcel.name]  # type: ignore[no-any-return]


def run_parcel(parcel: Parcel, instance: bytes) -> Outcome | None:
    """In the worker. None asks the notebook to run the task itself."""
    watch_reads()
    try:
        cls, recipe, watched, before, named = _open(parcel)
        (state, inputs, _), more = _loads(instance)
    except Exception:  # unpickling runs any code; most often a package is missing here
        return None
    task = object.__new__(cls)
    vars(task).update(state)
    token = pickling.shipped.set({**more, **named})
    try:
        with capture.capturing():
            outcome = Attempt(task, inputs, recipe).run()
    finally:
        pickling.shipped.reset(token)
    lacks_a_table = type(outcome.error).__name__ == "CatalogException"  # DuckDB's
    if isinstance(outcome.error, NameError | ImportError | AttributeError) or lacks_a_table:
        return None  # the notebook may have what is missing here
    outputs = read_listing(outcome.listing)
    if any(output.format == "object" for output in outputs) or (watched and digest_value(watched) != before):
        del _opened.parcels[parcel.name]  # it changed a global, which later tasks would have to see
        return None
    paths = [str(parcel.shelf.path(output.file)) for output in outputs if output.file]
    outcome.notes["stamps"] = {path: files.stamps[path] for path in paths if path in files.stamps}
    return outcome._replace(error=outcome.error and _sendable(outcome.error, outcome.notes["summary"]))


def _sendable(error: BaseException, summary: str) -> BaseException:
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(summary)
    return copy
