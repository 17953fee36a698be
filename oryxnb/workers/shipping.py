"""Sending a task to another process, with just the code and values that its `run()` reaches."""

from __future__ import annotations

import functools
import importlib
import io
import linecache
import marshal
import os
import pickle
import re
import sys
import threading
from contextlib import nullcontext, suppress
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from oryxnb.attempts.attempt import Assignment, Attempt, Outcome
from oryxnb.attempts.instructions import Instructions
from oryxnb.errors import ParameterError
from oryxnb.fingerprint import settings, shapes
from oryxnb.fingerprint.code import Fingerprint
from oryxnb.fingerprint.files import Stamps
from oryxnb.fingerprint.origins import is_user_module
from oryxnb.fingerprint.values import Digested
from oryxnb.kernel import kernel
from oryxnb.store import pickling
from oryxnb.store.formats import Staged
from oryxnb.store.records import Output, read_listing
from oryxnb.store.storage import Storage
from oryxnb.tasks import Task, handles
from oryxnb.tasks.loading import Outputs
from oryxnb.tracking import caches, hooks, imports, printing
from oryxnb.tracking.imports import when_imported
from oryxnb.tracking.reloading import local_namespaces, reload_edited

_LARGE_BUFFER = 256 << 10
_pickling = threading.Lock()  # cloudpickle's list of modules to send whole is global


class Bundle(NamedTuple):
    """A class and all that it reaches. A worker opens it once for all the instances that it runs."""

    name: str
    data: bytes
    buffers: tuple[Output, ...]  # large arrays, as files in the store
    storage: Storage


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint, bundle: str, **keywords: Any) -> None:
        super().__init__(file, 5, **keywords)
        self._fingerprint, self._bundle = fingerprint, bundle
        self.named: dict[pickling.Name, Any] = {}
        self.registered: list[ModuleType] = []

    def reducer_override(self, item: Any) -> Any:
        if module := shapes.module_sharing(item):  # a copy would give every worker the same numbers
            return shapes.shared_generator, (module,)
        if isinstance(item, CodeType):  # cloudpickle would drop the file name, which tracebacks need
            return marshal.loads, (marshal.dumps(item),)
        if isinstance(item, ModuleType) and is_user_module(item.__name__):
            reached = {name for holder, name in self._fingerprint.watched if holder == id(vars(item))} & vars(
                item
            ).keys()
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
            f"{a}{self._bundle}" if isinstance(a, str) and re.fullmatch("[0-9a-f]{32}", a) else a
            for a in recipe[1]
        )
        members, slots = recipe[2]
        if issubclass(item, Task):
            unreached = self._fingerprint.unreached | {"track"}
            members = {
                key: value
                for key, value in members.items()
                if key not in unreached and not handles.is_wiring(key, value)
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


def _dumps(value: Any, fingerprint: Fingerprint, bundle: str, **keywords: Any) -> bytes:
    file = io.BytesIO()
    pickler = _Pickler(file, fingerprint, bundle, **keywords)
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


def pack_class(
    cls: type, fingerprint: Fingerprint, instructions: Instructions, limits: dict[str, str] | None
) -> Bundle:
    name, storage = os.urandom(8).hex(), Storage(instructions.storage.location, is_away=limits is None)
    large: dict[str, Staged] = {}

    def keeps_inline(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < _LARGE_BUFFER:
            return True
        large[str(len(large))] = Staged("pickle", buffer.raw(), "")
        return False

    watched = [
        slot.held
        for slot in fingerprint.watched.values()
        if slot.value.mutable and all(slot.key) and slot.key[1][:2] != "__"
    ]
    sources = {path: linecache.getlines(path) for path in fingerprint.filenames}  # for tracebacks
    surroundings = (os.getcwd(), {**os.environ, **limits}, sys.path) if limits else None
    instructions = instructions._replace(echo=False, storage=storage)
    content = (cls, instructions, watched, sources, surroundings, settings.read_all())
    data = _dumps(content, fingerprint, name, buffer_callback=keeps_inline)
    stored = read_listing(storage.put(f"in transit({name})", large, -1)[0]) if large else ()
    return Bundle(name, data, stored, storage)


def pack_instance(task: Task, assignment: Assignment, fingerprint: Fingerprint, bundle: Bundle) -> bytes:
    needed: list[Any] = []
    sources = list(assignment.inputs.sources)
    for source in sources:
        _detach(source, needed, bundle.storage)
        sources += source.members.sources if source.members else ()
    return _dumps((handles.state_to_send(task), assignment, needed), fingerprint, bundle.name)


def unsendable(task: Task, fingerprint: Fingerprint) -> str:
    """The name of what failed to pickle. A value that holds code may fail only for a global of that code."""
    slots = sorted(fingerprint.slots.items(), key=lambda item: bool(item[1].value.code))
    suspects = {f"the parameter {name}": value for name, value in task.param_kwargs.items()}
    suspects |= {f"self.{name}": value for name, value in handles.attributes(task).items()}
    suspects |= {label: slot.held for label, slot in slots}
    for name, value in suspects.items():
        try:
            _dumps(value, fingerprint, "", buffer_callback=lambda _: False)
        except Exception:  # pickling runs any code
            return name
    return "something that it reads"


def _detach(source: Outputs, needed: list[Any], storage: Storage) -> None:
    source.on_spill = None
    if record := source.record:
        if any(output.format == "object" for output in record.outputs):
            raise pickle.PicklingError(f"the output of {source.task} can't be pickled")
        needed += [pickling.lookup(*name) for name in record.notes.get("names", ())]
        sent = source.storage.for_sending(record, storage.is_away)
        source.record = sent._replace(annotations=None).noting(modules=record.notes.get("modules"))
    source.storage = storage


_opened = threading.local()
_MOST_OPEN = 8


def _digest(watched: list[Any]) -> str:
    return Digested(watched, by_seed=True).digest if watched else ""


def _take_settings(values: dict[str, Any]) -> None:
    """A library that is not loaded gets its settings if it ever is."""
    if values[settings.MATPLOTLIB].get("image.cmap") == "rocket":  # seaborn's theme, with its own colour map
        importlib.import_module("seaborn")
    for label, each in settings.SETTINGS.items():
        when_imported(each.module, lambda _, each=each, label=label: each.write(values[label]), label)  # type: ignore[misc]


def _has_other_settings(values: dict[str, Any]) -> bool:
    loaded = [label for label, each in settings.SETTINGS.items() if each.module in sys.modules]
    return any(settings.SETTINGS[label].read().keys() - values[label].keys() for label in loaded)


def _open(bundle: Bundle) -> tuple[Any, ...]:
    cache = vars(_opened).setdefault("bundles", {})
    if bundle.name not in cache:
        caches.forget_compiled()
        reload_edited(local_namespaces(), set())  # those that an earlier task's pickles imported here
        buffers = [bytearray(bundle.storage.read_file(each.file)) for each in bundle.buffers]
        (cls, instructions, watched, sources, surroundings, values), named = _loads(bundle.data, buffers)
        linecache.cache.update({path: (0, None, lines, path) for path, lines in sources.items() if lines})
        if surroundings:
            os.chdir(surroundings[0])
            os.environ.clear()
            os.environ.update(surroundings[1])
            sys.path[:] = surroundings[2]
        if len(cache) >= _MOST_OPEN:
            del cache[next(iter(cache))]
        cache[bundle.name] = (cls, instructions, watched, _digest(watched), named, values)
    return cache[bundle.name]  # type: ignore[no-any-return]


def run_bundle(bundle: Bundle, instance: bytes, log_file: str = "") -> Outcome | str:
    """In the worker. A text says why the notebook must run the task itself."""
    try:
        cls, instructions, watched, before, named, values = _open(bundle)
        (state, assignment, _), more = _loads(instance)
        _take_settings(values)
    except Exception as error:  # unpickling runs any code; most often a package is missing here
        return f"a worker could not load it ({type(error).__name__})"
    task = object.__new__(cls)
    vars(task).update(state)
    token = pickling.shipped.set({**more, **named})
    try:
        with hooks.watching(), printing.capturing():
            is_alone = threading.current_thread() is threading.main_thread() or _has_one_thread()
            attempt = Attempt(task, assignment, instructions._replace(is_alone=is_alone))
            if log_file:
                attempt.printed = printing.to_notebook(log_file)
            timing: Any = imports.timing() if is_alone else nullcontext(())
            with timing as importing:
                attempt.not_counted = importing  # the notebook has those libraries already
                outcome = attempt.run()
    finally:
        pickling.shipped.reset(token)
    lacks_a_table = type(outcome.error).__name__ == "CatalogException"  # DuckDB's
    lacks_a_name = isinstance(outcome.error and outcome.error.__cause__, NameError)  # in a formula
    # A task's own pool pickles a function by its name, and a worker's copy goes by none.
    lacks = NameError | ImportError | AttributeError | pickle.PicklingError
    # A worker's copy of a class has no parameters, so `type(self)(n=1)` fails there.
    if attempt.used_tasks or isinstance(outcome.error, ParameterError):
        return "it uses other tasks inside run()"
    if isinstance(outcome.error, lacks) or lacks_a_table or lacks_a_name:
        return f"a worker lacks something that it needs ({type(outcome.error).__name__})"
    outputs = read_listing(outcome.listing)
    obstacles = {
        "it changes a global": _digest(watched) != before,
        "it changes a library's setting": _has_other_settings(values),
        "it draws from a shared generator": attempt.needed_a_stream,
        "its output can't be pickled": any(output.format == "object" for output in outputs),
    }
    if any(obstacles.values()):
        del _opened.bundles[bundle.name]  # later tasks must not see what it changed
        return next(filter(obstacles.get, obstacles))
    paths = [str(bundle.storage.path(output.file)) for output in outputs if output.file]
    outcome.notes["stamps"] = {path: kernel[Stamps][path] for path in paths if path in kernel[Stamps]}
    return outcome._replace(error=outcome.error and _sendable(outcome.error, outcome.notes["summary"]))


def _has_one_thread() -> bool:
    """Whether this is a Dask worker that runs one task at a time."""
    workers = getattr(sys.modules.get("distributed"), "get_worker", None)
    with suppress(ValueError):
        return bool(workers and workers().state.nthreads == 1)
    return False


def _sendable(error: BaseException, summary: str) -> BaseException:
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(summary)
    return copy
