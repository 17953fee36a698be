"""Tasks written as a function."""

from __future__ import annotations

import datetime
import dis
import enum
import functools
import inspect
import itertools
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Union, get_args, get_origin

from oryxnb.basics import is_of
from oryxnb.errors import GraphError, ParameterError, suggest
from oryxnb.tasks import parameters
from oryxnb.tasks.base import as_task, deep_digest
from oryxnb.tasks.kinds import TaskData
from oryxnb.tasks.loading import Outputs
from oryxnb.tasks.registry import has_sibling, is_task, task_named, user_frame
from oryxnb.tasks.spec import SETTINGS, Link, Spec, forget_specs
from oryxnb.tasks.wiring import instance_for

_OPTIONS = sorted({*SETTINGS, "persists"} - {"path"})
_BY_TYPE: dict[Any, type[parameters.Parameter]] = {
    bool: parameters.BoolParameter,
    int: parameters.IntParameter,
    float: parameters.FloatParameter,
    datetime.date: parameters.DateArgument,
}


class Wiring:
    """Which of a function's arguments are tasks. Decided late, so that cells can run in any order."""

    def __init__(
        self, function: Callable[..., Any], namespace: dict[str, Any], local: Mapping[str, Any]
    ) -> None:
        self.name, self.namespace = function.__name__, namespace
        self.arguments = _signature(function).parameters
        self.fanouts: dict[str, Link] = {}
        self._local = {name: local[name] for name in self.arguments if is_task(local.get(name))}
        self._at_first: dict[str, Any] = {}
        self._at_first = self._inputs_now()

    def __getstate__(self) -> dict[str, Any]:
        """For joblib and the like, which pickle a notebook's task whole: not the rest of the notebook."""
        named = {name: task_named(name, self.namespace) for name in self.arguments}
        names = [name for name in self._names_to_send() if name in self.namespace]
        namespace = {name: named.get(name) or self.namespace[name] for name in names}
        return {**vars(self), "namespace": namespace, "arguments": dict(self.arguments), "_at_first": {}}

    def _names_to_send(self) -> Iterable[str]:
        return self._inputs_now()

    def _input_for(self, argument: inspect.Parameter) -> Any:
        if argument.name in self.fanouts:
            return next(iter(self.fanouts[argument.name].targets.values()))
        if argument.default is not argument.empty and argument.default is not None:
            return argument.default if is_task(argument.default) else None
        if argument.name == self.name:
            return None
        if has_sibling(first := self._at_first.get(argument.name)):
            return first
        return (
            self._local[argument.name]
            if argument.name in self._local
            else task_named(argument.name, self.namespace)
        )

    def _inputs_now(self) -> dict[str, Any]:
        found = {name: self._input_for(argument) for name, argument in self.arguments.items()}
        self.inputs = {name: task for name, task in found.items() if task is not None}
        return self.inputs

    def links(self) -> list[Link]:
        single = {name: each for name, each in self._inputs_now().items() if name not in self.fanouts}
        return [Link(single, named=True), *self.fanouts.values()]

    def own_parameters(self) -> dict[str, parameters.Parameter]:
        return {
            name: self._parameter(each) for name, each in self.arguments.items() if name not in self.inputs
        }

    def _parameter(self, argument: inspect.Parameter) -> parameters.Parameter:
        default = parameters.NO_DEFAULT if argument.default is argument.empty else argument.default
        if isinstance(default, parameters.Parameter):
            return default
        kind = argument.annotation
        if get_origin(kind) is Literal:
            return parameters.ChoiceParameter(default, choices=get_args(kind))
        members = get_args(kind) if get_origin(kind) is Union else ()
        if members and all(each is type(None) or get_origin(each) is Literal for each in members):
            choices = [choice for each in members for choice in get_args(each) or [None]]
            return parameters.ChoiceParameter(default, choices=choices)
        if isinstance(default, enum.Enum):
            return parameters.EnumParameter(default, enum=type(default))
        declared = _declared(kind)
        allows_a_time = not declared.isdisjoint(["datetime", "timestamp"])
        # `floor=100` may later be 99.5, so only an annotation makes a number's type binding.
        kind = (
            kind
            if isinstance(kind, type) and kind in _BY_TYPE
            else type(default)
            if type(default) is bool or (type(default) is datetime.date and not allows_a_time)
            else None
        )
        parameter = _BY_TYPE.get(kind, parameters.Parameter)(default)
        parameter.declared = declared
        parameter.item_type = _item_type(argument.annotation)
        return parameter


def _declared(annotation: Any) -> frozenset[str]:
    """The outermost types that an annotation allows, by name: it may be text that was never evaluated."""
    if annotation is inspect.Parameter.empty:
        return frozenset()
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"^(?:typing\.)?Optional\[(.*)\]$", r"\1 | None", text)
    text = re.sub(r"^(?:typing\.)?Union\[(.*)\]$", r"\1", text).replace("NoneType", "None")
    while (outer := re.sub(r"\[[^][]*\]", "", text)) != text:
        text = outer
    return frozenset(re.findall(r"\w+", re.sub(r"\w+\.", "", text).lower()))


def _item_type(annotation: Any) -> type | None:
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    found = re.fullmatch(r"(?i)(?:Optional\[)?(?:list|set|tuple)\[(\w+)(?:, \.\.\.)?\]+(?: \| None)?", text)
    return {"int": int, "float": float, "str": str}.get(found[1]) if found else None


class TaskFunction(TaskData):
    """What `@oryxnb.task` makes. A frame is stored as Parquet, and anything else is pickled."""

    _keeps_defaults = True
    _how_to_choose = "Gather a task that picks one: def picked({task}): return {task}[{output!r}]"
    function: ClassVar[Any]
    _wiring: ClassVar[Wiring]

    @classmethod
    def __oryx_links__(cls) -> list[Link]:
        return cls._wiring.links() if hasattr(cls, "_wiring") else []

    @classmethod
    def _has_inputs(cls) -> bool:
        return cls.requires is not TaskFunction.requires or any(link.targets for link in cls.__oryx_links__())

    @classmethod
    def _own_parameters(cls) -> dict[str, parameters.Parameter]:
        return cls._wiring.own_parameters() if hasattr(cls, "_wiring") else {}

    @classmethod
    def _fan_out(cls, link: Link) -> None:
        """What a wiring decorator does to a function."""
        label, target = next(iter(link.targets.items()))
        name = label if link.named else (as_task(target) or target).task_family
        if link.grid is None:
            raise GraphError(
                f"{cls.__name__} is a function, so its arguments say what it requires. "
                f"Remove the decorator, and write: def {cls.__name__}({name})"
            )
        if name not in cls._argument_names:
            raise GraphError(f"{cls.__name__}() needs an argument called {name}, to get the stacked outputs.")
        for both in link.grid.keys() & set(cls._argument_names):
            raise GraphError(f"{cls.__name__} combines every {both!r}. Remove its own argument of that name.")
        cls._wiring.fanouts[name] = link
        cls._stacked = (*cls._stacked, name)
        forget_specs()

    def _named(self, spec: Spec, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Values by position skip the inputs, so a table meant for one would become a parameter."""
        for name, value in zip(self._argument_names, args, strict=False):
            if name not in spec.own and _is_a_table(value):
                raise ParameterError(
                    f"{name} is an input of {self.task_family}, and calling a task only sets its parameters. "
                    f"To call the function on this value, write {self.task_family}.function(...). "
                    "If the value is meant for a parameter, give it by name."
                )
        return super()._named(spec, args, kwargs)

    if not TYPE_CHECKING:  # which would then allow any name

        def __getattr__(self, name: str) -> Any:
            task = self.task_family
            hint = (
                f" {task}(...) names a task, and is not its output. For that, write "
                f"oryxnb.runLoad({task}(...)), or in a task take it as an argument: rows={task}(...). "
                f"The plain function is {task}.function(...)."
            )
            raise AttributeError(f"{task!r} object has no attribute {name!r}.{hint * (name[:1] != '_')}")

    def _take(self, values: dict[str, Any]) -> None:
        for name in values:
            if name not in _TASK_NAMES:
                self.__dict__[name] = values[name]

    def requires(self) -> Any:
        fanouts = self._wiring.fanouts
        return {
            name: self.requires_grid(target, **fanouts[name].grid or {})
            if name in fanouts
            else instance_for(self, target)
            for name, target in self._wiring.inputs.items()
        }

    def arguments(self) -> dict[str, Any]:
        """What the function is called with."""
        return {name: self._argument(name) for name in self._argument_names}

    def _argument(self, name: str) -> Any:
        if name in self._stacked:
            return self.inputLoadConcat(task=name, as_dict=True)
        if name in (inputs := self._inputs()).shape:
            return inputs.only(name).map(lambda source: self._load(name, source))
        return self.param_kwargs[name]

    def _load(self, name: str, source: Outputs) -> Any:
        if len(source.names) > 1 and name in _unpacked(_code_of(self.function)):
            raise GraphError(
                f"{self.task_family}() unpacks {name}, which is a dict of outputs, and so would get their "
                f"names. Write {name}[{source.names[0]!r}], or: {', '.join(source.names)} = {name}.values()"
            )
        return source.load(as_dict=True)

    def run(self) -> Any:
        arguments = self.arguments()
        try:
            value = self.function(**arguments)
        except KeyError as error:
            self._explain_position(error)
            raise
        return self._save_awaited(value) if inspect.iscoroutine(value) else self._save_returned(value)

    def _explain_position(self, error: KeyError) -> None:
        """`split[0]` fails with nothing but "0"."""
        inputs, code = self._inputs(), _code_of(self.function)
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_code is code and [*map(type, error.args)] == [int]:
            for name, at in inputs.shape.items():
                if isinstance(at, int) and len(names := inputs.sources[at].names) > 1:
                    error.add_note(
                        f"{name} is a dict of outputs by name, not a list: write {name}[{names[0]!r}]."
                    )

    async def _save_awaited(self, coroutine: Any) -> None:
        self._save_returned(await coroutine)

    def _save_returned(self, value: Any) -> None:
        value = list(value) if inspect.isgenerator(value) else value
        self.save(value, from_list=bool(self.persists) and isinstance(value, tuple | list))

    _argument_names: ClassVar[tuple[str, ...]] = ()
    _stacked: ClassVar[tuple[str, ...]] = ()  # the arguments that get a fan-out


_TASK_NAMES = frozenset(dir(TaskFunction)) - {"path"} | {"function", "param_kwargs"}


def _is_a_table(value: Any) -> bool:
    kind = type(value)
    return (
        is_of(kind, "pandas", "DataFrame", "Series")
        or is_of(kind, "polars", "DataFrame", "LazyFrame", "Series")
        or is_of(kind, "pyarrow", "Table")
    )


def _code_of(function: Any) -> CodeType | None:
    function = function.func if isinstance(function, functools.partial) else function
    return getattr(inspect.unwrap(function), "__code__", None)


@functools.lru_cache(256)
def _unpacked(code: CodeType | None) -> frozenset[str]:
    """The variables on the right of an `a, b = name`, unless they were assigned above it."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"] if code else []
    found, assigned = set[str](), set[str]()
    for step, following in itertools.pairwise(steps):
        # From Python 3.13, one instruction may load or store two variables.
        verbs = re.findall(r"(LOAD|STORE)_(?:FAST|DEREF)", step.opname)
        names = step.argval if len(verbs) > 1 else [step.argval]
        assigned.update(name for verb, name in zip(verbs, names, strict=False) if verb == "STORE")
        if verbs[-1:] == ["LOAD"] and following.opname.startswith("UNPACK_") and names[-1] not in assigned:
            found.add(names[-1])
    return frozenset(found)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info < (3, 14):
        return inspect.signature(function)
    import annotationlib  # an annotation may name what is not defined yet

    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def function_task(function: Any, wiring: Wiring, options: dict[str, Any]) -> type[TaskFunction]:
    for argument in wiring.arguments.values():
        if argument.kind not in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
            raise GraphError(
                f"{function.__name__}() can't be a task with the argument {argument}. Name each one."
            )
        default = argument.default
        items = default.values() if isinstance(default, dict) else default
        if isinstance(default, dict | list | tuple) and any(map(is_task, items)):
            raise GraphError(
                f"{function.__name__}() can't take several tasks in {argument.name}=. Give each an argument, "
                "or gather them with a line above @oryxnb.task: @oryxnb.requires_each(task, name=[values])"
            )
    for name in options.keys() - set(_OPTIONS):
        raise GraphError(f"@oryxnb.task has no option {name!r}.{suggest(name, _OPTIONS)}")
    inspect.unwrap(function).__oryx_task_body__ = True
    members = {name: getattr(function, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {
        "__module__": function.__module__ or "__main__",  # under `exec` it may have none
        "function": staticmethod(function),
        "_wiring": wiring,
        "_argument_names": tuple(wiring.arguments),
    }
    forget_specs()
    return type(function.__name__, (TaskFunction,), {**members, **options})


def _with_a_name(function: Any, caller: FrameType) -> Any:
    """Two partials of one function are two tasks, so each is called after the variable that it is put in."""
    parts: Any = (function.func, *function.args) if isinstance(function, functools.partial) else (function,)
    named: Any = functools.partial(*parts, **getattr(function, "keywords", {}))
    step = next(
        each
        for each in dis.get_instructions(caller.f_code)
        if each.offset > caller.f_lasti and each.opname != "EXTENDED_ARG"
    )
    if step.opname in ("STORE_NAME", "STORE_GLOBAL", "STORE_FAST", "STORE_DEREF"):
        name = step.argval
    else:
        inner = getattr(parts[0], "__name__", type(parts[0]).__name__).strip("<>")
        name = f"{inner}_{deep_digest([parts[1:], named.keywords])[:6]}"
    named.__name__ = named.__qualname__ = name
    named.__module__, named.__doc__ = caller.f_globals.get("__name__"), parts[0].__doc__
    return named


def task(function: Any = None, /, **options: Any) -> Any:
    """Make a function a task. An argument named after a task is its output; any other is a parameter."""
    frame = user_frame()
    namespace, local = frame.f_globals, {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)

    def decorate(function: Any) -> type[TaskFunction]:
        if not callable(function) or isinstance(function, type):
            raise GraphError(
                "@oryxnb.task goes on a function. Give a class a base from oryxnb.tasks instead."
            )
        if isinstance(function, functools.partial) or not hasattr(function, "__name__"):
            function = _with_a_name(function, user_frame())
        return function_task(function, Wiring(function, namespace, local), options)

    return decorate if function is None else decorate(function)
