"""A task's code fingerprint: everything that `run()` reaches in the user's own code, part by part.

Parts have readable labels (`clean()`, `RATE`, `Load.columns`), so that a change can be named.
"""

from __future__ import annotations

import datetime
import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from oryxnb.fingerprint import contents, hooks, options, secrets
from oryxnb.fingerprint.memos import DictMemo, FunctionCache, LazyGlobal, Memo, is_memo, memos_within
from oryxnb.fingerprint.places import is_user_class
from oryxnb.fingerprint.probes import Probe
from oryxnb.fingerprint.shapes import cell_value
from oryxnb.fingerprint.slots import Slot, Slots
from oryxnb.fingerprint.usage import Usage, mentions_of, usage_of
from oryxnb.fingerprint.values import digest_text, digest_value

_SINKS = (list, dict, set, deque, Counter, defaultdict, OrderedDict, int, float, str, type(None))
# Calls that look names up from inside a string: df.query("x > @LIMIT"), SQL over frames, formulas.
_NAMES_IN_TEXT = {"eval", "exec", "globals", "query", "sql", "execute", "sqldf", "evaluate", "from_formula"}
_NAMES_IN_TEXT |= {"ols", "glm", "logit", "mixedlm", "dmatrix", "dmatrices"}


class Fingerprint:
    def __init__(self) -> None:
        self.digest = ""
        self.parts: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        self.shown: dict[str, str] = {}  # the values that are safe to quote
        self.slots: dict[str, Slot] = {}
        self.optional: set[str] = set()  # globals that count only because any of them might be read
        self.writes: set[tuple[int, str]] = set()  # the slots that it may change
        self.rewrites: set[tuple[int, str]] = set()  # the variables that it plainly does
        self.memos: dict[Any, Memo] = {}
        self.mentions: set[str] = set()
        self.strings: list[str] = []
        self.probes: dict[str, tuple[Probe, FunctionType]] = {}
        self.filenames: set[str] = set()
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.wiring_mentions: set[str] = set()
        self.unreached: set[str] = set()  # the task's members that only its wiring uses
        self.uses_tasks = self.imports_local = self.computes_names = self.names_in_text = False

    @property
    def untracked(self) -> list[str]:
        values = [f"{label} ({kind})" for label, s in self.slots.items() for kind in set(s.value.untracked)]
        return values + ["joblib's worker processes"] * ("Parallel" in self.mentions)

    def seal(self) -> Fingerprint:
        self.digest = digest_text(repr(sorted(self.parts.items())))
        return self


class Reach:
    """One walk outward from a task class, or from the classes behind a stored object."""

    def __init__(self, slots: Slots, task_base: type, is_setting: Callable[[str, Any], bool]) -> None:
        self.found = Fingerprint()
        self._slots, self._task_base, self._is_setting = slots, task_base, is_setting
        self._ignored: Iterable[str] = ()
        self._labels: dict[int, str] = {}
        self._taken: Counter[str] = Counter()
        self._queue: deque[tuple[Any, str]] = deque()
        self._held: dict[tuple[int, str], Slot] = {}
        # Members of modules and tasks count once some reached code reads an attribute of that name.
        self._deferred: list[tuple[Mapping[str, Any], str, str]] = []
        self._attributes: set[str] = set()
        self._written_attributes: set[str] = set()
        self._reflects = False
        self._links: list[tuple[str, str]] = []
        self._documented: list[Any] = []

    def from_task(self, cls: type, ignored: Iterable[str], settings: Container[str]) -> Fingerprint:
        self._ignored = ignored
        self.found.parts["its base classes"] = digest_text(repr([base.__name__ for base in cls.__mro__[1:]]))
        own = [base for base in cls.__mro__ if is_user_class(base)]
        members = [(base, name, value) for base in own for name, value in self._members(base)]
        methods = [(name, code) for _, name, value in members if (code := contents.code_of_member(value))]
        # What a base from a library has, the library may call, whatever else does.
        inherited = [base for base in cls.__mro__ if base not in own]
        helpers = {name for _, name, _ in members if not any(name in vars(base) for base in inherited)}
        wiring = ["requires"]
        for wanted in wiring:
            for name, code in methods:
                if name == wanted:
                    self.found.wiring_mentions |= mentions_of(code)
                    wiring += helpers and (helpers & usage_of(code).attributes).difference(wiring)
        for base in own:
            self._labels[id(base)] = base.__name__
            self._documented.append(base)
        for base, name, value in members:
            is_sink = type(value) in _SINKS and any(
                name in usage_of(code).written_attributes for _, code in methods
            )
            if name in wiring or name in settings or is_sink:
                self._deferred.append((vars(base), name, f"{base.__name__}.{name}"))
            else:
                self._member(base, name, base.__name__)
        self._finish()
        self.found.unreached = {name for _, name, _ in self._deferred if name in wiring} - self._attributes
        return self.found.seal()

    def from_code(self, roots: Iterable[Any]) -> Fingerprint:
        for root in roots:
            self._label(root)
        self._finish()
        return self.found.seal()

    def _finish(self) -> None:
        while True:
            while self._queue:
                item, label = self._queue.popleft()
                if isinstance(item, FunctionType):
                    self._function(item, label)
                elif isinstance(item, ModuleType):
                    self._module(item)
                else:
                    self._class(item, label)
            for name, added in contents.added_to_pandas(self.found.mentions).items():
                self.found.computes_names = True  # a worker's pandas lacks it
                self._hold(sys.modules["pandas"], name, name, partial(contents.user_part, added))
            deferred, self._deferred = self._deferred, []
            for members, name, label in deferred:
                if name != "requires" and (self._reflects or name in self._attributes):
                    self._hold(members, name, label, partial(members.get, name))
                else:
                    self._deferred.append((members, name, label))
            if not self._queue:
                break
        self.found.writes.update(
            self._slots.key(members, name)
            for members, name, _ in self._deferred
            if name in self._written_attributes
        )
        self.found.writes.update(key for key in self._held if key[1] in self._written_attributes)
        self._surroundings()

    def _surroundings(self) -> None:
        found = self.found
        if self._links:
            found.parts["which helper is which"] = digest_text(repr(self._links))
        if found.mentions & {"__doc__", "getdoc"}:
            found.parts["a docstring"] = digest_value([item.__doc__ for item in self._documented])
        if "today" in found.mentions:
            found.parts["today's date"] = str(datetime.date.today())
        if "argv" in found.mentions:
            found.parts["sys.argv"] = digest_value(sys.argv[1:])
        for slot in found.slots.values():
            if settings := options.settings_behind(slot.held):
                found.parts[f"a setting of {settings[0]}"] = digest_value(settings[1])
            if slot.value.code or slot.key[1] in self._written_attributes:
                found.memos |= memos_within(slot.key[1], slot.held, self._written_attributes)

    def _label(self, item: Any) -> str:
        if id(item) not in self._labels:
            name = item.__name__ if isinstance(item, ModuleType) else item.__qualname__
            label = self._unique(name.replace("<locals>.", ""))
            self._labels[id(item)] = label
            self._queue.append((item, label))
        return self._labels[id(item)]

    def _unique(self, label: str) -> str:
        self._taken[label] += 1
        return label if self._taken[label] == 1 else f"{label}#{self._taken[label]}"

    def _hold(self, holder: Any, name: str, label: str, get: Callable[[], Any]) -> Slot | None:
        """Count the value that `holder` keeps under `name`, and follow the code in it."""
        if name in self._ignored or label in self._ignored:
            return None
        key = self._slots.key(holder, name)
        if key not in self._held:
            slot = self._held[key] = self._slots.get(holder, name, label, get)
            label = self._unique(f"={label}")[1:]
            self.found.slots[label] = slot
            self.found.parts[label] = slot.value.digest
            if (text := secrets.quotable(label, slot.held)) is not None:
                self.found.shown[label] = text
            self.found.uses_tasks |= slot.value.uses_tasks
            self.found.memos.update({id(cache): FunctionCache(cache) for cache in slot.value.caches})
            self._links += [(label, target) for target in map(self._label, slot.value.code) if "#" in target]
        return self._held[key]

    def _function(self, function: FunctionType, label: str) -> None:
        found, usage, namespace = self.found, usage_of(function.__code__), function.__globals__
        found.parts[f"{label}()"], found.sources[f"{label}()"] = usage.digest, usage.source
        found.mentions |= usage.mentions
        found.strings += usage.strings
        found.probes.update({probe.key: (probe, function) for probe in usage.probes})
        found.filenames.add(function.__code__.co_filename)
        found.namespaces[id(namespace)] = namespace
        self._documented.append(function)
        self._attributes |= usage.attributes
        self._written_attributes |= usage.written_attributes
        self._reflects |= usage.reflects
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._variable(function, cell, name, name, partial(cell_value, cell))
        for name in sorted(usage.globals | usage.written):
            if name in usage.written:
                found.writes.add(self._slots.key(namespace, name))
            if name in namespace and name in usage.globals:
                namespace[name] = hooks.watched(namespace[name])
                self._variable(
                    function,
                    namespace,
                    name,
                    contents.global_label(namespace, name),
                    partial(namespace.get, name),
                )
        if not getattr(function, "__oryx_task_body__", False):  # a task's defaults are its parameters
            for name in contents.defaults(function):
                get = partial(contents.default, function, name)
                self._variable(function, function, name, f"the default {name} of {label}", get)
        for name, value in list(vars(function).items()):
            if name == "__wrapped__" or (name[:2] != "__" and type(value) not in _SINKS):
                self._hold(vars(function), name, f"{label}.{name}", partial(vars(function).get, name))
            elif name[:2] != "__":
                self._deferred.append((vars(function), name, f"{label}.{name}"))
        self._computed_names(usage, namespace)
        imports = usage.imports
        if usage.mentions & {"import_module", "__import__"}:
            imports = imports + [(text, 0) for text in usage.strings if re.fullmatch(r"\w[\w.]*", text)]
            self._attributes.update(usage.strings)
        for name, level in imports:
            if module := contents.local_module("." * level + name, namespace.get("__package__")):
                found.imports_local = True
                self._label(module)

    def _variable(
        self, function: FunctionType, holder: Any, name: str, label: str, get: Callable[[], Any]
    ) -> None:
        usage = usage_of(function.__code__)
        if name in usage.written and not isinstance(get(), ModuleType | type):
            self.found.writes.add(self._slots.key(holder, name))
            self.found.rewrites.add(self._slots.key(holder, name))
        if name in usage.written and name not in usage.read and type(get()) in _SINKS:
            return
        slot = self._hold(holder, name, label, get)
        if slot and name in usage.written:
            lazy = LazyGlobal(function, name)
            if holder is function.__globals__ and name in usage.rebound and is_memo(lazy):
                self.found.memos[slot.key] = lazy
            elif type(slot.held) is dict and is_memo(DictMemo(slot.held)):
                self.found.memos[slot.key] = DictMemo(slot.held)

    def _computed_names(self, usage: Usage, namespace: dict[str, Any]) -> None:
        named: set[str] = set()
        if usage.mentions & _NAMES_IN_TEXT:
            self.found.names_in_text = True
            held = [slot.held for slot in self._held.values()]
            texts = self.found.strings + [text for text in held if isinstance(text, str)]
            # In DataFrame.query a bare word is a column, and only @word is a variable.
            only_marked = not usage.mentions & (_NAMES_IN_TEXT - {"query"}) and "duckdb" not in usage.globals
            pattern = r"(?i)(?:@|\bfrom\s+|\bjoin\s+)(\w+)" if only_marked else r"\w+"
            named = {word for text in texts for word in re.findall(pattern, text)}
            if not usage.globals & {"eval", "exec", "globals"}:
                named -= {*usage.code.co_varnames, *usage.code.co_cellvars}
                if usage.mentions & {"sql", "execute", "sqldf"}:  # SQL can only name a table
                    named = {name for name in named if type(namespace.get(name)) not in _SINKS[6:]}
            self._attributes |= named
        anything = contents.public(namespace) if usage.any_global else []
        for name in sorted({*anything, *named} & namespace.keys()):
            value = namespace[name]
            is_task = isinstance(value, type) and issubclass(value, self._task_base)
            if not is_task and not type(value).__module__.startswith("oryxnb.engine"):
                label = contents.global_label(namespace, name)
                self.found.computes_names |= name not in usage.globals
                if name not in named and label not in self.found.parts:
                    self.found.optional.add(label)
                self._hold(namespace, name, label, partial(namespace.get, name))

    def _module(self, module: ModuleType) -> None:
        self.found.namespaces[id(vars(module))] = vars(module)
        self._attributes.add("__getattr__")
        names = [name for name in sorted(vars(module)) if name[:2] != "__" or name == "__getattr__"]
        if module.__name__ == "__main__":
            names = contents.public(vars(module))
        self._deferred += [(vars(module), name, contents.global_label(vars(module), name)) for name in names]

    def _class(self, cls: type, label: str) -> None:
        self._documented.append(cls)
        if issubclass(cls, self._task_base):
            # Another task's output is tracked when it is loaded; its constants and helpers are read here.
            self.found.uses_tasks = True
            for base in filter(is_user_class, cls.__mro__):
                names = [name for name, _ in self._members(base) if name != "run"]
                self._deferred += [(vars(base), name, f"{base.__name__}.{name}") for name in names]
            return
        self._hold(cls, "", f"class {label}", partial(contents.outline, cls))
        for name, _ in self._members(cls):
            self._member(cls, name, label)

    def _member(self, cls: type, name: str, label: str) -> None:
        self._hold(vars(cls), name, f"{label}.{name}", partial(vars(cls).get, name))

    def _members(self, cls: type) -> list[tuple[str, Any]]:
        is_task = issubclass(cls, self._task_base)
        return [
            (name, value)
            for name, value in sorted(vars(cls).items())
            if not contents.is_generated(cls, name, value) and not (is_task and self._is_setting(name, value))
        ]
