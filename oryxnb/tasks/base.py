"""The base of every task: parameters, identity and wiring."""

from __future__ import annotations

import itertools
import shlex
from collections import Counter
from typing import Any, ClassVar

from oryxnb.errors import GraphError, ParameterError, Reader, suggest, typed
from oryxnb.fingerprint.code import Reach
from oryxnb.fingerprint.secrets import parameter_text
from oryxnb.fingerprint.slots import Slots
from oryxnb.fingerprint.values import digest_text
from oryxnb.kernel import kernel
from oryxnb.tasks import aiming, fanouts, identity
from oryxnb.tasks.loading import NoBranches
from oryxnb.tasks.parameters import NO_DEFAULT, Parameter
from oryxnb.tasks.registry import home_of, is_task, newest, note_definition, tasks_in
from oryxnb.tasks.spec import SETTINGS, EachItsOwn, Link, Spec, forget_specs, spec_of, upstream_classes


class _Run:
    """`task.run()` typed by hand goes through the engine, so that what it reads is tracked."""

    __oryx_frozen__ = True

    def __init__(self, function: Any) -> None:
        self.__func__ = function

    def __oryx_fingerprint__(self) -> Any:
        return self.__func__

    def __get__(self, task: Task | None, cls: type) -> Any:
        if task is None or task._attempt is not None or task._format is None:
            return self.__func__.__get__(task, cls)
        return lambda: task._workflow().run(forced_all=True)


class Task:
    """One step of a pipeline. Subclass one of `oryxnb.tasks`, which says how its output is stored."""

    task_family: ClassVar[str] = "Task"
    code_version: Any = None
    external = False
    ignore_files: Any = ()
    ignore_globals: Any = ()
    max_age: Any = None
    retries = 0
    timeout: Any = None
    path: Any = None
    flows: Any = None

    _format: ClassVar[str | None] = "auto"  # None for a task that stores nothing
    _in_memory: ClassVar[bool] = False
    _keeps_defaults: ClassVar[bool] = False
    _links: ClassVar[tuple[Link, ...]] = ()
    _attempt: Any = None  # set on the copy that is running
    _home: Any = None  # the workflow that handed this instance out
    _objects = False  # whether a parameter can change in place, or holds code

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.task_family = cls.__name__
        if cls.__module__.startswith("oryxnb.tasks"):
            return
        for name, member in list(vars(cls).items()):
            if isinstance(member, Parameter) and name not in SETTINGS - {"track"} and _is_ours(cls, name):
                raise ParameterError(
                    f"{cls.__name__} can't have a parameter called {name!r}: tasks use that name. Rename it."
                )
        if "complete" in vars(cls):
            raise GraphError(
                f"{cls.__name__} defines complete(), which oryxnb decides itself. "
                "Remove it, and say what the "
                "result depends on with self.track(...) or max_age."
            )
        if callable(vars(cls).get("run")):
            cls.run = _Run(vars(cls)["run"])  # type: ignore[method-assign,assignment]
        note_definition(cls)
        forget_specs()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        spec = spec_of(type(self))
        if args:
            kwargs = self._named(spec, args, kwargs)
        values, spelled, given = {}, "", 0
        verbatim = len(kwargs) == len(spec.fields)
        for name, parameter, as_is, prefix, is_secret in spec.fields:
            if name in kwargs:
                value = kwargs[name]
                given += 1
            elif (value := parameter.default) is NO_DEFAULT:
                self._check_names(spec, kwargs)
                raise missing_parameter(type(self), name, parameter)
            if type(value) not in as_is:
                verbatim = False
                try:
                    value = parameter.normalize(value)
                except (ValueError, TypeError) as error:
                    shown = parameter_text(name, value, repr(value))
                    raise ParameterError(f"{self.task_family} can't take {name}={shown}: {error}") from None
            values[name] = value
            if not parameter.significant:
                continue
            kind = type(value)
            if is_secret or kind is tuple or kind is list:
                spelled += prefix + identity.spell_named(name, value, deep_digest)
                self._objects |= kind not in (float, str, int, bool, type(None))
            elif (
                (kind is int and value.bit_length() < 99) or (kind is str and len(value) < 12) or kind is bool
            ):
                spelled = f"{spelled}{prefix}{value!r}"
            else:
                spelled += prefix + identity.spell(value, deep_digest)
                if kind not in (float, str, int, type(None)):
                    self._objects = True
        if given < len(kwargs):
            verbatim = False
            self._check_names(spec, kwargs)
            for name, value in aiming.normalized(spec, kwargs).items():
                values[name], self._objects = value, True
                spelled += f"{', ' * bool(spelled)}{name}={identity.spell_named(name, value, deep_digest)}"
            vars(self).update({name: kwargs[name] for name in ("path", "flows") if name in kwargs})
        self._id = f"{self.task_family}({spelled})"
        self._spec, self._given, self.param_kwargs = spec, values if verbatim else kwargs, values
        self._take(values)

    def _take(self, values: dict[str, Any]) -> None:
        self.__dict__.update(values)

    def _named(self, spec: Spec, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [name for name, parameter in spec.parameters.items() if parameter.positional]
        if len(args) > len(names) or not kwargs.keys().isdisjoint(names[: len(args)]):
            raise ParameterError(
                f"{self.task_family} got too many values. Name them: {', '.join(names) or 'it takes none'}."
            )
        return {**dict(zip(names, args, strict=False)), **kwargs}

    def _check_names(self, spec: Spec, kwargs: dict[str, Any]) -> None:
        for name in kwargs.keys() - spec.parameters.keys() - {"path", "flows"}:
            if "." not in name:
                raise unknown_parameter(type(self), name)

    @classmethod
    def _own_parameters(cls) -> dict[str, Parameter]:
        found: dict[str, Parameter] = {}
        for base in reversed(cls.__mro__):
            if not base.__module__.startswith(("oryxnb.tasks", "builtins")):
                for name, member in vars(base).items():
                    if isinstance(member, Parameter):
                        found[name] = member
                    else:
                        found.pop(name, None)
        return found

    @classmethod
    def _has_inputs(cls) -> bool:
        return cls.requires is not Task.requires or cls._format is None

    @classmethod
    def __oryx_links__(cls) -> list[Link]:
        return [link for base in cls.__mro__ for link in vars(base).get("_links", ())]

    @classmethod
    def get_params(cls) -> list[tuple[str, Parameter]]:
        return list(spec_of(cls).parameters.items())

    @classmethod
    def get_param_names(cls, include_significant: bool = False) -> list[str]:
        return [name for name, each in cls.get_params() if include_significant or each.significant]

    @classmethod
    def get_task_family(cls) -> str:
        return cls.task_family

    @property
    def task_id(self) -> str:
        return f"{self.task_family}_{digest_text(self._id)[:10]}"

    @property
    def logger(self) -> Any:
        import logging

        return logging.getLogger(f"oryxnb.{self.task_family}")

    def to_str_params(self, only_significant: bool = False, only_public: bool = False) -> dict[str, str]:
        chosen = [
            (name, each) for name, each in self.get_params() if each.significant or not only_significant
        ]
        return {name: each.serialize(self.param_kwargs[name]) for name, each in chosen}

    def __repr__(self) -> str:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self._id == other._id

    def __hash__(self) -> int:
        return hash(self._id)

    def __oryx_fingerprint__(self) -> Any:
        return type(self), self._id

    def requires(self) -> Any:
        """The task, or the list or dict of tasks, whose outputs this one reads."""
        return []

    def run(self) -> Any:
        """Compute the output, and pass it to `self.save`."""

    def deps(self) -> list[Task]:
        found: list[Task] = []
        gather(self.requires(), found, self)
        return found

    def clone(self, cls: Any = None, **kwargs: Any) -> Any:
        """An instance of `cls` with the parameters that it shares with this task."""
        cls = newest(cls or type(self))
        clone = cls(**((self.param_kwargs if cls is type(self) else self._shared_with(cls)) | kwargs))
        if self._home:
            clone._home = self._home
        return clone

    def _shared_with(self, cls: type[Task]) -> dict[str, Any]:
        wanted, own = spec_of(cls).parameters, self._spec
        shared = {
            name: value
            for name, value in self.param_kwargs.items()
            if name in wanted
            and name not in own.private
            and not (value is None and type(own.parameters[name]) is EachItsOwn)
        }
        has_aimed = len(self.param_kwargs) > len(own.parameters)
        return aiming.aim(spec_of(cls), shared, self.param_kwargs) if has_aimed else shared

    def requires_grid(self, cls: type[Task], **grid: Any) -> dict[Any, Task]:
        """One `cls` for each value, or combination of values. A task stands for the items of its output."""
        values = {
            name: each(self) if callable(each) and not is_task(each) else each for name, each in grid.items()
        }
        cls = newest(cls)
        shared = {name: value for name, value in self._shared_with(cls).items() if name not in grid}
        sources = {
            name: self.clone(each) if isinstance(each, type) else each
            for name, each in values.items()
            if isinstance(each, Task) or is_task_class(each)
        }
        for name in grid.keys() - spec_of(cls).parameters.keys():
            if name in sources or ("." not in name and name not in ("path", "flows")):
                raise unknown_parameter(cls, name)
        if sources:
            values = fanouts.values_for(fanouts.Question(cls, shared, values, sources))
            for name in sources:
                _refuse_repeats(name, values[name])
        branches = {label: cls(**shared, **params) for label, params in expand_grid(values).items()}
        spec = spec_of(cls)
        return branches or NoBranches([name for name in spec.parameters if name not in spec.insignificant])

    def _workflow(self) -> Any:
        from oryxnb.workflow.workflow import workflow_of

        return workflow_of(self)

    def complete(self, cascade: bool = True) -> bool:
        return bool(self._workflow().complete())

    def reset(self, confirm: bool = False) -> bool:
        self._workflow().reset()
        return True

    invalidate = reset


def _is_ours(cls: type, name: str) -> bool:
    return any(name in vars(base) for base in cls.__mro__ if base.__module__.startswith("oryxnb.tasks"))


def _refuse_repeats(name: str, items: list[Any]) -> None:
    """Nobody sees a task's items as they do a list that they typed, so a repeat would be lost unnoticed."""
    distinct = Counter(id(each[name]) for each in expand_grid({name: items}).values())
    for item in items:
        distinct[id(item)] -= 1
        if distinct[id(item)] < 0:
            raise ParameterError(
                f"{name}={identity.display(name, item)} is given twice, but equal values make one task. "
                "Give each value once, as sorted(set(values)) does. To repeat one, fan out over numbers, "
                "such as a position or a seed."
            )


def expand_grid(grid: dict[str, Any]) -> dict[Any, dict[str, Any]]:
    """Each combination, under its value if there is one name, and else under `a_1_b_2`."""
    for name, values in grid.items():
        if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
            raise ParameterError(f"{name}={values!r} must be a list of values. Try: {name}=[{values!r}]")
    combinations: dict[Any, dict[str, Any]] = {}
    named = [[(name, value) for value in values] for name, values in grid.items()]
    for pairs in itertools.product(*named):
        params = dict(pairs)
        label = pairs[0][1] if len(pairs) == 1 else "_".join([f"{name}_{value}" for name, value in pairs])
        label = label if type(label).__hash__ else str(label)
        # Labels can agree where values don't: 1 and True, or "a_b" and "a".
        while label in combinations and repr(combinations[label]) != repr(params):
            label = f"{label!r}"
        combinations[label] = params
    return combinations


def is_task_class(item: Any) -> bool:
    return isinstance(item, type) and issubclass(item, Task)


def as_task(item: Any) -> Task | None:
    return (
        item
        if isinstance(item, Task)
        else item.__oryx_task__()
        if hasattr(type(item), "__oryx_task__")
        else None
    )


MOST_TASKS = 500_000


def gather(wiring: Any, found: list[Task], owner: Task) -> Any:
    """Add the tasks that `requires()` gave to `found`. Gives the same shape, with a position for each."""
    if isinstance(wiring, (list, tuple)):
        if not all(map(isinstance, wiring, itertools.repeat(Task))):
            return [gather(item, found, owner) for item in wiring]
        found += wiring
        return list(range(len(found) - len(wiring), len(found)))
    if isinstance(wiring, dict):
        shape = dict(zip(wiring, gather([*wiring.values()], found, owner), strict=True))
        return shape or (wiring if isinstance(wiring, NoBranches) else {})
    if wiring is None:
        return []
    if task := as_task(wiring):
        found.append(task)
        return len(found) - 1
    if isinstance(wiring, set | frozenset):
        return gather(sorted(wiring, key=repr), found, owner)
    if isinstance(wiring, type({}.values())) or hasattr(wiring, "__next__"):
        return gather([*itertools.islice(wiring, MOST_TASKS + 1)], found, owner)
    hint = f" Call it: {wiring.__name__}()" if is_task_class(wiring) else ""
    what = f"the class {wiring.__name__}" if hint else f"a value of type {type(wiring).__name__}"
    raise GraphError(
        f"{owner}.requires() gave {what}, where a task, or a list or dict of tasks, belongs.{hint}"
    )


def missing_parameter(cls: type[Task], name: str, parameter: Parameter) -> ParameterError:
    example = next(iter(getattr(parameter, "choices", ())), "...")
    hint = typed("run", f"{cls.task_family} {name}={shlex.quote(str(example))}")
    hint += "" if kernel[Reader].file else f", or Workflow({cls.task_family}, {{{name!r}: ...}})"
    return ParameterError(
        f"{cls.task_family} needs the parameter {name!r}.{_near_task(cls, name)} Try: {hint}"
    )


def _near_task(cls: type[Task], name: str) -> str:
    """A function's argument that misspells a task's name is taken for a parameter."""
    from difflib import get_close_matches

    classes: list[Any] = [cls]
    for each in classes:
        classes += [above for above in upstream_classes(each.__oryx_links__()) if above not in classes]
        if name in (spec := spec_of(each)).arguments and name in spec.own:
            others = tasks_in(home_of(each)).keys() - {each.task_family, *spec.arguments}
            swapped = [other for other in sorted(others) if sorted(other) == sorted(name)]
            for close in get_close_matches(name, sorted(others), n=1, cutoff=0.75) or swapped:
                return (
                    f" If {each.task_family} should read the task {close!r}, rename that argument to {close}."
                )
    return ""


def unknown_parameter(cls: type[Task], name: str) -> ParameterError:
    if "." in name:
        return aiming.unknown_aim(spec_of(cls), name)
    if name in spec_of(cls).arguments:
        return ParameterError(
            f"{name} is an input of {cls.task_family}, not a parameter. To call the function on a value, "
            f"write {cls.task_family}.function(...). To run the graph on one, write "
            f"Workflow({cls.task_family}, overrides={{task: value}}), with the task that {name} reads."
        )
    hint = suggest(name, spec_of(cls).parameters) or " It takes none."
    return ParameterError(f"{cls.task_family} has no parameter {name!r}.{hint}")


def _is_setting(name: str, value: Any) -> bool:
    """Whether a task's member says how to wire it, rather than what it computes."""
    return name in ("task_family", "_links", "_wiring", "_argument_names") or isinstance(value, Parameter)


def reach(slots: Slots) -> Reach:
    return Reach(slots, Task, _is_setting)


def deep_digest(value: Any, slots: Slots | None = None) -> str:
    """A value's digest, with all the code that it holds."""
    slots = slots or Slots()
    found = slots.digested(value)
    return (
        digest_text(found.digest + reach(slots).from_code(found.code).digest) if found.code else found.digest
    )
