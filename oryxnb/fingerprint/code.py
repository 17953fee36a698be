"""A task's code fingerprint: everything that `run()` reaches in the user's own code, part by part.

Parts have readable labels (`clean()`, `RATE`, `Load.columns`), so that a change can be named. No label
says which module a thing is in, so moving it to another changes nothing.
"""

from __future__ import annotations

import builtins
import gc
import re
import sys
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from oryxnb.fingerprint import contents, dates, secrets, settings
from oryxnb.fingerprint.origins import is_user_class, is_user_module
from oryxnb.fingerprint.probes import Probe
from oryxnb.fingerprint.shapes import ATOMS
from oryxnb.fingerprint.slots import Key, Place, Slot, Slots, fixed, in_class, in_closure, in_dict
from oryxnb.fingerprint.usage import Usage, is_outdated, mentions_of, usage_of
from oryxnb.fingerprint.values import digest_text, digest_value

# Calls that look names up from inside a string: df.query("x > @LIMIT"), SQL over frames, formulas.
_SQL = {"sql", "execute", "sqldf"}
_NAMES_IN_TEXT = _SQL | {"eval", "exec", "globals", "query", "evaluate", "from_formula", "model_matrix"}
_NAMES_IN_TEXT |= {"ols", "wls", "gls", "glm", "gee", "rlm", "logit", "probit", "mnlogit", "poisson"}
_NAMES_IN_TEXT |= {"negativebinomial", "quantreg", "phreg", "mixedlm", "dmatrix", "dmatrices"}


class Setup(NamedTuple):
    """A statement that changed something inside a library."""

    library: str
    verb: str
    text: str
    places: list[Place]  # of the values in it
    strings: frozenset[str]
    home: int  # the id of the namespace whose own lines led to it


class Fingerprint:
    def __init__(self) -> None:
        self.digest = ""
        self.parts: dict[str, str] = {}
        self.sources: dict[str, str] = {}
        self.shown: dict[str, str] = {}  # the values that are safe to quote
        self.slots: dict[str, Slot] = {}
        self.watched: dict[Key, Slot] = {}  # the same, with those that share a label
        self.optional: set[str] = set()  # globals that count only because any of them might be read
        self.changes: set[Key] = set()  # the slots that it plainly changes
        self.looks_into: set[Key] = set()  # as against only storing into them
        self.logs: dict[Key, Any] = {}  # the lists that it only adds to
        self.modules: set[str] = set()  # of Python and of libraries, by their top name
        self.mentions: set[str] = set()
        self.attributes: set[str] = set()  # those of the mentions that follow a dot
        self.own_attributes: set[str] = set()  # those of the attributes that may be the task's own
        self.strings: list[str] = []
        self.probes: dict[str, tuple[Probe, FunctionType]] = {}
        self.filenames: set[str] = set()
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.wiring_mentions: set[str] = set()
        self.unreached: set[str] = set()  # the task's members that only its wiring uses
        self.uses_tasks = self.imports_local = self.reflects = False
        self.patched = self.named_in_text = (
            ""  # one library's name that was replaced; one global found by name
        )
        self.outdated: list[str] = []  # functions that a value still holds, from before their module's edit
        self.set_up: set[str] = set()  # the libraries that were set up by code which a worker won't run
        self.imports_by_name = False  # so any local module may be one that it uses
        self.opaque: dict[str, Slot] = {}  # the values that can't be digested
        self.run_state = ""  # an operator or a flow, if the code reads what runs have left in it
        self.has_generators = False
        self.may_change = False  # any global

    def seal(self) -> Fingerprint:
        self.digest = digest_text(repr(sorted(self.parts.items())))
        return self


class Reach:
    """One walk outward from a task class, or from the classes behind a stored object."""

    def __init__(self, slots: Slots, task_base: type, is_setting: Callable[[str, Any], bool]) -> None:
        self.found = Fingerprint()
        self._slots, self._task_base, self._is_setting = slots, task_base, is_setting
        self._ignored: Container[str] = ()
        self._read_lists: Container[Key] = ()
        self._labels: dict[int, str] = {}
        self._taken: Counter[str] = Counter()
        self._queue: deque[tuple[Any, str]] = deque()
        self._usages: list[tuple[Usage, dict[str, Any]]] = []
        # Members of modules and tasks count once some reached code reads an attribute of that name.
        self._deferred: list[tuple[Place, str]] = []
        self._attributes = self.found.attributes
        self._links: list[tuple[str, str]] = []
        self._documented: list[Any] = []
        self._texts: Iterable[str] = ()
        self._variables: set[Key] = set()
        self._in_order: set[Key] = set()  # those whose order some code looks at

    def from_task(
        self,
        cls: type,
        ignored: Container[str],
        settings: Container[str],
        read_lists: Container[Key],
        texts: Iterable[str],
        setups: Callable[[], list[Setup]],
    ) -> Fingerprint:
        """A list in `read_lists` is no log, as some task reads it.

        `texts` are parameters, which may be formulas.
        """
        self._ignored, self._read_lists, self._texts = ignored, read_lists, texts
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
            place, label = in_class(base, name), f"{base.__name__}.{name}"
            is_log = type(value) is list and any(name in usage_of(code).appended for _, code in methods)
            if name in wiring or name in settings or is_log:
                self._deferred.append((place, label))
            else:
                self._hold(place, label)
        self._finish()
        self._setups(setups() if self.found.modules else [])
        self._library_state()
        self._own_attributes({base.__qualname__ for base in own})
        binds = self.found.reflects or any(
            usage.changed - usage.locals or usage.any_global for usage, _ in self._usages
        )
        self.found.may_change = binds or any(slot.value.mutable for slot in self.found.watched.values())
        self.found.unreached = {each.key[1] for each, _ in self._deferred if each.key[1] in wiring}
        self.found.unreached -= self._attributes
        return self.found.seal()

    def _own_attributes(self, classes: set[str]) -> None:
        """Once a method hands `self` to other code, any attribute may be read from it."""
        for code in [each.__code__ for each in self._documented if isinstance(each, FunctionType)]:
            if code.co_argcount and code.co_qualname.rpartition(".")[0] in classes:
                usage, own = usage_of(code), code.co_varnames[0]
                dotted = {attribute for name, attribute, _ in usage.members if name == own}
                self.found.own_attributes |= self._attributes if own in usage.passed_on else dotted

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
            for library, name, added in list(contents.added_to_tables(self.found.mentions)):
                self.found.patched = f"{library}'{'s' * (library[-1] != 's')} {name}"
                self._hold(fixed(sys.modules[library], name, contents.user_part(added)), name)
            deferred, self._deferred = self._deferred, []
            for place, label in deferred:
                name = place.key[1]
                appended = any(name in usage.appended for usage, _ in self._usages)
                is_read = name != "requires" and (self.found.reflects or name in self._attributes)
                if is_read or (appended and not self._is_log(place)):
                    self._hold(place, label)
                else:
                    self._deferred.append((place, label))
            if not self._queue and "__subclasses__" in self.found.mentions:
                self._subclasses()
            if not self._queue:
                for usage, namespace in self._usages:
                    self._computed_names(usage, namespace)
            if not self._queue:
                break
        self._states_read_elsewhere()
        self._surroundings()

    def _states_read_elsewhere(self) -> None:
        """An operator may reach a helper under another name, so go by the attributes that any code reads."""
        read: set[str] = set()
        for usage, _ in self._usages:
            read |= usage.attributes - {each[1] for each in usage.members if each[0] == "self"}
        for label, slot in list(self.found.slots.items()):
            held: Any = slot.held.values() if type(slot.held) is dict else slot.held
            is_short = type(slot.held) in (dict, list, tuple) and len(held) <= 100
            for owner in held if is_short else [held]:
                if hasattr(type(owner), "__oryx_states__") and (state := owner.__oryx_states__(read)):
                    self.found.run_state = label
                    self._hold(fixed(owner, "its state", state), f"the state of {label}")

    def _subclasses(self) -> None:
        gc.collect()  # which drops the classes that a cell has defined again
        for cls in [each for each in self._documented if isinstance(each, type)]:
            if not issubclass(cls, self._task_base):
                label = f"the subclasses of {self._labels[id(cls)]}"
                self._hold(fixed(cls, "__subclasses__", tuple(type.__subclasses__(cls))), label)

    def _surroundings(self) -> None:
        found = self.found
        for label, slot in found.slots.items():
            is_blind = slot.key in self._variables and slot.key not in self._in_order
            if (
                is_blind
                and slot.key[1] not in self._attributes
                and not (found.patched or found.named_in_text)
            ):
                found.parts[label] = slot.digest_in_any_order()
        if self._links:
            found.parts["which helper is which"] = digest_text(repr(self._links))
        if found.mentions & {"__doc__", "getdoc"}:
            found.parts["a docstring"] = digest_value([item.__doc__ for item in self._documented])
        names = {name for usage, _ in self._usages for name in usage.computed_with}
        members = {each[:2] for usage, _ in self._usages for each in usage.members if each[1] in names}
        if dates.asked_for(names, members, self._all_texts()):
            found.parts["today's date"] = found.shown["today's date"] = dates.today(found.mentions)
        if "argv" in found.mentions:
            found.parts["sys.argv"] = digest_value(sys.argv[1:])

    def _setups(self, setups: list[Setup]) -> None:
        """Those of its libraries, and those that registered a name which it uses, such as a dialect's."""
        found, main = self.found, vars(sys.modules["__main__"])
        imported = found.namespaces.keys() - {id(main)}
        for setup in setups:
            is_named = setup.verb.startswith("register") and not setup.strings.isdisjoint(self._all_texts())
            if is_named or setup.library in {module.lstrip("_") for module in found.modules}:
                label = f"the setup of {setup.library}"
                found.parts[label] = digest_text(found.parts.get(label, "") + setup.text)
                found.set_up.update([setup.library] * (setup.home not in imported))
                for place in setup.places:
                    self._hold(place, place.key[1])
        if self._queue:
            self._finish()

    def _library_state(self) -> None:
        makes_text = any(usage.makes_text for usage, _ in self._usages)
        for label, place in settings.places_for(self.found.modules, self.found.mentions, makes_text).items():
            self._hold(place, label)
        if mocks := contents.active_mocks():
            self._hold(fixed(contents, "a mock", mocks), "a mock")

    def _all_texts(self) -> list[str]:
        held = [slot.held for slot in self.found.watched.values() if isinstance(slot.held, str)]
        return [*self.found.strings, *held, *self._texts]

    def _texts_with_names(self) -> list[str]:
        """Those that a query or a formula may be made of. A task's record has any others that it used."""
        return self._all_texts()

    def _label(self, item: Any) -> str:
        if id(item) not in self._labels:
            name = item.__name__ if isinstance(item, ModuleType) else item.__qualname__
            if isinstance(item, FunctionType) and "__wrapped__" in vars(item):
                name = item.__code__.co_qualname  # a wrapper borrows the name of what it wraps
            label = self._unique(name.replace("<locals>.", ""))
            self._labels[id(item)] = label
            self._queue.append((item, label))
        return self._labels[id(item)]

    def _unique(self, label: str) -> str:
        self._taken[label] += 1
        return label if self._taken[label] == 1 else f"{label}#{self._taken[label]}"

    def _hold(self, place: Place, label: str, reader: str = "") -> None:
        """Count the value in a place, and follow the code in it."""
        found = self.found
        if place.key in found.watched or place.key[1] in self._ignored or label in self._ignored:
            return
        slot = found.watched[place.key] = self._slots.get(place, label)
        found.logs.pop(place.key, None)
        twin = found.slots.get(label)
        if reader and twin and twin.value.digest == slot.value.digest and twin.value.code == slot.value.code:
            self._in_order.add(twin.key)
            return  # as with `np`, or a constant, in both a cell and a module
        label = self._unique(f"={label}")[1:]
        found.slots[label], found.parts[label] = slot, slot.value.digest
        if (text := secrets.quotable(label, slot.held)) is not None:
            found.shown[label] = text
        if slot.value.opaque:
            found.opaque[label] = slot
        found.uses_tasks |= slot.value.uses_tasks
        found.has_generators |= bool(slot.value.generators)
        found.modules |= slot.value.modules
        self._links += [(label, target) for target in map(self._label, slot.value.code) if "#" in target]
        self._links += [(reader, label)] * bool(reader and twin)

    def _is_log(self, place: Place) -> bool:
        if type(value := place.get()) not in (list, deque) or place.key in self._read_lists:
            return False
        if place.key not in self.found.watched:
            self.found.logs[place.key] = value
        return True

    def _function(self, function: FunctionType, label: str) -> None:
        found, usage, namespace = self.found, usage_of(function.__code__), function.__globals__
        found.parts[f"{label}()"], found.sources[f"{label}()"] = usage.digest, usage.source
        if is_outdated(function.__code__):
            found.outdated.append(label)
            found.parts[f"{label}()"] += " outdated"
        found.mentions |= usage.mentions
        found.strings += usage.strings
        found.probes.update({probe.key: (probe, function) for probe in usage.probes})
        found.filenames.add(function.__code__.co_filename)
        found.namespaces[id(namespace)] = namespace
        found.reflects |= usage.reflects
        self._usages.append((usage, namespace))
        self._documented.append(function)
        self._attributes |= usage.attributes
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._variable(usage, in_closure(cell, name), name)
        for name in sorted(usage.globals):
            is_known = usage.source and (name in usage.changed or not hasattr(builtins, name))
            if name in namespace or is_known:  # a task that runs before this one may bind it
                self._variable(usage, in_dict(namespace, name), name, label)
        # A task's defaults are its parameters, unless it is called as `task.function(...)`.
        if not getattr(function, "__oryx_task_body__", False) or "function" in self._attributes:
            for name, value in contents.defaults(function).items():
                self._variable(usage, fixed(function, name, value), f"the default {name} of {label}")
        for name, value in list(vars(function).items()):
            if name == "__wrapped__" or (name[:2] != "__" and type(value) not in (*ATOMS, list, dict, set)):
                self._hold(in_dict(vars(function), name), f"{label}.{name}")
            elif name[:2] != "__":
                self._deferred.append((in_dict(vars(function), name), f"{label}.{name}"))
        self._members_of_globals(usage, namespace)
        self._imports(usage, namespace)

    def _variable(self, usage: Usage, place: Place, label: str, reader: str = "") -> None:
        name, value = place.key[1], place.get()
        if name in usage.appended and name not in usage.read and self._is_log(place):
            return
        if name not in usage.unordered or name in usage.changed:
            self._in_order.add(place.key)
        self._variables.add(place.key)
        self.found.looks_into.update([place.key] * (name in usage.looked_into))
        if name in usage.changed and not isinstance(value, ModuleType | type):
            self.found.changes.add(place.key)
        self._hold(place, label, reader)

    def _members_of_globals(self, usage: Usage, namespace: dict[str, Any]) -> None:
        """Attributes that the code assigns, which may not exist yet, and library functions that are
        replaced.
        """
        for name, attribute, is_assigned in sorted(usage.members):
            owner: Any = namespace.get(name) if name in usage.globals else None
            if hasattr(type(owner), "__oryx_state__") and (state := owner.__oryx_state__(attribute)):
                self.found.run_state = name
                self._hold(fixed(owner, attribute, state), f"{name}.{attribute}")
            if not isinstance(owner, ModuleType | type | FunctionType):
                continue
            place = in_class(owner, attribute) if isinstance(owner, type) else in_dict(vars(owner), attribute)
            is_library = isinstance(owner, ModuleType) and not is_user_module(owner.__name__)
            if is_assigned or (is_library and contents.is_stand_in(place.get())):
                self.found.changes.update([place.key] * is_assigned)
                self.found.looks_into.add(place.key)
                if is_library:
                    self.found.patched = f"{name}.{attribute}"
                self._hold(place, f"{name}.{attribute}")

    def _imports(self, usage: Usage, namespace: dict[str, Any]) -> None:
        imports = usage.imports
        self.found.imports_by_name |= usage.imports_by_name
        self.found.imports_local |= usage.imports_by_name
        if usage.mentions & {"import_module", "__import__"}:
            imports = imports + [text for text in usage.strings if re.fullmatch(r"\w[\w.]*", text)]
            self._attributes.update(usage.strings)
        for name in imports:
            if module := contents.local_module(name, namespace.get("__package__")):
                self.found.imports_local = True
                self._label(module)
            elif contents.is_library(top := name.partition(".")[0]):
                self.found.modules.add(top)

    def _computed_names(self, usage: Usage, namespace: dict[str, Any]) -> None:
        named: set[str] = set()
        if usage.mentions & _NAMES_IN_TEXT:
            # In DataFrame.query a bare word is a column, and only @word is a variable.
            only_marked = not usage.mentions & (_NAMES_IN_TEXT - {"query"}) and "duckdb" not in usage.globals
            pattern = r"(?i)(?:@|\bfrom\s+|\bjoin\s+)(\w+)" if only_marked else r"\w+"
            named = {word for text in self._texts_with_names() for word in re.findall(pattern, text)}
            if not usage.globals & _NAMES_IN_TEXT & {"eval", "exec", "globals"}:
                named -= usage.locals
                if usage.mentions & _SQL:  # SQL can only name a table
                    named = {name for name in named if type(namespace.get(name)) not in ATOMS}
            self._attributes |= named
        anything = contents.public(namespace) if usage.any_global else []
        for name in sorted({*anything, *named} & namespace.keys()):
            value = namespace[name]
            is_task = isinstance(value, type) and issubclass(value, self._task_base)
            if not is_task and not type(value).__module__.startswith(("oryxnb.engine", "oryxnb.workflow")):
                if name not in usage.globals:
                    self.found.named_in_text = (
                        name if name in named else self.found.named_in_text or "globals"
                    )
                if name not in named and name not in self.found.parts:
                    self.found.optional.add(name)
                self._hold(in_dict(namespace, name), name)

    def _module(self, module: ModuleType) -> None:
        self.found.namespaces[id(vars(module))] = vars(module)
        self._attributes.add("__getattr__")
        names = [name for name in sorted(vars(module)) if name[:2] != "__" or name == "__getattr__"]
        if module.__name__ == "__main__":
            names = contents.public(vars(module))
        self._deferred += [(in_dict(vars(module), name), name) for name in names]

    def _class(self, cls: type, label: str) -> None:
        self._documented.append(cls)
        if issubclass(cls, self._task_base):
            # Another task's output is tracked when it is loaded; its constants and helpers are read here.
            self.found.uses_tasks = True
            for base in filter(is_user_class, cls.__mro__):
                names = [name for name, _ in self._members(base) if name != "run"]
                self._deferred += [(in_class(base, name), f"{base.__name__}.{name}") for name in names]
            return
        self._hold(fixed(cls, "", contents.outline(cls)), f"class {label}")
        if annotations := contents.annotations_of(cls):
            self._hold(fixed(cls, "__annotations__", annotations), f"{label}.__annotations__")
        for name, _ in self._members(cls):
            self._hold(in_class(cls, name), f"{label}.{name}")

    def _members(self, cls: type) -> list[tuple[str, Any]]:
        is_task = issubclass(cls, self._task_base)
        return [
            (name, value)
            for name, value in sorted(vars(cls).items())
            if not contents.is_generated(cls, name, value) and not (is_task and self._is_setting(name, value))
        ]


def reads_names_in_text(fingerprint: Fingerprint) -> bool:
    """Whether a parameter's text may name a global or a helper, as a formula or a query does."""
    return not fingerprint.mentions.isdisjoint(_NAMES_IN_TEXT)
